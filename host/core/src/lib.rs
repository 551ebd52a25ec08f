//! The messages, events and traits that acpkit's parts share.
//!
//! Nothing here knows of Wasmtime, ACP or any model provider. The types in [`event`], and those that they
//! hold, are the stored format.

pub mod blueprint;
pub mod card;
pub mod channel;
pub mod client;
pub mod effect;
pub mod event;
pub mod files;
pub mod http;
pub mod manifest;
pub mod message;
pub mod net;
pub mod node;
pub mod plan;
pub mod private;
pub mod question;
pub mod text;
pub mod tool;
pub mod trace;

mod fault;
mod id;
mod limits;
mod schema;
mod secrets;

pub use fault::{Failure, FailureKind, Fault};
pub use id::{Digest, SessionId, random_id};
pub use limits::Limits;
pub use schema::Schema;
pub use secrets::Secrets;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use serde_json::Value;

/// Locks a mutex, even if a task panicked while holding it: one session's bug must not stop the others.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Milliseconds since 1970.
pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

/// Serialises one of our own types, none of which has a map key or a custom encoding that could fail.
pub fn to_json<T: serde::Serialize + ?Sized>(value: &T) -> String {
    serde_json::to_string(value).expect("our types serialise")
}

/// serde_json reads an object whose first key starts so as one of its own special values.
pub const RESERVED_KEY: &str = "$serde_json::";

/// Parses JSON from a guest or a model. The log wraps a value in more levels, and must stay within what can be
/// read back.
pub fn parse_json(text: &str) -> Result<Value, String> {
    const MAX_DEPTH: usize = 32;
    fn check(value: &Value, levels: usize) -> Result<(), String> {
        match value {
            Value::Array(_) | Value::Object(_) if levels == 0 => {
                Err(format!("it nests more than {MAX_DEPTH} levels deep"))
            }
            Value::Array(items) => items.iter().try_for_each(|item| check(item, levels - 1)),
            Value::Object(members) => {
                members.iter().try_for_each(|(key, member)| match key.starts_with(RESERVED_KEY) {
                    true => Err(format!("keys that start with {RESERVED_KEY} are reserved")),
                    false => check(member, levels - 1),
                })
            }
            _ => Ok(()),
        }
    }
    let value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    check(&value, MAX_DEPTH).map(|()| value)
}

/// Replaces each escaped surrogate that lacks its partner. JavaScript writes one for text that was cut inside a
/// character, and serde_json refuses the whole message.
pub fn mend_surrogates(json: &mut [u8]) {
    fn unit(json: &[u8], at: usize) -> Option<u16> {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    }
    let mut at = 0;
    while let Some(skipped) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += skipped;
        match (unit(json, at), unit(json, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at += 6,
            (Some(0xd800..=0xdfff), _) => json[at..at + 6].copy_from_slice(br"\ufffd"),
            _ => {}
        }
        at += 2;
    }
}

/// Removes an object's null members, which stand for what was left out.
pub fn drop_nulls(object: &mut Value) {
    if let Value::Object(members) = object {
        members.retain(|_, value| !value.is_null());
    }
}

/// For `skip_serializing_if`, which keeps the log short.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
