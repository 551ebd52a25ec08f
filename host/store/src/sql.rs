//! What the two SQL stores share.

use std::ops::Range;

use acpkit_core::Digest;
use acpkit_core::event::Owner;

use crate::{Batch, Query, StoreError, Summary, Totals};

pub(crate) enum Parameter {
    Text(String),
    Number(i64),
}

/// The statement for a query, whose columns are those that [`summary`] takes. It has only the conditions in use, so
/// that the database can pick an index for them.
pub(crate) fn list(table: &str, query: &Query) -> (String, Vec<Parameter>) {
    let mut sql = format!(r#"SELECT id, "user", agent, cwd, directories, title, updated FROM {table} WHERE true"#);
    let mut values = Vec::new();
    let mut bind = |value| {
        values.push(value);
        format!("${}", values.len())
    };
    let text = |text: &str| Parameter::Text(text.into());
    if let Some(id) = &query.id {
        sql += &format!(" AND id = {}", bind(text(id.as_str())));
    }
    if let Some(Owner { user, agent }) = &query.owner {
        sql += &format!(r#" AND "user" = {} AND agent = {}"#, bind(text(user)), bind(text(agent)));
    }
    if let Some(cwd) = &query.cwd {
        sql += &format!(" AND cwd = {}", bind(text(&cwd.to_string_lossy())));
    }
    if let Some((updated, id)) = &query.after {
        sql += &format!(
            " AND (updated, id) < ({}, {})",
            bind(Parameter::Number(*updated as i64)),
            bind(text(id.as_str()))
        );
    }
    sql += &format!(
        " ORDER BY updated DESC, id DESC LIMIT {}",
        bind(Parameter::Number(query.limit.map_or(i64::MAX, i64::from)))
    );
    (sql, values)
}

pub(crate) fn summary(
    id: String,
    owner: Owner,
    cwd: String,
    directories: String,
    title: Option<String>,
    updated: i64,
) -> Result<Summary, StoreError> {
    let damaged = |why: &dyn std::fmt::Display| StoreError::Damaged(format!("the list of sessions is damaged: {why}"));
    Ok(Summary {
        id: id.try_into().map_err(|why| damaged(&why))?,
        owner,
        cwd: cwd.into(),
        additional_directories: serde_json::from_str(&directories).map_err(|why| damaged(&why))?,
        title,
        updated: updated.unsigned_abs(),
    })
}

/// The day, input tokens, output tokens and calls that a batch adds to its user's spending, and the cost.
pub(crate) fn spending(batch: &Batch) -> ([i64; 4], f64) {
    let Totals { usage, calls } = batch.spent;
    let counts = [Summary::day_of(batch.summary.updated), usage.input, usage.output, calls];
    (counts.map(|count| count.min(u32::MAX.into()) as i64), usage.cost.unwrap_or(0.0))
}

pub(crate) fn bounds(numbers: Range<u64>) -> [i64; 2] {
    [numbers.start, numbers.end].map(|number| number.try_into().unwrap_or(i64::MAX))
}

/// The bounds that hold one digest, or with None, all.
pub(crate) fn digest_range(digest: Option<Digest>) -> [[u8; 32]; 2] {
    digest.map_or([[0; 32], [0xff; 32]], |digest| [digest.0; 2])
}
