//! Logic, shifts and bit fields.

use super::closure::{Closure, each_lane};
use crate::cuda::ptx::Type::{self, Signed, Unsigned};
use crate::cuda::ptx::{BitCount, BitOp, Logic, PermuteMode};
use crate::emulator::ir::Step;

pub(super) fn general(step: &Step, op: BitOp, kind: Type) -> Closure {
    let width = u64::from(kind.bits());
    match op {
        BitOp::Logic(logic) => each_lane(step, move |[a, b]| logic.apply(a, b)),
        BitOp::Not => each_lane(step, |[a]| !a),
        BitOp::IsZero => each_lane(step, |[a]| u64::from(a == 0)),
        BitOp::TruthTable => each_lane(step, |[a, b, c, table]| {
            let pick = |value: u64, wanted: u64| if wanted == 0 { !value } else { value };
            (0..8)
                .filter(|row| table >> row & 1 == 1)
                .fold(0, |all, row| all | pick(a, row & 4) & pick(b, row & 2) & pick(c, row & 1))
        }),
        BitOp::ShiftLeft => each_lane(step, |[a, shift]| a.unbounded_shl(shift as u32)),
        BitOp::ShiftRight => {
            each_lane(step, move |[a, shift]| kind.integer(a).unbounded_shr(shift as u32) as u64)
        }
        BitOp::FunnelShift { is_left, count } => {
            each_lane(step, move |[low, high, shift]| match is_left {
                true => (high << 32 | low) << count.limit(shift) >> 32,
                false => (high << 32 | low) >> count.limit(shift),
            })
        }
        BitOp::CountOnes => each_lane(step, |[a]| a.count_ones().into()),
        BitOp::LeadingZeros => {
            each_lane(step, move |[a]| (u64::from(a.leading_zeros()) + width).saturating_sub(64))
        }
        BitOp::Reverse => each_lane(step, move |[a]| a.reverse_bits() >> (64 - width)),
        BitOp::FindHighest { as_shift } => each_lane(step, move |[a]| {
            let highest = if kind.integer(a) < 0 { !a } else { a }.checked_ilog2().map(u64::from);
            highest.map_or(u64::MAX, |bit| if as_shift { width - 1 - bit } else { bit })
        }),
        BitOp::FindNthSet => each_lane(step, |[bits, base, offset]| {
            nth_set_bit(bits, base, offset as i64).unwrap_or(u64::MAX)
        }),
        BitOp::ExtractField => {
            each_lane(step, move |[a, start, length]| extract(kind, a, start, length))
        }
        BitOp::InsertField => each_lane(step, |[field, rest, start, length]| {
            let (start, length) = (start & 0xff, length & 0xff);
            let place = ones(length).unbounded_shl(start as u32);
            field.unbounded_shl(start as u32) & place | rest & !place
        }),
        BitOp::Mask(count) => {
            each_lane(step, move |[start, length]| ones(count.limit(length)) << count.limit(start))
        }
        BitOp::Extend(count) => {
            each_lane(step, move |[a, length]| extract(kind, a, 0, count.limit(length)))
        }
        BitOp::PermuteBytes(mode) => permute(step, mode),
    }
}

impl Logic {
    pub(super) fn apply(self, a: u64, b: u64) -> u64 {
        match self {
            Logic::And => a & b,
            Logic::Or => a | b,
            Logic::Xor => a ^ b,
        }
    }
}

impl BitCount {
    fn limit(self, count: u64) -> u64 {
        match self {
            BitCount::Clamp => count.min(32),
            BitCount::Wrap => count % 32,
        }
    }
}

fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

/// `value` is already extended, so bits past its width are its sign, as the instruction wants.
fn extract(kind: Type, value: u64, start: u64, length: u64) -> u64 {
    let (start, length) = (start as u32 & 0xff, (length as u32 & 0xff).min(64));
    match kind {
        _ if length == 0 => 0,
        Signed(_) => Signed(length).extend((value as i64).unbounded_shr(start) as u64),
        _ => Unsigned(length).extend(value.unbounded_shr(start)),
    }
}

fn nth_set_bit(bits: u64, base: u64, offset: i64) -> Option<u64> {
    let is_set = |position: &u64| bits.unbounded_shr(*position as u32) & 1 == 1;
    match offset {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(offset as usize - 1),
        _ => (0..=base.min(31)).rev().filter(is_set).nth(offset.unsigned_abs() as usize - 1),
    }
}

fn permute(step: &Step, mode: Option<PermuteMode>) -> Closure {
    // Each named mode is four ordinary selectors, chosen by the low two bits.
    let selectors: Option<[u64; 4]> = mode.map(|mode| match mode {
        PermuteMode::Forward => [0x3210, 0x4321, 0x5432, 0x6543],
        PermuteMode::Backward => [0x5670, 0x6701, 0x7012, 0x0123],
        PermuteMode::ReplicateByte => [0x0000, 0x1111, 0x2222, 0x3333],
        PermuteMode::ClampLeft => [0x3210, 0x3211, 0x3222, 0x3333],
        PermuteMode::ClampRight => [0x0000, 0x1110, 0x2210, 0x3210],
        PermuteMode::ReplicateHalf => [0x1010, 0x3232, 0x1010, 0x3232],
    });
    each_lane(step, move |[low, high, selector]| {
        let selector = selectors.map_or(selector, |selectors| selectors[selector as usize % 4]);
        let bytes = (high << 32 | low).to_le_bytes();
        let pick = |index: u64| {
            let byte = bytes[(selector >> (4 * index) & 7) as usize];
            if selector >> (4 * index) & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
        };
        u32::from_le_bytes([0, 1, 2, 3].map(pick)).into()
    })
}
