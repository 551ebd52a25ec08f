//! The host's own slash commands.

use acpkit_core::blueprint::MESSAGES;
use acpkit_core::event::{Event, Rule};
use acpkit_core::manifest::{Controls, OptionValue};
use acpkit_core::message::text_of;
use acpkit_core::{Fault, text};
use acpkit_gate::{ApprovalLevel, MODE_OPTION};
use acpkit_store::{APPROVALS_OPTION, MODEL_OPTION};

use crate::prompt::Slash;
use crate::turn::Turn;

/// An "always" answer, and how far it reaches.
enum Remembered {
    Session(Rule, bool),
    Workspace(Rule),
}

impl Turn<'_> {
    /// Runs a command and says what came of it. A mistake in its arguments is a reply, not an error.
    pub(crate) async fn command(&self, Slash { name, rest }: Slash, controls: &Controls) -> Result<(), Fault> {
        let (session, arguments) = (self.session, text_of(&rest));
        let list = |lines: Vec<String>, if_none: &str| if lines.is_empty() { if_none.into() } else { lines.join("\n") };
        let reply = match &*name {
            "model" => self.model(&arguments, controls).await?,
            "approvals" => self.approvals(&arguments).await?,
            "rewind" => self.rewind(&arguments).await?,
            "mcp-servers" => list(session.external.describe().await, "There are no MCP servers."),
            "tools" => {
                let tools = session.engine(&self.gate, &self.files, controls).await?.tools().await?;
                let lines = tools.iter().map(|tool| format!("- `{}`: {}", tool.name, text::one_line(&tool.description, 160)));
                list(lines.collect(), "There are no tools.")
            }
            "compact" => {
                let messages = session.state(|state| state.channels.messages(MESSAGES));
                let compacted = self.gate.compact(&session.model(controls), &messages).await?;
                if compacted { "The model now gets a summary in place of the conversation so far." } else { "There is nothing to summarise." }.into()
            }
            "continue" if session.state(|state| state.run.is_some()) => {
                "The agent was rebuilt, so its unfinished work cannot go on. A new prompt closes it, and keeps the history.".into()
            }
            "continue" => "There is nothing to continue.".into(),
            mode => self.choose(MODE_OPTION, mode).await.map(|()| format!("Current mode: `{mode}`"))?,
        };
        self.say(reply);
        Ok(())
    }

    async fn choose(&self, option: &str, value: &str) -> Result<(), Fault> {
        self.gate.log.append(Event::Chosen { option: option.into(), value: OptionValue::Select(value.into()) });
        self.session.publish_controls().await.map_err(|error| Fault::Fatal(error.to_string()))
    }

    /// Unlike the selector, this takes any model that the user can name.
    async fn model(&self, id: &str, controls: &Controls) -> Result<String, Fault> {
        if !id.is_empty() {
            if !self.session.may_choose_model(id) {
                return Ok("The model is unchanged: only this server's operator can name a script.".into());
            }
            if let Err(failure) = self.gate.config.models.check(id) {
                return Ok(format!("The model is unchanged: {failure}."));
            }
            return self.choose(MODEL_OPTION, id).await.map(|()| format!("Current model: {}", text::code(id)));
        }
        let Some(current) = self.session.model(controls).id else {
            return Ok("There is no model yet. Set one with `/model provider:name`.".into());
        };
        let choices = text::names(self.session.model_choices(controls).iter().map(|choice| &choice.id));
        Ok(format!("Current model: {}\n\nOn offer: {choices}, or any other `provider:name`.", text::code(&current)))
    }

    async fn approvals(&self, arguments: &str) -> Result<String, Fault> {
        let (log, store) = (&self.gate.log, self.gate.log.store()?);
        let (user, cwd) = log.state(|state| (state.owner.user.clone(), state.place.cwd.clone()));
        let config = &self.session.host.config;
        let components = config.providers.iter().map(|it| &it.component).chain([&self.session.agent.component]);
        let in_use = |rule: &Rule| components.clone().any(|component| component.plugin.digest == rule.component);
        let mut rules: Vec<_> = log.state(|state| {
            state.remembered.iter().map(|(rule, allow)| Remembered::Session(rule.clone(), *allow)).collect()
        });
        rules.extend(store.standing_rules(&user, &cwd).await?.into_iter().map(Remembered::Workspace));
        rules.retain(|(Remembered::Session(rule, _) | Remembered::Workspace(rule))| in_use(rule));

        let revoked: Vec<_> = match arguments.split_whitespace().collect::<Vec<_>>()[..] {
            [] => Vec::new(),
            [level] if self.session.may_choose_level(level) => self.choose(APPROVALS_OPTION, level).await.map(|()| Vec::new())?,
            [level] if level.parse::<ApprovalLevel>().is_ok() => return Ok(format!("This server's operator allows no more than `{}`.", config.gate.level.name())),
            ["revoke", "all"] => std::mem::take(&mut rules),
            ["revoke", number] if let Some(number) = number.parse().ok().filter(|it| (1..=rules.len()).contains(it)) => vec![rules.remove(number - 1)],
            _ => return Ok("Use `/approvals ask`, `edits` or `all`, or `/approvals revoke` with `all` or a number from `/approvals`.".into()),
        };
        for remembered in revoked {
            match remembered {
                Remembered::Session(rule, _) => log.append(Event::Remembered { rule, allow: None }),
                Remembered::Workspace(rule) => store.set_standing_rule(&user, &cwd, &rule, false).await?,
            }
        }
        let lines = (1..).zip(&rules).map(|(number, remembered)| match remembered {
            Remembered::Session(rule, true) => format!("\n{number}. Allow {} in this session", rule.covers),
            Remembered::Session(rule, false) => format!("\n{number}. Reject {} in this session", rule.covers),
            Remembered::Workspace(rule) => format!("\n{number}. Allow {} in this workspace", rule.covers),
        });
        let lines = if rules.is_empty() { "\nNothing is remembered.".into() } else { lines.collect::<String>() };
        Ok(format!("Approval level: `{}`\n{lines}", self.session.approval_level().name()))
    }
}
