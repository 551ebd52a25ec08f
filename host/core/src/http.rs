//! A guest's HTTP request and its response.

use serde::{Deserialize, Serialize};

use crate::message::Media;

/// A request as the guest wrote it: unchecked, and with secrets named but not filled in.
#[derive(Clone, Debug, Serialize)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub secret_headers: Vec<SecretHeader>,
    pub body: Option<Media>,
}

/// A header that the host fills in: the prefix, then the secret's value.
#[derive(Clone, Debug, Serialize)]
pub struct SecretHeader {
    pub name: String,
    pub prefix: String,
    pub secret: String,
}

/// A value that the host adds to guests' requests, but only to these hosts.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BoundSecret {
    pub value: String,
    /// Each is `name` or `name:port`.
    pub hosts: Vec<String>,
}

/// A response with its whole body. An error status is a response too, not a failure.
#[derive(Debug, Serialize, Deserialize)]
pub struct HttpResponse {
    pub status: u16,
    /// Where redirects led.
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Media,
}

impl HttpResponse {
    /// The first with this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }
}

/// Whether `named`, which is `name` or `name:port`, stands for `host`, which is `name:port`.
/// A name without a port stands only for the usual port of the request's scheme.
pub fn names_host(named: &str, host: &str, default_port: bool) -> bool {
    let name = host.rsplit_once(':').map(|(name, _)| name);
    named.eq_ignore_ascii_case(host) || (default_port && name.is_some_and(|name| named.eq_ignore_ascii_case(name)))
}
