//! Adds up the workers' counts, and scales them to the whole launch.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Counting, LineMap, SectorCount};
use crate::cuda::model::{BufferUse, Pressure, Work};
use crate::emulator::budget::Ticks;
use crate::emulator::interpret::GridLaunch;
use crate::emulator::ir::machine::{self, MachineCost};
use crate::emulator::ir::{Exit, KernelCode, Step};
use crate::evidence::Counter;

/// What one worker has counted. Each amount is multiplied by the weight of its block.
#[derive(Default)]
pub(super) struct Tally {
    pub lines: LineMap<Work>,
    /// For each basic block, the warps that ran it and their threads.
    pub visits: Vec<[f64; 2]>,
    /// This field and the next are indexed by site.
    pub waits: Vec<f64>,
    pub diverged: Vec<f64>,
    /// These counts alone are not weighted, since only their ratios are used.
    pub sectors: FxHashMap<usize, SectorCount>,
    pub buffers: FxHashMap<usize, BufferTally>,
    pub atomic_lines: FxHashMap<u64, AtomicLine>,
    pub counted_ticks: Ticks,
    pub weighted_ticks: f64,
    /// A thread block ran on after its ticks for counting were used up.
    pub is_cut_short: bool,
    pub longest_block: Ticks,
    pub blocks: f64,
    pub working: f64,
    pub block_cycles: f64,
    pub longest_block_cycles: f64,
}

impl Tally {
    pub fn new(kernel: &KernelCode) -> Tally {
        Tally {
            visits: vec![[0.0; 2]; kernel.blocks.len()],
            waits: vec![0.0; kernel.sites.len()],
            diverged: vec![0.0; kernel.sites.len()],
            ..Tally::default()
        }
    }

    fn merge(&mut self, other: Tally) {
        let add = |own: &mut [f64], more: &[f64]| {
            own.iter_mut().zip(more).for_each(|(own, more)| *own += more);
        };
        add(self.visits.as_flattened_mut(), other.visits.as_flattened());
        add(&mut self.waits, &other.waits);
        add(&mut self.diverged, &other.diverged);
        for (line, work) in other.lines {
            self.lines.entry(line).or_default().add(&work, 1.0);
        }
        for (site, count) in other.sectors {
            self.sectors.entry(site).or_default().add(count);
        }
        for (id, more) in other.buffers {
            let own = self.buffers.entry(id).or_default();
            add(&mut own.fetched, &more.fetched);
            add(&mut own.needed, &more.needed);
            more.range.inspect(|&(low, high)| own.reach(low, high));
        }
        for (address, more) in other.atomic_lines {
            self.atomic_lines.entry(address).or_default().merge(more);
        }
        self.is_cut_short |= other.is_cut_short;
        self.weighted_ticks += other.weighted_ticks;
        self.blocks += other.blocks;
        self.working += other.working;
        self.block_cycles += other.block_cycles;
        self.longest_block_cycles = self.longest_block_cycles.max(other.longest_block_cycles);
    }
}

#[derive(Default)]
pub(super) struct BufferTally {
    pub fetched: [f64; 2],
    pub needed: [f64; 2],
    range: Option<(u64, u64)>,
}

impl BufferTally {
    pub fn reach(&mut self, low: u64, high: u64) {
        let (least, most) = self.range.unwrap_or((low, high));
        self.range = Some((least.min(low), most.max(high)));
    }
}

/// How many atomics had to run one after another in one part of the L2 cache.
#[derive(Default)]
pub(super) struct AtomicLine {
    source_line: Option<usize>,
    last_block: Option<u64>,
    has_several_blocks: bool,
    turns: f64,
    weighted_turns: f64,
}

impl AtomicLine {
    pub fn add(&mut self, source_line: Option<usize>, block: u64, turns: f64, weight: f64) {
        let (last_block, weighted_turns) = (Some(block), turns * weight);
        let has_several_blocks = false;
        self.merge(AtomicLine {
            source_line,
            last_block,
            has_several_blocks,
            turns,
            weighted_turns,
        });
    }

    fn merge(&mut self, other: AtomicLine) {
        self.has_several_blocks |= other.has_several_blocks
            || self.last_block.is_some_and(|last| Some(last) != other.last_block);
        self.source_line = other.source_line;
        self.last_block = other.last_block;
        self.turns += other.turns;
        self.weighted_turns += other.weighted_turns;
    }

    /// Scales the count to the whole launch, unless only one counted block used the line, which
    /// suggests that each block has its own.
    fn in_whole_launch(&self) -> f64 {
        if self.has_several_blocks { self.weighted_turns } else { self.turns }
    }
}

/// What a whole launch did, as far as its sample shows.
#[derive(Clone, Default)]
pub struct Sample {
    /// The work of each of the kernel's lines, by its index.
    pub lines: BTreeMap<Option<usize>, Work>,
    pub buffers: Vec<BufferUse>,
    /// The share of the threads that used memory.
    pub working: f64,
    pub block_cycles: f64,
    pub longest_block_cycles: f64,
    /// The ticks of the launch, and those of them that were counted.
    pub ticks: Ticks,
    pub counted_ticks: Ticks,
    /// Some thread blocks were counted only in part, so their last work may be missing.
    pub is_cut_short: bool,
    /// The global memory traffic of each site, in the blocks that were counted.
    pub sectors: FxHashMap<usize, SectorCount>,
}

impl Sample {
    pub fn of(launch: &GridLaunch, ticks: Ticks, workers: Vec<Counting>) -> Option<Sample> {
        let counted_ticks = workers.iter().map(|counting| counting.tally.counted_ticks).sum();
        let mut tallies = workers.into_iter().map(|counting| counting.tally);
        let mut tally = tallies.next()?;
        // A block that was cut short lacks its last stores, so prefer a whole one as long.
        let has_long_block = !tally.is_cut_short
            && tally.longest_block + tally.longest_block > launch.counts?.for_each_block;
        tallies
            .filter(|other| !(has_long_block && other.is_cut_short))
            .for_each(|other| tally.merge(other));
        let scale = ticks.0 as f64 / tally.weighted_ticks.max(1.0);
        let mut lines = work_by_line(launch.kernel, &mut tally);
        // Addresses break ties, so that the order of the table cannot matter.
        let turns = tally
            .atomic_lines
            .iter()
            .map(|(address, line)| (line.in_whole_launch(), address, line));
        if let Some((turns, _, line)) =
            turns.max_by_key(|&(turns, address, _)| (turns as u64, address))
        {
            lines.entry(line.source_line).or_default()[Pressure::BusiestLineTurns] += turns;
        }
        lines.values_mut().for_each(|work| *work = work.scaled(scale));
        let buffer = |(id, tally): (usize, BufferTally)| BufferUse {
            id,
            fetched: tally.fetched.map(|bytes| bytes * scale),
            needed: tally.needed.map(|bytes| bytes * scale),
            extent: tally.range.map_or(0, |(low, high)| high - low) as f64,
        };
        let mut buffers: Vec<BufferUse> = tally.buffers.into_iter().map(buffer).collect();
        buffers.sort_by_key(|used| used.id);
        // No block finishes in a launch that fails.
        let blocks = tally.blocks.max(1.0);
        Some(Sample {
            lines,
            buffers,
            working: tally.working / blocks / launch.threads_per_block() as f64,
            block_cycles: tally.block_cycles / blocks,
            longest_block_cycles: tally.longest_block_cycles,
            ticks,
            counted_ticks,
            is_cut_short: tally.is_cut_short,
            sectors: tally.sectors,
        })
    }
}

fn work_by_line(kernel: &KernelCode, tally: &mut Tally) -> BTreeMap<Option<usize>, Work> {
    let mut lines: BTreeMap<_, _> = tally.lines.drain().collect();
    let visited = kernel.blocks.iter().zip(&tally.visits).filter(|(_, [warps, _])| *warps > 0.0);
    for (block, &visits) in visited {
        for (step, &cost) in block.steps.iter().zip(&block.machine) {
            add_cost(lines.entry(kernel.sites[step.site].line).or_default(), cost, visits);
        }
        let work = lines.entry(kernel.sites[block.exit_site].line).or_default();
        add_cost(work, machine::of_exit(&block.exit), visits);
        // Rewriting a test such as `t % step == 0` also removes the remainder, which is its
        // costliest part.
        let is_in_test =
            |step: &Step| kernel.sites[step.site].line == kernel.sites[block.exit_site].line;
        let mut steps = block.steps.iter().zip(&block.machine);
        if let Some((_, cost)) = steps.rfind(|(step, cost)| cost.is_remainder && is_in_test(step))
            && tally.diverged[block.exit_site] > 0.0
        {
            let splits = work[Counter::DivergentBranches].min(visits[0]);
            work[Pressure::DivergedInstructions] += f64::from(cost.instructions()) * splits;
        }
        if matches!(block.exit, Exit::Barrier(_)) {
            work[Counter::Barriers] += visits[0];
        }
    }
    for ((site, &waits), &diverged) in kernel.sites.iter().zip(&tally.waits).zip(&tally.diverged) {
        if waits > 0.0 || diverged > 0.0 {
            let work = lines.entry(site.line).or_default();
            work[Pressure::WaitCycles] += waits;
            work[Pressure::DivergedInstructions] += diverged;
        }
    }
    lines
}

fn add_cost(work: &mut Work, cost: MachineCost, [warps, threads]: [f64; 2]) {
    for (counter, each, times) in [
        (Counter::Instructions, cost.instructions(), warps),
        (Counter::ThreadInstructions, cost.instructions(), threads),
        (Counter::IntegerInstructions, cost.integer, warps),
        (Counter::FloatInstructions, cost.float, warps),
        (Counter::DoubleInstructions, cost.double, warps),
        (Counter::SpecialInstructions, cost.special, warps),
        (Counter::ControlInstructions, cost.control, warps),
    ] {
        work[counter] += f64::from(each) * times;
    }
    work[Counter::FloatOperations] += f64::from(cost.float_operations) * threads;
    work[Counter::DoubleOperations] += f64::from(cost.double_operations) * threads;
    work[Pressure::TensorProducts] += f64::from(cost.tensor_products) * threads;
    work[Pressure::Widenings] += f64::from(cost.widens) * warps;
}
