//! What a TARGET names.
//!
//! Editors start us inside repositories that nobody has vetted. So a built-in's name always means the built-in,
//! and a bare name that turns up in the working directory may not run that folder's build code.

use std::path::{Path, PathBuf};

use acpkit_core::text;

use crate::Error;
use crate::build::{Project, Trust};
use crate::oci::{self, Reference};

const BUILT_IN: [(&str, &[u8]); 2] =
    [("coder", include_bytes!("../builtin/coder.wasm")), ("survey", include_bytes!("../builtin/survey.wasm"))];
/// What a name may stand for in a folder, in order.
const ENDINGS: [&str; 5] = [".wasm", ".py", ".ts", ".js", ""];

pub(crate) struct Target {
    pub location: Location,
    /// What followed the colon.
    pub agent: Option<String>,
}

pub(crate) enum Location {
    BuiltIn {
        name: &'static str,
        bytes: &'static [u8],
    },
    /// By its real path.
    File(PathBuf),
    Source(Project),
    Registry(Reference),
}

/// A target less its `:agent`, and that agent.
fn split(target: &str) -> (&str, Option<&str>) {
    match target.rsplit_once(':') {
        Some((location, agent))
            if !location.is_empty() && !agent.contains(['/', '\\']) && !Path::new(target).exists() =>
        {
            (location, Some(agent))
        }
        _ => (target, None),
    }
}

pub(crate) fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|(known, _)| *known == name)
}

fn is_path(location: &str) -> bool {
    location.contains(std::path::is_separator)
        || location.starts_with('.')
        || ENDINGS[..4].iter().any(|it| location.ends_with(it))
}

/// Whether running a target would build source, and so run code outside the sandbox.
pub fn is_source(target: &str, roots: &[PathBuf]) -> bool {
    Target::resolve(target, roots).is_ok_and(|target| matches!(target.location, Location::Source(_)))
}

/// A spelling of a target that means the same from another folder, if it is a path.
pub(crate) fn portable(target: &str) -> String {
    let absolute = (is_path(split(target).0) && !target.starts_with(oci::SCHEME))
        .then(|| std::path::absolute(target).ok())
        .flatten();
    absolute.map_or(target.into(), |path| path.to_string_lossy().into())
}

impl Target {
    /// `roots` are the folders of `--path`.
    pub(crate) fn resolve(target: &str, roots: &[PathBuf]) -> Result<Self, Error> {
        if target.starts_with(oci::SCHEME) {
            let (reference, agent) = oci::split_agent(target);
            return Ok(Self { location: Location::Registry(oci::parse(reference)?), agent: agent.map(Into::into) });
        }
        let (location, agent) = split(target);
        let location = match BUILT_IN.iter().find(|(name, _)| *name == location) {
            Some((name, bytes)) => Location::BuiltIn { name, bytes },
            None if is_path(location) => at(location.as_ref(), None, roots, Trust::Named)?,
            None => by_name(location, roots)?,
        };
        Ok(Self { location, agent: agent.map(Into::into) })
    }
}

/// `root` is the folder that a name was found in.
fn at(path: &Path, root: Option<&Path>, roots: &[PathBuf], trust: Trust) -> Result<Location, Error> {
    let real = path.canonicalize().map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => {
            let remedy =
                "check the path, build it with `acpkit build`, or for a registry, write oci://REGISTRY/NAME:TAG";
            Error::Usage(format!("{} does not exist; {remedy}", path.display()))
        }
        _ => Error::in_file(path, error),
    })?;
    if !real.is_dir() && !Project::is_source(&real) {
        return Ok(Location::File(real));
    }
    Project::at(&real, root.into_iter().chain(roots.iter().map(|root| &**root)), trust).map(Location::Source)
}

/// `a.b` is `a/b.wasm`, `a/b.py` and so on, as in Python.
fn by_name(name: &str, roots: &[PathBuf]) -> Result<Location, Error> {
    let named = roots.iter().map(|root| (&**root, Trust::Named));
    for (root, trust) in named.chain([(Path::new("."), Trust::Found)]) {
        let mut candidates = ENDINGS.iter().map(|ending| root.join(name.replace('.', "/") + ending));
        if let Some(path) = candidates.find(|path| !name.is_empty() && path.exists()) {
            return at(&path, Some(root), roots, trust);
        }
    }
    let places = if roots.is_empty() { "the working directory" } else { "a --path folder or the working directory" };
    let built_in = text::names(BUILT_IN.map(|(name, _)| name));
    Err(Error::Usage(format!(
        "there is no agent {}: it is not built in ({built_in}), nor in {places}; give a path to one",
        text::code(name)
    )))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Config::default() })]

        #[test]
        fn only_a_name_after_the_last_colon_is_an_agent(
            location in "[aé/.: ]{0,8}[/\\\\]a[.]wasm",
            agent in "[ab_-]{1,5}",
        ) {
            let (location, both) = (format!("./{location}"), format!("./{location}:{agent}"));
            prop_assert_eq!(split(&location), (location.as_str(), None));
            prop_assert_eq!(split(&both), (location.as_str(), Some(agent.as_str())));
        }
    }
}
