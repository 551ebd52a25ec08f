use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use memchr::memmem;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::lock;

/// Shorter values are placeholders such as `test`, and removing them would mangle ordinary text.
const MIN_LENGTH: usize = 12;
const PLACEHOLDER: &str = "[secret removed]";

/// The keys and tokens that this host knows, so that they can be kept from guests, models and the log.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Arc<Vec<String>>>>);

impl Secrets {
    /// Makes a secret known to every clone. One under 12 bytes is taken for a placeholder, and ignored.
    pub fn add(&self, secret: &str) {
        let mut known = lock(&self.0);
        // The log is searched as JSON, where quotes and backslashes look different.
        let quoted = crate::to_json(secret);
        for spelling in [secret, &quoted[1..quoted.len() - 1]] {
            if secret.len() >= MIN_LENGTH && !known.iter().any(|other| other == spelling) {
                Arc::make_mut(&mut known).push(spelling.to_owned());
            }
        }
    }

    /// Replaces each known secret. Borrows when there was none.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for secret in self.known().iter() {
            if memmem::find(text.as_bytes(), secret.as_bytes()).is_some() {
                text = text.replace(secret, PLACEHOLDER).into();
            }
        }
        text
    }

    /// As [`scrub`](Self::scrub), for JSON, which stays JSON even where a secret is a number.
    pub fn scrub_json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        match self.occur_in(json.as_bytes()).then(|| serde_json::from_str(json)) {
            Some(Ok(value)) => self.without_secrets(value).to_string().into(),
            _ => self.scrub(json),
        }
    }

    fn without_secrets(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.scrub(&text).into(),
            Value::Number(number) if self.occur_in(number.to_string().as_bytes()) => PLACEHOLDER.into(),
            Value::Array(items) => items.into_iter().map(|item| self.without_secrets(item)).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(key, it)| (self.scrub(&key).into_owned(), self.without_secrets(it))).collect()
            }
            other => other,
        }
    }

    /// As [`scrub`](Self::scrub), for every string in a value.
    pub fn scrub_value<T: Serialize + DeserializeOwned>(&self, value: T) -> T {
        match self.scrub_json(&crate::to_json(&value)) {
            Cow::Owned(clean) => serde_json::from_str(&clean).unwrap_or(value),
            Cow::Borrowed(_) => value,
        }
    }

    /// Whether any known secret is there, either as it is or as JSON escapes it.
    pub fn occur_in(&self, bytes: &[u8]) -> bool {
        self.known().iter().any(|secret| memmem::find(bytes, secret.as_bytes()).is_some())
    }

    /// Overwrites each known secret with `*`, keeping offsets, and says whether there was one.
    pub fn mask(&self, bytes: &mut [u8]) -> bool {
        self.mask_with(b'*', bytes)
    }

    /// As [`mask`](Self::mask), with `filler` in place of `*`.
    pub fn mask_with(&self, filler: u8, bytes: &mut [u8]) -> bool {
        let mut found = false;
        for secret in self.known().iter() {
            for start in memmem::find_iter(bytes, secret).collect::<Vec<_>>() {
                bytes[start..start + secret.len()].fill(filler);
                found = true;
            }
        }
        found
    }

    /// How far a secret can reach past either end of a range of bytes.
    pub fn longest(&self) -> usize {
        self.known().iter().map(String::len).max().unwrap_or(0)
    }

    fn known(&self) -> Arc<Vec<String>> {
        lock(&self.0).clone()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_of_digits_goes_whether_it_is_text_or_a_number() {
        let secrets = Secrets::default();
        secrets.add("123456789012345");
        let clean = secrets.scrub_value(json!({"pin": 123456789012345_u64, "said": ["it is 123456789012345"], "n": 1}));
        assert_eq!(clean, json!({"pin": PLACEHOLDER, "said": [format!("it is {PLACEHOLDER}")], "n": 1}));
    }
}
