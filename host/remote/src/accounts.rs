//! Who may connect. A token is a user.
//!
//! Tokens are looked up by their hashes, so the time that a lookup takes says nothing of them.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use acpkit_core::{Digest, lock, private, random_id, text};
use acpkit_session::{Host, RemoteUser};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::ServerOptions;
use crate::metadata::token_file;

/// The shortest token that a server beyond loopback takes.
const MIN_PUBLIC: usize = 16;

/// Where a server's tokens come from.
#[derive(Clone)]
pub enum Access {
    /// It makes one, for the user who runs it, and keeps it in this folder while it runs.
    Generated(PathBuf),
    /// One user, who is known by this token's hash.
    Token(String),
    /// A file of `name = "token"` lines, which may change. Each user has a folder of that name in the root.
    File(PathBuf),
}

pub(crate) struct Account {
    pub host: Arc<Host>,
    pub folder: PathBuf,
    /// A permit for each further connection.
    pub connections: Arc<Semaphore>,
    /// Ends the user's connections.
    pub ousted: CancellationToken,
}

pub(crate) struct Accounts {
    host: Arc<Host>,
    options: ServerOptions,
    is_public: bool,
    by_token: Mutex<HashMap<Digest, Arc<Account>>>,
    /// Whether the file named nobody when it was last read.
    was_empty: AtomicBool,
    /// The file of a generated token.
    generated: Option<PathBuf>,
}

impl Accounts {
    /// `address` is where the server listens, as a client on its machine would name it.
    pub(crate) fn new(
        host: Arc<Host>,
        options: ServerOptions,
        address: SocketAddr,
        is_public: bool,
    ) -> Result<Self, String> {
        let mut accounts =
            Self { host, options, is_public, by_token: Mutex::default(), was_empty: false.into(), generated: None };
        let (name, token) = match &accounts.options.access {
            Access::File(_) => return accounts.refresh().map(|()| accounts),
            Access::Token(token) => (format!("token:{}", Digest::of(token).short(16)), token.clone()),
            Access::Generated(folder) => {
                let (token, file) = (random_id(), token_file(folder, address));
                private::replace(&file, token.as_bytes())
                    .map_err(|error| format!("cannot write {}: {error}", file.display()))?;
                tracing::info!(file = %file.display(), "made a token");
                accounts.generated = Some(file);
                (accounts.host.user().to_owned(), token)
            }
        };
        accounts.check(&token).map_err(|why| format!("the token {why}"))?;
        accounts.host.config.secrets.add(&token);
        let account = accounts.open(name, accounts.options.root.clone());
        lock(&accounts.by_token).insert(Digest::of(token), account);
        Ok(accounts)
    }

    pub(crate) fn find(&self, token: &[u8]) -> Option<Arc<Account>> {
        lock(&self.by_token).get(&Digest::of(token)).cloned()
    }

    pub(crate) fn oust_all(&self) {
        lock(&self.by_token).values().for_each(|account| account.ousted.cancel());
    }

    /// Reads the file of tokens, if there is one, and ousts whoever's is gone. An unusable file changes nothing.
    pub(crate) fn refresh(&self) -> Result<(), String> {
        let Access::File(path) = &self.options.access else { return Ok(()) };
        let now = self.read(path).map_err(|why| format!("cannot use {}: {why}", path.display()))?;
        // An editor empties a file before it writes it, so that counts only when it is seen twice.
        if !self.was_empty.swap(now.is_empty(), Relaxed) && now.is_empty() {
            return Ok(());
        }
        let mut known = lock(&self.by_token);
        for (digest, account) in std::mem::replace(&mut *known, now) {
            if known.get(&digest).is_none_or(|kept| !Arc::ptr_eq(kept, &account)) {
                tracing::info!(user = account.host.user(), "token removed");
                account.ousted.cancel();
            }
        }
        Ok(())
    }

    fn read(&self, path: &Path) -> Result<HashMap<Digest, Arc<Account>>, String> {
        let toml = text::read_file(path).map_err(|error| error.to_string())?;
        // The error's own words may quote a token.
        let tokens: BTreeMap<String, String> = toml::from_str(&toml).map_err(|error| {
            format!("line {} is not name = \"token\", with a name of its own", text::line_at(&toml, error.span()))
        })?;
        let mut accounts = HashMap::new();
        for (name, token) in tokens {
            // Some file systems would give `Ann` and `ann` one folder.
            if !text::is_identifier(&name, 64) || name != name.to_lowercase() || name == self.host.user() {
                return Err(format!(
                    "{} cannot be a user: use lower-case letters, digits, `-` and `_`, and not `{}`",
                    text::code(&name),
                    self.host.user()
                ));
            }
            self.check(&token).map_err(|why| format!("the token of `{name}` {why}"))?;
            let account = match self.find(token.as_bytes()).filter(|account| account.host.user() == name) {
                Some(account) => account,
                None => {
                    let folder = self.options.root.join(&name);
                    let real = private::create_folder(&folder).and_then(|()| folder.canonicalize());
                    self.open(name.clone(), real.map_err(|error| format!("cannot make {}: {error}", folder.display()))?)
                }
            };
            if let Some(other) = accounts.insert(Digest::of(token), account) {
                return Err(format!("`{name}` and `{}` have the same token", other.host.user()));
            }
        }
        Ok(accounts)
    }

    fn check(&self, token: &str) -> Result<(), String> {
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            Err("must be printable ASCII, without spaces".into())
        } else if self.is_public && token.len() < MIN_PUBLIC {
            Err(format!("needs at least {MIN_PUBLIC} characters on a server that listens beyond loopback"))
        } else {
            Ok(())
        }
    }

    fn open(&self, name: String, folder: PathBuf) -> Arc<Account> {
        let host =
            self.host.for_remote(RemoteUser { name, folder: folder.clone(), max_sessions: self.options.max_sessions });
        let connections = Semaphore::new(self.options.max_connections.min(Semaphore::MAX_PERMITS)).into();
        Arc::new(Account { host, folder, connections, ousted: CancellationToken::new() })
    }
}

impl Drop for Accounts {
    fn drop(&mut self) {
        self.generated.iter().for_each(|file| drop(std::fs::remove_file(file)));
    }
}
