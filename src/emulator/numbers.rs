//! Numbers in memory and in registers, as the libraries, textures and tensor cores use them.

use half::{bf16, f16};

use crate::cuda::ptx::Type;

/// The number that these bits encode. Bits above the type's width are ignored.
#[inline(always)]
pub fn value(kind: Type, bits: u64) -> f64 {
    match kind {
        Type::Half => f16::from_bits(bits as u16).to_f64_const(),
        Type::BFloat => bf16::from_bits(bits as u16).to_f64(),
        Type::Single => f32::from_bits(bits as u32).into(),
        Type::Double => f64::from_bits(bits),
        _ => kind.extend(bits) as i64 as f64,
    }
}

/// A float is rounded to the nearest, and an integer wraps.
#[inline(always)]
pub fn bits(kind: Type, value: f64) -> u64 {
    match kind {
        Type::Half => f16::from_f64_const(value).to_bits().into(),
        Type::BFloat => bf16::from_f64(value).to_bits().into(),
        Type::Single => (value as f32).to_bits().into(),
        Type::Double => value.to_bits(),
        _ => Type::Unsigned(kind.bits()).extend(value as i64 as u64),
    }
}

/// Reads up to eight bytes, of which the first is the lowest.
#[inline(always)]
pub fn word(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}
