//! One step of one graph: run its tasks, fold their writes, and work out what runs next.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use acpkit_core::blueprint::{Action, END, Node, Outcome, Reducer, Router, START, Target, Write, WriteOp};
use acpkit_core::channel::Channels;
use acpkit_core::event::Step;
use acpkit_core::message::Message;
use acpkit_core::{Failure, FailureKind, Fault, span, text, trace};
use acpkit_gate::Scope;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::program::Wiring;
use crate::task::Task;
use crate::{Engine, reduce};

const MAX_RETRY_DELAY: Duration = Duration::from_secs(128);

/// One graph as a step finds it.
pub(crate) struct Frame {
    pub engine: Arc<Engine>,
    pub graph: usize,
    pub channels: Channels,
    pub level: Level,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Level {
    /// The agent's own graph, whose steps the log keeps.
    Root,
    Subgraph,
    /// Within a subagent, whose text stays out of the answer.
    Subagent,
}

/// What a step did.
pub(crate) struct Stepped {
    pub step: Step,
    pub writes: Vec<Write>,
}

impl Frame {
    pub(crate) fn wiring(&self) -> Wiring<'_> {
        self.engine.program.wiring(self.graph)
    }

    /// Runs `tasks`. Each gets a scope under `scope` by its place among them.
    pub(crate) async fn step(
        self: Arc<Self>,
        scope: &Scope,
        tasks: &[Target],
        joins: BTreeSet<(usize, String)>,
    ) -> Result<Stepped, Fault> {
        let outcomes = self.run_all(scope, tasks).await?;
        let mut schedule = Schedule::new(self.wiring(), joins);
        let mut writes = Vec::new();
        for (task, outcome) in tasks.iter().zip(outcomes) {
            writes.extend(outcome.writes);
            schedule.after(&task.node, outcome.goto);
        }
        let mut step = reduce::reduce(self.wiring(), &self.engine.guests, &self.channels, writes.iter()).await?;
        (step.next, step.joins) = schedule.finish();
        let most = scope.gate.limits().fan_out;
        if step.next.len() > most {
            return Err(Fault::limit("fan_out", most));
        }
        Ok(Stepped { step, writes })
    }

    /// After a failure no more tasks start, but those that are running end, so that their results are recorded.
    async fn run_all(self: &Arc<Self>, scope: &Scope, tasks: &[Target]) -> Result<Vec<Outcome>, Fault> {
        let slots = self.engine.slots(scope.depth);
        let task_scope = |place: usize| scope.child(format_args!(".{place}"));
        if let [task] = tasks {
            let _slot = slots.acquire().await;
            return Ok(vec![self.clone().run_task(task_scope(0), task.clone()).await?]);
        }
        let mut results: Vec<Option<Result<Outcome, Fault>>> = tasks.iter().map(|_| None).collect();
        let (mut running, mut started, mut failed) = (JoinSet::new(), 0, false);
        loop {
            tokio::select! {
                biased;
                Some(joined) = running.join_next() => {
                    let (place, result): (usize, _) = joined.map_err(|error| Fault::Fatal(error.to_string()))?;
                    match result {
                        Ok(_) | Err(Fault::Interrupted) => {}
                        Err(Fault::Failure(_) | Fault::Exhausted(_)) => failed = true,
                        Err(fault) => return Err(fault),
                    }
                    results[place] = Some(result);
                }
                slot = slots.clone().acquire_owned(), if started < tasks.len() && !failed => {
                    let (place, task) = (started, self.clone().run_task(task_scope(started), tasks[started].clone()));
                    running.spawn(scope.gate.tasks.track_future(async move {
                        let _slot = slot;
                        (place, task.await)
                    }));
                    started += 1;
                }
                else => break,
            }
        }
        // A failure ends the turn even if a question is open.
        results.into_iter().flatten().filter(|result| !(failed && matches!(result, Err(Fault::Interrupted)))).collect()
    }

    /// Runs a node and its routers, again if it fails and may be retried.
    fn run_task(self: Arc<Self>, scope: Arc<Scope>, task: Target) -> BoxFuture<'static, Result<Outcome, Fault>> {
        let span = span!("node", format!("node {}", task.node), acpkit.node.name = task.node, acpkit.task = scope.path);
        let attempts = async move {
            let (node, gate) = (self.wiring().node(&task.node)?, &scope.gate);
            let retry = node.and_then(|node| node.retry).filter(|_| !gate.log.is_rehearsal());
            let mut tried = 0;
            loop {
                let attempt = scope.attempt();
                let result = match node.and_then(|node| node.timeout_ms).filter(|_| !gate.log.is_rehearsal()) {
                    None => self.attempt(&attempt, &task, node).await,
                    Some(ms) => tokio::select! {
                        result = self.attempt(&attempt, &task, node) => result,
                        () = gate.sleep_unless_asking(Duration::from_millis(ms.into())) => {
                            Err(Failure::failed(format!("it timed out after {ms} ms")).into())
                        }
                    },
                };
                let Err(Fault::Failure(failure)) = result else { return result };
                attempt.fail(&failure)?;
                tried += 1;
                // Trying again does not mend a denial or a malformed request.
                let Some(retry) = retry.filter(|retry| tried < retry.attempts && failure.kind == FailureKind::Failed)
                else {
                    let is_own =
                        node.is_none_or(|node| matches!(node.action, Action::Guest(_)) || node.timeout_ms.is_some());
                    let place = format_args!("node {}", text::code(&task.node));
                    return Err(if is_own { failure.within(place) } else { failure }.into());
                };
                let delay = Duration::from_millis(retry.delay_ms.into()).saturating_mul(2u32.saturating_pow(tried - 1));
                tracing::info!(
                    session = %gate.log.id(),
                    "node {} failed, and will run again: {}",
                    text::code(&task.node),
                    text::one_line(&failure.message, 200)
                );
                tokio::time::sleep(delay.min(MAX_RETRY_DELAY)).await;
            }
        };
        attempts.instrument(span.clone()).inspect(move |result| trace::outcome(&span, result)).boxed()
    }

    async fn attempt(
        self: &Arc<Self>,
        scope: &Arc<Scope>,
        target: &Target,
        node: Option<&Node>,
    ) -> Result<Outcome, Fault> {
        let task = Task::within(self, scope.clone(), Vec::new());
        let mut outcome = match node.map(|node| &node.action) {
            None => Outcome::default(),
            Some(Action::Guest(handler)) => self.run_guest(*handler, target.input.as_ref(), task).await?,
            Some(Action::Model(node)) => task.model_node(self, node).await?,
            Some(Action::Tools(node)) => task.tools_node(self, node).await?,
            Some(Action::Subgraph(graph)) => self.run_subgraph(scope, *graph, target.input.as_deref()).await?,
        };
        scope.finish()?;
        self.adopt(scope, &mut outcome.writes)?;
        for (place, router) in self.wiring().routers_after(&target.node).enumerate() {
            let scope = scope.child(format_args!(":e{place}"));
            let task = Task::within(self, scope.clone(), outcome.writes.clone());
            match router {
                Router::Calls { channel, pending, done } => {
                    let calls = task.last_message(channel)?.is_some_and(|last| last.calls().next().is_some());
                    outcome.goto.push(Target::node(if calls { pending } else { done }));
                }
                Router::Guest(handler) => match self.run_guest(*handler, None, task).await? {
                    routed if routed.writes.is_empty() => outcome.goto.extend(routed.goto),
                    _ => return Err(Failure::invalid("a router cannot write").into()),
                },
            }
            scope.finish()?;
        }
        outcome.goto.iter().try_for_each(|target| self.wiring().target(&target.node))?;
        Ok(outcome)
    }

    async fn run_guest(&self, handler: u32, input: Option<&String>, task: Arc<Task>) -> Result<Outcome, Fault> {
        let mut lease = self.engine.guests.lease().await?;
        let outcome = lease.instance.run(handler, input, task).await;
        lease.settle(outcome)
    }

    /// Checks a task's writes. Its new messages get ids, and those that it was given get back what it could not see.
    fn adopt(&self, scope: &Scope, writes: &mut Vec<Write>) -> Result<(), Failure> {
        // Within one task, the last write to a channel with no reducer stands.
        let (mut replaced, mut kept) = (HashSet::new(), Vec::with_capacity(writes.len()));
        for (place, mut write) in std::mem::take(writes).into_iter().enumerate().rev() {
            if let WriteOp::Put(message) = &mut write.op {
                if message.id.is_empty() {
                    Arc::<Message>::make_mut(message).id = format!("{}#{place}", scope.stable_path());
                } else if let Some(original) = scope.gate.log.state(|state| state.journal.message(&message.id).cloned())
                    && (Arc::ptr_eq(&original, message) || original.looks_like(message))
                {
                    *message = original;
                }
            }
            if self.wiring().reducer(&write.channel)? != Reducer::Replace || replaced.insert(write.channel.clone()) {
                kept.push(write);
            }
        }
        writes.extend(kept.into_iter().rev());
        Ok(())
    }
}

/// The next step's tasks: triggered nodes once each and by name, then sends as they were issued.
pub(crate) struct Schedule<'a> {
    wiring: Wiring<'a>,
    triggered: BTreeSet<String>,
    sends: Vec<Target>,
    joins: BTreeSet<(usize, String)>,
}

impl<'a> Schedule<'a> {
    fn new(wiring: Wiring<'a>, joins: BTreeSet<(usize, String)>) -> Self {
        Self { wiring, triggered: BTreeSet::new(), sends: Vec::new(), joins }
    }

    /// A graph's first tasks. The start is a task of its own only if there is a router to run.
    pub(crate) fn entry(wiring: Wiring<'a>) -> (Vec<Target>, BTreeSet<(usize, String)>) {
        if wiring.routers_after(START).next().is_some() {
            return (vec![Target::node(START)], BTreeSet::new());
        }
        let mut schedule = Self::new(wiring, BTreeSet::new());
        schedule.after(START, Vec::new());
        schedule.finish()
    }

    fn after(&mut self, node: &str, goto: Vec<Target>) {
        for &number in self.wiring.edges_from(node) {
            match &self.wiring.graph.edges[number] {
                edge if edge.sources.len() == 1 => self.triggered.insert(edge.target.clone()),
                _ => self.joins.insert((number, node.into())),
            };
        }
        for target in goto {
            match target.input {
                Some(_) => self.sends.push(target),
                None => _ = self.triggered.insert(target.node),
            }
        }
    }

    fn finish(mut self) -> (Vec<Target>, BTreeSet<(usize, String)>) {
        for number in self.joins.iter().map(|(number, _)| *number).collect::<BTreeSet<_>>() {
            let Some(edge) = self.wiring.graph.edges.get(number) else { continue };
            if edge.sources.iter().all(|source| self.joins.contains(&(number, source.clone()))) {
                self.joins.retain(|(other, _)| *other != number);
                self.triggered.insert(edge.target.clone());
            }
        }
        let triggered = self.triggered.into_iter().map(|node| Target { node, input: None });
        (triggered.chain(self.sends).filter(|target| target.node != END).collect(), self.joins)
    }
}
