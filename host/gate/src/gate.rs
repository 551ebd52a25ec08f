//! What the gate knows during one turn.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use acpkit_core::client::Client;
use acpkit_core::manifest::{Capability, Mode};
use acpkit_core::{Fault, Limits, lock, now_ms};
use acpkit_models::Models;
use acpkit_store::{APPROVALS_OPTION, Log, State};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::budget::Ledger;
use crate::table::Standing;
use crate::{ApprovalLevel, Budgets, Grants, MODE_OPTION, Policy, PolicyFile, Seat};

const KILL_POLL: Duration = Duration::from_millis(250);

/// What the operator and the user set for every session of a host.
pub struct GateConfig {
    pub limits: Arc<Limits>,
    pub budgets: Budgets,
    /// For sessions whose user has not chosen one.
    pub level: ApprovalLevel,
    /// All apply.
    pub policies: Vec<PolicyFile>,
    pub models: Models,
}

impl GateConfig {
    /// The most that a user may choose to allow.
    pub fn ceiling(&self, seat: Seat) -> ApprovalLevel {
        if seat == Seat::Local { ApprovalLevel::All } else { self.level }
    }

    /// The level in force in a session.
    pub fn level_in(&self, state: &State, seat: Seat) -> ApprovalLevel {
        let chosen = state.chosen.get(APPROVALS_OPTION).and_then(|level| level.selected()?.parse().ok());
        chosen.unwrap_or(self.level).min(self.ceiling(seat))
    }
}

/// Decides, runs and records the calls of one turn.
pub struct Gate {
    pub config: Arc<GateConfig>,
    pub(crate) seat: Seat,
    pub log: Arc<Log>,
    pub client: Arc<dyn Client>,
    /// Everything that the turn has spawned. The turn ends when this is empty.
    pub tasks: TaskTracker,
    /// Set when the turn is ending, for whatever reason.
    pub ending: CancellationToken,
    modes: Vec<Mode>,
    /// What calls that await approval would add to the policy's totals.
    pub(crate) reserved: Mutex<BTreeMap<String, f64>>,
    pub(crate) ledger: Ledger,
    /// Held while asking about a model, so that parallel calls ask once.
    pub(crate) model_question: tokio::sync::Mutex<()>,
    calls: AtomicU64,
    /// When the present minute began, and the HTTP requests in it.
    requests: Mutex<(Instant, u32)>,
    shown: AtomicUsize,
    waiting: Mutex<Waiting>,
    /// Nanoseconds since 1970 when the turn began. Guests' clocks count on from there, so they never go back.
    began: (u64, Instant),
}

/// Time for which at least one question has been open.
#[derive(Default)]
struct Waiting {
    open: Vec<Instant>,
    total: Duration,
}

impl Gate {
    /// Starts the turn's clock and counts. Of the agent's `modes`, the first applies until the user picks one.
    pub fn new(
        config: Arc<GateConfig>,
        seat: Seat,
        log: Arc<Log>,
        client: Arc<dyn Client>,
        modes: Vec<Mode>,
    ) -> Arc<Self> {
        Arc::new(Self {
            config,
            seat,
            log,
            client,
            modes,
            tasks: TaskTracker::new(),
            ending: CancellationToken::new(),
            reserved: Mutex::default(),
            ledger: Ledger::default(),
            model_question: Default::default(),
            calls: AtomicU64::new(0),
            requests: Mutex::new((Instant::now(), 0)),
            shown: AtomicUsize::new(0),
            waiting: Mutex::default(),
            began: (now_ms() * 1_000_000, Instant::now()),
        })
    }

    /// The host's, which are the same for every session.
    pub fn limits(&self) -> &Limits {
        &self.config.limits
    }

    /// The mode and level are read at each decision, so a change takes effect within a turn.
    pub(crate) fn standing<'a>(&'a self, grants: &'a Grants, state: &State) -> Standing<'a> {
        let chosen = state.chosen.get(MODE_OPTION).and_then(|mode| mode.selected());
        let mode = self.modes.iter().find(|mode| Some(&*mode.choice.id) == chosen).or(self.modes.first());
        let withheld = mode.filter(|_| !grants.is_user()).map_or(&[][..], |mode| &mode.withholds);
        Standing { grants, withheld, level: self.config.level_in(state, self.seat), seat: self.seat }
    }

    /// Whether a capability was requested, and the current mode does not withhold it.
    pub fn has(&self, grants: &Grants, capability: &Capability) -> bool {
        self.log.state(|state| self.standing(grants, state).has(capability))
    }

    /// The policies in force. Fails if one has its kill switch on, or can no longer be read.
    pub(crate) fn policies(&self) -> Result<Vec<Arc<Policy>>, Fault> {
        let policies = self.config.policies.iter().filter_map(|file| match file.current() {
            Ok(Some(policy)) if policy.kill => Some(Err(format!("the kill switch in {} is on", file.path().display()))),
            loaded => loaded.transpose(),
        });
        policies.collect::<Result<_, _>>().map_err(Fault::Fatal)
    }

    /// Ends when a policy stops the turn.
    pub async fn killed(&self) -> Fault {
        loop {
            if let Err(fault) = self.policies() {
                return fault;
            }
            tokio::time::sleep(KILL_POLL).await;
        }
    }

    /// Counts a call against the turn's limits.
    pub(crate) fn count_call(&self) -> Result<(), Fault> {
        let limits = self.limits();
        if self.calls.fetch_add(1, Relaxed) >= limits.calls {
            return Err(Fault::limit("calls", limits.calls));
        }
        self.check_log()
    }

    /// Other calls cost only this machine's time, so only those that reach someone else's have a rate.
    pub(crate) fn count_request(&self) -> Result<(), Fault> {
        let (mut requests, most) = (lock(&self.requests), self.limits().requests_per_minute);
        if requests.0.elapsed() >= Duration::from_secs(60) {
            *requests = (Instant::now(), 0);
        }
        requests.1 += 1;
        if requests.1 > most { Err(Fault::limit("requests_per_minute", most)) } else { Ok(()) }
    }

    fn check_log(&self) -> Result<(), Fault> {
        let most = self.limits().log_mib;
        if self.log.grown() >> 20 >= most { Err(Fault::limit("log_mib", most)) } else { Ok(()) }
    }

    /// Counts text that a guest shows against the turn's limit.
    pub fn count_output(&self, bytes: usize) -> Result<(), Fault> {
        let most = self.limits().output_mib;
        if (self.shown.fetch_add(bytes, Relaxed) + bytes) >> 20 >= most {
            Err(Fault::limit("output_mib", most))
        } else {
            Ok(())
        }
    }

    /// Waits until the client and the store have caught up. This is what bounds memory.
    pub async fn pace(&self) -> Result<(), Fault> {
        self.check_log()?;
        self.client.ready().await;
        self.log.relieve().await?;
        tokio::task::coop::consume_budget().await;
        Ok(())
    }

    pub(crate) fn now_ns(&self) -> u64 {
        self.began.0 + self.began.1.elapsed().as_nanos() as u64
    }

    /// Runs a question to the user, whose time no timeout counts.
    pub async fn wait_for_user<T>(&self, question: impl Future<Output = T>) -> T {
        struct Open<'a>(&'a Mutex<Waiting>);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                let mut waiting = lock(self.0);
                if let (Some(first), []) = (waiting.open.pop(), &waiting.open[..]) {
                    waiting.total += first.elapsed();
                }
            }
        }
        lock(&self.waiting).open.push(Instant::now());
        let _open = Open(&self.waiting);
        question.await
    }

    /// Ends after `duration`, not counting time for which the user is being asked something.
    pub async fn sleep_unless_asking(&self, duration: Duration) {
        let asked = || {
            let waiting = lock(&self.waiting);
            waiting.total + waiting.open.first().map(Instant::elapsed).unwrap_or_default()
        };
        let (began, asked_before) = (Instant::now(), asked());
        while let Some(left) = (duration + asked().saturating_sub(asked_before)).checked_sub(began.elapsed()) {
            tokio::time::sleep(left.max(Duration::from_millis(5))).await;
        }
    }
}
