use std::sync::Arc;

use acpkit_core::Digest;
use acpkit_core::manifest::Capability;
use serde::Deserialize;

/// The option that holds the session's mode.
pub const MODE_OPTION: &str = "mode";

/// How much the user wants to be asked. Only they can set it. Ordered by how much it allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalLevel {
    #[default]
    Ask,
    /// Changes to ordinary files need no approval.
    Edits,
    /// Only protected files and unconfined commands need approval.
    All,
}

impl ApprovalLevel {
    /// From the one that allows least.
    pub const ALL: [ApprovalLevel; 3] = [ApprovalLevel::Ask, ApprovalLevel::Edits, ApprovalLevel::All];

    /// As the config and the session's option spell it, and as `parse` reads it.
    pub fn name(self) -> &'static str {
        match self {
            ApprovalLevel::Ask => "ask",
            ApprovalLevel::Edits => "edits",
            ApprovalLevel::All => "all",
        }
    }
}

impl std::str::FromStr for ApprovalLevel {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|level| level.name() == name).ok_or("the levels are `ask`, `edits` and `all`")
    }
}

/// Where a session's user is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    /// They run the host, so its machine and its keys are theirs to risk.
    Local,
    /// They reach someone else's host, and can allow no more than its operator has.
    Remote,
}

/// Who is asking, and what they requested.
#[derive(Clone, Debug)]
pub struct Grants {
    /// The component whose code is running.
    pub component: Digest,
    /// The agent, then each subagent and provider that it is working through.
    pub actors: Vec<String>,
    /// A capability counts only if every list has it.
    requested: Vec<Arc<[Capability]>>,
}

impl Grants {
    /// For an agent that acts on its own behalf, with what its component requested.
    pub fn new(agent: &str, component: Digest, requested: Arc<[Capability]>) -> Arc<Self> {
        Arc::new(Self { component, actors: vec![agent.into()], requested: vec![requested] })
    }

    /// For the host's own work on the user's command.
    pub fn of_user() -> Arc<Self> {
        Arc::new(Self { component: Digest::default(), actors: vec!["acpkit".into()], requested: Vec::new() })
    }

    pub(crate) fn is_user(&self) -> bool {
        self.requested.is_empty()
    }

    /// A subagent has just what its parent has.
    pub fn for_subagent(&self, name: &str) -> Arc<Self> {
        let mut grants = self.clone();
        grants.actors.push(format!("subagent:{name}"));
        grants.into()
    }

    /// A provider has only what both it and its caller have.
    pub fn for_provider(&self, source: &str, component: Digest, requested: Arc<[Capability]>) -> Arc<Self> {
        let mut grants = Self { component, ..self.clone() };
        grants.actors.push(source.into());
        grants.requested.push(requested);
        grants.into()
    }

    /// Whether everyone involved requested a capability that `suffices`.
    pub fn have(&self, suffices: impl Fn(&Capability) -> bool) -> bool {
        self.requested.iter().all(|requested| requested.iter().any(&suffices))
    }
}
