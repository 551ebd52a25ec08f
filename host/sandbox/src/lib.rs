//! Runs guests as WebAssembly components.
//!
//! A guest has no directory, environment, socket or key. All that it can do is call the imports in `wit/`, which
//! lead to a [`NodeContext`](acpkit_core::node::NodeContext), and WASI's clocks and random numbers, which do too.

mod allowance;
mod assets;
mod cache;
mod convert;
mod imports;
mod instance;
mod plugin;
mod ticker;
mod wasi;

pub use allowance::Allowance;
pub use assets::embed_asset;
pub use instance::Instance;
pub use plugin::{LoadError, Plugin, Sandbox, interfaces};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "agent",
        imports: { default: async | trappable },
        exports: { default: async },
    });

    pub(crate) use self::acpkit::agent::{files, http, log, model, session, state, toolbox, types};
    pub(crate) use self::exports::acpkit::agent::{factory, manifest, nodes, tools};
}
