//! One of a server's tools, as the gate sees it.

use std::sync::Arc;

use acpkit_core::card::DisplayHints;
use acpkit_core::effect::{Deferred, Effect, Nature, Need, Product};
use acpkit_core::manifest::Capability;
use acpkit_core::message::{Media, Part};
use acpkit_core::node::NodeContext;
use acpkit_core::tool::{Tool, ToolOutput, ToolSpec};
use acpkit_core::{Digest, Failure, text};
use rmcp::model::{CallToolRequestParams, CallToolResult};
use rmcp::{Peer, RoleClient};
use serde_json::{Value, json};

use super::transport::explain;

struct McpTool {
    spec: Arc<ToolSpec>,
    /// As the server knows it.
    name: String,
    peer: Peer<RoleClient>,
}

pub(super) fn wrap(server: &str, listed: rmcp::model::Tool, peer: Peer<RoleClient>) -> Arc<dyn Tool> {
    let mut schema = Value::Object((*listed.input_schema).clone());
    schema["type"] = "object".into();
    if schema["properties"].is_null() {
        schema["properties"] = json!({});
    }
    let description = listed.description.unwrap_or_default();
    let spec = ToolSpec::new(&qualified(server, &listed.name), &description, schema, DisplayHints::default());
    Arc::new(McpTool { spec, name: listed.name.into(), peer })
}

/// `server_tool`. A name that providers would refuse is mended, and gains a hash to keep it distinct.
fn qualified(server: &str, tool: &str) -> String {
    // Gemini takes no name that starts with these.
    let lead = if server.starts_with(|c: char| c.is_ascii_digit() || c == '-') { "_" } else { "" };
    let name = format!("{lead}{server}_{tool}");
    if text::is_identifier(&name, 64) {
        return name;
    }
    let mended: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(55).collect();
    format!("{mended}_{}", Digest::of(&name).short(8))
}

impl Tool for McpTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    fn capability(&self) -> Option<Capability> {
        Some(Capability::ExternalTools)
    }

    fn prepare(&self, arguments: &Value, _: Arc<dyn NodeContext>) -> Result<Box<dyn Effect>, Failure> {
        let call = CallToolRequestParams::new(self.name.clone())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let peer = self.peer.clone();
        Ok(Deferred::boxed(vec![Need::External(self.spec.name.clone())], Nature::Changes, async move {
            let result = peer
                .call_tool(call)
                .await
                .map_err(|error| Failure::failed(format!("the MCP server failed: {}", explain(error))))?;
            Ok(Product::Output(output(&result)))
        }))
    }
}

fn output(result: &CallToolResult) -> ToolOutput {
    let parts = result.content.iter().map(|block| json!(block)).map(|block| {
        let text = |place: &str| block.pointer(place).and_then(Value::as_str).map(str::to_owned);
        match (text("/text").or_else(|| text("/resource/text")), text("/data").zip(text("/mimeType"))) {
            (Some(text), _) => Part::Text(text),
            (None, Some((data, mime_type))) => Part::Media(Media { mime_type, data }),
            (None, None) => Part::Text(format!(
                "[Resource: {}]",
                text("/uri").or_else(|| text("/resource/uri")).unwrap_or_default()
            )),
        }
    });
    let mut parts: Vec<_> = parts.collect();
    if parts.is_empty() {
        parts.extend(result.structured_content.iter().map(|value| Part::Text(value.to_string())));
    }
    ToolOutput { parts, content: Vec::new(), failed: result.is_error == Some(true) }
}
