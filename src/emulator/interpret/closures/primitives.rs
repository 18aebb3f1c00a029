//! A row closure for each primitive. Where a type has none, the step keeps its general form.

use super::closure::Closure;
use super::convert::extender;
use super::float::with_negative_new_nan;
use crate::cuda::ptx::RegisterClass::{self, Narrow, Predicate, Wide};
use crate::cuda::ptx::Type::{self, BFloat, Double, Half, Signed, Single, Unsigned};
use crate::cuda::ptx::{Logic, Rounding};
use crate::emulator::interpret::WarpContext;
use crate::emulator::ir::primitive::{Primitive, Test};
use crate::emulator::ir::{ALL_LANES, Action, LaneRow, Mask, RowValue, mask_of, row_of};

/// Where a primitive's result goes, and what is done to it on the way.
pub(super) struct Output {
    pub index: usize,
    /// Floats below this are flushed. Zero flushes none, which saves a second copy of each closure.
    pub smallest: f32,
    /// It is XORed with a predicate.
    pub flip: Mask,
    /// The step's general form. Only that knows whether a result was tiny before it was rounded up.
    pub general: Option<Action>,
}

impl Output {
    #[inline(always)]
    fn flush(&self, value: f32) -> f32 {
        if value.abs() < self.smallest { 0_f32.copysign(value) } else { value }
    }

    #[inline(always)]
    fn values<T: RowValue>(&self, context: &mut WarpContext, values: LaneRow<T>, mask: Mask) {
        context.warp.registers.write(self.index, values, mask);
    }

    #[inline(always)]
    fn singles(&self, context: &mut WarpContext, values: LaneRow<f32>, mask: Mask) {
        let Some(general) = &self.general else {
            return self.values(context, row_of(|lane| canonical(values[lane])), mask);
        };
        let is_plain = |value: f32| (value.abs() > f32::MIN_POSITIVE) | (value == 0.0);
        if mask_of(|lane| is_plain(values[lane])) & mask == mask {
            self.values(context, values, mask);
        } else if mask_of(|lane| values[lane].abs() == f32::MIN_POSITIVE) & mask == 0 {
            self.values(context, row_of(|lane| canonical(self.flush(values[lane]))), mask);
        } else {
            general(context, mask);
        }
    }

    #[inline(always)]
    fn answers(&self, context: &mut WarpContext, answers: Mask, mask: Mask) {
        context.warp.registers.set_predicate(self.index, answers ^ self.flip, mask);
    }
}

/// A closure that reads these rows, evaluates the body in each lane, and writes the output.
macro_rules! each {
    ($rows:ident => $output:ident, $($function:tt)*) => {
        each!(row_of, $rows => $output.values, $($function)*)
    };
    ($gather:ident, $rows:ident => $output:ident.$write:ident, |$($name:ident: $kind:ty),*| $body:expr) => {{
        let &[$($name),*] = $rows else { return None };
        Some(Closure::on_rows(#[inline(always)] move |context, mask| {
            $(let $name = context.warp.registers.read::<$kind>($name);)*
            let values = $gather(#[inline(always)] |lane| {
                $(let $name = $name[lane];)*
                $body
            });
            $output.$write(context, values, mask);
        }))
    }};
}

/// `from` is the type of the first operand, and `rows` are the indexes of the operands' registers.
pub(super) fn closure(
    primitive: Primitive,
    from: Type,
    kind: Type,
    rows: &[usize],
    output: Output,
) -> Option<Closure> {
    match primitive {
        Primitive::Convert if from != kind => conversion(from, kind, rows, output),
        Primitive::Compare { test, negates } => {
            let output = Output { flip: if negates { ALL_LANES } else { 0 }, ..output };
            match from {
                Signed(32) => compare::<i32>(test, rows, output),
                Unsigned(32) => compare::<u32>(test, rows, output),
                Signed(_) => compare::<i64>(test, rows, output),
                Unsigned(_) => compare::<u64>(test, rows, output),
                Single => compare::<f32>(test, rows, output),
                _ => compare::<f64>(test, rows, output),
            }
        }
        Primitive::Select if kind.class() == Wide => select::<u64>(rows, output),
        Primitive::Select => select::<u32>(rows, output),
        Primitive::Logic(logic) if kind.class() == Predicate => match logic {
            Logic::And => on_predicates(rows, output, |a, b| a & b),
            Logic::Or => on_predicates(rows, output, |a, b| a | b),
            Logic::Xor => on_predicates(rows, output, |a, b| a ^ b),
        },
        Primitive::Not if kind.class() == Predicate => on_predicates(rows, output, |a, _| !a),
        _ if from.is_float() => on_floats(primitive, from, rows, output),
        _ => on_integers(primitive, from, rows, output),
    }
}

pub(super) fn copy(class: RegisterClass, row: usize, output: Output) -> Option<Closure> {
    let rows = &[row][..];
    match class {
        Predicate => on_predicates(rows, output, |a, _| a),
        Narrow => each!(rows => output, |a: u32| a),
        Wide => each!(rows => output, |a: u64| a),
    }
}

pub(super) fn flushed(rows: &[usize], output: Output) -> Option<Closure> {
    each!(rows => output, |a: f32| output.flush(a))
}

fn on_predicates(
    rows: &[usize],
    output: Output,
    operation: impl Fn(Mask, Mask) -> Mask + Send + Sync + 'static,
) -> Option<Closure> {
    let (a, b) = (*rows.first()?, *rows.last()?);
    Some(Closure::on_rows(move |context, mask| {
        let predicates = &context.warp.registers.predicates;
        let answers = operation(predicates[a], predicates[b]);
        output.answers(context, answers, mask);
    }))
}

fn select<T: RowValue>(rows: &[usize], output: Output) -> Option<Closure> {
    let &[condition, a, b] = rows else { return None };
    Some(Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let registers = &context.warp.registers;
            let (a, b) = (registers.read::<T>(a), registers.read::<T>(b));
            let chosen = registers.predicates[condition];
            let values = row_of(|lane| if chosen & 1 << lane != 0 { a[lane] } else { b[lane] });
            output.values(context, values, mask);
        },
    ))
}

fn compare<T: RowValue>(test: Test, rows: &[usize], output: Output) -> Option<Closure> {
    let or_equal = test == Test::Ordered;
    match test {
        Test::Less => each!(mask_of, rows => output.answers, |a: T, b: T| a < b),
        Test::AtMost => each!(mask_of, rows => output.answers, |a: T, b: T| a <= b),
        Test::Equal => each!(mask_of, rows => output.answers, |a: T, b: T| a == b),
        _ if const { !matches!(T::TYPE, Single | Double) } => None,
        _ => each!(mask_of, rows => output.answers, |a: T, b: T| {
            (a < b) | (a > b) | or_equal & (a == b)
        }),
    }
}

fn on_integers(
    primitive: Primitive,
    kind: Type,
    rows: &[usize],
    output: Output,
) -> Option<Closure> {
    use Primitive::*;
    macro_rules! on {
        ($($function:tt)*) => { each!(rows => output, $($function)*) };
    }
    macro_rules! words {
        (|$($name:ident),*| $body:expr) => {
            if kind.bits() == 64 { on!(|$($name: u64),*| $body) } else { on!(|$($name: u32),*| $body) }
        };
    }
    macro_rules! ordered {
        ($method:ident) => {
            match kind {
                Signed(32) => on!(|a: i32, b: i32| a.$method(b)),
                Unsigned(32) => on!(|a: u32, b: u32| a.$method(b)),
                Signed(_) => on!(|a: i64, b: i64| a.$method(b)),
                _ => on!(|a: u64, b: u64| a.$method(b)),
            }
        };
    }
    let (unused, wants_rest) = (32_u32.saturating_sub(kind.bits()), primitive == Remainder);
    match (primitive, kind) {
        (Add, _) => words!(|a, b| a.wrapping_add(b)),
        (Subtract, _) => words!(|a, b| a.wrapping_sub(b)),
        (Multiply, _) => words!(|a, b| a.wrapping_mul(b)),
        (MultiplyAdd { .. }, _) => words!(|a, b, c| a.wrapping_mul(b).wrapping_add(c)),
        (Negate, _) => words!(|a| a.wrapping_neg()),
        (WideProduct, Signed(_)) => on!(|a: i32, b: i32| i64::from(a).wrapping_mul(b.into())),
        (WideProduct, _) => on!(|a: u32, b: u32| u64::from(a).wrapping_mul(b.into())),
        (HighProduct, Signed(32)) => {
            on!(|a: i32, b: i32| (i64::from(a).wrapping_mul(b.into()) >> 32) as i32)
        }
        (HighProduct, Unsigned(32)) => {
            on!(|a: u32, b: u32| (u64::from(a).wrapping_mul(b.into()) >> 32) as u32)
        }
        (Divide | Remainder, Signed(32)) => on!(|a: i32, b: i32| divide(a, b, wants_rest)),
        (Divide | Remainder, Unsigned(32)) => on!(|a: u32, b: u32| divide(a, b, wants_rest)),
        (Min, _) => ordered!(min),
        (Max, _) => ordered!(max),
        (Logic(self::Logic::And), _) => words!(|a, b| a & b),
        (Logic(self::Logic::Or), _) => words!(|a, b| a | b),
        (Logic(self::Logic::Xor), _) => words!(|a, b| a ^ b),
        (Not, _) => words!(|a| !a),
        (TruthTable, _) => on!(|a: u32, b: u32, c: u32, table: u32| truth_table([a, b, c], table)),
        (ShiftLeft, _) if kind.bits() == 64 => on!(|a: u64, b: u32| a.unbounded_shl(b)),
        (ShiftLeft, _) => on!(|a: u32, b: u32| a.unbounded_shl(b)),
        (ShiftRight, Unsigned(64)) => on!(|a: u64, b: u32| a.unbounded_shr(b)),
        (ShiftRight, Unsigned(32)) => on!(|a: u32, b: u32| a.unbounded_shr(b)),
        (ShiftRight, Unsigned(_)) => on!(|a: u32, b: u32| (a & !0 >> unused).unbounded_shr(b)),
        (ShiftRight, Signed(64)) => on!(|a: i64, b: u32| a >> b.min(63)),
        (ShiftRight, Signed(32)) => on!(|a: i32, b: u32| a >> b.min(31)),
        (ShiftRight, _) => on!(|a: i32, b: u32| a << unused >> unused >> b.min(31)),
        (CountOnes, _) => on!(|a: u32| a.count_ones()),
        (BitLength, _) => on!(|a: u32| 32 - a.leading_zeros()),
        (Reverse, _) => on!(|a: u32| a.reverse_bits()),
        (ChosenByte, _) => on!(|low: u32, high: u32, selector: u32| {
            let byte = if selector & 4 == 0 { low } else { high } >> ((selector & 3) << 3) & 255;
            if selector & 8 == 0 { byte } else { (byte >> 7).wrapping_neg() & 255 }
        }),
        // The processor has no vector form of a 64-bit division or high product.
        _ => None,
    }
}

fn on_floats(primitive: Primitive, kind: Type, rows: &[usize], output: Output) -> Option<Closure> {
    use Primitive::*;
    macro_rules! singles {
        (|$($name:ident),*| $body:expr) => {
            each!(row_of, rows => output.singles, |$($name: f32),*| {
                $(let $name = output.flush($name);)*
                $body
            })
        };
    }
    macro_rules! floats {
        (|$($name:ident),*| $body:expr) => {
            match kind {
                Single => singles!(|$($name),*| $body),
                _ => each!(rows => output, |$($name: f64),*| with_negative_new_nan($body, [$($name),*])),
            }
        };
    }
    let wants_less = primitive == Min;
    match primitive {
        Convert => floats!(|a| a),
        Add => floats!(|a, b| a + b),
        Subtract => floats!(|a, b| a - b),
        Multiply => floats!(|a, b| a * b),
        MultiplyAdd { negates_product, negates_addend } => {
            match (negates_product, negates_addend) {
                (false, false) if kind == Single && output.smallest == 0.0 => {
                    each!(rows => output, |a: f32, b: f32, c: f32| canonical(a.mul_add(b, c)))
                }
                (false, false) => floats!(|a, b, c| a.mul_add(b, c)),
                (true, false) => floats!(|a, b, c| (-a).mul_add(b, c)),
                (false, true) => floats!(|a, b, c| a.mul_add(b, -c)),
                (true, true) => None,
            }
        }
        Divide => floats!(|a, b| a / b),
        FastDivide => {
            singles!(|a, b| a / if b.abs() > 1.0 / f32::MIN_POSITIVE {
                b * f32::INFINITY
            } else {
                b
            })
        }
        Root => floats!(|a| a.sqrt()),
        Negate => floats!(|a| if a.is_nan() { a + a } else { -a }),
        Absolute => floats!(|a| if a.is_nan() { a + a } else { a.abs() }),
        Min | Max => floats!(|a, b| {
            let is_less = (a < b) | (a == b) & a.is_sign_negative();
            let of_numbers = if !a.is_nan() & (is_less == wants_less) { a } else { b };
            if !b.is_nan() {
                of_numbers
            } else if a.is_nan() {
                b + b
            } else {
                a
            }
        }),
        Saturate => singles!(|a| if a > 0.0 { a.min(1.0) } else { 0.0 }),
        Whole(Rounding::Down) => floats!(|a| a.floor()),
        Whole(Rounding::Up) => floats!(|a| a.ceil()),
        Whole(Rounding::Zero) => floats!(|a| a.trunc()),
        Whole(_) => floats!(|a| a.round_ties_even()),
        SumForHalf => singles!(|a, b| sum_to_odd(a, b)),
        _ => None,
    }
}

fn conversion(from: Type, to: Type, rows: &[usize], output: Output) -> Option<Closure> {
    macro_rules! on {
        ($($function:tt)*) => { each!(rows => output, $($function)*) };
    }
    let extend = extender(to);
    match (from, to) {
        (Single, Double) => on!(|a: f32| f64::from(a)),
        (Double, Single) if output.smallest == 0.0 => on!(|a: f64| a as f32),
        (Half, _) => on!(|a: u32| canonical(half_value(a))),
        (BFloat, _) => on!(|a: u32| canonical(f32::from_bits(a << 16))),
        (_, Half) => on!(|a: f32| half_bits(a)),
        (Signed(32), Single) => on!(|a: i32| a as f32),
        (Unsigned(32), Single) => on!(|a: u32| a as f32),
        (Signed(32), Double) => on!(|a: i32| f64::from(a)),
        (Unsigned(32), Double) => on!(|a: u32| f64::from(a)),
        (Signed(_), Double) => on!(|a: i64| a as f64),
        (Unsigned(_), Double) => on!(|a: u64| a as f64),
        (Single, Signed(32)) => on!(|a: f32| a as i32),
        (Double, Signed(32)) => on!(|a: f64| if a.is_nan() { i32::MIN } else { a as i32 }),
        (Single, Unsigned(bits @ ..=32)) => on!(|a: f32| (a as u32).min(!0 >> (32 - bits))),
        _ if from.is_float() || to.is_float() => None,
        (Signed(32), _) if to.class() == Wide => on!(|a: i32| i64::from(a)),
        (Unsigned(32), _) if to.class() == Wide => on!(|a: u32| u64::from(a)),
        _ if to.class() == Wide => copy(Wide, rows[0], output),
        _ if from.class() == Wide => on!(|a: u64| extend(a) as u32),
        _ => on!(|a: u32| extend(a.into()) as u32),
    }
}

/// A GPU's `float` NaN is positive, where that of x86-64 would print as `-nan`.
#[inline(always)]
fn canonical(value: f32) -> f32 {
    if value.is_nan() { f32::from_bits(0x7fff_ffff) } else { value }
}

/// Doubles divide 32-bit integers exactly enough, and have vector instructions for it.
#[inline(always)]
fn divide(a: impl Into<f64>, b: impl Into<f64>, wants_rest: bool) -> u32 {
    /// Adding this leaves a whole number in the low bits.
    const ROUNDER: f64 = (3_u64 << 51) as f64;
    let (a, b) = (a.into(), b.into());
    let quotient = (a / b).trunc();
    let wanted = if wants_rest { a - quotient * b } else { quotient };
    if b == 0.0 { u32::MAX } else { (wanted + ROUNDER).to_bits() as u32 }
}

#[inline(always)]
fn truth_table([a, b, c]: [u32; 3], table: u32) -> u32 {
    let choose = |by: u32, one: u32, zero: u32| by & one | !by & zero;
    let row = |at: u32| (table >> at & 1).wrapping_neg();
    let by_c = |at: u32| choose(c, row(at | 1), row(at));
    choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)))
}

/// Of the two floats around an inexact sum, the one whose last bit is set.
#[inline(always)]
fn sum_to_odd(a: f32, b: f32) -> f32 {
    let (sum, b_part) = (a + b, (a + b) - a);
    let rest = (a - (sum - b_part)) + (b - b_part);
    let is_beyond = (rest < 0.0) != (sum < 0.0);
    let odd = f32::from_bits(sum.to_bits().wrapping_sub(is_beyond.into()) | 1);
    if rest.abs() > 0.0 { odd } else { sum }
}

#[inline(always)]
fn half_value(word: u32) -> f32 {
    let size = (word & 0x7fff) << 13;
    let value = match size >> 23 {
        0 => (f32::from_bits(size | 113 << 23) - f32::from_bits(113 << 23)).to_bits(),
        31 => size | 0x7f80_0000,
        _ => size.wrapping_add(112 << 23),
    };
    f32::from_bits(value | (word & 0x8000) << 16)
}

#[inline(always)]
fn half_bits(value: f32) -> u32 {
    let size = value.abs().to_bits();
    let bits = match size >> 23 {
        ..113 => (value.abs() + 0.5).to_bits().wrapping_sub(0x3f00_0000),
        143.. => 0x7c00,
        _ => size.wrapping_sub((112 << 23) - 0xfff).wrapping_add(size >> 13 & 1) >> 13,
    };
    if value.is_nan() { 0x7fff } else { bits | value.to_bits() >> 16 & 0x8000 }
}
