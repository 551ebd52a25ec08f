//! Replacing text in a file. It works on bytes, and none outside a replaced span changes.

use std::borrow::Cow;
use std::ops::Range;

use acpkit_core::{Failure, Secrets};
use bytes::Bytes;
use memchr::memmem;
use unicode_normalization::UnicodeNormalization;

use super::splice::Spliced;

pub(crate) const BOM: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Edit {
    pub old: String,
    pub new: String,
    pub every: bool,
}

/// What an edit does: from its first change to its last, the content becomes `text`.
struct Replacement {
    span: Range<usize>,
    text: Vec<u8>,
    occurrences: u32,
}

impl Edit {
    /// The edited content, and how many occurrences were replaced. No known secret is revealed or changed, since a
    /// broken one would no longer be recognised.
    pub(super) fn apply(
        &self,
        secrets: &Secrets,
        content: &Bytes,
        max_length: usize,
    ) -> Result<(Spliced, u32), Failure> {
        let Replacement { span, text, occurrences } = match secrets.occur_in(content) {
            true => self.replace_around(secrets, content, max_length)?,
            false => self.replace(content, max_length)?,
        };
        Ok((Spliced::new(content, span, text), occurrences))
    }

    fn replace_around(&self, secrets: &Secrets, content: &[u8], max_length: usize) -> Result<Replacement, Failure> {
        // No UTF-8 text can match this byte or add it, so each one stays, in order, for its original to go back.
        const HIDDEN: u8 = 0xff;
        let mut masked = content.to_vec();
        secrets.mask_with(HIDDEN, &mut masked);
        let mut replacement = self.replace(&masked, max_length)?;
        let originals = replacement.span.clone().filter(|place| masked[*place] == HIDDEN).map(|place| content[place]);
        for (byte, original) in replacement.text.iter_mut().filter(|byte| **byte == HIDDEN).zip(originals) {
            *byte = original;
        }
        Ok(replacement)
    }

    fn replace(&self, content: &[u8], max_length: usize) -> Result<Replacement, Failure> {
        let (old, new) = (self.old.as_bytes(), self.new.as_bytes());
        if old.is_empty() {
            return Err(Failure::invalid("old_string is empty; to create or replace a file, use write_file"));
        }
        if old == new {
            return Err(Failure::invalid("old_string and new_string are the same"));
        }
        if content.starts_with(b"\xff\xfe") || content.starts_with(b"\xfe\xff") {
            return Err(Failure::invalid("the file is UTF-16, and only UTF-8 can be edited"));
        }
        // Models see and write LF. Text that spells out a carriage return is taken literally.
        let view = if old.contains(&b'\r') || memchr::memchr(b'\r', content).is_none() {
            View::exact(content)
        } else {
            View::without_cr(content)
        };
        let starts: Vec<_> = memmem::find_iter(&view.text, old).collect();
        let overlaps = |first: usize| memmem::find(&view.text[first + 1..], old).is_some();
        match starts[..] {
            [] => return Err(self.absent(content)),
            [first, ..] if !self.every && overlaps(first) => {
                let count = starts.len().max(2);
                let advice = "add surrounding text to pick one, or set replace_all";
                return Err(Failure::invalid(format!("old_string occurs {count} times; {advice}")));
            }
            _ => {}
        }
        if starts.len().saturating_mul(new.len()) > max_length {
            return Err(Failure::invalid(format!("the result would pass {} MiB", max_length >> 20)));
        }

        // Lines that the two texts share keep their own endings.
        let head = common(old.iter(), new.iter());
        let tail = common(old[head..].iter().rev(), new[head..].iter().rev());
        let with_lf = &new[head..new.len() - tail];
        let with_crlf = crlf(with_lf);
        let first = view.source(starts[0] + head);
        let (mut text, mut copied) = (Vec::new(), first);
        for start in &starts {
            text.extend_from_slice(&content[copied..view.source(start + head)]);
            text.extend_from_slice(if view.is_crlf_near(start + head) { &with_crlf } else { with_lf });
            copied = view.source(start + old.len() - tail);
        }
        Ok(Replacement { span: first..copied, text, occurrences: starts.len() as u32 })
    }

    fn absent(&self, content: &[u8]) -> Failure {
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        let composed = |text: &str| text.nfc().collect::<String>();
        let (old, text) = (squeezed(&self.old), squeezed(&String::from_utf8_lossy(content)));
        Failure::invalid(if !old.is_ascii() && std::str::from_utf8(content).is_err() {
            "old_string was not found: the file is not UTF-8, so match only its ASCII text"
        } else if !old.is_empty() && text.contains(&old) {
            "old_string was not found as written: its whitespace differs from the file's (tabs, spaces or line breaks)"
        } else if !old.is_ascii() && composed(&text).contains(&composed(&old)) {
            "old_string was not found as written: its accents are encoded differently from the file's (NFC or NFD)"
        } else {
            "old_string was not found; read the file again and copy the text exactly"
        })
    }
}

/// A file's content, perhaps with the CR of each CRLF left out.
struct View<'a> {
    text: Cow<'a, [u8]>,
    /// The places in `text` of the line feeds that lost one.
    stripped: Vec<usize>,
    line_feeds: Vec<usize>,
}

impl<'a> View<'a> {
    fn exact(content: &'a [u8]) -> Self {
        Self { text: content.into(), stripped: Vec::new(), line_feeds: Vec::new() }
    }

    fn without_cr(content: &[u8]) -> Self {
        let (mut text, mut stripped, mut copied) = (Vec::with_capacity(content.len()), Vec::new(), 0);
        for cr in memmem::find_iter(content, b"\r\n") {
            text.extend_from_slice(&content[copied..cr]);
            stripped.push(text.len());
            copied = cr + 1;
        }
        text.extend_from_slice(&content[copied..]);
        let line_feeds = if stripped.is_empty() { Vec::new() } else { memchr::memchr_iter(b'\n', &text).collect() };
        Self { text: text.into(), stripped, line_feeds }
    }

    /// The place in the content. A CR goes with its line feed.
    fn source(&self, place: usize) -> usize {
        place + self.stripped.partition_point(|stripped| *stripped < place)
    }

    /// Whether the line at `place` ends in CRLF, or if it has no end, the one before.
    fn is_crlf_near(&self, place: usize) -> bool {
        let next = self.line_feeds.get(self.line_feeds.partition_point(|feed| *feed < place));
        next.or(self.line_feeds.last()).is_some_and(|feed| self.stripped.binary_search(feed).is_ok())
    }
}

pub(super) fn common<'a>(a: impl Iterator<Item = &'a u8>, b: impl Iterator<Item = &'a u8>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

fn crlf(text: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(text.len());
    for &byte in text {
        if byte == b'\n' && converted.last() != Some(&b'\r') {
            converted.push(b'\r');
        }
        converted.push(byte);
    }
    converted
}

/// New content for a file, with the byte-order mark and line endings that the model was not shown.
pub(super) fn in_style_of(existing: &[u8], content: &str) -> Vec<u8> {
    let mark = if existing.starts_with(BOM) && !content.starts_with('\u{feff}') { BOM } else { b"" };
    let crlfs = memmem::find_iter(existing, b"\r\n").count();
    if crlfs > 0 && crlfs == memchr::memchr_iter(b'\n', existing).count() {
        [mark, &crlf(content.as_bytes())].concat()
    } else {
        [mark, content.as_bytes()].concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn edit(content: &[u8], old: &str, new: &str, every: bool) -> Result<Vec<u8>, String> {
        let edit = Edit { old: old.into(), new: new.into(), every };
        let edited = edit.apply(&Secrets::default(), &Bytes::copy_from_slice(content), 1 << 20);
        edited.map(|(edited, _)| edited.pieces().concat()).map_err(|failure| failure.message)
    }

    #[test]
    fn new_lines_follow_the_local_ending_and_old_ones_keep_theirs() {
        assert_eq!(edit(b"a\r\nb\r\nc\n", "a\nb", "a\nx\nb", false).unwrap(), b"a\r\nx\r\nb\r\nc\n");
        assert_eq!(edit(b"a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nd", false).unwrap(), b"a\r\nb\nd\r\n");
        assert_eq!(edit(b"k\r\nk\nk", "k", "1\n2", true).unwrap(), b"1\r\n2\r\n1\n2\n1\n2");
        assert_eq!(edit(b"a\r\nb\r\n", "\nb", "", false).unwrap(), b"a\r\n");
    }

    #[test]
    fn a_carriage_return_that_is_spelled_out_is_literal() {
        assert_eq!(edit(b"a\r\nb\r\n", "\r\n", "\n", true).unwrap(), b"a\nb\n");
    }

    #[test]
    fn errors_say_what_differs() {
        assert!(edit(b"\tif x {\n", "    if x {", "y", false).unwrap_err().contains("whitespace differs"));
        assert!(edit(b"caf\xe9", "café", "y", false).unwrap_err().contains("not UTF-8"));
        assert!(edit(b"aaa", "aa", "y", false).unwrap_err().contains("occurs 2 times"));
    }

    proptest! {
        #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_byte_outside_the_span_changes(
            [before, after] in prop::array::uniform2(prop::collection::vec(
                prop::sample::select(vec![&b"x"[..], b"\n", b"\r\n", b"\rx", b"\t", b"\xe9", BOM]), 0..12)),
            span in "<[ab\n]{0,6}>",
            new in "[ab<>é\n]{0,8}",
            windows: bool,
        ) {
            prop_assume!(span != new);
            let (before, after) = (before.concat(), after.concat());
            let stored = if windows { crlf(span.as_bytes()) } else { span.clone().into_bytes() };
            let edited = edit(&[&before[..], &stored, &after].concat(), &span, &new, false).unwrap();
            let middle = edited.strip_prefix(&before[..]).and_then(|rest| rest.strip_suffix(&after[..])).unwrap();
            prop_assert_eq!(std::str::from_utf8(middle).unwrap().replace("\r\n", "\n"), new);
        }
    }
}
