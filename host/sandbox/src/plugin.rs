//! From bytes to a component that is compiled, linked and described.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use acpkit_core::manifest::Manifest;
use acpkit_core::{Digest, Fault, Limits, text};
use wasmparser::Payload;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Config, Engine};

use crate::bindings::{Agent, factory, manifest, nodes, tools};
use crate::instance::GuestState;
use crate::ticker::Ticker;
use crate::{Allowance, Instance, assets, cache};

const PACKAGE: &str = "acpkit:agent/";
const WIT_VERSION: &str = "0.1";
/// Stack for the host's own code, beyond what a guest may use.
const HOST_STACK: usize = 4 << 20;

/// Why some bytes cannot be run. Each message reads on from the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    #[error("is not WebAssembly; build an agent with `acpkit build`")]
    NotWasm,
    #[error("is a core module, not a component; build it with `acpkit build`, which makes the component")]
    CoreModule,
    #[error("is truncated or damaged ({0}); build or download it again")]
    Damaged(String),
    #[error("is a component, but not an acpkit one: it does not export `{PACKAGE}manifest`; build it on an acpkit SDK")]
    Foreign,
    #[error(
        "was built for version {0} of acpkit's WIT, and this acpkit speaks {WIT_VERSION}; rebuild it, or use a matching acpkit"
    )]
    Version(String),
    #[error("does not fit acpkit's WIT ({0}); rebuild it against this acpkit's `wit/`")]
    Mismatch(String),
    #[error("has assets that cannot be unpacked {0}")]
    Assets(String),
    #[error("cannot be started: {0}")]
    Fault(#[from] Fault),
}

/// One engine, for every component in a process.
pub struct Sandbox {
    engine: Engine,
    cache: PathBuf,
    limits: Arc<Limits>,
    ticker: Arc<Ticker>,
}

/// A component, ready to be instantiated.
pub struct Plugin {
    pub digest: Digest,
    pub manifest: Manifest,
    /// The folder behind `/assets`.
    pub assets: Option<PathBuf>,
    pub(crate) linked: Linked,
}

pub(crate) struct Linked {
    pub pre: InstancePre<GuestState>,
    pub ticker: Arc<Ticker>,
    pub manifest: manifest::GuestIndices,
    pub tools: tools::GuestIndices,
    /// None in a tool provider.
    pub agent: Option<(factory::GuestIndices, nodes::GuestIndices)>,
}

impl Sandbox {
    /// Compiled components and their assets are kept under `cache`.
    pub fn new(cache: PathBuf, limits: Arc<Limits>) -> Result<Self, Fault> {
        let mut config = Config::new();
        let stack = limits.stack_kib.saturating_mul(1024);
        config.epoch_interruption(true).max_wasm_stack(stack).async_stack_size(stack.saturating_add(HOST_STACK));
        // So that a replay on another processor computes the same, but for the bits of a NaN.
        config.relaxed_simd_deterministic(true).native_unwind_info(cfg!(windows));
        let engine = Engine::new(&config).map_err(|error| Fault::Fatal(format!("cannot start Wasmtime: {error:#}")))?;
        Ok(Self { ticker: Ticker::start(engine.clone()).into(), engine, cache, limits })
    }

    /// Refuses a component of this size, before anyone reads it.
    pub fn check_size(&self, bytes: u64) -> Result<(), LoadError> {
        let most = self.limits.component_mib;
        if bytes > most.saturating_mul(1 << 20) { Err(Fault::limit("component_mib", most).into()) } else { Ok(()) }
    }

    /// Compiles a component unless the cache has it, reads its manifest and unpacks its assets.
    pub async fn load(&self, bytes: &[u8]) -> Result<Arc<Plugin>, LoadError> {
        self.check_size(bytes.len() as u64)?;
        match bytes {
            _ if wasmparser::Parser::is_component(bytes) => {}
            _ if wasmparser::Parser::is_core_wasm(bytes) => return Err(LoadError::CoreModule),
            [0, b'a', b's', b'm', ..] => return Err(LoadError::Damaged("its header is not one that we know".into())),
            _ => return Err(LoadError::NotWasm),
        }
        let digest = Digest::of(bytes);
        let linked = self.link(&self.compile(bytes, digest).await?)?;
        let manifest = Instance::start(&linked, &Allowance::brief(&self.limits)).await?.describe().await?;
        let assets = assets::unpack(bytes, digest, &self.cache).map_err(|error| {
            LoadError::Assets(format!("in {}: {}", self.cache.display(), text::with_remedy(&error)))
        })?;
        Ok(Arc::new(Plugin { digest, manifest, assets, linked }))
    }

    async fn compile(&self, bytes: &[u8], digest: Digest) -> Result<Component, LoadError> {
        let entry = cache::Entry::new(&self.engine, &self.cache, digest);
        if let Some(component) = entry.load() {
            return Ok(component);
        }
        // Compiling cannot be stopped. On a thread of its own, it at least holds up nobody's exit.
        let ((reply, compiled), bytes) = (tokio::sync::oneshot::channel(), bytes.to_vec());
        std::thread::spawn(move || reply.send(entry.fill(&bytes)).is_ok());
        let patience = Duration::try_from_secs_f64(self.limits.compile_seconds).unwrap_or(Duration::MAX);
        match tokio::time::timeout(patience, compiled).await {
            Ok(Ok(compiled)) => {
                compiled.map_err(|error| LoadError::Damaged(text::one_line(&error.root_cause().to_string(), 300)))
            }
            Ok(Err(_)) => Err(LoadError::Damaged("the compiler gave up on it".into())),
            Err(_) => Err(Fault::limit("compile_seconds", self.limits.compile_seconds).into()),
        }
    }

    fn link(&self, component: &Component) -> Result<Linked, LoadError> {
        let shape = component.component_type();
        let exported = |interface: &str| {
            let mut exports = shape.exports(&self.engine);
            exports.find_map(|(name, _)| name.strip_prefix(PACKAGE)?.strip_prefix(interface)?.strip_prefix('@'))
        };
        let version = exported("manifest").ok_or(LoadError::Foreign)?;
        if version.rsplit_once('.').is_none_or(|(series, _)| series != WIT_VERSION) {
            return Err(LoadError::Version(text::one_line(version, 40)));
        }
        let link = || {
            let mut linker = Linker::new(&self.engine);
            Agent::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
            // Defining WASI is a good part of a start, and small guests do without it.
            if shape.imports(&self.engine).any(|(name, _)| name.starts_with("wasi:")) {
                wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
            }
            let pre = linker.instantiate_pre(component)?;
            let agent = match exported("factory") {
                Some(_) => Some((factory::GuestIndices::new(&pre)?, nodes::GuestIndices::new(&pre)?)),
                None => None,
            };
            let (manifest, tools) = (manifest::GuestIndices::new(&pre)?, tools::GuestIndices::new(&pre)?);
            wasmtime::error::Ok(Linked { pre, ticker: self.ticker.clone(), manifest, tools, agent })
        };
        link().map_err(|error| LoadError::Mismatch(text::one_line(&format!("{error:#}"), 500)))
    }
}

impl Plugin {
    /// Starts an instance with fresh memory, which counts against `allowance` until it is dropped.
    pub async fn instantiate(&self, allowance: &Arc<Allowance>) -> Result<Instance, Fault> {
        Instance::start(&self.linked, allowance).await
    }
}

/// The names that a valid component imports and exports.
pub fn interfaces(component: &[u8]) -> (Vec<String>, Vec<String>) {
    let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in wasmparser::Parser::new(0).parse_all(component).flatten() {
        match payload {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                imports.extend(section.into_iter().flatten().map(|import| import.name.name.to_owned()));
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                exports.extend(section.into_iter().flatten().map(|export| export.name.name.to_owned()));
            }
            _ => {}
        }
    }
    (imports, exports)
}
