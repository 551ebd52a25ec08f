//! Google's Gemini API.

use acpkit_core::message::{Media, ToolCall, Usage};
use serde_json::{Value, json};

use super::{Decoder, Prepared, Wire, count_at, drop_unset, items, text_at};
use crate::history::{self, Entry, Exchange, Piece, Said};
use crate::{Finish, ModelError, Reply};

/// What Google documents for calls that Gemini did not make, and so did not sign.
const UNSIGNED: &str = "skip_thought_signature_validator";

/// These models take no ids on calls, and no output schema beside tools.
pub(super) fn is_old(name: &str) -> bool {
    name.starts_with("gemini-2")
}

pub(super) fn encode(prepared: &Prepared<'_>) -> Wire {
    let Prepared { request, name, system, facts, .. } = *prepared;
    let output_schema = request.output_schema.filter(|_| !is_old(name) || request.tools.is_empty());
    let thinking = match prepared.thinking() {
        Some(level) if facts.thinking_budget => json!({"includeThoughts": true, "thinkingBudget": level.budget()}),
        Some(level) => json!({"includeThoughts": true, "thinkingLevel": level.name()}),
        None if facts.thinks == Some(true) => json!({"includeThoughts": true}),
        None => Value::Null,
    };
    let mut config = json!({
        "temperature": prepared.temperature(),
        "maxOutputTokens": request.max_tokens,
        "thinkingConfig": thinking,
        "responseMimeType": output_schema.map(|_| "application/json"),
        "responseJsonSchema": output_schema,
    });
    drop_unset(&mut config);
    let functions = request.tools.iter();
    let functions =
        functions.map(|it| json!({"name": it.name, "description": it.description, "parametersJsonSchema": it.schema}));
    let mut body = json!({
        "systemInstruction": (!system.is_empty()).then(|| json!({"parts": [{"text": system}]})),
        "tools": (!request.tools.is_empty()).then(|| json!([{"functionDeclarations": functions.collect::<Value>()}])),
        "generationConfig": config,
    });
    body["contents"] = contents(prepared.entries, !is_old(name)).into();
    let name: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
    Wire { path: format!("/v1beta/models/{name}:streamGenerateContent?alt=sse"), headers: Vec::new(), body }
}

/// The model never speaks twice in a row, nor last.
fn contents(entries: &[Entry<'_>], with_ids: bool) -> Vec<Value> {
    let mut contents: Vec<(&str, Vec<Value>)> = Vec::with_capacity(entries.len());
    let mut add = |role, parts: Vec<Value>| match contents.last_mut() {
        _ if parts.is_empty() => {}
        Some((last, earlier)) if *last == "model" && *last == role => earlier.extend(parts),
        _ => contents.push((role, parts)),
    };
    for entry in entries {
        match entry {
            Entry::User(pieces) => {
                let part = |piece: &Piece<'_>| match piece {
                    Piece::Text(text) => json!({"text": text}),
                    Piece::Media(media) => media_part(media),
                };
                add("user", pieces.iter().map(part).collect());
            }
            Entry::Assistant(said) => {
                add("model", model_parts(said, with_ids));
                let results = Said::exchanges(said).map(|call| {
                    let response = json!({if call.failed { "error" } else { "output" }: call.result});
                    json!({"functionResponse": function(call, with_ids, "response", response)})
                });
                add("user", results.collect());
                add("user", Said::exchanges(said).flat_map(|call| &call.media).map(|it| media_part(it)).collect());
            }
        }
    }
    if contents.last().is_some_and(|(role, _)| *role == "model") {
        contents.push(("user", vec![json!({"text": "Continue."})]));
    }
    let content = |(role, parts)| Value::from_iter([("role", Value::from(role)), ("parts", Value::Array(parts))]);
    contents.into_iter().map(content).collect()
}

/// Gemini signs only the first of parallel calls, and wants each signature back where it was.
fn model_parts(said: &[Said<'_>], with_ids: bool) -> Vec<Value> {
    let mut first_call = true;
    let parts = said.iter().filter_map(|said| match said {
        Said::Text(text) => Some(json!({"text": text})),
        Said::Thought(_) => None,
        Said::Call(call) => {
            let stand_in = std::mem::take(&mut first_call).then(|| UNSIGNED.into());
            let signature: Option<Value> = call.seal.as_deref().cloned().or(stand_in);
            let mut part =
                json!({"functionCall": function(call, with_ids, "args", json!(call.arguments)), "thoughtSignature": signature});
            drop_unset(&mut part);
            Some(part)
        }
    });
    parts.collect()
}

fn function(call: &Exchange<'_>, with_id: bool, key: &str, value: Value) -> Value {
    let mut function = json!({"id": with_id.then_some(&call.id), "name": call.name, key: value});
    drop_unset(&mut function);
    function
}

fn media_part(media: &Media) -> Value {
    let kind = &*media.mime_type;
    if (history::is_image(media) && kind != "image/gif") || kind.starts_with("audio/") || kind == "application/pdf" {
        json!({"inlineData": {"mimeType": kind, "data": media.data}})
    } else {
        json!({"text": history::omitted(media)})
    }
}

pub(super) struct Stream;

impl Decoder for Stream {
    fn feed(&mut self, data: &str, reply: &mut Reply) -> Result<(), ModelError> {
        let event: Value = serde_json::from_str(data)?;
        if event["error"].is_object() {
            return Err(ModelError::reported(None, data, None));
        }
        let candidate = &event["candidates"][0];
        for part in items(&candidate["content"]["parts"]) {
            match &part["functionCall"] {
                Value::Null if part["thought"] == true => reply.thought(text_at(part, "text")),
                Value::Null => reply.text(text_at(part, "text")),
                call => {
                    reply.call(ToolCall {
                        id: text_at(call, "id").into(),
                        name: text_at(call, "name").into(),
                        arguments: call.get("args").map_or("{}".into(), Value::to_string),
                        seal: part.get("thoughtSignature").cloned().map(Box::new),
                    });
                }
            }
        }
        if let counts @ Value::Object(_) = &event["usageMetadata"] {
            reply.usage = Some(Usage {
                input: count_at(counts, "/promptTokenCount"),
                output: count_at(counts, "/candidatesTokenCount")
                    .saturating_add(count_at(counts, "/thoughtsTokenCount")),
                cache_read: count_at(counts, "/cachedContentTokenCount"),
                ..Usage::default()
            });
        }
        reply.finish = match text_at(candidate, "finishReason") {
            "" if event["promptFeedback"]["blockReason"].is_string() => Some(Finish::Refused),
            "" => reply.finish,
            "STOP" => Some(Finish::Complete),
            "MAX_TOKENS" => Some(Finish::Truncated),
            reason @ ("MALFORMED_FUNCTION_CALL"
            | "MALFORMED_RESPONSE"
            | "MISSING_THOUGHT_SIGNATURE"
            | "TOO_MANY_TOOL_CALLS"
            | "UNEXPECTED_TOOL_CALL"
            | "OTHER") => {
                return Err(ModelError::cut_short(reason));
            }
            _ => Some(Finish::Refused),
        };
        Ok(())
    }
}
