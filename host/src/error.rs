use std::fmt::Display;
use std::path::Path;

use acpkit_session::SessionError;
use acpkit_store::StoreError;

/// Why something could not be done. Each message names the thing, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A wrong argument, target or configuration file. The program exits with status 2.
    #[error("{0}")]
    Usage(String),
    /// Anything else. The program exits with status 1.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// A file that the user named cannot be used.
    pub fn in_file(path: &Path, why: impl Display) -> Self {
        Self::Usage(format!("cannot use {}: {why}", path.display()))
    }

    /// A file cannot be written.
    pub fn writing(path: &Path, error: std::io::Error) -> Self {
        Self::Failed(format!("cannot write {}: {}", path.display(), acpkit_core::text::with_remedy(&error)))
    }
}

impl From<SessionError> for Error {
    fn from(error: SessionError) -> Self {
        match error {
            SessionError::NotFound(message) | SessionError::Invalid(message) => Self::Usage(message),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        SessionError::from(error).into()
    }
}
