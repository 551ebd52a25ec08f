//! Model calls, as effects: within budget, retried where that can help, and logged however they end.

use std::sync::Arc;
use std::time::Duration;

use acpkit_core::blueprint::ModelSettings;
use acpkit_core::card::{Card, CardKind};
use acpkit_core::channel::Messages;
use acpkit_core::effect::{Deferred, Nature, Need, Product};
use acpkit_core::event::{ContextUse, Event, Shown};
use acpkit_core::message::{Message, Usage};
use acpkit_core::tool::ToolSpec;
use acpkit_core::{Digest, Failure, FailureKind, Fault, text, trace};
use acpkit_models::{Finish, Model, ModelError, ModelErrorKind, Reply, Request, Thinking, without_refused};
use serde_json::json;
use tracing::Span;

use crate::{Call, Gate, Slot, context, spans};

const ATTEMPTS: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);

/// The session's model, and who picked it.
#[derive(Clone, Debug, Default)]
pub struct ModelChoice {
    /// `provider:name`.
    pub id: Option<String>,
    /// False if it is only the agent's default.
    pub by_user: bool,
    pub thinking: Option<Thinking>,
}

/// All that [`Gate::complete`] needs to pick a model, make the request and keep the reply.
pub struct ModelCall {
    pub choice: ModelChoice,
    pub settings: ModelSettings,
    /// What the host adds to the system prompt.
    pub guidance: Arc<str>,
    pub messages: Arc<Messages>,
    /// The channel that the messages are, if they are one. Only then may they be summarised.
    pub channel: Option<String>,
    /// The messages are the session's own conversation.
    pub is_conversation: bool,
    /// Where the reply belongs if its step is never committed.
    pub bound_for: Option<String>,
    pub tools: Vec<Arc<ToolSpec>>,
    /// Stands for the tools in the record, which must not depend on what MCP servers happened to be up.
    pub toolset: Digest,
}

/// How a reply is shown and kept.
#[derive(Clone, Copy, Default)]
pub(crate) struct Keeping<'a> {
    pub shown: bool,
    pub bound_for: Option<&'a str>,
    pub is_conversation: bool,
}

impl Gate {
    /// Calls a model. The second value says why its reply ended.
    pub async fn complete(self: &Arc<Self>, slot: Slot, call: ModelCall) -> Result<(Arc<Message>, Finish), Fault> {
        let ModelSettings { model, system, tools, output_schema, temperature, max_tokens, shown } = &call.settings;
        let messages = match (&call.channel, call.messages.last()) {
            (Some(channel), last) => {
                json!({"channel": channel, "count": call.messages.len(), "last": last.map(|it| &it.id)})
            }
            (None, _) => json!({"blob": self.keep(acpkit_core::to_json(&call.messages))}),
        };
        let mut arguments = json!({
            "model": model, "system": system.clone().map(|system| self.keep(system)), "messages": messages,
            "tools": tools, "toolset": call.toolset, "output_schema": output_schema.as_ref().map(Digest::of_json),
            "temperature": temperature, "max_tokens": max_tokens, "shown": shown,
        });
        acpkit_core::drop_nulls(&mut arguments);

        let id = model.clone().or_else(|| call.choice.id.clone());
        let by_user = call.choice.by_user && id == call.choice.id;
        let title = format!("Use the model {}", text::code(id.as_deref().unwrap_or_default()));
        let card = Card { id: slot.key.clone(), title: Card::title(&title), kind: CardKind::Think, ..Card::default() };
        let result = self.perform(slot, Call::direct("model", arguments, card), || {
            let id = id.ok_or_else(no_model)?;
            if !by_user && self.config.models.check(&id)?.0 == "script" {
                return Err(Failure::denied("only the user can name a script as the model"));
            }
            let (gate, need) = (self.clone(), if by_user { Need::Model } else { Need::OtherModel(id.clone()) });
            Ok(Deferred::boxed(vec![need], Nature::Observes, async move { gate.converse(&id, &call).await }))
        });
        let (id, finish): (acpkit_core::event::Json, Finish) = result.await?.parse()?;
        Ok((self.cited(&id)?, finish))
    }

    /// Keeps text as a blob, less any known secret.
    fn keep(&self, text: String) -> Digest {
        self.log.keep_blob(self.log.secrets().scrub(&text).into_owned())
    }

    async fn converse(&self, id: &str, call: &ModelCall) -> Result<Product, Fault> {
        let (model, settings) = (self.config.models.open(id).await?, &call.settings);
        let system = [settings.system.as_deref().unwrap_or_default(), &call.guidance].join("\n\n");
        let keeping = Keeping {
            shown: settings.shown,
            bound_for: call.bound_for.as_deref(),
            is_conversation: call.is_conversation,
        };
        let request = Request {
            system: system.trim(),
            messages: &call.messages,
            tools: &call.tools,
            output_schema: settings.output_schema.as_ref().map(|schema| schema.source()),
            temperature: settings.temperature,
            max_tokens: settings.max_tokens,
            thinking: call.choice.thinking,
            cache_key: &self.log.id().as_str()[..self.log.id().as_str().len().min(64)],
        };
        let fit = async |overflows| match call.channel {
            Some(_) => self.fit(&model, &request, overflows).await,
            None => Ok(None),
        };
        // Only a channel's messages keep their ids from call to call.
        let (session, refused) = (self.log.id().as_str(), call.channel.as_ref().map(|_| &model.facts.refused_media));
        let (mut mended, mut overflows, mut was_refused) = (fit(0).await?, 0, false);
        let (message, finish) = loop {
            let messages = mended.as_deref().unwrap_or(request.messages);
            let spared = refused.and_then(|refused| refused.leave_out(session, messages));
            let messages = spared.as_deref().unwrap_or(messages);
            let error = match self.request(&model, &Request { messages, ..request }, keeping).await? {
                Ok(replied) => {
                    if let Some(refused) = refused.filter(|_| was_refused) {
                        refused.note(session, request.messages, messages);
                    }
                    break replied;
                }
                Err(error) => error,
            };
            was_refused |= error.kind == ModelErrorKind::Attachment;
            let next = if error.kind == ModelErrorKind::Overflow && overflows < 2 {
                overflows += 1;
                fit(overflows).await?.filter(|shorter| shorter != messages)
            } else {
                without_refused(messages, error.kind)
                    .inspect(|_| self.report("Leaving out what the model refused".into(), &error))
            };
            mended = Some(next.ok_or_else(|| Failure::from(error))?);
        };
        if let (Some(schema), None) = (&settings.output_schema, message.calls().next()) {
            let value = match finish {
                Finish::Complete => acpkit_core::parse_json(&message.text()).map_err(Failure::failed),
                Finish::Truncated => Err(Failure::failed("it reached its length limit")),
                Finish::Refused => {
                    Err(Failure::failed(format!("the model refused: {}", text::one_line(&message.text(), 300))))
                }
            };
            value
                .and_then(|value| schema.check(&value))
                .map_err(|it| Failure::failed(format!("the model's reply does not fit the output schema: {it}")))?;
        }
        Ok(Product::data(&(&message.id, finish)))
    }

    /// Sends a request, again if the provider was busy and the user has seen none of the reply.
    pub(crate) async fn request(
        &self,
        model: &Model,
        request: &Request<'_>,
        keeping: Keeping<'_>,
    ) -> Result<Result<(Arc<Message>, Finish), ModelError>, Fault> {
        let mut attempt = 1;
        loop {
            let ticket = self.afford().await?;
            let reply = Reply::new(&model.id, keeping.shown.then(|| self.client.clone()));
            let span = spans::request(model, request, self.log.secrets());
            let mut stream = Stream { gate: self, model, request, keeping, reply, span, failed: false, logged: false };
            let streamed = model.stream(request, &mut stream.reply).await;
            stream.failed = streamed.is_err();
            let (message, finish) = (stream.log(), stream.reply.finish.unwrap_or(Finish::Complete));
            drop(ticket);
            let Err(error) = streamed else { return Ok(Ok((message, finish))) };
            trace::failed(&std::mem::replace(&mut stream.span, Span::none()), "failed");
            let seen = keeping.shown && !message.parts.is_empty();
            let wait = match error.kind {
                ModelErrorKind::Transient(asked) if attempt < ATTEMPTS && !seen => {
                    asked.unwrap_or(FIRST_WAIT * 2u32.pow(attempt - 1))
                }
                _ => return Ok(Err(error)),
            };
            attempt += 1;
            self.report(
                format!("Retrying the model in {:.1} s (attempt {attempt} of {ATTEMPTS})", wait.as_secs_f64()),
                &error,
            );
            tokio::time::sleep(wait).await;
        }
    }

    /// Shows an error that the call will try to get past.
    fn report(&self, title: String, error: &ModelError) {
        self.log.append(Event::Shown(Card::problem(&title, &error.message)));
    }
}

/// The error for a session that needs a model and has none.
pub fn no_model() -> Failure {
    let remedy =
        "run `acpkit login`, set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, or pass --model PROVIDER:NAME";
    Failure::new(FailureKind::Unauthenticated, format!("no model is configured: {remedy}"))
}

/// One request. Its reply and its cost are logged even if it is dropped midway, as when the turn is cancelled.
struct Stream<'a> {
    gate: &'a Gate,
    model: &'a Model,
    request: &'a Request<'a>,
    keeping: Keeping<'a>,
    reply: Reply,
    span: Span,
    failed: bool,
    logged: bool,
}

impl Stream<'_> {
    fn log(&mut self) -> Arc<Message> {
        self.logged = true;
        let incomplete = self.failed || self.reply.finish.is_none();
        let mut message = Message { incomplete, ..std::mem::take(&mut self.reply.message) };
        if incomplete {
            // Its calls will never run, and their arguments may be cut off.
            message.parts.retain(|part| !matches!(part, acpkit_core::message::Part::Call(_)));
        }
        message.parts.shrink_to_fit();
        let reported = self.reply.usage.filter(|usage| usage.tokens() > 0 && !incomplete);
        message.tokens = reported.map(|usage| usage.tokens());
        let mut usage = match reported {
            Some(usage) => usage,
            None if self.failed && message.parts.is_empty() => Usage::default(),
            None => Usage {
                input: context::estimate(self.request),
                output: context::tokens_in(&message),
                ..Usage::default()
            },
        };
        usage.cost = self.model.facts.cost(&usage);
        let Keeping { shown, bound_for, is_conversation } = self.keeping;
        let context = (is_conversation && reported.is_some()).then(|| {
            let mut session = self.gate.log.state(|state| state.session_totals.usage);
            session += usage;
            ContextUse { window: self.model.facts.window, cost: session.cost }
        });
        let message = Arc::new(message);
        spans::replied(&self.span, &message, usage, self.gate.log.secrets());
        let kept = (!incomplete || (shown && !message.parts.is_empty())).then(|| Event::Message {
            message: message.clone(),
            shown: if shown { Shown::Live } else { Shown::No },
            channel: bound_for.map(Into::into),
        });
        self.gate.log.append_all(kept.into_iter().chain([Event::Spent {
            model: self.model.id.clone(),
            usage,
            context,
        }]));
        message
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        if !self.logged {
            self.log();
        }
    }
}
