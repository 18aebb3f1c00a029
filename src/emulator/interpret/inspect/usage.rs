//! Which allocations a launch read and wrote, and how far. While another stream's kernel could run
//! at the same time, also exactly which bytes.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Access;
use crate::emulator::ir::{AccessKind, InstructionSite, LANES, lanes};
use crate::emulator::memory::LINE;

/// Each worker follows about this many lines of a launch, which keeps all of them under 100 MB.
const MAX_LINES: usize = 1 << 14;

#[derive(Clone, Debug, Default)]
pub struct AllocationUse {
    pub is_read: bool,
    /// The address after the furthest access, and the site of that access.
    pub furthest: (u64, usize),
    /// From the first byte written to the last, and the size of the narrowest write.
    pub written: Option<(Range<u64>, u64)>,
}

impl AllocationUse {
    fn add(&mut self, other: AllocationUse) {
        self.is_read |= other.is_read;
        self.furthest = self.furthest.max(other.furthest);
        self.written = match (self.written.take(), other.written) {
            (Some((one, width)), Some((other, other_width))) => {
                Some((one.start.min(other.start)..one.end.max(other.end), width.min(other_width)))
            }
            (one, other) => one.or(other),
        };
    }
}

/// The plain reads and writes of one line of memory, with one bit for each byte.
#[derive(Clone, Copy, Debug, Default)]
pub struct LineUse {
    /// For reads and then for writes, the bytes and the site of one such access.
    pub accesses: [(u128, usize); 2],
    /// The bytes that got a new value. Writing what is there already can disturb nobody.
    pub changed: u128,
}

#[derive(Default)]
pub struct Usage {
    pub allocations: FxHashMap<usize, AllocationUse>,
    pub lines: FxHashMap<u64, LineUse>,
}

impl Usage {
    pub(super) fn add(&mut self, id: usize, kind: AccessKind, site: usize, access: &Access) {
        let (low, high) = match access.is_dense {
            true => (access.addresses[0], access.addresses[LANES - 1]),
            false => lanes(access.lanes).fold((u64::MAX, 0), |(low, high), lane| {
                (low.min(access.addresses[lane]), high.max(access.addresses[lane]))
            }),
        };
        let end = high + access.bytes;
        self.allocations.entry(id).or_default().add(AllocationUse {
            is_read: kind == AccessKind::Read,
            furthest: (end, site),
            written: (kind != AccessKind::Read).then_some((low..end, access.bytes)),
        });
    }

    /// Atomic and volatile accesses are how kernels rightly share memory, so they are left out.
    pub(super) fn add_bytes(&mut self, about: &InstructionSite, site: usize, access: &Access) {
        let is_plain = matches!(about.kind, AccessKind::Read | AccessKind::Write);
        if !is_plain || about.is_volatile || self.lines.len() >= MAX_LINES {
            return;
        }
        for address in lanes(access.lanes).map(|lane| access.addresses[lane]) {
            let line = self.lines.entry(address / LINE * LINE).or_default();
            let (bytes, seen_at) = &mut line.accesses[usize::from(about.kind == AccessKind::Write)];
            *bytes |= ((1 << access.bytes) - 1) << (address % LINE);
            *seen_at = site;
        }
    }

    pub fn merge(&mut self, other: Usage) {
        for (id, used) in other.allocations {
            self.allocations.entry(id).or_default().add(used);
        }
        for (address, used) in other.lines {
            let line = self.lines.entry(address).or_default();
            line.changed |= used.changed;
            for (own, (bytes, site)) in line.accesses.iter_mut().zip(used.accesses) {
                *own = (own.0 | bytes, if bytes == 0 { own.1 } else { site });
            }
        }
    }
}
