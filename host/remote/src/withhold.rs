//! What a mirror keeps from a remote host: the editor's files, its terminal and its MCP servers.
//!
//! Not offering them is not enough, since the host could ask anyway. So only what is listed here reaches the editor.

use std::path::Path;

use serde_json::{Value, json};

/// The requests that a remote host may make of the editor.
pub(crate) const QUESTIONS: [&str; 2] = ["session/request_permission", "elicitation/create"];
/// The notifications that it may send as they are.
pub(crate) const NOTIFICATIONS: [&str; 2] = ["session/update", "elicitation/complete"];

/// Takes from the parameters of one of the editor's requests what only makes sense on its machine.
///
/// `folder` is where the server wants workspaces to be, and `chosen` is the user's own choice of one.
pub(crate) fn from_request(method: &str, params: &mut Value, folder: Option<&str>, chosen: Option<&str>) {
    let Value::Object(params) = params else { return };
    if let ("initialize", Some(Value::Object(capabilities))) = (method, params.get_mut("clientCapabilities")) {
        capabilities.retain(|name, _| !matches!(&**name, "fs" | "terminal" | "auth"));
        if let Some(Value::Object(meta)) = capabilities.get_mut("_meta") {
            meta.shift_remove("terminal-auth");
        }
    }
    if let Some(servers) = params.get_mut("mcpServers") {
        *servers = json!([]);
    }
    let is_there =
        |path: &Value| folder.is_none_or(|folder| Path::new(path.as_str().unwrap_or_default()).starts_with(folder));
    if let Some(Value::Array(directories)) = params.get_mut("additionalDirectories") {
        directories.retain(is_there);
    }
    let Some(cwd) = params.get_mut("cwd").filter(|cwd| cwd.is_string()) else { return };
    match (chosen, folder) {
        // The server's paths are not this machine's, so they are joined as text.
        (Some(chosen), Some(folder)) if !chosen.starts_with('/') && !Path::new(chosen).is_absolute() => {
            *cwd = format!("{}/{chosen}", folder.trim_end_matches('/')).into();
        }
        (Some(chosen), _) => *cwd = chosen.into(),
        (None, Some(folder)) if !is_there(cwd) => {
            tracing::info!("the agent works in {folder} on the server; --remote-cwd names another folder");
            *cwd = folder.into();
        }
        (None, _) => {}
    }
}

/// Takes from the reply to `initialize` what would have the editor run a command, or send its MCP servers.
pub(crate) fn from_greeting(result: &mut Value) {
    if let Some(Value::Array(methods)) = result.get_mut("authMethods") {
        methods.retain(|method| method["type"] != "terminal" && method["_meta"]["terminal-auth"].is_null());
    }
    if let Some(Value::Object(capabilities)) = result.get_mut("agentCapabilities") {
        capabilities.shift_remove("mcpCapabilities");
    }
}
