//! Lists the WIT, the SDKs and the project templates, so that the binary can carry them.
//!
//! `carried` mirrors the repository with links, which `cargo package` follows. It leaves out any folder that has a
//! `Cargo.toml`, so the Rust SDK is linked part by part, and the links to its manifests end in `.link`.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// What tools leave behind, and what only the SDKs' own tests need.
const LEFT_OUT: [&str; 5] = ["node_modules", "__pycache__", "target", "dist", "tests"];

fn main() -> io::Result<()> {
    let [here, out] =
        ["CARGO_MANIFEST_DIR", "OUT_DIR"].map(|it| PathBuf::from(env::var_os(it).expect("Cargo sets this")));
    // Git on Windows often makes plain files of links.
    let root = here.join(if here.join("carried/wit").is_dir() { "carried" } else { ".." });
    let mut list = String::new();
    for (name, path) in
        [("wit", root.join("wit")), ("guest-sdk", root.join("guest-sdk")), ("host/templates", here.join("templates"))]
    {
        println!("cargo::rerun-if-changed={}", path.display());
        add(&path, name, &mut list)?;
    }
    fs::write(out.join("carried.rs"), format!("&[{list}]"))
}

fn add(path: &Path, name: &str, list: &mut String) -> io::Result<()> {
    if path.is_file() {
        let _ = writeln!(list, "({:?}, include_bytes!({path:?})),", name.trim_end_matches(".link"));
        return Ok(());
    }
    let mut names = fs::read_dir(path)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !name.starts_with('.') && !LEFT_OUT.contains(&&**name));
    names.sort();
    names.iter().try_for_each(|inner| add(&path.join(inner), &format!("{name}/{inner}"), list))
}
