//! The instructions that read the state of the warp or the device.

use super::closure::{Closure, lane_by_lane};
use crate::cuda::ptx::{Query, StateSpace};
use crate::emulator::budget::clock_cycles;
use crate::emulator::interpret::access::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, WINDOW_BYTES};
use crate::emulator::ir::{LANES, Step};

pub(super) fn compile(step: &Step, query: Query) -> Closure {
    let result = step.results[0];
    match query {
        Query::ActiveMask => Closure::on_rows(move |context, mask| {
            context.warp.registers.set_row(result, [mask.into(); LANES], mask)
        }),
        Query::Clock => Closure::on_rows(move |context, mask| {
            let warp = &mut *context.warp;
            warp.carried.clock_reads += 1;
            let cycles = clock_cycles(warp.ticks, warp.carried.clock_reads);
            warp.registers.set_row(result, [cycles; LANES], mask);
        }),
        Query::IsInSpace(space) => is_in_space(step, space),
    }
}

fn is_in_space(step: &Step, wanted: StateSpace) -> Closure {
    let (result, pointer) = (step.results[0], step.sources[0]);
    lane_by_lane(move |context, lane| {
        let address = context.warp.registers.get(pointer, lane);
        let space = match (address - address % WINDOW_BYTES, context.memory.at(address)) {
            (SHARED_WINDOW, _) => StateSpace::Shared,
            (LOCAL_WINDOW, _) => StateSpace::Local,
            (PARAM_WINDOW, _) => StateSpace::Param,
            (_, Some(found)) if found.is_constant() => StateSpace::Const,
            _ => StateSpace::Global,
        };
        context.warp.registers.set(result, lane, (space == wanted).into());
    })
}
