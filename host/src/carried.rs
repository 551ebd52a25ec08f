//! The WIT, the SDKs and the project templates, which the binary carries so that building needs no checkout.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use acpkit_core::{Digest, private};

const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/carried.rs"));

/// The files under a folder of the repository, by their paths from there.
pub(crate) fn under(folder: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().filter_map(move |(path, content)| Some((path.strip_prefix(folder)?.strip_prefix('/')?, *content)))
}

/// Writes a file, and the folders above it.
pub(crate) fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, content)
}

/// A folder that is laid out like the repository. `ACPKIT_SDK` names a checkout to use instead, for work on an SDK.
pub(crate) fn unpacked(cache: &Path) -> io::Result<PathBuf> {
    if let Some(checkout) = std::env::var_os("ACPKIT_SDK") {
        return std::path::absolute(checkout);
    }
    let digests: Vec<_> = FILES.iter().map(|(path, content)| (path, Digest::of(content))).collect();
    let folder = cache.join("sdk").join(Digest::of_json(&digests).short(16));
    private::create_once(&folder, |staging| {
        FILES.iter().try_for_each(|(path, content)| write(&staging.join(path), content))
    })?;
    Ok(folder)
}
