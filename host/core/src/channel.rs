//! A graph's state, and the changes that the log keeps of it.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::message::Message;
use crate::{Failure, lock};

/// A conversation, oldest first.
pub type Messages = Vec<Arc<Message>>;

/// Every channel's value. A clone is a cheap snapshot, and a channel is copied only if it changes while shared.
#[derive(Clone, Debug, Default)]
pub struct Channels {
    values: BTreeMap<Arc<str>, Arc<Value>>,
    messages: BTreeMap<Arc<str>, Arc<Messages>>,
    /// A hash of each id that a channel has ever had here or in a snapshot, so that a new id needs no search.
    seen: Arc<Mutex<HashSet<u64>>>,
}

/// One change to one channel. It holds only what is new, so the log grows with the work done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Set(Value),
    /// More items for an array, or more text for a string.
    Extend(Value),
    /// Changes to an object's members.
    Patch(Vec<(String, Change)>),
    /// Appends the message with this id, which the log holds once.
    Append(String),
    /// Replaces the message with this id by its latest version in the log.
    Replace(String),
    Remove(String),
    Clear,
}

impl Channels {
    /// None for a channel that holds messages, or has not been set.
    pub fn value(&self, channel: &str) -> Option<&Arc<Value>> {
        self.values.get(channel)
    }

    /// Empty for a channel that holds JSON, or has not been set.
    pub fn messages(&self, channel: &str) -> Arc<Messages> {
        self.messages.get(channel).cloned().unwrap_or_default()
    }

    /// The channels that hold JSON, in order of name.
    pub fn values(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Bypasses the reducer, and leaves snapshots as they are.
    pub fn set_value(&mut self, channel: &str, value: Arc<Value>) {
        self.values.insert(channel.into(), value);
    }

    /// Replaces all of a channel's messages, and leaves snapshots as they are.
    pub fn set_messages(&mut self, channel: &str, messages: Arc<Messages>) {
        lock(&self.seen).extend(messages.iter().map(|message| hash(&message.id)));
        self.messages.insert(channel.into(), messages);
    }

    /// Appends even if the channel has a message with the same id.
    pub fn push_message(&mut self, channel: &str, message: Arc<Message>) {
        lock(&self.seen).insert(hash(&message.id));
        self.messages_mut(channel).push(message);
    }

    /// Needs no search for an id that no channel has had.
    pub fn has_message(&self, channel: &str, id: &str) -> bool {
        let may_have = lock(&self.seen).contains(&hash(id));
        may_have && self.messages(channel).iter().rev().any(|message| message.id == id)
    }

    fn messages_mut(&mut self, channel: &str) -> &mut Messages {
        Arc::make_mut(self.messages.entry(channel.into()).or_default())
    }

    /// Applies a change. `cited` finds a message by its id.
    pub fn apply(
        &mut self,
        channel: &str,
        change: &Change,
        cited: impl Fn(&str) -> Option<Arc<Message>>,
    ) -> Result<(), Failure> {
        let cited = |id: &str| cited(id).ok_or_else(|| Failure::not_found(format!("no message has the id `{id}`")));
        match change {
            Change::Set(value) => self.set_value(channel, Arc::new(value.clone())),
            Change::Extend(_) | Change::Patch(_) => {
                change.apply_to(Arc::make_mut(self.values.entry(channel.into()).or_default()));
            }
            Change::Append(id) => self.push_message(channel, cited(id)?),
            Change::Replace(id) => {
                if let Some(slot) = self.messages_mut(channel).iter_mut().rfind(|message| message.id == *id) {
                    *slot = cited(id)?;
                }
            }
            Change::Remove(id) => self.messages_mut(channel).retain(|message| message.id != *id),
            Change::Clear => self.set_messages(channel, Arc::default()),
        }
        Ok(())
    }
}

fn hash(id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id)
}

impl Change {
    /// The smallest change that we can name from `old` to `new`, or None if they are equal.
    pub fn between(old: &Value, new: Value) -> Option<Change> {
        match (old, new) {
            (old, new) if *old == new => None,
            (Value::Array(old), Value::Array(mut new)) if new.starts_with(old) => {
                Some(Change::Extend(new.split_off(old.len()).into()))
            }
            (Value::String(old), Value::String(mut new)) if new.starts_with(old) => {
                Some(Change::Extend(new.split_off(old.len()).into()))
            }
            (Value::Object(old), Value::Object(new)) if old.keys().all(|key| new.contains_key(key)) => {
                Some(Change::overlay(old, new))
            }
            (_, new) => Some(Change::Set(new)),
        }
    }

    /// The change that lays `members` over `old`.
    pub fn overlay(old: &Map<String, Value>, members: Map<String, Value>) -> Change {
        let changes = members.into_iter().filter_map(|(key, member)| {
            let change = match old.get(&key) {
                Some(before) => Change::between(before, member)?,
                None => Change::Set(member),
            };
            Some((key, change))
        });
        Change::Patch(changes.collect())
    }

    /// Applies a change to JSON.
    pub fn apply_to(&self, value: &mut Value) {
        match (self, value) {
            (Change::Extend(Value::Array(more)), Value::Array(items)) => items.extend_from_slice(more),
            (Change::Extend(Value::String(more)), Value::String(text)) => text.push_str(more),
            (Change::Patch(changes), Value::Object(members)) => {
                for (key, change) in changes {
                    change.apply_to(members.entry(key).or_insert(Value::Null));
                }
            }
            (Change::Set(new) | Change::Extend(new), value) => *value = new.clone(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_change_turns_any_value_into_any_other() {
        let values = json!([null, 1, "", "é", "éa", [], [1], [1, 2], [2], {}, {"a": [1]}, {"a": [1, 2], "b": null}]);
        for old in values.as_array().unwrap() {
            for new in values.as_array().unwrap() {
                let mut value = old.clone();
                Change::between(old, new.clone()).inspect(|change| change.apply_to(&mut value));
                assert_eq!(value, *new);
            }
        }
    }

    #[test]
    fn growth_is_stored_without_what_was_there() {
        let change = Change::between(&json!({"seen": [1, 2], "n": 1}), json!({"seen": [1, 2, 3], "n": 1}));
        assert_eq!(change, Some(Change::Patch(vec![("seen".into(), Change::Extend(json!([3])))])));
    }
}
