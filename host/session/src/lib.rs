//! Sessions: their lifecycle, their controls and their turns.
//!
//! A [`Host`] serves one agent. It opens a [`Session`] for a [`Client`](acpkit_core::client::Client), and wires the
//! graph engine, the gate and the tools together for each turn.

mod agent;
mod commands;
mod controls;
mod direct;
mod error;
mod external;
mod folders;
mod host;
mod prompt;
mod replay;
mod rewind;
mod session;
mod turn;

pub use agent::{Agent, AgentSource};
pub use controls::THINKING_OPTION;
pub use error::SessionError;
pub use folders::Folders;
pub use host::{Host, HostConfig, Page, RemoteUser, Setup};
pub use replay::{Difference, Replayed};
pub use session::Session;
pub use turn::Outcome;

pub use acpkit_gate::MODE_OPTION;
pub use acpkit_store::{MODEL_OPTION, Summary};
pub use acpkit_tools::mcp::{McpServer, Transport};
