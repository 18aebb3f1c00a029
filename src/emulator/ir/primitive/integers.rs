//! Lowers integer arithmetic and operations on bits.

use super::Primitive::*;
use super::Test;
use super::value::{Value, Weighed};
use crate::cuda::ptx::ProductPart::{High, Low, Wide};
use crate::cuda::ptx::{BitCount, BitOp, ExtendedSum, IntegerOp, Product, Type};

pub(super) fn of(op: IntegerOp, kind: Type, [a, b, c, _]: [Value; 4]) -> Option<Weighed> {
    let division = if kind.bits() == 64 { 14 } else { 10 };
    Some(match op {
        IntegerOp::Add { saturates: false } => (a + b, 1),
        IntegerOp::Subtract { saturates: false } => (a - b, 1),
        IntegerOp::Negate => (a.map(Negate), 1),
        IntegerOp::Absolute => (a.test(Test::Less, a.constant(0)).select(a.map(Negate), a), 1),
        IntegerOp::Min => (a.with(Min, b), 1),
        IntegerOp::Max => (a.with(Max, b), 1),
        IntegerOp::Multiply(part) => product(part, kind, [a, b], None)?,
        IntegerOp::MultiplyAdd { product: part, saturates: false } => {
            product(part, kind, [a, b], Some(c))?
        }
        IntegerOp::Divide => (a.with(Divide, b), division),
        IntegerOp::Remainder => (a.with(Remainder, b), division),
        IntegerOp::AddAbsoluteDifference => (a.with(Max, b) - a.with(Min, b) + c, 4),
        IntegerOp::DotProduct { terms, right, uses_high_bytes } => {
            let (width, skipped) = (32 / terms, if uses_high_bytes { 16 } else { 0 });
            let [a, b] = [a.cast(kind.resized(32)), b.cast(right.resized(32))];
            let add_term = |sum, at| {
                multiply_add(field(a, at * width, width), field(b, skipped + at * 8, 8), sum)
            };
            (skipped + 8 * terms <= 32).then(|| ((0..terms).fold(c, add_term), 6 * terms as u64))?
        }
        _ => return None,
    })
}

/// Some bits of a 32-bit value, extended with their sign if its type has one.
fn field(value: Value, start: u32, length: u32) -> Value {
    value << (32 - start - length) >> (32 - length)
}

fn multiply_add<'a>(a: Value<'a>, b: Value<'a>, c: Value<'a>) -> Value<'a> {
    a.apply(MultiplyAdd { negates_product: false, negates_addend: false }, c.kind, &[b, c])
}

fn product<'a>(
    Product { part, is_24_bit }: Product,
    kind: Type,
    factors: [Value<'a>; 2],
    addend: Option<Value<'a>>,
) -> Option<Weighed<'a>> {
    let (bits, [a, b]) = match (is_24_bit, kind.bits()) {
        (false, bits) => (bits, factors),
        (true, 32) => (24, factors.map(|factor| field(factor, 0, 24))),
        _ => return None,
    };
    let whole = || a.apply(WideProduct, Type::U64, &[b]);
    let (value, weight) = match (part, bits) {
        (Low, _) | (Wide, 16) => {
            let value = addend.map_or_else(|| a * b, |addend| multiply_add(a, b, addend));
            return Some((value, if is_24_bit { 4 } else { 1 }));
        }
        (Wide, 32) => (whole(), 2),
        (High, 16) => ((a * b).word() >> 16, 1),
        (High, 24) => ((whole() >> 16).convert(Type::U32), 7),
        (High, 32) => (a.with(HighProduct, b), 3),
        (High, 64) if kind.is_signed() => {
            (a.word().with(HighProduct, b) - (a >> 63 & b) - (b >> 63 & a), 16)
        }
        (High, 64) => (a.with(HighProduct, b), 12),
        _ => return None,
    };
    Some((addend.map_or(value, |addend| value + addend), weight))
}

/// Gives the sum and the carry. A subtraction adds the complement.
pub(super) fn extended_sum(
    sum: ExtendedSum,
    kind: Type,
    (reads_carry, writes_carry): (bool, bool),
    [a, b, c, d]: [Value; 4],
) -> Option<(Vec<Value>, u64)> {
    let ((first, weight), second, carry) = match sum {
        _ if kind.bits() < 32 => return None,
        ExtendedSum::Add => ((a, 0), b, c),
        ExtendedSum::Subtract => ((a, 0), !b, c),
        ExtendedSum::MultiplyAdd(Product { part: Wide, .. }) => return None,
        ExtendedSum::MultiplyAdd(part) => (product(part, kind, [a, b], None)?, c, d),
    };
    let (first, one) = (first.word(), first.word().constant(1));
    let partial = first + second;
    let has_wrapped = partial.test(Test::Less, first);
    let (total, carried) = if reads_carry || sum == ExtendedSum::Subtract {
        let total = partial + if reads_carry { carry.select(one, one.constant(0)) } else { one };
        (total, has_wrapped | total.test(Test::Less, partial))
    } else {
        (partial, has_wrapped)
    };
    Some((vec![total, if writes_carry { carried } else { carry }], weight + 5))
}

pub(super) fn of_bits<'a>(op: BitOp, kind: Type, sources: [Value<'a>; 4]) -> Option<Weighed<'a>> {
    let [a, b, c, d] = sources;
    let (bits, number) = (u64::from(kind.bits()), |bits| a.constant_of(Type::U32, bits));
    let is_wide = bits == 64;
    let ones = |count: Value<'a>| !(a.word().constant(u64::MAX) << count);
    Some(match op {
        BitOp::Logic(logic) => (a.with(Logic(logic), b), 1),
        BitOp::Not => (!a, 1),
        BitOp::ShiftLeft => (a << b, 1),
        BitOp::ShiftRight => (a >> b, 1),
        _ if bits < 32 => return None,
        BitOp::CountOnes if is_wide => {
            let [low, high] = halves(a).map(|half| half.map(CountOnes));
            (low + high, 20)
        }
        BitOp::CountOnes => (a.word().map(CountOnes), 10),
        BitOp::LeadingZeros => (number(bits) - bit_length(a), 20),
        BitOp::FindHighest { as_shift } => {
            let a = if kind.is_signed() { a ^ a >> (kind.bits() - 1) } else { a };
            match as_shift {
                true => (a.is_zero().select(number(u64::MAX), number(bits) - bit_length(a)), 20),
                false => (bit_length(a) - 1, 20),
            }
        }
        BitOp::Reverse if is_wide => {
            let [low, high] = halves(a).map(|half| half.map(Reverse).convert(Type::U64));
            (low << 32 | high, 32)
        }
        BitOp::Reverse => (a.word().map(Reverse), 16),
        BitOp::ExtractField if kind.is_signed() => {
            let unused = number(bits) - (c & 255).with(Min, number(bits));
            (a >> (b & 255) << unused >> unused, 5)
        }
        BitOp::ExtractField => (a >> (b & 255) & ones(c & 255), 3),
        BitOp::InsertField => (b ^ (b ^ a << (c & (bits - 1))) & ones(d & 255) << (c & 255), 4),
        _ if is_wide => return None,
        BitOp::TruthTable => (a.apply(TruthTable, Type::U32, &[b, c, d]), 3),
        BitOp::FunnelShift { is_left, count: BitCount::Wrap } => match is_left {
            true => (b << (c & 31) | a >> 1 >> (!c & 31), 3),
            false => (a >> (c & 31) | b << 1 << (!c & 31), 3),
        },
        BitOp::PermuteBytes(None) => {
            let byte = |at: u32| a.apply(ChosenByte, Type::U32, &[b, c >> (4 * at)]) << (8 * at);
            (byte(0) | byte(1) | byte(2) | byte(3), 10)
        }
        _ => return None,
    })
}

fn halves(value: Value) -> [Value; 2] {
    [value, value.word() >> 32].map(|half| half.convert(Type::U32))
}

fn bit_length(value: Value) -> Value {
    if value.kind.bits() == 32 {
        return value.word().map(BitLength);
    }
    let [low, high] = halves(value);
    let is_short = high.is_zero();
    is_short.select(low, high).map(BitLength) + is_short.select(low.constant(0), low.constant(32))
}

/// The nearest value that the other integer type can hold.
pub(super) fn clamped(value: Value, from: Type, to: Type) -> Value {
    [(i128::MIN, Max), (i128::MAX, Min)].into_iter().fold(value, |value, (end, primitive)| {
        let bound = from.saturate(to.integer(to.saturate(end)));
        if bound == from.saturate(end) {
            value
        } else {
            value.with(primitive, value.constant(bound))
        }
    })
}
