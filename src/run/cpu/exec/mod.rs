//! Runs a compiled kernel: a warp at a time, all 32 lanes of an instruction at once.
//!
//! Every choice here, of what runs next and when writes become visible, depends on the launch and
//! on counted ticks. None depends on the clock or the number of cores, so a run repeats exactly.

pub mod access;
mod block;
pub mod builtins;
mod calls;
pub mod code;
mod grid;
pub mod inspect;
mod printf;
pub mod registers;
pub mod step;
mod warp;
mod watch;
mod writes;

use std::sync::Mutex;

pub use block::SharedLayout;
pub use builtins::Heap;
pub use grid::{LaunchOutcome, run};
pub use warp::Warp;
pub use watch::{Watch, Watches};

use self::code::KernelCode;
use self::writes::WriteBuffer;
use super::accounting::EmulationCost;
use super::memory::Memory;
use crate::evidence::{Activity, Status};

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
    pub watches: &'a Watches,
    /// Whether to look for faults.
    pub inspects: bool,
    /// What shared memory holds before a block writes it.
    pub fresh_shared: &'a [u8],
    /// What a shuffle gets from a lane that is not there. That is undefined, and GPUs mostly give 0.
    pub absent_lane_value: u64,
    /// Whether a kernel in another stream could run at the same time.
    pub has_rivals: bool,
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
#[derive(Default)]
pub struct Effects {
    writes: WriteBuffer,
    /// What `printf` wrote, with the index of each piece's block.
    printed: Vec<(u64, Vec<u8>)>,
    printed_bytes: usize,
    assertions: String,
    /// The watches that an access touched.
    touched: Vec<usize>,
    observations: inspect::Observations,
    stop: Option<Stop>,
    activity: Activity,
    /// What emulating these blocks has cost us since the budget was last charged.
    pub cost: EmulationCost,
}

/// What one instruction can reach.
pub struct WarpContext<'a> {
    pub warp: &'a mut Warp,
    pub block_index: u64,
    pub shared: &'a mut [u8],
    /// Present if the launch is inspected.
    shadow: Option<&'a mut inspect::SharedShadow>,
    /// The site of the memory access that is being executed.
    pub site: usize,
    pub effects: &'a mut Effects,
    pub launch: &'a GridLaunch<'a>,
    pub memory: &'a Memory,
}

impl WarpContext<'_> {
    /// Ends the kernel when this basic block does. Only the first reason is kept.
    #[cold]
    pub fn stop(&mut self, reason: Stop) {
        self.effects.stop.get_or_insert(reason);
    }
}
