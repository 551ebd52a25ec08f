//! The events of a session's log. `docs/log.md` describes the format.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::blueprint::Target;
use crate::card::{Card, CardChange};
use crate::channel::Change;
use crate::client::{Client, Update};
use crate::effect::FileChange;
use crate::manifest::{Context, OptionValue};
use crate::message::{Message, Part, Role, Usage};
use crate::plan::Plan;
use crate::question::Question;
use crate::{Digest, Failure, Fault, SessionId, is_default};

/// The places in a model call's arguments that hold the hash of a blob.
pub const MODEL_BLOBS: [&str; 2] = ["/system", "/messages/blob"];

// A load holds thousands of these, each as large as the largest kind.
const _: () = assert!(size_of::<Event>() <= 192);

/// One entry in a session's log. A session's state is what these add up to.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Event {
    /// The first event of a session, and of each copy of one.
    Opened {
        id: SessionId,
        owner: Owner,
        origin: Origin,
    },
    Placed(Place),
    /// The user set a mode, a model or another option.
    Chosen {
        option: String,
        value: OptionValue,
    },
    Titled(String),
    /// With no `value`, the key is removed.
    Metadata {
        key: String,
        value: Option<Value>,
    },
    Planned(Option<Plan>),
    /// An "always" answer, or with no `allow`, its withdrawal.
    Remembered {
        rule: Rule,
        allow: Option<bool>,
    },
    TurnBegan(Turn),
    /// The factory ran, making the calls recorded under `scope`.
    Built {
        scope: String,
        context: Box<Context>,
        component: Digest,
        blueprint: Digest,
    },
    /// A message, which later events cite by id. If its step is never committed, it joins `channel` all the same.
    Message {
        message: Arc<Message>,
        shown: Shown,
        #[serde(default, skip_serializing_if = "is_default")]
        channel: Option<String>,
    },
    /// A call has reached the gate.
    Requested {
        key: String,
        name: String,
        arguments: Arc<Value>,
        #[serde(default, skip_serializing_if = "is_default")]
        card: Option<Card>,
    },
    Decided(Box<Decision>),
    /// A call's result. `request` is the hash of what was asked.
    Returned {
        key: String,
        request: Digest,
        outcome: Result<Json, Failure>,
        #[serde(default, skip_serializing_if = "is_default")]
        card: Option<CardChange>,
    },
    /// A question awaits its answer, which will be the `Returned` with this key.
    Asked {
        key: String,
        request: Digest,
        question: Question,
    },
    /// A card for something other than a call.
    Shown(Card),
    CardChanged(CardChange),
    /// An action that a guest records of its own.
    Noted {
        name: String,
        data: Value,
    },
    /// One request to a model. `context` is set when the request held the session's own conversation.
    Spent {
        model: String,
        usage: Usage,
        #[serde(default, skip_serializing_if = "is_default")]
        context: Option<ContextUse>,
    },
    Summarised(Arc<Summary>),
    /// The agent's graph committed a step.
    Stepped(Step),
    TurnEnded {
        stop: Stop,
        #[serde(default, skip_serializing_if = "is_default")]
        error: Option<String>,
    },
    /// An Ed25519 signature over the hash of the event before, which ends a turn. Both are hexadecimal.
    Receipt {
        key: String,
        signature: String,
    },
    /// The conversation is again as it was before the event numbered `to`.
    Rewound {
        to: u64,
    },
}

/// Whose session it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub user: String,
    /// Where the agent was loaded from.
    pub agent: String,
}

/// How a session came to be. A copy names the session that it was made from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    New,
    Fork(SessionId),
    Import(SessionId),
}

/// Where a session works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub cwd: PathBuf,
    #[serde(default, skip_serializing_if = "is_default")]
    pub additional_directories: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mcp_servers: Vec<McpDescriptor>,
}

/// An MCP server, without the arguments, headers, environment or query that could hold its secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct McpDescriptor {
    pub name: String,
    /// `stdio`, `http`, `sse` or `acp`.
    pub transport: String,
    pub target: String,
}

/// What an "always" answer covers, for one build of one component.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rule {
    pub component: Digest,
    pub covers: String,
}

/// What a turn sets out to do, and the build of the agent that does it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub kind: TurnKind,
    pub component: Digest,
}

/// How a turn relates to a run of the graph, which may span several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnKind {
    /// Starts the graph, at its entry or at a command's node. Guests' random numbers come from `seed`.
    Run { seed: String, command: Option<Target> },
    /// Goes on with the unfinished run.
    Resume,
    /// One of the host's own commands, which leaves the graph alone.
    Aside,
}

/// Whether and how a message reaches the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shown {
    No,
    /// It is sent at once, when it is logged.
    Whole,
    /// The client saw it as it arrived, or wrote it.
    Live,
}

/// What the gate decided, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub key: String,
    /// The hash of what was asked.
    pub request: Digest,
    /// The component that asked, and the agents and tools that it was working for, outermost first.
    pub component: Digest,
    pub actors: Vec<String>,
    pub verdict: Verdict,
    /// What gave the verdict.
    pub rule: String,
    /// Who answered, if the verdict was to ask.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approver: Option<String>,
    pub allowed: bool,
    /// What a policy in shadow mode would have said.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shadow: Option<(Verdict, String)>,
    /// What the call adds to the policy's running totals.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adds: BTreeMap<String, f64>,
    /// The call is about to change something outside.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<FileChange>,
}

/// Ordered by strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    Flag,
    Ask,
    Deny,
}

/// Models see `text` in place of the messages up to and including the one with the id `through`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Summary {
    pub through: String,
    /// The id of the last message at the time. Token counts up to there are of the longer history.
    pub newest: String,
    pub text: String,
}

/// How full the model's context was.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContextUse {
    pub window: Option<u64>,
    /// The session's cost so far.
    pub cost: Option<f64>,
}

/// What one step of the agent's graph changed, and where the run goes on from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Messages that `changes` cites and no earlier event holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub messages: Vec<Arc<Message>>,
    /// In order, each with its channel's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<(String, Change)>,
    /// The next step's tasks. None are left when the run is over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub next: Vec<Target>,
    /// Joins that are still waiting: each edge's index with a source that has run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub joins: BTreeSet<(usize, String)>,
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Done,
    /// The model's last reply reached its length limit.
    Truncated,
    /// The model declined to answer.
    Refused,
    /// A limit on steps or a budget ran out.
    Exhausted,
    /// The next prompt answers a question.
    Waiting,
    Cancelled,
    Failed,
}

impl Stop {
    /// As the log spells it.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// JSON that stays as text until someone needs its value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Json(Arc<RawValue>);

impl Json {
    /// Serialises now. Panics on a value that JSON cannot hold, such as a map whose keys are lists.
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("our types serialise").into())
    }

    /// As it was written, which is also what equality compares.
    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// Fails with [`Fault::Fatal`], since a result of the wrong shape means a damaged log.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        serde_json::from_str(self.text())
            .map_err(|error| Fault::Fatal(format!("a recorded result is damaged: {error}")))
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

/// Whether a client is seeing an event as it happens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Live,
    Replay,
}

impl Event {
    /// A message from the agent or the host that the user sees and no model does.
    pub fn said(part: Part) -> Self {
        let message = Arc::new(Message::new(crate::random_id(), Role::Assistant, vec![part]));
        Event::Message { message, shown: Shown::Whole, channel: None }
    }

    /// The events that change the plan from `before`. Editors' plans have no place for text, so new text is said.
    pub fn replan(before: Option<&Plan>, plan: Option<Plan>) -> Vec<Self> {
        let plan = plan.filter(|plan| *plan != Plan::default());
        let text_of = |plan: Option<&Plan>| plan.and_then(|plan| plan.markdown.clone());
        let text = text_of(plan.as_ref()).filter(|text| Some(text) != text_of(before).as_ref());
        text.map(|text| Event::said(Part::Text(text))).into_iter().chain([Event::Planned(plan)]).collect()
    }

    /// The blobs that this event cites.
    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        let (arguments, files) = match self {
            Event::Requested { name, arguments, card: None, .. } if name == "model" => (Some(arguments), &[][..]),
            Event::Decided(decision) => (None, &decision.files[..]),
            _ => (None, &[][..]),
        };
        let of_model = MODEL_BLOBS.iter().filter_map(move |place| arguments?.pointer(place)?.as_str()?.parse().ok());
        of_model.chain(files.iter().filter(|file| file.kept).filter_map(|file| file.before))
    }

    /// Tells a client what the user should see of this event.
    pub fn show(&self, client: &dyn Client, delivery: Delivery) {
        match self {
            Event::Message { shown: Shown::No, .. } => {}
            Event::Message { shown: Shown::Live, .. } if delivery == Delivery::Live => {}
            Event::Message { message, .. } if message.role == Role::User => client.update(Update::User(message)),
            Event::Message { message, .. } => {
                let id = &message.id;
                for part in &message.parts {
                    match part {
                        Part::Text(text) => client.update(Update::Text { message: id, text }),
                        Part::Thought(thought) => client.update(Update::Thought { message: id, text: &thought.text }),
                        Part::Media(_) | Part::Call(_) | Part::Resource(_) => {}
                    }
                }
            }
            Event::Requested { name, arguments, card: Some(card), .. } => {
                client.update(Update::Card { card, call: Some((name, arguments)) });
            }
            Event::Shown(card) => client.update(Update::Card { card, call: None }),
            Event::Returned { card: Some(change), .. } | Event::CardChanged(change) => {
                client.update(Update::CardChange(change));
            }
            Event::Planned(plan) => client.update(Update::Plan(plan.as_ref())),
            Event::Titled(title) => client.update(Update::Title(title)),
            Event::Spent { usage, context: Some(ContextUse { window, cost }), .. } => {
                client.update(Update::Usage { used: usage.tokens(), window: *window, cost: *cost });
            }
            Event::TurnEnded { .. } => client.update(Update::Idle),
            _ => {}
        }
    }
}
