//! `acpkit inspect`: what a component could do, told before it is run on anything of the user's.

use std::fmt::Write as _;
use std::sync::Arc;

use acpkit_host::core::client::Unattended;
use acpkit_host::core::manifest::{AgentInfo, Capability, Manifest};
use acpkit_host::core::text;
use acpkit_host::core::tool::ToolSpec;
use acpkit_host::{Agent, ApprovalLevel, Error, Options, Runtime, Setup};
use serde_json::{Value, json};

use crate::{Result, in_memory, print};

/// An agent's graph, as its factory builds it for an empty folder.
struct Shape {
    tools: Vec<Arc<ToolSpec>>,
    host_tools: Vec<String>,
    mermaid: String,
    graphs: Value,
}

pub(crate) async fn inspect(target: &str, json: bool, may_build: bool, mut options: Options) -> Result {
    if !may_build && acpkit_host::is_source(target, &options.paths) {
        let why = "building it would run its code outside the sandbox";
        return Err(Error::Usage(format!("{target} is source, and {why}; add --build if you trust it")));
    }
    (options.no_mcp, options.mcp_config, options.approve) = (true, None, Some(ApprovalLevel::Ask));
    let runtime = in_memory(options)?;
    let (component, only) = runtime.load_component(target).await?;
    let (manifest, digest) = (&component.plugin.manifest, format!("sha256:{}", component.plugin.digest));
    let agent =
        |name| Agent::new(component.clone(), Some(name)).map_err(|failure| Error::Usage(format!("{target} {failure}")));
    let mut agents = Vec::new();
    for name in
        only.as_deref().map_or_else(|| manifest.agents.iter().map(|info| &*info.name).collect(), |name| vec![name])
    {
        let agent = agent(name)?;
        agents.push((agent.info().clone(), shape(&runtime, agent).await.map_err(|error| error.to_string())));
    }
    let provided = runtime.provider(component.clone()).await?.tools;
    if json {
        let agents = agents.into_iter().map(|(info, shape)| {
            let mut agent = json!(info);
            match shape {
                Ok(Shape { tools, host_tools, mermaid, graphs }) => {
                    (agent["tools"], agent["host_tools"], agent["mermaid"], agent["graphs"]) =
                        (json!(tools), json!(host_tools), mermaid.into(), graphs);
                }
                Err(why) => agent["error"] = why.into(),
            }
            agent
        });
        let mut report = json!(manifest);
        (report["source"], report["digest"], report["tools"]) =
            (json!(component.source), digest.into(), json!(provided));
        report["agents"] = agents.collect();
        return print(format_args!("{report:#}"));
    }
    let mut report =
        format!("{} {}, from {}\n{digest}\n\n", short(&manifest.name), short(&manifest.version), component.source);
    report += &powers(manifest);
    if !provided.is_empty() {
        report += &format!("\nTools that it provides to other agents:\n{}", tool_lines(&provided));
    }
    agents.iter().for_each(|(info, shape)| report += &describe(info, shape));
    print(text::printable(report.trim_end()))
}

async fn shape(runtime: &Runtime, agent: Arc<Agent>) -> Result<Shape> {
    let empty = tempfile::tempdir().map_err(|error| Error::writing(&std::env::temp_dir(), error))?;
    let session =
        runtime.host(agent).await?.new_session(Setup::in_directory(empty.path()), |_| Arc::new(Unattended)).await?;
    let program = session.program().await?;
    let (tools, host_tools) = (program.blueprint.tools.clone(), program.blueprint.host_tools.clone());
    Ok(Shape { tools, host_tools, mermaid: program.mermaid(), graphs: json!(program.blueprint.graphs) })
}

/// A guest's words, kept from passing for more of the report.
fn short(text: &str) -> String {
    text::one_line(text, 160)
}

fn powers(manifest: &Manifest) -> String {
    let has = |capability| manifest.capabilities.contains(&capability);
    let mut free = vec!["compute, talk to you, and keep notes in folders of its own".to_owned()];
    let mut asked = Vec::new();
    let mut never = Vec::new();
    let mut sort =
        |capability, without_asking: Option<&str>, with_asking: &[&str], otherwise: &str| match has(capability) {
            true => {
                free.extend(without_asking.map(Into::into));
                asked.extend(with_asking.iter().map(ToString::to_string));
            }
            false => never.push(otherwise.to_owned()),
        };
    let spend =
        "use the model that you chose, at your cost and within your budget, sending it whatever the agent can read";
    sort(Capability::Model, Some(spend), &["use another model"], "use a model, or spend your money");
    sort(
        Capability::Read,
        Some("read the files in the project that you open"),
        &["read files that look secret, such as .env"],
        "read your files",
    );
    sort(
        Capability::Write,
        None,
        &["change and delete files in the project that you open; you see each change first"],
        "change your files",
    );
    let commands = [
        "run commands that are confined to the project",
        "run an unconfined command, which can do anything that you can",
    ];
    sort(Capability::Shell, None, &commands, "run commands");
    sort(Capability::ExternalTools, None, &["use the tools of your MCP servers"], "use your MCP servers");
    sort(Capability::OpenUrl, None, &["have you open a web page"], "have you open a web page");
    let hosts: Vec<_> = manifest
        .capabilities
        .iter()
        .filter_map(|it| if let Capability::Http(host) = it { Some(host) } else { None })
        .collect();
    asked.extend((!hosts.is_empty()).then(|| format!("send anything that it knows to {}", text::names(&hosts))));
    match has(Capability::Browse) {
        true => asked.push("fetch any public web page; an address can carry what the agent knows to that site".into()),
        false => never.push(format!("contact any {}web site by itself", if hosts.is_empty() { "" } else { "other " })),
    }
    never.push("see your API keys or your environment, or open a file outside the project by itself".into());

    let mut report = String::new();
    let needs =
        manifest.settings.iter().map(|it| ("setting", it)).chain(manifest.secrets.iter().map(|it| ("secret", it)));
    let needs = needs.map(|(kind, it)| {
        format!(
            "the {}{kind} {}: {}",
            if it.required { "" } else { "optional " },
            short(&it.name),
            short(&it.description)
        )
    });
    let sections = [
        ("Without asking, it can:", free),
        ("If you approve, it can:", asked),
        ("It cannot:", never),
        ("It needs from you:", needs.collect()),
    ];
    for (heading, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        let _ = writeln!(report, "{heading}\n{}", lines.iter().map(|line| format!("  - {line}\n")).collect::<String>());
    }
    report + "With `--approve edits` or `all`, some of what needs approval no longer does.\n"
}

fn tool_lines(tools: &[Arc<ToolSpec>]) -> String {
    tools.iter().map(|tool| format!("  - {}: {}\n", short(&tool.name), short(&tool.description))).collect()
}

fn describe(info: &AgentInfo, shape: &std::result::Result<Shape, String>) -> String {
    let mut report = format!("\nAgent {}. {}\n", text::code(&short(&info.name)), short(&info.description));
    let controls = &info.controls;
    let lists: [(_, Vec<_>); 5] = [
        ("Modes", controls.modes.iter().map(|mode| &mode.choice.id).collect()),
        ("Models", controls.models.iter().map(|model| &model.id).collect()),
        ("Options", controls.options.iter().map(|option| &option.label.id).collect()),
        ("Commands", controls.commands.iter().map(|command| &command.name).collect()),
        ("Host tools", shape.iter().flat_map(|shape| &shape.host_tools).collect()),
    ];
    for (heading, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
        let _ = writeln!(report, "{heading}: {}", text::names(names));
    }
    let _ = match shape {
        Ok(shape) if shape.tools.is_empty() => writeln!(report, "\n```mermaid\n{}```", shape.mermaid),
        Ok(shape) => writeln!(report, "Its own tools:\n{}\n```mermaid\n{}```", tool_lines(&shape.tools), shape.mermaid),
        Err(why) => writeln!(report, "Its graph cannot be drawn without a real session: {}", text::one_line(why, 500)),
    };
    report
}
