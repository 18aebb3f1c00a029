//! Applies a formula to each piece of a warp.

use super::Emitter;
use super::held::{Held, Piece};
use crate::cuda::ptx::RegisterClass::{self, Narrow, Predicate, Wide};
use crate::cuda::ptx::Type::{self, Double, Single};
use crate::emulator::compile::formula::{Formula, type_name};
use crate::emulator::compile::graph::{Op, StepAt};
use crate::emulator::compile::shapes::{Shape, is_move, widened};

/// Extends the low bits of a word, as an integer of this type, to those of a register.
pub(super) fn extended(word: &str, kind: Type, class: RegisterClass) -> String {
    let unused = 32_u32.saturating_sub(kind.bits());
    let name = type_name(kind.resized(kind.bits()));
    let value = format!("({name})(({})({word}) << {unused}) >> {unused}", name.replace('I', "U"));
    match (class, kind.class()) {
        (Wide, Narrow) => format!("to<U64>({value})"),
        (Wide, _) => format!("(U64)({word})"),
        _ if unused == 0 => format!("(U32)({word})"),
        _ => format!("(U32)({value})"),
    }
}

fn as_source(word: String, held: &Held, kind: Type, flushes: bool) -> String {
    let word = if held.class == Wide && kind.class() == Narrow {
        format!("to<U32>({word})")
    } else {
        word
    };
    match kind {
        Single if flushes => format!("flush(real({word}))"),
        Single | Double => format!("real({word})"),
        Type::Predicate => word,
        _ => format!("({}){}", type_name(kind), extended(&word, kind, kind.class())),
    }
}

impl Emitter<'_> {
    pub(super) fn compute(&mut self, op: &Op, at: StepAt, formula: &Formula, results: &[Held]) {
        let shape = if formula.is_on_predicates() { Shape::UNIFORM } else { results[0].shape };
        let mut sources = Vec::new();
        for (&source, &kind) in op.sources.iter().zip(&formula.sources) {
            let sees_bits = !matches!(kind, Single | Double) && !is_move(at.step);
            let held = if sees_bits { self.settled(source) } else { self.held(source) };
            let kind = match (widened(at.step), held.shape.stride(), shape) {
                (Some(_), Some(stride), Shape::Linear(_))
                    if stride != 0 && held.class == Narrow =>
                {
                    self.require_no_wrap(&held, kind, stride);
                    Type::Signed(32)
                }
                _ => kind,
            };
            sources.push((held, kind));
        }
        let is_wide = formula.is_wide()
            || sources.iter().map(|(held, _)| held).chain(results).any(|held| held.class == Wide);
        self.charge(shape, is_wide, formula.weight);
        self.put("{ u32 odd = 0;");
        let pieces = self.target.pieces(shape, is_wide);
        // A 32-bit result that is worked out in halves is joined afterwards.
        let is_halved = |result: &Held| result.class == Narrow && pieces[0].space == "half";
        let place = |index: usize, piece: Piece| match &results[index] {
            result if is_halved(result) => format!("h{index}_{}", piece.first),
            result => result.variable(piece.first),
        };
        for &piece in &pieces {
            let mut text = format!("{{ using namespace {};", piece.space);
            for ((held, kind), name) in sources.iter().zip(["a", "b", "c", "d"]) {
                let value = as_source(held.read(piece), held, *kind, formula.flushes);
                text += &format!("const {} {name} = {value};", type_name(*kind));
            }
            text.extend(formula.working.iter().map(|working| format!("const F64 w = {working};")));
            for (index, ((kind, value), result)) in formula.results.iter().zip(results).enumerate()
            {
                let (name, place) = (if index == 0 { "r" } else { "q" }, place(index, piece));
                if is_halved(result) {
                    self.put(format!("half::U32 {place};"));
                }
                text += &format!("const {0} {name} = ({0})({value});", type_name(*kind));
                text += &match kind {
                    Single | Double => format!("{place} = bits({name});"),
                    _ if result.class == Predicate => {
                        format!("{place} |= {name} << {} & {}u;", piece.first, piece.mask())
                    }
                    _ => format!("{place} = {};", extended(name, *kind, result.class)),
                };
            }
            for hazard in &formula.hazards {
                text +=
                    &format!("odd |= lanes_of({hazard}) << {} & {}u;", piece.first, piece.mask());
            }
            self.put(text + "}");
        }
        for (index, result) in results.iter().enumerate().filter(|(_, result)| is_halved(result)) {
            let halves =
                |piece| self.target.halves(piece).map(|half| place(index, half)).join(", ");
            self.put(result.set(|piece| format!("join({})", halves(piece))));
        }
        if !formula.hazards.is_empty() {
            self.put("if (RARELY(odd & m)) {");
            self.interpret(op, at, results, true);
            self.put("}");
        }
        self.put("}");
    }

    /// An unsigned index is widened as a signed one, so that an idle lane may be just below zero.
    fn require_no_wrap(&mut self, index: &Held, kind: Type, stride: i64) {
        let (lowest, row) = (if kind.is_signed() { i32::MIN } else { 0 }, self.target.row);
        let wraps = |first: usize| {
            let lanes = format!("m >> {first} & {}u", u32::MAX >> (32 - row));
            format!("wraps((i32){}, {stride}, {lanes}, {lowest})", index.variable(first))
        };
        let wraps: Vec<_> = (0..32).step_by(row).map(wraps).collect();
        // A row spans less than 2^29, so it is safe if it starts, or ends, between 0 and 2^30.
        let least = |piece: Piece| {
            format!(
                "({} + {}u)",
                index.variable(piece.first),
                (stride.min(0) * (row as i64 - 1)) as u32
            )
        };
        let least: Vec<_> = index.pieces().into_iter().map(least).collect();
        self.give_up_if(format!(
            "RARELY(({}) >> 30) && ({})",
            least.join(" | "),
            wraps.join(" || ")
        ));
    }
}
