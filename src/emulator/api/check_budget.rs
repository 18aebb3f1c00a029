//! Decides how much of each launch gets the costly checks: those for races and for unwritten
//! memory.
//!
//! A launch teaches most if it is new. So each kernel has an allowance for its first launch, one
//! for new shapes, one for new arguments, and one for repeats. All are counted in ticks.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::novelty::Novelty;
use crate::emulator::budget::Ticks;
use crate::emulator::grid::LaunchOutcome;
use crate::evidence::SampledKernel;

/// In the order of [`Novelty`].
const ALLOWANCES: [u64; 4] = [32 << 20, 32 << 20, 8 << 20, 8 << 20];
/// A later launch takes only this part of what is left, so that there is some for those after it.
const PARTS: u64 = 4;
/// A launch that is checked uses at least this much, and is offered at least the second.
const LEAST_USE: u64 = 1 << 10;
const LEAST_OFFER: u64 = 1 << 18;

#[derive(Default)]
struct Account {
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

    pub fn offer(&mut self, kernel: &Rc<str>, novelty: Novelty) -> Ticks {
        let account = self.accounts.entry(kernel.clone()).or_default();
        let whole = ALLOWANCES[novelty as usize] * self.factor;
        Ticks(match whole.saturating_sub(account.spent[novelty as usize]) {
            left if left == 0 || novelty == Novelty::First => left,
            left => (left / PARTS).max(LEAST_OFFER),
        })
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
