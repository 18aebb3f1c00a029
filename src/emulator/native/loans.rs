//! Lets a worker read what another one has claimed, such as a pivot row or a neighbour's edge.
//!
//! It reads a copy that is made when the epoch starts. So it sees what the interpreter would, and
//! never how far the owner has got.

use std::ops::Range;

use super::frame::Padded;
use crate::emulator::budget::Effort;
use crate::emulator::memory::{LINE, Memory};

/// A loan goes on for this many bytes from the address that was wanted, and starts a quarter as many
/// before it. Each later round of a launch lends twice as many, up to the second number.
const FIRST_MARGIN: u64 = 8 << 10;
const MAX_MARGIN: u64 = 64 << 10;
/// Workers that want more than this are reading all over the allocation.
const MAX_BYTES: u64 = 4 << 20;
const BYTES_PER_EFFORT: u64 = 8;

struct Loan {
    range: Range<u64>,
    to_host: u64,
}

/// What the workers of one launch have borrowed.
#[derive(Default)]
pub struct Loans {
    /// They are in order, and do not touch.
    loans: Vec<Loan>,
    copies: Padded,
    margin: u64,
    /// What all the copying has cost.
    pub cost: Effort,
}

impl Loans {
    /// Keeps only the room for copies, so that the next launch need not fault in its own.
    pub fn repaid(self) -> Loans {
        Loans { copies: self.copies, ..Loans::default() }
    }

    fn bytes(&self) -> u64 {
        self.loans.iter().map(|loan| loan.range.end - loan.range.start).sum()
    }

    pub(super) fn has_room(&self) -> bool {
        self.bytes() < MAX_BYTES
    }

    /// The copied range that holds an address, and what is added to an address to find its copy.
    pub(super) fn at(&self, address: u64) -> Option<(Range<u64>, u64)> {
        let loan = self.loans.get(self.loans.partition_point(|loan| loan.range.end <= address))?;
        loan.range.contains(&address).then(|| (loan.range.clone(), loan.to_host))
    }

    /// Lends the memory around these addresses, from the next renewal on.
    pub fn grant(&mut self, wanted: &[u64], memory: &Memory) {
        if wanted.is_empty() {
            return;
        }
        self.margin = (2 * self.margin).clamp(FIRST_MARGIN, MAX_MARGIN);
        let around = |&address: &u64| {
            let (whole, middle) = (&memory.at(address)?.range, address - address % LINE);
            Some(whole.start.max(middle - self.margin / 4)..whole.end.min(middle + self.margin))
        };
        let mut ranges: Vec<_> = wanted.iter().filter_map(around).collect();
        ranges.extend(self.loans.drain(..).map(|loan| loan.range));
        ranges.sort_unstable_by_key(|range| range.start);
        for range in ranges {
            match self.loans.last_mut() {
                Some(Loan { range: last, .. }) if last.end >= range.start => {
                    last.end = last.end.max(range.end)
                }
                _ => self.loans.push(Loan { range, to_host: 0 }),
            }
        }
    }

    /// Makes the copies for the next epoch, and gives what that cost.
    pub fn renew(&mut self, memory: &Memory) -> Effort {
        if self.loans.is_empty() {
            return Effort(0);
        }
        // Each copy is aligned as its original is.
        let room = |range: &Range<u64>| (range.end - range.start).next_multiple_of(LINE) as usize;
        self.copies.resize(self.loans.iter().map(|loan| room(&loan.range)).sum());
        let (start, mut place) = (self.copies.start().expose_provenance(), 0);
        for Loan { range, to_host } in &mut self.loans {
            let bytes = memory.bytes(range.clone());
            self.copies.bytes()[place..][..bytes.len()].copy_from_slice(bytes);
            *to_host = ((start + place) as u64).wrapping_sub(range.start);
            place += room(range);
        }
        let cost = Effort(self.bytes() / BYTES_PER_EFFORT);
        self.cost += cost;
        cost
    }
}
