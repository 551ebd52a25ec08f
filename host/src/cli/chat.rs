//! `acpkit chat`.

use std::process::ExitCode;

use acpkit_host::core::SessionId;
use acpkit_host::core::event::Stop;
use acpkit_host::{Error, Options};
use rustyline::error::ReadlineError;

use crate::conversation::{self, REFUSED, Start, TRUNCATED};
use crate::terminal::{Terminal, read_line};
use crate::{INTERRUPTED, Result, note, terminated};

pub(crate) async fn chat(target: &str, resume: Option<Option<SessionId>>, options: Options) -> Result {
    let start = match resume {
        None => Start::New,
        Some(None) => Start::Latest,
        Some(Some(id)) => Start::Stored(id),
    };
    let terminal = Terminal::new(true);
    let session = conversation::open(target, start, &options, &terminal, true).await?;
    let mut history = Vec::new();
    note(format_args!("Session {}. /help lists the commands, Ctrl-C cancels a turn, and Ctrl-D ends.", session.id()));
    loop {
        terminal.take_transcript();
        let read = tokio::select! {
            read = read_line("> ".into(), history.clone()) => read,
            () = terminated() => return Ok(INTERRUPTED.into()),
        };
        let line = match read {
            Ok(line) if line.trim().is_empty() => continue,
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(ExitCode::SUCCESS),
            Err(error) => return Err(Error::Failed(format!("cannot read the terminal: {error}"))),
        };
        history.push(line.clone());
        match line.trim() {
            "/exit" | "/quit" => return Ok(ExitCode::SUCCESS),
            "/help" => session.commands().await?.into_iter().for_each(|command| {
                let usage =
                    format!("/{} {}", command.name, command.hint.map(|hint| format!("[{hint}]")).unwrap_or_default());
                note(format_args!("{usage:24} {}", command.description));
            }),
            _ => {
                let outcome = tokio::select! {
                    biased;
                    () = terminated() => return Ok(INTERRUPTED.into()),
                    outcome = conversation::turn(&session, line) => outcome,
                };
                match outcome.map(|outcome| outcome.stop) {
                    Ok(Stop::Cancelled) => note("Cancelled. /continue goes on."),
                    Ok(Stop::Truncated) => note(TRUNCATED),
                    Ok(Stop::Refused) => note(REFUSED),
                    Ok(_) => {}
                    Err(error) => note(format_args!("error: {error}")),
                }
            }
        }
    }
}
