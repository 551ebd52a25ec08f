//! Who may append to a session.
//!
//! A claim is a random number in the session's row, which each append must match, so a host that has lost its claim
//! cannot write whatever it believes. Beside it is the key of an advisory lock that the claim's host holds on a
//! connection of its own. The server frees that lock when the host dies or falls silent, and anyone may then take over.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acpkit_core::{SessionId, lock, text};
use deadpool_postgres::{Client, ClientWrapper};
use tokio::time::{sleep, timeout};

use super::server::Server;
use crate::{Claim, StoreError};

/// After this much silence the server takes a host for dead.
const LAPSE: &str = "SET idle_session_timeout = '15s'";
const HEARTBEAT: Duration = Duration::from_secs(2);
const NO_PULSE: Duration = Duration::from_secs(10);
/// A turn's reply can reach a client, and its next prompt another host, before the release reaches the server.
const RETRY_MS: [u64; 5] = [2, 10, 40, 100, 300];

/// Losing one of these to a crash of the server is harmless, so neither waits for the disk.
const TAKE: &str = "
    WITH taken AS (
        UPDATE acpkit_sessions SET holder = $2, claim = $3
        WHERE id = $1 AND (holder IS NULL OR holder = $2 OR pg_try_advisory_xact_lock_shared(holder))
        RETURNING key
    )
    SELECT EXISTS (SELECT FROM taken) OR NOT EXISTS (SELECT FROM acpkit_sessions WHERE id = $1),
           set_config('synchronous_commit', 'off', true)";
const RELEASE: &str = "
    UPDATE acpkit_sessions SET holder = NULL, claim = NULL WHERE id = $1 AND claim = $2
    RETURNING set_config('synchronous_commit', 'off', true)";
const RENEW: &str = "UPDATE acpkit_sessions SET holder = $1 WHERE id = ANY ($2) AND claim = ANY ($3)";

pub(super) struct Claims {
    server: Arc<Server>,
    /// The connection that holds this host's advisory lock, and the lock's key.
    presence: tokio::sync::Mutex<Option<(ClientWrapper, i64)>>,
    held: Mutex<HashMap<SessionId, i64>>,
    /// Claims that have ended, though the server could not be told.
    unreleased: Mutex<Vec<(SessionId, i64)>>,
}

struct Held {
    claims: Arc<Claims>,
    session: SessionId,
    number: i64,
}

impl Claims {
    pub(super) fn start(server: Arc<Server>) -> Arc<Self> {
        let (presence, held, unreleased) = Default::default();
        let claims = Arc::new(Self { server, presence, held, unreleased });
        let alive = Arc::downgrade(&claims);
        tokio::spawn(async move {
            loop {
                sleep(HEARTBEAT).await;
                let Some(claims) = alive.upgrade() else { return };
                claims.beat().await;
            }
        });
        claims
    }

    /// This host's claim on a session, if it has one.
    pub(super) fn of(&self, session: &SessionId) -> Option<i64> {
        lock(&self.held).get(session).copied()
    }

    pub(super) async fn take(self: &Arc<Self>, session: &SessionId) -> Result<Claim, StoreError> {
        let number = match lock(&self.held).entry(session.clone()) {
            Entry::Occupied(_) => return Err(StoreError::Busy(session.clone())),
            Entry::Vacant(free) => *free.insert(rand::random()),
        };
        let held = Held { claims: self.clone(), session: session.clone(), number };
        let key = self.attend().await?;
        let mut waits = RETRY_MS.into_iter().map(Duration::from_millis);
        while !self.server.rows(TAKE, &[&session.as_str(), &key, &number]).await?.iter().any(|row| row.get(0)) {
            sleep(waits.next().ok_or_else(|| StoreError::Busy(session.clone()))?).await;
        }
        Ok(Box::new(held))
    }

    /// Takes this host's lock, unless it has it, and returns its key.
    async fn attend(&self) -> Result<i64, StoreError> {
        let mut presence = self.presence.lock().await;
        if let Some((_, key)) = presence.as_ref().filter(|(client, _)| !client.is_closed()) {
            return Ok(*key);
        }
        // A new key each time, since the old one would revive the claims whose release a crash has undone.
        let key: i64 = rand::random();
        let client = Client::take(self.server.connection().await?);
        let (ids, numbers): (Vec<String>, Vec<i64>) =
            lock(&self.held).iter().map(|(id, number)| (id.as_str().to_owned(), *number)).unzip();
        let arrive = async {
            client.batch_execute(&format!("{LAPSE}; SELECT pg_advisory_lock({key})")).await?;
            client.execute(RENEW, &[&key, &ids, &numbers]).await
        };
        let arrived = timeout(NO_PULSE, arrive).await.map_err(|_| self.server.failed("it does not answer"))?;
        arrived.map_err(|error| self.server.failed(&text::causes(&error)))?;
        *presence = Some((client, key));
        Ok(key)
    }

    async fn beat(&self) {
        let mut presence = self.presence.lock().await;
        if let Some((client, _)) = &*presence
            && !matches!(timeout(NO_PULSE, client.batch_execute("")).await, Ok(Ok(())))
        {
            *presence = None;
        }
        drop(presence);
        if !lock(&self.held).is_empty() {
            // A failure is for the turn's own append to report.
            let _ = self.attend().await;
        }
        let unreleased = std::mem::take(&mut *lock(&self.unreleased));
        for (session, number) in unreleased {
            self.release(session, number).await;
        }
    }

    async fn release(&self, session: SessionId, number: i64) {
        if self.server.rows(RELEASE, &[&session.as_str(), &number]).await.is_err() {
            lock(&self.unreleased).push((session, number));
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let (claims, session, number) = (self.claims.clone(), self.session.clone(), self.number);
        lock(&claims.held).remove(&session);
        // With no runtime the process is ending, which frees its claims too.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { claims.release(session, number).await });
        }
    }
}
