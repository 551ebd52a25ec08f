//! From a step's writes to the changes that it commits.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use acpkit_core::blueprint::{ChannelSpec, Reducer, Write, WriteOp};
use acpkit_core::channel::{Change, Channels};
use acpkit_core::event::Step;
use acpkit_core::message::Message;
use acpkit_core::{Failure, Fault, text};
use serde_json::{Map, Number, Value};

use crate::guests::Guests;
use crate::program::Wiring;

/// Whether a reducer can fold writes into this value.
pub(crate) fn suits(reducer: Reducer, value: &Value) -> bool {
    match reducer {
        Reducer::Replace | Reducer::Guest(_) => true,
        Reducer::Append => value.is_array() || value.is_string(),
        Reducer::Add => value.is_number(),
        Reducer::Merge => value.is_object(),
        Reducer::Messages => false,
    }
}

pub(crate) fn initial(channel: &ChannelSpec) -> Value {
    channel.initial.clone().unwrap_or_else(|| match channel.reducer {
        Reducer::Append => Value::Array(Vec::new()),
        Reducer::Add => 0.into(),
        Reducer::Merge => Map::new().into(),
        Reducer::Replace | Reducer::Guest(_) | Reducer::Messages => Value::Null,
    })
}

/// The changes that `writes` make, in order, to `channels`. The step's `messages` are all those that it cites.
pub(crate) async fn reduce<'a>(
    wiring: Wiring<'_>,
    guests: &Guests,
    channels: &Channels,
    writes: impl Iterator<Item = &'a Write>,
) -> Result<Step, Fault> {
    let mut by_channel = BTreeMap::<_, Vec<_>>::new();
    writes.for_each(|write| by_channel.entry(&*write.channel).or_default().push(&write.op));
    let mut step = Step::default();
    for (channel, ops) in by_channel {
        let changes = match wiring.reducer(channel)? {
            Reducer::Messages => Ok(fold_messages(channels, channel, &ops, &mut step.messages)),
            reducer => {
                let current = channels.value(channel).map_or(&Value::Null, |value| value);
                Fault::split(fold_value(reducer, guests, current, &ops).await).map(|change| change.map(Vec::from_iter))
            }
        };
        let changes = changes?.map_err(|failure| failure.within(format_args!("channel {}", text::code(channel))))?;
        step.changes.extend(changes.into_iter().map(|change| (channel.to_owned(), change)));
    }
    // Of several versions of a message, the last counts.
    let last: HashMap<_, _> =
        step.messages.iter().enumerate().map(|(place, message)| (message.id.clone(), place)).collect();
    let mut places = 0..;
    step.messages.retain(|message| places.next() == Some(last[&message.id]));
    Ok(step)
}

/// Applies what `reduce` returned, for state that the log does not hold.
pub(crate) fn apply(channels: &mut Channels, step: &Step) -> Result<(), Failure> {
    let cited: HashMap<_, _> = step.messages.iter().map(|message| (&*message.id, message)).collect();
    step.changes
        .iter()
        .try_for_each(|(channel, change)| channels.apply(channel, change, |id| cited.get(id).copied().cloned()))
}

pub(crate) fn fold_messages(
    channels: &Channels,
    channel: &str,
    ops: &[&WriteOp],
    cited: &mut Vec<Arc<Message>>,
) -> Result<Vec<Change>, Failure> {
    let (mut cleared, mut touched) = (false, HashMap::new());
    let mut changes = Vec::with_capacity(ops.len());
    for op in ops {
        let mut mark = |id: &str, present| {
            touched.insert(id.to_owned(), present).unwrap_or_else(|| !cleared && channels.has_message(channel, id))
        };
        changes.push(match op {
            WriteOp::Put(message) => {
                cited.push(message.clone());
                if mark(&message.id, true) {
                    Change::Replace(message.id.clone())
                } else {
                    Change::Append(message.id.clone())
                }
            }
            WriteOp::Remove(id) if mark(id, false) => Change::Remove(id.clone()),
            WriteOp::Remove(id) => {
                return Err(Failure::not_found(format!("there is no message {} to remove", text::code(id))));
            }
            WriteOp::Clear => {
                (cleared, touched) = (true, HashMap::new());
                Change::Clear
            }
            WriteOp::Value(_) | WriteOp::Overwrite(_) => {
                return Err(Failure::invalid("it holds messages, not a value"));
            }
        });
    }
    Ok(changes)
}

async fn fold_value(
    reducer: Reducer,
    guests: &Guests,
    current: &Value,
    ops: &[&WriteOp],
) -> Result<Option<Change>, Fault> {
    if reducer == Reducer::Replace && ops.len() > 1 {
        return Err(Failure::invalid(format!("{} tasks wrote to it in one step; give it a reducer", ops.len())).into());
    }
    let (mut overwritten, mut values) = (None, Vec::new());
    for op in ops {
        match op {
            WriteOp::Value(value) => values.push(value),
            WriteOp::Overwrite(value) if suits(reducer, value) => (overwritten, values) = (Some(value), Vec::new()),
            WriteOp::Overwrite(value) => return Err(unsuited(value).into()),
            _ => return Err(Failure::invalid("it holds a value, not messages").into()),
        }
    }
    let base = overwritten.unwrap_or(current);
    let change = match (reducer, values.last()) {
        (_, None) => None,
        (Reducer::Guest(handler), _) => {
            let mut lease = guests.lease().await?;
            let reduced = lease.instance.reduce(handler, base, &values).await;
            Change::between(base, lease.settle(reduced)?)
        }
        (Reducer::Replace, Some(value)) => Change::between(base, (*value).clone()),
        _ => Some(combine(base, &values)?),
    };
    let Some(overwritten) = overwritten else { return Ok(change) };
    let mut value = overwritten.clone();
    if let Some(change) = change {
        change.apply_to(&mut value);
    }
    Ok(Change::between(current, value))
}

/// The built-in reducers. Each suits one kind of value, so the value says which it is.
fn combine(base: &Value, values: &[&Value]) -> Result<Change, Failure> {
    fn all<'a, T>(values: &[&'a Value], view: impl Fn(&'a Value) -> Option<T>) -> Result<Vec<T>, Failure> {
        values.iter().map(|value| view(value).ok_or_else(|| unsuited(value))).collect()
    }
    Ok(match base {
        Value::Array(_) => Change::Extend(all(values, Value::as_array)?.into_iter().flatten().cloned().collect()),
        Value::String(_) => Change::Extend(all(values, Value::as_str)?.concat().into()),
        Value::Object(old) => {
            let members = all(values, Value::as_object)?.into_iter().flatten();
            Change::overlay(old, members.map(|(key, value)| (key.clone(), value.clone())).collect())
        }
        Value::Number(first) => {
            Change::Set(all(values, Value::as_number)?.into_iter().try_fold(first.clone(), add)?.into())
        }
        other => return Err(unsuited(other)),
    })
}

/// Integers stay exact, or fail.
fn add(sum: Number, more: &Number) -> Result<Number, Failure> {
    let total = match (sum.as_i128(), more.as_i128()) {
        (Some(sum), Some(more)) => Number::from_i128(sum + more),
        _ => sum.as_f64().zip(more.as_f64()).and_then(|(sum, more)| Number::from_f64(sum + more)),
    };
    total.ok_or_else(|| Failure::invalid("the sum is too large"))
}

fn unsuited(value: &Value) -> Failure {
    Failure::invalid(format!("its reducer cannot take {}", text::code(&text::clip(&value.to_string(), 100))))
}

/// Roughly how many bytes a value takes as JSON.
pub(crate) fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 3,
        Value::Array(items) => items.iter().map(weight).sum::<usize>() + 3,
        Value::Object(members) => members.iter().map(|(key, member)| key.len() + 3 + weight(member)).sum::<usize>() + 3,
        _ => 4,
    }
}
