//! The user's end of a session: an editor, a terminal or an embedding program.

use std::path::Path;

use async_trait::async_trait;
use serde_json::Value;

use crate::Failure;
use crate::card::{Card, CardChange};
use crate::manifest::{Command, ConfigOption};
use crate::message::Message;
use crate::plan::Plan;

/// One session's client. The defaults are those of a client with nobody behind it.
#[async_trait]
pub trait Client: Send + Sync {
    /// Queues an update without waiting. It must not call back into the session.
    fn update(&self, update: Update<'_>);

    /// Waits until the queue is short. Whatever produces updates calls this, which bounds memory.
    async fn ready(&self) {}

    /// Asks for approval. None means that nobody answered.
    async fn permit(&self, _request: &Permission) -> Option<Consent> {
        None
    }

    /// Shows a form whose fields `schema` describes.
    async fn form(&self, _message: &str, _schema: Value) -> Result<FormReply, Failure> {
        Err(no_forms())
    }

    /// Whether `open_url` is offered.
    fn opens_urls(&self) -> bool {
        false
    }

    /// Offers to open a URL.
    async fn open_url(&self, _message: &str, _url: &str) -> Result<FormReply, Failure> {
        Err(no_urls())
    }

    /// Whether `read_file` is offered.
    fn reads_files(&self) -> bool {
        false
    }

    /// Whether `write_file` is offered.
    fn writes_files(&self) -> bool {
        false
    }

    /// A file's text with its unsaved changes, or None if the editor cannot give it.
    async fn read_file(&self, _path: &Path) -> Option<String> {
        None
    }

    /// Writes a file through the editor.
    async fn write_file(&self, _path: &Path, _text: &str) -> Result<(), Failure> {
        Err(Failure::unsupported("this client cannot write files"))
    }
}

/// A client with nobody behind it: it shows nothing, and every question is a denial.
pub struct Unattended;

impl Client for Unattended {
    fn update(&self, _: Update<'_>) {}
}

/// Something for the user to see.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Update<'a> {
    /// An earlier prompt, while a session is replayed.
    User(&'a Message),
    /// More of an agent's message.
    Text {
        message: &'a str,
        text: &'a str,
    },
    Thought {
        message: &'a str,
        text: &'a str,
    },
    /// A new card, with the tool's name and arguments if it shows a call.
    Card {
        card: &'a Card,
        call: Option<(&'a str, &'a Value)>,
    },
    CardChange(&'a CardChange),
    /// More of a running command's output.
    Output {
        card: &'a str,
        text: &'a str,
    },
    /// A command has ended, with this status unless a signal ended it.
    Exited {
        card: &'a str,
        status: Option<i32>,
    },
    Plan(Option<&'a Plan>),
    Title(&'a str),
    /// Tokens in the context, its size if known, and the session's cost in US dollars.
    Usage {
        used: u64,
        window: Option<u64>,
        cost: Option<f64>,
    },
    /// Every selector and switch, with its current value.
    Options(&'a [ConfigOption]),
    Commands(&'a [Command]),
    /// A turn has ended, so no text is waiting for more.
    Idle,
}

/// A request for approval, written by the host from the call's real arguments.
#[derive(Debug)]
pub struct Permission {
    pub card: Card,
    pub arguments: Value,
    /// What makes the question unusual. The card's title ends with it too.
    pub caution: Option<String>,
    /// What "always" would cover. None if it is not offered.
    pub always: Option<String>,
}

/// The user's answer to a [`Permission`]. One for a session or a workspace covers what its `always` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    AllowOnce,
    AllowForSession,
    /// Holds in the user's other sessions in the same directory too.
    AllowForWorkspace,
    RejectOnce,
    RejectForSession,
    /// The user cancelled the turn.
    Cancel,
}

/// What the user did with a form, or with an offer to open a URL.
#[derive(Debug)]
pub enum FormReply {
    /// The fields as an object, not yet checked against the schema.
    Accepted(Value),
    Declined,
    /// Closed without a choice.
    Dismissed,
}

impl FormReply {
    /// An acceptance. Clients may leave out the content of a form in which nothing was filled.
    pub fn accepted(content: Option<Value>) -> Self {
        Self::Accepted(content.filter(Value::is_object).unwrap_or_else(|| Value::Object(Default::default())))
    }
}

/// The answer to [`Client::form`] from a client that has no forms.
pub fn no_forms() -> Failure {
    Failure::unsupported("this client cannot show forms")
}

/// The answer to [`Client::form`] for a schema that is not flat.
pub fn unfit_form() -> Failure {
    Failure::invalid("a form's fields must be strings, numbers, booleans or lists of choices")
}

/// The answer to [`Client::open_url`] from a client that does not offer it.
pub fn no_urls() -> Failure {
    Failure::unsupported("this client cannot open URLs")
}
