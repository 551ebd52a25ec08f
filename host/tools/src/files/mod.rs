//! Files. A path is checked once, in one place, and every later access goes through a directory handle that
//! follows no link, so what was checked is what is touched.

pub(crate) mod approved;
mod change;
mod diff;
mod edit;
mod guidance;
mod look;
pub(crate) mod names;
mod page;
mod search;
mod specs;
mod splice;
pub(crate) mod walk;
pub(crate) mod workspace;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use acpkit_core::client::Client;
use acpkit_core::effect::Effect;
use acpkit_core::files::FileOp;
use acpkit_core::{Failure, Secrets, lock};

pub use self::change::Restore;
pub use self::guidance::{Guidance, Skill};
pub use self::specs::card_hints;
pub(crate) use self::specs::tools;
use self::workspace::Workspace;
pub use self::workspace::{Layout, VirtualFolders};
use crate::blocking;

/// One turn's access to files.
pub struct Files {
    layout: Layout,
    workspace: OnceLock<Result<Arc<Workspace>, Failure>>,
    pub(crate) client: Arc<dyn Client>,
    pub(crate) secrets: Secrets,
    /// Changes to one file wait for each other, so that each diff starts from the one before.
    queues: Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>,
}

/// Who gets the result.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    /// As text, in pages.
    Model,
    /// As data, exactly.
    Guest,
}

impl Files {
    /// Touches nothing until a file is asked for.
    pub fn new(layout: Layout, client: Arc<dyn Client>, secrets: Secrets) -> Arc<Self> {
        Arc::new(Self { layout, workspace: OnceLock::new(), client, secrets, queues: Mutex::default() })
    }

    /// Where relative paths start, as the session gave it: links are not resolved.
    pub(crate) fn cwd(&self) -> &Path {
        &self.layout.cwd
    }

    /// A guest's own call. Its product is a `FileReply`.
    pub fn prepare(self: &Arc<Self>, op: FileOp) -> Result<Box<dyn Effect>, Failure> {
        self.prepare_for(Reader::Guest, op)
    }

    fn prepare_for(self: &Arc<Self>, reader: Reader, op: FileOp) -> Result<Box<dyn Effect>, Failure> {
        match op {
            FileOp::WriteFile { file_path, content } => {
                change::prepare(self, reader, &file_path, change::Intent::Write(content))
            }
            FileOp::EditFile { file_path, old_string: old, new_string: new, replace_all } => {
                let edit = edit::Edit { old, new, every: replace_all.unwrap_or(false) };
                change::prepare(self, reader, &file_path, change::Intent::Edit(edit))
            }
            FileOp::Delete { file_path } => change::prepare(self, reader, &file_path, change::Intent::Delete),
            op => look::prepare(self, reader, op),
        }
    }

    /// Ends when the changes that are under way now have ended. A model that asks for an edit and a test in one
    /// reply means them in that order.
    pub(crate) fn earlier_changes(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut queues = lock(&self.queues);
        queues.retain(|_, queue| Arc::strong_count(queue) > 1);
        let busy: Vec<_> = queues.values().cloned().collect();
        async move {
            for queue in busy {
                drop(queue.lock().await);
            }
        }
    }

    pub(crate) fn workspace(&self) -> Result<&Arc<Workspace>, Failure> {
        self.workspace.get_or_init(|| Workspace::open(&self.layout).map(Arc::new)).as_ref().map_err(Clone::clone)
    }

    fn queue(&self, path: PathBuf) -> Arc<tokio::sync::Mutex<()>> {
        lock(&self.queues).entry(path).or_default().clone()
    }
}
