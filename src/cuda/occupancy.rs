//! A card's limits: the launches that it accepts, and how many blocks one multiprocessor holds.

use crate::cuda::arch::Arch;
use crate::evidence::Kernel;

pub const WARP_THREADS: u64 = 32;
pub const MAX_BLOCK_THREADS: u64 = 1024;
pub const MAX_BLOCK_SIDES: [u64; 3] = [1024, 1024, 64];
pub const MAX_GRID_SIDES: [u64; 3] = [i32::MAX as u64, 65_535, 65_535];
/// A block can have this much shared memory without asking for more.
pub const DEFAULT_SHARED_BYTES: u64 = 48 << 10;
pub const REGISTERS: u64 = 65_536;
const REGISTER_PARTITIONS: u64 = 4;
/// A warp's registers are allocated in multiples of this.
const REGISTER_UNIT: u64 = 256;

/// Whether the sides of a grid and of its blocks are within every card's limits.
pub fn is_possible_shape(grid: [u32; 3], block: [u32; 3]) -> bool {
    let fits = |sides: [u32; 3], max: [u64; 3]| {
        sides.iter().zip(max).all(|(&side, max)| (1..=max).contains(&side.into()))
    };
    fits(grid, MAX_GRID_SIDES)
        && fits(block, MAX_BLOCK_SIDES)
        && u64::from(block.iter().product::<u32>()) <= MAX_BLOCK_THREADS
}

#[derive(Clone, Copy, Debug)]
pub struct Multiprocessor {
    pub threads: u64,
    pub blocks: u64,
    pub shared_bytes: u64,
    /// What the system takes from each block's shared memory.
    pub reserved_shared_bytes: u64,
    shared_unit: u64,
    /// Only newer architectures run short of these.
    barriers: Option<u64>,
}

/// One launch's demands, for each block.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub threads: u64,
    pub registers_per_thread: u64,
    pub shared_bytes: u64,
    pub barriers: u64,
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
            90..=100 | 102..=109 => (2048, 32, 228),
            101 | 110..=119 => (1536, 24, 228),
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
            barriers: (arch.0 >= 90).then_some(if matches!(arch.0, 101 | 110 | 120..) {
                blocks
            } else {
                2 * blocks
            }),
        }
    }

    /// The most that a block can have, once it has asked for more than the usual 48 KiB.
    pub fn max_block_shared_bytes(&self) -> u64 {
        self.shared_bytes - self.reserved_shared_bytes
    }

    pub fn resident_blocks(&self, demand: Demand) -> u64 {
        self.occupancy(demand).blocks
    }

    pub fn occupancy(&self, demand: Demand) -> Occupancy {
        let warps = demand.threads.div_ceil(WARP_THREADS).max(1);
        let registers = demand.registers_per_thread.clamp(1, REGISTERS);
        let warp_registers = (registers * WARP_THREADS).next_multiple_of(REGISTER_UNIT);
        let shared = demand.shared_bytes.min(u32::MAX.into()) + self.reserved_shared_bytes;
        let limits = [
            (Some(self.threads / WARP_THREADS / warps), Limiter::Warps),
            (Some(self.blocks), Limiter::Blocks),
            (
                Some(
                    REGISTERS / REGISTER_PARTITIONS / warp_registers * REGISTER_PARTITIONS / warps,
                ),
                Limiter::Registers,
            ),
            (
                self.shared_bytes.checked_div(shared.next_multiple_of(self.shared_unit)),
                Limiter::SharedMemory,
            ),
            (
                self.barriers.and_then(|barriers| barriers.checked_div(demand.barriers)),
                Limiter::Barriers,
            ),
        ];
        let tightest = limits
            .into_iter()
            .filter_map(|(blocks, limiter)| Some((blocks?, limiter)))
            .min_by_key(|(blocks, _)| *blocks);
        let (blocks, limiter) = tightest.expect("warps always limit");
        Occupancy {
            blocks,
            fraction: (blocks * warps * WARP_THREADS) as f64 / self.threads as f64,
            limiter,
        }
    }
}

impl Demand {
    pub fn of(kernel: &Kernel, threads: u64, dynamic_shared_bytes: u64) -> Demand {
        let shared_bytes = kernel.shared_bytes.saturating_add(dynamic_shared_bytes);
        Demand {
            threads,
            registers_per_thread: kernel.registers,
            shared_bytes,
            barriers: kernel.barriers,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Occupancy {
    pub blocks: u64,
    /// The resident warps, as a fraction of the most that a multiprocessor can hold.
    pub fraction: f64,
    pub limiter: Limiter,
}

#[derive(Clone, Copy, Debug)]
pub enum Limiter {
    Warps,
    Blocks,
    Registers,
    SharedMemory,
    Barriers,
}

impl Limiter {
    pub fn noun(self) -> &'static str {
        match self {
            Limiter::Warps => "warps",
            Limiter::Blocks => "blocks",
            Limiter::Registers => "registers",
            Limiter::SharedMemory => "shared memory",
            Limiter::Barriers => "barriers",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_on_blocks_and_barriers_are_those_of_nvidias_occupancy_header() {
        let limits = |arch| {
            let multiprocessor = Multiprocessor::of(Arch(arch));
            (multiprocessor.blocks, multiprocessor.barriers)
        };
        assert_eq!([75, 80, 86, 87, 89].map(|arch| limits(arch).0), [16, 32, 16, 16, 24]);
        assert_eq!([90, 100, 103].map(limits), [(32, Some(64)); 3]);
        assert_eq!([101, 110, 120, 121].map(limits), [(24, Some(24)); 4]);
    }
}
