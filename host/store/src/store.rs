use std::ops::Range;
use std::path::{Path, PathBuf};

use acpkit_core::event::{Owner, Rule};
use acpkit_core::{Digest, Fault, SessionId};
use async_trait::async_trait;
use bytes::Bytes;
use serde::Serialize;

use crate::Totals;

/// Where logs are kept. Records are opaque lines of JSON, so a store needs no knowledge of events.
#[async_trait]
pub trait Store: Send + Sync {
    /// Fails if the store cannot be opened. A host calls this before it starts.
    async fn ready(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// A hint that a host has started, and will soon append. It must not wait.
    fn expect_appends(&self) {}

    /// Writes all of a batch or none of it. A batch that starts at 0 creates the session.
    /// Fails with [`StoreError::Conflict`] unless it starts where the log ends, and no other host has taken the claim.
    async fn append(&self, batch: Batch) -> Result<(), StoreError>;

    /// The records with these numbers. The range may reach past the end of the log, as far as `u64::MAX`.
    async fn read(&self, session: &SessionId, numbers: Range<u64>) -> Result<Vec<String>, StoreError>;

    /// How many records were appended, so that a load can tell if the last are lost. 0 if no such count is kept.
    async fn length(&self, _session: &SessionId) -> Result<u64, StoreError> {
        Ok(0)
    }

    /// One of a session's blobs, or with no digest, all of them.
    async fn blobs(&self, session: &SessionId, digest: Option<Digest>) -> Result<Vec<Vec<u8>>, StoreError>;

    /// Takes the sole right to append to a session, or fails with [`StoreError::Busy`].
    /// The right ends when the claim is dropped or its process dies.
    async fn claim(&self, session: &SessionId) -> Result<Claim, StoreError>;

    /// Newest first.
    async fn list(&self, query: Query) -> Result<Vec<Summary>, StoreError>;

    /// Succeeds if there is no such session.
    async fn delete(&self, session: &SessionId) -> Result<(), StoreError>;

    /// What a user has always allowed in a workspace.
    async fn standing_rules(&self, user: &str, workspace: &Path) -> Result<Vec<Rule>, StoreError>;

    /// Adds a standing rule, or with `allow` false, withdraws it.
    async fn set_standing_rule(&self, user: &str, workspace: &Path, rule: &Rule, allow: bool)
    -> Result<(), StoreError>;

    /// The sum of `spent` over a user's batches of one day. Deleting a session does not lower it.
    async fn spent(&self, user: &str, day: u64) -> Result<Totals, StoreError>;
}

/// The sole right to append to a session: any value that gives it up when dropped.
pub type Claim = Box<dyn Send + Sync>;

/// What one [`Store::append`] adds to one session.
pub struct Batch {
    /// The session as it is after these records.
    pub summary: Summary,
    /// The number of the first record.
    pub first: u64,
    /// Lines of JSON, to be returned byte for byte, since each is hashed. May be empty, to sync earlier batches.
    pub records: Vec<String>,
    /// Content that records cite, each with its hash.
    pub blobs: Vec<(Digest, Bytes)>,
    /// What these records add to the user's totals for the day of `summary.updated`.
    pub spent: Totals,
    pub durability: Durability,
}

/// How safe a batch must be before [`Store::append`] returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Survives the death of the process.
    Written,
    /// Survives the death of the machine, as do all earlier batches.
    Synced,
}

/// A session, as lists show it. The log can rebuild this.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub id: SessionId,
    #[serde(flatten)]
    pub owner: Owner,
    pub cwd: PathBuf,
    pub additional_directories: Vec<PathBuf>,
    pub title: Option<String>,
    /// Milliseconds since 1970.
    pub updated: u64,
}

impl Summary {
    /// Days since 1970, in UTC.
    pub fn day_of(ms: u64) -> u64 {
        ms / 86_400_000
    }
}

/// Which sessions to list. What is None matches all.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub id: Option<SessionId>,
    pub owner: Option<Owner>,
    pub cwd: Option<PathBuf>,
    /// `updated` and `id` of the last session on the page before.
    pub after: Option<(u64, SessionId)>,
    pub limit: Option<u32>,
}

/// Why a session could not be read or written. Each message is fit to show to the user.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("there is no session `{0}`; `acpkit sessions list` shows those that exist")]
    NotFound(SessionId),
    #[error("session `{0}` is running a turn in another process; wait for it, or cancel it there")]
    Busy(SessionId),
    #[error("session `{0}` was changed by another process; prompt again to go on from there")]
    Conflict(SessionId),
    #[error("{0} was written by a newer acpkit; upgrade acpkit to open it")]
    Newer(String),
    #[error("{0}")]
    Damaged(String),
    /// The disk or the database failed.
    #[error("{0}")]
    Backend(String),
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Fault::Fatal(error.to_string())
    }
}

impl Query {
    /// The one session with this id, if it exists.
    pub fn of(id: &SessionId) -> Self {
        Self { id: Some(id.clone()), ..Self::default() }
    }
}
