//! What the host offers to a running node or tool.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use crate::blueprint::ModelSettings;
use crate::card::Card;
use crate::channel::Messages;
use crate::event::Json;
use crate::files::{FileOp, FileReply};
use crate::http::{HttpRequest, HttpResponse};
use crate::message::{Message, ToolCall};
use crate::plan::Plan;
use crate::question::Question;
use crate::tool::ToolSpec;
use crate::{Digest, Fault};

/// The host's side of a guest's imports. Every call but a read of the state is recorded, and when the task runs
/// again, returns what it returned before.
#[async_trait]
pub trait NodeContext: Send + Sync {
    /// A channel's JSON as the step began. A router also sees its source's writes.
    async fn read(&self, channel: &str) -> Result<Arc<Value>, Fault>;

    /// As [`read`](Self::read), for a channel of messages.
    fn messages(&self, channel: &str) -> Result<Arc<Messages>, Fault>;

    /// Calls a model and returns its reply, without running the tools that it calls.
    async fn complete(&self, history: History, settings: ModelSettings) -> Result<Arc<Message>, Fault>;

    /// Works on the workspace or a virtual folder, if the gate allows it.
    async fn file(&self, op: FileOp) -> Result<FileReply, Fault>;

    /// Follows redirects, each of which passes the gate as a request of its own.
    async fn http(&self, request: HttpRequest) -> Result<HttpResponse, Fault>;

    /// The session's tools, as a model would be offered them now.
    async fn tools(&self) -> Result<Vec<Arc<ToolSpec>>, Fault>;

    /// Runs the calls in parallel, and returns a tool message for each, in order.
    async fn call_tools(&self, calls: Vec<ToolCall>) -> Result<Messages, Fault>;

    /// The shape of the result depends on the operation.
    async fn session(&self, op: SessionOp) -> Result<Json, Fault>;

    /// Nanoseconds since 1970.
    fn now(&self) -> Result<u64, Fault>;

    /// The seed of this task's random numbers.
    fn seed(&self) -> Digest;
}

/// The conversation that a model is given.
pub enum History {
    /// That channel's messages, which need not enter the guest, and which the host may summarise.
    Channel(String),
    Messages(Messages),
}

/// A call that concerns only the session and its user. `wit/imports.wit` says what each returns.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionOp {
    Say(String),
    Think(String),
    /// The card's id is the guest's, or empty.
    Show(Card),
    Note {
        name: String,
        data: Value,
    },
    CurrentPlan,
    SetPlan(Option<Plan>),
    SetTitle(String),
    Ask(Question),
    OpenUrl {
        reason: String,
        url: String,
    },
    Interrupt(Question),
    Setting(String),
    Metadata(String),
    SetMetadata {
        key: String,
        value: Option<Value>,
    },
}
