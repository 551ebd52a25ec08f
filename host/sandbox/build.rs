//! `wit` is a link, which `cargo package` follows. Git on Windows often makes a plain file of it, and this then sends
//! `bindgen!` to look where the link would lead.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let here = std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets this");
    if !std::path::Path::new("wit").is_dir() {
        println!("cargo::rustc-env=CARGO_MANIFEST_DIR={here}/../..");
    }
}
