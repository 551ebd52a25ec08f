//! From a target to a component, with its settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use acpkit_core::manifest::Manifest;
use acpkit_core::{lock, text};
use acpkit_graph::{Component, Provider};
use acpkit_sandbox::{Allowance, LoadError, Plugin};
use acpkit_session::Agent;

use super::Runtime;
use crate::Error;
use crate::config::warn_of_misspellings;
use crate::oci::{self, Registries};
use crate::target::{Location, Target};

impl Runtime {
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
                let source = PathBuf::from(oci::repository(&reference));
                let bytes = self.registries().cached_or_pulled(&reference).await?;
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
        let settings = self.settings(&source, &label, &plugin.manifest)?;
        let capabilities = plugin.manifest.capabilities.clone().into();
        Ok((Arc::new(Component { source, label, plugin, capabilities, settings }), agent))
    }

    /// The values of the settings that a component declares. Those of the `--env-file` override the config's.
    fn settings(&self, source: &str, label: &str, manifest: &Manifest) -> Result<BTreeMap<String, String>, Error> {
        let declared: Vec<_> = manifest.settings.iter().map(|setting| setting.name.as_str()).collect();
        warn_of_misspellings(self.options.env_file.as_deref(), &self.env_file, &declared);
        let mut settings: BTreeMap<_, _> = self.config.settings_of(source).collect();
        if let Some(name) = settings.keys().find(|name| !declared.contains(&name.as_str())) {
            let why = format!("{label} has no setting `{name}`; it has {}", text::names(&declared));
            return Err(Error::in_file(&self.home.config_file(), why));
        }
        // A component that declares a provider's variable as a setting must not be given the key.
        let keys = self.environment().key_variables;
        for (name, value) in &self.env_file {
            if declared.contains(&name.as_str()) && !keys.contains(name) {
                settings.insert(name.clone(), value.clone());
            }
        }
        Ok(settings)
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
}

fn pick_agent(target: &str, (component, name): (Arc<Component>, Option<String>)) -> Result<Arc<Agent>, Error> {
    Agent::new(component, name.as_deref()).map_err(|failure| Error::Usage(format!("{target} {failure}")))
}
