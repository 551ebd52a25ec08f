//! From flags to a server or a mirror.

use std::path::PathBuf;
use std::time::Duration;

use acpkit_core::files::is_wide;
use acpkit_core::text;
use acpkit_remote::{Access, Remote, Server, ServerOptions, Tls};

use crate::options::{absolute, as_args};
use crate::{AcpOptions, Error, Home, Runtime};

#[doc = concat!("How to serve an agent over WebSocket. These are the flags of `acpkit serve`.")]
#[derive(Clone, Debug, clap::Parser)]
#[non_exhaustive]
pub struct ServeOptions {
    /// The name or address to listen on.
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,

    /// The port, or 0 for any that is free.
    #[arg(long, default_value_t = 8080)]
    pub port: u16,

    /// The path of the metadata. The socket is at /ws under it.
    #[arg(long, value_name = "PATH", default_value = "/acp")]
    pub mount_path: String,

    /// The folder that workspaces must lie in.
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub root: PathBuf,

    /// The variable that holds the one user's token. With no token, the server makes one that the local mirror finds.
    #[arg(long, value_name = "VAR", conflicts_with = "tokens")]
    pub token_env: Option<String>,

    /// A file of name = "token" lines. Each user works in the folder of that name in the root.
    #[arg(long, value_name = "FILE")]
    pub tokens: Option<PathBuf>,

    /// The certificate chain for TLS, in PEM.
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// Its private key, in PEM.
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// The connections that each user may have at once.
    #[arg(long, value_name = "N", default_value_t = 2_000, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_connections: u32,

    /// The sessions that each user may have open at once.
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_sessions: u32,

    /// The size of a message from a client.
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..=64))]
    pub max_message_mib: u32,

    /// How long running turns may take after SIGTERM.
    #[arg(long, value_name = "N", default_value_t = 30)]
    pub drain_seconds: u32,
}

impl Default for ServeOptions {
    fn default() -> Self {
        clap::Parser::parse_from([""])
    }
}

#[doc = concat!("Which remote agent to mirror. These are the flags of `acpkit run --addr`.")]
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct MirrorOptions {
    /// A remote agent's ws:// or wss:// address, in place of a target. Repeat it for hosts that share a store.
    #[arg(long = "addr", value_name = "URL")]
    pub addresses: Vec<String>,

    /// The variable that holds its token. A server on this machine that made its own needs none.
    #[arg(long, value_name = "VAR", requires = "addresses")]
    pub token_env: Option<String>,

    /// Certificates to trust in place of the system's, in PEM.
    #[arg(long, value_name = "FILE", requires = "addresses")]
    pub ca_cert: Option<PathBuf>,

    /// The workspace on the server, absolute or relative to your folder there.
    #[arg(long, value_name = "DIR", requires = "addresses")]
    pub remote_cwd: Option<String>,
}

impl MirrorOptions {
    /// Checks these options, and gives the arguments with which `acpkit` takes them in any folder.
    pub fn run_args(&self) -> Result<Vec<String>, Error> {
        self.remote()?;
        let single = [
            ("--token-env", self.token_env.clone()),
            ("--ca-cert", self.ca_cert.as_ref().map(absolute)),
            ("--remote-cwd", self.remote_cwd.clone()),
        ];
        let flags = self.addresses.iter().map(|address| ("--addr", Some(address.clone()))).chain(single);
        Ok(std::iter::once("run".to_owned()).chain(as_args(flags)).collect())
    }

    /// The servers, and whom to trust for them.
    fn remote(&self) -> Result<Remote, Error> {
        let mut remote = Remote::new(&self.addresses).map_err(Error::Usage)?;
        if let Some(path) = &self.ca_cert {
            let pem = text::read_file(path).map_err(|error| Error::in_file(path, error))?;
            remote.trust(&pem).map_err(|why| Error::in_file(path, why))?;
        }
        Ok(remote)
    }
}

impl Runtime {
    /// Loads a target, and starts to listen for its clients.
    pub async fn listen(mut self, target: &str, given: ServeOptions, acp: AcpOptions) -> Result<Server, Error> {
        let root = given.root.canonicalize().map_err(|error| Error::in_file(&given.root, error))?;
        if !root.is_dir() {
            return Err(Error::in_file(&root, "it is not a directory"));
        }
        let access = match (&given.token_env, &given.tokens) {
            (Some(_), _) if is_wide(&root) && given.root.is_relative() => {
                let why = "it is the home folder or above; choose a --root, or give this one's absolute path";
                return Err(Error::in_file(&root, why));
            }
            (Some(name), _) => Access::Token(token(name, self.variable(name).cloned())?),
            (None, Some(file)) => match self.shell().exposes(&root.join("user")) {
                Some(folder) => {
                    let why = format!(
                        "every user's commands can read {}; choose a --root elsewhere, such as in /srv",
                        folder.display()
                    );
                    return Err(Error::in_file(&root, why));
                }
                None => Access::File(file.clone()),
            },
            (None, None) => Access::Generated(self.home().tokens_folder()),
        };
        self.private_variables.extend(given.token_env);
        self.private_files.extend(given.tokens.into_iter().chain(given.tls_key.clone()));
        let options = ServerOptions {
            host: given.host,
            port: given.port,
            mount_path: given.mount_path,
            root,
            access,
            tls: given.tls_cert.zip(given.tls_key).map(|(certificate, key)| Tls { certificate, key }),
            max_connections: given.max_connections as usize,
            max_sessions: given.max_sessions as usize,
            max_message: (given.max_message_mib as usize) << 20,
            drain: Duration::from_secs(given.drain_seconds.into()),
            acp,
        };
        Server::bind(self.host_target(target).await?, options).await.map_err(Error::Usage)
    }
}

/// Serves a remote agent on stdio, until the editor goes.
pub async fn mirror_stdio(options: MirrorOptions) -> Result<(), Error> {
    let mut remote = options.remote()?;
    remote.token = options.token_env.map(|name| token(&name, std::env::var(&name).ok())).transpose()?;
    (remote.local_tokens, remote.cwd) = (Home::find().ok().map(|home| home.tokens_folder()), options.remote_cwd);
    let (reader, writer) = acpkit_acp::stdio();
    acpkit_remote::mirror(remote, reader, writer).await.map_err(Error::Failed)
}

fn token(variable: &str, value: Option<String>) -> Result<String, Error> {
    let token = value.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    token.ok_or_else(|| {
        Error::Usage(format!(
            "--token-env names {}, which is unset or empty; put the token in it",
            text::code(variable)
        ))
    })
}
