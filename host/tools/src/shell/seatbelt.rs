//! Confinement on macOS: a Seatbelt profile. Paths reach it as parameters, never as part of its text.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use acpkit_core::Failure;
use tempfile::TempDir;

use super::confine::{Bounds, Confined};
use super::{Shell, interpreter};
use crate::files::names;

pub(super) const MISSING: &str = "commands can be confined only on Linux and macOS";
pub(super) const REFUSED: &str = "`sandbox-exec` cannot start, as happens when acpkit is itself sandboxed";

/// Part of the self-test. The profile needs no filter beside it.
pub(super) const FILTER_TEST: &str = "";

/// Later rules win. With no `network` rule, every socket is denied, those in the file system too.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec file-read-metadata ipc-posix-sem)
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
    (sysctl-name "kern.version" "kern.hostname" "kern.argmax" "kern.maxfilesperproc" "kern.usrstack64"
        "kern.secure_kernel" "vm.loadavg" "sysctl.proc_translated"))
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (subpath "/private/var/db/dyld")
    (subpath "/private/var/db/timezone") (subpath "/private/var/select"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"#;

/// The command's private temporary folder, which goes when this does.
pub(super) struct Aftermath(Option<TempDir>);

impl Aftermath {
    pub(super) fn finish(&mut self) -> Option<String> {
        self.0 = None;
        None
    }
}

pub(super) fn program(_roots: &[PathBuf]) -> Option<PathBuf> {
    cfg!(target_os = "macos").then(|| "/usr/bin/sandbox-exec".into())
}

pub(super) fn confine(
    shell: &Shell,
    program: &Path,
    bounds: &Bounds,
    line: &str,
) -> Result<Confined<Aftermath>, Failure> {
    // The patterns match whole paths, so they would match all of such a workspace.
    if bounds.roots.iter().any(|root| names::is_protected(root) || names::is_secret(root)) {
        return Err(Failure::failed(
            "commands cannot be confined under a folder with a protected name; run it unconfined",
        ));
    }
    let failed = |error: std::io::Error| Failure::failed(format!("cannot make a temporary folder: {error}"));
    let temporary = tempfile::tempdir().map_err(failed)?;
    let path = temporary.path().canonicalize().map_err(failed)?;
    let profile = Profile::of(bounds, &path);
    let mut command = shell.environment.command(program);
    command.args(profile.parameters).args(["-p", &profile.text, "--"]).args(interpreter(line)).current_dir(&bounds.cwd);
    command.env("TMPDIR", &path).env("XDG_CACHE_HOME", path.join("cache")).env("npm_config_cache", path.join("npm"));
    Ok(Confined { command, input: Vec::new(), aftermath: Aftermath(Some(temporary)) })
}

struct Profile {
    text: String,
    parameters: Vec<OsString>,
}

impl Profile {
    fn of(bounds: &Bounds, temporary: &Path) -> Self {
        let mut profile = Self { text: BASE.into(), parameters: Vec::new() };
        let (read, write, both) = ("file-read*", "file-write*", "file-read* file-write*");
        for path in &bounds.readable {
            profile.rule("allow", read, "subpath", &path.canonicalize().unwrap_or_else(|_| path.clone()), "");
        }
        let component = |names: &[&str]| format!(r#"(regex #"/({})(/|$)")"#, any_of(names));
        let ending = |endings: &[&str]| format!(r#"(regex #"({})(/|$)")"#, any_of(endings));
        let by_ending = format!("{} (require-not {})", ending(&names::SECRET_ENDINGS), component(&names::PUBLIC_NAMES));
        let dotenv =
            format!(r#"(regex #"/{}[^/]*$") (require-not {})"#, any_of(&[".env."]), ending(&names::TEMPLATE_ENDINGS));
        for root in &bounds.roots {
            profile.rule("allow", if bounds.writable { both } else { read }, "subpath", root, "");
        }
        profile.rule("allow", both, "subpath", temporary, "");
        for root in &bounds.roots {
            profile.rule("deny", write, "subpath", root, &component(&names::PROTECTED_NAMES));
        }
        // A folder that holds a secret could be moved to the temporary one.
        for folder in bounds.roots.iter().map(|root| &**root).chain([temporary]) {
            for secret in [&component(&names::SECRET_NAMES), &by_ending, &dotenv] {
                profile.rule("deny", "file-read-data file-write* file-link", "subpath", folder, secret);
            }
        }
        for (operations, paths) in [(write, &bounds.read_only), (both, &bounds.hidden)] {
            for path in paths {
                profile.rule("deny", operations, "subpath", &path.canonicalize().unwrap_or_else(|_| path.clone()), "");
                // Renaming a folder above it would move it out from under the rule.
                let above =
                    path.ancestors().skip(1).filter(|folder| bounds.roots.iter().any(|root| folder.starts_with(root)));
                above.for_each(|folder| profile.rule("deny", "file-write-unlink", "literal", folder, ""));
            }
        }
        profile
    }

    fn rule(&mut self, verdict: &str, operations: &str, filter: &str, path: &Path, condition: &str) {
        let name = format!("P{}", self.parameters.len());
        let _ =
            writeln!(self.text, r#"({verdict} {operations} (require-all ({filter} (param "{name}")) {condition}))"#);
        self.parameters.push([format!("-D{name}=").as_ref(), path.as_os_str()].into_iter().collect());
    }
}

/// A pattern for any of these names in any case.
fn any_of(names: &[&str]) -> String {
    let class =
        |c: char| if c.is_ascii_alphabetic() { format!("[{}{c}]", c.to_ascii_uppercase()) } else { format!("[{c}]") };
    names.iter().map(|name| name.chars().map(class).collect::<String>()).collect::<Vec<_>>().join("|")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_add_to_the_profile() {
        let root = PathBuf::from(r#"/w")) (allow default) ;"#);
        let (cwd, roots) = (root.clone(), vec![root.clone()]);
        let bounds = Bounds {
            cwd,
            roots,
            writable: false,
            readable: Vec::new(),
            hidden: Vec::new(),
            read_only: Vec::new(),
            fence: None,
        };
        let profile = Profile::of(&bounds, Path::new("/t"));
        assert!(!profile.text.contains("allow default") && !profile.text.contains("network"));
        assert!(profile.text.contains(r#"(allow file-read* (require-all (subpath (param "P0")) ))"#));
        assert_eq!(profile.parameters[0], *format!("-DP0={}", root.display()));
    }
}
