//! Decides whether two accesses to one word are a data race.
//!
//! They race if they come from different threads, one writes, and nothing orders them. A barrier
//! orders a block, and any `_sync` function a warp. In a kernel with a fence, whatever a warp does
//! after an atomic or volatile read is taken to be ordered, so a lock that is misused goes unseen.
//!
//! Each word remembers its last write and two reads, so a race with an older access can be missed.
//! Races that programs commonly have on purpose are excused in `is_harmless_with`.

use super::{FoundFault, ThreadAtSite};
use crate::emulator::ir::{AccessKind, LANES};
use crate::evidence::FaultKind;

/// One thread's access to one word.
#[derive(Clone, Copy, Default)]
pub(super) struct WordAccess {
    pub block: u32,
    /// How many barriers its thread block had passed.
    pub barriers: u32,
    /// How many `_sync` functions its warp had passed.
    pub warp_syncs: u16,
    pub site: u32,
    /// The value that was stored, or a hash of it. This is 0 if it is not known.
    pub value: u32,
    pub thread: u16,
    /// One bit for each byte of the word. With none, it stands for no access at all.
    pub bytes: u8,
    pub kind: AccessKind,
    pub is_volatile: bool,
    pub stores_constant: bool,
    pub has_acquired: bool,
}

impl WordAccess {
    pub fn is_plain(&self) -> bool {
        !self.is_volatile && matches!(self.kind, AccessKind::Read | AccessKind::Write)
    }

    #[inline(always)]
    pub fn by_lane(self, lane: usize, value: u32) -> WordAccess {
        WordAccess { thread: self.thread + lane as u16, value, ..self }
    }

    /// The words that an access covers, each with the part of the access that falls in it.
    #[inline(always)]
    pub fn words(self, address: u64, bytes: u64) -> impl Iterator<Item = (u64, WordAccess)> {
        let bytes_in_word = (((1_u32 << bytes.min(4)) - 1) << (address % 4)) as u8;
        (address / 4..address / 4 + bytes.div_ceil(4))
            .map(move |word| (word, WordAccess { bytes: bytes_in_word, ..self }))
    }

    fn thread(&self) -> ThreadAtSite {
        ThreadAtSite {
            block: self.block.into(),
            thread: self.thread.into(),
            site: self.site as usize,
        }
    }

    #[inline(always)]
    fn shares_warp(&self, other: &WordAccess) -> bool {
        self.block == other.block && usize::from(self.thread ^ other.thread) < LANES
    }

    #[inline(always)]
    fn precedes(&self, later: &WordAccess) -> bool {
        self.block == later.block
            && (self.barriers != later.barriers
                || self.thread == later.thread
                || (self.shares_warp(later) && self.warp_syncs != later.warp_syncs))
    }

    #[inline(always)]
    fn races_with(&self, later: &WordAccess) -> bool {
        self.bytes & later.bytes != 0
            && !self.precedes(later)
            && !later.has_acquired
            && !self.is_harmless_with(later)
    }

    fn is_harmless_with(&self, other: &WordAccess) -> bool {
        match (self.kind, other.kind) {
            // Old warp-level code relies on `volatile` and on the lanes moving together.
            _ if !self.is_plain() && !other.is_plain() => true,
            _ if (self.is_volatile || other.is_volatile) && self.shares_warp(other) => true,
            // Many threads may raise one flag.
            (AccessKind::Write, AccessKind::Write) => {
                self.value == other.value || self.value == 0 || other.value == 0
            }
            // Threads may also read a flag while others raise it, as a graph search does with
            // "visited".
            (AccessKind::Read, AccessKind::Write) | (AccessKind::Write, AccessKind::Read) => {
                self.stores_constant || other.stores_constant
            }
            // Looking before an `atomicCAS` or `atomicMax` is the usual way to use them.
            (AccessKind::Read, AccessKind::Replace) | (AccessKind::Replace, AccessKind::Read) => {
                true
            }
            _ => false,
        }
    }
}

/// What is remembered of one word: its last write, and reads by two different threads.
#[derive(Clone, Copy, Default)]
pub(super) struct WordHistory {
    write: WordAccess,
    reads: [WordAccess; 2],
}

impl WordHistory {
    /// Returns the earlier access that this one races with.
    #[inline(always)]
    pub fn visit(&mut self, visit: WordAccess) -> Option<WordAccess> {
        let with_write = self.write.races_with(&visit).then_some(self.write);
        if visit.kind == AccessKind::Read {
            let replaces_first = self.reads[0].bytes == 0 || self.reads[0].precedes(&visit);
            self.reads[usize::from(!replaces_first)] = visit;
            return with_write;
        }
        self.write = visit;
        self.reads.iter().find(|read| read.races_with(&visit)).copied().or(with_write)
    }

    /// One lane's history, taken from a history that stood for the whole warp.
    pub fn of_lane(self, lane: usize) -> WordHistory {
        WordHistory {
            write: self.write.by_lane(lane, 0),
            reads: self.reads.map(|read| read.by_lane(lane, 0)),
        }
    }
}

/// Describes a race. If one of the two accesses is a read, it is named first.
pub(super) fn found(
    later: WordAccess,
    earlier: WordAccess,
    address: u64,
    bytes: u64,
) -> FoundFault {
    let (thread, other) =
        if earlier.kind == AccessKind::Read { (earlier, later) } else { (later, earlier) };
    let found = FoundFault::new(FaultKind::Race, thread.thread());
    FoundFault { other: Some(other.thread()), bytes: Some((address, bytes)), ..found }
}
