//! Anthropic's Messages API.

use std::collections::HashMap;

use acpkit_core::message::{Media, ToolCall, Usage};
use serde_json::{Value, json};

use super::schema::definition;
use super::{Decoder, Prepared, Wire, count_at, drop_unset, items, text_at};
use crate::history::{self, Entry, Piece, Said};
use crate::{Finish, ModelError, Reply};

/// The API has no default, and every current model can write this much.
const DEFAULT_MAX_TOKENS: u64 = 32_000;

pub(super) fn encode(prepared: &Prepared<'_>) -> Wire {
    let Prepared { request, name, system, facts, .. } = *prepared;
    let cached = json!({"type": "ephemeral"});
    let mut turns = turns(prepared.entries);
    // Marks the end of this request and of the one before, so that each reads what the last one wrote.
    for (_, blocks) in turns.iter_mut().rev().filter(|(role, _)| *role == "user").take(2) {
        if let Some(block) = blocks.last_mut() {
            block["cache_control"] = cached.clone();
        }
    }

    let most = facts.max_output.unwrap_or(DEFAULT_MAX_TOKENS);
    let max_tokens = request.max_tokens.map_or(most.min(DEFAULT_MAX_TOKENS), |asked| most.min(asked.into()));
    let mut headers = vec![("anthropic-version", "2023-06-01")];
    let mut thinking = match prepared.thinking() {
        Some(_) if !facts.thinking_budget => json!({"type": "adaptive", "display": "summarized"}),
        Some(level) if max_tokens > 2048 && may_think(&turns) => {
            json!({"type": "enabled", "budget_tokens": level.budget().min(max_tokens - 1024)})
        }
        _ => Value::Null,
    };
    if facts.binds_thinking {
        // Otherwise a change of mode, which changes the prompt and tools, would void every earlier signature.
        thinking = json!({"type": "adaptive", "display": "summarized", "block_binding": {"prefix_mismatch_behavior": "drop_block"}});
        headers.push(("anthropic-beta", "thinking-binding-controls-2026-08-01"));
    }
    let mut output = json!({
        "effort": prepared.thinking().filter(|_| !facts.thinking_budget).map(|level| level.name()),
        "format": request.output_schema.map(|schema| json!({"type": "json_schema", "schema": simplified(schema)})),
    });
    drop_unset(&mut output);
    let mut body = json!({
        "model": name,
        "stream": true,
        "max_tokens": max_tokens,
        "system": (!system.trim().is_empty()).then(|| json!([{"type": "text", "text": system, "cache_control": cached}])),
        "temperature": prepared.temperature(),
        "thinking": thinking,
        "output_config": Some(output).filter(|output| *output != json!({})),
    });
    body["tools"] = request.tools.iter().map(|tool| definition(tool, "input_schema")).collect();
    let message = |(role, blocks)| Value::from_iter([("role", Value::from(role)), ("content", Value::Array(blocks))]);
    body["messages"] = turns.into_iter().map(message).collect();
    Wire { path: "/v1/messages".into(), headers, body }
}

/// Roles alternate, and the last is the user's.
fn turns(entries: &[Entry<'_>]) -> Vec<(&'static str, Vec<Value>)> {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    let mut add = |role, blocks: Vec<Value>| match turns.last_mut() {
        _ if blocks.is_empty() => {}
        Some((last, earlier)) if *last == role => earlier.extend(blocks),
        _ => turns.push((role, blocks)),
    };
    for entry in entries {
        match entry {
            Entry::User(pieces) => {
                let block = |piece: &Piece<'_>| match piece {
                    Piece::Text(text) => json!({"type": "text", "text": text}),
                    Piece::Media(media) => media_block(media),
                };
                add("user", pieces.iter().map(block).collect());
            }
            Entry::Assistant(said) => {
                // A reply that was cut short may end in thinking, which the API refuses there.
                let end = said.iter().rposition(|said| !matches!(said, Said::Thought(_))).map_or(0, |last| last + 1);
                add("assistant", said[..end].iter().filter_map(said_block).collect());
                let results = Said::exchanges(said).map(|call| {
                    let text = json!({"type": "text", "text": call.result});
                    let content: Value =
                        [text].into_iter().chain(call.media.iter().map(|it| media_block(it))).collect();
                    // The API takes only text in an error.
                    let is_error = call.failed && call.media.is_empty();
                    json!({"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error})
                });
                add("user", results.collect());
            }
        }
    }
    if turns.last().is_some_and(|(role, _)| *role == "assistant") {
        turns.push(("user", vec![json!({"type": "text", "text": "Continue."})]));
    }
    turns
}

/// With a thinking budget, the API refuses to go on from tool calls that no thinking led to.
fn may_think(turns: &[(&str, Vec<Value>)]) -> bool {
    let is = |block: &Value, kind: &str| text_at(block, "type").ends_with(kind);
    let asked = turns.iter().rposition(|(role, blocks)| *role == "user" && !is(&blocks[0], "tool_result"));
    asked.and_then(|asked| turns.get(asked + 1)).is_none_or(|(_, blocks)| is(&blocks[0], "thinking"))
}

fn said_block(said: &Said<'_>) -> Option<Value> {
    match said {
        Said::Text(text) => Some(json!({"type": "text", "text": text})),
        Said::Thought(thought) => match thought.seal.as_deref()? {
            Value::String(signature) => {
                Some(json!({"type": "thinking", "thinking": thought.text, "signature": signature}))
            }
            redacted => Some(redacted.clone()),
        },
        Said::Call(call) => {
            Some(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}))
        }
    }
}

fn media_block(media: &Media) -> Value {
    let kind = match &*media.mime_type {
        _ if history::is_image(media) => "image",
        "application/pdf" => "document",
        _ => return json!({"type": "text", "text": history::omitted(media)}),
    };
    json!({"type": kind, "source": {"type": "base64", "media_type": media.mime_type, "data": media.data}})
}

/// Structured output takes only a part of JSON Schema. The host checks the reply against the whole.
fn simplified(schema: &Value) -> Value {
    const FORMATS: [&str; 10] =
        ["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"];
    let Value::Object(members) = schema else { return schema.clone() };
    let kept = members.iter().filter_map(|(key, value)| match (&**key, value) {
        ("$defs" | "properties", Value::Object(named)) => {
            Some((&**key, named.iter().map(|(name, it)| (name, simplified(it))).collect()))
        }
        ("anyOf" | "oneOf", Value::Array(options)) => Some(("anyOf", options.iter().map(simplified).collect())),
        ("allOf", Value::Array(all)) => Some(("allOf", all.iter().map(simplified).collect())),
        ("items", _) => Some(("items", simplified(value))),
        ("format", Value::String(format)) if FORMATS.contains(&&**format) => Some(("format", value.clone())),
        ("$ref" | "type" | "enum" | "const" | "description" | "title" | "required", _) => Some((&**key, value.clone())),
        _ => None,
    });
    let is_object = schema["type"] == "object" || items(&schema["type"]).contains(&"object".into());
    kept.chain(is_object.then_some(("additionalProperties", Value::Bool(false)))).collect()
}

#[derive(Default)]
pub(super) struct Stream {
    /// Each call's place in the reply, by the index of its block.
    calls: HashMap<u64, usize>,
}

impl Decoder for Stream {
    fn feed(&mut self, data: &str, reply: &mut Reply) -> Result<(), ModelError> {
        let event: Value = serde_json::from_str(data)?;
        let (index, block, delta) = (count_at(&event, "/index"), &event["content_block"], &event["delta"]);
        match (text_at(&event, "type"), text_at(block, "type"), text_at(delta, "type")) {
            ("message_start", ..) => add_usage(&event["message"]["usage"], reply),
            (_, "tool_use", _) => {
                let [id, name] = ["id", "name"].map(|key| text_at(block, key).to_owned());
                self.calls.insert(index, reply.call(ToolCall { id, name, ..ToolCall::default() }));
            }
            (_, "redacted_thinking", _) => reply.open_thought().seal = Some(block.clone().into()),
            (.., "text_delta") => reply.text(text_at(delta, "text")),
            (.., "thinking_delta") => reply.thought(text_at(delta, "thinking")),
            (.., "signature_delta") if !text_at(delta, "signature").is_empty() => {
                reply.open_thought().seal = Some(delta["signature"].clone().into());
            }
            (.., "input_json_delta") => {
                if let Some(call) = self.calls.get(&index).and_then(|place| reply.call_at(*place)) {
                    call.arguments += text_at(delta, "partial_json");
                }
            }
            ("message_delta", ..) => {
                add_usage(&event["usage"], reply);
                reply.finish = match text_at(delta, "stop_reason") {
                    "" => reply.finish,
                    "max_tokens" | "model_context_window_exceeded" => Some(Finish::Truncated),
                    "refusal" => Some(Finish::Refused),
                    reason @ "schema_enforcement_failed" => return Err(ModelError::cut_short(reason)),
                    _ => Some(Finish::Complete),
                };
            }
            ("error", ..) => return Err(ModelError::reported(None, data, None)),
            _ => {}
        }
        Ok(())
    }
}

/// Counts are cumulative, may be left out, and do not include cached tokens in the input.
fn add_usage(counts: &Value, reply: &mut Reply) {
    let usage: &mut Usage = reply.usage.get_or_insert_default();
    let uncached = usage.input.saturating_sub(usage.cache_read.saturating_add(usage.cache_write));
    usage.cache_read = usage.cache_read.max(count_at(counts, "/cache_read_input_tokens"));
    usage.cache_write = usage.cache_write.max(count_at(counts, "/cache_creation_input_tokens"));
    usage.output = usage.output.max(count_at(counts, "/output_tokens"));
    let cached = usage.cache_read.saturating_add(usage.cache_write);
    usage.input = uncached.max(count_at(counts, "/input_tokens")).saturating_add(cached);
}
