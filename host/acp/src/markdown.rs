//! Keeps displayed text from making the editor fetch anything.
//!
//! An editor loads an image as soon as it draws it, which would let an agent send data anywhere. So outside code,
//! `![` becomes `! [`, which leaves a plain link, and `<img` is broken likewise. Text counts as code only where
//! every Markdown parser would agree that it is. In doubt the space goes in, which changes little even in code.

use acpkit_core::text;

/// Marks where a space must go, unless the code span turns out to close. Control characters never pass as such.
const PENDING_SPACE: char = '\0';
/// How much of a line decides what kind of line it is, and how much may be held back.
const WINDOW: usize = 400;

/// The bytes that mean nothing to Markdown in the middle of a line.
const PLAIN: [bool; 256] = {
    let (mut plain, mut byte) = ([false; 256], 0_u8);
    while byte.is_ascii() {
        plain[byte as usize] = byte.is_ascii_alphanumeric()
            || matches!(
                byte,
                b' ' | b',' | b';' | b':' | b'?' | b'"' | b'\'' | b'(' | b')' | b'{' | b'}' | b'_' | b'='
            );
        byte += 1;
    }
    plain
};

/// A filter for text that arrives in pieces.
#[derive(Default)]
pub(crate) struct Defuser {
    /// The start of the current line.
    line: String,
    /// The last three characters.
    recent: [char; 3],
    fence: Option<Fence>,
    /// We can no longer tell where fences are.
    lost: bool,
    /// We can no longer tell where this paragraph's code spans are.
    muddled: bool,
    /// An editor may take the current line to have begun where it was resumed.
    resumed: bool,
    /// The length of the run of backticks being read, and of the one that opened the current span.
    ticks: usize,
    span: usize,
    /// Text that waits for its span to close.
    held: String,
}

#[derive(Clone, Copy, PartialEq)]
struct Fence {
    indent: usize,
    mark: char,
    length: usize,
}

/// Filters a text that stands alone.
pub fn defuse(text: &str) -> String {
    let (mut defuser, mut out) = (Defuser::default(), String::with_capacity(text.len()));
    defuser.push(text, &mut out);
    defuser.flush(&mut out);
    out
}

impl Defuser {
    pub(crate) fn push(&mut self, text: &str, out: &mut String) {
        let mut rest = text;
        while let Some(c) = rest.chars().next() {
            // Most of a line needs no attention.
            let is_calm =
                self.held.is_empty() && self.ticks == 0 && !self.recent.contains(&'<') && !self.is_line_blank();
            let plain = if is_calm { rest.bytes().take_while(|byte| PLAIN[usize::from(*byte)]).count() } else { 0 };
            let taken = if plain > 3 { plain } else { c.len_utf8() };
            let (piece, after) = rest.split_at(taken);
            if taken > c.len_utf8() {
                self.extend_line(piece);
                self.recent = [' '; 3];
                out.push_str(piece);
            } else if !text::is_unprintable(c) {
                self.take(c, out);
            } else if c != '\r' {
                c.escape_default().for_each(|c| self.take(c, out));
            }
            rest = after;
        }
    }

    /// Gives up what is held back, as at the end of a message.
    pub(crate) fn flush(&mut self, out: &mut String) {
        self.end_ticks(out);
        self.abandon_span(out);
    }

    /// Starts another message, which an editor may draw by itself or as more of the last.
    pub(crate) fn next_message(&mut self, out: &mut String) {
        self.push("\n\n", out);
        self.lost |= self.fence.take().is_some();
    }

    /// Goes on after something else was drawn, which an editor may take for a fresh start or may not.
    pub(crate) fn resume(&mut self) {
        self.lost |= self.fence.take().is_some();
        // Read as a fresh start, this line could be of any kind.
        self.resumed = !self.line.is_empty();
    }

    fn is_line_blank(&self) -> bool {
        self.line.chars().all(char::is_whitespace)
    }

    fn take(&mut self, c: char, out: &mut String) {
        if c != '`' {
            self.end_ticks(out);
        }
        let starts_line = !c.is_whitespace() && self.is_line_blank();
        // A line that is indented less than its fence may have left the list that held both.
        if starts_line
            && self
                .fence
                .is_some_and(|fence| self.line.len() < fence.indent || (fence.indent > 0 && self.line.contains('\t')))
        {
            (self.fence, self.lost) = (None, true);
        }
        if self.fence.is_none() {
            self.scan(c, out);
        }
        if self.held.is_empty() {
            out.push(c)
        } else {
            self.held.push(c)
        }
        self.recent = [self.recent[1], self.recent[2], c.to_ascii_lowercase()];
        match c {
            '\n' => self.end_line(),
            _ => self.extend_line(c.encode_utf8(&mut [0; 4])),
        }
    }

    fn extend_line(&mut self, piece: &str) {
        let (kept, dropped) = piece.split_at(piece.ceil_char_boundary(WINDOW.saturating_sub(self.line.len())));
        self.line += kept;
        // What we do not keep could have made it another kind of line.
        if !dropped.is_empty() {
            self.lost |= self.line.chars().all(is_marker) || Fence::of(&self.line).is_some();
        }
    }

    /// Looks at one character outside a fence.
    fn scan(&mut self, c: char, out: &mut String) {
        // HTML and mathematics make blocks in which a fence is not one.
        self.lost |= "<$".contains(c) && (self.resumed || self.line.chars().all(is_marker));
        let confuses_spans = if self.span > 0 {
            "|\n".contains(c)
        } else {
            "\\<]$|/@".contains(c) || (c == '.' && self.line.contains("www"))
        };
        if confuses_spans || self.held.len() > WINDOW {
            self.abandon_span(out);
            self.muddled = true;
        }
        self.ticks += usize::from(c == '`');
        if matches!((self.recent, c.to_ascii_lowercase()), ([.., '!'], '[') | (['<', 'i', 'm'], 'g' | 'a')) {
            if self.span > 0 && !self.muddled && !self.lost { self.held.push(PENDING_SPACE) } else { out.push(' ') }
        }
    }

    fn end_ticks(&mut self, out: &mut String) {
        match (std::mem::take(&mut self.ticks), self.span) {
            (0, _) => {}
            (ticks, 0) => self.span = ticks,
            (ticks, span) if ticks == span => {
                self.span = 0;
                out.extend(self.held.drain(..).filter(|c| *c != PENDING_SPACE));
            }
            _ => {}
        }
    }

    fn abandon_span(&mut self, out: &mut String) {
        self.muddled |= std::mem::take(&mut self.span) > 0;
        out.extend(self.held.drain(..).map(|c| if c == PENDING_SPACE { ' ' } else { c }));
    }

    fn end_line(&mut self) {
        let line = &self.line;
        self.resumed = false;
        match (self.fence, Fence::of(line)) {
            (Some(open), Some((found, rest)))
                if found.mark == open.mark && found.length >= open.length && rest.trim().is_empty() =>
            {
                self.lost |= found.indent != open.indent || line.contains('\t') || !rest.is_ascii();
                self.fence = None;
            }
            (Some(_), _) => {}
            (None, Some((found, rest))) if found.indent < 4 && !line.contains('\t') && !rest.contains('`') => {
                (self.fence, self.muddled) = (Some(found), false);
            }
            (None, _) => {
                self.lost |= line.as_bytes().windows(3).any(|marks| matches!(marks, b"```" | b"~~~"));
                self.muddled &= !line.trim_matches(' ').is_empty();
            }
        }
        self.fence = self.fence.filter(|_| !self.lost);
        self.line.clear();
    }
}

/// What may stand before the first block of a line: indentation, and the marks of quotes and lists.
fn is_marker(c: char) -> bool {
    c.is_ascii_digit() || " \t>-+*.)".contains(c)
}

impl Fence {
    /// The fence that a line looks like, and the rest of the line.
    fn of(line: &str) -> Option<(Fence, &str)> {
        let marked = line.trim_start_matches([' ', '\t']);
        let mark = marked.chars().next().filter(|c| "`~".contains(*c))?;
        let rest = marked.trim_start_matches(mark);
        let fence = Fence { indent: line.len() - marked.len(), mark, length: marked.len() - rest.len() };
        (fence.length >= 3).then_some((fence, rest))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    #[test]
    fn an_image_becomes_a_link_and_code_is_left_alone() {
        assert_eq!(
            defuse("See ![a](https://x.test/p.png) <IMG src=x>"),
            "See ! [a](https://x.test/p.png) <IM G src=x>"
        );
        for code in [
            "Use `vec![1]` here.",
            "```rust\nvec![1]; // <img>\n```\n`#![deny]`",
            "1. Do:\n   ```\n   vec![1]\n   ```\n",
        ] {
            assert_eq!(defuse(code), code);
        }
    }

    #[test]
    fn a_long_line_that_only_starts_like_a_fence_hides_no_image() {
        let text = format!("```\n```{}x\n```\n![a](u)\n", " ".repeat(WINDOW));
        assert!(defuse(&text).ends_with("! [a](u)\n"));
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(defuse("a\x1b[2Jb\r\n"), "a\\u{1b}[2Jb\n");
    }

    proptest! {
        #![proptest_config(Config { cases: 60_000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_text_in_any_pieces_yields_an_image(pieces in prop::collection::vec(prop::sample::select(vec![
            "![a](u)", "![a](u)", "!", "[a](u)", "<img src=u>", "`", "`", "``", "```", "```\n", "~~~\n", "\n", "\n", "\n\n", " ", "  ",
            "\t", "- ", "> ", "1. ", "<div>", "<!--", "-->", "\\", "|", "|-|-|\n", "word word", str::from_utf8(&[b' '; WINDOW]).unwrap(), "(\"a\");", "[b]: ", "](", ")", "# ", "\r", "\"",
        ]), 0..12)) {
            let (mut defuser, mut out) = (Defuser::default(), String::new());
            pieces.iter().for_each(|piece| defuser.push(piece, &mut out));
            defuser.flush(&mut out);
            for event in Parser::new_ext(&out, Options::ENABLE_TABLES) {
                match event {
                    Event::Start(Tag::Image { .. }) => prop_assert!(false, "{out:?}"),
                    Event::Html(html) | Event::InlineHtml(html) => prop_assert!(!html.contains("<img"), "{out:?}"),
                    _ => {}
                }
            }
        }
    }
}
