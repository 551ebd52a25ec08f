//! Reaching a server.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use acpkit_acp::lines::MAX_LINE;
use acpkit_core::{net, text};
use reqwest::{Certificate, Client, Response, StatusCode, header};
use tokio::task::JoinHandle;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use url::Url;

use crate::metadata::{Metadata, SOCKET, token_file};
use crate::socket::{self, Link};

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_BODY: usize = 64 << 10;

/// The servers that a mirror may use, which all have the same sessions.
pub struct Remote {
    /// With the scheme of HTTP.
    addresses: Vec<Url>,
    /// Without one, a server on this machine is given the token that it made.
    pub token: Option<String>,
    /// Where servers on this machine keep those.
    pub local_tokens: Option<PathBuf>,
    /// The workspace on the server, in place of the editor's. It may be relative to the user's folder there.
    pub cwd: Option<String>,
    authorities: Vec<Certificate>,
}

pub(crate) struct Connection {
    pub link: Link,
    pub metadata: Metadata,
    /// Says why the socket closed.
    pub closed: JoinHandle<String>,
}

impl Remote {
    /// The addresses are tried in this order.
    pub fn new(addresses: &[String]) -> Result<Self, String> {
        let parse = |address: &String| {
            let url = address.strip_prefix("ws").and_then(|rest| Url::parse(&format!("http{rest}")).ok());
            url.filter(|url| {
                matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
            })
            .ok_or("an address must be ws://HOST:PORT/PATH or wss://HOST:PORT/PATH; give a token with --token-env")
        };
        let addresses = addresses.iter().map(parse).collect::<Result<_, _>>()?;
        Ok(Self { addresses, token: None, local_tokens: None, cwd: None, authorities: Vec::new() })
    }

    /// Trusts only these certificates, in place of the system's.
    pub fn trust(&mut self, pem: &str) -> Result<(), String> {
        self.authorities = Certificate::from_pem_bundle(pem.as_bytes()).map_err(|error| text::causes(&error))?;
        if self.authorities.is_empty() { Err("it holds no certificate in PEM".into()) } else { Ok(()) }
    }

    /// Connects to the first server that will have us.
    pub(crate) async fn connect(&self) -> Result<Connection, String> {
        let mut problems = Vec::new();
        for url in &self.addresses {
            match tokio::time::timeout(PATIENCE, self.connect_to(url))
                .await
                .unwrap_or_else(|_| Err("it did not answer".into()))
            {
                Ok(connection) => return Ok(connection),
                Err(why) => {
                    problems.push(format!("cannot connect to ws{}: {why}", &url[..url::Position::AfterPath][4..]))
                }
            }
        }
        Err(problems.join("; "))
    }

    async fn connect_to(&self, url: &Url) -> Result<Connection, String> {
        let (client, token) = self.prepare(url).map_err(|error| text::causes(&error))?;
        let get = |url: Url| token.iter().fold(client.get(url), |request, token| request.bearer_auth(token));
        let key = generate_key();
        let request = get(url.clone())
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, &key);
        let response = request.send().await.map_err(explain)?;
        let accept = response.headers().get(header::SEC_WEBSOCKET_ACCEPT);
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS if accept.is_some_and(|it| *it == derive_accept_key(key.as_bytes())) => {}
            StatusCode::UNAUTHORIZED if token.is_none() => {
                return Err("it needs a token; name one with --token-env".into());
            }
            StatusCode::UNAUTHORIZED => return Err("it refused the token".into()),
            StatusCode::OK | StatusCode::NOT_FOUND => {
                return Err(format!("there is no socket at that path; it is usually /acp{SOCKET}"));
            }
            status => {
                return Err(format!(
                    "{status}: {}",
                    text::one_line(&String::from_utf8_lossy(&body(response).await), 200)
                ));
            }
        }
        let stream = response.upgrade().await.map_err(|error| text::causes(&error))?;
        let (link, carry) = socket::open(stream, Role::Client, MAX_LINE);

        let mut described = url.clone();
        described.set_path(url.path().strip_suffix(SOCKET).unwrap_or(url.path()));
        let metadata = async { serde_json::from_slice(&body(get(described).send().await.ok()?).await).ok() };
        Ok(Connection { link, closed: tokio::spawn(carry), metadata: metadata.await.unwrap_or_default() })
    }

    fn prepare(&self, url: &Url) -> reqwest::Result<(Client, Option<String>)> {
        let (host, is_tls) = (url.host_str().unwrap_or_default(), url.scheme() == "https");
        let mut builder = net::client(is_tls);
        if !self.authorities.is_empty() {
            builder = builder.tls_certs_only(self.authorities.clone());
        }
        if !net::is_loopback(host) {
            if !is_tls {
                tracing::warn!("with ws://, the token and prompts cross the network unencrypted");
            }
            return Ok((builder.build()?, self.token.clone()));
        }
        let ip: IpAddr = host.trim_matches(['[', ']']).parse().unwrap_or(Ipv4Addr::LOCALHOST.into());
        let address = SocketAddr::new(ip, url.port_or_known_default().unwrap_or_default());
        let file =
            self.local_tokens.as_ref().filter(|_| self.token.is_none()).map(|folder| token_file(folder, address));
        Ok(match file.and_then(|file| text::read_file(&file).ok()) {
            // Someone else may be listening at the name's other address.
            Some(found) => (builder.no_proxy().resolve(host, address).build()?, Some(found)),
            None => (builder.no_proxy().build()?, self.token.clone()),
        })
    }
}

/// The usual mistakes with TLS can be told apart only by the libraries' words.
fn explain(error: reqwest::Error) -> String {
    const UNTRUSTED: &str = "its certificate is not from a trusted authority; name that with --ca-cert";
    const MEANINGS: [(&str, &str); 4] = [
        ("CaUsedAsEndEntity", "its certificate is marked as an authority's; the server needs one with CA:FALSE"),
        ("UnknownIssuer", UNTRUSTED),
        ("BadSignature", UNTRUSTED),
        ("invalid HTTP version", "it did not answer in HTTP; a server with TLS needs wss://"),
    ];
    let why = text::causes(&error.without_url());
    let meaning = MEANINGS.into_iter().find(|(sign, _)| why.contains(*sign));
    meaning.map_or(why, |(_, meaning)| meaning.to_owned())
}

/// The start of a response.
async fn body(response: Response) -> Vec<u8> {
    net::start_of_body(response, MAX_BODY).await
}
