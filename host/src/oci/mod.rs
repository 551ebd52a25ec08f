//! Components in OCI registries, in the layout that other WebAssembly tools use.
//!
//! What has been pulled once runs from the cache, with no network. Only another pull moves a tag, so an agent never
//! changes under its user.

mod cache;
mod reference;

use std::path::Path;
use std::time::Duration;

use acpkit_core::manifest::Manifest;
use acpkit_core::{Digest, net, text};
use acpkit_sandbox::Sandbox;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, RegistryOperation};
use serde_json::json;

use self::cache::Cache;
pub(crate) use self::reference::{Reference, SCHEME, parse, repository, split_agent};
use crate::Error;

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
/// The name that goes with an identity token, by Azure's convention.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";
const PATIENCE: Duration = Duration::from_secs(60);
const PIECE: usize = 256 << 10;

/// Pushes and pulls, with the credentials that Docker has stored.
pub struct Registries<'a> {
    cache: Cache,
    sandbox: &'a Sandbox,
    max_mib: u64,
}

/// A component that has been pulled.
pub struct Pulled {
    /// The reference that will always mean these bytes.
    pub pinned: String,
    /// They match the registry's digest, and have been compiled.
    pub component: Vec<u8>,
}

impl<'a> Registries<'a> {
    pub(crate) fn new(cache: &Path, sandbox: &'a Sandbox, max_mib: u64) -> Self {
        Self { cache: Cache::under(cache), sandbox, max_mib }
    }

    pub(crate) async fn cached_or_pulled(&self, reference: &Reference) -> Result<Vec<u8>, Error> {
        match self.cache.get(reference) {
            Some(component) => Ok(component),
            None => Ok(self.fetch(reference).await?.component),
        }
    }

    /// Asks the registry what a reference means now, and keeps that. Warns if that requests more than it did.
    pub async fn pull(&self, reference: &str) -> Result<Pulled, Error> {
        let reference = parse(reference)?;
        let before = self.cache.get(&reference);
        let pulled = self.fetch(&reference).await?;
        if let Some(before) = before.filter(|before| *before != pulled.component)
            && let (Ok(old), Ok(new)) = (self.sandbox.load(&before).await, self.sandbox.load(&pulled.component).await)
        {
            let gained = new.manifest.capabilities.iter().filter(|it| !old.manifest.capabilities.contains(it));
            let gained: Vec<_> = gained.map(ToString::to_string).collect();
            if !gained.is_empty() {
                tracing::warn!(
                    "this version also requests {}; see `acpkit inspect {SCHEME}{reference}`",
                    text::names(&gained)
                );
            }
        }
        Ok(pulled)
    }

    async fn fetch(&self, reference: &Reference) -> Result<Pulled, Error> {
        let failed = |error| explain("pull", reference, error);
        let unusable = |why: String| Error::Usage(format!("{SCHEME}{reference} {why}"));
        let (client, credentials) = connect(reference, Some(PATIENCE))?;
        let (manifest, digest) = client.pull_manifest(reference, &credentials).await.map_err(failed)?;
        let layer = match &manifest {
            OciManifest::Image(image) if image.config.media_type == CONFIG_TYPE => image.layers.first(),
            _ => None,
        };
        let layer = layer.filter(|layer| layer.media_type == LAYER_TYPE);
        let layer =
            layer.ok_or_else(|| unusable("is not a WebAssembly component; publish one with `acpkit push`".into()))?;
        let hash = layer.digest.strip_prefix("sha256:").and_then(|hex| hex.parse::<Digest>().ok());
        let hash = hash.ok_or_else(|| unusable("has a digest that is not SHA-256".into()))?;
        let size = layer.size.unsigned_abs();
        if size > self.max_mib.saturating_mul(1 << 20) {
            return Err(unusable(format!(
                "is too large: {}",
                acpkit_core::Fault::limit("component_mib", self.max_mib)
            )));
        }
        let component = match self.cache.component(hash) {
            Some(component) => component,
            None => {
                // By digest alone: a layer's own list of addresses could send us anywhere.
                let mut pieces = client.pull_blob_stream(reference, &*layer.digest).await.map_err(failed)?;
                let (bar, mut component) = (progress(size), Vec::new());
                while let Some(piece) = pieces.try_next().await.map_err(|error| failed(error.into()))? {
                    bar.inc(piece.len() as u64);
                    component.extend(piece);
                    if component.len() as u64 > size {
                        break;
                    }
                }
                component
            }
        };
        if Digest::of(&component) != hash {
            return Err(Error::Failed(format!(
                "the registry sent other bytes than {SCHEME}{reference} has; try again"
            )));
        }
        // What cannot run must not replace what can. This also makes an editor's first start as quick as the rest.
        self.sandbox.load(&component).await.map_err(|error| unusable(error.to_string()))?;
        let pinned = reference.clone_with_digest(digest);
        self.cache.put([reference, &pinned], hash, &component)?;
        Ok(Pulled { pinned: format!("{SCHEME}{pinned}"), component })
    }

    /// Publishes a component that has this manifest, and returns the reference that will always mean it.
    pub async fn push(&self, reference: &str, component: Vec<u8>, described: &Manifest) -> Result<String, Error> {
        let reference = &parse(reference)?;
        if reference.digest().is_some() {
            return Err(Error::Usage("a push takes a tag, not a digest; it prints the digest".into()));
        }
        let failed = |error| explain("push", reference, error);
        let (imports, exports) = acpkit_sandbox::interfaces(&component);
        // Other tools save a layer under this name.
        let file = format!("{}.wasm", reference.repository().rsplit('/').next().unwrap_or_default());
        let title = [("org.opencontainers.image.title".to_owned(), file)];
        let layer = ImageLayer::new(component, LAYER_TYPE.into(), Some(title.into()));
        let digest = layer.sha256_digest();
        let config = json!({
            "created": jiff::Timestamp::now().to_string(),
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [digest],
            "component": {"exports": exports, "imports": imports},
        });
        let config = Config::new(config.to_string(), CONFIG_TYPE.into(), None);
        let labels = [("title", &described.name), ("version", &described.version)];
        let labels =
            labels.map(|(name, value)| (format!("org.opencontainers.image.{name}"), text::one_line(value, 200)));
        let mut manifest = OciImageManifest::build(std::slice::from_ref(&layer), &config, Some(labels.into()));
        manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());

        // Sending counts as waiting to read, so a timeout would end any slow upload.
        let (client, credentials) = connect(reference, None)?;
        client.auth(reference, &credentials, RegistryOperation::Push).await.map_err(failed)?;
        if !client.blob_exists(reference, &digest).await.map_err(failed)? {
            let size = layer.data.len() as u64;
            let bar = progress(size);
            let pieces: Vec<_> = layer.data.chunks(PIECE).map(|piece| layer.data.slice_ref(piece)).collect();
            let pieces = stream::iter(pieces).inspect(move |piece| bar.inc(piece.len() as u64)).map(Ok);
            client.push_blob_stream(reference, pieces, &digest, Some(size)).await.map_err(failed)?;
        }
        client.push_blob(reference, config.data, &manifest.config.digest).await.map_err(failed)?;
        let manifest = acpkit_core::to_json(&manifest);
        let pinned = reference.clone_with_digest(format!("sha256:{}", Digest::of(&manifest)));
        let kind = OCI_IMAGE_MEDIA_TYPE.parse().expect("it is a valid header");
        client.push_manifest_raw(reference, manifest, kind).await.map_err(failed)?;
        Ok(format!("{SCHEME}{pinned}"))
    }
}

fn connect(reference: &Reference, read_timeout: Option<Duration>) -> Result<(Client, RegistryAuth), Error> {
    let registry = reference.registry();
    let is_local = net::is_loopback(registry.rsplit_once(':').map_or(registry, |(host, _)| host));
    net::prepare_tls();
    let client = Client::try_from(ClientConfig {
        protocol: if is_local { ClientProtocol::Http } else { ClientProtocol::Https },
        user_agent: net::USER_AGENT,
        use_monolithic_push: true,
        connect_timeout: Some(PATIENCE / 3),
        read_timeout,
        ..ClientConfig::default()
    });
    Ok((client.map_err(|error| Error::Failed(text::causes(&error)))?, credentials(registry)))
}

fn credentials(registry: &str) -> RegistryAuth {
    use CredentialRetrievalError::{ConfigNotFound, ConfigReadError, HelperFailure, NoCredentialConfigured};
    // Docker keeps those of its own hub under an older name.
    match docker_credential::get_credential(if registry == "docker.io" {
        "https://index.docker.io/v1/"
    } else {
        registry
    }) {
        Ok(DockerCredential::UsernamePassword(name, password)) => RegistryAuth::Basic(name, password),
        Ok(DockerCredential::IdentityToken(token)) => RegistryAuth::Basic(TOKEN_USER.into(), token),
        // A missing file is reported as one that cannot be read.
        Err(ConfigNotFound | ConfigReadError | NoCredentialConfigured) => RegistryAuth::Anonymous,
        // What is public can still be pulled.
        Err(error) => {
            if !matches!(&error, HelperFailure { stdout, .. } if stdout.contains("credentials not found")) {
                tracing::warn!(
                    "Docker has no usable credentials for {registry}: {}",
                    text::one_line(&error.to_string(), 200)
                );
            }
            RegistryAuth::Anonymous
        }
    }
}

fn explain(action: &str, reference: &Reference, error: OciDistributionError) -> Error {
    use OciDistributionError::{AuthenticationFailure, RegistryError, RequestError, ServerError, UnauthorizedError};
    use OciErrorCode::{Denied, ManifestUnknown, NameUnknown, Unauthorized};
    let code =
        if let RegistryError { envelope, .. } = &error { envelope.errors.first().map(|it| &it.code) } else { None };
    let status = match &error {
        ServerError { code, .. } => Some(*code),
        RequestError(error) => error.status().map(|status| status.as_u16()),
        _ => None,
    };
    let why = match (&error, status, code) {
        (AuthenticationFailure(_) | UnauthorizedError { .. }, ..)
        | (_, Some(401 | 403), _)
        | (.., Some(Unauthorized | Denied)) => {
            format!("the registry refused; check the name, and run `docker login {}`", reference.registry())
        }
        (.., Some(ManifestUnknown | NameUnknown)) => {
            return Error::Usage(format!("there is no {SCHEME}{reference}; check the name, and the tag or digest"));
        }
        _ => text::one_line(&text::causes(&error), 500),
    };
    Error::Failed(format!("cannot {action} {SCHEME}{reference}: {why}"))
}

/// Drawn only if stderr is a terminal.
fn progress(bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}").expect("the template is valid");
    ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::Abandon)
}
