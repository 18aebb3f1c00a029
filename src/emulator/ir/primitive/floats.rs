//! Lowers floating-point arithmetic, and conversions. The processor's own instructions round to
//! the nearest, so only that mode is lowered.

use super::Primitive::*;
use super::integers::clamped;
use super::value::{Value, Weighed};
use crate::cuda::ptx::Type::{self, BFloat, BFloatPair, Double, Half, HalfPair, Single};
use crate::cuda::ptx::{Approximation, Conversion, FloatMode, FloatOp, Rounding};

pub(super) fn of(op: FloatOp, mode: FloatMode, [a, b, c, _]: [Value; 4]) -> Option<Weighed> {
    match (mode.kind, op) {
        (Single | Double, FloatOp::CopySign) => {
            let sign = 1 << (mode.kind.bits() - 1);
            Some((a & sign | b & !sign, 1))
        }
        (Single | Double, _) => finished(arithmetic(op, mode, [a, b, c])?, mode),
        _ => of_halves(op, mode, [a, b, c]),
    }
}

fn arithmetic(op: FloatOp, mode: FloatMode, [a, b, c]: [Value; 3]) -> Option<Weighed> {
    let is_double = a.kind == Double;
    let one = || a.constant(if is_double { 1_f64.to_bits() } else { 1_f32.to_bits().into() });
    Some(match op {
        FloatOp::Add => (a + b, 1),
        FloatOp::Subtract => (a - b, 1),
        FloatOp::Multiply => (a * b, 1),
        FloatOp::MultiplyAdd { negates_product, negates_addend } => {
            (a.apply(MultiplyAdd { negates_product, negates_addend }, a.kind, &[b, c]), 1)
        }
        FloatOp::Divide | FloatOp::Reciprocal if is_double && mode.approximation.is_some() => {
            return None;
        }
        FloatOp::Divide if mode.approximation == Some(Approximation::Fast) => {
            (a.with(FastDivide, b), 8)
        }
        FloatOp::Divide => (a.with(Divide, b), 8),
        FloatOp::Reciprocal => (one().with(Divide, a), 8),
        FloatOp::SquareRoot => (a.map(Root), 10),
        FloatOp::ReciprocalSquareRoot if is_double => (one().with(Divide, a.map(Root)), 20),
        FloatOp::Negate => (a.map(Negate), 1),
        FloatOp::Absolute => (a.map(Absolute), 1),
        FloatOp::Min { keeps_nan: false } => (a.with(Min, b), 4),
        FloatOp::Max { keeps_nan: false } => (a.with(Max, b), 4),
        _ => return None,
    })
}

/// Applies the modifiers of a float result.
fn finished((value, weight): Weighed, mode: FloatMode) -> Option<Weighed> {
    let is_odd_double = mode.kind == Double && (mode.flushes || mode.saturates);
    (mode.rounding == Rounding::Nearest && !mode.rectifies && !is_odd_double)
        .then(|| (if mode.saturates { value.map(Saturate) } else { value }, weight))
}

/// The type of a 16-bit float, or of each half of a pair.
fn half_of(kind: Type) -> Type {
    if matches!(kind, Half | HalfPair) { Half } else { BFloat }
}

/// The `float` that equals the 16-bit float at this place in a word.
pub(super) fn half_at(word: Value, kind: Type, shift: u32) -> Value {
    (word.word() >> shift).cast(half_of(kind)).convert(Single)
}

/// A float has so many more bits that rounding twice is harmless, except after a fused operation.
fn of_halves(op: FloatOp, mode: FloatMode, sources: [Value; 3]) -> Option<Weighed> {
    let kind = mode.kind;
    let part = |shift: u32| {
        let [a, b, c] = sources.map(|source| half_at(source, kind, shift));
        let value = match op {
            FloatOp::Negate | FloatOp::Absolute | FloatOp::Min { .. } | FloatOp::Max { .. } => {
                arithmetic(op, mode, [a, b, c])?.0
            }
            _ if half_of(kind) == BFloat => return None,
            FloatOp::Add | FloatOp::Subtract | FloatOp::Multiply => {
                arithmetic(op, mode, [a, b, c])?.0
            }
            FloatOp::MultiplyAdd { negates_product, negates_addend } => {
                let [a, c] = [(a, negates_product), (c, negates_addend)]
                    .map(|(value, negates)| if negates { value.map(Negate) } else { value });
                (a * b).with(SumForHalf, c)
            }
            _ => return None,
        };
        Some(value.convert(half_of(kind)).word() << shift)
    };
    (mode.rounds_to_nearest() && !mode.flushes).then_some(())?;
    Some(if kind.is_pair() { (part(0)? | part(16)?, 60) } else { (part(0)?, 30) })
}

pub(super) fn of_conversion<'a>(
    Conversion { from, to: mode, to_whole }: Conversion,
    a: Value<'a>,
    b: Value<'a>,
) -> Option<Weighed<'a>> {
    let (to, is_plain) = (mode.kind, mode.rounds_to_nearest() && !mode.flushes);
    Some(match (from, to, to_whole) {
        (_, _, Some(Rounding::NearestAway)) => return None,
        (Single | Double, _, Some(Rounding::Zero)) if to.is_integer() => (a.convert(to), 3),
        (Single | Double, _, Some(way)) if to.is_integer() => (a.map(Whole(way)).convert(to), 3),
        (Single | Double, ..) if to == from => {
            finished((a.map(to_whole.map_or(Convert, Whole)), 1), mode)?
        }
        (_, _, Some(_)) => return None,
        (Single, Half, _) if is_plain => (a.convert(to), 12),
        (Single, BFloat, _) if is_plain => (a.convert(to), 5),
        (Single, HalfPair | BFloatPair, _) if is_plain => {
            (a.convert(half_of(to)).word() << 16 | b.convert(half_of(to)), 24)
        }
        (Half | BFloat, Single, _) if is_plain => (a.convert(to), 10),
        (Single, Double, _) => finished((a.convert(to), 1), FloatMode { flushes: false, ..mode })?,
        (_, Single | Double, _) if from == Double || from.is_integer() => {
            finished((a.convert(to), 1), mode)?
        }
        _ if !from.is_integer() || !to.is_integer() => return None,
        _ if mode.saturates => (clamped(a, from, to).convert(to), 3),
        _ => (a.convert(to), 1),
    })
}
