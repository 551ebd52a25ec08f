use serde::{Deserialize, Serialize};

/// An error that a guest or a model is told about and can work around.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

/// What a caller can act on without reading a failure's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Denied,
    NotFound,
    Invalid,
    /// The client cannot do this.
    Unsupported,
    /// The user chose not to answer.
    Declined,
    /// The call began and has no recorded result.
    Unknown,
    /// A provider's key is missing or was refused. Guests see this as `Failed`.
    Unauthenticated,
    Failed,
}

impl Failure {
    /// Models and users read `message`, so it should say what would mend the failure.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The agent may not do this, or the user said no.
    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Denied, message)
    }

    /// Something that the request names does not exist.
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(FailureKind::NotFound, message)
    }

    /// The request is malformed, so repeating it cannot help.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Invalid, message)
    }

    /// The user's client cannot do this.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unsupported, message)
    }

    /// For what no other kind describes.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Failed, message)
    }

    /// Says where the failure happened.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self { kind: self.kind, message: format!("{place}: {}", self.message) }
    }
}

/// Why a call did not return a value. Only `Failure` reaches a guest; the rest end the turn.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Failure(#[from] Failure),
    /// A question awaits the user's next prompt.
    #[error("waiting for an answer")]
    Interrupted,
    #[error("cancelled")]
    Cancelled,
    /// A limit on steps or a budget ran out. The user can go on with `/continue`.
    #[error("{0}")]
    Exhausted(String),
    /// A task that ran again asked for something other than what the log holds.
    #[error("the agent ran again and did not repeat call {key}, so it cannot go on from the log; it now has {}", crate::text::one_line(.now, 300))]
    Diverged { key: String, now: String },
    /// The guest trapped or passed a limit, or the log cannot be written.
    #[error("{0}")]
    Fatal(String),
}

impl Fault {
    /// Separates what the caller may handle from what must end the turn.
    pub fn split<T>(result: Result<T, Fault>) -> Result<Result<T, Failure>, Fault> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(Fault::Failure(failure)) => Ok(Err(failure)),
            Err(fault) => Err(fault),
        }
    }

    /// The agent passed the limit that `[limits] name` sets.
    pub fn limit(name: &str, value: impl std::fmt::Display) -> Self {
        Fault::Fatal(format!("the agent passed the limit `{name}` ({value}); raise it under [limits] in config.toml"))
    }
}
