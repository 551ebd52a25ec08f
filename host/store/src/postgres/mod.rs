//! A store that several hosts share.

mod claims;
mod server;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use acpkit_core::event::{Owner, Rule};
use acpkit_core::message::Usage;
use acpkit_core::{Digest, SessionId, to_json};
use async_trait::async_trait;
use tokio::sync::OnceCell;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use self::claims::Claims;
use self::server::{Server, Values};
use crate::sql::{self, Parameter};
use crate::{Batch, Claim, Durability, Query, Store, StoreError, Summary, Totals};

/// A store in PostgreSQL 14 or later.
pub struct Postgres {
    server: Arc<Server>,
    /// Set once the tables are known to be there.
    claims: OnceCell<Arc<Claims>>,
}

impl Postgres {
    /// Whether `--store` names one.
    pub fn is_url(store: &str) -> bool {
        store.starts_with("postgres://") || store.starts_with("postgresql://")
    }

    /// Connects when first needed; see [`Store::ready`]. `password` is used if the URL has none.
    pub fn new(url: &str, password: Option<&str>) -> Result<Self, StoreError> {
        Ok(Self { server: Server::new(url, password)?.into(), claims: OnceCell::new() })
    }

    async fn claims(&self) -> Result<&Arc<Claims>, StoreError> {
        let set_up = async || self.server.set_up().await.map(|()| Claims::start(self.server.clone()));
        self.claims.get_or_try_init(set_up).await
    }

    async fn rows(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>, StoreError> {
        self.claims().await?;
        self.server.rows(sql, values).await
    }

    /// The first column of an outer join to a session, which has no row at all if there is no such session.
    async fn of_session<T>(&self, session: &SessionId, sql: &str, values: Values<'_>) -> Result<Vec<T>, StoreError>
    where
        T: tokio_postgres::types::FromSqlOwned,
    {
        let rows = self.rows(sql, values).await?;
        if rows.is_empty() {
            return Err(StoreError::NotFound(session.clone()));
        }
        Ok(rows.into_iter().filter_map(|row| row.get(0)).collect())
    }
}

/// PostgreSQL's text cannot hold this character. The log, being JSON, has it escaped.
fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// What an owner's sessions in one folder are found by.
fn folder_of(owner: &Owner, cwd: &Path) -> Digest {
    Digest::of_json(&(&owner.user, &owner.agent, cwd.to_string_lossy()))
}

/// What standing rules are stored under.
fn place_of(user: &str, workspace: &Path) -> Digest {
    Digest::of_json(&(user, workspace.to_string_lossy()))
}

#[async_trait]
impl Store for Postgres {
    async fn ready(&self) -> Result<(), StoreError> {
        self.claims().await.map(drop)
    }

    async fn append(&self, batch: Batch) -> Result<(), StoreError> {
        let Summary { id, owner, cwd, additional_directories, title, updated } = &batch.summary;
        let (digests, contents): (Vec<_>, Vec<_>) =
            batch.blobs.iter().map(|(digest, content)| (&digest.0[..], &content[..])).unzip();
        let ([day, input, output, calls], cost) = sql::spending(&batch);
        let (claim, folder) = (self.claims().await?.of(id), folder_of(owner, cwd));
        // A new session is about to be acknowledged, and must outlive a restart of the server.
        let is_lazy = batch.durability == Durability::Written && batch.first > 0;
        #[rustfmt::skip]
        let values: Values<'_> = &[
            &id.as_str(), &owner.user, &without_nul(&owner.agent), &cwd.to_string_lossy(), &to_json(additional_directories),
            &title.as_deref().map(without_nul), &(*updated as i64), &(batch.first as i64), &batch.records,
            &digests, &contents, &claim, &day, &input, &output, &cost, &calls, &is_lazy, &&folder.0[..],
        ];
        if !self.rows(include_str!("append.sql"), values).await?.is_empty() {
            return Ok(());
        }
        let is_gone = self.list(Query::of(id)).await?.is_empty();
        Err(if is_gone { StoreError::NotFound(id.clone()) } else { StoreError::Conflict(id.clone()) })
    }

    async fn read(&self, session: &SessionId, numbers: Range<u64>) -> Result<Vec<String>, StoreError> {
        let [from, to] = sql::bounds(numbers);
        let sql = "SELECT line FROM acpkit_sessions LEFT JOIN acpkit_events ON session = key AND seq >= $2 AND seq < $3
                   WHERE id = $1 ORDER BY seq";
        self.of_session(session, sql, &[&session.as_str(), &from, &to]).await
    }

    async fn length(&self, session: &SessionId) -> Result<u64, StoreError> {
        let rows = self.rows("SELECT length FROM acpkit_sessions WHERE id = $1", &[&session.as_str()]).await?;
        Ok(rows.first().map_or(0, |row| row.get::<_, i64>(0).unsigned_abs()))
    }

    async fn blobs(&self, session: &SessionId, digest: Option<Digest>) -> Result<Vec<Vec<u8>>, StoreError> {
        let [lowest, highest] = sql::digest_range(digest);
        let sql = "SELECT content FROM acpkit_sessions
                   LEFT JOIN acpkit_blobs ON session = key AND digest BETWEEN $2 AND $3 WHERE id = $1";
        self.of_session(session, sql, &[&session.as_str(), &&lowest[..], &&highest[..]]).await
    }

    async fn claim(&self, session: &SessionId) -> Result<Claim, StoreError> {
        let (claims, session) = (self.claims().await?.clone(), session.clone());
        // In a task of its own: if the caller were cancelled midway, the release could overtake the claim.
        let taken = tokio::spawn(async move { claims.take(&session).await }).await;
        taken.map_err(|error| StoreError::Backend(error.to_string()))?
    }

    async fn list(&self, query: Query) -> Result<Vec<Summary>, StoreError> {
        let filters = match (&query.owner, &query.cwd) {
            // Told the owner too, a planner with no statistics might read all of the owner's sessions.
            (Some(owner), Some(cwd)) => vec![("folder", Parameter::Bytes(folder_of(owner, cwd).0.into()))],
            _ => sql::filters(&query),
        };
        let (sql, values) = sql::list("acpkit_sessions", filters, &query);
        let values = values.iter().map(|value| match value {
            Parameter::Text(text) => text as &(dyn ToSql + Sync),
            Parameter::Number(number) => number,
            Parameter::Bytes(bytes) => bytes,
        });
        let values: Vec<_> = values.collect();
        let summary = |row: Row| {
            sql::summary(
                row.get(0),
                Owner { user: row.get(1), agent: row.get(2) },
                row.get(3),
                row.get(4),
                row.get(5),
                row.get(6),
            )
        };
        self.rows(&sql, &values).await?.into_iter().map(summary).collect()
    }

    async fn delete(&self, session: &SessionId) -> Result<(), StoreError> {
        self.rows("DELETE FROM acpkit_sessions WHERE id = $1", &[&session.as_str()]).await.map(drop)
    }

    async fn standing_rules(&self, user: &str, workspace: &Path) -> Result<Vec<Rule>, StoreError> {
        let sql = "SELECT component, covers FROM acpkit_standing_rules WHERE place = $1 ORDER BY component, covers";
        let rows = self.rows(sql, &[&&place_of(user, workspace).0[..]]).await?;
        let rule =
            |row: &Row| Some(Rule { component: Digest(row.get::<_, &[u8]>(0).try_into().ok()?), covers: row.get(1) });
        Ok(rows.iter().filter_map(rule).collect())
    }

    async fn set_standing_rule(
        &self,
        user: &str,
        workspace: &Path,
        rule: &Rule,
        allow: bool,
    ) -> Result<(), StoreError> {
        let (place, key) = (place_of(user, workspace), Digest::of_json(&(rule.component, &rule.covers)));
        let workspace = workspace.to_string_lossy();
        let values: Values<'_> = &[&&place.0[..], &&key.0[..], &user, &workspace, &&rule.component.0[..], &rule.covers];
        let (sql, values) = match allow {
            true => {
                ("INSERT INTO acpkit_standing_rules VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING", values)
            }
            false => ("DELETE FROM acpkit_standing_rules WHERE place = $1 AND rule = $2", &values[..2]),
        };
        self.rows(sql, values).await.map(drop)
    }

    async fn spent(&self, user: &str, day: u64) -> Result<Totals, StoreError> {
        let sql = r#"SELECT input, output, cost, calls FROM acpkit_spending WHERE "user" = $1 AND day = $2"#;
        let totals = self.rows(sql, &[&user, &(day as i64)]).await?.pop().map(|row| {
            let count = |column: usize| row.get::<_, i64>(column).unsigned_abs();
            Totals {
                usage: Usage { input: count(0), output: count(1), cost: row.get(2), ..Usage::default() },
                calls: count(3),
            }
        });
        Ok(totals.unwrap_or_default())
    }
}
