//! Moving values between registers.

use super::closure::Closure;
use crate::emulator::ir::{LANES, Step, row_of};

/// Joins the sources, each of `width` bits, with the first in the lowest place.
pub(super) fn pack(step: &Step, width: u32) -> Closure {
    let (whole, parts) = (step.results[0], step.sources.clone());
    Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let registers = &mut context.warp.registers;
            let mut packed = [0; LANES];
            for &part in parts.iter().rev() {
                let part = registers.get_row(part);
                packed = row_of(|lane| packed[lane] << width | part[lane] & ((1 << width) - 1));
            }
            registers.set_row(whole, packed, mask);
        },
    )
}

pub(super) fn unpack(step: &Step, width: u32) -> Closure {
    let (parts, whole) = (step.results.clone(), step.sources[0]);
    Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let registers = &mut context.warp.registers;
            let whole = registers.get_row(whole);
            for (index, &part) in (0..).zip(&parts) {
                registers.set_row(part, row_of(|lane| whole[lane] >> (index * width)), mask);
            }
        },
    )
}
