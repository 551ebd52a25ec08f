//! Building a Rust guest with Cargo.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::{Built, Project, Trust};
use crate::Error;

/// In order of preference. With the second, `std` has no clock, randomness or stderr.
pub const RUST_TARGETS: [&str; 2] = ["wasm32-wasip2", "wasm32-unknown-unknown"];

#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

fn program(variable: &str, usual: &str) -> Command {
    Command::new(std::env::var_os(variable).unwrap_or_else(|| OsString::from(usual)))
}

/// The first of `wanted` that is installed for the toolchain that `folder` uses.
pub fn rust_target<'a>(folder: &Path, wanted: &[&'a str]) -> Result<&'a str, Error> {
    for target in wanted {
        let printed = program("RUSTC", "rustc")
            .args(["--print", "target-libdir", "--target", target])
            .current_dir(folder)
            .output();
        let printed = printed
            .map_err(|error| Error::Usage(format!("cannot run rustc: {error}; install Rust from https://rustup.rs")))?;
        if Path::new(String::from_utf8_lossy(&printed.stdout).trim()).is_dir() {
            return Ok(target);
        }
    }
    Err(Error::Usage(format!("Rust has no WebAssembly target; run `rustup target add {}`", wanted[0])))
}

pub(super) fn build(project: &Project) -> Result<Built, Error> {
    let (folder, manifest) = (&project.entry, project.entry.join("Cargo.toml"));
    if project.trust == Trust::Found {
        let risk = "building a Rust project runs its code outside the sandbox";
        return Err(Error::Usage(format!(
            "{} was found by name only, and {risk}; to do that, give its path",
            folder.display()
        )));
    }
    let target =
        rust_target(folder, &project.rust_target.as_deref().map_or(RUST_TARGETS.into(), |target| vec![target]))?;
    let mut cargo = program("CARGO", "cargo");
    cargo.args(["build", "--lib", "--message-format=json-render-diagnostics", "--target", target, "--profile"]);
    cargo
        .arg(project.rust_profile.as_deref().unwrap_or("release"))
        .current_dir(folder)
        .stdin(Stdio::null())
        .stderr(Stdio::inherit());
    let ran = cargo
        .output()
        .map_err(|error| Error::Usage(format!("cannot run cargo: {error}; install Rust from https://rustup.rs")))?;
    if !ran.status.success() {
        return Err(Error::Usage(format!("{} does not build; Cargo's errors are above", folder.display())));
    }
    // On Windows, Cargo spells a real path without the prefix that ours has.
    let real_manifest = manifest.canonicalize().map_err(|error| Error::in_file(&manifest, error))?;
    let lines = ran.stdout.split(|byte| *byte == b'\n');
    let own = lines
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|it| it.manifest_path.canonicalize().is_ok_and(|real| real == real_manifest));
    let output =
        own.flat_map(|artifact| artifact.filenames).find(|file| file.extension().is_some_and(|it| it == "wasm"));
    let output = output.ok_or_else(|| {
        Error::in_file(&manifest, "it builds no WebAssembly; set `crate-type = [\"cdylib\"]` under [lib]")
    })?;

    let mut component = fs::read(&output).map_err(|error| Error::in_file(&output, error))?;
    if target != RUST_TARGETS[0] {
        let encoded = wit_component::ComponentEncoder::default()
            .validate(true)
            .module(&component)
            .and_then(|mut encoder| encoder.encode());
        component = encoded
            .map_err(|error| Error::in_file(&output, format_args!("it cannot be made a component: {error:#}")))?;
    }
    let lock_file = folder.ancestors().map(|folder| folder.join("Cargo.lock")).find(|file| file.exists());
    let sources = dependencies(&fs::read_to_string(output.with_extension("d")).unwrap_or_default());
    Ok(Built {
        component,
        sources: sources.into_iter().chain([manifest, folder.join("build.rs")]).chain(lock_file).collect(),
    })
}

/// The files in Cargo's `output: source source` line, where a space within a path is escaped.
fn dependencies(rule: &str) -> Vec<PathBuf> {
    let sources = rule.lines().next().and_then(|line| line.split_once(": ")).map_or("", |(_, sources)| sources);
    sources.replace("\\ ", "\0").split_ascii_whitespace().map(|path| path.replace('\0', " ").into()).collect()
}
