//! Adds up one kernel's launches: its time, each line's part in it, and what each kind of waste
//! costs it.

use std::collections::BTreeMap;
use std::rc::Rc;

use strum::VariantArray;

use super::NS_PER_MS;
use crate::cuda::model::{self, Card, CountedLaunch, Estimate, Work};
use crate::cuda::source_map::SourceMap;
use crate::emulator::interpret::count::Sample;
use crate::emulator::ir::KernelCode;
use crate::evidence::{Bottleneck, KernelProfile, LineProfile, Saving, Site, Waste};

/// These keep the profile within one record of the trace.
const MAX_LINES: usize = 100;
const MAX_FRAMES: usize = 3;
/// Advice points at no more than this many lines.
const MAX_BLAMED: usize = 3;
/// Each line after the first must have this share of the waste.
const MIN_BLAME: f64 = 0.15;

#[derive(Default)]
struct Saved {
    ns: f64,
    /// The most that one launch would save, with its blocks and their threads.
    best: (f64, u64, u64),
}

#[derive(Default)]
pub(super) struct KernelTotals {
    code: Rc<KernelCode>,
    pub ns: f64,
    pub work: Work,
    is_sampled: bool,
    data_bytes: f64,
    bottlenecks: BTreeMap<Bottleneck, f64>,
    /// The time and the work of each of the code's lines.
    lines: BTreeMap<Option<usize>, (f64, Work)>,
    saved: BTreeMap<Waste, Saved>,
}

/// A launch as the model sees it. The work of each line is the sample's, multiplied by `scale`.
pub(super) struct ModelledLaunch<'a> {
    pub launch: CountedLaunch,
    pub estimate: Estimate,
    pub sample: &'a Sample,
    pub scale: f64,
    pub is_sampled: bool,
}

impl KernelTotals {
    pub fn new(code: Rc<KernelCode>) -> KernelTotals {
        KernelTotals { code, ..KernelTotals::default() }
    }

    pub fn add(&mut self, card: &Card, modelled: &ModelledLaunch) {
        let ModelledLaunch { launch, estimate, sample, scale, is_sampled } = modelled;
        self.ns += estimate.ns;
        self.work.add(&launch.work, 1.0);
        self.is_sampled |= is_sampled;
        self.data_bytes += launch.traffic.data_bytes;
        *self.bottlenecks.entry(estimate.bottleneck()).or_default() += estimate.ns;
        let times = estimate.divide(card, sample.lines.values());
        for ((&line, work), ns) in sample.lines.iter().zip(times) {
            let (total_ns, total_work) = self.lines.entry(line).or_default();
            *total_ns += ns;
            total_work.add(work, *scale);
        }
        // A library's call has no lines, and nothing that its caller could change.
        for &waste in Waste::VARIANTS.iter().filter(|_| !sample.lines.is_empty()) {
            let Some(better) = launch.without(waste, card) else { continue };
            let ns = estimate.ns - better.estimate(card).ns;
            if ns > 0.0 {
                let saved = self.saved.entry(waste).or_default();
                saved.ns += ns;
                if ns > saved.best.0 {
                    saved.best = (ns, launch.blocks as u64, launch.demand.threads);
                }
            }
        }
    }

    pub fn profile(&self, symbol: &str, map: &SourceMap, has_lines: bool) -> KernelProfile {
        let mut by_site: BTreeMap<Site, (f64, Work)> = BTreeMap::new();
        for (&line, (ns, work)) in self.lines.iter().filter(|_| has_lines) {
            let mut site = map.site(self.code.lines_from(line));
            site.frames.truncate(MAX_FRAMES);
            if !site.frames.is_empty() {
                let (total_ns, total_work) = by_site.entry(site).or_default();
                *total_ns += ns;
                total_work.add(work, 1.0);
            }
        }
        let saving = |(&waste, saved): (&Waste, &Saved)| {
            let least = model::blame(waste, &self.work) * MIN_BLAME;
            let mut blamed: Vec<(f64, &Site)> =
                by_site.iter().map(|(site, (_, work))| (model::blame(waste, work), site)).collect();
            blamed.sort_by(|one, other| other.0.total_cmp(&one.0));
            let is_blamed = |&(rank, (amount, _)): &(usize, &(f64, &Site))| {
                *amount > 0.0 && (rank == 0 || *amount >= least)
            };
            let sites = blamed.iter().enumerate().filter(is_blamed).take(MAX_BLAMED);
            Saving {
                waste,
                ms: saved.ns / NS_PER_MS,
                sites: sites.map(|(_, (_, site))| (*site).clone()).collect(),
                blocks: saved.best.1,
                threads_per_block: saved.best.2,
            }
        };
        // Advice needs a line to point at.
        let savings = self.saved.iter().filter(|_| has_lines).map(saving).collect();
        let line = |(site, (ns, work)): (Site, (f64, Work))| LineProfile {
            site,
            modelled_ms: ns / NS_PER_MS,
            counters: work.counters(|_, count| count > 0),
        };
        let mut lines: Vec<LineProfile> = by_site.into_iter().map(line).collect();
        lines.sort_by(|one, other| other.modelled_ms.total_cmp(&one.modelled_ms));
        lines.truncate(MAX_LINES);
        let longest = self.bottlenecks.iter().max_by(|one, other| one.1.total_cmp(other.1));
        KernelProfile {
            symbol: symbol.to_owned(),
            modelled_ms: self.ns / NS_PER_MS,
            limited_by: longest.map_or(Bottleneck::LaunchOverhead, |(&part, _)| part),
            counters: self.work.counters(|counter, _| counter.is_of_kernels()),
            is_sampled: self.is_sampled,
            data_bytes: self.data_bytes as u64,
            lines,
            savings,
        }
    }
}
