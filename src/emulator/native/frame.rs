//! What the device shares with machine code. `compile/cpp/frame.h` declares the same structures.

use super::undo::Undo;
use crate::emulator::budget::Ticks;
use crate::emulator::compile::program::{MAX_STRIDE, WARP_HEADER};
use crate::emulator::ir::{LaneRow, Mask};

/// Runs a block from this region and this warp on. The last argument is the region at which the
/// earlier warps are waiting.
pub(super) type Function = unsafe extern "C" fn(*mut Frame, u32, u32, u32) -> u32;
/// Carries out a request for some lanes. Anything but 0 makes the machine code return.
pub(super) type Serve = unsafe extern "C" fn(*mut Frame, u32, Mask) -> u32;

/// Memory that one request may use without asking. It holds for `count` aligned bases from `start`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Window {
    pub start: u64,
    pub count: u64,
    pub host: usize,
    pub is_logged: u64,
    /// Unless these are 0, it comes round again every `period` bytes, for offsets below `extent`.
    pub period: u64,
    pub extent: u64,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Votes {
    pub ayes: u32,
    pub voters: u32,
}

#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Frame {
    /// The base of a request's addresses, and the elements that it stores.
    pub addresses: LaneRow<u64>,
    pub values: [LaneRow<u64>; 4],
    /// Where each row of lanes finds what it loads.
    pub rows: [usize; 4],
    /// The saved states of all the warps, and that of the one that is running.
    pub warps: *mut u8,
    pub warp: *mut u8,
    pub parameters: *const u8,
    pub windows: *const Window,
    pub undo: *mut Undo,
    pub undo_end: *mut Undo,
    /// The registers in which the interpreter runs a step.
    pub registers: [usize; 3],
    pub serve: Option<Serve>,
    /// No call is made once the thread's own stack has grown down to this address.
    pub stack_limit: usize,
    /// The block's index, its multiprocessor, and the sizes of the block and the grid.
    pub place: [u32; 10],
    pub warp_count: u32,
    /// The node at which the first warp starts, unless it is 0.
    pub resume: u32,
    pub polls: u32,
    pub activity: u32,
    /// What a shuffle gets from a lane that is not there.
    pub absent: u32,
    /// Whether the code returns before a region that waits.
    pub pauses: u32,
    /// Where the running C++ function's part of local memory starts.
    pub stack: u32,
    pub max_depth: u32,
    pub voting: Votes,
    pub voted: Votes,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct SavedWarp {
    /// Since the last report: its ticks in the low half, and its parts of effort in the high half.
    pub work: u64,
    pub live: Mask,
    /// Machine code does not use these two: its lanes at a block's start, and its ticks until that report.
    pub first_lanes: Mask,
    pub reported: Ticks,
}

impl SavedWarp {
    pub fn ticks(&self) -> Ticks {
        self.reported + Ticks(self.work & u64::from(u32::MAX))
    }

    pub fn parts_of_effort(&self) -> u64 {
        self.work >> 32
    }
}

/// The saved states of a block's warps, in the order of their turns.
#[derive(Default)]
pub(super) struct SavedWarps {
    bytes: Padded,
    pub count: usize,
    each: usize,
}

impl SavedWarps {
    pub fn resize(&mut self, count: usize, each: usize) {
        assert!(
            each.is_multiple_of(64) && each >= WARP_HEADER && WARP_HEADER == size_of::<SavedWarp>()
        );
        (self.count, self.each) = (count, each);
        self.bytes.resize(count * each);
    }

    pub fn start(&mut self) -> *mut u8 {
        self.bytes.start()
    }

    #[inline(always)]
    pub fn state(&mut self, turn: usize) -> &mut [u8] {
        &mut self.bytes.bytes()[turn * self.each..][..self.each]
    }

    #[inline(always)]
    pub fn headers(&mut self) -> impl Iterator<Item = &mut SavedWarp> {
        let (start, each) = (self.start(), self.each);
        // SAFETY: each state is aligned, apart from the others, and has room for its header, which
        // any bits make.
        (0..self.count).map(move |turn| unsafe { &mut *start.add(turn * each).cast() })
    }

    pub fn header(&mut self, turn: usize) -> &mut SavedWarp {
        self.headers().nth(turn).expect("the warp is one of the block's")
    }
}

/// Bytes that start on a cache line, with room on both sides for the loads of idle lanes.
#[derive(Default)]
pub(super) struct Padded {
    bytes: Vec<u8>,
    start: usize,
    length: usize,
}

impl Padded {
    const ROOM: usize = 33 * MAX_STRIDE;

    pub fn resize(&mut self, length: usize) {
        self.bytes.resize(length + 2 * Padded::ROOM + 64, 0);
        (self.start, self.length) = (Padded::ROOM + self.bytes.as_ptr().align_offset(64), length);
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..][..self.length]
    }

    pub fn start(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_add(self.start)
    }
}
