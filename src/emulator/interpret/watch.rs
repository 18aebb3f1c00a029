//! Bytes that something else used while a kernel was queued, with nothing to order the two.

use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Watch {
    pub range: Range<u64>,
    /// If the other party only read the bytes, the kernel may read them too.
    pub was_written: bool,
}

/// A kernel's watches, arranged for searching. A watch's id is its index as given.
#[derive(Default)]
pub struct Watches {
    /// For reads and for writes: ranges in order, none overlapping, each with its id.
    conflicts: [Vec<(Range<u64>, usize)>; 2],
}

impl Watches {
    pub fn new<'a>(watches: impl Iterator<Item = &'a Watch> + Clone) -> Watches {
        let arrange = |kernel_writes: bool| {
            let relevant =
                watches.clone().enumerate().filter(|(_, watch)| kernel_writes || watch.was_written);
            let mut ranges: Vec<_> =
                relevant.map(|(id, watch)| (watch.range.clone(), id)).collect();
            ranges.sort_by_key(|(range, _)| range.start);
            let mut covered = 0;
            ranges.retain_mut(|(range, _)| {
                range.start = range.start.max(covered);
                covered = covered.max(range.end);
                range.start < range.end
            });
            ranges
        };
        Watches { conflicts: [false, true].map(arrange) }
    }

    #[inline(always)]
    pub fn any(&self, is_write: bool) -> bool {
        !self.conflicts[usize::from(is_write)].is_empty()
    }

    /// The first watch that an access conflicts with.
    pub fn touched_by(&self, access: Range<u64>, is_write: bool) -> Option<usize> {
        let ranges = &self.conflicts[usize::from(is_write)];
        let (range, id) =
            ranges.get(ranges.partition_point(|(range, _)| range.end <= access.start))?;
        (range.start < access.end).then_some(*id)
    }
}
