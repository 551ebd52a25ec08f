use std::path::PathBuf;

use etcetera::BaseStrategy;

use crate::Error;

/// Where acpkit keeps its own files.
#[derive(Clone, Debug)]
pub struct Home {
    /// Holds `config.toml`, `policy.toml` and the stored keys.
    pub config: PathBuf,
    /// Holds the sessions, the signing key, `/scratch` and `/memories`.
    pub data: PathBuf,
    /// Holds what can be made again: compiled components, builds and toolchains.
    pub cache: PathBuf,
}

impl Home {
    /// `ACPKIT_HOME` if that is set, and otherwise the platform's usual folders.
    pub fn find() -> Result<Self, Error> {
        if let Some(home) = std::env::var_os("ACPKIT_HOME").filter(|home| !home.is_empty()) {
            return std::path::absolute(&home).map(Self::under).map_err(|error| Error::in_file(home.as_ref(), error));
        }
        let base = etcetera::choose_base_strategy()
            .map_err(|_| Error::Usage("there is no home folder; set ACPKIT_HOME".into()))?;
        let [config, data, cache] =
            [base.config_dir(), base.data_dir(), base.cache_dir()].map(|folder| folder.join("acpkit"));
        Ok(Self { config, data, cache })
    }

    /// Everything in one folder.
    pub fn under(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { config: folder.clone(), cache: folder.join("cache"), data: folder }
    }

    /// The user's settings.
    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// The policy that applies to every agent, if it exists.
    pub fn policy_file(&self) -> PathBuf {
        self.config.join("policy.toml")
    }

    /// What `acpkit login` writes.
    pub fn credentials_file(&self) -> PathBuf {
        self.config.join("credentials.json")
    }

    /// The default store.
    pub fn store_file(&self) -> PathBuf {
        self.data.join("sessions.db")
    }

    /// Where each server that was given no token keeps the one that it made.
    pub fn tokens_folder(&self) -> PathBuf {
        self.data.join("tokens")
    }

    /// The key that signs receipts.
    pub fn signing_key_file(&self) -> PathBuf {
        self.data.join("signing.key")
    }
}
