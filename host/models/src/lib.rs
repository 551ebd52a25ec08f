//! Model providers. [`Models`] turns a `provider:name` into a [`Model`], which streams a [`Reply`] to a [`Request`].
//!
//! Each request is built afresh from the stored history, for the model that is about to receive it.

mod codex;
mod credentials;
mod dialects;
mod error;
mod facts;
mod history;
mod model;
mod providers;
mod reply;
mod request;
mod script;

pub use credentials::Credentials;
pub use dialects::Dialect;
pub use error::{ModelError, ModelErrorKind};
pub use facts::Facts;
pub use history::{RefusedMedia, without_refused};
pub use model::Model;
pub use providers::{ModelConfig, Models, ProviderConfig};
pub use reply::{Finish, Reply};
pub use request::{Request, Thinking};
