//! One thread block: its warps take turns, each running until it must wait for the others.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::inspect::{SharedShadow, check_barrier, share_knowledge};
use super::paths::State;
use super::warp::{self, Pause};
use super::{Effects, GridLaunch, Stop, Warp, WarpContext, coordinates};
use crate::cuda::ptx::SpecialRegister;
use crate::emulator::budget::Ticks;
use crate::emulator::ir::{
    ALL_LANES, KernelCode, LANES, LaneRow, Mask, SHARED_GAP, SharedVariable, row_of,
};
use crate::emulator::memory::Memory;

/// Rounds in which warps only polled, after which other blocks get a turn.
const MAX_POLLING_ROUNDS: u32 = 2;
/// How long a block runs between checks for an endless loop.
const BETWEEN_SNAPSHOTS: Ticks = Ticks(1 << 21);

/// Where a launch's shared variables are.
pub struct SharedLayout {
    pub variables: Vec<SharedVariable>,
    pub dynamic_bytes: u64,
    pub bytes: usize,
}

impl SharedLayout {
    pub fn new(kernel: &KernelCode, dynamic_bytes: u64) -> SharedLayout {
        let range = kernel.dynamic_shared..kernel.dynamic_shared + dynamic_bytes;
        let dynamic = (dynamic_bytes > 0 || kernel.uses_dynamic_shared || kernel.shared.is_empty())
            .then(|| SharedVariable { name: String::new(), range });
        let variables: Vec<SharedVariable> = kernel.shared.iter().cloned().chain(dynamic).collect();
        let bytes = variables.last().map_or(0, |last| last.range.end as usize);
        SharedLayout { variables, dynamic_bytes, bytes }
    }

    /// The variable that contains this offset, or that an access there has overrun.
    #[inline(always)]
    pub fn variable_at(&self, offset: u64) -> &SharedVariable {
        &self.variables[self.index_at(offset)]
    }

    #[inline(always)]
    pub(super) fn index_at(&self, offset: u64) -> usize {
        let is_near = |variable: &SharedVariable| variable.range.start <= offset + SHARED_GAP / 2;
        self.variables.iter().rposition(is_near).unwrap_or(0)
    }
}

/// A group of threads that reached a barrier together, named by its first thread.
#[derive(Clone, Copy, Hash)]
pub struct Arrival {
    pub site: usize,
    /// The basic block that ends in the barrier.
    pub block: usize,
    pub thread: usize,
}

#[derive(Clone, Copy, Default, Hash)]
pub struct BarrierState {
    pub arrived: u32,
    pub expected: Option<u32>,
    pub votes: u32,
    pub first: Option<Arrival>,
    /// Threads that reached a different `__syncthreads` from the first arrivals.
    pub elsewhere: Option<Arrival>,
}

pub(super) const BARRIERS: usize = 16;

#[derive(Default, Hash)]
pub(super) struct Barriers {
    states: [BarrierState; BARRIERS],
    /// The highest barrier that has been used. Nearly all kernels use only the first.
    last_used: usize,
}

impl Barriers {
    #[inline(always)]
    pub fn enter(&mut self, id: usize) -> &mut BarrierState {
        self.last_used = self.last_used.max(id);
        &mut self.states[id]
    }

    fn used(&mut self) -> &mut [BarrierState] {
        &mut self.states[..=self.last_used]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockProgress {
    Finished,
    /// It may be waiting for another block.
    Polling,
    /// It has used its ticks for this epoch, filled the write buffer, or can be taken over.
    Interrupted,
}

/// Where a block's warps are, when that is simple enough for machine code to go on from there.
pub struct Standing<'a> {
    pub warps: &'a [Warp],
    /// The warp whose turn it is, and its basic block.
    pub turn: usize,
    pub current: usize,
    /// The basic block after the barrier at which the earlier warps wait, and the one at which the
    /// later warps are ready. There is none if those warps have finished.
    pub earlier: Option<usize>,
    pub later: Option<usize>,
    /// How many threads have voted for that barrier, and how many have come to it.
    pub votes: (u32, u32),
}

#[derive(Default)]
pub struct Block {
    pub index: u64,
    pub ticks: Ticks,
    warps: Vec<Warp>,
    shared: Vec<u8>,
    shadow: Option<SharedShadow>,
    /// The costly checks run until the block has used this many ticks.
    pub inspected_until: Ticks,
    /// Its work is counted until it has used this many.
    pub counted_until: Ticks,
    /// Its values are followed until it has used this many.
    pub followed_until: Ticks,
    barriers: Barriers,
    /// The warp whose turn it is, and whether any has polled in this round.
    turn: usize,
    round_polled: bool,
    /// Hashes of the states that it has been in since global memory last changed.
    snapshots: HashSet<u64>,
    last_snapshot: Ticks,
    pub is_repeating: bool,
    /// It is no longer examined, and has stopped where machine code can go on with it.
    pub can_be_taken_over: bool,
    /// Machine code has given it up.
    stays_interpreted: bool,
}

impl Block {
    pub fn new(launch: &GridLaunch) -> Block {
        Block {
            warps: Block::new_warps(launch),
            shared: vec![0; launch.shared.bytes],
            ..Block::default()
        }
    }

    /// The warps in the order of their turns, with the special registers that all blocks share.
    pub fn new_warps(launch: &GridLaunch) -> Vec<Warp> {
        let new_warp = |index| {
            let mut warp = Warp::default();
            (warp.index, warp.live) = (index, first_lanes(launch, index));
            warp.registers = launch.kernel.registers.clone();
            for &(special, slot) in &launch.kernel.specials {
                warp.registers.set_row(slot, special_row(special, launch, index), ALL_LANES);
            }
            warp
        };
        let mut warps: Vec<_> =
            (0..launch.threads_per_block().div_ceil(LANES)).map(new_warp).collect();
        if launch.reordering.is_reversed {
            warps.reverse();
        }
        warps
    }

    /// Roughly how much memory one block takes.
    pub fn bytes(launch: &GridLaunch) -> u64 {
        let shadow = if launch.inspects { 22 * launch.shared.bytes } else { 0 };
        let warp = launch.kernel.registers.bytes()
            + LANES * launch.kernel.main().frame_bytes
            + size_of::<Warp>();
        (launch.threads_per_block().div_ceil(LANES) * warp + launch.shared.bytes + shadow) as u64
    }

    /// Resets this storage to run the thread block with this index.
    pub fn start(&mut self, launch: &GridLaunch, index: u64, allowance: Ticks) {
        self.inspected_until = allowance;
        self.index = index;
        self.ticks = Ticks(0);
        self.last_snapshot = Ticks(0);
        self.turn = 0;
        self.round_polled = false;
        self.forget_snapshots();
        (self.can_be_taken_over, self.stays_interpreted) = (false, false);
        launch.refresh_shared(&mut self.shared);
        if allowance > Ticks(0) {
            let shadow = self.shadow.get_or_insert_with(|| SharedShadow::new(&launch.shared));
            shadow.start_block(&launch.shared);
        }
        self.barriers.used().fill(BarrierState::default());
        for warp in &mut self.warps {
            warp.start(launch.kernel, first_lanes(launch, warp.index));
        }
        let place = coordinates(index, launch.grid);
        for &(special, slot) in &launch.kernel.specials {
            let value = match special {
                SpecialRegister::BlockIndex(axis) => place[axis].into(),
                SpecialRegister::Multiprocessor => index % launch.multiprocessors,
                _ => continue,
            };
            self.warps.iter_mut().for_each(|warp| warp.registers.fill(slot, value));
        }
    }

    pub fn follow_for(&mut self, ticks: Ticks) {
        self.followed_until = ticks;
        self.warps.iter_mut().for_each(|warp| warp.tags = (ticks > Ticks(0)).then(Box::default));
    }

    pub fn longest_warp(&self) -> Ticks {
        self.warps.iter().map(|warp| warp.ticks).max().unwrap_or_default()
    }

    pub fn shared(&self) -> &[u8] {
        &self.shared
    }

    /// Goes on just after a barrier, at this basic block. `restore` sets each warp in its turn.
    pub fn resume(
        &mut self,
        block: usize,
        shared: &[u8],
        mut restore: impl FnMut(usize, &mut Warp),
    ) {
        self.shared[..shared.len()].copy_from_slice(shared);
        self.barriers.used().fill(BarrierState::default());
        for (turn, warp) in self.warps.iter_mut().enumerate() {
            restore(turn, warp);
            warp.resume(block);
        }
        self.ticks = self.warps.iter().map(|warp| warp.ticks).sum();
        (self.turn, self.round_polled, self.can_be_taken_over) = (0, false, false);
    }

    pub fn keep_interpreting(&mut self) {
        (self.can_be_taken_over, self.stays_interpreted) = (false, true);
    }

    /// `entries` says at which basic blocks machine code can start a warp.
    pub fn standing(&self, entries: &[bool]) -> Option<Standing<'_>> {
        let current =
            self.warps.get(self.turn)?.only_place(State::Ready).filter(|&block| entries[block])?;
        let common = |warps: &[Warp], state| {
            let mut places =
                warps.iter().filter(|warp| warp.live != 0).map(|warp| warp.only_place(state));
            let Some(first) = places.next() else { return Some(None) };
            places.all(|place| place == first).then_some(Some(first?))
        };
        let earlier = common(&self.warps[..self.turn], State::AtBarrier(0))?;
        let later = common(&self.warps[self.turn + 1..], State::Ready)?;
        let BarrierState { votes, arrived, expected, .. } = self.barriers.states[0];
        let standing = Standing {
            warps: &self.warps,
            turn: self.turn,
            current,
            earlier,
            later,
            votes: (votes, arrived),
        };
        expected.is_none().then_some(standing)
    }

    /// Runs for about `allowance`. Given the entries of machine code, it stops at one of those as
    /// soon as nothing more is to be examined.
    pub fn run(
        &mut self,
        launch: &GridLaunch,
        memory: &Memory,
        effects: &mut Effects,
        allowance: Ticks,
        entries: Option<&[bool]>,
    ) -> BlockProgress {
        let (limit, mut polling_rounds) = (self.ticks + allowance, 0);
        let examined_until = self.inspected_until.max(self.counted_until).max(self.followed_until);
        loop {
            while self.turn < self.warps.len() {
                let entries =
                    entries.filter(|_| !self.stays_interpreted && self.ticks >= examined_until);
                self.can_be_taken_over =
                    entries.is_some_and(|entries| self.standing(entries).is_some());
                if self.can_be_taken_over || self.ticks >= limit || effects.is_due() {
                    return BlockProgress::Interrupted;
                }
                let warp = &mut self.warps[self.turn];
                let start = warp.ticks;
                let mut context = WarpContext {
                    warp,
                    block_index: self.index,
                    shared: &mut self.shared,
                    shadow: self.shadow.as_mut().filter(|_| self.ticks < self.inspected_until),
                    is_counted: self.ticks < self.counted_until,
                    is_followed: self.ticks < self.followed_until,
                    site: 0,
                    effects,
                    launch,
                    memory,
                };
                if context.shadow.is_none() {
                    context.effects.observations.note_gap();
                }
                let pause =
                    warp::run(&mut context, &mut self.barriers, entries.unwrap_or_default());
                let slice = context.warp.ticks - start;
                if context.is_counted {
                    context.counting().add_ticks(slice);
                }
                self.ticks += slice;
                self.round_polled |= pause == Pause::Polling;
                self.turn += usize::from(pause != Pause::SliceUsedUp);
            }
            self.turn = 0;
            if self.warps.iter().all(|warp| warp.live == 0) {
                return BlockProgress::Finished;
            }
            let live: u32 = self.warps.iter().map(|warp| warp.live.count_ones()).sum();
            let has_released = self.release_barriers(launch, live, effects);
            match (has_released, std::mem::take(&mut self.round_polled)) {
                (true, _) => polling_rounds = 0,
                (false, true) if polling_rounds == MAX_POLLING_ROUNDS => {
                    return BlockProgress::Polling;
                }
                (false, true) => polling_rounds += 1,
                // Every thread is at a barrier that can never fill.
                (false, false) => _ = effects.stop.get_or_insert(Stop::Endless),
            }
        }
    }

    /// Threads that have finished count as having arrived, as they do on a GPU.
    fn release_barriers(&mut self, launch: &GridLaunch, live: u32, effects: &mut Effects) -> bool {
        let mut any = false;
        for (id, state) in self.barriers.used().iter_mut().enumerate() {
            let needed = state.expected.unwrap_or(live).min(live);
            if state.arrived > 0 && state.arrived >= needed {
                if let Some(shadow) =
                    self.shadow.as_mut().filter(|_| self.ticks < self.inspected_until)
                {
                    let Effects { observations, .. } = effects;
                    check_barrier(launch.kernel, self.index, state, &self.warps, observations);
                    shadow.pass_barrier(observations);
                    share_knowledge(&mut self.warps);
                }
                if self.ticks < self.counted_until {
                    effects.counting.iter_mut().for_each(|counting| counting.pass_barrier());
                }
                for warp in &mut self.warps {
                    warp.release(id as u32, (state.votes, state.arrived));
                    warp.exits.clear();
                }
                *state = BarrierState::default();
                any = true;
            }
        }
        any
    }

    /// Records its state now and then. If a state recurs while global memory has not changed, the
    /// block is in a loop that it cannot end by itself.
    pub fn take_snapshot(&mut self) {
        if self.ticks - self.last_snapshot < BETWEEN_SNAPSHOTS {
            return;
        }
        self.last_snapshot = self.ticks;
        let mut hasher = DefaultHasher::new();
        self.warps.iter().for_each(|warp| warp.hash_state(&mut hasher));
        (&self.shared, &self.barriers, self.turn).hash(&mut hasher);
        self.is_repeating |= !self.snapshots.insert(hasher.finish());
    }

    pub fn forget_snapshots(&mut self) {
        self.snapshots.clear();
        self.is_repeating = false;
    }
}

fn first_lanes(launch: &GridLaunch, warp: usize) -> Mask {
    ALL_LANES >> (LANES - (launch.threads_per_block() - warp * LANES).min(LANES))
}

fn special_row(special: SpecialRegister, launch: &GridLaunch, warp: usize) -> LaneRow<u64> {
    let same = |value: u64| [value; LANES];
    match special {
        SpecialRegister::ThreadIndex(axis) => {
            row_of(|lane| coordinates((warp * LANES + lane) as u64, launch.block)[axis].into())
        }
        SpecialRegister::BlockSize(axis) => same(launch.block[axis].into()),
        // `Block::start` sets these.
        SpecialRegister::BlockIndex(_) | SpecialRegister::Multiprocessor => same(0),
        SpecialRegister::GridSize(axis) => same(launch.grid[axis].into()),
        SpecialRegister::Lane => row_of(|lane| lane as u64),
        SpecialRegister::LaneMask([below, at, above]) => row_of(|lane| {
            let own = 1_u64 << lane;
            (u64::from(below) * (own - 1))
                | (u64::from(at) * own)
                | (u64::from(above) * !(2 * own - 1))
        }),
        SpecialRegister::Warp => same(warp as u64),
        SpecialRegister::WarpSize => same(LANES as u64),
        SpecialRegister::Multiprocessors => same(launch.multiprocessors),
        SpecialRegister::DynamicSharedBytes => same(launch.shared.dynamic_bytes),
        SpecialRegister::GridBarrier { shift } => same(launch.grid_barrier >> shift),
    }
}
