//! File operations. A guest's calls and a model's carry the same names and arguments, so one policy covers both.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::message::Media;

/// A call of a file tool. Relative paths start at the session's directory, which is also the default `path`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum FileOp {
    Ls {
        path: Option<String>,
    },
    ReadFile {
        file_path: String,
        /// Lines to skip, and to show. A guest gets the whole text.
        offset: Option<u64>,
        limit: Option<u64>,
    },
    /// `offset` and `length` are in bytes.
    ReadBytes {
        file_path: String,
        offset: u64,
        length: u32,
    },
    WriteFile {
        file_path: String,
        content: String,
    },
    /// Unless `replace_all` is set, `old_string` must occur only once.
    EditFile {
        file_path: String,
        old_string: String,
        new_string: String,
        replace_all: Option<bool>,
    },
    /// A file, or a folder with all that it holds.
    Delete {
        file_path: String,
    },
    /// A pattern with no slash matches at any depth.
    Glob {
        pattern: String,
        path: Option<String>,
        max_count: Option<u32>,
    },
    /// `pattern` is literal text, and `glob` picks the files to search.
    Grep {
        pattern: String,
        path: Option<String>,
        glob: Option<String>,
        output_mode: Option<GrepMode>,
        max_count: Option<u32>,
    },
}

impl FileOp {
    /// The file, or the folder to look in.
    pub fn path(&self) -> &str {
        match self {
            FileOp::Ls { path } | FileOp::Glob { path, .. } | FileOp::Grep { path, .. } => {
                path.as_deref().unwrap_or(".")
            }
            FileOp::ReadFile { file_path, .. }
            | FileOp::ReadBytes { file_path, .. }
            | FileOp::WriteFile { file_path, .. }
            | FileOp::EditFile { file_path, .. }
            | FileOp::Delete { file_path } => file_path,
        }
    }
}

/// What a search reports: a hit for each line with `Content`, and otherwise one for each file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrepMode {
    #[default]
    FilesWithMatches,
    Content,
    Count,
}

/// What a guest gets from a [`FileOp`]. The operation decides the variant.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileReply {
    Text(String),
    Bytes(Media),
    /// How many spans an edit replaced.
    Changed(u32),
    Listing(Listing),
    Hits(Hits),
}

/// What `Ls` or `Glob` found.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// Whether there were more than the limit.
    pub truncated: bool,
}

/// A file or folder in a [`Listing`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Relative to the session's directory where it lies within that.
    pub path: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_directory: bool,
    /// In bytes. 0 for a folder.
    pub size: u64,
}

/// What `Grep` found.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Hits {
    pub hits: Vec<Hit>,
    /// Whether there were more than the limit.
    pub truncated: bool,
    /// Files that were not searched, being secret-like or barred by the policy.
    pub skipped: Vec<String>,
}

/// A matching line or file, as the [`GrepMode`] has it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hit {
    pub path: String,
    /// The line's number, or in `Count` mode the number of matching lines.
    pub line: u64,
    /// The line, clipped if it is long. Empty unless the mode is `Content`.
    pub text: String,
}

/// Whether a real path is the home folder or one above it, and so holds far more than a project.
pub fn is_wide(real: &Path) -> bool {
    static HOME: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::home_dir().map(|home| home.canonicalize().unwrap_or(home)));
    real.parent().is_none() || HOME.as_ref().is_some_and(|home| home.starts_with(real))
}
