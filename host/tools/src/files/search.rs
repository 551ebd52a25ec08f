//! `ls`, `glob` and `grep`.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use acpkit_core::effect::{Need, Screen};
use acpkit_core::files::{Entry, GrepMode, Hit, Hits, Listing};
use acpkit_core::{Failure, Secrets, lock, text};
use cap_std::fs::File;
use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use unicode_normalization::UnicodeNormalization;

use super::walk::{Visited, Walk, all_entries};
use super::workspace::{Spot, Workspace, open_regular};

const MAX_PATTERN: usize = 10_000;
const MAX_HIT: usize = 500;
/// A file with a longer line is searched up to that line.
const MAX_LINE: usize = 64 << 20;

/// What every search is given.
pub(super) struct Search<'a> {
    pub workspace: &'a Workspace,
    pub start: &'a Spot,
    pub limit: usize,
    pub stop: &'a AtomicBool,
    pub screen: Option<&'a Screen>,
}

/// A glob over paths from the start of a search. With no slash, it matches names at any depth.
pub(super) struct Pattern {
    matcher: GlobMatcher,
    by_name: bool,
}

impl Pattern {
    pub(super) fn new(pattern: &str, start: &Spot) -> Result<Self, Failure> {
        let within = Path::new(pattern).strip_prefix(start.path()).ok().and_then(Path::to_str);
        let relative = within.unwrap_or(pattern).trim_start_matches("./").trim_start_matches('/');
        let glob = GlobBuilder::new(checked(relative)?).literal_separator(true).build();
        let glob = glob.map_err(|error| Failure::invalid(error.to_string()))?;
        Ok(Self { matcher: glob.compile_matcher(), by_name: !pattern.contains('/') })
    }

    fn matches(&self, file: &Visited<'_>) -> bool {
        if self.by_name { self.matcher.is_match(file.name) } else { self.matcher.is_match(file.path) }
    }
}

pub(super) fn literal(text: &str) -> Result<RegexMatcher, Failure> {
    if text.contains('\n') {
        return Err(Failure::invalid("the pattern must be one line: grep matches within lines"));
    }
    // An accented letter has two encodings that look alike.
    let mut spellings: Vec<String> = vec![checked(text)?.nfc().collect(), text.into(), text.nfd().collect()];
    spellings.dedup();
    let matcher = RegexMatcherBuilder::new().fixed_strings(true).line_terminator(Some(b'\n')).build_many(&spellings);
    matcher.map_err(|error| Failure::invalid(error.to_string()))
}

fn checked(pattern: &str) -> Result<&str, Failure> {
    match pattern.len() {
        0 => Err(Failure::invalid("the pattern is empty")),
        1..=MAX_PATTERN => Ok(pattern),
        _ => Err(Failure::invalid(format!("the pattern is over {MAX_PATTERN} bytes"))),
    }
}

impl Search<'_> {
    pub(super) fn list(&self) -> io::Result<Listing> {
        let (folder, real) = (self.start.open_folder()?, self.start.real());
        let entries = all_entries(&folder)?.into_iter();
        let entries =
            entries.filter(|(name, _)| self.start.root.is_virtual() || !self.workspace.forbids(&real.join(name)));
        let entries = entries.take(self.limit + 1).map(|(name, kind)| {
            // This follows a link only as far as it stays within the folder.
            let metadata = folder.metadata(&name).ok();
            let is_directory = kind.is_dir() || metadata.as_ref().is_some_and(|it| it.is_dir());
            let size = metadata.filter(|it| it.is_file()).map_or(0, |it| it.len());
            Entry { path: self.name(name.as_ref()), is_directory, size }
        });
        let (entries, truncated) = self.cut(entries.collect());
        Ok(Listing { entries, truncated })
    }

    /// Sizes cost a system call for each file, so they are left at 0 unless `sized`.
    pub(super) fn glob(&self, pattern: &Pattern, sized: bool) -> io::Result<Listing> {
        let (entries, truncated) = self.walk(|file| {
            let entry = pattern.matches(&file).then(|| {
                let size =
                    sized.then(|| file.folder.symlink_metadata(file.name).ok()).flatten().map_or(0, |it| it.len());
                Entry { path: self.name(file.path), is_directory: false, size }
            });
            Vec::from_iter(entry)
        })?;
        Ok(Listing { entries, truncated })
    }

    pub(super) fn grep(
        &self,
        matcher: &RegexMatcher,
        only: Option<&Pattern>,
        mode: GrepMode,
        secrets: &Secrets,
    ) -> io::Result<Hits> {
        let hits_in = |file, path: &dyn Fn() -> String| {
            let mut lines = matching_lines(file, matcher, mode, self.limit + 1, secrets);
            let hits = lines.drain(..).map(|(line, text)| Hit { path: path(), line, text });
            hits.collect::<Vec<_>>()
        };
        match self.start.open_file() {
            Err(error) if error.kind() == io::ErrorKind::IsADirectory => {}
            file => {
                let (hits, truncated) = self.cut(hits_in(file?, &|| self.start.name.to_string_lossy().into()));
                return Ok(Hits { hits, truncated, skipped: Vec::new() });
            }
        }
        let barred = |path: &Path| self.screen.is_some_and(|allows| !allows(Need::Read(self.start.path().join(path))));
        let skipped = Mutex::new(Vec::new());
        let (hits, truncated) = self.walk(|file| match file.secret || barred(file.path) {
            _ if only.is_some_and(|pattern| !pattern.matches(&file)) => Vec::new(),
            true => {
                lock(&skipped).push(self.name(file.path));
                Vec::new()
            }
            false => {
                open_regular(file.folder, file.name).map_or(Vec::new(), |it| hits_in(it, &|| self.name(file.path)))
            }
        })?;
        let mut skipped = std::mem::take(&mut *lock(&skipped));
        skipped.sort_unstable();
        Ok(Hits { hits, truncated, skipped })
    }

    fn walk<T: Send>(&self, visit: impl Fn(Visited<'_>) -> Vec<T> + Sync) -> io::Result<(Vec<T>, bool)> {
        let Search { workspace, start, limit, stop, .. } = *self;
        Ok(self.cut(Walk { workspace, start, limit, stop, visit }.run()?))
    }

    fn cut<T>(&self, mut found: Vec<T>) -> (Vec<T>, bool) {
        let truncated = found.len() > self.limit;
        found.truncate(self.limit);
        (found, truncated)
    }

    fn name(&self, from_start: &Path) -> String {
        self.start.name.join(from_start).to_string_lossy().into_owned()
    }
}

/// Each line's number and text, or in the other modes, one entry for the file.
fn matching_lines(
    file: File,
    matcher: &RegexMatcher,
    mode: GrepMode,
    limit: usize,
    secrets: &Secrets,
) -> Vec<(u64, String)> {
    thread_local! {
        static SEARCHER: RefCell<Searcher> = RefCell::new(
            SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_LINE)).build(),
        );
    }
    let (mut lines, mut count) = (Vec::new(), 0);
    let sink = sinks::Lossy(|number, line| {
        // Whether a guess matches part of a secret would give the secret away.
        let line = secrets.scrub(line.trim_end_matches(['\r', '\n']));
        if matches!(line, Cow::Owned(_)) && matcher.is_match(line.as_bytes()).is_ok_and(|matched| !matched) {
            return Ok(true);
        }
        count += 1;
        if mode == GrepMode::Content {
            lines.push((number, text::clip(&line, MAX_HIT).into_owned()));
        }
        Ok(mode != GrepMode::FilesWithMatches && lines.len() < limit)
    });
    // What was found before a read failed still stands.
    let _ = SEARCHER.with_borrow_mut(|searcher| searcher.search_reader(matcher, file, sink));
    if mode != GrepMode::Content && count > 0 {
        lines.push((count, String::new()));
    }
    lines
}
