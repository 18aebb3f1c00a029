//! The approximations and directed roundings, which the interpreter works out lane by lane.

use super::Formula;
use crate::cuda::ptx::Type::{self, Double, Single};
use crate::cuda::ptx::{FloatMode, FloatOp, Rounding};

pub(super) fn of(op: FloatOp, mode: FloatMode, sources: &[Type]) -> Option<Formula> {
    let kind = mode.kind;
    if kind == Single && mode.rounding != Rounding::Nearest {
        let formula = with_directed_rounding(op, mode.rounding, sources)?;
        return finished(formula, mode);
    }
    let gives = |value: &str| Formula::new(sources, kind, value);
    let in_double = |working: &str, is_ordinary: &str| {
        let formula = gives("to<F32>(w)").with(working).unless("is_near_tie(w)");
        formula.unless(format!("!({is_ordinary})")).weighing(20)
    };
    // The approximate double instructions see and give only the upper 32 bits.
    let on_high_word = |divisor: &str| {
        let value = format!("real(bits(1 / {divisor}(real(bits(a) >> 32 << 32))) >> 32 << 32)");
        gives(&value)
            .unless("!((absolute(a) > 1e-300) & (absolute(a) < 1e300) & (r == r))")
            .weighing(20)
    };
    let formula = match (op, kind) {
        (FloatOp::Reciprocal, Double) if mode.approximation.is_some() => {
            return Some(on_high_word(""));
        }
        (FloatOp::ReciprocalSquareRoot, Double) if mode.flushes => {
            return Some(on_high_word("root"));
        }
        (FloatOp::ReciprocalSquareRoot, Single) => gives("reciprocal_root(a)").weighing(20),
        // Far below the smallest float the result is zero, which is common in a softmax.
        (FloatOp::Exp2, Single) => in_double(
            "wide_exp2(to<F64>(a < -200 ? -200.0f : a))",
            "(absolute(a) < 125) | (a < -151)",
        ),
        (FloatOp::Log2, Single) => in_double("wide_log2(to<F64>(a))", "(a > 0) & (a < 3e38f)"),
        (FloatOp::Sin, Single) => in_double("wide_sine(to<F64>(a), 0)", "absolute(a) < 1e6f"),
        (FloatOp::Cos, Single) => in_double("wide_sine(to<F64>(a), 0.5)", "absolute(a) < 1e6f"),
        _ => return None,
    };
    finished(formula, mode)
}

/// `expf` and `roundf` need these. The nearest float is moved by one step, if its error calls for that.
fn with_directed_rounding(op: FloatOp, rounding: Rounding, sources: &[Type]) -> Option<Formula> {
    let (nearest, error, is_unsure) = match op {
        FloatOp::Add => ("a + b", "error_of_sum(a, b)", None),
        // The error has the right sign if the subtraction is exact, and nothing underflows.
        FloatOp::MultiplyAdd { negates_product: false, negates_addend: false } => (
            "fused(a, b, c)",
            "fused(a, b, c - fused(a, b, c))",
            Some(
                "is_inexact_sum(c - fused(a, b, c), c, -fused(a, b, c)) \
                 | ((absolute(a * b) < 0x1p-100f) & (a != 0) & (b != 0))",
            ),
        ),
        _ => return None,
    };
    let direction = match rounding {
        Rounding::Down => "~U32{}".to_owned(),
        Rounding::Up => "U32{}".to_owned(),
        _ => format!("~bits({nearest})"),
    };
    let mut formula =
        Formula::new(sources, Single, format!("directed({nearest}, {error}, {direction})"));
    formula.hazards.extend(is_unsure.map(str::to_owned));
    Some(
        formula
            .unless(format!("bits(absolute({nearest})) - 0x01000000u >= 0x7e000000u"))
            .weighing(10),
    )
}

/// Applies the modifiers of a float result.
fn finished(mut formula: Formula, mode: FloatMode) -> Option<Formula> {
    if mode.rectifies {
        return None;
    }
    if mode.saturates {
        formula.results[0].1 = format!("saturate({})", formula.results[0].1);
    }
    (formula.flushes, formula.gives_raw_nan) = (mode.flushes, true);
    Some(if mode.flushes { formula.unless("is_tiny(r)") } else { formula })
}
