//! Finds out how a function uses each of its registers.

use crate::cuda::ptx::{Computation, Function, Instruction, Operand, Operation, StateSpace};

#[derive(Clone, Copy)]
pub(super) struct RegisterUsage {
    pub is_read: bool,
    /// It only ever holds a number from the code or a parameter of the launch.
    pub is_constant: bool,
}

pub(super) fn of_registers(
    function: &Function,
    instructions: &[Instruction],
) -> Vec<RegisterUsage> {
    let unused = RegisterUsage { is_read: false, is_constant: true };
    let mut usage = vec![unused; function.registers.len()];
    for instruction in instructions {
        instruction.reads().for_each(|register| usage[register].is_read = true);
        if !gives_constant(function, instruction) {
            instruction.writes().for_each(|register| usage[register].is_constant = false);
        }
    }
    usage
}

fn gives_constant(function: &Function, instruction: &Instruction) -> bool {
    let only_copies = match instruction.operation {
        Operation::Compute(
            Computation::Move(_) | Computation::Pack(..) | Computation::Unpack(..),
        ) => true,
        Operation::Access(access) => function.is_kernel && access.space == Some(StateSpace::Param),
        Operation::ConvertAddress { space, .. } => function.is_kernel && space == StateSpace::Param,
        _ => false,
    };
    let is_name = |source: &Operand| matches!(source, Operand::Symbol(_) | Operand::Special(_));
    only_copies && instruction.reads().next().is_none() && !instruction.sources.iter().any(is_name)
}
