//! Lets a lowering be written as an ordinary expression. Equal values share one node.

use std::cell::RefCell;
use std::ops;

use super::{Node, Primitive, Test};
use crate::cuda::ptx::{Logic, Type};

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    nodes: &'a RefCell<Vec<Node>>,
    pub index: usize,
    pub kind: Type,
}

/// A result, with the weight of all that computes it.
pub(super) type Weighed<'a> = (Value<'a>, u64);

impl<'a> Value<'a> {
    fn new(nodes: &'a RefCell<Vec<Node>>, node: Node) -> Self {
        let (mut known, kind) = (nodes.borrow_mut(), node.kind);
        let index = known.iter().position(|other| *other == node).unwrap_or_else(|| {
            known.push(node);
            known.len() - 1
        });
        Value { nodes, index, kind }
    }

    /// A source that the step lacks has no type, and must not be used.
    pub fn source(nodes: &'a RefCell<Vec<Node>>, at: usize, kind: Option<Type>) -> Self {
        let kind = kind.unwrap_or(Type::U32);
        let kind = if kind.is_integer() { kind.resized(kind.bits().max(32)) } else { kind };
        Value::new(nodes, Node { primitive: Primitive::Source(at), kind, operands: Vec::new() })
    }

    /// The value of the same type that has these bits.
    pub fn constant(self, bits: u64) -> Self {
        self.constant_of(self.kind, bits)
    }

    pub fn constant_of(self, kind: Type, bits: u64) -> Self {
        let word = kind.class().word();
        let primitive = Primitive::Constant(word.extend(bits));
        Value::new(self.nodes, Node { primitive, kind: word, operands: Vec::new() }).cast(kind)
    }

    /// A primitive of this value and the others, with a result of this type.
    pub fn apply(self, primitive: Primitive, kind: Type, others: &[Self]) -> Self {
        let operands = [self].iter().chain(others).map(|value| value.index).collect();
        Value::new(self.nodes, Node { primitive, kind, operands })
    }

    pub fn map(self, primitive: Primitive) -> Self {
        self.apply(primitive, self.kind, &[])
    }

    /// Both the other operand and the result have this value's type.
    pub fn with(self, primitive: Primitive, other: Self) -> Self {
        self.apply(primitive, self.kind, &[other.cast(self.kind)])
    }

    pub fn cast(self, kind: Type) -> Self {
        if kind == self.kind { self } else { self.apply(Primitive::Cast, kind, &[]) }
    }

    pub fn word(self) -> Self {
        self.cast(self.kind.class().word())
    }

    pub fn convert(self, kind: Type) -> Self {
        if kind == self.kind { self } else { self.apply(Primitive::Convert, kind, &[]) }
    }

    pub fn test(self, test: Test, other: Self) -> Self {
        self.apply(Primitive::Compare { test, negates: false }, Type::Predicate, &[other])
    }

    pub fn is_zero(self) -> Self {
        self.test(Test::Equal, self.constant(0))
    }

    pub fn select(self, chosen: Self, other: Self) -> Self {
        self.apply(Primitive::Select, chosen.kind.class().word(), &[chosen.word(), other.word()])
    }

    fn shift(self, primitive: Primitive, count: u32) -> Self {
        let shifted =
            || self.apply(primitive, self.kind, &[self.constant_of(Type::U32, count.into())]);
        if count == 0 { self } else { shifted() }
    }
}

/// Implements each operator for another value, and for a number.
macro_rules! operators {
    ($($name:ident $method:ident $primitive:expr),*; $($shift:ident $by:ident $way:expr),*) => {
        $(operators!($name $method, Self, |a: Self, b| a.with($primitive, b));
          operators!($name $method, u64, |a: Self, b| a.with($primitive, a.constant(b)));)*
        $(operators!($shift $by, Self, |a: Self, b| a.apply($way, a.kind, &[b]));
          operators!($shift $by, u32, |a: Self, b| a.shift($way, b));)*
    };
    ($name:ident $method:ident, $other:ty, $body:expr) => {
        impl ops::$name<$other> for Value<'_> {
            type Output = Self;
            fn $method(self, other: $other) -> Self {
                $body(self, other)
            }
        }
    };
}

operators!(
    Add add Primitive::Add, Sub sub Primitive::Subtract, Mul mul Primitive::Multiply,
    BitAnd bitand Primitive::Logic(Logic::And), BitOr bitor Primitive::Logic(Logic::Or),
    BitXor bitxor Primitive::Logic(Logic::Xor);
    Shl shl Primitive::ShiftLeft, Shr shr Primitive::ShiftRight
);

impl ops::Not for Value<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.map(Primitive::Not)
    }
}
