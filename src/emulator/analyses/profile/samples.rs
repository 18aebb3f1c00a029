//! Keeps a kernel's counted launches, and finds one to stand for each launch that was not counted.

use std::collections::HashMap;
use std::rc::Rc;

use crate::emulator::interpret::count::Sample;
use crate::emulator::launch::QueuedKernel;

/// This bounds the memory of all the samples that are kept, in lines.
const MAX_KEPT_LINES: usize = 1 << 16;

#[derive(Default)]
pub(super) struct KernelSamples {
    /// The latest sample for each of [`QueuedKernel::hashes`], and the number of its blocks.
    known: HashMap<u64, (Rc<Sample>, u64)>,
    latest: Option<(Rc<Sample>, u64)>,
    kept_lines: usize,
}

impl KernelSamples {
    pub fn add(&mut self, queued: &QueuedKernel, sample: Sample) {
        if self.kept_lines > MAX_KEPT_LINES {
            self.known.clear();
            self.kept_lines = 0;
        }
        self.kept_lines += sample.lines.len();
        let entry = (Rc::new(sample), queued.blocks());
        self.known.extend(queued.hashes().map(|hash| (hash, entry.clone())));
        self.latest = Some(entry);
    }

    /// The sample with the same arguments, or else with the same shape, or else the latest. It comes with
    /// the number of blocks that its launch had.
    pub fn nearest(&self, queued: &QueuedKernel) -> Option<(Rc<Sample>, u64)> {
        let [shape, call] = queued.hashes().map(|hash| self.known.get(&hash));
        call.or(shape).or(self.latest.as_ref()).cloned()
    }
}
