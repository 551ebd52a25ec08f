//! `acpkit prompt`.

use std::process::ExitCode;

use acpkit_host::Options;
use acpkit_host::core::SessionId;
use acpkit_host::core::event::Stop;
use serde_json::json;

use crate::conversation::{self, REFUSED, Start, TRUNCATED};
use crate::input::read_stdin;
use crate::terminal::{Terminal, Transcript};
use crate::{INTERRUPTED, Result, note, print};

pub(crate) async fn prompt(
    target: &str,
    text: String,
    json: bool,
    resume: Option<SessionId>,
    options: Options,
) -> Result {
    let text = if text == "-" { read_stdin()? } else { text };
    let terminal = Terminal::new(!json);
    let session =
        conversation::open(target, resume.map_or(Start::New, Start::Stored), &options, &terminal, false).await?;
    let outcome = conversation::turn(&session, text).await;
    if json {
        let Transcript { text, calls } = terminal.take_transcript();
        let (stop, usage) =
            outcome.as_ref().map_or((Stop::Failed, None), |outcome| (outcome.stop, Some(outcome.usage)));
        let error = outcome.as_ref().err().map(ToString::to_string);
        let plan = session.state(|state| state.plan.clone());
        print(
            json!({"session": session.id(), "stop": stop, "error": error, "text": text, "calls": calls, "plan": plan, "usage": usage}),
        )?;
    }
    match outcome?.stop {
        Stop::Done => return Ok(ExitCode::SUCCESS),
        Stop::Cancelled => return Ok(INTERRUPTED.into()),
        Stop::Waiting => {
            note(format_args!("To answer, prompt again with --resume {}", session.id()));
            return Ok(ExitCode::SUCCESS);
        }
        Stop::Truncated => note(TRUNCATED),
        Stop::Refused => note(REFUSED),
        Stop::Exhausted | Stop::Failed => note(format_args!("To go on, prompt again with --resume {}", session.id())),
    }
    Ok(ExitCode::FAILURE)
}
