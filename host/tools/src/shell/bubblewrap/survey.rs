//! Finding what must be covered in a workspace.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use rayon::prelude::*;

use crate::files::names;
use crate::files::walk::{MAX_DEPTH, all_entries};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// A secret-like name, or a pipe, socket or device, whose other end cannot be limited.
    Hidden,
    Protected,
    /// A folder that cannot be searched.
    Locked,
}

/// All that is to be hidden or protected under `root`, ignored or not.
pub(super) fn survey(root: &Path) -> Vec<(PathBuf, Kind)> {
    match Dir::open_ambient_dir(root, ambient_authority()) {
        Ok(folder) => under(&folder, root, 0),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => vec![(root.into(), Kind::Locked)],
        Err(_) => Vec::new(),
    }
}

fn under(folder: &Dir, path: &Path, depth: usize) -> Vec<(PathBuf, Kind)> {
    // What cannot be searched is hidden, or a command could make it unreadable for one search and then open it.
    let Some(entries) = all_entries(folder).ok().filter(|_| depth <= MAX_DEPTH) else {
        return vec![(path.into(), Kind::Locked)];
    };
    let found = entries.par_iter().flat_map_iter(|(name, kind)| {
        let mut found = Vec::new();
        if names::is_protected_name(name) {
            found.push((path.join(name), Kind::Protected));
        }
        if names::is_secret_name(name) || !(kind.is_dir() || kind.is_file() || kind.is_symlink()) {
            found.push((path.join(name), Kind::Hidden));
        } else if kind.is_dir() && name != ".git" {
            match folder.open_dir_nofollow(name) {
                Ok(inner) => found.extend(under(&inner, &path.join(name), depth + 1)),
                Err(_) => found.push((path.join(name), Kind::Locked)),
            }
        }
        found
    });
    found.collect()
}
