//! Write an acpkit agent in Rust.
//!
//! ```
//! use acpkit_guest::prelude::*;
//!
//! /// Tells the weather in a city.
//! #[tool]
//! fn weather(city: String) -> Result<String> {
//!     Ok(format!("It is sunny in {city}."))
//! }
//!
//! fn agent() -> Agent {
//!     let assistant = Assistant::new("You report the weather.").tool(weather());
//!     Agent::new("weather", assistant).requests([Capability::Model])
//! }
//!
//! export!(agent());
//! ```
//!
//! The host runs the graph, and calls into the guest for one node or tool at a time, in an instance that lasts
//! one turn at most. So keep state in [`Channel`]s, never in statics. A node may run again after a crash or a
//! question; the calls that it has made already then return what they returned before.
#![warn(missing_docs)]

pub mod files;
pub mod http;
pub mod session;
pub mod toolbox;

mod agent;
mod assistant;
mod channel;
mod error;
mod graph;
mod kit;
mod message;
mod model;
#[doc(hidden)]
pub mod runtime;
mod tool;
mod update;

pub use acpkit_guest_macros::tool;
pub use {schemars, serde, serde_json};

pub use self::agent::{Agent, Toolkit};
pub use self::assistant::{Assistant, Bundle};
pub use self::bindings::acpkit::agent::types::{
    Capability, CardContent, CardKind, Choice, Command, ConfigOption, Context, Controls, Diff, FailureKind, Media,
    Message, Mode, OptionValue, Part, Role, ToolCall, ToolDefinition, ToolOutput,
};
pub use self::channel::{Channel, Declare, MESSAGES, Messages, PLAN, TODOS, prompt};
pub use self::error::{Error, Result};
pub use self::graph::{END, Graph, START};
pub use self::kit::{Equip, host_tools};
pub use self::model::{History, Model, Overrides};
pub use self::tool::{Json, Tool};
pub use self::update::{Route, Target, Update, send};

/// What nearly every agent needs.
pub mod prelude {
    pub use crate::session::Question;
    pub use crate::{
        Agent, Assistant, Bundle, Capability, CardKind, Channel, Command, ConfigOption, Context, END, Equip, Error,
        FailureKind, Graph, Json, MESSAGES, Message, Messages, Mode, Model, Overrides, Result, Route, START, Tool,
        Toolkit, Update, export, files, host_tools, http, prompt, send, session, tool, toolbox,
    };
}

#[doc(hidden)]
#[allow(unsafe_code, missing_docs, clippy::undocumented_unsafe_blocks, reason = "generated")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "agent",
        pub_export_macro: true,
        export_macro_name: "export_world",
        additional_derives: [PartialEq],
    });
}

/// Makes a component of some [`Agent`]s, or of a [`Toolkit`]. Of several agents, the last is the default.
#[macro_export]
macro_rules! export {
    ($($part:expr),+ $(,)?) => {
        const _: () = {
            struct Parts;
            impl $crate::runtime::Define for Parts {
                fn define() -> $crate::runtime::Definition {
                    $crate::runtime::Definition::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))$(.with($part))+
                }
            }
            #[cfg(target_family = "wasm")]
            type Exports = $crate::runtime::Runtime<Parts>;
            #[cfg(target_family = "wasm")]
            $crate::bindings::export_world!(Exports with_types_in $crate::bindings);
            const _: fn() -> $crate::runtime::Definition = <Parts as $crate::runtime::Define>::define;
        };
    };
}
