//! The default store. One thread owns the connection, so a wait for the disk or for another process stalls no task.

mod claims;
mod database;
mod wal;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use acpkit_core::event::Rule;
use acpkit_core::{Digest, SessionId};
use async_trait::async_trait;
use tokio::sync::oneshot;

use self::claims::Claims;
use self::database::{Database, Error};
use crate::{Batch, Claim, Durability, Query, Store, StoreError, Summary, Totals};

/// How much other work a batch may wait for, so as to share a sync.
const JOBS_PER_SYNC: usize = 128;
/// A pause this long is a wait for a model or a person, in which a sync costs nobody any time.
const PAUSE: Duration = Duration::from_millis(20);

type Job = Box<dyn FnOnce(&mut Opener) + Send>;

/// A [`Store`] for one machine. Dropping it waits for the work that is queued.
pub struct Sqlite {
    /// None only while dropping.
    worker: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
    claims: Claims,
}

/// Opens the database when first needed, and again after a failure, so that mending the cause is enough.
#[derive(Default)]
struct Opener {
    path: Option<PathBuf>,
    database: Option<Database>,
    /// Those whose batches are committed, and await the next sync.
    unsynced: Vec<oneshot::Sender<Result<(), StoreError>>>,
    /// Whether a batch has been committed since the last sync.
    is_ahead_of_disk: bool,
}

impl Sqlite {
    /// A store in a file, which processes can share. It opens in the background; see [`Store::ready`].
    pub fn open(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::start(Claims::beside(&path), Some(path))
    }

    /// A store that ends with the process.
    pub fn in_memory() -> Self {
        Self::start(Claims::in_process(), None)
    }

    fn start(claims: Claims, path: Option<PathBuf>) -> Self {
        let (sender, jobs) = mpsc::channel::<Job>();
        let thread = std::thread::spawn(move || {
            let mut opener = Opener { database: Database::open(path.as_deref()).ok(), path, ..Opener::default() };
            while let Some(first) = opener.next_job(&jobs) {
                [first].into_iter().chain(jobs.try_iter().take(JOBS_PER_SYNC)).for_each(|job| job(&mut opener));
                opener.sync();
            }
        });
        Self { worker: Some((sender, thread)), claims }
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.ask(|opener, reply| drop(reply.send(opener.run(work)))).await
    }

    async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Opener, oneshot::Sender<Result<T, StoreError>>) + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, result) = oneshot::channel();
        self.queue(Box::new(|opener| job(opener, reply)));
        result.await.unwrap_or_else(|_| Err(StoreError::Backend("the store's thread has ended".into())))
    }

    fn queue(&self, job: Job) {
        if let Some((sender, _)) = &self.worker {
            let _ = sender.send(job);
        }
    }
}

impl Opener {
    /// None once the store is dropped.
    fn next_job(&mut self, jobs: &mpsc::Receiver<Job>) -> Option<Job> {
        if self.is_ahead_of_disk {
            if let Ok(job) = jobs.recv_timeout(PAUSE) {
                return Some(job);
            }
            self.database.iter_mut().for_each(Database::sync_ahead);
            self.is_ahead_of_disk = false;
        }
        jobs.recv().ok()
    }

    fn sync(&mut self) {
        if !self.unsynced.is_empty() {
            self.is_ahead_of_disk = false;
            let synced = self.run(|database| database.sync());
            self.unsynced.drain(..).for_each(|reply| drop(reply.send(synced.clone())));
            // Without it, the next sync is only slower.
            let _ = self.run(Database::make_room);
        }
    }

    fn run<T>(&mut self, work: impl FnOnce(&mut Database) -> Result<T, Error>) -> Result<T, StoreError> {
        let path = self.path.as_deref();
        let database = match &mut self.database {
            Some(database) => database,
            empty => empty.insert(Database::open(path).map_err(|error| error.at(path))?),
        };
        work(database).map_err(|error| error.at(path))
    }
}

impl Drop for Sqlite {
    /// Closing folds the write-ahead log into the file, which spares the next start from reading it.
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.worker.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn ready(&self) -> Result<(), StoreError> {
        self.run(|_| Ok(())).await
    }

    fn expect_appends(&self) {
        self.queue(Box::new(|opener| drop(opener.run(|database| database.begin_wal()))));
    }

    async fn append(&self, batch: Batch) -> Result<(), StoreError> {
        let append = move |opener: &mut Opener, reply| match opener.run(|database| database.append(&batch)) {
            Ok(()) if batch.durability == Durability::Synced => opener.unsynced.push(reply),
            written => {
                opener.is_ahead_of_disk |= written.is_ok();
                drop(reply.send(written));
            }
        };
        self.ask(append).await
    }

    async fn read(&self, session: &SessionId, numbers: Range<u64>) -> Result<Vec<String>, StoreError> {
        let session = session.clone();
        self.run(move |database| database.read(&session, numbers)).await
    }

    async fn length(&self, session: &SessionId) -> Result<u64, StoreError> {
        let session = session.clone();
        self.run(move |database| database.length(&session)).await
    }

    async fn blobs(&self, session: &SessionId, digest: Option<Digest>) -> Result<Vec<Vec<u8>>, StoreError> {
        let session = session.clone();
        self.run(move |database| database.blobs(&session, digest)).await
    }

    async fn claim(&self, session: &SessionId) -> Result<Claim, StoreError> {
        self.claims.take(session)
    }

    async fn list(&self, query: Query) -> Result<Vec<Summary>, StoreError> {
        self.run(move |database| database.list(&query)).await
    }

    async fn delete(&self, session: &SessionId) -> Result<(), StoreError> {
        let id = session.clone();
        self.run(move |database| database.delete(&id).and_then(|()| database.sync())).await?;
        self.claims.forget(session);
        Ok(())
    }

    async fn standing_rules(&self, user: &str, workspace: &Path) -> Result<Vec<Rule>, StoreError> {
        let (user, workspace) = (user.to_owned(), workspace.to_owned());
        self.run(move |database| database.standing_rules(&user, &workspace)).await
    }

    async fn set_standing_rule(
        &self,
        user: &str,
        workspace: &Path,
        rule: &Rule,
        allow: bool,
    ) -> Result<(), StoreError> {
        let (user, workspace, rule) = (user.to_owned(), workspace.to_owned(), rule.clone());
        self.run(move |database| {
            database.set_standing_rule(&user, &workspace, &rule, allow).and_then(|()| database.sync())
        })
        .await
    }

    async fn spent(&self, user: &str, day: u64) -> Result<Totals, StoreError> {
        let user = user.to_owned();
        self.run(move |database| database.spent(&user, day)).await
    }
}
