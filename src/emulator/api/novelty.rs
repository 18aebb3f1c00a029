//! Tells how new a launch is. A new one teaches more, so it gets more of the costly attention.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::kernels::QueuedKernel;

const MOST_REMEMBERED: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Novelty {
    First,
    NewShape,
    NewArguments,
    Repeat,
}

impl QueuedKernel {
    /// A hash of the launch's shape, and one of that with its arguments.
    pub fn hashes(&self) -> [u64; 2] {
        let launch = &self.launch;
        let shape = FxBuildHasher.hash_one((launch.grid, launch.block, launch.shared_bytes));
        [shape, FxBuildHasher.hash_one((shape, &self.parameters))]
    }
}

/// The hashes of each kernel's launches so far.
#[derive(Default)]
pub(super) struct SeenLaunches(HashMap<Rc<str>, FxHashSet<u64>>);

impl SeenLaunches {
    pub fn add(&mut self, queued: &QueuedKernel) -> Novelty {
        let (seen, hashes) = (self.0.entry(queued.name.clone()).or_default(), queued.hashes());
        let novelty = match hashes.map(|hash| seen.contains(&hash)) {
            _ if seen.is_empty() => Novelty::First,
            [false, _] => Novelty::NewShape,
            [true, false] => Novelty::NewArguments,
            [true, true] => Novelty::Repeat,
        };
        if seen.len() < MOST_REMEMBERED {
            seen.extend(hashes);
        }
        novelty
    }
}
