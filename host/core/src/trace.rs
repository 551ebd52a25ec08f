//! What the spans of all parts share. They are named and labelled by OpenTelemetry's conventions for GenAI, and
//! cost next to nothing unless a `tracing` subscriber wants them.

use tracing::{Level, Span};

use crate::{FailureKind, Fault};

/// The target of every span.
pub const SPANS: &str = "gen_ai";
/// Enabling this target adds prompts, replies, arguments and results to the spans.
pub const CONTENT: &str = "gen_ai::content";

/// The target of the line that is logged for each turn.
pub const TURNS: &str = "turns";

/// Opens a span with a name and fields, and room for [`failed`] to mark it.
#[macro_export]
macro_rules! span {
    ($kind:literal, $name:expr, $($fields:tt)*) => {
        tracing::info_span!(
            target: $crate::trace::SPANS,
            $kind,
            otel.name = $name,
            otel.status_code = tracing::field::Empty,
            "error.type" = tracing::field::Empty,
            $($fields)*
        )
    };
}

/// Records a field that holds users' text, if the operator has asked for those.
pub fn content(span: &Span, field: &str, value: impl FnOnce() -> String) {
    if !span.is_disabled() && tracing::enabled!(target: CONTENT, Level::TRACE) {
        span.record(field, value());
    }
}

/// Marks a span as failed, by the kind alone: a message may quote a prompt or a file.
pub fn failed(span: &Span, kind: &str) {
    span.record("otel.status_code", "error").record("error.type", kind);
}

/// As [`failed`], if the result is a failure. Stopping for the user is none.
pub fn outcome<T>(span: &Span, result: &Result<T, Fault>) {
    match result {
        Ok(_) | Err(Fault::Cancelled | Fault::Interrupted) => {}
        Err(Fault::Failure(failure)) if failure.kind == FailureKind::Denied => failed(span, "denied"),
        Err(Fault::Failure(_)) => failed(span, "failed"),
        Err(Fault::Exhausted(_)) => failed(span, "exhausted"),
        Err(_) => failed(span, "fatal"),
    }
}
