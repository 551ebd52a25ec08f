//! Questions that an agent puts to the user.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Failure, Schema, text};

/// Asked with a form, or as text that the user's next prompt answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    pub expects: Expects,
}

/// The shape of an answer: a boolean for `Confirmation`, an object for `Form`, and otherwise a string.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expects {
    Text,
    Confirmation,
    OneOf(Vec<String>),
    /// One of these, or any other text.
    Suggested(Vec<String>),
    /// A JSON Schema of flat properties.
    Form(Value),
}

impl Expects {
    /// The schema of a form that collects the answer.
    pub fn form(&self) -> Value {
        let answer = match self {
            Expects::Text => json!({"type": "string", "title": "Answer"}),
            Expects::Confirmation => json!({"type": "boolean", "title": "Yes"}),
            Expects::OneOf(choices) | Expects::Suggested(choices) => {
                json!({"type": "string", "title": "Answer", "enum": choices})
            }
            Expects::Form(schema) => return schema.clone(),
        };
        json!({"type": "object", "properties": {"answer": answer}, "required": ["answer"]})
    }

    /// The answer in a filled form.
    pub fn read_form(&self, mut filled: Value) -> Result<Value, Failure> {
        Schema::new(self.form()).check(&filled).map_err(|failure| failure.within("the answer does not fit"))?;
        Ok(if matches!(self, Expects::Form(_)) { filled } else { filled["answer"].take() })
    }

    /// The answer in a typed reply, if it holds one.
    pub fn read_text(&self, reply: &str) -> Option<Value> {
        let reply = reply.trim();
        match self {
            Expects::Text => Some(reply.into()),
            Expects::Suggested(choices) => {
                Expects::OneOf(choices.clone()).read_text(reply).or_else(|| Some(reply.into()))
            }
            Expects::Confirmation => match reply.trim_end_matches(['.', '!']).to_lowercase().as_str() {
                "y" | "yes" | "true" | "ok" => Some(true.into()),
                "n" | "no" | "false" => Some(false.into()),
                _ => None,
            },
            Expects::OneOf(choices) => {
                let exact = choices.iter().find(|choice| *choice == reply);
                let loose = || choices.iter().find(|choice| choice.to_lowercase() == reply.to_lowercase());
                exact.or_else(loose).map(|choice| choice.as_str().into())
            }
            Expects::Form(_) => self.read_form(serde_json::from_str(reply).ok()?).ok(),
        }
    }
}

impl Question {
    /// Choices and fields cannot be mended for display, since the answer must be one of them.
    pub fn check(&self) -> Result<(), Failure> {
        let labels = crate::to_json(&self.expects).to_lowercase();
        let is_plain = ["![", "<im", r"\u00", r"\r"].iter().all(|sign| !labels.contains(sign))
            && text::printable(&labels) == labels;
        is_plain
            .then_some(())
            .ok_or_else(|| Failure::invalid("a question's choices and fields cannot hold images or control characters"))
    }

    /// The question for a client with no forms, with how to answer it.
    pub fn markdown(&self) -> String {
        let how = match &self.expects {
            Expects::Text => return self.text.clone(),
            Expects::Confirmation => "Answer yes or no.".into(),
            Expects::OneOf(choices) => format!("Answer with one of {}.", text::names(choices)),
            Expects::Suggested(choices) => {
                format!("Answer with one of {}, or in your own words.", text::names(choices))
            }
            Expects::Form(schema) => format!("Answer with JSON that fits:\n{}", text::fenced(&schema.to_string())),
        };
        format!("{}\n\n{how}", self.text)
    }
}
