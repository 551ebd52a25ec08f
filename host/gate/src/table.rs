//! What each need takes at each approval level. `docs/security.md` has the same table.

use std::path::Path;

use acpkit_core::effect::Need;
use acpkit_core::event::Verdict;
use acpkit_core::manifest::Capability;
use acpkit_core::text;

use crate::{ApprovalLevel, Grants, Seat};

/// A verdict and its grounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub verdict: Verdict,
    /// For the log: what gave the verdict.
    pub rule: String,
    /// For the user and the model: why it is denied, or what makes the question unusual.
    pub reason: Option<String>,
    /// What an "always" answer would cover, if one may be given.
    pub covers: Option<String>,
}

impl Ruling {
    pub(crate) fn allow(rule: &str) -> Self {
        Self { verdict: Verdict::Allow, rule: rule.into(), reason: None, covers: None }
    }

    pub(crate) fn deny(rule: &str, reason: String) -> Self {
        Self { verdict: Verdict::Deny, rule: rule.into(), reason: Some(reason), covers: None }
    }
}

/// All that a ruling depends on besides the need.
pub(crate) struct Standing<'a> {
    pub grants: &'a Grants,
    /// By the current mode.
    pub withheld: &'a [Capability],
    pub level: ApprovalLevel,
    pub seat: Seat,
}

impl Standing<'_> {
    /// Whether a capability was requested and is not withheld.
    pub(crate) fn has(&self, capability: &Capability) -> bool {
        self.grants.have(|requested| requested == capability) && !self.withheld.contains(capability)
    }

    /// The table's verdict on one need, before any policy or "always" answer.
    pub(crate) fn rule(&self, need: &Need) -> Ruling {
        if let Some(refusal) = self.refusal(need) {
            return refusal;
        }
        let quoted = |path: &Path| text::code(&path.to_string_lossy());
        let (all, edits, never) = (Some(ApprovalLevel::All), Some(ApprovalLevel::Edits), None);
        let (rule, allowed_from, covers, reason) = match need {
            Need::Model => return Ruling::allow("model"),
            Need::Read(_) => return Ruling::allow("read"),
            Need::OtherModel(model) => (
                "other-model",
                all,
                Some(format!("the model {}", text::code(model))),
                Some("a model that you did not choose".into()),
            ),
            Need::ReadSensitive(path) => {
                let reason = format!("may hold secrets: {}", quoted(path));
                ("read-sensitive", all, Some(format!("reading {}", quoted(path))), Some(reason))
            }
            Need::Write { root, .. } => ("write", edits, Some(format!("changes in {}", quoted(root))), None),
            Need::WriteProtected(path) => {
                ("write-protected", never, None, Some(format!("protected: {}", quoted(path))))
            }
            Need::Shell { confined: true, prefix } => ("shell", all, prefix.clone(), None),
            Need::Shell { confined: false, .. } if self.seat == Seat::Remote => {
                return Ruling::deny("remote", "it would run unconfined, which a server allows no client".into());
            }
            Need::Shell { confined: false, prefix } => {
                let covers = prefix.as_ref().map(|prefix| format!("{prefix} (unconfined)"));
                ("shell-unconfined", never, covers, Some("it can reach all your files and the network".into()))
            }
            Need::Http { host, browsing, secrets, .. } => {
                let secrets = (!secrets.is_empty()).then(|| format!("with the secret {}", text::names(secrets)));
                let requests = format!("{}requests to {}", if *browsing { "GET " } else { "" }, text::code(host));
                (
                    "http",
                    all,
                    Some([Some(requests), secrets.clone()].into_iter().flatten().collect::<Vec<_>>().join(" ")),
                    secrets,
                )
            }
            Need::OpenUrl(_) => ("open-url", all, None, None),
            Need::External(tool) => ("external-tool", all, Some(format!("the tool {}", text::code(tool))), None),
            Need::Marked { tool, question } => {
                let reason =
                    question.as_ref().map(|question| format!("the agent asks: {}", text::one_line(question, 300)));
                ("marked", never, Some(format!("the agent's question on {}", text::code(tool))), reason)
            }
            Need::Confirmation(why) => ("confirmation", never, None, Some(why.clone())),
        };
        let verdict = if allowed_from.is_some_and(|level| self.level >= level) { Verdict::Allow } else { Verdict::Ask };
        Ruling { verdict, rule: rule.into(), reason, covers }
    }

    /// The denial, if the agent lacks the capability behind a need.
    fn refusal(&self, need: &Need) -> Option<Ruling> {
        let wanted = match need {
            Need::Model | Need::OtherModel(_) => Capability::Model,
            Need::Read(_) | Need::ReadSensitive(_) => Capability::Read,
            Need::Write { .. } | Need::WriteProtected(_) => Capability::Write,
            Need::Shell { .. } => Capability::Shell,
            Need::Http { host, .. } => Capability::Http(host.clone()),
            Need::OpenUrl(_) => Capability::OpenUrl,
            Need::External(_) => Capability::ExternalTools,
            Need::Marked { .. } | Need::Confirmation(_) => return None,
        };
        let suffices = |held: &Capability| match (need, held) {
            (Need::Http { browsing: true, .. }, Capability::Browse) => true,
            (Need::Http { host, default_port, .. }, Capability::Http(named)) => {
                acpkit_core::http::names_host(named, host, *default_port)
            }
            _ => *held == wanted,
        };
        if !self.grants.have(suffices) {
            Some(Ruling::deny("not-requested", format!("the agent did not request the capability `{wanted}`")))
        } else if !self.grants.have(|held| suffices(held) && !self.withheld.contains(held)) {
            Some(Ruling::deny("mode", format!("the current mode withholds the capability `{wanted}`")))
        } else {
            None
        }
    }
}
