//! What `prompt` and `chat` share: a session on the terminal, and its turns.

use std::sync::Arc;

use acpkit_host::core::SessionId;
use acpkit_host::core::manifest::OptionValue;
use acpkit_host::core::message::Part;
use acpkit_host::store::{APPROVALS_OPTION, MODEL_OPTION};
use acpkit_host::{Error, Options, Outcome, Runtime, Session, SessionError, Setup};

use crate::input::working_directory;
use crate::terminal::Terminal;
use crate::{Result, interrupted};

pub(crate) const TRUNCATED: &str = "The reply reached the model's length limit.";
pub(crate) const REFUSED: &str = "The model refused.";

/// Which session to talk in.
pub(crate) enum Start {
    New,
    Stored(SessionId),
    /// The newest in the working directory that has had a prompt.
    Latest,
}

/// Loads a target, and opens a session in the working directory. With `replay`, a stored one is shown again.
pub(crate) async fn open(
    target: &str,
    start: Start,
    options: &Options,
    terminal: &Arc<Terminal>,
    replay: bool,
) -> Result<Arc<Session>> {
    let host = Runtime::new(options.clone())?.host_target(target).await?;
    let setup = Setup::in_directory(working_directory()?);
    let id = match start {
        Start::New => return Ok(host.new_session(setup, |_| terminal.clone()).await?),
        Start::Stored(id) => id,
        Start::Latest => {
            let page = host.list_sessions(Some(setup.cwd.clone()), None).await?;
            let latest = page.sessions.into_iter().find(|session| session.title.is_some());
            latest.ok_or_else(|| Error::Usage(format!("{target} has no session in this directory to resume")))?.id
        }
    };
    let session = host.open_session(&id, setup, terminal.clone(), replay).await?;
    // A flag is a later word than a choice made in the session.
    for (option, given) in
        [(MODEL_OPTION, options.model.as_deref()), (APPROVALS_OPTION, options.approve.map(|it| it.name()))]
    {
        if let Some(given) = given.filter(|_| session.state(|state| state.chosen.contains_key(option))) {
            session.set_option(option, OptionValue::Select(given.into())).await?;
        }
    }
    Ok(session)
}

/// Runs a turn, which Ctrl-C cancels.
pub(crate) async fn turn(session: &Arc<Session>, text: String) -> std::result::Result<Outcome, SessionError> {
    let mut turn = std::pin::pin!(session.prompt(vec![Part::Text(text)]));
    tokio::select! {
        biased;
        () = interrupted() => tokio::join!(turn, session.cancel()).0,
        outcome = &mut turn => outcome,
    }
}
