//! Calling tools. The `tools` node and a guest's own calls both come here.

use std::sync::Arc;

use acpkit_core::card::DisplayHints;
use acpkit_core::channel::Messages;
use acpkit_core::effect::{Deferred, Effect, Need};
use acpkit_core::message::{Message, ToolCall};
use acpkit_core::tool::{ToolOutput, ToolSpec};
use acpkit_core::{Failure, Fault, card, text};
use acpkit_gate::{Answering, Call, Scope, Slot, Visibility};
use futures::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};

use super::overflow::SetAside;
use super::{Entry, Source};
use crate::program::unknown;
use crate::scheduler::Frame;
use crate::task::{Sight, Task};

/// Calls of one batch that are under way at once. Most are waiting for the user or the disk.
const AT_ONCE: usize = 128;

impl Task {
    /// Runs calls in parallel, and returns a message for each, in order. With `only`, other tools are unknown.
    pub(crate) async fn run_tools(
        &self,
        calls: Vec<ToolCall>,
        only: Option<&[String]>,
        bound_for: Option<String>,
    ) -> Result<Messages, Fault> {
        let most = self.gate().limits().fan_out;
        if calls.len() > most {
            return Err(Fault::limit("fan_out", most));
        }
        let entries = self.entries(only).await?;
        let mut results = vec![None; calls.len()];
        // Numbered first, so that the keys do not depend on timing.
        let numbered = calls.into_iter().enumerate().map(|(place, call)| {
            let answer = self.call_tool(self.scope.slot()?, call, &entries, bound_for.clone());
            Ok(answer.map(move |answer| (place, answer)).boxed())
        });
        let mut answers = stream::iter(numbered.collect::<Result<Vec<_>, Fault>>()?).buffer_unordered(AT_ONCE);
        while let Some((place, answer)) = answers.next().await {
            match answer {
                Ok(message) => results[place] = Some(message),
                // The others still run, so that they need not when the answer comes.
                Err(Fault::Interrupted) => {}
                Err(fault) => return Err(fault),
            }
        }
        results.into_iter().collect::<Option<_>>().ok_or(Fault::Interrupted)
    }

    async fn call_tool(
        &self,
        slot: Slot,
        call: ToolCall,
        entries: &[Entry],
        channel: Option<String>,
    ) -> Result<Arc<Message>, Fault> {
        let frame = self.frame()?;
        let entry = entries.iter().find(|entry| entry.spec.name == call.name);
        let parsed = parse_arguments(&call.arguments, entry.map(|entry| &*entry.spec));
        let arguments =
            Arc::new(parsed.clone().unwrap_or_else(|_| json!({"unparsed": text::clip(&call.arguments, 10_000)})));
        let no_hints = DisplayHints::default();
        let hints = entry.map_or(&no_hints, |entry| &entry.spec.display);
        let card = self.gate().log.state(|state| hints.card(&slot.key, &call.name, &arguments, &state.place.cwd));
        let mark = frame.engine.program.blueprint.approvals.iter().find(|mark| mark.tool == call.name).map(|mark| {
            let question = mark.question.as_ref().map(|question| card::fill(question, &arguments, text::code));
            Need::Marked { tool: call.name.clone(), question }
        });
        let source = entry.map(|entry| &entry.source);
        let grants = match source {
            Some(Source::Provided(place)) => {
                let component = &self.resources.providers[*place].component;
                self.scope.grants.for_provider(
                    &component.source,
                    component.plugin.digest,
                    component.capabilities.clone(),
                )
            }
            Some(Source::Subagents) => {
                self.scope.grants.for_subagent(arguments["subagent_type"].as_str().unwrap_or_default())
            }
            _ => self.scope.grants.clone(),
        };
        let scope = self.scope.nested(grants, slot.key.clone())?;
        let record = Call {
            name: call.name.clone(),
            arguments: arguments.clone(),
            card,
            visibility: if matches!(source, Some(Source::Host(_) | Source::Subagents)) {
                Visibility::Always
            } else {
                Visibility::Foreign
            },
            mark,
            answering: Some(Answering {
                call: call.id,
                channel,
                replays: matches!(source, Some(Source::Own | Source::Subagents)),
            }),
        };
        let pageable = entries.iter().any(|entry| entry.spec.name == "read_file");
        let prepare = || {
            let entry =
                entry.ok_or_else(|| unknown("tool", &call.name, entries.iter().map(|entry| &entry.spec.name)))?;
            let effect = self.prepare(frame, entry, parsed?, scope.clone())?;
            Ok(SetAside::around(effect, scope, pageable.then(|| self.resources.files.clone())))
        };
        self.gate().answer(slot, record, prepare).await
    }

    fn prepare(
        &self,
        frame: &Arc<Frame>,
        entry: &Entry,
        arguments: Value,
        scope: Arc<Scope>,
    ) -> Result<Box<dyn Effect>, Failure> {
        let provider = match &entry.source {
            Source::Host(tool) | Source::External(tool) => {
                return tool.prepare(&arguments, Task::within(frame, scope, Vec::new()));
            }
            Source::Own | Source::Subagents => None,
            Source::Provided(place) => Some(*place),
        };
        entry.spec.check_arguments(&arguments)?;
        let engine = frame.engine.clone();
        if let Source::Subagents = entry.source {
            let chosen =
                engine.program.blueprint.subagents.iter().find(|subagent| arguments["subagent_type"] == *subagent.name);
            let graph = chosen.ok_or_else(|| Failure::invalid("there is no such subagent"))?.graph;
            let brief = arguments["description"].as_str().unwrap_or_default().to_owned();
            if brief.trim().is_empty() {
                return Err(Failure::invalid("the description is empty"));
            }
            return Ok(Deferred::delegating(engine.run_subagent(scope, graph, brief)));
        }
        let task = match provider {
            Some(place) => Task::new(
                &self.resources,
                &self.resources.providers[place].component,
                scope.clone(),
                Sight::Provider(frame.level),
            ),
            None => Task::within(frame, scope.clone(), Vec::new()),
        };
        let name = entry.spec.name.clone();
        Ok(Deferred::delegating(async move {
            let _slot = engine.slots(scope.depth).acquire().await;
            let mut lease = provider.map_or(&engine.guests, |place| &engine.providers[place]).lease().await?;
            let output = lease.instance.call_tool(&name, &arguments, task).await;
            let ToolOutput { parts, content, failed } = lease.settle(output)?;
            scope.finish()?;
            scope.gate.count_output(acpkit_core::to_json(&content).len())?;
            let content =
                scope.gate.log.state(|state| content.into_iter().map(|it| it.rooted(&state.place.cwd)).collect());
            Ok(ToolOutput { parts, content, failed })
        }))
    }
}

/// Models write nothing for no arguments, and null for one that they mean to leave out.
fn parse_arguments(written: &str, spec: Option<&ToolSpec>) -> Result<Value, Failure> {
    let parsed = if written.trim().is_empty() { Ok(json!({})) } else { acpkit_core::parse_json(written) };
    match parsed.map_err(|why| Failure::invalid(format!("the arguments are not valid JSON: {why}")))? {
        Value::Object(mut members) => {
            let required = spec.and_then(|spec| spec.schema.source()["required"].as_array());
            members.retain(|name, value| {
                !value.is_null() || required.is_some_and(|names| names.iter().any(|it| it == name))
            });
            Ok(members.into())
        }
        _ => Err(Failure::invalid("the arguments must be a JSON object")),
    }
}
