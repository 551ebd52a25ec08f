//! What the gate is asked to allow.

use std::future::Future;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::card::Card;
use crate::event::Json;
use crate::tool::ToolOutput;
use crate::{Digest, Failure, Fault};

/// One call, checked but not yet run. The gate calls those from `fate` on in the order in which they stand here.
#[async_trait]
pub trait Effect: Send {
    /// The authority that it takes, worked out without revealing or changing anything. `preview` may add to it.
    fn needs(&self) -> Vec<Need>;

    /// Decides what a crash or a cancel does to the call.
    fn nature(&self) -> Nature;

    /// After a crash, tells from the files what became of the same call, which set out to make these changes.
    async fn fate(&mut self, _changes: &[FileChange]) -> Fate {
        Fate::Unknown
    }

    /// Offered when there is a policy. An effect that reaches many files must put each to it.
    fn screen(&mut self, _screen: Screen) {}

    /// Adds what the user should see before deciding, such as a diff. `run` must do exactly that.
    async fn preview(&mut self, _card: &mut Card) -> Result<(), Failure> {
        Ok(())
    }

    /// The files that `run` will change, as they are now.
    async fn backups(&mut self) -> Result<Vec<Backup>, Failure> {
        Ok(Vec::new())
    }

    /// Does the work. Called only if the gate has allowed every need.
    async fn run(self: Box<Self>) -> Result<Product, Fault>;
}

/// Whether the policy would allow, without a question, what the need names.
pub type Screen = Arc<dyn Fn(Need) -> bool + Send + Sync>;

/// What may be done with an effect that began and has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    /// It changes nothing, so it is issued again.
    Observes,
    /// It acts only through calls of its own to the gate, so it runs again over those.
    Delegates,
    /// It changes something outside, so it is reported as unknown.
    Changes,
    /// As `Changes`, but brief, so that cancelling waits for its result.
    Commits,
}

/// What became of a call that began before a crash, and has no result.
pub enum Fate {
    /// It took effect, and this stands as its result.
    Done(Product),
    /// It had no effect, so it can be made again.
    NotDone,
    Unknown,
}

/// What an effect returns, for the gate to record.
pub enum Product {
    /// For a model.
    Output(ToolOutput),
    /// For a guest's own call.
    Data(Json),
    /// As `Data`, from a call that did not succeed, and that a retry makes again.
    Unsuccessful(Json),
}

impl Product {
    /// Serialises the result of a guest's own call that succeeded.
    pub fn data(value: &impl Serialize) -> Self {
        Product::Data(Json::of(value))
    }
}

/// One piece of authority.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// The model that the user chose.
    Model,
    /// A model that the guest named.
    OtherModel(String),
    Read(PathBuf),
    /// A secret-like file, or a workspace as wide as the home folder.
    ReadSensitive(PathBuf),
    /// `root` is the workspace folder that holds `path`.
    Write {
        root: PathBuf,
        path: PathBuf,
    },
    /// A file that controls an editor, Git or the agent.
    WriteProtected(PathBuf),
    /// One of the simple commands in a command line. `prefix` is what "always" would cover, if that can be said.
    Shell {
        confined: bool,
        prefix: Option<String>,
    },
    /// `host` is `name:port`. `browsing` is true of a GET with no body and no secret.
    Http {
        host: String,
        default_port: bool,
        browsing: bool,
        secrets: Vec<String>,
    },
    OpenUrl(String),
    /// An MCP or native tool.
    External(String),
    /// The agent's own mark on a tool.
    Marked {
        tool: String,
        question: Option<String>,
    },
    /// The host's own question, asked at every approval level.
    Confirmation(String),
}

/// A file that is about to change, with its content where that can be kept.
pub struct Backup {
    pub change: FileChange,
    pub content: Option<Bytes>,
}

/// What `/rewind` needs to know of one changed file. None stands for a file that does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: PathBuf,
    pub before: Option<Digest>,
    /// The log holds that content as a blob, as it does unless the file was too large or secret.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub kept: bool,
    pub after: Option<Digest>,
    /// The Unix permissions that a deleted file had.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub mode: Option<u32>,
}

/// An effect that has nothing to preview.
pub struct Deferred {
    needs: Vec<Need>,
    nature: Nature,
    work: Pin<Box<dyn Future<Output = Result<Product, Fault>> + Send>>,
}

impl Deferred {
    /// `work` is first polled once the gate has allowed it.
    pub fn boxed(
        needs: Vec<Need>,
        nature: Nature,
        work: impl Future<Output = Result<Product, Fault>> + Send + 'static,
    ) -> Box<dyn Effect> {
        Box::new(Self { needs, nature, work: Box::pin(work) })
    }

    /// A tool that acts only through the host calls that it makes.
    pub fn delegating(work: impl Future<Output = Result<ToolOutput, Fault>> + Send + 'static) -> Box<dyn Effect> {
        Self::boxed(Vec::new(), Nature::Delegates, async { work.await.map(Product::Output) })
    }
}

#[async_trait]
impl Effect for Deferred {
    fn needs(&self) -> Vec<Need> {
        self.needs.clone()
    }

    fn nature(&self) -> Nature {
        self.nature
    }

    async fn run(self: Box<Self>) -> Result<Product, Fault> {
        self.work.await
    }
}
