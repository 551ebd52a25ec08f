use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// 32 hexadecimal digits that no one can guess.
pub fn random_id() -> String {
    const_hex::encode(rand::random::<[u8; 16]>())
}

/// The name of a session. It matches `[A-Za-z0-9_-]{1,128}`, so it is safe as a file name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionId(String);

impl SessionId {
    /// A fresh id that no one can guess.
    pub fn random() -> Self {
        Self(random_id())
    }

    /// The id as clients and stores spell it.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SessionId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        if crate::text::is_identifier(&id, 128) {
            Ok(Self(id))
        } else {
            Err("a session id is 1 to 128 letters, digits, `_` or `-`")
        }
    }
}

impl FromStr for SessionId {
    type Err = &'static str;

    fn from_str(id: &str) -> Result<Self, Self::Err> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A SHA-256 hash, written in hexadecimal.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "const_hex::serde::no_prefix")] pub [u8; 32]);

impl Digest {
    /// The hash of exactly these bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The hash of these pieces, joined.
    pub fn of_pieces<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Self {
        Self(pieces.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize().into())
    }

    /// The hash of a value's JSON.
    pub fn of_json<T: Serialize + ?Sized>(value: &T) -> Self {
        Self::of(crate::to_json(value))
    }

    /// The first of its 64 digits, for a name.
    pub fn short(self, digits: usize) -> String {
        self.to_string()[..digits].to_owned()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const_hex::encode(self.0).fmt(f)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = const_hex::FromHexError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        const_hex::decode_to_array(hex).map(Self)
    }
}
