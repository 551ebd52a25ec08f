//! One open session.

use std::sync::{Arc, Mutex};

use acpkit_core::card::{Card, CardChange, CardContent, CardStatus};
use acpkit_core::client::{Client, Update};
use acpkit_core::event::{Delivery, Event};
use acpkit_core::manifest::{Context, Controls};
use acpkit_core::message::Part;
use acpkit_core::plan::Plan;
use acpkit_core::{SessionId, lock, random_id};
use acpkit_gate::{Gate, Grants};
use acpkit_graph::{Engine, Program, Resources};
use acpkit_sandbox::Allowance;
use acpkit_store::{Durability, Log, Record, State, survivors};
use acpkit_tools::files::{Files, Layout, VirtualFolders};
use acpkit_tools::mcp::McpServer;
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use crate::external::ExternalTools;
use crate::{Agent, Host, Outcome, SessionError, turn};

/// An idle session holds no instance, file or lock.
pub struct Session {
    pub(crate) host: Arc<Host>,
    pub(crate) agent: Arc<Agent>,
    pub(crate) log: Arc<Log>,
    pub(crate) client: Arc<dyn Client>,
    pub(crate) external: Arc<ExternalTools>,
    /// What the agent computed, and from what.
    pub(crate) computed: Mutex<Option<Box<(Context, Controls)>>>,
    program: Mutex<Option<Arc<Program>>>,
    running: Mutex<Option<Running>>,
    pub(crate) room: Arc<OwnedSemaphorePermit>,
}

#[derive(Clone, Default)]
struct Running {
    cancel: CancellationToken,
    ended: CancellationToken,
}

/// Marks a session busy for as long as it lives.
struct Busy(Arc<Session>);

impl Drop for Busy {
    fn drop(&mut self) {
        if let Some(running) = lock(&self.0.running).take() {
            running.ended.cancel();
        }
        self.0.host.turn_ended.notify_one();
    }
}

impl Session {
    pub(crate) fn new(
        host: &Arc<Host>,
        agent: Arc<Agent>,
        log: Arc<Log>,
        client: Arc<dyn Client>,
        servers: Vec<McpServer>,
        room: Arc<OwnedSemaphorePermit>,
    ) -> Arc<Self> {
        log.attach(client.clone());
        let external = Arc::new(ExternalTools::connect(host, &agent, &log, servers));
        let (computed, program, running) = Default::default();
        Arc::new(Self { host: host.clone(), agent, log, client, external, computed, program, running, room })
    }

    /// What a client gives to load, resume or fork it later.
    pub fn id(&self) -> &SessionId {
        self.log.id()
    }

    /// Reads the session's channels, plan, metadata and the rest.
    pub fn state<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        self.log.state(read)
    }

    /// Starts a turn at once, so that a `cancel` that follows finds it. The turn runs even if the future is dropped.
    pub fn prompt(
        self: &Arc<Self>,
        parts: Vec<Part>,
    ) -> impl Future<Output = Result<Outcome, SessionError>> + Send + use<> {
        self.start(|session, cancel| turn::run(session, parts, cancel))
    }

    /// Spawns a turn, unless one is running.
    pub(crate) fn start<T: Send + 'static, F, S>(
        self: &Arc<Self>,
        turn: S,
    ) -> impl Future<Output = Result<T, SessionError>> + Send + use<T, F, S>
    where
        S: FnOnce(Arc<Self>, CancellationToken) -> F,
        F: Future<Output = Result<T, SessionError>> + Send + 'static,
    {
        let started = self.check_idle_and(|running| {
            let (busy, cancel) = (Busy(self.clone()), running.insert(Running::default()).cancel.clone());
            let turn = Box::pin(turn(self.clone(), cancel));
            tokio::spawn(async move {
                let _busy = busy;
                turn.await
            })
        });
        async { started?.await.map_err(|error| SessionError::Failed(format!("acpkit itself failed: {error}")))? }
    }

    /// Fails if a turn is running.
    pub fn check_idle(&self) -> Result<(), SessionError> {
        self.check_idle_and(|_| ())
    }

    fn check_idle_and<T>(&self, then: impl FnOnce(&mut Option<Running>) -> T) -> Result<T, SessionError> {
        match &mut *lock(&self.running) {
            Some(_) => {
                Err(SessionError::Busy(format!("session `{}` is running a turn; wait for it, or cancel it", self.id())))
            }
            idle => Ok(then(idle)),
        }
    }

    /// Cancels the turn, if there is one. The future ends when the turn has.
    pub fn cancel(&self) -> impl Future<Output = ()> + Send + use<> {
        let running = lock(&self.running).clone().inspect(|running| running.cancel.cancel());
        async {
            if let Some(running) = running {
                running.ended.cancelled_owned().await;
            }
        }
    }

    /// Shows something that happened outside the agent. A card with no id is given one.
    pub async fn show(&self, card: Card) -> Result<(), SessionError> {
        let id = Some(card.id).filter(|id| !id.is_empty()).unwrap_or_else(random_id);
        let event = match self.state(|state| state.open_cards.contains(&id)) {
            true => Event::CardChanged(CardChange { id, status: card.status, content: card.content }),
            false => Event::Shown(Card { id, title: Card::title(&card.title), ..card }),
        };
        self.record([event]).await
    }

    /// Replaces the plan, or with None, removes it.
    pub async fn set_plan(&self, plan: Option<Plan>) -> Result<(), SessionError> {
        self.record(self.state(|state| Event::replan(state.plan.as_ref(), plan))).await
    }

    /// Sets a value that the agent can read, or with None, removes it.
    pub async fn set_metadata(&self, key: &str, value: Option<Value>) -> Result<(), SessionError> {
        self.record([Event::Metadata { key: key.into(), value }]).await
    }

    /// Stores events, within a turn or between two.
    pub(crate) async fn record(&self, events: impl IntoIterator<Item = Event>) -> Result<(), SessionError> {
        let _hold = self.log.hold().await?;
        self.log.append_all(events);
        Ok(self.log.commit(Durability::Synced).await?)
    }

    /// Builds the agent's graph, as a prompt would, and runs none of it.
    pub async fn program(self: &Arc<Self>) -> Result<Arc<Program>, SessionError> {
        Ok(self.idle_engine().await?.program.clone())
    }

    pub(crate) async fn idle_engine(&self) -> Result<Arc<Engine>, SessionError> {
        let (_hold, controls) = (self.log.hold().await?, self.controls().await?);
        let engine = self.engine(&self.gate(&controls), &self.files(), &controls).await;
        self.log.commit(Durability::Written).await?;
        Ok(engine?)
    }

    /// Shows the client the conversation, less what was rewound.
    pub(crate) async fn replay(&self, records: Vec<Record>) {
        // Only the last of these matters, and some clients would draw each.
        let is_current = |event: &Event| matches!(event, Event::Spent { context: Some(_), .. });
        let last_usage = survivors(&records)
            .rfind(|(record, alive)| *alive && is_current(&record.event))
            .map(|(record, _)| record.seq);
        let is_shown =
            |(record, alive): (&Record, bool)| (alive && !is_current(&record.event)) || Some(record.seq) == last_usage;
        let shown: Vec<_> = survivors(&records).map(is_shown).collect();
        // Each is freed on the way, and not while the client waits for the reply.
        for (record, _) in records.into_iter().zip(shown).filter(|(_, shown)| *shown) {
            record.event.show(&*self.client, Delivery::Replay);
            self.client.ready().await;
        }
        for change in self.state(|state| unfinished_cards(state, false)) {
            self.client.update(Update::CardChange(&change));
        }
        self.client.update(Update::Idle);
    }

    pub(crate) fn gate(&self, controls: &Controls) -> Arc<Gate> {
        Gate::new(
            self.host.config.gate.clone(),
            self.host.seat(),
            self.log.clone(),
            self.client.clone(),
            controls.modes.clone(),
        )
    }

    pub(crate) fn grants(&self) -> Arc<Grants> {
        let component = &self.agent.component;
        Grants::new(self.host.config.source.id(), component.plugin.digest, component.capabilities.clone())
    }

    pub(crate) fn files(&self) -> Arc<Files> {
        let folders = &self.host.config.folders;
        let layout = self.state(|state| Layout {
            cwd: state.place.cwd.clone(),
            additional_directories: state.place.additional_directories.clone(),
            virtual_folders: VirtualFolders {
                assets: self.agent.component.plugin.assets.clone(),
                scratch: Some(folders.scratch_of(self.id())),
                memories: Some(folders.memories_of(&state.owner, &state.place.cwd)),
            },
            forbidden: folders.forbidden.clone(),
            protected: folders.protected.clone(),
            fence: self.host.remote.as_ref().map(|user| user.folder.clone()),
        });
        Files::new(layout, self.client.clone(), self.host.config.secrets.clone())
    }

    /// Wires up the engine for one turn. A run that is under way keeps the graph that it began on.
    pub(crate) async fn engine(
        &self,
        gate: &Arc<Gate>,
        files: &Arc<Files>,
        controls: &Controls,
    ) -> Result<Arc<Engine>, acpkit_core::Fault> {
        let (config, grants, digest) = (&self.host.config, self.grants(), self.agent.component.plugin.digest);
        let (write_gate, write_grants) = (gate.clone(), grants.clone());
        let may_write = Arc::new(move || write_gate.has(&write_grants, &acpkit_core::manifest::Capability::Write));
        let resources = Resources {
            gate: gate.clone(),
            component: self.agent.component.clone(),
            info: self.agent.info.clone(),
            grants,
            allowance: Allowance::new(config.gate.limits.clone()),
            model: self.model(controls),
            files: files.clone(),
            http: config.http.clone(),
            host_tools: acpkit_tools::host_tools(files, config.shell.tool(files, may_write)),
            providers: config.providers.clone(),
            problems: self.external.problems.clone(),
            external_tools: self.external.clone(),
            guidance: Default::default(),
        };
        let under_way =
            self.state(|state| state.run.as_ref().is_some_and(|run| run.steps > 0 && run.component == digest));
        let context = (!under_way && !self.log.is_rehearsal()).then(|| self.context(controls));
        let cached = lock(&self.program).clone().or_else(|| lock(&self.agent.latest).clone());
        let engine = Engine::start(resources, context, cached).await?;
        for keeper in [&self.program, &self.agent.latest] {
            *lock(keeper) = Some(engine.program.clone());
        }
        Ok(engine)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.host.forget(self.id());
    }
}

/// The true final status of each card whose call has stopped without one. Those that await an answer stay open.
pub(crate) fn unfinished_cards(state: &State, ends_waiting: bool) -> Vec<CardChange> {
    let awaits_answer = |id: &str| {
        state.questions.iter().any(|open| open.key.strip_prefix(id).is_some_and(|rest| rest.starts_with([':', '/'])))
    };
    let waiting = ends_waiting || state.run.as_ref().is_some_and(|run| run.waiting);
    let stopped = state.open_cards.iter().filter(|id| !(waiting && awaits_answer(id)));
    let changes = stopped.map(|id| {
        let began = state.journal.call(id).is_some();
        let text = if began { "Interrupted. It may or may not have taken effect." } else { "Interrupted." };
        CardChange { id: id.clone(), status: CardStatus::Failed, content: vec![CardContent::Markdown(text.into())] }
    });
    changes.collect()
}
