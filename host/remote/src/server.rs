//! Listening, and stopping.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use acpkit_acp::AcpOptions;
use acpkit_core::net;
use acpkit_session::Host;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::AbortHandle;
use tokio::time::{interval, sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::Access;
use crate::accounts::Accounts;
use crate::metadata::Mount;
use crate::routes::Routes;

/// How long a stranger may take to become a user.
const HANDSHAKE: Duration = Duration::from_secs(10);
/// The least that hyper allows, and room for any request of ours.
const MAX_HEADERS: usize = 8 << 10;
/// Every client of a host that has stopped may arrive at once.
const BACKLOG: u32 = 4096;
/// How many connections may have yet to make their request.
const MAX_STRANGERS: usize = BACKLOG as usize;
const TOKENS_POLL: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How to serve. The limits on connections and sessions are for each user, so that none can crowd out another.
#[derive(Clone)]
pub struct ServerOptions {
    /// A name or an address.
    pub host: String,
    /// With 0, the system picks one.
    pub port: u16,
    /// Where the metadata is. The socket is under it.
    pub mount_path: String,
    /// The real path of the folder that workspaces must lie in.
    pub root: PathBuf,
    /// Where the tokens come from.
    pub access: Access,
    /// Without this, connections are not encrypted.
    pub tls: Option<Tls>,
    /// Open at once.
    pub max_connections: usize,
    /// Open at once.
    pub max_sessions: usize,
    /// The longest message from a client, in bytes.
    pub max_message: usize,
    /// How long running turns may take once the server is told to stop.
    pub drain: Duration,
    /// How to speak to each client.
    pub acp: AcpOptions,
}

/// A server's PEM files.
#[derive(Clone)]
pub struct Tls {
    /// Its certificate, and then any intermediate ones.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

/// A host on a port.
pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: Arc<Routes>,
    url: String,
}

impl Server {
    /// Starts to listen, or says why it cannot.
    pub async fn bind(host: Arc<Host>, options: ServerOptions) -> Result<Self, String> {
        let (mount, tls) = (Mount::new(&options.mount_path)?, options.tls.as_ref().map(Tls::acceptor).transpose()?);
        let (listener, mut address) = listen(&options.host, options.port).await.map_err(|error| {
            format!(
                "cannot listen on {}, port {}: {error}; choose another --host or --port",
                options.host, options.port
            )
        })?;
        let is_public = !address.ip().is_loopback();
        if is_public && tls.is_none() {
            tracing::warn!("without TLS, tokens and prompts cross the network unencrypted");
        }
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let url = format!("{}://{address}{}", if tls.is_some() { "wss" } else { "ws" }, mount.socket_path());
        let accounts = Accounts::new(host, options.clone(), address, is_public)?;
        Ok(Self { listener, tls, url, routes: Routes::new(mount, accounts, options).into() })
    }

    /// Where a client on this machine connects.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Serves until `stop` ends, and then until the running turns have ended or their time is up.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Routes { options, accounts, draining, connections, .. } = &*self.routes;
        tracing::info!(url = self.url, root = %options.root.display(), "listening");
        let drain = async {
            stop.await;
            tracing::info!(connections = connections.len(), "draining");
            draining.cancel();
            connections.close();
            let _ = timeout(options.drain, connections.wait()).await;
            accounts.oust_all();
            let _ = timeout(HANDSHAKE, connections.wait()).await;
        };
        tokio::select! {
            () = drain => {}
            () = self.accept() => {}
            () = follow_tokens(accounts) => {}
        }
    }

    async fn accept(&self) {
        let mut strangers = VecDeque::<AbortHandle>::new();
        loop {
            match self.listener.accept().await {
                Ok((stream, peer)) => {
                    strangers.retain(|stranger| !stranger.is_finished());
                    // The oldest gives way, since refusing the newest would let idle sockets shut every user out.
                    if strangers.len() == MAX_STRANGERS
                        && let Some(oldest) = strangers.pop_front()
                    {
                        oldest.abort();
                    }
                    let greeting = timeout(HANDSHAKE, greet(self.routes.clone(), self.tls.clone(), stream, peer));
                    strangers.push_back(tokio::spawn(greeting).abort_handle());
                }
                // Most likely there are no file descriptors left, and some will be freed.
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

async fn listen(host: &str, port: u16) -> std::io::Result<(TcpListener, SocketAddr)> {
    // A name that has both kinds of address is served on the one that every client has.
    let address = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await?.min_by_key(SocketAddr::is_ipv6);
    let address = address.ok_or(std::io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, address))
}

async fn follow_tokens(accounts: &Accounts) {
    let (mut ticks, mut reported) = (interval(TOKENS_POLL), None);
    loop {
        ticks.tick().await;
        let problem = accounts.refresh().err();
        if let Some(problem) = problem.as_ref().filter(|_| problem != reported) {
            tracing::error!("{problem}; the earlier tokens stay in force");
        }
        reported = problem;
    }
}

/// Answers a connection's one request, which may turn it into a WebSocket.
async fn greet(routes: Arc<Routes>, tls: Option<TlsAcceptor>, stream: TcpStream, peer: SocketAddr) {
    async fn answer(
        routes: Arc<Routes>,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        peer: SocketAddr,
    ) {
        let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(routes.answer(request, peer))));
        let connection =
            http1::Builder::new().max_buf_size(MAX_HEADERS).serve_connection(TokioIo::new(stream), service);
        let _ = connection.with_upgrades().await;
    }
    let _ = stream.set_nodelay(true);
    match tls {
        None => answer(routes, stream, peer).await,
        Some(tls) => match tls.accept(stream).await {
            Ok(stream) => answer(routes, stream, peer).await,
            Err(error) => tracing::debug!(%peer, %error, "the TLS handshake failed"),
        },
    }
}

impl Tls {
    fn acceptor(&self) -> Result<TlsAcceptor, String> {
        let unusable = |path: &PathBuf, what: &str, why: &dyn std::fmt::Display| {
            format!("cannot use {} as a {what} in PEM: {why}", path.display())
        };
        let read =
            |path, what| acpkit_core::text::read_file(path).map_err(|error| unusable(&path.into(), what, &error));
        let chain: Result<_, _> =
            CertificateDer::pem_slice_iter(read(&self.certificate, "certificate")?.as_bytes()).collect();
        let chain = chain.map_err(|error| unusable(&self.certificate, "certificate", &error))?;
        let key = PrivateKeyDer::from_pem_slice(read(&self.key, "private key")?.as_bytes())
            .map_err(|error| unusable(&self.key, "private key", &error))?;
        let config = rustls::ServerConfig::builder_with_provider(net::prepare_tls())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key));
        Ok(Arc::new(config.map_err(|error| unusable(&self.certificate, "certificate for that key", &error))?).into())
    }
}
