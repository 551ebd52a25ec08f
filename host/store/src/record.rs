//! One line of the log: an event in an envelope that chains it to the line before.

use acpkit_core::event::Event;
use acpkit_core::{Digest, SessionId};
use serde::Deserialize;

use crate::{Store, StoreError};

const VERSION: u32 = 1;
/// A larger event is kept as a blob, and its record holds the hash.
const MAX_INLINE: usize = 64 << 10;
/// Fewer lines than this are not worth a thread.
const MIN_PART: u64 = 500;
const MAX_PARTS: u64 = 8;

/// An event as it is read back, with its place and time.
#[derive(Clone, Debug)]
pub struct Record {
    /// Counts from 0, with no gaps.
    pub seq: u64,
    /// Milliseconds since 1970.
    pub at: u64,
    pub event: Event,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Envelope {
    v: u32,
    pub seq: u64,
    at: u64,
    /// The hash of the line before. All zeros in the first.
    pub prev: Digest,
    event: Option<Event>,
    pub blob: Option<Digest>,
}

/// The line for an event's JSON, and the blob that the line cites, if any.
pub(crate) fn encode(seq: u64, at: u64, prev: Digest, event: String) -> (String, Option<(Digest, Vec<u8>)>) {
    let head = format_args!(r#"{{"v":{VERSION},"seq":{seq},"at":{at},"prev":"{prev}""#);
    if event.len() <= MAX_INLINE {
        return (format!(r#"{head},"event":{event}}}"#), None);
    }
    let digest = Digest::of(&event);
    (format!(r#"{head},"blob":"{digest}"}}"#), Some((digest, event.into_bytes())))
}

impl Envelope {
    pub(crate) fn parse(line: &str, seq: u64) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u32,
        }
        match serde_json::from_str::<Self>(line) {
            Ok(envelope) if envelope.v == VERSION => Ok(envelope),
            _ if serde_json::from_str(line).is_ok_and(|line: Versioned| line.v > VERSION) => {
                Err(StoreError::Newer(format!("event {seq}")))
            }
            Ok(envelope) => Err(damaged(seq, format_args!("there is no format version {}", envelope.v))),
            Err(error) => Err(damaged(seq, error)),
        }
    }

    /// `blob` is the content that `self.blob` names.
    pub(crate) fn open(self, blob: Option<&[u8]>) -> Result<Record, StoreError> {
        let event = match (self.event, blob) {
            (Some(event), _) => event,
            (None, Some(blob)) => serde_json::from_slice(blob).map_err(|error| damaged(self.seq, error))?,
            (None, None) => return Err(damaged(self.seq, "its content is missing or was changed")),
        };
        Ok(Record { seq: self.seq, at: self.at, event })
    }
}

pub(crate) fn damaged(seq: u64, why: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("event {seq} is damaged: {why}"))
}

/// A session's records from number `from` on, and the hash of the last.
pub(crate) async fn read(
    store: &dyn Store,
    session: &SessionId,
    from: u64,
) -> Result<(Vec<Record>, Option<Digest>), StoreError> {
    read_checked(store, session, from).await.map_err(|error| match error {
        StoreError::Damaged(why) => StoreError::Damaged(format!(
            "cannot open session `{session}`: {why}; `acpkit sessions export` saves what is left of it"
        )),
        error => error,
    })
}

async fn read_checked(
    store: &dyn Store,
    session: &SessionId,
    from: u64,
) -> Result<(Vec<Record>, Option<Digest>), StoreError> {
    // Before the lines, since another process may be adding to them.
    let appended = if from == 0 { store.length(session).await? } else { 0 };
    let parts = read_in_parts(store, session, from, appended).await?;
    let (mut records, mut head) = (Vec::with_capacity(parts.iter().map(Vec::len).sum()), None);
    for (seq, (envelope, hash)) in (from..).zip(parts.into_iter().flatten()) {
        if envelope.seq != seq {
            return Err(damaged(seq, "it is missing"));
        }
        if head.replace(hash).is_some_and(|before| before != envelope.prev) {
            return Err(damaged(seq - 1, "the next event does not hold its hash"));
        }
        let blob = match envelope.blob {
            Some(digest) => store.blobs(session, Some(digest)).await?.pop().filter(|blob| Digest::of(blob) == digest),
            None => None,
        };
        records.push(envelope.open(blob.as_deref())?);
    }
    match records.len() as u64 {
        found if found < appended => Err(damaged(found, "it is missing")),
        _ => Ok((records, head)),
    }
}

/// Each line from number `from` on, with its hash. Parsing is most of a load, so each part of a log that is known to be
/// long is parsed on a thread of its own while the next is read.
async fn read_in_parts(
    store: &dyn Store,
    session: &SessionId,
    mut from: u64,
    length: u64,
) -> Result<Vec<Vec<(Envelope, Digest)>>, StoreError> {
    let parse = |lines: Vec<String>, from: u64| -> Result<Vec<_>, StoreError> {
        // Collected through a `Result`, the list would be copied as it grew.
        let mut parsed = Vec::with_capacity(lines.len());
        for (seq, line) in (from..).zip(lines) {
            parsed.push((Envelope::parse(&line, seq)?, Digest::of(line)));
        }
        Ok(parsed)
    };
    let (count, mut parsing) = ((length / MIN_PART).min(MAX_PARTS), Vec::new());
    for _ in 1..count {
        let to = from + length / count;
        let lines = store.read(session, from..to).await?;
        parsing.push(tokio::task::spawn_blocking(move || parse(lines, from)));
        from = to;
    }
    let (last, mut parts) = (parse(store.read(session, from..u64::MAX).await?, from), Vec::new());
    for parsed in parsing {
        parts.push(parsed.await.map_err(|error| StoreError::Backend(error.to_string()))??);
    }
    parts.push(last?);
    Ok(parts)
}

/// Each record of a log or of its end, with whether it is still part of the conversation after every rewind.
pub fn survivors(records: &[Record]) -> impl DoubleEndedIterator<Item = (&Record, bool)> {
    let mut alive = vec![true; records.len()];
    let mut undone_from = u64::MAX;
    for (record, alive) in records.iter().zip(&mut alive).rev() {
        *alive = record.seq < undone_from;
        if let (true, Event::Rewound { to }) = (*alive, &record.event) {
            undone_from = *to;
        }
    }
    records.iter().zip(alive)
}
