//! One request to one model, over HTTP.

use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use acpkit_core::{net, text, to_json};
use futures::{StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Response, StatusCode};
use serde_json::json;
use sse_stream::SseByteStream;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use crate::codex::CodexLogin;
use crate::dialects::{self, Wire};
use crate::{Dialect, Facts, ModelError, ModelErrorKind, Reply, Request, script};

/// Far more than any model writes, framing included.
const MAX_STREAM: usize = 256 << 20;
const MAX_DOCUMENT: usize = 1 << 20;
/// How long a finished reply may keep us waiting for its usage and the end of its stream.
const TRAILER: Duration = Duration::from_secs(2);

/// A model with the way to reach it: an endpoint and its key, or a script.
pub struct Model {
    /// `provider:name`.
    pub id: String,
    pub facts: Arc<Facts>,
    pub(crate) name: String,
    pub(crate) backend: Backend,
}

pub(crate) enum Backend {
    Endpoint(Endpoint),
    Script(PathBuf),
}

pub(crate) struct Endpoint {
    pub dialect: Dialect,
    pub url: String,
    /// What the user would change to mend the address, and the key.
    pub url_source: String,
    pub key_remedy: String,
    pub official: bool,
    pub key: Key,
    pub client: reqwest::Client,
}

pub(crate) enum Key {
    None,
    Fixed(String),
    Codex(CodexLogin),
}

impl Model {
    /// Makes one attempt. What arrived before an error, or before this future is dropped, is in `reply`.
    pub async fn stream(&self, request: &Request<'_>, reply: &mut Reply) -> Result<(), ModelError> {
        let streamed = match &self.backend {
            Backend::Script(path) => script::play(path, request, reply),
            Backend::Endpoint(endpoint) => {
                let encode = || endpoint.dialect.encode(request, &self.id, &self.name, &self.facts, endpoint.official);
                match endpoint.stream(encode(), reply).await {
                    // OpenAI gives these only to organisations that it has verified.
                    Err(error) if error.message.contains("generate reasoning summaries") => {
                        self.facts.refuses_summaries.store(true, Relaxed);
                        endpoint.stream(encode(), reply).await
                    }
                    streamed => streamed,
                }
            }
        };
        streamed.map_err(|error| ModelError { message: format!("{}: {}", self.id, error.message), ..error })
    }
}

impl Backend {
    /// Adds what only the server knows.
    pub(crate) async fn complete_facts(&self, name: &str, facts: &mut Facts) -> Result<(), ModelError> {
        match self {
            Backend::Endpoint(endpoint) if endpoint.dialect == Dialect::Ollama => {
                let wire = Wire { path: "/api/show".into(), headers: Vec::new(), body: json!({"model": name}) };
                let shown = serde_json::from_str(&document(endpoint.post(wire).await?).await).unwrap_or_default();
                dialects::complete_ollama_facts(&shown, facts);
            }
            // A subscription has no price for each token.
            Backend::Endpoint(endpoint) if endpoint.dialect == Dialect::Codex => facts.input_price = None,
            _ => {}
        }
        Ok(())
    }
}

impl Endpoint {
    async fn stream(&self, wire: Wire, reply: &mut Reply) -> Result<(), ModelError> {
        let (response, mut left) = (self.post(wire).await?, MAX_STREAM);
        // A wrong address often answers with a page. Some servers mislabel their streams, so an event clears this.
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let mut no_stream = kind.filter(|kind| kind.contains("/html") || kind.contains("/json")).map(|kind| {
            ModelError::other(format!(
                "it sent {}, not a stream of events; check {}",
                text::code(kind),
                self.url_source
            ))
        });
        let bytes = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(text::causes(&error.without_url())))?;
            left = left.checked_sub(chunk.len()).ok_or_else(|| io::Error::other("it passed 256 MiB"))?;
            Ok::<_, io::Error>(chunk)
        });
        let mut events = pin!(if self.dialect == Dialect::Ollama {
            FramedRead::new(StreamReader::new(bytes), LinesCodec::new()).map_err(ModelError::cut_short).left_stream()
        } else {
            let data = SseByteStream::new(bytes).map_ok(|event| event.data.unwrap_or_default());
            data.map_err(ModelError::cut_short).right_stream()
        });
        let mut decoder = self.dialect.decoder();
        loop {
            // Reading to the end lets the connection be used again.
            let event = match reply.finish {
                None => match events.next().await {
                    Some(event) => event?,
                    None => return Err(no_stream.unwrap_or_else(|| ModelError::cut_short("the stream ended"))),
                },
                Some(_) => match tokio::time::timeout(TRAILER, events.next()).await {
                    Ok(Some(Ok(event))) => event,
                    _ => return Ok(()),
                },
            };
            if !event.trim().is_empty() {
                no_stream = None;
                decoder.feed(event.trim(), reply)?;
                reply.ready().await;
            }
        }
    }

    /// Returns only a successful response.
    async fn post(&self, wire: Wire) -> Result<Response, ModelError> {
        let request = self.client.post(format!("{}{}", self.url, wire.path)).header(CONTENT_TYPE, "application/json");
        let request = wire.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let request = request.body(to_json(&wire.body));
        drop(wire);
        let response = match &self.key {
            Key::None => self.send(request, None).await?,
            Key::Fixed(key) => self.send(request, Some(key)).await?,
            Key::Codex(login) => {
                let mut refused = None;
                loop {
                    let grant = login.grant(&self.client, refused.as_deref()).await?;
                    let attempt = request.try_clone().ok_or_else(|| ModelError::other("the address is not valid"))?;
                    let attempt = attempt.header("chatgpt-account-id", &grant.account);
                    let response = self.send(attempt, Some(&grant.token)).await?;
                    if response.status() != StatusCode::UNAUTHORIZED || refused.replace(grant.token).is_some() {
                        break response;
                    }
                }
            }
        };
        if response.status().is_success() { Ok(response) } else { Err(self.refusal(response).await) }
    }

    async fn send(&self, mut request: reqwest::RequestBuilder, key: Option<&str>) -> Result<Response, ModelError> {
        if let Some(key) = key {
            let (name, prefix) = self.dialect.key_header();
            let unfit = format!("the key has a character that no key has: {}", self.key_remedy);
            let value = HeaderValue::try_from(format!("{prefix}{key}"));
            let mut value = value.map_err(|_| ModelError::new(ModelErrorKind::Key, unfit))?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        request.send().await.map_err(|error| {
            // A refused connection means a wrong address or a stopped server. Waiting mends neither.
            let lasting = error.is_connect() || error.is_builder();
            let kind = if lasting { ModelErrorKind::Other } else { ModelErrorKind::Transient(None) };
            let place = error.url().map(|url| url.origin().ascii_serialization());
            let (place, why) = (place.as_deref().unwrap_or("the provider"), text::causes(&error.without_url()));
            ModelError::new(kind, format!("cannot reach {place}: {why}; check {}", self.url_source))
        })
    }

    async fn refusal(&self, response: Response) -> ModelError {
        let (status, wait) = (response.status().as_u16(), retry_after(&response));
        let mut error = ModelError::reported(Some(status), &document(response).await, wait);
        match (error.kind, status) {
            (ModelErrorKind::Key, _) => {
                error.message = format!("the key was refused ({}): {}", error.message, self.key_remedy)
            }
            (_, 300..=399 | 404) => error.message += &format!("; check the model's name and {}", self.url_source),
            _ => {}
        }
        error
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let header = |name| response.headers().get(name)?.to_str().ok();
    let seconds = header("retry-after-ms").and_then(|ms| Some(ms.parse::<f64>().ok()? / 1000.0)).or_else(|| {
        let text = header("retry-after")?;
        let until_date = || {
            Some(
                jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?.as_second()
                    - jiff::Timestamp::now().as_second(),
            )
        };
        text.parse().ok().or_else(|| Some(until_date()? as f64))
    });
    Duration::try_from_secs_f64(seconds?.max(0.0)).ok()
}

/// As much of a small body as arrives.
pub(crate) async fn document(response: Response) -> String {
    String::from_utf8_lossy(&net::start_of_body(response, MAX_DOCUMENT).await).into_owned()
}
