//! Comparing and selecting.

use super::closure::{Closure, each_lane, lane_by_lane, rows};
use super::float::each_half;
use super::rounding::Format;
use crate::cuda::ptx::Type::{self, Double, Predicate, Signed, Single, Unsigned};
use crate::cuda::ptx::{Condition, FloatClass, FloatMode, Relation, Rounding};
use crate::emulator::ir::{ALL_LANES, RowValue, Slot, Step, mask_of, row_of};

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

pub(super) fn fast_set_predicate(step: &Step, condition: Condition) -> Option<Closure> {
    match condition.kind {
        _ if condition.flushes => None,
        Signed(32) => compare_rows::<i32>(step, condition.relation),
        Unsigned(32) => compare_rows::<u32>(step, condition.relation),
        Signed(64) => compare_rows::<i64>(step, condition.relation),
        Unsigned(64) => compare_rows::<u64>(step, condition.relation),
        Single => compare_rows::<f32>(step, condition.relation),
        Double => compare_rows::<f64>(step, condition.relation),
        _ => None,
    }
}

/// Nearly every comparison is `<`, `<=` or `==`, perhaps swapped and perhaps negated.
fn compare_rows<T: RowValue>(step: &Step, relation: Relation) -> Option<Closure> {
    let Relation { less, equal, greater, unordered } = relation;
    let negates = if T::TYPE.is_float() { unordered } else { less && greater };
    let [less, equal, greater] = [less, equal, greater].map(|holds| holds != negates);
    let (result, [a, b]) = rows(step, Predicate, [T::TYPE; 2])?;
    let (a, b) = if greater { (b, a) } else { (a, b) };
    let flip = if negates { ALL_LANES } else { 0 };
    macro_rules! with {
        ($operator:tt) => {
            Some(Closure::on_rows(#[inline(always)] move |context, mask| {
                let registers = &mut context.warp.registers;
                let (a, b) = (registers.read::<T>(a), registers.read::<T>(b));
                let answers = mask_of(|lane| a[lane] $operator b[lane]);
                registers.set_predicate(result, answers ^ flip, mask);
            }))
        };
    }
    match (less != greater, equal) {
        (true, false) => with!(<),
        (true, true) => with!(<=),
        (false, true) if !less => with!(==),
        _ => None,
    }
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

pub(super) fn fast_select(step: &Step, kind: Type) -> Option<Closure> {
    if kind.bits() == 64 { select_rows::<u64>(step) } else { select_rows::<u32>(step) }
}

fn select_rows<T: RowValue>(step: &Step) -> Option<Closure> {
    let (result, [a, b, condition]) = rows(step, T::TYPE, [T::TYPE, T::TYPE, Predicate])?;
    Some(Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let registers = &mut context.warp.registers;
            let (a, b) = (registers.read::<T>(a), registers.read::<T>(b));
            let chosen = registers.predicates[condition];
            let values = row_of(|lane| if chosen & 1 << lane != 0 { a[lane] } else { b[lane] });
            registers.write(result, values, mask);
        },
    ))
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
