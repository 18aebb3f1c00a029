//! Loads, stores and atomics whose lanes each have an address of their own.

use super::Emitter;
use super::access::loaded;
use super::compute::extended;
use super::held::{Held, Piece};
use crate::cuda::ptx::RegisterClass::{Narrow, Wide};
use crate::cuda::ptx::{AccessOp, AtomicOp, MemoryAccess, Type};
use crate::emulator::compile::graph::{Op, StepAt};
use crate::emulator::compile::program::{Accesses, Request};
use crate::emulator::compile::shapes::Shape;
use crate::emulator::ir::Addressing;

/// One scattered element in each lane takes as long as this many additions.
const WEIGHT: u64 = 16;

impl Emitter<'_> {
    /// Each lane's index in the request's window, and the test that fails if one is outside.
    fn find_indexes(&mut self, base: &Held, request: usize, bytes: usize) -> (Held, String) {
        let indexes = self.temporary(Narrow, Shape::Varying);
        let outside = indexes.pieces().into_iter().map(|piece| {
            let addresses = match base.class {
                Wide => self.target.halves(piece).map(|half| base.read(half)).join(", "),
                _ => base.read(piece),
            };
            let (index, first) = (indexes.variable(piece.first), piece.first);
            format!("full::find<{bytes}>(windows[{request}], {index}, {addresses}) << {first}")
        });
        let misses = format!("m & ({})", outside.collect::<Vec<_>>().join(" | "));
        self.charge(Shape::Varying, base.class == Wide, 3);
        (indexes, misses)
    }

    pub(super) fn gather(&mut self, base: &Held, kind: Type, accesses: Accesses, results: &[Held]) {
        let (bytes, target) = (accesses.bytes, self.target);
        let request = self.add_request(Request::Load(accesses));
        let (indexes, misses) = self.find_indexes(base, request, bytes);
        let (mut served, mut direct) = (Self::hand_over(request, base, &[]), String::new());
        for (element, result) in results.iter().enumerate() {
            let offset = element * kind.bits() as usize / 8;
            let staged = |piece: Piece| {
                loaded(
                    result,
                    piece,
                    kind,
                    bytes,
                    &format!("(char *)f->values + {}", piece.first * bytes + offset),
                )
            };
            served += &result.set(staged);
            direct += &result.set(|piece| {
                let whole = target.pieces(Shape::Varying, false)[piece.first / target.full];
                let gather = |name: &str, piece: Piece| {
                    format!(
                        "full::{name}{bytes}>(windows[{request}].host + {offset}, {}, m >> {})",
                        indexes.read(piece),
                        piece.first
                    )
                };
                let narrow = gather(&format!("gather<u{}, ", kind.bits()), whole);
                let word = match (kind.class(), result.class) {
                    (Wide, _) => gather("gather_wide<", piece),
                    (_, Wide) => format!(
                        "{}({narrow})",
                        if piece.first == whole.first { "lower" } else { "upper" }
                    ),
                    _ => narrow,
                };
                format!(
                    "({{ using namespace {}; {}; }})",
                    piece.space,
                    extended(&word, kind, result.class)
                )
            });
            self.charge(Shape::Varying, false, WEIGHT);
        }
        self.put(format!("if (RARELY({misses})) {{ {served} }} else {{ {direct} }}"));
    }

    pub(super) fn scatter(&mut self, base: &Held, accesses: Accesses, stored: &[Held]) {
        let (bytes, width) = (accesses.bytes, accesses.bytes / accesses.elements);
        let request = self.add_request(Request::Store(accesses));
        let (indexes, misses) = self.find_indexes(base, request, bytes);
        let mut direct = String::new();
        for (element, value) in stored.iter().enumerate() {
            for piece in self.target.pieces(Shape::Varying, value.class == Wide) {
                let (offset, index, value) =
                    (element * width, indexes.read(piece), value.read(piece));
                direct += &format!(
                    "full::scatter<u{}, {bytes}>(f, windows[{request}], {offset}, {index}, {value}, m >> {});",
                    8 * width,
                    piece.first
                );
            }
            self.charge(Shape::Varying, false, 2 * WEIGHT);
        }
        let served = Self::hand_over(request, base, stored);
        self.put(format!(
            "if (RARELY(({misses}) || f->undo >= f->undo_end)) {{ {served} }} else {{ {direct} }}"
        ));
    }

    /// An atomic on 32 bits. Where other cores may be at work, the device opens no window for it.
    pub(super) fn update_each(
        &mut self,
        op: &Op,
        at: StepAt,
        (access, addressing): (MemoryAccess, Addressing),
        combine: &str,
        results: &[Held],
    ) {
        let base = self.held(op.sources[0]);
        let [b, c] = [1, op.sources.len() - 1].map(|source| self.settled(op.sources[source]));
        let request = self.add_request(Request::Open(self.describe(op, access, addressing, &[])));
        let (indexes, misses) = self.find_indexes(&base, request, 4);
        let open = Self::hand_over(request, &base, &[]);
        self.put(format!("if (RARELY(({misses}) || f->undo >= f->undo_end)) {{ {open}"));
        self.interpret(op, at, results, true);
        self.put(format!("}} else {{ auto combine = [](u32 old, u32 b, u32 c) -> u32 {{ using namespace one; return {combine}; }};"));
        for piece in indexes.pieces() {
            let result =
                results.first().map_or(String::new(), |old| old.variable(piece.first) + " =");
            let operands = [&indexes, &b, &c].map(|held| held.read(piece)).join(", ");
            self.put(format!(
                "{result} full::update_each(f, windows[{request}], {operands}, m >> {}, combine);",
                piece.first
            ));
        }
        self.put("}");
        self.charge(Shape::Varying, false, 6 * WEIGHT);
    }
}

/// What an atomic on 32 bits makes of `old`, with its operands `b` and `c`.
pub(super) fn combination(access: MemoryAccess, addressing: Addressing) -> Option<&'static str> {
    let AccessOp::Atomic { op, .. } = access.op else { return None };
    Some(match (op, access.kind) {
        (AtomicOp::Add, Type::Single) if addressing.window == 0 => {
            "canonical(bits(flush(flush(real(old)) + flush(real(b)))))"
        }
        (AtomicOp::Add, Type::Single) => "canonical(bits(real(old) + real(b)))",
        (_, kind) if kind.is_float() || kind.bits() != 32 => return None,
        (AtomicOp::Add, _) => "old + b",
        (AtomicOp::Min, Type::Signed(_)) => "(i32)old < (i32)b ? old : b",
        (AtomicOp::Max, Type::Signed(_)) => "(i32)old > (i32)b ? old : b",
        (AtomicOp::Min, _) => "old < b ? old : b",
        (AtomicOp::Max, _) => "old > b ? old : b",
        (AtomicOp::Increment, _) => "old >= b ? 0 : old + 1",
        (AtomicOp::Decrement, _) => "old == 0 || old > b ? b : old - 1",
        (AtomicOp::And, _) => "old & b",
        (AtomicOp::Or, _) => "old | b",
        (AtomicOp::Xor, _) => "old ^ b",
        (AtomicOp::Exchange, _) => "b",
        (AtomicOp::CompareAndSwap, _) => "old == b ? c : old",
    })
}
