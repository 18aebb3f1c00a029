//! What one multiprocessor of each architecture holds, and so how many blocks run on it at once.

use crate::toolkit::Arch;

pub const WARP_THREADS: u64 = 32;
pub const REGISTERS: u64 = 65_536;
const REGISTER_PARTITIONS: u64 = 4;
/// A warp's registers are allocated in multiples of this.
const REGISTER_UNIT: u64 = 256;

#[derive(Clone, Copy, Debug)]
pub struct Multiprocessor {
    pub threads: u64,
    pub blocks: u64,
    pub shared_bytes: u64,
    /// What the system takes from each block's shared memory.
    pub reserved_shared_bytes: u64,
    shared_unit: u64,
}

/// One launch's demands, for each block.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub threads: u64,
    pub registers_per_thread: u64,
    pub shared_bytes: u64,
}

impl Multiprocessor {
    pub fn of(arch: Arch) -> Multiprocessor {
        let (threads, blocks, shared_kib) = match arch.0 {
            ..=50 | 53 | 60 | 62 => (2048, 32, 64),
            51..=74 => (2048, 32, 96),
            75..=79 => (1024, 16, 64),
            80..=85 => (2048, 32, 164),
            87 => (1536, 16, 164),
            86 | 88 => (1536, 16, 100),
            90..=109 => (2048, 32, 228),
            110..=119 => (1536, 24, 228),
            89 | 120.. => (1536, 24, 100),
        };
        let (reserved_shared_bytes, shared_unit) =
            if arch.0 >= 80 { (1024, 128) } else { (0, 256) };
        Multiprocessor {
            threads,
            blocks,
            shared_bytes: shared_kib * 1024,
            reserved_shared_bytes,
            shared_unit,
        }
    }

    /// The most that a block can have, once it has asked for more than the usual 48 KiB.
    pub fn most_block_shared_bytes(&self) -> u64 {
        self.shared_bytes - self.reserved_shared_bytes
    }

    pub fn resident_blocks(&self, demand: Demand) -> u64 {
        let warps = demand.threads.div_ceil(WARP_THREADS).max(1);
        let warp_registers =
            (demand.registers_per_thread.max(1) * WARP_THREADS).next_multiple_of(REGISTER_UNIT);
        let by_registers =
            REGISTERS / REGISTER_PARTITIONS / warp_registers * REGISTER_PARTITIONS / warps;
        let shared = demand.shared_bytes.min(u32::MAX.into()) + self.reserved_shared_bytes;
        let by_shared = self.shared_bytes.checked_div(shared.next_multiple_of(self.shared_unit));
        (self.threads / WARP_THREADS / warps)
            .min(self.blocks)
            .min(by_registers)
            .min(by_shared.unwrap_or(u64::MAX))
    }
}
