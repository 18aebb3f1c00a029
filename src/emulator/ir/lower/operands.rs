//! Gives every operand a register slot, including numbers, addresses and special registers.

use super::builder::FunctionBuilder;
use super::linker::SharedKey;
use crate::cuda::ptx::{Operand, RegisterClass, StateSpace, Type};
use crate::emulator::ir::library::Symbol;
use crate::emulator::ir::{ALL_LANES, Guard, Slot, StepKind};

pub(super) struct Address {
    /// Without a base register, the offset is the whole address.
    pub base: Option<Slot>,
    pub offset: u64,
    /// If the address names a variable, this is the space that the variable is really in.
    pub space: Option<StateSpace>,
}

impl FunctionBuilder<'_, '_> {
    pub fn results(&mut self) -> Option<Vec<Slot>> {
        let slot = |result: &Operand| match result {
            Operand::Register(register) => self.slots[*register],
            Operand::Discard => Some(self.linker.temporary(RegisterClass::Wide)),
            _ => None,
        };
        self.instruction.results.iter().map(slot).collect()
    }

    pub fn sources(&mut self) -> Option<Vec<Slot>> {
        let typed = self.instruction.sources.iter().zip(self.instruction.operation.source_types());
        typed.map(|(source, kind)| self.source(source, kind)).collect()
    }

    /// An operand that must be computed adds a step before the instruction's own.
    pub fn source(&mut self, operand: &Operand, kind: Type) -> Option<Slot> {
        let value = match (operand, kind) {
            (Operand::Register(register), _) => return self.slots[*register],
            (Operand::Not(register), _) => {
                let predicate = self.slots[*register]?;
                return Some(self.computed(StepKind::NegateOperand, predicate, Type::Predicate));
            }
            (Operand::Special(special), _) => return Some(self.linker.special(*special)),
            (Operand::Integer(value), _) => *value,
            (Operand::Single(bits), Type::Double) => f64::from(f32::from_bits(*bits)).to_bits(),
            (Operand::Single(bits), _) => (*bits).into(),
            (Operand::Double(bits), Type::Single) => {
                (f64::from_bits(*bits) as f32).to_bits().into()
            }
            (Operand::Double(bits), _) => *bits,
            _ => match self.address(operand)? {
                Address { base: Some(base), offset, .. } if base == self.frame_pointer => {
                    return Some(self.computed(StepKind::FrameAddress(offset), base, kind));
                }
                Address { offset, space: Some(_), .. } => offset,
                Address { space: None, .. } => return None,
            },
        };
        Some(self.linker.constant(kind.class(), value))
    }

    fn computed(&mut self, step: StepKind, from: Slot, kind: Type) -> Slot {
        let slot = self.linker.temporary(kind.class());
        self.push(step, vec![slot], vec![from]);
        slot
    }

    pub fn predicate(&mut self, operand: &Operand) -> Option<Guard> {
        let (slot, flip) = match operand {
            Operand::Not(register) => (self.slots[*register]?, ALL_LANES),
            plain => (self.source(plain, Type::Predicate)?, 0),
        };
        (slot.class == RegisterClass::Predicate).then_some(Guard { predicate: slot.index, flip })
    }

    pub fn address(&self, operand: &Operand) -> Option<Address> {
        let fixed = |offset, space| Address { base: None, offset, space: Some(space) };
        let shared = |key| Some(fixed(*self.linker.shared_offsets.get(&key)?, StateSpace::Shared));
        match *operand {
            Operand::Address(ref base, offset) => {
                let base = self.address(base)?;
                Some(Address { offset: base.offset.wrapping_add(offset), ..base })
            }
            Operand::Register(register) => {
                Some(Address { base: Some(self.slots[register]?), offset: 0, space: None })
            }
            Operand::Integer(offset) => Some(Address { base: None, offset, space: None }),
            Operand::Variable(variable) => {
                let offset = self.places[variable].start as u64;
                match self.function.variables[variable].space {
                    StateSpace::Shared => {
                        shared(SharedKey::InFunction { function: self.id, variable })
                    }
                    StateSpace::Global | StateSpace::Const => None,
                    _ if self.function.is_launch_parameter(variable) => {
                        Some(fixed(offset, StateSpace::Param))
                    }
                    // A call's arguments are in the frame, like any local variable.
                    StateSpace::Local | StateSpace::Param => Some(Address {
                        base: Some(self.frame_pointer),
                        offset,
                        space: Some(StateSpace::Local),
                    }),
                }
            }
            Operand::Symbol(ref name) => match self.linker.library.find(self.id.0, name)? {
                Symbol::Shared(id) => shared(SharedKey::InModule(id)),
                _ => Some(fixed(self.linker.library.address(self.id.0, name)?, StateSpace::Global)),
            },
            _ => None,
        }
    }
}
