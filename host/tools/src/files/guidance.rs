//! Standing instructions and skills: files that the host reads into an agent's system prompt.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, Read};
use std::sync::Arc;

use acpkit_core::effect::Screen;
use acpkit_core::manifest::AgentInfo;
use acpkit_core::{Failure, text};
use serde::Deserialize;

use super::walk::all_entries;
use super::workspace::LastLink;
use super::{Files, blocking};

/// Far more than anyone writes, and already a large part of a model's window.
const MAX_FILE: u64 = 256 << 10;
const MAX_SKILLS: usize = 500;

/// Instructions that the system prompt lists, for a model to read when it needs them.
pub struct Skill {
    pub name: String,
    pub description: String,
    /// Of its `SKILL.md`, as the file tools take it.
    pub path: String,
}

/// What was read, and what could not be.
#[derive(Default)]
pub struct Guidance {
    pub prompt: String,
    pub skills: Vec<Skill>,
    pub problems: Vec<String>,
}

#[derive(Deserialize)]
struct FrontMatter {
    description: String,
}

impl Files {
    /// Whether an agent has any guidance to read.
    pub fn may_guide(&self, agent: &AgentInfo) -> bool {
        agent.memory_files.iter().chain(&agent.skill_folders).any(|path| self.layout.may_exist(path))
    }

    /// Reads an agent's guidance, leaving out the files that `allows` does not.
    pub async fn guidance(self: &Arc<Self>, agent: &AgentInfo, allows: Screen) -> Result<Guidance, Failure> {
        let (files, memory, folders) = (self.clone(), agent.memory_files.clone(), agent.skill_folders.clone());
        blocking(move || {
            let mut reader = Reader { files: &files, allows, guidance: Guidance::default() };
            memory.iter().take(MAX_SKILLS).for_each(|path| reader.add_memory(path));
            reader.add_skills(&folders);
            Ok(reader.guidance)
        })
        .await
    }
}

struct Reader<'a> {
    files: &'a Files,
    allows: Screen,
    guidance: Guidance,
}

impl Reader<'_> {
    /// None if the file is absent or not the agent's to read.
    fn read(&mut self, path: &str) -> Option<String> {
        let spot = self.files.workspace().ok()?.locate(path, LastLink::Follow).ok()?;
        if !spot.read_needs().into_iter().all(&*self.allows) {
            return None;
        }
        let mut bytes = Vec::new();
        let text =
            spot.open_file().and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes)).and_then(|length| {
                if length as u64 > MAX_FILE {
                    Err(io::Error::other("it is over 256 KiB"))
                } else {
                    text::decode(&bytes)
                }
            });
        match text {
            Ok(text) => return Some(text.replace("\r\n", "\n")),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
            Err(error) => self.guidance.problems.push(spot.failure(&error).message),
        }
        None
    }

    fn add_memory(&mut self, path: &str) {
        let Some(text) = self.read(path) else { return };
        let mut pieces = text.split("<!--");
        let mut kept = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once("-->") {
                Some((_comment, after)) => kept += after,
                None => kept.extend(["<!--", piece]),
            }
        }
        if !kept.trim().is_empty() {
            let _ = write!(
                self.guidance.prompt,
                "Standing instructions, from {}:\n{}\n\n",
                text::code(path),
                text::fenced(kept.trim())
            );
        }
    }

    /// A skill in a later folder replaces one of the same name.
    fn add_skills(&mut self, folders: &[String]) {
        let mut skills = BTreeMap::new();
        for folder in folders.iter().take(MAX_SKILLS) {
            let spot =
                self.files.workspace().ok().and_then(|workspace| workspace.locate(folder, LastLink::Follow).ok());
            let entries = spot.and_then(|spot| all_entries(&spot.open_folder().ok()?).ok()).unwrap_or_default();
            for name in entries.iter().filter_map(|(name, _)| name.to_str()).take(MAX_SKILLS) {
                let path = format!("{}/{name}/SKILL.md", folder.trim_end_matches('/'));
                match self.read(&path).map(|text| description(&text)) {
                    Some(Ok(description)) => {
                        _ = skills.insert(name.to_owned(), Skill { name: name.into(), description, path })
                    }
                    Some(Err(why)) => self.guidance.problems.push(format!("{}: {why}", text::code(&path))),
                    None => {}
                }
            }
        }
        if !skills.is_empty() {
            self.guidance.prompt +=
                "Skills. When one suits the task, first read its file in full with read_file, then follow it.\n";
        }
        for Skill { name, description, path } in skills.values() {
            let _ =
                writeln!(self.guidance.prompt, "- {} ({}): {description}", text::one_line(name, 64), text::code(path));
        }
        self.guidance.skills = skills.into_values().collect();
    }
}

fn description(skill: &str) -> Result<String, String> {
    let yaml = skill.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---")).map(|(yaml, _)| yaml);
    let yaml = yaml.ok_or("it does not start with YAML between `---` lines")?;
    // A line of nothing but tabs is an error in YAML.
    let yaml = yaml.lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    let description = yaml_serde::from_str(&yaml).map(|front: FrontMatter| front.description).or_else(|error| {
        // Published skills often leave a description with a colon unquoted, which YAML does not allow.
        let plain = yaml.lines().find_map(|line| line.strip_prefix("description:")).filter(|text| text.contains(": "));
        plain.map(Into::into).ok_or_else(|| format!("its YAML is not usable: {error}"))
    });
    Ok(text::one_line(&description?, 1024))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_quoted_description_is_read_whatever_it_and_the_body_hold(
            wanted in "[aé:#&*'\"\\\\ \n-]{0,20}",
            body in "(---|description: other|\n){0,5}",
        ) {
            let skill = format!("---\nname: a\ndescription: {}\n---\n{body}", acpkit_core::to_json(&wanted));
            prop_assert_eq!(description(&skill).unwrap(), text::one_line(&wanted, 1024));
        }

        #[test]
        fn so_is_a_plain_one_with_colons(wanted in "Use(:? [a-zé]{1,5}){1,5}") {
            let skill = format!("---\ndescription: {wanted}\nname: a\n---\n");
            prop_assert_eq!(description(&skill).unwrap(), wanted);
        }
    }
}
