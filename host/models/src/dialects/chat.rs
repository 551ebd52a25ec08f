//! OpenAI's Chat Completions, as its many imitators speak it too.

use acpkit_core::message::{Part, ToolCall, Usage};
use acpkit_core::to_json;
use acpkit_core::tool::ToolSpec;
use serde::Deserialize;
use serde_json::{Value, json};

use super::schema::definition;
use super::{Decoder, Prepared, Wire, count_at, drop_unset, items, text_at};
use crate::history::{self, Entry, Piece, Said};
use crate::{Finish, ModelError, Reply};

pub(super) fn encode(prepared: &Prepared<'_>) -> Wire {
    let Prepared { request, name, system, entries, official, .. } = *prepared;
    let mut messages = Vec::with_capacity(entries.len() + 1);
    if !system.is_empty() {
        messages.push(json!({"role": "system", "content": system}));
    }
    for entry in entries {
        match entry {
            Entry::User(pieces) => messages.push(user(pieces)),
            Entry::Assistant(said) => assistant(said, &mut messages),
        }
    }
    let format = |schema| json!({"type": "json_schema", "json_schema": {"name": "output", "schema": schema}});
    let mut body = json!({
        "model": name,
        "stream": true,
        "stream_options": {"include_usage": true},
        "response_format": request.output_schema.map(format),
        "temperature": prepared.temperature(),
        "reasoning_effort": prepared.thinking().map(|level| level.name()),
        "prompt_cache_key": official.then_some(request.cache_key),
    });
    // OpenAI's newer models refuse the older name, and many other servers know only that one.
    body[if official { "max_completion_tokens" } else { "max_tokens" }] = request.max_tokens.into();
    body["tools"] = request.tools.iter().map(|tool| function(tool)).collect();
    body["messages"] = messages.into();
    Wire { path: "/chat/completions".into(), headers: Vec::new(), body }
}

pub(super) fn function(tool: &ToolSpec) -> Value {
    Value::from_iter([("type", "function".into()), ("function", definition(tool, "parameters"))])
}

fn user(pieces: &[Piece<'_>]) -> Value {
    let part = |piece: &Piece<'_>| match piece {
        Piece::Text(text) => json!({"type": "text", "text": text}),
        Piece::Media(media) => {
            let audio = |format| json!({"type": "input_audio", "input_audio": {"data": media.data, "format": format}});
            match &*media.mime_type {
                _ if history::is_image(media) => {
                    json!({"type": "image_url", "image_url": {"url": history::data_url(media)}})
                }
                "audio/wav" | "audio/x-wav" => audio("wav"),
                "audio/mpeg" | "audio/mp3" => audio("mp3"),
                "application/pdf" => {
                    json!({"type": "file", "file": {"filename": "file.pdf", "file_data": history::data_url(media)}})
                }
                _ => json!({"type": "text", "text": history::omitted(media)}),
            }
        }
    };
    match pieces {
        [Piece::Text(text)] => json!({"role": "user", "content": text}),
        pieces => json!({"role": "user", "content": pieces.iter().map(part).collect::<Value>()}),
    }
}

fn assistant(said: &[Said<'_>], messages: &mut Vec<Value>) {
    let calls = Said::exchanges(said).map(|call| {
        let function = json!({"name": call.name, "arguments": to_json(&call.arguments)});
        let mut call = json!({"id": call.id, "type": "function", "function": function, "extra_content": call.seal});
        drop_unset(&mut call);
        call
    });
    let calls: Vec<_> = calls.collect();
    let mut message = json!({"role": "assistant"});
    message["content"] = Said::text(said).into();
    if !calls.is_empty() {
        // Servers that stream reasoning under this name want it back while the calls that it led to are in play.
        let thoughts = Said::thoughts(said);
        if !thoughts.is_empty() && said.iter().any(|said| matches!(said, Said::Thought(it) if it.seal.is_some())) {
            message["reasoning_content"] = thoughts.into();
        }
        message["tool_calls"] = calls.into();
    }
    messages.push(message);
    let results =
        Said::exchanges(said).map(|call| json!({"role": "tool", "tool_call_id": call.id, "content": call.result}));
    messages.extend(results);
    // A tool's message can hold only text.
    let media = Said::result_media(said);
    if !media.is_empty() {
        messages.push(user(&media));
    }
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    /// Text, or from Mistral, a list of parts.
    #[serde(default)]
    content: Value,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    /// Where Gemini's imitation puts its signature.
    extra_content: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// Text, or from some servers, the whole object.
    arguments: Option<Value>,
}

#[derive(Default)]
pub(super) struct Stream {
    calls: Vec<OpenCall>,
    wants_reasoning_back: bool,
}

struct OpenCall {
    index: Option<u64>,
    id: String,
    place: usize,
}

impl Decoder for Stream {
    fn feed(&mut self, data: &str, reply: &mut Reply) -> Result<(), ModelError> {
        if data == "[DONE]" {
            reply.finish.get_or_insert(Finish::Complete);
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_str(data)?;
        if chunk.error.is_some() {
            return Err(ModelError::reported(None, data, None));
        }
        if let Some(usage) = chunk.usage {
            reply.usage = Some(Usage {
                input: count_at(&usage, "/prompt_tokens"),
                output: count_at(&usage, "/completion_tokens"),
                cache_read: count_at(&usage, "/prompt_tokens_details/cached_tokens"),
                cache_write: count_at(&usage, "/prompt_tokens_details/cache_write_tokens"),
                cost: usage["cost"].as_f64(),
            });
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(delta) = choice.delta {
            self.wants_reasoning_back |= delta.reasoning_content.is_some();
            reply.thought(&delta.reasoning_content.or(delta.reasoning).unwrap_or_default());
            reply.text(delta.content.as_str().unwrap_or_default());
            for part in items(&delta.content) {
                items(&part["thinking"]).iter().for_each(|thought| reply.thought(text_at(thought, "text")));
                reply.text(text_at(part, "text"));
            }
            reply.text(&delta.refusal.unwrap_or_default());
            delta.tool_calls.into_iter().flatten().for_each(|call| self.extend_call(call, reply));
        }
        match choice.finish_reason.as_deref() {
            None | Some("") => {}
            Some("length" | "model_length") => reply.finish = Some(Finish::Truncated),
            Some("content_filter") => reply.finish = Some(Finish::Refused),
            Some(reason @ ("error" | "aborted" | "insufficient_system_resource")) => {
                return Err(ModelError::cut_short(reason));
            }
            Some(_) => reply.finish = Some(Finish::Complete),
        }
        if reply.finish.is_some() && self.wants_reasoning_back {
            for part in &mut reply.message.parts {
                if let Part::Thought(thought) = part {
                    thought.seal = Some(Box::new("reasoning_content".into()));
                }
            }
        }
        Ok(())
    }
}

impl Stream {
    /// Servers number calls carelessly: all 0, or not at all. A new id always means a new call, and so does a name
    /// that comes when the arguments before it are complete.
    fn extend_call(&mut self, delta: CallDelta, reply: &mut Reply) {
        let (id, function) = (delta.id.unwrap_or_default(), delta.function.unwrap_or_default());
        let name = function.name.unwrap_or_default();
        let arguments = match function.arguments {
            Some(Value::String(text)) => text,
            Some(Value::Null) | None => String::new(),
            Some(whole) => whole.to_string(),
        };
        let same_index = |open: &OpenCall| delta.index.is_none() || open.index == delta.index;
        let found = self.calls.iter().rfind(|open| same_index(open) && (id.is_empty() || open.id == id));
        let is_whole = |call: &ToolCall| serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
        match found.and_then(|open| reply.call_at(open.place)) {
            Some(call) if name.is_empty() || !is_whole(call) || (!id.is_empty() && arguments.is_empty()) => {
                if call.name.is_empty() {
                    call.name = name;
                }
                call.arguments += &arguments;
                call.seal = call.seal.take().or(delta.extra_content);
            }
            _ => {
                let place = reply.call(ToolCall { id: id.clone(), name, arguments, seal: delta.extra_content });
                self.calls.push(OpenCall { index: delta.index, id, place });
            }
        }
    }
}
