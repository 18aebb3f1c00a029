//! The loads and stores that machine code cannot make by itself.
//!
//! Lanes that may use their memory directly do so here. The others go to the interpreter, which
//! holds writes back and reports a bad address.

use super::frame::Window;
use super::reach::Reach;
use super::start::local_place;
use super::undo::{ENTRY_BYTES, UndoLog};
use super::{Refusal, Runner, Writing};
use crate::cuda::ptx::RegisterClass::{self, Wide};
use crate::emulator::budget::Effort;
use crate::emulator::compile::program::{Accesses, MAX_SPAN, Shape};
use crate::emulator::grid::claims::Footprint;
use crate::emulator::interpret::Effects;
use crate::emulator::interpret::access::{LOCAL_WINDOW, SHARED_WINDOW, usable_lanes};
use crate::emulator::ir::{ALL_LANES, Addressing, LANES, LaneRow, Mask, lanes, row_of};

/// An access through the buffers costs this much, and more for each lane if they are scattered.
const BUFFERED_COST: u64 = 50;
const SCATTERED_LANE_COST: u64 = 6;
const ATOMIC_LANE_COST: u64 = 10;

/// The values that machine code has written into a row of the frame.
fn words(row: &LaneRow<u64>, class: RegisterClass) -> LaneRow<u64> {
    // SAFETY: the row is longer than 32 narrow values, and any bits make one.
    let narrow = unsafe { &*row.as_ptr().cast::<LaneRow<u32>>() };
    if class == Wide { *row } else { row_of(|lane| narrow[lane].into()) }
}

/// The lanes of the row that starts with this one.
fn row_from(first: usize, row: usize) -> Mask {
    ALL_LANES >> (LANES - row) << first
}

/// Where lane 0 would be, if the elements of these lanes lie side by side.
fn dense_start<const N: usize>(addresses: &LaneRow<u64>, mask: Mask) -> Option<u64> {
    let first = lanes(mask).next()?;
    let (start, mut differences) = (addresses[first].wrapping_sub((first * N) as u64), 0);
    for (lane, address) in addresses.iter().enumerate() {
        let is_active = (u64::from(mask) >> lane & 1).wrapping_neg();
        differences |= (address.wrapping_sub((lane * N) as u64) ^ start) & is_active;
    }
    (differences == 0).then_some(start)
}

impl Runner<'_> {
    fn addresses(&self, accesses: &Accesses, offset: u64) -> LaneRow<u64> {
        let mut bases = words(&self.frame.addresses, accesses.base);
        if let Shape::Linear(linear) = accesses.shape {
            let (row, given) = (self.code.program.layout.row, bases);
            for (index, part) in bases.chunks_exact_mut(row).enumerate() {
                let mut address = given[if linear.per_row { index } else { 0 }];
                for base in part {
                    (*base, address) = (address, address.wrapping_add_signed(linear.stride));
                }
            }
        }
        row_of(|lane| Addressing { offset, window: accesses.window }.address(bases[lane]))
    }

    /// Takes from `rest` its first lane, and the others that are in the same variable or allocation.
    /// They may use the request's reach, unless they are bad or have no direct access.
    fn next_lanes<const N: usize>(
        &mut self,
        (number, is_write): (usize, bool),
        accesses: &Accesses,
        addresses: &LaneRow<u64>,
        rest: &mut Mask,
        effects: &mut Effects,
    ) -> Result<(Mask, Option<u64>), Refusal> {
        let first = rest.trailing_zeros() as usize % LANES;
        self.aim((number, is_write), accesses, addresses[first], effects)?;
        let reach = &self.storage.reaches[number];
        // The other lanes of a row may find a loan for what lies beyond this piece of a claim.
        let may_borrow = !is_write && accesses.stride.is_some() && reach.to_host.is_some();
        let piece = Some(reach.around(addresses[first]))
            .filter(|piece| may_borrow && usable_lanes::<N>(addresses, piece) >> first & 1 == 1);
        let inside = *rest & usable_lanes::<N>(addresses, piece.as_ref().unwrap_or(&reach.range));
        let (taken, to_host) = if inside >> first & 1 == 1 {
            (inside, reach.to_host)
        } else {
            // A wrong size can put millions of lanes past an array, so they leave together.
            let is_stray = |&lane: &usize| self.memory.at(addresses[lane]).is_none();
            (lanes(*rest).filter(is_stray).fold(1 << first, |all, lane| all | 1 << lane), None)
        };
        *rest &= !taken;
        if accesses.stride.is_none() && to_host.is_some() {
            self.storage.windows[number] = reach.window(addresses[first], accesses, N as u64);
        }
        match reach.claim {
            Some(claim) if !claim.holds::<N>(addresses, inside) => Err(Refusal::Strayed),
            _ => Ok((taken, to_host)),
        }
    }

    /// Finds the rows of a linear access in memory itself, and opens its window there.
    fn find_rows(
        &mut self,
        (number, is_write): (usize, bool),
        accesses: &Accesses,
        mask: Mask,
        effects: &mut Effects,
    ) -> Result<bool, Refusal> {
        let (Some(stride), Shape::Linear(linear)) = (accesses.stride, accesses.shape) else {
            return Ok(false);
        };
        let (row, stride, bytes) =
            (self.code.program.layout.row, stride as u64, accesses.bytes as u64);
        let (lowest, span, bases) =
            (accesses.lowest(), accesses.span(), words(&self.frame.addresses, accesses.base));
        let addressing = Addressing { offset: lowest, window: accesses.window };
        // A row with no lanes reads where the last one does.
        let mut found = 0;
        for (index, base) in
            bases.iter().enumerate().take(if linear.per_row { LANES / row } else { 1 })
        {
            let in_row = |index: usize| (mask & row_from(index * row, row)) >> (index * row);
            let active = if linear.per_row {
                in_row(index)
            } else {
                (0..LANES / row).fold(0, |all, index| all | in_row(index))
            };
            if active == 0 {
                self.frame.rows[index] = 0;
                continue;
            }
            let before = stride * u64::from(active.trailing_zeros());
            let start = addressing.address(base.wrapping_add(before));
            self.aim((number, is_write), accesses, start, effects)?;
            let reach = &self.storage.reaches[number];
            let (piece, length) =
                (reach.around(start), stride * u64::from(active.ilog2()) - before + span);
            let fits =
                piece.contains(&start) && piece.end - start >= length && start & (bytes - 1) == 0;
            let Some(to_host) = reach.to_host.filter(|_| fits) else { return Ok(false) };
            found = start.wrapping_add(to_host).wrapping_sub(before) as usize;
            self.frame.rows[index] = found;
            self.storage.windows[number] =
                reach.window(start, accesses, stride * (row as u64 - 1) + span);
        }
        self.frame.rows = self.frame.rows.map(|row| if row == 0 { found } else { row });
        Ok(true)
    }

    pub(super) fn load<const N: usize>(
        &mut self,
        number: usize,
        accesses: &Accesses,
        mask: Mask,
        effects: &mut Effects,
    ) -> Result<(), Refusal> {
        if let Some(stride) = accesses.stride {
            if !self.find_rows((number, false), accesses, mask, effects)? {
                self.stage::<N>(number, accesses, stride, mask, effects)?;
            }
            // A store that depends on what is there may be rare, but its place shows whose that is.
            if let (Writing::Buffered, Some(offset)) = (self.writing, accesses.store_offset) {
                self.note_footprint::<N>(&self.addresses(accesses, offset), mask, effects);
                self.storage.windows[number] = Window::default();
            }
            return Ok(());
        }
        let (site, offset) = accesses.sites[0];
        let addresses = self.addresses(accesses, offset);
        let values = self.gather::<N>(number, accesses, site, &addresses, mask, effects)?;
        let staged = self.frame.values.as_mut_ptr().cast::<LaneRow<[u8; N]>>();
        // SAFETY: `values` has 32 bytes for each lane.
        unsafe { *staged = values };
        Ok(())
    }

    /// Makes each load of a group, and lays the elements out as they are in memory.
    fn stage<const N: usize>(
        &mut self,
        number: usize,
        accesses: &Accesses,
        stride: usize,
        mask: Mask,
        effects: &mut Effects,
    ) -> Result<(), Refusal> {
        let row = self.code.program.layout.row;
        // Lanes that share an address need only read it once.
        let leaders = (0..LANES)
            .step_by(row)
            .map(|first| mask & row_from(first, row))
            .map(|active| active & active.wrapping_neg());
        let mask = if stride == 0 { leaders.sum() } else { mask };
        let row_bytes = if matches!(accesses.shape, Shape::Linear(linear) if linear.per_row) {
            MAX_SPAN + LANES * stride + N
        } else {
            0
        };
        self.storage.staged[number]
            .resize(row_bytes * (LANES / row - 1) + accesses.span() as usize + row * stride);
        for &(site, offset) in &accesses.sites {
            let values = self.gather::<N>(
                number,
                accesses,
                site,
                &self.addresses(accesses, offset),
                mask,
                effects,
            )?;
            let staged = &mut self.storage.staged[number].bytes()
                [offset.wrapping_sub(accesses.lowest()) as usize..];
            for lane in lanes(mask) {
                let place = (lane >> row.ilog2()) * row_bytes + (lane & (row - 1)) * stride;
                staged[place..][..N].copy_from_slice(&values[lane]);
            }
        }
        let start = self.storage.staged[number].start().expose_provenance();
        self.frame.rows = std::array::from_fn(|index| start + index * row_bytes);
        Ok(())
    }

    /// Removes the lanes that use local memory from `rest`, and gives each of their words to `copy`.
    fn use_local<const N: usize>(
        &mut self,
        accesses: &Accesses,
        addresses: &LaneRow<u64>,
        rest: &mut Mask,
        mut copy: impl FnMut(usize, usize, &mut [u8]),
    ) -> Result<(), Refusal> {
        let frame_end = self.frame.stack as usize + accesses.frame_end;
        if frame_end == 0 {
            return Ok(());
        }
        let local = self.local();
        for lane in lanes(*rest).filter(|&lane| addresses[lane] >> 32 == LOCAL_WINDOW >> 32) {
            let offset = (addresses[lane] - LOCAL_WINDOW) as usize;
            if !offset.is_multiple_of(N) || offset + N > frame_end {
                return Err(Refusal::Unusual);
            }
            for part in (0..N).step_by(4) {
                copy(lane, part, &mut local[local_place(lane, offset + part)..][..N.min(4)]);
            }
            *rest &= !(1 << lane);
        }
        Ok(())
    }

    fn gather<const N: usize>(
        &mut self,
        number: usize,
        accesses: &Accesses,
        site: usize,
        addresses: &LaneRow<u64>,
        mut rest: Mask,
        effects: &mut Effects,
    ) -> Result<LaneRow<[u8; N]>, Refusal> {
        let (mut values, mut indirect) = ([[0; N]; LANES], 0);
        self.use_local::<N>(accesses, addresses, &mut rest, |lane, part, word| {
            values[lane][part..][..N.min(4)].copy_from_slice(word)
        })?;
        while rest != 0 {
            match self.next_lanes::<N>((number, false), accesses, addresses, &mut rest, effects)? {
                (taken, Some(to_host)) => {
                    for lane in lanes(taken) {
                        // SAFETY: the element is in the reach.
                        values[lane] =
                            unsafe { *(addresses[lane].wrapping_add(to_host) as *const [u8; N]) };
                    }
                }
                (taken, None) => indirect |= taken,
            }
        }
        if indirect != 0 {
            charge_buffering::<N>(addresses, indirect, effects);
            self.in_interpreter(false, effects, |context| {
                context.site = site;
                let loaded = context.load::<N>(addresses, indirect);
                lanes(indirect).for_each(|lane| values[lane] = loaded[lane]);
            })?;
        }
        Ok(values)
    }

    fn stored_values<const N: usize>(&self, accesses: &Accesses) -> LaneRow<[u8; N]> {
        let mut values = [[0; N]; LANES];
        macro_rules! of_width {
            ($($width:literal),*) => {
                match N / accesses.elements {
                    $($width if $width <= N => {
                        for (element, &class) in accesses.stored.iter().enumerate() {
                            for (value, word) in values.iter_mut().zip(words(&self.frame.values[element], class)) {
                                value[element * $width % N..][..$width].copy_from_slice(&word.to_le_bytes()[..$width]);
                            }
                        }
                    })*
                    _ => unreachable!("the decoder accepts no other sizes"),
                }
            };
        }
        of_width!(1, 2, 4, 8);
        values
    }

    pub(super) fn store<const N: usize>(
        &mut self,
        number: usize,
        accesses: &Accesses,
        mut rest: Mask,
        effects: &mut Effects,
    ) -> Result<(), Refusal> {
        self.storage.log.reserve(&mut self.frame);
        self.find_rows((number, true), accesses, rest, effects)?;
        let ((site, offset), mut indirect) = (accesses.sites[0], 0);
        let (addresses, values) =
            (self.addresses(accesses, offset), self.stored_values::<N>(accesses));
        self.use_local::<N>(accesses, &addresses, &mut rest, |lane, part, word| {
            word.copy_from_slice(&values[lane][part..][..N.min(4)])
        })?;
        while rest != 0 {
            match self.next_lanes::<N>((number, true), accesses, &addresses, &mut rest, effects)? {
                (taken, Some(to_host)) => {
                    self.scatter(number, (&addresses, to_host), &values, taken)
                }
                (taken, None) => indirect |= taken,
            }
        }
        if indirect == 0 {
            return Ok(());
        }
        charge_buffering::<N>(&addresses, indirect, effects);
        if !matches!(self.writing, Writing::Alone) {
            self.note_footprint::<N>(&addresses, indirect, effects);
        }
        self.in_interpreter(true, effects, |context| {
            context.site = site;
            context.store::<N>(&addresses, &values, indirect);
        })
    }

    fn note_footprint<const N: usize>(
        &self,
        addresses: &LaneRow<u64>,
        mask: Mask,
        effects: &mut Effects,
    ) {
        if let Some(allocation) =
            lanes(mask).next().and_then(|lane| self.memory.at(addresses[lane]))
        {
            Footprint::among(&mut effects.direct.footprints, allocation).add::<N>(addresses, mask);
        }
    }

    pub(super) fn open(
        &mut self,
        number: usize,
        accesses: &Accesses,
        mask: Mask,
        effects: &mut Effects,
    ) -> Result<(), Refusal> {
        let address =
            self.addresses(accesses, accesses.lowest())[mask.trailing_zeros() as usize % LANES];
        if !matches!(self.writing, Writing::Alone) && address >> 32 != SHARED_WINDOW >> 32 {
            let cost = BUFFERED_COST + ATOMIC_LANE_COST * u64::from(mask.count_ones());
            charge(Effort(cost), effects);
            return Ok(());
        }
        self.storage.log.reserve(&mut self.frame);
        // It reads too, so its stores must be logged.
        self.reach(address, false, effects)?;
        let reach = self.reach(address, true, effects)?;
        if reach.to_host.is_some() {
            self.storage.windows[number] = reach.window(address, accesses, accesses.bytes as u64);
        }
        Ok(())
    }

    /// Where lanes write the same address, the highest wins.
    fn scatter<const N: usize>(
        &mut self,
        number: usize,
        (addresses, to_host): (&LaneRow<u64>, u64),
        values: &LaneRow<[u8; N]>,
        mask: Mask,
    ) {
        let (Reach { is_logged, .. }, frame) =
            (self.storage.reaches[number].clone(), &mut self.frame);
        let mut put = |address: u64, bytes: &[u8]| {
            let at = address.wrapping_add(to_host) as usize;
            // SAFETY: the bytes are in a reach for writing, and the log has room for each lane.
            unsafe {
                if is_logged {
                    UndoLog::keep(frame, at, bytes.len());
                }
                std::ptr::copy_nonoverlapping(bytes.as_ptr(), at as *mut u8, bytes.len());
            }
        };
        match dense_start::<N>(addresses, mask) {
            Some(start) if mask == ALL_LANES => {
                let parts = values.as_flattened().chunks_exact(ENTRY_BYTES.min(N * LANES));
                (start..)
                    .step_by(ENTRY_BYTES)
                    .zip(parts)
                    .for_each(|(address, part)| put(address, part));
            }
            _ => lanes(mask).for_each(|lane| put(addresses[lane], &values[lane])),
        }
    }
}

fn charge_buffering<const N: usize>(addresses: &LaneRow<u64>, mask: Mask, effects: &mut Effects) {
    let is_whole = mask == ALL_LANES && dense_start::<N>(addresses, mask).is_some();
    let cost = Effort(
        BUFFERED_COST
            + if is_whole { 0 } else { SCATTERED_LANE_COST * u64::from(mask.count_ones()) },
    );
    charge(cost, effects);
}

fn charge(cost: Effort, effects: &mut Effects) {
    effects.cost += cost;
    effects.direct.buffering += cost;
}
