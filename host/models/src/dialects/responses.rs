//! OpenAI's Responses API, with nothing stored on the server.

use std::sync::atomic::Ordering::Relaxed;

use acpkit_core::message::{ToolCall, Usage};
use acpkit_core::to_json;
use serde_json::{Value, json};

use super::schema::definition;
use super::{Decoder, Prepared, Wire, count_at, drop_unset, text_at};
use crate::history::{self, Entry, Piece, Said};
use crate::{Finish, ModelError, Reply};

pub(super) fn encode(prepared: &Prepared<'_>) -> Wire {
    let Prepared { request, name, system, entries, facts, .. } = *prepared;
    let mut input = Vec::with_capacity(entries.len());
    for entry in entries {
        match entry {
            Entry::User(pieces) => input.push(user(pieces)),
            Entry::Assistant(said) => assistant(said, &mut input),
        }
    }
    let tools = request.tools.iter().map(|tool| {
        let mut function = definition(tool, "parameters");
        // Strict, the default, refuses schemas with optional properties.
        (function["type"], function["strict"]) = ("function".into(), false.into());
        function
    });
    let format =
        |schema| json!({"format": {"type": "json_schema", "name": "output", "schema": schema, "strict": false}});
    let thinks = prepared.thinking().is_some() || facts.thinks == Some(true);
    let summary = (thinks && !facts.refuses_summaries.load(Relaxed)).then_some("auto");
    let mut reasoning = json!({"effort": prepared.thinking().map(|level| level.name()), "summary": summary});
    drop_unset(&mut reasoning);
    let mut body = json!({
        "model": name,
        "stream": true,
        "store": false,
        "include": (facts.thinks != Some(false)).then_some(["reasoning.encrypted_content"]),
        "instructions": Some(system).filter(|system| !system.is_empty()),
        "text": request.output_schema.map(format),
        "reasoning": Some(reasoning).filter(|reasoning| *reasoning != json!({})),
        "temperature": prepared.temperature(),
        "max_output_tokens": request.max_tokens,
        "prompt_cache_key": request.cache_key,
    });
    body["tools"] = tools.collect();
    body["input"] = input.into();
    Wire { path: "/responses".into(), headers: Vec::new(), body }
}

/// This backend insists on instructions, and refuses the sampling settings.
pub(super) fn encode_for_codex(prepared: &Prepared<'_>) -> Wire {
    let mut wire = encode(prepared);
    if prepared.system.is_empty() {
        wire.body["instructions"] = "You are a helpful assistant.".into();
    }
    wire.body["temperature"].take();
    wire.body["max_output_tokens"].take();
    wire.headers.push(("originator", "acpkit"));
    wire
}

fn user(pieces: &[Piece<'_>]) -> Value {
    let content = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => json!({"type": "input_text", "text": text}),
        Piece::Media(media) if history::is_image(media) => {
            json!({"type": "input_image", "image_url": history::data_url(media), "detail": "auto"})
        }
        Piece::Media(media) if media.mime_type == "application/pdf" => {
            json!({"type": "input_file", "filename": "file.pdf", "file_data": history::data_url(media)})
        }
        Piece::Media(media) => json!({"type": "input_text", "text": history::omitted(media)}),
    });
    json!({"type": "message", "role": "user", "content": content.collect::<Value>()})
}

fn assistant(said: &[Said<'_>], input: &mut Vec<Value>) {
    // The API refuses reasoning that nothing follows.
    let last_output = said.iter().rposition(|said| !matches!(said, Said::Thought(_))).unwrap_or(0);
    for (place, said) in said.iter().enumerate() {
        match said {
            Said::Thought(thought) => match (thought.seal.as_deref(), input.last_mut()) {
                (Some(Value::String(phase)), Some(text)) if text["role"] == "assistant" => text["phase"] = json!(phase),
                (Some(reasoning @ Value::Object(_)), _) if place < last_output => input.push(reasoning.clone()),
                _ => {}
            },
            Said::Text(text) => {
                input.push(json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}))
            }
            Said::Call(call) => input.push(
                json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": to_json(&call.arguments)}),
            ),
        }
    }
    let results = Said::exchanges(said);
    input
        .extend(results.map(|call| json!({"type": "function_call_output", "call_id": call.id, "output": call.result})));
    let media = Said::result_media(said);
    if !media.is_empty() {
        input.push(user(&media));
    }
}

#[derive(Default)]
pub(super) struct Stream {
    refused: bool,
}

impl Decoder for Stream {
    fn feed(&mut self, data: &str, reply: &mut Reply) -> Result<(), ModelError> {
        if data == "[DONE]" {
            return Ok(());
        }
        let event: Value = serde_json::from_str(data)?;
        let (delta, item) = (text_at(&event, "delta"), &event["item"]);
        match text_at(&event, "type") {
            "response.output_text.delta" => reply.text(delta),
            "response.refusal.delta" => {
                self.refused = true;
                reply.text(delta);
            }
            "response.reasoning_summary_part.added" if count_at(&event, "/summary_index") > 0 => reply.thought("\n\n"),
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => reply.thought(delta),
            "response.output_item.done" if item["type"] == "function_call" => {
                let [id, name, arguments] = ["call_id", "name", "arguments"].map(|key| text_at(item, key).to_owned());
                reply.call(ToolCall { id, name, arguments, seal: None });
            }
            // Whether the text was commentary or the answer, which the model wants back. Text has no seal of its own.
            "response.output_item.done" if item["phase"].is_string() => {
                reply.open_thought().seal = Some(item["phase"].clone().into());
            }
            // An id alone would name something that the server did not keep.
            "response.output_item.done" if !text_at(item, "encrypted_content").is_empty() => {
                let summary = Value::from(super::items(&item["summary"]));
                let seal =
                    json!({"type": "reasoning", "summary": summary, "encrypted_content": item["encrypted_content"]});
                reply.open_thought().seal = Some(seal.into());
            }
            "response.completed" | "response.incomplete" => {
                let response = &event["response"];
                reply.usage = response["usage"].is_object().then(|| Usage {
                    input: count_at(response, "/usage/input_tokens"),
                    output: count_at(response, "/usage/output_tokens"),
                    cache_read: count_at(response, "/usage/input_tokens_details/cached_tokens"),
                    cache_write: count_at(response, "/usage/input_tokens_details/cache_write_tokens"),
                    cost: None,
                });
                reply.finish = Some(match text_at(&response["incomplete_details"], "reason") {
                    "" if !self.refused => Finish::Complete,
                    "" | "content_filter" => Finish::Refused,
                    _ => Finish::Truncated,
                });
            }
            "response.failed" => return Err(ModelError::reported(None, &event["response"]["error"].to_string(), None)),
            "error" => return Err(ModelError::reported(None, data, None)),
            _ => {}
        }
        Ok(())
    }
}
