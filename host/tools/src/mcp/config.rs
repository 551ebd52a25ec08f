//! How to reach an MCP server, from an editor or from the usual `mcpServers` file.

use std::collections::{BTreeMap, HashMap};

use acpkit_core::event::McpDescriptor;
use acpkit_core::text;
use globset::{Glob, GlobSet};
use serde::Deserialize;

/// One server's configuration. It may hold secrets, so only its [`descriptor`](Self::descriptor) is stored.
#[derive(Clone)]
pub struct McpServer {
    pub name: String,
    pub transport: Transport,
    /// The tools to use, or with `false`, those not to. None for all.
    pub filter: Option<(GlobSet, bool)>,
}

/// The program to start for a server, or the address at which it already runs.
#[derive(Clone, PartialEq)]
pub enum Transport {
    Stdio {
        command: String,
        args: Vec<String>,
        env: Vec<(String, String)>,
    },
    Http {
        url: String,
        headers: Vec<(String, String)>,
    },
    Sse {
        url: String,
        headers: Vec<(String, String)>,
    },
    /// Served by the client over ACP itself. We keep its description, and do not connect.
    Acp {
        id: String,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "mcpServers")]
    servers: BTreeMap<String, Written>,
    #[serde(rename = "$schema")]
    _schema: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    #[serde(rename = "type", alias = "transport")]
    kind: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    allowed_tools: Option<Vec<String>>,
    disabled_tools: Option<Vec<String>>,
    #[serde(default)]
    disabled: bool,
}

impl McpServer {
    /// One whose tools are all used.
    pub fn new(name: String, transport: Transport) -> Self {
        Self { name, transport, filter: None }
    }

    /// Reads an `mcpServers` file, filling in `${NAME}` and `${NAME:-default}` from `env`.
    pub fn parse_all(json: &str, env: &HashMap<String, String>) -> Result<Vec<Self>, String> {
        let file: File = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let servers = file.servers.into_iter().filter(|(_, written)| !written.disabled);
        servers
            .map(|(name, written)| {
                written.resolve(&name, env).map_err(|why| format!("server {}: {why}", text::code(&name)))
            })
            .collect()
    }

    /// What may be stored and shown.
    pub fn descriptor(&self) -> McpDescriptor {
        // Some servers' keys are in the path.
        let origin = |url: &str| url::Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let (transport, target) = match &self.transport {
            Transport::Stdio { command, .. } => ("stdio", command.clone()),
            Transport::Http { url, .. } => ("http", origin(url)),
            Transport::Sse { url, .. } => ("sse", origin(url)),
            Transport::Acp { id } => ("acp", id.clone()),
        };
        McpDescriptor { name: self.name.clone(), transport: transport.into(), target }
    }

    /// The values in its headers and environment that are named like secrets.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        let pairs = match &self.transport {
            Transport::Stdio { env: pairs, .. }
            | Transport::Http { headers: pairs, .. }
            | Transport::Sse { headers: pairs, .. } => &pairs[..],
            Transport::Acp { .. } => &[],
        };
        let secret = pairs.iter().filter(|(name, _)| crate::process::is_named_like_secret(name));
        secret.map(|(_, value)| value.rsplit(' ').next().unwrap_or_default())
    }

    pub(super) fn uses(&self, tool: &str) -> bool {
        self.filter.as_ref().is_none_or(|(names, allowed)| names.is_match(tool) == *allowed)
    }
}

impl Written {
    fn resolve(self, name: &str, env: &HashMap<String, String>) -> Result<McpServer, String> {
        let pairs = |pairs: BTreeMap<String, String>| {
            pairs.into_iter().map(|(key, value)| Ok((key, expand(&value, env)?))).collect::<Result<_, String>>()
        };
        let transport = match (self.kind.as_deref(), self.command, self.url) {
            (None | Some("stdio"), Some(command), None) => Transport::Stdio {
                command: expand(&command, env)?,
                args: self.args.iter().map(|argument| expand(argument, env)).collect::<Result<_, _>>()?,
                env: pairs(self.env)?,
            },
            (None | Some("http" | "streamable-http" | "streamable_http"), None, Some(url)) => {
                Transport::Http { url: expand(&url, env)?, headers: pairs(self.headers)? }
            }
            (Some("sse"), None, Some(url)) => Transport::Sse { url: expand(&url, env)?, headers: pairs(self.headers)? },
            _ => return Err("it needs a `command` (type `stdio`) or a `url` (type `http` or `sse`)".into()),
        };
        let filter = match (self.allowed_tools, self.disabled_tools) {
            (Some(_), Some(_)) => return Err("give `allowedTools` or `disabledTools`, not both".into()),
            (Some(names), None) => Some((names, true)),
            (None, names) => names.map(|names| (names, false)),
        };
        let globs =
            |names: Vec<String>| GlobSet::new(names.iter().map(|name| Glob::new(name)).collect::<Result<Vec<_>, _>>()?);
        let filter = filter.map(|(names, allowed)| globs(names).map(|globs| (globs, allowed))).transpose();
        Ok(McpServer { name: name.into(), transport, filter: filter.map_err(|error| error.to_string())? })
    }
}

fn expand(template: &str, env: &HashMap<String, String>) -> Result<String, String> {
    let mut pieces = template.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (reference, rest) = piece.split_once('}').ok_or("a `${` has no `}`")?;
        let value = match reference.split_once(":-") {
            Some((name, default)) => env.get(name).filter(|value| !value.is_empty()).map_or(default, String::as_str),
            None => env.get(reference).ok_or_else(|| format!("the variable {reference} is not set"))?,
        };
        expanded.extend([value, rest]);
    }
    Ok(expanded)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

        #[test]
        fn each_reference_is_filled_in_once_and_the_rest_stays(pieces in prop::collection::vec(prop::sample::select(vec![
            ("${SET}", "${EMPTY}"), ("${SET:-d}", "${EMPTY}"), ("${EMPTY}", ""), ("${EMPTY:-d}", "d"),
            ("${UNSET:-a:-b}", "a:-b"), ("$SET", "$SET"), ("$", "$"), ("}", "}"), (":-", ":-"), ("é {", "é {"),
        ]), 0..8)) {
            let env = HashMap::from([("SET", "${EMPTY}"), ("EMPTY", "")].map(|(name, value)| (name.to_owned(), value.to_owned())));
            let (template, expected): (String, String) = pieces.into_iter().unzip();
            prop_assert_eq!(expand(&template, &env).unwrap(), expected);
            for faulty in ["${UNSET}", "${SET"] {
                let expanded = expand(&(template.clone() + faulty), &env);
                prop_assert!(expanded.is_err());
            }
        }
    }
}
