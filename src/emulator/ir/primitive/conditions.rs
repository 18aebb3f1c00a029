//! Lowers comparisons.

use super::Primitive::{Absolute, Compare, Logic};
use super::Test;
use super::floats::half_at;
use super::value::{Value, Weighed};
use crate::cuda::ptx::Type::{self, Double, Predicate, Single};
use crate::cuda::ptx::{Condition, FloatClass, Relation};

fn compare<'a>(relation: Relation, a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let Relation { less, equal, greater, unordered } = relation;
    let negates = if a.kind.is_float() { unordered } else { less && greater };
    let (test, a, b) = match [less, equal, greater].map(|holds| holds != negates) {
        [false, false, false] => (Test::Less, a, a),
        [true, false, false] => (Test::Less, a, b),
        [false, false, true] => (Test::Less, b, a),
        [true, true, false] => (Test::AtMost, a, b),
        [false, true, true] => (Test::AtMost, b, a),
        [false, true, false] => (Test::Equal, a, b),
        [true, false, true] => (Test::Unequal, a, b),
        [true, true, true] => (Test::Ordered, a, b),
    };
    a.apply(Compare { test, negates }, Predicate, &[b])
}

/// The second answer is that for a pair's upper halves, or else the opposite of the first.
pub(super) fn answers(condition: Condition, [a, b, c, _]: [Value; 4]) -> Option<(Vec<Value>, u64)> {
    let Condition { relation, kind, flushes, combines } = condition;
    let of_halves = |shift| compare(relation, half_at(a, kind, shift), half_at(b, kind, shift));
    let first = match kind {
        _ if kind == Predicate || (flushes && kind != Single) => return None,
        Type::Half | Type::BFloat | Type::HalfPair | Type::BFloatPair => of_halves(0),
        _ => compare(relation, a, b),
    };
    let (second, weight) = if kind.is_pair() { (of_halves(16), 40) } else { (!first, 2) };
    let combined =
        [first, second].map(|answer| combines.map_or(answer, |logic| answer.with(Logic(logic), c)));
    Some((combined.into(), weight))
}

pub(super) fn as_number(condition: Condition, kind: Type, sources: [Value; 4]) -> Option<Weighed> {
    let truth: u64 = match kind {
        _ if kind == Predicate || kind.bits() == 64 => return None,
        Single => 1_f32.to_bits().into(),
        Type::Half | Type::HalfPair => 0x3c00,
        Type::BFloat | Type::BFloatPair => 0x3f80,
        _ => u64::MAX,
    };
    let (answers, weight) = answers(condition, sources)?;
    let number = |bits| sources[0].constant_of(Type::U32, bits);
    let part = |at: usize, truth| answers[at].select(number(truth), number(0));
    Some(match condition.kind.is_pair() {
        true => (part(0, truth & 0xffff) | part(1, truth << 16), weight + 3),
        false => (part(0, truth), weight + 1),
    })
}

pub(super) fn classify(class: FloatClass, kind: Type, a: Value) -> Option<Weighed> {
    let [smallest, infinity] = match kind {
        Single => [f32::MIN_POSITIVE, f32::INFINITY].map(|value| value.to_bits().into()),
        Double => [f64::MIN_POSITIVE, f64::INFINITY].map(f64::to_bits),
        _ => return None,
    };
    let size = a.map(Absolute);
    let is_below = |bits| size.test(Test::Less, a.constant(bits));
    let is_subnormal = is_below(smallest) & !a.is_zero();
    let answer = match class {
        FloatClass::Finite => is_below(infinity),
        FloatClass::Infinite => size.test(Test::Equal, a.constant(infinity)),
        FloatClass::Number => a.test(Test::Equal, a),
        FloatClass::NotANumber => !a.test(Test::Equal, a),
        FloatClass::Normal => is_below(infinity) & !is_subnormal,
        FloatClass::Subnormal => is_subnormal,
    };
    Some((answer, 3))
}
