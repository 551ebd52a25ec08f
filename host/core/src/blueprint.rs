//! A graph as a guest describes it, and what its nodes return. `wit/exports.wit` documents each field.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::message::Message;
use crate::tool::ToolSpec;
use crate::{Schema, is_default};

/// As an edge's source, the graph's entry.
pub const START: &str = "__start__";
/// As a target, ends that path through the graph.
pub const END: &str = "__end__";
/// The channel that every graph has, and that receives prompts.
pub const MESSAGES: &str = "messages";

/// A number by which a guest recognises one of its functions.
pub type Handler = u32;

/// All that a factory returns, before the host has checked it.
#[derive(Debug, Default, Serialize)]
pub struct Blueprint {
    /// The first is the agent's. A graph may refer only to later ones.
    pub graphs: Vec<Graph>,
    /// The guest's own.
    pub tools: Vec<Arc<ToolSpec>>,
    pub host_tools: Vec<String>,
    /// Tools that only a node which names them can use, such as a subagent's.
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

/// Makes the host ask before a tool runs, at every approval level.
#[derive(Debug, Serialize)]
pub struct ApprovalMark {
    pub tool: String,
    /// A template over the call's arguments.
    pub question: Option<String>,
}

/// A graph that the `task` tool can run on a conversation of its own.
#[derive(Debug, Serialize)]
pub struct Subagent {
    pub name: String,
    pub description: String,
    /// An index into [`Blueprint::graphs`].
    pub graph: usize,
}

/// Nodes that run in steps over shared channels. It has [`MESSAGES`] without declaring it.
#[derive(Debug, Default, Serialize)]
pub struct Graph {
    pub channels: Vec<ChannelSpec>,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub branches: Vec<Branch>,
    /// Can only lower the host's limit.
    pub step_limit: Option<u32>,
}

/// Declares one named part of a graph's state.
#[derive(Debug, Serialize)]
pub struct ChannelSpec {
    pub name: String,
    pub reducer: Reducer,
    /// None for the reducer's empty value.
    pub initial: Option<Value>,
    /// Whether each new prompt resets the channel.
    pub per_turn: bool,
}

/// How a channel combines its value with a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reducer {
    /// The write becomes the value. Two in one step are an error.
    Replace,
    /// Concatenates arrays or strings.
    Append,
    Add,
    /// Overlays the keys of objects.
    Merge,
    /// Holds messages instead of JSON.
    Messages,
    Guest(Handler),
}

/// A named action, which runs as a task in the step after something leads to it.
#[derive(Debug, Serialize)]
pub struct Node {
    pub name: String,
    pub action: Action,
    /// Where its `goto` may lead. Checked and drawn, not enforced.
    pub targets: Vec<String>,
    pub retry: Option<RetryPolicy>,
    /// For each attempt. Time spent waiting for the user does not count.
    pub timeout_ms: Option<u32>,
}

/// What a node does. All but `Guest` are carried out by the host.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Guest(Handler),
    Model(ModelNode),
    Tools(ToolsNode),
    /// Runs the graph at this index, over the channels that both declare.
    Subgraph(usize),
}

/// Calls a model over a channel's messages, and appends the reply.
#[derive(Debug, Serialize)]
pub struct ModelNode {
    pub channel: String,
    pub settings: ModelSettings,
    /// Channels whose values change the request, applied in order.
    pub overrides: Vec<String>,
    /// The channel that receives the reply that [`ModelSettings::output_schema`] describes.
    pub output: Option<String>,
}

/// Runs the calls in a channel's last message, and appends the results.
#[derive(Debug, Serialize)]
pub struct ToolsNode {
    pub channel: String,
    /// Those that may be called. None for all of the session's.
    pub tools: Option<Vec<String>>,
}

/// The agent's share of a model request, besides the messages.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ModelSettings {
    /// `provider:name`. None for the session's model.
    pub model: Option<String>,
    pub system: Option<String>,
    /// Those to offer. None for all of the session's.
    pub tools: Option<Vec<String>>,
    /// What the final reply must satisfy.
    pub output_schema: Option<Arc<Schema>>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    /// Whether the reply streams to the user.
    pub shown: bool,
}

/// How often, and how soon, a node that fails runs again.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RetryPolicy {
    /// The first included.
    pub attempts: u32,
    /// The first wait, which doubles each time.
    pub delay_ms: u32,
}

/// Runs `target` once all `sources` have run.
#[derive(Debug, Serialize)]
pub struct Edge {
    pub sources: Vec<String>,
    pub target: String,
}

/// A conditional edge. Its router sees the state with the source's writes applied.
#[derive(Debug, Serialize)]
pub struct Branch {
    pub source: String,
    pub router: Router,
    /// Where it may lead. Checked and drawn, not enforced.
    pub targets: Vec<String>,
}

/// Picks a branch's targets. `Calls` goes to `pending` if the channel's last message calls tools, else to `done`.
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
    /// Adds to the node's edges.
    pub goto: Vec<Target>,
}

/// A change that a node asks for. Other tasks see it in the next step.
#[derive(Clone, Debug)]
pub struct Write {
    pub channel: String,
    pub op: WriteOp,
}

/// `Value` and `Overwrite` are for channels of JSON, and the rest for channels of messages.
#[derive(Clone, Debug)]
pub enum WriteOp {
    /// Passes through the channel's reducer.
    Value(Value),
    /// Bypasses the reducer.
    Overwrite(Value),
    /// Appends a message, or replaces the one with its id.
    Put(Arc<Message>),
    /// Removes the message with this id.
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
    /// One with no input, so not a send.
    pub fn node(node: &str) -> Self {
        Self { node: node.into(), input: None }
    }
}
