//! The command line. The comments here are its `--help`.

use std::path::PathBuf;

use acpkit_host::build::Language;
use acpkit_host::core::SessionId;
use acpkit_host::{AcpOptions, MirrorOptions, Options, ServeOptions};
use clap::{ArgGroup, Parser, Subcommand, ValueEnum};

/// Runs AI agents as sandboxed WebAssembly components, for any editor that speaks the Agent Client Protocol.
///
/// A TARGET is a component (plugin.wasm, or plugin.wasm:agent), a source project or file, a built-in agent (coder,
/// survey), oci://REGISTRY/NAME:TAG, or a name to look for in a --path folder or the working directory.
#[derive(Parser)]
#[command(name = "acpkit", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

// Building every command's arguments would be a tenth of a start. Once that is deferred, a doc comment on a flattened
// struct replaces the command's own, so those structs hide theirs from clap in `concat!`.
#[derive(Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Serve an agent to an editor, on stdin and stdout
    #[command(group = ArgGroup::new("remote").arg("addresses").conflicts_with_all(["target", "Protocol", "Options", "login"]))]
    Run {
        /// The agent
        #[arg(required_unless_present = "addresses")]
        target: Option<String>,
        #[command(flatten)]
        protocol: Protocol,
        #[command(flatten, next_help_heading = "A remote agent")]
        mirror: MirrorOptions,
        /// Editors add this to the agent's command to have the user log in.
        #[arg(long, hide = true)]
        login: bool,
        #[command(flatten, next_help_heading = "Options")]
        options: Options,
    },
    /// Serve an agent to remote editors, over WebSocket
    Serve {
        /// The agent
        target: String,
        #[command(flatten)]
        server: ServeOptions,
        #[command(flatten)]
        protocol: Protocol,
        #[command(flatten)]
        options: Options,
    },
    /// Serve a component's tools to an MCP client, on stdin and stdout
    Mcp {
        /// A toolkit, or an agent that has tools of its own
        target: String,
        #[command(flatten)]
        options: Options,
    },
    /// Run one turn without an editor, and print the answer
    Prompt {
        /// The agent
        target: String,
        /// The prompt, or - to read it from stdin
        text: String,
        /// Print the answer, the tool calls and the session's id as JSON
        #[arg(long)]
        json: bool,
        /// Go on with a stored session
        #[arg(long, value_name = "ID")]
        resume: Option<SessionId>,
        #[command(flatten)]
        options: Options,
    },
    /// Talk to an agent in the terminal
    Chat {
        /// The agent
        target: String,
        /// Go on with a stored session, or without an id, with the latest in this directory
        #[arg(long, value_name = "ID")]
        resume: Option<Option<SessionId>>,
        #[command(flatten)]
        options: Options,
    },
    /// Open an agent in Toad
    Launch {
        /// The agent
        #[arg(required_unless_present = "command")]
        target: Option<String>,
        /// The command line of any ACP agent, in place of a target
        #[arg(short, long, conflicts_with_all = ["target", "Options"])]
        command: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Start a project that builds as it is
    New {
        /// The folder to create
        name: PathBuf,
        #[arg(long)]
        lang: Language,
    },
    /// Build a component from source
    Build {
        /// A project's folder, or a source file
        #[arg(default_value = ".")]
        path: PathBuf,
        /// Where to write it, if not beside the source
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// A further folder that imports may come from. May be repeated
        #[arg(short = 'p', long = "path", value_name = "DIR")]
        roots: Vec<PathBuf>,
        /// The Rust target, if not the first that is installed
        #[arg(long, value_parser = acpkit_host::build::RUST_TARGETS)]
        rust_target: Option<String>,
        /// The Cargo profile, if not release
        #[arg(long, value_name = "NAME")]
        rust_profile: Option<String>,
    },
    /// Show what a component could do, and its agents, tools and graph
    Inspect {
        /// The component
        target: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Accept source. Building it runs its build code outside the sandbox
        #[arg(long)]
        build: bool,
        #[command(flatten)]
        options: Options,
    },
    /// List, show, export, import or delete stored sessions
    Sessions {
        #[command(subcommand)]
        action: Sessions,
        /// The store, if not the default one
        #[arg(long, global = true, value_name = "PATH|postgres://...")]
        store: Option<String>,
    },
    /// Check a session's log and receipts
    Audit {
        #[command(subcommand)]
        action: Audit,
    },
    /// Run a recorded session again, with no model, network or writes, and report the first difference
    Replay {
        /// A stored session's id, or an exported session's file
        #[arg(value_name = "ID")]
        session: String,
        /// The agent, if not the one that recorded it
        target: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Publish a component to an OCI registry, and print its pinned reference
    Push {
        /// The component
        file: PathBuf,
        /// REGISTRY/NAME:TAG
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Fetch a component from an OCI registry into the cache, and print its pinned reference
    Pull {
        /// REGISTRY/NAME:TAG or REGISTRY/NAME@sha256:DIGEST
        #[arg(value_name = "REF")]
        reference: String,
        /// Write it to a file too
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Store a provider's key or an agent's secret, read from the terminal or from stdin
    Login {
        /// A provider, or the name of a secret
        #[arg(value_name = "PROVIDER|SECRET")]
        name: Option<String>,
        /// A host that the secret may be sent to, as NAME or NAME:PORT. May be repeated
        #[arg(long = "host", value_name = "HOST", requires = "name")]
        hosts: Vec<String>,
        /// Forget it instead
        #[arg(long, requires = "name", conflicts_with = "hosts")]
        remove: bool,
    },
    /// Print the settings with which an editor runs an agent
    #[command(group = ArgGroup::new("remote").arg("addresses").conflicts_with_all(["target", "Options"]))]
    Setup {
        editor: Editor,
        /// The agent
        #[arg(default_value = "coder")]
        target: String,
        #[command(flatten, next_help_heading = "A remote agent")]
        mirror: MirrorOptions,
        #[command(flatten, next_help_heading = "Options")]
        options: Options,
    },
    /// Check the configuration, keys, store, confinement and toolchains
    Doctor {
        #[command(flatten)]
        options: Options,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
pub(crate) struct Protocol {
    /// Do not show the conversation again when a session is loaded
    #[arg(long)]
    no_replay: bool,
    /// Send plan_update and plan_removed to clients that offer them, in place of whole plans
    #[arg(long)]
    plan_updates: bool,
}

impl From<Protocol> for AcpOptions {
    fn from(flags: Protocol) -> Self {
        let mut options = Self::default();
        (options.replay, options.plan_updates) = (!flags.no_replay, flags.plan_updates);
        options
    }
}

#[derive(Subcommand)]
pub(crate) enum Sessions {
    /// List them, newest first
    List {
        /// Only those of this directory
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// Only those of this user of a server. Your own are those of `local`
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one as a timeline
    Show {
        id: SessionId,
        /// Print its present state as JSON instead
        #[arg(long)]
        json: bool,
    },
    /// Print one as JSON
    Export {
        id: SessionId,
        /// Write it to a file instead
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Store an exported one, and print its id. It keeps its history, but no approvals, directories or pending work
    Import {
        /// The exported file, or - for stdin
        file: PathBuf,
        /// The directory that it is to work in
        #[arg(long, value_name = "DIR", default_value = ".")]
        cwd: PathBuf,
        /// The agent that it is to belong to, if not the one that it names
        #[arg(long, value_name = "TARGET")]
        agent: Option<String>,
        /// The user of a server that it is to belong to, if not you. --cwd must then lie in their folder
        #[arg(long, value_name = "NAME", requires = "cwd")]
        user: Option<String>,
    },
    /// Delete some for good
    Delete {
        #[arg(required = true)]
        ids: Vec<SessionId>,
    },
}

#[derive(Subcommand)]
pub(crate) enum Audit {
    /// Check that no event was changed, dropped or reordered, and that each turn is signed
    Verify {
        /// A stored session
        #[arg(required_unless_present = "file")]
        id: Option<SessionId>,
        /// An exported session, in place of an id
        #[arg(long, conflicts_with = "id")]
        file: Option<PathBuf>,
        /// A public key to trust in place of your own, in hexadecimal. May be repeated
        #[arg(long = "key", value_name = "KEY")]
        keys: Vec<String>,
        /// The store, if not the default one
        #[arg(long, value_name = "PATH|postgres://...")]
        store: Option<String>,
    },
    /// Print your public key, with which others can check your sessions
    Key,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Editor {
    Zed,
    Jetbrains,
}
