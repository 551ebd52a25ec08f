//! The session's tools, whoever supplies them.

mod call;
mod overflow;

use std::collections::HashMap;
use std::sync::Arc;

use acpkit_core::blueprint::{Action, Subagent};
use acpkit_core::card::{CardKind, DisplayHints};
use acpkit_core::channel::Messages;
use acpkit_core::event::Json;
use acpkit_core::manifest::Capability;
use acpkit_core::message::ToolCall;
use acpkit_core::tool::{Tool, ToolSpec};
use acpkit_core::{Failure, Fault, text};
use acpkit_gate::Scope;
use acpkit_tools::HOST_TOOLS;
use serde_json::json;

use crate::program::unknown;
use crate::scheduler::{Frame, Level};
use crate::task::Task;
use crate::{Engine, Program, Provider, Resources};

const TASK_TOOL: &str = "task";

#[derive(Clone)]
struct Entry {
    spec: Arc<ToolSpec>,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Host(Arc<dyn Tool>),
    /// An MCP server's, or an embedding program's.
    External(Arc<dyn Tool>),
    Own,
    /// By the provider's place among the resources.
    Provided(usize),
    Subagents,
}

pub(crate) fn task_tool(subagents: &[Subagent]) -> Option<Arc<ToolSpec>> {
    let listed: String = subagents.iter().map(|it| format!("\n- {}: {}", it.name, it.description)).collect();
    let description = format!(
        "Hand a task to a subagent, which works in a context of its own and returns one report. It sees nothing but \
         `description`, so say all that it needs and what to report. Several calls in one reply run in parallel. \
         The subagents:{listed}"
    );
    let names: Vec<_> = subagents.iter().map(|subagent| &subagent.name).collect();
    let schema = json!({
        "type": "object",
        "properties": {"description": {"type": "string"}, "subagent_type": {"type": "string", "enum": names}},
        "required": ["description", "subagent_type"],
        "additionalProperties": false,
    });
    let display = DisplayHints::new(CardKind::Think, "Subagent {subagent_type}: {description}");
    (!subagents.is_empty()).then(|| ToolSpec::new(TASK_TOOL, &description, schema, display))
}

/// Fails if a tool's name or schema is unusable, or if two share a name. Each comes with who supplies it.
/// The host's names are taken even where its tools are not in use, so that nothing can pass for them.
pub fn check_tools<'a>(tools: impl Iterator<Item = (&'a str, &'a ToolSpec)>) -> Result<(), Failure> {
    let direct_calls = [TASK_TOOL, "model", "http", "open_url", "read_bytes", "guidance", "restore"];
    let mut suppliers: HashMap<_, _> =
        HOST_TOOLS.into_iter().chain(direct_calls).map(|name| (name, "acpkit")).collect();
    for (supplier, spec) in tools {
        let problem = match suppliers.insert(&spec.name, supplier) {
            _ if !text::is_identifier(&spec.name, 64) => {
                "a tool's name must be 1 to 64 letters, digits, `_` or `-`".into()
            }
            Some(other) if other == supplier => "it is defined twice".into(),
            Some(other) => format!("{other} has a tool of that name; rename one"),
            None if spec.schema.source()["type"] != "object" => "its schema must have the type `object`".into(),
            None => continue,
        };
        return Err(Failure::invalid(problem).within(format_args!("the tool {} of {supplier}", text::code(&spec.name))));
    }
    Ok(())
}

impl Provider {
    /// Its tools, as `check_tools` takes them.
    pub fn supplied(&self) -> impl Iterator<Item = (&str, &ToolSpec)> {
        self.tools.iter().map(|spec| (&*self.component.label, &**spec))
    }
}

/// Fails if a program's tools clash with others, or if it names a tool that does not exist.
pub(crate) fn check_program(program: &Program, resources: &Resources) -> Result<(), Failure> {
    let blueprint = &program.blueprint;
    let host_names = || resources.host_tools.iter().map(|tool| &*tool.spec().name);
    let own = blueprint.tools.iter().map(|spec| (&*resources.component.label, &**spec));
    check_tools(resources.providers.iter().flat_map(Provider::supplied).chain(own))?;
    if let Some(name) = blueprint.host_tools.iter().find(|name| host_names().all(|known| known != *name)) {
        return Err(unknown("host tool", name, host_names()));
    }
    // Tools from outside come and go, so only an agent without them can be checked.
    if resources.grants.have(|held| *held == Capability::ExternalTools) {
        return Ok(());
    }
    let lists = blueprint.graphs.iter().flat_map(|graph| &graph.nodes).filter_map(|node| match &node.action {
        Action::Model(node) => node.settings.tools.as_ref(),
        Action::Tools(node) => node.tools.as_ref(),
        Action::Guest(_) | Action::Subgraph(_) => None,
    });
    let fixed = fixed_entries(program, resources);
    let mut named = lists.flatten().chain(blueprint.approvals.iter().map(|mark| &mark.tool));
    match named.find(|name| fixed.iter().all(|entry| entry.spec.name != **name)) {
        Some(name) => Err(unknown("tool", name, fixed.iter().map(|entry| &entry.spec.name))),
        None => Ok(()),
    }
}

fn fixed_entries(program: &Program, resources: &Resources) -> Vec<Entry> {
    let used = resources.host_tools.iter().filter(|tool| program.blueprint.host_tools.contains(&tool.spec().name));
    let host = used.map(|tool| (tool.spec(), Source::Host(tool.clone())));
    let own = program.blueprint.tools.iter().map(|spec| (spec, Source::Own));
    let provided = resources.providers.iter().enumerate();
    let provided = provided.flat_map(|(place, it)| it.tools.iter().map(move |spec| (spec, Source::Provided(place))));
    let subagents = program.task_tool.iter().map(|spec| (spec, Source::Subagents));
    host.chain(subagents)
        .chain(own)
        .chain(provided)
        .map(|(spec, source)| Entry { spec: spec.clone(), source })
        .collect()
}

impl Task {
    /// Every tool that this task could name, or with `only`, those among them.
    async fn entries(&self, only: Option<&[String]>) -> Result<Vec<Entry>, Fault> {
        let (frame, resources) = (self.frame()?, &self.resources);
        let mut entries = fixed_entries(&frame.engine.program, resources);
        let fixed = entries.len();
        let is_known = |name: &String| entries.iter().any(|entry| entry.spec.name == *name);
        let wants_more = only.is_none_or(|only| !only.iter().all(is_known));
        if wants_more && self.gate().has(&self.scope.grants, &Capability::ExternalTools) {
            for tool in resources.external_tools.tools().await {
                let mut taken = entries[..fixed]
                    .iter()
                    .map(|entry| &entry.spec)
                    .chain(resources.host_tools.iter().map(|it| it.spec()));
                if taken.all(|spec| spec.name != tool.spec().name) {
                    entries.push(Entry { spec: tool.spec().clone(), source: Source::External(tool) });
                }
            }
        }
        let private = &frame.engine.program.blueprint.private_tools;
        entries
            .retain(|entry| only.map_or(!private.contains(&entry.spec.name), |only| only.contains(&entry.spec.name)));
        entries.retain(|entry| frame.level != Level::Subagent || !matches!(entry.source, Source::Subagents));
        Ok(entries)
    }

    /// The tools that a model is told of: those whose capability the agent has in this mode.
    pub(crate) async fn offered(&self, only: Option<&[String]>) -> Result<Vec<Arc<ToolSpec>>, Fault> {
        let (mut entries, grants) = (self.entries(only).await?, &self.scope.grants);
        entries.retain(|entry| match &entry.source {
            Source::Host(tool) => tool.capability().is_none_or(|needed| {
                let names_hosts =
                    || needed == Capability::Browse && grants.have(|held| matches!(held, Capability::Http(_)));
                self.gate().has(grants, &needed) || names_hosts()
            }),
            _ => true,
        });
        Ok(entries.into_iter().map(|entry| entry.spec).collect())
    }

    /// As `offered`, recorded, since a guest may act on it.
    pub(crate) async fn list_tools(&self) -> Result<Vec<Arc<ToolSpec>>, Fault> {
        self.frame()?;
        let slot = self.scope.slot()?;
        let listed = match slot.recall(&"available")? {
            (_, Some(recorded)) => recorded?,
            (request, None) => slot.record(request, Ok(Json::of(&self.offered(None).await?)), None, None)?,
        };
        listed.parse()
    }
}

impl Engine {
    /// The tools that the agent's model would be offered now.
    pub async fn tools(self: &Arc<Self>) -> Result<Vec<Arc<ToolSpec>>, Fault> {
        self.outside_task().offered(None).await
    }

    /// The tools that components supply, which are those that a caller outside the graph may use.
    pub fn guest_tools(&self) -> Vec<Arc<ToolSpec>> {
        let mut entries = fixed_entries(&self.program, &self.resources);
        entries.retain(|entry| {
            matches!(entry.source, Source::Own | Source::Provided(_))
                && !self.program.blueprint.private_tools.contains(&entry.spec.name)
        });
        entries.into_iter().map(|entry| entry.spec).collect()
    }

    /// Calls one of [`guest_tools`](Self::guest_tools), as the `tools` node would.
    pub async fn call_tool(self: &Arc<Self>, call: ToolCall) -> Result<Messages, Fault> {
        let names: Vec<_> = self.guest_tools().iter().map(|spec| spec.name.clone()).collect();
        self.outside_task().run_tools(vec![call], Some(&names), None).await
    }

    fn outside_task(self: &Arc<Self>) -> Arc<Task> {
        let (gate, grants) = (&self.resources.gate, self.resources.grants.clone());
        let channels = gate.log.state(|state| state.channels.clone());
        let frame = Frame { engine: self.clone(), graph: 0, channels, level: Level::Root };
        Task::within(&frame.into(), Scope::root(gate, grants, format!("c{}", gate.log.length())), Vec::new())
    }
}
