//! The writer of one session's log.
//!
//! Appending is synchronous, so it works from a destructor and events keep the order of the code that made
//! them. Each event reaches the state and the client at once, and the store within [`LINGER`].

use std::borrow::Cow;
use std::collections::HashSet;
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acpkit_core::client::Client;
use acpkit_core::event::{Delivery, Event};
use acpkit_core::{Digest, RESERVED_KEY, Secrets, SessionId, lock, now_ms, to_json};
use bytes::Bytes;

use crate::{Batch, Claim, Durability, Record, Signer, State, Store, StoreError, Summary, Totals, record};

/// How long an event may wait for others to share its commit.
const LINGER: Duration = Duration::from_millis(10);
/// How much may wait before producers have to.
const MAX_PENDING: usize = 1 << 20;

/// A session's events and the state that they add up to. What is appended reaches the store in batches.
pub struct Log {
    id: SessionId,
    /// None in a rehearsal, which changes nothing.
    store: Option<Arc<dyn Store>>,
    secrets: Secrets,
    inner: Mutex<Inner>,
    /// Held while talking to the store, so that batches arrive in order.
    store_turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Inner {
    state: State,
    client: Option<Arc<dyn Client>>,
    /// The number of the next event, and the hash of the last.
    length: u64,
    head: Digest,
    pending: Pending,
    /// Bytes appended since the claim was taken.
    grown: usize,
    /// Blobs that are known to be stored.
    blobs: HashSet<Digest>,
    /// Set when the state is ahead of a store that refused a batch.
    broken: Option<StoreError>,
    claim: Option<Claim>,
    holds: usize,
}

#[derive(Default)]
struct Pending {
    records: Vec<String>,
    blobs: Vec<(Digest, Bytes)>,
    bytes: usize,
    spent: Totals,
    /// Holds the result of something that must not be done twice.
    precious: bool,
}

/// The right to append. Turns and changes of options in one process share it.
pub struct Hold(Arc<Log>);

impl Drop for Hold {
    fn drop(&mut self) {
        let mut inner = lock(&self.0.inner);
        inner.holds -= 1;
        if inner.holds == 0 {
            inner.claim = None;
        }
    }
}

impl Log {
    /// A log with no events. Nobody else knows its id, so it needs no [`Hold`] until its first commit.
    pub fn create(store: Arc<dyn Store>, secrets: Secrets, id: SessionId) -> Arc<Self> {
        Arc::new(Self { id, store: Some(store), secrets, inner: Mutex::default(), store_turn: Default::default() })
    }

    /// A stored log, with all its records.
    pub async fn open(
        store: Arc<dyn Store>,
        secrets: Secrets,
        id: SessionId,
    ) -> Result<(Arc<Self>, Vec<Record>), StoreError> {
        let log = Self::create(store, secrets, id);
        let records = log.refold().await?;
        Ok((log, records))
    }

    /// A log that ignores what is appended, and whose state moves only by [`Log::rehearse`].
    pub fn rehearsal(id: SessionId) -> Arc<Self> {
        let (secrets, inner, store_turn) = Default::default();
        Arc::new(Self { id, store: None, secrets, inner, store_turn })
    }

    /// Advances a rehearsal to the end of `records`, which are a log from its start.
    pub fn rehearse(&self, records: &[Record]) -> Result<(), StoreError> {
        let mut inner = lock(&self.inner);
        let new = &records[inner.length as usize..];
        (inner.length, inner.grown) = (records.len() as u64, 0);
        if new.iter().any(is_rewind) {
            inner.state = State::of(records)?;
            return Ok(());
        }
        new.iter().try_for_each(|record| inner.state.apply(record.seq, &record.event))
    }

    /// Whether this is a replay's log, which has no store and ignores what is appended.
    pub fn is_rehearsal(&self) -> bool {
        self.store.is_none()
    }

    /// That of the session.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Those that are removed from each event as it is appended.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Fails in a rehearsal.
    pub fn store(&self) -> Result<&Arc<dyn Store>, StoreError> {
        self.store.as_ref().ok_or_else(|| StoreError::Backend("a replay has no store".into()))
    }

    /// Shows each later event to `client`.
    pub fn attach(&self, client: Arc<dyn Client>) {
        lock(&self.inner).client = Some(client);
    }

    /// Reads the state, pending events included. `read` runs under a lock, so it must not use the log.
    pub fn state<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&lock(&self.inner).state)
    }

    /// The number of the next event.
    pub fn length(&self) -> u64 {
        lock(&self.inner).length
    }

    /// Bytes appended under the current claim.
    pub fn grown(&self) -> usize {
        lock(&self.inner).grown
    }

    /// Claims the session, and takes in what other processes have appended.
    pub async fn hold(self: &Arc<Self>) -> Result<Hold, StoreError> {
        let _turn = self.store_turn.lock().await;
        let (hold, claimed) = {
            let mut inner = lock(&self.inner);
            inner.holds += 1;
            (Hold(self.clone()), inner.claim.is_some())
        };
        if !claimed {
            let claim = self.store()?.claim(&self.id).await?;
            self.catch_up().await?;
            let mut inner = lock(&self.inner);
            (inner.claim, inner.grown) = (Some(claim), 0);
        }
        Ok(hold)
    }

    async fn catch_up(&self) -> Result<(), StoreError> {
        let (length, head, sound) = {
            let inner = lock(&self.inner);
            (inner.length, inner.head, inner.broken.is_none() && inner.pending.records.is_empty())
        };
        // Our last line too: a database that has crashed, failed over or been restored may no longer have it.
        let lines = self.store()?.read(&self.id, length.saturating_sub(1)..length + 1).await?;
        if !sound || lines.first().map(Digest::of) != Some(head) {
            return self.refold().await.map(drop);
        } else if lines.len() == 1 {
            return Ok(());
        }
        let (records, head) = record::read(&**self.store()?, &self.id, length).await?;
        if records.iter().any(is_rewind) {
            return self.refold().await.map(drop);
        }
        let mut inner = lock(&self.inner);
        for record in &records {
            inner.state.apply(record.seq, &record.event)?;
            inner.length += 1;
        }
        inner.head = head.unwrap_or(inner.head);
        Ok(())
    }

    async fn refold(&self) -> Result<Vec<Record>, StoreError> {
        let (records, head) = record::read(&**self.store()?, &self.id, 0).await?;
        let state = State::of(&records)?;
        let mut inner = lock(&self.inner);
        (inner.state, inner.length, inner.head) = (state, records.len() as u64, head.unwrap_or_default());
        (inner.pending, inner.blobs, inner.broken) = Default::default();
        Ok(records)
    }

    /// The records from number `from` on, those that are still pending included.
    pub async fn records(self: &Arc<Self>, from: u64) -> Result<Vec<Record>, StoreError> {
        self.commit(Durability::Written).await?;
        Ok(record::read(&**self.store()?, &self.id, from).await?.0)
    }

    /// Appends `Rewound`, and folds the log again.
    pub async fn rewind(self: &Arc<Self>, to: u64) -> Result<(), StoreError> {
        self.append(Event::Rewound { to });
        let mut records = Vec::new();
        // An option may be set meanwhile, so the fold is redone until it has seen every event.
        loop {
            records.append(&mut self.records(records.len() as u64).await?);
            let state = State::of(&records)?;
            let mut inner = lock(&self.inner);
            if inner.length == records.len() as u64 {
                inner.state = state;
                return Ok(());
            }
        }
    }

    /// Appends an event, less any known secret.
    pub fn append(self: &Arc<Self>, event: Event) {
        self.append_all([event]);
    }

    /// Appends events that no crash may separate.
    pub fn append_all(self: &Arc<Self>, events: impl IntoIterator<Item = Event>) {
        if self.is_rehearsal() {
            return;
        }
        let encoded: Vec<_> = events.into_iter().map(|event| self.encode(event)).collect();
        let mut inner = lock(&self.inner);
        let was_idle = inner.pending.records.is_empty();
        encoded.into_iter().for_each(|(event, json)| inner.push(&event, json));
        drop(inner);
        if was_idle {
            self.commit_soon();
        }
    }

    /// Appends an event and a receipt for it, and syncs both. Unlike [`Log::commit`], it must be awaited to its end.
    pub async fn seal(&self, event: Event, signer: &Signer) -> Result<(), StoreError> {
        let (event, json) = self.encode(event);
        {
            let mut inner = lock(&self.inner);
            inner.push(&event, json);
            let receipt = signer.receipt(inner.head);
            inner.push(&receipt, to_json(&receipt));
        }
        self.write(Durability::Synced).await
    }

    fn encode(&self, event: Event) -> (Event, String) {
        let json = to_json(&event);
        let mut clean = self.secrets.scrub_json(&json);
        // A reserved key, from an MCP server or a form, would leave the line unreadable.
        if clean.contains(RESERVED_KEY) {
            clean = clean.replace(&format!("{{\"{RESERVED_KEY}"), &format!("{{\"${RESERVED_KEY}")).into();
        }
        let Cow::Owned(clean) = clean else { return (event, json) };
        match serde_json::from_str(&clean) {
            Ok(event) => (event, clean),
            // The secret is part of the format itself.
            Err(_) => (event, json),
        }
    }

    /// Keeps content for later events to cite by its hash.
    pub fn keep_blob(&self, content: impl Into<Bytes>) -> Digest {
        let content = content.into();
        let digest = Digest::of(&content);
        lock(&self.inner).keep_blob(digest, content);
        digest
    }

    /// Content by its hash, whether it is stored or still pending.
    pub async fn blob(&self, digest: Digest) -> Result<Option<Vec<u8>>, StoreError> {
        let pending = lock(&self.inner).pending.blobs.iter().find(|blob| blob.0 == digest).map(|blob| blob.1.to_vec());
        if pending.is_some() || self.is_rehearsal() {
            return Ok(pending);
        }
        Ok(self.store()?.blobs(&self.id, Some(digest)).await?.pop())
    }

    fn commit_soon(self: &Arc<Self>) {
        let (log, Ok(runtime)) = (Arc::downgrade(self), tokio::runtime::Handle::try_current()) else { return };
        runtime.spawn(async move {
            tokio::time::sleep(LINGER).await;
            if let Some(log) = log.upgrade() {
                // A failure stays in `broken`, for the next commit to report.
                let _ = log.write(Durability::Written).await;
            }
        });
    }

    /// Hands every appended event to the store.
    pub async fn commit(self: &Arc<Self>, durability: Durability) -> Result<(), StoreError> {
        let log = self.clone();
        // In a task of its own, so that cancelling the caller cannot lose a batch.
        let written = tokio::spawn(async move { log.write(durability).await }).await;
        written.map_err(|error| StoreError::Backend(error.to_string()))?
    }

    /// Commits if much is waiting. Whatever appends in a loop calls this.
    pub async fn relieve(self: &Arc<Self>) -> Result<(), StoreError> {
        self.commit_if(|pending| pending.bytes > MAX_PENDING).await
    }

    /// Commits if a crash now would lose the result of a model call or a change. Called before the next of those.
    pub async fn secure_results(self: &Arc<Self>) -> Result<(), StoreError> {
        self.commit_if(|pending| pending.precious).await
    }

    async fn commit_if(self: &Arc<Self>, due: impl FnOnce(&Pending) -> bool) -> Result<(), StoreError> {
        let due = {
            let inner = lock(&self.inner);
            inner.broken.is_some() || due(&inner.pending)
        };
        if due { self.commit(Durability::Written).await } else { Ok(()) }
    }

    async fn write(&self, durability: Durability) -> Result<(), StoreError> {
        let Some(store) = &self.store else { return Ok(()) };
        let _turn = self.store_turn.lock().await;
        let Some(batch) = lock(&self.inner).take_batch(&self.id, durability)? else { return Ok(()) };
        store.append(batch).await.inspect_err(|error| lock(&self.inner).broken = Some(error.clone()))
    }
}

fn is_rewind(record: &Record) -> bool {
    matches!(record.event, Event::Rewound { .. })
}

impl Inner {
    fn push(&mut self, event: &Event, json: String) {
        if let Err(error) = self.state.apply(self.length, event) {
            self.broken = Some(error);
            return;
        }
        if let Some(client) = &self.client {
            event.show(&**client, Delivery::Live);
        }
        match event {
            Event::Spent { usage, .. } => {
                self.pending.spent.add(*usage);
                self.pending.precious = true;
            }
            Event::Returned { card: Some(_), .. } => self.pending.precious = true,
            _ => {}
        }
        let (line, blob) = record::encode(self.length, now_ms(), self.head, json);
        if let Some((digest, content)) = blob {
            self.keep_blob(digest, content.into());
        }
        (self.length, self.head) = (self.length + 1, Digest::of(&line));
        self.count(line.len());
        self.pending.records.push(line);
    }

    fn keep_blob(&mut self, digest: Digest, content: Bytes) {
        if self.blobs.insert(digest) {
            self.count(content.len());
            self.pending.blobs.push((digest, content));
        }
    }

    fn count(&mut self, bytes: usize) {
        self.pending.bytes += bytes;
        self.grown += bytes;
    }

    fn take_batch(&mut self, id: &SessionId, durability: Durability) -> Result<Option<Batch>, StoreError> {
        if let Some(error) = &self.broken {
            return Err(error.clone());
        }
        // An empty batch still syncs those before it.
        if self.pending.records.is_empty() && durability == Durability::Written {
            return Ok(None);
        }
        let Pending { records, blobs, spent, .. } = mem::take(&mut self.pending);
        let first = self.length - records.len() as u64;
        Ok(Some(Batch { summary: summary(id, &self.state), first, records, blobs, spent, durability }))
    }
}

pub(crate) fn summary(id: &SessionId, state: &State) -> Summary {
    Summary {
        id: id.clone(),
        owner: state.owner.clone(),
        cwd: state.place.cwd.clone(),
        additional_directories: state.place.additional_directories.clone(),
        title: state.title.clone(),
        updated: now_ms(),
    }
}
