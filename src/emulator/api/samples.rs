//! Decides which launches are counted, and finds a counted one to stand for each of the others.

use std::collections::HashMap;
use std::rc::Rc;

use super::kernels::QueuedKernel;
use super::novelty::Novelty;
use crate::cuda::model::Card;
use crate::emulator::budget::Ticks;
use crate::emulator::interpret::count::{CountPlan, Latencies, Sample};

/// Each kernel's ticks for counting, in the order of [`Novelty`].
const ALLOWANCES: [u64; 4] = [64 << 20, 64 << 20, 32 << 20, 8 << 20];
/// A launch takes this part of what is left, so that there is some for those after it.
const PARTS: u64 = 8;
const LEAST_OFFER: u64 = 1 << 18;
const LEAST_USE: u64 = 1 << 14;
const FOR_EACH_BLOCK: u64 = 1 << 20;
const FOR_FIRST_WORKER: u64 = 32 << 20;
/// This bounds the memory of all the samples that are kept, in lines.
const MOST_KEPT_LINES: usize = 1 << 16;

#[derive(Default)]
pub(super) struct KernelSamples {
    spent: [u64; 4],
    /// The latest sample of each shape and of each call, and the number of its blocks.
    known: HashMap<u64, (Rc<Sample>, u64)>,
    latest: Option<(Rc<Sample>, u64)>,
    kept_lines: usize,
}

impl KernelSamples {
    /// `factor` is how many times the usual allowances the assignment asks for.
    pub fn plan(
        &self,
        novelty: Novelty,
        factor: u64,
        card: &Card,
        data_fits: bool,
    ) -> Option<CountPlan> {
        let kind = novelty as usize;
        let left = (ALLOWANCES[kind] * factor).saturating_sub(self.spent[kind]);
        (left > 0 || self.latest.is_none()).then(|| CountPlan {
            allowance: Ticks((left / PARTS).max(LEAST_OFFER)),
            for_each_block: Ticks(FOR_EACH_BLOCK * factor),
            for_first_worker: Ticks(FOR_FIRST_WORKER * factor),
            latencies: Latencies::of(card, data_fits),
            merges_increments: card.merges_increments(),
        })
    }

    pub fn add(&mut self, queued: &QueuedKernel, novelty: Novelty, sample: Sample) {
        self.spent[novelty as usize] += sample.counted_ticks.0.max(LEAST_USE);
        if self.kept_lines > MOST_KEPT_LINES {
            self.known.clear();
            self.kept_lines = 0;
        }
        self.kept_lines += sample.lines.len();
        let entry = (Rc::new(sample), queued.blocks());
        self.known.extend(queued.hashes().map(|hash| (hash, entry.clone())));
        self.latest = Some(entry);
    }

    /// The sample of the same call, or else of the same shape, or else the latest. It comes with
    /// the number of blocks that its launch had.
    pub fn nearest(&self, queued: &QueuedKernel) -> Option<(Rc<Sample>, u64)> {
        let [shape, call] = queued.hashes().map(|hash| self.known.get(&hash));
        call.or(shape).or(self.latest.as_ref()).cloned()
    }
}
