use std::path::{Path, PathBuf};

use acpkit_gate::ApprovalLevel;
use acpkit_store::Postgres;

use crate::Home;
use crate::target::portable;

#[doc = concat!("How to run agents. These are the flags that the commands which run one share.")]
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct Options {
    /// The model, such as anthropic:claude-sonnet-5. Without it, one is picked from the keys present.
    #[arg(long, value_name = "PROVIDER:NAME")]
    pub model: Option<String>,

    /// What needs no approval: nothing but reading (ask), ordinary edits too (edits), or nearly everything (all).
    #[arg(long, value_name = "ask|edits|all")]
    pub approve: Option<ApprovalLevel>,

    /// A file of rules that flag, ask about or deny calls.
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,

    /// Where sessions are kept.
    #[arg(long, value_name = "memory|PATH|postgres://...")]
    pub store: Option<String>,

    /// A component whose tools the agent is given. May be repeated.
    #[arg(long = "tool", value_name = "FILE")]
    pub tools: Vec<String>,

    /// A file of MCP servers for every session, in the usual mcpServers form.
    #[arg(long, value_name = "FILE", conflicts_with = "no_mcp")]
    pub mcp_config: Option<PathBuf>,

    /// Connect to no MCP server, not even the editor's.
    #[arg(long)]
    pub no_mcp: bool,

    /// A file of NAME=value lines, with providers' keys and the agent's settings.
    #[arg(long, value_name = "FILE")]
    pub env_file: Option<PathBuf>,

    /// A folder in which to look for a target's name. May be repeated.
    #[arg(short = 'p', long = "path", value_name = "DIR")]
    pub paths: Vec<PathBuf>,

    /// Where acpkit keeps its own files, if not where [`Home::find`] says.
    #[arg(skip)]
    pub home: Option<Home>,
}

impl Options {
    /// The arguments with which `acpkit` serves a target with these options, from any folder.
    pub fn run_args(&self, target: &str) -> Vec<String> {
        let model = self.model.as_ref().map(|model| match model.strip_prefix("script:") {
            Some(file) => format!("script:{}", absolute(file)),
            None => model.clone(),
        });
        let store = self
            .store
            .as_ref()
            .map(|store| if store == "memory" || Postgres::is_url(store) { store.clone() } else { absolute(store) });
        let single = [
            ("--model", model),
            ("--approve", self.approve.map(|level| level.name().into())),
            ("--policy", self.policy.as_ref().map(absolute)),
            ("--store", store),
            ("--mcp-config", self.mcp_config.as_ref().map(absolute)),
            ("--env-file", self.env_file.as_ref().map(absolute)),
        ];
        let tools = self.tools.iter().map(|tool| ("--tool", Some(portable(tool))));
        let paths = self.paths.iter().map(|path| ("--path", Some(absolute(path))));
        let args = as_args(single.into_iter().chain(tools).chain(paths)).chain(self.no_mcp.then(|| "--no-mcp".into()));
        ["run".into(), portable(target)].into_iter().chain(args).collect()
    }
}

/// A path, for an `acpkit` that starts in another folder.
pub(crate) fn absolute(path: impl AsRef<Path>) -> String {
    std::path::absolute(&path).as_deref().unwrap_or(path.as_ref()).to_string_lossy().into_owned()
}

/// The flags that have a value, each followed by it.
pub(crate) fn as_args(flags: impl Iterator<Item = (&'static str, Option<String>)>) -> impl Iterator<Item = String> {
    flags.filter_map(|(flag, value)| Some([flag.into(), value?])).flatten()
}
