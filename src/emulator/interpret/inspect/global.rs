//! Races in global memory. Workers log their accesses, and the logs are read when an epoch ends.
//!
//! Only allocations that the kernel writes are followed. Their memory is remembered in lines of 32
//! words, and a line whose words were always used by a warp's lanes in order takes one cell.

use rustc_hash::{FxHashMap, FxHashSet};

use super::races::{self, WordAccess, WordHistory};
use super::{Access, Observations};
use crate::emulator::ir::{AccessKind, LANES, LaneRow, Mask, lanes, row_of};
use crate::emulator::memory::Memory;
use crate::evidence::FaultKind;

const LINE_BYTES: u64 = 4 * LANES as u64;
/// A worker logs this many reads of any allocation, since the kernel may write to it later.
const MAX_BLIND_READS: usize = 512;
const MAX_LOGGED_ROWS: usize = 2048;
/// This many take about 150 MB. Further lines are no longer followed word by word.
const MAX_SPLIT_LINES: usize = 1 << 16;

enum Footprint {
    /// One word for each lane, filling the line at this address.
    WholeLine(u64),
    /// An index into the log's rows.
    Scattered { row: usize, lanes: Mask, bytes: u64 },
}

/// Each lane's address, and the hash of the value that it stored.
type Row = (LaneRow<u64>, LaneRow<u32>);

#[derive(Default)]
pub struct Log {
    entries: Vec<(WordAccess, usize, Footprint)>,
    rows: Vec<Row>,
    written: FxHashSet<usize>,
    reads: usize,
}

impl Log {
    pub fn is_full(&self) -> bool {
        self.rows.len() >= MAX_LOGGED_ROWS || self.entries.len() >= 8 * MAX_LOGGED_ROWS
    }

    pub(super) fn add(&mut self, visit: WordAccess, allocation: usize, access: &Access) {
        if visit.kind == AccessKind::Read {
            self.reads += 1;
            if self.reads > MAX_BLIND_READS && !self.written.contains(&allocation) {
                return;
            }
        } else {
            self.written.insert(allocation);
        }
        if access.is_dense && access.bytes == 4 && access.addresses[0].is_multiple_of(LINE_BYTES) {
            let mix = |values: &LaneRow<u32>| {
                values.iter().fold(0, |hash: u32, value| hash.rotate_left(5) ^ value) | 1
            };
            let visit = WordAccess { value: access.values.map_or(0, mix), bytes: 0xf, ..visit };
            self.entries.push((visit, allocation, Footprint::WholeLine(access.addresses[0])));
        } else {
            let Access { lanes, bytes, .. } = *access;
            let footprint = Footprint::Scattered { row: self.rows.len(), lanes, bytes };
            self.entries.push((visit, allocation, footprint));
            self.rows.push((*access.addresses, access.values.copied().unwrap_or_default()));
        }
    }
}

#[derive(Clone, Copy)]
enum ShadowLine {
    Unused,
    /// An index into the whole cells, or the split ones.
    Whole(u32),
    Split(u32),
}

#[derive(Default)]
pub struct GlobalShadow {
    lines: FxHashMap<usize, Vec<ShadowLine>>,
    whole: Vec<WordHistory>,
    split: Vec<LaneRow<WordHistory>>,
    has_race: bool,
}

impl GlobalShadow {
    /// Reads and empties the logs of one epoch, in the order given.
    pub fn absorb<'a>(
        &mut self,
        memory: &Memory,
        observations: impl Iterator<Item = &'a mut Observations>,
    ) {
        let mut observations: Vec<&mut Observations> = observations.collect();
        for &allocation in observations.iter().flat_map(|observations| &observations.log.written) {
            let range = &memory.allocation(allocation).range;
            let count = (range.end - range.start).div_ceil(LINE_BYTES) as usize;
            self.lines.entry(allocation).or_insert_with(|| vec![ShadowLine::Unused; count]);
        }
        for observations in &mut observations {
            let mut log = std::mem::take(&mut observations.log);
            for (visit, allocation, shape) in log.entries.drain(..) {
                if !self.has_race
                    && let Some(lines) = self.lines.get_mut(&allocation)
                {
                    let start = memory.allocation(allocation).range.start;
                    let (whole, split) = (&mut self.whole, &mut self.split);
                    let mut cells = AllocationShadow { lines, start, whole, split };
                    cells.enter(visit, &shape, &log.rows, observations);
                    self.has_race = observations.has(FaultKind::Race);
                }
            }
            log.rows.clear();
            log.written.extend(self.lines.keys());
            observations.log = log;
        }
    }
}

/// One allocation's part of the shadow.
struct AllocationShadow<'a> {
    lines: &'a mut [ShadowLine],
    start: u64,
    whole: &'a mut Vec<WordHistory>,
    split: &'a mut Vec<LaneRow<WordHistory>>,
}

impl AllocationShadow<'_> {
    fn enter(
        &mut self,
        visit: WordAccess,
        shape: &Footprint,
        rows: &[Row],
        observations: &mut Observations,
    ) {
        match *shape {
            Footprint::Scattered { row, lanes, bytes } => {
                self.enter_lanes(visit, &rows[row], lanes, bytes, observations)
            }
            Footprint::WholeLine(address) => {
                let line = &mut self.lines[((address - self.start) / LINE_BYTES) as usize];
                if let ShadowLine::Unused = line {
                    *line = ShadowLine::Whole(self.whole.len() as u32);
                    self.whole.push(WordHistory::default());
                }
                match *line {
                    ShadowLine::Whole(index) => {
                        let earlier = self.whole[index as usize].visit(visit);
                        earlier.into_iter().for_each(|earlier| {
                            observations.add(races::found(visit, earlier, address, 4))
                        });
                    }
                    _ => {
                        let row = (row_of(|lane| address + 4 * lane as u64), [0; LANES]);
                        self.enter_lanes(visit, &row, Mask::MAX, 4, observations)
                    }
                }
            }
        }
    }

    fn enter_lanes(
        &mut self,
        visit: WordAccess,
        (addresses, values): &Row,
        mask: Mask,
        bytes: u64,
        observations: &mut Observations,
    ) {
        for lane in lanes(mask) {
            for (word, visit) in
                visit.by_lane(lane, values[lane]).words(addresses[lane] - self.start, bytes)
            {
                if let Some(earlier) = self.cell(word as usize).and_then(|cell| cell.visit(visit)) {
                    observations.add(races::found(visit, earlier, addresses[lane], bytes));
                }
            }
        }
    }

    #[inline(always)]
    fn cell(&mut self, word: usize) -> Option<&mut WordHistory> {
        let line = &mut self.lines[word / LANES];
        let whole = match *line {
            ShadowLine::Split(index) => return Some(&mut self.split[index as usize][word % LANES]),
            _ if self.split.len() == MAX_SPLIT_LINES => return None,
            ShadowLine::Whole(index) => self.whole[index as usize],
            ShadowLine::Unused => WordHistory::default(),
        };
        *line = ShadowLine::Split(self.split.len() as u32);
        self.split.push(std::array::from_fn(|lane| whole.of_lane(lane)));
        self.split.last_mut().map(|cells| &mut cells[word % LANES])
    }
}
