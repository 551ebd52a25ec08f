//! The file operations that change something.
//!
//! `preview` settles exactly what will be written, and `run` commits that only if the file is still as it was.

mod commit;
mod tree;

use std::path::Path;
use std::sync::Arc;

use acpkit_core::card::{Card, CardContent, Location};
use acpkit_core::effect::{Backup, Effect, Fate, FileChange, Nature, Need, Product, Screen};
use acpkit_core::files::FileReply;
use acpkit_core::tool::ToolOutput;
use acpkit_core::{Digest, Failure, Fault, text};
use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::OwnedMutexGuard;

use self::tree::Tree;
use super::edit::{self, BOM, Edit};
use super::splice::Spliced;
use super::workspace::{LastLink, RootKind, Spot};
use super::{Files, Reader, approved, blocking, diff};

const MAX_FILE: usize = 256 << 20;
/// Clients limit the size of a message.
pub(super) const MAX_THROUGH_EDITOR: usize = 2 << 20;
/// For each of `/scratch` and `/memories`.
const QUOTA: u64 = 64 << 20;
/// How much one call may keep for `/rewind`.
const MAX_BACKUP: u64 = 32 << 20;

pub(super) enum Intent {
    Write(String),
    Edit(Edit),
    Delete,
    Restore(Restore),
}

/// Puts a file back as it was.
pub struct Restore {
    /// What the file must hold now. None stands for a file that does not exist.
    pub expected: Option<Digest>,
    /// None deletes the file.
    pub content: Option<Vec<u8>>,
    /// The Unix permissions that a deleted file had.
    pub mode: Option<u32>,
}

struct Change {
    files: Arc<Files>,
    reader: Reader,
    spot: Spot,
    intent: Intent,
    /// Set by `preview`. An error is kept for after the question if it would tell of a secret file's content.
    plan: Option<Result<Plan, Failure>>,
    /// What the preview showed to be needed too.
    further_needs: Vec<Need>,
    screen: Option<Screen>,
    _place_in_queue: Option<OwnedMutexGuard<()>>,
}

enum Plan {
    File(FilePlan),
    /// A folder or a link, to be deleted.
    Tree(Tree),
}

struct FilePlan {
    /// None where there is no file.
    on_disk: Option<Bytes>,
    in_editor: Option<Bytes>,
    /// None to delete it.
    after: Option<Spliced>,
    /// `after`, where the editor is the one to write it.
    for_editor: Option<String>,
    replaced: u32,
}

pub(super) fn prepare(
    files: &Arc<Files>,
    reader: Reader,
    path: &str,
    intent: Intent,
) -> Result<Box<dyn Effect>, Failure> {
    let last_link = if matches!(intent, Intent::Delete) { LastLink::Keep } else { LastLink::Follow };
    let spot = files.workspace()?.locate(path, last_link)?;
    if spot.root.kind == RootKind::Assets {
        return Err(Failure::denied("`/assets` is read-only"));
    }
    if spot.relative.as_os_str().is_empty() {
        return Err(Failure::denied(format!("{} is the workspace itself", spot.quoted())));
    }
    let (workspace, real) = (files.workspace()?, spot.real());
    // A folder above counts too: once it is deleted, a command could put anything in its place.
    let is_touched = |own: &std::path::PathBuf| real.starts_with(own) || own.starts_with(&real);
    if workspace.fence.is_some() && !spot.root.is_virtual() && workspace.protected.iter().any(is_touched) {
        return Err(Failure::denied(format!(
            "{} holds what this server runs, which no client may change",
            spot.quoted()
        )));
    }
    let files = files.clone();
    Ok(Box::new(Change {
        files,
        reader,
        spot,
        intent,
        plan: None,
        further_needs: Vec::new(),
        screen: None,
        _place_in_queue: None,
    }))
}

impl Files {
    /// Keeps a tool's result under `/scratch`. That is the host's doing, so no quota stops it.
    pub async fn set_aside(&self, path: &str, text: String) -> Result<(), Failure> {
        let spot = self.workspace()?.locate(path, LastLink::Follow)?;
        if spot.root.kind != RootKind::Private {
            return Err(Failure::failed("the result is too large, and this session has no `/scratch` to keep it in"));
        }
        blocking(move || {
            commit::replace(&spot, commit::current(&spot, MAX_FILE)?.as_deref(), Some(&Spliced::whole(text)), None)
        })
        .await
    }

    /// Prepares to undo a change, for `/rewind`.
    pub fn restore(self: &Arc<Self>, path: &str, restore: Restore) -> Result<Box<dyn Effect>, Failure> {
        prepare(self, Reader::Guest, path, Intent::Restore(restore))
    }
}

#[async_trait]
impl Effect for Change {
    fn needs(&self) -> Vec<Need> {
        let spot = &self.spot;
        let mut needs = self.further_needs.clone();
        if !spot.root.is_virtual() {
            needs.push(Need::Write { root: spot.root.given.clone(), path: spot.path() });
        }
        if spot.protected {
            needs.push(Need::WriteProtected(spot.path()));
        }
        // Whether an edit matches tells of the content.
        if matches!(self.intent, Intent::Edit(_)) {
            needs.extend(spot.read_needs());
        }
        needs
    }

    fn nature(&self) -> Nature {
        Nature::Commits
    }

    /// A file is replaced at one stroke, so it is as it was or as it was to be, unless someone else has changed it.
    async fn fate(&mut self, changes: &[FileChange]) -> Fate {
        let [change] = changes else { return Fate::Unknown };
        let Ok(Plan::File(found)) = self.look().await else { return Fate::Unknown };
        match (found.before().map(Digest::of), &self.intent) {
            _ if change.path != self.spot.path() => Fate::Unknown,
            (now, _) if now == change.before => Fate::NotDone,
            // How many there were is lost.
            (_, Intent::Edit(Edit { every: true, .. })) => Fate::Unknown,
            (now, intent) if now == change.after => Fate::Done(intent.report(self.reader, &self.spot, 1)),
            _ => Fate::Unknown,
        }
    }

    fn screen(&mut self, screen: Screen) {
        self.screen = Some(screen).filter(|_| !self.spot.root.is_virtual());
    }

    async fn preview(&mut self, card: &mut Card) -> Result<(), Failure> {
        // A quota is the whole folder's, so changes under one wait for each other.
        let shares_quota = self.spot.root.is_virtual() && !matches!(self.intent, Intent::Restore(_));
        let queue = self.files.queue(if shares_quota { self.spot.root.real.clone() } else { self.spot.real() });
        self._place_in_queue = Some(queue.lock_owned().await);
        let plan = self.plan().await;
        let path = self.spot.path();
        let mut line = None;
        match &plan {
            // The card goes into the log, even if the user says no.
            Ok(Plan::File(plan)) if self.spot.secret && plan.before().is_some() => {
                card.content = self.intent.without_the_file(&path);
                self.further_needs.push(Need::ReadSensitive(path.clone()));
            }
            Ok(Plan::File(plan)) => {
                let (content, first) = diff::show(
                    &path,
                    plan.before().map(|it| &it[..]),
                    plan.after.as_ref().unwrap_or(&Spliced::default()),
                );
                (card.content, line) = (content, Some(first));
            }
            Ok(Plan::Tree(tree)) => {
                self.screen.iter().try_for_each(|screen| tree.screen(&self.spot, screen))?;
                card.content = vec![CardContent::Markdown(tree.describe(&self.spot))];
                self.further_needs = tree.needs(&self.spot);
            }
            Err(_) if self.needs().into_iter().any(|need| self.guards_content(need)) => {}
            Err(failure) => return Err(failure.clone()),
        }
        card.locations = Vec::from_iter((!self.spot.root.is_virtual()).then_some(Location { path, line }));
        self.plan = Some(plan);
        Ok(())
    }

    async fn backups(&mut self) -> Result<Vec<Backup>, Failure> {
        let mut backups = match &self.plan {
            Some(Ok(Plan::File(plan))) => {
                let mode = plan.after.is_none().then(|| commit::mode_of(&self.spot)).flatten();
                let change = FileChange {
                    path: self.spot.path(),
                    before: plan.before().map(Digest::of),
                    kept: false,
                    after: plan.after.as_ref().map(Spliced::digest),
                    mode,
                };
                let keep = |before: &&Bytes| !self.spot.secret && before.len() as u64 <= MAX_BACKUP;
                vec![Backup { change, content: plan.before().filter(keep).cloned() }]
            }
            Some(Ok(Plan::Tree(tree))) => {
                let (tree, spot) = (tree.clone(), self.spot.clone());
                blocking(move || Ok(tree.backups(&spot, MAX_BACKUP))).await?
            }
            _ => Vec::new(),
        };
        for backup in &mut backups {
            backup.content.take_if(|content| self.files.secrets.occur_in(content));
        }
        Ok(backups)
    }

    async fn run(self: Box<Self>) -> Result<Product, Fault> {
        let Change { files, reader, spot, intent, plan, _place_in_queue, .. } = *self;
        if spot.protected {
            approved::note(spot.real());
        }
        let changed = spot.clone();
        let replaced = match plan.unwrap_or_else(|| Err(Failure::failed("the change was never shown")))? {
            Plan::Tree(tree) => blocking(move || tree.delete(&changed)).await.map(|()| 0)?,
            Plan::File(plan) => {
                let mode = if let Intent::Restore(restore) = &intent { restore.mode } else { None };
                let replaced = plan.replaced;
                plan.commit(&files, changed, mode).await?;
                replaced
            }
        };
        Ok(intent.report(reader, &spot, replaced))
    }
}

impl Intent {
    fn report(&self, reader: Reader, spot: &Spot, replaced: u32) -> Product {
        let name = spot.quoted();
        Product::Output(ToolOutput::from(match self {
            _ if reader == Reader::Guest => return Product::data(&FileReply::Changed(replaced)),
            Intent::Edit(_) if replaced > 1 => format!("Replaced {replaced} occurrences in {name}."),
            Intent::Edit(_) => format!("Edited {name}."),
            Intent::Delete => format!("Deleted {name}."),
            Intent::Write(_) | Intent::Restore(_) => format!("Wrote {name}."),
        }))
    }

    /// Shows the change without any of the file's own text.
    fn without_the_file(&self, path: &Path) -> Vec<CardContent> {
        let (note, old, new) = match self {
            Intent::Edit(edit) => ("Only the replaced text is shown", edit.old.as_bytes(), edit.new.as_bytes()),
            Intent::Write(content) => {
                ("All that the file holds is replaced. That is not shown", &b""[..], content.as_bytes())
            }
            Intent::Delete | Intent::Restore(_) => {
                ("All that the file holds goes. That is not shown", &b""[..], &b""[..])
            }
        };
        let note = CardContent::Markdown(format!("{note}, since the file may hold secrets."));
        [note].into_iter().chain(diff::show(path, Some(old), &Spliced::whole(new)).0).collect()
    }
}

impl Change {
    /// Whether a need stands for a question about reading the file.
    fn guards_content(&self, need: Need) -> bool {
        match need {
            Need::Read(_) => self.screen.as_ref().is_some_and(|allows| !allows(need)),
            need => matches!(need, Need::ReadSensitive(_)),
        }
    }

    /// What is there now.
    async fn look(&self) -> Result<Plan, Failure> {
        let (spot, workspace) = (self.spot.clone(), self.files.workspace()?.clone());
        let deleting = matches!(self.intent, Intent::Delete);
        let found = blocking(move || {
            match deleting.then(|| Tree::survey(&workspace, &spot, MAX_FILE as u64)).transpose()?.flatten() {
                Some(tree) => Ok(Err(tree)),
                None => commit::current(&spot, MAX_FILE).map(Ok),
            }
        });
        let on_disk = match found.await? {
            Ok(on_disk) => on_disk.map(Bytes::from),
            Err(tree) => return Ok(Plan::Tree(tree)),
        };
        let in_editor = if deleting { None } else { self.files.editor_text(&self.spot).await.map(Bytes::from) };
        Ok(Plan::File(FilePlan { on_disk, in_editor, after: None, for_editor: None, replaced: 0 }))
    }

    async fn plan(&self) -> Result<Plan, Failure> {
        let mut plan = match self.look().await? {
            Plan::File(plan) => plan,
            tree => return Ok(tree),
        };
        let missing = || self.spot.failure(&std::io::ErrorKind::NotFound.into());
        plan.after = match &self.intent {
            Intent::Write(content) if self.reader == Reader::Guest => Some(Spliced::whole(content.clone())),
            Intent::Write(content)
                if content.contains('\u{fffd}') && plan.before().is_some_and(|it| str::from_utf8(it).is_err()) =>
            {
                let why = "is not UTF-8, and this would lose its unreadable bytes; use edit_file";
                return Err(Failure::invalid(format!("{} {why}", self.spot.quoted())));
            }
            Intent::Write(content) => {
                Some(Spliced::whole(edit::in_style_of(plan.before().unwrap_or(&Bytes::new()), content)))
            }
            Intent::Edit(edit) => {
                let edited = edit.apply(&self.files.secrets, plan.before().ok_or_else(missing)?, MAX_FILE);
                let (edited, replaced) = edited.map_err(|failure| failure.within(self.spot.quoted()))?;
                plan.replaced = replaced;
                Some(edited)
            }
            Intent::Delete => plan.before().ok_or_else(missing).map(|_| None)?,
            Intent::Restore(restore) if plan.before().map(Digest::of) == restore.expected => {
                restore.content.clone().map(Spliced::whole)
            }
            Intent::Restore(_) => return Err(Failure::failed("something else has changed it since")),
        };
        let editor_sees_it = plan.in_editor.is_some() || plan.on_disk.is_none() || !self.files.client.reads_files();
        if self.files.client.writes_files()
            && !self.spot.root.is_virtual()
            && editor_sees_it
            && !plan.editor_hides_bytes()
        {
            let small = plan.after.as_ref().filter(|after| after.len() <= MAX_THROUGH_EDITOR);
            plan.for_editor = small.and_then(|after| String::from_utf8(after.pieces().concat()).ok());
        }
        if self.spot.root.kind == RootKind::Private {
            let growth =
                plan.after.as_ref().map_or(0, Spliced::len).saturating_sub(plan.before().map_or(0, Bytes::len));
            let spot = self.spot.clone();
            if growth > 0 && blocking(move || Tree::used_in(&spot)).await? + growth as u64 > QUOTA {
                let folder = text::code(&self.spot.root.given.to_string_lossy());
                return Err(Failure::denied(format!(
                    "{folder} would pass its quota of 64 MiB; delete something there"
                )));
            }
        }
        Ok(Plan::File(plan))
    }
}

impl FilePlan {
    /// What the change starts from.
    fn before(&self) -> Option<&Bytes> {
        self.in_editor.as_ref().filter(|_| !self.editor_hides_bytes()).or(self.on_disk.as_ref())
    }

    /// The editor has no unsaved changes, but shows the file without its byte-order mark or line endings.
    /// Writing its text back could change those, so the disk is used instead.
    fn editor_hides_bytes(&self) -> bool {
        let (Some(shown), Some(stored)) = (&self.in_editor, &self.on_disk) else { return false };
        let plain = |bytes: &[u8]| {
            String::from_utf8_lossy(bytes.strip_prefix(BOM).unwrap_or(bytes)).replace("\r\n", "\n").replace('\r', "\n")
        };
        shown != stored && plain(shown) == plain(stored)
    }

    async fn commit(self, files: &Files, spot: Spot, mode: Option<u32>) -> Result<(), Failure> {
        let Self { on_disk, in_editor, after, for_editor, .. } = self;
        if in_editor.is_some() && files.editor_text(&spot).await.map(Bytes::from) != in_editor {
            return Err(commit::changed(&spot));
        }
        if let Some(text) = for_editor {
            let path = spot.path();
            blocking(move || commit::make_way(&spot, on_disk.as_deref())).await?;
            return files.client.write_file(&path, &text).await;
        }
        blocking(move || commit::replace(&spot, on_disk.as_deref(), after.as_ref(), mode)).await
    }
}
