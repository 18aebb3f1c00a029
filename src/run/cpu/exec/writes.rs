//! A worker's writes to global memory, held back until the end of the epoch.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::run::cpu::memory::{self, Memory};

const LINE: usize = memory::LINE as usize;
/// About 300 KiB for each worker, which stays in its core's cache.
const MOST_LINES: usize = 2048;

struct BufferedLine {
    address: u64,
    /// One bit for each byte.
    written: u128,
    bytes: [u8; LINE],
}

#[derive(Default)]
pub(super) struct WriteBuffer {
    lines: Vec<BufferedLine>,
    by_address: FxHashMap<u64, usize>,
    /// The line used last, which neighbouring lanes mostly share.
    latest: usize,
    /// One bit for each allocation that has writes here, by its id modulo 64.
    allocations: u64,
}

/// Cuts an access at line ends: each piece's line, its place there, and its place in the access.
#[inline(always)]
fn pieces(address: u64, bytes: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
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

impl WriteBuffer {
    pub fn is_full(&self) -> bool {
        self.lines.len() >= MOST_LINES
    }

    #[inline(always)]
    pub fn may_hold(&self, allocation: usize) -> bool {
        self.allocations & 1 << (allocation % 64) != 0
    }

    #[inline(always)]
    fn find(&mut self, address: u64) -> Option<usize> {
        if self.lines.get(self.latest).is_none_or(|line| line.address != address) {
            self.latest = *self.by_address.get(&address)?;
        }
        Some(self.latest)
    }

    #[inline(always)]
    pub fn write(&mut self, allocation: usize, address: u64, bytes: &[u8]) {
        self.allocations |= 1 << (allocation % 64);
        for (address, in_line, in_access) in pieces(address, bytes.len()) {
            let index = self.find(address).unwrap_or_else(|| self.add_line(address));
            let line = &mut self.lines[index];
            line.written |= bits(&in_line);
            line.bytes[in_line].copy_from_slice(&bytes[in_access]);
        }
    }

    fn add_line(&mut self, address: u64) -> usize {
        self.latest = self.lines.len();
        self.by_address.insert(address, self.latest);
        self.lines.push(BufferedLine { address, written: 0, bytes: [0; LINE] });
        self.latest
    }

    /// Lays what has been written here over bytes that were read from memory.
    #[inline(always)]
    pub fn overlay(&mut self, address: u64, bytes: &mut [u8]) {
        for (address, in_line, in_access) in pieces(address, bytes.len()) {
            if let Some(index) = self.find(address) {
                self.lines[index].copy_written(in_line, &mut bytes[in_access]);
            }
        }
    }

    /// Whether any of an aligned element has been written here.
    pub fn holds(&mut self, address: u64, bytes: usize) -> bool {
        pieces(address, bytes).any(|(line, part, _)| {
            self.find(line).is_some_and(|index| self.lines[index].written & bits(&part) != 0)
        })
    }

    /// The address of each line, with one bit for each byte that differs from memory's.
    pub fn changes(&self, memory: &Memory) -> impl Iterator<Item = (u64, u128)> {
        self.lines.iter().map(|line| {
            let before = memory.bytes(line.address..line.address + LINE as u64);
            let differs = |at: usize| u128::from(before[at] != line.bytes[at]) << at;
            (line.address, line.written & (0..LINE).map(differs).sum::<u128>())
        })
    }

    /// Empties the buffer into memory, and says whether that changed anything.
    pub fn commit(&mut self, memory: &mut Memory, tracks_written: bool) -> bool {
        let mut changed = false;
        for line in self.lines.drain(..) {
            if tracks_written {
                memory.mark_line_written(line.address, line.written);
            }
            let target = memory.bytes_mut(line.address..line.address + LINE as u64);
            let before: Option<[u8; LINE]> =
                (!changed).then(|| target.try_into().expect("a whole line"));
            line.copy_written(0..LINE, target);
            changed |= before.is_some_and(|before| before != *target);
        }
        self.by_address.clear();
        self.allocations = 0;
        changed
    }
}

impl BufferedLine {
    #[inline(always)]
    fn copy_written(&self, part: Range<usize>, target: &mut [u8]) {
        let mut written = self.written & bits(&part);
        if written == bits(&part) {
            return target.copy_from_slice(&self.bytes[part]);
        }
        while written != 0 {
            let start = written.trailing_zeros() as usize;
            let run = start..start + (written >> start).trailing_ones() as usize;
            written &= !bits(&run);
            target[run.start - part.start..run.end - part.start].copy_from_slice(&self.bytes[run]);
        }
    }
}
