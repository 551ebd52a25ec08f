//! What the two SQL stores share.

use std::ops::Range;

use acpkit_core::Digest;
use acpkit_core::event::Owner;

use crate::{Batch, Query, StoreError, Summary, Totals};

pub(crate) enum Parameter {
    Text(String),
    Number(i64),
    Bytes(Vec<u8>),
}

/// A column, and the value that it must have.
pub(crate) type Filter = (&'static str, Parameter);

fn text(text: &str) -> Parameter {
    Parameter::Text(text.into())
}

/// What a query asks of the owner and the folder.
pub(crate) fn filters(query: &Query) -> Vec<Filter> {
    let owner = query.owner.iter().flat_map(|it| [(r#""user""#, text(&it.user)), ("agent", text(&it.agent))]);
    owner.chain(query.cwd.iter().map(|cwd| ("cwd", text(&cwd.to_string_lossy())))).collect()
}

/// The statement for a query, whose columns are those that [`summary`] takes. `filters` stand for its owner and folder.
/// It has only the conditions in use, so that the database can pick an index for them.
pub(crate) fn list(table: &str, filters: Vec<Filter>, query: &Query) -> (String, Vec<Parameter>) {
    let mut sql = format!(r#"SELECT id, "user", agent, cwd, directories, title, updated FROM {table} WHERE true"#);
    let mut values = Vec::new();
    let mut bind = |value| {
        values.push(value);
        format!("${}", values.len())
    };
    for (column, value) in query.id.iter().map(|id| ("id", text(id.as_str()))).chain(filters) {
        sql += &format!(" AND {column} = {}", bind(value));
    }
    if let Some((updated, id)) = &query.after {
        sql += &format!(
            " AND (updated, id) < ({}, {})",
            bind(Parameter::Number(*updated as i64)),
            bind(text(id.as_str()))
        );
    }
    // A limit that PostgreSQL's planner cannot see makes it walk the index. Otherwise it may sort all that match.
    sql += &format!(
        " ORDER BY updated DESC, id DESC LIMIT (SELECT CAST({} AS bigint))",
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
