//! What a card shows of a change.

use std::ops::Range;
use std::path::Path;

use acpkit_core::card::{CardContent, Diff};
use memchr::{memchr_iter, memrchr_iter};

use super::edit::common;
use super::splice::Spliced;

/// Editors want whole files. Past this size they get the changed lines with some context.
const MAX_WHOLE: usize = 128 << 10;
/// Past this, on either side, even those are cut, and the card says so.
const MAX_SHOWN: usize = 1 << 20;
const CONTEXT_LINES: usize = 3;

/// The diff, and the number of the first changed line.
pub(super) fn show(path: &Path, old: Option<&[u8]>, new: &Spliced) -> (Vec<CardContent>, u32) {
    let before = old.unwrap_or_default();
    let replaced = &before[new.head.len()..before.len() - new.tail.len()];
    let alike = common(replaced.iter(), new.middle.iter());
    let head = new.head.len() + alike;
    let line = memchr_iter(b'\n', &before[..head]).count() as u32 + 1;
    let (mut start, mut unchanged) = (0, 0);
    let mut notes = Vec::new();
    if before.len().max(new.len()) > MAX_WHOLE && old.is_some() {
        let tail = new.tail.len() + common(replaced[alike..].iter().rev(), new.middle[alike..].iter().rev());
        let context_start = memrchr_iter(b'\n', &before[..head]).nth(CONTEXT_LINES).map_or(0, |feed| feed + 1);
        start = context_start.max(head.saturating_sub(MAX_WHOLE / 2));
        let after = &before[before.len() - tail..];
        let context = memchr_iter(b'\n', after).nth(CONTEXT_LINES).map_or(tail, |feed| feed + 1);
        unchanged = tail - context.min(MAX_WHOLE / 2);
        if start + unchanged > 0 {
            notes.push(format!("The file is large, so this shows only what changes, from line {line}."));
        }
    }
    let mut excerpt = |side: &str, length: usize, copy: &dyn Fn(Range<usize>) -> Vec<u8>| {
        let end = length - unchanged;
        let shown = copy(start..end.min(start + MAX_SHOWN));
        if shown[..shown.len().min(8192)].contains(&0) {
            return format!("({length} bytes of binary data)\n");
        }
        if let hidden @ 1.. = end - start - shown.len() {
            notes.push(format!("{hidden} more bytes of the {side} text are not shown."));
        }
        String::from_utf8_lossy(&shown).into_owned()
    };
    let old = old.map(|old| excerpt("old", old.len(), &|part| old[part].into()));
    let diff = Diff { path: path.into(), old, new: excerpt("new", new.len(), &|part| new.copy(part)) };
    let note = (!notes.is_empty()).then(|| CardContent::Markdown(notes.join(" ")));
    (note.into_iter().chain([CardContent::Diff(diff)]).collect(), line)
}
