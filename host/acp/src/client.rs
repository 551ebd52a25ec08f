//! One session's view of the editor.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use acpkit_core::card::{Card, CardChange, CardContent, CardStatus};
use acpkit_core::client::{Client, Consent, FormReply, Permission, Update, no_forms, unfit_form};
use acpkit_core::manifest::ConfigOption;
use acpkit_core::plan::Plan;
use acpkit_core::tool::EXECUTE;
use acpkit_core::{Digest, Failure, SessionId, lock, random_id, text};
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ClientCapabilities, ElicitationSchema, ReadTextFileRequest, RequestPermissionOutcome, RequestPermissionResponse,
};
use agent_client_protocol::{Error, ErrorCode, UntypedMessage};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::markdown::{Defuser, defuse};
use crate::outbox::Outbox;
use crate::{AcpOptions, wire};

const KINDS: [&str; 2] = ["agent_message_chunk", "agent_thought_chunk"];
const PLAN_ID: &str = "acpkit.plan";

/// The editor at the other end of a connection, and what it can do.
pub(crate) struct Editor {
    pub connection: ConnectionTo<agent_client_protocol::Client>,
    pub outbox: Arc<Outbox>,
    pub has_toggles: bool,
    reads_files: bool,
    writes_files: bool,
    has_forms: bool,
    opens_urls: bool,
    plan_updates: bool,
    /// It can show a command's output as a terminal.
    has_terminal_view: bool,
}

impl Editor {
    pub(crate) fn new(
        connection: ConnectionTo<agent_client_protocol::Client>,
        outbox: Arc<Outbox>,
        capabilities: &ClientCapabilities,
        options: &AcpOptions,
    ) -> Self {
        let (elicitation, session) = (capabilities.elicitation.as_ref(), capabilities.session.as_ref());
        Self {
            connection,
            outbox,
            has_toggles: session
                .and_then(|session| session.config_options.as_ref())
                .is_some_and(|it| it.boolean.is_some()),
            reads_files: capabilities.fs.read_text_file,
            writes_files: capabilities.fs.write_text_file,
            has_forms: elicitation.is_some_and(|it| it.form.is_some()),
            opens_urls: elicitation.is_some_and(|it| it.url.is_some()),
            plan_updates: options.plan_updates && capabilities.plan.is_some(),
            has_terminal_view: has_meta(capabilities, "terminal_output"),
        }
    }
}

pub(crate) fn has_meta(capabilities: &ClientCapabilities, flag: &str) -> bool {
    capabilities.meta.as_ref().is_some_and(|meta| meta.get(flag) == Some(&Value::Bool(true)))
}

pub(crate) struct SessionClient {
    editor: Arc<Editor>,
    id: SessionId,
    seen: Mutex<Seen>,
}

/// What the editor has been told, where the next update depends on it.
#[derive(Default)]
struct Seen {
    /// Answers and thoughts. None between turns.
    streams: Option<Box<[Stream; 2]>>,
    mode: Option<String>,
    options: Option<Digest>,
    commands: Option<Digest>,
    /// A replay has no live output to show.
    replaying: bool,
    /// By the id of their card.
    terminals: HashMap<String, Terminal>,
    /// URL elicitations to complete when the turn ends.
    urls: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Terminal {
    Announced,
    Running,
    Exited,
}

/// A turn's answers, or its thoughts. A client may join all of either, whatever came between.
#[derive(Default)]
struct Stream {
    message: String,
    defuser: Defuser,
    /// Something else has been drawn since its last text.
    is_parted: bool,
}

impl SessionClient {
    pub(crate) fn new(editor: &Arc<Editor>, id: &SessionId, replaying: bool) -> Arc<Self> {
        Arc::new(Self { editor: editor.clone(), id: id.clone(), seen: Seen { replaying, ..Seen::default() }.into() })
    }

    /// Notes the options in the reply that opens the session. Any replay is over by then.
    pub(crate) fn knows(&self, options: &[ConfigOption]) {
        let mut seen = lock(&self.seen);
        seen.mode = wire::mode(options).and_then(|mode| mode.value.selected()).map(Into::into);
        (seen.options, seen.replaying) = (Some(Digest::of_json(options)), false);
    }

    fn send(&self, update: Value) {
        self.editor.outbox.update(&self.id, &update);
    }

    fn stream(&self, stream: &mut Stream, kind: &'static str, message: &str, text: &str) {
        let mut out = String::with_capacity(text.len() + 2);
        // Many clients run one message into the next.
        if stream.message != message {
            if stream.is_parted {
                stream.defuser.resume();
            } else if !stream.message.is_empty() {
                stream.defuser.next_message(&mut out);
            }
            self.editor.outbox.chunk(&self.id, kind, &std::mem::replace(&mut stream.message, message.into()), &out);
            out.clear();
        } else if stream.is_parted {
            stream.defuser.resume();
        }
        stream.is_parted = false;
        stream.defuser.push(text, &mut out);
        self.editor.outbox.chunk(&self.id, kind, message, &out);
    }

    /// Something else is about to be drawn after this text.
    fn part(&self, stream: &mut Stream, kind: &'static str) {
        let mut rest = String::new();
        stream.defuser.flush(&mut rest);
        self.editor.outbox.chunk(&self.id, kind, &stream.message, &rest);
        stream.is_parted = true;
    }

    fn card(&self, seen: &mut Seen, card: &Card, call: Option<(&str, &Value)>) {
        let mut update = wire::card(card);
        update["sessionUpdate"] = "tool_call".into();
        if let Some((name, arguments)) = call {
            (update["name"], update["rawInput"]) = (text::one_line(name, 100).into(), arguments.clone());
            if name == EXECUTE && self.editor.has_terminal_view && !seen.replaying {
                update["_meta"] = json!({"terminal_info": {"terminal_id": card.id}});
                seen.terminals.insert(card.id.clone(), Terminal::Announced);
            }
        }
        self.send(update);
    }

    fn change(&self, seen: &mut Seen, CardChange { id, status, content }: &CardChange) {
        let mut update = json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status});
        let is_final = matches!(status, CardStatus::Completed | CardStatus::Failed);
        let terminal = if is_final { seen.terminals.remove(id) } else { None };
        // A command that never exited, as when it was cancelled, would spin for ever.
        if terminal == Some(Terminal::Running) {
            update["_meta"] = json!({"terminal_exit": {"terminal_id": id, "exit_code": null, "signal": "SIGKILL"}});
        }
        if !content.is_empty() && terminal.is_none_or(|terminal| terminal == Terminal::Announced) {
            update["content"] = wire::content(content).into();
        }
        self.send(update);
    }

    /// `meta` is output or an exit. The first puts the terminal in place of the command's text.
    fn terminal(&self, seen: &mut Seen, card: &str, now: Terminal, meta: Value) {
        let Some(terminal) = seen.terminals.get_mut(card) else { return };
        let mut update = json!({"sessionUpdate": "tool_call_update", "toolCallId": card, "_meta": meta});
        if std::mem::replace(terminal, now) == Terminal::Announced {
            update["content"] = json!([{"type": "terminal", "terminalId": card}]);
        }
        self.send(update);
    }

    fn plan(&self, plan: Option<&Plan>) {
        let entries = wire::plan_entries(plan);
        self.send(match (self.editor.plan_updates, plan) {
            (false, _) => json!({"sessionUpdate": "plan", "entries": entries}),
            (true, Some(_)) => json!({"sessionUpdate": "plan_update", "plan": {"type": "items", "planId": PLAN_ID, "entries": entries}}),
            (true, None) => json!({"sessionUpdate": "plan_removed", "planId": PLAN_ID}),
        });
    }

    /// Dropping the future tells the editor that the request is off.
    async fn request(&self, method: &str, mut params: Value) -> Result<Value, Error> {
        params["sessionId"] = self.id.as_str().into();
        self.editor.connection.send_request(UntypedMessage { method: method.into(), params }).block_task().await
    }

    async fn elicit(&self, message: &str, mut params: Value) -> Result<FormReply, Failure> {
        params["message"] = defuse(message).into();
        match self.request("elicitation/create", params).await {
            Ok(mut reply) => Ok(match reply["action"].as_str() {
                Some("accept") => FormReply::accepted(Some(reply["content"].take())),
                Some("decline") => FormReply::Declined,
                _ => FormReply::Dismissed,
            }),
            Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                Err(Failure::unsupported("this client does not take such requests"))
            }
            Err(error) => Err(Failure::failed(format!("the editor could not ask: {}", error.message))),
        }
    }
}

/// Whether a value differs from the one that was last sent, which it now becomes.
fn is_news(last: &mut Option<Digest>, value: &impl Serialize) -> bool {
    let digest = Digest::of_json(value);
    last.replace(digest) != Some(digest)
}

#[async_trait]
impl Client for SessionClient {
    fn update(&self, update: Update<'_>) {
        let seen = &mut *lock(&self.seen);
        let streamed = match update {
            Update::Text { .. } => Some(0),
            Update::Thought { .. } => Some(1),
            _ => None,
        };
        if streamed.is_some() || matches!(update, Update::User(_) | Update::Card { .. } | Update::Idle) {
            let streams = seen.streams.iter_mut().flat_map(|streams| streams.iter_mut()).enumerate();
            streams
                .filter(|(kind, _)| streamed != Some(*kind))
                .for_each(|(kind, stream)| self.part(stream, KINDS[kind]));
        }
        seen.streams.take_if(|_| matches!(update, Update::User(_) | Update::Idle));
        match update {
            Update::Text { message, text } | Update::Thought { message, text } => {
                let kind = streamed.unwrap_or_default();
                self.stream(&mut seen.streams.get_or_insert_default()[kind], KINDS[kind], message, text);
            }
            Update::User(message) => message.parts.iter().filter_map(wire::block).for_each(|content| {
                let mut update = json!({"sessionUpdate": "user_message_chunk", "messageId": message.id});
                update["content"] = content;
                self.send(update);
            }),
            Update::Card { card, call } => self.card(seen, card, call),
            Update::CardChange(change) => self.change(seen, change),
            Update::Output { card, text } => self.terminal(
                seen,
                card,
                Terminal::Running,
                json!({"terminal_output": {"terminal_id": card, "data": text}}),
            ),
            Update::Exited { card, status } => {
                self.terminal(
                    seen,
                    card,
                    Terminal::Exited,
                    json!({"terminal_exit": {"terminal_id": card, "exit_code": status, "signal": null}}),
                );
            }
            Update::Plan(plan) => self.plan(plan),
            Update::Title(title) => self.send(json!({"sessionUpdate": "session_info_update", "title": defuse(title)})),
            // The protocol has no way to say that the size is unknown. The turn's reply still carries the tokens.
            Update::Usage { used, window: Some(size), cost } => {
                let cost = cost.map(|amount| json!({"amount": amount, "currency": "USD"}));
                self.send(json!({"sessionUpdate": "usage_update", "used": used, "size": size, "cost": cost}));
            }
            Update::Options(options) if is_news(&mut seen.options, &options) => {
                let mode = wire::mode(options).and_then(|mode| mode.value.selected());
                if let Some(mode) = mode.filter(|mode| seen.mode.replace((*mode).into()).as_deref() != Some(mode)) {
                    self.send(json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}));
                }
                self.send(json!({"sessionUpdate": "config_option_update", "configOptions": wire::options(options, self.editor.has_toggles)}));
            }
            Update::Commands(commands) if is_news(&mut seen.commands, &commands) => self.send(wire::commands(commands)),
            Update::Idle => seen.urls.drain(..).for_each(|id| {
                let complete =
                    json!({"jsonrpc": "2.0", "method": "elicitation/complete", "params": {"elicitationId": id}});
                self.editor.outbox.line(&complete.to_string());
            }),
            _ => {}
        }
    }

    async fn ready(&self) {
        self.editor.outbox.ready_for_updates().await;
    }

    async fn permit(&self, request: &Permission) -> Option<Consent> {
        let always = request.always.as_deref().map(|covers| defuse(&text::printable(covers)));
        let for_always = |name: fn(&str) -> String| always.as_deref().map(name);
        // Toad shows a diff without the card's title.
        let has_diff = request.card.content.iter().any(|content| matches!(content, CardContent::Diff(_)));
        let allow = request
            .caution
            .as_ref()
            .filter(|_| has_diff)
            .map_or("Allow".into(), |caution| format!("Allow ({})", defuse(caution)));
        let choices = [
            (Consent::AllowOnce, "allow_once", "allow_once", Some(allow)),
            (
                Consent::AllowForSession,
                "allow_always",
                "allow_always",
                for_always(|it| format!("Always allow {it} in this session")),
            ),
            (
                Consent::AllowForWorkspace,
                "allow_workspace",
                "allow_always",
                for_always(|it| format!("Always allow {it} in this workspace")),
            ),
            (Consent::RejectOnce, "reject_once", "reject_once", Some("Reject".into())),
            (
                Consent::RejectForSession,
                "reject_always",
                "reject_always",
                for_always(|it| format!("Always reject {it} in this session")),
            ),
        ];
        let offered = || choices.iter().filter(|(.., name)| name.is_some());
        let options: Value =
            offered().map(|(_, id, kind, name)| json!({"optionId": id, "kind": kind, "name": name})).collect();
        let mut call = wire::card(&request.card);
        call["rawInput"] = request.arguments.clone();
        let reply = self
            .request("session/request_permission", Value::from_iter([("toolCall", call), ("options", options)]))
            .await;
        match RequestPermissionResponse::deserialize(reply.ok()?).ok()?.outcome {
            RequestPermissionOutcome::Cancelled => Some(Consent::Cancel),
            RequestPermissionOutcome::Selected(chosen) => {
                offered().find(|choice| choice.1 == &*chosen.option_id.0).map(|choice| choice.0)
            }
            _ => None,
        }
    }

    async fn form(&self, message: &str, schema: Value) -> Result<FormReply, Failure> {
        if !self.editor.has_forms {
            return Err(no_forms());
        }
        let is_flat =
            |it: &Value| matches!(it["type"].as_str(), Some("string" | "number" | "integer" | "boolean" | "array"));
        let fields = schema["properties"].as_object().filter(|fields| fields.values().all(is_flat));
        let schema = fields.and_then(|_| ElicitationSchema::deserialize(&schema).ok());
        let schema = schema.ok_or_else(unfit_form)?;
        self.elicit(message, json!({"mode": "form", "requestedSchema": schema})).await
    }

    fn opens_urls(&self) -> bool {
        self.editor.opens_urls
    }

    async fn open_url(&self, message: &str, url: &str) -> Result<FormReply, Failure> {
        let id = random_id();
        let reply = self.elicit(message, json!({"mode": "url", "elicitationId": id, "url": url})).await?;
        lock(&self.seen).urls.extend(matches!(reply, FormReply::Accepted(_)).then_some(id));
        Ok(reply)
    }

    fn reads_files(&self) -> bool {
        self.editor.reads_files
    }

    fn writes_files(&self) -> bool {
        self.editor.writes_files
    }

    async fn read_file(&self, path: &Path) -> Option<String> {
        let request = ReadTextFileRequest::new(self.id.to_string(), path);
        self.editor.connection.send_request(request).block_task().await.ok().map(|reply| reply.content)
    }

    async fn write_file(&self, path: &Path, text: &str) -> Result<(), Failure> {
        let written =
            self.request("fs/write_text_file", json!({"path": path.to_string_lossy(), "content": text})).await;
        written
            .map(drop)
            .map_err(|error| Failure::failed(format!("the editor did not write the file: {}", error.message)))
    }
}
