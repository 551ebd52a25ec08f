//! `acpkit doctor`.

use std::process::{Command, ExitCode};

use acpkit_host::build::{RUST_TARGETS, rust_target};
use acpkit_host::core::files::is_wide;
use acpkit_host::core::{private, text};
use acpkit_host::{Options, Runtime};

use crate::{Result, print};

/// What was found, or what is wrong and how to mend it.
type Finding = std::result::Result<String, String>;

/// Fails only for what stops every agent. The rest is needed for some uses.
pub(crate) async fn doctor(options: Options) -> Result {
    let runtime = match Runtime::new(options) {
        Ok(runtime) => runtime,
        Err(error) => return print(format_args!("FAIL  configuration: {error}")).map(|_| ExitCode::FAILURE),
    };
    let home = runtime.home();
    let cache =
        private::replace(&home.cache.join("probe"), b"").and_then(|()| std::fs::remove_file(home.cache.join("probe")));
    let store = runtime.store().await.and_then(|_| runtime.signer());
    let sandbox = runtime.load_target("survey").await;
    let essential = [
        ("configuration", Ok(home.config_file().display().to_string())),
        ("store", store.map(|_| "it opens, and so does the signing key".into()).map_err(|error| error.to_string())),
        ("sandbox", sandbox.map(|_| "a component runs".into()).map_err(|error| error.to_string())),
    ];
    let unconfined = |why| format!("{why}. Until then, every command asks to run unconfined");
    // The working directory may be a project that brings programs of its own.
    let project = Vec::from_iter(std::env::current_dir().ok().filter(|cwd| !is_wide(cwd)));
    let optional = [
        (
            "cache",
            cache
                .map(|()| home.cache.display().to_string())
                .map_err(|error| format!("{}: {error}; make it writable", home.cache.display())),
        ),
        ("keys", keys(&runtime)),
        (
            "confinement",
            runtime
                .shell()
                .confinement(&project)
                .await
                .map(|program| format!("commands are confined by {}", program.display()))
                .map_err(unconfined),
        ),
        (
            "Rust agents",
            rust_target(&std::env::temp_dir(), &RUST_TARGETS).map(Into::into).map_err(|error| error.to_string()),
        ),
        (
            "Python agents",
            version(if cfg!(windows) { "python" } else { "python3" }, [3, 11], "install Python 3.11 or later"),
        ),
        ("TypeScript agents", version("node", [20, 0], "install Node.js 20 or later, with npm")),
    ];
    for (findings, label) in [(&essential[..], "FAIL"), (&optional[..], "warn")] {
        for (name, finding) in findings {
            let (label, text) = finding.as_ref().map_or_else(|problem| (label, problem), |found| ("ok", found));
            print(format_args!("{label:4}  {name}: {text}"))?;
        }
    }
    Ok(if essential.iter().all(|(_, finding)| finding.is_ok()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn keys(runtime: &Runtime) -> Finding {
    let models = runtime.models();
    models.credentials().map_err(|failure| failure.message)?;
    match (runtime.default_model(), models.defaults()) {
        (Some(model), _) => models
            .check_key(&model)
            .map(|()| format!("{} has what it needs", text::code(&model)))
            .map_err(|it| it.message),
        (None, found) if found.is_empty() => {
            let by_key = "run `acpkit login`, or set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY";
            Err(format!("none chooses a model; {by_key}. For Ollama or another provider, set `model` in config.toml"))
        }
        (None, found) => Ok(format!("for {}; the first is the default", text::names(found))),
    }
}

fn version(program: &str, least: [u32; 2], remedy: &str) -> Finding {
    let printed = Command::new(program).arg("--version").current_dir(std::env::temp_dir()).output();
    let printed = String::from_utf8_lossy(&printed.map_err(|_| format!("there is no {program}; {remedy}"))?.stdout)
        .trim()
        .to_owned();
    let numbers: Vec<u32> =
        printed.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect();
    if numbers[..] >= least[..] {
        Ok(format!("{program} is {printed}"))
    } else {
        Err(format!("{program} is {printed}; {remedy}"))
    }
}
