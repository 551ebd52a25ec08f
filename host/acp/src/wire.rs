//! Between our types and the protocol's JSON.

use std::path::PathBuf;

use acpkit_core::card::{Card, CardContent};
use acpkit_core::manifest::{Choice, Command, ConfigOption, OptionValue};
use acpkit_core::message::{Media, Part, Resource};
use acpkit_core::plan::Plan;
use acpkit_core::text;
use acpkit_core::text::printable;
use acpkit_session::{MODE_OPTION, MODEL_OPTION, McpServer, SessionError, Setup, Summary, THINKING_OPTION, Transport};
use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use agent_client_protocol::{Error, ErrorCode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::markdown::defuse;

pub(crate) fn error(code: ErrorCode, message: impl Into<String>) -> Error {
    Error::new(code, message)
}

pub(crate) fn invalid(message: impl std::fmt::Display) -> Error {
    error(ErrorCode::INVALID_PARAMS, text::clip(&message.to_string(), 1000))
}

pub(crate) fn session_error(failure: SessionError) -> Error {
    let code = match failure {
        SessionError::NotFound(_) => ErrorCode::RESOURCE_NOT_FOUND,
        SessionError::Invalid(_) => ErrorCode::INVALID_PARAMS,
        SessionError::Busy(_) => ErrorCode::INVALID_REQUEST,
        SessionError::Unauthenticated(_) => ErrorCode::AUTH_REQUIRED,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    error(code, defuse(&failure.to_string()))
}

/// Toad shows only `data.details` of a prompt's error, so without it a missing key would look like a broken install.
pub(crate) fn turn_error(failure: SessionError) -> Error {
    let error = session_error(failure);
    let data = json!({"details": error.message});
    error.data(data)
}

/// What `session/new`, `load`, `resume` and `fork` share. The crate's own types would silently drop a malformed
/// directory or server, and know only one spelling of an ACP server's id.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetupParams {
    cwd: PathBuf,
    additional_directories: Option<Vec<PathBuf>>,
    mcp_servers: Option<Vec<ServerParams>>,
}

#[derive(Deserialize)]
struct ServerParams {
    name: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    url: Option<String>,
    env: Option<Vec<Pair>>,
    headers: Option<Vec<Pair>>,
    #[serde(alias = "serverId")]
    id: Option<String>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

impl TryFrom<SetupParams> for Setup {
    type Error = Error;

    fn try_from(params: SetupParams) -> Result<Self, Error> {
        let pairs =
            |pairs: Option<Vec<Pair>>| pairs.into_iter().flatten().map(|pair| (pair.name, pair.value)).collect();
        let servers = params.mcp_servers.into_iter().flatten().map(|server| {
            let transport = match (server.kind.as_deref(), server.command, server.url, server.id) {
                (None | Some("stdio"), Some(command), ..) => {
                    Transport::Stdio { command, args: server.args.unwrap_or_default(), env: pairs(server.env) }
                }
                (Some("http"), _, Some(url), _) => Transport::Http { url, headers: pairs(server.headers) },
                (Some("sse"), _, Some(url), _) => Transport::Sse { url, headers: pairs(server.headers) },
                (Some("acp"), .., Some(id)) => Transport::Acp { id },
                _ => {
                    return Err(invalid(format!(
                        "the MCP server {} has no transport that we know",
                        text::code(&server.name)
                    )));
                }
            };
            Ok(McpServer::new(server.name, transport))
        });
        let additional_directories = params.additional_directories.unwrap_or_default();
        Ok(Setup { cwd: params.cwd, additional_directories, mcp_servers: servers.collect::<Result<_, _>>()? })
    }
}

pub(crate) fn part(block: ContentBlock) -> Result<Part, Error> {
    let media = |mime_type, data| Part::Media(Media { mime_type, data });
    Ok(match block {
        ContentBlock::Text(block) => Part::Text(block.text),
        ContentBlock::Image(image) => media(image.mime_type, image.data),
        ContentBlock::Audio(audio) => media(audio.mime_type, audio.data),
        ContentBlock::ResourceLink(link) => {
            Part::Resource(Resource { uri: link.uri, name: Some(link.name), text: None })
        }
        ContentBlock::Resource(embedded) => match embedded.resource {
            EmbeddedResourceResource::TextResourceContents(it) => {
                Part::Resource(Resource { uri: it.uri, name: None, text: Some(it.text) })
            }
            EmbeddedResourceResource::BlobResourceContents(it) => {
                media(it.mime_type.unwrap_or_else(|| "application/octet-stream".into()), it.blob)
            }
            _ => return Err(invalid("the prompt has a resource of a kind that we do not know")),
        },
        _ => return Err(invalid("the prompt has a block of a kind that we do not know")),
    })
}

/// A part of an earlier prompt, as the client sent it.
pub(crate) fn block(part: &Part) -> Option<Value> {
    Some(match part {
        // An imported session's prompts may be anyone's.
        Part::Text(text) => json!({"type": "text", "text": defuse(text)}),
        Part::Media(media) => media_block(media),
        Part::Resource(Resource { uri, name: Some(name), .. }) => {
            json!({"type": "resource_link", "uri": uri, "name": name})
        }
        Part::Resource(Resource { uri, text, .. }) => {
            json!({"type": "resource", "resource": {"uri": uri, "text": text.as_deref().unwrap_or_default()}})
        }
        Part::Thought(_) | Part::Call(_) => return None,
    })
}

/// An attachment as a content block, which has the same form in MCP.
pub fn media_block(Media { mime_type, data }: &Media) -> Value {
    match mime_type.split('/').next() {
        Some(kind @ ("image" | "audio")) => json!({"type": kind, "mimeType": mime_type, "data": data}),
        _ => json!({"type": "resource", "resource": {"uri": "attachment:", "mimeType": mime_type, "blob": data}}),
    }
}

pub(crate) fn content(content: &[CardContent]) -> Vec<Value> {
    let shown = |text: &str| text.split("\r\n").map(printable).collect::<Vec<_>>().join("\r\n");
    let items = content.iter().map(|item| match item {
        CardContent::Markdown(text) => json!({"type": "content", "content": {"type": "text", "text": defuse(text)}}),
        // Toad draws a diff only if `oldText` is there, even as null.
        CardContent::Diff(diff) => {
            let (path, old, new) = (diff.path.to_string_lossy(), diff.old.as_deref().map(shown), shown(&diff.new));
            json!({"type": "diff", "path": printable(&path), "oldText": old, "newText": new})
        }
    });
    items.collect()
}

/// The fields that a tool call and a request for permission share.
pub(crate) fn card(card: &Card) -> Value {
    let locations = card.locations.iter().map(|location| {
        let mut location = json!({"path": printable(&location.path.to_string_lossy()), "line": location.line});
        acpkit_core::drop_nulls(&mut location);
        location
    });
    let mut fields =
        json!({"toolCallId": card.id, "title": defuse(&card.title), "kind": card.kind, "status": card.status});
    (fields["locations"], fields["content"]) = (locations.collect(), content(&card.content).into());
    fields
}

pub(crate) fn plan_entries(plan: Option<&Plan>) -> Value {
    let entries = plan.iter().flat_map(|plan| &plan.entries);
    entries
        .map(|entry| json!({"content": defuse(&entry.content), "status": entry.status, "priority": entry.priority}))
        .collect()
}

fn labelled(key: &str, Choice { id, name, description }: &Choice) -> Value {
    let mut labelled = json!({key: id, "name": defuse(name), "description": description.as_deref().map(defuse)});
    acpkit_core::drop_nulls(&mut labelled);
    labelled
}

/// Clients that lack switches get a selector of `true` and `false`.
pub(crate) fn options(options: &[ConfigOption], has_toggles: bool) -> Value {
    let options = options.iter().map(|option| {
        let mut wire = labelled("id", &option.label);
        let (current, choices) = match &option.value {
            OptionValue::Select(current) => {
                (json!(current), Some(option.choices.iter().map(|it| labelled("value", it)).collect()))
            }
            OptionValue::Toggle(on) if has_toggles => (json!(on), None),
            OptionValue::Toggle(on) => (
                json!(on.to_string()),
                Some(json!([{"value": "true", "name": "On"}, {"value": "false", "name": "Off"}])),
            ),
        };
        (wire["type"], wire["currentValue"]) = (if choices.is_some() { "select" } else { "boolean" }.into(), current);
        wire["options"] = choices.into();
        wire["category"] = match &*option.label.id {
            MODE_OPTION => "mode".into(),
            MODEL_OPTION => "model".into(),
            THINKING_OPTION => "thought_level".into(),
            _ => Value::Null,
        };
        acpkit_core::drop_nulls(&mut wire);
        wire
    });
    options.collect()
}

pub(crate) fn mode(options: &[ConfigOption]) -> Option<&ConfigOption> {
    options.iter().find(|option| option.label.id == MODE_OPTION)
}

/// The reply to a request that opens a session. Some clients read only `modes`, and some only `configOptions`.
pub(crate) fn opened(all: &[ConfigOption], has_toggles: bool) -> Value {
    let modes = mode(all).map(|mode| {
        json!({"currentModeId": mode.value, "availableModes": mode.choices.iter().map(|it| labelled("id", it)).collect::<Value>()})
    });
    let mut reply = json!({"modes": modes, "configOptions": options(all, has_toggles)});
    acpkit_core::drop_nulls(&mut reply);
    reply
}

pub(crate) fn commands(commands: &[Command]) -> Value {
    let commands = commands.iter().map(|Command { name, description, hint }| {
        let mut command = json!({"name": name, "description": defuse(description), "input": hint.as_ref().map(|it| json!({"hint": it}))});
        acpkit_core::drop_nulls(&mut command);
        command
    });
    json!({"sessionUpdate": "available_commands_update", "availableCommands": commands.collect::<Value>()})
}

pub(crate) fn session_info(session: &Summary) -> Value {
    let updated = jiff::Timestamp::from_millisecond(session.updated as i64).ok().map(|time| time.to_string());
    json!({
        "sessionId": session.id,
        "cwd": session.cwd,
        "additionalDirectories": session.additional_directories,
        "title": session.title.as_deref().map(defuse),
        "updatedAt": updated,
    })
}
