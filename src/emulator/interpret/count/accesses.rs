//! Counts one warp's load, store or atomic, by the memory that it uses.

use super::banks::{self, Passes};
use super::latency::SHARED_CYCLES;
use super::{Counting, sectors};
use crate::cuda::model::{Pressure, SECTOR_BYTES, Work};
use crate::cuda::ptx::{AccessOp, AtomicOp, MemoryAccess, StateSpace};
use crate::emulator::interpret::WarpContext;
use crate::emulator::interpret::access::MemoryKind;
use crate::emulator::interpret::inspect::Access;
use crate::emulator::ir::machine::VECTOR_BYTES;
use crate::emulator::ir::{InstructionSite, LANES, LaneRow, Mask, lanes};
use crate::emulator::memory::LINE;
use crate::evidence::Counter;

/// A block that uses more sectors than this has long since pushed the first out of the L1 cache.
const MAX_SEEN_SECTORS: usize = 1 << 15;
/// Atomics that are spread over this many lines cannot make any one of them a bottleneck.
const MAX_ATOMIC_LINES: usize = 1 << 12;
/// Memory sends sectors to the L2 cache in pairs.
const FETCH_BYTES: f64 = 2.0 * SECTOR_BYTES as f64;
/// The L2 cache takes a sector this many times as slowly as it gives one.
const STORE_WEIGHT: f64 = 1.7;
/// Shared memory has no addition of floats, so that is a loop of a load and a compare-and-swap.
const FLOAT_ATOMIC_PASSES: f64 = 3.3;
/// An atomic on a float holds up the next one on its address for this many turns.
const FLOAT_ATOMIC_TURNS: f64 = 2.4;
/// The atomics on this many neighbouring bytes all go to one part of the L2 cache.
const ATOMIC_REGION_BYTES: u64 = 512;
/// This bit of a sector's key tells a written sector from a read one.
const WRITTEN: u64 = 1 << 63;

/// The active lanes' values in order, and how many there are.
#[inline(always)]
fn sorted(mask: Mask, value: impl Fn(usize) -> u64) -> (LaneRow<u64>, usize) {
    let mut values = [0; LANES];
    let count = values.iter_mut().zip(lanes(mask)).map(|(at, lane)| *at = value(lane)).count();
    values[..count].sort_unstable();
    (values, count)
}

pub(super) fn add_instruction(work: &mut Work, lanes: Mask, weight: f64) {
    work[Counter::Instructions] += weight;
    work[Counter::MemoryInstructions] += weight;
    work[Counter::ThreadInstructions] += weight * f64::from(lanes.count_ones());
}

impl WarpContext<'_> {
    #[inline(never)]
    pub(in crate::emulator::interpret) fn count_access(
        &mut self,
        place: MemoryKind,
        access: &Access,
    ) {
        let (site, warp, width) = (self.site, self.warp.index, self.launch.block[0]);
        let InstructionSite { line, is_texture, adds_one, .. } = self.launch.kernel.sites[site];
        let is_constant =
            matches!(place, MemoryKind::Global(id) if self.memory.allocation(id).is_constant());
        let counting = self.counting();
        let Some((instruction, in_vector)) = counting.access else { return };
        match place {
            // A device function's arguments are in local memory here, and in registers on a GPU.
            _ if instruction.space == Some(StateSpace::Param) => return,
            MemoryKind::Param => return,
            MemoryKind::Local => return counting.local(line, instruction.op, access),
            MemoryKind::Global(_) if is_constant => return counting.constant(line, access),
            MemoryKind::Shared => counting.shared(line, instruction, in_vector, adds_one, access),
            MemoryKind::Global(id) if let AccessOp::Atomic { op, .. } = instruction.op => {
                counting.atomic(line, id, (op, instruction), access)
            }
            MemoryKind::Global(id) => {
                let room = &mut [0; LANES];
                let touched = sectors::touched(access, room);
                let mut needed = touched.len() as u64;
                // A texture's cache is made for scattered reads, so none of them is a waste.
                if !is_texture {
                    let count = sectors::count(access, needed, warp * LANES, width as usize);
                    counting.tally.sectors.entry(site).or_default().add(count);
                    needed = count.needed;
                }
                counting.global(
                    line,
                    id,
                    instruction.op == AccessOp::Store,
                    (touched, needed),
                    access,
                );
            }
        }
        counting.warps[warp].working |= access.lanes;
    }
}

impl Counting {
    fn global(
        &mut self,
        line: Option<usize>,
        id: usize,
        stores: bool,
        (sectors, needed): (&[u64], u64),
        access: &Access,
    ) {
        let (touched, mut missed, mut fetches) = (sectors.len() as f64, 0.0, 0.0);
        if self.seen.len() > MAX_SEEN_SECTORS {
            self.seen.clear();
        }
        for &sector in sectors {
            let key = if stores { sector | WRITTEN } else { sector };
            let is_new = self.seen.insert(key);
            // Every store goes through to the L2 cache.
            missed += f64::from(is_new || stores);
            fetches += f64::from(is_new && !self.seen.contains(&(key ^ 1)));
        }
        let in_line = LINE / SECTOR_BYTES;
        let passes = sectors.chunk_by(|one, next| one / in_line == next / in_line).count() as f64;
        let (needed, weight) = (needed as f64, self.weight);
        let l2_weight = if stores { weight * STORE_WEIGHT } else { weight };

        let work = self.tally.lines.entry(line).or_default();
        add_instruction(work, access.lanes, weight);
        let (requests, moved) = match stores {
            true => (Counter::GlobalStoreRequests, Counter::GlobalStoreSectors),
            false => (Counter::GlobalLoadRequests, Counter::GlobalLoadSectors),
        };
        work[requests] += weight;
        work[moved] += weight * touched;
        work[Pressure::GlobalPasses] += weight * passes;
        work[Pressure::StorePasses] += weight * passes * f64::from(stores);
        work[Pressure::L2Sectors] += l2_weight * missed;
        work[Pressure::WideAccesses] +=
            f64::from(self.access.is_some_and(|(one, _)| one.kind.bits() == 64));
        if needed < touched {
            let wasted = weight * (passes - (needed / in_line as f64).ceil()).max(0.0);
            work[Pressure::WastedPasses] += wasted;
            work[Pressure::WastedStorePasses] += wasted * f64::from(stores);
            // The other fields of a struct find their sectors in the cache, which evens this out.
            work[Pressure::WastedL2Sectors] += l2_weight * (missed - needed);
        }
        let buffer = self.tally.buffers.entry(id).or_default();
        buffer.fetched[usize::from(stores)] += weight * fetches * FETCH_BYTES;
        buffer.needed[usize::from(stores)] += weight * needed * SECTOR_BYTES as f64;
        buffer.reach(sectors[0] * SECTOR_BYTES, (sectors[sectors.len() - 1] + 1) * SECTOR_BYTES);
        let latencies = self.plan.latencies;
        self.access_cycles = if missed > 0.0 { latencies.miss } else { latencies.hit };
    }

    /// The L2 cache does one atomic at a time on an address, and those of one sector together.
    fn atomic(
        &mut self,
        line: Option<usize>,
        id: usize,
        (op, instruction): (AtomicOp, MemoryAccess),
        access: &Access,
    ) {
        let (addresses, count) = sorted(access.lanes, |lane| access.addresses[lane]);
        let addresses = &addresses[..count];
        // The compiler has the warp combine its integers first if they all go to one address.
        let is_combined = addresses[0] == addresses[count - 1]
            && instruction.kind.is_integer()
            && !matches!(op, AtomicOp::Exchange | AtomicOp::CompareAndSwap);
        let (weight, tally) = (self.weight, &mut self.tally);
        let work = tally.lines.entry(line).or_default();
        let buffer = tally.buffers.entry(id).or_default();
        add_instruction(work, access.lanes, weight);
        work[Counter::GlobalAtomics] += weight * count as f64;
        work[Counter::AtomicConflicts] +=
            weight * (count - addresses.chunk_by(u64::eq).count()) as f64;
        for sector in addresses.chunk_by(|one, next| one / SECTOR_BYTES == next / SECTOR_BYTES) {
            let max_alike = sector.chunk_by(u64::eq).map(<[u64]>::len).max().unwrap_or(1);
            let each = if instruction.kind.is_float() { FLOAT_ATOMIC_TURNS } else { 1.0 };
            let turns = if is_combined { 1.0 } else { 1.0 + (max_alike - 1) as f64 * each };
            work[Pressure::AtomicTurns] += weight * turns;
            work[Pressure::GlobalPasses] += weight;
            work[Pressure::L2Sectors] += weight;
            if self.seen.insert((sector[0] / SECTOR_BYTES) | WRITTEN) {
                buffer.fetched = buffer.fetched.map(|bytes| bytes + weight * SECTOR_BYTES as f64);
                buffer.needed = buffer.fetched;
            }
            let region = sector[0] / ATOMIC_REGION_BYTES;
            if tally.atomic_lines.len() < MAX_ATOMIC_LINES
                || tally.atomic_lines.contains_key(&region)
            {
                tally.atomic_lines.entry(region).or_default().add(line, self.block, turns, weight);
            }
        }
        buffer.reach(addresses[0], addresses[count - 1] + access.bytes);
        self.access_cycles = self.plan.latencies.miss;
    }

    fn shared(
        &mut self,
        line: Option<usize>,
        instruction: MemoryAccess,
        in_vector: Option<u8>,
        adds_one: bool,
        access: &Access,
    ) {
        let Access { addresses, lanes: mask, bytes, .. } = *access;
        self.access_cycles = SHARED_CYCLES;
        let is_aligned = |&offset: &u8| {
            lanes(mask).all(|lane| addresses[lane] % VECTOR_BYTES == u64::from(offset))
        };
        let bytes = match in_vector.filter(is_aligned) {
            Some(0) => VECTOR_BYTES,
            Some(_) => return,
            None => bytes,
        };
        let Passes { made, needed } = match access.is_dense && bytes == 4 {
            true => Passes { made: 1, needed: 1 },
            false => banks::passes(addresses, mask, bytes, true),
        };
        let (weight, work) = (self.weight, self.tally.lines.entry(line).or_default());
        add_instruction(work, mask, weight);
        work[Counter::SharedRequests] += weight;
        let AccessOp::Atomic { op, .. } = instruction.op else {
            work[Counter::SharedPasses] += weight * f64::from(made);
            work[Counter::BankConflicts] += weight * f64::from(made - needed);
            return;
        };
        // Which banks an atomic uses depends on the data, so that is not counted as a conflict.
        let is_merged = adds_one && self.plan.merges_increments;
        let turns = f64::from(banks::passes(addresses, mask, bytes, is_merged).made);
        let (values, count) = sorted(mask, |lane| addresses[lane]);
        let max_alike = values[..count].chunk_by(u64::eq).map(<[u64]>::len).max().unwrap_or(1);
        // Of the lanes that share an address, one succeeds in each round of the compare-and-swap
        // loop.
        let (each, rounds) = match op == AtomicOp::Add && instruction.kind.is_float() {
            true => (FLOAT_ATOMIC_PASSES, (1 + max_alike) as f64 / 2.0),
            false => (1.0, 1.0),
        };
        work[Counter::SharedAtomics] += weight * count as f64;
        work[Counter::AtomicConflicts] +=
            weight * (count - values[..count].chunk_by(u64::eq).count()) as f64;
        work[Counter::SharedPasses] += weight * each * turns * rounds;
        work[Pressure::AtomicReplays] += weight * each * (turns * rounds - f64::from(made));
    }

    /// The same word of neighbouring lanes lies side by side in local memory.
    fn local(&mut self, line: Option<usize>, op: AccessOp, access: &Access) {
        const LANES_IN_SECTOR: u64 = 8;
        let place = |lane: usize| access.addresses[lane] / 4 * 4 + lane as u64 / LANES_IN_SECTOR;
        let (places, count) = sorted(access.lanes, place);
        let words = access.bytes.div_ceil(4) as f64;
        let sectors = places[..count].chunk_by(u64::eq).count() as f64 * words;
        let passes =
            places[..count].chunk_by(|one, next| one / 4 == next / 4).count() as f64 * words;
        let (weight, work) = (self.weight, self.tally.lines.entry(line).or_default());
        add_instruction(work, access.lanes, weight);
        work[Counter::LocalSectors] += weight * sectors;
        work[Pressure::OtherPasses] += weight * passes;
        if op == AccessOp::Store {
            work[Pressure::L2Sectors] += weight * sectors * STORE_WEIGHT;
        }
        self.access_cycles = self.plan.latencies.hit;
    }

    /// One address is a free operand. Constant memory serves several of them one after another.
    fn constant(&mut self, line: Option<usize>, access: &Access) {
        let (addresses, count) = sorted(access.lanes, |lane| access.addresses[lane]);
        let distinct = addresses[..count].chunk_by(u64::eq).count();
        if distinct > 1 {
            let (weight, work) = (self.weight, self.tally.lines.entry(line).or_default());
            add_instruction(work, access.lanes, weight);
            work[Pressure::OtherPasses] += weight * distinct as f64;
            self.access_cycles = self.plan.latencies.hit;
        }
    }
}
