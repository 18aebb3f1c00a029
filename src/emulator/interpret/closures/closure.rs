//! The shapes of closure that most steps have, so that an operation states only its arithmetic.

use crate::cuda::ptx::Type;
use crate::emulator::budget::Effort;
#[cfg(target_arch = "x86_64")]
use crate::emulator::compile::compiler::Vectors;
use crate::emulator::interpret::WarpContext;
use crate::emulator::ir::{Action, Mask, Slot, Step, StepKind, lanes, row_of};

const ROW_COST: Effort = Effort(4);
const LANE_BY_LANE_COST: Effort = Effort(120);

pub(super) struct Closure {
    pub action: Action,
    pub cost: Effort,
}

impl Closure {
    pub fn on_rows(action: impl Fn(&mut WarpContext, Mask) + Send + Sync + 'static) -> Closure {
        Closure { action: vectorized(action), cost: ROW_COST }
    }
}

/// Boxes an action, compiled for AVX2 and FMA if this processor has them. Mark the closure
/// `#[inline(always)]`, or it will be compiled apart, without those features.
pub(super) fn vectorized(
    action: impl Fn(&mut WarpContext, Mask) + Send + Sync + 'static,
) -> Action {
    #[cfg(target_arch = "x86_64")]
    if Vectors::widest() >= Vectors::Avx2 {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn wide(action: &impl Fn(&mut WarpContext, Mask), context: &mut WarpContext, mask: Mask) {
            action(context, mask);
        }
        // SAFETY: `Vectors::widest` has detected these features.
        return Box::new(move |context, mask| unsafe { wide(&action, context, mask) });
    }
    Box::new(action)
}

/// Sets the step's result from its source, whatever the sizes of their registers.
pub(super) fn map_row(step: &Step, map: impl Fn(u64) -> u64 + Send + Sync + 'static) -> Closure {
    let (result, source) = (step.results[0], step.sources[0]);
    Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let registers = &mut context.warp.registers;
            let values = registers.get_row(source);
            registers.set_row(result, row_of(|lane| map(values[lane])), mask);
        },
    )
}

/// A computation's result, as a function of its sources. Each is extended to 64 bits by its type.
pub(super) fn each_lane<const N: usize>(
    step: &Step,
    operation: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Closure {
    let StepKind::Compute(computation) = step.kind else { unreachable!("only computations") };
    let types = computation.source_types();
    let sources: [(Slot, Type); N] = std::array::from_fn(|at| (step.sources[at], types[at]));
    let result = step.results[0];
    lane_by_lane(move |context, lane| {
        let registers = &mut context.warp.registers;
        let value = operation(sources.map(|(slot, kind)| kind.extend(registers.get(slot, lane))));
        registers.set(result, lane, value);
    })
}

pub(super) fn lane_by_lane(
    action: impl Fn(&mut WarpContext, usize) + Send + Sync + 'static,
) -> Closure {
    let action: Action = Box::new(move |context, mask| {
        lanes(mask).for_each(|lane| action(context, lane));
    });
    Closure { action, cost: LANE_BY_LANE_COST }
}
