//! The path itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use acpkit_core::card::{Card, CardChange, CardContent, CardStatus};
use acpkit_core::effect::{Effect, Fate, FileChange, Nature, Need, Product};
use acpkit_core::event::{Decision, Event, Json, Shown, Verdict};
use acpkit_core::message::{Message, Part, Role, text_of};
use acpkit_core::tool::ToolOutput;
use acpkit_core::{Digest, Failure, FailureKind, Fault, text, trace};
use acpkit_store::Durability;
use serde_json::Value;
use tracing::{Instrument, Span};

use crate::table::Ruling;
use crate::{Gate, Slot, spans};

/// How long a cancelled turn waits for a write that has begun.
const COMMIT_GRACE: Duration = Duration::from_secs(3);

/// A call, as the log and the user see it.
pub struct Call {
    pub name: String,
    pub arguments: Arc<Value>,
    /// Its id is the slot's key.
    pub card: Card,
    pub visibility: Visibility,
    /// The agent's own mark on the tool.
    pub mark: Option<Need>,
    /// Set when the result is a tool's message.
    pub answering: Option<Answering>,
}

impl Call {
    /// A call that a guest or the host makes itself, and whose result is data.
    pub fn direct(name: &str, arguments: Value, card: Card) -> Self {
        Self {
            name: name.into(),
            arguments: arguments.into(),
            card,
            visibility: Visibility::IfNotable,
            mark: None,
            answering: None,
        }
    }
}

/// When the user is shown a call's card.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    Always,
    /// Always, but someone else wrote the card, so a question is asked with one of the host's.
    Foreign,
    /// Unless it is allowed outright and changes nothing.
    IfNotable,
}

/// How a tool's result joins the conversation.
pub struct Answering {
    /// The id that the model gave the call.
    pub call: String,
    /// The channel that the message is bound for.
    pub channel: Option<String>,
    /// It is the agent's own code, which a replay runs again.
    pub replays: bool,
}

/// A call on its way through the gate.
struct Passage {
    slot: Slot,
    call: Call,
    request: Digest,
    /// Whether the user has been shown its card.
    shown: bool,
    span: Span,
}

impl Gate {
    /// Takes a call through the gate, or gives the result that the log has for it. `prepare` validates it.
    pub async fn perform(
        self: &Arc<Self>,
        slot: Slot,
        call: Call,
        prepare: impl FnOnce() -> Result<Box<dyn Effect>, Failure>,
    ) -> Result<Json, Fault> {
        let (request, recorded) = slot.recall(&BTreeMap::from([(&call.name, &call.arguments)]))?;
        let span = if recorded.is_none() { spans::tool(&call, self.log.secrets()) } else { Span::none() };
        let mut passage = Passage { slot, call, request, shown: false, span };
        let unfinished = self.log.state(|state| Some(state.journal.call(&passage.slot.key)?.files.clone()));
        let prepared = match (recorded, unfinished.filter(|files| !files.is_empty() && !self.log.is_rehearsal())) {
            (None, _) => self.pace().await.map(|()| prepare())?,
            (Some(recorded), _) if passage.replays() => return passage.replay(prepare()?, recorded).await,
            (Some(Err(unknown)), Some(files)) => {
                passage.shown = true;
                let Ok(mut effect) = prepare() else { return passage.conclude(Err(unknown)) };
                match effect.fate(&files).await {
                    Fate::Done(product) => return passage.conclude(Ok(product)),
                    Fate::Unknown => return passage.conclude(Err(unknown)),
                    Fate::NotDone => Ok(effect),
                }
            }
            (Some(recorded), _) => return Ok(recorded?),
        };
        match Fault::split(passage.admit(prepared).await)? {
            Ok(effect) => self.run(passage, effect).await,
            Err(failure) => passage.conclude(Err(failure)),
        }
    }

    async fn run(&self, passage: Passage, effect: Box<dyn Effect>) -> Result<Json, Fault> {
        let (nature, span) = (effect.nature(), passage.span.clone());
        let concluded = async move { passage.conclude(Fault::split(effect.run().instrument(span).await)?) };
        let result = match nature {
            Nature::Observes | Nature::Delegates => return concluded.await,
            Nature::Changes => concluded.await,
            Nature::Commits => {
                let ending = self.ending.clone();
                let committed = self.tasks.spawn(async move {
                    let out_of_time = async {
                        ending.cancelled().await;
                        tokio::time::sleep(COMMIT_GRACE).await;
                    };
                    tokio::select! {
                        result = concluded => result,
                        () = out_of_time => Err(Fault::Cancelled),
                    }
                });
                committed.await.map_err(|error| Fault::Fatal(error.to_string()))?
            }
        };
        // What a task has been told of a change, a crash cannot take back.
        self.log.secure_results().await?;
        result
    }

    /// As `perform`, for a call whose result, success or failure, is a tool's message.
    pub async fn answer(
        self: &Arc<Self>,
        slot: Slot,
        call: Call,
        prepare: impl FnOnce() -> Result<Box<dyn Effect>, Failure>,
    ) -> Result<Arc<Message>, Fault> {
        let (key, answers) = (slot.key.clone(), call.answering.as_ref().map(|it| it.call.clone()));
        match Fault::split(self.perform(slot, call, prepare).await)? {
            // An earlier attempt's result may have answered the same call under another id.
            Ok(id) => self.cited(&id).map(|found| match found.answers == answers {
                true => found,
                false => Arc::new(Message { id: key, answers, ..(*found).clone() }),
            }),
            // A call of unknown outcome never got its message.
            Err(failure) => {
                Ok(self.cited(&Json::of(&key)).unwrap_or_else(|_| tool_message(key, answers, refusal(&failure))))
            }
        }
    }

    /// The message whose id is a call's result.
    pub(crate) fn cited(&self, id: &Json) -> Result<Arc<Message>, Fault> {
        let id: String = id.parse()?;
        self.log
            .state(|state| state.journal.message(&id).cloned())
            .ok_or_else(|| Fault::Fatal(format!("the log lacks message {id}")))
    }
}

impl Passage {
    fn gate(&self) -> &Arc<Gate> {
        &self.slot.scope.gate
    }

    fn needs(&self, effect: &dyn Effect) -> Vec<Need> {
        effect.needs().into_iter().chain(self.call.mark.clone()).collect()
    }

    /// Decides, asks and records the intent. A refusal is a `Failure`.
    async fn admit(&mut self, prepared: Result<Box<dyn Effect>, Failure>) -> Result<Box<dyn Effect>, Fault> {
        let (gate, grants) = (self.gate().clone(), self.slot.scope.grants.clone());
        let policies = gate.policies()?;
        let mut effect = prepared.map_err(|failure| self.reject(failure))?;
        let (nature, needs) = (effect.nature(), self.needs(&*effect));
        let asks_model = needs.iter().any(|need| matches!(need, Need::Model | Need::OtherModel(_)));
        if self.slot.scope.is_building() && (nature != Nature::Observes || asks_model) {
            return Err(self.reject(Failure::denied("a factory may read and ask, but not write or spend")).into());
        }
        if nature == Nature::Delegates
            && gate.log.state(|state| state.journal.was_admitted(&self.slot.key, self.request))
        {
            self.show_again();
            return Ok(effect);
        }
        if needs.iter().any(|need| matches!(need, Need::Http { .. })) {
            gate.count_request()?;
        }
        let other_model = needs.iter().any(|need| matches!(need, Need::OtherModel(_)));
        let _asking = if other_model { Some(gate.model_question.lock().await) } else { None };

        // Nothing is looked at, even for a preview, on behalf of a call that is denied anyway.
        let mut judgement = gate.judge(&grants, &self.call, &needs, &policies);
        if judgement.strictest().verdict != Verdict::Deny {
            if !policies.is_empty() {
                effect.screen(gate.screen(&grants, &policies));
            }
            effect.preview(&mut self.call.card).await.map_err(|failure| self.reject(failure))?;
            // The preview may have waited behind a question whose answer was "always", or found more needs.
            let previewed = self.needs(&*effect);
            if nature == Nature::Commits || previewed != needs {
                drop(judgement);
                judgement = gate.judge(&grants, &self.call, &previewed, &policies);
            }
            judgement.apply_standing_rules().await?;
        }
        let ruling = judgement.strictest().clone();
        self.show(
            if ruling.verdict == Verdict::Ask { CardStatus::Pending } else { CardStatus::InProgress },
            ruling.verdict != Verdict::Allow || nature != Nature::Observes,
        );
        let answer = judgement.settle(&self.call, &needs).await?;
        gate.policies()?;

        let mut decision = self.decision(&ruling);
        (decision.approver, decision.shadow) = (answer.approver, judgement.shadow.clone());
        if let Some(why) = answer.refusal {
            judgement.conclude(Event::Decided(decision));
            return Err(Failure::denied(why).into());
        }
        for backup in effect.backups().await? {
            let kept = backup.content.map(|content| gate.log.keep_blob(content)).is_some();
            decision.files.push(FileChange { kept, ..backup.change });
        }
        let changes = matches!(nature, Nature::Changes | Nature::Commits);
        (decision.allowed, decision.changes, decision.adds) = (true, changes, judgement.adds.clone());
        if ruling.verdict == Verdict::Ask {
            self.change_card(CardStatus::InProgress);
        }
        if ruling.verdict == Verdict::Flag {
            let (tool, reason) = (&self.call.name, ruling.reason.unwrap_or_default());
            tracing::warn!(session = %gate.log.id(), "{tool} was flagged by {reason}");
        }
        judgement.conclude(Event::Decided(decision));
        if changes {
            gate.log.commit(Durability::Synced).await?;
        }
        Ok(effect)
    }

    /// Records a call that did not get as far as a ruling.
    fn reject(&mut self, failure: Failure) -> Failure {
        let denied = failure.kind == FailureKind::Denied;
        self.show(CardStatus::InProgress, denied);
        if denied {
            self.gate().log.append(Event::Decided(self.decision(&Ruling::deny("boundary", String::new()))));
        }
        failure
    }

    /// A decision not to allow the call.
    fn decision(&self, ruling: &Ruling) -> Box<Decision> {
        Box::new(Decision {
            key: self.slot.key.clone(),
            request: self.request,
            component: self.slot.scope.grants.component,
            actors: self.slot.scope.grants.actors.clone(),
            verdict: ruling.verdict,
            rule: ruling.rule.clone(),
            approver: None,
            allowed: false,
            shadow: None,
            adds: Default::default(),
            changes: false,
            files: Vec::new(),
        })
    }

    /// Records the request.
    fn show(&mut self, status: CardStatus, notable: bool) {
        self.shown = notable || self.call.visibility != Visibility::IfNotable;
        let card = self.shown.then(|| Card { status, ..self.call.card.clone() });
        let (key, name, arguments) = (self.slot.key.clone(), self.call.name.clone(), self.call.arguments.clone());
        self.gate().log.append(Event::Requested { key, name, arguments, card });
    }

    /// For a tool that was interrupted, and runs again under the decision that it had.
    fn show_again(&mut self) {
        self.shown = true;
        self.change_card(CardStatus::InProgress);
    }

    fn change_card(&self, status: CardStatus) {
        self.gate().log.append(Event::CardChanged(CardChange {
            id: self.slot.key.clone(),
            status,
            content: Vec::new(),
        }));
    }

    /// Records the result.
    fn conclude(self, product: Result<Product, Failure>) -> Result<Json, Fault> {
        let (key, gate) = (self.slot.key.clone(), self.gate());
        let (outcome, mut output) = match product {
            Ok(Product::Data(data)) => (Ok(data), ToolOutput::default()),
            Ok(Product::Unsuccessful(data)) => (Ok(data), ToolOutput { failed: true, ..ToolOutput::default() }),
            Ok(Product::Output(output)) => (Ok(Json::of(&key)), output),
            Err(failure) => (Err(failure.clone()), refusal(&failure)),
        };
        let text = text_of(&output.parts);
        trace::content(&self.span, "gen_ai.tool.call.result", || gate.log.secrets().scrub(&text).into());
        if output.failed {
            let is_denied = outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Denied);
            trace::failed(&self.span, if is_denied { "denied" } else { "failed" });
        }
        // What the card showed of a change, such as its diff, stays if the change was made.
        if output.content.is_empty() && !text.is_empty() && (output.failed || self.call.card.content.is_empty()) {
            output.content.push(CardContent::preview(&text::printable(&gate.log.secrets().scrub(&text))));
        }
        let status = if output.failed { CardStatus::Failed } else { CardStatus::Completed };
        let card =
            self.shown.then(|| CardChange { id: key.clone(), status, content: std::mem::take(&mut output.content) });
        let message = self.call.answering.map(|Answering { call, channel, .. }| Event::Message {
            message: tool_message(key, Some(call), output),
            shown: Shown::No,
            channel,
        });
        self.slot.record(self.request, outcome, card, message)
    }

    fn replays(&self) -> bool {
        let log = &self.gate().log;
        log.is_rehearsal()
            && self.call.answering.as_ref().is_some_and(|it| it.replays)
            && log.state(|state| state.journal.was_admitted(&self.slot.key, self.request))
    }

    /// Runs the agent's own tool again, and checks that it says what it said before.
    async fn replay(self, effect: Box<dyn Effect>, recorded: Result<Json, Failure>) -> Result<Json, Fault> {
        let now = match Fault::split(effect.run().await)? {
            Ok(Product::Output(output)) => output,
            Ok(Product::Data(_) | Product::Unsuccessful(_)) => ToolOutput::default(),
            Err(failure) => refusal(&failure),
        };
        let before = self.gate().cited(&Json::of(&self.slot.key))?;
        if (&before.parts, before.failed) != (&now.parts, now.failed) {
            let now = serde_json::json!({"result": text_of(&now.parts)}).to_string();
            return Err(Fault::Diverged { key: self.slot.key, now });
        }
        Ok(recorded?)
    }
}

/// What a model is told of a failure.
fn refusal(failure: &Failure) -> ToolOutput {
    let label = if failure.kind == FailureKind::Denied { "Denied" } else { "Error" };
    ToolOutput { parts: vec![Part::Text(format!("{label}: {failure}"))], content: Vec::new(), failed: true }
}

fn tool_message(id: String, answers: Option<String>, output: ToolOutput) -> Arc<Message> {
    Arc::new(Message { answers, failed: output.failed, ..Message::new(id, Role::Tool, output.parts) })
}
