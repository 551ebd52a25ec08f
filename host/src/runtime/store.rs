//! From `--store` to a store.

use std::path::PathBuf;
use std::sync::Arc;

use acpkit_core::Secrets;
use acpkit_store::{Postgres, Sqlite, Store};
use url::Url;

use crate::{Error, Home, Options};

/// What `--store` names.
pub(super) enum StoreLocation {
    Memory,
    File(PathBuf),
    Postgres(String),
}

impl StoreLocation {
    pub(super) fn of(options: &Options, home: &Home) -> Result<Self, Error> {
        match options.store.as_deref() {
            None => Ok(Self::File(home.store_file())),
            Some("memory") => Ok(Self::Memory),
            Some(url) if Postgres::is_url(url) => Ok(Self::Postgres(url.into())),
            Some(url) if url.contains("://") => {
                Err(Error::Usage("--store takes `memory`, the path of a file or a postgres:// URL".into()))
            }
            Some(path) => {
                let names_folder = path.ends_with(std::path::is_separator);
                let path = std::path::absolute(path).map_err(|error| Error::in_file(path.as_ref(), error))?;
                Ok(Self::File(if names_folder || path.is_dir() { path.join("sessions.db") } else { path }))
            }
        }
    }

    /// Waits for neither disk nor network. PostgreSQL's passwords are added to `secrets`.
    pub(super) fn open(&self, password: Option<&str>, secrets: &Secrets) -> Result<Arc<dyn Store>, Error> {
        match self {
            Self::Memory => Ok(Arc::new(Sqlite::in_memory())),
            Self::File(path) => Ok(Arc::new(Sqlite::open(path))),
            Self::Postgres(url) => {
                let parsed = Url::parse(url).ok();
                for secret in password.into_iter().chain(parsed.as_ref().and_then(Url::password)) {
                    secrets.add(secret);
                }
                let store = Postgres::new(url, password).map_err(|error| Error::Usage(error.to_string()))?;
                Ok(Arc::new(store))
            }
        }
    }
}
