//! Reading some lines of a file of any size, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use acpkit_core::Secrets;

pub(super) const DEFAULT_LINES: u64 = 100;
const MAX_LINE: usize = 5_000;
const MAX_PAGE: usize = 60_000;
/// How much more of a file is read just to say how many lines it has.
const MAX_COUNTED: usize = 32 << 20;

pub(super) struct Page {
    /// With LF line endings.
    pub text: String,
    offset: u64,
    lines: u64,
    /// None if the file is too long to count.
    total: Option<u64>,
    lossy: bool,
}

impl Page {
    pub(super) fn read(source: impl Read, offset: u64, limit: u64, secrets: &Secrets) -> io::Result<Self> {
        let mut decoded =
            encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let mut start = Vec::new();
        decoded.by_ref().take(8 << 10).read_to_end(&mut start)?;
        if start.contains(&0) {
            return Err(io::Error::other("it is a binary file"));
        }
        let mut reader = BufReader::with_capacity(64 << 10, io::Cursor::new(start).chain(decoded));
        let mut skipped = 0;
        while skipped < offset && reader.skip_until(b'\n')? > 0 {
            skipped += 1;
        }
        let (mut text, mut line, mut lines, mut lossy) = (String::new(), Vec::new(), 0, false);
        while lines < limit
            && text.len() < MAX_PAGE
            && (&mut reader).take((MAX_LINE + secrets.longest()) as u64).read_until(b'\n', &mut line)? > 0
        {
            let mut rest = if line.ends_with(b"\n") { 0 } else { reader.skip_until(b'\n')? };
            if line.len() > MAX_LINE {
                // A secret that is cut short would not be recognised later.
                secrets.mask(&mut line);
                rest += line.drain(MAX_LINE..).len();
            }
            let content = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(&line);
            lossy |= std::str::from_utf8(content).is_err_and(|error| error.error_len().is_some() || rest == 0);
            text += &String::from_utf8_lossy(content);
            if rest > 1 {
                text += &format!(" … [{rest} more bytes on this line]");
            }
            text.push('\n');
            line.clear();
            lines += 1;
        }
        let total = count_lines(&mut reader)?.map(|rest| skipped + lines + rest);
        Ok(Self { text, offset, lines, total, lossy })
    }

    /// The lines under a header that says how to get the next ones.
    pub(super) fn for_model(&self) -> String {
        let (first, last) = (self.offset.saturating_add(1), self.offset.saturating_add(self.lines));
        let extent = match self.total {
            Some(0) => return "The file is empty.".into(),
            Some(total) if self.lines == 0 => return format!("No lines there: the file has {total}."),
            Some(total) if total == last => format!("of {total}"),
            Some(total) => format!("of {total} | next offset {last}"),
            None => format!("of many | next offset {last}"),
        };
        let warning = if self.lossy { " | not UTF-8: \u{fffd} marks each unreadable byte" } else { "" };
        format!("@@ lines {first}-{last} {extent}{warning} @@\n{}", self.text)
    }
}

fn count_lines(reader: &mut impl BufRead) -> io::Result<Option<u64>> {
    let (mut count, mut seen, mut unended) = (0, 0, false);
    while seen <= MAX_COUNTED {
        let chunk = reader.fill_buf()?;
        let Some(last) = chunk.last() else { return Ok(Some(count + u64::from(unended))) };
        count += memchr::memchr_iter(b'\n', chunk).count() as u64;
        unended = *last != b'\n';
        let length = chunk.len();
        seen += length;
        reader.consume(length);
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

        #[test]
        fn pages_add_up_to_the_file(
            lines in prop::collection::vec(("[aé \t]{0,4}", "\r?\n"), 0..8),
            last in "[aé]{0,2}",
            mark in "\u{feff}?",
            limit in 1..4_usize,
        ) {
            let ended: String = lines.iter().map(|(line, ending)| format!("{line}{ending}")).collect();
            let (file, expected) = (format!("{mark}{ended}{last}"), format!("{ended}{last}"));
            let expected: Vec<_> = expected.lines().map(|line| format!("{line}\n")).collect();
            for (number, wanted) in expected.chunks(limit).enumerate() {
                let page = Page::read(file.as_bytes(), (number * limit) as u64, limit as u64, &Secrets::default()).unwrap();
                prop_assert_eq!((page.text, page.total), (wanted.concat(), Some(expected.len() as u64)));
            }
        }
    }
}
