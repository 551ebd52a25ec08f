//! Signed receipts. Each signs the hash of a turn's last event, and so, through the chain, all before it.

use std::io::{self, Read, Write};
use std::path::Path;

use acpkit_core::event::Event;
use acpkit_core::{Digest, private};
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};

use crate::{Archive, StoreError};

/// Keeps a receipt from being taken for a signature over anything else.
const DOMAIN: &[u8] = b"acpkit receipt 1\n";

/// The Ed25519 key with which a host signs the end of each turn.
pub struct Signer(SigningKey);

/// What a log's receipts vouch for.
#[derive(Debug)]
pub struct Verified {
    pub events: u64,
    pub turns: u64,
    /// Events after the last receipt. They are chained, but anyone could have written them.
    pub unsigned: u64,
    /// The hash that the last receipt signs. Kept elsewhere, it shows if final turns are later dropped.
    pub head: Digest,
}

impl Signer {
    /// A key that ends with the process.
    pub fn random() -> Self {
        Self(SigningKey::from_bytes(&rand::random()))
    }

    /// The key in a file, which is created if there is none.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (mut file, mut hex) = (private::open_locked(path)?, String::new());
        if file.read_to_string(&mut hex)? == 0 {
            hex = const_hex::encode(Self::random().0.as_bytes());
            writeln!(file, "{hex}")?;
            file.sync_all()?;
        }
        let secret = const_hex::decode_to_array(hex.trim()).map_err(|_| io::Error::other("it does not hold a key"))?;
        Ok(Self(SigningKey::from_bytes(&secret)))
    }

    /// In hexadecimal.
    pub fn public_key(&self) -> String {
        const_hex::encode(self.0.verifying_key())
    }

    pub(crate) fn receipt(&self, head: Digest) -> Event {
        let signature = self.0.sign(&[DOMAIN, &head.0].concat());
        Event::Receipt { key: self.public_key(), signature: const_hex::encode(signature.to_bytes()) }
    }
}

fn is_valid(key: &str, signature: &str, head: Digest) -> bool {
    let key = const_hex::decode_to_array(key).ok().and_then(|key| VerifyingKey::from_bytes(&key).ok());
    let signature = const_hex::decode_to_array(signature).ok().map(|bytes| Signature::from_bytes(&bytes));
    key.zip(signature)
        .is_some_and(|(key, signature)| key.verify_strict(&[DOMAIN, &head.0].concat(), &signature).is_ok())
}

impl Archive {
    /// Checks the chain, and that every turn ends with a receipt from one of the `trusted` public keys.
    pub fn verify(&self, trusted: &[String]) -> Result<Verified, StoreError> {
        let records = self.records()?;
        let (mut signed, mut turns) = (0, 0);
        for (record, next) in records.iter().zip(records.iter().skip(1).map(Some).chain([None])) {
            let (Event::TurnEnded { .. }, seq) = (&record.event, record.seq) else { continue };
            let problem = match next.map(|next| &next.event) {
                Some(Event::Receipt { key, signature })
                    if !is_valid(key, signature, self.hash(seq).unwrap_or_default()) =>
                {
                    format!(
                        "the receipt at event {} does not match: one of events {signed} to {} was changed",
                        seq + 1,
                        seq + 1
                    )
                }
                Some(Event::Receipt { key, .. }) if !trusted.contains(key) => {
                    format!(
                        "the receipt at event {} is signed by another key, {key}; if you trust that key, name it with --key",
                        seq + 1
                    )
                }
                Some(Event::Receipt { .. }) => {
                    (signed, turns) = (seq + 2, turns + 1);
                    continue;
                }
                _ => format!("event {} was dropped: it should be the receipt for a turn", seq + 1),
            };
            return Err(StoreError::Damaged(problem));
        }
        let head = signed.checked_sub(2).and_then(|seq| self.hash(seq));
        let head = head.ok_or_else(|| StoreError::Damaged("no turn has ended, so nothing is signed".into()))?;
        let events = records.len() as u64;
        Ok(Verified { events, turns, unsigned: events - signed, head })
    }
}
