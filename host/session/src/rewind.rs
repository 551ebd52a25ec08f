//! `/rewind`: going back some turns, and putting back the files that they changed.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use acpkit_core::card::{Card, CardKind};
use acpkit_core::client::Update;
use acpkit_core::effect::{Backup, Effect, FileChange, Nature, Need, Product};
use acpkit_core::event::{Decision, Event};
use acpkit_core::{Digest, Failure, FailureKind, Fault, lock, text};
use acpkit_gate::{Call, Grants, Scope};
use acpkit_store::{Record, survivors};
use acpkit_tools::files::Restore;
use async_trait::async_trait;
use serde_json::json;

use crate::turn::Turn;

const MAX_NAMED: usize = 50;

/// The files that were not restored, each with why.
type Problems = Arc<Mutex<Vec<(PathBuf, String)>>>;

/// What some turns did outside the log.
#[derive(Default)]
struct Changes {
    /// From before the first change to after the last.
    files: BTreeMap<PathBuf, FileChange>,
    problems: Vec<(PathBuf, String)>,
    /// Calls whose effects we know nothing of, counted by tool.
    other: BTreeMap<String, usize>,
}

impl Changes {
    fn of(records: &[Record]) -> Self {
        let events = survivors(records).filter(|(_, alive)| *alive).map(|(record, _)| &record.event);
        let (mut names, mut done) = (HashMap::new(), Vec::<&Decision>::new());
        for event in events {
            match event {
                Event::Requested { key, name, .. } => _ = names.insert(key, name),
                Event::Decided(decision) if decision.changes => done.push(decision),
                // A write that failed changed nothing.
                Event::Returned { key, outcome: Err(_), .. } => {
                    let failed =
                        done.iter().rposition(|decision| decision.key == *key).filter(|at| !done[*at].files.is_empty());
                    if let Some(at) = failed {
                        done.remove(at);
                    }
                }
                _ => {}
            }
        }
        let mut changes = Self::default();
        for decision in done {
            if let ([], Some(name)) = (&decision.files[..], names.get(&decision.key)) {
                *changes.other.entry((*name).clone()).or_default() += 1;
            }
            decision.files.iter().for_each(|change| changes.add(change));
        }
        changes.files.retain(|path, change| {
            change.before != change.after && changes.problems.iter().all(|problem| problem.0 != *path)
        });
        changes
    }

    fn add(&mut self, change: &FileChange) {
        let Some(so_far) = self.files.get_mut(&change.path) else {
            self.files.insert(change.path.clone(), change.clone());
            return;
        };
        // Equal starts mean that a crash stopped the earlier change.
        if so_far.after != change.before && so_far.before != change.before {
            self.problems.push((change.path.clone(), "something else changed it in between".into()));
        }
        (so_far.after, so_far.mode) = (change.after, so_far.mode.or(change.mode));
    }
}

impl Turn<'_> {
    pub(crate) async fn rewind(&self, arguments: &str) -> Result<String, Fault> {
        let log = &self.gate.log;
        let (runs, plan) = log.state(|state| (state.runs.clone(), state.plan.clone()));
        let count = if arguments.is_empty() { Some(1) } else { arguments.parse::<usize>().ok() };
        let Some((count, to)) = count.and_then(|count| Some((count, *runs.get(runs.len().checked_sub(count)?)?)))
        else {
            return Ok(match runs.len() {
                0 => "There is nothing to rewind.".into(),
                most => format!("Give `/rewind` a number of turns from 1 to {most}."),
            });
        };
        let Changes { files, problems, other } = Changes::of(&log.records(to).await?);
        let problems = Problems::new(problems.into());
        let restored = self.restore(files, &problems).await?;
        log.rewind(to).await?;
        let now = log.state(|state| state.plan.clone());
        if now != plan {
            self.gate.client.update(Update::Plan(now.as_ref()));
        }

        let mut reply = vec![format!("Went back {count} turn{}.{restored}", if count == 1 { "" } else { "s" })];
        let problems = lock(&problems);
        let named = problems.iter().take(MAX_NAMED);
        reply
            .extend(named.map(|(path, why)| format!("- Not restored: {}: {why}", text::code(&path.to_string_lossy()))));
        reply.extend(
            (problems.len() > MAX_NAMED).then(|| format!("- Not restored: {} more files", problems.len() - MAX_NAMED)),
        );
        reply.extend(
            other
                .iter()
                .map(|(tool, calls)| format!("- Not undone: whatever {} did (calls: {calls})", text::code(tool))),
        );
        Ok(reply.join("\n"))
    }

    /// Offers all the files in one question, and says what came of it.
    async fn restore(&self, changes: BTreeMap<PathBuf, FileChange>, problems: &Problems) -> Result<String, Fault> {
        let mut effects = Vec::new();
        for (path, FileChange { before, after, mode, .. }) in changes {
            let content = match before {
                Some(digest) => match self.gate.log.blob(digest).await? {
                    Some(kept) if Digest::of(&kept) == digest => Ok(Some(kept)),
                    Some(_) => Err(Failure::failed("its copy in the store is damaged")),
                    None => Err(Failure::failed("it was too large or secret to keep, or was a link")),
                },
                None => Ok(None),
            };
            match content.and_then(|content| {
                self.files.restore(&path.to_string_lossy(), Restore { expected: after, content, mode })
            }) {
                Ok(effect) => effects.push((path, effect)),
                Err(failure) => lock(problems).push((path, failure.message)),
            }
        }
        if effects.is_empty() {
            return Ok(String::new());
        }
        let slot = Scope::root(&self.gate, Grants::of_user(), format!("w{}", self.gate.log.length())).slot()?;
        let card =
            Card { id: slot.key.clone(), title: "Restore files".into(), kind: CardKind::Edit, ..Card::default() };
        let call =
            Call::direct("restore", json!({"paths": effects.iter().map(|(path, _)| path).collect::<Vec<_>>()}), card);
        let all = Restoration { effects, problems: problems.clone() };
        Ok(match Fault::split(self.gate.perform(slot, call, || Ok(Box::new(all))).await)? {
            Ok(count) => format!(" Files restored: {}.", count.text()),
            Err(failure) if failure.kind == FailureKind::Denied => format!(" The files stay as they are: {failure}."),
            Err(_) => String::new(),
        })
    }
}

/// Several files as one effect. One that cannot be restored does not stop the rest.
struct Restoration {
    effects: Vec<(PathBuf, Box<dyn Effect>)>,
    problems: Problems,
}

#[async_trait]
impl Effect for Restoration {
    fn needs(&self) -> Vec<Need> {
        let confirmation = Need::Confirmation("to what they were before the rewound turns".into());
        [confirmation].into_iter().chain(self.effects.iter().flat_map(|(_, effect)| effect.needs())).collect()
    }

    fn nature(&self) -> Nature {
        Nature::Commits
    }

    async fn preview(&mut self, card: &mut Card) -> Result<(), Failure> {
        for (path, mut effect) in std::mem::take(&mut self.effects) {
            let mut own = Card::default();
            match effect.preview(&mut own).await {
                Ok(()) => self.effects.push((path, effect)),
                Err(failure) => lock(&self.problems).push((path, failure.message)),
            }
            card.content.extend(own.content);
            card.locations.extend(own.locations);
        }
        if self.effects.is_empty() { Err(Failure::failed("no file can be restored")) } else { Ok(()) }
    }

    async fn backups(&mut self) -> Result<Vec<Backup>, Failure> {
        let mut backups = Vec::new();
        for (_, effect) in &mut self.effects {
            backups.extend(effect.backups().await?);
        }
        Ok(backups)
    }

    async fn run(self: Box<Self>) -> Result<Product, Fault> {
        let mut restored = 0;
        for (path, effect) in self.effects {
            match Fault::split(effect.run().await)? {
                Ok(_) => restored += 1,
                Err(failure) => lock(&self.problems).push((path, failure.message)),
            }
        }
        Ok(Product::data(&restored))
    }
}
