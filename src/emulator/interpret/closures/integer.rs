//! Integer arithmetic.

use super::closure::{Closure, each_lane, lane_by_lane};
use crate::cuda::ptx::Type::{self, Unsigned};
use crate::cuda::ptx::{ExtendedSum, IntegerOp, Product, ProductPart};
use crate::emulator::ir::Step;

pub(super) fn general(step: &Step, op: IntegerOp, kind: Type) -> Closure {
    let value = move |word: u64| kind.integer(word);
    let fit =
        move |exact: i128, saturates| if saturates { kind.saturate(exact) } else { exact as u64 };
    match op {
        IntegerOp::Add { saturates } => {
            each_lane(step, move |[a, b]| fit(value(a) + value(b), saturates))
        }
        IntegerOp::Subtract { saturates } => {
            each_lane(step, move |[a, b]| fit(value(a) - value(b), saturates))
        }
        IntegerOp::Multiply(product) => {
            let multiply = multiplier(kind, product);
            each_lane(step, move |[a, b]| multiply(a, b))
        }
        IntegerOp::MultiplyAdd { product, saturates } => {
            let (multiply, sum) = (multiplier(kind, product), product.result_type(kind));
            each_lane(step, move |[a, b, c]| {
                fit(sum.integer(multiply(a, b)) + sum.integer(c), saturates)
            })
        }
        IntegerOp::Extended { sum, reads_carry, writes_carry } => {
            extended_sum(step, kind, sum, reads_carry, writes_carry)
        }
        IntegerOp::Divide | IntegerOp::Remainder => {
            let divide: fn(u64, u64) -> u64 = match (op == IntegerOp::Divide, kind.is_signed()) {
                (true, true) => |a, b| (a as i64).wrapping_div(b as i64) as u64,
                (true, false) => |a, b| a / b,
                (false, true) => |a, b| (a as i64).wrapping_rem(b as i64) as u64,
                (false, false) => |a, b| a % b,
            };
            // Dividing by zero is undefined, and GPUs give all ones.
            each_lane(step, move |[a, b]| if b == 0 { u64::MAX } else { divide(a, b) })
        }
        IntegerOp::Negate => each_lane(step, |[a]| a.wrapping_neg()),
        IntegerOp::Absolute => each_lane(step, move |[a]| value(a).unsigned_abs() as u64),
        IntegerOp::Min => each_lane(step, move |[a, b]| value(a).min(value(b)) as u64),
        IntegerOp::Max => each_lane(step, move |[a, b]| value(a).max(value(b)) as u64),
        IntegerOp::AddAbsoluteDifference => {
            each_lane(step, move |[a, b, c]| c.wrapping_add(value(a).abs_diff(value(b)) as u64))
        }
        IntegerOp::DotProduct { terms, right, uses_high_bytes } => {
            let (left, right) = (kind.resized(32 / terms), right.resized(8));
            let skipped = if uses_high_bytes { 16 } else { 0 };
            each_lane(step, move |[a, b, c]| {
                let term = |index: u32| {
                    left.extend(a >> (index * left.bits()))
                        .wrapping_mul(right.extend(b >> (skipped + index * 8)))
                };
                (0..terms).map(term).fold(c, u64::wrapping_add)
            })
        }
    }
}

/// Computes the part of a product that `.lo`, `.hi` or `.wide` asks for.
fn multiplier(kind: Type, product: Product) -> impl Fn(u64, u64) -> u64 {
    let factor = if product.is_24_bit { kind.resized(24) } else { kind };
    let shift = match product.part {
        ProductPart::High if product.is_24_bit => 16,
        ProductPart::High => kind.bits(),
        ProductPart::Low | ProductPart::Wide => 0,
    };
    move |a, b| (factor.integer(a).wrapping_mul(factor.integer(b)) >> shift) as u64
}

/// A subtraction adds the complement, so its carry flag means "no borrow". nvcc relies on that
/// when it mixes additions and subtractions.
fn extended_sum(
    step: &Step,
    kind: Type,
    sum: ExtendedSum,
    reads_carry: bool,
    writes_carry: bool,
) -> Closure {
    let multiply = match sum {
        ExtendedSum::MultiplyAdd(product) => Some(multiplier(kind, product)),
        ExtendedSum::Add | ExtendedSum::Subtract => None,
    };
    let subtracts = sum == ExtendedSum::Subtract;
    let (result, carry) = (step.results[0], step.results[1]);
    // The addend is the last source before the carry.
    let sources = [step.sources[0], step.sources[1], step.sources[step.sources.len() - 2], carry];
    let unsigned = Unsigned(kind.bits());
    lane_by_lane(move |context, lane| {
        let registers = &mut context.warp.registers;
        let [a, b, addend, carried] = sources.map(|slot| registers.get(slot, lane));
        let first = unsigned.integer(multiply.as_ref().map_or(a, |multiply| multiply(a, b)));
        let second = unsigned.integer(if subtracts { !addend } else { addend });
        let exact = first + second + i128::from(if reads_carry { carried == 1 } else { subtracts });
        registers.set(result, lane, exact as u64);
        if writes_carry {
            registers.set(carry, lane, u64::from(exact >> kind.bits() != 0));
        }
    })
}
