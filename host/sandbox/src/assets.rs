//! The files that a component carries for `/assets`, each in a custom section named `acpkit:asset/<path>`.

use std::io;
use std::path::{Path, PathBuf};

use acpkit_core::{Digest, private};
use wasmparser::BinaryReader;

const PREFIX: &str = "acpkit:asset/";
const MAX_FILES: usize = 20_000;

/// Adds a file to a component. `path` is relative, with `/` between its parts.
pub fn embed_asset(component: &mut Vec<u8>, path: &str, content: &[u8]) {
    use wasm_encoder::ComponentSection;
    wasm_encoder::CustomSection { name: format!("{PREFIX}{path}").into(), data: content.into() }
        .append_to_component(component);
}

/// Unpacks a component's assets once, and returns their folder if it has any.
pub(crate) fn unpack(component: &[u8], digest: Digest, cache: &Path) -> io::Result<Option<PathBuf>> {
    let assets = list(component).map_err(io::Error::other)?;
    match assets.len() {
        0 => return Ok(None),
        1..=MAX_FILES => {}
        _ => return Err(io::Error::other(format!("there are over {MAX_FILES}"))),
    }
    let folder = cache.join("assets").join(digest.to_string());
    private::unpack(&folder, assets)?;
    Ok(Some(folder))
}

/// Steps over the outermost sections only, which costs nothing however large the component is.
fn list(component: &[u8]) -> wasmparser::Result<Vec<(&str, &[u8])>> {
    const HEADER: usize = 8;
    let (mut sections, mut assets) = (BinaryReader::new(&component[HEADER..], 0), Vec::new());
    while !sections.eof() {
        let (id, mut section) = (sections.read_u8()?, sections.read_reader()?);
        if id == 0
            && let Some(path) = section.read_string()?.strip_prefix(PREFIX)
        {
            assets.push((path, section.read_bytes(section.bytes_remaining())?));
        }
    }
    Ok(assets)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

        #[test]
        fn assets_come_back_as_they_went_in_and_never_in_part(
            assets in prop::collection::vec(("[aé/. ]{0,150}", prop::collection::vec(any::<u8>(), 0..200)), 0..4),
            cut: prop::sample::Index,
        ) {
            let mut component = b"\0asm\x0d\0\x01\0".to_vec();
            assets.iter().for_each(|(path, content)| embed_asset(&mut component, path, content));
            let expected: Vec<_> = assets.iter().map(|(path, content)| (path.as_str(), content.as_slice())).collect();
            prop_assert_eq!(list(&component).unwrap(), expected.clone());
            if let Ok(found) = list(&component[..8 + cut.index(component.len() - 7)]) {
                prop_assert!(expected.starts_with(&found));
            }
        }
    }
}
