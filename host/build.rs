//! Lists the files that the binary carries, and sets the order of its code.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// What tools leave behind, and what only the SDKs' own tests need.
const LEFT_OUT: [&str; 5] = ["node_modules", "__pycache__", "target", "dist", "tests"];

fn main() -> io::Result<()> {
    let [here, out] =
        ["CARGO_MANIFEST_DIR", "OUT_DIR"].map(|it| PathBuf::from(env::var_os(it).expect("Cargo sets this")));
    list_carried(&here, &out)?;
    link_hot_code_together(&here, &out)
}

/// The WIT, the SDKs and the project templates.
///
/// `carried` mirrors the repository with links, which `cargo package` follows. It leaves out any folder that has a
/// `Cargo.toml`, so the Rust SDK is linked part by part, and the links to its manifests end in `.link`.
fn list_carried(here: &Path, out: &Path) -> io::Result<()> {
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

/// A session runs an eighth of the program's code. Scattered, that eighth pulls most of the rest into memory.
fn link_hot_code_together(here: &Path, out: &Path) -> io::Result<()> {
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("PROFILE") != "release" {
        return Ok(());
    }
    let script = here.join("layout/hot.ld");
    let argument = format!("-T{}", script.display());
    println!("cargo::rerun-if-changed={}", script.display());

    // Some linkers, such as mold, take no script, so it is tried on an empty program first.
    fs::write(out.join("empty.rs"), "fn main() {}")?;
    let mut trial = Command::new(variable("RUSTC"));
    trial.current_dir(out).args(["empty.rs", "--target", &variable("TARGET"), &format!("-Clink-arg={argument}")]);
    trial.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    trial.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if trial.output()?.status.success() {
        println!("cargo::rustc-link-arg-bins={argument}");
    } else {
        println!("cargo::warning=the linker refuses {}, so acpkit will take more memory", script.display());
    }
    Ok(())
}
