//! The user's `config.toml`, and their `--env-file`. Nothing in a workspace is ever read as configuration.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use acpkit_core::{Limits, text};
use acpkit_gate::{ApprovalLevel, Budgets};
use acpkit_models::{Facts, ProviderConfig};
use serde::Deserialize;

use crate::Error;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub model: Option<String>,
    pub approve: ApprovalLevel,
    /// Hosts that guests may reach even though they are not public.
    pub private_hosts: Vec<String>,
    /// Folders that confined commands may read, besides system and toolchain ones.
    pub shell_readable: Vec<PathBuf>,
    pub limits: Limits,
    pub budgets: Budgets,
    pub providers: BTreeMap<String, ProviderConfig>,
    /// By `provider:name`.
    pub models: BTreeMap<String, Facts>,
    /// By where a component is loaded from, and then by the setting's name.
    pub settings: BTreeMap<String, BTreeMap<String, toml::Value>>,
}

impl Config {
    /// The defaults, if there is no such file.
    pub(crate) fn read(path: &Path) -> Result<Self, Error> {
        match text::read_file(path) {
            Ok(toml) => toml::from_str(&toml).map_err(|error| {
                // The error's own display would quote the line, which may hold a key.
                let line = text::line_at(&toml, error.span());
                Error::in_file(path, format_args!("line {line}: {}", error.message()))
            }),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(Self::default())
            }
            Err(error) => Err(Error::in_file(path, error)),
        }
    }

    /// Fails on what parses but could never take effect.
    pub(crate) fn check(&self) -> Result<(), String> {
        let names_agent =
            |key: &str| crate::target::is_built_in(key) || Path::new(key).is_absolute() || key.contains("://");
        if let Some(key) = self.settings.keys().find(|key| !names_agent(key)) {
            return Err(format!(
                "[settings] has {}, which is neither a built-in agent nor an absolute path",
                text::code(key)
            ));
        }
        let folders = self.shell_readable.iter().find(|path| !path.is_absolute());
        folders.map_or(Ok(()), |path| {
            Err(format!("`shell_readable` has {}, which is not an absolute path", path.display()))
        })
    }

    /// The settings for the component at `source`, under any spelling of its path.
    pub(crate) fn settings_of(&self, source: &str) -> impl Iterator<Item = (String, String)> {
        let names_it = move |key: &str| {
            key == source
                || (Path::new(key).is_absolute()
                    && Path::new(key).canonicalize().is_ok_and(|it| it == Path::new(source)))
        };
        let tables = self.settings.iter().filter(move |(key, _)| names_it(key)).flat_map(|(_, table)| table);
        tables.map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into)))
    }
}

/// A variable that nothing reads may be another program's, so only one that is nearly a `known` name is reported.
pub(crate) fn warn_of_misspellings(path: Option<&Path>, variables: &HashMap<String, String>, known: &[&str]) {
    let Some(path) = path else { return };
    for name in variables.keys().filter(|name| !known.contains(&name.as_str())) {
        let nearest = |spelling: &str| similar::get_close_matches(spelling, known, 1, 0.8).pop();
        if let Some(meant) = nearest(name).or_else(|| nearest(&name.to_uppercase())) {
            tracing::warn!("{} sets `{name}`; did you mean {}?", path.display(), text::code(meant));
        }
    }
}

pub(crate) fn read_env_file(path: &Path) -> Result<HashMap<String, String>, Error> {
    let text = text::read_file(path).map_err(|error| Error::in_file(path, error))?;
    // The parser knows only LF, and refuses a last line that ends in a space without one.
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(|error| {
        let dotenvy::Error::LineParse(quoted, _) = error else { return Error::in_file(path, error) };
        let line = text::line_at(&text, text.find(quoted.trim()).map(|start| start..start));
        Error::in_file(
            path,
            format_args!("line {line} is not NAME=value; put a value with spaces, `\\` or `$` in single quotes"),
        )
    })
}
