//! The `model` and `tools` nodes. They make the same calls as a guest would.

use acpkit_core::blueprint::{MESSAGES, ModelNode, ModelSettings, Outcome, ToolsNode, Write, WriteOp};
use acpkit_core::event::Stop;
use acpkit_core::node::{History, NodeContext};
use acpkit_core::{Failure, Fault, lock, text};
use acpkit_models::Finish;
use serde::Deserialize;

use crate::scheduler::{Frame, Level};
use crate::task::Task;

/// What a channel may change of a model request.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Overrides {
    model: Option<String>,
    system: Option<String>,
    instructions: Option<String>,
    tools: Option<Vec<String>>,
    temperature: Option<f64>,
    max_tokens: Option<u32>,
}

impl Overrides {
    fn apply(self, settings: ModelSettings) -> ModelSettings {
        let prompt = [self.system.or(settings.system), self.instructions].into_iter().flatten();
        ModelSettings {
            model: self.model.or(settings.model),
            system: prompt.reduce(|system, more| format!("{system}\n\n{more}")),
            tools: self.tools.or(settings.tools),
            temperature: self.temperature.or(settings.temperature),
            max_tokens: self.max_tokens.or(settings.max_tokens),
            ..settings
        }
    }
}

/// Where a node's messages belong if its step is never committed. Only the log's own channels outlive that.
fn bound_for(frame: &Frame, channel: &str) -> Option<String> {
    (frame.level == Level::Root || (frame.level == Level::Subgraph && channel == MESSAGES)).then(|| channel.into())
}

impl Task {
    pub(crate) async fn model_node(&self, frame: &Frame, node: &ModelNode) -> Result<Outcome, Fault> {
        let mut settings = node.settings.clone();
        for channel in &node.overrides {
            let overrides = Option::<Overrides>::deserialize(&*self.read(channel).await?).map_err(|error| {
                Failure::invalid(format!("the channel {} does not hold model settings: {error}", text::code(channel)))
            })?;
            if let Some(overrides) = overrides {
                settings = overrides.apply(settings);
            }
        }
        let history = History::Channel(node.channel.clone());
        let call = Box::pin(self.call_model(history, settings, bound_for(frame, &node.channel)));
        let (reply, finish) = frame.engine.guests.rest_during(call).await?;
        if frame.level != Level::Subagent {
            *lock(&frame.engine.stop) = match finish {
                Finish::Complete => Stop::Done,
                Finish::Truncated => Stop::Truncated,
                Finish::Refused => Stop::Refused,
            };
        }
        let mut writes = Vec::new();
        if let (Some(channel), None) = (&node.output, reply.calls().next()) {
            let value = match node.settings.output_schema {
                Some(_) => acpkit_core::parse_json(&reply.text()).map_err(Failure::failed)?,
                None => reply.text().into(),
            };
            writes.push(Write { channel: channel.clone(), op: WriteOp::Value(value) });
        }
        writes.push(Write { channel: node.channel.clone(), op: WriteOp::Put(reply) });
        Ok(Outcome { writes, goto: Vec::new() })
    }

    pub(crate) async fn tools_node(&self, frame: &Frame, node: &ToolsNode) -> Result<Outcome, Fault> {
        let calls = self.messages(&node.channel)?.last().map_or(Vec::new(), |last| last.calls().cloned().collect());
        let results = self.run_tools(calls, node.tools.as_deref(), bound_for(frame, &node.channel)).await?;
        let writes =
            results.into_iter().map(|result| Write { channel: node.channel.clone(), op: WriteOp::Put(result) });
        Ok(Outcome { writes: writes.collect(), goto: Vec::new() })
    }
}
