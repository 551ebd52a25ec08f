//! The spans of tool calls and model requests.

use std::sync::Arc;

use acpkit_core::message::{Message, Part, Role, Usage};
use acpkit_core::{Secrets, span, to_json, trace};
use acpkit_models::{Model, Request};
use serde_json::{Value, json};
use tracing::Span;
use tracing::field::Empty;

use crate::Call;

pub(crate) fn tool(call: &Call, secrets: &Secrets) -> Span {
    // Each request that a model call makes has a span of its own, and guidance is the host's own business.
    if call.answering.is_none() && matches!(&*call.name, "model" | "guidance") {
        return Span::none();
    }
    let span = span!(
        "tool",
        format!("execute_tool {}", call.name),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = call.name,
        gen_ai.tool.call.id = call.answering.as_ref().map(|it| &*it.call),
        gen_ai.tool.call.arguments = Empty,
        gen_ai.tool.call.result = Empty,
    );
    trace::content(&span, "gen_ai.tool.call.arguments", || secrets.scrub(&to_json(&call.arguments)).into());
    span
}

pub(crate) fn request(model: &Model, request: &Request<'_>, secrets: &Secrets) -> Span {
    let (provider, name) = model.id.split_once(':').unwrap_or_default();
    let span = span!(
        "model",
        format!("chat {name}"),
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = match provider {
            "openai-chat" | "codex" => "openai",
            "google" => "gcp.gemini",
            other => other,
        },
        gen_ai.request.model = name,
        gen_ai.request.temperature = request.temperature,
        gen_ai.request.max_tokens = request.max_tokens.map(i64::from),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.system_instructions = Empty,
        gen_ai.input.messages = Empty,
        gen_ai.output.messages = Empty,
    );
    let system = || json!([{"type": "text", "content": secrets.scrub(request.system)}]).to_string();
    trace::content(&span, "gen_ai.system_instructions", system);
    trace::content(&span, "gen_ai.input.messages", || messages(request.messages, secrets));
    span
}

pub(crate) fn replied(span: &Span, reply: &Arc<Message>, usage: Usage, secrets: &Secrets) {
    span.record("gen_ai.usage.input_tokens", usage.input as i64)
        .record("gen_ai.usage.output_tokens", usage.output as i64)
        .record("gen_ai.usage.cache_read.input_tokens", usage.cache_read as i64)
        .record("gen_ai.usage.cache_creation.input_tokens", usage.cache_write as i64);
    trace::content(span, "gen_ai.output.messages", || messages(std::slice::from_ref(reply), secrets));
}

/// In the conventions' schema, less attachments.
fn messages(messages: &[Arc<Message>], secrets: &Secrets) -> String {
    let part = |message: &Message, part: &Part| match part {
        Part::Call(call) => {
            let arguments = serde_json::from_str::<Value>(&call.arguments).unwrap_or_else(|_| json!(call.arguments));
            Some(json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments}))
        }
        Part::Thought(thought) => Some(json!({"type": "reasoning", "content": thought.text})),
        _ if message.role == Role::Tool => {
            Some(json!({"type": "tool_call_response", "id": message.answers, "response": part.text()?}))
        }
        _ => Some(json!({"type": "text", "content": part.text()?})),
    };
    let messages = messages.iter().map(|message| {
        json!({"role": message.role, "parts": message.parts.iter().filter_map(|it| part(message, it)).collect::<Value>()})
    });
    secrets.scrub(&messages.collect::<Value>().to_string()).into()
}
