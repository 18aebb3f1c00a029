//! What a launch would be without each kind of waste. The model's time for that gives the advice
//! its worth.

use super::{Card, CountedLaunch, Pressure, Work};
use crate::cuda::occupancy::WARP_THREADS;
use crate::evidence::{Counter, Waste};

const USUAL_THREADS: u64 = 256;
/// A thread with no more data than this has nothing to hand to another.
const BYTES_OF_ONE_THREAD: f64 = 64.0;
/// With a larger share of working threads, the rest are only the ragged end of a grid.
const MOSTLY_WORKING: f64 = 0.55;

/// How much of this waste some work holds. It says which lines to point at.
pub fn blame(waste: Waste, work: &Work) -> f64 {
    match waste {
        Waste::UncoalescedAccess => work[Pressure::WastedPasses] + work[Pressure::WastedL2Sectors],
        Waste::BankConflicts => work[Counter::BankConflicts],
        Waste::IdleThreads => work[Pressure::IdleExits],
        Waste::Divergence => work[Pressure::DivergedInstructions],
        Waste::AtomicContention => work[Pressure::BusiestLineTurns] + work[Pressure::AtomicReplays],
        Waste::DoubleArithmetic => work[Counter::DoubleInstructions],
        Waste::FewBlocks | Waste::SmallBlocks => 0.0,
    }
}

impl CountedLaunch {
    /// Gives `None` if the launch has none of this waste.
    pub fn without(&self, waste: Waste, card: &Card) -> Option<CountedLaunch> {
        let mut better = self.clone();
        let (work, threads) = (&self.work, self.demand.threads);
        let working = work[Counter::ThreadsWorking] / work[Counter::ThreadsLaunched];
        match waste {
            Waste::UncoalescedAccess => {
                better.work[Pressure::GlobalPasses] -= work[Pressure::WastedPasses];
                better.work[Pressure::L2Sectors] -= work[Pressure::WastedL2Sectors].max(0.0);
                better.work[Pressure::StorePasses] -= work[Pressure::WastedStorePasses];
                better.traffic.bytes = self.traffic.coalesced_bytes;
            }
            Waste::BankConflicts => {
                better.work[Counter::SharedPasses] -= work[Counter::BankConflicts]
            }
            Waste::AtomicContention => {
                better.work[Counter::SharedPasses] -= work[Pressure::AtomicReplays];
                better.work[Pressure::BusiestLineTurns] = 0.0;
            }
            Waste::IdleThreads => {
                (working > 0.0 && working < MOSTLY_WORKING).then_some(())?;
                better.blocks = (self.blocks * working).ceil();
                better.block_cycles = self.longest_block_cycles;
                better.keep_instructions(working);
            }
            // Threads that branch off to do nothing are idle, which is the more useful thing to say.
            Waste::Divergence => {
                (working >= MOSTLY_WORKING).then_some(())?;
                let spared = work[Pressure::DivergedInstructions] / work[Counter::Instructions];
                better.keep_instructions(1.0 - spared.min(1.0));
            }
            Waste::DoubleArithmetic => {
                (work[Pressure::Widenings] > 0.0 && work[Pressure::WideAccesses] == 0.0)
                    .then_some(())?;
                better.work[Counter::FloatInstructions] += work[Counter::DoubleInstructions];
                better.work[Counter::DoubleInstructions] = 0.0;
            }
            Waste::FewBlocks => {
                let for_each_thread = self.traffic.data_bytes / work[Counter::ThreadsLaunched];
                better.regroup(threads.max(USUAL_THREADS));
                let room = better.resident_blocks(card) * better.demand.threads as f64
                    / work[Counter::ThreadsLaunched];
                let times = room.min(for_each_thread / BYTES_OF_ONE_THREAD);
                (times >= 2.0 && self.blocks < self.resident_blocks(card)).then_some(())?;
                better.blocks = (better.blocks * times).ceil();
                better.block_cycles /= times;
                better.longest_block_cycles /= times;
            }
            Waste::SmallBlocks => {
                (threads < USUAL_THREADS / 2 && self.blocks > 1.0).then_some(())?;
                better.regroup(USUAL_THREADS);
            }
        }
        Some(better)
    }

    fn keep_instructions(&mut self, share: f64) {
        use Counter::*;
        let kinds =
            [IntegerInstructions, FloatInstructions, DoubleInstructions, SpecialInstructions];
        for counter in kinds.into_iter().chain([Instructions, MemoryInstructions]) {
            self.work[counter] *= share;
        }
    }

    /// Puts the same threads into blocks of another size, in full warps.
    fn regroup(&mut self, threads: u64) {
        let old = self.demand.threads;
        let filled = old as f64 / old.next_multiple_of(WARP_THREADS) as f64;
        self.keep_instructions(filled);
        self.work[Pressure::GlobalPasses] *= filled;
        self.work[Pressure::StorePasses] *= filled;
        self.blocks = (self.blocks * old as f64 / threads as f64).ceil();
        self.demand.shared_bytes = self.demand.shared_bytes * threads / old;
        self.demand.threads = threads;
    }
}
