//! The launches that a kernel makes. They are only collected here, and run when it has ended. CUDA
//! allows that, since a kernel cannot wait for its children.

use std::collections::HashMap;
use std::ops::Range;

use crate::cuda::occupancy::is_possible_shape;
use crate::evidence::Status;

/// `cudaStreamTailLaunch`.
const TAIL_STREAM: u64 = 3;
/// What `cudaGetErrorString` and `cudaGetErrorName` give in a kernel, without an error and with one.
const TEXTS: [&str; 4] =
    ["no error", "cudaSuccess", "invalid configuration argument", "cudaErrorInvalidConfiguration"];
const TEXT_BYTES: u64 = 64;

pub struct ChildLaunch {
    /// The address of the kernel.
    pub function: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u64,
    /// Where the parent put the arguments.
    pub parameters: u64,
    /// It was launched into the tail stream, so it runs after its parent's other children.
    pub is_tail: bool,
}

#[derive(Default)]
pub struct Children {
    texts: u64,
    /// The device memory that is left for arguments, and how much each launch gets.
    room: Range<u64>,
    parameter_bytes: u64,
    prepared: HashMap<u64, ChildLaunch>,
    pub launched: Vec<ChildLaunch>,
    /// The last error of each thread that has one, by its block and its index there.
    pub(super) errors: HashMap<(u64, usize), Status>,
}

impl Children {
    /// `memory` is the device memory at the address `start`, where children's arguments are put.
    pub fn new(start: u64, memory: &mut [u8], parameter_bytes: u64) -> Children {
        for (text, place) in TEXTS.iter().zip(memory.chunks_mut(TEXT_BYTES as usize)) {
            place[..text.len()].copy_from_slice(text.as_bytes());
        }
        Children {
            texts: start,
            room: start + TEXTS.len() as u64 * TEXT_BYTES..start + memory.len() as u64,
            parameter_bytes: parameter_bytes.max(1).next_multiple_of(64),
            ..Children::default()
        }
    }

    /// Returns the address for the launch's arguments, or `None` if there is no more room.
    pub(super) fn prepare(&mut self, [function, grid, block, shared]: [u128; 4]) -> Option<u64> {
        let parameters = self.room.start;
        self.room.start =
            Some(parameters + self.parameter_bytes).filter(|end| *end <= self.room.end)?;
        let [grid, block] = [grid, block].map(|sides| [0, 32, 64].map(|at| (sides >> at) as u32));
        let (function, shared_bytes) = (function as u64, shared as u64);
        let launch =
            ChildLaunch { function, grid, block, shared_bytes, parameters, is_tail: false };
        self.prepared.insert(parameters, launch);
        Some(parameters)
    }

    pub(super) fn launch(&mut self, parameters: u64, stream: u64) -> Status {
        let is_possible = |launch: &ChildLaunch| is_possible_shape(launch.grid, launch.block);
        let Some(launch) = self.prepared.remove(&parameters).filter(is_possible) else {
            return Status::INVALID_CONFIGURATION;
        };
        self.launched.push(ChildLaunch { is_tail: stream == TAIL_STREAM, ..launch });
        Status::SUCCESS
    }

    pub(super) fn text(&self, status: u64, is_name: bool) -> u64 {
        self.texts + (2 * u64::from(status != 0) + u64::from(is_name)) * TEXT_BYTES
    }
}
