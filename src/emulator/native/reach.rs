//! Decides which memory a block may use directly.

use std::ops::Range;

use super::frame::Window;
use super::undo::{ENTRY_BYTES, UndoLog};
use super::{Refusal, Runner, Writing};
use crate::emulator::compile::program::Accesses;
use crate::emulator::grid::claims::Claim;
use crate::emulator::interpret::Effects;
use crate::emulator::interpret::access::{PARAM_WINDOW, SHARED_WINDOW, WINDOW_BYTES};
use crate::emulator::memory::AllocationSet;

/// A block that holds back more than this is better run alone.
const MAX_BUFFERED_LINES: usize = 1 << 14;
const MAX_BUFFERED_UPDATES: usize = 1 << 18;

#[inline(always)]
fn overlap(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// A variable or an allocation, and how a request may use it.
#[derive(Clone, Default)]
pub(super) struct Reach {
    pub range: Range<u64>,
    /// What is added to an address to find its bytes. Without it, the interpreter makes the access.
    pub to_host: Option<u64>,
    /// The part of an allocation that this worker may use at all.
    pub claim: Option<Claim>,
    pub is_logged: bool,
}

impl Reach {
    /// The unbroken part around this address that may be used.
    #[inline(always)]
    pub fn around(&self, address: u64) -> Range<u64> {
        self.claim.map_or(self.range.clone(), |claim| overlap(&claim.piece(address), &self.range))
    }

    /// The window around an address that may be used directly, for accesses that need this many bytes.
    pub fn window(&self, address: u64, accesses: &Accesses, needed: u64) -> Window {
        /// Machine code keeps an index in a signed 32-bit lane.
        const MAX_BYTES: u64 = i32::MAX as u64;
        let (bytes, mut piece) = (accesses.bytes as u64, self.around(address));
        let mut period = self.claim.map_or(0, |claim| claim.period);
        let earliest = self.range.start + (piece.start - self.range.start) % period.max(1);
        if period.is_multiple_of(bytes)
            && period > 0
            && piece.start > self.range.start
            && self.range.end - earliest < MAX_BYTES
        {
            piece = self.around(earliest);
        } else {
            period = 0;
        }
        let first = piece.start.next_multiple_of(bytes);
        let bases = |end: u64| (end + 1).saturating_sub(first + needed);
        Window {
            start: first.wrapping_sub(accesses.window).wrapping_sub(accesses.lowest()),
            count: bases(piece.end).div_ceil(bytes).min(MAX_BYTES),
            host: first.wrapping_add(self.to_host.unwrap_or(0)) as usize,
            is_logged: self.is_logged.into(),
            period,
            extent: if period == 0 { 0 } else { bases(self.range.end) },
        }
    }
}

impl Runner<'_> {
    pub fn close_windows(&mut self) {
        self.storage.windows.fill(Window::default());
        self.storage.reaches.fill(Reach::default());
    }

    /// Points a request's reach at an address.
    #[inline(always)]
    pub(super) fn aim(
        &mut self,
        (number, is_write): (usize, bool),
        accesses: &Accesses,
        address: u64,
        effects: &mut Effects,
    ) -> Result<(), Refusal> {
        if !self.storage.reaches[number].range.contains(&address) {
            self.storage.reaches[number] = self.reach(address, is_write, effects)?;
        }
        // Scattered reads would soon want a loan of the whole allocation.
        let may_borrow = !is_write && accesses.stride.is_some();
        let reach = &mut self.storage.reaches[number];
        if may_borrow
            && let (Writing::Claimed(_, loans, _), Some(claim)) = (self.writing, reach.claim)
            && reach.to_host.is_some()
            && reach.range.contains(&address)
            && let Some(gap) = claim.gap_around(address)
        {
            let refusal =
                || if loans.has_room() { Refusal::Borrows(address) } else { Refusal::Strayed };
            let (lent, to_host) = loans.at(address).ok_or_else(refusal)?;
            // An element that is partly outside would be read from memory that is being written.
            let (part, bytes) =
                (overlap(&reach.range, &overlap(&lent, &gap)), accesses.bytes as u64);
            let range = part.start.next_multiple_of(bytes)..part.end - part.end % bytes;
            range.contains(&address).then_some(()).ok_or(Refusal::Strayed)?;
            *reach = Reach { range, to_host: Some(to_host), ..Reach::default() };
        }
        Ok(())
    }

    /// What holds an address, or is nearest to it. Its range is empty if nothing is.
    pub(super) fn reach(
        &mut self,
        address: u64,
        is_write: bool,
        effects: &mut Effects,
    ) -> Result<Reach, Refusal> {
        let (launch, offset) = (self.launch, address % WINDOW_BYTES);
        let within = |range: Range<u64>, host: *mut u8| {
            let window = address - offset;
            let to_host = Some((host.expose_provenance() as u64).wrapping_sub(window));
            Reach { range: window + range.start..window + range.end, to_host, ..Reach::default() }
        };
        let allocation = match address - offset {
            SHARED_WINDOW => {
                return Ok(within(
                    launch.shared.variable_at(offset).range.clone(),
                    self.storage.shared.start(),
                ));
            }
            PARAM_WINDOW if !is_write => {
                return Ok(within(
                    0..launch.parameters.len() as u64,
                    self.storage.parameters.start(),
                ));
            }
            _ => self.memory.nearest(address).filter(|allocation| allocation.is_live),
        };
        let Some(allocation) = allocation else { return Ok(Reach::default()) };
        let (id, mut range) = (allocation.id, allocation.range.clone());
        let (claim, may_write) = match self.writing {
            Writing::Claimed(claims, _, worker) => {
                (claims.of(id, worker), claims.of(id, worker).is_some())
            }
            writing => (None, matches!(writing, Writing::Alone)),
        };
        effects.used.add(id);
        if !is_write {
            self.note_reads(AllocationSet::of(id))?;
        }
        let unwatched = launch.watches.gap_around(address, is_write);
        let is_watched = unwatched.is_none();
        if let Some(gap) = unwatched {
            range = overlap(&range, &gap);
        }
        // A read on either side of the writes that are held back need not look at them.
        let held = effects.writes.extent(id);
        let is_beside =
            !is_write && !effects.updates.allocations.may_hold(id) && !held.contains(&address);
        if is_beside && address < held.start {
            range.end = range.end.min(held.start);
        } else if is_beside {
            range.start = range.start.max(held.end);
        } else if !is_write && !effects.updates.allocations.may_hold(id) {
            range = overlap(&range, &held);
        }
        range.end = range.end.max(range.start);
        if is_watched || (effects.has_written(id) && !is_beside) || (is_write && !may_write) {
            return Ok(Reach { range, claim, ..Reach::default() });
        }
        let is_fresh = is_write && launch.inspects && !allocation.is_initialized();
        let is_logged = is_fresh || self.read.may_hold(id);
        self.writes_fresh |= is_fresh;
        if is_write {
            effects.direct.allocations.add(id);
        }
        if !is_logged {
            self.unlogged.add(id);
        }
        Ok(Reach { range, to_host: Some(self.memory.to_host()), claim, is_logged })
    }

    /// Whether the next block would have to look in the buffers for what it reads.
    pub fn reads_buffers(&self, effects: &Effects) -> bool {
        self.read.may_meet(effects.writes.allocations)
    }

    pub(super) fn note_reads(&mut self, allocations: AllocationSet) -> Result<(), Refusal> {
        self.read = self.read.union(allocations);
        if self.unlogged.may_meet(allocations) {
            self.unlogged = AllocationSet::default();
            self.close_windows();
            return Err(Refusal::Unlogged);
        }
        Ok(())
    }

    /// Deals with what the interpreter has just held back. `before` had such writes already.
    pub(super) fn settle_buffers(
        &mut self,
        before: AllocationSet,
        may_store: bool,
        effects: &mut Effects,
    ) -> Result<(), Refusal> {
        let buffered = effects.buffered();
        if !matches!(self.writing, Writing::Alone) {
            if buffered != before || (may_store && self.reads_buffers(effects)) {
                // Reads of these allocations must now look in the buffers.
                self.close_windows();
            }
            let is_crowded = effects.writes.lines() > MAX_BUFFERED_LINES
                || effects.updates.count() > MAX_BUFFERED_UPDATES;
            return if is_crowded { Err(Refusal::Crowded) } else { Ok(()) };
        }
        if buffered == AllocationSet::default() {
            return Ok(());
        }
        effects.direct.allocations = effects.direct.allocations.union(buffered);
        self.writes_fresh |= self.launch.inspects && self.memory.has_unwritten(buffered);
        let (frame, log, to_host) = (&mut self.frame, &mut self.storage.log, self.memory.to_host());
        let mut change = |address: u64, bytes: usize, change: &dyn Fn(&mut [u8])| {
            log.reserve(frame);
            let at = address.wrapping_add(to_host) as usize;
            // SAFETY: the interpreter found these bytes in an allocation, and no other worker runs.
            unsafe {
                UndoLog::keep(frame, at, bytes);
                change(std::slice::from_raw_parts_mut(at as *mut u8, bytes));
            }
        };
        effects.writes.drain(|address, bytes| {
            for (address, part) in (address..).step_by(ENTRY_BYTES).zip(bytes.chunks(ENTRY_BYTES)) {
                change(address, part.len(), &|target| target.copy_from_slice(part));
            }
        });
        effects.updates.drain(change);
        Ok(())
    }
}
