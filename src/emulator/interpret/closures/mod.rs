//! The back end that compiles each step into a Rust closure.
//!
//! Every computation has a general form, which works lane by lane. The common ones are also
//! lowered to primitives, whose fast paths work on whole rows of lanes and must give the same bits.

mod bits;
mod closure;
mod collective;
mod compare;
mod convert;
mod float;
mod integer;
mod matrix;
mod memory;
mod moves;
mod packed;
mod primitives;
mod queries;
mod rounding;
mod sequence;
mod texture;

use self::closure::{Closure, lane_by_lane, map_row};
pub use self::collective::shuffle_source;
use self::sequence::Scratch;
use super::{Stop, WarpContext};
use crate::cuda::ptx::Computation;
use crate::emulator::budget::Effort;
use crate::emulator::ir::{
    BasicBlock, BuiltinCall, CompiledSteps, Exit, KernelCode, Step, StepKind,
};
use crate::evidence::Status;

const FENCE_COST: Effort = Effort(1);
const EXIT_COST: Effort = Effort(4);
const SYNC_COST: Effort = Effort(20);
const COPY_COST: Effort = Effort(200);
const CALL_COST: Effort = Effort(500);
const BUILTIN_COST: Effort = Effort(2500);

pub fn compile(kernel: &mut KernelCode) {
    let scratch = &mut Scratch { registers: &mut kernel.registers, slots: Default::default() };
    for block in &mut kernel.blocks {
        block.compiled = compile_with(block, |step| {
            let (fast, general) = (sequence::compile(step, scratch), general_form(step));
            fast.filter(|fast| fast.cost <= general.cost).unwrap_or(general)
        });
    }
}

/// The reference that the fast paths are tested against.
#[cfg(test)]
pub fn compile_without_fast_paths(kernel: &mut KernelCode) {
    kernel.blocks.iter_mut().for_each(|block| block.compiled = compile_with(block, general_form));
}

fn compile_with(
    block: &BasicBlock,
    mut compile_step: impl FnMut(&Step) -> Closure,
) -> CompiledSteps {
    let exit = match block.exit {
        Exit::Call(_) => CALL_COST,
        Exit::Barrier(_) | Exit::WarpSync { .. } => SYNC_COST,
        _ => EXIT_COST,
    };
    let action = |step: &Step| {
        let closure = compile_step(step);
        ((step.guard, closure.action), closure.cost)
    };
    let (actions, costs): (_, Vec<Effort>) = block.steps.iter().map(action).unzip();
    CompiledSteps { actions, cost: costs.iter().copied().sum::<Effort>() + exit, costs }
}

fn general_form(step: &Step) -> Closure {
    match step.kind {
        StepKind::Compute(computation) => general_computation(step, computation),
        StepKind::Query(query) => queries::compile(step, query),
        StepKind::Access(access, addressing) => memory::access(step, access, addressing),
        StepKind::Texture(op) => texture::compile(step, op),
        StepKind::Matrix(op, addressing) => matrix::compile(step, op, addressing),
        StepKind::StartCopy(start) => {
            let (site, sources) = (step.site, [0, 1, 2].map(|index| step.sources[index]));
            let action = move |context: &mut WarpContext, mask| {
                context.site = site;
                context.start_copy(start, sources, mask);
            };
            Closure { action: Box::new(action), cost: COPY_COST }
        }
        StepKind::CommitCopies => {
            Closure::on_rows(|context, mask| context.warp.carried.copies.commit(mask))
        }
        StepKind::FinishCopies { groups_left } => {
            Closure::on_rows(move |context, mask| context.finish_copies(groups_left, mask))
        }
        StepKind::LoadParameter { kind, offset } => memory::load_parameter(step, kind, offset),
        StepKind::ShiftAddress(shift) | StepKind::FrameAddress(shift) => {
            map_row(step, move |address| address.wrapping_add(shift))
        }
        StepKind::NegateOperand => map_row(step, |predicate| !predicate),
        StepKind::Offer(kind) => collective::offer(step, kind),
        StepKind::Receive(collective) => collective::receive(step, collective),
        StepKind::ReadBarrier(reduction) => collective::read_barrier(step, reduction),
        StepKind::CallBuiltin(ref call) => call_builtin(step, call.clone()),
        StepKind::Fence { is_block_scoped } => {
            let action =
                move |context: &mut WarpContext, mask| context.fence(mask, is_block_scoped);
            Closure { action: Box::new(action), cost: FENCE_COST }
        }
        StepKind::Trap => stop(Stop::Error(Status::LAUNCH_FAILURE, None)),
        StepKind::Unsupported(ref what) => stop(Stop::Unsupported(what.clone())),
    }
}

fn general_computation(step: &Step, computation: Computation) -> Closure {
    match computation {
        Computation::Integer(op, kind) => integer::general(step, op, kind),
        Computation::Bits(op, kind) => bits::general(step, op, kind),
        Computation::Float(op, mode) => float::general(step, op, mode),
        Computation::Packed(op) => packed::general(step, op),
        Computation::Convert(conversion) => convert::general(step, conversion),
        Computation::RoundToTf32 => convert::round_to_tf32(step),
        Computation::SetPredicate(condition) => compare::set_predicate(step, condition),
        Computation::Set(condition, result) => compare::set(step, condition, result),
        Computation::Select(_) => compare::select(step),
        Computation::SelectBySign { sign, flushes, .. } => {
            compare::select_by_sign(step, sign, flushes)
        }
        Computation::Classify(class, kind) => compare::classify(step, class, kind),
        Computation::Move(_) => map_row(step, |value| value),
        Computation::Pack(whole, parts) => moves::pack(step, whole.bits() / u32::from(parts)),
        Computation::Unpack(whole, parts) => moves::unpack(step, whole.bits() / u32::from(parts)),
    }
}

fn stop(reason: Stop) -> Closure {
    Closure::on_rows(move |context, _| context.stop(reason.clone()))
}

fn call_builtin(step: &Step, BuiltinCall { builtin, arguments, result }: BuiltinCall) -> Closure {
    let (frame_pointer, site) = (step.sources[0], step.site);
    let closure = lane_by_lane(move |context, lane| {
        let start = context.warp.registers.get(frame_pointer, lane) as usize;
        let frame = &context.warp.local[lane][start..];
        let argument = |index: usize| {
            let bytes = arguments.get(index).map_or(&[][..], |place| &frame[place.clone()]);
            bytes.iter().take(16).rev().fold(0, |word, &byte| word << 8 | u128::from(byte))
        };
        let values = std::array::from_fn(argument);
        context.site = site;
        let returned = builtin.call(context, lane, values).to_le_bytes();
        if let Some(place) = &result {
            let bytes = place.len().min(returned.len());
            context.warp.local[lane][start + place.start..][..bytes]
                .copy_from_slice(&returned[..bytes]);
        }
    });
    Closure { cost: BUILTIN_COST, ..closure }
}
