//! What is set up outside the sandbox for one command, and cleared away after it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use acpkit_core::{Failure, lock, random_id, text};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, Permissions};
use tempfile::NamedTempFile;

use super::survey::{Kind, survey};
use crate::files::approved;
use crate::files::walk::MAX_DEPTH;
use crate::shell::confine::Bounds;

/// What a secret-like file reads as. Git and many other tools give up on a file that they cannot open.
const STAND_IN: &str = "# acpkit hides this file from confined commands. The real one is unchanged.\n";
/// What an editor acts on the moment that it appears.
const WATCHED: [&str; 4] = [".git", ".vscode", ".zed", ".idea"];

/// The empty folders that we have made, and how many commands rely on each.
static PLACEHOLDERS: Mutex<BTreeMap<PathBuf, usize>> = Mutex::new(BTreeMap::new());

/// What is left to do when a command has ended. Dropping it does the same, and reports nothing.
pub(in crate::shell) struct Aftermath {
    stand_in: NamedTempFile,
    began: Instant,
    /// Folders that hold the roots, and that no command can replace.
    anchors: Vec<PathBuf>,
    roots: Vec<PathBuf>,
    known: BTreeSet<(u64, u64, PathBuf)>,
    placeholders: Vec<PathBuf>,
}

impl Aftermath {
    pub(super) fn begin(bounds: &Bounds) -> Result<Self, Failure> {
        let stand_in = NamedTempFile::new().and_then(|file| fs::write(&file, STAND_IN).map(|()| file));
        let stand_in = stand_in.map_err(|error| Failure::failed(format!("cannot make a temporary file: {error}")))?;
        let mut aftermath = Self {
            stand_in,
            began: Instant::now(),
            anchors: bounds.fence.clone().map_or_else(|| bounds.roots.clone(), |fence| vec![fence]),
            roots: Vec::new(),
            known: BTreeSet::new(),
            placeholders: Vec::new(),
        };
        if bounds.writable {
            aftermath.hold_watched(&bounds.roots);
        }
        Ok(aftermath)
    }

    /// The file to mount over those that are hidden.
    pub(super) fn stand_in(&self) -> &Path {
        self.stand_in.path()
    }

    /// Has `finish` search `roots` for protected names and locked folders other than the `existing` ones.
    pub(super) fn watch<'a>(&mut self, roots: &[PathBuf], existing: impl Iterator<Item = &'a PathBuf>) {
        self.roots = roots.to_vec();
        self.known = existing.filter_map(|path| identity(path)).collect();
    }

    fn hold_watched(&mut self, roots: &[PathBuf]) {
        let mut held = lock(&PLACEHOLDERS);
        for path in roots.iter().flat_map(|root| WATCHED.map(|name| root.join(name))) {
            if held.contains_key(&path) || fs::create_dir(&path).is_ok() {
                *held.entry(path.clone()).or_default() += 1;
                self.placeholders.push(path);
            }
        }
    }

    fn is_new(&self, path: &Path) -> bool {
        identity(path).is_some_and(|it| !self.known.contains(&it))
    }

    /// As `survey`, but opens the folders that the command locked, since it may have put anything in them.
    fn search(&self, root: &Path) -> Vec<(PathBuf, Kind)> {
        let mut found = survey(root);
        for _ in 0..MAX_DEPTH {
            let locked = found.iter().filter(|(path, kind)| *kind == Kind::Locked && self.is_new(path));
            if locked.filter(|(path, _)| self.grant(path, 0o500)).count() == 0 {
                break;
            }
            found = survey(root);
        }
        found
    }

    /// Gives a folder's owner these permissions, and says whether that changed anything.
    fn grant(&self, folder: &Path, bits: u32) -> bool {
        let lacking = folder.symlink_metadata().ok().filter(|it| it.is_dir() && it.mode() & bits != bits);
        let Some(mode) = lacking.map(|it| fs::Permissions::from_mode(it.mode() | bits)) else { return false };
        match self.anchors.iter().find_map(|anchor| Some((anchor, folder.strip_prefix(anchor).ok()?))) {
            Some((anchor, _)) if anchor == folder => fs::set_permissions(anchor, mode).is_ok(),
            // Through a handle, since another command may be swapping a link in.
            Some((anchor, below)) => Dir::open_ambient_dir(anchor, ambient_authority())
                .and_then(|anchor| anchor.set_permissions(below, Permissions::from_std(mode)))
                .is_ok(),
            None => false,
        }
    }

    /// Lets an entry be renamed or removed, whatever a command has made of its folder.
    fn loosen(&self, entry: &Path) {
        if let Some(folder) = entry.parent() {
            self.grant(folder, 0o300);
        }
    }

    /// Sets aside the protected names that the command created, and says so.
    pub(in crate::shell) fn finish(&mut self) -> Option<String> {
        let found = std::mem::take(&mut self.roots).into_iter().flat_map(|root| self.search(&root));
        let created = found.filter(|(path, kind)| *kind == Kind::Protected && self.is_new(path));
        let mut created: Vec<_> = created.map(|(path, _)| path).collect();
        created.sort_by(|a, b| b.cmp(a));
        created.retain(|path| !lock(&PLACEHOLDERS).contains_key(path) && !approved::covers(path, self.began));
        for path in &created {
            self.loosen(path);
            let _ = fs::rename(path, path.with_added_extension(format!("blocked-{}", &random_id()[..6])));
        }
        let mut held = lock(&PLACEHOLDERS);
        for path in std::mem::take(&mut self.placeholders) {
            if held.get_mut(&path).is_some_and(|users| std::mem::replace(users, *users - 1) == 1) {
                held.remove(&path);
                self.loosen(&path);
                let _ = fs::remove_dir(path);
            }
        }
        let names = text::names(created.iter().take(10).map(|path| path.to_string_lossy()));
        (!created.is_empty())
            .then(|| format!("Confined commands may not create protected files, so these were renamed: {names}"))
    }
}

impl Drop for Aftermath {
    fn drop(&mut self) {
        self.finish();
    }
}

/// Stays the same if a folder above is renamed.
fn identity(path: &Path) -> Option<(u64, u64, PathBuf)> {
    let parent = path.parent()?.metadata().ok()?;
    Some((parent.dev(), parent.ino(), fs::read_link(path).unwrap_or_default().join(path.file_name()?)))
}
