//! What a step computes for one lane, as C++.
//!
//! A formula covers the ordinary values. Its hazard is a condition that is true of the rest, such
//! as a division by zero, and those are left to the interpreter.

use crate::cuda::ptx::Type::{self, Double, Predicate, Signed, Single, Unsigned};
use crate::cuda::ptx::{
    Approximation, BitCount, BitOp, Computation, Condition, Conversion, FloatMode, FloatOp,
    IntegerOp, Logic, Product, RegisterClass, Relation, Rounding,
};
use crate::emulator::ir::{Step, StepKind};

/// The sources are `a`, `b` and `c`, each in its own type. A predicate is all ones or all zeros.
pub(super) struct Formula {
    pub sources: Vec<Type>,
    /// The type and the value of each result. A float result is also known to the hazard, as `r`.
    pub results: Vec<(Type, String)>,
    pub hazards: Vec<String>,
    /// Subnormal `float` sources count as zero.
    pub flushes: bool,
}

impl Formula {
    fn new(sources: &[Type], result: Type, value: impl Into<String>) -> Formula {
        let results = vec![(result, value.into())];
        Formula { sources: sources.to_vec(), results, hazards: Vec::new(), flushes: false }
    }

    fn unless(mut self, hazard: impl Into<String>) -> Formula {
        self.hazards.push(hazard.into());
        self
    }
}

pub(super) fn type_name(kind: Type) -> String {
    match kind {
        Single => "float".to_owned(),
        Double => "double".to_owned(),
        Signed(bits) => format!("i{bits}"),
        Unsigned(bits) => format!("u{bits}"),
        _ => "u32".to_owned(),
    }
}

/// The type that holds the bits of a register.
pub(super) fn word(class: RegisterClass) -> Type {
    match class {
        RegisterClass::Predicate => Predicate,
        RegisterClass::Narrow => Type::U32,
        RegisterClass::Wide => Type::U64,
    }
}

/// Returns `None` for a step that only the interpreter runs.
pub(super) fn of(step: &Step) -> Option<Formula> {
    let formula = match step.kind {
        StepKind::Compute(computation) => of_computation(computation)?,
        StepKind::ShiftAddress(shift) | StepKind::FrameAddress(shift) => {
            let (source, result) = (word(step.sources[0].class), word(step.results[0].class));
            let is_address = source != Predicate && result != Predicate;
            is_address.then(|| Formula::new(&[source], result, format!("a + {shift}ull")))?
        }
        StepKind::NegateOperand => Formula::new(&[Predicate], Predicate, "~a"),
        StepKind::LoadParameter { kind, offset } => {
            let (width, name) = (kind.bits() as usize / 8, type_name(kind.resized(kind.bits())));
            let element = |index| {
                let place = offset + index * width;
                (word(kind.class()), format!("read<{name}>(parameters + {place})"))
            };
            let results = (0..step.results.len()).map(element).collect();
            Formula { results, ..Formula::new(&[], kind, "") }
        }
        _ => return None,
    };
    // PTX allows a register that is wider than the type. Only a narrowing conversion is common.
    let converts = matches!(step.kind, StepKind::Compute(Computation::Convert(_)));
    let is_stored_alike = |(kind, class): (Type, RegisterClass)| {
        kind.class() == class || (converts && kind.is_integer() && class == RegisterClass::Wide)
    };
    let types = formula.sources.iter().chain(formula.results.iter().map(|(kind, _)| kind));
    let classes = step.sources.iter().chain(&step.results).map(|slot| slot.class);
    let is_native = |kind: &Type| !kind.is_float() || matches!(kind, Single | Double);
    let fits = (step.sources.len(), step.results.len())
        == (formula.sources.len(), formula.results.len())
        && types.clone().all(is_native)
        && types.copied().zip(classes).all(is_stored_alike);
    fits.then_some(formula)
}

fn of_computation(computation: Computation) -> Option<Formula> {
    let sources = &computation.source_types();
    match computation {
        Computation::Integer(op, kind) if kind.is_integer() => of_integer(op, kind, sources),
        Computation::Bits(op, kind) if !kind.is_float() => of_bits(op, kind, sources),
        Computation::Float(op, mode) => of_float(op, mode, sources),
        Computation::Convert(conversion) => of_conversion(conversion),
        Computation::SetPredicate(condition) => Some(of_comparison(condition, sources)),
        Computation::Select(kind) => {
            let kind = word(kind.class());
            Some(Formula::new(&[kind, kind, Predicate], kind, "pick(c, a, b)"))
        }
        Computation::Move(kind) => {
            Some(Formula::new(&[word(kind.class())], word(kind.class()), "a"))
        }
        Computation::Pack(whole, 2) if whole.bits() == 64 => {
            Some(Formula::new(sources, Type::U64, "(u64)b << 32 | a"))
        }
        Computation::Unpack(whole, 2) if whole.bits() == 64 => {
            let results = vec![(Type::U32, "a".to_owned()), (Type::U32, "a >> 32".to_owned())];
            Some(Formula { results, ..Formula::new(&[Type::U64], whole, "") })
        }
        _ => None,
    }
}

fn of_integer(op: IntegerOp, kind: Type, sources: &[Type]) -> Option<Formula> {
    use IntegerOp::*;
    let gives = |value: String| Formula::new(sources, kind, value);
    // Signed overflow is undefined in C++, so sums and products are unsigned.
    let unsigned = type_name(word(kind.class()));
    let wide = type_name(kind.resized(64));
    let product = |part: Product| match part {
        Product::LOW => Some(format!("({unsigned})a * ({unsigned})b")),
        _ if kind.bits() == 64 => None,
        Product::WIDE => Some(format!("(u64)(({wide})a * b)")),
        Product::HIGH => Some(format!("((u64)(({wide})a * b) >> {})", kind.bits())),
        _ => None,
    };
    Some(match op {
        Add { saturates: false } => gives(format!("({unsigned})a + b")),
        Subtract { saturates: false } => gives(format!("({unsigned})a - b")),
        Negate => gives(format!("-({unsigned})a")),
        Absolute => gives(format!("pick(truth(a < 0), -({unsigned})a, ({unsigned})a)")),
        Min => gives("least(a, b)".to_owned()),
        Max => gives("most(a, b)".to_owned()),
        Multiply(part) => Formula::new(sources, part.result_type(kind), product(part)?),
        MultiplyAdd { product: part, saturates: false } => {
            Formula::new(sources, part.result_type(kind), format!("{} + c", product(part)?))
        }
        // Processors have no vector division of integers. That of doubles is exact enough.
        Divide | Remainder if kind.bits() <= 32 => {
            let (name, odd) = (type_name(kind.resized(32)), "(u32)b + 1 < 2");
            let divisor = format!("({name})pick(truth({odd}), 1u, (u32)b)");
            let quotient = format!("(u32)({name})((double)a / {divisor})");
            gives(if op == Divide { quotient } else { format!("a - {quotient} * b") }).unless(odd)
        }
        _ => return None,
    })
}

fn operator(logic: Logic) -> &'static str {
    match logic {
        Logic::And => "&",
        Logic::Or => "|",
        Logic::Xor => "^",
    }
}

fn of_bits(op: BitOp, kind: Type, sources: &[Type]) -> Option<Formula> {
    let unsigned = type_name(word(kind.class()));
    let last = kind.bits().max(32) - 1;
    let shifted = |operator: &str| {
        let value = format!("({unsigned})a {operator} (({unsigned})b & {last})");
        format!("pick(truth(b <= {last}), {value}, ({unsigned})0)")
    };
    let value = match op {
        BitOp::Logic(logic) => format!("a {} b", operator(logic)),
        BitOp::Not => "~a".to_owned(),
        _ if kind == Predicate => return None,
        BitOp::ShiftLeft => shifted("<<"),
        BitOp::ShiftRight if kind.is_signed() => format!("a >> ({unsigned})least(b, {last}u)"),
        BitOp::ShiftRight => shifted(">>"),
        BitOp::FunnelShift { is_left: true, count: BitCount::Wrap } => {
            "b << (c & 31) | a >> 1 >> (~c & 31)".to_owned()
        }
        BitOp::FunnelShift { is_left: false, count: BitCount::Wrap } => {
            "a >> (c & 31) | b << 1 << (~c & 31)".to_owned()
        }
        _ => return None,
    };
    Some(Formula::new(sources, kind, value))
}

/// Calls the compiler's own version of a function from `<cmath>`.
fn builtin(name: &str, kind: Type, arguments: &str) -> String {
    format!("__builtin_{name}{}({arguments})", if kind == Single { "f" } else { "" })
}

fn of_float(op: FloatOp, mode: FloatMode, sources: &[Type]) -> Option<Formula> {
    let kind = mode.kind;
    let gives = |value: &str| Formula::new(sources, kind, value);
    let formula = match op {
        FloatOp::Add => gives("a + b"),
        FloatOp::Subtract => gives("a - b"),
        FloatOp::Multiply => gives("a * b"),
        FloatOp::MultiplyAdd { negates_product: false, negates_addend: false }
            if kind == Single && mode.rounding == Rounding::Down =>
        {
            let formula = gives("fma_down(a, b, c)").unless("fma_down_is_unsure(a, b, c)");
            return finished(formula, FloatMode { rounding: Rounding::Nearest, ..mode });
        }
        FloatOp::Exp2 => gives("wide_exp2(a)").unless("exp2_is_unsure(a)"),
        FloatOp::MultiplyAdd { negates_product, negates_addend } => {
            let [product, addend] =
                [negates_product, negates_addend].map(|negates| if negates { "-" } else { "" });
            gives(&builtin("fma", kind, &format!("{product}a, b, {addend}c")))
        }
        FloatOp::Divide if mode.approximation == Some(Approximation::Fast) => {
            gives("a / b").unless("__builtin_fabsf(b) > 0x1p126f")
        }
        FloatOp::Divide => gives("a / b"),
        FloatOp::Reciprocal => gives("1 / a"),
        FloatOp::SquareRoot => gives(&builtin("sqrt", kind, "a")),
        FloatOp::ReciprocalSquareRoot => gives("1 / __builtin_sqrt(a)"),
        FloatOp::Negate => gives("-a"),
        FloatOp::Absolute => gives(&builtin("fabs", kind, "a")),
        FloatOp::Min { .. } | FloatOp::Max { .. } => {
            let (wins, tie) =
                if matches!(op, FloatOp::Min { .. }) { ('<', '|') } else { ('>', '&') };
            // Only zeros are equal and yet differ, and -0 is the lesser.
            let other = format!("pick(truth(a == b), bits(a) {tie} bits(b), bits(b))");
            gives(&format!("real(pick(truth(a {wins} b), bits(a), {other}))"))
                .unless("(a != a) | (b != b)")
        }
        _ => return None,
    };
    finished(formula, mode)
}

/// Applies the modifiers of a float result.
fn finished(mut formula: Formula, mode: FloatMode) -> Option<Formula> {
    if mode.rounding != Rounding::Nearest || mode.rectifies {
        return None;
    }
    if mode.kind == Double {
        // Which NaN comes out depends on the order in which the compiler puts the operands.
        let is_plain = !mode.flushes && mode.rounds_to_nearest();
        return is_plain.then(|| formula.unless("r != r"));
    }
    if mode.saturates {
        formula.results[0].1 = format!("saturate({})", formula.results[0].1);
    }
    formula.flushes = mode.flushes;
    Some(if mode.flushes { formula.unless("is_tiny(r)") } else { formula })
}

fn of_conversion(Conversion { from, to: mode, to_whole }: Conversion) -> Option<Formula> {
    let to = mode.kind;
    let value = match to_whole {
        None => "a".to_owned(),
        Some(Rounding::Zero) => builtin("trunc", from, "a"),
        Some(Rounding::Down) => builtin("floor", from, "a"),
        Some(Rounding::Up) => builtin("ceil", from, "a"),
        Some(Rounding::Nearest) => builtin("nearbyint", from, "a"),
        Some(Rounding::NearestAway) => return None,
    };
    let gives = |value: &str| Formula::new(&[from], to, value);
    match (from.is_float(), to.is_float()) {
        (false, false) => (!mode.saturates).then(|| gives("a")),
        (false, true) if from.bits() <= 32 && to_whole.is_none() => finished(gives("a"), mode),
        (true, true) => finished(gives(&value).unless("a != a"), mode),
        (true, false) if to.bits() == 32 => {
            let lowest = if to.is_signed() { "-2e9f" } else { "0" };
            let fits = format!("(a >= {lowest}) & (a <= 2e9f)");
            let kept = format!("real(pick(truth({fits}), bits({value}), bits(a) & 0))");
            let formula = gives(&format!("(i32){kept}")).unless(format!("!({fits})"));
            Some(Formula { flushes: mode.flushes, ..formula })
        }
        _ => None,
    }
}

fn of_comparison(condition: Condition, sources: &[Type]) -> Formula {
    let Relation { less, equal, greater, unordered } = condition.relation;
    let negates = if condition.kind.is_float() { unordered } else { less && greater };
    let test = match [less, equal, greater].map(|holds| holds != negates) {
        [false, false, false] => "false",
        [true, false, false] => "a < b",
        [true, true, false] => "a <= b",
        [false, true, false] => "a == b",
        [false, true, true] => "a >= b",
        [false, false, true] => "a > b",
        [true, false, true] => "(a < b) | (a > b)",
        [true, true, true] => "(a == a) & (b == b)",
    };
    let other = condition.combines.map_or(String::new(), |logic| format!(" {} c", operator(logic)));
    let value = format!("{}truth({test}){other}", if negates { "~" } else { "" });
    Formula { flushes: condition.flushes, ..Formula::new(sources, Predicate, value) }
}
