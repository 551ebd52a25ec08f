//! The agent's side of each request.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use acpkit_core::client::Client;
use acpkit_core::event::Stop;
use acpkit_core::manifest::OptionValue;
use acpkit_core::{SessionId, lock, text};
use acpkit_session::{Host, MODE_OPTION, MODEL_OPTION, Outcome, Session, SessionError};
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{ClientCapabilities, PromptRequest};
use agent_client_protocol::{Error, ErrorCode, UntypedMessage};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::task::TaskTracker;

use crate::client::{Editor, SessionClient, has_meta};
use crate::wire::{self, SetupParams, invalid, session_error};
use crate::{AcpOptions, Drain};

const KEYS_METHOD: &str = "keys";
const LOGIN_METHOD: &str = "login";
/// Zed may not know a session yet when the first update for it arrives, so the commands are sent again.
const RESEND_AFTER: Duration = Duration::from_millis(250);
const MAX_UNDER_WAY: usize = 50_000;

pub(crate) struct Requests {
    pub host: Arc<Host>,
    pub options: AcpOptions,
    pub drain: Drain,
    /// Set by `initialize`.
    pub editor: OnceLock<Arc<Editor>>,
    /// The sessions that this client has open.
    pub sessions: Mutex<HashMap<SessionId, Arc<Session>>>,
    pub tasks: TaskTracker,
}

/// A reply, and a session whose commands are to follow it.
type Reply = Result<(Value, Option<Arc<Session>>), Error>;

fn parse<T: DeserializeOwned>(params: &Value) -> Result<T, Error> {
    T::deserialize(params).map_err(invalid)
}

fn field<T: DeserializeOwned>(params: &Value, name: &str) -> Result<T, Error> {
    T::deserialize(&params[name]).map_err(|error| invalid(format_args!("{name}: {error}")))
}

impl Requests {
    /// The reply to `initialize`.
    pub(crate) fn describe(&self, client: &ClientCapabilities) -> Value {
        let description = "Use a key from the environment, or one that `acpkit login` has stored";
        let mut methods = vec![json!({"id": KEYS_METHOD, "name": "Use my API key", "description": description})];
        if let Some(program) = &self.options.login_program {
            let name = "Store an API key";
            if client.auth.terminal {
                methods.push(json!({"type": "terminal", "id": LOGIN_METHOD, "name": name, "args": ["--login"]}));
            } else if has_meta(client, "terminal-auth") {
                let command = json!({"command": program.to_string_lossy(), "args": ["login"], "label": name});
                methods.push(json!({"id": LOGIN_METHOD, "name": name, "_meta": {"terminal-auth": command}}));
            }
        }
        let (accepts, mcp) = (self.host.config.source.accepts(), self.host.takes_mcp_servers());
        json!({
            "protocolVersion": 1,
            "agentInfo": {"name": "acpkit", "version": env!("CARGO_PKG_VERSION")},
            "authMethods": methods,
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": {"image": accepts.image, "audio": accepts.audio, "embeddedContext": accepts.embedded_context},
                "mcpCapabilities": {"http": mcp, "sse": mcp},
                "sessionCapabilities": {"list": {}, "resume": {}, "fork": {}, "close": {}, "delete": {}, "additionalDirectories": {}},
            },
        })
    }

    /// Answers a request from a task of its own.
    pub(crate) fn start(
        self: &Arc<Self>,
        UntypedMessage { method, params }: UntypedMessage,
        responder: Responder<Value>,
    ) {
        let overload = match self.tasks.len() {
            _ if self.drain.begun.is_cancelled() => Some("the server is shutting down; try again in a moment".into()),
            MAX_UNDER_WAY.. => Some(format!("{MAX_UNDER_WAY} requests are under way; wait for some replies")),
            _ => None,
        };
        if let Some(why) = overload {
            return drop(responder.respond_with_error(wire::error(ErrorCode::INTERNAL_ERROR, why)));
        }
        if method == "session/prompt" {
            return self.prompt(params, responder);
        }
        let requests = self.clone();
        self.tasks.spawn(async move {
            let (reply, opened) = match requests.answer(&method, &params).await {
                Ok((reply, opened)) => (Ok(reply), opened),
                Err(error) => (Err(error), None),
            };
            // This fails only if the client has gone.
            let _ = responder.respond_with_result(reply);
            if let Some((session, editor)) = opened.zip(requests.editor.get().cloned()) {
                // Finding skills reads the disk, so the reply goes first.
                tokio::task::yield_now().await;
                announce_commands(&session, &editor).await;
                let session = Arc::downgrade(&session);
                tokio::spawn(async move {
                    tokio::time::sleep(RESEND_AFTER).await;
                    if let Some(session) = session.upgrade() {
                        // Boxed, so that the task is small while it sleeps.
                        Box::pin(announce_commands(&session, &editor)).await;
                    }
                });
            }
        });
    }

    /// The turn starts before the next message is read, so that a cancel cannot overtake it.
    fn prompt(&self, params: Value, responder: Responder<Value>) {
        let started = self.session(&params).and_then(|session| {
            let blocks = params["prompt"].as_array().map(Vec::len);
            let request = PromptRequest::deserialize(params).map_err(invalid)?;
            if blocks != Some(request.prompt.len()) {
                return Err(invalid("the prompt has a malformed block"));
            }
            let parts = request.prompt.into_iter().map(wire::part).collect::<Result<_, _>>()?;
            Ok((session.prompt(parts), session))
        });
        let (mut turn, session) = match started {
            Ok((turn, session)) => (Box::pin(turn), session),
            Err(error) => return drop(responder.respond_with_error(error)),
        };
        self.tasks.spawn(async move {
            let withdrawn = responder.cancellation();
            let outcome = tokio::select! {
                biased;
                outcome = &mut turn => outcome,
                () = withdrawn.cancelled() => tokio::join!(turn, session.cancel()).0,
            };
            let _ = responder.respond_with_result(outcome.map(prompt_reply).map_err(wire::turn_error));
        });
    }

    async fn answer(&self, method: &str, params: &Value) -> Reply {
        let plain = |reply| Ok((reply, None));
        match method {
            "authenticate" => match &*field::<String>(params, "methodId")? {
                KEYS_METHOD | LOGIN_METHOD => self.host.check_keys().map_err(session_error).and(plain(json!({}))),
                other => Err(invalid(format_args!("there is no method {}", text::code(other)))),
            },
            "session/new" | "session/load" | "session/resume" | "session/fork" => self.open(method, params).await,
            "session/list" => {
                let cwd = field::<Option<PathBuf>>(params, "cwd")?;
                let cursor = field::<Option<String>>(params, "cursor")?;
                let page = self.host.list_sessions(cwd, cursor.as_deref()).await.map_err(session_error)?;
                let mut reply = json!({"sessions": page.sessions.iter().map(wire::session_info).collect::<Value>(), "nextCursor": page.next});
                acpkit_core::drop_nulls(&mut reply);
                plain(reply)
            }
            "session/close" => {
                self.close(self.session(params)?.id()).await;
                plain(json!({}))
            }
            "session/delete" => {
                let id = field(params, "sessionId")?;
                if let Ok(open) = self.session(params) {
                    open.cancel().await;
                }
                self.host.delete_session(&id).await.map_err(session_error)?;
                self.close(&id).await;
                plain(json!({}))
            }
            "session/set_mode" => {
                self.set(params, MODE_OPTION, OptionValue::Select(field(params, "modeId")?)).await.and(plain(json!({})))
            }
            // No longer in the protocol, but some clients still send it.
            "session/set_model" => self
                .set(params, MODEL_OPTION, OptionValue::Select(field(params, "modelId")?))
                .await
                .and(plain(json!({}))),
            "session/set_config_option" => plain(
                json!({"configOptions": self.set(params, &field::<String>(params, "configId")?, field(params, "value")?).await?}),
            ),
            _ => Err(wire::error(
                ErrorCode::METHOD_NOT_FOUND,
                format!("there is no method {}", text::code(&text::clip(method, 100))),
            )),
        }
    }

    async fn open(&self, method: &str, params: &Value) -> Reply {
        let (editor, setup) = (self.editor()?, parse::<SetupParams>(params)?.try_into()?);
        let replay = method == "session/load" && self.options.replay;
        let made = OnceLock::new();
        let connect =
            |id: &SessionId| -> Arc<dyn Client> { made.get_or_init(|| SessionClient::new(editor, id, replay)).clone() };
        let session = match method {
            "session/new" => self.host.new_session(setup, connect).await,
            "session/fork" => self.host.fork_session(&field(params, "sessionId")?, setup, connect).await,
            _ => {
                let id: SessionId = field(params, "sessionId")?;
                let earlier = lock(&self.sessions).get(&id).cloned();
                match earlier {
                    Some(earlier) => self.host.reopen_session(&earlier, setup, connect(&id), replay).await,
                    None => self.host.open_session(&id, setup, connect(&id), replay).await,
                }
            }
        };
        let session = session.map_err(session_error)?;
        let (options, is_new) = (session.options().await, matches!(method, "session/new" | "session/fork"));
        if options.is_err() && is_new {
            self.host.delete_session(session.id()).await.map_err(session_error)?;
        }
        let options = options.map_err(session_error)?;
        made.get().inspect(|client| client.knows(&options));
        let mut reply = wire::opened(&options, editor.has_toggles);
        if is_new {
            reply["sessionId"] = session.id().as_str().into();
        }
        let replaced = lock(&self.sessions).insert(session.id().clone(), session.clone());
        replaced.inspect(|earlier| drop(earlier.cancel()));
        Ok((reply, Some(session)))
    }

    /// Sets an option, and returns them all.
    async fn set(&self, params: &Value, option: &str, mut value: OptionValue) -> Result<Value, Error> {
        let (session, editor) = (self.session(params)?, self.editor()?);
        let set = async {
            let is_toggle = session.options().await?.iter().any(|it| it.label.id == option && it.choices.is_empty());
            if let Some(on) = value.selected().and_then(|text| text.parse().ok()).filter(|_| is_toggle) {
                value = OptionValue::Toggle(on);
            }
            session.set_option(option, value).await?;
            session.publish_controls().await?;
            session.options().await
        };
        Ok(wire::options(&set.await.map_err(session_error)?, editor.has_toggles))
    }

    fn editor(&self) -> Result<&Arc<Editor>, Error> {
        self.editor.get().ok_or_else(|| wire::error(ErrorCode::INVALID_REQUEST, "send `initialize` first"))
    }

    fn session(&self, params: &Value) -> Result<Arc<Session>, Error> {
        let id = field(params, "sessionId")?;
        let missing = || SessionError::NotFound(format!("session `{id}` is not open; load or resume it first"));
        lock(&self.sessions).get(&id).cloned().ok_or_else(|| session_error(missing()))
    }

    pub(crate) fn cancel(&self, id: &str) {
        let session = id.parse().ok().and_then(|id: SessionId| lock(&self.sessions).get(&id).cloned());
        session.inspect(|session| drop(session.cancel()));
    }

    /// Cancels a session's turn and lets go of it. It stays in the store.
    async fn close(&self, id: &SessionId) {
        let session = lock(&self.sessions).remove(id);
        if let Some(session) = session {
            session.cancel().await;
        }
    }

    pub(crate) fn cancel_all(&self) {
        lock(&self.sessions).values().for_each(|session| drop(session.cancel()));
    }

    pub(crate) fn close_all(&self) {
        drop(std::mem::take(&mut *lock(&self.sessions)));
    }
}

/// Through the crate's queue, so that it follows the reply that opened the session.
async fn announce_commands(session: &Arc<Session>, editor: &Editor) {
    if let Ok(commands) = session.commands().await {
        let params = json!({"sessionId": session.id(), "update": wire::commands(&commands)});
        let _ = editor.connection.send_notification(UntypedMessage { method: "session/update".into(), params });
    }
}

fn prompt_reply(Outcome { stop, usage }: Outcome) -> Value {
    let reason = match stop {
        Stop::Done | Stop::Waiting | Stop::Failed => "end_turn",
        Stop::Truncated => "max_tokens",
        Stop::Refused => "refusal",
        Stop::Exhausted => "max_turn_requests",
        Stop::Cancelled => "cancelled",
    };
    let mut reply = json!({"stopReason": reason});
    if usage.tokens() > 0 {
        reply["usage"] = json!({
            "totalTokens": usage.tokens(),
            "inputTokens": usage.input,
            "outputTokens": usage.output,
            "cachedReadTokens": usage.cache_read,
            "cachedWriteTokens": usage.cache_write,
        });
    }
    reply
}
