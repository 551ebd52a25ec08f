//! What a session gives the engine for one turn.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use acpkit_core::card::Card;
use acpkit_core::effect::{Deferred, Nature, Product};
use acpkit_core::event::Event;
use acpkit_core::manifest::{AgentInfo, Capability};
use acpkit_core::tool::{Tool, ToolSpec};
use acpkit_core::{Digest, Fault, lock};
use acpkit_gate::{Call, Gate, Grants, ModelChoice, Scope};
use acpkit_sandbox::{Allowance, Plugin};
use acpkit_store::Log;
use acpkit_tools::files::Files;
use acpkit_tools::http::Http;
use async_trait::async_trait;
use serde_json::json;
use tokio::sync::OnceCell;

/// A loaded component, with what the user has told it.
pub struct Component {
    /// Where it was loaded from, which is who it is.
    pub source: String,
    /// A short form of that, to show.
    pub label: String,
    pub plugin: Arc<Plugin>,
    pub capabilities: Arc<[Capability]>,
    /// The values of the settings that it declares.
    pub settings: BTreeMap<String, String>,
}

/// A component whose tools an agent is given.
pub struct Provider {
    pub component: Arc<Component>,
    pub tools: Vec<Arc<ToolSpec>>,
}

/// Tools that come and go, such as an MCP server's.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// Those that are there now. It may wait briefly for a server that is starting.
    async fn tools(&self) -> Vec<Arc<dyn Tool>>;
}

/// Standing problems, each of which a session's user is told of once.
#[derive(Default)]
pub struct Problems(Mutex<HashSet<Digest>>);

impl Problems {
    /// Shows a failed card, unless the same title and detail have been reported before.
    pub fn report(&self, log: &Arc<Log>, title: &str, detail: &str) {
        if lock(&self.0).insert(Digest::of_json(&(title, detail))) {
            log.append(Event::Shown(Card::problem(title, detail)));
        }
    }
}

/// The agent, and all that it can reach during one turn.
pub struct Resources {
    pub gate: Arc<Gate>,
    pub component: Arc<Component>,
    /// Which of the component's agents.
    pub info: Arc<AgentInfo>,
    pub grants: Arc<Grants>,
    pub allowance: Arc<Allowance>,
    pub model: ModelChoice,
    pub files: Arc<Files>,
    pub http: Arc<Http>,
    /// Those that a blueprint may name.
    pub host_tools: Vec<Arc<dyn Tool>>,
    pub providers: Arc<[Provider]>,
    pub problems: Arc<Problems>,
    pub external_tools: Arc<dyn ToolSource>,
    /// The agent's memory files and skills, read when a model is first called.
    pub guidance: OnceCell<Arc<str>>,
}

impl Resources {
    /// What the host adds to the system prompt. It is read afresh in each turn, and is no part of a replay.
    pub(crate) async fn guidance(&self) -> Result<Arc<str>, Fault> {
        let read = async || {
            if self.gate.log.is_rehearsal() || !self.files.may_guide(&self.info) {
                return Ok("".into());
            }
            let slot = Scope::root(&self.gate, self.grants.clone(), format!("g{}", self.gate.log.length())).slot()?;
            let card = Card {
                id: slot.key.clone(),
                title: "Read the agent's instructions and skills".into(),
                ..Card::default()
            };
            let (files, info, log) = (self.files.clone(), self.info.clone(), self.gate.log.clone());
            let (allows, (reply, prompt)) = (self.gate.quiet_screen(&self.grants)?, std::sync::mpsc::channel());
            let problems = self.problems.clone();
            let work = async move {
                let guidance = files.guidance(&info, allows).await?;
                if !guidance.problems.is_empty() {
                    let title = "Some instructions or skills were left out";
                    problems.report(&log, title, &guidance.problems.join("\n"));
                }
                let text = log.secrets().scrub(&guidance.prompt).into_owned();
                let blob = log.keep_blob(text.clone());
                let _ = reply.send(text);
                Ok(Product::data(&blob))
            };
            let effect = || Ok(Deferred::boxed(Vec::new(), Nature::Observes, work));
            // An agent that may not read them goes on without.
            Fault::split(self.gate.perform(slot, Call::direct("guidance", json!({}), card), effect).await)?.ok();
            Ok::<_, Fault>(prompt.try_recv().unwrap_or_default().into())
        };
        self.guidance.get_or_try_init(read).await.cloned()
    }
}
