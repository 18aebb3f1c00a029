//! Which buffers the L2 cache holds from one launch to the next, and so what a launch takes from
//! the card's memory.

use super::Card;

const MAX_BUFFERS: usize = 64;
/// When the data does not fit in the cache, this share of the fetches that repeat another block's
/// come too late to find it there. Blocks that share data mostly run at about the same time.
const LATE_REUSE: f64 = 0.125;
/// Stores that fill less than this share of the bytes that they reach have left gaps.
const MOSTLY_WRITTEN: f64 = 0.75;

/// How one launch used one buffer. The pairs are for reading and for writing.
#[derive(Clone, Debug)]
pub struct BufferUse {
    pub id: usize,
    /// The bytes that its blocks fetched, counting a byte once for each block that used it.
    pub fetched: [f64; 2],
    /// The bytes that coalesced accesses would have needed at most.
    pub needed: [f64; 2],
    /// The distance from the lowest address to the highest.
    pub extent: f64,
}

impl BufferUse {
    /// How many of the bytes read another block has already brought to the same multiprocessor.
    /// The blocks that it holds together share any buffer, and all its blocks share a small one.
    fn found_in_l1(&self, card: &Card, blocks: f64, neighbours: f64) -> f64 {
        let in_all = (blocks / card.multiprocessors as f64).max(1.0);
        let fits = self.extent <= card.l1_kib * bytesize::KIB as f64;
        let sharers = if fits { in_all } else { neighbours.min(in_all) };
        let read_by_each = (self.fetched[0] / blocks / self.extent.max(1.0)).min(1.0);
        self.fetched[0] * (1.0 - 1.0 / (1.0 + (sharers - 1.0) * read_by_each))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryTraffic {
    /// The bytes that the launch read and those that it wrote, each counted once.
    pub data_bytes: f64,
    /// The bytes to and from the card's memory, and what coalescing would leave of them.
    pub bytes: f64,
    pub coalesced_bytes: f64,
    /// The share of the blocks' fetches that find another block's bytes in the L1 cache.
    pub shared_fetches: f64,
}

/// Each buffer's id and its bytes in the cache. The most recently used is last.
#[derive(Default)]
pub struct L2Cache(Vec<(usize, f64)>);

impl L2Cache {
    pub fn touch(&mut self, card: &Card, id: usize, bytes: f64) {
        let bytes = bytes.max(self.held(id));
        self.0.retain(|&(other, _)| other != id);
        self.0.push((id, bytes));
        let mut room = card.usable_l2_bytes();
        for (_, bytes) in self.0.iter_mut().rev() {
            *bytes = bytes.min(room);
            room -= *bytes;
        }
        self.0.retain(|&(_, bytes)| bytes > 0.0);
        self.0.drain(..self.0.len().saturating_sub(MAX_BUFFERS));
    }

    fn held(&self, id: usize) -> f64 {
        self.0.iter().find(|(other, _)| *other == id).map_or(0.0, |(_, bytes)| *bytes)
    }

    /// `neighbours` is how many blocks a multiprocessor holds at once.
    pub fn launch(
        &mut self,
        card: &Card,
        buffers: &[BufferUse],
        blocks: f64,
        neighbours: f64,
    ) -> MemoryTraffic {
        let distinct = |used: &BufferUse| used.fetched[0].max(used.fetched[1]).min(used.extent);
        // The cache keeps room for a whole line, which is two fetches, however little is used.
        let room = |used: &BufferUse| match used.needed[0].max(used.needed[1]) < distinct(used) {
            true => (2.0 * distinct(used)).min(used.extent),
            false => distinct(used),
        };
        let footprint: f64 = buffers.iter().map(room).sum();
        // A cache that is half as large as the data is emptied before any of it is used again.
        let overflow = (footprint / card.usable_l2_bytes() - 1.0).clamp(0.0, 1.0);
        let moved = |used: &BufferUse, [read, written]: [f64; 2]| {
            let [first_read, first_written] = [read, written].map(|bytes| bytes.min(used.extent));
            let absent = (first_read - self.held(used.id)).max(0.0);
            let repeated = read + written - first_read - first_written;
            // A sector that is only partly written must be read from memory first.
            let has_gaps = used.needed[1] < first_written * MOSTLY_WRITTEN;
            let completed = if has_gaps { (first_written - first_read).max(0.0) } else { 0.0 };
            let later = first_read - absent + first_written + completed + repeated * LATE_REUSE;
            absent + overflow * later
        };
        let mut traffic = MemoryTraffic::default();
        for used in buffers {
            traffic.data_bytes +=
                used.fetched.iter().map(|bytes| bytes.min(used.extent)).sum::<f64>();
            traffic.bytes += moved(used, used.fetched);
            traffic.coalesced_bytes +=
                moved(used, [0, 1].map(|side| used.fetched[side].min(used.needed[side])));
        }
        let spared = buffers.iter().map(|used| used.found_in_l1(card, blocks, neighbours));
        let fetched: f64 = buffers.iter().flat_map(|used| used.fetched).sum();
        traffic.shared_fetches = spared.sum::<f64>() / fetched.max(1.0);
        buffers.iter().for_each(|used| self.touch(card, used.id, distinct(used)));
        traffic
    }
}
