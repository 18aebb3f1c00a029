//! Runs a launch that has left the queue.

use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::device::HEAP_LIMIT;
use super::kernels::QueuedKernel;
use super::replay::Lookup;
use super::{Answer, CallFailure, Runtime, unsupported};
use crate::cuda::model::Place;
use crate::emulator::budget::{EmulationCost, Ticks};
use crate::emulator::grid::{self, LaunchOutcome};
use crate::emulator::interpret::count::CountPlan;
use crate::emulator::interpret::{GridLaunch, Heap, SharedLayout, Stop, Watches};
use crate::emulator::memory::Origin;
use crate::evidence::{Activity, Progress, Record, Space, demangle, unqualified};

/// Beside a GPU, the device starts no launch after this much work or this many launches.
const TWIN_COST: u64 = 2_000_000_000;
const TWIN_LAUNCHES: u64 = 20_000;
const BETWEEN_PROGRESS_RECORDS: Duration = Duration::from_millis(250);

/// What the launches so far have come to.
pub(super) struct Tally {
    pub launches: u64,
    cost: EmulationCost,
    last_progress: Instant,
}

impl Default for Tally {
    fn default() -> Tally {
        Tally { launches: 0, cost: EmulationCost(0), last_progress: Instant::now() }
    }
}

impl Runtime {
    /// Counts one of the host's launches.
    pub(super) fn begin_launch(&mut self) -> Answer {
        if self.has_done_enough() {
            self.report_totals()?;
            return Err(CallFailure::DoneEnough);
        }
        self.tally.launches += 1;
        Ok(())
    }

    /// Gives the index of the first watch that the kernel touched, and what it did.
    pub(super) fn run_kernel(
        &mut self,
        queued: &QueuedKernel,
        site: usize,
        place: &Place,
        watches: &Watches,
    ) -> Answer<(Option<usize>, Activity)> {
        let novelty = self.seen_launches.add(queued);
        let allowance = match self.settings.inspects {
            true => self.check_budget.offer(&queued.name, novelty),
            false => Ticks(0),
        };
        let counts = self.plan_counting(queued, novelty);
        let mut outcome = self.replay_or_execute(queued, allowance, counts, watches)?;
        self.tally.cost += outcome.cost;
        let is_too_costly = outcome.stop == Some(Stop::TooCostly);
        if self.settings.inspects && !is_too_costly {
            self.check_budget.charge(&queued.name, novelty, &outcome);
        }

        if !matches!(outcome.stop, Some(Stop::Error(_, Some(address))) if self.registered.holds(address))
        {
            self.report(&outcome, queued, site, novelty)?;
        }
        self.model_launch(queued, place, novelty, (outcome.ticks, outcome.sample.take()));
        self.queue.printed.extend(outcome.printed);
        self.queue.assertions += &outcome.assertions;
        if is_too_costly {
            return Err(self.give_up_launch(&queued.name)?);
        }
        match outcome.stop.map(|stop| self.stopped(stop)) {
            Some(CallFailure::Status(status)) => self.sticky_error = Some(status),
            Some(failure) => return Err(failure),
            None => {}
        }
        Ok((outcome.touched.into_iter().min(), outcome.activity))
    }

    /// A twin keeps what it has found, since the GPU's run can still be scored.
    fn give_up_launch(&mut self, symbol: &str) -> Answer<CallFailure> {
        if !self.settings.is_twin {
            return Ok(over_budget(&format!("the kernel `{}`", unqualified(&demangle(symbol)))));
        }
        self.record(&Record::LaunchCutShort)?;
        self.report_totals()?;
        Ok(CallFailure::DoneEnough)
    }

    /// A twin that has seen something odd goes on, because judging that takes the whole run.
    fn has_done_enough(&self) -> bool {
        let factor = u64::from(self.settings.check_budget);
        let Tally { launches, cost, .. } = self.tally;
        self.settings.is_twin
            && !self.has_suspicion
            && (cost.0 > TWIN_COST.saturating_mul(factor) || launches >= TWIN_LAUNCHES * factor)
    }

    fn replay_or_execute(
        &mut self,
        queued: &QueuedKernel,
        allowance: Ticks,
        counts: Option<CountPlan>,
        watches: &Watches,
    ) -> Answer<LaunchOutcome> {
        let can_be_replayed = !watches.any(true)
            && !queued.code.uses_heap
            && !queued.code.calls_runtime
            && !queued.launch.cooperative;
        if !can_be_replayed {
            return self.execute(queued, allowance, counts, watches);
        }
        let is_searched = allowance > Ticks(0) || counts.is_some();
        match self.replays.look_up(queued, is_searched, &mut self.memory) {
            Lookup::Replayed(outcome) => {
                let stop = self.budget.spend(outcome.longest_warp, outcome.cost).err();
                Ok(LaunchOutcome { stop, ..*outcome })
            }
            Lookup::Run(before) => {
                let outcome = self.execute(queued, allowance, counts, watches)?;
                self.replays.learn(queued, before, &outcome, &self.memory);
                Ok(outcome)
            }
        }
    }

    fn execute(
        &mut self,
        queued: &QueuedKernel,
        allowance: Ticks,
        counts: Option<CountPlan>,
        watches: &Watches,
    ) -> Answer<LaunchOutcome> {
        if queued.code.uses_heap
            && self.registry.heap.get_mut().is_ok_and(|heap| heap.range.is_empty())
        {
            let bytes = self.limit(HEAP_LIMIT)?;
            let start = self.allocate(Origin::Runtime, Space::Device, bytes)?;
            self.registry.heap = Mutex::new(Heap::new(start..start + bytes));
        }
        let grid_barrier = match queued.launch.cooperative {
            true => self.allocate(Origin::Runtime, Space::Device, 64)?,
            false => 0,
        };
        let shared = SharedLayout::new(&queued.code, queued.launch.shared_bytes);
        let fresh_shared = self.fresh_shared_memory(&queued.name, &shared);
        let resources = self.settings.kernels.get(&*queued.name);
        let launch = GridLaunch {
            kernel: &queued.code,
            grid: queued.launch.grid,
            block: queued.launch.block,
            shared,
            parameters: &queued.parameters,
            grid_barrier,
            resident_blocks: queued.resident_blocks,
            multiprocessors: self.card.multiprocessors,
            heap: &self.registry.heap,
            children: &self.children,
            watches,
            inspects: self.settings.inspects,
            allowance,
            counts,
            fresh_shared: &fresh_shared,
            absent_lane_value: self.absent_lane_value(&queued.name),
            has_rivals: allowance > Ticks(0) && self.rivals.wants_bytes(queued),
            stack_bytes: queued.stack_bytes + resources.map_or(0, |kernel| kernel.stack_bytes),
            call_bytes: resources.map_or(0, |kernel| kernel.call_bytes),
        };
        let mut epoch_start = Instant::now();
        let mut after_epoch = |started_blocks| {
            self.accelerator.add_work(&queued.code, epoch_start.elapsed());
            epoch_start = Instant::now();
            if self.tally.last_progress.elapsed() > BETWEEN_PROGRESS_RECORDS {
                self.tally.last_progress = Instant::now();
                let record = Record::Progress(Progress {
                    kernel: queued.name.to_string(),
                    launch: self.tally.launches,
                    blocks: [started_blocks, launch.blocks()],
                });
                let _ = self.trace.write_all(record.line().as_bytes());
            }
        };
        let outcome = grid::run(&launch, &mut self.memory, &mut self.budget, &mut after_epoch);
        if let Some(id) = self.memory.at(grid_barrier).map(|allocation| allocation.id) {
            self.memory.free(id);
        }
        Ok(outcome)
    }

    pub(super) fn stopped(&self, stop: Stop) -> CallFailure {
        match stop {
            Stop::Error(_, Some(address)) if self.registered.holds(address) => unsupported(
                "a pointer to registered host memory that is not one of the kernel's arguments",
            ),
            Stop::Error(status, _) => CallFailure::Status(status),
            Stop::Endless => CallFailure::OutOfTime,
            Stop::Unsupported(what) => unsupported(what),
            Stop::TooCostly => over_budget("a copy or another CUDA call"),
        }
    }
}

fn over_budget(place: &str) -> CallFailure {
    CallFailure::OverBudget(format!(
        "the program needs more work than the CPU device allows, which gave up in {place}; give it \
         smaller arrays or fewer repeats, or look for a loop that never ends; to check it as it \
         is, use a GPU or raise the assignment's `limits.seconds`"
    ))
}
