//! Comparing and selecting.

use super::closure::{Closure, each_lane, lane_by_lane};
use super::float::each_half;
use super::rounding::Format;
use crate::cuda::ptx::{Condition, FloatClass, FloatMode, Relation, Rounding, Type};
use crate::emulator::ir::{Slot, Step};

impl Condition {
    /// Compares two words as values of the condition's type, or as one half of a pair.
    fn holds(self, a: u64, b: u64) -> bool {
        let mode = FloatMode { flushes: self.flushes, ..FloatMode::plain(self.kind) };
        self.relation.holds(match self.kind.is_float() {
            true => mode.decode(a).partial_cmp(&mode.decode(b)),
            false => Some(self.kind.integer(a).cmp(&self.kind.integer(b))),
        })
    }

    fn combine(self, answer: bool, other: u64) -> bool {
        self.combines.map_or(answer, |logic| logic.apply(answer.into(), other) == 1)
    }
}

/// The two values, and the predicate that the answer is combined with. If there is no such
/// predicate, the last of the three is not used.
fn operands(step: &Step) -> [Slot; 3] {
    [step.sources[0], step.sources[1], step.sources[step.sources.len() - 1]]
}

pub(super) fn set_predicate(step: &Step, condition: Condition) -> Closure {
    let (results, sources) = (step.results.clone(), operands(step));
    lane_by_lane(move |context, lane| {
        let registers = &mut context.warp.registers;
        let [a, b, other] = sources.map(|slot| registers.get(slot, lane));
        let first = condition.holds(a, b);
        // The second result is the answer for a pair's upper halves, or else the opposite answer.
        let second =
            if condition.kind.is_pair() { condition.holds(a >> 16, b >> 16) } else { !first };
        for (&result, answer) in results.iter().zip([first, second]) {
            registers.set(result, lane, condition.combine(answer, other).into());
        }
    })
}

pub(super) fn set(step: &Step, condition: Condition, result_type: Type) -> Closure {
    let truth = match result_type.is_float() {
        true => Format::of(result_type).encode(1.0, Rounding::Nearest),
        false => u64::MAX,
    };
    let (result, sources) = (step.results[0], operands(step));
    lane_by_lane(move |context, lane| {
        let registers = &mut context.warp.registers;
        let [a, b, other] = sources.map(|slot| registers.get(slot, lane));
        let answer = |[a, b]: [u64; 2]| {
            if condition.combine(condition.holds(a, b), other) { truth } else { 0 }
        };
        registers.set(result, lane, each_half(condition.kind, [a, b], answer));
    })
}

pub(super) fn select(step: &Step) -> Closure {
    each_lane(step, |[a, b, chooses_first]| if chooses_first == 1 { a } else { b })
}

pub(super) fn select_by_sign(step: &Step, sign: Type, flushes: bool) -> Closure {
    let at_least = Condition { relation: Relation::AT_LEAST, kind: sign, flushes, combines: None };
    each_lane(step, move |[a, b, c]| if at_least.holds(c, 0) { a } else { b })
}

pub(super) fn classify(step: &Step, class: FloatClass, kind: Type) -> Closure {
    let format = Format::of(kind);
    each_lane(step, move |[bits]| {
        let value = format.decode(bits);
        u64::from(match class {
            FloatClass::Finite => value.is_finite(),
            FloatClass::Infinite => value.is_infinite(),
            FloatClass::Number => !value.is_nan(),
            FloatClass::NotANumber => value.is_nan(),
            // PTX counts zero as normal.
            FloatClass::Normal => value.is_finite() && !format.is_subnormal(bits),
            FloatClass::Subnormal => format.is_subnormal(bits),
        })
    })
}
