//! Serves a host's sessions over version 1 of the Agent Client Protocol.
//!
//! The `agent-client-protocol` crate routes requests and replies. Its queues are unbounded, so session updates,
//! which are nearly all of the traffic, go straight to an outbox that makes their producers wait.

pub mod lines;

mod client;
mod connection;
mod markdown;
mod outbox;
mod requests;
mod stdio;
mod wire;

use std::path::PathBuf;

pub use connection::{Drain, serve, serve_lines};
pub use markdown::defuse;
pub use stdio::{serve_stdio, stdio};
pub use wire::media_block;

/// How to speak to a client.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AcpOptions {
    /// Whether `session/load` shows the conversation again.
    pub replay: bool,
    /// Send `plan_update` and `plan_removed` to clients that offer them, in place of whole plans.
    pub plan_updates: bool,
    /// The `acpkit` program, if the editor may run it to log in.
    pub login_program: Option<PathBuf>,
}

impl Default for AcpOptions {
    fn default() -> Self {
        Self { replay: true, plan_updates: false, login_program: None }
    }
}
