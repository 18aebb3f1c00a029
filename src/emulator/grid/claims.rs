//! Divides an allocation between the workers, so that each can write its own part directly.
//!
//! The division is only a guess, made from where each worker's first stores went. Every access is
//! checked against it, so a wrong guess costs time but changes no result.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::emulator::ir::{LaneRow, Mask, lanes};
use crate::emulator::memory::{Allocation, AllocationSet};

const MAX_SAMPLES: usize = 1024;

/// Where a worker has stored in one allocation.
pub struct Footprint {
    allocation: usize,
    extent: Range<u64>,
    lowest: u64,
    highest: u64,
    /// The starts of its first runs of neighbouring elements.
    samples: Vec<u64>,
    /// It has grown since the claims were made.
    is_new: bool,
}

impl Footprint {
    pub fn among<'a>(
        footprints: &'a mut Vec<Footprint>,
        allocation: &Allocation,
    ) -> &'a mut Footprint {
        let index = footprints
            .iter()
            .position(|known| known.allocation == allocation.id)
            .unwrap_or_else(|| {
                let (allocation, extent) = (allocation.id, allocation.range.clone());
                footprints.push(Footprint {
                    allocation,
                    extent,
                    lowest: u64::MAX,
                    highest: 0,
                    samples: Vec::new(),
                    is_new: true,
                });
                footprints.len() - 1
            });
        &mut footprints[index]
    }

    pub fn add<const N: usize>(&mut self, addresses: &LaneRow<u64>, mask: Mask) {
        let mut end = 0;
        for address in
            lanes(mask).map(|lane| addresses[lane]).filter(|address| self.extent.contains(address))
        {
            (self.lowest, self.highest) = (self.lowest.min(address), self.highest.max(address));
            if std::mem::replace(&mut end, address + N as u64) != address
                && self.samples.len() < MAX_SAMPLES
            {
                self.samples.push(address);
            }
        }
        self.is_new = true;
    }
}

/// The same span of bytes in every period. The rows of a matrix are one span with an endless period,
/// while its columns, and a grid-stride loop, come round again.
#[derive(Clone, Copy, Default)]
pub struct Claim {
    /// The start of a span, which is not above any address of the allocation unless it is the only one.
    origin: u64,
    span: u64,
    /// It is 0 if there is only one span.
    pub period: u64,
    /// 2^64 divided by the period, which makes a remainder a multiplication.
    inverse: u64,
}

impl Claim {
    #[inline(always)]
    fn phase(&self, address: u64) -> u64 {
        let offset = address.wrapping_sub(self.origin);
        let rest =
            offset - ((u128::from(offset) * u128::from(self.inverse)) >> 64) as u64 * self.period;
        if rest >= self.period { rest - self.period } else { rest }
    }

    /// The span that starts at or before this address.
    #[inline(always)]
    pub fn piece(&self, address: u64) -> Range<u64> {
        let start = address.wrapping_sub(self.phase(address));
        start..start + self.span
    }

    /// What lies between this claim's spans around an address, unless the address is in one.
    #[inline(always)]
    pub fn gap_around(&self, address: u64) -> Option<Range<u64>> {
        let piece = self.piece(address);
        match self.period {
            _ if piece.contains(&address) => None,
            0 if address < piece.start => Some(0..piece.start),
            0 => Some(piece.end..u64::MAX),
            period => Some(piece.end..piece.start + period),
        }
    }

    #[inline(always)]
    pub fn holds<const N: usize>(&self, addresses: &LaneRow<u64>, mask: Mask) -> bool {
        let Some(last) = self.span.checked_sub(N as u64) else { return mask == 0 };
        lanes(mask).fold(true, |all, lane| all & (self.phase(addresses[lane]) <= last))
    }
}

/// For each allocation that is divided, each worker's claim.
#[derive(Clone, Default)]
pub struct Claims(BTreeMap<usize, Vec<Claim>>);

impl Claims {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn divides_any(&self, allocations: AllocationSet) -> bool {
        self.0.keys().any(|&id| allocations.may_hold(id))
    }

    pub fn of(&self, allocation: usize, worker: usize) -> Option<Claim> {
        self.0.get(&allocation).map(|claims| claims.get(worker).copied().unwrap_or_default())
    }

    /// Divides anew each allocation whose footprints have grown, and says whether there are now more.
    pub fn learn(&mut self, workers: &mut [&mut Vec<Footprint>]) -> bool {
        let before = self.0.len();
        let footprints = workers.iter_mut().flat_map(|footprints| footprints.iter_mut());
        let mut grown: Vec<usize> = footprints
            .filter_map(|one| std::mem::take(&mut one.is_new).then_some(one.allocation))
            .collect();
        grown.sort_unstable();
        grown.dedup();
        for allocation in grown {
            let own = |(worker, footprints): (usize, &&mut Vec<Footprint>)| {
                Some((
                    worker,
                    footprints
                        .iter()
                        .position(|one| one.allocation == allocation && !one.samples.is_empty())?,
                ))
            };
            let places = workers.iter().enumerate().filter_map(own);
            match divide(
                places.map(|(worker, index)| (worker, &workers[worker][index])).collect(),
                workers.len(),
            ) {
                Some(claims) => self.0.insert(allocation, claims),
                None => self.0.remove(&allocation),
            };
        }
        self.0.len() > before
    }
}

/// Gives each worker everything from its lowest store up to the next worker's.
fn divide(mut footprints: Vec<(usize, &Footprint)>, workers: usize) -> Option<Vec<Claim>> {
    footprints.sort_by_key(|(_, footprint)| footprint.lowest);
    let (first, last) = (footprints.first()?.1, footprints.last()?.1);
    let are_apart = footprints.windows(2).all(|pair| pair[0].1.highest < pair[1].1.lowest);
    // Otherwise the first worker comes round again after the last one's start.
    let again = first.samples.iter().copied().filter(|&address| address > last.lowest).min();
    let (start, end) =
        if are_apart { (first.extent.start, first.extent.end) } else { (first.lowest, again?) };
    let period = if are_apart { 0 } else { end - start };
    let mut claims = vec![Claim::default(); workers];
    for (place, &(worker, footprint)) in footprints.iter().enumerate() {
        let lowest = if place == 0 { start } else { footprint.lowest };
        let span = footprints.get(place + 1).map_or(end, |(_, next)| next.lowest) - lowest;
        let origin = lowest
            - if are_apart { 0 } else { (lowest - first.extent.start).next_multiple_of(period) };
        let claim =
            Claim { origin, span, period, inverse: u64::MAX.checked_div(period).unwrap_or(0) };
        footprint.samples.iter().all(|&address| claim.phase(address) < span).then_some(())?;
        claims[worker] = claim;
    }
    Some(claims)
}
