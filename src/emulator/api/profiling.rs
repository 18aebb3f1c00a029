//! Puts each launch and copy on the modelled clock, and writes the run's profile at its end.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use super::kernel_totals::{KernelTotals, ModelledLaunch, NS_PER_MS};
use super::kernels::QueuedKernel;
use super::novelty::Novelty;
use super::samples::KernelSamples;
use super::{Answer, Runtime};
use crate::cuda::model::{
    self, Arithmetic, BufferUse, CountedLaunch, Engine, L2Cache, Place, Route, Timeline, Work,
};
use crate::cuda::occupancy::Demand;
use crate::emulator::budget::Ticks;
use crate::emulator::interpret::count::{CountPlan, Sample};
use crate::emulator::ir::code::KernelCode;
use crate::evidence::{Counter, Profile, Record, Span, SpanWork, Totals};

/// These keep the profile within one record of the trace.
const MOST_SPANS: usize = 200;
const MOST_KERNELS: usize = 64;
const MOST_KERNELS_WITH_LINES: usize = 12;

#[derive(Default)]
pub(super) struct Profiler {
    pub timeline: Timeline,
    cache: L2Cache,
    samples: HashMap<Rc<str>, KernelSamples>,
    kernels: BTreeMap<Rc<str>, KernelTotals>,
    /// Each comes with its kernel, if it is a launch.
    spans: Vec<(Span, Option<Rc<str>>)>,
    later_spans: u64,
    transfers_ns: f64,
    is_cut_short: bool,
    /// The counters that belong to no kernel.
    pub host_work: Work,
}

impl Profiler {
    fn add_span(
        &mut self,
        place: &Place,
        time: Range<f64>,
        work: SpanWork,
        kernel: Option<&Rc<str>>,
    ) {
        if self.spans.len() == MOST_SPANS {
            self.later_spans += 1;
            return;
        }
        let (start_ms, end_ms) = (time.start / NS_PER_MS, time.end / NS_PER_MS);
        let span = Span { work, stream: place.ticket.stream, start_ms, end_ms };
        self.spans.push((span, kernel.cloned()));
    }
}

impl Runtime {
    /// Counting slows a launch down, so it is done only if the grader or the program can see it.
    fn is_modelled(&self) -> bool {
        self.settings.profiles || self.streams.has_timed_events
    }

    pub(super) fn plan_counting(
        &mut self,
        queued: &QueuedKernel,
        novelty: Novelty,
    ) -> Option<CountPlan> {
        self.is_modelled().then_some(())?;
        // The kernel's data is not known yet, so that of its arguments is taken for it.
        let mut buffers: Vec<_> =
            self.pointed_at(&queued.parameters).map(|found| &found.range).collect();
        buffers.sort_by_key(|range| range.start);
        buffers.dedup();
        let bytes: u64 = buffers.iter().map(|range| range.end - range.start).sum();
        let data_fits = bytes as f64 <= self.card.usable_l2_bytes();
        let samples = self.profiler.samples.entry(queued.name.clone()).or_default();
        samples.plan(novelty, self.settings.check_budget.into(), self.card, data_fits)
    }

    pub(super) fn model_launch(
        &mut self,
        queued: &QueuedKernel,
        place: &Place,
        novelty: Novelty,
        (ticks, own_sample): (Ticks, Option<Sample>),
    ) {
        let (card, profiler) = (self.card, &mut self.profiler);
        let samples = profiler.samples.entry(queued.name.clone()).or_default();
        let is_sampled = own_sample.as_ref().is_none_or(|sample| sample.counted_ticks < ticks);
        own_sample.into_iter().for_each(|sample| samples.add(queued, novelty, sample));
        let Some((sample, sampled_blocks)) = samples.nearest(queued) else {
            profiler.timeline.run(place, card.kernel_start_ns, None);
            return;
        };
        profiler.is_cut_short |= sample.is_cut_short;
        let scale = ticks.0 as f64 / sample.ticks.0.max(1) as f64;
        let blocks = queued.blocks() as f64;
        let block_scale = scale * sampled_blocks as f64 / blocks;
        let scaled = |used: &BufferUse| BufferUse {
            fetched: used.fetched.map(|bytes| bytes * scale),
            needed: used.needed.map(|bytes| bytes * scale),
            ..*used
        };
        let buffers: Vec<BufferUse> = sample.buffers.iter().map(scaled).collect();
        let threads = queued.launch.block.iter().map(|&side| u64::from(side)).product();
        let resources = self.settings.kernels.get(&*queued.name).cloned().unwrap_or_default();
        let mut work = Work::default();
        sample.lines.values().for_each(|line| work.add(line, scale));
        work[Counter::Launches] = 1.0;
        work[Counter::ThreadsLaunched] = blocks * threads as f64;
        work[Counter::ThreadsWorking] = blocks * threads as f64 * sample.working;
        let demand = Demand::of(&resources, threads, queued.launch.shared_bytes);
        let launch = CountedLaunch {
            work,
            traffic: profiler.cache.launch(card, &buffers, blocks, card.neighbours(demand)),
            blocks,
            demand,
            block_cycles: sample.block_cycles * block_scale,
            longest_block_cycles: sample.longest_block_cycles * block_scale,
        };
        let estimate = launch.estimate(card);
        let modelled = ModelledLaunch { launch, estimate, sample: &sample, scale, is_sampled };
        self.add_to_timeline((&queued.name, &queued.code), place, &modelled);
    }

    pub(super) fn model_library(
        &mut self,
        function: &Rc<str>,
        place: &Place,
        buffers: &[BufferUse],
        arithmetic: (Arithmetic, f64),
    ) {
        let traffic = self.profiler.cache.launch(self.card, buffers, 1.0, 1.0);
        let bytes = [0, 1].map(|side| buffers.iter().map(|used| used.fetched[side]).sum());
        let launch = CountedLaunch::of_library(self.card, traffic, bytes, arithmetic);
        let (estimate, sample) = (launch.estimate(self.card), &Sample::default());
        let modelled = ModelledLaunch { launch, estimate, sample, scale: 1.0, is_sampled: false };
        self.add_to_timeline((function, &Rc::default()), place, &modelled);
    }

    fn add_to_timeline(
        &mut self,
        (name, code): (&Rc<str>, &Rc<KernelCode>),
        place: &Place,
        modelled: &ModelledLaunch,
    ) {
        let (card, profiler) = (self.card, &mut self.profiler);
        let holds = (Engine::Kernels, modelled.launch.exclusive_ns(card, &modelled.estimate));
        let time = profiler.timeline.run(place, modelled.estimate.ns, Some(holds));
        if self.settings.profiles {
            profiler.add_span(place, time, SpanWork::Kernel(0), Some(name));
            let fresh = || KernelTotals::new(code.clone());
            profiler.kernels.entry(name.clone()).or_insert_with(fresh).add(card, modelled);
        }
    }

    /// Models a copy or a fill that writes at this address, and gives its time.
    pub(super) fn model_transfer(
        &mut self,
        place: &Place,
        work: SpanWork,
        route: Route,
        to: u64,
    ) -> f64 {
        let (card, profiler) = (self.card, &mut self.profiler);
        let (engine, bytes, counter) = match work {
            SpanWork::ToDevice(bytes) => (Engine::ToDevice, bytes, Some(Counter::BytesToDevice)),
            SpanWork::ToHost(bytes) => (Engine::ToHost, bytes, Some(Counter::BytesToHost)),
            SpanWork::OnDevice(bytes) => (Engine::Kernels, bytes, None),
            SpanWork::Kernel(_) => unreachable!("a launch is no transfer"),
        };
        counter.inspect(|&counter| profiler.host_work[counter] += bytes as f64);
        if let Some(buffer) = self.memory.at(to).filter(|_| counter != Some(Counter::BytesToHost)) {
            profiler.cache.touch(card, buffer.id, bytes as f64);
        }
        let ns = card.copy_ns(route, bytes);
        let time = profiler.timeline.run(place, ns, Some((engine, ns)));
        profiler.transfers_ns += ns;
        profiler.add_span(place, time, work, None);
        // The driver copies pageable memory itself, so even an asynchronous copy holds the host up.
        if route == Route::Pageable && profiler.timeline.wait_for(&place.follows) {
            profiler.host_work[Counter::Waits] += 1.0;
        }
        ns
    }

    pub(super) fn report_profile(&mut self) -> Answer {
        // A failed kernel did only a part of its work.
        if !self.settings.profiles || self.sticky_error.is_some() {
            return Ok(());
        }
        let Profiler { timeline, kernels, spans, later_spans, transfers_ns, host_work, .. } =
            &self.profiler;
        let mut work = host_work.clone();
        kernels.values().for_each(|kernel| work.add(&kernel.work, 1.0));
        let totals = Totals {
            model: model::VERSION,
            gpu: self.card.name.clone(),
            kernels_ms: kernels.values().fold(0.0, |ns, kernel| ns + kernel.ns) / NS_PER_MS,
            transfers_ms: transfers_ns / NS_PER_MS,
            elapsed_ms: timeline.end / NS_PER_MS,
            counters: work.counters(|_, _| true),
            is_cut_short: self.profiler.is_cut_short,
        };
        let mut slowest: Vec<_> = kernels.iter().collect();
        slowest.sort_by(|one, other| other.1.ns.total_cmp(&one.1.ns));
        slowest.truncate(MOST_KERNELS);
        let with_kernel = |(span, kernel): &(Span, Option<Rc<str>>)| {
            let Some(kernel) = kernel else { return Some(span.clone()) };
            let index = slowest.iter().position(|(name, _)| *name == kernel)?;
            Some(Span { work: SpanWork::Kernel(index), ..*span })
        };
        let describe = |(rank, (name, kernel)): (usize, &(&Rc<str>, &KernelTotals))| {
            kernel.profile(name, &self.settings.map, rank < MOST_KERNELS_WITH_LINES)
        };
        let shown: Vec<Span> = spans.iter().filter_map(with_kernel).collect();
        let profile = Profile {
            totals,
            kernels: slowest.iter().enumerate().map(describe).collect(),
            later_spans: later_spans + (spans.len() - shown.len()) as u64,
            timeline: shown,
            round_trips: self.round_trips.found(),
        };
        Ok(self.record(&Record::Profile(Box::new(profile)))?)
    }
}
