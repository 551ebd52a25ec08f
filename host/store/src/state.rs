//! What a log's events add up to. The same fold runs as events are written and when they are read back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;

use acpkit_core::blueprint::Target;
use acpkit_core::card::CardStatus;
use acpkit_core::channel::Channels;
use acpkit_core::event::{Event, Origin, Owner, Place, Rule, Step, Stop, Summary, TurnKind};
use acpkit_core::manifest::{Context, OptionValue};
use acpkit_core::message::Usage;
use acpkit_core::plan::Plan;
use acpkit_core::question::Question;
use acpkit_core::{Digest, Failure, FailureKind};
use serde_json::{Map, Value};

use crate::record::damaged;
use crate::{Call, Journal, Record, StoreError, survivors};

/// The option that holds the approval level, which no copy of a session inherits.
pub const APPROVALS_OPTION: &str = "approvals";
/// The option that holds the session's model.
pub const MODEL_OPTION: &str = "model";

/// A session as of its last event. The log is its only source.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub owner: Owner,
    pub place: Place,
    pub title: Option<String>,
    /// The options that the user has set, mode and model among them.
    pub chosen: BTreeMap<String, OptionValue>,
    /// "Always" answers: true to allow, false to reject.
    pub remembered: BTreeMap<Rule, bool>,
    pub session_totals: Totals,
    pub turn_totals: Totals,
    /// That of the model which last answered in the conversation, in tokens.
    pub window: Option<u64>,
    /// The policy's running totals.
    pub counters: BTreeMap<String, f64>,

    // A rewind takes back all that follows.
    pub channels: Channels,
    pub metadata: Map<String, Value>,
    pub plan: Option<Plan>,
    /// By the id of the last message that each covers.
    pub summaries: HashMap<String, Arc<Summary>>,
    pub build: Option<Arc<Build>>,
    /// The number of the event that began each run.
    pub runs: Vec<u64>,
    /// The run that has not finished, if any.
    pub run: Option<Run>,
    pub journal: Journal,
    /// In the order of their tasks.
    pub questions: Vec<OpenQuestion>,
    /// Cards that have no final status yet.
    pub open_cards: BTreeSet<String>,
}

/// What was spent on models over a turn, a session or a day.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub usage: Usage,
    /// Requests to models.
    pub calls: u64,
}

impl Totals {
    pub(crate) fn add(&mut self, usage: Usage) {
        // No event, even in an imported log, can give back what was spent.
        self.usage += Usage { cost: usage.cost.map(|cost| cost.max(0.0)), ..usage };
        self.calls += 1;
    }
}

/// The last time that the factory ran.
#[derive(Debug)]
pub struct Build {
    pub scope: String,
    pub context: Context,
    pub component: Digest,
    pub blueprint: Digest,
    pub calls: BTreeMap<String, Call>,
}

/// One pass through the graph. It begins with a prompt and may span several turns.
#[derive(Clone, Debug)]
pub struct Run {
    /// The number of the event that began it.
    pub began: u64,
    pub seed: String,
    pub component: Digest,
    pub command: Option<Target>,
    /// How many steps it has committed. Step 0 takes in the prompt.
    pub steps: u32,
    pub next: Vec<Target>,
    pub joins: BTreeSet<(usize, String)>,
    /// The last turn ended by showing the first open question.
    pub waiting: bool,
}

/// A question that a task has asked, and that has no answer yet.
#[derive(Clone, Debug)]
pub struct OpenQuestion {
    /// That of the call whose result the answer will be.
    pub key: String,
    /// The hash of what was asked.
    pub request: Digest,
    pub question: Question,
}

impl State {
    /// Folds a whole log.
    pub fn of(records: &[Record]) -> Result<Self, StoreError> {
        let mut state = Self::default();
        for (record, alive) in survivors(records) {
            state.keep_account(&record.event);
            if alive {
                state.converse(record.seq, &record.event)?;
            }
        }
        Ok(state)
    }

    /// Folds one more event. After `Rewound`, the log must be folded again from its start.
    pub(crate) fn apply(&mut self, seq: u64, event: &Event) -> Result<(), StoreError> {
        self.keep_account(event);
        self.converse(seq, event)
    }

    fn keep_account(&mut self, event: &Event) {
        match event {
            Event::Opened { owner, origin, .. } => {
                // Whoever wrote the file is not this user, and cannot choose what they pay for.
                if let Origin::Import(_) = origin {
                    self.chosen.remove(MODEL_OPTION);
                }
                self.owner = owner.clone();
                self.place = Place::default();
                self.remembered.clear();
                self.chosen.remove(APPROVALS_OPTION);
                self.build = None;
                self.abandon_run();
            }
            Event::Placed(place) => self.place = place.clone(),
            Event::Titled(title) => self.title = Some(title.clone()),
            Event::Chosen { option, value } => drop(self.chosen.insert(option.clone(), value.clone())),
            Event::Remembered { rule, allow: Some(allow) } => drop(self.remembered.insert(rule.clone(), *allow)),
            Event::Remembered { rule, allow: None } => drop(self.remembered.remove(rule)),
            Event::TurnBegan(_) => self.turn_totals = Totals::default(),
            Event::Spent { usage, context, .. } => {
                self.window = context.map_or(self.window, |context| context.window);
                self.session_totals.add(*usage);
                self.turn_totals.add(*usage);
            }
            Event::Decided(decision) if decision.allowed => {
                for (name, amount) in &decision.adds {
                    *self.counters.entry(name.clone()).or_default() += amount.max(0.0);
                }
            }
            _ => {}
        }
    }

    fn converse(&mut self, seq: u64, event: &Event) -> Result<(), StoreError> {
        self.track_cards(event);
        match event {
            Event::Metadata { key, value: Some(value) } => drop(self.metadata.insert(key.clone(), value.clone())),
            Event::Metadata { key, value: None } => drop(self.metadata.shift_remove(key)),
            Event::Planned(plan) => self.plan = plan.clone(),
            Event::Summarised(summary) => drop(self.summaries.insert(summary.through.clone(), summary.clone())),
            Event::TurnBegan(turn) => match &turn.kind {
                TurnKind::Run { seed, command } => {
                    self.abandon_run();
                    self.runs.push(seq);
                    self.run = Some(Run {
                        began: seq,
                        seed: seed.clone(),
                        component: turn.component,
                        command: command.clone(),
                        steps: 0,
                        next: Vec::new(),
                        joins: BTreeSet::new(),
                        waiting: false,
                    });
                }
                // Tasks ask again what is still unanswered.
                TurnKind::Resume => {
                    self.questions.clear();
                    self.run.iter_mut().for_each(|run| run.waiting = false);
                }
                TurnKind::Aside => {}
            },
            Event::TurnEnded { stop: Stop::Waiting, .. } => self.run.iter_mut().for_each(|run| run.waiting = true),
            Event::Built { scope, context, component, blueprint } => {
                let prefix = format!("{scope}:");
                let calls = self.journal.calls_under(&prefix).map(|(key, call)| (key.clone(), call.clone())).collect();
                let (scope, context) = (scope.clone(), (**context).clone());
                self.build =
                    Some(Arc::new(Build { scope, context, component: *component, blueprint: *blueprint, calls }));
            }
            Event::Message { message, channel, .. } => {
                self.journal.messages.insert(message.id.clone(), (message.clone(), channel.clone()));
            }
            // This stands unless a result follows.
            Event::Decided(decision) if decision.changes => {
                let why = "the call was interrupted, and may or may not have taken effect; check before repeating it";
                let outcome = Err(Failure::new(FailureKind::Unknown, why));
                self.journal.calls.insert(
                    decision.key.clone(),
                    Call { request: decision.request, outcome, unsuccessful: false, files: decision.files.clone() },
                );
            }
            Event::Decided(decision) if decision.allowed => {
                self.journal.admitted.insert(decision.key.clone(), decision.request);
            }
            Event::Returned { key, request, outcome, card } => {
                let unsuccessful = card.as_ref().is_some_and(|card| card.status == CardStatus::Failed);
                self.questions.retain(|open| open.key != *key);
                self.journal.calls.insert(
                    key.clone(),
                    Call { request: *request, outcome: outcome.clone(), unsuccessful, files: Vec::new() },
                );
            }
            Event::Asked { key, request, question } => {
                let place = self.questions.partition_point(|open| (open.key.len(), &open.key) < (key.len(), key));
                self.questions
                    .insert(place, OpenQuestion { key: key.clone(), request: *request, question: question.clone() });
            }
            Event::Stepped(step) => self.commit(step).map_err(|why| damaged(seq, why))?,
            _ => {}
        }
        Ok(())
    }

    fn track_cards(&mut self, event: &Event) {
        let (id, status) = match event {
            Event::Requested { card: Some(card), .. } | Event::Shown(card) => (&card.id, card.status),
            Event::Returned { card: Some(change), .. } | Event::CardChanged(change) => (&change.id, change.status),
            _ => return,
        };
        match status {
            CardStatus::Pending | CardStatus::InProgress => self.open_cards.insert(id.clone()),
            CardStatus::Completed | CardStatus::Failed => self.open_cards.remove(id),
        };
    }

    fn commit(&mut self, step: &Step) -> Result<(), Failure> {
        let mut journal = mem::take(&mut self.journal);
        journal.messages.extend(step.messages.iter().map(|message| (message.id.clone(), (message.clone(), None))));
        for (channel, change) in &step.changes {
            self.channels.apply(channel, change, |id| journal.message(id).cloned())?;
        }
        self.questions.clear();
        self.run = self.run.take().filter(|_| !step.next.is_empty()).map(|run| Run {
            steps: run.steps.saturating_add(1),
            next: step.next.clone(),
            joins: step.joins.clone(),
            ..run
        });
        Ok(())
    }

    /// Keeps what was said and done in a step that will never be committed, so that the model knows of it.
    fn abandon_run(&mut self) {
        for (channel, message) in mem::take(&mut self.journal).bound_messages() {
            self.channels.push_message(channel, message.clone());
        }
        self.questions.clear();
        self.run = None;
    }
}
