//! What a step computes, as C++ that serves a single value and a vector of lanes alike.
//!
//! Most formulas come from the step's primitives. `floats` has those that only machine code uses.
//! A formula covers the ordinary values. A hazard is a condition that is true of the rest, such as
//! a division by zero, and those are left to the interpreter, as is any step without a formula.

mod floats;
mod primitives;

use crate::cuda::ptx::Type::{self, Double, Predicate, Single};
use crate::cuda::ptx::{Computation, RegisterClass};
use crate::emulator::ir::{Step, StepKind, primitive};

/// The sources are `a`, `b`, `c` and `d`, in the types that `lanes.h` names. An integer of under 32
/// bits has been extended, and a predicate has one bit for each lane.
pub(super) struct Formula {
    pub sources: Vec<Type>,
    /// The type and the value of each result. The hazards know the first as `r`.
    pub results: Vec<(Type, String)>,
    pub hazards: Vec<String>,
    /// A double that the results and the hazards know as `w`.
    pub working: Option<String>,
    /// A value on the way to its results has 64 bits.
    works_wide: bool,
    /// Subnormal `float` sources count as zero.
    pub flushes: bool,
    /// Its result may be the processor's own NaN, and not the one that a GPU would give.
    pub gives_raw_nan: bool,
    /// Roughly how many additions it takes as long as.
    pub weight: u64,
}

impl Formula {
    fn new(sources: &[Type], result: Type, value: impl Into<String>) -> Formula {
        Formula {
            sources: sources.to_vec(),
            results: vec![(result, value.into())],
            hazards: Vec::new(),
            working: None,
            works_wide: false,
            flushes: false,
            gives_raw_nan: false,
            weight: 1,
        }
    }

    fn unless(mut self, hazard: impl Into<String>) -> Formula {
        self.hazards.push(hazard.into());
        self
    }

    fn with(self, working: impl Into<String>) -> Formula {
        Formula { working: Some(working.into()), works_wide: true, ..self }
    }

    fn weighing(self, weight: u64) -> Formula {
        Formula { weight, ..self }
    }

    fn types(&self) -> impl Iterator<Item = Type> {
        self.sources.iter().copied().chain(self.results.iter().map(|(kind, _)| *kind))
    }

    /// Whether it has a 64-bit value, so that a register holds half as many lanes.
    pub fn is_wide(&self) -> bool {
        self.works_wide || self.types().any(|kind| kind.bits() == 64)
    }

    pub fn is_on_predicates(&self) -> bool {
        self.types().all(|kind| kind == Predicate)
    }
}

/// A half-precision value stays as its bits.
pub(super) fn type_name(kind: Type) -> &'static str {
    match (kind, kind.is_signed(), kind.bits()) {
        (Predicate, ..) => "u32",
        (Single, ..) => "F32",
        (Double, ..) => "F64",
        (_, true, 64) => "I64",
        (_, false, 64) => "U64",
        (_, true, _) => "I32",
        (_, false, _) => "U32",
    }
}

pub(super) fn of(step: &Step) -> Option<Formula> {
    let formula = match (primitive::lower(step), &step.kind) {
        (Some(lowered), _) => primitives::of(lowered),
        (_, &StepKind::Compute(computation @ Computation::Float(op, mode))) => {
            floats::of(op, mode, &computation.source_types())?
        }
        _ => return None,
    };
    // PTX allows a register that is wider than the type, but only conversions often have one. A
    // result that is discarded has one too.
    let converts = matches!(
        step.kind,
        StepKind::Compute(Computation::Convert(_) | Computation::Unpack(..))
            | StepKind::FrameAddress(_)
    );
    let is_stored_alike = |(kind, class): (Type, RegisterClass)| {
        kind.class() == class || (converts && kind.is_integer() && class == RegisterClass::Wide)
    };
    let classes = step.sources.iter().chain(&step.results).map(|slot| slot.class);
    let fits = (step.sources.len(), step.results.len())
        == (formula.sources.len(), formula.results.len())
        && formula.types().zip(classes).all(is_stored_alike);
    fits.then_some(formula)
}
