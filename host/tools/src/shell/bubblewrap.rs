//! Confinement on Linux: bubblewrap's namespaces and mounts, and a seccomp filter for what those cannot stop.
//!
//! Mounts cover only what exists. So the workspace is searched before each command, the folders that editors
//! watch are created empty for as long as it runs, and any other protected name that it creates is set aside.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use acpkit_core::{Failure, lock, random_id, text};
use cap_fs_ext::DirExt;
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use rayon::prelude::*;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule};
use tempfile::NamedTempFile;
use tokio::process::Command;

use super::confine::{Bounds, Confined};
use super::{Shell, interpreter};
use crate::files::walk::{MAX_DEPTH, all_entries};
use crate::files::{approved, names};

pub(super) const MISSING: &str = "bubblewrap is needed; install the package `bubblewrap`";
pub(super) const REFUSED: &str = "bubblewrap cannot start; allow it unprivileged user namespaces";

/// Part of the self-test.
pub(super) const FILTER_TEST: &str = "grep -q '^Seccomp:.2' /proc/self/status || echo LEAKED;";

/// What a secret-like file reads as. Git and many other tools give up on a file that they cannot open.
const STAND_IN: &str = "# acpkit hides this file from confined commands. The real one is unchanged.\n";
/// Each mount costs time, and bubblewrap limits its arguments.
const MAX_MOUNTS: usize = 2_000;
/// What an editor acts on the moment that it appears.
const WATCHED: [&str; 4] = [".git", ".vscode", ".zed", ".idea"];

/// The empty folders that we have made, and how many commands rely on each.
static PLACEHOLDERS: Mutex<BTreeMap<PathBuf, usize>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Secret,
    Protected,
    /// A link cannot be mounted over, nor can what lies in a pipe or socket be limited.
    ProtectedLink,
    Channel,
}

pub(super) fn confine(shell: &Shell, program: &Path, bounds: &Bounds, line: &str) -> Result<Confined, Failure> {
    let stand_in = NamedTempFile::new().and_then(|file| fs::write(&file, STAND_IN).map(|()| file));
    let stand_in = stand_in.map_err(|error| Failure::failed(format!("cannot make a temporary file: {error}")))?;
    let mut aftermath = Aftermath {
        stand_in,
        began: Instant::now(),
        roots: Vec::new(),
        known: BTreeSet::new(),
        placeholders: Vec::new(),
    };
    if bounds.writable {
        aftermath.hold_watched(&bounds.roots);
    }
    let found: BTreeSet<_> = bounds.roots.iter().flat_map(|root| survey(root)).collect();
    let in_root = |path: &Path| bounds.roots.iter().any(|root| path.starts_with(root));
    let visible = |path: &&PathBuf| in_root(path) || bounds.readable.iter().any(|readable| path.starts_with(readable));
    let of_kind =
        |kinds: &'static [Kind]| found.iter().filter(move |(_, kind)| kinds.contains(kind)).map(|(path, _)| path);
    // A link named like a secret makes its target one.
    let real = |path: &PathBuf| path.canonicalize().ok().filter(|real| visible(&real) && !bounds.roots.contains(real));
    let hidden: BTreeSet<_> =
        bounds.hidden.iter().chain(of_kind(&[Kind::Secret, Kind::Channel])).filter_map(real).collect();
    let protected =
        of_kind(&[Kind::Protected, Kind::ProtectedLink]).filter_map(real).chain(bounds.read_only.iter().cloned());
    let read_only: BTreeSet<_> = protected.filter(|path| in_root(path) && path.exists()).collect();
    if hidden.len() + read_only.len() > MAX_MOUNTS {
        return Err(Failure::failed(format!(
            "the workspace has over {MAX_MOUNTS} secret-like or protected files, too many to confine a command"
        )));
    }

    let hide = |command: &mut Command, paths: &BTreeSet<PathBuf>| {
        for path in paths.iter().filter(|path| !path.ancestors().skip(1).any(|above| paths.contains(above))) {
            if path.is_dir() {
                command.arg("--tmpfs").arg(path).arg("--remount-ro").arg(path);
            } else {
                command.arg("--ro-bind").arg(aftermath.stand_in.path()).arg(path);
            }
        }
    };
    let mut command = shell.environment.command(program);
    if let Some(fence) = &bounds.fence {
        // Mounting follows links, and another command may be swapping one in. So the mounts are made from within
        // an outer sandbox, where a link has nowhere else to lead. Its `/proc` lets the inner one mount its own.
        command.args(["--die-with-parent", "--bind", "/proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        for path in bounds.readable.iter().map(|path| &**path).chain([program, aftermath.stand_in.path()]) {
            command.args(["--ro-bind-try".as_ref(), path, path].into_iter().filter(|_| !path.starts_with(fence)));
        }
        command.arg("--bind").args([fence, fence]);
        // A root may come to be any folder in the fence, so what is known by its path is covered out here too.
        let is_there = |path: &PathBuf| path.starts_with(fence) && path.exists();
        for folder in ways_to(bounds, fence) {
            command.arg("--bind").args([folder, folder]);
        }
        for path in bounds.read_only.iter().filter(|path| is_there(path)) {
            command.arg("--ro-bind").args([path, path]);
        }
        let covered =
            bounds.hidden.iter().filter_map(|path| is_there(path).then(|| path.clone()).or_else(|| real(path)));
        hide(&mut command, &covered.collect());
        command.arg("--").arg(program);
    }
    command.args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--seccomp", "0"]);
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    let mut mount = |how: &str, from: &Path, to: &Path| _ = command.arg(how).arg(from).arg(to);
    bounds.readable.iter().for_each(|path| mount("--ro-bind-try", path, path));
    for root in bounds.roots.iter().collect::<BTreeSet<_>>() {
        let writable = bounds.writable && !bounds.read_only.iter().any(|own| root.starts_with(own));
        mount(if writable { "--bind" } else { "--ro-bind" }, root, root);
        if writable {
            ways_to(bounds, root).into_iter().for_each(|folder| mount("--bind", folder, folder));
        }
    }
    read_only.iter().for_each(|path| mount("--ro-bind", path, path));
    hide(&mut command, &hidden);
    command
        .args(["--remount-ro", "/", "--chdir"])
        .arg(&bounds.cwd)
        .arg("--")
        .args(interpreter(line))
        .current_dir(&bounds.cwd);
    // The workspace is a mount here, and its repository may begin above it.
    command.env("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
    command.env("TMPDIR", "/tmp").env("XDG_CACHE_HOME", "/tmp/cache").env("npm_config_cache", "/tmp/npm");

    if bounds.writable {
        aftermath.roots = bounds.roots.clone();
        aftermath.known = of_kind(&[Kind::Protected, Kind::ProtectedLink]).filter_map(|path| identity(path)).collect();
    }
    let input = filter().map_err(|error| Failure::failed(format!("cannot build a seccomp filter: {error}")))?;
    Ok(Confined { command, input, aftermath })
}

/// The folders below `top` that lead to what is known by its path alone. As mount points, they cannot be renamed.
fn ways_to<'a>(bounds: &'a Bounds, top: &Path) -> BTreeSet<&'a Path> {
    let by_path = bounds.hidden.iter().chain(&bounds.read_only).filter(|path| path.exists());
    let folders = by_path.flat_map(|path| path.ancestors().skip(1));
    folders.filter(|folder| folder.starts_with(top) && *folder != top).collect()
}

/// The real path of bubblewrap. Never one that a command could have put in one of `roots`.
pub(super) fn program(roots: &[PathBuf]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let outside = |path: &PathBuf| path.is_absolute() && !roots.iter().any(|root| path.starts_with(root));
    let folders =
        std::env::split_paths(&path).filter(outside).filter_map(|folder| folder.canonicalize().ok()).filter(outside);
    folders.filter_map(|folder| folder.join("bwrap").canonicalize().ok()).find(outside)
}

/// Every secret-like or protected name under `root`, ignored or not.
fn survey(root: &Path) -> Vec<(PathBuf, Kind)> {
    fn under(folder: &Dir, path: &Path, depth: usize) -> Vec<(PathBuf, Kind)> {
        // What cannot be searched is hidden, or a command could make it unreadable for one search and then open it.
        let Some(entries) = all_entries(folder).ok().filter(|_| depth <= MAX_DEPTH) else {
            return vec![(path.into(), Kind::Secret)];
        };
        let found = entries.par_iter().flat_map_iter(|(name, kind)| {
            let (secret, protected) = (names::is_secret_name(name), names::is_protected_name(name));
            let mut found = Vec::new();
            found.extend(secret.then(|| (path.join(name), Kind::Secret)));
            found.extend(
                protected
                    .then(|| (path.join(name), if kind.is_symlink() { Kind::ProtectedLink } else { Kind::Protected })),
            );
            if !(kind.is_dir() || kind.is_file() || kind.is_symlink()) {
                found.push((path.join(name), Kind::Channel));
            } else if kind.is_dir() && !secret && name != ".git" {
                let path = path.join(name);
                found.extend(
                    folder
                        .open_dir_nofollow(name)
                        .map_or_else(|_| vec![(path.clone(), Kind::Secret)], |it| under(&it, &path, depth + 1)),
                );
            }
            found
        });
        found.collect()
    }
    Dir::open_ambient_dir(root, ambient_authority()).map_or(Vec::new(), |folder| under(&folder, root, 0))
}

/// Stays the same if a folder above is renamed.
fn identity(path: &Path) -> Option<(u64, u64, PathBuf)> {
    use std::os::unix::fs::MetadataExt;
    let parent = path.parent()?.metadata().ok()?;
    Some((parent.dev(), parent.ino(), fs::read_link(path).unwrap_or_default().join(path.file_name()?)))
}

/// What is left to do when a command has ended. Dropping it does the same, and reports nothing.
pub(super) struct Aftermath {
    stand_in: NamedTempFile,
    began: Instant,
    roots: Vec<PathBuf>,
    known: BTreeSet<(u64, u64, PathBuf)>,
    placeholders: Vec<PathBuf>,
}

impl Aftermath {
    fn hold_watched(&mut self, roots: &[PathBuf]) {
        let mut held = lock(&PLACEHOLDERS);
        for path in roots.iter().flat_map(|root| WATCHED.map(|name| root.join(name))) {
            if held.contains_key(&path) || fs::create_dir(&path).is_ok() {
                *held.entry(path.clone()).or_default() += 1;
                self.placeholders.push(path);
            }
        }
    }

    /// Sets aside the protected names that the command created, and says so.
    pub(super) fn finish(&mut self) -> Option<String> {
        let found = std::mem::take(&mut self.roots).into_iter().flat_map(|root| survey(&root));
        let created = found.filter(|(path, kind)| {
            matches!(kind, Kind::Protected | Kind::ProtectedLink)
                && identity(path).is_some_and(|it| !self.known.contains(&it))
        });
        let mut created: Vec<_> = created.map(|(path, _)| path).collect();
        created.sort_by(|a, b| b.cmp(a));
        created.retain(|path| !lock(&PLACEHOLDERS).contains_key(path) && !approved::covers(path, self.began));
        for path in &created {
            let _ = fs::rename(path, path.with_added_extension(format!("blocked-{}", &random_id()[..6])));
        }
        let mut held = lock(&PLACEHOLDERS);
        for path in self.placeholders.drain(..) {
            if held.get_mut(&path).is_some_and(|users| std::mem::replace(users, *users - 1) == 1) {
                held.remove(&path);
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

/// A network namespace does not cover sockets in the file system, so the filter allows only those that it does.
fn filter() -> Result<Vec<u8>, seccompiler::BackendError> {
    let argument = |index, op, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value as u64);
    let other_family = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|family| argument(0, Ne, family));
    // One of a pair of datagram sockets can still send to any address. `SOCK_RAW` makes the same kind.
    let datagram = |kind| SeccompRule::new(vec![argument(0, Eq, libc::AF_UNIX)?, argument(1, MaskedEq(0xf), kind)?]);
    let mut denied = BTreeMap::from([
        (libc::SYS_socket, vec![SeccompRule::new(other_family.into_iter().collect::<Result<_, _>>()?)?]),
        (libc::SYS_socketpair, vec![datagram(libc::SOCK_DGRAM)?, datagram(libc::SOCK_RAW)?]),
    ]);
    denied.extend(
        [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key]
            .map(|call| (call, Vec::new())),
    );
    if cfg!(target_arch = "x86_64") {
        // The x32 interface has the same calls under other numbers.
        denied.extend(denied.clone().into_iter().map(|(call, rules)| (call | 0x4000_0000, rules)));
    }
    let filter = SeccompFilter::new(
        denied,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        std::env::consts::ARCH.try_into()?,
    )?;
    let program = BpfProgram::try_from(filter)?;
    Ok(program
        .iter()
        .flat_map(|op| [&op.code.to_ne_bytes()[..], &[op.jt, op.jf], &op.k.to_ne_bytes()].concat())
        .collect())
}
