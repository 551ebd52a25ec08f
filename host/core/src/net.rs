//! What every network connection shares.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::redirect::Policy;
use rustls::crypto::CryptoProvider;

/// What we call ourselves over HTTP.
pub const USER_AGENT: &str = concat!("acpkit/", env!("CARGO_PKG_VERSION"));

/// Picks the cryptography for the whole process. Whatever uses `rustls` calls this first.
pub fn prepare_tls() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "the alternative adds minutes to a first build")]
    let provider = rustls::crypto::ring::default_provider();
    // Fails only if a provider is installed already, which is as good.
    let _ = provider.clone().install_default();
    provider.into()
}

/// Whether a host's name or address, as a URL spells it, is this machine's.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// A client that follows no redirects. Loading the system's roots takes tens of milliseconds, so only `tls` does.
pub fn client(tls: bool) -> reqwest::ClientBuilder {
    prepare_tls();
    let builder = reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(Duration::from_secs(20))
        .redirect(Policy::none());
    if tls { builder } else { builder.tls_certs_only([]) }
}

/// As much of a body as arrives, until there are `enough` bytes.
pub async fn start_of_body(mut response: reqwest::Response, enough: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < enough
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend(chunk);
    }
    body
}
