//! What all the instances of one turn may use between them.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use acpkit_core::{Fault, Limits, lock};
use wasmtime::ResourceLimiter;

/// What guests may print in one turn. The rest is dropped.
const MAX_LOGGED: usize = 1 << 20;

/// Counts time, memory and instances against the limits, over every instance that is given it.
pub struct Allowance {
    limits: Arc<Limits>,
    compute: Duration,
    computed_ns: AtomicU64,
    memory: AtomicUsize,
    table_elements: AtomicUsize,
    instances: AtomicUsize,
    logged: AtomicUsize,
}

impl Allowance {
    /// One with nothing used. Time that is spent never comes back, so each turn needs its own.
    pub fn new(limits: Arc<Limits>) -> Arc<Self> {
        let compute = Duration::try_from_secs_f64(limits.compute_seconds).unwrap_or(Duration::from_secs(1 << 30));
        let (computed_ns, [memory, table_elements, instances, logged]) = Default::default();
        Arc::new(Self { limits, compute, computed_ns, memory, table_elements, instances, logged })
    }

    /// For the exports that only describe, and have no reason to take long.
    pub fn brief(limits: &Limits) -> Arc<Self> {
        let mut limits = limits.clone();
        limits.compute_seconds = limits.compute_seconds.min(5.0);
        Self::new(limits.into())
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.limits
    }

    pub(crate) fn may_log(&self, bytes: usize) -> bool {
        self.logged.fetch_add(bytes, Relaxed) < MAX_LOGGED
    }
}

/// One instance's share of an allowance, returned when it is dropped.
pub(crate) struct Share {
    pub allowance: Arc<Allowance>,
    memory: usize,
    table_elements: usize,
}

impl Share {
    pub(crate) fn take(allowance: &Arc<Allowance>) -> Result<Self, Fault> {
        let share = Self { allowance: allowance.clone(), memory: 0, table_elements: 0 };
        let most = allowance.limits.instances;
        if allowance.instances.fetch_add(1, Relaxed) < most { Ok(share) } else { Err(Fault::limit("instances", most)) }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.allowance.instances.fetch_sub(1, Relaxed);
        self.allowance.memory.fetch_sub(self.memory, Relaxed);
        self.allowance.table_elements.fetch_sub(self.table_elements, Relaxed);
    }
}

/// Adds `more` to both counts, unless the shared one would pass `most`.
fn grow(shared: &AtomicUsize, own: &mut usize, more: usize, most: usize) -> bool {
    let granted =
        shared.fetch_update(Relaxed, Relaxed, |used| used.checked_add(more).filter(|sum| *sum <= most)).is_ok();
    *own += if granted { more } else { 0 };
    granted
}

/// Passing a limit traps, since few guests report a failed allocation in a way that names the cause.
impl ResourceLimiter for Share {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        let most = self.allowance.limits.memory_mib;
        let granted = grow(&self.allowance.memory, &mut self.memory, desired - current, most.saturating_mul(1 << 20));
        if granted { Ok(true) } else { Err(Fault::limit("memory_mib", most).into()) }
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        let most = self.allowance.limits.table_elements;
        let granted = grow(&self.allowance.table_elements, &mut self.table_elements, desired - current, most);
        if granted { Ok(true) } else { Err(Fault::limit("table_elements", most).into()) }
    }

    /// Each memory reserves gigabytes of address space, whatever its size.
    fn memories(&self) -> usize {
        8
    }

    fn instances(&self) -> usize {
        200
    }

    fn tables(&self) -> usize {
        200
    }
}

/// Charges an allowance for the time that one instance spends outside the host's imports.
pub(crate) struct Stopwatch {
    allowance: Arc<Allowance>,
    running_since: Mutex<Option<Instant>>,
}

impl Stopwatch {
    pub(crate) fn new(allowance: Arc<Allowance>) -> Self {
        Self { allowance, running_since: Mutex::default() }
    }

    pub(crate) fn start(&self) {
        *lock(&self.running_since) = Some(Instant::now());
    }

    pub(crate) fn stop(&self) -> Result<(), Fault> {
        let left = self.lap();
        *lock(&self.running_since) = None;
        left.map(drop)
    }

    /// Charges the time so far, and returns how much is left.
    pub(crate) fn lap(&self) -> Result<Duration, Fault> {
        let lap = lock(&self.running_since).as_mut().map_or(0, |since| {
            let now = Instant::now();
            (now - std::mem::replace(since, now)).as_nanos() as u64
        });
        let used = Duration::from_nanos(self.allowance.computed_ns.fetch_add(lap, Relaxed) + lap);
        let limit = self.allowance.limits.compute_seconds;
        self.allowance.compute.checked_sub(used).ok_or_else(|| Fault::limit("compute_seconds", limit))
    }

    /// Ends when the time is used up. Epochs cannot see a guest that sleeps; this can.
    pub(crate) async fn overrun(&self) -> Fault {
        loop {
            match self.lap() {
                Ok(left) => tokio::time::sleep(left.max(Duration::from_millis(10))).await,
                Err(fault) => return fault,
            }
        }
    }
}
