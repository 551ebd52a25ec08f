//! The file tools as models see them, under the names and arguments that DeepAgents uses.

use std::sync::{Arc, LazyLock};

use acpkit_core::Failure;
use acpkit_core::card::{CardKind, DisplayHints};
use acpkit_core::effect::Effect;
use acpkit_core::manifest::Capability;
use acpkit_core::node::NodeContext;
use acpkit_core::tool::{Tool, ToolSpec, parse_arguments};
use serde_json::{Value, json};

use super::{Files, Reader};
use crate::arguments;

static SPECS: LazyLock<[(Capability, Arc<ToolSpec>); 7]> = LazyLock::new(|| {
    let file = json!({"type": "string", "description": "Absolute, or relative to the working directory."});
    let folder = json!({"type": "string", "description": "The working directory if left out."});
    let (text, count) = (json!({"type": "string"}), json!({"type": "integer", "minimum": 0}));
    let spec = |name, kind, title, description, schema| {
        ToolSpec::new(name, description, schema, DisplayHints::new(kind, title))
    };
    let ls = spec("ls", CardKind::Search, "List {path}", "List a folder.", arguments(&[], json!({"path": folder})));
    let read = spec(
        "read_file",
        CardKind::Read,
        "Read {file_path}",
        "Read `limit` lines (100 unless given) of a text file after skipping `offset`, or look at an image or PDF.",
        arguments(&["file_path"], json!({"file_path": file, "offset": count, "limit": count})),
    );
    let write = spec(
        "write_file",
        CardKind::Edit,
        "Write {file_path}",
        "Create a file, with its folders, or replace all of one. To change part of a file, use edit_file.",
        arguments(&["file_path", "content"], json!({"file_path": file, "content": text})),
    );
    let edit = spec(
        "edit_file",
        CardKind::Edit,
        "Edit {file_path}",
        "Replace text in a file. `old_string` must match exactly, whitespace included, and only once unless \
         `replace_all` is set.",
        arguments(
            &["file_path", "old_string", "new_string"],
            json!({"file_path": file, "old_string": text, "new_string": text, "replace_all": {"type": "boolean"}}),
        ),
    );
    let delete = spec(
        "delete",
        CardKind::Delete,
        "Delete {file_path}",
        "Delete a file, or a folder with all that it holds.",
        arguments(&["file_path"], json!({"file_path": file})),
    );
    let glob = spec(
        "glob",
        CardKind::Search,
        "Glob {pattern}",
        "Find files by a pattern such as `*.rs` (any depth) or `src/**/test_*.py`. Ignored files are left out.",
        arguments(&["pattern"], json!({"pattern": text, "path": folder})),
    );
    let mode = json!({"type": "string", "enum": ["files_with_matches", "content", "count"]});
    let grep = spec(
        "grep",
        CardKind::Search,
        "Search {pattern}",
        "Find literal text, not a regular expression, in a file or a folder's files. Returns paths unless \
         `output_mode` is `content` or `count`. Ignored files are left out.",
        arguments(
            &["pattern"],
            json!({"pattern": text, "path": folder, "glob": text, "output_mode": mode, "max_count": count}),
        ),
    );
    use Capability::{Read, Write};
    [(Read, ls), (Read, read), (Write, write), (Write, edit), (Write, delete), (Read, glob), (Read, grep)]
});

struct FileTool {
    files: Arc<Files>,
    capability: &'static Capability,
    spec: &'static Arc<ToolSpec>,
}

pub(crate) fn tools(files: &Arc<Files>) -> impl Iterator<Item = Arc<dyn Tool>> {
    SPECS.iter().map(|(capability, spec)| Arc::new(FileTool { files: files.clone(), capability, spec }) as _)
}

/// How to show a guest's own call: as the tool that does the same.
pub fn card_hints(name: &str) -> &'static DisplayHints {
    let find = |name: &str| SPECS.iter().map(|(_, spec)| spec).find(|spec| spec.name == name);
    &find(name).or_else(|| find("read_file")).expect("read_file is among the tools").display
}

impl Tool for FileTool {
    fn spec(&self) -> &Arc<ToolSpec> {
        self.spec
    }

    fn capability(&self) -> Option<Capability> {
        Some(self.capability.clone())
    }

    fn prepare(&self, arguments: &Value, _: Arc<dyn NodeContext>) -> Result<Box<dyn Effect>, Failure> {
        let op = parse_arguments(&json!({"tool": self.spec.name, "arguments": arguments}));
        // The schema names the argument at fault, and is compiled only if there is one.
        let op = op.map_err(|failure| self.spec.check_arguments(arguments).err().unwrap_or(failure))?;
        self.files.prepare_for(Reader::Model, op)
    }
}
