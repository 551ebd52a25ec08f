//! Confinement on Linux: bubblewrap's namespaces and mounts, and a seccomp filter for what those cannot stop.
//!
//! Mounts cover only what exists. So the workspace is searched before each command, the folders that editors
//! watch are created empty for as long as it runs, and any other protected name that it creates is set aside.

mod aftermath;
mod seccomp;
mod survey;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use acpkit_core::{Failure, text};
use tokio::process::Command;

pub(super) use self::aftermath::Aftermath;
use self::survey::{Kind, survey};
use super::confine::{Bounds, Confined};
use super::{Shell, interpreter};

pub(super) const MISSING: &str = "bubblewrap is needed; install the package `bubblewrap`";
pub(super) const REFUSED: &str = "bubblewrap cannot start; allow it unprivileged user namespaces";

/// Part of the self-test.
pub(super) const FILTER_TEST: &str = "grep -q '^Seccomp:.2' /proc/self/status || echo LEAKED;";

/// Each mount costs time, and bubblewrap limits its arguments.
const MAX_MOUNTS: usize = 2_000;

pub(super) fn confine(shell: &Shell, program: &Path, bounds: &Bounds, line: &str) -> Result<Confined, Failure> {
    let mut aftermath = Aftermath::begin(bounds)?;
    let found: BTreeSet<_> = bounds.roots.iter().flat_map(|root| survey(root)).collect();
    if let Some(root) = bounds.roots.iter().find(|root| found.contains(&(root.to_path_buf(), Kind::Locked))) {
        let root = text::code(&root.to_string_lossy());
        return Err(Failure::failed(format!("{root} cannot be listed, so no command can be confined to it")));
    }
    let in_root = |path: &Path| bounds.roots.iter().any(|root| path.starts_with(root));
    let visible = |path: &&PathBuf| in_root(path) || bounds.readable.iter().any(|readable| path.starts_with(readable));
    let of_kind = |wanted: Kind| found.iter().filter(move |(_, kind)| *kind == wanted).map(|(path, _)| path);
    // A link named like a secret makes its target one.
    let real = |path: &PathBuf| {
        let real = match path.canonicalize() {
            // Another command may have locked its folder since the search.
            Err(error) if error.kind() == ErrorKind::PermissionDenied && in_root(path) && !path.is_symlink() => {
                Some(path.clone())
            }
            real => real.ok(),
        };
        real.filter(|real| visible(&real) && !bounds.roots.contains(real))
    };
    let hidden = bounds.hidden.iter().chain(of_kind(Kind::Hidden)).chain(of_kind(Kind::Locked));
    let hidden = outermost(hidden.filter_map(real).collect());
    let protected = of_kind(Kind::Protected).filter_map(real).chain(existing(&bounds.read_only).cloned());
    let read_only: BTreeSet<_> = protected.filter(|path| in_root(path)).collect();
    let covered = || hidden.iter().chain(&read_only);
    let holders: usize = bounds.roots.iter().map(|root| ways_to(covered(), root).len()).sum();
    if covered().count() + holders > MAX_MOUNTS {
        return Err(Failure::failed(format!(
            "the workspace has over {MAX_MOUNTS} secret-like or protected files and folders that hold them, too many \
             to confine a command"
        )));
    }

    let mut command = shell.environment.command(program);
    if let Some(fence) = &bounds.fence {
        enter_fence(&mut command, bounds, fence, program, aftermath.stand_in(), real);
    }
    command.args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--seccomp", "0"]);
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    bounds.readable.iter().for_each(|path| bind(&mut command, "--ro-bind-try", path));
    for root in bounds.roots.iter().collect::<BTreeSet<_>>() {
        let writable = bounds.writable && !bounds.read_only.iter().any(|own| root.starts_with(own));
        if writable {
            pin(&mut command, root, &ways_to(covered(), root));
        }
        bind(&mut command, if writable { "--bind" } else { "--ro-bind" }, root);
    }
    read_only.iter().for_each(|path| bind(&mut command, "--ro-bind", path));
    hide(&mut command, &hidden, aftermath.stand_in());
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
        aftermath.watch(&bounds.roots, of_kind(Kind::Protected).chain(of_kind(Kind::Locked)));
    }
    let input =
        seccomp::filter().map_err(|error| Failure::failed(format!("cannot build a seccomp filter: {error}")))?;
    Ok(Confined { command, input, aftermath })
}

/// Mounting follows links, and another command may be swapping one in. So the mounts are made from within an outer
/// sandbox, where a link has nowhere else to lead. Its `/proc` lets the inner one mount its own.
///
/// `real` gives what a path leads to, if the command could see that.
fn enter_fence(
    command: &mut Command,
    bounds: &Bounds,
    fence: &Path,
    program: &Path,
    stand_in: &Path,
    real: impl Fn(&PathBuf) -> Option<PathBuf>,
) {
    command.args(["--die-with-parent", "--bind", "/proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    let needed = bounds.readable.iter().map(|path| &**path).chain([program, stand_in]);
    needed.filter(|path| !path.starts_with(fence)).for_each(|path| bind(command, "--ro-bind-try", path));
    bind(command, "--bind", fence);
    // A root may come to be any folder in the fence, so what is known by its path is covered out here too.
    let is_there = |path: &PathBuf| path.starts_with(fence) && path.exists();
    // Pins that lay underneath would not reach the inner sandbox.
    for folder in ways_to(existing(&bounds.hidden).chain(existing(&bounds.read_only)), fence) {
        bind(command, "--bind", folder);
    }
    bounds.read_only.iter().filter(|path| is_there(path)).for_each(|path| bind(command, "--ro-bind", path));
    let covered = bounds.hidden.iter().filter_map(|path| is_there(path).then(|| path.clone()).or_else(|| real(path)));
    hide(command, &outermost(covered.collect()), stand_in);
    command.arg("--").arg(program);
}

fn bind(command: &mut Command, how: &str, path: &Path) {
    command.arg(how).args([path, path]);
}

/// Keeps folders under `root` from being renamed, or one command could move a secret past the search for another.
///
/// A mount point cannot be renamed, even where its mount is out of sight. So these lie under the mount of `root` that
/// must follow, which stays in one piece: files could not be renamed or linked from one mount to another.
fn pin(command: &mut Command, root: &Path, folders: &BTreeSet<&Path>) {
    if !folders.is_empty() {
        bind(command, "--ro-bind", root);
        folders.iter().rev().for_each(|folder| _ = command.arg("--tmpfs").arg(folder));
    }
}

fn outermost(paths: BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(paths);
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}

/// Covers each folder with an empty one, and each file with `stand_in`.
fn hide(command: &mut Command, paths: &[PathBuf], stand_in: &Path) {
    for path in paths {
        if path.is_dir() {
            command.arg("--tmpfs").arg(path).arg("--remount-ro").arg(path);
        } else {
            command.arg("--ro-bind").arg(stand_in).arg(path);
        }
    }
}

fn existing(paths: &[PathBuf]) -> impl Iterator<Item = &PathBuf> {
    paths.iter().filter(|path| path.exists())
}

/// The folders below `top` that lead to these paths.
fn ways_to<'a>(paths: impl Iterator<Item = &'a PathBuf>, top: &Path) -> BTreeSet<&'a Path> {
    let folders = paths.flat_map(|path| path.ancestors().skip(1));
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
