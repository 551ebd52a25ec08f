//! A session's tools from outside: the embedding program's, and its MCP servers'.

use std::sync::Arc;

use acpkit_core::event::McpDescriptor;
use acpkit_core::manifest::Capability;
use acpkit_core::tool::Tool;
use acpkit_core::{private, text};
use acpkit_graph::{Problems, ToolSource};
use acpkit_store::Log;
use acpkit_tools::mcp::{McpServer, McpServers, Status, Transport};
use async_trait::async_trait;

use crate::{Agent, Host};

pub(crate) struct ExternalTools {
    host: Arc<Host>,
    log: Arc<Log>,
    servers: McpServers,
    /// Why servers are not connected, where that is the same for all.
    withheld: Option<&'static str>,
    pub problems: Arc<Problems>,
}

impl ExternalTools {
    /// An editor's server replaces a configured one of the same name.
    pub(crate) fn connect(host: &Arc<Host>, agent: &Agent, log: &Arc<Log>, mut servers: Vec<McpServer>) -> Self {
        let config = &host.config;
        // A command would run on the operator's machine, and an address be reached from their network.
        servers.retain(|_| host.remote.is_none());
        let configured =
            config.mcp_servers.iter().flatten().filter(|it| servers.iter().all(|given| given.name != it.name));
        servers.extend(configured.cloned().collect::<Vec<_>>());
        let withheld = match config.mcp_servers {
            None => Some("not connected, because of --no-mcp"),
            _ if !agent.requests(&Capability::ExternalTools) => {
                Some("not connected, since the agent does not use such tools")
            }
            _ => None,
        };
        servers.retain(|server| {
            withheld.is_none() && !log.is_rehearsal() && !matches!(server.transport, Transport::Acp { .. })
        });
        let mut cwd = log.state(|state| state.place.cwd.clone());
        if host.remote.is_some() && !servers.is_empty() {
            // A command is not confined, and many take code from the folder that they start in.
            cwd = config.folders.scratch.join("mcp");
            // If this fails, so does each command, with a card.
            let _ = private::create_folder(&cwd);
        }
        let servers = McpServers::connect(servers, &config.environment, &cwd);
        Self { host: host.clone(), log: log.clone(), servers, withheld, problems: Arc::default() }
    }

    /// Each server that the session knows of, with where it came from.
    pub(crate) fn known(&self) -> Vec<(McpDescriptor, &'static str)> {
        let mut known: Vec<_> =
            self.log.state(|state| state.place.mcp_servers.iter().map(|it| (it.clone(), "editor")).collect());
        let is_configured = |name: &str| self.host.config.mcp_servers.iter().flatten().any(|it| it.name == name);
        known.retain(|(given, _)| self.host.remote.is_none() || !is_configured(&given.name));
        let configured = self
            .host
            .config
            .mcp_servers
            .iter()
            .flatten()
            .filter(|it| known.iter().all(|given| given.0.name != it.name));
        known.extend(configured.map(|server| (server.descriptor(), "config")).collect::<Vec<_>>());
        known
    }

    /// A line for each server, for `/mcp-servers`.
    pub(crate) async fn describe(&self) -> Vec<String> {
        let statuses = self.servers.statuses().await;
        let lines = self.known().into_iter().map(|(McpDescriptor { name, transport, target }, origin)| {
            let state = match statuses.iter().find(|(other, _)| *other == name) {
                Some((_, Status::Ready(tools))) => format!("{} tools", tools.len()),
                Some((_, Status::Starting)) => "starting".into(),
                Some((_, Status::Failed(why))) => format!("failed: {}", text::code(why)),
                None if self.host.remote.is_some() && origin == "editor" => {
                    "not connected, since a server connects to none that a client names".into()
                }
                None => self.withheld.unwrap_or("not connected").into(),
            };
            format!(
                "- {} ({}, {origin}): {}; {state}",
                text::code(&name),
                text::one_line(&transport, 10),
                text::code(&target)
            )
        });
        lines.collect()
    }
}

#[async_trait]
impl ToolSource for ExternalTools {
    async fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let statuses = self.servers.statuses().await;
        for (name, status) in &statuses {
            let (what, why) = match status {
                Status::Ready(_) => continue,
                Status::Starting => ("has not answered yet", "Its tools will be offered once it does."),
                Status::Failed(why) => ("failed", &**why),
            };
            self.problems.report(&self.log, &format!("The MCP server {} {what}", text::code(name)), why);
        }
        let native = &self.host.config.native_tools;
        let mut served = McpServers::tools(&statuses);
        served.retain(|tool| native.iter().all(|other| other.spec().name != tool.spec().name));
        [&native[..], &served].concat()
    }
}
