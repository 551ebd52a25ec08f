use std::time::Duration;

use acpkit_core::{Failure, FailureKind, text};
use serde_json::Value;

/// A provider that asks for a longer wait is out of quota, not busy.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// Why one attempt at a request failed.
#[derive(Debug)]
pub struct ModelError {
    pub kind: ModelErrorKind,
    pub message: String,
}

/// Tells a caller whether to try again, and what to change first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelErrorKind {
    /// The key is missing or was refused.
    Key,
    /// The request does not fit the model's window.
    Overflow,
    /// The model cannot take one of the request's images, recordings or documents.
    Attachment,
    /// A signature in the history no longer holds.
    Seal,
    /// Worth another try, after this long if the provider said.
    Transient(Option<Duration>),
    Other,
}

impl ModelError {
    pub(crate) fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn other(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Other, message)
    }

    pub(crate) fn cut_short(why: impl std::fmt::Display) -> Self {
        Self::new(ModelErrorKind::Transient(None), format!("the reply was cut short: {why}"))
    }

    /// An error that a provider reported, with an HTTP status or in the middle of a stream.
    pub(crate) fn reported(status: Option<u16>, body: &str, wait: Option<Duration>) -> Self {
        const OVERFLOW: [&str; 10] = [
            "context length",
            "context limit",
            "maximum prompt length",
            "reduce the length",
            "context_length",
            "context window",
            "context size",
            "prompt is too long",
            "request_too_large",
            "exceeds the maximum number of tokens",
        ];
        const SPENT: [&str; 4] = ["insufficient_quota", "usage_limit_reached", "credit balance", "perday"];
        const ATTACHMENT: [&str; 4] = ["image", "audio", "multimodal", "pdf"];
        const SEAL: [&str; 3] = ["signature", "encrypted_content", "encrypted content"];
        const BUSY: [&str; 5] = ["\"api_error\"", "overloaded", "rate_limit", "server_error", "unavailable"];
        let (lower, json) = (body.to_lowercase(), serde_json::from_str::<Value>(body).unwrap_or_default());
        // Within a stream the status, and from Google the wait, are in the body.
        let status =
            status.or_else(|| json["error"]["code"].as_u64()?.try_into().ok().filter(|code| (400..600).contains(code)));
        let mut details = json["error"]["details"].as_array().into_iter().flatten();
        let delay = details.find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok());
        let wait = wait.or_else(|| Duration::try_from_secs_f64(delay?).ok()).or_else(|| wait_in_words(&lower));
        let mentions = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
        let kind = match status {
            Some(401) => ModelErrorKind::Key,
            Some(400) if mentions(&["api_key_invalid"]) => ModelErrorKind::Key,
            Some(413) => ModelErrorKind::Overflow,
            _ if status != Some(429) && mentions(&OVERFLOW) => ModelErrorKind::Overflow,
            Some(400 | 415 | 422 | 500) if mentions(&ATTACHMENT) => ModelErrorKind::Attachment,
            Some(400 | 422) if mentions(&SEAL) => ModelErrorKind::Seal,
            _ if mentions(&SPENT) || wait.is_some_and(|wait| wait > MAX_WAIT) => ModelErrorKind::Other,
            Some(408 | 429 | 500 | 502..=504 | 520..=524 | 529) => ModelErrorKind::Transient(wait),
            None if mentions(&BUSY) => ModelErrorKind::Transient(wait),
            _ => ModelErrorKind::Other,
        };

        let places = ["/error/message", "/response/error/message", "/error", "/message", "/detail"];
        let explanation = places.iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or(body);
        let mut message = text::one_line(explanation, 1000);
        if let Some(status) = status {
            message = format!("HTTP {status}: {message}");
        }
        if let Some(wait) = wait.filter(|wait| *wait > MAX_WAIT) {
            message += &format!(" (it asks for a wait of {} minutes)", wait.as_secs().div_ceil(60));
        }
        Self { kind, message }
    }
}

/// Within a stream, OpenAI says how long to wait only as in "try again in 11.054s."
fn wait_in_words(message: &str) -> Option<Duration> {
    let (_, rest) = message.split_once("try again in ")?;
    let word = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').next()?;
    Duration::try_from(word.trim_end_matches('.').parse::<jiff::SignedDuration>().ok()?).ok()
}

impl From<serde_json::Error> for ModelError {
    fn from(error: serde_json::Error) -> Self {
        Self::other(format!("the reply is not in this provider's format: {error}"))
    }
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        let kind = if error.kind == ModelErrorKind::Key { FailureKind::Unauthenticated } else { FailureKind::Failed };
        let remedy = if matches!(error.kind, ModelErrorKind::Transient(_)) { "; `/continue` tries again" } else { "" };
        Failure::new(kind, error.message + remedy)
    }
}
