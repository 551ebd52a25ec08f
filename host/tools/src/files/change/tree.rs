//! Deleting a folder, a link, or a file too large to show.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use acpkit_core::effect::{Backup, FileChange, Need, Screen};
use acpkit_core::{Digest, Failure, text};
use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use cap_std::time::SystemTime;

use super::commit;
use crate::files::names;
use crate::files::walk::{MAX_DEPTH, all_entries};
use crate::files::workspace::{Spot, Workspace};

const MAX_ENTRIES: usize = 1_000_000;
const LISTED: usize = 20;
/// What an entry counts for against a quota, besides its content.
const ENTRY_COST: u64 = 4096;

/// Everything at and under a path, as it was when the user was asked.
#[derive(Clone, PartialEq)]
pub(super) struct Tree {
    entries: Arc<Vec<Entry>>,
    holds_own_sources: bool,
}

#[derive(PartialEq)]
struct Entry {
    /// From the root.
    relative: PathBuf,
    is_folder: bool,
    size: u64,
    modified: Option<SystemTime>,
    mode: Option<u32>,
}

impl Tree {
    /// None for a file of up to `max_file` bytes, or for nothing at all.
    pub(super) fn survey(workspace: &Workspace, spot: &Spot, max_file: u64) -> Result<Option<Self>, Failure> {
        match spot.open_parent().and_then(|(folder, name)| folder.symlink_metadata(name)) {
            Ok(found) if !found.is_file() || found.len() > max_file => {}
            _ => return Ok(None),
        }
        let holds = |paths: &[PathBuf]| paths.iter().any(|path| path.starts_with(spot.real()) && path.exists());
        if !spot.root.is_virtual() && holds(&workspace.forbidden) {
            return Err(Failure::denied(format!("{} holds credentials or acpkit's own files", spot.quoted())));
        }
        Ok(Some(Self { entries: entries_at(spot)?.into(), holds_own_sources: holds(&workspace.protected) }))
    }

    /// How much the root that holds `spot` counts for against its quota.
    pub(super) fn used_in(spot: &Spot) -> Result<u64, Failure> {
        let mut entries = Vec::new();
        spot.root
            .open()
            .and_then(|root| collect_within(&root, Path::new(""), &mut entries))
            .map_err(|error| spot.failure(&error))?;
        Ok(entries.iter().map(|entry| entry.size + ENTRY_COST).sum())
    }

    fn files(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.is_folder)
    }

    pub(super) fn describe(&self, spot: &Spot) -> String {
        let (count, size) = (self.files().count(), self.files().map(|entry| entry.size).sum::<u64>());
        let names =
            self.files().take(LISTED).map(|entry| text::printable(&entry.relative.to_string_lossy()).into_owned());
        let more = (count > LISTED).then(|| format!("… and {} more", count - LISTED));
        let list = text::fenced(&names.chain(more).collect::<Vec<_>>().join("\n"));
        format!("Deletes {}, with {count} files or links and {size} bytes in all:\n{list}", spot.quoted())
    }

    pub(super) fn needs(&self, spot: &Spot) -> Vec<Need> {
        let first = |is: fn(&Path) -> bool| {
            let found = self.entries.iter().find(|entry| !spot.root.is_virtual() && is(&entry.relative));
            found.map(|entry| spot.root.given.join(&entry.relative))
        };
        let protected = first(names::is_protected).or_else(|| self.holds_own_sources.then(|| spot.path()));
        protected
            .map(Need::WriteProtected)
            .into_iter()
            .chain(first(names::is_secret).map(Need::ReadSensitive))
            .collect()
    }

    /// Deleting a folder must not get around a rule on something in it.
    pub(super) fn screen(&self, spot: &Spot, allows: &Screen) -> Result<(), Failure> {
        let allows = |path: PathBuf| allows(Need::Write { root: spot.root.given.clone(), path });
        let mut paths = self.entries.iter().map(|entry| spot.root.given.join(&entry.relative));
        // If the folder itself takes a question, that covers what it holds.
        match paths.find(|path| !allows(path.clone())).filter(|path| *path != spot.path()) {
            Some(path) => {
                Err(Failure::denied(format!("the policy has a rule on {}", text::code(&path.to_string_lossy()))))
            }
            None => Ok(()),
        }
    }

    /// Keeps content up to `budget` bytes. The other files are recorded so that a rewind can name them.
    pub(super) fn backups(&self, spot: &Spot, mut budget: u64) -> Vec<Backup> {
        let backups = self.files().map(|entry| {
            let file = Spot { relative: entry.relative.clone(), ..spot.clone() };
            let left = budget.checked_sub(entry.size + ENTRY_COST).filter(|_| !names::is_secret(&entry.relative));
            budget = left.unwrap_or(budget);
            let content = left.and_then(|_| commit::current(&file, entry.size as usize).ok().flatten());
            let before = Some(content.as_ref().map(Digest::of).unwrap_or_default());
            Backup {
                change: FileChange { path: file.path(), before, kept: false, after: None, mode: entry.mode },
                content: content.map(Into::into),
            }
        });
        backups.collect()
    }

    pub(super) fn delete(&self, spot: &Spot) -> Result<(), Failure> {
        if entries_at(spot).ok().as_ref() != Some(&self.entries) {
            return Err(commit::changed(spot));
        }
        let deleted = spot.open_parent().and_then(|(folder, name)| {
            if self.entries[0].is_folder { folder.remove_dir_all(name) } else { folder.remove_file_or_symlink(name) }
        });
        deleted.map_err(|error| spot.failure(&error))
    }
}

fn entries_at(spot: &Spot) -> Result<Vec<Entry>, Failure> {
    let mut entries = Vec::new();
    let collected =
        spot.open_parent().and_then(|(folder, name)| collect(&folder, name, spot.relative.clone(), &mut entries));
    collected.map(|()| entries).map_err(|error| spot.failure(&error))
}

fn collect(folder: &Dir, name: &OsStr, relative: PathBuf, entries: &mut Vec<Entry>) -> io::Result<()> {
    if entries.len() == MAX_ENTRIES || relative.iter().count() > MAX_DEPTH {
        return Err(io::Error::other("it holds over a million entries, or is over 200 folders deep"));
    }
    let found = folder.symlink_metadata(name)?;
    let (is_folder, modified, mode) = (found.is_dir(), found.modified().ok(), commit::unix_mode(&found));
    entries.push(Entry {
        relative: relative.clone(),
        is_folder,
        size: if is_folder { 0 } else { found.len() },
        modified,
        mode,
    });
    if is_folder { collect_within(&folder.open_dir_nofollow(name)?, &relative, entries) } else { Ok(()) }
}

fn collect_within(folder: &Dir, relative: &Path, entries: &mut Vec<Entry>) -> io::Result<()> {
    all_entries(folder)?.iter().try_for_each(|(name, _)| collect(folder, name, relative.join(name), entries))
}
