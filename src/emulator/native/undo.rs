//! The old contents of the memory that a block has written directly, kept until the block ends.

use std::ops::Range;
use std::ptr::copy_nonoverlapping;

use memmap2::MmapMut;
use rustc_hash::FxHashMap;

use super::frame::Frame;
use crate::emulator::budget::Effort;
use crate::emulator::grid::writes::{BufferedLine, pieces, runs};
use crate::emulator::ir::{LANES, Mask};

/// Few blocks fill a log of this many entries.
const ENTRIES: usize = 1 << 16;
/// The room for an entry is tested once for each store of a whole warp.
const SLACK: usize = 5 * LANES;
pub(super) const ENTRY_BYTES: usize = 64;
/// Folding costs this much for each run of bytes that the lines did not have yet.
const FOLD_COST: Effort = Effort(8);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Undo {
    at: usize,
    lanes: Mask,
    lane_bytes: u32,
    old: [u8; ENTRY_BYTES],
}

impl Undo {
    /// The address and the old bytes of each run of neighbouring lanes.
    #[inline(always)]
    fn runs(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let bytes = self.lane_bytes as usize;
        runs(self.lanes.into()).map(move |lanes| {
            (self.at + lanes.start * bytes, &self.old[lanes.start * bytes..lanes.end * bytes])
        })
    }
}

/// The bytes that were in memory before the block first wrote them, line by line.
#[derive(Default)]
struct Folded {
    lines: Vec<(u64, BufferedLine)>,
    indexes: FxHashMap<u64, usize>,
    cost: Effort,
}

impl Folded {
    #[inline(always)]
    fn add(&mut self, at: usize, old: &[u8]) {
        for (address, in_line, in_run) in pieces(at as u64, old.len()) {
            let index = self.indexes.get(&address).copied();
            let index = index.unwrap_or_else(|| self.add_line(address));
            if self.lines[index].1.fill_gaps(in_line, &old[in_run]) {
                self.cost += FOLD_COST;
            }
        }
    }

    fn add_line(&mut self, address: u64) -> usize {
        self.indexes.insert(address, self.lines.len());
        self.lines.push((address, BufferedLine::EMPTY));
        self.lines.len() - 1
    }

    fn runs(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.lines.iter().flat_map(|(address, line)| {
            line.runs().map(|(offset, old)| (*address as usize + offset, old))
        })
    }
}

/// The entries are those of `room` up to the frame's `undo`, which machine code moves on. When it
/// is full they are folded, so that the log grows only with the memory that was written.
#[derive(Default)]
pub(super) struct UndoLog {
    /// It is mapped, so that pages which are never used take no memory.
    room: Option<MmapMut>,
    folded: Folded,
}

impl UndoLog {
    /// Gives the frame an empty log.
    #[inline(always)]
    pub fn clear(&mut self, frame: &mut Frame) {
        let Folded { lines, indexes, cost } = &mut self.folded;
        if !lines.is_empty() {
            lines.clear();
            indexes.clear();
            *cost = Effort(0);
        }
        let map = || MmapMut::map_anon(ENTRIES * size_of::<Undo>()).expect("memory for a log");
        frame.undo = self.room.get_or_insert_with(map).as_mut_ptr().cast();
        frame.undo_end = frame.undo.wrapping_add(ENTRIES - SLACK);
    }

    /// What folding has cost in this block.
    pub fn cost(&self) -> Effort {
        self.folded.cost
    }

    /// Makes room for one more store of a warp.
    #[inline(always)]
    pub fn reserve(&mut self, frame: &mut Frame) {
        if frame.undo >= frame.undo_end {
            self.fold(frame);
        }
    }

    #[inline(never)]
    fn fold(&mut self, frame: &mut Frame) {
        let (entries, folded) = (entries(&self.room, frame), &mut self.folded);
        for entry in entries {
            // A scattered store has an entry for each lane. With a fixed size, each is much quicker.
            match (entry.lanes, entry.lane_bytes) {
                (1, 4) => folded.add(entry.at, &entry.old[..4]),
                (1, 8) => folded.add(entry.at, &entry.old[..8]),
                _ => entry.runs().for_each(|(at, old)| folded.add(at, old)),
            }
        }
        frame.undo = frame.undo.wrapping_sub(entries.len());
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
        let entries = entries(&self.room, frame).iter().flat_map(Undo::runs);
        self.folded.runs().chain(entries).map(|(at, old)| at..at + old.len())
    }

    pub fn roll_back(&self, frame: &Frame) {
        let newest_first = entries(&self.room, frame).iter().rev().flat_map(Undo::runs);
        for (at, old) in newest_first.chain(self.folded.runs()) {
            // SAFETY: this thread wrote these very bytes, in the block that is still running.
            unsafe { copy_nonoverlapping(old.as_ptr(), at as *mut u8, old.len()) };
        }
    }
}

fn entries<'a>(room: &'a Option<MmapMut>, frame: &Frame) -> &'a [Undo] {
    let Some(room) = room else { return &[] };
    let used = (frame.undo.addr() - room.as_ptr().addr()) / size_of::<Undo>();
    // SAFETY: the frame's `undo` is in the room, which starts a page. Any bytes make an entry.
    unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), used) }
}
