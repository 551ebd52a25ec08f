//! One turn, from the prompt to the receipt.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use acpkit_core::blueprint::{MESSAGES, Target};
use acpkit_core::card::{Card, CardStatus};
use acpkit_core::client::Update;
use acpkit_core::event::{self, Event, Json, Shown, Stop, TurnKind};
use acpkit_core::manifest::{Controls, OptionValue};
use acpkit_core::message::{Message, Part, Resource, Role, Usage, text_of};
use acpkit_core::{FailureKind, Fault, lock, random_id, span, text, to_json, trace};
use acpkit_gate::{Gate, MODE_OPTION, Scope};
use acpkit_graph::{Component, Engine};
use acpkit_tools::files::Files;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use tracing::field::Empty;

use crate::controls::reserved_commands;
use crate::prompt::{self, Slash};
use crate::session::unfinished_cards;
use crate::{Session, SessionError};

/// How a turn ended.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// Never `Failed`, which is an error.
    pub stop: Stop,
    /// That of this turn alone.
    pub usage: Usage,
}

pub(crate) struct Turn<'a> {
    pub session: &'a Arc<Session>,
    pub gate: Arc<Gate>,
    pub files: Arc<Files>,
    /// Kept past the end of the work, so that its instances are freed while the disk syncs.
    engine: Mutex<Option<Arc<Engine>>>,
}

/// What a prompt asks for.
enum Request {
    /// Run the graph on these parts, after switching to a mode if one is named.
    Run {
        mode: Option<String>,
        parts: Vec<Part>,
    },
    /// One of the agent's commands.
    Command(Target),
    /// The prompt answers the open question.
    Answer,
    Continue,
    /// One of the host's other commands, or a mode with no prompt.
    Aside(Slash),
}

pub(crate) async fn run(
    session: Arc<Session>,
    parts: Vec<Part>,
    cancel: CancellationToken,
) -> Result<Outcome, SessionError> {
    prompt::check(&parts, session.agent.info().accepts)?;
    let _hold = session.log.hold().await?;
    let controls = session.controls().await?;
    // Another window may have changed them, and a login may have brought a model.
    session.client.update(Update::Options(&session.options_from(&controls)));
    let request = Request::of(&session, &controls, &parts).await;
    if !matches!(request, Request::Aside(_)) {
        session.check_settings()?;
    }
    let turn = Turn::new(&session, &controls);
    turn.begin(Message::new(random_id(), Role::User, parts).into(), &request, &controls);
    let outcome = turn.conduct(turn.serve(request, controls.clone()), cancel).await;
    if session.agent.info().computes_controls && session.controls().await? != controls {
        session.publish_controls().await?;
    }
    outcome
}

/// Fails, saying where to give it, if a required setting or secret is missing.
fn check_settings(session: &Session, component: &Component) -> Result<(), SessionError> {
    let (manifest, label) = (&component.plugin.manifest, &component.label);
    let needs = |what: &str, name: &str, description: &str| {
        format!("{label} needs the {what} {} ({})", text::code(name), text::one_line(description, 200))
    };
    if let Some(it) = manifest.settings.iter().find(|it| it.required && !component.settings.contains_key(&it.name)) {
        let remedy =
            format!("set it under [settings.{}] in config.toml, or in the --env-file", to_json(&component.source));
        return Err(SessionError::Failed(format!("{}; {remedy}", needs("setting", &it.name, &it.description))));
    }
    for it in manifest.secrets.iter().filter(|it| it.required) {
        if !session.host.config.gate.models.credentials()?.secrets.contains_key(&it.name) {
            let remedy = format!("store it with {}", text::code(&format!("acpkit login {} --host HOST", it.name)));
            return Err(SessionError::Failed(format!("{}; {remedy}", needs("secret", &it.name, &it.description))));
        }
    }
    Ok(())
}

impl Request {
    async fn of(session: &Session, controls: &Controls, parts: &[Part]) -> Self {
        if let Some(Slash { name, mut rest }) = Slash::parse(parts) {
            let is_mode = controls.modes.iter().any(|mode| mode.choice.id == name);
            if is_mode && !rest.is_empty() {
                return Request::Run { mode: Some(name), parts: rest };
            } else if name == "continue" && session.can_resume() {
                return Request::Continue;
            } else if is_mode || reserved_commands().any(|reserved| reserved == name) {
                return Request::Aside(Slash { name, rest });
            } else if controls.commands.iter().any(|command| command.name == name) {
                return Request::Command(Target { node: format!("/{name}"), input: Some(to_json(&text_of(&rest))) });
            } else if let Some(skill) = session.skills(controls).await.into_iter().find(|skill| skill.name == name) {
                let link = Part::Resource(Resource { uri: skill.path, name: Some(skill.name), text: None });
                rest.splice(..0, [Part::Text(format!("Follow the skill `{name}`.")), link]);
                return Request::Run { mode: None, parts: rest };
            }
        }
        if session.awaits_answer() { Request::Answer } else { Request::Run { mode: None, parts: parts.into() } }
    }
}

impl Session {
    pub(crate) fn check_settings(&self) -> Result<(), SessionError> {
        let providers = self.host.config.providers.iter().map(|it| &it.component);
        [&self.agent.component].into_iter().chain(providers).try_for_each(|it| check_settings(self, it))
    }

    fn awaits_answer(&self) -> bool {
        self.can_resume()
            && self.state(|state| state.run.as_ref().is_some_and(|run| run.waiting) && !state.questions.is_empty())
    }

    /// Whether there is an unfinished run, and this is the component that began it.
    pub(crate) fn can_resume(&self) -> bool {
        self.state(|state| state.run.as_ref().is_some_and(|run| run.component == self.agent.component.plugin.digest))
    }
}

impl<'a> Turn<'a> {
    pub(crate) fn new(session: &'a Arc<Session>, controls: &Controls) -> Self {
        Self { session, gate: session.gate(controls), files: session.files(), engine: Mutex::default() }
    }

    pub(crate) async fn start_engine(&self, controls: &Controls) -> Result<Arc<Engine>, Fault> {
        let engine = self.session.engine(&self.gate, &self.files, controls).await?;
        Ok(lock(&self.engine).insert(engine).clone())
    }

    /// Does a turn's work until that ends or is stopped, and then ends the turn.
    pub(crate) async fn conduct(
        &self,
        work: impl Future<Output = Result<Stop, Fault>>,
        cancel: CancellationToken,
    ) -> Result<Outcome, SessionError> {
        let (session, agent, began) = (self.session, &self.session.agent.info().name, Instant::now());
        let span = span!(
            "turn",
            format!("invoke_agent {agent}"),
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = agent,
            gen_ai.agent.id = session.host.config.source.id(),
            gen_ai.conversation.id = session.id().as_str(),
            user.id = session.host.user(),
            acpkit.stop = Empty,
        );
        let result = tokio::select! {
            biased;
            () = cancel.cancelled() => Err(Fault::Cancelled),
            fault = self.gate.killed() => Err(fault),
            result = work.instrument(span.clone()) => result,
        };
        trace::outcome(&span, &result);
        let outcome = self.end(result).await;
        let stop = outcome.as_ref().map_or(Stop::Failed, |outcome| outcome.stop);
        let usage = session.state(|state| state.turn_totals.usage);
        span.record("acpkit.stop", stop.name());
        tracing::info!(
            target: trace::TURNS,
            user = session.host.user(),
            session = session.id().as_str(),
            stop = stop.name(),
            tokens = usage.tokens(),
            ms = began.elapsed().as_millis() as u64,
            "turn ended"
        );
        outcome
    }

    pub(crate) fn say(&self, text: String) {
        self.gate.log.append(Event::said(Part::Text(text)));
    }

    /// Records the prompt, and all that follows from it without waiting, at one stroke.
    fn begin(&self, typed: Arc<Message>, request: &Request, controls: &Controls) {
        let (session, log) = (self.session, &self.gate.log);
        let answer = log.state(|state| {
            let open = state.questions.first().filter(|_| matches!(request, Request::Answer))?;
            let outcome = Ok(Json::of(&open.question.expects.read_text(&typed.text())?));
            Some(Event::Returned { key: open.key.clone(), request: open.request, outcome, card: None })
        });
        let kind = match request {
            Request::Run { .. } => TurnKind::Run { seed: random_id(), command: None },
            Request::Command(command) => TurnKind::Run { seed: random_id(), command: Some(command.clone()) },
            Request::Continue => TurnKind::Resume,
            Request::Answer if answer.is_some() => TurnKind::Resume,
            Request::Answer | Request::Aside(_) => TurnKind::Aside,
        };
        let is_run = matches!(kind, TurnKind::Run { .. });
        let (unfinished, is_first, untitled) =
            log.state(|state| (state.run.is_some(), state.runs.is_empty(), state.title.is_none()));
        let mut events = vec![Event::TurnBegan(event::Turn { kind, component: session.agent.component.plugin.digest })];
        match request {
            Request::Run { mode, parts } => {
                // The model gets the prompt without its command.
                let same = *parts == typed.parts;
                events.push(Event::Message {
                    message: typed.clone(),
                    shown: Shown::Live,
                    channel: same.then(|| MESSAGES.into()),
                });
                events.extend((!same).then(|| for_model(Message::new(random_id(), Role::User, parts.clone()))));
                events.extend(
                    mode.clone()
                        .map(|mode| Event::Chosen { option: MODE_OPTION.into(), value: OptionValue::Select(mode) }),
                );
                events.extend(prompt::title(parts).filter(|_| untitled).map(Event::Titled));
            }
            _ => events.push(Event::Message { message: typed.clone(), shown: Shown::Live, channel: None }),
        }
        events.extend(answer);
        if is_run && session.awaits_answer() {
            events.push(Event::Shown(Card::notice("The open question is closed", CardStatus::Failed)));
        } else if is_run && unfinished && !session.can_resume() {
            events.push(Event::Shown(Card::notice(
                "The agent was rebuilt, so its unfinished work is closed",
                CardStatus::Failed,
            )));
        }
        if is_run
            && is_first
            && let (choice, true) = session.pick_model(controls)
        {
            let model = text::code(&choice.id.unwrap_or_default());
            events.push(Event::Shown(Card::notice(
                &format!("Using {model}, picked from your keys; `/model` changes it"),
                CardStatus::Completed,
            )));
        }
        log.append_all(events);
    }

    async fn serve(&self, request: Request, mut controls: Controls) -> Result<Stop, Fault> {
        let (session, log) = (self.session, &self.gate.log);
        let failed = |error: SessionError| Fault::Fatal(error.to_string());
        match request {
            Request::Aside(command) => return self.command(command, &controls).await.map(|()| Stop::Done),
            Request::Answer if session.awaits_answer() => {
                self.say("That does not answer the question. To drop it instead, use `/rewind`.".into());
                return Err(Fault::Interrupted);
            }
            Request::Run { mode: Some(_), .. } => {
                controls = session.controls().await.map_err(failed)?;
                session.publish_controls().await.map_err(failed)?;
            }
            _ => {}
        }
        let prompt = log.state(|state| {
            let taking_in = state.run.as_ref().is_some_and(|run| run.steps == 0);
            state.journal.bound_messages().next().filter(|_| taking_in).map(|(_, prompt)| prompt.clone())
        });
        if let Some(prompt) = prompt.filter(|prompt| prompt.parts.iter().any(|part| matches!(part, Part::Resource(_))))
        {
            let mut prompt = Arc::unwrap_or_clone(prompt);
            let scope = Scope::root(&self.gate, session.grants(), format!("p{}", log.length()));
            if prompt::read_links(&mut prompt.parts, session.agent.info().accepts, &self.files, &scope).await? {
                log.append(for_model(prompt));
            }
        }
        self.start_engine(&controls).await?.run().await
    }

    /// Waits for all that the turn started, gives each card its final status, and syncs the log.
    async fn end(&self, result: Result<Stop, Fault>) -> Result<Outcome, SessionError> {
        let (gate, log) = (&self.gate, &self.gate.log);
        gate.ending.cancel();
        gate.tasks.close();
        gate.tasks.wait().await;
        let (stop, error) = match result {
            Ok(stop) => (stop, None),
            Err(Fault::Cancelled) => (Stop::Cancelled, None),
            Err(Fault::Interrupted) => (Stop::Waiting, None),
            Err(Fault::Exhausted(why)) => {
                self.say(format!("Stopped: {why}. `/continue` goes on."));
                (Stop::Exhausted, None)
            }
            Err(Fault::Failure(mut failure)) => {
                if failure.kind == FailureKind::Unknown {
                    failure.message += ". A new prompt closes this run and carries on";
                }
                failure.message = text::printable(&log.secrets().scrub(&failure.message)).into();
                (Stop::Failed, Some(SessionError::from(failure)))
            }
            Err(fault) => (Stop::Failed, Some(SessionError::Failed(log.secrets().scrub(&fault.to_string()).into()))),
        };
        let cards = log.state(|state| unfinished_cards(state, stop == Stop::Waiting));
        log.append_all(cards.into_iter().map(Event::CardChanged));
        let question = log.state(|state| state.questions.first().map(|open| open.question.markdown()));
        if let (Stop::Waiting, Some(question)) = (stop, question) {
            self.say(question);
        }
        let ended = Event::TurnEnded { stop, error: error.as_ref().map(ToString::to_string) };
        let free_engine = async { drop(lock(&self.engine).take()) };
        tokio::join!(biased; log.seal(ended, &self.session.host.config.signer), free_engine).0?;
        error.map_or_else(|| Ok(Outcome { stop, usage: log.state(|state| state.turn_totals.usage) }), Err)
    }
}

/// The prompt as the model is to get it, which the user has seen in another form.
fn for_model(prompt: Message) -> Event {
    Event::Message { message: prompt.into(), shown: Shown::No, channel: Some(MESSAGES.into()) }
}
