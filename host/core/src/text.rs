//! Small rules for text that several parts apply.

use std::borrow::Cow;

/// Whether `name` is 1 to `max` ASCII letters, digits, `_` or `-`.
pub fn is_identifier(name: &str, max: usize) -> bool {
    (1..=max).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// At most `max` bytes of `text`, and an ellipsis if there was more.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(max)]).into() }
}

/// Whether a character could drive a terminal or reorder text.
pub fn is_unprintable(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Shows, in place of each [unprintable](is_unprintable) character, its escaped spelling.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_unprintable(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// One printable line of at most `max` characters, for a title.
pub fn one_line(text: &str, max: usize) -> String {
    let words = text.split_whitespace().take(max).collect::<Vec<_>>().join(" ");
    let line = printable(&words);
    clip(&line, line.char_indices().nth(max).map_or(line.len(), |(end, _)| end)).into_owned()
}

/// Markdown that shows `text` as it is, whatever it holds.
pub fn fenced(text: &str) -> String {
    let fence = backticks_around(text, 3);
    format!("{fence}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text))
}

/// A Markdown code span that shows one line as it is.
pub fn code(text: &str) -> String {
    let (text, ticks) = (printable(text).replace('\n', "\\n"), backticks_around(text, 1));
    let pad = if ticks.len() > 1 { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

fn backticks_around(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

/// Names for an error message: "`a`, `b`", or "none".
pub fn names<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|name| code(name.as_ref())).collect();
    if quoted.is_empty() { "none".into() } else { quoted.join(", ") }
}

/// An error and its causes, on one line.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    // Some errors quote their cause, and some leave that to the caller.
    let join = |all: String, cause: String| if all.contains(&cause) { all } else { format!("{all}: {cause}") };
    chain.map(ToString::to_string).reduce(join).unwrap_or_default()
}

/// An error of the file system, with its remedy where that is always the same.
pub fn with_remedy(error: &std::io::Error) -> String {
    use std::io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    match error.kind() {
        StorageFull | QuotaExceeded => format!("{error}; free some space"),
        ReadOnlyFilesystem => format!("{error}; use a folder that can be written"),
        _ => error.to_string(),
    }
}

/// The text of a file that a person wrote, less any byte-order mark.
pub fn decode(bytes: &[u8]) -> std::io::Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(std::io::Error::new(std::io::ErrorKind::InvalidData, "it is not UTF-8; save it as UTF-8")),
    }
}

/// Reads a file that a person wrote.
pub fn read_file(path: &std::path::Path) -> std::io::Result<String> {
    decode(&std::fs::read(path)?)
}

/// The number of the line on which a parser's span starts.
pub fn line_at(text: &str, span: Option<std::ops::Range<usize>>) -> usize {
    text[..span.map_or(0, |span| span.start)].matches('\n').count() + 1
}
