//! `cp.async`. A copy reads its source at once, and writes shared memory only when the thread waits
//! for it, so a missing wait shows every time.

use super::WarpContext;
use crate::cuda::ptx::RegisterClass;
use crate::emulator::ir::{CopyStart, LANES, LaneRow, Mask, Slot, lanes, mask_of, row_of};

/// A card also limits how many copies can be pending.
const MAX_PENDING_COPIES: usize = 256;

#[derive(Clone)]
struct PendingCopy {
    site: usize,
    bytes: usize,
    lanes: Mask,
    addresses: LaneRow<u64>,
    values: LaneRow<[u8; 16]>,
    /// How many groups of copies each lane had committed before this copy.
    groups: LaneRow<u64>,
}

#[derive(Clone, Default)]
pub struct PendingCopies {
    copies: Vec<PendingCopy>,
    groups: LaneRow<u64>,
}

impl PendingCopies {
    pub fn commit(&mut self, mask: Mask) {
        lanes(mask).for_each(|lane| self.groups[lane] += 1);
    }
}

impl WarpContext<'_> {
    pub fn start_copy(&mut self, start: CopyStart, [to, from, limit]: [Slot; 3], mask: Mask) {
        let (registers, bytes) = (&self.warp.registers, start.bytes as usize);
        let addresses = start.to.addresses(registers, to);
        let sources = start.from.addresses(registers, from);
        // The operand is a size, or a predicate that says to read nothing. Whatever is not read
        // becomes zero.
        let limits = registers.get_row(limit).map(|value| match limit.class {
            RegisterClass::Predicate => (1 - value) * start.bytes,
            _ => value.min(start.bytes),
        });
        let whole = mask & mask_of(|lane| limits[lane] == start.bytes);
        let mut values = self.load_bytes(bytes, &sources, whole);
        let longest_part = lanes(mask & !whole).map(|lane| limits[lane]).max();
        for offset in 0..longest_part.unwrap_or(0) {
            let readers = mask & !whole & mask_of(|lane| offset < limits[lane]);
            let read = self.load::<1>(&row_of(|lane| sources[lane].wrapping_add(offset)), readers);
            lanes(readers).for_each(|lane| values[lane][offset as usize] = read[lane][0]);
        }
        let PendingCopies { copies, groups } = &mut self.warp.carried.copies;
        let (site, groups) = (start.store_site, *groups);
        copies.push(PendingCopy { site, bytes, lanes: mask, addresses, values, groups });
        if copies.len() > MAX_PENDING_COPIES {
            let oldest = copies.remove(0);
            self.land(&oldest, oldest.lanes);
        }
    }

    pub fn finish_copies(&mut self, groups_left: Option<u64>, mask: Mask) {
        let mut copies = std::mem::take(&mut self.warp.carried.copies.copies);
        let made: [u64; LANES] = self.warp.carried.copies.groups;
        copies.retain_mut(|copy| {
            let is_due =
                |lane: usize| groups_left.is_none_or(|left| made[lane] - copy.groups[lane] > left);
            let due = copy.lanes & mask & mask_of(is_due);
            self.land(copy, due);
            copy.lanes &= !due;
            copy.lanes != 0
        });
        self.warp.carried.copies.copies = copies;
    }

    fn land(&mut self, copy: &PendingCopy, mask: Mask) {
        self.site = copy.site;
        self.store_bytes(copy.bytes, &copy.addresses, &copy.values, mask);
    }
}
