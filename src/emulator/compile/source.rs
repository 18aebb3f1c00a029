//! Writes a kernel as one C++ function, which runs a thread block's warps through its basic blocks.
//!
//! It returns wherever the scheduler has an unusual choice to make, as in a spin lock or a call.
//! It calls the interpreter for each step that it lacks, and for each that meets an unusual case.

use std::collections::HashMap;
use std::ops::Range;

use super::formula::{self, type_name, word};
use super::liveness::{Liveness, SlotSet, slot_of};
use super::stretch;
use crate::cuda::ptx::{AccessOp, AtomicOp, RegisterClass, Type};
use crate::emulator::interpret::access::SHARED_WINDOW;
use crate::emulator::interpret::native;
use crate::emulator::ir::{
    Barrier, BasicBlock, Exit, Guard, KernelCode, LANES, Slot, Step, StepKind,
};

/// The compiler's time grows faster than the length of a loop, so a longer stretch is split.
const MAX_STRETCH_STEPS: usize = 128;

pub struct Translation {
    pub source: String,
    /// The registers that can be read before they are written.
    pub cleared: Vec<Slot>,
}

pub fn translate(kernel: &KernelCode) -> Translation {
    let liveness = Liveness::of(kernel);
    let variables = variables(kernel);
    let mut writer = Writer {
        kernel,
        has_plain_barriers: has_plain_barriers(kernel, &variables),
        variables,
        lasting: liveness.between_blocks(),
        functions: String::new(),
        numbers: HashMap::new(),
        shapes: Vec::new(),
    };
    let (mut entries, mut blocks) = (String::new(), String::new());
    let mut order: Vec<_> = kernel.blocks.iter().enumerate().collect();
    order.sort_by_key(|(_, block)| block.rank);
    for (index, block) in order {
        entries += &format!("case {index}: goto block_{index};\n");
        let steps = writer.steps(index, liveness.after_steps(block));
        blocks += &format!("block_{index}: {{\n{steps}{}}}\n", writer.exit(index, block));
    }
    let ranks: Vec<_> = kernel.blocks.iter().map(|block| block.rank.to_string()).collect();
    let source = [
        include_str!("lanes.h"),
        &native::constants(),
        &format!("static const u32 RANKS[] = {{{}}};\n", ranks.join(", ")),
        &format!("const bool HAS_PLAIN_BARRIERS = {};\n", writer.has_plain_barriers),
        include_str!("frame.h"),
        include_str!("schedule.h"),
        include_str!("memory.h"),
        &shared_regions(kernel),
        &writer.functions,
        &include_str!("run.h").replace("ENTRIES;", &entries).replace("BLOCKS;", &blocks),
    ]
    .concat();
    let at_entry = &liveness.at_start[kernel.main().entry];
    let is_needed = |slot: &Slot| kernel.functions.len() > 1 || at_entry.contains(*slot);
    Translation { source, cleared: kernel.cleared.iter().copied().filter(is_needed).collect() }
}

/// The registers that are not constants.
fn variables(kernel: &KernelCode) -> SlotSet {
    let mut variables = SlotSet::new(kernel);
    let steps = kernel.blocks.iter().flat_map(|block| &block.steps);
    variables.add(steps.flat_map(|step| step.results.iter().copied()));
    variables.add(kernel.specials.iter().map(|&(_, slot)| slot));
    variables.add(kernel.functions.iter().map(|function| function.frame_pointer));
    variables
}

/// Whether every barrier of the kernel is an ordinary `__syncthreads`.
fn has_plain_barriers(kernel: &KernelCode, variables: &SlotSet) -> bool {
    kernel.blocks.iter().all(|block| match block.exit {
        Exit::Barrier(Barrier { id, threads: None, waits: true, vote: None, .. }) => {
            !variables.contains(id) && kernel.registers.get(id, 0) == 0
        }
        _ => !matches!(block.exit, Exit::Barrier(_)),
    })
}

fn shared_regions(kernel: &KernelCode) -> String {
    let mut text = "INLINE Region shared_region(const Frame &frame, u64 offset) {\n".to_owned();
    for Range { start, end } in kernel.shared.iter().map(|variable| &variable.range) {
        text += &format!("if (offset < {end}) return {{{start}, {}}};\n", end - start);
    }
    text + &format!("return {{{}, frame.dynamic_shared_bytes}};\n}}\n", kernel.dynamic_shared)
}

fn row(slot: Slot) -> String {
    let rows = if slot.class == RegisterClass::Wide { "wide" } else { "narrow" };
    format!("{rows} + {}", slot.index * LANES)
}

fn active_lanes(guard: Option<Guard>) -> String {
    let guarded =
        |Guard { predicate, flip }| format!("(lanes & (predicates[{predicate}] ^ {flip}u))");
    guard.map_or("lanes".to_owned(), guarded)
}

/// What the shape of an access depends on: its base, its size and its guard.
type ShapeKey = (Slot, u32, Option<(Slot, u32)>);

struct Writer<'a> {
    kernel: &'a KernelCode,
    has_plain_barriers: bool,
    variables: SlotSet,
    lasting: SlotSet,
    functions: String,
    /// The number of each stretch's function. Unrolled loops and inlined calls repeat them.
    numbers: HashMap<String, usize>,
    /// The shapes that are known at this point of the basic block, each with the step that found
    /// it.
    shapes: Vec<(ShapeKey, usize)>,
}

impl Writer<'_> {
    fn steps(&mut self, block: usize, mut live: SlotSet) -> String {
        let steps = &self.kernel.blocks[block].steps;
        let steps: Vec<_> = steps.iter().map(|step| (step, formula::of(step))).collect();
        let alike = steps.chunk_by(|one, next| one.1.is_some() && next.1.is_some());
        let mut pieces = Vec::new();
        for piece in alike.flat_map(|alike| alike.chunks(MAX_STRETCH_STEPS)).rev() {
            let body =
                stretch::function_body(self.kernel, &self.variables, piece, &live, &self.lasting);
            let is_read = piece[0].0.results.iter().any(|&slot| live.contains(slot));
            pieces.push((piece, body, is_read));
            piece.iter().rev().for_each(|(step, _)| live.step_back(step));
        }
        let (mut text, mut first) = (String::new(), 0);
        self.shapes.clear();
        for (piece, body, is_read) in pieces.into_iter().rev() {
            let attempt = match body {
                Some(body) => Some(self.stretch(body)),
                None => self.access(piece[0].0, first, is_read, &mut text),
            };
            let (attempt, end) =
                (attempt.unwrap_or_else(|| "false".to_owned()), first + piece.len());
            text += &format!(
                "if (__builtin_expect(!{attempt}, 0)) \
                 frame.is_due |= frame.interpret(frame.context, &warp, {block}, {first}, {end}, lanes);\n"
            );
            let is_written =
                |slot: Slot| piece.iter().any(|(step, _)| step.results.contains(&slot));
            self.shapes.retain(|&((base, _, guard), _)| {
                !is_written(base) && guard.is_none_or(|(predicate, _)| !is_written(predicate))
            });
            first = end;
        }
        text
    }

    fn stretch(&mut self, body: String) -> String {
        let next = self.numbers.len();
        let number = self.numbers.entry(body).or_insert_with_key(|body| {
            self.functions += &format!("OUTLINE bool stretch_{next}{body}");
            next
        });
        format!("stretch_{number}(narrow, wide, predicates, frame.parameters, lanes)")
    }

    /// The call that tries to make an access. What has to come before it is added to `text`.
    fn access(
        &mut self,
        step: &Step,
        index: usize,
        is_read: bool,
        text: &mut String,
    ) -> Option<String> {
        let StepKind::Access(access, addressing) = step.kind else { return None };
        let (&base, values) = step.sources.split_first()?;
        let registers = if access.op == AccessOp::Load { &step.results[..] } else { values };
        let (class, is_shared) = (registers[0].class, addressing.window == SHARED_WINDOW);
        let is_ordinary = (is_shared
            || (addressing.window == 0 && base.class == RegisterClass::Wide))
            && ![base.class, class, access.kind.class()].contains(&RegisterClass::Predicate)
            && (class == RegisterClass::Wide || access.kind.bits() < 64)
            && values.iter().chain(&step.results).all(|slot| slot.class == class);
        is_ordinary.then_some(())?;
        let [base_type, element, register] =
            [word(base.class), access.kind.resized(access.kind.bits()), word(class)].map(type_name);
        let kind =
            format!("Access<{is_shared}, {base_type}, {element}, {register}, {}>", access.elements);
        let (bases, lanes) = (row(base), active_lanes(step.guard));
        let place = format!("{bases}, {}ull, {lanes}", addressing.offset);
        let rows = registers.iter().map(|&slot| row(slot)).collect::<Vec<_>>().join(", ");
        let (method, rows) = match access.op {
            AccessOp::Load if access.elements == 1 => ("load", rows),
            AccessOp::Load => ("load_any", format!("{{{rows}}}")),
            AccessOp::Store => ("store", format!("{{{rows}}}")),
            AccessOp::Atomic { op, .. } => {
                let is_word = matches!(access.kind, Type::Signed(32) | Type::U32);
                let counts = op == AtomicOp::Add && is_word && class == RegisterClass::Narrow;
                let olds = step
                    .results
                    .first()
                    .filter(|_| is_read)
                    .map_or("nullptr".to_owned(), |&slot| row(slot));
                return (is_shared && counts)
                    .then(|| format!("{kind}::add(frame, {place}, {rows}, {olds})"));
            }
        };
        let bytes = access.kind.bits() / 8 * u32::from(access.elements);
        let key = (base, bytes, step.guard.map(|guard| (slot_of(guard), guard.flip)));
        let known = self.shapes.iter().find(|(other, _)| *other == key).map(|&(_, at)| at);
        let shape = known.unwrap_or_else(|| {
            self.shapes.push((key, index));
            *text += &format!(
                "Shape shape_{index};\nshape_of<{base_type}, {bytes}>(shape_{index}, {bases}, {lanes});\n"
            );
            index
        });
        Some(format!("{kind}::{method}(frame, shape_{shape}, {place}, {rows})"))
    }

    /// Takes the basic block's exit, or returns if that is the scheduler's job.
    fn exit(&self, index: usize, block: &BasicBlock) -> String {
        let give_up = format!("return {{{index}, lanes}};\n");
        let go = |next: usize| {
            let rank = self.kernel.blocks[next].rank;
            format!("if (horizon > {rank}) goto block_{next};\nblock = {next};\ngoto wait;\n")
        };
        // The checks of barriers need to know more about arrivals and ends than this code notes.
        let (is_watched, onward) = match block.exit {
            _ if block.polls => return give_up,
            Exit::Jump(next) => ("0", go(next)),
            Exit::Branch { guard, taken, next } => {
                let text = format!(
                    "taking = {};\nif (taking == lanes) {{ {}}}\nif (!taking) {{ {}}}\n\
                     taken = {taken}, block = {next};\ngoto diverge;\n",
                    active_lanes(Some(guard)),
                    go(taken),
                    go(next)
                );
                ("0", text)
            }
            Exit::Barrier(Barrier { next, .. }) if self.has_plain_barriers => {
                ("frame.is_watched", format!("block = {next};\ngoto arrive;\n"))
            }
            Exit::Finish { .. } if self.kernel.functions.len() == 1 => {
                ("frame.is_watched", "goto finish;\n".to_owned())
            }
            _ => return give_up,
        };
        let (ticks, cost, activity) = (block.ticks.0, block.compiled.cost.0, block.activity.bits());
        format!(
            "if (__builtin_expect(frame.is_due | {is_watched} || warp.ticks + {ticks} >= limit, 0)) \
             {give_up}warp.ticks += {ticks}, frame.cost += {cost}, frame.activity |= {activity};\n\
             {onward}"
        )
    }
}
