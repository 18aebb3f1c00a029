//! Runs a kernel's machine code, and serves the calls that it makes back into the interpreter.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::slice;

use super::block::{Barriers, Turn};
use super::{Effects, GridLaunch, Warp, WarpContext, warp};
use crate::emulator::budget::Effort;
use crate::emulator::grid::writes::{BUCKET_STRIDE, BUCKETS};
use crate::emulator::ir::{Mask, Slot};
use crate::emulator::memory::{AllocationSet, CHUNK, CHUNKS, Memory};
use crate::evidence::Activity;
use crate::shim::protocol::MEMORY_BASE;

/// Runs these lanes from this basic block on, and returns the last basic block whose steps it ran.
pub type NativeFunction = unsafe extern "C" fn(*mut Frame, u32, Mask) -> Place;

#[repr(C)]
pub struct Place {
    block: u32,
    lanes: Mask,
}

pub struct NativeCode {
    pub function: NativeFunction,
    /// Those of the kernel's cleared registers that really can be read before they are written.
    pub cleared: Vec<Slot>,
}

/// The numbers that the C++ headers share with us, as C++.
pub fn constants() -> String {
    format!(
        "const u64 MEMORY_BASE = {MEMORY_BASE}, CHUNK_BYTES = {CHUNK}, CHUNKS = {CHUNKS};\n\
         const u64 BUCKETS = {BUCKETS}, BUCKET_STRIDE = {BUCKET_STRIDE};\n\
         const u64 WARP_BYTES = {}, SLICE = {}, POLLS_BEFORE_YIELD = {};\n",
        size_of::<Warp>(),
        warp::SLICE.0,
        warp::POLLS_BEFORE_YIELD
    )
}

/// All that machine code can reach. `frame.h` declares the same fields.
#[repr(C)]
pub struct Frame {
    pub(super) turn: Turn,
    warp: *mut Warp,
    context: *mut c_void,
    /// How many threads have come to the first barrier.
    arrived: *mut u32,
    /// The cost and activity of the basic blocks run so far. The caller adds those of the final
    /// one.
    cost: u64,
    activity: u32,
    /// The kernel has stopped, or the epoch must end, so control must return to the scheduler.
    is_due: u32,
    /// The interpreter must make every access, in order to check it.
    is_watched: u32,
    parameters: *const u8,
    shared: *mut u8,
    dynamic_shared_bytes: u64,
    memory: *const u8,
    owners: *const u32,
    extents: *const [u64; 2],
    used: *mut AllocationSet,
    written: *const AllocationSet,
    updated: *const AllocationSet,
    buckets: *const u32,
    interpret: unsafe extern "C" fn(*mut WarpContext, *mut Warp, u32, u32, u32, Mask) -> bool,
    overlay: unsafe extern "C" fn(*mut WarpContext, u64, *mut u8, usize),
    write: unsafe extern "C" fn(*mut WarpContext, usize, u64, *const u8, usize) -> bool,
}

impl Frame {
    /// The frame serves the warps of one thread block. It is valid only while the arguments do not
    /// move.
    pub(super) fn new(
        launch: &GridLaunch,
        memory: &Memory,
        effects: &mut Effects,
        shared: &mut [u8],
        turn: Turn,
    ) -> Frame {
        let (bytes, owners, extents) = memory.tables();
        Frame {
            turn,
            warp: null_mut(),
            context: null_mut(),
            arrived: null_mut(),
            cost: 0,
            activity: 0,
            is_due: 0,
            is_watched: 0,
            parameters: launch.parameters.as_ptr(),
            shared: shared.as_mut_ptr(),
            dynamic_shared_bytes: launch.shared.dynamic_bytes,
            memory: bytes.as_ptr(),
            owners: owners.as_ptr(),
            extents: extents.as_ptr(),
            used: &raw mut effects.used,
            written: &raw const effects.writes.allocations,
            updated: &raw const effects.updates.allocations,
            buckets: effects.writes.buckets.as_ptr(),
            interpret,
            overlay,
            write,
        }
    }

    /// Hands over the counts that machine code has kept here.
    pub(super) fn finish(self, effects: &mut Effects) {
        effects.cost += Effort(self.cost);
        effects.activity |= Activity::from_bits_truncate(self.activity as _);
    }
}

impl NativeCode {
    /// Returns the last basic block that it ran, and its lanes. Its ticks and its exit are left to
    /// the caller. With no lanes, the context's warp has no path that is ready.
    #[inline(always)]
    pub(super) fn run(
        &self,
        frame: &mut Frame,
        context: &mut WarpContext,
        barriers: &mut Barriers,
        block: usize,
        lanes: Mask,
    ) -> (usize, Mask) {
        frame.warp = context.warp;
        frame.arrived = &raw mut barriers.enter(0).arrived;
        frame.is_due = context.effects.is_due().into();
        frame.is_watched = (context.shadow.is_some() || context.launch.watches.any(true)).into();
        frame.context = std::ptr::from_mut(context).cast();
        // SAFETY: the function was generated from this kernel, and the frame made for this block.
        // It uses only the kernel's slots, parameters that lowering found to be within the
        // launch's, and addresses that it has checked against the frame's tables. It leaves
        // `frame.warp` at one of the block's warps, and nothing else borrows those.
        unsafe {
            let Place { block, lanes } = (self.function)(frame, block as u32, lanes);
            context.warp = &mut *frame.warp;
            (block as usize, lanes)
        }
    }
}

/// Runs some of a basic block's steps, and says whether control must return to the scheduler.
unsafe extern "C" fn interpret(
    context: *mut WarpContext,
    warp: *mut Warp,
    block: u32,
    first: u32,
    end: u32,
    lanes: Mask,
) -> bool {
    // SAFETY: `NativeCode::run` has lent out the context and the block's warps, and is not using them.
    let (context, warp) = unsafe { (&mut *context, &mut *warp) };
    context.warp = warp;
    let actions = &context.launch.kernel.blocks[block as usize].compiled.actions;
    warp::interpret(context, &actions[first as usize..end as usize], lanes);
    context.effects.is_due()
}

unsafe extern "C" fn overlay(
    context: *mut WarpContext,
    address: u64,
    bytes: *mut u8,
    count: usize,
) {
    // SAFETY: the context is as in `interpret`, and the bytes are a buffer of the caller's own.
    unsafe { (*context).effects.writes.overlay(address, slice::from_raw_parts_mut(bytes, count)) }
}

/// Buffers a write, and says whether control must return to the scheduler.
unsafe extern "C" fn write(
    context: *mut WarpContext,
    allocation: usize,
    address: u64,
    bytes: *const u8,
    count: usize,
) -> bool {
    // SAFETY: the context is as in `interpret`, and the bytes are in a register or on the stack.
    let (writes, bytes) =
        unsafe { (&mut (*context).effects.writes, slice::from_raw_parts(bytes, count)) };
    writes.write(allocation, address, bytes);
    writes.is_full()
}
