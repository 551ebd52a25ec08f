//! Which providers there are, and where their addresses and keys come from.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use acpkit_core::{Failure, FailureKind, Secrets, lock, net, text};
use serde::Deserialize;

use crate::codex::CodexLogin;
use crate::model::{Backend, Endpoint, Key};
use crate::{Credentials, Dialect, Facts, Model};

/// A model may think this long without a word.
const SILENCE: Duration = Duration::from_secs(15 * 60);

/// An endpoint in the user's config: one of their own, or changes to a built-in one.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProviderConfig {
    /// Chat Completions, unless the provider is built in.
    pub dialect: Option<Dialect>,
    pub url: Option<String>,
    /// The variable that holds its key.
    pub key_env: Option<String>,
}

/// Where [`Models`] finds addresses, keys and the user's own facts about models.
#[derive(Default)]
pub struct ModelConfig {
    /// The process's variables, under those of `--env-file`.
    pub env: HashMap<String, String>,
    /// The file that `acpkit login` writes.
    pub credentials: Option<PathBuf>,
    pub providers: BTreeMap<String, ProviderConfig>,
    /// By `provider:name`.
    pub facts: BTreeMap<String, Facts>,
}

struct BuiltIn {
    name: &'static str,
    dialect: Dialect,
    url: &'static str,
    url_env: &'static str,
    key_env: &'static [&'static str],
    /// What to use when this provider has a key and no model was named.
    default_model: Option<&'static str>,
}

/// In the order in which a default is picked.
#[rustfmt::skip]
const BUILT_IN: [BuiltIn; 6] = [
    BuiltIn { name: "anthropic", dialect: Dialect::Anthropic, url: "https://api.anthropic.com", url_env: "ANTHROPIC_BASE_URL", key_env: &["ANTHROPIC_API_KEY"], default_model: Some("claude-sonnet-5") },
    BuiltIn { name: "openai", dialect: Dialect::Openai, url: "https://api.openai.com/v1", url_env: "OPENAI_BASE_URL", key_env: &["OPENAI_API_KEY"], default_model: Some("gpt-5.4") },
    BuiltIn { name: "openai-chat", dialect: Dialect::OpenaiChat, url: "https://api.openai.com/v1", url_env: "OPENAI_BASE_URL", key_env: &["OPENAI_API_KEY"], default_model: None },
    BuiltIn { name: "google", dialect: Dialect::Google, url: "https://generativelanguage.googleapis.com", url_env: "GOOGLE_GEMINI_BASE_URL", key_env: &["GEMINI_API_KEY", "GOOGLE_API_KEY"], default_model: Some("gemini-3.5-flash") },
    BuiltIn { name: "codex", dialect: Dialect::Codex, url: "https://chatgpt.com/backend-api/codex", url_env: "CODEX_BASE_URL", key_env: &[], default_model: Some("gpt-5.4") },
    BuiltIn { name: "ollama", dialect: Dialect::Ollama, url: "http://127.0.0.1:11434", url_env: "OLLAMA_HOST", key_env: &["OLLAMA_API_KEY"], default_model: None },
];

/// Every model that this host can reach.
pub struct Models {
    config: ModelConfig,
    secrets: Secrets,
    /// Without TLS and with it.
    clients: [OnceLock<Result<reqwest::Client, String>>; 2],
    facts: Mutex<HashMap<String, Arc<Facts>>>,
}

impl Models {
    /// Adds each key that it finds, now or later, to `secrets`.
    pub fn new(config: ModelConfig, secrets: Secrets) -> Self {
        let models = Self { config, secrets, clients: Default::default(), facts: Mutex::default() };
        models.key_variables().filter_map(|name| models.env(name)).for_each(|key| models.secrets.add(key));
        // A damaged file is reported when a key is needed.
        let _ = models.credentials();
        models
    }

    /// The names of providers, the user's own last.
    pub fn providers(&self) -> impl Iterator<Item = &str> {
        let own = self.config.providers.keys().map(String::as_str).filter(|name| built_in(name).is_none());
        BUILT_IN.iter().map(|provider| provider.name).chain(own)
    }

    /// Every variable that may hold a provider's key.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let own = self.config.providers.values().filter_map(|provider| provider.key_env.as_deref());
        BUILT_IN.iter().flat_map(|provider| provider.key_env.iter().copied()).chain(own)
    }

    /// Every variable that may hold a provider's key or address.
    pub fn variables(&self) -> Vec<&str> {
        BUILT_IN.iter().map(|provider| provider.url_env).chain(self.key_variables()).collect()
    }

    /// Fails on a provider of the user's own that has no address, as a misspelt built-in one would be.
    pub fn check_own(&self) -> Result<(), Failure> {
        let unusable = self.config.providers.iter().find(|(name, own)| own.url.is_none() && built_in(name).is_none());
        unusable.map_or(Ok(()), |(name, _)| Err(no_url(name)))
    }

    /// The models that the user's config describes.
    pub fn configured(&self) -> impl Iterator<Item = &str> {
        self.config.facts.keys().map(String::as_str)
    }

    /// A model for each provider that has a key, the preferred one first.
    pub fn defaults(&self) -> Vec<String> {
        let stored = self.credentials().unwrap_or_default();
        let usable = BUILT_IN.iter().filter(|provider| match provider.dialect {
            Dialect::Codex => self.codex_login().is_some_and(|login| login.exists()),
            _ => self.key_in_env(provider.name).is_some() || stored.keys.contains_key(provider.name),
        });
        usable.filter_map(|provider| Some(format!("{}:{}", provider.name, provider.default_model?))).collect()
    }

    /// What `acpkit login` has stored.
    pub fn credentials(&self) -> Result<Credentials, Failure> {
        let Some(path) = &self.config.credentials else { return Ok(Credentials::default()) };
        let credentials = Credentials::read(path).map_err(|error| Failure::failed(error.to_string()))?;
        credentials.values().for_each(|value| self.secrets.add(value));
        Ok(credentials)
    }

    /// Splits a `provider:name` whose provider exists.
    pub fn check<'a>(&self, id: &'a str) -> Result<(&'a str, &'a str), Failure> {
        let problem = match id.split_once(':') {
            None | Some((_, "")) => format!("{} is not a model: write it as `provider:name`", text::code(id)),
            Some((provider, name)) if provider != "script" && name.contains(char::is_whitespace) => {
                format!("{} is not a model: a name has no spaces", text::code(id))
            }
            Some((provider, name)) if provider == "script" || self.providers().any(|known| known == provider) => {
                return Ok((provider, name));
            }
            Some((provider, _)) => format!("there is no provider {}", text::code(provider)),
        };
        Err(Failure::invalid(format!("{problem}; the providers are {}, `script`", text::names(self.providers()))))
    }

    /// The model with this `provider:name`, if it has the key that it needs.
    pub async fn open(&self, id: &str) -> Result<Model, Failure> {
        let (provider, name) = self.check(id)?;
        let backend = match provider {
            "script" => Backend::Script(name.into()),
            _ => Backend::Endpoint(self.endpoint(provider)?),
        };
        let known = lock(&self.facts).get(id).cloned();
        let facts = match known {
            Some(facts) => facts,
            None => {
                let mut facts = Facts::of(name, self.config.facts.get(id));
                backend.complete_facts(name, &mut facts).await.map_err(|error| Failure::from(error).within(id))?;
                lock(&self.facts).entry(id.into()).or_insert(facts.into()).clone()
            }
        };
        Ok(Model { id: id.into(), name: name.into(), facts, backend })
    }

    /// Fails, saying what to set, unless this model has the key that it needs.
    pub fn check_key(&self, id: &str) -> Result<(), Failure> {
        match self.check(id)? {
            ("script", _) => Ok(()),
            (provider, _) => self.endpoint(provider).map(drop),
        }
    }

    fn endpoint(&self, provider: &str) -> Result<Endpoint, Failure> {
        let (known, own) = (built_in(provider), self.config.providers.get(provider));
        let dialect = own.and_then(|own| own.dialect).or(known.map(|known| known.dialect));
        let dialect = dialect.unwrap_or(Dialect::OpenaiChat);
        let in_env = known.and_then(|known| Some((self.env(known.url_env)?, known.url_env.to_owned())));
        let in_config = || Some((own?.url.as_deref()?, format!("`url` under [providers.{provider}] in config.toml")));
        let by_default = || known.map(|known| (known.url, known.url_env.to_owned()));
        let Some((url, url_source)) = in_env.or_else(in_config).or_else(by_default) else {
            return Err(no_url(provider));
        };
        let url = match url.trim_end_matches('/') {
            // Ollama's own variable may leave out the scheme, the host and the port.
            address if dialect == Dialect::Ollama && !address.contains("://") => {
                let (place, path) = address.split_at(address.find('/').unwrap_or(address.len()));
                let host = if place.starts_with(':') { "127.0.0.1" } else { "" };
                let port = if place.contains(':') && !place.ends_with(']') { "" } else { ":11434" };
                format!("http://{host}{place}{port}{path}")
            }
            url if url.starts_with("http://") || url.starts_with("https://") => url.to_owned(),
            _ => return Err(Failure::invalid(format!("{url_source} must start with http:// or https://"))),
        };
        let official = known.is_some_and(|known| known.url == url);
        let key = self.key(provider, dialect)?;
        let required = dialect == Dialect::Codex
            || (official && dialect != Dialect::Ollama)
            || own.is_some_and(|own| own.key_env.is_some());
        let key_remedy = self.key_remedy(provider);
        if matches!(key, Key::None) && required {
            return Err(Failure::new(FailureKind::Unauthenticated, format!("`{provider}` has no key: {key_remedy}")));
        }
        // A login is renewed over TLS, wherever the requests go.
        let client = self.client(url.starts_with("https:") || dialect == Dialect::Codex)?;
        Ok(Endpoint { dialect, url, url_source, official, key, key_remedy, client })
    }

    fn key(&self, provider: &str, dialect: Dialect) -> Result<Key, Failure> {
        if dialect == Dialect::Codex {
            return Ok(self.codex_login().filter(CodexLogin::exists).map_or(Key::None, Key::Codex));
        }
        if let Some((_, key)) = self.key_in_env(provider) {
            return Ok(Key::Fixed(key.into()));
        }
        let mut keys = self.credentials()?.keys;
        // The two OpenAI dialects share a key, as they share a variable.
        let twin =
            ["openai", "openai-chat"].into_iter().find(|twin| provider.starts_with("openai") && *twin != provider);
        let twin = twin.filter(|_| built_in(provider).is_some());
        Ok(keys.remove(provider).or_else(|| keys.remove(twin?)).map_or(Key::None, Key::Fixed))
    }

    fn key_names(&self, provider: &str) -> Vec<&str> {
        match self.config.providers.get(provider).and_then(|own| own.key_env.as_deref()) {
            Some(name) => vec![name],
            None => built_in(provider).map_or(Vec::new(), |known| known.key_env.to_vec()),
        }
    }

    /// The variable and its value.
    fn key_in_env(&self, provider: &str) -> Option<(&str, &str)> {
        self.key_names(provider).into_iter().find_map(|name| Some((name, self.env(name)?)))
    }

    fn key_remedy(&self, provider: &str) -> String {
        match (self.key_in_env(provider), self.key_names(provider).first()) {
            _ if provider == "codex" => "run `codex login`".into(),
            (Some((name, _)), _) => format!("check {name}"),
            (None, Some(name)) => format!("run `acpkit login {provider}`, or set {name}"),
            (None, None) => format!("run `acpkit login {provider}`"),
        }
    }

    fn codex_login(&self) -> Option<CodexLogin> {
        let in_home = || Some(std::env::home_dir()?.join(".codex"));
        let folder = self.env("CODEX_HOME").map(|folder| Path::new(folder).to_owned()).or_else(in_home)?;
        Some(CodexLogin::new(&folder, self.env("CODEX_REFRESH_TOKEN_URL_OVERRIDE"), self.secrets.clone()))
    }

    fn env(&self, name: &str) -> Option<&str> {
        self.config.env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn client(&self, tls: bool) -> Result<reqwest::Client, Failure> {
        let build = || net::client(tls).read_timeout(SILENCE).build().map_err(|error| text::causes(&error));
        let client = self.clients[usize::from(tls)].get_or_init(build).clone();
        client.map_err(|why| Failure::failed(format!("cannot set up HTTP: {why}")))
    }
}

fn no_url(provider: &str) -> Failure {
    let known = text::names(BUILT_IN.iter().map(|known| known.name));
    Failure::invalid(format!(
        "the provider {} in config.toml needs a `url`: it is not built in ({known})",
        text::code(provider)
    ))
}

fn built_in(name: &str) -> Option<&'static BuiltIn> {
    BUILT_IN.iter().find(|provider| provider.name == name)
}
