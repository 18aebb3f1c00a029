//! Runs a kernel's machine code, one thread block at a time.
//!
//! A block is a transaction. If its code meets something that it cannot do, all its writes are
//! undone, and the worker decides who runs it again.

mod access;
mod frame;
mod handover;
mod loans;
mod reach;
mod serve;
mod start;
mod undo;

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Mutex;

use anyhow::Result;
use rustix::fs::{MemfdFlags, memfd_create};

use self::frame::{Frame, Function, Padded, SavedWarps, Window};
pub use self::loans::Loans;
use self::reach::Reach;
use self::undo::UndoLog;
use super::budget::{Effort, Ticks};
use super::compile::program::{Entry, GAVE_UP, Program};
use super::grid::claims::{Claims, Footprint};
use super::interpret::block::Block;
use super::interpret::{Carried, Effects, GridLaunch, Warp};
use super::ir::KernelCode;
use super::memory::{AllocationSet, Memory};
use crate::evidence::Activity;

/// Machine code counts effort in parts, of which this many make a unit.
const PARTS_OF_EFFORT: u64 = 8;
const BLOCK_COST: Effort = Effort(40);

pub struct NativeCode {
    function: Function,
    program: Program,
    /// For each basic block, whether a warp can start there: in an ordinary launch, and in a
    /// cooperative one.
    is_entry: [Vec<bool>; 2],
    spare: Mutex<Vec<Storage>>,
}

impl NativeCode {
    pub fn load(kernel: &KernelCode, program: Program, library: &[u8]) -> Result<NativeCode> {
        // The file stays open, or the loader would mistake the next one of this name for it.
        let file = Box::leak(Box::new(File::from(memfd_create("kernel", MemfdFlags::CLOEXEC)?)));
        file.write_all(library)?;
        // SAFETY: the library was compiled from our translation, which has no initialiser. It is
        // never unloaded, so its functions stay valid.
        let library =
            unsafe { libloading::Library::new(format!("/proc/self/fd/{}", file.as_raw_fd())) };
        let library = Box::leak(Box::new(library?));
        // SAFETY: the translation gives the function this signature.
        let function = *unsafe { library.get::<Function>("run") }?;
        let mut is_entry = [(); 2].map(|_| vec![false; kernel.blocks.len()]);
        for entry in &program.entries {
            is_entry.iter_mut().for_each(|blocks| blocks[entry.block] = true);
        }
        let waits = program.entries.iter().filter(|entry| entry.waits);
        waits.for_each(|entry| is_entry[1][entry.block] = false);
        Ok(NativeCode { function, program, is_entry, spare: Mutex::default() })
    }

    pub fn entries(&self, launch: &GridLaunch) -> &[bool] {
        &self.is_entry[usize::from(launch.is_cooperative())]
    }
}

/// How a worker may write global memory during an epoch.
#[derive(Clone, Copy)]
pub enum Writing<'a> {
    /// Every write is held back, as the interpreter's are.
    Buffered,
    /// The worker with this number writes directly where it has a claim.
    Claimed(&'a Claims, &'a Loans, usize),
    /// No other worker is running.
    Alone,
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// A warp that runs for longer than this is [`Refusal::Overdue`].
    pub patience: Ticks,
    /// A warp that runs for longer than this has timed out.
    pub time: Ticks,
    pub effort: Effort,
}

/// Why a block was undone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// It does something that only the interpreter can.
    Unusual,
    /// It uses memory that another worker has claimed.
    Strayed,
    /// It only reads at this address there, which a loan would allow.
    Borrows(u64),
    /// It writes more than can be held back.
    Crowded,
    /// It may be endless.
    Overdue,
    /// It reads an allocation whose writes were not being logged. They are now.
    Unlogged,
}

#[derive(Clone, Copy, Default)]
pub struct Finished<'a> {
    /// If the block is about to wait for others, the interpreter must go on with it from here.
    pub pause: Option<&'a Entry>,
    pub ticks: Ticks,
    pub longest_warp: Ticks,
}

/// What a worker's machine code has done to memory, beside what is in its buffers.
#[derive(Default)]
pub struct DirectWrites {
    pub allocations: AllocationSet,
    /// The bytes that were written for the first time, if that is being tracked.
    pub fresh: Vec<Range<u64>>,
    /// Where its stores were held back, or might have been, and what that cost.
    pub footprints: Vec<Footprint>,
    pub buffering: Effort,
}

/// The grid, the block, the dynamic shared memory and the grid's barrier, and whether warps are reversed.
type LaunchShape = ([u32; 3], [u32; 3], [u64; 2], bool);

/// What is used again from one epoch to the next. Nothing in it outlives a block's run.
#[derive(Default)]
struct Storage {
    /// The launch's shape, for which the special registers in `warps` are set.
    shape: Option<LaunchShape>,
    warps: SavedWarps,
    shared: Padded,
    parameters: Padded,
    /// These three have a place for each request.
    windows: Vec<Window>,
    reaches: Vec<Reach>,
    staged: Vec<Padded>,
    log: UndoLog,
    /// The warp in which the interpreter runs single steps.
    warp: Box<Warp>,
    /// What each warp keeps from one such step to the next, if any has.
    carried: Vec<Carried>,
}

/// One worker's use of machine code, during one epoch.
#[repr(C)]
pub struct Runner<'a> {
    /// This is first, so that a request's frame leads to its runner.
    frame: Frame,
    code: &'a NativeCode,
    launch: &'a GridLaunch<'a>,
    memory: &'a Memory,
    writing: Writing<'a>,
    limits: Limits,
    storage: Storage,
    /// A store needs no log unless its allocation is read too, since running it again is harmless.
    read: AllocationSet,
    unlogged: AllocationSet,
    /// Some logged store may be the first to its bytes.
    writes_fresh: bool,
    /// These are for the block in progress.
    effects: *mut Effects,
    index: u64,
    refusal: Refusal,
}

impl<'a> Runner<'a> {
    pub fn new(
        code: &'a NativeCode,
        launch: &'a GridLaunch,
        memory: &'a Memory,
        writing: Writing<'a>,
        limits: Limits,
    ) -> Runner<'a> {
        let storage = code.spare.lock().expect("workers do not panic").pop().unwrap_or_default();
        let (frame, read, unlogged, writes_fresh, effects, index) = Default::default();
        let refusal = Refusal::Unusual;
        let mut runner = Runner {
            frame,
            code,
            launch,
            memory,
            writing,
            limits,
            storage,
            read,
            unlogged,
            writes_fresh,
            effects,
            index,
            refusal,
        };
        runner.prepare();
        runner
    }

    /// Runs the block with this index to its end or to a pause, from where the interpreter left it if it had
    /// begun. A kernel that fails has ended too.
    pub fn run(
        &mut self,
        index: u64,
        begun: Option<&Block>,
        effects: &mut Effects,
    ) -> Result<Finished<'a>, Refusal> {
        loop {
            let (region, first, next) = self.start(index, begun).ok_or(Refusal::Unusual)?;
            effects.observations.note_gap();
            effects.writes.begin();
            effects.updates.begin();
            let printed = effects.printed.bytes();
            (self.effects, self.refusal) = (&raw mut *effects, Refusal::Unusual);
            // SAFETY: the function was made from this kernel, and `start` has set the frame up for
            // it. It uses only the storage, and memory that `serve` has checked. Nothing else uses
            // this runner or the effects until it returns.
            let end = unsafe {
                (self.code.function)(std::ptr::from_mut(self).cast(), region, first, next)
            };
            let mut finished = self.count_work(effects);
            let has_ended = end != GAVE_UP || effects.stop.is_some();
            effects.writes.end(has_ended);
            effects.updates.end(has_ended);
            if has_ended {
                effects.activity |= Activity::from_bits_truncate(self.frame.activity as u8);
                if self.writes_fresh {
                    self.note_fresh_writes(&mut effects.direct.fresh);
                }
                if end < GAVE_UP {
                    finished.pause =
                        self.code.program.entries.iter().find(|entry| entry.node == end);
                }
                return Ok(finished);
            }
            effects.printed.truncate(printed);
            self.storage.log.roll_back(&self.frame);
            if self.refusal != Refusal::Unlogged {
                return Err(self.refusal);
            }
        }
    }

    fn count_work(&mut self, effects: &mut Effects) -> Finished<'a> {
        let (mut finished, mut parts) = (Finished::default(), 0);
        for warp in self.storage.warps.headers() {
            finished.ticks += warp.ticks();
            finished.longest_warp.0 = finished.longest_warp.0.max(warp.ticks().0);
            parts += warp.parts_of_effort();
        }
        effects.cost += BLOCK_COST + self.storage.log.cost() + Effort(parts / PARTS_OF_EFFORT);
        finished
    }

    fn note_fresh_writes(&self, fresh: &mut Vec<Range<u64>>) {
        for written in self.storage.log.written(&self.frame) {
            let start = (written.start as u64).wrapping_sub(self.memory.to_host());
            let range = start..start + written.len() as u64;
            let unfinished =
                self.memory.at(start).filter(|allocation| !allocation.is_initialized());
            match fresh.last_mut() {
                _ if unfinished
                    .is_none_or(|found| found.longest_unwritten(range.clone()).is_none()) => {}
                Some(last) if last.end == start => last.end = range.end,
                _ => fresh.push(range),
            }
        }
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.code
            .spare
            .lock()
            .expect("workers do not panic")
            .push(std::mem::take(&mut self.storage));
    }
}
