//! What has been pulled: components by their hashes, and the hash that each reference last meant.

use std::fs;
use std::path::{Path, PathBuf};

use acpkit_core::{Digest, private};

use super::Reference;
use crate::Error;

pub(super) struct Cache(PathBuf);

impl Cache {
    pub(super) fn under(folder: &Path) -> Self {
        Self(folder.join("oci"))
    }

    pub(super) fn get(&self, reference: &Reference) -> Option<Vec<u8>> {
        self.component(fs::read_to_string(self.pointer(reference)).ok()?.parse().ok()?)
    }

    /// None if it is absent or damaged.
    pub(super) fn component(&self, hash: Digest) -> Option<Vec<u8>> {
        fs::read(self.file(hash)).ok().filter(|component| Digest::of(component) == hash)
    }

    pub(super) fn put(&self, references: [&Reference; 2], hash: Digest, component: &[u8]) -> Result<(), Error> {
        let write = |path: PathBuf, content: &[u8]| {
            private::replace(&path, content).map_err(|error| Error::writing(&path, error))
        };
        write(self.file(hash), component)?;
        references.into_iter().try_for_each(|reference| write(self.pointer(reference), hash.to_string().as_bytes()))
    }

    fn file(&self, hash: Digest) -> PathBuf {
        self.0.join(format!("{hash}.wasm"))
    }

    /// Beside a digest, a tag means nothing.
    fn pointer(&self, reference: &Reference) -> PathBuf {
        let version = reference.digest().or(reference.tag());
        self.0
            .join("references")
            .join(Digest::of_json(&(reference.registry(), reference.repository(), version)).to_string())
    }
}
