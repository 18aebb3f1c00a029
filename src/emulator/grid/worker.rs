//! A worker runs one block after another, and keeps their effects until the epoch ends.

use std::ops::Range;
use std::sync::Mutex;

use super::claims::Claims;
use super::plan::Phase;
use crate::emulator::budget::{Effort, Ticks};
use crate::emulator::interpret::block::{Block, BlockProgress};
use crate::emulator::interpret::{Effects, GridLaunch};
use crate::emulator::memory::Memory;
use crate::emulator::native::{Limits, Loans, NativeCode, Refusal, Runner, Writing};

/// How long a worker interprets, and how long it runs machine code, before the epoch ends.
pub(super) const EPOCH: Ticks = Ticks(1 << 20);
const NATIVE_EPOCH: Effort = Effort(1 << 22);
/// Going over to the interpreter and back costs this much.
const REFUSAL_COST: Effort = Effort(2000);

/// What all the workers of an epoch have in common.
pub(super) struct Epoch<'a> {
    pub launch: &'a GridLaunch<'a>,
    pub memory: &'a Memory,
    /// Finished blocks, whose storage is used again.
    pub spare: &'a Mutex<Vec<Block>>,
    pub code: Option<&'a NativeCode>,
    pub phase: Phase,
    pub claims: &'a Claims,
    pub loans: &'a Loans,
    pub limits: Limits,
    /// The interpreter starts no block after this many ticks, and interrupts one that takes as many.
    pub length: Ticks,
}

/// What machine code has done for a worker in this epoch.
#[derive(Clone, Copy, Default)]
pub(super) struct NativeWork {
    pub blocks: u64,
    pub useful: Effort,
    pub wasted: Effort,
}

pub(super) struct Worker {
    number: usize,
    pub assigned: Range<u64>,
    /// The block that the interpreter has begun.
    pub running: Option<Block>,
    pub effects: Effects,
    pub is_polling: bool,
    /// Machine code has handed the running block back, in this epoch.
    pub has_paused: bool,
    /// Why machine code ended this epoch early.
    pub refusal: Option<Refusal>,
    pub native: NativeWork,
    /// The ticks of its warps in this epoch.
    pub ticks: Ticks,
    pub longest_warp: Ticks,
    /// The most ticks that one of its finished blocks took.
    pub largest_finished: Ticks,
    /// Its share of the launch's allowance for costly checks. `inspected` is how much it has used.
    pub share: Ticks,
    pub inspected: Ticks,
}

impl Worker {
    pub fn new(number: usize, effects: Effects, share: Ticks) -> Worker {
        let (assigned, running, is_polling, has_paused, refusal, native) = Default::default();
        let [ticks, longest_warp, largest_finished, inspected] = [Ticks(0); 4];
        Worker {
            number,
            assigned,
            running,
            effects,
            is_polling,
            has_paused,
            refusal,
            native,
            ticks,
            longest_warp,
            largest_finished,
            share,
            inspected,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none() && self.assigned.is_empty()
    }

    pub fn needs_interpreter(&self) -> bool {
        self.running.as_ref().is_some_and(|block| !block.can_be_taken_over)
    }

    /// A mistake at the end of the data shows only in the last block, which has a share of its own.
    fn allowance(&self, launch: &GridLaunch, block: u64) -> Ticks {
        let spent = if block + 1 == launch.blocks() { Ticks(0) } else { self.inspected };
        self.share - spent.min(self.share)
    }

    pub fn run_epoch(&mut self, epoch: &Epoch) {
        let interprets = matches!(epoch.phase, Phase::Interpreting | Phase::Probing);
        let (mut runner, mut finished, mut interpreted) = (None, None, Ticks(0));
        (self.refusal, self.is_polling, self.has_paused) = (None, false, false);
        while self.effects.stop.is_none() && interpreted < epoch.length && !self.is_idle() {
            let mut fresh = None;
            if self.running.is_none() {
                fresh = self.begin_block(epoch, &mut finished);
            }
            let Some(code) = epoch.code.filter(|_| !self.needs_interpreter()) else {
                let before = self.ticks;
                if !interprets || !self.interpret(epoch, &mut finished) {
                    break;
                }
                interpreted += self.ticks - before;
                continue;
            };
            if epoch.phase != Phase::Interpreting {
                let runner = runner.get_or_insert_with(|| self.runner(code, epoch));
                match self.run_native(runner, epoch, fresh, &mut finished) {
                    Ok(()) if interprets || runner.reads_buffers(&self.effects) => break,
                    Ok(()) if self.effects.is_due() || self.effects.cost > NATIVE_EPOCH => break,
                    Ok(()) => continue,
                    Err(Refusal::Unusual) => {
                        // The interpreter's writes would not show through the open windows.
                        runner.close_windows();
                        continue;
                    }
                    Err(refusal) => self.refusal = Some(refusal),
                }
            }
            self.assigned.start -= u64::from(fresh.is_some());
            break;
        }
        epoch.spare.lock().expect("workers do not panic").extend(finished);
    }

    fn runner<'a>(&self, code: &'a NativeCode, epoch: &Epoch<'a>) -> Runner<'a> {
        let writing = match epoch.phase {
            Phase::Interpreting | Phase::Probing => Writing::Buffered,
            Phase::Claimed => Writing::Claimed(epoch.claims, epoch.loans, self.number),
            Phase::Alone => Writing::Alone,
        };
        Runner::new(code, epoch.launch, epoch.memory, writing, epoch.limits)
    }

    /// Takes the next block. Gives its index if machine code can run it from its start, and
    /// otherwise begins it in the interpreter.
    fn begin_block(&mut self, epoch: &Epoch, finished: &mut Option<Block>) -> Option<u64> {
        let index = epoch.launch.block_at(self.assigned.next()?);
        let Effects { counting, followed, .. } = &mut self.effects;
        let counted = counting.as_mut().map_or(Ticks(0), |it| it.start_block(epoch.launch, index));
        let followed = followed.as_mut().map_or(Ticks(0), |followed| followed.start_block(index));
        let examined = [self.allowance(epoch.launch, index), counted, followed];
        if epoch.code.is_some() && examined == [Ticks(0); 3] {
            return Some(index);
        }
        self.begin_in_interpreter(epoch, index, examined, finished);
        None
    }

    fn begin_in_interpreter(
        &mut self,
        epoch: &Epoch,
        index: u64,
        [inspected, counted, followed]: [Ticks; 3],
        finished: &mut Option<Block>,
    ) {
        let spare =
            finished.take().or_else(|| epoch.spare.lock().expect("workers do not panic").pop());
        let block = self.running.insert(spare.unwrap_or_else(|| Block::new(epoch.launch)));
        block.start(epoch.launch, index, inspected);
        block.counted_until = counted;
        block.follow_for(followed);
        self.effects.cost += Effort::of_block_start(epoch.launch.threads_per_block());
    }

    /// Goes on with the running block, and says whether the epoch can go on too.
    fn interpret(&mut self, epoch: &Epoch, finished: &mut Option<Block>) -> bool {
        let block = self.running.as_mut().expect("a block has begun");
        let (before, entries) = (block.ticks, epoch.code.map(|code| code.entries(epoch.launch)));
        let progress =
            block.run(epoch.launch, epoch.memory, &mut self.effects, epoch.length, entries);
        let (ticks, until) = (block.ticks, block.inspected_until);
        self.ticks += ticks - before;
        self.inspected += ticks.min(until) - before.min(until);
        self.longest_warp = self.longest_warp.max(block.longest_warp());
        self.is_polling = progress == BlockProgress::Polling;
        if progress != BlockProgress::Finished {
            block.take_snapshot();
            return block.can_be_taken_over;
        }
        *finished = self.running.take();
        self.finish_block(epoch.launch, ticks);
        true
    }

    /// Runs the block with this index, or else the rest of the running one.
    fn run_native(
        &mut self,
        runner: &mut Runner,
        epoch: &Epoch,
        fresh: Option<u64>,
        finished: &mut Option<Block>,
    ) -> Result<(), Refusal> {
        let (index, earlier) = self
            .running
            .as_ref()
            .map_or((fresh.unwrap_or(0), Ticks(0)), |block| (block.index, block.ticks));
        let own_cost = |effects: &Effects| effects.cost - effects.direct.buffering;
        let before = own_cost(&self.effects);
        let result = runner.run(index, self.running.as_ref(), &mut self.effects);
        let cost = own_cost(&self.effects) - before;
        if result.is_err_and(|refusal| refusal == Refusal::Unusual) {
            self.native.wasted += cost + REFUSAL_COST;
            if fresh.is_some() {
                self.begin_in_interpreter(epoch, index, [Ticks(0); 3], finished);
            }
            self.running.iter_mut().for_each(Block::keep_interpreting);
        }
        let done = result?;
        self.native.useful += cost;
        self.ticks += done.ticks - earlier;
        self.longest_warp = self.longest_warp.max(done.longest_warp);
        if let Some(entry) = done.pause {
            if fresh.is_some() {
                self.begin_in_interpreter(epoch, index, [Ticks(0); 3], finished);
            }
            self.running.iter_mut().for_each(|block| runner.hand_back(entry, block));
            self.has_paused = true;
            return Ok(());
        }
        self.native.blocks += 1;
        if fresh.is_none() {
            *finished = self.running.take();
        }
        self.finish_block(epoch.launch, done.ticks);
        Ok(())
    }

    fn finish_block(&mut self, launch: &GridLaunch, ticks: Ticks) {
        if let Some(counting) = &mut self.effects.counting {
            counting.finish_block(launch, ticks);
        }
        if let Some(followed) = &mut self.effects.followed {
            followed.finish_block(ticks);
        }
        self.largest_finished = self.largest_finished.max(ticks);
    }
}
