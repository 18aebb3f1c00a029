//! The old contents of the memory that a block has written directly, kept until the block ends.

use std::ops::Range;
use std::ptr::copy_nonoverlapping;

use rustc_hash::FxHashSet;

use super::frame::Frame;
use crate::emulator::grid::writes::runs;
use crate::emulator::ir::{LANES, Mask};

const FIRST_ENTRIES: usize = 1 << 10;
/// Beyond this many entries, those that repeat an earlier one are dropped.
const MAX_UNSIFTED: usize = 1 << 16;
/// These take 160 MB. A block that writes more is left to the interpreter.
const MAX_ENTRIES: usize = 1 << 21;
/// The room for an entry is tested once for each store of a whole warp.
const SLACK: usize = 5 * LANES;
pub(super) const ENTRY_BYTES: usize = 64;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Undo {
    at: usize,
    lanes: Mask,
    lane_bytes: u32,
    old: [u8; ENTRY_BYTES],
}

impl Undo {
    /// The offsets of each run of neighbouring lanes.
    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let bytes = self.lane_bytes as usize;
        runs(self.lanes.into()).map(move |lanes| lanes.start * bytes..lanes.end * bytes)
    }
}

/// The entries are those of `room` up to the frame's `undo`, which machine code moves on.
#[derive(Default)]
pub(super) struct UndoLog {
    room: Vec<Undo>,
    sifted: FxHashSet<(usize, Mask, u32)>,
}

impl UndoLog {
    pub fn lend_to(&mut self, frame: &mut Frame) {
        self.resize(frame, 0, self.room.len().max(FIRST_ENTRIES));
    }

    #[inline(always)]
    pub fn clear(&mut self, frame: &mut Frame) {
        if !self.sifted.is_empty() {
            self.sifted.clear();
        }
        frame.undo = self.room.as_mut_ptr();
    }

    fn resize(&mut self, frame: &mut Frame, used: usize, room: usize) {
        self.room.resize(room, Undo { at: 0, lanes: 0, lane_bytes: 0, old: [0; ENTRY_BYTES] });
        let start = self.room.as_mut_ptr();
        (frame.undo, frame.undo_end) = (start.wrapping_add(used), start.wrapping_add(room - SLACK));
    }

    fn used(&self, frame: &Frame) -> usize {
        (frame.undo.addr() - self.room.as_ptr().addr()) / size_of::<Undo>()
    }

    /// Makes room for one more store of a warp. False if the log is as long as it may be.
    #[inline(always)]
    pub fn reserve(&mut self, frame: &mut Frame) -> bool {
        frame.undo < frame.undo_end || self.grow(frame)
    }

    #[cold]
    fn grow(&mut self, frame: &mut Frame) -> bool {
        let mut used = self.used(frame);
        if used >= MAX_UNSIFTED {
            for index in self.sifted.len()..used {
                let entry = self.room[index];
                if self.sifted.insert((entry.at, entry.lanes, entry.lane_bytes)) {
                    self.room[self.sifted.len() - 1] = entry;
                }
            }
            used = self.sifted.len();
        }
        let room = self.room.len().max((2 * used).next_power_of_two()).min(MAX_ENTRIES);
        self.resize(frame, used, room);
        used < MAX_ENTRIES / 4 * 3
    }

    /// Logs at most [`ENTRY_BYTES`] bytes, after [`UndoLog::reserve`].
    ///
    /// # Safety
    ///
    /// The bytes must be device memory that this thread may write.
    #[inline(always)]
    pub unsafe fn keep(frame: &mut Frame, at: usize, bytes: usize) {
        // SAFETY: `reserve` left room for an entry for each lane, and the caller vouches for `at`.
        unsafe {
            let entry = &mut *frame.undo;
            (entry.at, entry.lanes, entry.lane_bytes) = (at, 1, bytes as u32);
            copy_nonoverlapping(at as *const u8, entry.old[..bytes].as_mut_ptr(), bytes);
            frame.undo = frame.undo.add(1);
        }
    }

    /// The host's addresses of all that was written.
    pub fn written(&self, frame: &Frame) -> impl Iterator<Item = Range<usize>> {
        let entries = self.room[..self.used(frame)].iter();
        entries.flat_map(|entry| entry.runs().map(|run| entry.at + run.start..entry.at + run.end))
    }

    pub fn roll_back(&self, frame: &Frame) {
        for entry in self.room[..self.used(frame)].iter().rev() {
            for run in entry.runs() {
                let (old, at) = (&entry.old[run.clone()], (entry.at + run.start) as *mut u8);
                // SAFETY: this thread wrote these very bytes, in the block that is still running.
                unsafe { copy_nonoverlapping(old.as_ptr(), at, old.len()) };
            }
        }
    }
}
