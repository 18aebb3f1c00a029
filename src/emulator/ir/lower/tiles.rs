//! Lowers the instructions that work on tiles: those for tensor cores, and asynchronous copies.

use super::builder::FunctionBuilder;
use super::operands::Address;
use crate::cuda::ptx::{AsyncCopy, MatrixOp, Operand, Operation, RegisterClass, StateSpace, Type};
use crate::emulator::interpret::access::window;
use crate::emulator::ir::{
    ALL_LANES, AccessKind, Addressing, CopyStart, Exit, InstructionSite, Slot, StepKind,
};

impl FunctionBuilder<'_, '_> {
    /// The lanes come together first, since the step uses the registers of all of them.
    pub fn matrix(&mut self, op: MatrixOp) -> Option<()> {
        self.gather_lanes();
        let operands = &self.instruction.sources;
        let (mut sources, mut addressing) = (Vec::new(), Addressing { offset: 0, window: 0 });
        if let Some(access) = op.access() {
            let base;
            (base, addressing) = self.addressing(&operands[0], access.space)?;
            sources.push(base);
            self.describe_access(access, addressing.window == 0, &operands[1..]);
        }
        let typed = operands.iter().zip(Operation::Matrix(op).source_types());
        for (operand, kind) in typed.skip(sources.len()) {
            sources.push(self.source(operand, kind)?);
        }
        let results = self.results()?;
        self.push(StepKind::Matrix(op, addressing), results, sources);
        // No lane can say which elements it moved, so the warp uses them as one.
        if matches!(op, MatrixOp::Move { .. }) {
            self.gather_lanes();
        }
        Some(())
    }

    fn gather_lanes(&mut self) {
        let members = self.linker.constant(RegisterClass::Narrow, ALL_LANES.into());
        let site = self.site;
        self.continue_after(|next| Exit::WarpSync { members, site, next });
    }

    pub fn async_copy(&mut self, op: AsyncCopy) -> Option<()> {
        let operands = &self.instruction.sources;
        let (kind, sources) = match (op, &operands[..]) {
            (AsyncCopy::Start { .. }, [to, from, Operand::Integer(bytes @ (4 | 8 | 16)), ..]) => {
                let (to_base, to) = self.addressing(to, Some(StateSpace::Shared))?;
                let (from_base, from) = self.addressing(from, Some(StateSpace::Global))?;
                let limit = self.source(operands.last()?, Type::U32)?;
                let sites = &mut self.linker.kernel.sites;
                let (line, kind) = (sites[self.site].line, AccessKind::Write);
                sites.push(InstructionSite { line, kind, ..InstructionSite::default() });
                let start = CopyStart { to, from, bytes: *bytes, store_site: sites.len() - 1 };
                (StepKind::StartCopy(start), vec![to_base, from_base, limit])
            }
            (AsyncCopy::Commit, _) => (StepKind::CommitCopies, Vec::new()),
            (AsyncCopy::Wait, &[Operand::Integer(groups)]) => {
                (StepKind::FinishCopies { groups_left: Some(groups) }, Vec::new())
            }
            (AsyncCopy::WaitForAll, _) => {
                (StepKind::FinishCopies { groups_left: None }, Vec::new())
            }
            _ => return None,
        };
        self.push(kind, Vec::new(), sources);
        Some(())
    }

    fn addressing(
        &mut self,
        operand: &Operand,
        written: Option<StateSpace>,
    ) -> Option<(Slot, Addressing)> {
        let Address { base, offset, space } = self.address(operand)?;
        let base = base.unwrap_or_else(|| self.linker.constant(RegisterClass::Wide, 0));
        Some((base, Addressing { offset, window: space.or(written).map_or(0, window) }))
    }
}
