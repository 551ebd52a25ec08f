use std::sync::Arc;

use acpkit_core::Failure;
use acpkit_core::effect::{Deferred, Effect, Nature, Need, Product};
use acpkit_core::manifest::Capability;
use acpkit_core::node::NodeContext;
use acpkit_core::tool::{Tool, ToolOutput, ToolSpec, parse_arguments};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A tool that runs in your program, for [`Runtime::tool`](crate::Runtime::tool).
///
/// It is offered to agents that request `external-tools`. Each call is checked against the schema, approved and
/// recorded like an MCP tool's, and is never repeated after a crash.
pub fn native_tool<A, R, F>(spec: Arc<ToolSpec>, call: impl Fn(A) -> F + Send + Sync + 'static) -> Arc<dyn Tool>
where
    A: DeserializeOwned + Send + 'static,
    R: Into<ToolOutput>,
    F: Future<Output = Result<R, Failure>> + Send + 'static,
{
    let (call, name) = (Arc::new(call), spec.name.clone());
    let prepare = move |arguments: &Value| {
        let (call, arguments) = (call.clone(), parse_arguments(arguments)?);
        let work = async move { Ok(Product::Output(call(arguments).await?.into())) };
        Ok(Deferred::boxed(vec![Need::External(name.clone())], Nature::Changes, work))
    };
    Arc::new(Native { spec, prepare })
}

struct Native<P> {
    spec: Arc<ToolSpec>,
    prepare: P,
}

impl<P: Fn(&Value) -> Result<Box<dyn Effect>, Failure> + Send + Sync> Tool for Native<P> {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    fn capability(&self) -> Option<Capability> {
        Some(Capability::ExternalTools)
    }

    fn prepare(&self, arguments: &Value, _: Arc<dyn NodeContext>) -> Result<Box<dyn Effect>, Failure> {
        self.spec.check_arguments(arguments)?;
        (self.prepare)(arguments)
    }
}
