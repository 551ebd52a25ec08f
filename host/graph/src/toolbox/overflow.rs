//! Keeps a large tool result out of the model's context, in a file that the model can page through.

use std::sync::Arc;

use acpkit_core::card::Card;
use acpkit_core::effect::{Backup, Effect, Fate, FileChange, Nature, Need, Product, Screen};
use acpkit_core::message::{Part, text_of};
use acpkit_core::{Digest, Failure, Fault};
use acpkit_gate::Scope;
use acpkit_tools::files::Files;
use async_trait::async_trait;

/// About 20,000 tokens. A page from `read_file` is smaller.
const MAX_RESULT: usize = 80_000;
/// However small the window. It must hold both ends.
const MIN_RESULT: usize = 10_000;
/// How much of each end the model still sees.
const KEPT: usize = 4_000;
const MAX_LINE: usize = 4_000;

pub(super) struct SetAside {
    inner: Box<dyn Effect>,
    scope: Arc<Scope>,
    /// None if the model has no tool to read the file with.
    files: Option<Arc<Files>>,
}

impl SetAside {
    pub(super) fn around(inner: Box<dyn Effect>, scope: Arc<Scope>, files: Option<Arc<Files>>) -> Box<dyn Effect> {
        Box::new(Self { inner, scope, files })
    }
}

#[async_trait]
impl Effect for SetAside {
    fn needs(&self) -> Vec<Need> {
        self.inner.needs()
    }

    fn nature(&self) -> Nature {
        self.inner.nature()
    }

    async fn fate(&mut self, changes: &[FileChange]) -> Fate {
        self.inner.fate(changes).await
    }

    fn screen(&mut self, screen: Screen) {
        self.inner.screen(screen);
    }

    async fn preview(&mut self, card: &mut Card) -> Result<(), Failure> {
        self.inner.preview(card).await
    }

    async fn backups(&mut self) -> Result<Vec<Backup>, Failure> {
        self.inner.backups().await
    }

    async fn run(self: Box<Self>) -> Result<Product, Fault> {
        let mut product = self.inner.run().await?;
        let Product::Output(output) = &mut product else { return Ok(product) };
        let (text, log) = (text_of(&output.parts), &self.scope.gate.log);
        // A byte for each token is about a third of the window. That is read from the log, so a replay agrees.
        let window = log.state(|state| state.window).unwrap_or(u64::MAX);
        let most = window.clamp(MIN_RESULT as u64, MAX_RESULT as u64) as usize;
        if text.len() <= most {
            return Ok(product);
        }
        let text = wrapped(&log.secrets().scrub(&text));
        // Named by content, so that a replay comes to the same words without writing anything.
        let path = format!("/scratch/results/{}.txt", Digest::of(&text).short(16));
        let (kept, advice) = match &self.files {
            Some(_) if most < MAX_RESULT => {
                (KEPT, format!("The whole is in {path}: grep it, or read_file under {most} bytes at a time."))
            }
            Some(_) => {
                (KEPT, format!("The whole is in {path}: page through it with read_file, or search it with grep."))
            }
            None => (most / 2, "Ask for less.".into()),
        };
        // Removing secrets may have shortened it.
        let kept = kept.min(text.len() / 2);
        let head = &text[..text.floor_char_boundary(kept)];
        let tail = &text[text.ceil_char_boundary(text.len() - kept)..];
        let (left_out, lines) = (text.len() - head.len() - tail.len(), text.lines().count());
        let shortened =
            format!("{head}\n\n[{left_out} bytes are left out, of {lines} lines in all. {advice}]\n\n{tail}");
        if let Some(files) = self.files.filter(|_| !log.is_rehearsal()) {
            files.set_aside(&path, text).await?;
        }
        output.parts.retain(|part| matches!(part, Part::Media(_)));
        output.parts.insert(0, Part::Text(shortened));
        Ok(product)
    }
}

/// Breaks lines that `read_file` would cut short, as in minified JSON.
fn wrapped(text: &str) -> String {
    let mut wrapped = String::with_capacity(text.len());
    for mut line in text.split_inclusive('\n') {
        while line.len() > MAX_LINE {
            let (start, rest) = line.split_at(line.floor_char_boundary(MAX_LINE));
            wrapped.extend([start, "\n"]);
            line = rest;
        }
        wrapped += line;
    }
    wrapped
}
