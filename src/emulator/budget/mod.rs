//! The three things that the device counts, and the limits on a run.
//!
//! | Type | Measures | Decides |
//! |---|---|---|
//! | [`Ticks`] | The program's own running time | `timeout`, which warp runs next, and how much is checked |
//! | [`EmulationCost`] | Our effort | When we give up and report "not checked" |
//! | [`machine::MachineCost`] | The instructions that a GPU would run | The profile, and what events show |
//!
//! None of them depends on the real clock, so a slow machine changes nothing.

pub mod machine;
pub mod ticks;

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use super::interpret::Stop;
use crate::shim::protocol::{CallLibrary, Element, LibraryOperand, Routine};

macro_rules! counter {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(transparent)]
        pub struct $name(pub u64);

        impl Add for $name {
            type Output = $name;
            #[inline(always)]
            fn add(self, other: $name) -> $name {
                $name(self.0 + other.0)
            }
        }

        impl AddAssign for $name {
            #[inline(always)]
            fn add_assign(&mut self, other: $name) {
                self.0 += other.0;
            }
        }

        impl Sub for $name {
            type Output = $name;
            #[inline(always)]
            fn sub(self, other: $name) -> $name {
                $name(self.0 - other.0)
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = $name>>(counts: I) -> $name {
                counts.fold($name(0), Add::add)
            }
        }
    };
}

counter! {
    /// The unit of the student's time limit. One warp's addition takes one tick, and the table in
    /// [`ticks`] gives the rest.
    Ticks
}

counter! {
    /// The unit of our own effort. It is about a nanosecond of one core, and the interpreter states
    /// what each of its steps costs.
    EmulationCost
}

/// One warp of a fast GPU does this much in a second, when each instruction needs the one before.
const TICKS_PER_SECOND: u64 = 400_000_000;
/// We emulate this much for each second that the program is allowed.
const COST_PER_SECOND: u64 = 5_000_000_000;

/// What is left of a run's two limits.
pub struct RunBudget {
    /// Each kernel uses as many ticks as its longest warp, since a GPU runs the others beside it.
    pub ticks: Ticks,
    pub cost: EmulationCost,
}

/// A run that gives only advice may cost no more than this.
const COST_OF_ADVICE: EmulationCost = EmulationCost(2_000_000_000);

/// What `clock()` returns in a warp. Each read moves the clock on, so that a kernel that waits for
/// some time to pass soon ends.
pub fn clock_cycles(elapsed: Ticks, reads: u64) -> u64 {
    const CYCLES_PER_TICK: u64 = 4;
    const CYCLES_PER_READ: u64 = 500;
    elapsed.0 * CYCLES_PER_TICK + reads * CYCLES_PER_READ
}

impl RunBudget {
    pub fn for_advice(seconds: u32) -> RunBudget {
        RunBudget { cost: COST_OF_ADVICE, ..RunBudget::for_seconds(seconds) }
    }

    pub fn for_seconds(seconds: u32) -> RunBudget {
        let seconds = u64::from(seconds);
        RunBudget {
            ticks: Ticks(seconds * TICKS_PER_SECOND),
            cost: EmulationCost(seconds * COST_PER_SECOND),
        }
    }

    /// The student's limit is tested first, so a timeout is reported as one even if we are also at
    /// the end of our own budget.
    pub fn spend(&mut self, ticks: Ticks, cost: EmulationCost) -> Result<(), Stop> {
        self.ticks.0 = self.ticks.0.checked_sub(ticks.0).ok_or(Stop::Endless)?;
        self.cost.0 = self.cost.0.checked_sub(cost.0).ok_or(Stop::TooCostly)?;
        Ok(())
    }
}

impl EmulationCost {
    pub const QUEUEING: EmulationCost = EmulationCost(5_000);

    pub fn of_block_start(threads: usize) -> EmulationCost {
        EmulationCost(threads as u64)
    }

    pub fn of_library(call: &CallLibrary, operations: f64) -> EmulationCost {
        let operations_per_unit = match (call.routine, call.operands[1].element) {
            (Routine::Multiply, Element::Double | Element::Byte) => 16.0,
            (Routine::Multiply, _) => 32.0,
            _ => 2.0,
        };
        let elements: f64 = call.operands.iter().map(LibraryOperand::elements).sum();
        EmulationCost((operations / operations_per_unit + elements) as u64)
    }

    pub fn of_copy(row_bytes: u64, rows: u64) -> EmulationCost {
        const BYTES_PER_UNIT: u64 = 4;
        EmulationCost(row_bytes.div_ceil(BYTES_PER_UNIT).saturating_mul(rows))
    }
}
