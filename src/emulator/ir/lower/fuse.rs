//! Fuses a multiplication into the addition that uses it, as ptxas does.
//!
//! PTX without a rounding modifier allows this, and it changes the last bit of results such as
//! `a * b - c`. Doing the same keeps printed digits equal to a GPU's.

use std::borrow::Cow;

use crate::cuda::ptx::{
    Computation, FloatMode, FloatOp, Function, Instruction, Operand, Operation, Type,
};

/// Returns the function's instructions, with each addition that can be fused replaced. The
/// multiplications stay, so that labels keep their places and the program its ticks.
pub(super) fn multiply_adds(function: &Function) -> Cow<'_, [Instruction]> {
    let fuser = Fuser::new(function);
    let mut instructions = Cow::Borrowed(&function.instructions[..]);
    for index in 0..instructions.len() {
        if let Some(fused) = fuser.fuse(index) {
            instructions.to_mut()[index] = fused;
        }
    }
    instructions
}

/// The operation and mode, if this is float arithmetic that leaves its rounding to the assembler.
fn fusible(instruction: &Instruction) -> Option<(FloatOp, FloatMode)> {
    let Operation::Compute(Computation::Float(op, mode)) = instruction.operation else {
        return None;
    };
    let is_fusible = instruction.guard.is_none()
        && mode == FloatMode { flushes: mode.flushes, ..FloatMode::plain(mode.kind) }
        && matches!(mode.kind, Type::Single | Type::Double | Type::Half | Type::HalfPair);
    is_fusible.then_some((op, mode))
}

struct Fuser<'a> {
    function: &'a Function,
    /// For each register, the indexes of the instructions that write it.
    writers: Vec<Vec<usize>>,
    /// For each register, whether an instruction needs its rounded value.
    is_needed_rounded: Vec<bool>,
}

impl<'a> Fuser<'a> {
    fn new(function: &'a Function) -> Fuser<'a> {
        let mut writers = vec![Vec::new(); function.registers.len()];
        let mut is_needed_rounded = vec![false; function.registers.len()];
        for (index, instruction) in function.instructions.iter().enumerate() {
            instruction.writes().for_each(|register| writers[register].push(index));
            let op = fusible(instruction).map(|(op, _)| op);
            if !matches!(op, Some(FloatOp::Add | FloatOp::Subtract | FloatOp::Negate)) {
                instruction.reads().for_each(|register| is_needed_rounded[register] = true);
            }
        }
        Fuser { function, writers, is_needed_rounded }
    }

    /// The multiply-add that can replace this instruction.
    fn fuse(&self, index: usize) -> Option<Instruction> {
        let sum = &self.function.instructions[index];
        let (op @ (FloatOp::Add | FloatOp::Subtract), mode) = fusible(sum)? else { return None };
        (0..2).find_map(|side| {
            let term = &sum.sources[side];
            let negation = self.producer(term, index, (FloatOp::Negate, mode));
            let term = negation.map_or(term, |negation| &negation.sources[0]);
            let product = self.producer(term, index, (FloatOp::Multiply, mode))?;
            let fused = FloatOp::MultiplyAdd {
                negates_product: negation.is_some() != (op == FloatOp::Subtract && side == 1),
                negates_addend: op == FloatOp::Subtract && side == 0,
            };
            Some(Instruction {
                operation: Operation::Compute(Computation::Float(fused, mode)),
                sources: product.sources.iter().chain([&sum.sources[1 - side]]).cloned().collect(),
                ..sum.clone()
            })
        })
    }

    /// The instruction of the wanted kind that computed an operand, provided that the instruction
    /// at index `user` could compute the same value again from the same sources.
    fn producer(
        &self,
        operand: &Operand,
        user: usize,
        wanted: (FloatOp, FloatMode),
    ) -> Option<&'a Instruction> {
        let Operand::Register(register) = *operand else { return None };
        let [writer] = self.writers[register][..] else { return None };
        let producer = &self.function.instructions[writer];
        let is_unchanged = |source: usize| {
            !self.writers[source].iter().any(|other| (writer..user).contains(other))
        };
        let is_usable = fusible(producer) == Some(wanted)
            && !self.is_needed_rounded[register]
            && writer < user
            && !self.function.has_label_between(writer, user)
            && producer.reads().all(is_unchanged);
        is_usable.then_some(producer)
    }
}
