//! A server's routes, and the document in which it describes them.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) const HEALTH: &str = "/healthz";
/// Follows the mount path.
pub(crate) const SOCKET: &str = "/ws";

/// The path of the metadata, less any trailing slash, and so empty for the root.
#[derive(Clone)]
pub(crate) struct Mount(String);

/// What a client needs of the metadata.
#[derive(Default, Deserialize)]
pub(crate) struct Metadata {
    pub max_size: Option<usize>,
    pub remote_cwd: Option<String>,
}

impl Mount {
    pub(crate) fn new(given: &str) -> Result<Self, String> {
        let path = format!("/{}", given.trim().trim_matches('/'));
        let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~".contains(c))
// A client would resolve these before it sent the path.
&& path.split('/').all(|segment| !matches!(segment, "." | ".."));
        if given.trim().is_empty() || path == HEALTH || !is_plain {
            return Err(format!("the mount path must be a plain path such as /acp, and not {HEALTH}"));
        }
        Ok(Self(path.trim_end_matches('/').into()))
    }

    pub(crate) fn metadata_path(&self) -> &str {
        if self.0.is_empty() { "/" } else { &self.0 }
    }

    pub(crate) fn socket_path(&self) -> String {
        format!("{}{SOCKET}", self.0)
    }

    /// acpremote discards a document that lacks any of these.
    pub(crate) fn describe(&self, max_size: usize, folder: Option<&Path>) -> Value {
        json!({
            "transport_kind": "websocket",
            "transport_version": 1,
            "package_version": env!("CARGO_PKG_VERSION"),
            "auth_required": true,
            "supported_auth_modes": ["bearer"],
            "max_size": max_size,
            "max_queue": 16,
            "compression": null,
            "health_path": HEALTH,
            "metadata_path": self.metadata_path(),
            "websocket_path": self.socket_path(),
            "supported_agent_families": [],
            "remote_cwd": folder.map(Path::to_string_lossy),
        })
    }
}

/// Where a server that was given no token keeps the one that it made. Each address has its own, so that a mirror
/// gives a token only to the server that made it.
pub(crate) fn token_file(folder: &Path, address: SocketAddr) -> PathBuf {
    folder.join(format!("{}-{}", address.ip(), address.port()).replace(':', "_"))
}
