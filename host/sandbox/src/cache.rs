//! Compiled components, kept on disk so that each is compiled once.
//!
//! Loading one runs its native code. That is sound because only this module writes here, in a folder that only its
//! owner can enter, and a file appears whole or not at all and is never changed in place. Each ends
//! with a checksum, against a disk that changes it all the same.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use acpkit_core::{Digest, private};
use wasmtime::Engine;
use wasmtime::component::Component;

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Clone)]
pub(crate) struct Entry {
    engine: Engine,
    path: PathBuf,
}

impl Entry {
    pub(crate) fn new(engine: &Engine, folder: &Path, digest: Digest) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self {
            engine: engine.clone(),
            path: folder.join("components").join(format!("{digest}-{:016x}", hasher.finish())),
        }
    }

    /// None if it is absent, damaged, or for another engine.
    #[expect(unsafe_code)]
    pub(crate) fn load(&self) -> Option<Component> {
        if !is_intact(&self.path).ok()? {
            return None;
        }
        // SAFETY: see the module's comment. A file that is replaced stays mapped as it was.
        let loaded = unsafe { Component::deserialize_file(&self.engine, &self.path) };
        loaded.inspect_err(|error| tracing::warn!("cannot use {}: {error:#}", self.path.display())).ok()
    }

    /// Compiles, unless another process has done so by the time that it is our turn. A cache that cannot be
    /// written costs only time.
    #[expect(unsafe_code)]
    pub(crate) fn fill(&self, bytes: &[u8]) -> wasmtime::Result<Component> {
        let _alone = private::open_locked(&self.path.with_extension("lock"));
        if let Some(component) = self.load() {
            return Ok(component);
        }
        // An engine keeps its compiler's working memory, tens of megabytes for each core.
        let mut entry = Engine::new(self.engine.config())?.precompile_component(bytes)?;
        let length = entry.len();
        entry.extend(crc32fast::hash(&entry).to_le_bytes());
        if let Err(error) = private::replace(&self.path, &entry) {
            tracing::warn!("cannot write {}: {error}; each start will compile again", self.path.display());
        }
        self.prune();
        // Of a mapped file, only the pages in use take memory.
        // SAFETY: an engine like ours has just made these bytes.
        self.load().map_or_else(|| unsafe { Component::deserialize(&self.engine, &entry[..length]) }, Ok)
    }

    /// Each rebuild of an agent leaves an entry. Removing one that is mapped does no harm.
    fn prune(&self) {
        let Some(Ok(entries)) = self.path.parent().map(Path::read_dir) else { return };
        for entry in entries.flatten() {
            let used = entry.metadata().and_then(|file| Ok(file.accessed()?.max(file.modified()?)));
            if used.is_ok_and(|used| used.elapsed().is_ok_and(|unused| unused > KEPT_FOR)) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }
}

fn is_intact(path: &Path) -> io::Result<bool> {
    /// The CRC of any bytes that are followed by their own.
    const RESIDUE: u32 = 0x2144_df1c;
    let (mut file, mut checksum, mut buffer) = (File::open(path)?, crc32fast::Hasher::new(), [0; 32 << 10]);
    while let length @ 1.. = file.read(&mut buffer)? {
        checksum.update(&buffer[..length]);
    }
    Ok(checksum.finalize() == RESIDUE)
}
