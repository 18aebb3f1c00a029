//! Lowers a computation to a few typed primitives, which both back ends run.
//!
//! The interpreter has a row closure for each primitive, and the emitter a line of C++. A step that
//! is not lowered keeps its general form, which is also the reference for those that are.

mod conditions;
mod floats;
mod integers;
mod value;

use std::cell::RefCell;

use self::value::{Value, Weighed};
use super::{Step, StepKind};
use crate::cuda::ptx::Type::{self, Predicate};
use crate::cuda::ptx::{BitOp, Computation, FloatOp, IntegerOp, Logic, Product, Rounding};

/// Each is defined for all values of its operands. Integer arithmetic wraps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Primitive {
    /// One of the step's sources. An integer of under 32 bits is extended to 32.
    Source(usize),
    Constant(u64),
    /// The same bits as another type.
    Cast,
    /// The nearest float, or the low bits of an integer. A float is cut to a whole number, and
    /// clamped, on its way to an integer.
    Convert,
    Add,
    Subtract,
    Multiply,
    /// Only floats are negated.
    MultiplyAdd {
        negates_product: bool,
        negates_addend: bool,
    },
    WideProduct,
    HighProduct,
    Divide,
    /// It treats a huge divisor as infinite.
    FastDivide,
    Remainder,
    Negate,
    Min,
    Max,
    Logic(Logic),
    Not,
    TruthTable,
    /// A count past the width shifts every bit out.
    ShiftLeft,
    ShiftRight,
    CountOnes,
    /// How many bits remain without the leading zeros.
    BitLength,
    Reverse,
    /// The byte of two words that the low four bits of a `prmt` selector name.
    ChosenByte,
    Root,
    Absolute,
    Saturate,
    Whole(Rounding),
    /// A sum of floats that is still right when it is rounded again, to a half.
    SumForHalf,
    Compare {
        test: Test,
        negates: bool,
    },
    /// The first operand chooses between the others.
    Select,
}

/// None of these holds for a NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Test {
    Less,
    AtMost,
    Equal,
    Unequal,
    Ordered,
}

#[derive(Debug, PartialEq)]
pub struct Node {
    pub primitive: Primitive,
    pub kind: Type,
    /// The indexes of earlier nodes.
    pub operands: Vec<usize>,
}

pub struct Lowered {
    /// The type as which each of the step's sources is read.
    pub sources: Vec<Type>,
    pub nodes: Vec<Node>,
    /// The node of each of the step's results.
    pub results: Vec<usize>,
    /// Subnormal `float` sources and results count as zero.
    pub flushes: bool,
    /// Roughly how many additions it takes as long as, in machine code.
    pub weight: u64,
}

pub fn lower(step: &Step) -> Option<Lowered> {
    let sources = match step.kind {
        StepKind::Compute(computation) => source_types(computation),
        StepKind::ShiftAddress(_) | StepKind::FrameAddress(_) => {
            vec![Some(step.results[0].class.word()).filter(|kind| kind.is_integer())?]
        }
        StepKind::NegateOperand => vec![Predicate],
        _ => return None,
    };
    let nodes = RefCell::default();
    let values = std::array::from_fn(|at| Value::source(&nodes, at, sources.get(at).copied()));
    let (results, weight) = match step.kind {
        StepKind::Compute(computation) => of_computation(computation, values)?,
        StepKind::ShiftAddress(shift) | StepKind::FrameAddress(shift) => {
            (vec![values[0] + shift], 1)
        }
        _ => (vec![!values[0]], 1),
    };
    let flushes = match step.kind {
        StepKind::Compute(computation) => flushes(computation),
        _ => false,
    };
    let results = results.iter().take(step.results.len()).map(|value| value.index).collect();
    Some(Lowered { sources, results, flushes, weight, nodes: nodes.take() })
}

/// A source is read as a plain word where neither its sign nor any bits above its own matter.
fn source_types(computation: Computation) -> Vec<Type> {
    use IntegerOp::{Add, Multiply, MultiplyAdd, Negate, Subtract};
    let mut types = computation.source_types();
    let words = match computation {
        Computation::Integer(Add { .. } | Subtract { .. } | Negate | Multiply(Product::LOW), _)
        | Computation::Integer(MultiplyAdd { product: Product::LOW, .. }, _)
        | Computation::Bits(BitOp::Logic(_) | BitOp::Not | BitOp::ShiftLeft, _)
        | Computation::Float(FloatOp::CopySign, _)
        | Computation::Move(_)
        | Computation::Unpack(..) => types.len(),
        Computation::Select(_) | Computation::SelectBySign { .. } => 2,
        Computation::Integer(IntegerOp::Extended { .. }, _) => {
            return [types, vec![Predicate]].concat();
        }
        Computation::Pack(whole, 2) => return vec![Type::Unsigned(whole.bits() / 2); 2],
        _ => 0,
    };
    types[..words].iter_mut().for_each(|kind| *kind = kind.class().word());
    types
}

fn flushes(computation: Computation) -> bool {
    match computation {
        Computation::Float(_, mode) => mode.flushes,
        Computation::Convert(conversion) => conversion.to.flushes,
        Computation::SetPredicate(condition) | Computation::Set(condition, _) => condition.flushes,
        Computation::SelectBySign { flushes, .. } => flushes,
        _ => false,
    }
}

fn of_computation(computation: Computation, sources: [Value; 4]) -> Option<(Vec<Value>, u64)> {
    let [a, b, c, _] = sources;
    let (result, weight): Weighed = match computation {
        Computation::Integer(IntegerOp::Extended { sum, reads_carry, writes_carry }, kind) => {
            return integers::extended_sum(sum, kind, (reads_carry, writes_carry), sources);
        }
        Computation::SetPredicate(condition) => return conditions::answers(condition, sources),
        Computation::Unpack(whole, 2) if whole.bits() >= 32 => {
            let parts = [0, whole.bits() / 2].map(|shift| (a >> shift).convert(Type::U32));
            return Some((parts.into(), 1));
        }
        Computation::Pack(whole, 2) if whole.bits() >= 32 => {
            let kind = whole.class().word();
            (b.convert(kind) << (whole.bits() / 2) | a.convert(kind), 1)
        }
        Computation::Integer(op, kind) => integers::of(op, kind, sources)?,
        Computation::Bits(op, kind) => integers::of_bits(op, kind, sources)?,
        Computation::Float(op, mode) => floats::of(op, mode, sources)?,
        Computation::Convert(conversion) => floats::of_conversion(conversion, a, b)?,
        Computation::Set(condition, kind) => conditions::as_number(condition, kind, sources)?,
        Computation::Select(kind) if kind != Predicate => (c.select(a, b), 1),
        Computation::SelectBySign { kind, sign: Type::Signed(32) | Type::Single, .. }
            if kind != Predicate =>
        {
            (c.constant(0).test(Test::AtMost, c).select(a, b), 2)
        }
        Computation::Classify(class, kind) => conditions::classify(class, kind, a)?,
        Computation::Move(_) => (a, 0),
        _ => return None,
    };
    Some((vec![result], weight))
}
