//! How long a warp would take with the card to itself.
//!
//! Within a basic block each instruction starts when its operands are ready, because ptxas moves
//! independent loads up. A load stays behind an earlier store, which may have the same address.

use crate::cuda::model::Card;
use crate::cuda::ptx::RegisterClass;
use crate::emulator::ir::machine::{self, MachineCost};
use crate::emulator::ir::{BasicBlock, Exit, Registers, Step};

pub(super) const SHARED_CYCLES: f64 = 25.0;
const ARITHMETIC_CYCLES: f64 = 4.5;
const SPECIAL_CYCLES: f64 = 18.0;
const BRANCH_CYCLES: f64 = 10.0;
const BARRIER_CYCLES: f64 = 25.0;
/// The least time between two instructions of one warp.
const ISSUE_CYCLES: f64 = 1.5;

#[derive(Clone, Copy, Default)]
pub struct Latencies {
    pub(super) hit: f64,
    pub(super) miss: f64,
    double: f64,
}

impl Latencies {
    /// `data_fits` says whether a load that misses the L1 cache will find its data in the L2.
    pub fn of(card: &Card, data_fits: bool) -> Latencies {
        let miss = if data_fits { card.l2_cycles } else { card.memory_cycles };
        Latencies { hit: card.l1_cycles, miss, double: card.double_cycles }
    }

    #[inline(always)]
    pub(super) fn of_arithmetic(self, cost: MachineCost) -> f64 {
        f64::from(cost.integer + cost.float) * ARITHMETIC_CYCLES
            + f64::from(cost.special) * SPECIAL_CYCLES
            + f64::from(cost.double) * self.double
    }
}

/// A time, and the site of the instruction that it is chiefly due to.
#[derive(Clone, Copy, Default)]
struct Moment {
    cycle: f64,
    site: usize,
}

impl Moment {
    #[inline(always)]
    fn or_later(self, other: Moment) -> Moment {
        if other.cycle > self.cycle { other } else { self }
    }
}

#[derive(Clone, Default)]
pub(super) struct WarpClock {
    /// When the warp entered the basic block that it is in.
    pub now: f64,
    /// How many instructions it has issued there.
    pub issued: f64,
    last_start: Moment,
    last_store: Moment,
    /// When each register gets its value, by its class and its index.
    ready: [Vec<Moment>; 3],
}

impl WarpClock {
    pub fn new(registers: &Registers) -> WarpClock {
        let mut clock = WarpClock::default();
        for class in [RegisterClass::Narrow, RegisterClass::Wide, RegisterClass::Predicate] {
            clock.ready[class as usize].resize(registers.count(class), Moment::default());
        }
        clock
    }

    pub fn restart(&mut self) {
        (self.now, self.issued, self.last_start, self.last_store) = Default::default();
        self.ready.iter_mut().for_each(|class| class.fill(Moment::default()));
    }

    #[inline(always)]
    pub fn issue(&mut self, step: &Step, instructions: u8, cycles: f64, stores: bool) {
        let mut start = Moment { cycle: self.now, site: step.site };
        for source in &step.sources {
            start = start.or_later(self.ready[source.class as usize][source.index]);
        }
        let is_access = step.kind.access().is_some();
        if is_access {
            start = start.or_later(self.last_store);
        }
        if stores {
            self.last_store = start;
        }
        // A move is not run at all, so nothing waits for it until its result is used.
        if is_access || instructions > 0 {
            self.last_start = self.last_start.or_later(start);
        }
        self.issued += f64::from(instructions + u8::from(is_access));
        let site = if cycles >= start.cycle - self.now { step.site } else { start.site };
        for result in &step.results {
            self.ready[result.class as usize][result.index] =
                Moment { cycle: start.cycle + cycles, site };
        }
    }

    /// Returns the site that is chiefly to blame for the basic block's cycles, and their number.
    pub fn leave(&mut self, block: &BasicBlock) -> (usize, f64) {
        let busy_until = self.now + std::mem::take(&mut self.issued) * ISSUE_CYCLES;
        let mut end = Moment { cycle: busy_until, site: block.exit_site }.or_later(self.last_start);
        if let Exit::Branch { guard, .. } = block.exit {
            end = end.or_later(self.ready[RegisterClass::Predicate as usize][guard.predicate]);
        }
        let control = f64::from(machine::of_exit(&block.exit).control);
        let cycles = end.cycle + control * BRANCH_CYCLES - self.now;
        self.now += cycles;
        (end.site, cycles)
    }

    pub fn leave_barrier(&mut self, last_arrival: f64) {
        self.now = last_arrival + BARRIER_CYCLES;
    }
}
