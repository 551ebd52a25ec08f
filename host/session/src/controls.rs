//! What the user can set or invoke: the agent's own controls, and the host's.

use std::collections::HashSet;
use std::sync::Arc;

use acpkit_core::client::Update;
use acpkit_core::event::Event;
use acpkit_core::manifest::{Capability, Choice, Command, ConfigOption, Context, Controls, OptionValue};
use acpkit_core::{Digest, Failure, lock, text};
use acpkit_gate::{ApprovalLevel, MODE_OPTION, ModelChoice};
use acpkit_models::Thinking;
use acpkit_sandbox::Allowance;
use acpkit_store::{APPROVALS_OPTION, MODEL_OPTION};
use acpkit_tools::files::Skill;

use crate::{Session, SessionError};

/// The option that holds the thinking level.
pub const THINKING_OPTION: &str = "thinking";

/// Ids that no option of an agent may have.
const HOST_OPTIONS: [&str; 4] = [MODE_OPTION, MODEL_OPTION, THINKING_OPTION, APPROVALS_OPTION];
const MAX_CONTROLS: usize = 2_000;

/// The host's own commands: name, hint, description, and whether it needs a model.
const COMMANDS: [(&str, Option<&str>, &str, bool); 7] = [
    ("model", Some("provider:name"), "Show or set the model", true),
    ("tools", None, "List the tools", false),
    ("mcp-servers", None, "List the MCP servers", false),
    (
        "approvals",
        Some("ask | edits | all | revoke N | revoke all"),
        "Show or change what is allowed without asking",
        false,
    ),
    ("continue", None, "Finish the turn that was cut short", false),
    ("rewind", Some("turns"), "Go back some turns, and offer to restore the files", false),
    ("compact", None, "Summarise the conversation to make room", true),
];

/// Names that no mode or command of an agent may have.
pub(crate) fn reserved_commands() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().map(|command| command.0)
}

fn is_command_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase()) && text::is_identifier(name, 64) && name == name.to_lowercase()
}

/// Fails, naming the control, if a name is malformed or taken, or a default is not among the choices.
pub(crate) fn check(controls: &Controls) -> Result<(), Failure> {
    let Controls { modes, models, options, commands } = controls;
    let choices: usize = options.iter().map(|option| 1 + option.choices.len()).sum();
    if modes.len() + models.len() + commands.len() + choices > MAX_CONTROLS {
        return Err(Failure::invalid(format!("there are over {MAX_CONTROLS} modes, models, commands and choices")));
    }
    let refuse =
        |what: &str, name: &str, why: &str| Err(Failure::invalid(format!("the {what} {} {why}", text::code(name))));
    let mut taken: HashSet<_> = reserved_commands().collect();
    let names =
        modes.iter().map(|mode| ("mode", &*mode.choice.id)).chain(commands.iter().map(|it| ("command", &*it.name)));
    for (what, name) in names {
        if !is_command_name(name) {
            return refuse(what, name, "must be lower-case letters, digits, `-` or `_`, starting with a letter");
        }
        if !taken.insert(name) {
            return refuse(what, name, "has the name of another mode or command");
        }
    }
    let mut taken = HashSet::from(HOST_OPTIONS);
    for option in options {
        if !text::is_identifier(&option.label.id, 64) || !taken.insert(&option.label.id) {
            return refuse("option", &option.label.id, "needs an id of its own, of letters, digits, `-` or `_`");
        }
        if !option.accepts(&option.value) {
            return refuse("option", &option.label.id, "has a default that is not among its choices");
        }
    }
    Ok(())
}

fn select(id: &str, name: &str, current: &str, choices: Vec<Choice>) -> ConfigOption {
    ConfigOption { label: Choice::new(id, name, None), value: OptionValue::Select(current.into()), choices }
}

impl Session {
    /// The agent's own controls, computed for this session if it does that.
    pub(crate) async fn controls(&self) -> Result<Controls, SessionError> {
        let info = self.agent.info();
        if !info.computes_controls {
            return Ok(info.controls.clone());
        }
        // What the user chose is passed as it is, since only the answer says what is valid.
        let mut context = self.context(&info.controls);
        self.state(|state| {
            let own = state.chosen.iter().filter(|(id, _)| !HOST_OPTIONS.contains(&id.as_str()));
            context.options.extend(own.map(|(id, value)| (id.clone(), value.clone())));
        });
        context.mode = self.chosen(MODE_OPTION).or(context.mode);
        if let Some(computed) = lock(&self.computed).as_ref().filter(|computed| computed.0 == context) {
            return Ok(computed.1.clone());
        }
        let mut instance =
            self.agent.component.plugin.instantiate(&Allowance::brief(&self.host.config.gate.limits)).await?;
        let controls = instance.controls(&context).await?;
        check(&controls).map_err(|failure| failure.within("the agent's controls cannot be used"))?;
        *lock(&self.computed) = Some((context, controls.clone()).into());
        Ok(controls)
    }

    fn chosen(&self, option: &str) -> Option<String> {
        self.state(|state| Some(state.chosen.get(option)?.selected()?.into()))
    }

    /// What the factory is told. A stored choice that is no longer on offer gives way to the default.
    pub(crate) fn context(&self, controls: &Controls) -> Context {
        let model = self.model(controls).id;
        let mcp_servers = self.external.known().into_iter().map(|it| it.0.name).collect();
        let mode = self.chosen(MODE_OPTION).filter(|mode| controls.modes.iter().any(|it| it.choice.id == *mode));
        self.state(|state| {
            let options = controls.options.iter().map(|option| {
                let chosen = state.chosen.get(&option.label.id).filter(|value| option.accepts(value));
                (option.label.id.clone(), chosen.unwrap_or(&option.value).clone())
            });
            Context {
                agent: self.agent.info().name.clone(),
                cwd: state.place.cwd.clone(),
                additional_directories: state.place.additional_directories.clone(),
                mode: mode.or_else(|| Some(controls.modes.first()?.choice.id.clone())),
                model,
                options: options.collect(),
                mcp_servers,
                metadata: state.metadata.clone(),
                settings: Digest::of_json(&self.agent.component.settings),
            }
        })
    }

    pub(crate) fn model(&self, controls: &Controls) -> ModelChoice {
        self.pick_model(controls).0
    }

    /// The session's model, and whether it was picked for the user from the keys that they have.
    pub(crate) fn pick_model(&self, controls: &Controls) -> (ModelChoice, bool) {
        let level = self.chosen(THINKING_OPTION);
        let thinking = Thinking::ALL.into_iter().find(|it| Some(it.name()) == level.as_deref());
        let choice = |id, by_user| ModelChoice { id, by_user, thinking };
        if let Some(id) =
            self.chosen(MODEL_OPTION).filter(|id| self.may_choose_model(id)).or_else(|| self.host.config.model.clone())
        {
            return (choice(Some(id), true), false);
        }
        if !self.agent.requests(&Capability::Model) {
            return (choice(None, false), false);
        }
        let models = &self.host.config.gate.models;
        let mut suggested = self.suggested_models(controls).map(|it| it.id.clone()).peekable();
        let first = suggested.peek().cloned();
        match (suggested.find(|id| models.check_key(id).is_ok()), models.defaults().into_iter().next()) {
            (None, Some(default)) => (choice(Some(default), true), true),
            (usable, _) => (choice(usable.or(first), false), false),
        }
    }

    /// A script is a file, and so not a guest's to name.
    fn suggested_models<'a>(&'a self, controls: &'a Controls) -> impl Iterator<Item = &'a Choice> {
        let is_remote =
            |id: &str| self.host.config.gate.models.check(id).is_ok_and(|(provider, _)| provider != "script");
        controls.models.iter().filter(move |model| is_remote(&model.id) && text::one_line(&model.id, 200) == model.id)
    }

    pub(crate) fn approval_level(&self) -> ApprovalLevel {
        self.state(|state| self.host.config.gate.level_in(state, self.host.seat()))
    }

    /// Whether the user may choose an approval level.
    pub(crate) fn may_choose_level(&self, level: &str) -> bool {
        level.parse::<ApprovalLevel>().is_ok_and(|level| level <= self.host.config.gate.ceiling(self.host.seat()))
    }

    /// A script is a file on the host's machine, and so not a remote user's to name.
    pub(crate) fn may_choose_model(&self, id: &str) -> bool {
        self.host.remote.is_none() || !id.starts_with("script:") || self.host.config.model.as_deref() == Some(id)
    }

    pub(crate) fn model_choices(&self, controls: &Controls) -> Vec<Choice> {
        let (config, current) = (&self.host.config, self.model(controls).id);
        let ours =
            current.into_iter().chain(config.model.clone()).chain(config.gate.models.configured().map(Into::into));
        let ours = ours.chain(config.gate.models.defaults()).map(|id| Choice::new(&id, &id, None));
        // Picking one counts as the user's choice, so the list must show what it really is.
        let suggested = self.suggested_models(controls).map(|model| match model.name == model.id {
            true => model.clone(),
            false => Choice { name: format!("{} ({})", model.name, model.id), ..model.clone() },
        });
        let mut seen = HashSet::new();
        suggested.chain(ours).filter(|choice| seen.insert(choice.id.clone())).collect()
    }

    /// Every selector and switch, with its current value.
    pub async fn options(&self) -> Result<Vec<ConfigOption>, SessionError> {
        Ok(self.options_from(&self.controls().await?))
    }

    pub(crate) fn options_from(&self, controls: &Controls) -> Vec<ConfigOption> {
        let (context, mut options) = (self.context(controls), Vec::new());
        if let Some(mode) = &context.mode {
            options.push(select(
                MODE_OPTION,
                "Mode",
                mode,
                controls.modes.iter().map(|mode| mode.choice.clone()).collect(),
            ));
        }
        if self.agent.requests(&Capability::Model) {
            options.extend(
                context.model.as_ref().map(|model| select(MODEL_OPTION, "Model", model, self.model_choices(controls))),
            );
            let levels = [("default", "Default"), ("low", "Low"), ("medium", "Medium"), ("high", "High")];
            let current = self.model(controls).thinking.map_or("default", Thinking::name);
            options.push(select(
                THINKING_OPTION,
                "Thinking",
                current,
                levels.map(|(id, name)| Choice::new(id, name, None)).into(),
            ));
        }
        let levels = [
            Choice::new("ask", "Ask first", Some("Ask before each change, command and request")),
            Choice::new("edits", "Allow edits", Some("Change ordinary files without asking")),
            Choice::new("all", "Allow all", Some("Ask only about protected files and unconfined commands")),
        ];
        let levels = levels.into_iter().filter(|level| self.may_choose_level(&level.id)).collect();
        options.push(select(APPROVALS_OPTION, "Approvals", self.approval_level().name(), levels));
        let own = controls.options.iter().cloned();
        options.extend(own.map(|option| ConfigOption { value: context.options[&option.label.id].clone(), ..option }));
        options
    }

    /// Sets the mode, the model or another option. The gate follows at once, and the graph from the next turn.
    pub async fn set_option(&self, id: &str, value: OptionValue) -> Result<(), SessionError> {
        let options = self.options().await?;
        let Some(option) = options.iter().find(|option| option.label.id == id) else {
            let known = text::names(options.iter().map(|option| &option.label.id));
            return Err(SessionError::Invalid(format!("there is no option {}; there are {known}", text::code(id))));
        };
        if !option.accepts(&value) {
            let choices = if option.choices.is_empty() {
                "true or false".into()
            } else {
                text::names(option.choices.iter().map(|it| &it.id))
            };
            return Err(SessionError::Invalid(format!(
                "`{id}` cannot be {}; it can be {choices}",
                acpkit_core::to_json(&value)
            )));
        }
        self.record([Event::Chosen { option: id.into(), value }]).await
    }

    /// Every slash command.
    pub async fn commands(self: &Arc<Self>) -> Result<Vec<Command>, SessionError> {
        let controls = self.controls().await?;
        let command = |name: &str, hint: Option<&str>, description: String| Command {
            name: name.into(),
            description,
            hint: hint.map(Into::into),
        };
        let modes = controls
            .modes
            .iter()
            .map(|it| command(&it.choice.id, Some("prompt"), format!("Switch to the mode {}", it.choice.name)));
        let own = COMMANDS.iter().filter(|(.., needs_model)| !needs_model || self.agent.requests(&Capability::Model));
        let own = own.map(|(name, hint, description, _)| command(name, *hint, (*description).into()));
        let skills =
            self.skills(&controls).await.into_iter().map(|skill| command(&skill.name, Some("task"), skill.description));
        Ok(modes.chain(controls.commands.iter().cloned()).chain(own).chain(skills).collect())
    }

    /// The skills that can be commands. Only the user sees this list; the skill itself is read through the gate.
    pub(crate) async fn skills(&self, controls: &Controls) -> Vec<Skill> {
        let (files, info) = (self.files(), self.agent.info());
        let allows = (!info.skill_folders.is_empty() && files.may_guide(info))
            .then(|| self.gate(controls).quiet_screen(&self.grants()));
        let Some(Ok(allows)) = allows else { return Vec::new() };
        let mut skills = files.guidance(info, allows).await.unwrap_or_default().skills;
        let agents =
            controls.modes.iter().map(|mode| &*mode.choice.id).chain(controls.commands.iter().map(|it| &*it.name));
        let taken: HashSet<_> = agents.chain(reserved_commands().map(|name| -> &str { name })).collect();
        skills.retain(|skill| is_command_name(&skill.name) && !taken.contains(&*skill.name));
        skills
    }

    /// Tells the client of the options and commands as they are now.
    pub async fn publish_controls(self: &Arc<Self>) -> Result<(), SessionError> {
        self.client.update(Update::Options(&self.options().await?));
        self.client.update(Update::Commands(&self.commands().await?));
        Ok(())
    }
}
