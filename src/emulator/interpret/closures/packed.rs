//! The instructions behind `__vadd4` and its relatives, which treat a word as bytes or halves.

use super::closure::{Closure, each_lane};
use crate::cuda::ptx::{PackedFunction, PackedOp, Type};
use crate::emulator::ir::Step;

pub(super) fn general(step: &Step, op: PackedOp) -> Closure {
    let PackedOp { function, result, left, right, saturates, accumulates } = op;
    let width = result.bits();
    let apply = move |a: i128, b: i128| match function {
        PackedFunction::Add => a + b,
        PackedFunction::Subtract => a - b,
        PackedFunction::AbsoluteDifference => (a - b).abs(),
        PackedFunction::Average => (a + b + i128::from(a + b >= 0)) >> 1,
        PackedFunction::Min => a.min(b),
        PackedFunction::Max => a.max(b),
        PackedFunction::Compare(relation) => relation.holds(Some(a.cmp(&b))).into(),
    };
    each_lane(step, move |[a, b, c]| {
        let part = |shift: u32| {
            let exact = apply(left.integer(a >> shift), right.integer(b >> shift));
            let value = if saturates { result.saturate(exact) } else { exact as u64 };
            if accumulates { value } else { Type::Unsigned(width).extend(value) << shift }
        };
        let start = if accumulates { c } else { 0 };
        (0..32).step_by(width as usize).map(part).fold(start, u64::wrapping_add)
    })
}
