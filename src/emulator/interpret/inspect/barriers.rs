//! Barriers that only some of a block's threads reach.
//!
//! A thread that has simply returned is no fault, since GPUs count it as arrived and courses teach
//! `if (i >= n) return;`. A thread that skipped the barrier and carried on is a fault.

use std::collections::HashSet;

use super::{FoundFault, Observations, ThreadAtSite};
use crate::emulator::interpret::Warp;
use crate::emulator::interpret::block::{Arrival, BarrierState};
use crate::emulator::ir::{KernelCode, LANES};
use crate::evidence::FaultKind;

/// Called as a barrier opens.
pub fn check_barrier(
    kernel: &KernelCode,
    block: u64,
    state: &BarrierState,
    warps: &[Warp],
    observations: &mut Observations,
) {
    let Some(first) = state.first.filter(|_| !observations.has(FaultKind::Divergence)) else {
        return;
    };
    let thread =
        |arrival: Arrival| ThreadAtSite { block, thread: arrival.thread, site: arrival.site };
    let went_round = |warp: &Warp| {
        let after = |&&(last, _): &&(usize, u32)| {
            leads_to(kernel, first.block, last) && !leads_to(kernel, last, first.block)
        };
        let (_, lanes) = warp.exits.iter().find(after)?;
        Some(ThreadAtSite {
            thread: warp.index * LANES + lanes.trailing_zeros() as usize,
            ..thread(first)
        })
    };
    if let Some(other) = state.elsewhere.map(thread).or_else(|| warps.iter().find_map(went_round)) {
        let found = FoundFault::new(FaultKind::Divergence, thread(first));
        observations.add(FoundFault { other: Some(other), ..found });
    }
}

fn leads_to(kernel: &KernelCode, from: usize, to: usize) -> bool {
    let (mut seen, mut pending) = (HashSet::from([from]), vec![from]);
    while let Some(block) = pending.pop() {
        pending.extend(
            kernel.blocks[block].exit.successors().into_iter().filter(|&next| seen.insert(next)),
        );
    }
    seen.contains(&to)
}
