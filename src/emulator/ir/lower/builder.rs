//! Builds the basic blocks of one function.
//!
//! The methods that lower an instruction return `None` if an operand cannot be resolved, such as a
//! special register that we do not know. The instruction is then unsupported.

use std::ops::Range;

use super::linker::Linker;
use super::slots;
use super::usage::{self, RegisterUsage};
use crate::cuda::ptx::{
    Computation, Control, Function, Instruction, IntegerOp, Operation, RegisterClass, StateSpace,
    Variable,
};
use crate::emulator::interpret::access::window;
use crate::emulator::ir::library::{Id, function_address};
use crate::emulator::ir::{
    BasicBlock, Exit, FunctionCode, Guard, InstructionSite, Slot, Step, StepKind,
};

const FRAME_ALIGN: usize = 32;

pub(super) struct FunctionBuilder<'a, 'l> {
    pub linker: &'a mut Linker<'l>,
    pub id: Id,
    pub function: &'a Function,
    instructions: &'a [Instruction],
    pub slots: Vec<Option<Slot>>,
    pub usage: Vec<RegisterUsage>,
    /// Where each variable is: in the frame or, for a kernel's parameters, among those of the launch.
    pub places: Vec<Range<usize>>,
    frame_bytes: usize,
    pub frame_pointer: Slot,
    /// The basic block that each label starts.
    pub labels: Vec<usize>,
    /// The basic block that is being filled.
    pub block: usize,
    /// The instruction that is being lowered, with the guard and the site that its steps get.
    pub instruction: &'a Instruction,
    pub guard: Option<Guard>,
    pub site: usize,
}

impl<'a, 'l> FunctionBuilder<'a, 'l> {
    /// `instructions` are the function's own, after the passes that rewrite them.
    pub fn new(linker: &'a mut Linker<'l>, id: Id, instructions: &'a [Instruction]) -> Self {
        let function = linker.library.function(id);
        let (places, frame_bytes) = place_variables(function);
        FunctionBuilder {
            id,
            function,
            instructions,
            slots: slots::assign(linker, function, instructions),
            usage: usage::of_registers(function, instructions),
            places,
            frame_bytes,
            frame_pointer: linker.temporary(RegisterClass::Wide),
            labels: Vec::new(),
            block: 0,
            instruction: &instructions[0],
            guard: None,
            site: 0,
            linker,
        }
    }

    pub fn build(mut self, is_recursive: bool) -> FunctionCode {
        let first_line = self.linker.add_lines(self.id);
        let entry = self.new_block();
        self.block = entry;
        self.labels = self.function.labels.iter().map(|_| self.new_block()).collect();
        let mut labels = self.function.labels.iter().zip(self.labels.clone()).peekable();
        for (index, instruction) in self.instructions.iter().enumerate() {
            while let Some((_, block)) = labels.next_if(|(at, _)| **at == index) {
                self.end_block(Exit::Jump(block), block);
            }
            self.instruction = instruction;
            self.guard = None;
            self.site = self.linker.kernel.sites.len();
            let line = instruction.position.map(|position| first_line + position);
            self.linker.kernel.sites.push(InstructionSite { line, ..InstructionSite::default() });
            self.current_block().activity |= instruction.activity();
            if self.lower_instruction().is_none() {
                self.unsupported(format!("the instruction `{}`", instruction.mnemonic));
            }
        }
        FunctionCode {
            address: function_address(self.id),
            entry,
            frame_pointer: self.frame_pointer,
            frame_bytes: self.frame_bytes.next_multiple_of(FRAME_ALIGN),
            parameters: self.places[self.function.parameters.clone()].to_vec(),
            result: self.function.result.map(|index| self.places[index].clone()),
            saved: if is_recursive { self.own_slots() } else { Vec::new() },
        }
    }

    fn own_slots(&self) -> Vec<Slot> {
        let mut slots: Vec<Slot> = self.slots.iter().flatten().copied().collect();
        slots.push(self.frame_pointer);
        slots.sort_by_key(|slot| (slot.index, slot.class as u8));
        slots.dedup();
        slots
    }

    fn lower_instruction(&mut self) -> Option<()> {
        if let Some(guard) = &self.instruction.guard {
            self.guard = Some(self.predicate(guard)?);
        }
        match self.instruction.operation {
            Operation::Compute(computation) => self.compute(computation),
            Operation::Query(query) => self.single_step(StepKind::Query(query)),
            Operation::Access(access) => self.access(access),
            Operation::Texture(op) => {
                self.describe_access(op.access(), true, &[]);
                let site = &mut self.linker.kernel.sites[self.site];
                (site.is_texture, site.stores_constant) = (true, false);
                self.single_step(StepKind::Texture(op))
            }
            Operation::Matrix(op) => self.behind_branch(|builder| builder.matrix(op)),
            Operation::AsyncCopy(op) => self.async_copy(op),
            Operation::ConvertAddress { space, to_generic, .. } => {
                let shift = if to_generic { window(space) } else { window(space).wrapping_neg() };
                self.single_step(StepKind::ShiftAddress(shift))
            }
            Operation::Fence(scope) => {
                self.fence(scope);
                Some(())
            }
            Operation::Control(Control::Branch) => self.branch(),
            Operation::Control(Control::BranchTable) => self.behind_branch(Self::branch_table),
            Operation::Control(Control::Call) => self.behind_branch(Self::call),
            Operation::Control(end @ (Control::Return | Control::Exit | Control::Trap)) => self
                .behind_branch(|builder| {
                    builder.end_function(end);
                    Some(())
                }),
            Operation::Barrier(barrier) => self.behind_branch(|builder| builder.barrier(barrier)),
            Operation::SyncWarp => self.behind_branch(Self::sync_warp),
            Operation::Collective(op) => self.behind_branch(|builder| builder.collective(op)),
            Operation::Hint => Some(()),
            Operation::Unsupported(_) => None,
        }
    }

    fn compute(&mut self, computation: Computation) -> Option<()> {
        let mut results = self.results()?;
        let mut sources = self.sources()?;
        if let Computation::Integer(IntegerOp::Extended { .. }, _) = computation {
            results.push(self.linker.carry());
            sources.push(self.linker.carry());
        }
        self.push(StepKind::Compute(computation), results, sources);
        Some(())
    }

    /// Lowers the instruction to one step with the same operands.
    fn single_step(&mut self, kind: StepKind) -> Option<()> {
        let results = self.results()?;
        let sources = self.sources()?;
        self.push(kind, results, sources);
        Some(())
    }

    /// An exit has no guard, so an instruction that ends a basic block gets a branch around it
    /// instead.
    fn behind_branch(&mut self, lower: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let Some(guard) = self.guard.take() else { return lower(self) };
        let taken = self.new_block();
        let next = self.new_block();
        self.end_block(Exit::Branch { guard, taken, next }, taken);
        let lowered = lower(self);
        self.end_block(Exit::Jump(next), next);
        self.guard = Some(guard);
        lowered
    }

    pub fn push(&mut self, kind: StepKind, results: Vec<Slot>, sources: Vec<Slot>) {
        let step = Step { kind, guard: self.guard, results, sources, site: self.site };
        self.current_block().steps.push(step);
    }

    pub fn is_result_read(&self) -> bool {
        self.instruction.writes().any(|register| self.usage[register].is_read)
    }

    pub fn unsupported(&mut self, what: String) {
        self.push(StepKind::Unsupported(what), Vec::new(), Vec::new());
    }

    fn new_block(&mut self) -> usize {
        let blocks = &mut self.linker.kernel.blocks;
        let index = blocks.len();
        blocks.push(BasicBlock { exit: Exit::Finish { after: index }, ..BasicBlock::default() });
        index
    }

    /// Ends the current basic block, and continues in `next`.
    fn end_block(&mut self, exit: Exit, next: usize) {
        self.current_block().exit = exit;
        self.current_block().exit_site = self.site;
        self.block = next;
    }

    /// Ends the current basic block, and continues in a new one, whose index `exit` is given.
    pub fn continue_after(&mut self, exit: impl FnOnce(usize) -> Exit) {
        let next = self.new_block();
        self.end_block(exit(next), next);
    }

    pub fn current_block(&mut self) -> &mut BasicBlock {
        &mut self.linker.kernel.blocks[self.block]
    }
}

/// Returns the place of each variable, and the size of the frame.
fn place_variables(function: &Function) -> (Vec<Range<usize>>, usize) {
    let mut frame_bytes = 0;
    let mut parameter_bytes = 0;
    let place = |(index, variable): (usize, &Variable)| {
        let end: &mut usize = match variable.space {
            StateSpace::Shared => return 0..0,
            _ if function.is_launch_parameter(index) => &mut parameter_bytes,
            _ => &mut frame_bytes,
        };
        let start = end.next_multiple_of(variable.align as usize);
        *end = start + variable.bytes as usize;
        start..*end
    };
    let places = function.variables.iter().enumerate().map(place).collect();
    (places, frame_bytes)
}
