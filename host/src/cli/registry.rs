//! `acpkit push` and `pull`.

use std::path::{Path, PathBuf};

use acpkit_host::{Error, Options, Pulled};

use crate::{Result, in_memory, print};

pub(crate) async fn push(file: &Path, reference: &str) -> Result {
    let runtime = in_memory(Options::default())?;
    let component = runtime.read_component(file)?;
    let plugin = runtime.load_bytes(file, &component).await?;
    print(runtime.registries().push(reference, component, &plugin.manifest).await?)
}

pub(crate) async fn pull(reference: &str, output: Option<PathBuf>) -> Result {
    let runtime = in_memory(Options::default())?;
    let Pulled { pinned, component } = runtime.registries().pull(reference).await?;
    if let Some(path) = output {
        std::fs::write(&path, component).map_err(|error| Error::writing(&path, error))?;
    }
    print(pinned)
}
