//! `acpkit push` and `pull`.

use std::path::{Path, PathBuf};

use acpkit_host::core::private;
use acpkit_host::{Options, Pulled};

use crate::{Result, in_memory, print, save};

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
        save(&path, &component, private::replace_shared)?;
    }
    print(pinned)
}
