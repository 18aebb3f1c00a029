//! The value of a number's bits, and the bits of a value, for each type that CUDA has.

use crate::cuda::ptx::Type;

/// How many bits follow the point, in the two floats of 16 bits.
pub const HALF_FRACTION_BITS: u32 = 10;
const BFLOAT_FRACTION_BITS: u32 = 7;

/// The number that these bits encode. Bits above the type's width are ignored.
#[inline(always)]
pub fn value(kind: Type, bits: u64) -> f64 {
    match kind {
        Type::Half => from_half(bits as u16),
        Type::BFloat => f32::from_bits((bits as u32) << 16).into(),
        Type::Single => f32::from_bits(bits as u32).into(),
        Type::Double => f64::from_bits(bits),
        _ => kind.extend(bits) as i64 as f64,
    }
}

/// A float is rounded to the nearest, and an integer wraps.
#[inline(always)]
pub fn bits(kind: Type, value: f64) -> u64 {
    match kind {
        Type::Half => to_16_bits(value, HALF_FRACTION_BITS),
        Type::BFloat => to_16_bits(value, BFLOAT_FRACTION_BITS),
        Type::Single => (value as f32).to_bits().into(),
        Type::Double => value.to_bits(),
        _ => Type::Unsigned(kind.bits()).extend(value as i64 as u64),
    }
}

#[inline(always)]
fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[inline(always)]
fn from_half(bits: u16) -> f64 {
    // These are a double's bits, apart from the bias of the exponent.
    let moved = u64::from(bits & 0x7fff) << 42;
    let size = match bits & 0x7fff {
        ..0x400 => f64::from_bits(moved + (1009 << 52)) - power_of_two(-14),
        0x400..0x7c00 => f64::from_bits(moved + (1008 << 52)),
        0x7c00 => f64::INFINITY,
        _ => f64::from_bits(f64::NAN.to_bits() | moved),
    };
    if bits >> 15 == 1 { -size } else { size }
}

#[inline(always)]
fn to_16_bits(value: f64, fraction_bits: u32) -> u64 {
    let (sign, infinity) = (value.to_bits() >> 63 << 15, 0x7fff >> fraction_bits << fraction_bits);
    if value.is_nan() {
        let payload = (value.to_bits() | 1 << 51) >> (52 - fraction_bits) & 0x7fff;
        return sign | infinity | payload;
    }
    let bias = (1 << (14 - fraction_bits)) - 1;
    let exponent = ((value.to_bits() >> 52 & 0x7ff) as i64 - 1023).clamp(1 - bias, bias + 1);
    // The count of steps includes the leading 1, which carries into the exponent.
    let steps = (value.abs() * power_of_two(i64::from(fraction_bits) - exponent)).round_ties_even();
    sign | (((exponent + bias - 1) as u64) << fraction_bits)
        .saturating_add(steps as u64)
        .min(infinity)
}

/// Reads up to eight bytes, of which the first is the lowest.
#[inline(always)]
pub fn word(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_float_comes_back_and_a_tie_goes_to_the_even_one() {
        assert_eq!(
            [0x3c00, 0x7bff, 0x8001].map(|bits| value(Type::Half, bits)),
            [1.0, 65504.0, -1.0 / 16777216.0]
        );
        assert_eq!(
            [65519.9, 65520.0, 1e300].map(|size| bits(Type::Half, size)),
            [0x7bff, 0x7c00, 0x7c00]
        );
        for kind in [Type::Half, Type::BFloat] {
            for low in 0..0xffff {
                let [this, next] = [low, low + 1].map(|bits| value(kind, bits));
                assert!(this.is_nan() || bits(kind, this) == low, "{low:x}");
                assert!(
                    !next.is_finite()
                        || !this.is_finite()
                        || bits(kind, (this + next) / 2.0) == low + low % 2,
                    "{low:x}"
                );
            }
            assert_eq!(bits(kind, value(kind, 0x7fff)), 0x7fff);
        }
    }
}
