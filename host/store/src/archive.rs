//! A whole session outside any store: what is exported, imported and forked.

use std::collections::BTreeMap;

use acpkit_core::event::{Event, Origin, Owner, Place};
use acpkit_core::{Digest, SessionId, now_ms, to_json};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::Value;

use crate::record::{self, Envelope, damaged};
use crate::{Batch, Durability, Record, State, Store, StoreError, Totals, log};

const FORMAT: &str = "acpkit-session";
const VERSION: u32 = 1;

/// A session's log and blobs, in memory. Nothing is checked until [`records`](Self::records) reads them.
pub struct Archive {
    id: SessionId,
    lines: Vec<String>,
    blobs: BTreeMap<Digest, Vec<u8>>,
    /// The files of `/scratch`, by their paths within it. No store keeps them, and no receipt covers them.
    pub scratch: BTreeMap<String, Vec<u8>>,
}

impl Archive {
    /// Takes what the store has now, without claiming the session. `scratch` is left empty.
    pub async fn read(store: &dyn Store, id: &SessionId) -> Result<Self, StoreError> {
        let lines = store.read(id, 0..u64::MAX).await?;
        Ok(Self { id: id.clone(), lines, blobs: by_digest(store.blobs(id, None).await?), scratch: BTreeMap::new() })
    }

    /// Reads an exported session. Its spacing does not matter.
    pub fn parse(json: &str) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Header {
            format: String,
            version: u32,
        }
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Document {
            #[serde(rename = "format")]
            _format: String,
            #[serde(rename = "version")]
            _version: u32,
            id: SessionId,
            events: Vec<Compacted>,
            blobs: BTreeMap<Digest, String>,
            #[serde(default)]
            scratch: BTreeMap<String, String>,
        }
        /// Back in the spelling that was hashed.
        #[derive(Deserialize)]
        #[serde(from = "Value")]
        struct Compacted(String);
        impl From<Value> for Compacted {
            fn from(value: Value) -> Self {
                Self(value.to_string())
            }
        }

        let invalid = |why: &dyn std::fmt::Display| StoreError::Damaged(format!("not an exported session: {why}"));
        let header: Header = serde_json::from_str(json).map_err(|error| invalid(&error))?;
        if header.format != FORMAT {
            return Err(invalid(&format_args!("its format is `{}`, not `{FORMAT}`", header.format)));
        }
        if header.version > VERSION {
            return Err(StoreError::Newer("this export".into()));
        }
        let Document { id, events, blobs, scratch, .. } =
            serde_json::from_str(json).map_err(|error| invalid(&error))?;
        let blobs = by_digest(blobs.values().filter_map(|blob| BASE64_STANDARD.decode(blob).ok()).collect());
        let scratch = scratch.into_iter().map(|(path, file)| BASE64_STANDARD.decode(file).map(|file| (path, file)));
        let scratch = scratch.collect::<Result<_, _>>().map_err(|error| invalid(&error))?;
        Ok(Self { id, lines: events.into_iter().map(|event| event.0).collect(), blobs, scratch })
    }

    /// JSON with one event on each line.
    pub fn export(&self, mut out: impl std::io::Write) -> std::io::Result<()> {
        let separator = |index| if index == 0 { "\n" } else { ",\n" };
        write!(out, r#"{{"format":"{FORMAT}","version":{VERSION},"id":"{}","events":["#, self.id)?;
        for (index, line) in self.lines.iter().enumerate() {
            write!(out, "{}{line}", separator(index))?;
        }
        write!(out, "\n],\"blobs\":{{")?;
        for (index, (digest, blob)) in self.blobs.iter().enumerate() {
            write!(out, r#"{}"{digest}":"{}""#, separator(index), BASE64_STANDARD.encode(blob))?;
        }
        write!(out, "\n}},\"scratch\":{{")?;
        for (index, (path, file)) in self.scratch.iter().enumerate() {
            write!(out, r#"{}{}:"{}""#, separator(index), to_json(path), BASE64_STANDARD.encode(file))?;
        }
        writeln!(out, "\n}}}}")?;
        out.flush()
    }

    /// The id that it was read or exported under.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Content that an event cites. None if it is missing or was changed.
    pub fn blob(&self, digest: Digest) -> Option<&[u8]> {
        self.blobs.get(&digest).map(Vec::as_slice)
    }

    /// The hash of the event with this number.
    pub fn hash(&self, seq: u64) -> Option<Digest> {
        self.lines.get(seq as usize).map(Digest::of)
    }

    /// The records, or the first that was changed, dropped or moved.
    pub fn records(&self) -> Result<Vec<Record>, StoreError> {
        let mut head = Digest::default();
        let mut records = Vec::with_capacity(self.lines.len());
        for (seq, line) in (0..).zip(&self.lines) {
            let envelope = Envelope::parse(line, seq)?;
            if envelope.seq != seq {
                let is_it = |line: &String| Envelope::parse(line, seq).is_ok_and(|other| other.seq == seq);
                let fate = if self.lines.iter().any(is_it) { "reordered" } else { "dropped" };
                return Err(StoreError::Damaged(format!("event {seq} was {fate}")));
            }
            if envelope.prev != head {
                return Err(self.broken_link(seq));
            }
            head = Digest::of(line);
            let blob = envelope.blob.and_then(|digest| self.blob(digest));
            let record = envelope.open(blob)?;
            if record.event.blobs().any(|digest| self.blob(digest).is_none()) {
                return Err(damaged(seq, "content that it cites is missing or was changed"));
            }
            records.push(record);
        }
        let opens = |record: &Record| match &record.event {
            Event::Opened { id, .. } => Some(id.clone()),
            _ => None,
        };
        // A fork or an import opens the log again, under its own id.
        match records.first().and_then(opens).and(records.iter().rev().find_map(opens)) {
            Some(id) if id == self.id => Ok(records),
            Some(id) => Err(StoreError::Damaged(format!("its id was changed: the events are those of session `{id}`"))),
            None => Err(damaged(0, "it does not open a session")),
        }
    }

    /// Checks the chain of records, but no receipt, and folds them.
    pub fn state(&self) -> Result<State, StoreError> {
        State::of(&self.records()?)
    }

    /// Event `seq` does not name the hash of the one before. If its own hash is disowned too, it is the one changed.
    fn broken_link(&self, seq: u64) -> StoreError {
        let next = self.lines.get(seq as usize + 1).and_then(|line| Envelope::parse(line, seq + 1).ok());
        let disowned = next.is_some_and(|next| Some(next.prev) != self.hash(seq));
        let changed = if disowned { seq } else { seq.saturating_sub(1) };
        let is_reordered = self.lines.get(changed as usize).is_some_and(|line| !line.starts_with(r#"{"v":"#));
        let how =
            if is_reordered { ": its keys were sorted or moved, and their order is part of its hash" } else { "" };
        StoreError::Damaged(format!("event {changed} was changed{how}"))
    }

    /// Stores a copy as `id`. It keeps the history, and none of the approvals, directories or pending work.
    pub async fn copy(
        mut self,
        store: &dyn Store,
        id: &SessionId,
        owner: Owner,
        origin: Origin,
        mut place: Place,
    ) -> Result<(), StoreError> {
        let mut state = self.state()?;
        if matches!(origin, Origin::Fork(_)) && place.mcp_servers.is_empty() {
            place.mcp_servers = state.place.mcp_servers.clone();
        }
        for event in [Event::Opened { id: id.clone(), owner, origin }, Event::Placed(place)] {
            let seq = self.lines.len() as u64;
            state.apply(seq, &event)?;
            let (line, blob) = record::encode(seq, now_ms(), self.hash(seq - 1).unwrap_or_default(), to_json(&event));
            self.lines.push(line);
            self.blobs.extend(blob);
        }
        let batch = Batch {
            summary: log::summary(id, &state),
            first: 0,
            records: self.lines,
            blobs: self.blobs.into_iter().map(|(digest, content)| (digest, content.into())).collect(),
            spent: Totals::default(),
            durability: Durability::Synced,
        };
        store.append(batch).await
    }
}

/// A blob that was changed is thereby missing.
fn by_digest(blobs: Vec<Vec<u8>>) -> BTreeMap<Digest, Vec<u8>> {
    blobs.into_iter().map(|blob| (Digest::of(&blob), blob)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn exported(titles: &[String]) -> String {
        let opened = Event::Opened { id: "s".parse().unwrap(), owner: Owner::default(), origin: Origin::New };
        let events = [opened].into_iter().chain(titles.iter().cloned().map(Event::Titled));
        let (mut head, mut lines) = (Digest::default(), Vec::new());
        for (seq, event) in (0..).zip(events) {
            let (line, _) = record::encode(seq, 1, head, to_json(&event));
            head = Digest::of(&line);
            lines.push(line);
        }
        format!(r#"{{"format":"{FORMAT}","version":{VERSION},"id":"s","events":[{}],"blobs":{{}}}}"#, lines.join(","))
    }

    proptest! {
        #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_survives_an_export_that_was_indented(titles in prop::collection::vec("(?s).{0,12}", 0..4)) {
            let (archive, mut again) = (Archive::parse(&exported(&titles)).unwrap(), Vec::new());
            archive.export(&mut again).unwrap();
            let indented = format!("{:#}", serde_json::from_slice::<Value>(&again).unwrap());
            let records = Archive::parse(&indented).unwrap().records().unwrap();
            let read = records.into_iter().filter_map(|record| match record.event {
                Event::Titled(title) => Some(title),
                _ => None,
            });
            prop_assert_eq!(read.collect::<Vec<_>>(), titles);
        }

        /// Only a receipt can vouch for the last.
        #[test]
        fn no_event_before_the_last_changes_unnoticed(place: prop::sample::Index, byte in b' '..=b'~') {
            let original = exported(&["one".to_owned(), "two".to_owned()]);
            let mut bytes = original.clone().into_bytes();
            bytes[place.index(original.len())] = byte;
            let changed = Archive::parse(std::str::from_utf8(&bytes).unwrap());
            if let Some(changed) = changed.ok().filter(|changed| changed.records().is_ok()) {
                prop_assert_eq!(changed.hash(1), Archive::parse(&original).unwrap().hash(1));
            }
        }
    }
}
