//! Which buffers the L2 cache holds from one launch to the next, and so what a launch takes from
//! the card's memory.

use super::Card;

const MOST_BUFFERS: usize = 64;
/// When the data does not fit in the cache, this share of the fetches that repeat another block's
/// come too late to find it there. Blocks that share data mostly run at about the same time.
const LATE_REUSE: f64 = 0.125;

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

#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryTraffic {
    /// The bytes that the launch read and those that it wrote, each counted once.
    pub data_bytes: f64,
    /// The bytes to and from the card's memory, and what coalescing would leave of them.
    pub bytes: f64,
    pub coalesced_bytes: f64,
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
        self.0.drain(..self.0.len().saturating_sub(MOST_BUFFERS));
    }

    fn held(&self, id: usize) -> f64 {
        self.0.iter().find(|(other, _)| *other == id).map_or(0.0, |(_, bytes)| *bytes)
    }

    pub fn launch(&mut self, card: &Card, buffers: &[BufferUse]) -> MemoryTraffic {
        let distinct = |used: &BufferUse| used.fetched[0].max(used.fetched[1]).min(used.extent);
        let footprint: f64 = buffers.iter().map(distinct).sum();
        // A cache that is half as large as the data is emptied before any of it is used again.
        let overflow = (footprint / card.usable_l2_bytes() - 1.0).clamp(0.0, 1.0);
        let moved = |used: &BufferUse, [read, written]: [f64; 2]| {
            let [first_read, first_written] = [read, written].map(|bytes| bytes.min(used.extent));
            let absent = (first_read - self.held(used.id)).max(0.0);
            let repeated = read + written - first_read - first_written;
            absent + overflow * (first_read - absent + first_written + repeated * LATE_REUSE)
        };
        let mut traffic = MemoryTraffic::default();
        for used in buffers {
            traffic.data_bytes +=
                used.fetched.iter().map(|bytes| bytes.min(used.extent)).sum::<f64>();
            traffic.bytes += moved(used, used.fetched);
            traffic.coalesced_bytes +=
                moved(used, [0, 1].map(|side| used.fetched[side].min(used.needed[side])));
        }
        buffers.iter().for_each(|used| self.touch(card, used.id, distinct(used)));
        traffic
    }
}
