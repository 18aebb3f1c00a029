//! The typed steps that a back end compiles.
//!
//! A step is an instruction, or a part of one, whose operands have all become register slots.

use std::ops::Range;

use super::registers::{LaneRow, Mask, Registers, Slot, row_of};
use crate::cuda::ptx::{
    AccessOp, BarrierReduction, Collective, Computation, MatrixOp, MemoryAccess, Query, TextureOp,
    Type,
};
use crate::emulator::interpret::access::WINDOW_BYTES;
use crate::emulator::interpret::builtins::Builtin;

#[derive(Debug)]
pub struct Step {
    pub kind: StepKind,
    pub guard: Option<Guard>,
    pub results: Vec<Slot>,
    pub sources: Vec<Slot>,
    /// The instruction that it comes from, as an index into the kernel's sites.
    pub site: usize,
}

/// Unless a variant says otherwise, the operands are those of the operation's signature.
#[derive(Debug)]
pub enum StepKind {
    /// An extended sum also has the carry flag, as its last source and its second result.
    Compute(Computation),
    Query(Query),
    /// The first source is the base of the address.
    Access(MemoryAccess, Addressing),
    Texture(TextureOp),
    /// If it uses memory, its first source is the base of the address.
    Matrix(MatrixOp, Addressing),
    /// The sources are the bases of the destination and the source, and how many bytes to read.
    StartCopy(CopyStart),
    CommitCopies,
    /// Waits until at most this many groups of copies are pending, or for every copy if no number
    /// is given.
    FinishCopies {
        groups_left: Option<u64>,
    },
    /// A load from a fixed place among the launch's parameters. It has no source.
    LoadParameter {
        kind: Type,
        offset: usize,
    },
    /// Adds this to an address, to move it into or out of a state space's window.
    ShiftAddress(u64),
    /// Adds this to the frame pointer, for an operand that names a local variable.
    FrameAddress(u64),
    /// Computes an operand that is written `!p`.
    NegateOperand,
    /// Makes the source available to the other lanes, before they synchronize.
    Offer(Type),
    /// Computes the results from what the lanes offered, after they have synchronized.
    Receive(Collective),
    /// Reads the result of the vote at the barrier that has just opened.
    ReadBarrier(BarrierReduction),
    /// The source is the frame pointer.
    CallBuiltin(BuiltinCall),
    /// A worker always sees its own writes in order, so only the search for races needs this.
    Fence {
        is_block_scoped: bool,
    },
    Trap,
    /// Stops the kernel. The text names what we cannot run.
    Unsupported(String),
}

impl StepKind {
    /// What it does to memory, as far as the profile needs to know.
    #[inline(always)]
    pub fn access(&self) -> Option<MemoryAccess> {
        match *self {
            StepKind::Access(access, _) => Some(access),
            StepKind::Texture(op) => Some(op.access()),
            StepKind::Matrix(op, _) => op.access(),
            StepKind::StartCopy(_) => Some(MemoryAccess::plain(AccessOp::Load, None)),
            StepKind::FinishCopies { .. } => Some(MemoryAccess::plain(AccessOp::Store, None)),
            _ => None,
        }
    }
}

/// How an access turns its base register into a generic address.
#[derive(Clone, Copy, Debug)]
pub struct Addressing {
    pub offset: u64,
    /// Where the state space starts. This is 0 for global and generic addresses.
    pub window: u64,
}

impl Addressing {
    /// Addresses within a window wrap at 32 bits.
    #[inline(always)]
    pub fn address(self, base: u64) -> u64 {
        let kept_bits = if self.window == 0 { u64::MAX } else { WINDOW_BYTES - 1 };
        base.wrapping_add(self.offset) & kept_bits | self.window
    }

    #[inline(always)]
    pub fn addresses(self, registers: &Registers, base: Slot) -> LaneRow<u64> {
        let base = registers.get_row(base);
        row_of(|lane| self.address(base[lane]))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CopyStart {
    pub to: Addressing,
    pub from: Addressing,
    pub bytes: u64,
    pub store_site: usize,
}

#[derive(Clone, Debug)]
pub struct BuiltinCall {
    pub builtin: Builtin,
    /// Where the arguments are in the caller's frame, and where the result goes.
    pub arguments: Vec<Range<usize>>,
    pub result: Option<Range<usize>>,
}

/// A predicate register, or its opposite.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    pub predicate: usize,
    /// It is XORed with the predicate: all lanes to negate it, and otherwise none.
    pub flip: Mask,
}

impl Guard {
    #[inline(always)]
    pub fn lanes(self, registers: &Registers) -> Mask {
        registers.predicates[self.predicate] ^ self.flip
    }
}
