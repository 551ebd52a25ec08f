//! The `acpkit` program.

mod arguments;
mod chat;
mod conversation;
mod doctor;
mod input;
mod inspect;
mod login;
mod process;
mod prompt;
mod registry;
mod serve;
mod sessions;
mod setup;
mod telemetry;
mod terminal;
mod timeline;

use std::io::{self, Write as _};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use acpkit_host::build::{Project, Trust, scaffold};
use acpkit_host::core::private;
use acpkit_host::{Error, Options, Runtime, launch_command, launch_target, mirror_stdio};
use clap::{CommandFactory, Parser};

use self::arguments::{Arguments, Command};

const INTERRUPTED: u8 = 130;
/// How long to wait at the end for work that cannot be stopped, such as a read from the terminal.
const LAST_WAIT: Duration = Duration::from_millis(300);

type Result<T = ExitCode> = std::result::Result<T, Error>;

fn main() -> ExitCode {
    process::grow_heaps_in_strides();
    let command = Arguments::parse().command;
    let ran = telemetry::start(matches!(command, Command::Serve { .. })).and_then(|_exporting| {
        let runtime =
            tokio::runtime::Runtime::new().map_err(|error| Error::Failed(format!("cannot start: {error}")))?;
        let ran = runtime.block_on(run(command));
        // Dropping the tasks ends the processes that they started, and closes the store.
        runtime.shutdown_timeout(LAST_WAIT);
        ran
    });
    ran.unwrap_or_else(|error| {
        note(format_args!("error: {error}"));
        ExitCode::from(if matches!(error, Error::Usage(_)) { 2 } else { 1 })
    })
}

async fn run(command: Command) -> Result {
    match command {
        Command::Run { login: true, options, .. } => login::login(&in_memory(options)?, None, Vec::new(), false),
        Command::Run { target: None, mirror, .. } => serve::until_interrupted(mirror_stdio(mirror)).await,
        Command::Run { target: Some(target), protocol, options, .. } => {
            serve::run(&target, protocol.into(), options).await
        }
        Command::Serve { target, server, protocol, options } => {
            serve::serve(&target, server, protocol.into(), options).await
        }
        Command::Mcp { target, options } => serve::mcp(&target, options).await,
        Command::Push { file, reference } => registry::push(&file, &reference).await,
        Command::Pull { reference, output } => registry::pull(&reference, output).await,
        Command::Prompt { target, text, json, resume, options } => {
            prompt::prompt(&target, text, json, resume, options).await
        }
        Command::Chat { target, resume, options } => chat::chat(&target, resume, options).await,
        Command::Launch { command: Some(command), .. } => launch_command(&command).map(exit_code),
        Command::Launch { target, options, .. } => {
            let target = target.unwrap_or_default();
            // Toad would hide why a target does not load.
            in_memory(options.clone())?.load_target(&target).await?;
            launch_target(&own_path(), &target, &options).map(exit_code)
        }
        Command::New { name, lang } => {
            scaffold(&name, lang)?;
            print(format_args!(
                "Created {0}. Its README.md says how to test it; `acpkit chat {0}` runs it.",
                Path::new(".").join(name).display()
            ))
        }
        Command::Build { path, output, roots, rust_target, rust_profile } => {
            let mut project = Project::at(&path, roots.iter().map(|root| &**root), Trust::Named)?;
            (project.rust_target, project.rust_profile) = (rust_target, rust_profile);
            let runtime = in_memory(Options::default())?;
            let output = output.unwrap_or_else(|| project.default_output());
            let built = project.build(runtime.home())?;
            note("Compiling the component for this machine");
            runtime.load_bytes(project.entry(), &built.component).await?;
            save(&output, &built.component, private::replace_shared)?;
            print(output.display())
        }
        Command::Inspect { target, json, build, options } => inspect::inspect(&target, json, build, options).await,
        Command::Sessions { action, store } => sessions::sessions(action, store).await,
        Command::Audit { action } => sessions::audit(action).await,
        Command::Replay { session, target, options } => sessions::replay(&session, target, options).await,
        Command::Login { name, hosts, remove } => login::login(&in_memory(Options::default())?, name, hosts, remove),
        Command::Setup { editor, target, mirror, options } => setup::setup(editor, &target, mirror, options).await,
        Command::Doctor { options } => doctor::doctor(options).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "acpkit", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())
        }
    }
}

/// For commands that have no use for the stored sessions.
fn in_memory(mut options: Options) -> Result<Runtime> {
    options.store = Some("memory".into());
    Runtime::new(options)
}

fn own_path() -> String {
    std::env::current_exe().map_or("acpkit".into(), |path| path.to_string_lossy().into())
}

fn exit_code(status: std::process::ExitStatus) -> ExitCode {
    status.code().map_or(INTERRUPTED, |code| code as u8).into()
}

/// Writes the file of an `-o` at one stroke, through any link. A device or a pipe is written to, not replaced.
fn save(path: &Path, content: &[u8], replace: fn(&Path, &[u8]) -> io::Result<()>) -> Result<()> {
    let saved = match path.metadata() {
        Ok(found) if !found.is_file() => std::fs::write(path, content),
        _ => replace(&path.canonicalize().unwrap_or_else(|_| path.into()), content),
    };
    saved.map_err(|error| Error::writing(path, error))
}

/// Writes a line to stdout.
fn print(line: impl std::fmt::Display) -> Result {
    written(writeln!(io::stdout(), "{line}"))
}

/// A reader that has seen enough, such as `head`, is no failure.
fn written(result: io::Result<()>) -> Result {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write the output: {error}")))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Writes a line to stderr.
fn note(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", acpkit_host::core::text::printable(&line.to_string()));
}

/// Ends at Ctrl-C, or when the process is told to end.
async fn interrupted() {
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => {}
        () = terminated() => {}
    }
}

/// Ends when the process is told to end, or its terminal goes.
async fn terminated() {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        if let [Ok(mut terminate), Ok(mut hangup)] = [SignalKind::terminate(), SignalKind::hangup()].map(signal) {
            tokio::select! { _ = terminate.recv() => return, _ = hangup.recv() => return }
        }
    }
    std::future::pending().await
}
