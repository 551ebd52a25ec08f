//! A component's tools, as an MCP server. Each call is a turn of one session, so the gate and the log apply as ever.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use acpkit_core::card::CardContent;
use acpkit_core::client::{Client, Consent, FormReply, Permission, Update, no_forms, unfit_form};
use acpkit_core::message::{Part, ToolCall};
use acpkit_core::{Failure, random_id, text, to_json};
use async_trait::async_trait;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelledNotificationParam, ClientResult, ElicitRequest,
    ElicitationAction, Implementation, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerCapabilities,
    ServerConfig, ServerRequest, Tool,
};
use rmcp::service::{ElicitationMode, PeerRequestOptions, RequestContext, ServerInitializeError};
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler, ServiceError, ServiceExt};
use serde_json::{Value, json};
use similar::TextDiff;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{Error, Host, Session, Setup};

/// Later versions do not let a server ask anything in the middle of a call.
const VERSIONS: &[ProtocolVersion] = &[
    ProtocolVersion::V_2024_11_05,
    ProtocolVersion::V_2025_03_26,
    ProtocolVersion::V_2025_06_18,
    ProtocolVersion::V_2025_11_25,
];

/// Serves the tools that a host's components supply to one MCP client, until it goes.
pub async fn serve_mcp(
    host: Arc<Host>,
    setup: Setup,
    reader: impl AsyncRead + Send + Unpin + 'static,
    writer: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<(), Error> {
    let user = Arc::new(McpUser::default());
    let session = host.new_session(setup, |_| user.clone()).await?;
    let tools = match session.guest_tools().await {
        Ok(tools) if !tools.is_empty() => tools,
        other => {
            host.delete_session(session.id()).await?;
            other?;
            return Err(Error::Usage(format!("{} has no tools of its own to serve", host.config.source.id())));
        }
    };
    let tools = tools.iter().map(|spec| {
        Tool::new(
            spec.name.clone(),
            spec.description.clone(),
            spec.schema.source().as_object().cloned().unwrap_or_default(),
        )
    });
    tracing::info!(session = %session.id(), "serving over MCP");
    let server = ToolServer {
        tools: tools.collect(),
        session: session.clone(),
        user: user.clone(),
        one_at_a_time: Default::default(),
    };
    let served = match server.serve((reader, writer)).await {
        Ok(running) => {
            drop(running.waiting().await);
            Ok(())
        }
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Error::Failed(format!("the client did not start as MCP requires: {error}"))),
    };
    session.cancel().await;
    // Clients start their servers whether or not they will call them.
    if user.peer.get().is_none() {
        host.delete_session(session.id()).await?;
    }
    served
}

struct ToolServer {
    tools: Vec<Tool>,
    session: Arc<Session>,
    user: Arc<McpUser>,
    one_at_a_time: tokio::sync::Mutex<()>,
}

impl ServerHandler for ToolServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("acpkit", env!("CARGO_PKG_VERSION")))
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        VERSIONS.into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if self.tools.iter().all(|tool| tool.name != request.name) {
            let name = text::code(&text::clip(&request.name, 100));
            let known = text::names(self.tools.iter().map(|it| &it.name));
            return Err(ErrorData::invalid_params(format!("there is no tool {name}; there are {known}"), None));
        }
        self.user.peer.get_or_init(|| context.peer.clone());
        let queued = context.ct.run_until_cancelled(self.one_at_a_time.lock()).await;
        let _alone = queued.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?;
        let arguments = to_json(&request.arguments.unwrap_or_default());
        let call = ToolCall { id: random_id(), name: request.name.into(), arguments, seal: Default::default() };
        let mut turn = std::pin::pin!(self.session.call_tool(call));
        let answer = tokio::select! {
            answer = &mut turn => answer,
            () = context.ct.cancelled() => tokio::join!(turn, self.session.cancel()).0,
        };
        let (content, failed) = match answer {
            Ok(message) => (message.parts.iter().filter_map(block).collect(), message.failed),
            Err(error) => (json!([{"type": "text", "text": format!("Error: {error}")}]), true),
        };
        let result = serde_json::from_value::<CallToolResult>(json!({"content": content, "isError": failed}));
        result.map(Into::into).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

fn block(part: &Part) -> Option<Value> {
    match part {
        Part::Media(media) => Some(acpkit_acp::media_block(media)),
        other => Some(json!({"type": "text", "text": other.text()?})),
    }
}

/// Dropping the future withdraws the question.
async fn ask(peer: Peer<RoleServer>, question: ElicitRequest) -> Result<ClientResult, ServiceError> {
    let asked =
        peer.send_cancellable_request(ServerRequest::ElicitRequest(question), PeerRequestOptions::no_options()).await?;
    let (id, (answered, outcome)) = (asked.id.clone(), tokio::sync::oneshot::channel());
    tokio::spawn(async move {
        if outcome.await.is_err() {
            let _ = peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await;
        }
    });
    let reply = asked.await_response().await;
    let _ = answered.send(());
    reply
}

/// Whoever is behind the MCP client. They can be asked things if it takes elicitations.
#[derive(Default)]
struct McpUser {
    /// Set by the first call.
    peer: OnceLock<Peer<RoleServer>>,
}

#[async_trait]
impl Client for McpUser {
    fn update(&self, _: Update<'_>) {}

    async fn permit(&self, request: &Permission) -> Option<Consent> {
        let content = request.card.content.iter().map(|content| match content {
            CardContent::Markdown(markdown) => markdown.clone(),
            CardContent::Diff(diff) => {
                let (path, old) = (diff.path.to_string_lossy(), diff.old.as_deref().unwrap_or_default());
                text::fenced(&TextDiff::from_lines(old, &diff.new).unified_diff().header(&path, &path).to_string())
            }
        });
        let message = [request.card.title.clone()].into_iter().chain(content).collect::<Vec<_>>().join("\n\n");
        let always = request
            .always
            .as_ref()
            .map(|covers| (format!("Always allow {covers} in this session"), Consent::AllowForSession));
        let choices =
            [Some(("Allow".into(), Consent::AllowOnce)), always, Some(("Reject".into(), Consent::RejectOnce))];
        let names: Vec<&String> = choices.iter().flatten().map(|(name, _)| name).collect();
        let schema = json!({"type": "object", "properties": {"decision": {"type": "string", "enum": names}}, "required": ["decision"]});
        match self.form(&message, schema).await.ok()? {
            FormReply::Accepted(filled) => {
                choices.into_iter().flatten().find(|(name, _)| filled["decision"] == **name).map(|it| it.1)
            }
            FormReply::Declined | FormReply::Dismissed => Some(Consent::RejectOnce),
        }
    }

    async fn form(&self, message: &str, schema: Value) -> Result<FormReply, Failure> {
        let peer = self.peer.get().filter(|peer| peer.supported_elicitation_modes().contains(&ElicitationMode::Form));
        let peer = peer.ok_or_else(no_forms)?;
        let request = json!({"mode": "form", "message": acpkit_acp::defuse(message), "requestedSchema": schema});
        let request = serde_json::from_value(request).map_err(|_| unfit_form())?;
        let ClientResult::ElicitResult(reply) = ask(peer.clone(), ElicitRequest::new(request))
            .await
            .map_err(|error| Failure::failed(format!("the client could not ask: {error}")))?
        else {
            return Err(Failure::failed("the client did not answer as MCP requires"));
        };
        Ok(match reply.action {
            ElicitationAction::Accept => FormReply::accepted(reply.content),
            ElicitationAction::Decline => FormReply::Declined,
            _ => FormReply::Dismissed,
        })
    }
}
