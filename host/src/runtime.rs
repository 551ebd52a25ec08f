//! From options and files to a host.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use acpkit_core::tool::Tool;
use acpkit_core::{Secrets, lock, text};
use acpkit_gate::{GateConfig, PolicyFile};
use acpkit_graph::{Component, Provider};
use acpkit_models::{ModelConfig, Models};
use acpkit_sandbox::{Allowance, LoadError, Plugin, Sandbox};
use acpkit_session::{Agent, AgentSource, Folders, Host, HostConfig, McpServer};
use acpkit_store::{Postgres, Signer, Sqlite, Store};
use acpkit_tools::ChildEnvironment;
use acpkit_tools::http::Http;
use acpkit_tools::shell::Shell;

use crate::config::{Config, read_env_file, warn_of_misspellings};
use crate::oci::{self, Registries};
use crate::options::StoreLocation;
use crate::target::{Location, Target};
use crate::{Error, Home, Options};

/// The user of a host that serves one person.
const LOCAL_USER: &str = "local";
/// Where PostgreSQL's own programs look.
const PASSWORD_VARIABLE: &str = "PGPASSWORD";

/// The user's configuration, a sandbox and a store: all that is needed to load agents and host them.
pub struct Runtime {
    options: Options,
    home: Home,
    config: Config,
    /// Only the `--env-file`'s variables can be settings.
    env_file: HashMap<String, String>,
    env: HashMap<String, String>,
    secrets: Secrets,
    gate: Arc<GateConfig>,
    sandbox: Sandbox,
    store: Arc<dyn Store>,
    /// Its sessions end with the process.
    is_throwaway: bool,
    native_tools: Vec<Arc<dyn Tool>>,
    /// Further files and variables that agents must not see.
    pub(crate) private_files: Vec<PathBuf>,
    pub(crate) private_variables: Vec<String>,
    /// The files of all that has been loaded.
    loaded: Mutex<Vec<PathBuf>>,
}

impl Runtime {
    /// Reads the configuration, and fails if any of it is unusable.
    pub fn new(options: Options) -> Result<Self, Error> {
        let home = options.home.clone().map_or_else(Home::find, Ok)?;
        // This is already opening, beside whatever else the start has to do.
        let location = StoreLocation::of(&options, &home)?;
        let file = if let StoreLocation::File(path) = &location { Some(Sqlite::open(path)) } else { None };
        let mut config = Config::read(&home.config_file())?;
        config.check().map_err(|why| Error::in_file(&home.config_file(), why))?;
        let env_file = options.env_file.as_deref().map(read_env_file).transpose()?.unwrap_or_default();
        let process =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let (env, secrets): (HashMap<_, _>, _) = (process.chain(env_file.clone()).collect(), Secrets::default());
        let (providers, facts) = (std::mem::take(&mut config.providers), std::mem::take(&mut config.models));
        let models = Models::new(
            ModelConfig { env: env.clone(), credentials: Some(home.credentials_file()), providers, facts },
            secrets.clone(),
        );
        let named = options.model.iter().chain(&config.model).map(String::as_str).chain(models.configured());
        named
            .into_iter()
            .try_for_each(|model| models.check(model).map(drop))
            .and_then(|()| models.check_own())
            .map_err(|failure| Error::Usage(failure.message))?;
        warn_of_misspellings(options.env_file.as_deref(), &env_file, &models.variables());

        let given = options.policy.clone().map(PolicyFile::required);
        let policies: Vec<_> = given.into_iter().chain([PolicyFile::optional(home.policy_file())]).collect();
        policies.iter().try_for_each(|policy| policy.current().map(drop)).map_err(Error::Usage)?;
        let (limits, budgets, level) =
            (Arc::new(config.limits.clone()), config.budgets.clone(), options.approve.unwrap_or(config.approve));
        let sandbox =
            Sandbox::new(home.cache.clone(), limits.clone()).map_err(|fault| Error::Usage(fault.to_string()))?;
        let gate = Arc::new(GateConfig { limits, budgets, level, policies, models });
        let store: Arc<dyn Store> = match (file, &location) {
            (Some(file), _) => Arc::new(file),
            (None, StoreLocation::Postgres(url)) => {
                let password = env.get(PASSWORD_VARIABLE).inspect(|password| secrets.add(password));
                url::Url::parse(url).iter().filter_map(url::Url::password).for_each(|password| secrets.add(password));
                Arc::new(Postgres::new(url, password.map(|it| &**it)).map_err(|error| Error::Usage(error.to_string()))?)
            }
            (None, _) => Arc::new(Sqlite::in_memory()),
        };
        let is_throwaway = matches!(location, StoreLocation::Memory);
        let (private_variables, (native_tools, private_files, loaded)) =
            (vec![PASSWORD_VARIABLE.into()], Default::default());
        Ok(Self {
            options,
            home,
            config,
            env_file,
            env,
            secrets,
            gate,
            sandbox,
            store,
            is_throwaway,
            native_tools,
            private_files,
            private_variables,
            loaded,
        })
    }

    /// Keeps sessions in a store of your own. Set the option `store` to `memory`, so that no file is opened too.
    #[must_use]
    pub fn with_store(self, store: Arc<dyn Store>) -> Self {
        Self { store, is_throwaway: false, ..self }
    }

    /// Adds a [native tool](crate::native_tool).
    #[must_use]
    pub fn tool(mut self, tool: Arc<dyn Tool>) -> Self {
        self.native_tools.push(tool);
        self
    }

    /// Where acpkit's own files are.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// The user whose sessions these are.
    pub fn user(&self) -> &str {
        LOCAL_USER
    }

    /// The model that the user gave for all sessions, if they did.
    pub fn default_model(&self) -> Option<String> {
        self.options.model.clone().or_else(|| self.config.model.clone())
    }

    /// The providers, and their keys.
    pub fn models(&self) -> &Models {
        &self.gate.models
    }

    /// The store, once it is open.
    pub async fn store(&self) -> Result<Arc<dyn Store>, Error> {
        self.store.ready().await?;
        Ok(self.store.clone())
    }

    /// A variable of the process or of the `--env-file`.
    pub(crate) fn variable(&self, name: &str) -> Option<&String> {
        self.env.get(name)
    }

    /// The user's key for receipts, which is made when first needed.
    pub fn signer(&self) -> Result<Signer, Error> {
        let path = self.home.signing_key_file();
        Signer::open(&path).map_err(|error| {
            Error::Failed(format!(
                "cannot use {}: {error}; set ACPKIT_HOME to a folder that you can write",
                path.display()
            ))
        })
    }

    /// What runs commands.
    pub fn shell(&self) -> Arc<Shell> {
        Shell::new(self.environment(), self.config.shell_readable.clone())
    }

    fn environment(&self) -> ChildEnvironment {
        ChildEnvironment {
            key_variables: self
                .models()
                .key_variables()
                .map(Into::into)
                .chain(self.private_variables.clone())
                .collect(),
            secrets: self.secrets.clone(),
        }
    }

    /// Loads the agent that a target names, building it first if it is source that has changed.
    pub async fn load_target(&self, target: &str) -> Result<Arc<Agent>, Error> {
        pick_agent(target, self.load_component(target).await?)
    }

    /// As [`load_target`](Self::load_target), but it may be a toolkit too, whose tools are all that can be used.
    pub async fn load_tools(&self, target: &str) -> Result<Arc<Agent>, Error> {
        match self.load_component(target).await? {
            (component, None) if component.plugin.manifest.agents.is_empty() => Ok(Agent::of_toolkit(component)),
            loaded => pick_agent(target, loaded),
        }
    }

    /// Loads the component that a target names, and returns it with the name after the target's colon.
    pub async fn load_component(&self, target: &str) -> Result<(Arc<Component>, Option<String>), Error> {
        let Target { location, agent } = Target::resolve(target, &self.options.paths)?;
        let (source, plugin) = match location {
            Location::BuiltIn { name, bytes } => (PathBuf::from(name), self.load_bytes(name.as_ref(), bytes).await?),
            Location::File(path) => {
                lock(&self.loaded).push(path.clone());
                (path.clone(), self.load_bytes(&path, &self.read_component(&path)?).await?)
            }
            Location::Registry(reference) => {
                let (source, bytes) =
                    (PathBuf::from(oci::repository(&reference)), self.registries().cached_or_pulled(&reference).await?);
                (source.clone(), self.load_bytes(&source, &bytes).await?)
            }
            Location::Source(project) => {
                let (home, entry) = (self.home.clone(), project.entry().to_owned());
                let built = tokio::task::spawn_blocking(move || project.build_if_changed(&home)).await;
                let built = built.map_err(|error| Error::Failed(error.to_string()))??;
                lock(&self.loaded).extend(built.sources);
                (entry.clone(), self.load_bytes(&entry, &built.component).await?)
            }
        };
        let label = text::one_line(&source.file_name().unwrap_or_default().to_string_lossy(), 40);
        let source = source.to_string_lossy().into_owned();
        // A component that declares a provider's variable as a setting must not be given the key.
        let keys = self.environment().key_variables;
        let from_file = self.env_file.iter().filter(|(name, _)| !keys.contains(name));
        let mut settings: std::collections::BTreeMap<_, _> = self.config.settings_of(&source).collect();
        let names: Vec<_> = plugin.manifest.settings.iter().map(|setting| setting.name.as_str()).collect();
        warn_of_misspellings(self.options.env_file.as_deref(), &self.env_file, &names);
        let declared = |name: &String| names.contains(&name.as_str());
        if let Some(name) = settings.keys().find(|name| !declared(name)) {
            let known = text::names(&names);
            return Err(Error::in_file(
                &self.home.config_file(),
                format_args!("{label} has no setting `{name}`; it has {known}"),
            ));
        }
        settings
            .extend(from_file.filter(|(name, _)| declared(name)).map(|(name, value)| (name.clone(), value.clone())));
        let capabilities = plugin.manifest.capabilities.clone().into();
        Ok((Arc::new(Component { source, label, plugin, capabilities, settings }), agent))
    }

    /// Where `push` and `pull` go.
    pub fn registries(&self) -> Registries<'_> {
        Registries::new(&self.home.cache, &self.sandbox, self.gate.limits.component_mib)
    }

    /// A file's bytes, unless it is too large to be a component.
    pub fn read_component(&self, path: &Path) -> Result<Vec<u8>, Error> {
        let found = path.metadata().map_err(|error| Error::in_file(path, error))?;
        let fits = if found.is_file() { self.sandbox.check_size(found.len()) } else { Err(LoadError::NotWasm) };
        fits.map_err(|error| Error::Usage(format!("{} {error}", path.display())))?;
        std::fs::read(path).map_err(|error| Error::in_file(path, error))
    }

    /// Compiles a component, or finds it in the cache, and checks that it can be run. `name` is for errors.
    pub async fn load_bytes(&self, name: &Path, bytes: &[u8]) -> Result<Arc<Plugin>, Error> {
        self.sandbox.load(bytes).await.map_err(|error| Error::Usage(format!("{} {error}", name.display())))
    }

    /// The tools that a component provides to other agents.
    pub async fn provider(&self, component: Arc<Component>) -> Result<Provider, Error> {
        let tools =
            async { component.plugin.instantiate(&Allowance::brief(&self.gate.limits)).await?.definitions().await };
        let tools = tools
            .await
            .map_err(|fault| Error::Usage(format!("{} cannot list its tools: {fault}", component.source)))?;
        Ok(Provider { component, tools })
    }

    /// A host for the agent that a target names.
    pub async fn host_target(&self, target: &str) -> Result<Arc<Host>, Error> {
        self.host(self.load_target(target).await?).await
    }

    /// A host for one agent, or for a source that picks one for each session.
    pub async fn host(&self, source: Arc<dyn AgentSource>) -> Result<Arc<Host>, Error> {
        let mut providers = Vec::new();
        for target in &self.options.tools {
            let provider = self.provider(self.load_component(target).await?.0).await?;
            if provider.tools.is_empty() {
                return Err(Error::Usage(format!("{target} provides no tools; --tool takes a toolkit, not an agent")));
            }
            providers.push(provider);
        }
        let native = self.native_tools.iter().map(|tool| ("the embedding program", &**tool.spec()));
        let tools = providers.iter().flat_map(Provider::supplied).chain(native);
        acpkit_graph::check_tools(tools).map_err(|failure| Error::Usage(failure.message))?;

        let (mcp_servers, store) = (self.mcp_servers()?, self.store().await?);
        Ok(Host::new(HostConfig {
            source,
            user: self.user().into(),
            store,
            signer: if self.is_throwaway { Signer::random() } else { self.signer()? },
            secrets: self.secrets.clone(),
            gate: self.gate.clone(),
            model: self.default_model(),
            providers: providers.into(),
            native_tools: self.native_tools.clone(),
            mcp_servers,
            environment: self.environment(),
            http: Http::new(self.config.private_hosts.clone(), self.secrets.clone()),
            shell: self.shell(),
            folders: if self.is_throwaway { self.folders()?.throwaway() } else { self.folders()? },
        }))
    }

    fn mcp_servers(&self) -> Result<Option<Vec<McpServer>>, Error> {
        let Some(path) = &self.options.mcp_config else { return Ok((!self.options.no_mcp).then(Vec::new)) };
        let json = text::read_file(path).map_err(|error| Error::in_file(path, error))?;
        McpServer::parse_all(&json, &self.env).map(Some).map_err(|why| Error::in_file(path, why))
    }

    /// Where sessions' files go, and what agents must leave alone.
    pub fn folders(&self) -> Result<Folders, Error> {
        let (Home { config, data, cache }, options) = (self.home.clone(), &self.options);
        let store = match StoreLocation::of(options, &self.home)? {
            StoreLocation::File(path) if options.store.is_some() => Some(path),
            _ => None,
        };
        let beside = |store: &PathBuf| {
            ["", "-wal", "-shm", ".locks"]
                .map(|ending| PathBuf::from([store.as_os_str(), ending.as_ref()].join("".as_ref())))
        };
        let named = [&options.policy, &options.mcp_config, &options.env_file]
            .into_iter()
            .flatten()
            .chain(&self.private_files)
            .cloned();
        let codex = self.env.get("CODEX_HOME").map(|folder| Path::new(folder).join("auth.json"));
        let docker = self.env.get("DOCKER_CONFIG").map(|folder| Path::new(folder).join("config.json"));
        let named = named
            .chain(codex)
            .chain(docker)
            .chain(store.iter().flat_map(beside))
            .filter_map(|path| std::path::absolute(path).ok());
        let mut forbidden: Vec<_> = [config, data.clone(), cache].into_iter().chain(named).collect();
        forbidden.dedup();
        let protected = lock(&self.loaded).iter().cloned().chain(std::env::current_exe()).collect();
        Ok(Folders::new(data.join("scratch"), data.join("memories"), forbidden, protected))
    }
}

fn pick_agent(target: &str, (component, name): (Arc<Component>, Option<String>)) -> Result<Arc<Agent>, Error> {
    Agent::new(component, name.as_deref()).map_err(|failure| Error::Usage(format!("{target} {failure}")))
}
