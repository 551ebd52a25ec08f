//! What users, models and tools say to each other.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::is_default;

/// Who a message is from. A `Tool` message holds the result of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    System,
    #[default]
    User,
    Assistant,
    Tool,
}

/// One entry of a conversation, in a form that belongs to no provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Empty only until the host assigns one to a guest's message.
    pub id: String,
    pub role: Role,
    pub parts: Vec<Part>,
    /// In a tool's message, the id of the call that it answers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answers: Option<String>,
    /// In a tool's message, whether the call failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
    /// The stream that carried it was cut short.
    #[serde(default, skip_serializing_if = "is_default")]
    pub incomplete: bool,
    /// The `provider:name` that wrote it. Only that model is given its seals back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// The size of the conversation up to here, as that model counted it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tokens: Option<u64>,
}

/// One piece of a message's content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    Thought(Thought),
    Media(Media),
    Call(ToolCall),
    Resource(Resource),
}

/// A provider's signature or encrypted state, which must go back to it unchanged. Guests never see one.
pub type Seal = Option<Box<Value>>;

/// A model's reasoning, or as much of it as its provider reveals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thought {
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub seal: Seal,
}

/// Bytes with their type: an image, a recording, a document or an HTTP body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Media {
    pub mime_type: String,
    /// Base64, as both ACP and providers carry it.
    pub data: String,
}

/// A request to run a tool. The result cites its id in [`Message::answers`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, so perhaps not valid JSON.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub seal: Seal,
}

/// A file or page that a prompt links to or embeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    pub uri: String,
    /// The link's name. None for an embedded resource.
    pub name: Option<String>,
    /// Its content, or why that could not be read.
    pub text: Option<String>,
}

impl Message {
    /// One that is complete, answers no call and names no model.
    pub fn new(id: impl Into<String>, role: Role, parts: Vec<Part>) -> Self {
        Self { id: id.into(), role, parts, ..Self::default() }
    }

    /// The tool calls among its parts, in order.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None })
    }

    /// All that reads as text, thoughts aside.
    pub fn text(&self) -> Cow<'_, str> {
        text_of(&self.parts)
    }

    /// Whether a guest could tell the two apart.
    pub fn looks_like(&self, other: &Message) -> bool {
        let alike = |pair: (&Part, &Part)| match pair {
            (Part::Thought(a), Part::Thought(b)) => a.text == b.text,
            (Part::Call(a), Part::Call(b)) => (&a.id, &a.name, &a.arguments) == (&b.id, &b.name, &b.arguments),
            (Part::Media(a), Part::Media(b)) => a == b,
            (a, b) => a.text().is_some_and(|text| Some(text) == b.text()),
        };
        (self.role, &self.answers, self.failed) == (other.role, &other.answers, other.failed)
            && self.parts.len() == other.parts.len()
            && self.parts.iter().zip(&other.parts).all(alike)
    }
}

/// The text of some parts, a line apart.
pub fn text_of(parts: &[Part]) -> Cow<'_, str> {
    let texts = parts.iter().filter_map(Part::text);
    texts.reduce(|all, next| (all.into_owned() + "\n" + &next).into()).unwrap_or_default()
}

impl Part {
    /// How text and resources read to a model or a guest.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Part::Text(text) => Some(text.into()),
            Part::Resource(Resource { uri, text: Some(text), .. }) => {
                Some(format!("Attached {uri}:\n{}", crate::text::fenced(text)).into())
            }
            Part::Resource(Resource { uri, text: None, .. }) => Some(format!("The user mentioned {uri}").into()),
            Part::Thought(_) | Part::Media(_) | Part::Call(_) => None,
        }
    }
}

impl Media {
    /// Providers refuse larger images.
    pub const MAX_BYTES: usize = 3_700_000;

    /// The type of an image or PDF, by its first bytes. A name can lie, and providers refuse what is mislabelled.
    pub fn type_of(start: &[u8]) -> Option<&'static str> {
        match start {
            [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
            [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
            [b'%', b'P', b'D', b'F', b'-', ..] => Some("application/pdf"),
            _ => None,
        }
    }

    /// A file's content as something that a model can be shown, or why it cannot.
    pub fn recognise(bytes: &[u8]) -> Result<Self, &'static str> {
        match Self::type_of(bytes) {
            None => Err("it is not a PNG, JPEG, GIF, WebP or PDF file"),
            Some(_) if bytes.len() > Self::MAX_BYTES => {
                Err("it is over 3.7 MB, which is more than a model can be shown")
            }
            Some(mime_type) => Ok(Self::new(mime_type, bytes)),
        }
    }

    /// Encodes the bytes. Unlike [`recognise`](Self::recognise), it checks neither type nor size.
    pub fn new(mime_type: impl Into<String>, bytes: &[u8]) -> Self {
        Self { mime_type: mime_type.into(), data: BASE64_STANDARD.encode(bytes) }
    }

    /// Decodes `data` anew at each call.
    pub fn bytes(&self) -> Result<Vec<u8>, base64::DecodeError> {
        BASE64_STANDARD.decode(&self.data)
    }
}

/// Tokens that model calls used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Cached ones included.
    pub input: u64,
    /// Thinking included.
    pub output: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
    /// US dollars, where the price is known.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<f64>,
}

impl Usage {
    /// Input and output together, which is what budgets count.
    pub fn tokens(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Usage) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.cost = [self.cost, other.cost].into_iter().flatten().reduce(|a, b| a + b);
    }
}
