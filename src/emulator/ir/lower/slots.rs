//! Chooses the slot in which each PTX register is stored.
//!
//! nvcc names a new register for nearly every value. Those that live only within one run of
//! straight-line code share slots, which keeps a warp small enough for the processor's cache.

use super::linker::Linker;
use crate::cuda::ptx::{Function, Instruction};
use crate::emulator::ir::Slot;

/// The first and last instructions that use a register.
#[derive(Clone, Copy)]
struct LiveRange {
    first: usize,
    last: usize,
    /// The first use is a write without a guard, so no earlier value can be seen.
    starts_written: bool,
}

/// A register that no instruction uses gets no slot.
pub(super) fn assign(
    linker: &mut Linker,
    function: &Function,
    instructions: &[Instruction],
) -> Vec<Option<Slot>> {
    let mut slots = vec![None; function.registers.len()];
    // Each slot that is shared, with the last instruction that uses it so far.
    let mut shared: Vec<(Slot, usize)> = Vec::new();
    for (register, range) in live_ranges(function, instructions) {
        let class = function.registers[register];
        let can_share =
            range.starts_written && !function.has_label_between(range.first, range.last);
        slots[register] = Some(if !can_share {
            linker.cleared_register(class)
        } else if let Some((slot, busy_until)) =
            shared.iter_mut().find(|(slot, until)| slot.class == class && *until < range.first)
        {
            *busy_until = range.last;
            *slot
        } else {
            let slot = linker.temporary(class);
            shared.push((slot, range.last));
            slot
        });
    }
    slots
}

/// The registers that are used, in the order of their first uses.
fn live_ranges(function: &Function, instructions: &[Instruction]) -> Vec<(usize, LiveRange)> {
    let mut ranges: Vec<Option<LiveRange>> = vec![None; function.registers.len()];
    for (index, instruction) in instructions.iter().enumerate() {
        let reads = instruction.reads().map(|register| (register, false));
        let writes = instruction.writes().map(|register| (register, instruction.guard.is_none()));
        for (register, starts_written) in reads.chain(writes) {
            let first_use = LiveRange { first: index, last: index, starts_written };
            ranges[register].get_or_insert(first_use).last = index;
        }
    }
    let numbered = ranges.into_iter().enumerate();
    let mut used: Vec<_> =
        numbered.filter_map(|(register, range)| Some((register, range?))).collect();
    used.sort_by_key(|(_, range)| range.first);
    used
}
