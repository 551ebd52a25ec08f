//! `execute`: a shell command, confined by the system wherever a test shows that it can be.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod confine;
mod matcher;
mod output;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "built here to be checked"))]
mod seatbelt;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use acpkit_core::card::{Card, CardContent, CardKind, DisplayHints};
use acpkit_core::client::Update;
use acpkit_core::effect::{Effect, Nature, Need, Product};
use acpkit_core::manifest::Capability;
use acpkit_core::node::NodeContext;
use acpkit_core::tool::{EXECUTE, Tool, ToolOutput, ToolSpec, parse_arguments};
use acpkit_core::{Failure, Fault, text};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

#[cfg(target_os = "linux")]
use self::bubblewrap as system;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as system;
use crate::files::Files;
use crate::files::workspace::RootKind;
use crate::{ChildEnvironment, blocking};

const DEFAULT_SECONDS: f64 = 120.0;
const MAX_SECONDS: f64 = 3600.0;
/// Linux limits one argument to 128 KiB.
const MAX_COMMAND: usize = 100_000;
const MAX_CARD: usize = 8_000;
/// Nobody is there to page or to type a password.
const UNATTENDED: [(&str, &str); 6] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
];

/// Runs commands for every session of a host.
pub struct Shell {
    environment: ChildEnvironment,
    /// What the user lets confined commands read, besides system and toolchain folders.
    readable: Vec<PathBuf>,
    tested: tokio::sync::Mutex<HashMap<PathBuf, Result<(), String>>>,
}

/// Whether the agent may write just now.
pub type MayWrite = Arc<dyn Fn() -> bool + Send + Sync>;

impl Shell {
    /// `readable` is what confined commands may read besides the workspace and system and toolchain folders.
    pub fn new(environment: ChildEnvironment, readable: Vec<PathBuf>) -> Arc<Self> {
        Arc::new(Self { environment, readable, tested: Default::default() })
    }

    /// The program that confines commands in a workspace of these real folders, or why none does and what would
    /// mend that. Each program is tested once.
    pub async fn confinement(&self, roots: &[PathBuf]) -> Result<PathBuf, String> {
        let program = system::program(roots).ok_or(system::MISSING)?;
        let mut tested = self.tested.lock().await;
        let outcome = match tested.get(&program) {
            Some(outcome) => outcome.clone(),
            None => self.self_test(&program).await,
        };
        tested.insert(program.clone(), outcome.clone());
        outcome.map(|()| program)
    }

    /// The tool, for one turn.
    pub fn tool(self: &Arc<Self>, files: &Arc<Files>, may_write: MayWrite) -> Arc<dyn Tool> {
        Arc::new(Execute { shell: self.clone(), files: files.clone(), may_write })
    }
}

/// The program and arguments that run a line with no input, and with its two outputs in order on one pipe.
fn interpreter(line: &str) -> Vec<&str> {
    const LAUNCH: &str =
        r#"exec </dev/null 2>&1; for sh in bash sh; do command -v $sh >/dev/null && exec $sh -c "$0"; done"#;
    if cfg!(windows) {
        vec!["powershell", "-NoProfile", "-NonInteractive", "-Command", line]
    } else {
        vec!["/bin/sh", "-c", LAUNCH, line]
    }
}

#[derive(Clone)]
struct Execute {
    shell: Arc<Shell>,
    files: Arc<Files>,
    may_write: MayWrite,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    command: String,
    timeout: Option<f64>,
    #[serde(default)]
    unconfined: bool,
}

impl Tool for Execute {
    fn spec(&self) -> &Arc<ToolSpec> {
        static SPEC: LazyLock<Arc<ToolSpec>> = LazyLock::new(|| {
            let properties = json!({
                "command": {"type": "string"},
                "timeout": {"type": "integer", "description": "Seconds: 120 unless given, 3600 at most."},
                "unconfined": {"type": "boolean", "description": "Ask the user to lift the confinement for this command."},
            });
            ToolSpec::new(
                EXECUTE,
                "Run a shell command in the working directory, with no input. It is confined: no network, no files \
                 outside the workspace but toolchains, no secret files, no writes to `.git`, and a temporary folder \
                 that is emptied afterwards. Background processes end with it.",
                crate::arguments(&["command"], properties),
                DisplayHints::new(CardKind::Execute, "{command}"),
            )
        });
        &SPEC
    }

    fn capability(&self) -> Option<Capability> {
        Some(Capability::Shell)
    }

    fn prepare(&self, arguments: &Value, _: Arc<dyn NodeContext>) -> Result<Box<dyn Effect>, Failure> {
        let Arguments { command: line, timeout, unconfined } = parse_arguments(arguments)?;
        if line.trim().is_empty() || line.len() > MAX_COMMAND || line.contains('\0') {
            return Err(Failure::invalid(format!("the command must be 1 to {MAX_COMMAND} bytes of text")));
        }
        let seconds =
            Some(timeout.unwrap_or(DEFAULT_SECONDS)).filter(|seconds| *seconds > 0.0 && *seconds <= MAX_SECONDS);
        let timeout =
            Duration::from_secs_f64(seconds.ok_or_else(|| Failure::invalid("the timeout must be 1 to 3600 seconds"))?);
        Ok(Box::new(Run {
            tool: self.clone(),
            line,
            timeout,
            confined: !unconfined,
            confiner: None,
            card: String::new(),
        }))
    }
}

struct Run {
    tool: Execute,
    line: String,
    timeout: Duration,
    /// As asked for, and after the preview, as it will be.
    confined: bool,
    confiner: Option<PathBuf>,
    card: String,
}

#[async_trait]
impl Effect for Run {
    fn needs(&self) -> Vec<Need> {
        let (confined, cwd) = (self.confined, self.tool.files.cwd());
        let commands =
            matcher::coverage(&self.line, confined).into_iter().map(|prefix| Need::Shell { confined, prefix });
        [Need::Read(cwd.into())].into_iter().chain(commands).collect()
    }

    fn nature(&self) -> Nature {
        Nature::Changes
    }

    async fn preview(&mut self, card: &mut Card) -> Result<(), Failure> {
        let workspace = self.tool.files.workspace()?;
        let confinement = match self.confined {
            false => None,
            true if workspace.folders().any(|root| root.kind == RootKind::Wide) => {
                Some(Err("the workspace is the home folder or above".into()))
            }
            true => {
                let writable = workspace.fence.clone().map_or_else(|| workspace.real_folders(), |fence| vec![fence]);
                Some(self.tool.shell.confinement(&writable).await)
            }
        };
        let obstacle = confinement.clone().and_then(Result::err);
        self.confiner = confinement.and_then(Result::ok);
        self.confined = self.confiner.is_some();
        // Only confinement can hold a command to reading.
        if !self.confined && !(self.tool.may_write)() {
            let why = obstacle.map_or(String::new(), |why| format!(" ({why})"));
            return Err(Failure::denied(format!(
                "it would run unconfined{why}, which takes the capability `write` in the current mode"
            )));
        }
        self.card = card.id.clone();
        if !self.confined {
            card.title += ", unconfined";
        }
        let obstacle = obstacle.map(|why| format!("Commands cannot be confined here: {why}."));
        card.content = [text::fenced(&text::printable(&self.line))]
            .into_iter()
            .chain(obstacle)
            .map(CardContent::Markdown)
            .collect();
        Ok(())
    }

    async fn run(self: Box<Self>) -> Result<Product, Fault> {
        let Run { tool: Execute { shell, files, may_write }, line, timeout, confined, confiner, card } = *self;
        files.earlier_changes().await;
        let writable = may_write();
        let (mut command, input, aftermath) = if let Some(program) = confiner {
            let workspace = files.workspace()?.clone();
            let confined = blocking(move || {
                let mut bounds =
                    shell.bounds(workspace.real_folders(), writable, &workspace.forbidden, &workspace.protected);
                bounds.fence = workspace.fence.clone();
                // A confined command gets its own `/proc` and `/dev`.
                let is_fenced = |path: &&PathBuf| {
                    workspace.fence.as_ref().is_some_and(|fence| path.starts_with(fence))
                        && !path.starts_with("/proc")
                        && !path.starts_with("/dev")
                };
                bounds.hidden.extend(workspace.forbidden.iter().filter(is_fenced).cloned());
                system::confine(&shell, &program, &bounds, &line)
            })
            .await?;
            (confined.command, confined.input, Some(confined.aftermath))
        } else {
            let interpreter = interpreter(&line);
            let mut command = shell.environment.command(interpreter[0]);
            command.args(&interpreter[1..]).current_dir(files.cwd());
            (command, Vec::new(), None)
        };
        command.envs(UNATTENDED);
        let watch = |text: &str| files.client.update(Update::Output { card: &card, text });
        let ended = output::run(command, &input, timeout, watch).await;
        let ended = ended.map_err(|error| Failure::failed(format!("cannot run the command: {error}")))?;
        let blocked = blocking(move || Ok(aftermath.and_then(|mut aftermath| aftermath.finish()))).await?;
        let status = ended.status.map_or(Some(124), |status| status.code());
        files.client.update(Update::Exited { card: &card, status });

        let mut report = match (ended.status, status) {
            (None, _) => format!("[Stopped after {} seconds. Exit status 124]", timeout.as_secs_f64()),
            (_, Some(code)) => format!("[Exit status {code}]"),
            (Some(status), None) => format!("[Ended by {status}]"),
        };
        if confined && status != Some(0) {
            report += match writable {
                true => "\n[It ran confined. If it needs the network or other files, run it again with `unconfined`.]",
                false => "\n[It ran confined, with the workspace read-only in this mode.]",
            };
        }
        report.extend(blocked.iter().map(|blocked| format!("\n[{blocked}]")));
        let text =
            files.secrets.scrub(format!("{}\n{report}", ended.output.trim_end()).trim_start_matches('\n')).into_owned();
        let shown =
            text::fenced(&text::printable(&text[text.ceil_char_boundary(text.len().saturating_sub(MAX_CARD))..]));
        let failed = status != Some(0) || blocked.is_some();
        Ok(Product::Output(ToolOutput { content: vec![CardContent::Markdown(shown)], failed, ..text.into() }))
    }
}
