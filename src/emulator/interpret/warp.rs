//! One warp: its divergent paths, which of them runs next, and how they wait for each other.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::block::{Arrival, BARRIERS, Barriers};
use super::calls::{self, Frame};
use super::copies::PendingCopies;
use super::follow::WarpTags;
use super::inspect::WarpOrder;
use super::paths::{Path, Paths, State};
use super::{Stop, WarpContext};
use crate::emulator::budget::Ticks;
use crate::emulator::ir::{
    Action, Barrier, Exit, Guard, KernelCode, LANES, LaneRow, Mask, Registers, lanes, mask_of,
};
use crate::evidence::{FaultCause, FaultKind, Status};

/// After this many polls, a path that loops lets the others run, so that a spin lock can end.
const POLLS_BEFORE_YIELD: u32 = 32;
/// How long a warp runs before we check whether the buffer of writes is full.
const SLICE: Ticks = Ticks(1 << 12);

/// Why a warp stopped running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pause {
    /// Every lane has finished or is at a barrier.
    Blocked,
    Polling,
    SliceUsedUp,
}

/// What a warp's steps leave for later ones, outside its registers and memory.
#[derive(Clone, Default)]
pub struct Carried {
    pub copies: PendingCopies,
    pub clock_reads: u64,
}

#[derive(Default)]
pub struct Warp {
    pub ticks: Ticks,
    /// The lanes that have not finished.
    pub live: Mask,
    polls: u32,
    paths: Paths,
    pub registers: Registers,
    /// Its number in the block.
    pub index: usize,
    pub local: LaneRow<Vec<u8>>,
    pub(super) frames: LaneRow<Vec<Frame>>,
    /// What each lane brings to a shuffle or vote, and what the lanes that last synced brought.
    pub offered: LaneRow<u64>,
    pub published: LaneRow<u64>,
    pub synced: Mask,
    pub carried: Carried,
    /// At the last barrier, how many threads' votes were true, and how many threads there were.
    pub barrier_votes: (u32, u32),
    /// Present once the search for races has seen it synchronise. The logs of accesses share it.
    pub(super) order: Option<Arc<WarpOrder>>,
    /// The lanes that have finished since the last barrier, by the last basic block that they ran.
    pub(super) exits: Vec<(usize, Mask)>,
    /// Present if its block is followed.
    pub(super) tags: Option<Box<WarpTags>>,
}

impl Warp {
    pub(super) fn start(&mut self, kernel: &KernelCode, live: Mask) {
        self.live = live;
        self.ticks = Ticks(0);
        self.carried = Carried::default();
        self.polls = 0;
        self.order = None;
        self.exits.clear();
        self.paths.clear();
        self.go(kernel.main().entry, live);
        for &slot in &kernel.cleared {
            self.registers.fill(slot, 0);
        }
        if kernel.main().frame_bytes > 0 {
            for local in &mut self.local {
                local.clear();
                local.resize(kernel.main().frame_bytes, 0);
            }
        }
    }

    /// Puts all its lanes at the start of a basic block of the kernel itself.
    pub(super) fn resume(&mut self, block: usize) {
        self.paths.clear();
        self.go(block, self.live);
    }

    /// Lets the lanes at a barrier go on, and tells them how its vote went.
    pub(super) fn release(&mut self, barrier: u32, votes: (u32, u32)) {
        self.barrier_votes = votes;
        match &mut self.paths[..] {
            [only] if only.state == State::AtBarrier(barrier) => only.state = State::Ready,
            _ => self.wake(|state| state == State::AtBarrier(barrier)),
        }
    }

    /// Where its lanes are, if they are all together, and in this state.
    pub(super) fn only_place(&self, state: State) -> Option<usize> {
        let is_in_call = self.frames.iter().any(|frames| !frames.is_empty());
        match self.paths[..] {
            [only] if only.state == state && !is_in_call => Some(only.block),
            _ => None,
        }
    }

    /// Everything that decides what it will do next.
    pub(super) fn hash_state(&self, hasher: &mut impl Hasher) {
        (
            &self.registers,
            &*self.paths,
            &self.local,
            &self.frames,
            &self.offered,
            self.carried.clock_reads,
        )
            .hash(hasher);
    }

    #[inline(always)]
    pub(super) fn go(&mut self, block: usize, lanes: Mask) {
        self.paths.put(block, lanes, State::Ready);
    }

    fn wake(&mut self, chosen: impl Fn(State) -> bool) {
        while let Some(index) = self.paths.iter().position(|path| chosen(path.state)) {
            let path = self.paths.swap_remove(index);
            self.go(path.block, path.lanes);
        }
    }

    fn lanes_where(&self, chosen: impl Fn(State) -> bool) -> Mask {
        self.paths.iter().filter(|path| chosen(path.state)).fold(0, |all, path| all | path.lanes)
    }

    #[inline(always)]
    fn take_next(&mut self, kernel: &KernelCode) -> Option<Path> {
        if let [Path { state: State::Ready, .. }] = self.paths[..] {
            return Some(self.paths.swap_remove(0));
        }
        let ready = self.paths.iter().enumerate().filter(|(_, path)| path.state == State::Ready);
        let (index, _) = ready.min_by_key(|(_, path)| kernel.blocks[path.block].rank)?;
        Some(self.paths.swap_remove(index))
    }

    fn publish(&mut self, synced: Mask) {
        self.published = self.offered;
        self.synced = synced;
    }
}

/// Ends each warp sync whose live members have all arrived, or every one if `force` is set.
fn complete_warp_syncs(context: &mut WarpContext, force: bool) -> bool {
    let (kernel, warp) = (context.launch.kernel, &mut *context.warp);
    let arrived = warp.lanes_where(|state| matches!(state, State::AtWarpSync(_)));
    let absent = if force { 0 } else { warp.live & !arrived };
    let is_complete =
        |state: State| matches!(state, State::AtWarpSync(members) if members & absent == 0);
    let synced = warp.lanes_where(is_complete);
    if synced != 0 {
        let mut paths = warp.paths.iter().filter(|path| is_complete(path.state));
        let orders_memory = paths.any(|path| !kernel.blocks[path.block].ends_exchange());
        warp.publish(synced);
        warp.wake(is_complete);
        context.meet(synced, orders_memory);
    }
    synced != 0
}

/// Runs a warp until it must wait, or has used its slice.
/// It also stops at the `entries` of machine code, if all its lanes come to one together.
#[inline(always)]
pub(super) fn run(context: &mut WarpContext, barriers: &mut Barriers, entries: &[bool]) -> Pause {
    let (kernel, slice_end) = (context.launch.kernel, context.warp.ticks + SLICE);
    context.warp.wake(|state| state == State::Yielded);
    loop {
        let warp = &mut *context.warp;
        let Some(Path { mut block, lanes, .. }) = warp.take_next(kernel) else {
            let is_polling = warp.lanes_where(|state| state == State::Yielded) != 0;
            // A mask that names lanes which will never come is undefined, and GPUs mostly go on.
            if complete_warp_syncs(context, false)
                || (!is_polling && complete_warp_syncs(context, true))
            {
                continue;
            }
            return if is_polling { Pause::Polling } else { Pause::Blocked };
        };
        loop {
            if context.is_counted {
                context.interpret_and_count(block, lanes);
            } else if context.is_followed {
                context.interpret_and_follow(&kernel.blocks[block], lanes);
            } else {
                interpret(context, &kernel.blocks[block].compiled.actions, lanes);
            }
            let code = &kernel.blocks[block];
            context.warp.ticks += code.ticks;
            context.effects.cost += code.compiled.cost;
            context.effects.activity |= code.activity;
            context.warp.polls += u32::from(code.polls);
            if context.effects.stop.is_some() {
                return Pause::Blocked;
            }
            if context.is_followed {
                context.follow_exit(code, lanes);
            }
            let next = leave(context, barriers, block, lanes);
            let warp = &mut *context.warp;
            match next {
                Some(next) if entries.get(next) == Some(&true) && warp.paths.is_empty() => {
                    warp.go(next, lanes);
                    return Pause::SliceUsedUp;
                }
                // The common case: the whole warp is together, and moves on together.
                Some(next)
                    if warp.paths.is_empty()
                        && warp.ticks < slice_end
                        && warp.polls < POLLS_BEFORE_YIELD =>
                {
                    block = next
                }
                Some(next) => break advance(warp, kernel, block, next, lanes),
                None => break,
            }
        }
        if context.warp.ticks >= slice_end {
            return Pause::SliceUsedUp;
        }
        if let [] | [Path { state: State::AtBarrier(_), .. }] = context.warp.paths[..] {
            return Pause::Blocked;
        }
    }
}

#[inline(always)]
pub(super) fn interpret(
    context: &mut WarpContext,
    actions: &[(Option<Guard>, Action)],
    lanes: Mask,
) {
    for (guard, action) in actions {
        let active = guard.map_or(lanes, |guard| lanes & guard.lanes(&context.warp.registers));
        if active != 0 {
            action(context, active);
        }
    }
}

fn advance(warp: &mut Warp, kernel: &KernelCode, from: usize, to: usize, lanes: Mask) {
    let loops = kernel.blocks[to].rank <= kernel.blocks[from].rank;
    if loops && warp.polls >= POLLS_BEFORE_YIELD && lanes != 0 {
        warp.polls = 0;
        warp.paths.put(to, lanes, State::Yielded);
    } else {
        warp.go(to, lanes);
    }
}

/// Takes a basic block's exit. Returns its successor if all these lanes go straight on to it.
#[inline(always)]
fn leave(
    context: &mut WarpContext,
    barriers: &mut Barriers,
    block: usize,
    active: Mask,
) -> Option<usize> {
    let kernel = context.launch.kernel;
    let warp = &mut *context.warp;
    match &kernel.blocks[block].exit {
        Exit::Jump(next) => return Some(*next),
        Exit::Branch { guard, taken, next } => match active & guard.lanes(&warp.registers) {
            0 => return Some(*next),
            taking if taking == active => return Some(*taken),
            taking => {
                advance(warp, kernel, block, *taken, taking);
                advance(warp, kernel, block, *next, active & !taking);
            }
        },
        Exit::Table { index, targets } => {
            for lane in lanes(active) {
                match targets.get(context.warp.registers.get(*index, lane) as usize) {
                    Some(&target) => context.warp.go(target, 1 << lane),
                    None => context.stop(Stop::Error(Status::INVALID_PC, None)),
                }
            }
        }
        Exit::Call(call) => calls::enter(context, block, call, active),
        Exit::Return => calls::leave(warp, kernel, active),
        Exit::Finish { after } => {
            warp.exits.push((*after, active));
            warp.live &= !active;
            if kernel.functions.len() > 1 {
                lanes(active).for_each(|lane| warp.frames[lane].clear());
            }
        }
        Exit::Barrier(barrier) => return arrive(warp, barriers, barrier, block, active),
        Exit::WarpSync { members, site, next } => {
            let named = warp.registers.get_row(*members);
            let left_out = active & mask_of(|lane| named[lane] >> lane & 1 == 0);
            if let Some(lane) = lanes(left_out).next() {
                let cause = FaultCause::Mask { named: named[lane] as Mask, callers: active };
                context.note_misuse(FaultKind::WarpMask, *site, lane, cause);
            }
            let warp = &mut *context.warp;
            let members = (0..LANES).fold(0, |all, lane| {
                all | if active & 1 << lane != 0 { named[lane] as Mask } else { 0 }
            });
            if members & warp.live & !active == 0 {
                warp.publish(active);
                context.meet(active, !kernel.blocks[*next].ends_exchange());
                return Some(*next);
            }
            // Lanes that name different groups wait apart, so that one group cannot hold up another.
            let mut rest = active;
            while let Some(first) = lanes(rest).next() {
                let group = rest & mask_of(|lane| named[lane] == named[first]);
                warp.paths.put(*next, group, State::AtWarpSync(named[first] as Mask));
                rest &= !group;
            }
            complete_warp_syncs(context, false);
        }
    }
    None
}

#[inline(always)]
fn arrive(
    warp: &mut Warp,
    barriers: &mut Barriers,
    barrier: &Barrier,
    block: usize,
    active: Mask,
) -> Option<usize> {
    let first = active.trailing_zeros() as usize;
    let id = warp.registers.get(barrier.id, first) as usize % BARRIERS;
    let state = barriers.enter(id);
    if let Some(site) = barrier.site {
        let arrival = Arrival { site, block, thread: warp.index * LANES + first };
        if state.first.get_or_insert(arrival).site != site {
            state.elsewhere.get_or_insert(arrival);
        }
    }
    state.arrived += active.count_ones();
    state.expected = barrier.threads.map(|slot| warp.registers.get(slot, first) as u32);
    state.votes +=
        barrier.vote.map_or(0, |vote| (vote.lanes(&warp.registers) & active).count_ones());
    if barrier.waits {
        warp.paths.put(barrier.next, active, State::AtBarrier(id as u32));
    }
    (!barrier.waits).then_some(barrier.next)
}
