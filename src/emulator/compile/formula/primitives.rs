//! The C++ for each primitive.

use super::{Formula, type_name};
use crate::cuda::ptx::Type::{self, BFloat, Double, Half, Single};
use crate::cuda::ptx::{Logic, Rounding};
use crate::emulator::ir::primitive::{Lowered, Node, Primitive, Test};

pub(super) fn of(Lowered { sources, nodes, results, flushes, weight }: Lowered) -> Formula {
    let kind = nodes[results[0]].kind;
    let formula = Formula::new(&sources, kind, "").weighing(weight);
    let gives_raw_nan = matches!(kind, Single | Double);
    let formula = Formula { flushes, gives_raw_nan, ..formula };
    let mut writer = Writer { nodes: &nodes, texts: Vec::new(), formula };
    for node in &nodes {
        let text = writer.expression(node);
        writer.texts.push(format!("({text})"));
    }
    let results = results.iter().map(|&at| (nodes[at].kind, writer.texts[at].clone())).collect();
    let formula = Formula { results, ..writer.formula };
    if flushes && kind == Single { formula.unless("is_tiny(r)") } else { formula }
}

struct Writer<'a> {
    nodes: &'a [Node],
    /// The expression of each node so far. g++ finds what they have in common.
    texts: Vec<String>,
    formula: Formula,
}

impl Writer<'_> {
    fn operands(&self, node: &Node) -> [String; 4] {
        let text = |at| node.operands.get(at).map(|&operand: &usize| self.texts[operand].clone());
        std::array::from_fn(|at| text(at).unwrap_or_default())
    }

    fn expression(&mut self, node: &Node) -> String {
        use Primitive::*;
        let (kind, [a, b, c, d]) = (node.kind, self.operands(node));
        let first = node.operands.first().map_or(node, |&operand| &self.nodes[operand]);
        let (name, word, from) = (type_name(kind), type_name(kind.class().word()), first.kind);
        // Signed overflow is undefined in C++, so integers are combined as words.
        let plain = if kind.is_float() { name } else { word };
        let infix = |operator: &str| format!("({name})(({plain}){a} {operator} ({plain}){b})");
        let sign = |negates| if negates { "-" } else { "" };
        let whole = format!("(U64)(to<{0}>({a}) * to<{0}>({b}))", type_name(from.resized(64)));
        self.formula.works_wide |= kind.bits() == 64
            || (kind.is_integer() && matches!(node.primitive, HighProduct | Divide | Remainder));
        match node.primitive {
            // The emitter may give a source another sign, so its type is not repeated.
            Source(at) => ["a", "b", "c", "d"][at].to_owned(),
            Constant(bits) => {
                format!("{name}{{}} + {bits}u{}", if kind == Type::U64 { "ll" } else { "" })
            }
            Cast if matches!(kind, Single | Double) => format!("real({a})"),
            Cast => format!("({name}){a}"),
            Convert => self.conversion(&a, from, kind),
            Add => infix("+"),
            Subtract => infix("-"),
            Multiply => infix("*"),
            MultiplyAdd { negates_product, negates_addend } if kind.is_float() => {
                format!("fused({}{a}, {b}, {}{c})", sign(negates_product), sign(negates_addend))
            }
            MultiplyAdd { .. } => format!("({name})(({word}){a} * ({word}){b} + ({word}){c})"),
            WideProduct => whole,
            HighProduct if kind.bits() == 64 => format!("high_product({a}, {b})"),
            HighProduct => format!("({name})to<U32>({whole} >> 32)"),
            Divide if kind.is_float() => infix("/"),
            FastDivide => self.unless(format!("absolute({b}) > 0x1p126f"), infix("/")),
            Divide => format!("({name}){}", self.quotient(&a, &b, kind)),
            Remainder => {
                format!("({name})(({word}){a} - {} * ({word}){b})", self.quotient(&a, &b, kind))
            }
            Negate => format!("({name})-({plain}){a}"),
            Min if kind.is_float() => format!("least({a}, {b})"),
            Max if kind.is_float() => format!("most({a}, {b})"),
            Min => format!("{a} < {b} ? {a} : {b}"),
            Max => format!("{a} > {b} ? {a} : {b}"),
            Logic(self::Logic::And) => infix("&"),
            Logic(self::Logic::Or) => infix("|"),
            Logic(self::Logic::Xor) => infix("^"),
            Not => format!("~{a}"),
            TruthTable => format!("truth_table({a}, {b}, {c}, {d})"),
            ShiftLeft => format!("({name})({})", self.shifted(node, "<<", kind.class().word())),
            ShiftRight => self.shifted(node, ">>", kind),
            CountOnes => format!("count_ones({a})"),
            BitLength => format!("bit_length({a})"),
            Reverse => format!("reverse({a})"),
            ChosenByte => format!("chosen_byte({a}, {b}, {c})"),
            Root => format!("root({a})"),
            Absolute => format!("absolute({a})"),
            Saturate => format!("saturate({a})"),
            Whole(Rounding::Down) => format!("whole<1>({a})"),
            Whole(Rounding::Up) => format!("whole<2>({a})"),
            Whole(Rounding::Zero) => format!("whole<3>({a})"),
            Whole(_) => format!("whole<0>({a})"),
            SumForHalf => self.unless(
                format!("is_inexact_sum({a} + {b}, {a}, {b}) & ((bits({a} + {b}) & 0xfff) == 0)"),
                infix("+"),
            ),
            Compare { test, negates } => {
                format!("{}lanes_of({})", if negates { "~" } else { "" }, self.test(test, node))
            }
            Select => match first.primitive {
                // A comparison of the same width can stay in its vector.
                Compare { test, negates }
                    if self.nodes[first.operands[0]].kind.class() == kind.class() =>
                {
                    let (b, c) = if negates { (c, b) } else { (b, c) };
                    format!("({}) ? {b} : {c}", self.test(test, first))
                }
                _ => format!("blend({a}, {b}, {c})"),
            },
        }
    }

    fn unless(&mut self, hazard: String, value: String) -> String {
        self.formula.hazards.push(hazard);
        value
    }

    fn test(&self, test: Test, comparison: &Node) -> String {
        let [a, b, ..] = self.operands(comparison);
        match test {
            Test::Less => format!("{a} < {b}"),
            Test::AtMost => format!("{a} <= {b}"),
            Test::Equal => format!("{a} == {b}"),
            Test::Unequal => format!("({a} < {b}) | ({a} > {b})"),
            Test::Ordered => format!("({a} == {a}) & ({b} == {b})"),
        }
    }

    /// C++ leaves a count past the width undefined, so one that may be so large is tested.
    fn shifted(&self, node: &Node, operator: &str, kind: Type) -> String {
        let ([a, b, ..], name, last) = (self.operands(node), type_name(kind), kind.bits() - 1);
        let small = |at: usize| match self.nodes[at].primitive {
            Primitive::Constant(count) if count <= last.into() => Some(count),
            _ => None,
        };
        let (count, cast) = (&self.nodes[node.operands[1]], format!("to<{name}>({b})"));
        match (small(node.operands[1]), count.primitive) {
            (Some(count), _) => format!("({name}){a} {operator} {count}"),
            (_, Primitive::Logic(Logic::And)) if small(count.operands[1]).is_some() => {
                format!("({name}){a} {operator} {cast}")
            }
            _ if kind.is_signed() => format!("{a} >> to<{name}>({b} > {last} ? {last}u : {b})"),
            _ => format!("{cast} > {last} ? 0 : ({name}){a} {operator} ({cast} & {last})"),
        }
    }

    /// Processors have no vector division of integers. That of doubles is exact up to 2^52.
    fn quotient(&mut self, a: &str, b: &str, kind: Type) -> String {
        let (hazard, name) = match kind {
            Type::Signed(64) => {
                let [a, b] = [a, b].map(|value| format!("((U64){value} + (1ull << 52))"));
                (format!("(({a} | {b}) >> 53 != 0) | ({b} == 1ull << 52)"), "I64")
            }
            Type::U64 => (format!("(({a} | {b}) >> 52 != 0) | ({b} == 0)"), "I64"),
            _ => (format!("(U32){b} + 1 < 2"), type_name(kind)),
        };
        let divisor = format!("({hazard}) ? {name}{{}} + 1 : ({name}){b}");
        let word = type_name(kind.class().word());
        self.unless(
            hazard,
            format!("({word})to<{name}>(to<F64>(({name}){a}) / to<F64>({divisor}))"),
        )
    }

    fn conversion(&mut self, a: &str, from: Type, to: Type) -> String {
        let name = type_name(to);
        match (from, to) {
            (Half, _) => format!("half_value({a})"),
            (BFloat, _) => format!("bfloat_value({a})"),
            (_, Half) => format!("half_bits({a})"),
            (_, BFloat) => format!("bfloat_bits({a})"),
            (Single | Double, _) if to.is_integer() => {
                let bound = 2_f64.powi(to.bits() as i32 - i32::from(to.is_signed())) * 0.99;
                let (lowest, value) = match to.is_signed() {
                    true => (-bound, a.to_owned()),
                    false => (-3e38, format!("{a} < 0 ? 0 : {a}")),
                };
                let hazard = format!("!(({a} > {lowest:e}f) & ({a} < {bound:e}f))");
                self.unless(hazard, format!("to<{name}>({value})"))
            }
            // A NaN keeps some of its bits here.
            (Double, Single) => {
                self.formula.gives_raw_nan = false;
                self.unless(format!("{a} != {a}"), format!("to<F32>({a})"))
            }
            _ => format!("to<{name}>({a})"),
        }
    }
}
