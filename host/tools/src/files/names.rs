//! Which names are secret or protected. Case is ignored, since the file system may ignore it.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::Path;

/// Within the home folder. No agent may touch these.
pub(crate) const CREDENTIAL_PATHS: [&str; 16] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".codex",
    ".claude",
    ".password-store",
    ".cargo/credentials.toml",
    ".config/gcloud",
    ".config/gh",
    ".local/share/keyrings",
    ".netrc",
    ".git-credentials",
    "Library/Keychains",
];

pub(crate) const SECRET_NAMES: [&str; 21] = [
    ".env",
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".htpasswd",
    ".git-credentials",
    ".dev.vars",
    ".ssh",
    ".gnupg",
    ".aws",
    "credentials.json",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
];
pub(crate) const SECRET_ENDINGS: [&str; 9] =
    [".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk", ".tfstate"];
/// Public certificates, which many libraries ship.
pub(crate) const PUBLIC_NAMES: [&str; 3] = ["cacert.pem", "ca-bundle.pem", "roots.pem"];
/// A `.env.*` file is secret unless it ends in one of these.
pub(crate) const TEMPLATE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];

/// What Git, editors, shells and agents obey, and so what could run code outside the sandbox.
pub(crate) const PROTECTED_NAMES: [&str; 24] = [
    ".git",
    ".gitconfig",
    ".gitmodules",
    ".hg",
    ".husky",
    ".vscode",
    ".idea",
    ".zed",
    ".jetbrains",
    ".devcontainer",
    ".acpkit",
    ".agents",
    ".claude",
    ".codex",
    ".cursor",
    ".deepagents",
    ".gemini",
    ".mcp.json",
    ".envrc",
    ".bashrc",
    ".bash_profile",
    ".profile",
    ".zshrc",
    ".zshenv",
];

/// Windows ignores trailing dots and spaces, and reads what follows a colon as a stream of the same file.
fn folded(name: &OsStr) -> Cow<'_, str> {
    let name = name.to_string_lossy();
    if name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase() && byte != b':')
        && !name.ends_with(['.', ' '])
    {
        return name;
    }
    name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']).to_lowercase().into()
}

pub(crate) fn is_secret_name(name: &OsStr) -> bool {
    let name = folded(name);
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    SECRET_NAMES.contains(&&*name)
        || (ends_in(&SECRET_ENDINGS) && !PUBLIC_NAMES.contains(&&*name))
        || (name.starts_with(".env.") && !ends_in(&TEMPLATE_ENDINGS))
}

pub(crate) fn is_protected_name(name: &OsStr) -> bool {
    PROTECTED_NAMES.contains(&&*folded(name))
}

pub(crate) fn is_secret(relative: &Path) -> bool {
    relative.iter().any(is_secret_name)
}

pub(crate) fn is_protected(relative: &Path) -> bool {
    relative.iter().any(is_protected_name)
}
