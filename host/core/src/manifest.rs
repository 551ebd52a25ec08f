//! What a component says of itself, and what it is told of a session.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Digest;

/// What a component is and asks for, read once when it is loaded.
#[derive(Clone, Debug, Serialize)]
pub struct Manifest {
    /// As claimed. The host identifies a component by where it was loaded from.
    pub name: String,
    pub version: String,
    pub capabilities: Vec<Capability>,
    /// Values that the guest can read.
    pub settings: Vec<Setting>,
    /// Values that the host adds to HTTP requests, and the guest never sees.
    pub secrets: Vec<Setting>,
    /// The last is the default. Empty for a tool provider.
    pub agents: Vec<AgentInfo>,
}

/// Something that a component must request before the host will do it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    Model,
    Read,
    Write,
    Shell,
    /// `name` or `name:port`.
    Http(String),
    /// GET requests to any public host.
    Browse,
    OpenUrl,
    /// The tools of MCP servers and of an embedding program.
    ExternalTools,
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Capability::Model => "model",
            Capability::Read => "read",
            Capability::Write => "write",
            Capability::Shell => "shell",
            Capability::Http(host) => return write!(f, "http({host})"),
            Capability::Browse => "browse",
            Capability::OpenUrl => "open-url",
            Capability::ExternalTools => "external-tools",
        })
    }
}

/// Declares a value that the user supplies.
#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    pub name: String,
    pub description: String,
    pub required: bool,
}

/// What is known of an agent without running its factory.
#[derive(Clone, Debug, Default, Serialize)]
pub struct AgentInfo {
    pub name: String,
    pub description: String,
    pub controls: Controls,
    /// Whether the guest replaces `controls` for each session.
    pub computes_controls: bool,
    pub accepts: PromptKinds,
    /// Files, such as `AGENTS.md`, that join the system prompt where they exist.
    pub memory_files: Vec<String>,
    /// Folders that hold skills, each in `<name>/SKILL.md`.
    pub skill_folders: Vec<String>,
}

/// What a prompt may hold besides text and links.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct PromptKinds {
    pub image: bool,
    pub audio: bool,
    pub embedded_context: bool,
}

/// What an agent lets the user change or invoke.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Controls {
    /// The first is the default.
    pub modes: Vec<Mode>,
    /// Each id is `provider:name`. The first is the default.
    pub models: Vec<Choice>,
    pub options: Vec<ConfigOption>,
    pub commands: Vec<Command>,
}

/// One entry of a selector, or the label of an option.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Choice {
    pub id: String,
    pub name: String,
    pub description: Option<String>,
}

impl Choice {
    /// `id` is what a session stores, and `name` what the user sees.
    pub fn new(id: &str, name: &str, description: Option<&str>) -> Self {
        Self { id: id.into(), name: name.into(), description: description.map(Into::into) }
    }
}

/// A way of working that the user can switch to, even within a turn.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mode {
    pub choice: Choice,
    /// Requested capabilities that the host denies in this mode.
    pub withholds: Vec<Capability>,
}

/// A selector or a switch in the editor.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ConfigOption {
    pub label: Choice,
    pub value: OptionValue,
    /// Empty for a toggle.
    pub choices: Vec<Choice>,
}

impl ConfigOption {
    /// Whether `value` is one of a selector's choices, or a boolean for a switch.
    pub fn accepts(&self, value: &OptionValue) -> bool {
        match value {
            OptionValue::Select(id) => self.choices.iter().any(|choice| choice.id == *id),
            OptionValue::Toggle(_) => matches!(self.value, OptionValue::Toggle(_)),
        }
    }
}

/// The id of a selector's choice, or the position of a switch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OptionValue {
    Select(String),
    Toggle(bool),
}

impl OptionValue {
    /// The choice's id. None for a toggle.
    pub fn selected(&self) -> Option<&str> {
        match self {
            OptionValue::Select(id) => Some(id),
            OptionValue::Toggle(_) => None,
        }
    }
}

/// A slash command. For an agent's own, `/name text` runs the node `/name` with the text as its input.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Command {
    /// Without the slash.
    pub name: String,
    pub description: String,
    /// What to type after the name.
    pub hint: Option<String>,
}

/// What a factory knows of its session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Context {
    /// The agent's name within its component.
    pub agent: String,
    pub cwd: PathBuf,
    pub additional_directories: Vec<PathBuf>,
    pub mode: Option<String>,
    pub model: Option<String>,
    pub options: BTreeMap<String, OptionValue>,
    pub mcp_servers: Vec<String>,
    pub metadata: Map<String, Value>,
    /// The hash of the component's settings. The guest is not told it, but a change calls for a new graph.
    pub settings: Digest,
}
