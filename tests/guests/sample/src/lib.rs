//! The agent of `tests/fixtures`: a tool, a node, a question, a channel, a command, a memory and an asset.

use acpkit_guest::prelude::*;

const TURNS: Channel<u32> = Channel::sum("turns");

/// Counts the words in a file.
#[tool]
fn count_words(path: String) -> Result<String> {
    Ok(files::read(&path)?.split_whitespace().count().to_string())
}

/// Asks the user where the notes should go.
#[tool]
fn publish() -> Result<String> {
    let place = Question::one_of("Where should the notes go?", ["wiki", "mail"]).interrupt()?;
    Ok(format!("Sent to the {place}."))
}

fn agent() -> Agent {
    let counting = Bundle::new("counting").channel(TURNS).after_turn(|| Ok(TURNS.write(1)));
    let assistant = Assistant::new("You keep notes.")
        .tool(count_words())
        .tool(publish())
        .host_tools(host_tools::WRITE)
        .host_tools(host_tools::TODOS)
        .with(counting);
    Agent::new("sample", assistant)
        .requests([Capability::Model, Capability::Read, Capability::Write])
        .memory("/assets/guide.md")
        .memory("/memories/AGENTS.md")
        .command(Command::new("turns", "Count the finished turns"), |_| session::say(TURNS.read()?))
}

export!(agent());
