//! What a server says to each HTTP request.

use std::net::SocketAddr;
use std::sync::Arc;

use acpkit_acp::lines::Line;
use acpkit_acp::{Drain, serve_lines};
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, StatusCode};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::sync::{CancellationToken, PollSender};
use tokio_util::task::TaskTracker;

use crate::ServerOptions;
use crate::accounts::{Account, Accounts};
use crate::metadata::{HEALTH, Mount};
use crate::socket::{self, Link};

type Request = hyper::Request<Incoming>;
type Response = hyper::Response<String>;

pub(crate) struct Routes {
    mount: Mount,
    pub accounts: Accounts,
    pub options: ServerOptions,
    pub draining: CancellationToken,
    pub connections: TaskTracker,
}

impl Routes {
    pub(crate) fn new(mount: Mount, accounts: Accounts, options: ServerOptions) -> Self {
        Self { mount, accounts, options, draining: CancellationToken::new(), connections: TaskTracker::new() }
    }

    pub(crate) fn answer(self: &Arc<Self>, request: Request, peer: SocketAddr) -> Response {
        let refuse = |status: StatusCode, why: &str| {
            tracing::warn!(%peer, status = status.as_u16(), why, "refused");
            plain(status, why)
        };
        let token = request.headers().get(header::AUTHORIZATION).and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
        let account = token.and_then(|token| self.accounts.find(token));
        match request.uri().path() {
            // Only browsers send this, and any page that the user visits could be behind it.
            _ if request.headers().contains_key(header::ORIGIN) => {
                refuse(StatusCode::FORBIDDEN, "browsers may not connect")
            }
            _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
                with(plain(StatusCode::METHOD_NOT_ALLOWED, "method not allowed"), header::ALLOW, "GET, HEAD")
            }
            _ if self.draining.is_cancelled() => plain(StatusCode::SERVICE_UNAVAILABLE, "the server is shutting down"),
            HEALTH => plain(StatusCode::OK, "ok"),
            path if path == self.mount.metadata_path() => {
                let document = self.mount.describe(self.options.max_message, account.as_ref().map(|it| &*it.folder));
                with(plain(StatusCode::OK, &document.to_string()), header::CONTENT_TYPE, "application/json")
            }
            path if path == self.mount.socket_path() => match account {
                Some(account) => {
                    self.upgrade(request, account, peer).unwrap_or_else(|(status, why)| refuse(status, &why))
                }
                None => with(
                    refuse(StatusCode::UNAUTHORIZED, "the token is missing or wrong"),
                    header::WWW_AUTHENTICATE,
                    r#"Bearer realm="acpremote""#,
                ),
            },
            _ => plain(StatusCode::NOT_FOUND, "not found"),
        }
    }

    fn upgrade(
        self: &Arc<Self>,
        request: Request,
        account: Arc<Account>,
        peer: SocketAddr,
    ) -> Result<Response, (StatusCode, String)> {
        let response = create_response_with_body(&request, String::new)
            .map_err(|error| (StatusCode::BAD_REQUEST, format!("this route takes a WebSocket: {error}")))?;
        let permit = account.connections.clone().try_acquire_owned().map_err(|_| {
            let most = self.options.max_connections;
            (StatusCode::SERVICE_UNAVAILABLE, format!("you have {most} connections, the most that this server allows"))
        })?;
        let (routes, upgrade) = (self.clone(), hyper::upgrade::on(request));
        self.connections.spawn(async move {
            routes.converse(upgrade, &account, peer).await;
            drop(permit);
        });
        Ok(response)
    }

    async fn converse(&self, upgrade: OnUpgrade, account: &Account, peer: SocketAddr) {
        let Ok(stream) = upgrade.await else { return };
        let user = account.host.user();
        tracing::info!(%peer, user, "connected");
        let (Link { mut incoming, outgoing }, carry) =
            socket::open(TokioIo::new(stream), Role::Server, self.options.max_message);
        let incoming = futures::stream::poll_fn(move |context| {
            incoming.poll_recv(context).map(|message| Some(Ok(Line::of(message?.into()))))
        });
        let drain = Drain { begun: self.draining.clone(), overdue: account.ousted.clone() };
        let served =
            serve_lines(account.host.clone(), self.options.acp.clone(), incoming, PollSender::new(outgoing), drain);
        let (why, _) = tokio::join!(carry, served);
        tracing::info!(%peer, user, why, "disconnected");
    }
}

fn plain(status: StatusCode, text: &str) -> Response {
    let mut response = Response::new(format!("{text}\n"));
    *response.status_mut() = status;
    with(with(response, header::CONNECTION, "close"), header::CONTENT_TYPE, "text/plain; charset=utf-8")
}

fn with(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}
