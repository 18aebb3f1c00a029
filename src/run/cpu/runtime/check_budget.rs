//! Decides how much of each launch gets the costly checks: those for races, for unwritten memory
//! and for memory traffic.
//!
//! A launch teaches most if it is new. So each kernel has an allowance for its first launch, one
//! for new shapes, one for new arguments, and one for repeats. All are counted in ticks.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::kernels::QueuedKernel;
use crate::evidence::SampledKernel;
use crate::run::cpu::accounting::Ticks;
use crate::run::cpu::exec::LaunchOutcome;

/// In the order of [`Novelty`].
const ALLOWANCES: [u64; 4] = [32 << 20, 32 << 20, 8 << 20, 8 << 20];
/// A later launch takes only this part of what is left, so that there is some for those after it.
const PARTS: u64 = 4;
/// A launch that is checked uses at least this much, and is offered at least the second.
const LEAST_USE: u64 = 1 << 10;
const LEAST_OFFER: u64 = 1 << 18;
const MOST_REMEMBERED: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Novelty {
    First,
    NewShape,
    NewArguments,
    Repeat,
}

#[derive(Default)]
struct Account {
    /// The hashes of its shapes, and of its shapes with their arguments.
    seen: FxHashSet<u64>,
    spent: [u64; 4],
    launches: u64,
    whole_launches: u64,
    ticks: Ticks,
    inspected: Ticks,
}

pub(super) struct CheckBudget {
    /// How many times the usual allowances the assignment asks for.
    factor: u64,
    accounts: BTreeMap<Rc<str>, Account>,
}

impl CheckBudget {
    pub fn new(factor: u32) -> CheckBudget {
        CheckBudget { factor: factor.into(), accounts: BTreeMap::new() }
    }

    pub fn offer(&mut self, queued: &QueuedKernel) -> (Novelty, Ticks) {
        let account = self.accounts.entry(queued.name.clone()).or_default();
        let launch = &queued.launch;
        let shape = FxBuildHasher.hash_one((launch.grid, launch.block, launch.shared_bytes));
        let call = FxBuildHasher.hash_one((shape, &queued.parameters));
        let novelty = match [shape, call].map(|hash| account.seen.contains(&hash)) {
            _ if account.launches == 0 => Novelty::First,
            [false, _] => Novelty::NewShape,
            [true, false] => Novelty::NewArguments,
            [true, true] => Novelty::Repeat,
        };
        if account.seen.len() < MOST_REMEMBERED {
            account.seen.extend([shape, call]);
        }
        let whole = ALLOWANCES[novelty as usize] * self.factor;
        let offer = match whole.saturating_sub(account.spent[novelty as usize]) {
            left if left == 0 || novelty == Novelty::First => left,
            left => (left / PARTS).max(LEAST_OFFER),
        };
        (novelty, Ticks(offer))
    }

    pub fn charge(&mut self, kernel: &str, novelty: Novelty, outcome: &LaunchOutcome) {
        let Some(account) = self.accounts.get_mut(kernel) else { return };
        account.spent[novelty as usize] += outcome.inspected.0.max(LEAST_USE);
        account.launches += 1;
        account.whole_launches += u64::from(outcome.inspected == outcome.ticks);
        account.ticks += outcome.ticks;
        account.inspected += outcome.inspected;
    }

    /// The kernels that were not checked in full.
    pub fn sampled(&self) -> impl Iterator<Item = SampledKernel> {
        let sampled = self.accounts.iter().filter(|(_, one)| one.whole_launches < one.launches);
        sampled.map(|(name, account)| SampledKernel {
            kernel: name.to_string(),
            launches: account.launches,
            whole_launches: account.whole_launches,
            share: account.inspected.0 as f64 / account.ticks.0 as f64,
        })
    }
}
