//! Who may append to a session. Between processes this is a file lock, which the system frees when its holder dies.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use acpkit_core::{Digest, SessionId, lock, private};

use crate::{Claim, StoreError};

pub(super) enum Claims {
    Files(PathBuf),
    InProcess(Arc<Mutex<HashSet<SessionId>>>),
}

struct Release<F: FnMut()>(F);

impl<F: FnMut()> Drop for Release<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Claims {
    pub(super) fn beside(database: &Path) -> Self {
        Self::Files(folder(database))
    }

    pub(super) fn in_process() -> Self {
        Self::InProcess(Arc::default())
    }

    pub(super) fn take(&self, session: &SessionId) -> Result<Claim, StoreError> {
        match self {
            Self::InProcess(held) if lock(held).insert(session.clone()) => {
                let (held, session) = (held.clone(), session.clone());
                Ok(Box::new(Release(move || _ = lock(&held).remove(&session))))
            }
            Self::InProcess(_) => Err(StoreError::Busy(session.clone())),
            Self::Files(folder) => {
                let path = lock_file(folder, session);
                let failed = |error| StoreError::Backend(format!("cannot lock {}: {error}", path.display()));
                let file = private::open(&path).map_err(failed)?;
                match file.try_lock() {
                    // Closing is not enough while a child that is being spawned shares the descriptor.
                    Ok(()) => Ok(Box::new(Release(move || drop(file.unlock())))),
                    Err(TryLockError::WouldBlock) => Err(StoreError::Busy(session.clone())),
                    Err(TryLockError::Error(error)) => Err(failed(error)),
                }
            }
        }
    }

    pub(super) fn forget(&self, session: &SessionId) {
        if let Self::Files(folder) = self {
            let _ = fs::remove_file(lock_file(folder, session));
        }
    }
}

/// Waits until no other process is creating the database.
pub(super) fn creation_lock(database: &Path) -> io::Result<File> {
    private::open_locked(&folder(database).join("create"))
}

/// Through any link, so that two spellings of one database share their locks.
fn folder(database: &Path) -> PathBuf {
    fs::canonicalize(database).unwrap_or_else(|_| database.into()).with_added_extension("locks")
}

/// Named by hash, since some file systems ignore case and some reserve names.
fn lock_file(folder: &Path, session: &SessionId) -> PathBuf {
    folder.join(Digest::of(session.as_str()).short(32))
}
