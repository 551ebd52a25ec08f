//! A session's MCP servers. Each connects in the background, and its tools join as soon as it has.

mod config;
mod tool;
mod transport;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use acpkit_core::text;
use acpkit_core::tool::Tool;
use rmcp::service::NotificationContext;
use rmcp::{ClientHandler, RoleClient};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

pub use self::config::{McpServer, Transport};
use crate::ChildEnvironment;

/// For how long after the session opens a model call waits for servers that are still starting.
const GRACE: Duration = Duration::from_secs(3);
/// `npx` may have to download the server first.
const DEADLINE: Duration = Duration::from_secs(60);
const HEALTH_POLL: Duration = Duration::from_secs(1);

/// Where the connection to one server stands, with its tools or the reason for its failure.
#[derive(Clone)]
pub enum Status {
    Starting,
    Ready(Vec<Arc<dyn Tool>>),
    Failed(String),
}

/// Dropping this disconnects, and ends every server that it started.
pub struct McpServers {
    servers: Vec<(McpServer, watch::Receiver<Status>, AbortOnDropHandle<()>)>,
    patience: Instant,
}

/// Hears that a server's tools have changed.
struct Listener(Arc<Notify>);

impl ClientHandler for Listener {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }

    fn get_info(&self) -> rmcp::model::ClientConfig {
        let mut info = rmcp::model::ClientConfig::default();
        (info.client_info.name, info.client_info.version) = ("acpkit".into(), env!("CARGO_PKG_VERSION").into());
        // rmcp's default is a later version, which has no handshake and announces no changes unasked.
        info.protocol_version = rmcp::model::ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }
}

impl McpServers {
    /// Returns at once, having added the servers' secrets to those of `environment`. Needs a Tokio runtime.
    pub fn connect(servers: Vec<McpServer>, environment: &ChildEnvironment, cwd: &Path) -> Self {
        servers.iter().flat_map(McpServer::secrets).for_each(|secret| environment.secrets.add(secret));
        let servers = servers.into_iter().map(|server| {
            let (report, status) = watch::channel(Status::Starting);
            let task = tokio::spawn(keep(server.clone(), environment.clone(), cwd.into(), report));
            (server, status, AbortOnDropHandle::new(task))
        });
        Self { servers: servers.collect(), patience: Instant::now() + GRACE }
    }

    /// Each server's name and state, once they have all started or had their chance to.
    pub async fn statuses(&self) -> Vec<(&str, Status)> {
        for (_, status, _) in &self.servers {
            let mut status = status.clone();
            let _ =
                tokio::time::timeout_at(self.patience, status.wait_for(|status| !matches!(status, Status::Starting)))
                    .await;
        }
        self.servers.iter().map(|(server, status, _)| (&*server.name, status.borrow().clone())).collect()
    }

    /// The tools of the servers that are ready. Of two with one name, the first counts.
    pub fn tools(statuses: &[(&str, Status)]) -> Vec<Arc<dyn Tool>> {
        let ready =
            statuses.iter().flat_map(|(_, status)| if let Status::Ready(tools) = status { &tools[..] } else { &[] });
        let mut names = HashSet::new();
        ready.filter(|tool| names.insert(&tool.spec().name)).cloned().collect()
    }
}

/// Connects, and keeps `report` true for as long as the connection lasts.
async fn keep(server: McpServer, environment: ChildEnvironment, cwd: PathBuf, report: watch::Sender<Status>) {
    let late = |_| format!("it did not answer within {} seconds", DEADLINE.as_secs());
    let serve = async {
        let changed = Arc::new(Notify::new());
        let connecting = transport::connect(&server.transport, Listener(changed.clone()), &environment, &cwd);
        let connection = timeout(DEADLINE, connecting).await.map_err(late)?.map_err(|error| text::causes(&*error))?;
        let peer = connection.service.peer();
        loop {
            let listed = match peer.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
                true => Vec::new(),
                false => timeout(DEADLINE, peer.list_all_tools()).await.map_err(late)?.map_err(transport::explain)?,
            };
            let used = listed.into_iter().filter(|listed| server.uses(&listed.name));
            report.send_replace(Status::Ready(
                used.map(|listed| tool::wrap(&server.name, listed, peer.clone())).collect(),
            ));
            while timeout(HEALTH_POLL, changed.notified()).await.is_err() {
                if peer.is_transport_closed() {
                    return Err::<std::convert::Infallible, String>("it closed the connection".into());
                }
            }
        }
    };
    let Err(mut why) = serve.await;
    if let Transport::Http { url, .. } | Transport::Sse { url, .. } = &server.transport {
        why = why.replace(url, &server.descriptor().target);
    }
    report.send_replace(Status::Failed(text::one_line(&environment.secrets.scrub(&why), 500)));
}
