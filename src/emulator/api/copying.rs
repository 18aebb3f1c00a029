//! Copies and fills.

use std::ops::Range;

use super::queue::QueuedWork;
use super::{Answer, CallFailure, Handler, Runtime, require};
use crate::cuda::model::{Place, Route};
use crate::emulator::analyses::Analyses;
use crate::emulator::analyses::dataflow::Rows;
use crate::emulator::interpret::Watch;
use crate::emulator::memory::Allocation;
use crate::evidence::{CopyKind, FreshMemory, Space, SpanWork, Status, User};
use crate::shim::protocol::{
    CopyAddress, CopyMemory, CopyRows, CopySlices, FillMemory, FillSlices, MEMORY_BASE,
    MEMORY_BYTES, Message, SliceProgress,
};

/// The source or the destination of a copy, once it has been checked.
#[derive(Clone, Copy)]
struct TransferSide {
    start: u64,
    pitch: u64,
    /// `None` for ordinary host memory.
    space: Option<Space>,
    /// The device whose own memory it is.
    owner: Option<usize>,
}

/// A copy that has been checked and queued.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    to: TransferSide,
    from: TransferSide,
    pub row_bytes: u64,
    pub rows: u64,
}

impl Transfer {
    /// The device whose engine makes the copy, if its memory decides that.
    pub fn device(&self) -> Option<usize> {
        self.from.owner.or(self.to.owner)
    }

    pub fn reaches_host(&self) -> bool {
        self.from.space == Some(Space::Device) && self.to.space != Some(Space::Device)
    }

    /// The side must be in CUDA's memory, where the rows are known to fit.
    fn rows_of(&self, side: TransferSide) -> impl Iterator<Item = Range<u64>> {
        let starts = (0..self.rows).map(move |row| side.start + row * side.pitch);
        starts.map(|start| start..start + self.row_bytes)
    }

    fn layout(&self, TransferSide { start, pitch, .. }: TransferSide) -> Rows {
        Rows { start, pitch, row_bytes: self.row_bytes, count: self.rows }
    }

    /// What it reads or writes on the device, which a kernel in another stream must not touch.
    pub fn device_uses(&self) -> impl Iterator<Item = (Range<u64>, User)> {
        let sides = [(self.from, User::CopyOut), (self.to, User::CopyIn)].into_iter();
        let on_device = sides.filter(|(side, _)| side.space.is_some());
        on_device.flat_map(|(side, user)| self.rows_of(side).map(move |range| (range, user)))
    }

    pub fn conflicts_with(&self, watch: &Watch) -> bool {
        let touches = |side: TransferSide| {
            let offset = watch.range.start.wrapping_sub(side.start);
            let row = offset.checked_div(side.pitch).unwrap_or(0).min(self.rows - 1);
            offset - row * side.pitch < self.row_bytes
        };
        touches(self.to) || (watch.was_written && touches(self.from))
    }
}

fn rows_task(to: TransferSide, from: TransferSide, row_bytes: u64, rows: u64) -> CopyRows {
    let (to_pitch, from_pitch) = (to.pitch, from.pitch);
    CopyRows { to: to.start, to_pitch, from: from.start, from_pitch, row_bytes, rows }
}

/// The distance from the start of the first row to the end of the last.
fn extent(row_bytes: u64, rows: u64, pitch: u64) -> u64 {
    pitch.saturating_mul(rows - 1).saturating_add(row_bytes)
}

impl Handler<CopyMemory> for Runtime {
    fn handle(&mut self, copy: CopyMemory) -> Answer {
        let CopyMemory { row_bytes, rows, stream, kind, is_blocking, .. } = copy;
        if row_bytes == 0 || rows == 0 {
            return if is_blocking { self.wait_for_stream(stream, false) } else { Ok(()) };
        }
        let transfer = self.check_copy(&copy)?;
        let Transfer { to, from, .. } = transfer;
        let host_visible = [to, from]
            .into_iter()
            .filter(|side| !is_blocking && side.space.is_some_and(|space| space != Space::Device))
            .map(|side| side.start..side.start + extent(row_bytes, rows, side.pitch))
            .collect();
        let ticket = self.ticket_on_memory(stream, is_blocking, [to.owner, from.owner])?;
        self.enqueue(ticket, stream, QueuedWork::Transfer(transfer), host_visible)?;

        let tail = self.queue.order.tail(stream);
        let space_of = |given: &CopyAddress, side: TransferSide| {
            given.symbol_offset.map_or(side.space, |_| Some(Space::Device))
        };
        let (to_space, from_space) = (space_of(&copy.to, to), space_of(&copy.from, from));
        let lands_later =
            !is_blocking && rows == 1 && from.space.is_some() && self.registered.holds(to.start);
        if lands_later {
            self.run_where(|ticket| tail.includes(ticket))?;
            self.hide_until_waited_for(rows_task(to, from, row_bytes, rows), stream)
        } else if kind.makes_host_wait(is_blocking, to_space, from_space) {
            self.wait(&tail)
        } else if to.space.is_none() || from.space.is_none() {
            // The program may reuse ordinary memory as soon as the call returns.
            self.run_where(|ticket| tail.includes(ticket))
        } else {
            Ok(())
        }
    }
}

impl Handler<FillMemory> for Runtime {
    fn handle(&mut self, fill: FillMemory) -> Answer {
        let FillMemory { to, pitch, row_bytes, rows, stream, .. } = fill;
        if row_bytes == 0 || rows == 0 {
            return Ok(());
        }
        require(rows == 1 || row_bytes <= pitch, Status::INVALID_VALUE)?;
        let side = self.check_side(to, pitch, extent(row_bytes, rows, pitch))?;
        let space = side.space.ok_or(Status::INVALID_VALUE)?;
        let ticket = self.ticket_on_memory(stream, fill.is_blocking, [side.owner, None])?;
        self.enqueue(ticket, stream, QueuedWork::Fill(fill), Vec::new())?;
        // CUDA's documents disagree on whether the host may read managed or pinned memory straight
        // after a fill, so here it may.
        let tail = self.queue.order.tail(stream);
        if space == Space::Device { Ok(()) } else { self.run_where(|ticket| tail.includes(ticket)) }
    }
}

impl Handler<CopySlices> for Runtime {
    fn handle(&mut self, message: CopySlices) -> Answer<SliceProgress> {
        let CopySlices { first: mut next, slices, to_step, from_step } = message;
        self.handle_slices(slices, next.row_bytes == 0 || next.rows == 0, || {
            let slice = next.clone();
            next.to.address = next.to.address.wrapping_add(to_step);
            next.from.address = next.from.address.wrapping_add(from_step);
            slice
        })
    }
}

impl Handler<FillSlices> for Runtime {
    fn handle(&mut self, message: FillSlices) -> Answer<SliceProgress> {
        let FillSlices { first: mut next, slices, step } = message;
        self.handle_slices(slices, next.row_bytes == 0 || next.rows == 0, || {
            let slice = next.clone();
            next.to = next.to.wrapping_add(step);
            slice
        })
    }
}

impl Runtime {
    /// Handles each slice as a call of its own, and stops at the first that fails.
    fn handle_slices<M: Message>(
        &mut self,
        slices: u64,
        are_empty: bool,
        mut next_slice: impl FnMut() -> M,
    ) -> Answer<SliceProgress>
    where
        Runtime: Handler<M>,
    {
        // Empty slices cost nothing, so no budget would end a long run of them. One stands for all.
        let distinct = if are_empty { slices.min(1) } else { slices };
        for succeeded in 0..distinct {
            match self.check_health().and_then(|()| self.handle(next_slice())) {
                Ok(_) => {}
                Err(CallFailure::Status(Status(status))) => {
                    return Ok(SliceProgress { succeeded, status });
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(SliceProgress { succeeded: slices, status: Status::SUCCESS.0 })
    }

    /// Makes a GPU's checks in a GPU's order, since the first that fails decides the error.
    fn check_copy(&self, copy: &CopyMemory) -> Answer<Transfer> {
        use CopyKind::{DeviceToDevice, DeviceToHost, HostToDevice, HostToHost, Invalid};
        let CopyMemory { row_bytes, rows, kind, .. } = *copy;
        let to = self.resolve_symbol(&copy.to, row_bytes)?;
        let from = self.resolve_symbol(&copy.from, row_bytes)?;
        let treats_symbol_as_host = (copy.to.symbol_offset.is_some()
            && matches!(kind, HostToHost | DeviceToHost))
            || (copy.from.symbol_offset.is_some() && matches!(kind, HostToHost | HostToDevice));
        require(kind != Invalid && !treats_symbol_as_host, Status::INVALID_DIRECTION)?;
        let narrowest_pitch = copy.to.pitch.min(copy.from.pitch);
        require(rows == 1 || row_bytes <= narrowest_pitch, Status::INVALID_PITCH)?;

        let check = |start, pitch| self.check_side(start, pitch, extent(row_bytes, rows, pitch));
        let to = check(to, copy.to.pitch)?;
        let from = check(from, copy.from.pitch)?;
        let is_known_to_cuda =
            |side: TransferSide| side.space.is_some() || self.registered.holds(side.start);
        let is_bad_to = matches!(kind, HostToDevice | DeviceToDevice) && !is_known_to_cuda(to);
        let is_bad_from = matches!(kind, DeviceToHost | DeviceToDevice) && !is_known_to_cuda(from);
        require(!is_bad_to && !is_bad_from, Status::INVALID_VALUE)?;
        Ok(Transfer { to, from, row_bytes, rows })
    }

    /// Returns the address at which this many bytes are copied.
    fn resolve_symbol(&self, given: &CopyAddress, bytes: u64) -> Answer<u64> {
        let Some(offset) = given.symbol_offset else { return Ok(given.address) };
        let variable = self.registry.variable(given.address, self.selected, &self.memory)?;
        let fits = offset.saturating_add(bytes) <= variable.end - variable.start;
        require(fits, Status::INVALID_VALUE)?;
        Ok(variable.start + offset)
    }

    /// Fails for a null pointer, and for CUDA memory that is too small or has been freed.
    fn check_side(&self, start: u64, pitch: u64, extent: u64) -> Answer<TransferSide> {
        let allocation = self.memory.at(start).filter(|found| found.holds(start, extent));
        let space = allocation.map(|allocation| allocation.space);
        let is_device_address = (MEMORY_BASE..MEMORY_BASE + MEMORY_BYTES).contains(&start);
        require(start != 0 && (space.is_some() || !is_device_address), Status::INVALID_VALUE)?;
        Ok(TransferSide { start, pitch, space, owner: allocation.and_then(Allocation::owner) })
    }

    /// Gives the copy to make. In a run of the host alone, that is one from a kept answer, or none.
    fn show_to_answers(&mut self, copy: &Transfer) -> Answer<Option<Transfer>> {
        let (to, from) = (copy.layout(copy.to), copy.layout(copy.from));
        let (answers, memory) = (&mut self.answers, &mut self.memory);
        match (copy.from.space, copy.to.space) {
            (source, Some(Space::Device)) => {
                answers.add_request((to.start, to.pitch, to.row_bytes, to.count));
                match source {
                    Some(Space::Device) => {
                        answers.add_request((from.start, from.pitch));
                        answers.add_copy_on_device(&from, memory);
                    }
                    Some(_) => answers.add_bytes(&from, memory),
                    None => answers.expect_bytes(&to),
                }
                return Ok(answers.minds_uploads().then_some(*copy));
            }
            (Some(Space::Device), _) if answers.are_given() => {}
            (Some(Space::Device), _) => {
                answers.keep(&from, self.allocated_bytes, memory);
                return Ok(Some(*copy));
            }
            _ => return Ok(Some(*copy)),
        }
        let site = self.memory.at(from.start).and_then(Allocation::site);
        let filler = site.and_then(|site| self.filler_of(&FreshMemory::Allocations(site)));
        let kept = self.answers.give(&from, filler.unwrap_or_default(), &mut self.memory);
        let start = kept.ok_or(CallFailure::OtherRequest)?;
        let from = TransferSide { start, pitch: copy.row_bytes, ..copy.from };
        Ok(Some(Transfer { from, ..*copy }))
    }

    pub(super) fn run_transfer(&mut self, copy: &Transfer, site: usize, place: &Place) -> Answer {
        let Some(copy) = &self.show_to_answers(copy)? else { return Ok(()) };
        let Transfer { to, from, row_bytes, rows } = *copy;
        if self.settings.inspects && from.space.is_some() {
            let (Analyses { unwritten, dataflow, faults, .. }, memory) =
                (&mut self.analyses, &self.memory);
            let inspect = |row| unwritten.add_copied_row(row, site, memory, dataflow, faults);
            let mut records: Vec<_> = copy.rows_of(from).filter_map(inspect).collect();
            if to.space != Some(Space::Device) && self.settings.filling.is_some() {
                records.extend(unwritten.digest_copy(copy.rows_of(from), site, memory));
            }
            self.record_all(records)?;
        }
        if to.space.is_some() {
            copy.rows_of(to).for_each(|row| self.memory.mark_written(row));
        }
        if to.space.is_some() && from.space.is_some() {
            for (to, from) in copy.rows_of(to).zip(copy.rows_of(from)) {
                self.memory.copy(from, to.start);
            }
        } else {
            self.shim.send(&rows_task(to, from, row_bytes, rows))?;
        }
        if self.settings.inspects {
            let (dataflow, memory) = (&mut self.analyses.dataflow, &self.memory);
            dataflow.add_copy_from(
                memory,
                &copy.layout(from),
                site,
                to.space != Some(Space::Device),
            );
            dataflow.add_overwrite(memory, &copy.layout(to), site, true);
        }
        let range = |side: TransferSide| {
            side.space.map(|_| side.start..side.start + extent(row_bytes, rows, side.pitch))
        };
        let is_dense = rows == 1 || (to.pitch, from.pitch) == (row_bytes, row_bytes);
        if let Some(origins) = &mut self.analyses.origins {
            origins.add_copy([to, from].map(range), is_dense, site, &self.memory);
        } else if let Some(tracer) = &mut self.analyses.tracer {
            tracer.add_copy([to, from].map(range), is_dense, site, &self.memory);
        }
        self.model_copy(copy, site, place);
        Ok(())
    }

    fn model_copy(&mut self, copy: &Transfer, site: usize, place: &Place) {
        let Transfer { to, from, row_bytes, rows } = *copy;
        let bytes = row_bytes.saturating_mul(rows);
        let is_on_card =
            |side: TransferSide| side.space.is_some_and(|space| space != Space::Pinned);
        let route =
            |side: TransferSide| match side.space.is_some() || self.registered.holds(side.start) {
                true => Route::Pinned,
                false => Route::Pageable,
            };
        let peers = &self.memory.peers;
        let between = from.owner.zip(to.owner).filter(|(from, to)| from != to);
        let is_direct = between.is_some_and(|(from, to)| peers[from][to] || peers[to][from]);
        let (work, route) = match (is_on_card(from), is_on_card(to)) {
            _ if is_direct => (SpanWork::ToPeer(bytes), Route::Pinned),
            _ if between.is_some() => (SpanWork::ToPeer(bytes), Route::ThroughHost),
            (true, true) => (SpanWork::OnDevice(bytes), Route::OnDevice),
            (true, false) => (SpanWork::ToHost(bytes), route(to)),
            (false, true) => (SpanWork::ToDevice(bytes), route(from)),
            (false, false) => return,
        };
        let (profiler, memory) = (&mut self.analyses.profiler, &self.memory);
        let ns = profiler.add_transfer(memory, place, work, route, to.start);
        match work {
            _ if rows > 1 || !self.settings.profiles => {}
            SpanWork::ToHost(_) => {
                profiler.round_trips.download(
                    memory,
                    (from.start, place.device),
                    bytes,
                    to.start,
                    site,
                );
            }
            SpanWork::ToDevice(_) => {
                let target = to.start..to.start + bytes;
                profiler.round_trips.upload(from.start, (target, place.device), site, ns);
                if from.space.is_some() {
                    profiler.round_trips.compare(memory);
                }
            }
            SpanWork::OnDevice(_) | SpanWork::ToPeer(_) | SpanWork::Kernel(_) => {}
        }
    }

    pub(super) fn run_fill(&mut self, fill: &FillMemory, site: usize, place: &Place) {
        let FillMemory { to: start, pitch, row_bytes, rows: count, .. } = *fill;
        if self.settings.inspects {
            let rows = Rows { start, pitch, row_bytes, count };
            self.analyses.dataflow.add_overwrite(&self.memory, &rows, site, false);
        }
        let range = start..start + extent(row_bytes, count, pitch);
        let is_dense = count == 1 || pitch == row_bytes;
        if let Some(origins) = &mut self.analyses.origins {
            origins.add_fill(range, is_dense, site, &self.memory);
        } else if let Some(tracer) = &mut self.analyses.tracer {
            tracer.add_fill(range, is_dense, site, &self.memory);
        }
        let pattern = fill.pattern.to_le_bytes();
        for start in (0..fill.rows).map(|row| fill.to + row * fill.pitch) {
            let (words, rest) =
                self.memory.bytes_mut(start..start + fill.row_bytes).as_chunks_mut();
            words.fill(pattern);
            rest.copy_from_slice(&pattern[..rest.len()]);
            self.memory.mark_written(start..start + fill.row_bytes);
        }
        let work = SpanWork::OnDevice(row_bytes * count);
        self.analyses.profiler.add_transfer(&self.memory, place, work, Route::Fill, start);
    }
}
