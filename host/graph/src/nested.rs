//! Graphs within graphs. Their steps are not logged: to resume, they run again over their recorded calls.

use std::sync::Arc;

use acpkit_core::blueprint::{MESSAGES, Outcome, Reducer, Write, WriteOp};
use acpkit_core::channel::Channels;
use acpkit_core::message::{Message, Part, Role};
use acpkit_core::tool::ToolOutput;
use acpkit_core::{Failure, Fault};
use acpkit_gate::Scope;
use serde_json::Value;

use crate::engine::StepCounter;
use crate::scheduler::{Frame, Level, Schedule};
use crate::{Engine, reduce};

impl Frame {
    /// Runs a graph over the channels that it shares with this one, and passes on its writes to those.
    /// A send's input is an object that sets channels of the subgraph.
    pub(crate) async fn run_subgraph(
        &self,
        scope: &Scope,
        graph: usize,
        input: Option<&str>,
    ) -> Result<Outcome, Fault> {
        let (outer, inner) = (self.wiring(), self.engine.program.wiring(graph));
        let mut channels = self.engine.blank_channels(graph);
        for channel in inner.graph.channels.iter().filter(|channel| outer.has_channel(&channel.name)) {
            match self.channels.value(&channel.name) {
                _ if channel.reducer == Reducer::Messages => {
                    channels.set_messages(&channel.name, self.channels.messages(&channel.name))
                }
                Some(value) if reduce::suits(channel.reducer, value) => {
                    channels.set_value(&channel.name, value.clone())
                }
                _ => {}
            }
        }
        if let Some(input) = input {
            let Ok(Value::Object(values)) = acpkit_core::parse_json(input) else {
                return Err(Failure::invalid("a send to a subgraph must be an object of channel values").into());
            };
            let writes: Vec<_> =
                values.into_iter().map(|(channel, value)| Write { channel, op: WriteOp::Overwrite(value) }).collect();
            let step = reduce::reduce(inner, &self.engine.guests, &channels, writes.iter()).await?;
            reduce::apply(&mut channels, &step)?;
        }
        let level = if self.level == Level::Subagent { Level::Subagent } else { Level::Subgraph };
        let scope = scope.nested(scope.grants.clone(), scope.path.clone())?;
        let mut writes = Vec::new();
        let pass_on =
            |written: Vec<Write>| writes.extend(written.into_iter().filter(|write| outer.has_channel(&write.channel)));
        self.engine.run_nested(&scope, graph, level, channels, pass_on).await?;
        Ok(Outcome { writes, goto: Vec::new() })
    }
}

impl Engine {
    /// Runs a graph on a conversation of its own, and returns the last that it said.
    pub(crate) async fn run_subagent(
        self: Arc<Self>,
        scope: Arc<Scope>,
        graph: usize,
        brief: String,
    ) -> Result<ToolOutput, Fault> {
        let mut channels = self.blank_channels(graph);
        let brief = Message::new(format!("{}#brief", scope.stable_path()), Role::User, vec![Part::Text(brief)]);
        channels.push_message(MESSAGES, brief.into());
        let messages = self.run_nested(&scope, graph, Level::Subagent, channels, drop).await?.messages(MESSAGES);
        let mut said =
            messages.iter().rev().filter(|message| message.role == Role::Assistant).map(|message| message.text());
        Ok(said.find(|text| !text.trim().is_empty()).unwrap_or("The subagent ended without a reply.".into()).into())
    }

    fn blank_channels(&self, graph: usize) -> Channels {
        let mut channels = Channels::default();
        for channel in self.program.wiring(graph).graph.channels.iter().filter(|it| it.reducer != Reducer::Messages) {
            channels.set_value(&channel.name, reduce::initial(channel).into());
        }
        channels
    }

    async fn run_nested(
        self: &Arc<Self>,
        scope: &Scope,
        graph: usize,
        level: Level,
        mut channels: Channels,
        mut written: impl FnMut(Vec<Write>),
    ) -> Result<Channels, Fault> {
        let wiring = self.program.wiring(graph);
        let (mut next, mut joins) = Schedule::entry(wiring);
        let mut counter = StepCounter::new(wiring, scope.gate.limits());
        for number in 0.. {
            if next.is_empty() {
                break;
            }
            // Resuming would run these steps again, so unlike the agent's own, they cannot be continued.
            counter.count(&next).map_err(Failure::invalid)?;
            scope.gate.pace().await?;
            let frame = Arc::new(Frame { engine: self.clone(), graph, channels: channels.clone(), level });
            let scope = scope.child(format_args!("/{number}"));
            let stepped = frame.step(&scope, &next, joins).await?;
            reduce::apply(&mut channels, &stepped.step)?;
            self.check_growth(&stepped.writes, || channels.clone())?;
            written(stepped.writes);
            (next, joins) = (stepped.step.next, stepped.step.joins);
        }
        Ok(channels)
    }
}
