//! How many 32-byte sectors a warp's access moves, and how many of those a better index would spare.
//!
//! Lanes whose addresses follow one another form a run. A run wastes bytes only at its ends, because
//! it is misaligned or meets the edge of the array. No change of the index helps with that, so all
//! of its sectors count as needed. What remains is the waste of striding.

use crate::cuda::model::SECTOR_BYTES;
use crate::emulator::interpret::inspect::Access;
use crate::emulator::ir::{LANES, LaneRow, Mask, lanes};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SectorCount {
    pub needed: u64,
    pub touched: u64,
    /// The distance between two neighbouring lanes of the first access that wasted sectors.
    pub stride_bytes: Option<u64>,
}

impl SectorCount {
    pub fn add(&mut self, other: SectorCount) {
        self.needed += other.needed;
        self.touched += other.touched;
        self.stride_bytes = self.stride_bytes.or(other.stride_bytes);
    }
}

/// The sectors that an access touches, in order and each once. They are kept in `room`.
pub(super) fn touched<'a>(access: &Access, room: &'a mut LaneRow<u64>) -> &'a [u64] {
    // Neighbours mostly share a sector, which leaves few to sort.
    let (mut count, mut last) = (0, u64::MAX);
    for sector in lanes(access.lanes).map(|lane| access.addresses[lane] / SECTOR_BYTES) {
        room[count % LANES] = sector;
        count += usize::from(std::mem::replace(&mut last, sector) != sector);
    }
    room[..count].sort_unstable();
    let mut distinct = count.min(1);
    for index in 1..count {
        room[distinct] = room[index];
        distinct += usize::from(room[distinct - 1] != room[index]);
    }
    &room[..distinct]
}

fn sectors_between(one: u64, other: u64) -> u64 {
    (one / SECTOR_BYTES).abs_diff(other / SECTOR_BYTES) + 1
}

/// `first_thread` is the number in its block of the warp's lane 0.
pub(super) fn count(
    access: &Access,
    touched: u64,
    first_thread: usize,
    block_width: usize,
) -> SectorCount {
    let Access { addresses, bytes, .. } = *access;
    let count = access.lanes.count_ones() as usize;
    if access.is_dense || touched <= (count as u64 * bytes).div_ceil(SECTOR_BYTES) {
        return SectorCount { needed: touched, touched, stride_bytes: None };
    }
    let mut active = [0; LANES];
    active.iter_mut().zip(lanes(access.lanes)).for_each(|(at, lane)| *at = lane);
    let active = &active[..count];

    let distance = |one: usize, next: usize| addresses[one].abs_diff(addresses[next]);
    // An idle lane between two others leaves a hole, and not a stride.
    let follows = |&one: &usize, &next: &usize| distance(one, next) <= (next - one) as u64 * bytes;
    // A block whose rows are shorter than a sector wastes the rest of each sector, and a better
    // shape would not.
    let has_long_rows = block_width as u64 * bytes >= SECTOR_BYTES;
    let later_rows = (block_width - first_thread % block_width..LANES).step_by(block_width);
    let row_starts: Mask = later_rows.filter(|_| has_long_rows).map(|lane| 1 << lane).sum();
    let share_a_row =
        |&one: &usize, &next: &usize| row_starts >> one >> 1 & ((1 << (next - one)) - 1) == 0;
    let (mut needed, mut scattered_bytes, mut stride_bytes) = (0, 0, None);
    for in_row in active.chunk_by(share_a_row) {
        for run in in_row.chunk_by(follows) {
            let (first, last) = (run[0], run[run.len() - 1]);
            if run.len() == in_row.len() || (last - first + 1) as u64 * bytes >= SECTOR_BYTES {
                needed += sectors_between(addresses[first], addresses[last]);
            } else {
                scattered_bytes += run.len() as u64 * bytes;
                let next = in_row.iter().find(|&&lane| lane > last);
                stride_bytes = stride_bytes.or(next.map(|&next| distance(last, next)));
            }
        }
    }
    let needed = touched.min(needed + scattered_bytes.div_ceil(SECTOR_BYTES));
    SectorCount { needed, touched, stride_bytes: stride_bytes.filter(|_| needed < touched) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emulator::ir::{mask_of, row_of};

    /// Of a warp in which the thread at (x, y) reads the float at this index, if it has one.
    fn needed_and_touched(width: u64, index: impl Fn(u64, u64) -> Option<u64>) -> (u64, u64) {
        let index = |lane: usize| index(lane as u64 % width, lane as u64 / width);
        let access = Access {
            addresses: &row_of(|lane| 4 * index(lane).unwrap_or(0)),
            lanes: mask_of(|lane| index(lane).is_some()),
            bytes: 4,
            is_dense: false,
            values: None,
        };
        let count =
            count(&access, touched(&access, &mut [0; LANES]).len() as u64, 0, width as usize);
        (count.needed, count.touched)
    }

    #[test]
    fn misalignment_edges_and_holes_waste_nothing_that_an_index_could_spare() {
        assert_eq!(needed_and_touched(16, |x, y| Some((y + 1) * 257 + x)), (6, 6));
        assert_eq!(needed_and_touched(16, |x, y| (x < 1).then_some(y * 257 + x)), (2, 2));
        assert_eq!(needed_and_touched(8, |x, y| (x < 3).then_some(y * 63 + x)), (6, 6));
        assert_eq!(needed_and_touched(32, |x, _| (x % 3 == 0).then_some(x)), (4, 4));
        assert_eq!(needed_and_touched(32, |x, _| Some(40 - x)), (5, 5));
        assert_eq!(needed_and_touched(8, |_, y| Some(y * 100)), (4, 4));
    }

    #[test]
    fn strides_and_narrow_blocks_do() {
        assert_eq!(needed_and_touched(32, |x, _| Some(2 * x)), (4, 8));
        assert_eq!(needed_and_touched(16, |x, y| Some(x * 256 + y)), (4, 16));
        assert_eq!(needed_and_touched(1, |_, y| Some(y * 256)), (4, 32));
        assert_eq!(needed_and_touched(4, |x, y| Some(y * 256 + x)), (4, 8));
    }
}
