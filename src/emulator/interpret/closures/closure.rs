//! The shapes of closure that most steps have, so that an operation states only its arithmetic.

use crate::cuda::ptx::Type;
use crate::emulator::budget::Effort;
use crate::emulator::interpret::WarpContext;
use crate::emulator::ir::{Action, Mask, RowValue, Slot, Step, StepKind, lanes, row_of};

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
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
    {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt")]
        fn wide(action: &impl Fn(&mut WarpContext, Mask), context: &mut WarpContext, mask: Mask) {
            action(context, mask);
        }
        // SAFETY: these features were detected just above.
        return Box::new(move |context, mask| unsafe { wide(&action, context, mask) });
    }
    Box::new(action)
}

/// The indexes of the step's one result and of its sources, if each register is stored as its
/// type is. PTX also allows wider registers, which only the general forms handle.
pub(super) fn rows<const N: usize>(
    step: &Step,
    result: Type,
    sources: [Type; N],
) -> Option<(usize, [usize; N])> {
    let [result_slot] = step.results[..] else { return None };
    let slots: [Slot; N] = step.sources[..].try_into().ok()?;
    let mut typed = slots.iter().zip(sources).chain([(&result_slot, result)]);
    typed
        .all(|(slot, kind)| slot.class == kind.class())
        .then(|| (result_slot.index, slots.map(|slot| slot.index)))
}

pub(super) fn unary<A: RowValue, R: RowValue>(
    step: &Step,
    operation: impl Fn(A) -> R + Send + Sync + 'static,
) -> Option<Closure> {
    let (result, [a]) = rows(step, R::TYPE, [A::TYPE])?;
    Some(Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let registers = &mut context.warp.registers;
            let a = registers.read(a);
            registers.write(result, row_of(|lane| operation(a[lane])), mask);
        },
    ))
}

pub(super) fn binary<A: RowValue, B: RowValue, R: RowValue>(
    step: &Step,
    operation: impl Fn(A, B) -> R + Send + Sync + 'static,
) -> Option<Closure> {
    let (result, [a, b]) = rows(step, R::TYPE, [A::TYPE, B::TYPE])?;
    Some(Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let registers = &mut context.warp.registers;
            let (a, b) = (registers.read(a), registers.read(b));
            registers.write(result, row_of(|lane| operation(a[lane], b[lane])), mask);
        },
    ))
}

pub(super) fn ternary<T: RowValue>(
    step: &Step,
    operation: impl Fn(T, T, T) -> T + Send + Sync + 'static,
) -> Option<Closure> {
    let (result, [a, b, c]) = rows(step, T::TYPE, [T::TYPE; 3])?;
    Some(Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let registers = &mut context.warp.registers;
            let (a, b, c) = (registers.read(a), registers.read(b), registers.read(c));
            let values = row_of(
                #[inline(always)]
                |lane| operation(a[lane], b[lane], c[lane]),
            );
            registers.write(result, values, mask);
        },
    ))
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
