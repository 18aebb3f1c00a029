//! One epoch: which blocks the workers get, which of them run, and whether side by side.

use std::ops::Range;

use rayon::prelude::*;

use super::plan::{Phase, Plan};
use super::worker::{EPOCH, Epoch, Worker};
use super::{Grid, MAX_WORKERS};
use crate::emulator::budget::{Effort, Ticks};
use crate::emulator::interpret::block::Block;
use crate::emulator::native::{Limits, Refusal};

/// Below this many threads, waking other cores costs more than it saves in the first epoch.
const MIN_PARALLEL_THREADS: u64 = 1 << 13;
/// A block that has run this long, and far longer than any that finished, may be endless.
const SUSPICIOUS_TICKS: u64 = 1 << 25;
/// In machine code the same goes for one warp.
const SUSPICIOUS_WARP_TICKS: u64 = 1 << 23;
/// The first epochs of a long launch are short, so that it is soon known to be worth compiling.
const FIRST_EPOCH: Ticks = Ticks(1 << 15);
/// Machine code gives each worker whole rows or planes of the grid, if there are at least this many.
const MIN_LAYERS: u64 = 8;

impl Grid<'_> {
    /// Gives each idle worker a few more blocks.
    fn assign_batches(&mut self, batch: u64) {
        // A worker that is still busy must not sit on blocks that an idle one could take.
        for worker in self.workers.iter_mut().filter(|worker| worker.is_idle()) {
            let end = self.unassigned.end.min(self.unassigned.start + batch);
            worker.assigned = std::mem::replace(&mut self.unassigned.start, end)..end;
        }
    }

    /// Shares out all the remaining blocks, so that each worker's stores are likely to lie together.
    fn assign_all(&mut self) {
        let [x, y, z] = self.launch.grid.map(u64::from);
        let layer = [(x * y, z), (x, y * z)]
            .into_iter()
            .find(|&(_, layers)| layers >= MIN_LAYERS)
            .map_or(1, |(blocks, _)| blocks);
        let (start, end, count) =
            (self.unassigned.start, self.unassigned.end, self.workers.len() as u64);
        if start > 0 {
            self.plan = Plan::with_workers(self.plan.workers);
        }
        for (worker, number) in self.workers.iter_mut().zip(1..) {
            let last = (start + ((u128::from(end - start) * number) / u128::from(count)) as u64)
                .next_multiple_of(layer);
            worker.assigned = std::mem::replace(&mut self.unassigned.start, last)..last;
            worker.effects.direct.footprints.clear();
        }
    }

    /// If one block may be endless, finding that out on one is as good as on all, and quicker.
    fn suspect(&self) -> Option<usize> {
        let largest =
            self.workers.iter().map(|worker| worker.largest_finished.0).max().unwrap_or(0);
        let is_long = |block: &Block| block.ticks.0 > SUSPICIOUS_TICKS.max(4 * largest);
        self.workers.iter().position(|worker| {
            worker.refusal == Some(Refusal::Overdue) || worker.running.as_ref().is_some_and(is_long)
        })
    }

    /// Runs these workers for one epoch.
    fn run_workers(&mut self, chosen: Range<usize>, phase: Phase) {
        let Grid { launch, workers, outcome, .. } = self;
        let is_first = outcome.ticks == Ticks(0);
        let patience = match chosen.len() {
            1 => Ticks(u64::MAX),
            _ => Ticks(SUSPICIOUS_WARP_TICKS.max(4 * outcome.longest_warp.0)),
        };
        let epoch = Epoch {
            launch,
            memory: self.memory,
            spare: &self.spare,
            code: self.code.as_deref(),
            phase,
            claims: &self.plan.claims,
            loans: &self.loans,
            limits: Limits { patience, ..self.limits },
            length: match self.code.is_none() && chosen.len() > 1 {
                true => Ticks(outcome.ticks.0 / chosen.len() as u64).clamp(FIRST_EPOCH, EPOCH),
                false => EPOCH,
            },
        };
        let threads = launch.blocks().saturating_mul(launch.threads_per_block() as u64);
        let is_small = is_first && threads < MIN_PARALLEL_THREADS && phase == Phase::Interpreting;
        let run = |worker: &mut Worker| worker.run_epoch(&epoch);
        match &mut workers[chosen] {
            workers if is_small || phase == Phase::Alone || workers.len() == 1 => {
                workers.iter_mut().for_each(run)
            }
            workers => workers.par_iter_mut().with_max_len(1).for_each(run),
        }
    }

    pub(super) fn run_side_by_side(&mut self, batch: u64) -> bool {
        if self.code.is_none() {
            self.assign_batches(batch);
            let chosen = self.suspect().map_or(0..self.workers.len(), |index| index..index + 1);
            self.run_workers(chosen, Phase::Interpreting);
            return self.commit(0..self.workers.len());
        }
        if !self.unassigned.is_empty()
            && self.workers.iter().all(|worker| worker.assigned.is_empty())
        {
            self.assign_all();
        }
        if let Some(index) = self.suspect() {
            self.workers.iter_mut().for_each(|worker| worker.refusal = None);
            self.run_alone(index);
            return self.commit(index..index + 1);
        }
        let phase = self.plan.next_phase(&self.workers);
        if phase == Phase::Claimed {
            self.workers[0].effects.cost += self.loans.renew(self.memory);
        }
        self.run_workers(0..self.workers.len(), phase);
        let wanted = self.workers.iter().filter_map(|worker| match worker.refusal {
            Some(Refusal::Borrows(address)) => Some(address),
            _ => None,
        });
        self.loans.grant(&wanted.collect::<Vec<_>>(), self.memory);
        let costs = self
            .workers
            .iter()
            .map(|worker| [worker.effects.cost, worker.effects.direct.buffering]);
        let costs = costs.fold([Effort(0); 2], |sums, more| [sums[0] + more[0], sums[1] + more[1]]);
        self.plan.learn(phase, &mut self.workers, costs);
        self.commit(0..self.workers.len())
    }

    fn run_alone(&mut self, index: usize) {
        let is_native = self.code.is_some() && !self.workers[index].needs_interpreter();
        self.run_workers(
            index..index + 1,
            if is_native { Phase::Alone } else { Phase::Interpreting },
        );
    }

    pub(super) fn take_turns(&mut self, max_workers: u64) -> bool {
        let (mut changed, mut turn) = (false, 0);
        while let Some(worker) = self.workers.get_mut(turn) {
            if worker.is_idle() {
                worker.assigned = self.unassigned.next().map_or(0..0, |index| index..index + 1);
            }
            worker.effects.observations.swap_shared_past(&mut self.shared_past);
            self.run_alone(turn);
            let worker = &mut self.workers[turn];
            worker.effects.observations.swap_shared_past(&mut self.shared_past);
            let may_wait_for_a_later_block = worker.is_polling && !self.unassigned.is_empty();
            // A block that has paused goes on at once, since only polling shows that it waits.
            let has_paused = worker.has_paused;
            changed |= self.commit(turn..turn + 1);
            turn += usize::from(!has_paused);
            if may_wait_for_a_later_block
                && turn == self.workers.len()
                && (turn as u64) < max_workers
            {
                self.add_worker(MAX_WORKERS);
            }
        }
        changed
    }
}
