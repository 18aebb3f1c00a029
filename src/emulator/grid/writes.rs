//! A worker's writes to global memory, held back until the end of the epoch.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::emulator::memory::{self, AllocationSet, Memory, Stripe};

const LINE: usize = memory::LINE as usize;
/// About 300 KiB for each worker, which stays in its core's cache.
const MAX_LINES: usize = 2048;

/// With fewer lines than this, waking other cores to commit them costs more than it saves.
const MIN_PARALLEL_LINES: usize = 4096;

#[derive(Clone)]
pub struct BufferedLine {
    /// One bit for each byte.
    written: u128,
    bytes: [u8; LINE],
}

const BUCKETS: usize = 4096;
/// Neighbouring lines get neighbouring buckets, and each chunk of memory starts this much later.
const BUCKET_STRIDE: u64 = 1571;

pub struct WriteBuffer {
    addresses: Vec<u64>,
    lines: Vec<BufferedLine>,
    /// A hash table. For each bucket, one more than the index of its
    /// latest line, or 0. Each line links to the previous one in its bucket in the same way.
    buckets: Vec<u32>,
    earlier: Vec<u32>,
    pub allocations: AllocationSet,
    /// For each of those, by its id modulo 64, a range that holds all its writes.
    extents: Vec<Range<u64>>,
    /// How many lines there were when a block of machine code began, and those that it has changed.
    settled: usize,
    changed: FxHashMap<usize, BufferedLine>,
}

impl Default for WriteBuffer {
    fn default() -> WriteBuffer {
        let (addresses, lines, earlier, allocations, settled, changed) = Default::default();
        WriteBuffer {
            addresses,
            lines,
            buckets: vec![0; BUCKETS],
            extents: vec![0..0; 64],
            earlier,
            allocations,
            settled,
            changed,
        }
    }
}

#[inline(always)]
fn bucket(address: u64) -> usize {
    (address / memory::LINE + address / memory::CHUNK * BUCKET_STRIDE) as usize % BUCKETS
}

/// Splits an access into lines. Each piece has its line, its range in the line, and its range in
/// the access.
#[inline(always)]
pub fn pieces(
    address: u64,
    bytes: usize,
) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (start, offset) = (done, (address as usize + done) % LINE);
        let length = (bytes - done).min(LINE - offset);
        done += length;
        (length > 0).then_some((
            address + start as u64 - offset as u64,
            offset..offset + length,
            start..done,
        ))
    })
}

#[inline(always)]
fn bits(range: &Range<usize>) -> u128 {
    u128::MAX >> (LINE - range.len()) << range.start
}

/// The runs of set bits.
#[inline(always)]
pub fn runs(mut written: u128) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = (written != 0).then(|| written.trailing_zeros() as usize)?;
        let run = start..start + (written >> start).trailing_ones() as usize;
        written &= !bits(&run);
        Some(run)
    })
}

/// One word, or half or a quarter of a warp's, is common enough to be worth copying without a call.
#[inline(always)]
fn copy(to: &mut [u8], from: &[u8]) {
    match from.len() {
        64 => to[..64].copy_from_slice(&from[..64]),
        32 => to[..32].copy_from_slice(&from[..32]),
        8 => to[..8].copy_from_slice(&from[..8]),
        4 => to[..4].copy_from_slice(&from[..4]),
        _ => to.copy_from_slice(from),
    }
}

impl WriteBuffer {
    pub fn is_full(&self) -> bool {
        self.lines.len() >= MAX_LINES
    }

    #[inline(always)]
    fn find(&self, address: u64) -> Option<usize> {
        let mut index = (self.buckets[bucket(address)] as usize).checked_sub(1)?;
        while self.addresses[index] != address {
            index = (self.earlier[index] as usize).checked_sub(1)?;
        }
        Some(index)
    }

    #[inline(always)]
    pub fn write(&mut self, allocation: usize, address: u64, bytes: &[u8]) {
        let (extent, end) = (&mut self.extents[allocation % 64], address + bytes.len() as u64);
        *extent = match self.allocations.may_hold(allocation) {
            true => extent.start.min(address)..extent.end.max(end),
            false => address..end,
        };
        self.allocations.add(allocation);
        if bytes.len().is_multiple_of(LINE) && address.is_multiple_of(LINE as u64) {
            for (address, bytes) in (address..).step_by(LINE).zip(bytes.as_chunks().0) {
                *self.line(address) = BufferedLine { written: u128::MAX, bytes: *bytes };
            }
            return;
        }
        for (address, in_line, in_access) in pieces(address, bytes.len()) {
            let line = self.line(address);
            line.written |= bits(&in_line);
            copy(&mut line.bytes[in_line], &bytes[in_access]);
        }
    }

    #[inline(always)]
    fn line(&mut self, address: u64) -> &mut BufferedLine {
        let index = self.find(address).unwrap_or_else(|| {
            self.addresses.push(address);
            self.lines.push(BufferedLine::EMPTY);
            let latest = &mut self.buckets[bucket(address)];
            self.earlier.push(std::mem::replace(latest, self.lines.len() as u32));
            self.lines.len() - 1
        });
        if index < self.settled {
            self.changed.entry(index).or_insert_with(|| self.lines[index].clone());
        }
        &mut self.lines[index]
    }

    /// A range outside which nothing has been written to the allocation.
    pub fn extent(&self, allocation: usize) -> Range<u64> {
        if self.allocations.may_hold(allocation) {
            self.extents[allocation % 64].clone()
        } else {
            0..0
        }
    }

    pub fn lines(&self) -> usize {
        self.lines.len()
    }

    /// The writes from here to [`WriteBuffer::end`] can be undone.
    pub fn begin(&mut self) {
        self.settled = self.lines.len();
    }

    pub fn end(&mut self, is_kept: bool) {
        if !is_kept {
            self.changed.iter().for_each(|(&index, line)| self.lines[index] = line.clone());
            let added =
                self.addresses.drain(self.settled..).zip(self.earlier.drain(self.settled..));
            added.rev().for_each(|(address, earlier)| self.buckets[bucket(address)] = earlier);
            self.lines.truncate(self.settled);
        }
        self.changed.clear();
        self.settled = 0;
    }

    /// Empties it, handing over each run of written bytes with its address.
    pub fn drain(&mut self, mut write: impl FnMut(u64, &[u8])) {
        for (&address, line) in self.addresses.iter().zip(&self.lines) {
            line.runs().for_each(|(offset, bytes)| write(address + offset as u64, bytes));
        }
        self.clear();
    }

    /// Lays what has been written here over bytes that were read from memory.
    #[inline(always)]
    pub fn overlay(&self, address: u64, bytes: &mut [u8]) {
        for (address, in_line, in_access) in pieces(address, bytes.len()) {
            if let Some(index) = self.find(address) {
                self.lines[index].copy_written(in_line, &mut bytes[in_access]);
            }
        }
    }

    /// Whether any of an aligned element has been written here.
    pub fn holds(&self, address: u64, bytes: usize) -> bool {
        pieces(address, bytes).any(|(line, part, _)| {
            self.find(line).is_some_and(|index| self.lines[index].written & bits(&part) != 0)
        })
    }

    /// The address of each line, with one bit for each byte that differs from memory's.
    pub fn changes(&self, memory: &Memory) -> impl Iterator<Item = (u64, u128)> {
        self.addresses.iter().zip(&self.lines).map(|(&address, line)| {
            let before = memory.bytes(address..address + LINE as u64);
            let differs = |at: usize| u128::from(before[at] != line.bytes[at]) << at;
            (address, line.written & (0..LINE).map(differs).sum::<u128>())
        })
    }

    pub fn clear(&mut self) {
        self.addresses.drain(..).for_each(|address| self.buckets[bucket(address)] = 0);
        self.lines.clear();
        self.earlier.clear();
        self.allocations = AllocationSet::default();
    }

    /// Writes the lines that belong to the stripe, and says whether that changed anything.
    fn apply_to(&self, stripe: &mut Stripe) -> bool {
        let mut changed = false;
        for (&address, line) in self.addresses.iter().zip(&self.lines) {
            let Some(target) = stripe.line(address) else { continue };
            if line.written == u128::MAX {
                changed = changed || *target != line.bytes;
                *target = line.bytes;
            } else {
                let before = *target;
                line.copy_written(0..LINE, target);
                changed = changed || before != *target;
            }
        }
        changed
    }
}

/// Applies the buffers to memory in this order, and says whether that changed anything.
pub(super) fn commit(buffers: &[&WriteBuffer], memory: &mut Memory, tracks_written: bool) -> bool {
    let written = buffers.iter().map(|buffer| buffer.allocations);
    let written = written.fold(AllocationSet::default(), AllocationSet::union);
    let is_few =
        buffers.iter().map(|buffer| buffer.lines.len()).sum::<usize>() < MIN_PARALLEL_LINES;
    if tracks_written && (is_few || memory.has_unwritten(written)) {
        for buffer in buffers {
            for (&address, line) in buffer.addresses.iter().zip(&buffer.lines) {
                memory.mark_line_written(address, line.written);
            }
        }
    }
    let apply = |mut stripe: Stripe| {
        buffers.iter().fold(false, |changed, buffer| buffer.apply_to(&mut stripe) | changed)
    };
    let changed = if is_few {
        memory.stripes(1).any(apply)
    } else {
        let stripes: Vec<_> = memory.stripes(rayon::current_num_threads()).collect();
        stripes.into_par_iter().map(apply).reduce(|| false, |one, other| one | other)
    };
    if changed {
        memory.note_changes(written);
    }
    changed
}

impl BufferedLine {
    pub const EMPTY: BufferedLine = BufferedLine { written: 0, bytes: [0; LINE] };

    /// Each run of written bytes, with its offset.
    pub fn runs(&self) -> impl Iterator<Item = (usize, &[u8])> {
        runs(self.written).map(|run| (run.start, &self.bytes[run]))
    }

    /// Takes only the bytes that it does not have yet, and says whether there were any.
    #[inline(always)]
    pub fn fill_gaps(&mut self, range: Range<usize>, bytes: &[u8]) -> bool {
        let gaps = bits(&range) & !self.written;
        self.written |= gaps;
        if gaps == bits(&range) {
            copy(&mut self.bytes[range], bytes);
            return true;
        }
        for run in runs(gaps) {
            let from = &bytes[run.start - range.start..run.end - range.start];
            copy(&mut self.bytes[run], from);
        }
        gaps != 0
    }

    #[inline(always)]
    fn copy_written(&self, part: Range<usize>, target: &mut [u8]) {
        let written = self.written & bits(&part);
        if written == bits(&part) {
            return target.copy_from_slice(&self.bytes[part]);
        }
        for run in runs(written) {
            target[run.start - part.start..run.end - part.start].copy_from_slice(&self.bytes[run]);
        }
    }
}
