//! Carries out the requests of machine code.

use super::frame::Frame;
use super::start::local_place;
use super::{PARTS_OF_EFFORT, Refusal, Runner, Storage, Writing};
use crate::cuda::ptx::Query;
use crate::emulator::budget::Effort;
use crate::emulator::compile::program::Request;
use crate::emulator::interpret::access::LOCAL_WINDOW;
use crate::emulator::interpret::{Effects, Stop, WarpContext};
use crate::emulator::ir::{AccessKind, Mask, Step, StepKind, lanes};

/// Passing the operands to the interpreter costs this much, beside the step itself.
const INTERPRET_COST: Effort = Effort(15);

/// # Safety
///
/// Only the machine code that [`Runner::run`] has called may call this, with the frame that it got.
pub(super) unsafe extern "C" fn serve(frame: *mut Frame, request: u32, lanes: Mask) -> u32 {
    // SAFETY: the frame starts its runner, and `run` uses neither that nor the effects meanwhile.
    let (runner, effects) = unsafe {
        let runner = &mut *frame.cast::<Runner>();
        let effects = &mut *runner.effects;
        (runner, effects)
    };
    let (code, number) = (runner.code, request as usize);
    macro_rules! sized {
        ($method:ident, $accesses:expr) => {
            match $accesses.bytes {
                4 => runner.$method::<4>(number, $accesses, lanes, effects),
                1 => runner.$method::<1>(number, $accesses, lanes, effects),
                2 => runner.$method::<2>(number, $accesses, lanes, effects),
                8 => runner.$method::<8>(number, $accesses, lanes, effects),
                16 => runner.$method::<16>(number, $accesses, lanes, effects),
                _ => runner.$method::<32>(number, $accesses, lanes, effects),
            }
        };
    }
    let served = match &code.program.requests[number] {
        Request::Load(accesses) => sized!(load, accesses),
        Request::Store(accesses) => sized!(store, accesses),
        Request::Interpret { place, frame_end } => {
            runner.interpret(*place, *frame_end, lanes, effects)
        }
        Request::Open(accesses) => runner.open(number, accesses, lanes, effects),
        Request::Report => runner.report(effects),
    };
    if let Err(refusal) = served {
        runner.refusal = refusal;
    }
    u32::from(served.is_err() || effects.stop.is_some())
}

impl Runner<'_> {
    /// The place of the running warp among the saved states.
    fn turn(&self) -> usize {
        (self.frame.warp.addr() - self.frame.warps.addr()) / self.code.program.warp_bytes
    }

    /// The running warp's local memory.
    pub(super) fn local(&mut self) -> &mut [u8] {
        let turn = self.turn();
        &mut self.storage.warps.state(turn)[self.code.program.local..]
    }

    /// Lets the interpreter act for the running warp, and deals with what it writes.
    pub(super) fn in_interpreter(
        &mut self,
        may_store: bool,
        effects: &mut Effects,
        act: impl FnOnce(&mut WarpContext),
    ) -> Result<(), Refusal> {
        let (turn, last) = (self.turn(), self.storage.warps.count - 1);
        let (warp, shared) = (&mut *self.storage.warp, self.storage.shared.bytes());
        warp.index = if self.launch.reordering.is_reversed { last - turn } else { turn };
        let before = effects.buffered();
        act(&mut WarpContext::unexamined(
            warp,
            self.index,
            shared,
            effects,
            self.launch,
            self.memory,
        ));
        self.settle_buffers(before, may_store, effects)
    }

    fn interpret(
        &mut self,
        (block, index): (usize, usize),
        frame_end: usize,
        lanes: Mask,
        effects: &mut Effects,
    ) -> Result<(), Refusal> {
        let block = &self.launch.kernel.blocks[block];
        let (step, (_, action)) = (&block.steps[index], &block.compiled.actions[index]);
        effects.cost += INTERPRET_COST + block.compiled.costs[index];
        let frame_end = self.frame.stack as usize + frame_end;
        self.set_scene(step, frame_end, lanes)?;
        let site = &self.launch.kernel.sites[step.site];
        let earlier = std::mem::take(&mut effects.used);
        let settled = self.in_interpreter(site.kind != AccessKind::Read, effects, |context| {
            action(context, lanes)
        });
        self.clear_scene(step, frame_end, lanes);
        let used = effects.used;
        effects.used = used.union(earlier);
        // The interpreter knows nothing of claims, so it may have read what another worker is writing.
        if let Writing::Claimed(claims, ..) = self.writing
            && (site.reads_value || site.kind == AccessKind::Read)
            && claims.divides_any(used)
        {
            effects.stop = None;
            return Err(Refusal::Strayed);
        }
        settled.and(self.note_reads(used))
    }

    /// Gives the interpreter's warp what a step needs beside its operands.
    fn set_scene(&mut self, step: &Step, frame_end: usize, mask: Mask) -> Result<(), Refusal> {
        let warp = &mut self.storage.warp;
        match step.kind {
            StepKind::Receive(collective) => {
                let offered = warp.registers.get_row(step.sources[0]);
                warp.published = offered.map(|word| collective.value_type().extend(word));
                warp.synced = mask;
            }
            // The interpreter lays local memory out in another way.
            StepKind::Access(_, addressing) | StepKind::Matrix(_, addressing)
                if step.kind.access().is_some() && self.code.program.local_bytes > 0 =>
            {
                let addresses = addressing.addresses(&warp.registers, step.sources[0]);
                if lanes(mask).any(|lane| addresses[lane] >> 32 == LOCAL_WINDOW >> 32) {
                    return Err(Refusal::Unusual);
                }
            }
            StepKind::CallBuiltin(_) => {
                self.each_local_byte(frame_end, mask, |own, interpreted| *interpreted = *own)
            }
            _ => self.swap_carried(step),
        }
        Ok(())
    }

    fn clear_scene(&mut self, step: &Step, frame_end: usize, mask: Mask) {
        match step.kind {
            StepKind::CallBuiltin(_) => {
                self.each_local_byte(frame_end, mask, |own, interpreted| *own = *interpreted)
            }
            _ => self.swap_carried(step),
        }
    }

    fn swap_carried(&mut self, step: &Step) {
        use StepKind::{CommitCopies, FinishCopies, StartCopy};
        if matches!(
            step.kind,
            StartCopy(_) | CommitCopies | FinishCopies { .. } | StepKind::Query(Query::Clock)
        ) {
            let turn = self.turn();
            let Storage { warp, carried, warps, .. } = &mut self.storage;
            carried.resize_with(warps.count, Default::default);
            std::mem::swap(&mut warp.carried, &mut carried[turn]);
            warp.ticks = warps.header(turn).ticks();
        }
    }

    /// Pairs each byte of these lanes' local memory with its place in the interpreter's warp.
    fn each_local_byte(&mut self, end: usize, mask: Mask, copy: impl Fn(&mut u8, &mut u8)) {
        for lane in lanes(mask) {
            let mut bytes = std::mem::take(&mut self.storage.warp.local[lane]);
            bytes.resize(end, 0);
            let local = self.local();
            (0..end)
                .for_each(|offset| copy(&mut local[local_place(lane, offset)], &mut bytes[offset]));
            self.storage.warp.local[lane] = bytes;
        }
    }

    #[cold]
    fn report(&mut self, effects: &mut Effects) -> Result<(), Refusal> {
        let turn = self.turn();
        let warp = self.storage.warps.header(turn);
        effects.cost += Effort(warp.parts_of_effort() / PARTS_OF_EFFORT);
        (warp.reported, warp.work) = (warp.ticks(), 0);
        match warp.reported {
            ticks if ticks > self.limits.patience => return Err(Refusal::Overdue),
            ticks if ticks > self.limits.time => effects.stop = Some(Stop::Endless),
            _ if effects.cost > self.limits.effort => effects.stop = Some(Stop::TooCostly),
            _ => {}
        }
        Ok(())
    }
}
