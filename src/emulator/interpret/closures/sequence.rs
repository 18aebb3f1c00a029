//! A step's fast path: the closures of its primitives, one after another.

use rustc_hash::FxHashMap;

use super::closure::Closure;
use super::general_form;
use super::primitives::{self, Output, copy, flushed};
use crate::cuda::ptx::RegisterClass;
use crate::cuda::ptx::Type::{self, Single};
use crate::emulator::interpret::WarpContext;
use crate::emulator::ir::primitive::{self, Lowered, Node, Primitive};
use crate::emulator::ir::{ALL_LANES, Registers, Slot, Step, StepKind};

/// Adds registers to a kernel for the primitives' constants and partial results. Steps share them.
pub(super) struct Scratch<'a> {
    pub registers: &'a mut Registers,
    /// By their class, and either their constant or their node.
    pub slots: FxHashMap<(RegisterClass, Option<u64>, usize), Slot>,
}

impl Scratch<'_> {
    fn slot(&mut self, class: RegisterClass, constant: Option<u64>, node: usize) -> usize {
        let new = || self.registers.push(class, constant.unwrap_or(0));
        self.slots.entry((class, constant, node)).or_insert_with(new).index
    }
}

pub(super) fn compile(step: &Step, scratch: &mut Scratch) -> Option<Closure> {
    let StepKind::Compute(_) = step.kind else { return None };
    let lowered = &primitive::lower(step)?;
    // PTX also allows registers that are wider than the type, which only the general forms handle.
    let kinds = lowered.results.iter().map(|&at| &lowered.nodes[at].kind);
    let classes = lowered.sources.iter().chain(kinds).map(|kind| kind.class());
    classes.eq(step.sources.iter().chain(&step.results).map(|slot| slot.class)).then_some(())?;
    let mut sequence = Sequence { step, lowered, scratch, done: Vec::new(), partial: Vec::new() };
    let mut last = Vec::new();
    for (&at, result) in lowered.results.iter().zip(&step.results) {
        let mut output = sequence.output(result.index);
        last.push(if step.results.len() > 1 {
            // A result may replace a source that another result needs.
            copy(result.class, sequence.row(at)?, output)?
        } else {
            output.general = lowered.flushes.then(|| general_form(step).action);
            sequence.closure(at, output)?
        });
    }
    let partial = sequence.partial;
    if partial.is_empty() && last.len() == 1 {
        return last.pop();
    }
    let cost = partial.iter().chain(&last).map(|closure| closure.cost).sum();
    let action = move |context: &mut WarpContext, mask| {
        partial.iter().for_each(|closure| (closure.action)(context, ALL_LANES));
        last.iter().for_each(|closure| (closure.action)(context, mask));
    };
    Some(Closure { action: Box::new(action), cost })
}

struct Sequence<'a, 's> {
    step: &'a Step,
    lowered: &'a Lowered,
    scratch: &'a mut Scratch<'s>,
    /// The nodes whose values are in scratch registers, and the closures that put them there.
    done: Vec<usize>,
    partial: Vec<Closure>,
}

impl Sequence<'_, '_> {
    fn output(&self, index: usize) -> Output {
        let smallest = if self.lowered.flushes { f32::MIN_POSITIVE } else { 0.0 };
        Output { index, smallest, flip: 0, general: None }
    }

    /// The register and the type of a source that must be extended before it is used.
    fn short_source(&self, at: usize) -> Option<(usize, Type)> {
        let Primitive::Source(source) = self.lowered.nodes[at].primitive else { return None };
        let kind = self.lowered.sources[source];
        (kind.is_integer() && kind.bits() < 32).then_some((self.step.sources[source].index, kind))
    }

    /// The index of a register that holds a node's value.
    fn row(&mut self, at: usize) -> Option<usize> {
        let Node { primitive, kind, ref operands } = self.lowered.nodes[at];
        match primitive {
            Primitive::Source(source) if self.short_source(at).is_none() => {
                Some(self.step.sources[source].index)
            }
            Primitive::Constant(bits) => Some(self.scratch.slot(kind.class(), Some(bits), 0)),
            Primitive::Cast => self.row(operands[0]),
            _ => self.keep(at, |sequence, output| sequence.closure(at, output)),
        }
    }

    fn keep(
        &mut self,
        at: usize,
        closure: impl FnOnce(&mut Self, Output) -> Option<Closure>,
    ) -> Option<usize> {
        let index = self.scratch.slot(self.lowered.nodes[at].kind.class(), None, at);
        if !self.done.contains(&at) {
            let closure = closure(self, self.output(index))?;
            self.partial.push(closure);
            self.done.push(at);
        }
        Some(index)
    }

    fn closure(&mut self, at: usize, output: Output) -> Option<Closure> {
        let Node { primitive, kind, ref operands } = self.lowered.nodes[at];
        let first = operands.first().copied().unwrap_or(at);
        let from = self.lowered.nodes[first].kind;
        match (primitive, self.short_source(first)) {
            (Primitive::Source(_), Some((row, short))) => {
                return primitives::closure(Primitive::Convert, Type::U32, short, &[row], output);
            }
            (Primitive::Source(_) | Primitive::Constant(_), _) => {
                return copy(kind.class(), self.row(at)?, output);
            }
            (Primitive::Cast, _) => return self.closure(first, output),
            // This one extends its source itself, since code that works on bytes is full of it.
            (Primitive::ShiftRight, Some((row, short))) => {
                let rows = [row, self.row(operands[1])?];
                return primitives::closure(primitive, short, kind, &rows, output);
            }
            _ => {}
        }
        // Arithmetic flushes its own operands.
        let needs_flush = self.lowered.flushes && from == Single && kind != Single;
        let mut rows = Vec::new();
        for &operand in operands {
            let row = self.row(operand)?;
            let is_source = matches!(self.lowered.nodes[operand].primitive, Primitive::Source(_));
            rows.push(match needs_flush && is_source {
                true => self.keep(operand, |_, output| flushed(&[row], output))?,
                false => row,
            });
        }
        primitives::closure(primitive, from, kind, &rows, output)
    }
}
