//! Where a call stands in a run, and what the log already says of it.
//!
//! A key reads `run.step.task`, then `r2` on a second attempt, `/step.task` within a subgraph, and `:call`.
//! Calls that a tool makes are numbered under the tool's own call.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use acpkit_core::event::{Event, Json};
use acpkit_core::{Digest, Failure, FailureKind, Fault, lock};
use acpkit_store::{Build, Call};
use serde::Serialize;

use crate::{Gate, Grants};

/// What earlier attempts at a task got, by the hash of the request.
type EarlierCalls = HashMap<Digest, VecDeque<Call>>;

/// The calls of one task, router, factory or tool.
pub struct Scope {
    pub gate: Arc<Gate>,
    pub grants: Arc<Grants>,
    pub path: String,
    /// How many tools, subgraphs and subagents enclose it.
    pub depth: u32,
    purpose: Purpose,
    earlier: Option<Arc<Mutex<EarlierCalls>>>,
    calls: AtomicU32,
    /// Numbered apart, since a runtime may read its clock on first use and not again.
    clock_reads: AtomicU32,
    last_time: AtomicU64,
}

#[derive(Clone)]
enum Purpose {
    Task,
    /// A factory's first run, which may read and ask but not write or spend.
    Building,
    /// A factory's later run, over what it was told the first time.
    Rebuilding(Arc<Build>),
}

/// One call's place in a scope.
pub struct Slot {
    pub key: String,
    pub(crate) scope: Arc<Scope>,
}

impl Scope {
    /// A scope that nothing encloses.
    pub fn root(gate: &Arc<Gate>, grants: Arc<Grants>, path: String) -> Arc<Self> {
        Self::with(gate, grants, path, Purpose::Task).into()
    }

    /// For a factory's first run, which may read and ask but not write or spend.
    pub fn building(gate: &Arc<Gate>, grants: Arc<Grants>, path: String) -> Arc<Self> {
        Self::with(gate, grants, path, Purpose::Building).into()
    }

    /// For a factory's later run, in which every call must be one that `build` recorded.
    pub fn rebuilding(gate: &Arc<Gate>, grants: Arc<Grants>, build: Arc<Build>) -> Arc<Self> {
        Self::with(gate, grants, build.scope.clone(), Purpose::Rebuilding(build)).into()
    }

    fn with(gate: &Arc<Gate>, grants: Arc<Grants>, path: String, purpose: Purpose) -> Self {
        let (calls, clock_reads, last_time) = Default::default();
        Self { gate: gate.clone(), grants, path, depth: 0, purpose, earlier: None, calls, clock_reads, last_time }
    }

    fn derive(&self, grants: Arc<Grants>, path: String) -> Self {
        Self {
            depth: self.depth,
            earlier: self.earlier.clone(),
            ..Self::with(&self.gate, grants, path, self.purpose.clone())
        }
    }

    /// The scope whose path is this one's and then `suffix`.
    pub fn child(&self, suffix: std::fmt::Arguments<'_>) -> Arc<Self> {
        self.derive(self.grants.clone(), format!("{}{suffix}", self.path)).into()
    }

    /// As `child`, one level deeper.
    pub fn nested(&self, grants: Arc<Grants>, path: String) -> Result<Arc<Self>, Fault> {
        let most = self.gate.limits().nesting;
        if self.depth >= most {
            return Err(Fault::limit("nesting", most));
        }
        Ok(Self { depth: self.depth + 1, ..self.derive(grants, path) }.into())
    }

    /// The first attempt at this task that has not failed.
    ///
    /// It reuses what succeeded in earlier attempts, and does not repeat what has an unknown outcome.
    pub fn attempt(self: &Arc<Self>) -> Arc<Self> {
        let path_of = |attempt| if attempt == 1 { self.path.clone() } else { format!("{}r{attempt}", self.path) };
        self.gate.log.state(|state| {
            let mut attempt = 1;
            let mut earlier = HashMap::<_, VecDeque<_>>::new();
            while state.journal.call(&path_of(attempt)).is_some() {
                for prefix in [":", "/"].map(|separator| path_of(attempt) + separator) {
                    let mut calls: Vec<_> = state.journal.calls_under(&prefix).collect();
                    calls.retain(|(_, call)| {
                        call.outcome.as_ref().map_or_else(|it| it.kind == FailureKind::Unknown, |_| !call.unsuccessful)
                    });
                    calls.sort_by_key(|(key, _)| key.len());
                    calls
                        .into_iter()
                        .for_each(|(_, call)| earlier.entry(call.request).or_default().push_back(call.clone()));
                }
                attempt += 1;
            }
            if attempt == 1 {
                return self.clone();
            }
            // What an enclosing task's earlier attempts got is reusable here too.
            for (request, calls) in self.earlier.iter().flat_map(|outer| lock(outer).clone()) {
                earlier.entry(request).or_default().extend(calls);
            }
            let scope = self.derive(self.grants.clone(), path_of(attempt));
            Self { earlier: Some(Arc::new(earlier.into())), ..scope }.into()
        })
    }

    /// Records that this attempt failed, so that it is not run again.
    pub fn fail(&self, failure: &Failure) -> Result<(), Fault> {
        self.gate.count_call()?;
        let outcome = Err(failure.clone());
        self.gate.log.append(Event::Returned {
            key: self.path.clone(),
            request: Digest::default(),
            outcome,
            card: None,
        });
        Ok(())
    }

    /// The path as it is on a first attempt, for what must not change on a retry.
    pub fn stable_path(&self) -> String {
        let mut pieces = self.path.split('r');
        let first = pieces.next().unwrap_or_default();
        [first].into_iter().chain(pieces.map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_digit()))).collect()
    }

    /// Whether these are a factory's calls, on its first run or a later one.
    pub fn is_building(&self) -> bool {
        !matches!(self.purpose, Purpose::Task)
    }

    /// Whether every call must have a recorded result.
    fn is_strict(&self) -> bool {
        matches!(self.purpose, Purpose::Rebuilding(_)) || self.gate.log.is_rehearsal()
    }

    /// The place of the next call.
    pub fn slot(self: &Arc<Self>) -> Result<Slot, Fault> {
        self.gate.count_call()?;
        Ok(Slot { key: format!("{}:{}", self.path, self.calls.fetch_add(1, Relaxed)), scope: self.clone() })
    }

    /// Fails if the log holds a further call that this scope did not make.
    pub fn finish(&self) -> Result<(), Fault> {
        let key = format!("{}:{}", self.path, self.calls.load(Relaxed));
        match self.recorded(&key) {
            Some(_) => Err(Fault::Diverged { key, now: "no call".into() }),
            None => Ok(()),
        }
    }

    fn recorded(&self, key: &str) -> Option<Call> {
        match &self.purpose {
            Purpose::Rebuilding(build) => build.calls.get(key).cloned(),
            _ => self.gate.log.state(|state| state.journal.call(key).cloned()),
        }
    }

    fn reuse(&self, request: Digest) -> Option<Call> {
        lock(self.earlier.as_ref()?).get_mut(&request)?.pop_front()
    }

    /// Nanoseconds since 1970, as this scope was told before if it has run before.
    pub fn now(&self) -> Result<u64, Fault> {
        self.gate.count_call()?;
        let (key, request) = (format!("{}:t{}", self.path, self.clock_reads.fetch_add(1, Relaxed)), Digest::of("now"));
        let now = match self.reuse(request).or_else(|| self.recorded(&key)) {
            Some(call) => call.outcome?.parse()?,
            None if self.is_strict() => self.last_time.load(Relaxed),
            None => {
                let now = self.gate.now_ns();
                self.gate.log.append(Event::Returned { key, request, outcome: Ok(Json::of(&now)), card: None });
                now
            }
        };
        self.last_time.store(now, Relaxed);
        Ok(now)
    }
}

impl Slot {
    /// The one whose grants the call is made under.
    pub fn scope(&self) -> &Arc<Scope> {
        &self.scope
    }

    /// The hash of a request, with its result if the log has one. Fails if the log has some other call here.
    pub fn recall(&self, request: &impl Serialize) -> Result<(Digest, Option<Result<Json, Failure>>), Fault> {
        let json = acpkit_core::to_json(request);
        let json = self.scope.gate.log.secrets().scrub(&json);
        let digest = Digest::of(&*json);
        match self.scope.reuse(digest).or_else(|| self.scope.recorded(&self.key)) {
            Some(call) if call.request == digest => Ok((digest, Some(call.outcome))),
            None if !self.scope.is_strict() => Ok((digest, None)),
            _ => Err(Fault::Diverged { key: self.key.clone(), now: json.into() }),
        }
    }

    /// Records a result along with what the call did, and returns it as the log has it.
    pub fn record(
        &self,
        request: Digest,
        outcome: Result<Json, Failure>,
        card: Option<acpkit_core::card::CardChange>,
        did: impl IntoIterator<Item = Event>,
    ) -> Result<Json, Fault> {
        let log = &self.scope.gate.log;
        log.append_all(did.into_iter().chain([Event::Returned {
            key: self.key.clone(),
            request,
            outcome: outcome.clone(),
            card,
        }]));
        // The log's copy has had known secrets removed.
        Ok(self.scope.recorded(&self.key).map_or(outcome, |call| call.outcome)?)
    }
}
