//! Floating-point arithmetic.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use super::closure::{Closure, each_lane};
use super::rounding::{Format, sum_to_odd};
use crate::cuda::ptx::{Approximation, FloatMode, FloatOp, Rounding, Type};
use crate::emulator::budget::Effort;
use crate::emulator::ir::{LANES, Step, lanes};

const SINGLE_COST: Effort = Effort(200);

impl FloatMode {
    pub(super) fn decode(self, bits: u64) -> f64 {
        let format = Format::of(self.kind);
        format.decode(if self.flushes { format.flush(bits) } else { bits })
    }

    pub(super) fn encode(self, value: f64) -> u64 {
        let value = match value {
            _ if self.saturates => {
                if value > 0.0 {
                    value.min(1.0)
                } else {
                    0.0
                }
            }
            _ if self.rectifies && value <= 0.0 => 0.0,
            _ => value,
        };
        let format = Format::of(self.kind);
        // A result is flushed only if it is still subnormal when rounded at full precision.
        let is_tiny = || {
            format.decode(format.encode(value * 4.0, self.rounding)).abs()
                < 4.0 * format.smallest_normal()
        };
        format.encode(
            if self.flushes && is_tiny() { 0_f64.copysign(value) } else { value },
            self.rounding,
        )
    }

    fn apply<const N: usize>(self, words: [u64; N], operation: impl Fn([f64; N]) -> f64) -> u64 {
        each_half(self.kind, words, |words| {
            let operands = words.map(|word| self.decode(word));
            self.encode(with_negative_new_nan(operation(operands), operands))
        })
    }
}

/// Applies an operation to each half of a pair, or else to the whole.
pub(super) fn each_half<const N: usize>(
    kind: Type,
    words: [u64; N],
    operation: impl Fn([u64; N]) -> u64,
) -> u64 {
    let half = |shift: u32| (operation(words.map(|word| word >> shift & 0xffff)) & 0xffff) << shift;
    if kind.is_pair() { half(0) | half(16) } else { operation(words) }
}

pub(super) fn atomic_sum(kind: Type, flushes: bool, a: u64, b: u64) -> u64 {
    if kind == Type::Single {
        let [a, b] = [a, b].map(|word| f32::from_bits(word as u32));
        // Only values near zero, and NaNs, need more care.
        if [a, b, a + b].iter().all(|value| *value == 0.0 || value.abs() > f32::MIN_POSITIVE) {
            return (a + b).to_bits().into();
        }
    }
    let mode = FloatMode { flushes, ..FloatMode::plain(kind) };
    mode.apply([a, b], |[a, b]| multiply_add(mode, a, 1.0, b))
}

fn on_floats<const N: usize>(
    step: &Step,
    mode: FloatMode,
    operation: impl Fn([f64; N]) -> f64 + Send + Sync + 'static,
) -> Closure {
    let is_narrow =
        step.sources.iter().chain(&step.results).all(|slot| slot.class == Type::Single.class());
    if mode.kind != Type::Single || mode.saturates || mode.rectifies || !is_narrow {
        return each_lane(step, move |words| mode.apply(words, &operation));
    }
    let (result, sources) =
        (step.results[0].index, std::array::from_fn::<_, N, _>(|at| step.sources[at].index));
    let closure = Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let registers = &mut context.warp.registers;
            let (rows, mut results) =
                (sources.map(|source| registers.read::<f32>(source)), [0; LANES]);
            for lane in lanes(mask) {
                let operands: [f32; N] = std::array::from_fn(|at| rows[at][lane]);
                let quick = ordinary_single(operation(operands.map(f64::from)), mode.rounding);
                results[lane] = match quick
                    .filter(|_| !operands.iter().any(|operand| operand.is_subnormal()))
                {
                    Some(value) => value.to_bits(),
                    None => {
                        mode.apply(operands.map(|operand| operand.to_bits().into()), &operation)
                            as u32
                    }
                };
            }
            registers.write(result, results, mask);
        },
    );
    Closure { cost: SINGLE_COST, ..closure }
}

/// Rounds a value that is far from the ends of a float's range, where no modifier matters.
#[inline(always)]
fn ordinary_single(value: f64, rounding: Rounding) -> Option<f32> {
    let nearest = Some(value as f32).filter(|nearest| (1e-37..1e38).contains(&nearest.abs()))?;
    let (is_above, is_below) = (f64::from(nearest) > value, f64::from(nearest) < value);
    Some(match rounding {
        Rounding::NearestAway => return None,
        Rounding::Down | Rounding::Zero
            if is_above && (rounding == Rounding::Down || value > 0.0) =>
        {
            nearest.next_down()
        }
        Rounding::Up | Rounding::Zero if is_below && (rounding == Rounding::Up || value < 0.0) => {
            nearest.next_up()
        }
        _ => nearest,
    })
}

pub(super) fn general(step: &Step, op: FloatOp, mode: FloatMode) -> Closure {
    let is_double = mode.kind == Type::Double;
    match op {
        FloatOp::Add => on_floats(step, mode, move |[a, b]| multiply_add(mode, a, 1.0, b)),
        FloatOp::Subtract => on_floats(step, mode, move |[a, b]| multiply_add(mode, b, -1.0, a)),
        FloatOp::Multiply => on_floats(step, mode, move |[a, b]| {
            exactly(mode, a * b, |round| wide(a).mul_r(wide(b), round).value)
        }),
        FloatOp::MultiplyAdd { negates_product, negates_addend } => {
            let [product_sign, addend_sign] =
                [negates_product, negates_addend].map(|negates| if negates { -1.0 } else { 1.0 });
            on_floats(step, mode, move |[a, b, c]| {
                multiply_add(mode, a * product_sign, b, c * addend_sign)
            })
        }
        // The fast division treats a huge divisor as infinite.
        FloatOp::Divide if mode.approximation == Some(Approximation::Fast) => {
            on_floats(step, mode, |[a, b]| {
                a / if b.abs() > 2_f64.powi(126) { b * f64::INFINITY } else { b }
            })
        }
        FloatOp::Divide => on_floats(step, mode, move |[a, b]| divide(mode, a, b)),
        FloatOp::Reciprocal if mode.approximation.is_some() && is_double => {
            on_floats(step, mode, |[a]| high_word(high_word(a).recip()))
        }
        FloatOp::Reciprocal => on_floats(step, mode, move |[a]| divide(mode, 1.0, a)),
        FloatOp::SquareRoot => on_floats(step, mode, move |[a]| square_root(mode, a)),
        FloatOp::ReciprocalSquareRoot if mode.flushes && is_double => {
            on_floats(step, mode, |[a]| high_word(high_word(a).sqrt().recip()))
        }
        FloatOp::ReciprocalSquareRoot => on_floats(step, mode, |[a]| a.sqrt().recip()),
        FloatOp::Exp2 => on_floats(step, mode, |[a]| libm::exp2(a)),
        FloatOp::Log2 => on_floats(step, mode, |[a]| libm::log2(a)),
        FloatOp::Sin => on_floats(step, mode, |[a]| libm::sin(a)),
        FloatOp::Cos => on_floats(step, mode, |[a]| libm::cos(a)),
        FloatOp::Tanh => on_floats(step, mode, |[a]| libm::tanh(a)),
        FloatOp::Negate => on_floats(step, mode, |[a]| -a),
        FloatOp::Absolute => on_floats(step, mode, |[a]| a.abs()),
        FloatOp::CopySign => {
            let sign = Format::of(mode.kind).sign();
            each_lane(step, move |[a, b]| a & sign | b & !sign)
        }
        FloatOp::Min { keeps_nan } | FloatOp::Max { keeps_nan } => {
            let wants_less = matches!(op, FloatOp::Min { .. });
            on_floats(step, mode, move |[a, b]| match keeps_nan && (a.is_nan() || b.is_nan()) {
                true => f64::NAN,
                false => extreme(wants_less, a, b),
            })
        }
    }
}

/// When a `double` operation such as `0.0 / 0.0` makes a new NaN, a GPU's is negative. So is that of
/// x86-64, but ARM64's is positive and would print differently.
#[inline(always)]
pub(super) fn with_negative_new_nan<const N: usize>(result: f64, operands: [f64; N]) -> f64 {
    let needs_sign = !cfg!(target_arch = "x86_64")
        && result.is_nan()
        && !operands.iter().any(|operand| operand.is_nan());
    if needs_sign { f64::from_bits(0xfff8 << 48) } else { result }
}

/// Ignores a NaN, and takes -0 to be less than +0.
fn extreme(wants_less: bool, a: f64, b: f64) -> f64 {
    match (a.is_nan(), b.is_nan()) {
        (true, true) => b + b,
        (false, false) if a.total_cmp(&b).is_lt() == wants_less => a,
        (false, true) => a,
        _ => b,
    }
}

/// The approximate double instructions see and give only the upper 32 bits.
fn high_word(value: f64) -> f64 {
    f64::from_bits(value.to_bits() >> 32 << 32)
}

fn wide(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

/// Uses `nearest`, except for a double in another rounding mode, which needs software floats.
fn exactly(mode: FloatMode, nearest: f64, in_software: impl Fn(Round) -> Double) -> f64 {
    let round = match mode.rounding {
        _ if mode.kind != Type::Double || nearest.is_nan() => return nearest,
        Rounding::Nearest | Rounding::NearestAway => return nearest,
        Rounding::Zero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
    };
    f64::from_bits(in_software(round).to_bits() as u64)
}

fn multiply_add(mode: FloatMode, a: f64, b: f64, c: f64) -> f64 {
    // The product of two narrower floats is exact in a double.
    let nearest = if mode.kind == Type::Double {
        a.mul_add(b, c)
    } else {
        sum_to_odd(a * b, c, mode.rounding)
    };
    exactly(mode, nearest, |round| wide(a).mul_add_r(wide(b), wide(c), round).value)
}

fn divide(mode: FloatMode, a: f64, b: f64) -> f64 {
    exactly(mode, a / b, |round| wide(a).div_r(wide(b), round).value)
}

fn square_root(mode: FloatMode, a: f64) -> f64 {
    if mode.kind != Type::Double || !(a > 0.0 && a.is_finite()) {
        return a.sqrt();
    }
    // Scaled, so that the remainder of a tiny root does not underflow.
    let scale = if a < 1.0 { 2_f64.powi(200) } else { 1.0 };
    let root = a.sqrt() * scale;
    mode.rounding.adjust(a.sqrt(), (-root).mul_add(root, a * scale * scale))
}
