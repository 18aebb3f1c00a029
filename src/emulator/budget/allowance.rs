//! Rations a slow way of running kernels, such as checking for races or counting for the profile.
//!
//! A launch that is unlike the earlier ones is the likeliest to show something new. So each kernel
//! has its own ticks for each [`LaunchKind`], and a timing loop cannot use up those of a new shape.

use std::collections::HashMap;
use std::rc::Rc;

use super::Ticks;
use crate::emulator::launch::LaunchKind;

/// A shorter look at a launch would show too little to be worth starting.
const MIN_OFFER: u64 = 1 << 18;

/// The arrays are indexed by [`LaunchKind`].
pub struct Allowance {
    /// The ticks that each kernel gets in all.
    totals: [u64; 4],
    /// A launch is offered what is left divided by this, which saves some for later launches.
    divisors: [u64; 4],
    /// Every launch is charged at least this, since setting up costs something too.
    min_charge: u64,
    spent: HashMap<Rc<str>, [u64; 4]>,
}

impl Allowance {
    /// For the costly checks: those for races and for reads of unwritten memory.
    pub fn for_checking(factor: u64) -> Allowance {
        let totals = [32 << 20, 32 << 20, 8 << 20, 8 << 20].map(|ticks| ticks * factor);
        Allowance { totals, divisors: [1, 4, 4, 4], min_charge: 1 << 10, spent: HashMap::new() }
    }

    pub fn for_counting(factor: u64) -> Allowance {
        let totals = [64 << 20, 64 << 20, 32 << 20, 8 << 20].map(|ticks| ticks * factor);
        Allowance { totals, divisors: [8; 4], min_charge: 1 << 14, spent: HashMap::new() }
    }

    /// The ticks that the next launch may use, or `None` if they have all been spent.
    pub fn offer(&self, kernel: &str, kind: LaunchKind) -> Option<Ticks> {
        let kind = kind as usize;
        let spent = self.spent.get(kernel).map_or(0, |spent| spent[kind]);
        let left = self.totals[kind].saturating_sub(spent);
        (left > 0).then(|| Ticks((left / self.divisors[kind]).max(MIN_OFFER)))
    }

    pub fn charge(&mut self, kernel: &Rc<str>, kind: LaunchKind, used: Ticks) {
        self.spent.entry(kernel.clone()).or_default()[kind as usize] += used.0.max(self.min_charge);
    }
}

#[cfg(test)]
mod tests {
    use super::LaunchKind::{First, NewShape, Repeat};
    use super::{Allowance, Ticks};

    #[test]
    fn repeats_use_up_neither_a_new_shapes_ticks_nor_another_kernels() {
        let (mut allowance, kernel) = (Allowance::for_checking(2), "add".into());
        assert_eq!(allowance.offer("add", First), Some(Ticks(64 << 20)));
        allowance.charge(&kernel, Repeat, Ticks((16 << 20) - 1));
        assert_eq!(allowance.offer("add", Repeat), Some(Ticks(1 << 18)));
        allowance.charge(&kernel, Repeat, Ticks(0));
        assert_eq!(allowance.offer("add", Repeat), None);
        assert_eq!(allowance.offer("add", NewShape), Some(Ticks(16 << 20)));
        assert_eq!(allowance.offer("scale", Repeat), Some(Ticks(4 << 20)));
    }
}
