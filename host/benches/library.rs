//! The library's part in `tests/bench/run`, which sends a JSON request a line. Each reply says how long the library took
//! and what it showed, so the pipe is no part of any figure.

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use acpkit_host::core::client::{Client, Update};
use acpkit_host::core::message::Part;
use acpkit_host::core::{SessionId, lock};
use acpkit_host::{Options, Runtime, Session, Setup};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum Request {
    /// Loads a stored session, or makes a new one.
    Open { session: Option<SessionId> },
    /// With `cancel_after`, the turn is cancelled that many seconds after its first text, and only that is timed.
    Prompt { session: SessionId, text: String, cancel_after: Option<f64> },
}

/// Each piece of text, after the nanoseconds since 1970 at which it came.
#[derive(Default)]
struct Screen(Mutex<Vec<(u64, String)>>);

impl Client for Screen {
    fn update(&self, update: Update<'_>) {
        if let Update::Text { text, .. } = update {
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
            lock(&self.0).push((now, text.to_owned()));
        }
    }
}

#[expect(clippy::print_stdout)]
fn report(reply: serde_json::Value) {
    println!("{reply}");
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let Ok(model) = std::env::var("ACPKIT_BENCH_MODEL") else {
        eprintln!("This is run by `tests/bench/run --only library`.");
        return Ok(());
    };
    let began = Instant::now();
    let mut options = Options::default();
    options.model = Some(model);
    let host = Runtime::new(options)?.host_target("coder").await?;
    report(json!({"seconds": began.elapsed().as_secs_f64()}));

    let (screen, workspace) = (Arc::new(Screen::default()), std::env::current_dir()?);
    let mut sessions: HashMap<SessionId, Arc<Session>> = HashMap::new();
    for line in std::io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let mut began = Instant::now();
        let (session, stop) = match request {
            Request::Open { session } => {
                let setup = Setup::in_directory(&workspace);
                let opened = match session {
                    Some(id) => host.open_session(&id, setup, screen.clone(), true).await?,
                    None => host.new_session(setup, |_| screen.clone()).await?,
                };
                let id = opened.id().clone();
                sessions.insert(id.clone(), opened);
                (id, None)
            }
            Request::Prompt { session, text, cancel_after } => {
                let turn = sessions[&session].prompt(vec![Part::Text(text)]);
                if let Some(seconds) = cancel_after {
                    while lock(&screen.0).is_empty() {
                        tokio::time::sleep(Duration::from_millis(1)).await;
                    }
                    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
                    began = Instant::now();
                    sessions[&session].cancel().await;
                }
                let stop = turn.await?.stop;
                (session, Some(stop))
            }
        };
        let seconds = began.elapsed().as_secs_f64();
        let chunks = std::mem::take(&mut *lock(&screen.0));
        report(json!({"seconds": seconds, "session": session, "stop": stop, "chunks": chunks}));
    }
    Ok(())
}
