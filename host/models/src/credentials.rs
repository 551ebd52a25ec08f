//! What `acpkit login` stores. The file is read at each use, so a running host sees a new key at once.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use acpkit_core::http::BoundSecret;
use acpkit_core::{private, text};
use serde::{Deserialize, Serialize};

/// Providers' keys and agents' secrets, as `acpkit login` stores them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Credentials {
    /// By provider.
    pub keys: BTreeMap<String, String>,
    /// By the name that agents declare.
    pub secrets: BTreeMap<String, BoundSecret>,
}

impl Credentials {
    /// Empty if there is no such file.
    pub fn read(path: &Path) -> io::Result<Self> {
        let parsed = match text::read_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            // Serde's own message could quote a key.
            read => read.and_then(|json| {
                serde_json::from_str(&json).map_err(|error| {
                    io::Error::other(format!("line {} is not what `acpkit login` writes; delete it", error.line()))
                })
            }),
        };
        parsed.map_err(|error| io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display())))
    }

    /// Changes the file, one process at a time.
    pub fn update(path: &Path, change: impl FnOnce(&mut Self)) -> io::Result<()> {
        let _alone = private::open_locked(&path.with_extension("lock"))?;
        let mut credentials = Self::read(path)?;
        change(&mut credentials);
        private::replace(path, &serde_json::to_vec_pretty(&credentials)?)
    }

    /// Every key and secret, without its name.
    pub fn values(&self) -> impl Iterator<Item = &String> {
        self.keys.values().chain(self.secrets.values().map(|secret| &secret.value))
    }
}
