//! `wit` is a link, which `cargo package` follows. Where there is none, as in a project's `.sdk` or in many checkouts
//! on Windows, this sends `generate!` to look where the link would lead.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let here = std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets this");
    if !std::path::Path::new("wit").is_dir() {
        println!("cargo::rustc-env=CARGO_MANIFEST_DIR={here}/../..");
    }
}
