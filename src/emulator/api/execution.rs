//! Runs a launch that has left the queue.

use std::io::{self, Write};
use std::rc::Rc;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::device::HEAP_LIMIT;
use super::replay::Lookup;
use super::{Answer, CallFailure, Runtime, unsupported};
use crate::cuda::model::Place;
use crate::emulator::analyses::{Analyses, EndedLaunch};
use crate::emulator::budget::Ticks;
use crate::emulator::grid::{self, LaunchOutcome};
use crate::emulator::interpret::count::CountPlan;
use crate::emulator::interpret::{GridLaunch, Heap, SharedLayout, Stop, Watches};
use crate::emulator::launch::QueuedKernel;
use crate::emulator::memory::Origin;
use crate::evidence::{Progress, Record, Search, Space, demangle, unqualified};

const BETWEEN_PROGRESS_RECORDS: Duration = Duration::from_millis(250);

/// Where the run had got to when our effort ran out.
#[derive(PartialEq)]
pub(super) enum Shortfall {
    BeforeLaunch,
    InKernel(Rc<str>),
    InOtherCall,
}

impl Runtime {
    /// Runs one kernel and reports on it. `first` is the host's launch that it descends from, if it
    /// is a child. An empty `touched` gets the index of the first watch that the kernel touched.
    pub(super) fn run_kernel(
        &mut self,
        queued: &QueuedKernel,
        first: Option<&QueuedKernel>,
        place: &Place,
        watches: &Watches,
        touched: &mut Option<usize>,
    ) -> Answer {
        let Analyses { launches, coverage, profiler, .. } = &mut self.analyses;
        let kind = launches.add(queued);
        let search = self.settings.filling.as_ref().map_or(Search::Whole, |filling| filling.search);
        let is_searched = self.settings.inspects && search != Search::Addresses;
        let allowance = coverage.allowance.offer(&queued.name, kind).filter(|_| is_searched);
        // Counting slows a launch down, so it is done only if the grader or the program can see it.
        // The events of a filled run give steady times.
        let is_timed = self.streams.has_timed_events && self.settings.filling.is_none();
        let is_counted = self.settings.profiles || is_timed;
        let counts =
            is_counted.then(|| profiler.plan_counting(queued, kind, &self.memory)).flatten();
        let versions = self.memory.versions();
        self.analyses.tracer.iter_mut().for_each(|tracer| tracer.start_launch(&self.memory));
        let mut outcome =
            self.replay_or_execute(queued, allowance.unwrap_or_default(), counts, watches)?;
        let followed = outcome.followed.take();
        self.budget.spent_on_kernels += outcome.cost;
        self.answers.add_launch(queued, &outcome, &self.memory);
        let is_too_costly = match &outcome.stop {
            Some(stop) => *stop == Stop::TooCostly,
            None => first.is_none() && self.forecaster.is_hopeless_after(queued, &outcome),
        };
        if self.settings.inspects && !is_too_costly {
            self.analyses.coverage.add_launch(&queued.name, kind, &outcome);
        }

        // A GPU can reach registered memory, so failing on it is our lack and no fault.
        if !matches!(outcome.stop, Some(Stop::Error(_, Some(address))) if self.registered.holds(address))
        {
            let (memory, map) = (&self.memory, &self.settings.map);
            let ended = EndedLaunch { queued, outcome: &outcome, memory, map };
            if let Some(origins) = &mut self.analyses.origins {
                origins.add_launch(&ended, followed, &versions);
            } else if let Some(tracer) = &mut self.analyses.tracer {
                tracer.add_launch(&ended, followed, &versions);
            }
            let records = self.analyses.study(&ended, kind, self.settings.inspects);
            self.record_all(records)?;
        }
        let resources = self.settings.kernels.get(&*queued.name).cloned().unwrap_or_default();
        let counted = (outcome.ticks, outcome.sample.take());
        self.analyses.profiler.add_launch(queued, &resources, place, kind, counted);
        self.queue.printed.extend(outcome.printed);
        self.queue.assertions += &outcome.assertions;
        *touched = touched.or(outcome.touched.into_iter().min());
        if is_too_costly {
            return Err(CallFailure::OutOfEffort(Shortfall::InKernel(queued.name.clone())));
        }
        match outcome.stop.map(|stop| self.stopped(stop)) {
            Some(CallFailure::Status(status)) => {
                self.sticky_error = Some(status);
                self.record(&Record::KernelFailed(queued.name.to_string()))?;
            }
            Some(failure) => return Err(failure),
            None => {}
        }
        // Only the host's launch is in the trace, so it is credited with what its children do.
        let log = &mut self.analyses.kernel_log;
        let inherited = first.and_then(|first| log.add_activity(&first.name, outcome.activity));
        self.record_all(inherited)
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
        let is_examined =
            allowance > Ticks(0) || counts.is_some() || self.analyses.tracer.is_some();
        match self.replays.look_up(queued, is_examined, &mut self.memory) {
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
        let device = queued.device;
        if queued.code.uses_heap
            && self.devices[device].heap.get_mut().is_ok_and(|heap| heap.range.is_empty())
        {
            let bytes = self.limit(device, HEAP_LIMIT)?;
            let start = self.allocate(Origin::Runtime, Space::Device, bytes)?;
            self.devices[device].heap = Mutex::new(Heap::new(start..start + bytes));
        }
        let grid_barrier = match queued.launch.cooperative {
            true => self.allocate(Origin::Runtime, Space::Device, 64)?,
            false => 0,
        };
        let shared = SharedLayout::new(&queued.code, queued.launch.shared_bytes);
        let fresh_shared = self.fresh_shared_memory(&queued.name, &shared);
        let resources = self.settings.kernels.get(&*queued.name);
        // A run that answers a question is not searched for faults, so it needs no other watches.
        let lookout =
            self.analyses.tracer.as_ref().map(|tracer| tracer.watches(queued, &self.memory));
        let launch = GridLaunch {
            kernel: &queued.code,
            grid: queued.launch.grid,
            block: queued.launch.block,
            shared,
            parameters: &queued.parameters,
            grid_barrier,
            resident_blocks: queued.resident_blocks,
            multiprocessors: self.card.multiprocessors,
            heap: &self.devices[device].heap,
            children: &self.children,
            watches: lookout.as_ref().unwrap_or(watches),
            inspects: self.settings.inspects,
            allowance,
            counts,
            follows: (self.analyses.origins.as_ref().and_then(|origins| origins.plan(queued)))
                .or_else(|| self.analyses.tracer.as_ref()?.plan(queued)),
            fresh_shared: &fresh_shared,
            out_of_bounds: self.out_of_bounds_filler(&queued.name),
            absent_lane_value: self.absent_lane_value(&queued.name),
            reordering: self.reordering(&queued.name),
            is_concurrent: allowance > Ticks(0)
                && self.analyses.stream_races.wants_bytes(&queued.precedence),
            stack_bytes: queued.stack_bytes + resources.map_or(0, |kernel| kernel.stack_bytes),
            call_bytes: resources.map_or(0, |kernel| kernel.call_bytes),
        };
        let number = self.budget.launches;
        let candidate =
            self.accelerator.for_launch(&queued.code, launch.block, self.queue.alike(queued));
        let mut candidate = candidate
            .map_err(|error| CallFailure::Unsupported(format!("native code failed: {error:#}")))?;
        let mut after_epoch = |started_blocks| {
            if self.last_progress.elapsed() > BETWEEN_PROGRESS_RECORDS {
                self.last_progress = Instant::now();
                let record = Record::Progress(Progress {
                    kernel: queued.name.to_string(),
                    launch: number,
                    blocks: [started_blocks, launch.blocks()],
                });
                let _ = self.trace.write_all(record.line().as_bytes());
            }
        };
        let run = |memory: &mut _| {
            grid::run(&launch, memory, &mut self.budget, &mut candidate, &mut after_epoch)
        };
        let mut outcome = self.memory.as_seen_by(device, run);
        outcome.touched.retain(|_| lookout.is_none());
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
            Stop::TooCostly => CallFailure::OutOfEffort(Shortfall::InOtherCall),
        }
    }

    /// Whether this only stops a twin early, so that the GPU's run can still be scored.
    pub(super) fn only_stops_twin(&self, shortfall: &Shortfall) -> bool {
        self.settings.is_twin && *shortfall != Shortfall::InOtherCall
    }

    /// Ends the run, after writing all that the analyses still hold about its launches.
    pub(super) fn give_up(&mut self, shortfall: Shortfall) -> io::Result<()> {
        self.analyses.totals().iter().try_for_each(|record| self.record(record))?;
        if self.only_stops_twin(&shortfall) {
            if shortfall != Shortfall::BeforeLaunch {
                self.record(&Record::LaunchCutShort)?;
            }
            return self.end_run(&Record::TwinStopped(self.budget.launches));
        }
        let place = match shortfall {
            Shortfall::InKernel(name) => format!("the kernel `{}`", unqualified(&demangle(&name))),
            _ => "a copy or another CUDA call".to_owned(),
        };
        self.end_run(&Record::OverBudget(format!(
            "the program needs more work than the CPU device allows, which gave up in {place}; give \
             it smaller arrays or fewer repeats, or look for a loop that never ends; to check it as \
             it is, use a GPU or raise the assignment's `limits.seconds`"
        )))
    }
}
