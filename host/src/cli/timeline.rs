//! A session's log, as lines that a person can follow.

use std::collections::HashMap;

use acpkit_host::core::event::{Decision, Event, Origin, Shown, Stop, Verdict};
use acpkit_host::core::message::Role;
use acpkit_host::core::{text, to_json};
use acpkit_host::store::{Record, survivors};

const WIDTH: usize = 300;

/// In UTC, to the second.
pub(crate) fn time(ms: u64) -> String {
    jiff::Timestamp::from_second((ms / 1000) as i64).map(|time| time.to_string()).unwrap_or_default()
}

pub(crate) fn timeline(records: &[Record]) -> String {
    let mut calls = HashMap::new();
    let lines = survivors(records).filter_map(|(record, alive)| {
        let (label, text) = describe(&record.event, &mut calls)?;
        let rewound = if alive { "" } else { "(rewound) " };
        Some(format!("{:>5}  {}  {label:<8} {rewound}{}", record.seq, time(record.at), text::one_line(&text, WIDTH)))
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// A label and a text, unless the event is only bookkeeping. `calls` holds each request's name, and the whole of it.
fn describe<'a>(event: &'a Event, calls: &mut HashMap<&'a str, (&'a str, String)>) -> Option<(&'static str, String)> {
    Some(match event {
        Event::Opened { owner, origin: Origin::New, .. } => {
            ("opened", format!("by {} for {}", owner.user, owner.agent))
        }
        Event::Opened { origin: Origin::Fork(from), .. } => ("forked", format!("from {from}")),
        Event::Opened { origin: Origin::Import(from), .. } => ("imported", format!("from {from}")),
        Event::Placed(place) => ("place", place.cwd.display().to_string()),
        Event::Chosen { option, value } => ("option", format!("{option} = {}", to_json(value))),
        Event::Remembered { rule, allow: Some(allow) } => {
            ("always", format!("{} {}", if *allow { "allow" } else { "reject" }, rule.covers))
        }
        Event::Remembered { rule, allow: None } => ("revoked", rule.covers.clone()),
        Event::TurnBegan(turn) => ("turn", format!("begins, on component {}", turn.component.short(12))),
        Event::Message { message, shown: Shown::Live | Shown::Whole, .. } if !message.text().trim().is_empty() => {
            let cut = if message.incomplete { "(cut short) " } else { "" };
            (if message.role == Role::User { "user" } else { "agent" }, format!("{cut}{}", message.text()))
        }
        Event::Requested { key, name, arguments, .. } => {
            calls.insert(key, (name, format!("{name} {}", text::clip(&to_json(arguments), WIDTH / 2))));
            return None;
        }
        Event::Decided(decision) => match calls.get(&*decision.key)? {
            ("model", _) if decision.verdict == Verdict::Allow && decision.shadow.is_none() => return None,
            (_, call) => {
                (if decision.allowed { "allowed" } else { "denied" }, format!("{call} ({})", grounds(decision)))
            }
        },
        Event::Returned { key, outcome: Err(failure), .. } => {
            ("failed", format!("{}: {failure}", calls.get(&**key).map_or("step", |call| call.0)))
        }
        Event::Asked { question, .. } => ("question", question.text.clone()),
        Event::Planned(plan) => (
            "plan",
            plan.iter().flat_map(|plan| &plan.entries).map(|entry| &*entry.content).collect::<Vec<_>>().join("; "),
        ),
        Event::Shown(card) => ("event", card.title.clone()),
        Event::Noted { name, data } => ("note", format!("{name} {data}")),
        Event::Spent { model, usage, .. } => {
            let cost = usage.cost.map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
            ("model", format!("{model}: {} tokens in, {} out{cost}", usage.input, usage.output))
        }
        Event::Summarised(summary) => ("summary", summary.text.clone()),
        Event::TurnEnded { stop: Stop::Failed, error } => {
            ("turn", format!("failed: {}", error.as_deref().unwrap_or_default()))
        }
        Event::TurnEnded { stop, .. } => ("turn", format!("ends: {}", stop.name())),
        Event::Receipt { key, .. } => ("receipt", format!("signed by {key}")),
        Event::Rewound { to } => ("rewound", format!("to before event {to}")),
        _ => return None,
    })
}

fn grounds(decision: &Decision) -> String {
    let flagged = (decision.verdict == Verdict::Flag).then(|| "flagged".to_owned());
    let approver = decision.approver.as_ref().map(|user| format!("answered by {user}"));
    let through =
        decision.actors.get(1..).filter(|inner| !inner.is_empty()).map(|inner| format!("through {}", inner.join(", ")));
    let shadow = decision.shadow.as_ref().map(|(verdict, rule)| format!("in shadow, {rule} says {}", to_json(verdict)));
    [flagged, Some(format!("rule {}", decision.rule)), approver, through, shadow]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("; ")
}
