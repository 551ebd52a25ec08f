//! Connecting to a server, over each of the three transports.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use acpkit_core::{Secrets, mend_surrogates, net, text, to_json};
use futures::{SinkExt, StreamExt, TryStreamExt, future};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceError, ServiceExt};
use sse_stream::SseByteStream;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdout};
use tokio_util::io::StreamReader;

use super::{Listener, Transport};
use crate::ChildEnvironment;
use crate::process::ProcessTree;

const MAX_MESSAGE: usize = 64 << 20;
/// Attempts to resume a broken stream. rmcp's default is no limit, and a call to a dead server would never end.
const RESUMPTIONS: usize = 3;

/// Dropping it ends the server's processes.
pub(super) struct Connection {
    pub service: RunningService<RoleClient, Listener>,
    _processes: Option<ProcessTree>,
}

type Error = Box<dyn std::error::Error + Send + Sync>;

pub(super) async fn connect(
    transport: &Transport,
    listener: Listener,
    environment: &ChildEnvironment,
    cwd: &Path,
) -> Result<Connection, Error> {
    let mut processes = None;
    let service = match transport {
        Transport::Stdio { command: program, args, env } => {
            let mut command = environment.command(program);
            command
                .args(args)
                .envs(env.iter().cloned())
                .current_dir(cwd)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped());
            let tree = ProcessTree::spawn(command)
                .map_err(|error| format!("cannot start {}: {error}", text::code(program)))?;
            let tree = processes.insert(tree);
            let (stdout, stdin) =
                tree.child.stdout().take().zip(tree.child.stdin().take()).ok_or("its pipes are missing")?;
            let last_words = tokio::spawn(log_errors(
                tree.child.stderr().take().ok_or("its pipes are missing")?,
                environment.secrets.clone(),
            ));
            let pipes = AsyncRwTransport::new_client(mended(stdout), stdin).with_max_line_length(MAX_MESSAGE);
            match listener.serve(pipes).await {
                Ok(service) => service,
                Err(error) => {
                    let said = tokio::time::timeout(Duration::from_secs(1), last_words).await.ok().and_then(Result::ok);
                    return Err(said
                        .filter(|said| !said.is_empty())
                        .map_or(error.into(), |said| format!("it ended, saying: {said}").into()));
                }
            }
        }
        Transport::Http { url, headers } => {
            let mut backoff = ExponentialBackoff::default();
            backoff.max_times = Some(RESUMPTIONS);
            let mut config = StreamableHttpClientTransportConfig::with_uri(&**url)
                .max_sse_event_size(MAX_MESSAGE)
                .max_json_response_size(MAX_MESSAGE);
            config.retry_config = Arc::new(backoff);
            listener.serve(StreamableHttpClientTransport::with_client(client(url, headers)?, config)).await.map_err(
                |error| match error {
                    ClientInitializeError::TransportError { error, .. } => cause(error),
                    other => other.into(),
                },
            )?
        }
        Transport::Sse { url, headers } => over_sse(client(url, headers)?, url.parse()?, listener).await?,
        Transport::Acp { .. } => return Err("servers on the ACP transport are not supported".into()),
    };
    Ok(Connection { service, _processes: processes })
}

/// A server's output as valid Unicode. rmcp skips a line that is not, and its call would never end.
fn mended(stdout: ChildStdout) -> impl AsyncRead + Send + Unpin {
    let lines = futures::stream::unfold(BufReader::new(stdout), |mut stdout| async move {
        let mut line = Vec::new();
        let Ok(1..) = (&mut stdout).take(MAX_MESSAGE as u64).read_until(b'\n', &mut line).await else { return None };
        let mut line = String::from_utf8_lossy(&line).into_owned().into_bytes();
        mend_surrogates(&mut line);
        Some((Ok::<_, io::Error>(io::Cursor::new(line)), stdout))
    });
    StreamReader::new(lines.fuse().boxed())
}

/// Copies a server's stderr to our log, and returns the last of it.
async fn log_errors(stderr: ChildStderr, secrets: Secrets) -> String {
    const KEPT: usize = 400;
    let (mut stderr, mut line, mut tail) = (BufReader::new(stderr), Vec::new(), String::new());
    while let Ok(1..) = (&mut stderr).take(64 << 10).read_until(b'\n', &mut line).await {
        let said = text::one_line(&secrets.scrub(&String::from_utf8_lossy(&line)), 2000);
        tracing::info!("MCP server: {said}");
        tail.extend([&said, " "]);
        tail.drain(..tail.floor_char_boundary(tail.len().saturating_sub(KEPT)));
        line.clear();
    }
    tail.trim().into()
}

/// Why a request failed.
pub(super) fn explain(error: ServiceError) -> String {
    match error {
        ServiceError::TransportSend(error) => text::causes(&*cause(error)),
        other => other.to_string(),
    }
}

/// rmcp's own message names its types and the URL, which may hold a key, and leaves out the cause.
fn cause(error: DynamicTransportError) -> Error {
    match error.error.downcast::<StreamableHttpError<reqwest::Error>>().map(|error| *error) {
        Ok(StreamableHttpError::Client(cause)) => cause.without_url().into(),
        Ok(other) => other.into(),
        Err(other) => other,
    }
}

fn client(url: &str, headers: &[(String, String)]) -> Result<reqwest::Client, Error> {
    let mut defaults = HeaderMap::new();
    for (name, value) in headers {
        defaults.try_append(reqwest::header::HeaderName::try_from(name)?, value.try_into()?)?;
    }
    Ok(net::client(!url.starts_with("http:")).default_headers(defaults).build()?)
}

/// The transport that Streamable HTTP replaced, and that rmcp no longer has: replies come on one long stream,
/// whose first event says where to post.
async fn over_sse(
    client: reqwest::Client,
    url: url::Url,
    listener: Listener,
) -> Result<RunningService<RoleClient, Listener>, Error> {
    let response = client.get(url.clone()).header(ACCEPT, "text/event-stream").send().await;
    let response = response.and_then(reqwest::Response::error_for_status).map_err(reqwest::Error::without_url)?;
    let mut events = SseByteStream::new(response.bytes_stream()).boxed();
    let endpoint = loop {
        match events.try_next().await?.ok_or("it closed the stream without naming an endpoint")? {
            event if event.event.as_deref() == Some("endpoint") => break url.join(&event.data.unwrap_or_default())?,
            _ => {}
        }
    };
    if endpoint.origin() != url.origin() {
        return Err("it named an endpoint on another host".into());
    }
    let post = move |(), message: ClientJsonRpcMessage| {
        let request = client.post(endpoint.clone()).header(CONTENT_TYPE, "application/json").body(to_json(&message));
        async { request.send().await.and_then(reqwest::Response::error_for_status).map(drop) }
    };
    let outgoing =
        Box::pin(futures::sink::unfold((), post).sink_map_err(|error| io::Error::other(error.without_url())));
    let incoming = events.take_while(|event| future::ready(event.is_ok())).filter_map(|event| {
        future::ready(event.ok().and_then(|event| serde_json::from_str::<ServerJsonRpcMessage>(&event.data?).ok()))
    });
    Ok(listener.serve((outgoing, incoming)).await?)
}
