//! The agents that a host can run.

use std::sync::{Arc, Mutex};

use acpkit_core::event::Place;
use acpkit_core::manifest::{AgentInfo, Capability, PromptKinds};
use acpkit_core::{Failure, text};
use acpkit_graph::{Component, Program};
use async_trait::async_trait;

use crate::controls;

/// One agent of a loaded component.
pub struct Agent {
    pub component: Arc<Component>,
    pub(crate) info: Arc<AgentInfo>,
    id: String,
    /// The graph that was built last, which a new session most likely shares.
    pub(crate) latest: Mutex<Option<Arc<Program>>>,
}

/// Picks the agent for each session.
#[async_trait]
pub trait AgentSource: Send + Sync {
    /// Who the sessions belong to. A host lists and opens only those that were made under the same id.
    fn id(&self) -> &str;

    /// What to tell clients that prompts may hold.
    fn accepts(&self) -> PromptKinds;

    /// Whether its sessions can do nothing until the user has a provider's key.
    fn needs_key(&self) -> bool {
        true
    }

    /// Called when a session is created, loaded, resumed or forked.
    async fn agent(self: Arc<Self>, place: &Place) -> Result<Arc<Agent>, Failure>;
}

impl Agent {
    /// The agent with this name, or with none, the last that the component defines.
    pub fn new(component: Arc<Component>, name: Option<&str>) -> Result<Arc<Self>, Failure> {
        let agents = &component.plugin.manifest.agents;
        let Some(index) = agents.iter().rposition(|agent| name.is_none_or(|name| agent.name == name)) else {
            return Err(Failure::not_found(match name.filter(|_| !agents.is_empty()) {
                Some(name) => format!(
                    "has no agent {}; it has {}",
                    text::code(name),
                    text::names(agents.iter().map(|it| &it.name))
                ),
                None => "has no agent; if it provides tools, give it to one with --tool".into(),
            }));
        };
        controls::check(&agents[index].controls)
            .map_err(|failure| failure.within("has controls that cannot be used"))?;
        let id = if agents.len() > 1 {
            format!("{}:{}", component.source, agents[index].name)
        } else {
            component.source.clone()
        };
        Ok(Arc::new(Self { info: agents[index].clone().into(), component, id, latest: Mutex::default() }))
    }

    /// A toolkit, as an agent that has its tools and does nothing with a prompt.
    pub fn of_toolkit(component: Arc<Component>) -> Arc<Self> {
        let info = AgentInfo { name: component.plugin.manifest.name.clone(), ..AgentInfo::default() }.into();
        Arc::new(Self { info, id: component.source.clone(), component, latest: Mutex::default() })
    }

    /// Its entry in the component's manifest. For a toolkit, that has only a name.
    pub fn info(&self) -> &AgentInfo {
        &self.info
    }

    pub(crate) fn requests(&self, capability: &Capability) -> bool {
        self.component.capabilities.contains(capability)
    }
}

#[async_trait]
impl AgentSource for Agent {
    fn id(&self) -> &str {
        &self.id
    }

    fn accepts(&self) -> PromptKinds {
        self.info().accepts
    }

    fn needs_key(&self) -> bool {
        self.requests(&Capability::Model) && self.info().controls.models.is_empty()
    }

    async fn agent(self: Arc<Self>, _: &Place) -> Result<Arc<Agent>, Failure> {
        Ok(self)
    }
}
