//! `acpkit setup`.

use acpkit_host::{MirrorOptions, Options};
use serde_json::json;

use crate::arguments::Editor;
use crate::{Result, in_memory, note, own_path, print};

pub(crate) async fn setup(editor: Editor, target: &str, mirror: MirrorOptions, options: Options) -> Result {
    let (label, args) = if mirror.addresses.is_empty() {
        // An editor would hide why a target does not load.
        let agent = in_memory(options.clone())?.load_target(target).await?;
        (agent.component.label.to_string(), options.run_args(target))
    } else {
        ("remote".to_owned(), mirror.run_args()?)
    };
    let env = std::env::var_os("ACPKIT_HOME")
        .and_then(|home| std::path::absolute(home).ok())
        .map(|home| ("ACPKIT_HOME", home.to_string_lossy().into_owned()));
    let mut server = json!({"command": own_path(), "args": args, "env": serde_json::Value::from_iter(env)});
    if let Some(variable) = &mirror.token_env {
        note(format_args!("Fill in {variable} with your token."));
        server["env"][variable.as_str()] = "".into();
    }
    match editor {
        Editor::Zed => {
            note("Add this to Zed's settings.json:");
            server["type"] = "custom".into();
        }
        Editor::Jetbrains => note("Add this to ~/.jetbrains/acp.json:"),
    }
    print(format_args!("{:#}", json!({"agent_servers": {format!("acpkit {label}"): server}})))
}
