//! A kernel as one graph, with its nodes in the order in which a warp runs them.
//!
//! Ordinary calls are inlined. A function that is recursive, or called through a pointer, gets
//! nodes of its own after the kernel's, and becomes a C++ function.

mod build;

use std::ops::Range;

pub(super) use self::build::build;
use super::formula::Formula;
use crate::cuda::ptx::{RegisterClass, SpecialRegister};
use crate::emulator::ir::{Slot, Step};

/// g++ would take too long over more steps than this.
pub(super) const MAX_STEPS: usize = 20_000;

/// The order of the frame's `place`.
const PLACES: [SpecialRegister; 10] = {
    use SpecialRegister::{BlockIndex, BlockSize, GridSize, Multiprocessor};
    [
        BlockIndex(0),
        BlockIndex(1),
        BlockIndex(2),
        Multiprocessor,
        BlockSize(0),
        BlockSize(1),
        BlockSize(2),
        GridSize(0),
        GridSize(1),
        GridSize(2),
    ]
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand {
    Constant(RegisterClass, u64),
    /// A special register that is the same for the whole block, by its index in [`PLACES`].
    Place(usize),
    /// At first this numbers a slot, and `values` then gives each of the slot's uses its own number.
    Value(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Guard {
    pub predicate: Operand,
    pub is_negated: bool,
}

/// A step, with the index of its basic block and its own index there.
#[derive(Clone, Copy)]
pub(super) struct StepAt<'a> {
    pub step: &'a Step,
    pub place: (usize, usize),
}

/// What a call or a return does to local memory.
pub(super) struct FrameChange {
    pub cleared: Range<usize>,
    /// Some bytes, and where they are copied to.
    pub copies: Vec<(Range<usize>, usize)>,
}

/// A function that a call may reach, with the changes on the way in and on the way out.
pub(super) struct Callee {
    pub function: usize,
    pub changes: [FrameChange; 2],
}

pub(super) enum OpKind<'a> {
    Formula(StepAt<'a>, Formula),
    /// A step that has no formula.
    Step(StepAt<'a>),
    /// Gives a function's frame pointer this place in local memory.
    SetFrame(usize),
    ChangeFrames(FrameChange),
    /// Calls the function whose address is its source.
    Call(Vec<Callee>),
    /// Whether its source is one of these numbers.
    IsAmong(Vec<u64>),
    /// The lanes that its source names must all be here.
    Meet,
    GiveUp,
}

pub(super) struct Op<'a> {
    pub kind: OpKind<'a>,
    pub guard: Option<Guard>,
    pub results: Vec<usize>,
    pub sources: Vec<Operand>,
}

#[derive(Clone, Copy)]
pub(super) enum Exit {
    Jump(usize),
    Branch {
        guard: Guard,
        taken: usize,
        next: usize,
    },
    Barrier {
        vote: Option<Guard>,
        next: usize,
    },
    Finish,
    /// Ends a function that is not inlined.
    Return,
    /// Only the interpreter can go on from here.
    GiveUp,
}

/// The copy of a function that a node is in. Both numbers count from the start of the C++ function.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope {
    /// How many inlined calls it is within.
    pub depth: usize,
    /// Where its frame ends in local memory.
    pub frame_end: usize,
    pub is_outlined: bool,
}

impl Scope {
    pub fn is_kernel(self) -> bool {
        self.depth == 0 && !self.is_outlined
    }
}

pub(super) struct Graph<'a> {
    /// The first is the kernel's entry.
    pub nodes: Vec<Node<'a>>,
    /// The functions that are not inlined, each with its first node.
    pub outlined: Vec<(usize, usize)>,
}

impl Graph<'_> {
    /// The nodes at which the kernel and those functions start.
    pub fn starts(&self) -> impl Iterator<Item = usize> {
        std::iter::once(0).chain(self.outlined.iter().map(|&(_, node)| node))
    }
}

pub(super) struct Node<'a> {
    /// The basic block that it is a copy of, unless it was added for a call or a `switch`.
    pub block: Option<usize>,
    pub scope: Scope,
    pub ops: Vec<Op<'a>>,
    pub exit: Exit,
}

impl Exit {
    fn targets_mut(&mut self) -> Vec<&mut usize> {
        match self {
            Exit::Jump(next) | Exit::Barrier { next, .. } => vec![next],
            Exit::Branch { taken, next, .. } => vec![taken, next],
            Exit::Finish | Exit::Return | Exit::GiveUp => Vec::new(),
        }
    }

    pub fn targets(mut self) -> Vec<usize> {
        self.targets_mut().into_iter().map(|target| *target).collect()
    }

    pub fn guard_mut(&mut self) -> Option<&mut Guard> {
        match self {
            Exit::Branch { guard, .. } => Some(guard),
            Exit::Barrier { vote, .. } => vote.as_mut(),
            _ => None,
        }
    }
}

impl Node<'_> {
    /// Lanes that come here never wait for others, since they only end.
    pub fn is_dead_end(&self) -> bool {
        matches!(self.exit, Exit::GiveUp)
            || (self.ops.is_empty() && matches!(self.exit, Exit::Finish))
    }
}

const CLASSES: [RegisterClass; 3] =
    [RegisterClass::Predicate, RegisterClass::Narrow, RegisterClass::Wide];

fn number_of(slot: Slot) -> usize {
    slot.index * CLASSES.len() + slot.class as usize
}

pub(super) fn slot_numbered(number: usize) -> Slot {
    Slot { class: CLASSES[number % CLASSES.len()], index: number / CLASSES.len() }
}

/// The nodes that `start` leads to, in order. `follows` says which exits to take.
pub(super) fn reachable(
    nodes: &[Node],
    start: usize,
    follows: impl Fn(&Exit) -> bool,
) -> Vec<usize> {
    let (mut seen, mut pending) = (vec![false; nodes.len()], vec![start]);
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut seen[node], true) && follows(&nodes[node].exit) {
            pending.extend(nodes[node].exit.targets());
        }
    }
    (0..nodes.len()).filter(|&node| seen[node]).collect()
}

impl<'a> Op<'a> {
    fn new(kind: OpKind<'a>, results: Vec<usize>, sources: Vec<Operand>) -> Op<'a> {
        Op { kind, guard: None, results, sources }
    }

    pub fn step(&self) -> Option<&'a Step> {
        match self.kind {
            OpKind::Formula(at, _) | OpKind::Step(at) => Some(at.step),
            _ => None,
        }
    }
}
