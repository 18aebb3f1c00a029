//! Chooses how the workers of a compiled kernel share global memory.
//!
//! Holding writes back costs more than a light kernel's own work. So the workers first probe, with
//! one block each, and then write directly in the parts that they claim. Where that fails and the
//! buffers take most of the time, they run one after another instead.

use rustc_hash::FxHashMap;

use super::MAX_WORKERS;
use super::claims::Claims;
use super::worker::Worker;
use crate::emulator::budget::Effort;
use crate::emulator::native::{Loans, Refusal};

/// A share of a launch that costs less than this is over before another core would have woken.
const MIN_WORKER_EFFORT: Effort = Effort(40_000);
/// A worker is worth having if its share also costs this many times as much as its loans.
const MIN_WORK_PER_LOAN: u64 = 32;
/// A plan is made again after this many launches, since their data may have changed.
const MAX_REUSES: u32 = 256;
const MAX_PLANS: usize = 64;
/// Machine code is dropped once the blocks that it gave up have cost this much more than it saved.
const MAX_WASTE: Effort = Effort(50_000_000);
/// The interpreter takes about this many times as long as machine code.
const GAIN: u64 = 10;

/// What the workers may do during an epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    /// All writes are held back, and only the interpreter runs.
    Interpreting,
    /// The same, but each worker ends with one block of machine code.
    Probing,
    /// Machine code runs side by side, and writes directly where it has a claim.
    Claimed,
    /// Machine code runs for one worker at a time, and writes directly.
    Alone,
}

#[derive(Clone, Default)]
pub(super) struct Plan {
    /// The most workers that earlier launches have shown to be worth having.
    pub workers: Option<u64>,
    pub claims: Claims,
    is_alone: bool,
    has_probed: bool,
    strays: usize,
    reuses: u32,
    /// What a worker's loans cost, in the last launch that had any.
    borrowing: Effort,
}

impl Plan {
    pub fn with_workers(workers: Option<u64>) -> Plan {
        Plan { workers, ..Plan::default() }
    }

    pub fn note_loans(&mut self, cost: Effort, workers: usize) {
        if cost > Effort(0) {
            self.borrowing = Effort(cost.0 / workers as u64);
        }
    }

    pub fn next_phase(&self, workers: &[Worker]) -> Phase {
        let is_alone = self.is_alone || workers.len() == 1;
        let has_strayed = workers.iter().any(|worker| worker.refusal == Some(Refusal::Strayed));
        match workers.iter().any(Worker::needs_interpreter) {
            true if is_alone => Phase::Interpreting,
            false if is_alone => Phase::Alone,
            false if self.has_probed && !has_strayed => Phase::Claimed,
            _ => Phase::Probing,
        }
    }

    /// `buffering` is the part of the epoch's cost that went on holding accesses back.
    pub fn learn(&mut self, phase: Phase, workers: &mut [Worker], [cost, buffering]: [Effort; 2]) {
        let refused =
            |refusal| workers.iter().filter(|worker| worker.refusal == Some(refusal)).count();
        let is_crowded = refused(Refusal::Crowded) > 0;
        self.strays += refused(Refusal::Strayed);
        self.has_probed |= phase == Phase::Probing;
        let has_new_claims = if self.strays <= 2 * workers.len() {
            let footprints = workers.iter_mut().map(|worker| &mut worker.effects.direct.footprints);
            self.claims.learn(&mut footprints.collect::<Vec<_>>())
        } else {
            self.claims = Claims::default();
            false
        };
        let is_slow = phase == Phase::Claimed && buffering.0 > 2 * (cost - buffering).0;
        self.is_alone |= (is_crowded || is_slow) && !has_new_claims;
    }
}

/// What earlier launches of a kernel's machine code have shown.
#[derive(Default)]
pub struct Habits {
    /// By a hash of the launch's shape and of the pointers among its arguments.
    plans: FxHashMap<u64, Plan>,
    pub(super) loans: Loans,
    pub(super) useful: Effort,
    pub(super) wasted: Effort,
}

impl Habits {
    pub fn is_futile(&self) -> bool {
        self.wasted > Effort(self.useful.0 * GAIN) + MAX_WASTE
    }

    pub(super) fn take_plan(&mut self, key: u64) -> Plan {
        self.plans.remove(&key).filter(|plan| plan.reuses < MAX_REUSES).unwrap_or_default()
    }

    /// `cost` is that of the launch's machine code, apart from its buffers.
    pub(super) fn keep_plan(&mut self, key: u64, plan: Plan, cost: Effort) {
        if self.plans.len() == MAX_PLANS {
            self.plans.clear();
        }
        let share = MIN_WORKER_EFFORT.0.max(MIN_WORK_PER_LOAN * plan.borrowing.0);
        let worth = if plan.is_alone { 1 } else { (cost.0 / share).clamp(1, MAX_WORKERS) };
        let strays = if plan.claims.is_empty() { plan.strays } else { 0 };
        // The claims are lost with a new number of workers, so a small change is not followed.
        let plan = match plan.workers.unwrap_or(MAX_WORKERS) {
            had if worth <= had / 2 || worth >= had * 2 => Plan {
                is_alone: plan.is_alone,
                reuses: plan.reuses,
                borrowing: plan.borrowing,
                ..Plan::with_workers(Some(1 << worth.ilog2()))
            },
            _ => Plan { strays, ..plan },
        };
        self.plans.insert(key, Plan { reuses: plan.reuses + 1, ..plan });
    }
}
