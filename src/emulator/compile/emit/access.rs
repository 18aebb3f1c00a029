//! Loads and stores.
//!
//! A linear address is checked once for each row, against a window of memory that the device has
//! granted, and neighbouring loads from one base share that check. Any other address is checked
//! for each lane. An access outside its window is a request to the device.

use rustc_hash::FxHashMap;

use super::Emitter;
use super::compute::extended;
use super::held::{Held, Piece};
use crate::cuda::ptx::RegisterClass::Wide;
use crate::cuda::ptx::{AccessOp, MemoryAccess, Type};
use crate::emulator::compile::graph::{Node, Op, OpKind, Operand};
use crate::emulator::compile::program::{Accesses, MAX_SPAN, MAX_STRIDE, Request};
use crate::emulator::compile::shapes::Shape;
use crate::emulator::interpret::access::LOCAL_WINDOW;
use crate::emulator::ir::{Addressing, LANES, StepKind};

fn bytes_of(access: MemoryAccess) -> usize {
    access.kind.bits() as usize / 8 * usize::from(access.elements)
}

/// For each value that is the base of a store that may be to global memory, one such store's offset.
pub(super) fn store_offsets(nodes: &[Node]) -> FxHashMap<usize, u64> {
    let of_store = |op: &Op| match (&op.step()?.kind, op.sources.first()?) {
        (&StepKind::Access(access, Addressing { offset, window: 0 }), &Operand::Value(base)) => {
            (access.op == AccessOp::Store).then_some((base, offset))
        }
        _ => None,
    };
    nodes.iter().flat_map(|node| &node.ops).filter_map(of_store).collect()
}

/// A piece of a result, from elements of this type that lie `stride` bytes apart.
pub(super) fn loaded(result: &Held, piece: Piece, kind: Type, stride: usize, at: &str) -> String {
    let word = if kind.class() == Wide { "U64" } else { "U32" };
    let element = format!("load<u{}, {stride}, {word}>({at})", kind.bits());
    format!("({{ using namespace {}; {}; }})", piece.space, extended(&element, kind, result.class))
}

impl Emitter<'_> {
    pub(super) fn load_parameter(&mut self, kind: Type, offset: usize, results: &[Held]) {
        for (index, result) in results.iter().enumerate() {
            let at = format!("parameters + {}", offset + index * kind.bits() as usize / 8);
            // Before the loop over the warps, it lets g++ work out just once what depends on it.
            let parameter = Held { name: format!("parameter{}", result.name), ..result.clone() };
            self.invariants += &(parameter.declaration()
                + &parameter.set(|piece| loaded(result, piece, kind, 0, &at)));
            self.put(result.set(|_| parameter.name.clone()));
        }
    }

    pub(super) fn access(
        &mut self,
        index: usize,
        access: MemoryAccess,
        addressing: Addressing,
        results: &[Held],
    ) {
        let op = &self.nodes[self.node].ops[index];
        let base = self.held(op.sources[0]);
        let stored: Vec<Held> = op.sources[1..].iter().map(|&value| self.settled(value)).collect();
        let are_words = access.kind.bits() >= 32
            && results.iter().chain(&stored).all(|held| held.class == access.kind.class());
        self.charge(Shape::Varying, false, access.elements.into());
        if addressing.window == LOCAL_WINDOW && are_words {
            return self.local_words(&base, addressing.offset, results, &stored);
        }
        // A function cannot tell where a pointer leads, and it is often to its caller's variable.
        let tries_local = are_words
            && base.class == Wide
            && self.shapes.may_be_local(op)
            && !self.nodes[self.node].scope.is_kernel();
        if tries_local {
            self.put(format!("if ({}) {{", self.are_all_local(&base)));
            let cost = self.cost;
            self.local_words(&base, addressing.offset, results, &stored);
            self.cost = cost;
            self.put("} else {");
        }
        let accesses = self.describe(op, access, addressing, &stored);
        let stride =
            self.shapes.of_address(op).stride().and_then(|stride| usize::try_from(stride).ok());
        let stride =
            stride.filter(|&stride| stride <= MAX_STRIDE && stride.is_multiple_of(accesses.bytes));
        let is_plain = matches!(&stored[..], [value] if value.class == access.kind.class());
        match access.op {
            AccessOp::Load if stride.is_some() => {
                self.load(index, access.kind, Accesses { stride, ..accesses }, results)
            }
            AccessOp::Load => self.gather(&base, access.kind, accesses, results),
            _ if is_plain && stride == Some(accesses.bytes) => {
                self.store(&base, Accesses { stride, ..accesses }, &stored[0])
            }
            _ => self.scatter(&base, accesses, &stored),
        }
        if tries_local {
            self.put("}");
        }
    }

    pub(super) fn describe(
        &self,
        op: &Op,
        access: MemoryAccess,
        addressing: Addressing,
        stored: &[Held],
    ) -> Accesses {
        let base = self.held(op.sources[0]);
        Accesses {
            sites: vec![(op.step().map_or(0, |step| step.site), addressing.offset)],
            window: addressing.window,
            bytes: bytes_of(access),
            elements: access.elements.into(),
            base: base.class,
            shape: base.shape,
            stride: None,
            frame_end: self.nodes[self.node].scope.frame_end,
            stored: stored.iter().map(|value| value.class).collect(),
            store_offset: match op.sources[0] {
                Operand::Value(base) => self.store_offsets.get(&base).copied(),
                _ => None,
            },
        }
    }

    /// Statements that pass an access's operands to the device, and have it make the access.
    pub(super) fn hand_over(request: usize, base: &Held, stored: &[Held]) -> String {
        let pass = |(element, value): (usize, &Held)| {
            value.store_as(Shape::Varying, &format!("f->values[{element}]"))
        };
        let values: String = stored.iter().enumerate().map(pass).collect();
        base.store_as(base.shape, "f->addresses") + &values + &Self::ask(request, true)
    }

    /// The later loads of this node that can be checked together with this one.
    fn neighbours(&self, index: usize, accesses: &Accesses) -> Vec<(usize, (usize, u64))> {
        let ops = &self.nodes[self.node].ops;
        let (base, (_, own)) = (ops[index].sources[0], accesses.sites[0]);
        let leaves_memory = |op: &Op| match op.kind {
            OpKind::Step(at) => {
                at.step.kind.access().is_none_or(|access| access.op == AccessOp::Load)
            }
            OpKind::Call(_) => false,
            _ => true,
        };
        let mut found = Vec::new();
        for (later, pair) in (index + 1..).zip(ops[index..].windows(2)) {
            let is_rewritten = pair[0].results.iter().any(|&value| Operand::Value(value) == base);
            if is_rewritten || !leaves_memory(&pair[1]) || ops[index].guard.is_some() {
                break;
            }
            if let Some(step) = pair[1].step()
                && let StepKind::Access(access, Addressing { offset, window }) = step.kind
                && (pair[1].sources[0], window, bytes_of(access))
                    == (base, accesses.window, accesses.bytes)
                && self.shapes.of_address(&pair[1]) == self.shapes.of_address(&ops[index])
                && pair[1].guard.is_none()
                && !self.checked.contains_key(&later)
                && (offset.wrapping_sub(own) as i64).unsigned_abs() <= MAX_SPAN as u64 / 2
                && offset.wrapping_sub(own).is_multiple_of(accesses.bytes as u64)
            {
                found.push((later, (step.site, offset)));
            }
        }
        found
    }

    /// The test that fails if any row's accesses leave the request's window.
    fn misses(&mut self, base: &Held, request: usize, bytes: usize) -> String {
        self.charge(base.shape, false, 4);
        let misses = |piece: Piece| {
            format!("misses<{bytes}>(windows[{request}], {})", base.variable(piece.first))
        };
        base.pieces().into_iter().map(misses).collect::<Vec<_>>().join(" || ")
    }

    /// Puts `p`, the request and the first lane of a row, at that row's lowest element.
    fn find_rows(&mut self, base: &Held, accesses: Accesses) -> usize {
        let bytes = accesses.bytes;
        let request = self.add_request(Request::Load(accesses));
        let (mut served, mut direct) = (Self::hand_over(request, base, &[]), String::new());
        for (row, first) in (0..LANES).step_by(self.target.row).enumerate() {
            self.text += &format!("const char *p{request}_{first};");
            served += &format!("p{request}_{first} = f->rows[{}];", row % base.pieces().len());
            direct +=
                &format!("p{request}_{first} = windows[{request}].at({});", base.variable(first));
        }
        let misses = self.misses(base, request, bytes);
        self.put(format!("if (RARELY({misses})) {{ {served} }} else {{ {direct} }}"));
        request
    }

    fn load(&mut self, index: usize, kind: Type, mut accesses: Accesses, results: &[Held]) {
        let base = self.held(self.nodes[self.node].ops[index].sources[0]);
        let (stride, (_, offset)) = (accesses.stride.unwrap_or(accesses.bytes), accesses.sites[0]);
        let request = self.checked.get(&index).copied().unwrap_or_else(|| {
            let neighbours = self.neighbours(index, &accesses);
            accesses.sites.extend(neighbours.iter().map(|(_, site)| site));
            let request = self.find_rows(&base, accesses);
            self.checked.extend(neighbours.iter().map(|&(later, _)| (later, request)));
            request
        });
        let Request::Load(group) = &self.requests[request] else { unreachable!("it is a load's") };
        let (start, target) = (offset.wrapping_sub(group.lowest()) as usize, self.target);
        for (element, result) in results.iter().enumerate() {
            let in_row = |piece: Piece| {
                let (row, place) =
                    (piece.first / target.row * target.row, piece.first % target.row);
                let offset = start + place * stride + element * kind.bits() as usize / 8;
                loaded(result, piece, kind, stride, &format!("p{request}_{row} + {offset}"))
            };
            self.put(result.set(|piece| {
                if piece.is_scalar() { in_row(piece) } else { target.by_rows(piece, in_row) }
            }));
        }
    }

    fn store(&mut self, base: &Held, accesses: Accesses, value: &Held) {
        let (bytes, may_be_global, row) = (accesses.bytes, accesses.window == 0, self.target.row);
        let request = self.add_request(Request::Store(accesses));
        let served = Self::hand_over(request, base, std::slice::from_ref(value));
        let (mut logs, mut stores) = (String::new(), String::new());
        for piece in
            self.target.pieces(Shape::Varying, value.class == Wide || self.target.full > row)
        {
            let (space, first, element) = (piece.space, piece.first, format!("u{}", 8 * bytes));
            self.text += &format!(
                "char *p{request}_{first} = windows[{request}].at({}) + {};",
                base.variable(first),
                first % row * bytes
            );
            logs += &format!("{space}::keep<{element}>(f, p{request}_{first}, m >> {first});");
            stores += &format!(
                "{space}::store<{element}>(p{request}_{first}, m >> {first}, {});",
                value.read(piece)
            );
        }
        let mut misses = self.misses(base, request, bytes);
        if may_be_global {
            misses += " || f->undo >= f->undo_end";
            stores = format!("if (windows[{request}].is_logged) {{ {logs} }} {stores}");
            self.charge(Shape::Varying, false, 4);
        }
        self.put(format!("if (RARELY({misses})) {{ {served} }} else {{ {stores} }}"));
    }
}
