//! The folders that a host keeps for its sessions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use acpkit_core::event::Owner;
use acpkit_core::{Digest, SessionId, private};
use acpkit_store::{Archive, Store, StoreError};

/// Where sessions' virtual folders are on disk, and what to keep agents away from.
#[derive(Debug)]
pub struct Folders {
    /// Holds each session's `/scratch`.
    pub scratch: PathBuf,
    /// Holds each agent's `/memories` for each workspace.
    pub memories: PathBuf,
    /// acpkit's own files, which no agent may touch.
    pub forbidden: Vec<PathBuf>,
    /// The agent's components and sources, which it must ask to change.
    pub protected: Vec<PathBuf>,
    /// Whether `scratch` goes when the host does.
    throwaway: bool,
}

impl Drop for Folders {
    fn drop(&mut self) {
        if self.throwaway {
            let _ = fs::remove_dir_all(&self.scratch);
        }
    }
}

impl Folders {
    /// Creates nothing yet. Each `/scratch` outlives the host, unless made [`throwaway`](Self::throwaway()).
    pub fn new(scratch: PathBuf, memories: PathBuf, forbidden: Vec<PathBuf>, protected: Vec<PathBuf>) -> Self {
        Self { scratch, memories, forbidden, protected, throwaway: false }
    }

    /// For sessions that end with the host, so that their `/scratch` does too.
    #[must_use]
    pub fn throwaway(mut self) -> Self {
        self.scratch.push(format!("throwaway-{}", acpkit_core::random_id()));
        self.throwaway = true;
        self
    }

    pub(crate) fn scratch_of(&self, id: &SessionId) -> PathBuf {
        self.scratch.join(Digest::of(id.as_str()).short(32))
    }

    pub(crate) fn memories_of(&self, owner: &Owner, cwd: &Path) -> PathBuf {
        self.memories.join(Digest::of_json(&(owner, cwd)).short(32))
    }

    /// A stored session with the files of its `/scratch`, for an export or a fork.
    pub async fn archive(&self, store: &dyn Store, id: &SessionId) -> Result<Archive, StoreError> {
        let (mut archive, folder) = (Archive::read(store, id).await?, self.scratch_of(id));
        if folder.exists() {
            read_folder(&folder, "", &mut archive.scratch)
                .map_err(|error| StoreError::Backend(format!("cannot read `/scratch`: {error}")))?;
        }
        Ok(archive)
    }

    /// Gives the new session `id` the `/scratch` of an archive.
    pub fn restore_scratch(&self, archive: &Archive, id: &SessionId) -> Result<(), StoreError> {
        if archive.scratch.is_empty() {
            return Ok(());
        }
        let files = archive.scratch.iter().map(|(path, file)| (path.as_str(), file.as_slice()));
        private::unpack(&self.scratch_of(id), files)
            .map_err(|error| StoreError::Backend(format!("cannot copy `/scratch`: {error}")))
    }

    /// Deletes a session and its `/scratch`, unless it is running a turn.
    pub async fn delete_session(&self, store: &dyn Store, id: &SessionId) -> Result<(), StoreError> {
        let _claim = store.claim(id).await?;
        store.delete(id).await?;
        match fs::remove_dir_all(self.scratch_of(id)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(StoreError::Backend(format!("cannot delete its `/scratch`: {error}")))
            }
            _ => Ok(()),
        }
    }
}

/// Only the file tools write there, so it holds nothing but files and folders.
fn read_folder(folder: &Path, prefix: &str, files: &mut BTreeMap<String, Vec<u8>>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = format!("{prefix}{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            read_folder(&entry.path(), &format!("{path}/"), files)?;
        } else {
            files.insert(path, fs::read(entry.path())?);
        }
    }
    Ok(())
}
