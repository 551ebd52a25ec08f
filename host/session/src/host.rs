//! Creating, finding and removing sessions.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use acpkit_core::client::Client;
use acpkit_core::event::{Event, Origin, Owner, Place};
use acpkit_core::tool::Tool;
use acpkit_core::{Secrets, SessionId, lock, text};
use acpkit_gate::{GateConfig, Seat};
use acpkit_graph::Provider;
use acpkit_store::{Durability, Log, Query, Signer, Store, Summary};
use acpkit_tools::ChildEnvironment;
use acpkit_tools::http::Http;
use acpkit_tools::mcp::McpServer;
use acpkit_tools::shell::Shell;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::{AgentSource, Folders, Session, SessionError};

const PAGE: usize = 100;

/// All that a host's sessions share.
pub struct HostConfig {
    pub source: Arc<dyn AgentSource>,
    pub user: String,
    pub store: Arc<dyn Store>,
    pub signer: Signer,
    pub secrets: Secrets,
    pub gate: Arc<GateConfig>,
    /// The `provider:name` that the user gave for all sessions.
    pub model: Option<String>,
    pub providers: Arc<[Provider]>,
    pub native_tools: Vec<Arc<dyn Tool>>,
    /// Servers for every session. None turns MCP off, the editor's servers included.
    pub mcp_servers: Option<Vec<McpServer>>,
    pub environment: ChildEnvironment,
    pub http: Arc<Http>,
    pub shell: Arc<Shell>,
    pub folders: Folders,
}

/// Where a client wants a session to work.
#[derive(Clone, Default)]
pub struct Setup {
    /// Must be absolute, as must each additional directory.
    pub cwd: PathBuf,
    pub additional_directories: Vec<PathBuf>,
    pub mcp_servers: Vec<McpServer>,
}

/// Some sessions, and where the next ones start.
pub struct Page {
    pub sessions: Vec<Summary>,
    /// The cursor for the next page. None on the last.
    pub next: Option<String>,
}

/// Someone who reaches a host over the network.
#[derive(Clone, Debug)]
pub struct RemoteUser {
    /// Who their sessions, approvals and spending belong to.
    pub name: String,
    /// The real path of the folder that their workspaces must lie in.
    pub folder: PathBuf,
    /// How many sessions they may have open at once.
    pub max_sessions: usize,
}

/// One agent, as one user sees it.
pub struct Host {
    pub config: Arc<HostConfig>,
    /// None for the user who runs the host.
    pub(crate) remote: Option<RemoteUser>,
    /// A permit for each further session that may be opened.
    room: Arc<Semaphore>,
    pub(crate) turn_ended: Notify,
    open: Mutex<HashMap<SessionId, Weak<Session>>>,
}

impl Setup {
    /// With no other directory, and no MCP server of the client's. `cwd` must be absolute.
    pub fn in_directory(cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: cwd.into(), ..Self::default() }
    }
}

fn lies_in(folder: &Path, own: &Path) -> bool {
    folder.components().all(|part| part != Component::ParentDir)
        && folder.canonicalize().is_ok_and(|real| real.starts_with(own))
}

fn check_absolute(folder: &Path) -> Result<(), SessionError> {
    let relative =
        || SessionError::Invalid(format!("the directory {} must be absolute", text::code(&folder.to_string_lossy())));
    folder.is_absolute().then_some(()).ok_or_else(relative)
}

impl Host {
    /// For the user who runs it, who may work in any folder and open any number of sessions.
    pub fn new(config: HostConfig) -> Arc<Self> {
        Self::with(config.into(), None)
    }

    /// The same agent and store, for a user who sees only their own sessions and folder.
    pub fn for_remote(&self, user: RemoteUser) -> Arc<Self> {
        Self::with(self.config.clone(), Some(user))
    }

    fn with(config: Arc<HostConfig>, remote: Option<RemoteUser>) -> Arc<Self> {
        let most = remote.as_ref().map_or(usize::MAX, |user| user.max_sessions).min(Semaphore::MAX_PERMITS);
        Arc::new(Self {
            config,
            remote,
            room: Semaphore::new(most).into(),
            turn_ended: Notify::new(),
            open: Mutex::default(),
        })
    }

    /// Whose sessions these are.
    pub fn user(&self) -> &str {
        self.remote.as_ref().map_or(&self.config.user, |user| &user.name)
    }

    /// Whether the MCP servers that a client names are connected.
    pub fn takes_mcp_servers(&self) -> bool {
        self.config.mcp_servers.is_some() && self.remote.is_none()
    }

    pub(crate) fn seat(&self) -> Seat {
        if self.remote.is_some() { Seat::Remote } else { Seat::Local }
    }

    fn owner(&self) -> Owner {
        Owner { user: self.user().into(), agent: self.config.source.id().into() }
    }

    pub(crate) fn make_room(&self) -> Result<Arc<OwnedSemaphorePermit>, SessionError> {
        self.room.clone().try_acquire_owned().map(Arc::new).map_err(|_| {
            let most = self.remote.as_ref().map_or(0, |user| user.max_sessions);
            SessionError::Busy(format!("you have {most} sessions open, the most that this server allows; close one"))
        })
    }

    fn place(&self, setup: &Setup) -> Result<Place, SessionError> {
        for folder in [&setup.cwd].into_iter().chain(&setup.additional_directories) {
            check_absolute(folder)?;
            let quoted = text::code(&folder.to_string_lossy());
            let is_folder = folder.is_dir() && folder.to_str().is_some();
            match &self.remote {
                // One message for both, so that nobody learns what exists outside.
                Some(RemoteUser { folder: own, .. }) if !(is_folder && lies_in(folder, own)) => {
                    let own = text::code(&own.to_string_lossy());
                    return Err(SessionError::Invalid(format!(
                        "{quoted} is not a directory under {own} on this server"
                    )));
                }
                None if !is_folder => return Err(SessionError::Invalid(format!("{quoted} is not a directory"))),
                _ => {}
            }
        }
        Ok(Place {
            cwd: setup.cwd.components().collect(),
            additional_directories: setup.additional_directories.clone(),
            mcp_servers: setup.mcp_servers.iter().map(McpServer::descriptor).collect(),
        })
    }

    /// A session that some client has open.
    pub fn session(&self, id: &SessionId) -> Option<Arc<Session>> {
        lock(&self.open).get(id)?.upgrade()
    }

    /// Waits for a turn to end, and then for a span of `quiet` in which none does. It serves one caller at a time.
    pub async fn lull(&self, quiet: Duration) {
        self.turn_ended.notified().await;
        tokio::time::sleep(quiet).await;
        // Looking only now and then spares each turn's reply a wake-up.
        while std::pin::pin!(self.turn_ended.notified()).enable() {
            tokio::time::sleep(quiet).await;
        }
    }

    /// Cancels every running turn, and waits until each has ended.
    pub async fn cancel_turns(&self) {
        // Dropping a session takes this lock.
        let sessions: Vec<_> = lock(&self.open).values().filter_map(Weak::upgrade).collect();
        let turns: Vec<_> = sessions.iter().map(|session| session.cancel()).collect();
        for ended in turns {
            ended.await;
        }
    }

    /// Fails, saying what to set, unless there is a key for the model that new sessions would use.
    pub fn check_keys(&self) -> Result<(), SessionError> {
        let models = &self.config.gate.models;
        match self.config.model.clone().or_else(|| models.defaults().into_iter().next()) {
            Some(model) => Ok(models.check_key(&model)?),
            None if self.config.source.needs_key() => Err(acpkit_gate::no_model().into()),
            None => Ok(()),
        }
    }

    /// `connect` makes the session's client, once its id is known.
    pub async fn new_session(
        self: &Arc<Self>,
        setup: Setup,
        connect: impl FnOnce(&SessionId) -> Arc<dyn Client>,
    ) -> Result<Arc<Session>, SessionError> {
        let log = Log::create(self.config.store.clone(), self.config.secrets.clone(), SessionId::random());
        let (place, room) = (self.place(&setup)?, self.make_room()?);
        let agent = self.config.source.clone().agent(&place).await?;
        let opened = Event::Opened { id: log.id().clone(), owner: self.owner(), origin: Origin::New };
        log.append_all([opened, Event::Placed(place)]);
        log.commit(Durability::Written).await?;
        let client = connect(log.id());
        Ok(self.register(Session::new(self, agent, log, client, setup.mcp_servers, room)))
    }

    /// Opens a stored session in the directory that it was made in. With `replay`, the client is first shown all of it.
    pub async fn open_session(
        self: &Arc<Self>,
        id: &SessionId,
        setup: Setup,
        client: Arc<dyn Client>,
        replay: bool,
    ) -> Result<Arc<Session>, SessionError> {
        self.open_with(self.make_room()?, id, setup, client, replay).await
    }

    /// As [`Self::open_session`], for a client that will let go of `earlier`. The two count as one open session.
    pub async fn reopen_session(
        self: &Arc<Self>,
        earlier: &Session,
        setup: Setup,
        client: Arc<dyn Client>,
        replay: bool,
    ) -> Result<Arc<Session>, SessionError> {
        earlier.check_idle()?;
        self.open_with(earlier.room.clone(), earlier.id(), setup, client, replay).await
    }

    async fn open_with(
        self: &Arc<Self>,
        room: Arc<OwnedSemaphorePermit>,
        id: &SessionId,
        setup: Setup,
        client: Arc<dyn Client>,
        replay: bool,
    ) -> Result<Arc<Session>, SessionError> {
        let mut place = self.place(&setup)?;
        self.find(id).await?;
        let (log, records) = Log::open(self.config.store.clone(), self.config.secrets.clone(), id.clone()).await?;
        let before = log.state(|state| state.place.clone());
        if place.cwd != before.cwd && place.cwd.canonicalize().ok() != before.cwd.canonicalize().ok() {
            let made_in = text::code(&before.cwd.to_string_lossy());
            return Err(SessionError::Invalid(format!(
                "session `{id}` belongs to {made_in}; open it there, or fork it"
            )));
        }
        if place.mcp_servers.is_empty() {
            place.mcp_servers = before.mcp_servers.clone();
        }
        let agent = self.config.source.clone().agent(&place).await?;
        if place != before {
            let _hold = log.hold().await?;
            log.append(Event::Placed(place));
            log.commit(Durability::Written).await?;
        }
        let session = Session::new(self, agent, log, client, setup.mcp_servers, room);
        if replay {
            session.replay(records).await;
        }
        Ok(self.register(session))
    }

    /// Copies a session's history into a new one, which may work in another directory.
    pub async fn fork_session(
        self: &Arc<Self>,
        id: &SessionId,
        setup: Setup,
        connect: impl FnOnce(&SessionId) -> Arc<dyn Client>,
    ) -> Result<Arc<Session>, SessionError> {
        let (place, store, fork) = (self.place(&setup)?, &*self.config.store, SessionId::random());
        drop(self.make_room()?);
        self.find(id).await?;
        let archive = self.config.folders.archive(store, id).await?;
        self.config.folders.restore_scratch(&archive, &fork)?;
        let opened = match archive.copy(store, &fork, self.owner(), Origin::Fork(id.clone()), place).await {
            Ok(()) => self.open_session(&fork, setup, connect(&fork), false).await,
            Err(error) => Err(error.into()),
        };
        if opened.is_err() {
            // Nobody has been told of the copy, so it would outlive the deletion of the original.
            let _ = self.config.folders.delete_session(store, &fork).await;
        }
        opened
    }

    /// This agent's sessions, newest first, a page at a time.
    pub async fn list_sessions(&self, cwd: Option<PathBuf>, cursor: Option<&str>) -> Result<Page, SessionError> {
        cwd.as_deref().map(check_absolute).transpose()?;
        let parse =
            |cursor: &str| cursor.split_once('.').and_then(|(updated, id)| updated.parse().ok().zip(id.parse().ok()));
        let after = cursor
            .map(|cursor| parse(cursor).ok_or_else(|| SessionError::Invalid("that cursor is not one of ours".into())));
        let cwd = cwd.map(|cwd| cwd.components().collect());
        let query =
            Query { id: None, owner: Some(self.owner()), cwd, after: after.transpose()?, limit: Some(PAGE as u32 + 1) };
        let mut sessions = self.config.store.list(query).await?;
        let next = (sessions.len() > PAGE).then(|| format!("{}.{}", sessions[PAGE - 1].updated, sessions[PAGE - 1].id));
        sessions.truncate(PAGE);
        Ok(Page { sessions, next })
    }

    /// Succeeds if this agent has no such session.
    pub async fn delete_session(&self, id: &SessionId) -> Result<(), SessionError> {
        match self.find(id).await {
            Err(SessionError::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
            Ok(()) => Ok(self.config.folders.delete_session(&*self.config.store, id).await?),
        }
    }

    /// Another user's or agent's session is as good as absent.
    async fn find(&self, id: &SessionId) -> Result<(), SessionError> {
        let query = Query { owner: Some(self.owner()), ..Query::of(id) };
        let missing = || {
            SessionError::NotFound(format!("this agent has no session `{id}`; `acpkit sessions list` shows them all"))
        };
        self.config.store.list(query).await?.first().map(drop).ok_or_else(missing)
    }

    fn register(&self, session: Arc<Session>) -> Arc<Session> {
        lock(&self.open).insert(session.id().clone(), Arc::downgrade(&session));
        session
    }

    pub(crate) fn forget(&self, id: &SessionId) {
        let mut open = lock(&self.open);
        if open.get(id).is_some_and(|session| session.strong_count() == 0) {
            open.remove(id);
        }
    }
}
