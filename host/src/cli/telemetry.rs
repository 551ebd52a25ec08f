//! Logs on stderr, and OpenTelemetry spans if the usual variables ask for them.

use std::io::{self, IsTerminal};
use std::time::Duration;

use acpkit_host::Error;
use acpkit_host::core::trace::{CONTENT, SPANS, TURNS};
use acpkit_host::core::{net, text};
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider as _;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, fmt};

use crate::{Result, note};

/// How long a collector may hold up the exit.
const LAST_EXPORT: Duration = Duration::from_secs(3);
/// At their lower levels these log whole messages, and headers with tokens.
const TALKATIVE: [&str; 6] =
    ["agent_client_protocol", "rmcp", "tungstenite", "tokio_postgres", "oci_client", "opentelemetry"];

/// Exports the last spans when dropped.
pub(crate) struct Exporting(Option<SdkTracerProvider>);

impl Drop for Exporting {
    fn drop(&mut self) {
        self.0.iter().for_each(|provider| _ = provider.shutdown_with_timeout(LAST_EXPORT));
    }
}

pub(crate) fn start(is_server: bool) -> Result<Exporting> {
    let provider = wants_spans().then(provider).transpose()?;
    let spans = provider.as_ref().map(|provider| {
        let content = if is_on("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") {
            LevelFilter::TRACE
        } else {
            LevelFilter::OFF
        };
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("acpkit"));
        let layer = layer.with_location(false).with_threads(false).with_tracked_inactivity(false).with_target(false);
        layer.with_filter(Targets::new().with_target(SPANS, LevelFilter::INFO).with_target(CONTENT, content)).boxed()
    });
    tracing_subscriber::registry().with(Vec::from_iter([logs(is_server)?].into_iter().chain(spans))).init();
    Ok(Exporting(provider))
}

fn logs(is_server: bool) -> Result<Box<dyn Layer<Registry> + Send + Sync>> {
    let usual = || {
        let targets = ["acpkit", "guest", "opentelemetry"].into_iter().chain(is_server.then_some(TURNS));
        Targets::from_iter(targets.map(|target| (target, LevelFilter::INFO)))
    };
    let filter = variable("ACPKIT_LOG").map_or_else(|| Ok(usual()), |levels| levels.parse());
    let filter =
        filter.map_err(|error| Error::Usage(format!("ACPKIT_LOG takes levels such as `warn,guest=off`: {error}")))?;
    let quiet = TALKATIVE.map(|target| (target, filter.would_enable(target, &Level::ERROR).then_some(Level::ERROR)));
    let filter = filter.with_targets(quiet).with_target(SPANS, LevelFilter::OFF);
    let lines = fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let usual = if is_server && !io::stderr().is_terminal() { "json" } else { "text" };
    let lines = match variable("ACPKIT_LOG_FORMAT").as_deref().unwrap_or(usual) {
        "json" => lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
        "text" if is_server => lines.boxed(),
        "text" => lines.without_time().boxed(),
        _ => return Err(Error::Usage("ACPKIT_LOG_FORMAT takes `text` or `json`".into())),
    };
    Ok(lines.with_filter(filter).boxed())
}

fn wants_spans() -> bool {
    let has_endpoint = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        .into_iter()
        .any(|name| variable(name).is_some());
    !is_on("OTEL_SDK_DISABLED")
        && variable("OTEL_TRACES_EXPORTER").map_or(has_endpoint, |it| it.split(',').any(|it| it.trim() == "otlp"))
}

fn provider() -> Result<SdkTracerProvider> {
    let protocol = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"].into_iter().find_map(variable);
    // Only a warning, since the variables may be meant for other programs too.
    if let Some(other) = protocol.filter(|protocol| protocol != "http/protobuf") {
        note(format_args!("warning: spans go as http/protobuf, not {other}; the usual port for that is 4318"));
    }
    net::prepare_tls();
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build().map_err(|error| {
        Error::Usage(format!("cannot export spans: {}; check the OTEL_* variables", text::causes(&error)))
    })?;
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if variable("OTEL_SERVICE_NAME").is_none()
        && variable("OTEL_RESOURCE_ATTRIBUTES").is_none_or(|it| !it.contains("service.name"))
    {
        resource = resource.with_service_name("acpkit");
    }
    Ok(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
