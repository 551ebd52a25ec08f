use std::sync::Arc;

use acpkit_core::message::Message;
use acpkit_core::tool::ToolSpec;
use serde_json::Value;

/// All that a provider is sent: inline content and function tools, and nothing for it to fetch or run.
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Arc<Message>],
    pub tools: &'a [Arc<ToolSpec>],
    pub output_schema: Option<&'a Value>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    /// None leaves it to the provider.
    pub thinking: Option<Thinking>,
    /// The same for requests that share a prefix, so that they reach the same cache.
    pub cache_key: &'a str,
}

/// How much a model reasons before it answers. Each dialect puts it in its provider's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thinking {
    Low,
    Medium,
    High,
}

impl Thinking {
    /// From least to most.
    pub const ALL: [Thinking; 3] = [Thinking::Low, Thinking::Medium, Thinking::High];

    /// As the session's option spells it.
    pub fn name(self) -> &'static str {
        match self {
            Thinking::Low => "low",
            Thinking::Medium => "medium",
            Thinking::High => "high",
        }
    }

    /// For models that take a number of tokens instead of a level.
    pub(crate) fn budget(self) -> u64 {
        match self {
            Thinking::Low => 2_048,
            Thinking::Medium => 8_192,
            Thinking::High => 24_576,
        }
    }
}
