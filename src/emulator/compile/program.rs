//! What the device must know about a kernel's machine code in order to run it.

pub use super::shapes::{Layout, Shape};
use crate::cuda::ptx::RegisterClass;
use crate::emulator::ir::Slot;

/// What machine code returns in place of a region to go on with.
pub const GAVE_UP: u32 = u32::MAX - 1;
pub const FINISHED: u32 = u32::MAX;

/// A warp's saved state starts with a `SavedWarp` of this size.
pub const WARP_HEADER: usize = 24;
/// One check covers loads whose lanes are at most this far apart, and whose offsets span this much.
pub const MAX_STRIDE: usize = 256;
pub const MAX_SPAN: usize = 16 << 10;
/// Machine code gives up at a call that is deeper than this.
pub const MAX_DEPTH: usize = 64;

pub struct Program {
    pub layout: Layout,
    pub entries: Vec<Entry>,
    /// The special registers, which stay in a warp's saved state throughout.
    pub specials: Vec<SavedValue>,
    pub requests: Vec<Request>,
    /// Where local memory starts in a warp's saved state, and how much of it each lane has.
    pub local: usize,
    pub local_bytes: usize,
    pub warp_bytes: usize,
}

/// A place where a warp can start in machine code.
pub struct Entry {
    pub block: usize,
    pub node: u32,
    /// The node that its region starts at.
    pub region: u32,
    /// The registers that it needs there, apart from the special ones.
    pub values: Vec<SavedValue>,
    /// Its region has a loop that does nothing but wait, as `grid.sync()` has.
    pub waits: bool,
}

pub struct SavedValue {
    pub slot: Slot,
    pub shape: Shape,
    /// Its place in the warp's saved state.
    pub offset: usize,
}

/// Something that machine code asks the device to do.
pub enum Request {
    /// Takes note of the warp's work so far.
    Report,
    /// Says where each row of lanes finds its elements, or puts scattered ones in the frame.
    Load(Accesses),
    Store(Accesses),
    /// Opens the window of an atomic for the next time, if no other worker can use that memory.
    Open(Accesses),
    /// Runs the step with this index in this basic block. Its function's frame ends there.
    Interpret {
        place: (usize, usize),
        frame_end: usize,
    },
}

/// A store, or some loads from one base.
pub struct Accesses {
    /// The site of each, and what it adds to the base.
    pub sites: Vec<(usize, u64)>,
    /// Where the state space starts.
    pub window: u64,
    /// The size of one lane's access, and the number of elements in that.
    pub bytes: usize,
    pub elements: usize,
    /// How the base is written into the frame.
    pub base: RegisterClass,
    pub shape: Shape,
    /// If whole rows are checked at once, their lanes are this many bytes apart.
    pub stride: Option<usize>,
    /// A local address must be below this, counted from the frame's `stack`.
    pub frame_end: usize,
    /// How each element of a store is written into the frame.
    pub stored: Vec<RegisterClass>,
    /// What a store to global memory adds to the same base, if the kernel has one.
    pub store_offset: Option<u64>,
}

impl Accesses {
    fn offsets(&self) -> impl Iterator<Item = i64> {
        self.sites.iter().map(|&(_, offset)| offset as i64)
    }

    pub fn lowest(&self) -> u64 {
        self.offsets().min().unwrap_or(0) as u64
    }

    /// The bytes from the start of a lane's lowest access to the end of its highest.
    pub fn span(&self) -> u64 {
        (self.offsets().max().unwrap_or(0) as u64).wrapping_sub(self.lowest()) + self.bytes as u64
    }
}
