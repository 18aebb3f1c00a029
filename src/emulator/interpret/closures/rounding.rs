//! The floating-point formats below 64 bits, in every rounding mode.
//!
//! Their arithmetic is done in `f64`. Where even that is inexact the result is rounded to odd,
//! which keeps enough for one more rounding to be right.

use crate::cuda::ptx::{Rounding, Type};

impl Rounding {
    pub(super) fn to_integer(self, value: f64) -> f64 {
        match self {
            Rounding::Nearest => value.round_ties_even(),
            Rounding::NearestAway => value.round(),
            Rounding::Zero => value.trunc(),
            Rounding::Down => value.floor(),
            Rounding::Up => value.ceil(),
        }
    }

    /// Rounds an exact value, given the nearest `f64` and the sign of what that leaves out.
    pub(super) fn adjust(self, nearest: f64, remainder: f64) -> f64 {
        match self {
            Rounding::Up if remainder > 0.0 => nearest.next_up(),
            Rounding::Down if remainder < 0.0 => nearest.next_down(),
            Rounding::Zero if nearest > 0.0 => Rounding::Down.adjust(nearest, remainder),
            Rounding::Zero => Rounding::Up.adjust(nearest, remainder),
            _ => nearest,
        }
    }
}

/// Of the two `f64` around an inexact value, the one whose last bit is set.
pub(super) fn to_odd(nearest: f64, remainder: f64) -> f64 {
    match remainder {
        _ if !nearest.is_finite() || nearest.to_bits() & 1 == 1 => nearest,
        _ if remainder > 0.0 => nearest.next_up(),
        _ if remainder < 0.0 => nearest.next_down(),
        _ => nearest,
    }
}

pub(super) fn sum_to_odd(a: f64, b: f64, rounding: Rounding) -> f64 {
    // Values that cancel give -0 when rounding down.
    let sum = if a + b == 0.0 && rounding == Rounding::Down { -(-a - b) } else { a + b };
    let b_part = sum - a;
    to_odd(sum, (a - (sum - b_part)) + (b - b_part))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
}

impl Format {
    pub const SINGLE: Format = Format { exponent_bits: 8, fraction_bits: 23 };
    pub const DOUBLE: Format = Format { exponent_bits: 11, fraction_bits: 52 };

    /// The format of a float type, or of each half of a pair.
    pub fn of(kind: Type) -> Format {
        match kind {
            Type::Half | Type::HalfPair => Format { exponent_bits: 5, fraction_bits: 10 },
            Type::BFloat | Type::BFloatPair => Format { exponent_bits: 8, fraction_bits: 7 },
            Type::Double => Format::DOUBLE,
            _ => Format::SINGLE,
        }
    }

    pub fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    fn infinity(self) -> u64 {
        ((1 << self.exponent_bits) - 1) << self.fraction_bits
    }

    fn lowest_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    pub fn smallest_normal(self) -> f64 {
        power_of_two(self.lowest_exponent())
    }

    pub fn is_subnormal(self, bits: u64) -> bool {
        bits & self.infinity() == 0 && bits & (self.sign() - 1) != 0
    }

    /// What `.ftz` does.
    pub fn flush(self, bits: u64) -> u64 {
        if self.is_subnormal(bits) { bits & self.sign() } else { bits }
    }

    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Format::DOUBLE => return f64::from_bits(bits),
            Format::SINGLE => return f32::from_bits(bits as u32).into(),
            _ => {}
        }
        let magnitude = bits & (self.sign() - 1);
        let exponent = (magnitude >> self.fraction_bits).max(1) - 1;
        let value = match magnitude.cmp(&self.infinity()) {
            std::cmp::Ordering::Greater => f64::NAN,
            std::cmp::Ordering::Equal => f64::INFINITY,
            std::cmp::Ordering::Less => {
                let significand = magnitude - (exponent << self.fraction_bits);
                significand as f64
                    * power_of_two(
                        exponent as i32 + self.lowest_exponent() - self.fraction_bits as i32,
                    )
            }
        };
        if bits & self.sign() == 0 { value } else { -value }
    }

    pub fn encode(self, value: f64, rounding: Rounding) -> u64 {
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        match (self, rounding) {
            (Format::DOUBLE, _) => return value.to_bits(),
            // A GPU has one NaN, with every bit but the sign set.
            _ if value.is_nan() => return self.sign() - 1,
            (Format::SINGLE, Rounding::Nearest) => return (value as f32).to_bits().into(),
            _ if value.is_infinite() => return sign | self.infinity(),
            _ => {}
        }
        let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(self.lowest_exponent());
        let significand = rounding
            .to_integer(value * power_of_two(self.fraction_bits as i32 - exponent))
            .abs() as u64;
        let magnitude =
            (((exponent - self.lowest_exponent()) as u64) << self.fraction_bits) + significand;
        let stays_finite = rounding == Rounding::Zero
            || rounding == if sign == 0 { Rounding::Down } else { Rounding::Up };
        sign | magnitude.min(self.infinity() - u64::from(stays_finite))
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_survives_a_round_trip_in_every_mode() {
        let half = Format::of(Type::Half);
        for bits in (0..=0xffff).filter(|&bits| !half.decode(bits).is_nan()) {
            for rounding in [Rounding::Nearest, Rounding::Zero, Rounding::Down, Rounding::Up] {
                assert_eq!(half.encode(half.decode(bits), rounding), bits);
            }
        }
        assert_eq!(
            (half.decode(0x3c00), half.decode(1), half.decode(0x7bff)),
            (1.0, 2_f64.powi(-24), 65504.0)
        );
    }

    #[test]
    fn a_tiny_addend_still_decides_a_directed_rounding() {
        let sum = |rounding| Format::SINGLE.encode(sum_to_odd(1.0, -1e-30, rounding), rounding);
        assert_eq!(
            [Rounding::Nearest, Rounding::Up, Rounding::Zero].map(sum),
            [0x3f80_0000, 0x3f80_0000, 0x3f7f_ffff]
        );
    }
}
