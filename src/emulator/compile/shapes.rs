//! Finds how each value differs between the lanes of a warp, and where lanes can be left waiting.
//!
//! Each depends on the other. Lanes part only at a branch whose condition varies, and a value varies
//! if it is written while waiting lanes still need its old contents.

use std::collections::BTreeSet;

use super::graph::{Exit, Graph, Guard, Node, Op, OpKind, Operand};
use super::values::Values;
use crate::cuda::ptx::{
    AccessOp, BitOp, Collective, Computation, IntegerOp, Logic, Product, Query, RegisterClass,
    SpecialRegister, Type,
};
use crate::emulator::interpret::access::LOCAL_WINDOW;
use crate::emulator::ir::{KernelCode, LANES, Step, StepKind};

/// How a block's threads lie in its warps. Machine code is made for one layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// A warp is made of rows of this many lanes.
    pub row: usize,
    /// Along a row, `threadIdx.x` rises by one and the other indexes stay the same.
    is_regular: bool,
}

impl Layout {
    pub fn of([x, y, z]: [u32; 3]) -> Layout {
        match x as usize {
            _ if y * z == 1 => Layout { row: LANES, is_regular: true },
            row @ (8 | 16) => Layout { row, is_regular: true },
            x => Layout { row: LANES, is_regular: x.is_multiple_of(LANES) },
        }
    }

    fn shape_of(self, special: SpecialRegister) -> Shape {
        let per_row = self.row < LANES;
        let rising = Linear { stride: 1, per_row: false, zeros: self.row.ilog2() };
        Shape::Linear(match special {
            SpecialRegister::ThreadIndex(_) if !self.is_regular => return Shape::Varying,
            SpecialRegister::LaneMask(_) => return Shape::Varying,
            SpecialRegister::ThreadIndex(0) => rising,
            SpecialRegister::ThreadIndex(_) => Linear { per_row, ..Linear::SAME },
            SpecialRegister::Lane => Linear { per_row, ..rising },
            _ => Linear::SAME,
        })
    }
}

/// A value that is a base plus `stride` times the lane's place in its row. Only the base is computed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Linear {
    pub stride: i64,
    /// Each row has a base of its own.
    pub per_row: bool,
    /// At least this many of the base's low bits are zero.
    zeros: u32,
}

impl Linear {
    const SAME: Linear = Linear { stride: 0, per_row: false, zeros: 0 };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Linear(Linear),
    Varying,
}

impl Shape {
    pub const UNIFORM: Shape = Shape::Linear(Linear::SAME);

    pub fn is_uniform(self) -> bool {
        matches!(self, Shape::Linear(Linear { stride: 0, per_row: false, .. }))
    }

    pub fn stride(self) -> Option<i64> {
        if let Shape::Linear(linear) = self { Some(linear.stride) } else { None }
    }

    fn join(self, other: Shape) -> Shape {
        match (self, other) {
            (Shape::Linear(a), Shape::Linear(b)) if a.stride == b.stride => Shape::Linear(Linear {
                per_row: a.per_row || b.per_row,
                zeros: a.zeros.min(b.zeros),
                ..a
            }),
            _ => Shape::Varying,
        }
    }
}

pub(super) struct Shapes {
    layout: Layout,
    has_local_memory: bool,
    shapes: Vec<Option<Shape>>,
    /// The values that addresses are summed from.
    makes_address: Vec<bool>,
    /// The values that may hold the processor's own NaN. It is replaced only where its bits can be seen.
    pub is_raw: Vec<bool>,
    /// For each node, the later nodes at which some lanes may be waiting while it runs.
    pub waiting: Vec<BTreeSet<usize>>,
}

impl Shapes {
    pub fn find(kernel: &KernelCode, graph: &Graph, values: &Values, layout: Layout) -> Shapes {
        let (nodes, count) = (&graph.nodes[..], values.slots.len());
        let mut shapes = Shapes {
            layout,
            has_local_memory: nodes.iter().any(|node| node.scope.frame_end > 0),
            shapes: vec![None; count],
            makes_address: vec![false; count],
            is_raw: vec![false; count],
            waiting: vec![BTreeSet::new(); nodes.len()],
        };
        for &value in graph.starts().flat_map(|start| &values.live[start]) {
            let special = kernel.special_in(values.slots[value]);
            shapes.shapes[value] =
                Some(special.map_or(Shape::UNIFORM, |special| layout.shape_of(special)));
        }
        while shapes.spread_marks(nodes) {}
        while (0..nodes.len()).fold(false, |changed, at| shapes.visit(nodes, at, values) | changed)
        {
        }
        shapes
    }

    pub fn of(&self, operand: Operand) -> Shape {
        match operand {
            Operand::Constant(_, value) => {
                Shape::Linear(Linear { zeros: value.trailing_zeros(), ..Linear::SAME })
            }
            Operand::Place(_) => Shape::UNIFORM,
            Operand::Value(value) => self.shapes[value].unwrap_or(Shape::UNIFORM),
        }
    }

    pub fn varies(&self, guard: Guard) -> bool {
        !self.of(guard.predicate).is_uniform()
    }

    /// Whether lanes that do not run this op may still need the value that it writes.
    pub fn keeps_other_lanes(&self, node: usize, op: &Op, value: usize, values: &Values) -> bool {
        op.guard.is_some_and(|guard| self.varies(guard))
            || self.waiting[node]
                .iter()
                .any(|&later| values.live[later].binary_search(&value).is_ok())
    }

    pub fn gives_raw_nan(&self, op: &Op) -> bool {
        match (&op.kind, &op.sources[..]) {
            (OpKind::Formula(at, _), &[Operand::Value(source)]) if is_move(at.step) => {
                self.is_raw[source]
            }
            (OpKind::Formula(_, formula), _) => formula.gives_raw_nan,
            _ => false,
        }
    }

    /// Raw NaNs spread forwards, and being part of an address backwards. Says if anything changed.
    fn spread_marks(&mut self, nodes: &[Node]) -> bool {
        let mut has_changed = false;
        for op in nodes.iter().flat_map(|node| &node.ops) {
            if self.gives_raw_nan(op) {
                has_changed |= !std::mem::replace(&mut self.is_raw[op.results[0]], true);
            }
        }
        for op in nodes.iter().flat_map(|node| &node.ops).rev() {
            let terms = match op.step() {
                Some(Step { kind: StepKind::Access(..), .. }) => &op.sources[..1],
                Some(step) if keeps_steps(step) && self.makes_address[op.results[0]] => {
                    &op.sources[..]
                }
                _ => &[],
            };
            for term in terms {
                if let Operand::Value(value) = *term {
                    has_changed |= !std::mem::replace(&mut self.makes_address[value], true);
                }
            }
        }
        has_changed
    }

    fn visit(&mut self, nodes: &[Node], at: usize, values: &Values) -> bool {
        let mut has_changed = false;
        for op in &nodes[at].ops {
            let computed = self.computed(op);
            for &value in &op.results {
                // A predicate is a set of lanes, which can only be the same for all or not.
                let is_set = values.slots[value].class == RegisterClass::Predicate;
                let varies = self.keeps_other_lanes(at, op, value, values)
                    || (is_set && !computed.is_uniform());
                let shape = if varies { Shape::Varying } else { computed };
                let joined = Some(self.shapes[value].map_or(shape, |known| known.join(shape)));
                has_changed |= std::mem::replace(&mut self.shapes[value], joined) != joined;
            }
        }
        let ways = match nodes[at].exit {
            Exit::Branch { guard, taken, next } if self.varies(guard) => vec![vec![taken, next]],
            Exit::Finish | Exit::Return => vec![Vec::new()],
            Exit::Barrier { .. } => Vec::new(),
            exit => exit.targets().into_iter().map(|target| vec![target]).collect(),
        };
        for targets in ways {
            let going: Vec<usize> =
                targets.iter().copied().filter(|&next| !nodes[next].is_dead_end()).collect();
            let pool: BTreeSet<usize> = self.waiting[at].iter().chain(&going).copied().collect();
            // The earliest node with lanes runs next, and unless lanes ended there are some at a target.
            let latest = going.iter().max().filter(|_| going.len() == targets.len());
            for &next in pool.range(..=latest.copied().unwrap_or(usize::MAX)) {
                for &later in pool.range(next + 1..) {
                    has_changed |= self.waiting[next].insert(later);
                }
            }
        }
        has_changed
    }

    pub fn may_be_local(&self, op: &Op) -> bool {
        let Some(Step { kind: StepKind::Access(access, addressing), .. }) = op.step() else {
            return false;
        };
        addressing.window == LOCAL_WINDOW
            || (addressing.window == 0 && access.space.is_none() && self.has_local_memory)
    }

    /// The shape of an address, as far as it helps. Each lane has local memory of its own.
    pub fn of_address(&self, op: &Op) -> Shape {
        if self.may_be_local(op) { Shape::Varying } else { self.of(op.sources[0]) }
    }

    /// The shape in which an op works out its results.
    pub fn computed(&self, op: &Op) -> Shape {
        let of_sources =
            || op.sources.iter().map(|&source| self.of(source)).fold(Shape::UNIFORM, Shape::join);
        let Some(step) = op.step() else { return of_sources() };
        match step.kind {
            _ if matches!(op.kind, OpKind::Formula(..)) => {
                self.linear(op, step).map_or_else(of_sources, Shape::Linear)
            }
            StepKind::Compute(_) => of_sources(),
            StepKind::Access(access, _) if access.op == AccessOp::Load => {
                Shape::UNIFORM.join(self.of_address(op))
            }
            StepKind::LoadParameter { .. }
            | StepKind::ReadBarrier(_)
            | StepKind::Query(Query::ActiveMask | Query::Clock) => Shape::UNIFORM,
            StepKind::Receive(Collective::Vote(_)) if self.of(op.sources[1]).is_uniform() => {
                Shape::UNIFORM
            }
            _ => Shape::Varying,
        }
    }

    /// The result of an integer operation, if applying it to the bases alone is enough.
    fn linear(&self, op: &Op, step: &Step) -> Option<Linear> {
        let linear = |&source: &Operand| match self.of(source) {
            Shape::Linear(linear) => Some(linear),
            Shape::Varying => None,
        };
        let terms: Vec<Linear> = op.sources.iter().map(linear).collect::<Option<_>>()?;
        let (&a, per_row) = (terms.first()?, terms.iter().any(|term| term.per_row));
        let constant = |at: usize, kind: Type| match op.sources[at] {
            Operand::Constant(_, value) => Some(kind.extend(value) as i64),
            _ => None,
        };
        let product = |kind: Type| {
            let stride = match (a.stride, terms[1].stride) {
                (0, 0) => 0,
                (0, stride) => stride.checked_mul(constant(0, kind)?)?,
                (stride, _) => stride.checked_mul(constant(1, kind)?)?,
            };
            Some((stride, a.zeros + terms[1].zeros))
        };
        // These bits come from the lane's place alone, if the base leaves them free.
        let span = (a.stride as u64)
            .checked_mul(self.layout.row as u64)
            .filter(|span| span.is_power_of_two());
        let own_bits =
            span.filter(|span| a.zeros >= span.ilog2()).map(|span| span as i64 - a.stride);
        let (stride, zeros) = match step.kind {
            StepKind::ShiftAddress(_) | StepKind::FrameAddress(_) => (a.stride, 0),
            StepKind::Compute(computation) => match computation {
                Computation::Move(_) => (a.stride, a.zeros),
                _ if computation.source_types()[0].bits() < 32 => return None,
                // A hash wraps all the time, but an index that does is a reason to give up.
                _ if widened(step).is_some() && !self.makes_address[op.results[0]] => return None,
                Computation::Convert(conversion)
                    if keeps_steps(step) && conversion.to.kind.bits() >= 32 =>
                {
                    (a.stride, a.zeros)
                }
                Computation::Integer(IntegerOp::Add { .. }, _) => {
                    (a.stride + terms[1].stride, a.zeros.min(terms[1].zeros))
                }
                Computation::Integer(IntegerOp::Subtract { .. }, _) => {
                    (a.stride - terms[1].stride, a.zeros.min(terms[1].zeros))
                }
                Computation::Integer(IntegerOp::Negate, _) | Computation::Bits(BitOp::Not, _) => {
                    (-a.stride, 0)
                }
                Computation::Integer(IntegerOp::Multiply(_), kind) if keeps_steps(step) => {
                    product(kind)?
                }
                Computation::Integer(IntegerOp::MultiplyAdd { .. }, kind) if keeps_steps(step) => {
                    product(kind).map(|(stride, zeros)| {
                        (stride.saturating_add(terms[2].stride), zeros.min(terms[2].zeros))
                    })?
                }
                Computation::Bits(
                    op @ (BitOp::ShiftLeft | BitOp::ShiftRight | BitOp::Logic(_)),
                    _,
                ) => {
                    let b = constant(1, Type::U64)?;
                    match op {
                        BitOp::ShiftLeft if (0..32).contains(&b) => {
                            (a.stride << b, a.zeros + b as u32)
                        }
                        BitOp::ShiftRight if (0..32).contains(&b) && own_bits? >> b == 0 => (0, 0),
                        BitOp::Logic(Logic::And) if own_bits? & b == 0 => (0, a.zeros),
                        BitOp::Logic(Logic::And) if own_bits? & !b == 0 => (a.stride, a.zeros),
                        BitOp::Logic(Logic::Or | Logic::Xor) if own_bits? & b == 0 => {
                            (a.stride, a.zeros.min(b.trailing_zeros()))
                        }
                        _ => return None,
                    }
                }
                _ => return None,
            },
            _ => return None,
        };
        (stride.unsigned_abs() < 1 << 24).then_some(Linear {
            stride,
            per_row,
            zeros: zeros.min(32),
        })
    }
}

pub(super) fn is_move(step: &Step) -> bool {
    matches!(step.kind, StepKind::Compute(Computation::Move(_)))
}

/// Whether equal steps in its sources give equal steps in its result.
fn keeps_steps(step: &Step) -> bool {
    use IntegerOp::*;
    match step.kind {
        StepKind::Compute(Computation::Integer(
            Multiply(product) | MultiplyAdd { product, .. },
            _,
        )) => {
            matches!(product, Product::LOW | Product::WIDE)
        }
        StepKind::Compute(Computation::Convert(conversion)) => {
            conversion.from.is_integer()
                && conversion.to.kind.is_integer()
                && !conversion.to.saturates
                && step.results[0].class == conversion.to.kind.class()
        }
        StepKind::Compute(Computation::Integer(Add { .. } | Subtract { .. } | Negate, _))
        | StepKind::Compute(Computation::Move(_) | Computation::Bits(BitOp::ShiftLeft, _))
        | StepKind::ShiftAddress(_) => true,
        _ => false,
    }
}

/// The type of the 32-bit integers that a step widens to 64 bits, if it does.
pub(super) fn widened(step: &Step) -> Option<Type> {
    let StepKind::Compute(computation) = step.kind else { return None };
    let from = *computation.source_types().first()?;
    (from.is_integer() && from.bits() == 32 && step.results[0].class == RegisterClass::Wide)
        .then_some(from)
}
