//! The wire formats. Each module has an `encode` for requests and a [`Decoder`] for streamed replies.

mod anthropic;
mod chat;
mod google;
mod ollama;
mod responses;
mod schema;

use serde::Deserialize;
use serde_json::Value;

use crate::history::{self, Entry};
use crate::{Facts, ModelError, Reply, Request};

pub(crate) use ollama::complete_facts as complete_ollama_facts;

/// The API that an endpoint speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    /// The Responses API.
    Openai,
    /// Chat Completions.
    OpenaiChat,
    Anthropic,
    Google,
    Ollama,
    /// The Responses API, as a ChatGPT login may use it.
    Codex,
}

/// A request, ready for one model.
pub(crate) struct Prepared<'a> {
    pub request: &'a Request<'a>,
    pub name: &'a str,
    pub facts: &'a Facts,
    pub system: &'a str,
    pub entries: &'a [Entry<'a>],
    /// The endpoint is the vendor's own, not one that imitates it.
    pub official: bool,
}

pub(crate) struct Wire {
    /// Follows the endpoint's address.
    pub path: String,
    pub headers: Vec<(&'static str, &'static str)>,
    pub body: Value,
}

pub(crate) trait Decoder: Send {
    /// Takes one event's data, or one line.
    fn feed(&mut self, data: &str, reply: &mut Reply) -> Result<(), ModelError>;
}

impl Dialect {
    /// `id` is the whole `provider:name`.
    pub(crate) fn encode(self, request: &Request<'_>, id: &str, name: &str, facts: &Facts, official: bool) -> Wire {
        let (mut system, entries) = history::prepare(request.system, request.messages, id);
        // Other servers ignore a schema, or constrain their sampling by it without letting the model read it.
        let is_heeded = official && self != Dialect::Ollama && !google::is_old(name);
        if let Some(schema) = request.output_schema.filter(|_| !is_heeded) {
            system = format!("{system}\n\nGive your final answer as JSON alone, fitting this schema: {schema}")
                .trim_start()
                .to_owned()
                .into();
        }
        let prepared = Prepared { request, name, facts, system: &system, entries: &entries, official };
        let mut wire = match self {
            Dialect::OpenaiChat => chat::encode(&prepared),
            Dialect::Openai => responses::encode(&prepared),
            Dialect::Codex => responses::encode_for_codex(&prepared),
            Dialect::Anthropic => anthropic::encode(&prepared),
            Dialect::Google => google::encode(&prepared),
            Dialect::Ollama => ollama::encode(&prepared),
        };
        drop_unset(&mut wire.body);
        wire
    }

    pub(crate) fn decoder(self) -> Box<dyn Decoder> {
        match self {
            Dialect::OpenaiChat => Box::new(chat::Stream::default()),
            Dialect::Openai | Dialect::Codex => Box::new(responses::Stream::default()),
            Dialect::Anthropic => Box::new(anthropic::Stream::default()),
            Dialect::Google => Box::new(google::Stream),
            Dialect::Ollama => Box::new(ollama::Stream),
        }
    }

    /// The header that carries a key, and what precedes the key in it.
    pub(crate) fn key_header(self) -> (&'static str, &'static str) {
        match self {
            Dialect::Anthropic => ("x-api-key", ""),
            Dialect::Google => ("x-goog-api-key", ""),
            Dialect::Openai | Dialect::OpenaiChat | Dialect::Ollama | Dialect::Codex => ("authorization", "Bearer "),
        }
    }
}

impl Prepared<'_> {
    /// None where the model would refuse it.
    fn temperature(&self) -> Option<f64> {
        self.request.temperature.filter(|_| !self.facts.fixed_temperature && self.thinking().is_none())
    }

    /// None where the model would refuse it.
    fn thinking(&self) -> Option<crate::Thinking> {
        self.request.thinking.filter(|_| self.facts.thinks != Some(false))
    }
}

/// Removes an object's nulls and empty lists, which some servers refuse.
fn drop_unset(object: &mut Value) {
    if let Value::Object(members) = object {
        members.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    }
}

/// The text at a key, or none.
fn text_at<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap_or_default()
}

/// The count at a JSON pointer, or zero.
fn count_at(value: &Value, pointer: &str) -> u64 {
    value.pointer(pointer).and_then(Value::as_u64).unwrap_or(0)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    fn opening(dialect: Dialect, index: usize) -> Value {
        let id = format!("call_{index}");
        match dialect {
            Dialect::Anthropic => json!({"index": index, "content_block": {"type": "tool_use", "id": id, "name": "a"}}),
            _ => {
                json!({"choices": [{"delta": {"tool_calls": [{"index": index, "id": id, "function": {"name": "a"}}]}}]})
            }
        }
    }

    fn fragment(dialect: Dialect, index: usize, text: &str) -> Value {
        match dialect {
            Dialect::Anthropic => json!({"index": index, "delta": {"type": "input_json_delta", "partial_json": text}}),
            _ => json!({"choices": [{"delta": {"tool_calls": [{"index": index, "function": {"arguments": text}}]}}]}),
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() })]

        #[test]
        fn fragments_in_any_order_reach_their_own_call(
            dialect in prop::sample::select(vec![Dialect::OpenaiChat, Dialect::Anthropic]),
            fragments in prop::collection::vec((0..3_usize, "[{}\"1é :]{0,3}"), 0..12),
        ) {
            let (mut decoder, mut reply) = (dialect.decoder(), Reply::new("model", None));
            let openings = (0..3).map(|index| opening(dialect, index));
            for event in openings.chain(fragments.iter().map(|(index, text)| fragment(dialect, *index, text))) {
                decoder.feed(&event.to_string(), &mut reply).unwrap();
            }
            let mut expected = vec![String::new(); 3];
            fragments.iter().for_each(|(index, text)| expected[*index].push_str(text));
            let arguments: Vec<_> = reply.message.calls().map(|call| call.arguments.clone()).collect();
            prop_assert_eq!((arguments, reply.finish), (expected, None));
        }
    }
}
