//! Spreads a grid's blocks over the cores, with a result that does not depend on how many there are.
//!
//! Blocks are assigned to a fixed number of workers. Time passes in epochs. During one, memory does
//! not change and each worker sees only its own writes. At its end they are applied in worker order. A
//! race between blocks thus loses updates, as on a GPU, but always the same ones. Atomics whose
//! results are not read are applied after the writes, and lose nothing.
//!
//! Kernels whose blocks talk to each other run one worker at a time instead, and gain a worker
//! whenever the others seem to be waiting.
//!
//! Machine code writes memory directly, in epochs of its own that `plan` chooses. No two workers
//! then use the same written byte at once, so its result is fixed too.

pub mod claims;
mod epochs;
mod plan;
pub mod updates;
mod worker;
pub mod writes;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Mutex;

use rustc_hash::FxBuildHasher;

pub use self::plan::Habits;
use self::plan::Plan;
use self::worker::{NativeWork, Worker};
use self::writes::WriteBuffer;
use super::budget::{Effort, RunBudget, Ticks};
use super::compile::Candidate;
use super::interpret::block::Block;
use super::interpret::count::{Counting, Sample};
use super::interpret::follow::{FollowPlan, Followed};
use super::interpret::inspect::{
    FoundFault, FoundRace, GlobalShadow, Observations, UnwrittenPlace, Usage,
};
use super::interpret::{Effects, GridLaunch, Stop};
use super::memory::{AllocationSet, Memory};
use super::native::{Limits, Loans, NativeCode};
use crate::evidence::Activity;

const MAX_WORKERS: u64 = 32;
/// When its order is changed to test a race, a grid of up to this many blocks has one worker, so
/// that each block sees the writes of those before it. In a larger grid, most blocks see some.
const MAX_SERIAL_BLOCKS: u64 = 2 * MAX_WORKERS;
/// Bounds the registers and local memory of all the blocks in progress.
const MAX_BLOCK_MEMORY: u64 = 48 << 20;
const MAX_COMMUNICATING_BLOCK_MEMORY: u64 = 1 << 30;
/// How many threads' worth of neighbouring blocks a worker takes at once.
const THREADS_PER_BATCH: u64 = 1 << 14;

/// Once a launch has taken this much effort, we give up if its rate shows that it cannot finish.
const MIN_FORECAST_EFFORT: Effort = Effort(1 << 29);

#[derive(Default)]
pub struct LaunchOutcome {
    pub stop: Option<Stop>,
    pub printed: Vec<u8>,
    pub assertions: String,
    /// The ids of the watches that the kernel touched.
    pub touched: Vec<usize>,
    /// For each allocation with such a watch, one of the last blocks to touch it.
    pub touchers: BTreeMap<usize, u64>,
    pub activity: Activity,
    /// The ticks of all its warps together.
    pub ticks: Ticks,
    pub longest_warp: Ticks,
    /// For how many of the ticks the costly checks ran.
    pub inspected: Ticks,
    pub cost: Effort,
    /// How many blocks machine code finished.
    pub native_blocks: u64,
    /// The allocations that it read or wrote.
    pub used: AllocationSet,
    pub found: Vec<FoundFault>,
    pub races: Vec<FoundRace>,
    pub stale_reads: BTreeSet<usize>,
    pub unwritten_reads: Vec<(UnwrittenPlace, FoundFault)>,
    pub sample: Option<Sample>,
    pub followed: Option<Followed>,
    pub usage: Usage,
}

thread_local! {
    /// The buffers of earlier launches, so that each launch need not fault in its own.
    static SPARE_BUFFERS: RefCell<Vec<WriteBuffer>> = RefCell::default();
}

struct Grid<'a> {
    launch: &'a GridLaunch<'a>,
    memory: &'a mut Memory,
    workers: Vec<Worker>,
    spare: Mutex<Vec<Block>>,
    unassigned: Range<u64>,
    shadow: GlobalShadow,
    /// What the workers pass on, if they take turns.
    shared_past: Observations,
    outcome: LaunchOutcome,
    code: Option<Rc<NativeCode>>,
    plan: Plan,
    loans: Loans,
    /// What the blocks that machine code finished have cost, apart from their buffers.
    native_cost: Effort,
    /// What is left of the student's time and of our effort.
    limits: Limits,
}

/// `after_epoch` is told how many of the launch's blocks have started.
pub fn run(
    launch: &GridLaunch,
    memory: &mut Memory,
    budget: &mut RunBudget,
    candidate: &mut Candidate,
    after_epoch: &mut dyn FnMut(u64),
) -> LaunchOutcome {
    let (workers, spare, outcome) = (Vec::new(), Mutex::default(), LaunchOutcome::default());
    let (unassigned, shadow) = (0..launch.blocks(), GlobalShadow::default());
    let (shared_past, native_cost) = Default::default();
    let pointers: Vec<_> = launch
        .parameters
        .as_chunks()
        .0
        .iter()
        .filter(|word| memory.at(u64::from_ne_bytes(**word)).is_some())
        .collect();
    let key =
        FxBuildHasher.hash_one((launch.grid, launch.block, pointers, launch.allowance > Ticks(0)));
    let (code, plan) = (candidate.code(), candidate.habits().take_plan(key));
    let starts_compiled = code.is_some();
    let limits = Limits { patience: Ticks(u64::MAX), time: budget.time, effort: budget.effort };
    let mut grid = Grid {
        launch,
        memory,
        workers,
        spare,
        unassigned,
        shadow,
        shared_past,
        outcome,
        code,
        plan,
        loans: std::mem::take(&mut candidate.habits().loans),
        native_cost,
        limits,
    };
    let mut stop = grid.run_epochs(budget, candidate, after_epoch).err();

    let Grid { workers, mut outcome, mut plan, loans, native_cost, .. } = grid;
    plan.note_loans(loans.cost, workers.len());
    candidate.habits().loans = loans.repaid();
    if starts_compiled && outcome.native_blocks == launch.blocks() {
        candidate.habits().keep_plan(key, plan, native_cost);
        stop =
            stop.or(candidate.queue_exceeds(native_cost, budget.effort).then_some(Stop::TooCostly));
    }
    let (mut printed, mut counts) = (Vec::new(), Vec::new());
    for Worker { effects, inspected, .. } in workers {
        SPARE_BUFFERS.with_borrow_mut(|spare| spare.push(effects.writes));
        outcome.inspected += inspected;
        outcome.used = outcome.used.union(effects.used);
        printed.extend(effects.printed.pieces().map(|(block, text)| (block, text.to_vec())));
        outcome.assertions += &effects.assertions;
        outcome.touched.extend(effects.touched);
        outcome.touchers.extend(effects.touchers);
        outcome.activity |= effects.activity;
        outcome.found.extend(effects.observations.found);
        outcome.races.extend(effects.observations.races);
        outcome.stale_reads.extend(effects.observations.stale_reads);
        outcome.unwritten_reads.extend(effects.observations.unwritten_reads);
        outcome.usage.merge(effects.observations.usage);
        if let Some(followed) = effects.followed {
            outcome.followed.get_or_insert_default().merge(*followed);
        }
        counts.extend(effects.counting.map(|counting| *counting));
    }
    printed.sort_by_key(|(block, _)| *block);
    LaunchOutcome {
        stop,
        sample: Sample::of(launch, outcome.ticks, counts),
        printed: printed.into_iter().flat_map(|(_, text)| text).collect(),
        ..outcome
    }
}

impl Grid<'_> {
    /// The worker gets one of this many parts of each allowance.
    fn add_worker(&mut self, parts: u64) {
        let writes = SPARE_BUFFERS.with_borrow_mut(Vec::pop).unwrap_or_default();
        let counting = |plan| Counting::new(plan, self.launch, self.workers.is_empty());
        let counting = self.launch.counts.map(counting);
        // Blocks that talk to each other would miss the tags of another worker's stores.
        let followed = |FollowPlan { allowance, only, .. }| match (only, self.workers.len()) {
            (Some(block), _) => Followed::of_one_block(block, allowance),
            (None, 0) => Followed::new(allowance),
            _ if self.launch.kernel.communicates => Followed::new(Ticks(0)),
            _ => Followed::new(Ticks(allowance.0 / parts)),
        };
        let effects = Effects::new(writes, counting, self.launch.follows.map(followed));
        self.workers.push(Worker::new(
            self.workers.len(),
            effects,
            Ticks(self.launch.allowance.0 / parts),
        ));
    }

    fn run_epochs(
        &mut self,
        budget: &mut RunBudget,
        candidate: &mut Candidate,
        after_epoch: &mut dyn FnMut(u64),
    ) -> Result<(), Stop> {
        let (blocks, block_bytes) = (self.launch.blocks(), Block::bytes(self.launch));
        // The number of workers sets the order of atomics, which must not be taken for the race.
        let tests_race = self.launch.reordering.is_any() && !self.launch.kernel.depends_on_order;
        let count = match self.launch.kernel.communicates {
            true => 1,
            false if tests_race && blocks <= MAX_SERIAL_BLOCKS => 1,
            false => (MAX_BLOCK_MEMORY / block_bytes)
                .clamp(1, self.plan.workers.unwrap_or(MAX_WORKERS))
                .min(blocks),
        };
        (0..count).for_each(|_| self.add_worker(count));
        let batch =
            (blocks / count).clamp(1, THREADS_PER_BATCH / self.launch.threads_per_block() as u64);

        let mut has_given_up = false;
        while !self.unassigned.is_empty() || !self.workers.iter().all(Worker::is_idle) {
            self.code = candidate.code();
            self.limits.effort = budget.effort;
            let memory_changed = match self.launch.kernel.communicates {
                true => self.take_turns(
                    (MAX_COMMUNICATING_BLOCK_MEMORY / block_bytes).min(self.launch.resident_blocks),
                ),
                false => self.run_side_by_side(batch),
            };
            let mut cost = Effort(0);
            let longest_before = self.outcome.longest_warp;
            for worker in &mut self.workers {
                self.outcome.ticks += std::mem::take(&mut worker.ticks);
                self.outcome.longest_warp = self.outcome.longest_warp.max(worker.longest_warp);
                cost += std::mem::take(&mut worker.effects.cost);
                worker.effects.direct.buffering = Effort(0);
                let NativeWork { blocks, useful, wasted } = std::mem::take(&mut worker.native);
                self.outcome.native_blocks += blocks;
                self.native_cost += useful;
                candidate.habits().useful += useful;
                candidate.habits().wasted += wasted;
            }
            if let Some(stop) =
                self.workers.iter_mut().find_map(|worker| worker.effects.stop.take())
            {
                return Err(stop);
            }
            self.check_for_endless_loop(memory_changed)?;
            budget.spend(self.outcome.longest_warp - longest_before, cost)?;
            self.outcome.cost += cost;
            if self.code.is_none() {
                let left = self.forecast(self.outcome.cost, self.started_blocks());
                candidate.add_work(cost, left, Effort(self.outcome.cost.0.saturating_add(left.0)));
            }
            if self.will_exceed(budget.effort, candidate.code().is_some()) {
                // A block that talks to others could wait for ever for one that was left out.
                if self.launch.kernel.communicates {
                    return Err(Stop::TooCostly);
                }
                has_given_up = true;
                self.skip_to_last_block();
            }
            after_epoch(self.started_blocks());
        }
        if has_given_up { Err(Stop::TooCostly) } else { Ok(()) }
    }

    /// A launch that we give up on still runs its last block, where a mistake at the end of the
    /// data shows.
    fn skip_to_last_block(&mut self) {
        let last = self.launch.blocks() - 1;
        let assigned = self.workers.iter_mut().map(|worker| &mut worker.assigned);
        for blocks in assigned.chain([&mut self.unassigned]) {
            *blocks = blocks.start.max(last)..blocks.end.max(last);
        }
    }

    fn started_blocks(&self) -> u64 {
        let waiting = self.workers.iter().map(|worker| worker.assigned.end - worker.assigned.start);
        self.unassigned.start - waiting.sum::<u64>()
    }

    /// What the blocks that have not started will cost, if this many have cost so much.
    fn forecast(&self, cost: Effort, blocks: u64) -> Effort {
        Effort(
            (cost.0 / blocks.max(1)).saturating_mul(self.launch.blocks() - self.started_blocks()),
        )
    }

    /// Whether the blocks that have not started would cost far more than is left.
    fn will_exceed(&self, left: Effort, is_compiled: bool) -> bool {
        let (cost, blocks) = match is_compiled {
            true => (self.native_cost, self.outcome.native_blocks),
            false => (self.outcome.cost, self.started_blocks()),
        };
        // Until a block has finished they may all be endless, which is the student's timeout.
        let is_progressing = self.workers.iter().any(|worker| worker.largest_finished > Ticks(0));
        is_progressing && cost > MIN_FORECAST_EFFORT && self.forecast(cost, blocks).0 / 2 > left.0
    }

    /// Applies these workers' writes to memory, and says whether that changed anything.
    fn commit(&mut self, workers: Range<usize>) -> bool {
        let workers = &mut self.workers[workers];
        let GridLaunch { inspects, allowance, is_concurrent, .. } = *self.launch;
        if allowance > Ticks(0) {
            let observations = workers.iter_mut().map(|worker| &mut worker.effects.observations);
            self.shadow.absorb(self.launch.kernel, self.memory, observations);
        }
        for Worker { effects, .. } in workers.iter_mut().filter(|_| is_concurrent) {
            for (address, bytes) in effects.writes.changes(self.memory) {
                let line = effects.observations.usage.lines.entry(address);
                line.and_modify(|line| line.changed |= bytes);
            }
        }
        let buffers: Vec<_> = workers.iter().map(|worker| &worker.effects.writes).collect();
        let mut changed = writes::commit(&buffers, self.memory, inspects);
        for Worker { effects, .. } in workers {
            effects.writes.clear();
            changed |= effects.updates.commit(self.memory, inspects);
            let written = std::mem::take(&mut effects.direct.allocations);
            if written != AllocationSet::default() {
                self.memory.note_changes(written);
                changed = true;
            }
            effects.direct.fresh.drain(..).for_each(|range| self.memory.mark_written(range));
        }
        changed
    }

    fn check_for_endless_loop(&mut self, memory_changed: bool) -> Result<(), Stop> {
        if memory_changed {
            self.workers
                .iter_mut()
                .flat_map(|worker| &mut worker.running)
                .for_each(Block::forget_snapshots);
        }
        let repeats =
            |worker: &Worker| worker.running.as_ref().is_some_and(|block| block.is_repeating);
        if !self.workers.iter().any(repeats) {
            return Ok(());
        }
        let nothing_else_can_move = self
            .workers
            .iter()
            .all(|worker| repeats(worker) || (worker.is_idle() && self.unassigned.is_empty()));
        match self.launch.kernel.communicates {
            true if !nothing_else_can_move => Ok(()),
            _ => Err(Stop::Endless),
        }
    }
}
