//! What a prompt holds: checking it, finding its command, and reading the files that it links to.

use std::ops::RangeInclusive;
use std::sync::Arc;

use acpkit_core::files::{FileOp, FileReply};
use acpkit_core::manifest::PromptKinds;
use acpkit_core::message::{Media, Part, Resource};
use acpkit_core::{Fault, text};
use acpkit_gate::Scope;
use acpkit_tools::files::Files;
use url::Url;

use crate::SessionError;

/// How much of one linked file goes into the prompt. The model can read on with its tools.
const MAX_LINKED: usize = 200_000;

pub(crate) fn check(parts: &[Part], accepts: PromptKinds) -> Result<(), SessionError> {
    for part in parts {
        let refused = match part {
            Part::Media(media) if media.bytes().is_err() => {
                return Err(SessionError::Invalid("an attachment is not valid base64".into()));
            }
            Part::Media(media) if media.mime_type.starts_with("image/") => (!accepts.image).then_some("images"),
            Part::Media(media) if media.mime_type.starts_with("audio/") => (!accepts.audio).then_some("audio"),
            Part::Media(_) | Part::Resource(Resource { name: None, .. }) => {
                (!accepts.embedded_context).then_some("embedded resources")
            }
            Part::Thought(_) | Part::Call(_) => Some("thoughts or calls"),
            Part::Text(_) | Part::Resource(_) => None,
        };
        if let Some(kind) = refused {
            return Err(SessionError::Invalid(format!("this agent does not accept {kind} in a prompt")));
        }
    }
    let is_blank = |part: &Part| matches!(part, Part::Text(text) if text.trim().is_empty());
    if parts.iter().all(is_blank) { Err(SessionError::Invalid("the prompt is empty".into())) } else { Ok(()) }
}

/// A prompt that starts with `/name`.
pub(crate) struct Slash {
    /// In lower case.
    pub name: String,
    /// The rest of the prompt.
    pub rest: Vec<Part>,
}

impl Slash {
    pub(crate) fn parse(parts: &[Part]) -> Option<Self> {
        let [Part::Text(first), others @ ..] = parts else { return None };
        let line = first.trim().strip_prefix('/')?;
        let (name, text) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let text = Some(text.trim()).filter(|text| !text.is_empty()).map(|text| Part::Text(text.into()));
        Some(Self { name: name.to_lowercase(), rest: text.into_iter().chain(others.iter().cloned()).collect() })
    }
}

/// The first of a prompt's own words, as a title.
pub(crate) fn title(parts: &[Part]) -> Option<String> {
    let mut texts =
        parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(text::one_line(text, 80)) } else { None });
    texts.find(|title| !title.is_empty())
}

/// Fills in each link to a file with its text, or with why that could not be read, and adds the images that links
/// lead to. Says whether there were any.
pub(crate) async fn read_links(
    parts: &mut Vec<Part>,
    accepts: PromptKinds,
    files: &Arc<Files>,
    scope: &Arc<Scope>,
) -> Result<bool, Fault> {
    let (mut any, mut images) = (false, Vec::new());
    for part in parts.iter_mut() {
        let Part::Resource(Resource { uri, text: content @ None, .. }) = part else { continue };
        let Some((file_path, lines)) = target(uri) else { continue };
        let is_image =
            [".png", ".jpg", ".jpeg", ".gif", ".webp"].iter().any(|it| file_path.to_lowercase().ends_with(it));
        let op = match is_image && accepts.image {
            true => FileOp::ReadBytes { file_path, offset: 0, length: Media::MAX_BYTES as u32 + 1 },
            false => FileOp::ReadFile { file_path, offset: None, limit: None },
        };
        let unreadable = |why: &dyn std::fmt::Display| Some(format!("[It could not be read: {why}]"));
        match Fault::split(acpkit_graph::file_call(files, scope.slot()?, op).await)? {
            Ok(FileReply::Text(text)) => *content = Some(excerpt(&text, lines)),
            Ok(FileReply::Bytes(read)) => match Media::recognise(&read.bytes().unwrap_or_default()) {
                Ok(image) => images.push(Part::Media(image)),
                Err(why) => *content = unreadable(&why),
            },
            Ok(_) => continue,
            Err(failure) => *content = unreadable(&failure),
        }
        any = true;
    }
    parts.extend(images);
    Ok(any)
}

/// The file that a link names, and the lines that a fragment such as `#L5:15` or `#L10-L20` picks.
fn target(uri: &str) -> Option<(String, Option<RangeInclusive<usize>>)> {
    let url = match Url::parse(uri) {
        // A bare path, perhaps with a drive letter.
        Err(url::ParseError::RelativeUrlWithoutBase) => return Some((uri.into(), None)),
        Ok(url) if url.scheme().len() == 1 => return Some((uri.into(), None)),
        url => url.ok().filter(|url| url.scheme() == "file")?,
    };
    let lines = url.fragment().and_then(|fragment| {
        let range = fragment.strip_prefix('L')?;
        let (first, last) = range.split_once([':', '-']).unwrap_or((range, range));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.trim_start_matches('L').parse().ok()?);
        // A selection can be made upwards.
        Some(first.min(last)..=first.max(last))
    });
    Some((url.to_file_path().ok()?.into_os_string().into_string().ok()?, lines))
}

fn excerpt(text: &str, lines: Option<RangeInclusive<usize>>) -> String {
    let count = text.lines().count();
    if lines.as_ref().is_some_and(|lines| *lines.start() > count) {
        return format!("[The file has only {count} lines.]");
    }
    let picked =
        (1..).zip(text.lines()).filter(|(number, _)| lines.as_ref().is_none_or(|lines| lines.contains(number)));
    let mut excerpt = picked.map(|(_, line)| line).collect::<Vec<_>>().join("\n");
    if let left_out @ 1.. = excerpt.len().saturating_sub(MAX_LINKED) {
        excerpt.truncate(excerpt.floor_char_boundary(MAX_LINKED));
        excerpt += &format!("\n[{left_out} more bytes are left out.]");
    }
    excerpt
}

#[cfg(all(test, unix))]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_link_leads_to_its_file_and_its_lines(
            name in "[aé #%?:+&\\\\20]{0,8}",
            first in 1..10_usize,
            more in 0..10_usize,
            between in ":|-|-L",
        ) {
            let (path, last) = (format!("/folder/{name}.txt"), first + more);
            let uri = format!("{}#L{first}{between}{last}", Url::from_file_path(&path).unwrap());
            let (found, lines) = target(&uri).unwrap();
            prop_assert_eq!(found, path);
            let numbered = |lines: RangeInclusive<usize>| lines.map(|line| line.to_string()).collect::<Vec<_>>();
            prop_assert_eq!(excerpt(&numbered(1..=12).join("\r\n"), lines), numbered(first..=last.min(12)).join("\n"));
        }
    }
}
