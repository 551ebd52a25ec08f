//! The one path that every effect takes: validate, decide, ask if needed, record the intent, run, record the result.
//!
//! [`Gate::perform`] is that path. A table and a [`Policy`] decide, and both are pure. A [`Scope`] numbers a task's
//! calls, so that a task that runs again is given its recorded results.

mod approval;
mod budget;
mod context;
mod gate;
mod grants;
mod model;
mod perform;
mod policy;
mod scope;
mod spans;
mod table;

pub use budget::{Budget, Budgets};
pub use gate::{Gate, GateConfig};
pub use grants::{ApprovalLevel, Grants, MODE_OPTION, Seat};
pub use model::{ModelCall, ModelChoice, no_model};
pub use perform::{Answering, Call, Visibility};
pub use policy::{Policy, PolicyFile, Subject};
pub use scope::{Scope, Slot};
pub use table::Ruling;
