//! The agent's own graph, for the length of one turn.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use acpkit_core::blueprint::{Reducer, START, Target, Write, WriteOp};
use acpkit_core::channel::{Change, Channels};
use acpkit_core::event::{Event, Step, Stop};
use acpkit_core::manifest::Context;
use acpkit_core::plan::Plan;
use acpkit_core::{Failure, Fault, Limits, lock};
use acpkit_gate::Scope;
use acpkit_store::{Log, Run};
use serde::Deserialize;
use tokio::sync::Semaphore;

use crate::guests::{self, Guests};
use crate::program::Wiring;
use crate::scheduler::{Frame, Level, Schedule, Stepped};
use crate::{Program, Resources, reduce};

/// Runs an agent's graph for one turn, and holds the instances that its tasks use.
pub struct Engine {
    pub program: Arc<Program>,
    pub(crate) resources: Arc<Resources>,
    pub(crate) guests: Guests,
    /// For each of the resources' providers.
    pub(crate) providers: Vec<Guests>,
    /// How the conversation's last reply ended.
    pub(crate) stop: Mutex<Stop>,
    /// The guest's cards that this turn has shown.
    pub(crate) cards: Mutex<HashSet<String>>,
    /// For each depth. A task waits only on deeper ones, so a parent never holds a slot that its child needs.
    slots: Vec<Arc<Semaphore>>,
    /// Bytes written to channels since their sizes were last checked.
    unweighed: AtomicUsize,
}

impl Engine {
    /// Gets the graph for `context`, or with None, the one that the unfinished run began on.
    ///
    /// The factory runs afresh if the context or the component has changed, and otherwise over its recorded
    /// answers, unless `cached` is the graph already.
    pub async fn start(
        resources: Resources,
        context: Option<Context>,
        cached: Option<Arc<Program>>,
    ) -> Result<Arc<Self>, Fault> {
        let resources = Arc::new(resources);
        let (gate, component) = (&resources.gate, resources.component.plugin.digest);
        let no_graph = || Fault::Fatal("the log has no graph for this run".into());
        let recorded = || gate.log.state(|state| state.build.clone());
        let (instance, program) = match (recorded(), context) {
            (Some(build), context)
                if context.as_ref().is_none_or(|it| build.component == component && build.context == *it) =>
            {
                match cached.filter(|program| program.digest == build.blueprint) {
                    Some(program) => (None, program),
                    None => guests::rebuild(&resources, &build)
                        .await
                        .map(|(instance, program)| (Some(instance), program.into()))?,
                }
            }
            (_, Some(context)) => {
                let scope = Scope::building(gate, resources.grants.clone(), format!("b{}", gate.log.length()));
                let (instance, program) = guests::build(&resources, scope.clone(), &context).await?;
                gate.log.append(Event::Built {
                    scope: scope.path.clone(),
                    context: context.into(),
                    component,
                    blueprint: program.digest,
                });
                // Sessions with the same graph share one copy.
                (
                    Some(instance),
                    cached.filter(|cached| cached.digest == program.digest).unwrap_or_else(|| program.into()),
                )
            }
            (_, None) => return Err(no_graph()),
        };
        let build = recorded().ok_or_else(no_graph)?;
        let limits = gate.limits();
        Ok(Arc::new(Self {
            guests: Guests::of_agent(&resources, build, &program, instance),
            providers: resources
                .providers
                .iter()
                .map(|it| Guests::of_provider(&resources, it.component.plugin.clone()))
                .collect(),
            slots: (0..=limits.nesting.min(1000))
                .map(|_| Semaphore::new(limits.parallelism.clamp(1, 1 << 20)).into())
                .collect(),
            stop: Stop::Done.into(),
            cards: Mutex::default(),
            unweighed: AtomicUsize::new(0),
            program,
            resources,
        }))
    }

    pub(crate) fn slots(&self, depth: u32) -> &Arc<Semaphore> {
        &self.slots[(depth as usize).min(self.slots.len() - 1)]
    }

    fn log(&self) -> &Arc<Log> {
        &self.resources.gate.log
    }

    /// Commits steps until the log's run is over.
    pub async fn run(self: &Arc<Self>) -> Result<Stop, Fault> {
        let mut counter = StepCounter::new(self.program.wiring(0), self.resources.gate.limits());
        while let Some(run) = self.log().state(|state| state.run.clone()) {
            counter.count(&run.next).map_err(Fault::Exhausted)?;
            self.resources.gate.pace().await?;
            let Stepped { step, writes } = self.compute(run).await?;
            let planned =
                ["todos", "plan"].into_iter().rfind(|channel| writes.iter().any(|write| write.channel == *channel));
            self.log().append(Event::Stepped(step));
            if let Some(channel) = planned {
                self.show_plan(channel);
            }
            self.check_growth(&writes, || self.log().state(|state| state.channels.clone()))?;
        }
        Ok(*lock(&self.stop))
    }

    /// The step that the log's run would commit next, without committing it.
    pub async fn next_step(self: &Arc<Self>) -> Result<Step, Fault> {
        let run =
            self.log().state(|state| state.run.clone()).ok_or_else(|| Fault::Fatal("no run is under way".into()))?;
        Ok(self.compute(run).await?.step)
    }

    async fn compute(self: &Arc<Self>, run: Run) -> Result<Stepped, Fault> {
        if run.steps == 0 {
            return Ok(Stepped { step: self.take_in(run.command)?, writes: Vec::new() });
        }
        let channels = self.log().state(|state| state.channels.clone());
        let frame = Arc::new(Frame { engine: self.clone(), graph: 0, channels, level: Level::Root });
        let scope =
            Scope::root(&self.resources.gate, self.resources.grants.clone(), format!("{}.{}", run.began, run.steps));
        let mut stepped = frame.step(&scope, &run.next, run.joins).await?;
        self.log()
            .state(|state| stepped.step.messages.retain(|message| state.journal.message(&message.id) != Some(message)));
        Ok(stepped)
    }

    /// Step 0 sets up the channels, and takes in the prompt.
    fn take_in(&self, command: Option<Target>) -> Result<Step, Failure> {
        let (wiring, mut step) = (self.program.wiring(0), Step::default());
        self.log().state(|state| {
            for channel in &wiring.graph.channels {
                let change = match state.channels.value(&channel.name) {
                    _ if channel.reducer == Reducer::Messages => channel.per_turn.then_some(Change::Clear),
                    Some(value) if channel.per_turn => Change::between(value, reduce::initial(channel)),
                    Some(value) if reduce::suits(channel.reducer, value) => None,
                    _ => Some(Change::Set(reduce::initial(channel))),
                };
                step.changes.extend(change.map(|change| (channel.name.clone(), change)));
            }
            let prompt = state.journal.bound_messages();
            step.changes.extend(prompt.map(|(channel, message)| (channel.into(), Change::Append(message.id.clone()))));
        });
        (step.next, step.joins) = match command {
            Some(command) => wiring.target(&command.node).map(|()| (vec![command], Default::default()))?,
            None => Schedule::entry(wiring),
        };
        Ok(step)
    }

    /// A `todos` channel that holds entries, or a `plan` channel that holds a plan, is the session's plan.
    fn show_plan(&self, channel: &str) {
        let (value, before) = self.log().state(|state| (state.channels.value(channel).cloned(), state.plan.clone()));
        let plan = value.and_then(|value| match channel {
            "todos" => Vec::deserialize(&*value).ok().map(|entries| Plan { markdown: None, entries }),
            _ => value.is_object().then(|| Plan::deserialize(&*value).ok())?,
        });
        if let Some(plan) = plan.filter(|plan| *plan != before.clone().unwrap_or_default()) {
            self.log().append_all(Event::replan(before.as_ref(), Some(plan)));
        }
    }

    /// Weighs the channels now and then, since doing so at each step would make long runs quadratic.
    pub(crate) fn check_growth(&self, writes: &[Write], channels: impl FnOnce() -> Channels) -> Result<(), Fault> {
        let most_mib = self.resources.gate.limits().channel_mib;
        let most = most_mib.saturating_mul(1 << 20);
        let written = writes.iter().map(|write| match &write.op {
            WriteOp::Value(value) | WriteOp::Overwrite(value) => reduce::weight(value),
            _ => 0,
        });
        let written: usize = written.sum();
        if self.unweighed.fetch_add(written, Relaxed) + written < most / 8 {
            return Ok(());
        }
        self.unweighed.store(0, Relaxed);
        if channels().values().any(|(_, value)| reduce::weight(value) > most) {
            Err(Fault::limit("channel_mib", most_mib))
        } else {
            Ok(())
        }
    }
}

/// Counts one graph's steps against its own limit or the host's, whichever is lower.
pub(crate) struct StepCounter {
    free: u32,
    taken: u32,
    most: u32,
    own: bool,
}

impl StepCounter {
    pub(crate) fn new(wiring: Wiring<'_>, limits: &Limits) -> Self {
        let own = wiring.graph.step_limit.filter(|own| *own < limits.steps);
        Self { free: 2, taken: 0, most: own.unwrap_or(limits.steps), own: own.is_some() }
    }

    /// The first steps, which take in the prompt and route from the start, are free.
    pub(crate) fn count(&mut self, tasks: &[Target]) -> Result<(), String> {
        if self.taken == 0 && self.free > 0 && tasks.iter().all(|task| task.node == START) {
            self.free -= 1;
            return Ok(());
        }
        self.taken += 1;
        match self.most {
            most if self.taken <= most => Ok(()),
            most if self.own => Err(format!("the graph reached its step limit ({most})")),
            most => Err(Fault::limit("steps", most).to_string()),
        }
    }
}
