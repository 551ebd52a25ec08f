//! The calls that concern only the session and its user.

use acpkit_core::card::{Card, CardChange, CardContent, CardKind};
use acpkit_core::client::{FormReply, no_urls};
use acpkit_core::effect::{Deferred, Nature, Need, Product};
use acpkit_core::event::{Event, Json};
use acpkit_core::message::{Part, Thought};
use acpkit_core::node::SessionOp;
use acpkit_core::question::Question;
use acpkit_core::{Digest, Failure, FailureKind, Fault, lock, text, to_json};
use acpkit_gate::{Call, Slot};
use serde_json::{Value, json};

use crate::scheduler::Level;
use crate::task::{Sight, Task};

/// The session's metadata goes to every run of the factory.
const MAX_METADATA: usize = 1 << 20;

impl Task {
    pub(crate) async fn interact(&self, op: SessionOp) -> Result<Json, Fault> {
        if let SessionOp::Ask(question) | SessionOp::Interrupt(question) = &op {
            question.check()?;
        }
        let slot = self.scope.slot()?;
        if let SessionOp::OpenUrl { reason, url } = op {
            return self.open_url(slot, reason, url).await;
        }
        let (request, recorded) = slot.recall(&op)?;
        if let Some(recorded) = recorded {
            return Ok(recorded?);
        }
        self.gate().pace().await?;
        if !matches!(op, SessionOp::Note { .. } | SessionOp::SetMetadata { .. }) {
            self.gate().count_output(to_json(&op).len())?;
        }
        let (outcome, did) = match op {
            SessionOp::Ask(question) => (self.ask(&question).await.map(|answer| Json::of(&answer)), Vec::new()),
            SessionOp::Interrupt(question) => {
                (self.interrupt(&slot, request, question).await?.map(|answer| Json::of(&answer)), Vec::new())
            }
            op => match self.act(&slot, op) {
                Ok((value, did)) => (Ok(Json::of(&value)), did),
                Err(failure) => (Err(failure), Vec::new()),
            },
        };
        slot.record(request, outcome, None, did)
    }

    /// The result of a call that needs no waiting, and the events that are its effect.
    fn act(&self, slot: &Slot, op: SessionOp) -> Result<(Value, Vec<Event>), Failure> {
        let log = &self.gate().log;
        let is_private = matches!(
            op,
            SessionOp::CurrentPlan
                | SessionOp::SetPlan(_)
                | SessionOp::SetTitle(_)
                | SessionOp::Metadata(_)
                | SessionOp::SetMetadata { .. }
        );
        if is_private && matches!(self.sight, Sight::Provider(_)) {
            self.frame()?;
        }
        let event = match op {
            SessionOp::CurrentPlan => return Ok((log.state(|state| json!(state.plan)), Vec::new())),
            SessionOp::Metadata(key) => return Ok((log.state(|state| json!(state.metadata.get(&key))), Vec::new())),
            SessionOp::Setting(name) if self.component.plugin.manifest.settings.iter().any(|it| it.name == name) => {
                return Ok((json!(self.component.settings.get(&name)), Vec::new()));
            }
            SessionOp::Setting(name) => {
                return Err(Failure::not_found(format!("the manifest declares no setting {}", text::code(&name))));
            }
            // A subagent's words and plans are its own.
            op @ (SessionOp::Say(_) | SessionOp::Think(_) | SessionOp::SetPlan(_))
                if self.level() == Level::Subagent =>
            {
                Event::Noted { name: "subagent".into(), data: json!(op) }
            }
            SessionOp::Say(text) => Event::said(Part::Text(text)),
            SessionOp::Think(text) => Event::said(Part::Thought(Thought { text, seal: None })),
            SessionOp::Show(card) => self.show(slot, card),
            SessionOp::Note { name, data } => {
                Event::Noted { name: format!("guest:{}", text::one_line(&name, 200)), data }
            }
            SessionOp::SetPlan(plan) => {
                return Ok((Value::Null, log.state(|state| Event::replan(state.plan.as_ref(), plan))));
            }
            SessionOp::SetTitle(title) => Event::Titled(Card::title(&title)),
            SessionOp::SetMetadata { key, value } => {
                let others = log
                    .state(|state| to_json(&state.metadata.iter().filter(|it| *it.0 != key).collect::<Vec<_>>()).len());
                if others + to_json(&(&key, &value)).len() > MAX_METADATA {
                    return Err(Failure::invalid(
                        "a session's metadata is limited to 1 MiB; use a channel or `/scratch`",
                    ));
                }
                Event::Metadata { key, value }
            }
            SessionOp::Ask(_) | SessionOp::Interrupt(_) | SessionOp::OpenUrl { .. } => {
                unreachable!("these wait, in `interact`")
            }
        };
        Ok((Value::Null, vec![event]))
    }

    /// A guest's card carries its name, and its id cannot be that of any other card.
    fn show(&self, slot: &Slot, card: Card) -> Event {
        self.gate().log.state(|state| {
            let run = state.run.as_ref().map_or(0, |run| run.began);
            let named = || format!("{run}-{}", Digest::of_json(&(&self.component.source, &card.id)).short(16));
            let id = if card.id.is_empty() { slot.key.clone() } else { named() };
            let content = card.content.into_iter().map(|content| content.rooted(&state.place.cwd)).collect();
            let shown_now = self.frame().is_ok_and(|frame| !lock(&frame.engine.cards).insert(id.clone()));
            if shown_now || state.open_cards.contains(&id) {
                return Event::CardChanged(CardChange { id, status: card.status, content });
            }
            Event::Shown(Card { id, title: format!("{}: {}", self.component.label, card.title), content, ..card })
        })
    }

    async fn form(&self, question: &Question) -> Result<Option<Value>, Failure> {
        let (gate, message) = (self.gate(), self.component.asks(&question.text));
        match gate.wait_for_user(gate.client.form(&message, question.expects.form())).await? {
            FormReply::Accepted(filled) => question.expects.read_form(filled).map(Some),
            FormReply::Declined => Err(declined()),
            FormReply::Dismissed => Ok(None),
        }
    }

    async fn ask(&self, question: &Question) -> Result<Value, Failure> {
        self.form(question).await?.ok_or_else(declined)
    }

    /// Where no form gives the answer, the next prompt will.
    async fn interrupt(
        &self,
        slot: &Slot,
        request: Digest,
        question: Question,
    ) -> Result<Result<Value, Failure>, Fault> {
        if self.scope.is_building() {
            return Ok(self.ask(&question).await);
        }
        let asked = Question { text: self.component.asks(&question.text), ..question.clone() };
        self.gate().log.append(Event::Asked { key: slot.key.clone(), request, question: asked });
        match self.form(&question).await.transpose() {
            None | Some(Err(Failure { kind: FailureKind::Unsupported, .. })) => Err(Fault::Interrupted),
            Some(answer) => Ok(answer),
        }
    }

    async fn open_url(&self, slot: Slot, reason: String, url: String) -> Result<Json, Fault> {
        let (gate, message) = (self.gate().clone(), self.component.asks(&reason));
        let parsed = acpkit_tools::http::parse_url(&url).map(String::from);
        let content = parsed.iter().map(|url| CardContent::Markdown(text::fenced(url))).collect();
        let title = Card::title(&format!("Open {}", text::code(&text::clip(parsed.as_ref().unwrap_or(&url), 180))));
        let card = Card { id: slot.key.clone(), title, kind: CardKind::Fetch, content, ..Card::default() };
        let effect = || {
            if !gate.client.opens_urls() {
                return Err(no_urls());
            }
            let url = parsed?;
            Ok(Deferred::boxed(vec![Need::OpenUrl(url.clone())], Nature::Observes, async move {
                match gate.wait_for_user(gate.client.open_url(&message, &url)).await? {
                    FormReply::Accepted(_) => Ok(Product::data(&())),
                    FormReply::Declined | FormReply::Dismissed => Err(declined().into()),
                }
            }))
        };
        self.gate().perform(slot, Call::direct("open_url", json!({"url": url, "reason": reason}), card), effect).await
    }
}

impl crate::Component {
    /// Marks a question as this component's, so that it cannot pass for the host's.
    fn asks(&self, question: &str) -> String {
        format!("{} asks: {}", self.label, text::printable(question))
    }
}

fn declined() -> Failure {
    Failure::new(FailureKind::Declined, "the user declined to answer")
}
