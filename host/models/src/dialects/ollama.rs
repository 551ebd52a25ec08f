//! Ollama's native API, the only one of its routes that can set the context window.

use acpkit_core::message::{ToolCall, Usage};
use serde_json::{Value, json};

use super::{Decoder, Prepared, Wire, chat, count_at, drop_unset, items, text_at};
use crate::history::{self, Entry, Piece, Said};
use crate::{Facts, Finish, ModelError, Reply};

/// Ollama's own default is small, and it drops what does not fit without a word.
const WINDOW: u64 = 32_768;

/// Fills in what the user has not configured from what `/api/show` said of the model.
pub(crate) fn complete_facts(shown: &Value, facts: &mut Facts) {
    let mut details = shown["model_info"].as_object().into_iter().flatten();
    let trained = details.find(|(key, _)| key.ends_with(".context_length")).and_then(|(_, length)| length.as_u64());
    facts.window.get_or_insert(trained.map_or(WINDOW, |trained| trained.min(WINDOW)));
    facts.thinks = facts.thinks.or(shown["capabilities"].as_array().map(|can| can.contains(&"thinking".into())));
}

pub(super) fn encode(prepared: &Prepared<'_>) -> Wire {
    let Prepared { request, name, system, entries, facts, .. } = *prepared;
    let mut messages = Vec::with_capacity(entries.len() + 1);
    if !system.is_empty() {
        messages.push(json!({"role": "system", "content": system}));
    }
    for entry in entries {
        match entry {
            Entry::User(pieces) => messages.push(message("user", pieces)),
            Entry::Assistant(said) => {
                let calls = Said::exchanges(said);
                let calls: Value =
                    calls.map(|it| json!({"function": {"name": it.name, "arguments": it.arguments}})).collect();
                let thinking = Some(Said::thoughts(said)).filter(|thoughts| !thoughts.is_empty());
                messages.push(json!({"role": "assistant", "content": Said::text(said), "thinking": thinking, "tool_calls": calls}));
                messages.extend(Said::exchanges(said).map(|call| {
                    let media = call.media.iter().map(|media| Piece::Media(media));
                    let pieces: Vec<_> = [Piece::Text(call.result.clone())].into_iter().chain(media).collect();
                    let mut result = message("tool", &pieces);
                    result["tool_name"] = json!(call.name);
                    result
                }));
            }
        }
    }
    messages.iter_mut().for_each(drop_unset);
    let mut options =
        json!({"num_ctx": facts.window, "temperature": request.temperature, "num_predict": request.max_tokens});
    drop_unset(&mut options);
    let mut body = json!({
        "model": name,
        "stream": true,
        "format": request.output_schema,
        "think": prepared.thinking().map(|level| level.name()),
        "options": options,
    });
    body["tools"] = request.tools.iter().map(|tool| chat::function(tool)).collect();
    body["messages"] = messages.into();
    Wire { path: "/api/chat".into(), headers: Vec::new(), body }
}

fn message(role: &str, pieces: &[Piece<'_>]) -> Value {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for piece in pieces {
        match piece {
            Piece::Text(text) => texts.push(text.clone()),
            Piece::Media(media) if history::is_image(media) => images.push(&media.data),
            Piece::Media(media) => texts.push(history::omitted(media).into()),
        }
    }
    json!({"role": role, "content": texts.join("\n"), "images": images})
}

pub(super) struct Stream;

impl Decoder for Stream {
    fn feed(&mut self, line: &str, reply: &mut Reply) -> Result<(), ModelError> {
        let event: Value = serde_json::from_str(line)?;
        if !event["error"].is_null() {
            return Err(ModelError::reported(None, line, None));
        }
        let message = &event["message"];
        reply.thought(text_at(message, "thinking"));
        reply.text(text_at(message, "content"));
        for call in items(&message["tool_calls"]) {
            let (id, function) = (text_at(call, "id").into(), &call["function"]);
            let arguments = function.get("arguments").map_or("{}".into(), Value::to_string);
            reply.call(ToolCall { id, name: text_at(function, "name").into(), arguments, seal: None });
        }
        if event["done"] == true {
            let (input, output) = (count_at(&event, "/prompt_eval_count"), count_at(&event, "/eval_count"));
            reply.usage = Some(Usage { input, output, ..Usage::default() });
            reply.finish = Some(if event["done_reason"] == "length" { Finish::Truncated } else { Finish::Complete });
        }
        Ok(())
    }
}
