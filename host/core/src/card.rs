//! How calls and events appear to the user.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{is_default, text};

const MAX_TITLE: usize = 200;
const MAX_PREVIEW: usize = 600;
/// Arguments that, in a tool with no hints, are taken to be the file that it works on.
const PATH_ARGUMENTS: [&str; 6] = ["destination_path", "file_path", "filepath", "path", "source_path", "target_path"];

/// A call or an event as the user sees it. ACP carries it as a tool call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// What a later [`CardChange`] cites.
    pub id: String,
    pub title: String,
    pub kind: CardKind,
    pub status: CardStatus,
    /// Absolute paths.
    #[serde(default, skip_serializing_if = "is_default")]
    pub locations: Vec<Location>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub content: Vec<CardContent>,
}

/// A place that a call works on, which an editor can follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub path: PathBuf,
    /// Counts from 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub line: Option<u32>,
}

/// The sort of work that a card shows. Editors pick an icon from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CardKind {
    Read,
    Edit,
    Delete,
    Move,
    Search,
    Execute,
    Think,
    Fetch,
    #[default]
    Other,
}

/// How far a card's work has come. `Completed` and `Failed` are final.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CardStatus {
    /// Awaiting approval.
    Pending,
    #[default]
    InProgress,
    Completed,
    Failed,
}

/// One block of a card's body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CardContent {
    Markdown(String),
    Diff(Diff),
}

/// A change to a file, as the text before and after. The client works out what differs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    pub path: PathBuf,
    /// None for a new file.
    pub old: Option<String>,
    pub new: String,
}

/// A card's new status, and its new content unless that is empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CardChange {
    pub id: String,
    pub status: CardStatus,
    #[serde(default, skip_serializing_if = "is_default")]
    pub content: Vec<CardContent>,
}

impl CardContent {
    /// The start of some output, shown as plain text.
    pub fn preview(output: &str) -> Self {
        Self::Markdown(text::fenced(&text::clip(output, MAX_PREVIEW)))
    }

    /// Makes a guest's diff name an absolute path, as ACP requires.
    pub fn rooted(self, cwd: &Path) -> Self {
        match self {
            Self::Diff(diff) => Self::Diff(Diff { path: cwd.join(diff.path), ..diff }),
            markdown => markdown,
        }
    }
}

/// How to show a tool's calls. In templates, `{name}` stands for that argument.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DisplayHints {
    pub kind: Option<CardKind>,
    /// A template.
    pub title: Option<String>,
    /// Arguments that hold paths.
    pub locations: Vec<String>,
    /// Templates.
    pub content: Vec<CardContent>,
}

impl DisplayHints {
    /// `title` is a template. Locations are left to be guessed from the arguments.
    pub fn new(kind: CardKind, title: &str) -> Self {
        Self { kind: Some(kind), title: Some(title.into()), ..Self::default() }
    }

    /// The card for one call. What the hints leave out is guessed from the tool's name and arguments.
    pub fn card(&self, id: &str, tool: &str, arguments: &Value, cwd: &Path) -> Card {
        let argument = |name: &str| arguments.get(name).and_then(Value::as_str);
        let paths: Vec<&str> = match &self.locations[..] {
            [] => PATH_ARGUMENTS.into_iter().find_map(argument).into_iter().collect(),
            names => names.iter().filter_map(|name| argument(name)).collect(),
        };
        let first_text = || arguments.as_object()?.values().find_map(Value::as_str);
        let title = match &self.title {
            Some(template) => fill(template, arguments, text::code),
            None => match paths.first().copied().or_else(first_text) {
                Some(subject) => format!("{tool} {}", text::code(&text::one_line(subject, 80))),
                None => tool.to_owned(),
            },
        };
        let raw = |template: &str| fill(template, arguments, str::to_owned);
        let content = self.content.iter().map(|content| match content {
            CardContent::Markdown(template) => CardContent::Markdown(raw(template)),
            CardContent::Diff(Diff { path, old, new }) => CardContent::Diff(Diff {
                path: cwd.join(raw(&path.to_string_lossy())),
                old: old.as_deref().map(raw),
                new: raw(new),
            }),
        });
        Card {
            id: id.into(),
            title: Card::title(&title),
            kind: self.kind.unwrap_or_else(|| CardKind::guess(tool)),
            status: CardStatus::InProgress,
            locations: paths.into_iter().map(|path| Location { path: cwd.join(path), line: None }).collect(),
            content: content.collect(),
        }
    }
}

impl Card {
    /// A card of the host's own, which no call stands behind.
    pub fn notice(title: &str, status: CardStatus) -> Self {
        Self { id: crate::random_id(), title: Self::title(title), status, ..Self::default() }
    }

    /// Tells of something that went wrong without ending the turn.
    pub fn problem(title: &str, detail: &str) -> Self {
        Self { content: vec![CardContent::preview(detail)], ..Self::notice(title, CardStatus::Failed) }
    }

    /// Makes any text fit for a title.
    pub fn title(text: &str) -> String {
        text::one_line(text, MAX_TITLE)
    }
}

impl CardKind {
    fn guess(tool: &str) -> Self {
        let tool = tool.to_ascii_lowercase();
        let kind_of = |word: &str| match word {
            "fetch" | "download" | "scrape" | "requests" | "navigate" => Some(Self::Fetch),
            "search" | "find" | "query" | "grep" => Some(Self::Search),
            "read" | "list" | "get" | "extract" => Some(Self::Read),
            "write" | "edit" | "patch" | "update" | "save" | "create" | "copy" => Some(Self::Edit),
            "delete" | "remove" => Some(Self::Delete),
            "move" | "rename" => Some(Self::Move),
            "bash" | "command" | "execute" | "run" | "shell" | "terminal" => Some(Self::Execute),
            _ => None,
        };
        tool.split(['_', '-']).find_map(kind_of).unwrap_or_default()
    }
}

/// Replaces each `{name}` with that argument, passed through `quote`. An argument that was not given leaves nothing.
pub fn fill(template: &str, arguments: &Value, quote: impl Fn(&str) -> String) -> String {
    // A template can repeat a large argument any number of times.
    const MAX_FILLED: usize = 4 << 20;
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').filter(|(name, _)| text::is_identifier(name, 64)) {
            Some((name, rest)) => {
                match arguments.get(name) {
                    _ if filled.len() > MAX_FILLED => break,
                    None | Some(Value::Null) => {}
                    Some(Value::String(text)) => filled += &quote(text),
                    Some(other) => filled += &quote(&other.to_string()),
                }
                filled += rest;
            }
            None => filled.extend(["{", piece]),
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn arguments_are_not_read_as_templates_or_markdown() {
        let hints = DisplayHints::new(CardKind::Search, "Find {query} in {place}");
        let card = hints.card("1", "find", &json!({"query": "{place} `x`\n", "place": 3}), Path::new("/w"));
        assert_eq!(card.title, r"Find `` {place} `x`\n `` in `3`");
    }

    #[test]
    fn a_tool_without_hints_gets_a_kind_title_and_location() {
        let card = DisplayHints::default().card("1", "save_note", &json!({"n": "x", "path": "a.md"}), Path::new("/w"));
        assert_eq!((card.kind, &*card.title), (CardKind::Edit, "save_note `a.md`"));
        assert_eq!(card.locations[0].path, Path::new("/w/a.md"));
    }
}
