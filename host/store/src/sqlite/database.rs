//! The SQL.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use acpkit_core::event::{Owner, Rule};
use acpkit_core::message::Usage;
use acpkit_core::{Digest, SessionId, private, to_json};
use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OptionalExtension, Row, params};

use super::claims;
use super::wal::Wal;
use crate::sql::{self, Parameter};
use crate::{Batch, Query, StoreError, Summary, Totals};

/// "acpk", which tells our files from other SQLite databases.
const APPLICATION_ID: i32 = 0x6163_706b;
const VERSION: i32 = 1;
/// How long to wait for another process's write.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is a database, but not acpkit's")]
    Foreign,
    #[error("it is newer")]
    Newer,
}

impl Error {
    /// Names the file, the cause and the remedy.
    pub(super) fn at(self, path: Option<&Path>) -> StoreError {
        let store = format!("the store {}", path.unwrap_or(Path::new("in memory")).display());
        let code = if let Error::Sql(error) = &self { error.sqlite_error_code() } else { None };
        let remedy = match code {
            Some(ErrorCode::DiskFull) => "free some space",
            // SQLite says no more when it cannot make its side files.
            Some(ErrorCode::SystemIoFailure) => "if its disk is full, free some space, or choose another with --store",
            Some(ErrorCode::CannotOpen) => {
                "its folder may be read-only; make it writable, or choose another with --store"
            }
            Some(ErrorCode::DatabaseBusy) => "end the program that has it locked",
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                "move it aside, or choose another with --store"
            }
            _ => "choose another with --store",
        };
        match self {
            Error::Store(error) => error,
            Error::Newer => StoreError::Newer(store),
            error => StoreError::Backend(format!("cannot use {store}: {error}; {remedy}")),
        }
    }
}

pub(super) struct Database {
    connection: Connection,
    /// None in memory.
    wal: Option<Wal>,
}

impl Database {
    pub(super) fn open(path: Option<&Path>) -> Result<Self, Error> {
        let connection = match path {
            Some(path) => {
                // SQLite gives its side files the mode of this one.
                if !path.exists() {
                    private::open(path)?;
                }
                Connection::open(path)?
            }
            None => Connection::open_in_memory()?,
        };
        connection.busy_timeout(PATIENCE)?;
        // The log is read once and then kept as state, so a large page cache would only cost memory.
        connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -96")?;
        // On macOS only this flushes the drive's cache, as our own sync does, before the log is overwritten.
        connection.pragma_update(None, "checkpoint_fullfsync", true)?;
        let journal_mode = || connection.pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0));
        // A copy that was made with `VACUUM INTO` has lost its mode.
        if is_blank(&connection)? || journal_mode()? == "delete" {
            // SQLite does not wait for others when it changes its journal mode.
            let _alone = path.map(claims::creation_lock).transpose()?;
            connection.pragma_update(None, "journal_mode", "WAL")?;
            if is_blank(&connection)? {
                transaction(&connection, || {
                    connection.execute_batch(include_str!("schema.sql"))?;
                    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
                    Ok(connection.pragma_update(None, "user_version", VERSION)?)
                })?;
            }
        }
        // SQLite's own spelling follows links, but is not to be had unless it is UTF-8.
        let wal = path.map(|given| Wal::beside(connection.path().map_or(given, Path::new))).transpose()?;
        Ok(Self { connection, wal })
    }

    /// Makes every commit so far survive the death of the machine. SQLite itself syncs around each checkpoint.
    pub(super) fn sync(&mut self) -> Result<(), Error> {
        Ok(self.wal.iter_mut().try_for_each(Wal::sync)?)
    }

    /// As `sync`, with nobody waiting.
    pub(super) fn sync_ahead(&mut self) {
        self.wal.iter_mut().for_each(Wal::sync_ahead);
    }

    /// Spares the first commit a wait for the disk. SQLite syncs the header of each log that it begins, lest a crash
    /// leave part of an older log in force. In an empty file there is none, so our own first sync is soon enough.
    pub(super) fn begin_wal(&self) -> Result<(), Error> {
        let (connection, Some(wal)) = (&self.connection, &self.wal) else { return Ok(()) };
        // A file that cannot be read is to be left as it is.
        connection.query_row("SELECT max(key) FROM sessions", [], |_| Ok(()))?;
        let write_if_empty = || match wal.length()? {
            // This changes nothing.
            0 => Ok(connection.pragma_update(None, "application_id", APPLICATION_ID)?),
            _ => Ok(()),
        };
        connection.pragma_update(None, "synchronous", "OFF")?;
        let begun = unless_locked(connection, || transaction(connection, write_if_empty));
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        begun
    }

    /// Makes room in the log for the commits to come.
    pub(super) fn make_room(&mut self) -> Result<(), Error> {
        let Some(wal) = &mut self.wal else { return Ok(()) };
        if wal.is_growing()? {
            unless_locked(&self.connection, || transaction(&self.connection, || Ok(wal.extend()?)))?;
        }
        Ok(())
    }

    pub(super) fn append(&self, batch: &Batch) -> Result<(), Error> {
        transaction(&self.connection, || self.insert(batch))
    }

    fn insert(&self, batch: &Batch) -> Result<(), Error> {
        let connection = &self.connection;
        let Summary { id, owner, cwd, additional_directories, title, updated } = &batch.summary;
        let (first, updated) = (batch.first as i64, *updated as i64);
        let sql = if first == 0 {
            "INSERT INTO sessions (id, user, agent, cwd, directories, title, updated, length)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 + ?9) ON CONFLICT DO NOTHING"
        } else {
            "UPDATE sessions SET user = ?2, agent = ?3, cwd = ?4, directories = ?5, title = ?6,
             updated = max(?7, updated), length = ?8 + ?9 WHERE id = ?1 AND length = ?8"
        };
        let (cwd, directories, count) = (cwd.to_string_lossy(), to_json(additional_directories), batch.records.len());
        let values =
            params![id.as_str(), owner.user, owner.agent, cwd, directories, title, updated, first, count as i64];
        let changed = connection.prepare_cached(sql)?.execute(values)?;
        let key = key_of(connection, id)?;
        if changed == 0 {
            return Err(StoreError::Conflict(id.clone()).into());
        }

        let mut insert = connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?;
        for (seq, line) in (first..).zip(&batch.records) {
            insert.execute(params![key, seq, line])?;
        }
        drop(insert);
        for (digest, content) in &batch.blobs {
            // Written in place, since SQLite would make two copies of a value that is bound.
            let mut insert = connection.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?, zeroblob(?))")?;
            if insert.execute(params![key, digest.0, content.len() as i64])? > 0 {
                let row = connection.last_insert_rowid();
                connection.blob_open(MAIN_DB, c"blobs", c"content", row, false)?.write_at(content, 0)?;
            }
        }
        if let ([day, input, output, calls @ (1..)], cost) = sql::spending(batch) {
            let sql = "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
                       SET input = input + ?3, output = output + ?4, cost = cost + ?5, calls = calls + ?6";
            connection.prepare_cached(sql)?.execute(params![owner.user, day, input, output, cost, calls])?;
        }
        Ok(())
    }

    pub(super) fn read(&self, session: &SessionId, numbers: Range<u64>) -> Result<Vec<String>, Error> {
        let key = key_of(&self.connection, session)?;
        let [from, to] = sql::bounds(numbers);
        let sql = "SELECT line FROM events WHERE session = ? AND seq >= ? AND seq < ? ORDER BY seq";
        self.rows(sql, [key, from, to], |row| row.get(0))
    }

    pub(super) fn length(&self, session: &SessionId) -> Result<u64, Error> {
        let sql = "SELECT length FROM sessions WHERE id = ?";
        Ok(self.rows(sql, [session.as_str()], |row| row.get::<_, i64>(0))?.pop().map_or(0, i64::unsigned_abs))
    }

    pub(super) fn blobs(&self, session: &SessionId, digest: Option<Digest>) -> Result<Vec<Vec<u8>>, Error> {
        let [lowest, highest] = sql::digest_range(digest);
        let sql = "SELECT content FROM blobs WHERE session = ? AND digest BETWEEN ? AND ?";
        self.rows(sql, params![key_of(&self.connection, session)?, lowest, highest], |row| row.get(0))
    }

    pub(super) fn list(&self, query: &Query) -> Result<Vec<Summary>, Error> {
        let (sql, values) = sql::list("sessions", sql::filters(query), query);
        let values = values.into_iter().map(|value| match value {
            Parameter::Text(text) => Value::Text(text),
            Parameter::Number(number) => Value::Integer(number),
            Parameter::Bytes(bytes) => Value::Blob(bytes),
        });
        let summaries = self.rows(&sql, rusqlite::params_from_iter(values), |row| {
            let (id, user, agent, cwd, directories, title, updated) = row.try_into()?;
            Ok(sql::summary(id, Owner { user, agent }, cwd, directories, title, updated))
        });
        Ok(summaries?.into_iter().collect::<Result<_, _>>()?)
    }

    pub(super) fn delete(&self, session: &SessionId) -> Result<(), Error> {
        // Overwrite the freed pages, so that the text is really gone.
        self.connection.pragma_update(None, "secure_delete", true)?;
        transaction(&self.connection, || {
            for sql in [
                "DELETE FROM events WHERE session = (SELECT key FROM sessions WHERE id = ?)",
                "DELETE FROM blobs WHERE session = (SELECT key FROM sessions WHERE id = ?)",
                "DELETE FROM sessions WHERE id = ?",
            ] {
                self.connection.execute(sql, [session.as_str()])?;
            }
            Ok(())
        })
    }

    pub(super) fn standing_rules(&self, user: &str, workspace: &Path) -> Result<Vec<Rule>, Error> {
        let sql = "SELECT component, covers FROM standing_rules WHERE user = ? AND workspace = ?";
        self.rows(sql, params![user, workspace.to_string_lossy()], |row| {
            Ok(Rule { component: Digest(row.get(0)?), covers: row.get(1)? })
        })
    }

    pub(super) fn set_standing_rule(
        &self,
        user: &str,
        workspace: &Path,
        rule: &Rule,
        allow: bool,
    ) -> Result<(), Error> {
        let sql = if allow {
            "INSERT OR IGNORE INTO standing_rules VALUES (?, ?, ?, ?)"
        } else {
            "DELETE FROM standing_rules WHERE user = ? AND workspace = ? AND component = ? AND covers = ?"
        };
        self.connection.execute(sql, params![user, workspace.to_string_lossy(), rule.component.0, rule.covers])?;
        Ok(())
    }

    pub(super) fn spent(&self, user: &str, day: u64) -> Result<Totals, Error> {
        let sql = "SELECT input, output, cost, calls FROM spending WHERE user = ? AND day = ?";
        let found = self.rows(sql, params![user, day as i64], |row| {
            let count = |index| row.get(index).map(i64::unsigned_abs);
            let usage = Usage { input: count(0)?, output: count(1)?, cost: row.get(2)?, ..Usage::default() };
            Ok(Totals { usage, calls: count(3)? })
        });
        Ok(found?.pop().unwrap_or_default())
    }

    fn rows<T>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        Ok(self.connection.prepare_cached(sql)?.query_map(values, read)?.collect::<Result<_, _>>()?)
    }
}

/// Does all of `work` or none, under the write lock. Unlike rusqlite's own, this parses its statements only once.
fn transaction(connection: &Connection, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    let run = |sql| Ok(connection.prepare_cached(sql)?.execute([]).map(drop)?);
    run("BEGIN IMMEDIATE")?;
    work().and_then(|()| run("COMMIT")).inspect_err(|_| drop(run("ROLLBACK")))
}

/// Fails at once where `work` would wait for another process.
fn unless_locked(connection: &Connection, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    connection.busy_timeout(Duration::ZERO)?;
    let done = work();
    connection.busy_timeout(PATIENCE)?;
    done
}

/// Whether the database has yet to be set up. Fails if it is someone else's or too new.
fn is_blank(connection: &Connection) -> Result<bool, Error> {
    let sql = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    match connection.query_row(sql, [], |row| <(i32, i32, i32)>::try_from(row))? {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, VERSION, _) => Ok(false),
        (APPLICATION_ID, ..) => Err(Error::Newer),
        _ => Err(Error::Foreign),
    }
}

fn key_of(connection: &Connection, session: &SessionId) -> Result<i64, Error> {
    let mut select = connection.prepare_cached("SELECT key FROM sessions WHERE id = ?")?;
    let key = select.query_row([session.as_str()], |row| row.get(0)).optional()?;
    Ok(key.ok_or_else(|| StoreError::NotFound(session.clone()))?)
}
