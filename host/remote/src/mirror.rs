//! A remote agent, as an editor's subprocess.
//!
//! Editors do not reconnect, so the mirror does. It remembers how the editor greeted the agent and which sessions it
//! has open, and repeats that to whichever server answers next. It never repeats a prompt.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acpkit_acp::lines::{self, Line};
use acpkit_core::{lock, text};
use futures::{Sink, SinkExt, StreamExt};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::dial::Connection;
use crate::metadata::Metadata;
use crate::socket::Link;
use crate::{Remote, withhold};

const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INTERNAL_ERROR: i32 = -32603;
const PARSE_ERROR: i32 = -32700;
const CANCEL_REQUEST: &str = "$/cancel_request";
/// How long the last replies may take, once the editor has closed its end.
const WIND_DOWN: Duration = Duration::from_secs(5);
/// How long a server may take over each request that is repeated to it.
const RESTORE: Duration = Duration::from_secs(60);

type Output = Pin<Box<dyn Sink<Vec<u8>, Error = std::io::Error> + Send>>;

struct Mirror {
    editor: tokio::sync::Mutex<Output>,
    editor_gone: CancellationToken,
    /// The editor's requests that await a reply, by their ids.
    pending: watch::Sender<HashMap<Value, Request>>,
    memory: Mutex<Memory>,
}

#[derive(Clone)]
struct Request {
    method: String,
    params: Value,
}

#[derive(Default)]
struct Memory {
    /// `initialize`, and then `authenticate`.
    greetings: Vec<Request>,
    /// What resumes each open session, by its id.
    sessions: HashMap<String, Value>,
    /// The server's id for each open question, by ours. A server's own may recur on its next connection, where a
    /// late answer would then approve another call.
    questions: HashMap<u64, Value>,
    asked: u64,
}

/// The connection that is in use.
struct Current {
    outgoing: mpsc::Sender<Vec<u8>>,
    metadata: Metadata,
    /// Ends when the connection has, and the editor has been told.
    relay: JoinHandle<()>,
}

/// Serves an editor from a remote agent until the editor goes. Fails if the last attempt to connect did.
pub async fn mirror(
    remote: Remote,
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<(), String> {
    let mirror = Arc::new(Mirror {
        editor: (Box::pin(lines::write(writer)) as Output).into(),
        editor_gone: CancellationToken::new(),
        pending: watch::Sender::default(),
        memory: Mutex::default(),
    });
    let mut lines = pin!(lines::read(reader).take_until(mirror.editor_gone.cancelled()));
    let mut current = None;
    let mut outcome = Ok(());
    while let Some(Ok(line)) = lines.next().await {
        let message = match line {
            Line::Message(line) => serde_json::from_str::<Map<_, _>>(&line).map_err(|error| {
                failure(
                    &Value::Null,
                    if error.is_data() { INVALID_REQUEST } else { PARSE_ERROR },
                    "a message must be one JSON object",
                )
                .to_string()
            }),
            Line::Refused(reply) => Err(reply),
        };
        let message = match message {
            Ok(message) => Value::Object(message),
            Err(reply) => {
                mirror.tell(reply).await;
                continue;
            }
        };
        if let Some(Current { relay, .. }) = current.take_if(|it: &mut Current| it.outgoing.is_closed()) {
            let _ = relay.await;
        }
        if current.is_none() && is_request(&message) {
            let connected = mirror.connect(&remote).await;
            outcome = connected.as_ref().map(drop).map_err(Clone::clone);
            current = connected.ok();
        }
        match (&current, &outcome) {
            (Some(current), _) => mirror.forward(message, current, &remote).await,
            (None, Err(why)) if is_request(&message) => mirror.tell(failure(&message["id"], INTERNAL_ERROR, why)).await,
            (None, _) => {}
        }
    }
    if let Some(current) = current {
        let _ = tokio::time::timeout(WIND_DOWN, mirror.wind_down(current)).await;
    }
    outcome
}

impl Mirror {
    async fn tell(&self, message: impl std::fmt::Display) {
        let line = line(message);
        if self.editor.lock().await.send(line).await.is_err() {
            self.editor_gone.cancel();
        }
    }

    async fn connect(self: &Arc<Self>, remote: &Remote) -> Result<Current, String> {
        let Connection { mut link, metadata, closed } = remote.connect().await?;
        self.restore(&mut link).await.ok_or("the server stopped answering as the sessions were resumed")?;
        let (mirror, outgoing) = (self.clone(), link.outgoing.downgrade());
        let relay = tokio::spawn(async move {
            while let Some(message) = link.incoming.recv().await {
                let Ok(message) = serde_json::from_str(&message).map(Value::Object) else { continue };
                if let Some((reply, outgoing)) = mirror.deliver(message).await.zip(outgoing.upgrade()) {
                    let _ = outgoing.send(line(reply)).await;
                }
            }
            mirror.lost(&closed.await.unwrap_or_default()).await;
        });
        Ok(Current { outgoing: link.outgoing, metadata, relay })
    }

    /// Brings a new connection to where the last one was. A session that does not open fails when it is next used.
    async fn restore(&self, link: &mut Link) -> Option<()> {
        let (greetings, sessions) = {
            let memory = lock(&self.memory);
            (memory.greetings.clone(), memory.sessions.clone())
        };
        let mut call = async |method: &str, params: Value| {
            link.outgoing
                .send(line(json!({"jsonrpc": "2.0", "id": "restore", "method": method, "params": params})))
                .await
                .ok()?;
            loop {
                // The editor has already seen whatever else comes.
                let message = tokio::time::timeout(RESTORE, link.incoming.recv()).await.ok()??;
                let message: Value = serde_json::from_str(&message).unwrap_or_default();
                if message["id"] == "restore" && !is_request(&message) {
                    message["error"]["message"]
                        .as_str()
                        .inspect(|why| tracing::warn!("{method} failed: {}", text::one_line(why, 300)));
                    return Some(message);
                }
            }
        };
        let mut resumes = false;
        for Request { method, params } in greetings {
            resumes |= call(&method, params).await?["result"]["agentCapabilities"]["sessionCapabilities"]["resume"]
                .is_object();
        }
        for params in sessions.into_values() {
            call(if resumes { "session/resume" } else { "session/load" }, params).await?;
        }
        Some(())
    }

    /// Sends on one of the editor's messages.
    async fn forward(&self, mut message: Value, current: &Current, remote: &Remote) {
        let (id, Metadata { max_size, remote_cwd }) = (message["id"].clone(), &current.metadata);
        let (method, is_request) = (message["method"].as_str().map(str::to_owned), is_request(&message));
        match (&method, message.get_mut("params")) {
            (Some(method), Some(params)) => {
                withhold::from_request(method, params, remote_cwd.as_deref(), remote.cwd.as_deref())
            }
            (Some(_), None) => {}
            (None, _) => match id.as_u64().and_then(|id| lock(&self.memory).questions.remove(&id)) {
                Some(theirs) => message["id"] = theirs,
                None => return,
            },
        }
        let mut sent = line(&message);
        if let Some(most) = max_size.filter(|most| sent.len() > *most) {
            let refusal = failure(
                &message["id"],
                INVALID_REQUEST,
                &format!("the message is over the server's limit of {most} bytes"),
            );
            match method {
                Some(_) => return self.tell(refusal).await,
                None => sent = line(refusal),
            }
        }
        if let Some(method) = method.filter(|_| is_request) {
            let mut params = message["params"].take();
            params.get_mut("prompt").map(Value::take);
            self.pending.send_modify(|pending| drop(pending.insert(id, Request { method, params })));
        }
        if current.outgoing.send(sent).await.is_err() {
            self.lost("it closed").await;
        }
    }

    /// Shows the editor one of the server's messages, or returns the refusal of it.
    async fn deliver(&self, mut message: Value) -> Option<Value> {
        // Some parsers would take `Method` for `method`.
        let is_known = |name: &str| matches!(name, "jsonrpc" | "id" | "method" | "params" | "result" | "error");
        message.as_object_mut()?.retain(|name, _| is_known(name));
        let id = message.get("id").cloned();
        match (message.get("method").map(|method| method.as_str().unwrap_or_default()), id) {
            (None, Some(id)) => {
                // Before the editor hears of it, since it may then use the id again.
                let mut request = None;
                self.pending.send_modify(|pending| request = pending.remove(&id));
                let request = request?;
                if let Some(result) = message.get_mut("result") {
                    lock(&self.memory).note(request, result);
                }
            }
            (Some(method), Some(theirs)) if withhold::QUESTIONS.contains(&method) => {
                let memory = &mut *lock(&self.memory);
                memory.asked += 1;
                memory.questions.insert(memory.asked, theirs);
                message["id"] = memory.asked.into();
            }
            (Some(_), Some(id)) => return Some(failure(&id, METHOD_NOT_FOUND, "the mirror passes on no such request")),
            (Some(CANCEL_REQUEST), None) => {
                let memory = lock(&self.memory);
                message = withdrawal(
                    *memory.questions.iter().find(|(_, theirs)| **theirs == message["params"]["requestId"])?.0,
                );
            }
            (Some(method), None) if withhold::NOTIFICATIONS.contains(&method) => {}
            (_, None) => return None,
        }
        self.tell(message).await;
        None
    }

    /// Ends all that was waiting on a connection.
    async fn lost(&self, why: &str) {
        let questions = std::mem::take(&mut lock(&self.memory).questions);
        for id in questions.into_keys() {
            self.tell(withdrawal(id)).await;
        }
        for (id, Request { method, .. }) in self.pending.send_replace(HashMap::new()) {
            let remedy = if method == "session/prompt" { "`/continue` reconnects and goes on" } else { "try again" };
            self.tell(failure(
                &id,
                INTERNAL_ERROR,
                &format!("the connection to the server was lost ({why}); {remedy}"),
            ))
            .await;
        }
    }

    /// Cancels the turns, and waits for the replies that a script which has closed its end still awaits.
    async fn wind_down(&self, Current { outgoing, relay, .. }: Current) {
        let pending = self.pending.borrow().clone();
        for Request { params, .. } in pending.into_values().filter(|request| request.method == "session/prompt") {
            let cancel =
                json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": params["sessionId"]}});
            let _ = outgoing.send(line(cancel)).await;
        }
        let _ = self.pending.subscribe().wait_for(HashMap::is_empty).await;
        drop(outgoing);
        let _ = relay.await;
    }
}

impl Memory {
    /// Takes in a request that succeeded.
    fn note(&mut self, mut request: Request, result: &mut Value) {
        let session = |holder: &Value| holder["sessionId"].as_str().map(str::to_owned);
        match &*request.method {
            "initialize" => {
                withhold::from_greeting(result);
                self.greetings = vec![request];
            }
            "authenticate" => {
                self.greetings.truncate(1);
                self.greetings.push(request);
            }
            "session/new" | "session/fork" | "session/load" | "session/resume" if request.params.is_object() => {
                if let Some(id) = session(result).or_else(|| session(&request.params)) {
                    (request.params["sessionId"], request.params["mcpServers"]) = (id.clone().into(), json!([]));
                    self.sessions.insert(id, request.params);
                }
            }
            "session/close" | "session/delete" => drop(session(&request.params).map(|id| self.sessions.remove(&id))),
            _ => {}
        }
    }
}

fn is_request(message: &Value) -> bool {
    message.get("id").is_some() && message.get("method").is_some()
}

fn line(message: impl std::fmt::Display) -> Vec<u8> {
    format!("{message}\n").into()
}

fn failure(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

fn withdrawal(id: u64) -> Value {
    json!({"jsonrpc": "2.0", "method": CANCEL_REQUEST, "params": {"requestId": id}})
}
