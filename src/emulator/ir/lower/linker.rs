//! What all the functions of one kernel have in common: shared memory, constants and special registers.

use std::collections::HashSet;

use rustc_hash::FxHashMap;

use crate::cuda::ptx::{RegisterClass, SpecialRegister, StateSpace, Variable};
use crate::emulator::ir::library::{Id, Library, Symbol};
use crate::emulator::ir::{KernelCode, SHARED_GAP, SharedVariable, Slot, SourceLine};

/// Where a shared variable is declared.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SharedKey {
    InModule(Id),
    InFunction { function: Id, variable: usize },
}

pub(super) struct Linker<'a> {
    pub library: &'a Library,
    pub kernel: KernelCode,
    pub shared_offsets: FxHashMap<SharedKey, u64>,
    constants: FxHashMap<(RegisterClass, u64), Slot>,
    carry: Option<Slot>,
}

impl<'a> Linker<'a> {
    pub fn new(library: &'a Library, functions: impl Iterator<Item = Id>) -> Linker<'a> {
        let mut linker = Linker {
            library,
            kernel: KernelCode::default(),
            shared_offsets: FxHashMap::default(),
            constants: FxHashMap::default(),
            carry: None,
        };
        linker.place_shared(shared_variables(library, functions));
        linker
    }

    fn place_shared(&mut self, variables: Vec<(SharedKey, &Variable)>) {
        let (dynamic, fixed): (Vec<_>, Vec<_>) =
            variables.into_iter().partition(|(_, variable)| variable.bytes == 0);
        let mut next = SHARED_GAP;
        for (key, variable) in fixed {
            self.shared_offsets.insert(key, next);
            self.kernel.shared.push(SharedVariable {
                name: variable.name.clone(),
                range: next..next + variable.bytes,
            });
            next = (next + variable.bytes + SHARED_GAP).next_multiple_of(SHARED_GAP);
        }
        self.kernel.dynamic_shared = next;
        self.kernel.uses_dynamic_shared = !dynamic.is_empty();
        self.shared_offsets.extend(dynamic.into_iter().map(|(key, _)| (key, next)));
    }

    /// Appends a function's positions to the kernel's lines, and returns the index of the first.
    pub fn add_lines(&mut self, id: Id) -> usize {
        let first = self.kernel.lines.len();
        let files = &self.library.modules[id.0].files;
        self.kernel.lines.extend(self.library.function(id).positions.iter().map(|position| {
            SourceLine {
                path: files.get(&position.file).cloned(),
                line: position.line,
                caller: position.caller.map(|caller| first + caller),
            }
        }));
        first
    }

    pub fn constant(&mut self, class: RegisterClass, value: u64) -> Slot {
        *self
            .constants
            .entry((class, value))
            .or_insert_with(|| self.kernel.registers.push(class, value))
    }

    /// A new register that is always written before it is read.
    pub fn temporary(&mut self, class: RegisterClass) -> Slot {
        self.kernel.registers.push(class, 0)
    }

    /// A new register that is zero at the start of each thread block.
    pub fn cleared_register(&mut self, class: RegisterClass) -> Slot {
        let slot = self.temporary(class);
        self.kernel.cleared.push(slot);
        slot
    }

    pub fn special(&mut self, special: SpecialRegister) -> Slot {
        let known =
            self.kernel.specials.iter().find(|(other, _)| *other == special).map(|(_, slot)| *slot);
        known.unwrap_or_else(|| {
            let slot = self.temporary(RegisterClass::Narrow);
            self.kernel.specials.push((special, slot));
            slot
        })
    }

    /// The register that holds the carry flag of extended sums.
    pub fn carry(&mut self) -> Slot {
        let slot = self.carry.unwrap_or_else(|| self.cleared_register(RegisterClass::Predicate));
        *self.carry.insert(slot)
    }
}

/// The shared variables that these functions declare or use, each listed once.
fn shared_variables(
    library: &Library,
    functions: impl Iterator<Item = Id>,
) -> Vec<(SharedKey, &Variable)> {
    let mut used = Vec::new();
    for id in functions {
        let function = library.function(id);
        for (index, variable) in function.variables.iter().enumerate() {
            if variable.space == StateSpace::Shared {
                used.push((SharedKey::InFunction { function: id, variable: index }, variable));
            }
        }
        let operands = function.instructions.iter().flat_map(|instruction| &instruction.sources);
        for name in operands.filter_map(|operand| operand.base().symbol()) {
            if let Some(Symbol::Shared(variable)) = library.find(id.0, name) {
                used.push((SharedKey::InModule(variable), library.variable(variable)));
            }
        }
    }
    let mut seen = HashSet::new();
    used.retain(|(key, _)| seen.insert(*key));
    used
}
