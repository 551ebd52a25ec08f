//! What a confined command may see, whichever system enforces it, and the test that decides whether that holds.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use acpkit_core::text;
use tokio::process::Command;

use super::system::{self, FILTER_TEST};
use super::{Shell, output};

const SYSTEM: [&str; 15] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix",
    "/gnu",
    "/snap",
    "/System",
    "/Library",
    "/Applications/Xcode.app",
    "/home/linuxbrew",
];
/// Within `SYSTEM`, but nobody's business.
const SYSTEM_SECRETS: [&str; 8] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/environment",
    "/Library/Keychains",
];
/// Within the home folder.
const TOOLCHAINS: [&str; 28] = [
    ".local/share/pipx",
    ".local/pipx",
    ".config/git/config",
    ".cargo/bin",
    ".cargo/registry",
    ".cargo/git",
    ".cargo/config.toml",
    ".rustup",
    ".pyenv",
    ".nvm",
    ".volta",
    ".bun",
    ".deno",
    ".asdf",
    ".rbenv",
    ".sdkman",
    ".m2/repository",
    "go",
    "miniconda3",
    "miniforge3",
    "anaconda3",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".local/share/mise",
    ".local/share/fnm",
    ".local/share/pnpm",
    ".gitconfig",
    ".config/git/ignore",
];
/// What programs in a `bin` folder on the `PATH` expect beside it.
const BESIDE_BIN: [&str; 5] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];

/// All paths are real ones.
pub(super) struct Bounds {
    pub cwd: PathBuf,
    pub roots: Vec<PathBuf>,
    /// Whether the roots may be written.
    pub writable: bool,
    pub readable: Vec<PathBuf>,
    /// Besides secret-like names in the roots.
    pub hidden: Vec<PathBuf>,
    /// Besides protected names in the roots.
    pub read_only: Vec<PathBuf>,
    /// A folder that holds the roots, and that they cannot lead out of even if they are swapped for links.
    pub fence: Option<PathBuf>,
}

/// A command that will run within bounds.
pub(super) struct Confined<A = system::Aftermath> {
    pub command: Command,
    pub input: Vec<u8>,
    pub aftermath: A,
}

impl Shell {
    pub(super) fn bounds(
        &self,
        roots: Vec<PathBuf>,
        writable: bool,
        forbidden: &[PathBuf],
        protected: &[PathBuf],
    ) -> Bounds {
        let home = std::env::home_dir().unwrap_or_default();
        let on_path: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        let beside = on_path
            .iter()
            .filter(|folder| folder.ends_with("bin"))
            .flat_map(|bin| BESIDE_BIN.map(|name| bin.with_file_name(name)));
        let managers =
            ["RUSTUP_HOME", "PYENV_ROOT", "NVM_DIR"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
        let cargo = std::env::var_os("CARGO_HOME")
            .into_iter()
            .flat_map(|it| ["registry", "git", "config.toml"].map(|name| Path::new(&it).join(name)));
        let toolchains = TOOLCHAINS
            .iter()
            .map(|path| home.join(path))
            .chain(beside)
            .chain(on_path.iter().cloned())
            .chain(managers)
            .chain(cargo);
        let mut readable: Vec<_> =
            SYSTEM.iter().map(PathBuf::from).chain(toolchains).chain(self.readable.iter().cloned()).collect();
        // What a command could have turned into a link, and what would expose all else, is left out.
        let is_safe = |path: &Path| {
            !roots.iter().any(|root| path.starts_with(root) || root.starts_with(path) && home.starts_with(path))
        };
        readable.retain(|path| {
            path.is_absolute() && is_safe(path) && path.canonicalize().is_ok_and(|real| !home.starts_with(real))
        });
        readable.sort();
        readable.dedup_by(|later, earlier| later.starts_with(earlier));
        let is_visible = |path: &PathBuf| roots.iter().chain(&readable).any(|visible| path.starts_with(visible));
        let hidden = forbidden.iter().cloned().chain(SYSTEM_SECRETS.map(PathBuf::from)).filter(is_visible).collect();
        Bounds { cwd: roots[0].clone(), roots, writable, readable, hidden, read_only: protected.into(), fence: None }
    }

    /// The folder through which every confined command could read this real path, if there is one.
    pub fn exposes(&self, path: &Path) -> Option<PathBuf> {
        let mut readable = self.bounds(vec![path.into()], false, &[], &[]).readable.into_iter();
        readable.find(|folder| folder.canonicalize().is_ok_and(|real| path.starts_with(real)))
    }

    /// Tries what a confined command must and must not be able to do, on files and a socket of its own.
    pub(super) async fn self_test(&self, program: &Path) -> Result<(), String> {
        let failed = |error: std::io::Error| format!("its test could not run: {error}");
        let top = tempfile::tempdir().map_err(failed)?;
        let top = top.path().canonicalize().map_err(failed)?;
        let work = top.join("work");
        fs::create_dir_all(work.join(".git")).map_err(failed)?;
        ["outside", "work/.env"].iter().try_for_each(|file| fs::write(top.join(file), "LEAKED\n")).map_err(failed)?;
        let listener = std::net::TcpListener::bind("127.0.0.1:0").ok();
        let port = listener.as_ref().and_then(|listener| listener.local_addr().ok()).map(|address| address.port());
        let connect = port.map_or(String::new(), |port| format!("(: >/dev/tcp/127.0.0.1/{port}) && echo LEAKED;"));
        let script =
            format!("cat ../outside .env; {connect} {FILTER_TEST} echo >../written; echo >.git/config; echo >allowed");

        let confined = system::confine(self, program, &self.bounds(vec![work.clone()], true, &[], &[]), &script)
            .map_err(|it| it.message)?;
        let ended = output::run(confined.command, &confined.input, Duration::from_secs(20), |_| {}).await;
        let printed = ended.map_err(|error| format!("{}: {error}", system::MISSING))?.output;
        if !work.join("allowed").exists() {
            return Err(format!("{}: {}", system::REFUSED, text::one_line(&printed, 300)));
        }
        let escaped = printed.contains("LEAKED") || top.join("written").exists() || work.join(".git/config").exists();
        if escaped { Err("a test command got out of its confinement".into()) } else { Ok(()) }
    }
}
