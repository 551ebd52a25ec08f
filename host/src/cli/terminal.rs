//! A terminal as a session's client: the answer on stdout, and all else on stderr.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex};

use acpkit_host::async_trait;
use acpkit_host::core::card::{Card, CardContent, CardStatus, Diff};
use acpkit_host::core::client::{Client, Consent, FormReply, Permission, Update};
use acpkit_host::core::plan::{EntryStatus, Plan};
use acpkit_host::core::question::Expects;
use acpkit_host::core::{Failure, lock, text};
use anstyle::{AnsiColor, Style};
use rustyline::error::ReadlineError;
use serde_json::{Map, Value, json};
use similar::{ChangeTag, TextDiff};

const DIM: Style = Style::new().dimmed();
const BOLD: Style = Style::new().bold();
const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();

pub(crate) struct Terminal {
    /// Whether the answer is printed as it comes.
    streams: bool,
    coloured: bool,
    /// None if nobody is there to answer. Held for the length of a question.
    keyboard: Option<tokio::sync::Mutex<()>>,
    screen: Mutex<Screen>,
}

#[derive(Default)]
struct Screen {
    /// The id of the message being printed.
    message: Option<String>,
    /// The answer's last line, or a thought's or a command's, has not been ended.
    answer_open: bool,
    aside_open: bool,
    /// What came for stderr while a question was being asked.
    held: Option<String>,
    text: String,
    calls: Vec<Value>,
    /// Each card's place among the calls.
    places: HashMap<String, usize>,
}

/// What a turn said and did, for `--json`.
pub(crate) struct Transcript {
    pub text: String,
    pub calls: Vec<Value>,
}

impl Terminal {
    pub(crate) fn new(streams: bool) -> Arc<Self> {
        let attended = io::stdin().is_terminal() && io::stderr().is_terminal();
        let coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        Arc::new(Self { streams, coloured, keyboard: attended.then(Default::default), screen: Mutex::default() })
    }

    pub(crate) fn take_transcript(&self) -> Transcript {
        let Screen { text, calls, .. } = std::mem::take(&mut *lock(&self.screen));
        Transcript { text, calls }
    }

    fn paint(&self, style: Style, text: &str) -> String {
        let text = text::printable(text);
        if self.coloured { format!("{style}{text}{style:#}") } else { text.into() }
    }

    fn answer(&self, screen: &mut Screen, message: &str, text: &str) {
        let is_next = screen.message.replace(message.into()).is_some_and(|last| last != message);
        if is_next {
            screen.text += "\n\n";
        }
        screen.text += text;
        if !self.streams {
            return;
        }
        if screen.aside_open {
            screen.aside("\n");
        }
        let gap = if !is_next {
            ""
        } else if screen.answer_open {
            "\n\n"
        } else {
            "\n"
        };
        let mut stdout = io::stdout().lock();
        let _ = write!(stdout, "{gap}{}", text::printable(&text.replace('\r', ""))).and_then(|()| stdout.flush());
        screen.answer_open = !text.ends_with('\n');
    }

    fn describe(&self, card: &Card) -> String {
        let content = card.content.iter().map(|content| match content {
            CardContent::Markdown(markdown) => self.paint(Style::new(), unfenced(markdown)) + "\n",
            CardContent::Diff(diff) => self.diff(diff),
        });
        [format!("\n{}\n", self.paint(BOLD, &card.title))].into_iter().chain(content).collect()
    }

    fn diff(&self, Diff { path, old, new }: &Diff) -> String {
        let mut config = TextDiff::configure();
        let diff =
            config.timeout(std::time::Duration::from_secs(2)).diff_lines(old.as_deref().unwrap_or_default(), new);
        let mut lines =
            vec![self.paint(DIM, &format!("{}{}", path.display(), if old.is_none() { " (new)" } else { "" }))];
        for hunk in diff.unified_diff().iter_hunks() {
            lines.push(self.paint(DIM, &hunk.header().to_string()));
            lines.extend(hunk.iter_changes().map(|change| {
                let style = match change.tag() {
                    ChangeTag::Delete => RED,
                    ChangeTag::Insert => GREEN,
                    ChangeTag::Equal => Style::new(),
                };
                self.paint(style, &format!("{}{}", change.tag(), change.value().trim_end_matches(['\r', '\n'])))
            }));
        }
        lines.join("\n") + "\n"
    }

    fn plan(&self, plan: Option<&Plan>) -> String {
        let lines = plan.iter().flat_map(|plan| &plan.entries).map(|entry| {
            let (mark, style) = match entry.status {
                EntryStatus::Pending => (' ', Style::new()),
                EntryStatus::InProgress => ('>', BOLD),
                EntryStatus::Completed => ('x', DIM),
            };
            self.paint(style, &format!("  [{mark}] {}", text::one_line(&entry.content, 200))) + "\n"
        });
        lines.collect()
    }

    /// Shows `preamble`, and asks until `read` accepts a reply. None if the user ends the input.
    async fn ask<T>(&self, preamble: &str, prompt: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        lock(&self.screen).line(preamble);
        lock(&self.screen).held = Some(String::new());
        let answer = loop {
            let Ok(reply) = read_line(prompt.into(), Vec::new()).await else { break None };
            if let Some(answer) = read(reply.trim()) {
                break Some(answer);
            }
        };
        lock(&self.screen).release();
        answer
    }
}

/// Reads one line with editing, on a thread of its own.
pub(crate) async fn read_line(prompt: String, history: Vec<String>) -> Result<String, ReadlineError> {
    let read = tokio::task::spawn_blocking(move || {
        // Stdout may be a pipe that wants only the answer.
        let behavior =
            if io::stdin().is_terminal() { rustyline::Behavior::PreferTerm } else { rustyline::Behavior::Stdio };
        let mut editor =
            rustyline::DefaultEditor::with_config(rustyline::Config::builder().behavior(behavior).build())?;
        history.iter().try_for_each(|line| editor.add_history_entry(line).map(drop))?;
        editor.readline(&prompt)
    });
    read.await.unwrap_or(Err(ReadlineError::Eof))
}

/// The inside of Markdown that is one code block.
fn unfenced(markdown: &str) -> &str {
    let fence = markdown.lines().next().filter(|line| line.starts_with("```"));
    fence
        .and_then(|fence| markdown.strip_prefix(fence)?.strip_suffix(fence))
        .map_or(markdown, |inside| inside.trim_matches('\n'))
}

impl Screen {
    fn aside(&mut self, text: &str) {
        // On one screen, the two streams share their lines.
        if self.answer_open && io::stdout().is_terminal() {
            self.end_answer();
        }
        self.aside_open = !text.ends_with('\n');
        match &mut self.held {
            Some(held) => *held += text,
            None => _ = io::stderr().write_all(text.as_bytes()),
        }
    }

    fn line(&mut self, text: &str) {
        if !text.is_empty() {
            let start = if self.aside_open { "\n" } else { "" };
            self.aside(&format!("{start}{}\n", text.trim_end_matches('\n')));
        }
    }

    fn release(&mut self) {
        let _ = io::stderr().write_all(self.held.take().unwrap_or_default().as_bytes());
    }

    fn end_answer(&mut self) {
        if std::mem::take(&mut self.answer_open) {
            let _ = writeln!(io::stdout());
        }
    }
}

#[async_trait]
impl Client for Terminal {
    fn update(&self, update: Update<'_>) {
        let screen = &mut *lock(&self.screen);
        match update {
            Update::Text { message, text } => self.answer(screen, message, text),
            Update::Thought { text, .. } | Update::Output { text, .. } if self.keyboard.is_some() => {
                screen.aside(&self.paint(DIM, text))
            }
            Update::User(message) => screen.line(&self.paint(BOLD, &format!("> {}", message.text()))),
            Update::Card { card, call } => {
                let (name, input) = call.unzip();
                screen.places.insert(card.id.clone(), screen.calls.len());
                screen.calls.push(json!({"title": card.title, "kind": card.kind, "status": card.status, "name": name, "input": input}));
                match card.status {
                    CardStatus::Pending if self.keyboard.is_some() => {}
                    CardStatus::Failed => screen.line(&self.paint(RED, &format!("· {}", card.title))),
                    _ => screen.line(&self.paint(DIM, &format!("· {}", card.title))),
                }
            }
            Update::CardChange(change) => {
                let Some(call) = screen.places.get(&change.id).and_then(|place| screen.calls.get_mut(*place)) else {
                    return;
                };
                call["status"] = json!(change.status);
                if let Some(CardContent::Markdown(output)) = change.content.last() {
                    call["output"] = json!(unfenced(output));
                }
                if let (CardStatus::Failed, Some(CardContent::Markdown(why))) = (change.status, change.content.last()) {
                    let why =
                        unfenced(why).lines().rfind(|line| !line.starts_with("[It ran confined")).unwrap_or_default();
                    screen.line(&self.paint(RED, &format!("  {}", text::clip(why, 300))));
                }
            }
            Update::Plan(plan) => screen.line(&self.plan(plan)),
            Update::Idle => {
                screen.release();
                screen.end_answer();
                if screen.aside_open {
                    screen.aside("\n");
                }
            }
            _ => {}
        }
    }

    async fn permit(&self, request: &Permission) -> Option<Consent> {
        let _asking = self.keyboard.as_ref()?.lock().await;
        let mut preamble = self.describe(&request.card);
        let always = request.always.as_ref().inspect(|covers| {
            preamble += &self.paint(
                DIM,
                &format!(
                    "For {covers}: s allows it for this session, w for this workspace, r rejects it for this session"
                ),
            );
        });
        let prompt = if always.is_some() { "Allow? [y/N/s/w/r] " } else { "Allow? [y/N] " };
        let answer = self.ask(&preamble, prompt, |reply| match &*reply.to_lowercase() {
            "y" | "yes" => Some(Consent::AllowOnce),
            "" | "n" | "no" => Some(Consent::RejectOnce),
            "s" => always.and(Some(Consent::AllowForSession)),
            "w" => always.and(Some(Consent::AllowForWorkspace)),
            "r" => always.and(Some(Consent::RejectForSession)),
            _ => None,
        });
        Some(answer.await.unwrap_or(Consent::Cancel))
    }

    async fn form(&self, message: &str, schema: Value) -> Result<FormReply, Failure> {
        let _asking =
            self.keyboard.as_ref().ok_or_else(|| Failure::unsupported("there is no terminal to ask on"))?.lock().await;
        let (mut filled, mut preamble) = (Map::new(), format!("\n{}", self.paint(BOLD, message)));
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            let choices: Option<Vec<String>> = serde_json::from_value(field["enum"].clone()).ok();
            let (expects, hint) = match (choices, field["type"].as_str()) {
                (Some(choices), _) => (Some(Expects::OneOf(choices.clone())), choices.join("/")),
                (_, Some("boolean")) => (Some(Expects::Confirmation), "y/n".into()),
                (_, Some("string")) => (Some(Expects::Text), "text".into()),
                (_, kind) => (None, kind.unwrap_or("JSON").into()),
            };
            let prompt = text::one_line(&format!("{name} [{hint}]:"), 300) + " ";
            let schema = acpkit_host::core::Schema::new(field.clone());
            let answer = self.ask(&preamble, &prompt, |reply| match reply {
                "" => (!required).then_some(None),
                _ => {
                    let value =
                        expects.as_ref().map_or_else(|| serde_json::from_str(reply).ok(), |it| it.read_text(reply));
                    value.filter(|value| schema.check(value).is_ok()).map(Some)
                }
            });
            let Some(answer) = answer.await else { return Ok(FormReply::Dismissed) };
            filled.extend(answer.map(|value| (name.clone(), value)));
            preamble.clear();
        }
        Ok(FormReply::Accepted(filled.into()))
    }

    fn opens_urls(&self) -> bool {
        self.keyboard.is_some()
    }

    async fn open_url(&self, message: &str, url: &str) -> Result<FormReply, Failure> {
        let schema = json!({"properties": {"Have you opened it?": {"type": "boolean"}}});
        Ok(match self.form(&format!("{message}\n{url}"), schema).await? {
            FormReply::Accepted(filled) if filled["Have you opened it?"] != true => FormReply::Declined,
            reply => reply,
        })
    }
}
