//! HTTP for guests. One effect is one request: a redirect comes back to the caller, and goes through the gate anew.
//!
//! Names are checked by the resolver that the connection itself uses, so no second lookup can give another answer.

mod address;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use acpkit_core::card::{Card, CardContent, CardKind};
use acpkit_core::effect::{Deferred, Effect, Nature, Need, Product};
use acpkit_core::event::Json;
use acpkit_core::http::{BoundSecret, HttpRequest, HttpResponse, names_host};
use acpkit_core::message::Media;
use acpkit_core::{Failure, Secrets, net, text};
use reqwest::Method;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::{Host, Url};

use self::address::is_public;

const MAX_URL: usize = 8 << 10;
const MAX_BODY: usize = 16 << 20;
const MAX_SHOWN_BODY: usize = 20_000;
const TIMEOUT: Duration = Duration::from_secs(120);
/// With these a request could reach another host than the one that was checked.
const RESERVED_HEADERS: [&str; 8] =
    ["host", "connection", "content-length", "transfer-encoding", "upgrade", "te", "expect", "proxy-authorization"];

/// Sends guests' requests for every session of a host, and keeps them from private addresses.
pub struct Http {
    /// Hosts that the operator lets guests reach even though they are not public.
    private_hosts: Vec<String>,
    secrets: Secrets,
    /// By whether they speak TLS, and whether they may reach private addresses.
    clients: [[OnceLock<Result<reqwest::Client, String>>; 2]; 2],
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not a public address; to allow it, add it to `private_hosts` in config.toml")]
struct NotPublic(String);

struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if !addresses.iter().all(|address| is_public(address.ip())) {
                return Err(NotPublic(text::code(name.as_str())).into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

impl Http {
    /// `private_hosts`, each `name` or `name:port`, may be reached even though they are not public.
    pub fn new(private_hosts: Vec<String>, secrets: Secrets) -> Arc<Self> {
        Arc::new(Self { private_hosts, secrets, clients: Default::default() })
    }

    /// `bound` holds the secrets that the caller declared and the user supplied. The product is an `HttpResponse`.
    pub fn prepare(
        self: &Arc<Self>,
        request: &HttpRequest,
        bound: &BTreeMap<String, BoundSecret>,
    ) -> Result<Box<dyn Effect>, Failure> {
        let url = parse_url(&request.url)?;
        let method = Method::from_bytes(request.method.to_ascii_uppercase().as_bytes()).ok();
        let method = method.filter(|method| ![Method::CONNECT, Method::TRACE].contains(method));
        let method = method.ok_or_else(|| {
            Failure::invalid(format!("{} is not a method that guests may use", text::code(&request.method)))
        })?;
        let (tls, default_port) = (url.scheme() == "https", url.port().is_none());
        let host =
            format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let among = |hosts: &[String]| hosts.iter().any(|named| names_host(named, &host, default_port));
        let private = among(&self.private_hosts);
        let public = match url.host() {
            Some(Host::Ipv4(address)) => is_public(address.into()),
            Some(Host::Ipv6(address)) => is_public(address.into()),
            Some(Host::Domain(_)) | None => true,
        };
        if !public && !private {
            return Err(Failure::denied(NotPublic(text::code(&host)).to_string()));
        }

        let mut headers = HeaderMap::new();
        request.headers.iter().try_for_each(|(name, value)| add_header(&mut headers, name, value))?;
        for header in &request.secret_headers {
            let name = text::code(&header.secret);
            let secret = bound.get(&header.secret).filter(|secret| among(&secret.hosts));
            let secret = secret.ok_or_else(|| {
                Failure::denied(format!("the user has not bound the secret {name} to {}", text::code(&host)))
            })?;
            if !tls && !private {
                return Err(Failure::denied(format!("the secret {name} is sent only over https")));
            }
            add_header(&mut headers, &header.name, &format!("{}{}", header.prefix, secret.value))?;
        }
        let body =
            request.body.as_ref().map(Media::bytes).transpose().map_err(|error| Failure::invalid(error.to_string()))?;
        if body.as_ref().is_some_and(|body| body.len() > MAX_BODY) {
            return Err(Failure::invalid("the request's body is over 16 MiB"));
        }
        let secrets: Vec<_> = request.secret_headers.iter().map(|header| header.secret.clone()).collect();
        let overrides = headers.keys().any(|name| name.as_str().contains("method"));
        let browsing =
            [Method::GET, Method::HEAD].contains(&method) && body.is_none() && secrets.is_empty() && !overrides;
        let http = self.clone();
        Ok(Deferred::boxed(vec![Need::Http { host, default_port, browsing, secrets }], Nature::Changes, async move {
            let mut request = http.client(tls, private)?.request(method, url).headers(headers);
            if let Some(body) = body {
                request = request.body(body);
            }
            let response = http.receive(request).await?;
            Ok(if response.status < 400 {
                Product::data(&response)
            } else {
                Product::Unsuccessful(Json::of(&response))
            })
        }))
    }

    fn client(&self, tls: bool, private: bool) -> Result<reqwest::Client, Failure> {
        let client = self.clients[usize::from(tls)][usize::from(private)].get_or_init(|| {
            // A proxy would resolve names out of our sight.
            let builder = net::client(tls).no_proxy().timeout(TIMEOUT);
            if private { builder } else { builder.dns_resolver(PublicOnly) }
                .build()
                .map_err(|error| text::causes(&error))
        });
        client.clone().map_err(|why| Failure::failed(format!("cannot set up HTTP: {why}")))
    }

    async fn receive(&self, request: reqwest::RequestBuilder) -> Result<HttpResponse, Failure> {
        let mut response = request.send().await.map_err(failure)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failure)? {
            body.extend(chunk);
            if body.len() > MAX_BODY {
                return Err(Failure::failed("the response is over 16 MiB"));
            }
        }
        self.secrets.mask(&mut body);
        let headers = response.headers().iter();
        Ok(HttpResponse {
            status: response.status().as_u16(),
            url: response.url().to_string(),
            headers: headers
                .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
                .collect(),
            body: Media::new("application/octet-stream", &body),
        })
    }
}

fn failure(error: reqwest::Error) -> Failure {
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    match causes.find_map(|cause| cause.downcast_ref::<NotPublic>()) {
        Some(refusal) => Failure::denied(refusal.to_string()),
        None => Failure::failed(text::causes(&error)),
    }
}

/// An `http` or `https` URL that says plainly where it leads.
pub fn parse_url(url: &str) -> Result<Url, Failure> {
    let invalid = |why: &dyn std::fmt::Display| {
        Failure::invalid(format!("cannot use the URL {}: {why}", text::code(&text::clip(url, 200))))
    };
    match Url::parse(url) {
        _ if url.len() > MAX_URL => Err(invalid(&"it is over 8 KiB")),
        Err(error) => Err(invalid(&error)),
        Ok(url) if !["http", "https"].contains(&url.scheme()) => Err(invalid(&"only http and https are allowed")),
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err(invalid(&"it holds a user name or password"))
        }
        Ok(url) => Ok(url),
    }
}

fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), Failure> {
    let refused =
        || Failure::invalid(format!("the header {} cannot be set to that", text::code(&text::clip(name, 100))));
    let name = HeaderName::try_from(name)
        .ok()
        .filter(|name| !RESERVED_HEADERS.contains(&name.as_str()))
        .ok_or_else(refused)?;
    headers.try_append(name, HeaderValue::try_from(value).map_err(|_| refused())?).map(drop).map_err(|_| refused())
}

/// Shows the whole URL as it will be requested, the headers, and the start of the body.
pub fn card(id: &str, request: &HttpRequest) -> Card {
    let url = Url::parse(&request.url).map_or_else(|_| request.url.clone(), String::from);
    let line =
        format!("{} {}", text::one_line(&request.method.to_ascii_uppercase(), 20), text::clip(&url, 3 * MAX_URL));
    let headers = request.headers.iter().map(|(name, value)| format!("\n{name}: {value}"));
    let secrets =
        request.secret_headers.iter().map(|it| format!("\n{}: {}<the secret {}>", it.name, it.prefix, it.secret));
    let body = request.body.iter().flat_map(Media::bytes).map(|body| format!("\n\n{}", String::from_utf8_lossy(&body)));
    let rest: String = headers.chain(secrets).chain(body).collect();
    let more = if rest.len() > MAX_SHOWN_BODY { format!(" ({} bytes in all)", rest.len()) } else { String::new() };
    let whole = text::fenced(&text::printable(&format!("{line}{}{more}", text::clip(&rest, MAX_SHOWN_BODY))));
    let title = Card::title(&text::code(&text::clip(&line, 180)));
    Card { id: id.into(), title, kind: CardKind::Fetch, content: vec![CardContent::Markdown(whole)], ..Card::default() }
}

/// The request that a response redirects to. Credentials do not follow to another origin.
pub fn redirect(request: HttpRequest, response: &HttpResponse) -> Option<HttpRequest> {
    let from = Url::parse(&response.url).ok()?;
    let to = from.join(response.header("location")?).ok()?;
    let mut next = match response.status {
        307 | 308 => request,
        301..=303 => HttpRequest { method: "GET".into(), body: None, ..request },
        _ => return None,
    };
    if to.origin() != from.origin() {
        next.secret_headers.clear();
        next.headers.retain(|(name, _)| !["authorization", "cookie"].contains(&&*name.to_ascii_lowercase()));
    }
    Some(HttpRequest { url: to.into(), ..next })
}
