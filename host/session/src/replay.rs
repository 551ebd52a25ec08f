//! Running a recorded session again, with no model, network or writes.
//!
//! Each committed step is computed from the log as it stood just before, exactly as after a crash, except that
//! every call must have a recorded result. The step that comes out must be the one that was recorded.

use std::sync::Arc;

use acpkit_core::client::Unattended;
use acpkit_core::event::{Event, MODEL_BLOBS};
use acpkit_core::manifest::Controls;
use acpkit_core::message::Part;
use acpkit_core::{Digest, Fault, text};
use acpkit_store::{Archive, Log, Record};
use serde_json::{Value, json};

use crate::{Host, Session, SessionError};

const MAX_SHOWN: usize = 600;

/// How far a replay came, and whether the agent did as the log says.
#[derive(Debug, Default)]
pub struct Replayed {
    /// Those begun, the one that differs included.
    pub turns: u64,
    /// Those that came out as recorded.
    pub steps: u64,
    /// The first, at which the replay stopped.
    pub difference: Option<Difference>,
}

/// Where a replay left the log, with an excerpt of each side's JSON to show to the user.
#[derive(Debug)]
pub struct Difference {
    /// The turn, the step's nodes, and the part that differs.
    pub place: String,
    pub recorded: String,
    pub now: String,
}

impl Host {
    /// Replays a session on this host's agent, which need not be the build that recorded it.
    pub async fn replay(self: &Arc<Self>, archive: &Archive) -> Result<Replayed, SessionError> {
        let (records, log) = (archive.records()?, Log::rehearsal(archive.id().clone()));
        let agent = self.config.source.clone().agent(&archive.state()?.place).await?;
        let session = Session::new(self, agent, log.clone(), Arc::new(Unattended), Vec::new(), self.make_room()?);
        let (mut replayed, mut engine) = (Replayed::default(), None);
        for (place, record) in records.iter().enumerate() {
            if let Event::TurnBegan(_) = record.event {
                (replayed.turns, engine) = (replayed.turns + 1, None);
            }
            let Event::Stepped(recorded) = &record.event else { continue };
            log.rehearse(&records[..place])?;
            let computed = async {
                let controls = Controls::default();
                if engine.is_none() {
                    engine = Some(session.engine(&session.gate(&controls), &session.files(), &controls).await?);
                }
                engine.as_ref().expect("it was just started").next_step().await
            };
            let (what, mut recorded, mut now) = match computed.await {
                Ok(step) if step == *recorded => {
                    replayed.steps += 1;
                    continue;
                }
                Ok(step) => ("its result".into(), json!(recorded), json!(step)),
                Err(Fault::Diverged { key, now }) => {
                    let now = serde_json::from_str(&now).unwrap_or(Value::String(now));
                    (format!("call {key}"), recorded_call(&records[..place], &key, now.get("result").is_some()), now)
                }
                Err(fault) => ("its result".into(), "success".into(), format!("failure: {fault}").into()),
            };
            for side in [&mut recorded, &mut now] {
                expand_blobs(side, archive, &log).await;
            }
            let nodes = log.state(|state| {
                state.run.iter().flat_map(|run| &run.next).take(5).map(|it| it.node.clone()).collect::<Vec<_>>()
            });
            let step = if nodes.is_empty() { "its first step".into() } else { format!("node {}", text::names(nodes)) };
            replayed.difference =
                Some(first_difference(format!("turn {}, {step}, {what}", replayed.turns), &recorded, &now));
            break;
        }
        Ok(replayed)
    }
}

/// What the log says of a call, in the shape that a divergence has.
fn recorded_call(records: &[Record], key: &str, result: bool) -> Value {
    let events = || records.iter().map(|record| &record.event).rev();
    let requested = events().find_map(|event| match event {
        Event::Message { message, .. } if result && message.id == key => Some(json!({"result": message.text()})),
        Event::Requested { key: other, name, arguments, .. } if other == key => Some(json!({name: arguments})),
        _ => None,
    });
    // A call that concerns only the session has what it did just before its result.
    let mut from_result =
        events().skip_while(|event| !matches!(event, Event::Returned { key: other, .. } if other == key));
    requested.unwrap_or_else(|| match (from_result.next(), from_result.next()) {
        (None, _) => "no call".into(),
        (_, Some(Event::Message { message, .. })) if let [Part::Text(text)] = &message.parts[..] => {
            json!({"say": text})
        }
        (
            _,
            Some(
                did @ (Event::Message { .. }
                | Event::Shown(_)
                | Event::Noted { .. }
                | Event::Planned(_)
                | Event::Metadata { .. }
                | Event::Asked { .. }),
            ),
        ) => json!(did),
        (returned, _) => json!(returned),
    })
}

/// Puts prompts and messages in place of the hashes that stand for them in a model call.
async fn expand_blobs(call: &mut Value, archive: &Archive, log: &Log) {
    for place in MODEL_BLOBS {
        let Some(cited) = call.pointer_mut(&format!("/model{place}")) else { continue };
        let Some(digest) = cited.as_str().and_then(|hex| hex.parse::<Digest>().ok()) else { continue };
        if let Some(blob) = archive.blob(digest).map(Vec::from).or(log.blob(digest).await.unwrap_or_default()) {
            *cited = String::from_utf8_lossy(&blob).into();
        }
    }
}

/// Narrows two values to the first part in which they differ.
fn first_difference(mut place: String, recorded: &Value, now: &Value) -> Difference {
    let (mut recorded, mut now, mut path) = (recorded, now, String::new());
    loop {
        let inner = match (recorded, now) {
            (Value::Object(a), Value::Object(b)) if a.keys().any(|key| b.contains_key(key)) => {
                a.keys().chain(b.keys()).map(|key| (key.clone(), &recorded[key], &now[key])).find(|(_, a, b)| a != b)
            }
            // A change starts with its channel's name, which is worth keeping in view.
            (Value::Array(a), Value::Array(b)) if !a.first().is_some_and(Value::is_string) => {
                (0..a.len().max(b.len())).map(|at| (at.to_string(), &recorded[at], &now[at])).find(|(_, a, b)| a != b)
            }
            _ => None,
        };
        let Some((name, a, b)) = inner else { break };
        (path, recorded, now) = (format!("{path}.{name}"), a, b);
    }
    if !path.is_empty() {
        place += &format!(", at {}", text::printable(&path[1..]));
    }
    let (recorded, now) = (recorded.to_string(), now.to_string());
    let same = recorded.bytes().zip(now.bytes()).take_while(|(a, b)| a == b).count();
    let start = recorded.floor_char_boundary(same.saturating_sub(MAX_SHOWN / 3));
    let excerpt = |text: &str| {
        format!("{}{}", if start > 0 { "…" } else { "" }, text::printable(&text::clip(&text[start..], MAX_SHOWN)))
    };
    Difference { place, recorded: excerpt(&recorded), now: excerpt(&now) }
}
