//! A graph as a guest describes it, and what its nodes return. `wit/exports.wit` documents each field.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::message::Message;
use crate::tool::ToolSpec;
use crate::{Schema, is_default};

pub const START: &str = "__start__";
pub const END: &str = "__end__";
/// The channel that every graph has, and that receives prompts.
pub const MESSAGES: &str = "messages";

/// A number by which a guest recognises one of its functions.
pub type Handler = u32;

#[derive(Debug, Default, Serialize)]
pub struct Blueprint {
    pub graphs: Vec<Graph>,
    pub tools: Vec<Arc<ToolSpec>>,
    pub host_tools: Vec<String>,
    pub private_tools: Vec<String>,
    pub approvals: Vec<ApprovalMark>,
    pub subagents: Vec<Subagent>,
}

impl Blueprint {
    /// One that has tools, and a graph that does nothing.
    pub fn of_tools(tools: Vec<Arc<ToolSpec>>) -> Self {
        let edges = vec![Edge { sources: vec![START.into()], target: END.into() }];
        Self { graphs: vec![Graph { edges, ..Graph::default() }], tools, ..Self::default() }
    }
}

#[derive(Debug, Serialize)]
pub struct ApprovalMark {
    pub tool: String,
    pub question: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Subagent {
    pub name: String,
    pub description: String,
    pub graph: usize,
}

#[derive(Debug, Default, Serialize)]
pub struct Graph {
    pub channels: Vec<ChannelSpec>,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub branches: Vec<Branch>,
    pub step_limit: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct ChannelSpec {
    pub name: String,
    pub reducer: Reducer,
    pub initial: Option<Value>,
    pub per_turn: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reducer {
    Replace,
    Append,
    Add,
    Merge,
    Messages,
    Guest(Handler),
}

#[derive(Debug, Serialize)]
pub struct Node {
    pub name: String,
    pub action: Action,
    pub targets: Vec<String>,
    pub retry: Option<RetryPolicy>,
    pub timeout_ms: Option<u32>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Guest(Handler),
    Model(ModelNode),
    Tools(ToolsNode),
    Subgraph(usize),
}

#[derive(Debug, Serialize)]
pub struct ModelNode {
    pub channel: String,
    pub settings: ModelSettings,
    pub overrides: Vec<String>,
    pub output: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct ToolsNode {
    pub channel: String,
    pub tools: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ModelSettings {
    pub model: Option<String>,
    pub system: Option<String>,
    pub tools: Option<Vec<String>>,
    pub output_schema: Option<Arc<Schema>>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    pub shown: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct RetryPolicy {
    pub attempts: u32,
    pub delay_ms: u32,
}

#[derive(Debug, Serialize)]
pub struct Edge {
    pub sources: Vec<String>,
    pub target: String,
}

#[derive(Debug, Serialize)]
pub struct Branch {
    pub source: String,
    pub router: Router,
    pub targets: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Router {
    Guest(Handler),
    Calls { channel: String, pending: String, done: String },
}

/// What a node or a router returns.
#[derive(Debug, Default)]
pub struct Outcome {
    pub writes: Vec<Write>,
    pub goto: Vec<Target>,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub channel: String,
    pub op: WriteOp,
}

#[derive(Clone, Debug)]
pub enum WriteOp {
    Value(Value),
    Overwrite(Value),
    Put(Arc<Message>),
    Remove(String),
    Clear,
}

/// A node to run in the next step. With an input it is a send: a task of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub node: String,
    /// JSON text, which the host passes on as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub input: Option<String>,
}

impl Target {
    pub fn node(node: &str) -> Self {
        Self { node: node.into(), input: None }
    }
}
