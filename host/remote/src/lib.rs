//! The Agent Client Protocol over WebSocket, on the wire as acpremote has it: a [`Server`] for a host, and a
//! [`mirror()`] that puts any such server on stdio.

mod accounts;
mod dial;
mod metadata;
mod mirror;
mod routes;
mod server;
mod socket;
mod withhold;

pub use accounts::Access;
pub use dial::Remote;
pub use mirror::mirror;
pub use server::{Server, ServerOptions, Tls};
