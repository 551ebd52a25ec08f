//! The host, as one running node, router, factory or tool sees it.

use std::sync::Arc;

use acpkit_core::blueprint::{MESSAGES, ModelSettings, Write, WriteOp};
use acpkit_core::channel::Messages;
use acpkit_core::event::{Json, Step};
use acpkit_core::files::{FileOp, FileReply};
use acpkit_core::http::{HttpRequest, HttpResponse};
use acpkit_core::message::{Message, ToolCall};
use acpkit_core::node::{History, NodeContext, SessionOp};
use acpkit_core::tool::ToolSpec;
use acpkit_core::{Digest, Failure, Fault, text};
use acpkit_gate::{Call, Gate, ModelCall, Scope, Slot};
use acpkit_models::Finish;
use acpkit_tools::{files, http};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::scheduler::{Frame, Level};
use crate::{Component, Resources, reduce};

const MAX_REDIRECTS: usize = 10;

pub(crate) struct Task {
    pub resources: Arc<Resources>,
    /// Whose code is running.
    pub component: Arc<Component>,
    pub scope: Arc<Scope>,
    pub sight: Sight,
}

/// What a task can see of the graph.
pub(crate) enum Sight {
    /// The step's snapshot, with these writes applied.
    Graph(Arc<Frame>, Vec<Write>),
    Factory,
    /// It sees only its arguments. `Level` is where it was called from.
    Provider(Level),
}

impl Task {
    pub(crate) fn within(frame: &Arc<Frame>, scope: Arc<Scope>, writes: Vec<Write>) -> Arc<Self> {
        let resources = &frame.engine.resources;
        Self::new(resources, &resources.component, scope, Sight::Graph(frame.clone(), writes))
    }

    pub(crate) fn new(
        resources: &Arc<Resources>,
        component: &Arc<Component>,
        scope: Arc<Scope>,
        sight: Sight,
    ) -> Arc<Self> {
        Arc::new(Self { resources: resources.clone(), component: component.clone(), scope, sight })
    }

    pub(crate) fn gate(&self) -> &Arc<Gate> {
        &self.resources.gate
    }

    pub(crate) fn frame(&self) -> Result<&Arc<Frame>, Failure> {
        match &self.sight {
            Sight::Graph(frame, _) => Ok(frame),
            Sight::Factory => Err(Failure::denied("a factory has no channels or tools yet")),
            Sight::Provider(_) => Err(Failure::denied("a tool provider sees only its arguments")),
        }
    }

    pub(crate) fn level(&self) -> Level {
        match &self.sight {
            Sight::Graph(frame, _) => frame.level,
            Sight::Factory => Level::Root,
            Sight::Provider(level) => *level,
        }
    }

    fn writes_to<'a>(&'a self, channel: &'a str) -> impl Iterator<Item = &'a Write> {
        let writes = if let Sight::Graph(_, writes) = &self.sight { &writes[..] } else { &[] };
        writes.iter().filter(move |write| write.channel == channel)
    }

    /// The last of [`NodeContext::messages`], without copying the rest when the task has just added it.
    pub(crate) fn last_message(&self, channel: &str) -> Result<Option<Arc<Message>>, Fault> {
        match self.writes_to(channel).collect::<Vec<_>>()[..] {
            [Write { op: WriteOp::Put(new), .. }] if !self.frame()?.channels.has_message(channel, &new.id) => {
                Ok(Some(new.clone()))
            }
            _ => Ok(self.messages(channel)?.last().cloned()),
        }
    }

    pub(crate) async fn call_model(
        &self,
        history: History,
        mut settings: ModelSettings,
        bound_for: Option<String>,
    ) -> Result<(Arc<Message>, Finish), Fault> {
        let slot = self.scope.slot()?;
        let (messages, channel, guidance) = match history {
            History::Channel(channel) => (self.messages(&channel)?, Some(channel), self.resources.guidance().await?),
            History::Messages(mut messages) => {
                for (place, message) in messages.iter_mut().enumerate().filter(|(_, message)| message.id.is_empty()) {
                    Arc::make_mut(message).id = place.to_string();
                }
                (messages.into(), None, "".into())
            }
        };
        let (tools, toolset) = match &self.sight {
            Sight::Graph(frame, _) => (self.offered(settings.tools.as_deref()).await?, frame.engine.program.toolset),
            _ => Default::default(),
        };
        let in_subagent = self.level() == Level::Subagent;
        settings.shown &= !in_subagent;
        let is_conversation = !in_subagent && channel.as_deref() == Some(MESSAGES);
        let choice = self.resources.model.clone();
        let call =
            ModelCall { choice, settings, guidance, messages, channel, is_conversation, bound_for, tools, toolset };
        self.gate().complete(slot, call).await
    }

    async fn request_once(&self, request: &HttpRequest) -> Result<HttpResponse, Fault> {
        let slot = self.scope.slot()?;
        let call = Call::direct("http", json!(request), http::card(&slot.key, request));
        let response = self.gate().perform(slot, call, || {
            let declared = &self.component.plugin.manifest.secrets;
            if let Some(header) =
                request.secret_headers.iter().find(|it| declared.iter().all(|secret| secret.name != it.secret))
            {
                return Err(Failure::denied(format!("the manifest declares no secret {}", text::code(&header.secret))));
            }
            let bound = match request.secret_headers[..] {
                [] => Default::default(),
                _ => self.gate().config.models.credentials()?.secrets,
            };
            self.resources.http.prepare(request, &bound)
        });
        response.await?.parse()
    }
}

/// Takes a file operation that no model asked for through the gate.
pub async fn file_call(files: &Arc<files::Files>, slot: Slot, op: FileOp) -> Result<FileReply, Fault> {
    let gate = slot.scope().gate.clone();
    let mut named = json!(op);
    let (mut arguments, name) = (named["arguments"].take(), named["tool"].as_str().unwrap_or_default());
    acpkit_core::drop_nulls(&mut arguments);
    let card = gate.log.state(|state| files::card_hints(name).card(&slot.key, name, &arguments, &state.place.cwd));
    gate.perform(slot, Call::direct(name, arguments, card), || files.prepare(op)).await?.parse()
}

#[async_trait]
impl NodeContext for Task {
    async fn read(&self, channel: &str) -> Result<Arc<Value>, Fault> {
        let frame = self.frame()?;
        frame.wiring().value_channel(channel)?;
        let mut value = frame.channels.value(channel).cloned().unwrap_or_default();
        let own: Vec<_> = self.writes_to(channel).collect();
        for (_, change) in
            reduce::reduce(frame.wiring(), &frame.engine.guests, &frame.channels, own.into_iter()).await?.changes
        {
            change.apply_to(Arc::make_mut(&mut value));
        }
        Ok(value)
    }

    fn messages(&self, channel: &str) -> Result<Arc<Messages>, Fault> {
        let frame = self.frame()?;
        frame.wiring().messages_channel(channel)?;
        let (mut view, mut step) = (frame.channels.clone(), Step::default());
        let ops: Vec<_> = self.writes_to(channel).map(|write| &write.op).collect();
        let changes = reduce::fold_messages(&view, channel, &ops, &mut step.messages)?;
        step.changes = changes.into_iter().map(|change| (channel.into(), change)).collect();
        reduce::apply(&mut view, &step)?;
        Ok(view.messages(channel))
    }

    async fn complete(&self, history: History, settings: ModelSettings) -> Result<Arc<Message>, Fault> {
        Ok(self.call_model(history, settings, None).await?.0)
    }

    async fn file(&self, op: FileOp) -> Result<FileReply, Fault> {
        file_call(&self.resources.files, self.scope.slot()?, op).await
    }

    async fn http(&self, mut request: HttpRequest) -> Result<HttpResponse, Fault> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.request_once(&request).await?;
            let Some(next) = http::redirect(request, &response) else { return Ok(response) };
            request = next;
        }
        Err(Failure::failed(format!("there were more than {MAX_REDIRECTS} redirects")).into())
    }

    async fn tools(&self) -> Result<Vec<Arc<ToolSpec>>, Fault> {
        self.list_tools().await
    }

    async fn call_tools(&self, calls: Vec<ToolCall>) -> Result<Messages, Fault> {
        self.run_tools(calls, None, None).await
    }

    async fn session(&self, op: SessionOp) -> Result<Json, Fault> {
        self.interact(op).await
    }

    fn now(&self) -> Result<u64, Fault> {
        self.scope.now()
    }

    fn seed(&self) -> Digest {
        // A factory's numbers must be the same in every run that reuses its graph.
        let log = &self.gate().log;
        let run = (!self.scope.is_building()).then(|| {
            log.state(|state| state.run.as_ref().map_or_else(|| log.id().to_string(), |run| run.seed.clone()))
        });
        Digest::of_json(&(run, self.scope.stable_path()))
    }
}
