use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use memchr::memmem;
use serde::Serialize;
use serde::de::DeserializeOwned;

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

    /// As [`scrub`](Self::scrub), for every string in a value.
    pub fn scrub_value<T: Serialize + DeserializeOwned>(&self, value: T) -> T {
        match self.scrub(&crate::to_json(&value)) {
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
