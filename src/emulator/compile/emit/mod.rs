//! Writes the C++ for a kernel.
//!
//! In it, `f` is the frame, `s` the warp's saved state, `m` the lanes that are running, and `live`
//! those that have not finished. `stack` is where the C++ function's part of local memory starts,
//! and `depth` is the number of calls that it is within. Values are `v` and a number, and temporaries `t` and a number.

mod access;
mod calls;
mod compute;
mod control;
mod exchange;
mod held;
mod local;
mod regions;
mod scattered;

use rustc_hash::FxHashMap;

use self::held::{Held, Target};
use super::graph::{Guard, Node, Op, OpKind, Operand, StepAt};
use super::program::Request;
use super::shapes::{Shape, Shapes};
use super::values::Values;
use crate::cuda::ptx::RegisterClass::{self, Narrow, Predicate, Wide};
use crate::cuda::ptx::{AccessOp, Query, Type};
use crate::emulator::ir::{KernelCode, LANES, Slot, StepKind};

pub(super) use self::regions::translate;

const GIVE_UP: &str = "return give_up();";

struct Emitter<'a> {
    kernel: &'a KernelCode,
    nodes: &'a [Node<'a>],
    values: &'a Values,
    shapes: &'a Shapes,
    target: Target,
    store_offsets: FxHashMap<usize, u64>,
    /// Where the values that can outlive a region, and local memory, are in a warp's saved state.
    saved: FxHashMap<usize, usize>,
    local: usize,
    /// Any function's frames fit in local memory if they start no later than this.
    last_stack: usize,
    /// The starts of the regions that wait.
    waits: Vec<usize>,
    requests: Vec<Request>,
    temporaries: usize,
    /// The statements that go before the region that is being written.
    invariants: String,
    /// The node that is being written, its text so far, and its cost in parts of a unit of effort.
    node: usize,
    text: String,
    cost: u64,
    /// The loads of this node whose addresses are checked already, by their index in it, each with
    /// the request that checked it.
    checked: FxHashMap<usize, usize>,
}

impl Emitter<'_> {
    fn put(&mut self, statements: impl AsRef<str>) {
        self.text += statements.as_ref();
        self.text.push('\n');
    }

    fn give_up_if(&mut self, condition: impl AsRef<str>) {
        self.put(format!("if (RARELY({})) {GIVE_UP}", condition.as_ref()));
    }

    fn held(&self, operand: Operand) -> Held {
        let (name, class) = match operand {
            Operand::Constant(Predicate, value) => (format!("-{value}u"), Predicate),
            Operand::Constant(Narrow, value) => (format!("{value}u"), Narrow),
            Operand::Constant(Wide, value) => (format!("{value}ull"), Wide),
            Operand::Place(index) => (format!("place{index}"), Narrow),
            Operand::Value(value) => (format!("v{value}"), self.values.slots[value].class),
        };
        Held { name, class, shape: self.shapes.of(operand), target: self.target }
    }

    fn value(&self, value: usize) -> Held {
        self.held(Operand::Value(value))
    }

    fn is_special(&self, value: usize) -> bool {
        self.kernel.special_in(self.values.slots[value]).is_some()
    }

    fn temporary(&mut self, class: RegisterClass, shape: Shape) -> Held {
        self.temporaries += 1;
        let held =
            Held { name: format!("t{}", self.temporaries), class, shape, target: self.target };
        self.put(held.declaration());
        held
    }

    /// Counts this many operations on a value of this shape.
    fn charge(&mut self, shape: Shape, is_wide: bool, operations: u64) {
        // The count is that of the widest vectors, so that the budget is the same on every machine.
        let pieces = Target { full: 16, ..self.target }.pieces(shape, is_wide);
        self.cost += operations * pieces.len() as u64 * if pieces[0].is_scalar() { 1 } else { 2 };
    }

    fn lanes_of(&self, guard: Guard) -> String {
        format!("{}{}", if guard.is_negated { "~" } else { "" }, self.held(guard.predicate).name)
    }

    /// The running lanes in which a test of a value's bits holds.
    fn lanes_where(&self, held: &Held, test: impl Fn(&str) -> String) -> String {
        let shape = if held.shape.stride() == Some(0) { held.shape } else { Shape::Varying };
        let in_piece = |piece: held::Piece| {
            let test = test(&held.read(piece)).replace("real(", &format!("{}::real(", piece.space));
            format!("({}::lanes_of({test}) << {} & {}u)", piece.space, piece.first, piece.mask())
        };
        let pieces: Vec<_> =
            self.target.pieces(shape, held.class == Wide).into_iter().map(in_piece).collect();
        format!("(m & ({}))", pieces.join(" | "))
    }

    /// An operand whose bits can be seen, so that any NaN in it must be the interpreter's.
    fn settled(&mut self, operand: Operand) -> Held {
        let held = self.held(operand);
        if !matches!(operand, Operand::Value(value) if self.shapes.is_raw[value]) {
            return held;
        }
        self.charge(held.shape, held.class == Wide, 2);
        if held.class == Wide {
            // Which double NaN comes out depends on the order in which g++ puts the operands.
            self.give_up_if(
                self.lanes_where(&held, |word| format!("real({word}) != real({word})")),
            );
            return held;
        }
        let settled = self.temporary(Narrow, held.shape);
        self.put(settled.set(|piece| format!("{}::canonical({})", piece.space, held.read(piece))));
        settled
    }

    /// Gives one of an op's results its new contents.
    fn assign(&mut self, op: &Op, result: usize, new: &Held) {
        let value = op.results[result];
        let held = self.held(Operand::Value(value));
        if self.shapes.is_raw[value] && held.class == Narrow && !self.shapes.gives_raw_nan(op) {
            // Another NaN would later be taken for a raw one, and be replaced.
            let test =
                |word: &str| format!("(real({word}) != real({word})) & ({word} != 0x7fffffffu)");
            self.give_up_if(self.lanes_where(new, test));
        }
        let blends = self.shapes.keeps_other_lanes(self.node, op, value, self.values);
        self.charge(held.shape, held.class == Wide, blends.into());
        self.put(held.set(|piece| {
            let (new, old) = (new.read(piece), held.variable(piece.first));
            match held.class {
                _ if !blends => new,
                Predicate => format!("({new} & m) | ({old} & ~m)"),
                _ => format!("{}::blend(m >> {}, {new}, {old})", piece.space, piece.first),
            }
        }));
    }

    /// Statements that ask the device for something. A request that is rare is kept out of the way.
    fn ask(request: usize, is_rare: bool) -> String {
        let function = if is_rare { "serve_rarely" } else { "f->serve" };
        format!("if (RARELY({function}(f, {request}, m))) {GIVE_UP}")
    }

    fn add_request(&mut self, request: Request) -> usize {
        self.requests.push(request);
        self.requests.len() - 1
    }

    /// Has the interpreter run a step in its own registers, and reads the results back.
    fn interpret(&mut self, op: &Op, at: StepAt, results: &[Held], is_rare: bool) {
        let register = |Slot { class, index }: Slot| match class {
            Predicate => format!("f->predicates + {index}"),
            Narrow => format!("f->narrow + {}", index * LANES),
            Wide => format!("f->wide + {}", index * LANES),
        };
        let cost = self.cost;
        for (&source, &slot) in op.sources.iter().zip(&at.step.sources) {
            if !matches!(source, Operand::Constant(..)) {
                let source = self.settled(source);
                self.put(source.store_as(Shape::Varying, &register(slot)));
            }
        }
        let frame_end = self.nodes[self.node].scope.frame_end;
        let request = self.add_request(Request::Interpret { place: at.place, frame_end });
        if matches!(at.step.kind, StepKind::Query(Query::Clock)) {
            self.put("saved.work = work;");
        }
        self.put(Self::ask(request, is_rare));
        for (result, &slot) in results.iter().zip(&at.step.results) {
            let row = register(slot);
            self.put(match (result.class, result.shape) {
                (Predicate, shape) if shape.is_uniform() => {
                    result.set(|_| format!("-(*({row}) >> __builtin_ctz(m) & 1)"))
                }
                (Predicate, _) | (_, Shape::Varying) => result.load_from(&row),
                _ => result.set(|piece| {
                    let last = 1_u32 << (piece.first + piece.lanes - 1);
                    format!("({row})[__builtin_ctz((m & {}u) | {last}u)]", piece.mask())
                }),
            });
        }
        self.cost = cost;
    }

    fn temporaries_for(&mut self, op: &Op, shape: Shape) -> Vec<Held> {
        let classes: Vec<_> =
            op.results.iter().map(|&value| self.values.slots[value].class).collect();
        classes.into_iter().map(|class| self.temporary(class, shape)).collect()
    }

    fn op(&mut self, index: usize) {
        let op = &self.nodes[self.node].ops[index];
        if let Some(guard) = op.guard {
            self.put(format!(
                "if (const u32 guarded = m & {}) {{ const u32 m = guarded;",
                self.lanes_of(guard)
            ));
        }
        let results = self.temporaries_for(op, self.shapes.computed(op));
        match op.kind {
            OpKind::Formula(at, ref formula) => self.compute(op, at, formula, &results),
            OpKind::Step(at) => self.step(index, at, &results),
            OpKind::SetFrame(start) => self.put(results[0].set(|_| format!("stack + {start}"))),
            OpKind::ChangeFrames(ref change) => self.change_frames(change),
            OpKind::Call(ref callees) => self.call(op.sources[0], callees),
            OpKind::IsAmong(ref numbers) => {
                let index = self.held(op.sources[0]);
                self.charge(index.shape, false, numbers.len() as u64);
                let among = self.lanes_where(&index, |word| {
                    let tests = numbers.iter().map(|number| format!("({word} == {number})"));
                    tests.collect::<Vec<_>>().join(" | ")
                });
                let to_all = if index.shape.is_uniform() { "-(u32)!!" } else { "" };
                self.put(results[0].set(|_| format!("{to_all}{among}")));
            }
            OpKind::Meet => self.meet(op.sources[0]),
            OpKind::GiveUp => self.put(GIVE_UP),
        }
        results.iter().enumerate().for_each(|(result, new)| self.assign(op, result, new));
        if op.guard.is_some() {
            self.put("}");
        }
    }

    fn step(&mut self, index: usize, at: StepAt, results: &[Held]) {
        let op = &self.nodes[self.node].ops[index];
        let fits = |kind: Type| {
            results.iter().all(|result| {
                result.class != Predicate && (kind.class() != Wide || result.class == Wide)
            })
        };
        match at.step.kind {
            StepKind::LoadParameter { kind, offset } if fits(kind) => {
                self.load_parameter(kind, offset, results)
            }
            StepKind::Access(access, addressing)
                if !matches!(access.op, AccessOp::Atomic { .. }) && fits(access.kind) =>
            {
                self.access(index, access, addressing, results)
            }
            StepKind::Access(access, addressing)
                if let Some(combine) = scattered::combination(access, addressing)
                    && at.step.sources[1..]
                        .iter()
                        .chain(&at.step.results)
                        .all(|slot| slot.class == Narrow) =>
            {
                self.update_each(op, at, (access, addressing), combine, results)
            }
            StepKind::Query(Query::ActiveMask) => self.put(results[0].set(|_| "m".to_owned())),
            StepKind::ReadBarrier(reduction) => self.read_barrier(reduction, &results[0]),
            StepKind::Receive(collective) if self.exchange(op, collective, results) => {}
            _ => self.interpret(op, at, results, false),
        }
    }
}
