//! Tools, as models and the gate see them.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::card::{CardContent, DisplayHints};
use crate::effect::Effect;
use crate::manifest::Capability;
use crate::message::Part;
use crate::node::NodeContext;
use crate::{Failure, Schema};

/// The name of the host's shell tool, whose output editors can show as a terminal.
pub const EXECUTE: &str = "execute";

/// What a model is told of a tool, and how its calls are shown.
#[derive(Debug, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Schema,
    pub display: DisplayHints,
}

impl ToolSpec {
    /// `schema` is the JSON Schema of the object of arguments. Nothing is checked here.
    pub fn new(name: &str, description: &str, schema: Value, display: DisplayHints) -> Arc<Self> {
        Arc::new(Self { name: name.into(), description: description.into(), schema: Schema::new(schema), display })
    }

    /// Says where a call's arguments depart from the schema.
    pub fn check_arguments(&self, arguments: &Value) -> Result<(), Failure> {
        self.schema.check(arguments).map_err(|failure| failure.within("invalid arguments"))
    }
}

/// The result of a tool that ran. Plain text converts into a successful one.
#[derive(Debug, Default)]
pub struct ToolOutput {
    /// What the model is told.
    pub parts: Vec<Part>,
    /// What the user is shown. When empty, they see the start of the text.
    pub content: Vec<CardContent>,
    /// The tool ran, and reports that it did not succeed.
    pub failed: bool,
}

impl<T: Into<String>> From<T> for ToolOutput {
    fn from(text: T) -> Self {
        Self { parts: vec![Part::Text(text.into())], ..Self::default() }
    }
}

/// A tool that runs in the host.
pub trait Tool: Send + Sync {
    /// Its name is what models call it by, and what policies match.
    fn spec(&self) -> &Arc<ToolSpec>;

    /// What an agent must have requested to be offered this tool.
    fn capability(&self) -> Option<Capability>;

    /// Checks the arguments and describes the call, without doing anything yet.
    /// Calls on `host` pass the gate as the tool's own.
    fn prepare(&self, arguments: &Value, host: Arc<dyn NodeContext>) -> Result<Box<dyn Effect>, Failure>;
}

/// Reads a tool's arguments into the type that it declares.
pub fn parse_arguments<T: DeserializeOwned>(arguments: &Value) -> Result<T, Failure> {
    T::deserialize(arguments).map_err(|error| Failure::invalid(format!("invalid arguments: {error}")))
}
