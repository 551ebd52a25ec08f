//! The library, as an embedding program uses it. These run on the built-in agents, so they need no toolchain.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use acpkit_host::core::card::{Card, CardStatus, DisplayHints};
use acpkit_host::core::client::{Client, Consent, Permission, Update};
use acpkit_host::core::event::{Place, Rule, Stop};
use acpkit_host::core::manifest::PromptKinds;
use acpkit_host::core::message::Part;
use acpkit_host::core::plan::Plan;
use acpkit_host::core::tool::ToolSpec;
use acpkit_host::core::{Digest, Failure, SessionId};
use acpkit_host::store::{Batch, Claim, Query, Sqlite, Store, StoreError, Summary, Totals};
use acpkit_host::{
    AcpOptions, Agent, AgentSource, Home, Host, Options, Runtime, Session, Setup, async_trait, native_tool, serve,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

/// A workspace, a home, and a script for the model.
struct Scene {
    workspace: TempDir,
    home: TempDir,
}

impl Scene {
    fn new(script: Value) -> Self {
        let scene = Self { workspace: TempDir::new().unwrap(), home: TempDir::new().unwrap() };
        std::fs::write(scene.home.path().join("script.json"), script.to_string()).unwrap();
        scene
    }

    fn runtime(&self) -> Runtime {
        let mut options = Options::default();
        options.model = Some(format!("script:{}", self.home.path().join("script.json").display()));
        options.home = Some(Home { cache: env!("CARGO_TARGET_TMPDIR").into(), ..Home::under(self.home.path()) });
        Runtime::new(options).unwrap()
    }

    async fn session(&self, host: &Arc<Host>, user: &Arc<User>) -> Arc<Session> {
        host.new_session(Setup::in_directory(self.workspace.path()), |_| user.clone()).await.unwrap()
    }
}

/// A client that gives one answer to every request, and writes down what it is shown.
struct User {
    consent: Consent,
    seen: Mutex<Vec<String>>,
}

impl User {
    fn who(consent: Consent) -> Arc<Self> {
        Arc::new(Self { consent, seen: Mutex::default() })
    }

    fn saw(&self) -> Vec<String> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

#[async_trait]
impl Client for User {
    fn update(&self, update: Update<'_>) {
        self.seen.lock().unwrap().extend(match update {
            Update::Text { text, .. } => Some(text.to_owned()),
            Update::Card { card, .. } => Some(format!("card: {}", card.title)),
            Update::Plan(plan) => Some(format!("plan: {}", plan.unwrap().entries[0].content)),
            _ => None,
        });
    }

    async fn permit(&self, request: &Permission) -> Option<Consent> {
        self.seen.lock().unwrap().push(format!("asked: {}", request.card.title));
        Some(self.consent)
    }
}

fn text(prompt: &str) -> Vec<Part> {
    vec![Part::Text(prompt.into())]
}

#[tokio::test]
async fn a_native_tool_runs_only_when_approved() {
    let scene = Scene::new(json!([
        {"calls": [{"name": "ticket", "arguments": {"number": 7}}]},
        {"when": "Ticket 7 is open", "text": "It is open."},
        {"when": "rejected", "text": "I may not look."},
    ]));
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let spec = ToolSpec::new("ticket", "Read a ticket.", json!({"type": "object"}), DisplayHints::default());
    let tool = native_tool(spec, async |arguments: Value| {
        CALLS.fetch_add(1, SeqCst);
        Ok(format!("Ticket {} is open", arguments["number"]))
    });
    let host = scene.runtime().tool(tool).host_target("coder").await.unwrap();
    for (consent, answer, calls) in
        [(Consent::RejectOnce, "I may not look.", 0), (Consent::AllowOnce, "It is open.", 1)]
    {
        let user = User::who(consent);
        assert_eq!(scene.session(&host, &user).await.prompt(text("Look")).await.unwrap().stop, Stop::Done);
        assert_eq!(user.saw(), ["card: ticket", "asked: Run the tool `ticket`", answer]);
        assert_eq!(CALLS.load(SeqCst), calls);
    }
}

#[tokio::test]
async fn a_native_tool_cannot_take_a_host_tools_name() {
    let spec = ToolSpec::new("read_file", "", json!({"type": "object"}), DisplayHints::default());
    let scene = Scene::new(json!([]));
    let runtime = scene.runtime().tool(native_tool(spec, async |_: Value| Ok("")));
    let error = runtime.host_target("coder").await.err().unwrap().to_string();
    assert_eq!(error, "the tool `read_file` of the embedding program: acpkit has a tool of that name; rename one");
}

/// Gives `survey` to a workspace that holds a file of that name.
struct ByWorkspace {
    coder: Arc<Agent>,
    survey: Arc<Agent>,
}

#[async_trait]
impl AgentSource for ByWorkspace {
    fn id(&self) -> &str {
        "by-workspace"
    }

    fn accepts(&self) -> PromptKinds {
        PromptKinds::default()
    }

    async fn agent(self: Arc<Self>, place: &Place) -> Result<Arc<Agent>, Failure> {
        Ok(if place.cwd.join("survey").exists() { &self.survey } else { &self.coder }.clone())
    }
}

#[tokio::test]
async fn a_source_picks_the_agent_for_each_session() {
    let (scene, user) = (Scene::new(json!(["I am the model."])), User::who(Consent::RejectOnce));
    let runtime = scene.runtime();
    let (coder, survey) = (runtime.load_target("coder").await.unwrap(), runtime.load_target("survey").await.unwrap());
    let host = runtime.host(Arc::new(ByWorkspace { coder, survey })).await.unwrap();
    scene.session(&host, &user).await.prompt(text("Hello")).await.unwrap();
    assert_eq!(user.saw(), ["I am the model."]);
    std::fs::write(scene.workspace.path().join("survey"), "").unwrap();
    scene.session(&host, &user).await.prompt(text("Hello")).await.unwrap();
    assert!(user.saw()[0].starts_with("# Survey"));
}

#[tokio::test]
async fn outside_events_and_plans_are_shown_stored_and_replayed() {
    let (scene, user) = (Scene::new(json!([])), User::who(Consent::RejectOnce));
    let host = scene.runtime().host_target("coder").await.unwrap();
    let opened = scene.session(&host, &user).await;
    let session = host.session(opened.id()).unwrap();
    session.show(Card { title: "CI passed".into(), status: CardStatus::Completed, ..Card::default() }).await.unwrap();
    let plan: Plan = serde_json::from_value(json!({"entries": [{"content": "Ship"}]})).unwrap();
    session.set_plan(Some(plan)).await.unwrap();
    session.set_metadata("branch", Some("main".into())).await.unwrap();
    assert_eq!(user.saw(), ["card: CI passed", "plan: Ship"]);

    let restarted = scene.runtime().host_target("coder").await.unwrap();
    let setup = Setup::in_directory(scene.workspace.path());
    let loaded = restarted.open_session(session.id(), setup, user.clone(), true).await.unwrap();
    assert_eq!(user.saw(), ["card: CI passed", "plan: Ship"]);
    assert_eq!(loaded.state(|state| state.metadata["branch"].clone()), "main");
}

/// A store of the embedder's own, whose disk can fill up.
struct Flaky {
    inner: Sqlite,
    full: AtomicBool,
}

#[async_trait]
impl Store for Flaky {
    async fn append(&self, batch: Batch) -> Result<(), StoreError> {
        if self.full.load(SeqCst) {
            Err(StoreError::Backend("the disk is full".into()))
        } else {
            self.inner.append(batch).await
        }
    }

    async fn read(&self, session: &SessionId, numbers: Range<u64>) -> Result<Vec<String>, StoreError> {
        self.inner.read(session, numbers).await
    }

    async fn blobs(&self, session: &SessionId, digest: Option<Digest>) -> Result<Vec<Vec<u8>>, StoreError> {
        self.inner.blobs(session, digest).await
    }

    async fn claim(&self, session: &SessionId) -> Result<Claim, StoreError> {
        self.inner.claim(session).await
    }

    async fn list(&self, query: Query) -> Result<Vec<Summary>, StoreError> {
        self.inner.list(query).await
    }

    async fn delete(&self, session: &SessionId) -> Result<(), StoreError> {
        self.inner.delete(session).await
    }

    async fn standing_rules(&self, user: &str, workspace: &Path) -> Result<Vec<Rule>, StoreError> {
        self.inner.standing_rules(user, workspace).await
    }

    async fn set_standing_rule(
        &self,
        user: &str,
        workspace: &Path,
        rule: &Rule,
        allow: bool,
    ) -> Result<(), StoreError> {
        self.inner.set_standing_rule(user, workspace, rule, allow).await
    }

    async fn spent(&self, user: &str, day: u64) -> Result<Totals, StoreError> {
        self.inner.spent(user, day).await
    }
}

#[tokio::test]
async fn nothing_is_written_that_the_store_could_not_record_and_the_session_recovers() {
    let (scene, user) = (Scene::new(json!([])), User::who(Consent::AllowOnce));
    let store = Arc::new(Flaky { inner: Sqlite::in_memory(), full: AtomicBool::new(false) });
    let host = scene.runtime().with_store(store.clone()).host_target("survey").await.unwrap();
    let (session, report) = (scene.session(&host, &user).await, scene.workspace.path().join("survey-report.md"));

    store.full.store(true, SeqCst);
    assert_eq!(session.prompt(text("first")).await.unwrap_err().to_string(), "the disk is full");
    assert!(!report.exists());

    store.full.store(false, SeqCst);
    assert_eq!(session.prompt(text("second")).await.unwrap().stop, Stop::Done);
    assert!(report.exists());
    assert_eq!(store.list(Query::default()).await.unwrap()[0].title.as_deref(), Some("second"));
}

#[tokio::test]
async fn the_embedder_can_own_the_transport() {
    let scene = Scene::new(json!([]));
    let host = scene.runtime().host_target("survey").await.unwrap();
    let (mut ours, theirs) = tokio::io::duplex(4096);
    let (reader, writer) = tokio::io::split(theirs);
    let serving = tokio::spawn(serve(host, AcpOptions::default(), reader, writer));
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 1}});
    ours.write_all(format!("{request}\n").as_bytes()).await.unwrap();
    let reply = BufReader::new(ours).lines().next_line().await.unwrap().unwrap();
    assert_eq!(serde_json::from_str::<Value>(&reply).unwrap()["result"]["agentInfo"]["name"], "acpkit");
    serving.await.unwrap().unwrap();
}
