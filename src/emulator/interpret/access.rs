//! Loads, stores and atomics for a whole warp.
//!
//! Every address is generic by the time it gets here: shared, local and parameter memory each have
//! a window. Lanes are grouped by the region (allocation or variable) that they use, and nearly
//! always there is only one.

use std::array::from_fn;
use std::ops::Range;

use super::inspect::Access;
use super::{Effects, Stop, WarpContext};
use crate::cuda::ptx::StateSpace;
use crate::emulator::grid::updates::Atomic;
use crate::emulator::ir::{ALL_LANES, AccessKind, LANES, LaneRow, Mask, lanes, mask_of, row_of};
use crate::evidence::{FaultKind, Status};

pub const WINDOW_BYTES: u64 = 1 << 32;
pub const SHARED_WINDOW: u64 = 0x3000_0000_0000;
pub const LOCAL_WINDOW: u64 = SHARED_WINDOW + WINDOW_BYTES;
pub const PARAM_WINDOW: u64 = LOCAL_WINDOW + WINDOW_BYTES;

/// The generic address at which a state space starts.
pub fn window(space: StateSpace) -> u64 {
    match space {
        StateSpace::Global | StateSpace::Const => 0,
        StateSpace::Shared => SHARED_WINDOW,
        StateSpace::Local => LOCAL_WINDOW,
        StateSpace::Param => PARAM_WINDOW,
    }
}

/// This many 4-byte lanes fill one of the processor's vector registers.
const GROUP: usize = 8;

/// A GPU rounds a block's shared memory up to this, and does not notice accesses to the rest.
const SHARED_UNIT: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MemoryKind {
    /// The allocation's id.
    Global(usize),
    Shared,
    Local,
    Param,
}

/// Memory that can be used, and the lanes of an access that fall inside it.
struct Region {
    place: MemoryKind,
    range: Range<u64>,
    lanes: Mask,
}

impl WarpContext<'_> {
    /// Lanes that may not read their address get the launch's filler, which is usually zeros.
    #[inline(always)]
    pub fn load<const N: usize>(
        &mut self,
        addresses: &LaneRow<u64>,
        mask: Mask,
    ) -> LaneRow<[u8; N]> {
        let mut values = [[0; N]; LANES];
        let (mut rest, mut strays) = (mask, mask);
        while let Some(region) = self.next_region::<N>(addresses, &mut rest, false) {
            strays &= !region.lanes;
            self.inspect_region::<N>(&region, addresses, None);
            match region.place {
                MemoryKind::Global(id) => {
                    let is_dense = region.lanes == ALL_LANES && are_consecutive::<N>(addresses);
                    if is_dense {
                        values.as_flattened_mut().copy_from_slice(
                            self.memory.bytes(addresses[0]..addresses[0] + (N * LANES) as u64),
                        );
                    } else {
                        let (start, bytes) =
                            (region.range.start, self.memory.bytes(region.range.clone()));
                        gather(bytes, start, addresses, region.lanes, &mut values);
                    }
                    match self.effects.has_written(id) {
                        true if is_dense => {
                            self.overlay(id, addresses[0], values.as_flattened_mut())
                        }
                        true => lanes(region.lanes)
                            .for_each(|lane| self.overlay(id, addresses[lane], &mut values[lane])),
                        false => {}
                    }
                }
                MemoryKind::Shared => {
                    gather(self.shared, SHARED_WINDOW, addresses, region.lanes, &mut values)
                }
                MemoryKind::Param => {
                    let parameters = self.launch.parameters;
                    gather(parameters, PARAM_WINDOW, addresses, region.lanes, &mut values)
                }
                MemoryKind::Local => {
                    for lane in lanes(region.lanes) {
                        values[lane] =
                            self.local_cell(lane, addresses[lane]).map_or([0; N], |cell| *cell);
                    }
                }
            }
            if self.launch.reordering.reads_stale {
                self.make_stale(region.place, (addresses, region.lanes), &mut values);
            }
        }
        for lane in lanes(strays) {
            self.launch.out_of_bounds.write(addresses[lane] % WINDOW_BYTES, &mut values[lane]);
        }
        values
    }

    /// [`WarpContext::load`] for a size, a power of two up to 16, that is known only at run time.
    pub fn load_bytes(&mut self, bytes: usize, at: &LaneRow<u64>, mask: Mask) -> LaneRow<[u8; 16]> {
        fn widened<const N: usize>(values: LaneRow<[u8; N]>) -> LaneRow<[u8; 16]> {
            values.map(|value| from_fn(|index| value.get(index).copied().unwrap_or(0)))
        }
        match bytes {
            1 => widened(self.load::<1>(at, mask)),
            2 => widened(self.load::<2>(at, mask)),
            4 => widened(self.load::<4>(at, mask)),
            8 => widened(self.load::<8>(at, mask)),
            _ => self.load::<16>(at, mask),
        }
    }

    pub fn store_bytes(
        &mut self,
        bytes: usize,
        at: &LaneRow<u64>,
        values: &LaneRow<[u8; 16]>,
        mask: Mask,
    ) {
        match bytes {
            1 => self.store::<1>(at, &values.map(|value| cell(&value, 0)), mask),
            2 => self.store::<2>(at, &values.map(|value| cell(&value, 0)), mask),
            4 => self.store::<4>(at, &values.map(|value| cell(&value, 0)), mask),
            8 => self.store::<8>(at, &values.map(|value| cell(&value, 0)), mask),
            _ => self.store(at, values, mask),
        }
    }

    /// A whole warp's load of 4-byte words from one shared variable, which is most of what tiled
    /// kernels do. `None` for anything unusual, which [`WarpContext::load`] then handles.
    #[inline(always)]
    pub fn load_shared_words(&mut self, offsets: &LaneRow<u32>) -> Option<LaneRow<u32>> {
        let kernel = self.launch.kernel;
        let may_be_flag = kernel.has_fence && kernel.sites[self.site].is_volatile;
        if self.is_counted || may_be_flag || self.launch.reordering.reads_stale {
            return None;
        }
        let variable = &self.launch.shared.variable_at(offsets[0].into()).range;
        let (words, _) =
            self.shared[variable.start as usize..variable.end as usize].as_chunks::<4>();
        // A misaligned offset rotates into an enormous index.
        let index =
            |offset: u32| offset.wrapping_sub(variable.start as u32).rotate_right(2) as usize;
        let mut values = [[0; 4]; LANES];
        // Neighbouring lanes mostly read one word, or a run of them. Either is one vector load.
        for (values, offsets) in
            values.as_chunks_mut::<GROUP>().0.iter_mut().zip(offsets.as_chunks::<GROUP>().0)
        {
            let stepping_by = |step: u32| -> [u32; GROUP] {
                from_fn(|lane| offsets[0].wrapping_add(lane as u32 * step))
            };
            if *offsets == stepping_by(0) {
                *values = [*words.get(index(offsets[0]))?; GROUP];
            } else if *offsets == stepping_by(4) {
                *values = *words.get(index(offsets[0])..)?.first_chunk()?;
            } else {
                for (value, &offset) in values.iter_mut().zip(offsets) {
                    *value = *words.get(index(offset))?;
                }
            }
        }
        self.inspect_shared_words(offsets);
        Some(row_of(|lane| u32::from_le_bytes(values[lane])))
    }

    /// Lays this worker's own writes and atomics over bytes that were read from memory.
    #[inline(always)]
    fn overlay(&mut self, allocation: usize, address: u64, bytes: &mut [u8]) {
        let Effects { writes, updates, .. } = self.effects;
        writes.overlay(address, bytes);
        if updates.allocations.may_hold(allocation) {
            updates.view(self.memory, writes).overlay(address, bytes);
        }
    }

    /// Where lanes write the same address, the highest wins.
    #[inline(always)]
    pub fn store<const N: usize>(
        &mut self,
        addresses: &LaneRow<u64>,
        values: &LaneRow<[u8; N]>,
        mask: Mask,
    ) {
        let mut rest = mask;
        while let Some(region) = self.next_region::<N>(addresses, &mut rest, true) {
            self.inspect_region::<N>(&region, addresses, Some(values));
            match region.place {
                MemoryKind::Global(id)
                    if region.lanes == ALL_LANES
                        && are_consecutive::<N>(addresses)
                        && !self.effects.updates.allocations.may_hold(id) =>
                {
                    self.effects.writes.write(id, addresses[0], values.as_flattened());
                }
                MemoryKind::Shared
                    if region.lanes == ALL_LANES && are_consecutive::<N>(addresses) =>
                {
                    let start = (addresses[0] - SHARED_WINDOW) as usize;
                    self.shared[start..start + N * LANES].copy_from_slice(values.as_flattened());
                }
                place => {
                    for lane in lanes(region.lanes) {
                        self.put(place, lane, addresses[lane], values[lane]);
                    }
                }
            }
        }
    }

    /// Replaces each lane's value with `update(lane, old)`, lowest lane first. Returns the old
    /// values. `operands` has each lane's first operand, which is needed if the atomic is deferred.
    #[inline(always)]
    pub fn exchange<const N: usize>(
        &mut self,
        addresses: &LaneRow<u64>,
        mask: Mask,
        (atomic, operands): (Atomic, &LaneRow<u64>),
        update: impl Fn(usize, u64) -> u64,
    ) -> LaneRow<u64> {
        let mut olds = [0; LANES];
        let mut exchange = |lane: usize, value: [u8; N]| -> [u8; N] {
            let mut old = [0; 8];
            old[..N].copy_from_slice(&value);
            olds[lane] = u64::from_le_bytes(old);
            *update(lane, olds[lane]).to_le_bytes().first_chunk().expect("8 bytes at most")
        };
        let mut rest = mask;
        while let Some(region) = self.next_region::<N>(addresses, &mut rest, true) {
            self.inspect_region::<N>(&region, addresses, None);
            match region.place {
                MemoryKind::Global(id) if !self.launch.kernel.communicates => {
                    for lane in lanes(region.lanes) {
                        self.effects.updates.add(id, addresses[lane], atomic, operands[lane]);
                    }
                }
                MemoryKind::Shared => {
                    let (cells, _) = self.shared.as_chunks_mut::<N>();
                    for lane in lanes(region.lanes) {
                        let cell = &mut cells[(addresses[lane] - SHARED_WINDOW) as usize / N];
                        *cell = exchange(lane, *cell);
                    }
                }
                place => {
                    for lane in lanes(region.lanes) {
                        let new = exchange(lane, self.fetch(place, lane, addresses[lane]));
                        self.put(place, lane, addresses[lane], new);
                    }
                }
            }
        }
        olds
    }

    #[inline(always)]
    fn inspect_region<const N: usize>(
        &mut self,
        region: &Region,
        addresses: &LaneRow<u64>,
        stored: Option<&LaneRow<[u8; N]>>,
    ) {
        if self.shadow.is_some() || self.is_counted {
            // The hash is never 0, which stands for a value that is not known.
            let step = |hash: u32, &byte: &u8| hash.wrapping_mul(257).wrapping_add(byte.into());
            let mix = |value: &[u8; N]| value.iter().fold(0, step) << 1 | 1;
            let values = stored.map(|stored| row_of(|lane| mix(&stored[lane])));
            let is_dense = region.lanes == ALL_LANES && are_consecutive::<N>(addresses);
            let (lanes, bytes, values) = (region.lanes, N as u64, values.as_ref());
            let access = Access { addresses, lanes, bytes, is_dense, values };
            let is_write = || self.launch.kernel.sites[self.site].kind != AccessKind::Read;
            if self.launch.reordering.reads_stale && is_write() {
                self.keep_old_values::<N>(region.place, addresses, lanes);
            }
            self.inspect(region.place, &access);
            if self.is_counted {
                self.count_access(region.place, &access);
            }
        }
    }

    /// One lane's read of any address, for the built-in functions. `None` if it is not mapped.
    pub fn peek<const N: usize>(&mut self, lane: usize, address: u64) -> Option<[u8; N]> {
        let (place, range) = self.locate(address)?;
        (range.contains(&address) && range.end - address >= N as u64)
            .then(|| self.fetch(place, lane, address))
    }

    #[inline(always)]
    fn fetch<const N: usize>(&mut self, place: MemoryKind, lane: usize, address: u64) -> [u8; N] {
        match place {
            MemoryKind::Global(id) => {
                let mut value = cell(self.memory.bytes(address..address + N as u64), 0);
                self.overlay(id, address, &mut value);
                value
            }
            MemoryKind::Shared => cell(self.shared, address - SHARED_WINDOW),
            MemoryKind::Param => cell(self.launch.parameters, address - PARAM_WINDOW),
            MemoryKind::Local => self.local_cell(lane, address).map_or([0; N], |cell| *cell),
        }
    }

    #[inline(always)]
    fn put<const N: usize>(
        &mut self,
        place: MemoryKind,
        lane: usize,
        address: u64,
        value: [u8; N],
    ) {
        match place {
            MemoryKind::Global(id) if self.effects.updates.allocations.may_hold(id) => {
                self.effects.updates.store(id, address, &value)
            }
            MemoryKind::Global(id) => self.effects.writes.write(id, address, &value),
            MemoryKind::Shared => {
                self.shared[(address - SHARED_WINDOW) as usize..][..N].copy_from_slice(&value)
            }
            MemoryKind::Param => self.stop(Stop::Error(Status::ILLEGAL_ADDRESS, Some(address))),
            MemoryKind::Local => {
                self.local_cell(lane, address).into_iter().for_each(|cell| *cell = value)
            }
        }
    }

    #[inline(always)]
    fn local_cell<const N: usize>(&mut self, lane: usize, address: u64) -> Option<&mut [u8; N]> {
        let offset = (address - LOCAL_WINDOW) as usize;
        if offset + N > self.warp.local[lane].len() {
            self.note_access(FaultKind::OutOfBounds, lane, address, N);
            self.stop(Stop::Error(Status::ILLEGAL_ADDRESS, Some(address)));
            return None;
        }
        self.warp.local[lane][offset..].first_chunk_mut()
    }

    /// The memory that an address is in, or is near enough that a GPU would not notice.
    #[inline(always)]
    fn locate(&mut self, address: u64) -> Option<(MemoryKind, Range<u64>)> {
        let offset = address % WINDOW_BYTES;
        match address - offset {
            SHARED_WINDOW
                if offset < (self.launch.shared.bytes as u64).next_multiple_of(SHARED_UNIT) =>
            {
                let variable = self.launch.shared.variable_at(offset);
                Some((
                    MemoryKind::Shared,
                    SHARED_WINDOW + variable.range.start..SHARED_WINDOW + variable.range.end,
                ))
            }
            LOCAL_WINDOW => Some((MemoryKind::Local, LOCAL_WINDOW..LOCAL_WINDOW + WINDOW_BYTES)),
            PARAM_WINDOW => Some((
                MemoryKind::Param,
                PARAM_WINDOW..PARAM_WINDOW + self.launch.parameters.len() as u64,
            )),
            _ => {
                let allocation =
                    self.memory.nearest(address).filter(|allocation| allocation.is_live)?;
                self.effects.used.add(allocation.id);
                Some((MemoryKind::Global(allocation.id), allocation.range.clone()))
            }
        }
    }

    /// Removes from `rest` the lanes in its lowest lane's region, and any bad lanes before them.
    #[inline(always)]
    fn next_region<const N: usize>(
        &mut self,
        addresses: &LaneRow<u64>,
        rest: &mut Mask,
        is_write: bool,
    ) -> Option<Region> {
        while let Some(first) = lanes(*rest).next() {
            let Some((place, range)) = self.locate(addresses[first]) else {
                self.note_access(FaultKind::OutOfBounds, first, addresses[first], N);
                self.stop(Stop::Error(Status::ILLEGAL_ADDRESS, Some(addresses[first])));
                return None;
            };
            let served = *rest & usable_lanes::<N>(addresses, &range);
            *rest &= !(served | 1 << first);
            if served & 1 << first == 0 && !addresses[first].is_multiple_of(N as u64) {
                self.note_access(FaultKind::Misaligned, first, addresses[first], N);
                self.stop(Stop::Error(Status::MISALIGNED, Some(addresses[first])));
                return None;
            }
            if served & 1 << first == 0 {
                self.note_access(FaultKind::OutOfBounds, first, addresses[first], N);
            }
            if served != 0 {
                if self.launch.watches.any(is_write) {
                    self.check_watches(addresses, N as u64, served, is_write);
                }
                return Some(Region { place, range, lanes: served });
            }
        }
        None
    }

    #[cold]
    fn check_watches(&mut self, addresses: &LaneRow<u64>, bytes: u64, mask: Mask, is_write: bool) {
        let (low, high) = lanes(mask).fold((u64::MAX, 0), |(low, high), lane| {
            (low.min(addresses[lane]), high.max(addresses[lane]))
        });
        let watches = self.launch.watches;
        let touch =
            |address: u64| Some((address, watches.touched_by(address..address + bytes, is_write)?));
        if watches.touched_by(low..high + bytes, is_write).is_some()
            && let Some((address, watch)) = lanes(mask).find_map(|lane| touch(addresses[lane]))
        {
            let Effects { touched, touchers, .. } = &mut self.effects;
            touched.extend(touched.is_empty().then_some(watch));
            touchers.extend(self.memory.at(address).map(|found| (found.id, self.block_index)));
        }
    }
}

/// The lanes whose access is aligned and wholly inside the range.
#[inline(always)]
pub fn usable_lanes<const N: usize>(addresses: &LaneRow<u64>, range: &Range<u64>) -> Mask {
    let Some(last) = (range.end - range.start).checked_sub(N as u64) else { return 0 };
    // Non-zero if an offset is negative, past the last, or misaligned. No branches, so it vectorises.
    let faults = |address: u64| {
        let offset = address.wrapping_sub(range.start);
        (offset | last.wrapping_sub(offset)) & 1 << 63 | address & (N as u64 - 1)
    };
    let mut any = 0;
    for &address in addresses {
        any |= faults(address);
    }
    if any == 0 { ALL_LANES } else { mask_of(|lane| faults(addresses[lane]) == 0) }
}

#[inline(always)]
fn are_consecutive<const N: usize>(addresses: &LaneRow<u64>) -> bool {
    let mut differences = 0;
    for (lane, address) in addresses.iter().enumerate() {
        differences |= address.wrapping_sub((lane * N) as u64) ^ addresses[0];
    }
    differences == 0
}

#[inline(always)]
fn cell<const N: usize>(bytes: &[u8], offset: u64) -> [u8; N] {
    *bytes[offset as usize..].first_chunk().expect("the region was checked")
}

#[inline(always)]
fn gather<const N: usize>(
    bytes: &[u8],
    base: u64,
    addresses: &LaneRow<u64>,
    mask: Mask,
    values: &mut LaneRow<[u8; N]>,
) {
    // Accesses are aligned, so they can be found by element, with one bounds check each.
    let (elements, _) = bytes.as_chunks::<N>();
    let read = |lane: usize| elements[addresses[lane].wrapping_sub(base) as usize / N];
    if mask != ALL_LANES {
        return lanes(mask).for_each(|lane| values[lane] = read(lane));
    }
    for (lane, value) in values.iter_mut().enumerate() {
        *value = read(lane);
    }
}
