//! Runs AI agents as sandboxed WebAssembly components, and serves them over the Agent Client Protocol.
//!
//! This is the library behind the `acpkit` program. To serve an agent on stdio:
//!
//! ```no_run
//! # async fn example() -> Result<(), acpkit_host::Error> {
//! acpkit_host::run_target("coder", acpkit_host::Options::default()).await
//! # }
//! ```
//!
//! For more control, make a [`Runtime`], give it [native tools](native_tool) or a [`Store`](store::Store), and have
//! it load a target or take your own [`AgentSource`]. The [`Host`] that results can be [served](serve) on any
//! transport, or driven directly through its [`Session`]s with a [`Client`](core::client::Client) of your own.
#![warn(missing_docs)]

pub mod build;

mod carried;
mod config;
mod error;
mod home;
mod launch;
mod mcp;
mod native;
mod oci;
mod options;
mod runtime;
mod server;
mod target;

pub use acpkit_acp::{AcpOptions, serve, serve_stdio, stdio};
pub use acpkit_gate::{ApprovalLevel, Policy, Subject};
pub use acpkit_models::{Credentials, Models};
pub use acpkit_remote::Server;
pub use acpkit_session::{
    Agent, AgentSource, Difference, Host, McpServer, Outcome, Page, RemoteUser, Replayed, Session, SessionError, Setup,
    Transport,
};
pub use async_trait::async_trait;
pub use {acpkit_core as core, acpkit_store as store};

pub use self::error::Error;
pub use self::home::Home;
pub use self::launch::{launch_command, launch_target};
pub use self::mcp::serve_mcp;
pub use self::native::native_tool;
pub use self::oci::{Pulled, Registries};
pub use self::options::Options;
pub use self::runtime::Runtime;
pub use self::server::{MirrorOptions, ServeOptions, mirror_stdio};
pub use self::target::is_source;

/// Loads a target, and serves it on stdio until the client goes.
pub async fn run_target(target: &str, options: Options) -> Result<(), Error> {
    let host = Runtime::new(options)?.host_target(target).await?;
    serve_stdio(host, AcpOptions::default())
        .await
        .map_err(|error| Error::Failed(format!("the connection failed: {error}")))
}
