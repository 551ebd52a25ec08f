use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use acpkit_core::effect::FileChange;
use acpkit_core::event::Json;
use acpkit_core::message::Message;
use acpkit_core::{Digest, Failure};
use indexmap::IndexMap;

/// What has been asked and answered since the last step was committed. A task that runs again reads from here.
#[derive(Clone, Debug, Default)]
pub struct Journal {
    pub(crate) calls: BTreeMap<String, Call>,
    /// Calls that the gate allowed, with the hash of each.
    pub(crate) admitted: HashMap<String, Digest>,
    /// By id, each with the channel that it is bound for.
    pub(crate) messages: IndexMap<String, (Arc<Message>, Option<String>)>,
}

/// What a task is told when it makes the same call again.
#[derive(Clone, Debug)]
pub struct Call {
    /// The hash of what was asked.
    pub request: Digest,
    /// A failure of kind `Unknown` if it set out to change something, and has no result.
    pub outcome: Result<Json, Failure>,
    /// It returned, but reports that it did not succeed, as a command does with its exit status.
    pub unsuccessful: bool,
    /// While it has no result: the files that it set out to change.
    pub files: Vec<FileChange>,
}

impl Journal {
    /// None if the call has no result, and has not set out to change anything.
    pub fn call(&self, key: &str) -> Option<&Call> {
        self.calls.get(key)
    }

    /// Whether the gate allowed this very request at `key`. Not kept for a call that changes something outside.
    pub fn was_admitted(&self, key: &str, request: Digest) -> bool {
        self.admitted.get(key) == Some(&request)
    }

    /// The calls whose keys start with `prefix`.
    pub fn calls_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a String, &'a Call)> {
        let from = self.calls.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.take_while(move |(key, _)| key.starts_with(prefix))
    }

    /// The latest version of a message that was logged since the last step.
    pub fn message(&self, id: &str) -> Option<&Arc<Message>> {
        self.messages.get(id).map(|(message, _)| message)
    }

    /// The messages that are bound for a channel, in the order in which they were logged.
    pub fn bound_messages(&self) -> impl Iterator<Item = (&str, &Arc<Message>)> {
        self.messages.values().filter_map(|(message, channel)| Some((channel.as_deref()?, message)))
    }
}
