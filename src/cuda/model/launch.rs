//! The time of one launch. Each part of the card gives a least time, and the longest of those
//! decides, with something added when others come close to it.

use super::{Card, MemoryTraffic, Pressure, SECTOR_BYTES, Work};
use crate::cuda::arch::Arch;
use crate::cuda::occupancy::{Demand, Multiprocessor, WARP_THREADS};
use crate::evidence::{Bottleneck, Counter};

const SCHEDULERS: f64 = 4.0;
const SPECIAL_LANES: f64 = 16.0;
/// The cycles between the end of one block and the first instruction of the one in its place. A
/// large block takes longer, since all of it must end first.
const BLOCK_TURNOVER_CYCLES: f64 = 200.0;
const WARP_TURNOVER_CYCLES: f64 = 25.0;
/// A warp's barrier goes through the same queue as its uses of shared memory.
const BARRIER_CYCLES: f64 = 1.25;
const LIMITS: usize = 11;

#[derive(Clone, Debug)]
pub struct CountedLaunch {
    pub work: Work,
    pub traffic: MemoryTraffic,
    pub blocks: f64,
    pub demand: Demand,
    /// How long the average block and the longest would take, each with the card to itself.
    pub block_cycles: f64,
    pub longest_block_cycles: f64,
}

/// The least time that one part of the card needs for a launch.
#[derive(Clone, Copy)]
struct Limit {
    part: Bottleneck,
    ns: f64,
    /// How much of that part some work takes, in any unit.
    load: fn(&Card, &Work) -> f64,
}

pub struct Estimate {
    pub ns: f64,
    running_ns: f64,
    limits: [Limit; LIMITS],
}

fn l2_sectors(_: &Card, work: &Work) -> f64 {
    work[Pressure::L2Sectors]
}

fn l1_cycles(card: &Card, work: &Work) -> f64 {
    let passes =
        work[Counter::SharedPasses] + work[Pressure::GlobalPasses] + work[Pressure::OtherPasses];
    passes * card.cycles_per_pass
        + work[Counter::MemoryInstructions] * card.cycles_per_request
        + work[Counter::Barriers] * BARRIER_CYCLES
}

fn arithmetic_cycles(card: &Card, work: &Work) -> f64 {
    let lanes = WARP_THREADS as f64;
    (work[Counter::Instructions] / SCHEDULERS)
        .max(work[Counter::FloatInstructions] * lanes / card.float_lanes)
        .max(work[Counter::IntegerInstructions] * lanes / card.integer_lanes)
}

fn double_cycles(card: &Card, work: &Work) -> f64 {
    work[Counter::DoubleInstructions] * WARP_THREADS as f64 / card.double_lanes
}

fn tensor_cycles(card: &Card, work: &Work) -> f64 {
    work[Pressure::TensorProducts] / card.tensor_lanes
}

fn special_cycles(_: &Card, work: &Work) -> f64 {
    work[Counter::SpecialInstructions] * WARP_THREADS as f64 / SPECIAL_LANES
}

fn atomic_ns(card: &Card, work: &Work) -> f64 {
    (work[Pressure::BusiestLineTurns] * card.same_atomic_ns)
        .max(work[Pressure::AtomicTurns] / card.atomics_per_ns)
}

/// The fourth root of the sum of fourth powers is 19% above two equal times, and about the longer
/// of two unequal ones. Queues behave so.
fn weight(limit: &Limit) -> f64 {
    (limit.ns * limit.ns) * (limit.ns * limit.ns)
}

impl Card {
    /// How many such blocks one multiprocessor holds at once.
    pub fn neighbours(&self, demand: Demand) -> f64 {
        Multiprocessor::of(Arch(self.capability)).resident_blocks(demand).max(1) as f64
    }
}

impl CountedLaunch {
    /// How many of its blocks the whole card holds at once.
    pub(super) fn resident_blocks(&self, card: &Card) -> f64 {
        card.neighbours(self.demand) * card.multiprocessors as f64
    }

    pub fn estimate(&self, card: &Card) -> Estimate {
        let CountedLaunch { work, blocks, .. } = self;
        // The busiest multiprocessor has this share of the work.
        let share = (blocks / card.multiprocessors as f64).ceil() / blocks;
        let on_multiprocessor = |part, load: fn(&Card, &Work) -> f64| Limit {
            part,
            ns: load(card, work) * share * card.cycle_ns(),
            load,
        };
        let l2_bytes =
            work[Pressure::L2Sectors] * SECTOR_BYTES as f64 * (1.0 - self.traffic.shared_fetches);
        let l2_ns = (l2_bytes / card.l2_gb_per_s)
            .max(l2_bytes * share / card.l2_bytes_per_cycle * card.cycle_ns());
        let warps = self.demand.threads.div_ceil(WARP_THREADS) as f64;
        let rounds = (blocks / self.resident_blocks(card)).max(1.0);
        let cycles = (rounds * self.block_cycles).max(self.longest_block_cycles)
            + rounds * (BLOCK_TURNOVER_CYCLES + warps * WARP_TURNOVER_CYCLES);
        let shared = work[Counter::SharedPasses];
        let l1_part = match shared > work[Pressure::GlobalPasses] + work[Pressure::OtherPasses] {
            true if work[Pressure::AtomicReplays] > shared / 2.0 => Bottleneck::Atomics,
            true => Bottleneck::SharedMemory,
            false => Bottleneck::L1Cache,
        };
        let limits = [
            Limit {
                part: Bottleneck::GlobalMemory,
                ns: self.traffic.bytes / card.memory_gb_per_s,
                load: l2_sectors,
            },
            Limit { part: Bottleneck::L2Cache, ns: l2_ns, load: l2_sectors },
            Limit {
                part: Bottleneck::L2Cache,
                ns: work[Pressure::StorePasses] / card.stores_per_ns,
                load: |_, work| work[Pressure::StorePasses],
            },
            on_multiprocessor(l1_part, l1_cycles),
            on_multiprocessor(Bottleneck::Arithmetic, arithmetic_cycles),
            on_multiprocessor(Bottleneck::DoublePrecision, double_cycles),
            on_multiprocessor(Bottleneck::SpecialFunctions, special_cycles),
            on_multiprocessor(Bottleneck::TensorCores, tensor_cycles),
            Limit { part: Bottleneck::Atomics, ns: atomic_ns(card, work), load: atomic_ns },
            Limit {
                part: Bottleneck::Latency,
                ns: cycles * card.cycle_ns(),
                load: |_, work| work[Pressure::WaitCycles],
            },
            Limit {
                part: Bottleneck::BlockStarts,
                ns: blocks * card.block_start_ns,
                load: |_, _| 0.0,
            },
        ];
        let running_ns = limits.iter().map(weight).sum::<f64>().sqrt().sqrt();
        Estimate { ns: card.kernel_start_ns + running_ns, running_ns, limits }
    }

    /// For how long the launch keeps a kernel of another stream from running beside it.
    pub fn exclusive_ns(&self, card: &Card, estimate: &Estimate) -> f64 {
        let filled = (self.blocks / self.resident_blocks(card)).min(1.0);
        let used = (self.blocks / card.multiprocessors as f64).min(1.0);
        let limits = estimate.limits.iter().filter(|limit| limit.part != Bottleneck::Latency);
        limits.map(|limit| limit.ns * used).fold(estimate.ns * filled, f64::max)
    }
}

impl Estimate {
    /// The running time, divided among the limits by how much each adds to it.
    fn shares(&self) -> impl Iterator<Item = (&Limit, f64)> {
        let total: f64 = self.limits.iter().map(weight).sum();
        self.limits.iter().map(move |limit| (limit, self.running_ns * weight(limit) / total))
    }

    /// The part of the card that the launch waits for most.
    pub fn bottleneck(&self) -> Bottleneck {
        let longest = self.limits.iter().max_by(|one, other| one.ns.total_cmp(&other.ns));
        match longest {
            Some(limit) if self.running_ns > self.ns / 2.0 => limit.part,
            _ => Bottleneck::LaunchOverhead,
        }
    }

    /// The time that each of these lines answers for. Starting the kernel and its blocks is no
    /// line's.
    pub fn divide<'a>(
        &self,
        card: &Card,
        lines: impl Iterator<Item = &'a Work> + Clone,
    ) -> Vec<f64> {
        let mut times: Vec<f64> = lines.clone().map(|_| 0.0).collect();
        for (limit, ns) in self.shares() {
            let loads = lines.clone().map(|line| (limit.load)(card, line));
            let total: f64 = loads.clone().sum();
            if total > 0.0 {
                times.iter_mut().zip(loads).for_each(|(time, load)| *time += ns * load / total);
            }
        }
        times
    }
}
