//! From source to a component.

mod rust;
mod scaffold;
mod script;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use acpkit_core::{Digest, private};
use serde::{Deserialize, Serialize};

pub use self::rust::{RUST_TARGETS, rust_target};
pub use self::scaffold::scaffold;
use crate::{Error, Home};

/// A language that has an SDK.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    /// Built with Cargo.
    Rust,
    /// Built with componentize-py.
    Python,
    /// TypeScript or JavaScript, built with componentize-qjs.
    Ts,
}

/// How the user came to a project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// They gave its path, so its build code may run.
    Named,
    /// It turned up in the working directory under a bare name.
    Found,
}

/// An agent's source: a project's folder, or one file.
#[derive(Clone, Debug)]
pub struct Project {
    language: Language,
    entry: PathBuf,
    /// Where its imports are looked for.
    roots: Vec<PathBuf>,
    trust: Trust,
    /// The Rust target, if not the first of [`RUST_TARGETS`] that is installed.
    pub rust_target: Option<String>,
    /// The Cargo profile, if not `release`.
    pub rust_profile: Option<String>,
}

/// A component, and the files that it was made from.
pub struct Built {
    /// Its bytes, with the project's `assets` folder in them.
    pub component: Vec<u8>,
    /// Absolute paths.
    pub sources: Vec<PathBuf>,
}

/// What tells whether a build is still good.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

impl Stamp {
    fn of<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Self {
        Self(
            paths
                .map(|path| (path.clone(), path.metadata().and_then(|it| Ok((it.modified()?, it.len()))).ok()))
                .collect(),
        )
    }
}

impl Project {
    /// Whether a file is source in a language that we build.
    pub fn is_source(path: &Path) -> bool {
        language_of_file(path).is_some()
    }

    /// The project in a folder or a file. `roots` are further folders that its imports may come from.
    pub fn at<'a>(path: &Path, roots: impl IntoIterator<Item = &'a Path>, trust: Trust) -> Result<Self, Error> {
        let real = |path: &Path| path.canonicalize().map_err(|error| Error::in_file(path, error));
        let markers = [
            ("Cargo.toml", Language::Rust),
            ("pyproject.toml", Language::Python),
            ("package.json", Language::Ts),
            ("agent.py", Language::Python),
            ("__init__.py", Language::Python),
            ("agent.ts", Language::Ts),
            ("agent.js", Language::Ts),
        ];
        let (entry, roots) = (real(path)?, roots.into_iter().map(real).collect::<Result<_, _>>()?);
        let language = markers.iter().find(|(marker, _)| entry.join(marker).is_file()).map(|(_, language)| *language);
        let language = language.or_else(|| language_of_file(&entry).filter(|_| entry.is_file())).ok_or_else(|| {
            let expected =
                "a folder with a Cargo.toml, pyproject.toml, package.json or agent.py, or a .py, .ts or .js file";
            Error::Usage(format!(
                "{} is not an agent's source: give {expected}, or start one with `acpkit new`",
                path.display()
            ))
        })?;
        Ok(Self { language, entry, roots, trust, rust_target: None, rust_profile: None })
    }

    /// Its folder or file, by its real path.
    pub fn entry(&self) -> &Path {
        &self.entry
    }

    fn folder(&self) -> &Path {
        self.entry.parent().filter(|_| self.entry.is_file()).unwrap_or(&self.entry)
    }

    /// Where `acpkit build` puts the component unless told otherwise.
    pub fn default_output(&self) -> PathBuf {
        match self.entry.file_name() {
            Some(name) if self.entry.is_dir() => self.entry.join(name).with_added_extension("wasm"),
            _ => self.entry.with_extension("wasm"),
        }
    }

    fn run_tools(&self, home: &Home) -> Result<Built, Error> {
        let mut built = match self.language {
            Language::Rust => rust::build(self)?,
            Language::Python | Language::Ts => script::build(self, home)?,
        };
        let assets = self.folder().join("assets");
        add_assets(&mut built, &assets, "").map_err(|error| Error::in_file(&assets, error))?;
        Ok(built)
    }

    /// As [`build`](Self::build), unless no source has changed since the last time.
    pub fn build_if_changed(&self, home: &Home) -> Result<Built, Error> {
        self.build_and_keep(home, true)
    }

    /// Builds it, with the tools' own output on stderr.
    pub fn build(&self, home: &Home) -> Result<Built, Error> {
        self.build_and_keep(home, false)
    }

    fn build_and_keep(&self, home: &Home, reuse: bool) -> Result<Built, Error> {
        let name = Digest::of(format!("{self:?}"));
        let [component, stamp, lock] =
            ["wasm", "json", "lock"].map(|ending| home.cache.join("builds").join(format!("{name}.{ending}")));
        let _alone = private::open_locked(&lock);
        let before: Option<Stamp> = fs::read(&stamp).ok().and_then(|json| serde_json::from_slice(&json).ok());
        if let Some(before) =
            before.filter(|before| reuse && *before == Stamp::of(before.0.iter().map(|(path, _)| path)))
            && let Ok(component) = fs::read(&component)
        {
            return Ok(Built { component, sources: before.0.into_iter().map(|(path, _)| path).collect() });
        }
        let began = SystemTime::now();
        let built = self.run_tools(home)?;
        // Another acpkit carries another SDK.
        let mut now = Stamp::of(built.sources.iter().chain(&std::env::current_exe()));
        // What changed during the build may not be in it. Cargo itself writes the lock file.
        let is_late = |path: &Path, modified| modified > began && !path.ends_with("Cargo.lock");
        now.0.iter_mut().for_each(|(path, seen)| *seen = seen.filter(|(modified, _)| !is_late(path, *modified)));
        let kept = private::replace(&component, &built.component)
            .and_then(|()| private::replace(&stamp, &serde_json::to_vec(&now)?));
        kept.unwrap_or_else(|error| {
            tracing::warn!("cannot write {}: {error}; each start will build again", component.display())
        });
        Ok(built)
    }
}

fn language_of_file(path: &Path) -> Option<Language> {
    match path.extension()?.to_str()? {
        "py" => Some(Language::Python),
        "ts" | "mts" | "js" | "mjs" => Some(Language::Ts),
        _ => None,
    }
}

/// Links are left out, since they could put any of the author's files into what they publish.
fn add_assets(built: &mut Built, path: &Path, name: &str) -> std::io::Result<()> {
    built.sources.push(path.into());
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            let mut names =
                fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<std::io::Result<Vec<_>>>()?;
            names.sort();
            names.iter().try_for_each(|inner| {
                add_assets(built, &path.join(inner), &format!("{name}/{}", inner.to_string_lossy()))
            })?;
        }
        Ok(found) if found.is_file() && !name.is_empty() => {
            acpkit_sandbox::embed_asset(&mut built.component, &name[1..], &fs::read(path)?)
        }
        _ => {}
    }
    Ok(())
}
