//! Finds the registers whose values may still be read, so that native code stores only those.

use fixedbitset::FixedBitSet;

use crate::cuda::ptx::RegisterClass;
use crate::emulator::ir::{BasicBlock, Exit, Guard, KernelCode, Slot, Step};

#[derive(Clone, PartialEq)]
pub(super) struct SlotSet(FixedBitSet);

impl SlotSet {
    pub fn new(kernel: &KernelCode) -> SlotSet {
        let rows = &kernel.registers;
        let most = rows.narrow.len().max(rows.wide.len()).max(rows.predicates.len());
        SlotSet(FixedBitSet::with_capacity(3 * most))
    }

    fn place(slot: Slot) -> usize {
        3 * slot.index + slot.class as usize
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.0.contains(SlotSet::place(slot))
    }

    pub fn add(&mut self, slots: impl IntoIterator<Item = Slot>) {
        slots.into_iter().for_each(|slot| self.0.insert(SlotSet::place(slot)));
    }

    /// Turns what is live after a step into what is live before it.
    pub fn step_back(&mut self, step: &Step) {
        if step.guard.is_none() {
            step.results.iter().for_each(|&slot| self.0.remove(SlotSet::place(slot)));
        }
        self.add(step.sources.iter().copied().chain(step.guard.map(slot_of)));
    }
}

pub(super) fn slot_of(guard: Guard) -> Slot {
    Slot { class: RegisterClass::Predicate, index: guard.predicate }
}

pub(super) struct Liveness {
    /// What is live at the start of each basic block.
    pub at_start: Vec<SlotSet>,
    none: SlotSet,
}

impl Liveness {
    pub fn of(kernel: &KernelCode) -> Liveness {
        let none = SlotSet::new(kernel);
        let mut liveness = Liveness { at_start: vec![none.clone(); kernel.blocks.len()], none };
        let mut order: Vec<_> = kernel.blocks.iter().enumerate().collect();
        order.sort_by_key(|(_, block)| std::cmp::Reverse(block.rank));
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for &(index, block) in &order {
                let mut live = liveness.after_steps(block);
                block.steps.iter().rev().for_each(|step| live.step_back(step));
                has_grown |= live != liveness.at_start[index];
                liveness.at_start[index] = live;
            }
        }
        liveness
    }

    /// The registers in which lanes that wait on another path may have a value.
    pub fn between_blocks(&self) -> SlotSet {
        let mut all = self.none.clone();
        self.at_start.iter().for_each(|live| all.0.union_with(&live.0));
        all
    }

    /// What is live between a basic block's last step and its exit.
    pub fn after_steps(&self, block: &BasicBlock) -> SlotSet {
        let mut live = self.none.clone();
        for next in block.exit.successors() {
            live.0.union_with(&self.at_start[next].0);
        }
        match &block.exit {
            Exit::Jump(_) | Exit::Finish { .. } => {}
            Exit::Branch { guard, .. } => live.add([slot_of(*guard)]),
            Exit::Table { index: slot, .. } | Exit::WarpSync { members: slot, .. } => {
                live.add([*slot])
            }
            Exit::Barrier(barrier) => {
                let read = [Some(barrier.id), barrier.threads, barrier.vote.map(slot_of)];
                live.add(read.into_iter().flatten());
            }
            // Calls are not analysed, so every register is taken to be live.
            Exit::Call(_) | Exit::Return => live.0.insert_range(..),
        }
        live
    }
}
