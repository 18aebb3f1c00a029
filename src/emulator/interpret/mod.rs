//! Runs a compiled kernel: a warp at a time, all 32 lanes of an instruction at once.
//!
//! Every choice here, of what runs next and when writes become visible, depends on the launch and
//! on counted ticks. None depends on the clock or the number of cores, so a run repeats exactly.
//!
//! A "site" is the index of one PTX instruction in its kernel. The "costly checks" are those in
//! `inspect` for races and unwritten memory, which run only within an allowance.

pub mod access;
pub mod block;
pub mod builtins;
mod calls;
pub mod children;
pub mod closures;
mod copies;
pub mod count;
pub mod follow;
pub mod inspect;
mod paths;
mod printf;
mod sampling;
mod warp;
mod watch;

use std::collections::BTreeMap;
use std::sync::Mutex;

pub use block::SharedLayout;
pub use builtins::Heap;
pub use printf::Printed;
pub use warp::{Carried, Warp};
pub use watch::{Watch, Watches};

use self::children::Children;
use self::count::{CountPlan, Counting};
use self::follow::{FollowPlan, Followed};
use super::budget::{Effort, Ticks};
use super::grid::updates::UpdateList;
use super::grid::writes::WriteBuffer;
use super::ir::KernelCode;
use super::memory::{AllocationSet, Memory};
use super::native::DirectWrites;
use crate::evidence::{Activity, Filler, Reordering, Status};

/// One launch, as all of its blocks see it.
pub struct GridLaunch<'a> {
    pub kernel: &'a KernelCode,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: SharedLayout,
    pub parameters: &'a [u8],
    /// The address of the counter that `grid.sync()` uses, or 0 unless the launch is cooperative.
    pub grid_barrier: u64,
    /// How many blocks the modelled card would hold at once.
    pub resident_blocks: u64,
    pub multiprocessors: u64,
    pub heap: &'a Mutex<Heap>,
    pub children: &'a Mutex<Children>,
    pub watches: &'a Watches,
    /// Whether to note bad addresses and misused instructions, and which bytes have been written.
    pub inspects: bool,
    /// For how many ticks the costly checks may run, such as those for races.
    pub allowance: Ticks,
    /// Present if the launch's work is to be counted.
    pub counts: Option<CountPlan>,
    /// Present if its values are to be followed.
    pub follows: Option<FollowPlan<'a>>,
    /// What shared memory holds before a block writes it.
    pub fresh_shared: &'a [u8],
    /// What a shuffle gets from a lane that is not there. That is undefined, and GPUs mostly give 0.
    pub absent_lane_value: u64,
    /// What a read finds outside its array.
    pub out_of_bounds: Filler,
    pub reordering: Reordering,
    /// Whether work in another stream could run at the same time.
    pub is_concurrent: bool,
    /// The size of a thread's stack on a GPU, and the least that one call takes of it.
    pub stack_bytes: u64,
    pub call_bytes: u64,
}

impl GridLaunch<'_> {
    pub fn threads_per_block(&self) -> usize {
        self.block.iter().product::<u32>() as usize
    }

    pub fn blocks(&self) -> u64 {
        self.grid.iter().map(|&side| u64::from(side)).product()
    }

    pub fn is_cooperative(&self) -> bool {
        self.grid_barrier != 0
    }

    /// Gives a block's shared variables their first contents.
    #[inline]
    pub fn refresh_shared(&self, shared: &mut [u8]) {
        for variable in self.shared.variables.iter().filter(|variable| !variable.range.is_empty()) {
            let range = variable.range.start as usize..variable.range.end as usize;
            shared[range.clone()].copy_from_slice(&self.fresh_shared[range]);
        }
    }

    /// The index of the block that starts after this many others.
    pub fn block_at(&self, place: u64) -> u64 {
        /// A block may wait for an earlier one, so only a few that fit on the card change places.
        const MAX_OVERTAKEN: u64 = 8;
        let group = match self.kernel.communicates {
            _ if !self.reordering.is_reversed => return place,
            true => self.resident_blocks.clamp(1, MAX_OVERTAKEN),
            false => self.blocks(),
        };
        let first = place / group * group;
        (first + group).min(self.blocks()) - 1 - (place - first)
    }
}

/// The x, y and z of the `index`th thread of a block, or block of a grid.
pub fn coordinates(index: u64, [width, height, _]: [u32; 3]) -> [u32; 3] {
    let (width, height) = (u64::from(width), u64::from(height));
    [index % width, index / width % height, index / width / height].map(|side| side as u32)
}

/// Why a kernel did not finish.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    /// It failed as it would on a GPU. The address is the one that it could not use, if any.
    Error(Status, Option<u64>),
    /// It could not finish in time on a GPU either.
    Endless,
    /// We cannot run it. This names what we lack.
    Unsupported(String),
    /// Emulating it costs more than we allow ourselves, and we cannot tell whether it would end.
    TooCostly,
}

/// What a run of blocks has done that the rest of the device has not yet seen.
pub struct Effects {
    pub writes: WriteBuffer,
    pub updates: UpdateList,
    pub direct: DirectWrites,
    /// The allocations that were read or written.
    pub used: AllocationSet,
    pub printed: Printed,
    pub assertions: String,
    /// The watches that an access touched.
    pub touched: Vec<usize>,
    /// For each allocation with such a watch, the last block that touched it.
    pub touchers: BTreeMap<usize, u64>,
    pub observations: inspect::Observations,
    pub counting: Option<Box<Counting>>,
    pub followed: Option<Box<Followed>>,
    pub stop: Option<Stop>,
    pub activity: Activity,
    /// What emulating these blocks has cost us since the budget was last charged.
    pub cost: Effort,
}

impl Effects {
    pub fn new(
        writes: WriteBuffer,
        counting: Option<Counting>,
        followed: Option<Followed>,
    ) -> Effects {
        Effects {
            writes,
            updates: UpdateList::default(),
            direct: DirectWrites::default(),
            used: AllocationSet::default(),
            printed: Printed::default(),
            assertions: String::new(),
            touched: Vec::new(),
            touchers: BTreeMap::new(),
            observations: inspect::Observations::default(),
            counting: counting.map(Box::new),
            followed: followed.map(Box::new),
            stop: None,
            activity: Activity::default(),
            cost: Effort(0),
        }
    }

    /// The allocations with writes or atomics that are held back.
    #[inline(always)]
    pub fn buffered(&self) -> AllocationSet {
        self.writes.allocations.union(self.updates.allocations)
    }

    /// Whether a read of this allocation may meet one of these blocks' own writes.
    #[inline(always)]
    pub fn has_written(&self, allocation: usize) -> bool {
        self.buffered().may_hold(allocation)
    }

    /// Whether the epoch must end before these blocks go on.
    #[inline(always)]
    pub fn is_due(&self) -> bool {
        const MAX_FRESH_RANGES: usize = 1 << 16;
        self.writes.is_full()
            || self.direct.fresh.len() > MAX_FRESH_RANGES
            || self.updates.is_full()
            || self.observations.log.is_full()
            || self.stop.is_some()
    }
}

/// What one instruction can reach.
pub struct WarpContext<'a> {
    pub warp: &'a mut Warp,
    pub block_index: u64,
    pub shared: &'a mut [u8],
    /// Present while the costly checks run.
    shadow: Option<&'a mut inspect::SharedShadow>,
    /// Whether this slice of the warp is counted for the profile.
    is_counted: bool,
    is_followed: bool,
    /// The site of the memory access that is being executed.
    pub site: usize,
    pub effects: &'a mut Effects,
    pub launch: &'a GridLaunch<'a>,
    pub memory: &'a Memory,
}

impl<'a> WarpContext<'a> {
    /// A context in which nothing is searched, counted or followed.
    pub fn unexamined(
        warp: &'a mut Warp,
        block_index: u64,
        shared: &'a mut [u8],
        effects: &'a mut Effects,
        launch: &'a GridLaunch<'a>,
        memory: &'a Memory,
    ) -> Self {
        let (shadow, is_counted, is_followed, site) = Default::default();
        WarpContext {
            warp,
            block_index,
            shared,
            shadow,
            is_counted,
            is_followed,
            site,
            effects,
            launch,
            memory,
        }
    }

    /// Ends the kernel when this basic block does. Only the first reason is kept.
    #[cold]
    pub fn stop(&mut self, reason: Stop) {
        self.effects.stop.get_or_insert(reason);
    }
}
