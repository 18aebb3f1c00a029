//! `cvt`: between integers and floats of every size.

use super::closure::{Closure, each_lane, map_row};
use super::rounding::to_odd;
use crate::cuda::ptx::Type::{self, Double, Single, Unsigned};
use crate::cuda::ptx::{Conversion, FloatMode};
use crate::emulator::ir::Step;

/// The bits of a float that `tf32` leaves out.
pub(super) const TF32_UNUSED: u64 = 0x1fff;

pub(super) fn general(step: &Step, Conversion { from, to: mode, to_whole }: Conversion) -> Closure {
    let to = mode.kind;
    // `.ftz` applies only to the 32-bit end of a conversion.
    let input = FloatMode { flushes: mode.flushes && from == Single, ..FloatMode::plain(from) };
    let output = FloatMode { flushes: mode.flushes && to == Single, ..mode };
    let read = move |word: u64| {
        let value = input.decode(word);
        to_whole.map_or(value, |rounding| rounding.to_integer(value))
    };
    match (to.is_float(), from.is_float()) {
        (false, false) if mode.saturates => {
            each_lane(step, move |[a]| to.saturate(from.integer(a)))
        }
        (false, false) => {
            let (widen, narrow) = (extender(from), extender(to));
            map_row(step, move |word| narrow(widen(word)))
        }
        (true, false) => each_lane(step, move |[a]| {
            let exact = from.integer(a);
            let nearest = exact as f64;
            let remainder = (exact - nearest as i128) as f64;
            output.encode(match to {
                Double => mode.rounding.adjust(nearest, remainder),
                _ => to_odd(nearest, remainder),
            })
        }),
        (false, true) => {
            let for_nan =
                if from == Double || to.bits() == 64 { to.extend(1 << (to.bits() - 1)) } else { 0 };
            each_lane(step, move |[a]| match read(a) {
                value if value.is_nan() => for_nan,
                value => to.saturate(value as i128),
            })
        }
        (true, true) if to.is_pair() => each_lane(step, move |[high, low]| {
            output.encode(read(high)) << 16 | output.encode(read(low))
        }),
        (true, true) => each_lane(step, move |[a]| output.encode(read(a))),
    }
}

pub(super) fn round_to_tf32(step: &Step) -> Closure {
    map_row(step, |word| match f32::from_bits(word as u32).is_nan() {
        true => word,
        false => word.wrapping_add(TF32_UNUSED.div_ceil(2)) & !TF32_UNUSED,
    })
}

/// [`Type::extend`] without a branch, so that it vectorises.
pub(super) fn extender(kind: Type) -> impl Fn(u64) -> u64 + Copy {
    let kept = Unsigned(kind.bits()).extend(u64::MAX);
    let sign = if kind.is_signed() { kept / 2 + 1 } else { 0 };
    move |word| (word & kept ^ sign).wrapping_sub(sign)
}
