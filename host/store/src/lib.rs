//! A session is an append-only log of events. [`Log`] writes one, [`State`] is what its events add up to, and a
//! [`Store`] keeps it.

mod archive;
mod journal;
mod log;
mod postgres;
mod receipt;
mod record;
mod sql;
mod sqlite;
mod state;
mod store;

pub use archive::Archive;
pub use journal::{Call, Journal};
pub use log::{Hold, Log};
pub use postgres::Postgres;
pub use receipt::{Signer, Verified};
pub use record::{Record, survivors};
pub use sqlite::Sqlite;
pub use state::{APPROVALS_OPTION, Build, MODEL_OPTION, OpenQuestion, Run, State, Totals};
pub use store::{Batch, Claim, Durability, Query, Store, StoreError, Summary};
