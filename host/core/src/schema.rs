use std::sync::OnceLock;

use jsonschema::{PatternOptions, Validator};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::{Failure, text, to_json};

/// How many subschemas a schema may have once its references are expanded. Validation visits each at most
/// once for a value, so this keeps a guest's schema from costing the host exponential time.
const MAX_EXPANDED: usize = 100_000;

/// A JSON Schema, compiled when first used.
#[derive(Debug, Deserialize)]
#[serde(from = "Value")]
pub struct Schema {
    source: Value,
    validator: OnceLock<Result<Validator, String>>,
    bytes: OnceLock<usize>,
}

impl Schema {
    /// Accepts any JSON. A schema that is not usable fails in [`check`](Self::check).
    pub fn new(source: Value) -> Self {
        Self { source, validator: OnceLock::new(), bytes: OnceLock::new() }
    }

    /// The schema as it was given, with no reference expanded.
    pub fn source(&self) -> &Value {
        &self.source
    }

    /// Its length as JSON.
    pub fn bytes(&self) -> usize {
        *self.bytes.get_or_init(|| to_json(&self.source).len())
    }

    /// Says where `value` departs from the schema.
    pub fn check(&self, value: &Value) -> Result<(), Failure> {
        let validator = self.validator.get_or_init(|| self.compile());
        let validator =
            validator.as_ref().map_err(|why| Failure::failed(format!("the schema is not usable: {why}")))?;
        validator.validate(value).map_err(|error| {
            let problem = text::clip(&error.to_string(), 500).into_owned();
            match error.instance_path().as_str() {
                "" => Failure::invalid(problem),
                path => Failure::invalid(problem).within(path.trim_start_matches('/')),
            }
        })
    }

    fn compile(&self) -> Result<Validator, String> {
        self.expand(&self.source, &mut Vec::new(), &mut { MAX_EXPANDED })?;
        // This engine matches in linear time.
        let options = jsonschema::options().with_pattern_options(PatternOptions::regex());
        options.build(&self.source).map_err(|error| error.to_string())
    }

    fn expand<'a>(&'a self, value: &'a Value, open: &mut Vec<&'a str>, left: &mut usize) -> Result<(), String> {
        *left = left.checked_sub(1).ok_or("it expands to too many subschemas")?;
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.expand(item, open, left)),
            Value::Object(members) => members.iter().try_for_each(|(key, member)| match (key.as_str(), member) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(target)) if !open.contains(&&**target) => {
                    let found = target.strip_prefix('#').and_then(|pointer| self.source.pointer(pointer));
                    let found = found.ok_or_else(|| format!("`{target}` does not point into the schema"))?;
                    if open.len() == 32 {
                        return Err("its references nest too deeply".into());
                    }
                    open.push(target);
                    self.expand(found, open, left)?;
                    open.pop();
                    Ok(())
                }
                _ => self.expand(member, open, left),
            }),
            _ => Ok(()),
        }
    }
}

impl From<Value> for Schema {
    fn from(source: Value) -> Self {
        Self::new(source)
    }
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.source.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mismatch_names_its_place() {
        let schema = Schema::new(json!({"properties": {"days": {"type": "integer"}}}));
        assert_eq!(schema.check(&json!({"days": 3})), Ok(()));
        assert_eq!(schema.check(&json!({"days": "3"})).unwrap_err().message, r#"days: "3" is not of type "integer""#);
    }

    #[test]
    fn recursive_schemas_work() {
        let schema = Schema::new(json!({"type": "object", "properties": {"child": {"$ref": "#"}}}));
        assert!(schema.check(&json!({"child": {"child": {}}})).is_ok());
        assert!(schema.check(&json!({"child": {"child": 1}})).is_err());
    }

    #[test]
    fn a_schema_that_doubles_at_each_level_is_refused() {
        let mut schema = json!({"$ref": "#/$defs/0", "$defs": {"30": {}}});
        for level in 0..30 {
            let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
            schema["$defs"][level.to_string()] = json!({"allOf": [next, next]});
        }
        assert!(Schema::new(schema).check(&json!({})).unwrap_err().message.contains("too many subschemas"));
    }
}
