//! From options and files to a host.

mod load;
mod store;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use acpkit_core::tool::Tool;
use acpkit_core::{Failure, Secrets, lock, text};
use acpkit_gate::{GateConfig, PolicyFile};
use acpkit_graph::Provider;
use acpkit_models::{ModelConfig, Models};
use acpkit_sandbox::Sandbox;
use acpkit_session::{AgentSource, Folders, Host, HostConfig, McpServer};
use acpkit_store::{Signer, Store};
use acpkit_tools::ChildEnvironment;
use acpkit_tools::http::Http;
use acpkit_tools::shell::Shell;

use self::store::StoreLocation;
use crate::config::{Config, read_env_file, warn_of_misspellings};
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
        let env_file = options.env_file.as_deref().map(read_env_file).transpose()?.unwrap_or_default();
        let process =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let env: HashMap<_, _> = process.chain(env_file.clone()).collect();
        let secrets = Secrets::default();

        // Early, since a file opens in the background while the rest is set up.
        let location = StoreLocation::of(&options, &home)?;
        let store = location.open(env.get(PASSWORD_VARIABLE).map(String::as_str), &secrets)?;

        let config = Config::read(&home.config_file())?;
        config.check().map_err(|why| Error::in_file(&home.config_file(), why))?;
        let known = ModelConfig {
            env: env.clone(),
            credentials: Some(home.credentials_file()),
            providers: config.providers.clone(),
            facts: config.models.clone(),
        };
        let models = Models::new(known, secrets.clone());
        check_models(&models, &options, &config).map_err(|failure| Error::Usage(failure.message))?;
        warn_of_misspellings(options.env_file.as_deref(), &env_file, &models.variables());

        let gate = Arc::new(GateConfig {
            limits: Arc::new(config.limits.clone()),
            budgets: config.budgets.clone(),
            level: options.approve.unwrap_or(config.approve),
            policies: read_policies(&options, &home)?,
            models,
        });
        let sandbox =
            Sandbox::new(home.cache.clone(), gate.limits.clone()).map_err(|fault| Error::Usage(fault.to_string()))?;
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
            is_throwaway: matches!(location, StoreLocation::Memory),
            native_tools: Vec::new(),
            private_files: Vec::new(),
            private_variables: vec![PASSWORD_VARIABLE.into()],
            loaded: Mutex::default(),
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

        let (mcp_servers, folders) = (self.mcp_servers()?, self.folders()?);
        let signer = if self.is_throwaway { Ok(Signer::random()) } else { self.signer() };
        // Last, since it opens meanwhile.
        let store = self.store().await?;
        store.expect_appends();
        Ok(Host::new(HostConfig {
            source,
            user: self.user().into(),
            store,
            signer: signer?,
            secrets: self.secrets.clone(),
            gate: self.gate.clone(),
            model: self.default_model(),
            providers: providers.into(),
            native_tools: self.native_tools.clone(),
            mcp_servers,
            environment: self.environment(),
            http: Http::new(self.config.private_hosts.clone(), self.secrets.clone()),
            shell: self.shell(),
            folders: if self.is_throwaway { folders.throwaway() } else { folders },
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

/// Fails on a model or a provider that the user has named, and that does not exist.
fn check_models(models: &Models, options: &Options, config: &Config) -> Result<(), Failure> {
    for model in options.model.iter().chain(&config.model).map(String::as_str).chain(models.configured()) {
        models.check(model)?;
    }
    models.check_own()
}

/// The policy that `--policy` names, and the user's own.
fn read_policies(options: &Options, home: &Home) -> Result<Vec<PolicyFile>, Error> {
    let given = options.policy.clone().map(PolicyFile::required);
    let policies: Vec<_> = given.into_iter().chain([PolicyFile::optional(home.policy_file())]).collect();
    for policy in &policies {
        policy.current().map_err(Error::Usage)?;
    }
    Ok(policies)
}
