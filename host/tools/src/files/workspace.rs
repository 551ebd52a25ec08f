//! The path check, and the directory handles through which a checked path is reached.
//!
//! A path is accepted if both its spelling and what that resolves to lie in a root. The result names no link, and
//! is opened one component at a time without following any, so a link swapped in later is refused.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use acpkit_core::effect::Need;
use acpkit_core::files::is_wide;
use acpkit_core::{Failure, private, text};
use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, OpenOptions};

use super::names;

const MAX_PATH: usize = 4096;

/// Where a session may work, and what it must leave alone.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub cwd: PathBuf,
    pub additional_directories: Vec<PathBuf>,
    pub virtual_folders: VirtualFolders,
    /// acpkit's own files and folders.
    pub forbidden: Vec<PathBuf>,
    /// The running agent's components and sources.
    pub protected: Vec<PathBuf>,
    /// A real folder that the directories must lie in, whatever they are later turned into.
    pub fence: Option<PathBuf>,
}

/// The real folders behind `/assets`, `/scratch` and `/memories`. They are created when first used.
#[derive(Clone, Debug, Default)]
pub struct VirtualFolders {
    pub assets: Option<PathBuf>,
    pub scratch: Option<PathBuf>,
    pub memories: Option<PathBuf>,
}

impl VirtualFolders {
    fn mounts(&self) -> impl Iterator<Item = (&'static str, RootKind, &PathBuf)> {
        let mounts = [
            ("/assets", RootKind::Assets, &self.assets),
            ("/scratch", RootKind::Private, &self.scratch),
            ("/memories", RootKind::Private, &self.memories),
        ];
        mounts.into_iter().filter_map(|(given, kind, real)| Some((given, kind, real.as_ref()?)))
    }
}

impl Layout {
    /// A quick look that checks nothing, to spare the real check where there is nothing to find.
    pub(super) fn may_exist(&self, path: &str) -> bool {
        let mut mounts = self.virtual_folders.mounts();
        let mounted = mounts.find_map(|(given, _, real)| Some(real.join(Path::new(path).strip_prefix(given).ok()?)));
        mounted.unwrap_or_else(|| self.cwd.join(path)).exists()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RootKind {
    Project,
    /// The home folder, or one above it.
    Wide,
    Assets,
    /// `/scratch` or `/memories`.
    Private,
}

pub(crate) struct Root {
    pub kind: RootKind,
    /// As the client spells it.
    pub given: PathBuf,
    pub real: PathBuf,
    /// The part of `real` that no agent can change, and so the part that is opened by its path.
    anchor: PathBuf,
}

pub(crate) struct Workspace {
    /// The session's directory first.
    pub roots: Vec<Arc<Root>>,
    pub forbidden: Vec<PathBuf>,
    pub protected: Vec<PathBuf>,
    pub fence: Option<PathBuf>,
}

/// A path that has passed the check. It need not exist.
#[derive(Clone)]
pub(crate) struct Spot {
    pub root: Arc<Root>,
    pub relative: PathBuf,
    /// For models and guests: relative to the session's directory where it lies within that.
    pub name: PathBuf,
    pub secret: bool,
    pub protected: bool,
}

/// What to do if a path's last component is a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LastLink {
    Follow,
    Keep,
}

impl Workspace {
    pub(crate) fn open(layout: &Layout) -> Result<Self, Failure> {
        static CREDENTIALS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
            let home = std::env::home_dir();
            home.iter().flat_map(|home| names::CREDENTIAL_PATHS.map(|path| resolve(&home.join(path)))).collect()
        });
        let credentials = &*CREDENTIALS;
        let mut roots: Vec<Arc<Root>> = Vec::new();
        for given in std::iter::once(&layout.cwd).chain(&layout.additional_directories) {
            let given = tidy(given);
            // An agent could turn a folder inside its workspace into a link to anywhere.
            if roots.iter().any(|root| given.starts_with(&root.given) || given.starts_with(&root.real)) {
                continue;
            }
            let real = given.canonicalize().map_err(|error| io_failure(&given, &error))?;
            let anchor = layout.fence.clone().unwrap_or_else(|| real.clone());
            if !real.starts_with(&anchor) {
                let given = text::code(&given.to_string_lossy());
                return Err(Failure::denied(format!("{given} now leads outside your folder on this server")));
            }
            let is_forbidden = |path: &PathBuf| real.starts_with(resolve(path));
            if layout.fence.is_some() && layout.forbidden.iter().chain(credentials).any(is_forbidden) {
                let given = text::code(&given.to_string_lossy());
                return Err(Failure::denied(format!("{given} holds credentials or acpkit's own files")));
            }
            let kind = if is_wide(&real) { RootKind::Wide } else { RootKind::Project };
            roots.push(Arc::new(Root { kind, given, real, anchor }));
        }
        let mounts = layout.virtual_folders.mounts();
        roots.extend(mounts.map(|(given, kind, real)| {
            Arc::new(Root { kind, given: given.into(), real: real.clone(), anchor: real.clone() })
        }));

        let system = ["/proc", "/sys", "/dev"].map(PathBuf::from).into_iter();
        // `/dev/shm/project` is a fair place to work.
        let system = system.filter(|system| !roots[0].real.starts_with(system));
        let forbidden =
            layout.forbidden.iter().map(|path| resolve(path)).chain(credentials.iter().cloned()).chain(system);
        let protected = layout.protected.iter().map(|path| resolve(path)).collect();
        Ok(Self { forbidden: forbidden.collect(), protected, roots, fence: layout.fence.clone() })
    }

    pub(crate) fn folders(&self) -> impl Iterator<Item = &Arc<Root>> {
        self.roots.iter().filter(|root| !root.is_virtual())
    }

    pub(crate) fn real_folders(&self) -> Vec<PathBuf> {
        self.folders().map(|root| root.real.clone()).collect()
    }

    pub(crate) fn locate(&self, path: &str, last_link: LastLink) -> Result<Spot, Failure> {
        if path.len() > MAX_PATH || path.contains('\0') {
            return Err(Failure::invalid(format!("{} is not a usable path", text::code(&text::clip(path, 80)))));
        }
        let outside = || {
            let folders = text::names(self.folders().map(|root| root.given.to_string_lossy()));
            Failure::denied(format!("{} is outside the workspace ({folders})", text::code(path)))
        };
        let spelled = tidy(&self.roots[0].given.join(path));
        let in_virtual = |root: &&Arc<Root>| root.is_virtual() && spelled.starts_with(&root.given);
        // A project that really is in `/scratch` keeps its files.
        let in_project = self.folders().any(|root| root.kind == RootKind::Project && root.holds(&spelled).is_some());
        if let Some(root) = self.roots.iter().find(in_virtual).filter(|_| !in_project) {
            let relative = spelled.components().skip(2).collect();
            return Ok(Spot { root: root.clone(), relative, name: spelled, secret: false, protected: false });
        }

        let found = self.folders().find_map(|root| Some((root, root.holds(&spelled)?)));
        let (root, as_spelled) = found.filter(|_| !path.starts_with("~/") && path != "~").ok_or_else(outside)?;
        let start = root.real.join(as_spelled);
        let real = match (last_link, start.parent(), as_spelled.file_name()) {
            (LastLink::Keep, Some(folder), Some(name)) if start.is_symlink() => resolve(folder).join(name),
            _ => resolve(&start),
        };
        let found = self.folders().find_map(|root| Some((root, real.strip_prefix(&root.real).ok()?)));
        let (root, relative) = found.ok_or_else(outside)?;
        if self.forbids(&real) {
            return Err(Failure::denied(format!("{} holds credentials or acpkit's own files", text::code(path))));
        }
        Ok(Spot {
            root: root.clone(),
            name: if Arc::ptr_eq(root, &self.roots[0]) { relative.into() } else { root.given.join(relative) },
            secret: names::is_secret(relative) || names::is_secret(as_spelled),
            protected: names::is_protected(relative)
                || names::is_protected(as_spelled)
                || self.protected.iter().any(|own| real.starts_with(own)),
            relative: relative.into(),
        })
    }

    pub(crate) fn forbids(&self, real: &Path) -> bool {
        self.forbidden.iter().any(|forbidden| real.starts_with(forbidden))
    }
}

impl Root {
    pub(crate) fn is_virtual(&self) -> bool {
        matches!(self.kind, RootKind::Assets | RootKind::Private)
    }

    fn holds<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.given).or_else(|_| path.strip_prefix(&self.real)).ok()
    }

    pub(crate) fn open(&self) -> io::Result<Dir> {
        if self.is_virtual() {
            private::create_folder(&self.real)?;
        }
        let mut below = self.real.iter().skip(self.anchor.iter().count());
        below.try_fold(Dir::open_ambient_dir(&self.anchor, ambient_authority())?, |it, name| it.open_dir_nofollow(name))
    }
}

impl Spot {
    /// The absolute path, as the client spells it.
    pub(crate) fn path(&self) -> PathBuf {
        self.root.given.iter().chain(&self.relative).collect()
    }

    pub(crate) fn real(&self) -> PathBuf {
        self.root.real.iter().chain(&self.relative).collect()
    }

    pub(crate) fn quoted(&self) -> String {
        text::code(Some(self.name.to_string_lossy()).filter(|name| !name.is_empty()).as_deref().unwrap_or("."))
    }

    pub(crate) fn failure(&self, error: &io::Error) -> Failure {
        io_failure(if self.name.as_os_str().is_empty() { Path::new(".") } else { &self.name }, error)
    }

    /// What it takes to see this file's content, or this folder's names.
    pub(crate) fn read_needs(&self) -> Vec<Need> {
        let wide = (self.root.kind == RootKind::Wide).then(|| Need::ReadSensitive(self.root.given.clone()));
        let secret = self.secret.then(|| Need::ReadSensitive(self.path()));
        let plain = (!self.root.is_virtual()).then(|| Need::Read(self.path()));
        [plain, wide, secret].into_iter().flatten().collect()
    }

    pub(crate) fn open_folder(&self) -> io::Result<Dir> {
        self.relative.iter().try_fold(self.root.open()?, |folder, name| folder.open_dir_nofollow(name))
    }

    /// The folder that holds this, and its name there.
    pub(crate) fn open_parent(&self) -> io::Result<(Dir, &OsStr)> {
        self.descend(|_, _| Ok(()))
    }

    /// As `open_parent`, creating the folders that are missing.
    pub(crate) fn create_parent(&self) -> io::Result<(Dir, &OsStr)> {
        self.descend(|folder, name| match folder.create_dir(name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            created => created,
        })
    }

    fn descend(&self, before: impl Fn(&Dir, &OsStr) -> io::Result<()>) -> io::Result<(Dir, &OsStr)> {
        let mut names = self.relative.iter();
        let last = names.next_back().ok_or(ErrorKind::IsADirectory)?;
        let enter = |folder: Dir, name| before(&folder, name).and_then(|()| folder.open_dir_nofollow(name));
        Ok((names.try_fold(self.root.open()?, enter)?, last))
    }

    pub(crate) fn open_file(&self) -> io::Result<File> {
        let (folder, name) = self.open_parent()?;
        // Merely opening a device can have an effect.
        check_regular(folder.symlink_metadata(name)?.file_type())?;
        open_regular(&folder, name)
    }
}

/// Opens a file without following a link or waiting on a pipe, and refuses all but a regular one.
pub(crate) fn open_regular(folder: &Dir, name: &OsStr) -> io::Result<File> {
    let file = folder.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?;
    check_regular(file.metadata()?.file_type())?;
    Ok(file)
}

fn check_regular(kind: cap_std::fs::FileType) -> io::Result<()> {
    match kind {
        _ if kind.is_file() => Ok(()),
        _ if kind.is_dir() => Err(ErrorKind::IsADirectory.into()),
        _ if kind.is_symlink() => Err(io::Error::other("it is a link to nothing in the workspace")),
        _ => Err(io::Error::other("it is a pipe, socket or device, not a regular file")),
    }
}

fn io_failure(path: &Path, error: &io::Error) -> Failure {
    let path = text::code(&path.to_string_lossy());
    match error.kind() {
        ErrorKind::NotFound => Failure::not_found(format!("{path} does not exist")),
        ErrorKind::IsADirectory => Failure::invalid(format!("{path} is a folder, not a file")),
        ErrorKind::NotADirectory => Failure::invalid(format!("{path} is not a folder, or lies under a file")),
        _ => Failure::failed(format!("{path}: {}", text::with_remedy(error))),
    }
}

/// Removes `.` and `..` without consulting the disk, which would reveal what exists outside.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = tidy.pop(),
            Component::CurDir => {}
            name => tidy.push(name),
        }
    }
    tidy
}

/// Follows every link in as much of `path` as exists.
fn resolve(path: &Path) -> PathBuf {
    let resolved =
        |known: &Path| Some(known.canonicalize().ok()?.iter().chain(path.strip_prefix(known).ok()?).collect());
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.into())
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::io::Read;
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    /// Each file says whether an agent may read it without a question.
    fn maze() -> (tempfile::TempDir, Workspace) {
        let top = tempfile::tempdir().unwrap();
        let at = |path: &str| top.path().join(path);
        for (folder, label) in [("proj", "plain"), ("proj/sub", "plain"), ("proj-x", "outside"), ("proj/own", "own")] {
            fs::create_dir_all(at(folder)).unwrap();
            fs::write(at(folder).join("f"), label).unwrap();
        }
        fs::write(at("f"), "outside").unwrap();
        fs::write(at("proj/.env"), "secret").unwrap();
        for (link, target) in [("up", ".."), ("in", "sub"), ("loop", "loop"), ("env", ".env"), ("mine", "own")] {
            symlink(target, at("proj").join(link)).unwrap();
        }
        symlink(at("proj-x"), at("proj/out")).unwrap();
        symlink(at("proj"), at("proj/sub/back")).unwrap();
        symlink(at("proj"), at("alias")).unwrap();
        let layout = Layout { cwd: at("alias"), forbidden: vec![at("alias/own")], ..Layout::default() };
        let workspace = Workspace::open(&layout).unwrap();
        (top, workspace)
    }

    fn read(workspace: &Workspace, path: &str) -> Option<(Spot, String)> {
        let (spot, mut text) = (workspace.locate(path, LastLink::Follow).ok()?, String::new());
        spot.open_file().ok()?.read_to_string(&mut text).unwrap();
        Some((spot, text))
    }

    #[test]
    fn no_spelling_reaches_past_the_check() {
        let (top, workspace) = maze();
        let names = ["..", ".", "", "proj", "proj-x", "alias", "sub", "own", "up", "in", "loop", "mine", "out", "back"];
        let folders = prop::collection::vec(prop::sample::select(names.to_vec()), 0..6);
        let paths = (any::<bool>(), folders, prop::sample::select(vec!["f", ".env", "env"]));
        let config =
            Config { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&paths, |(absolute, folders, file)| {
            let start = if absolute { top.path().to_str().unwrap() } else { "." };
            if let Some((spot, text)) = read(&workspace, &[&[start], &folders[..], &[file]].concat().join("/")) {
                prop_assert_eq!(text, if spot.secret { "secret" } else { "plain" });
            }
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn both_spellings_of_the_root_and_links_within_it_work() {
        let (top, workspace) = maze();
        for path in ["alias/f", "proj/f", "proj/in/f", "alias/sub/back/f"] {
            let (spot, text) = read(&workspace, top.path().join(path).to_str().unwrap()).unwrap();
            assert_eq!(text, "plain");
            assert!(spot.path().starts_with(top.path().join("alias")));
        }
    }

    #[test]
    fn a_link_swapped_in_after_the_check_is_not_followed() {
        let (top, workspace) = maze();
        let spot = workspace.locate("sub/f", LastLink::Follow).unwrap();
        fs::rename(top.path().join("proj/sub"), top.path().join("proj/moved")).unwrap();
        symlink("own", top.path().join("proj/sub")).unwrap();
        assert!(spot.open_file().is_err());
    }
}
