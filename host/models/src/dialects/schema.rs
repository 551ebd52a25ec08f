//! Tools' schemas, as providers take them. One that they refuse would fail every request that offers its tool.
//! The host still checks arguments against the original.

use acpkit_core::tool::ToolSpec;
use serde_json::{Map, Value, json};

use super::{items, text_at};

/// Anthropic and OpenAI refuse these at the top of a schema.
const RULES: [&str; 5] = ["allOf", "anyOf", "oneOf", "enum", "not"];
/// References could otherwise make a small schema take quadratic time.
const MAX_BRANCHES: usize = 64;

/// A tool's name and description, with its schema under `key`. This moves the schema, which `json!` would copy.
pub(super) fn definition(tool: &ToolSpec, key: &str) -> Value {
    let (name, description) = (tool.name.as_str().into(), tool.description.as_str().into());
    Value::from_iter([("name", name), ("description", description), (key, parameters(tool))])
}

/// A rule at the top moves to the description, and its branches' properties join the schema's own.
fn parameters(tool: &ToolSpec) -> Value {
    let source = tool.schema.source();
    let Value::Object(mut schema) = source.clone() else { return source.clone() };
    let rules: Map<_, _> = RULES.iter().filter_map(|rule| schema.shift_remove_entry(*rule)).collect();
    if !rules.is_empty() {
        let mut properties = Map::new();
        for branch in rules.values().flat_map(items).take(MAX_BRANCHES) {
            let target = text_at(branch, "$ref").strip_prefix('#').and_then(|pointer| source.pointer(pointer));
            for (name, property) in properties_of(target.unwrap_or(branch)) {
                let is_disputed = properties.get(name).is_some_and(|earlier| earlier != property);
                properties.insert(name.clone(), if is_disputed { json!({}) } else { property.clone() });
            }
        }
        properties.extend(properties_of(source).map(|(name, property)| (name.clone(), property.clone())));
        let description =
            format!("{} The arguments must fit: {}", text_at(source, "description"), Value::Object(rules));
        schema.insert("description".into(), description.trim_start().into());
        schema.insert("properties".into(), properties.into());
    }
    let mut schema = Value::Object(schema);
    add_items(&mut schema);
    schema
}

fn properties_of(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// OpenAI refuses an array that says nothing of its items.
fn add_items(schema: &mut Value) {
    let is_array = schema["type"] == "array" || items(&schema["type"]).iter().any(|kind| kind == "array");
    match schema {
        Value::Object(members) => {
            members.values_mut().for_each(add_items);
            if is_array {
                members.entry("items").or_insert(json!({}));
            }
        }
        Value::Array(schemas) => schemas.iter_mut().for_each(add_items),
        _ => {}
    }
}
