//! Makes the graph from a kernel's basic blocks.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::{
    Callee, Exit, FrameChange, Graph, Guard, MAX_STEPS, Node, Op, OpKind, Operand, PLACES, Scope,
    StepAt, number_of, reachable,
};
use crate::cuda::ptx::RegisterClass;
use crate::emulator::compile::formula;
use crate::emulator::interpret::builtins::Builtin;
use crate::emulator::ir::{self, Barrier, FunctionCall, KernelCode, Slot, StepKind};

/// `None` if the kernel is too large.
pub(in crate::emulator::compile) fn build<'a>(kernel: &'a KernelCode) -> Option<Graph<'a>> {
    let steps = kernel.blocks.iter().flat_map(|block| &block.steps);
    let callees = kernel.functions.iter().rev().skip(1).map(|function| &function.frame_pointer);
    let specials = kernel.specials.iter().map(|(_, slot)| slot);
    let changing = steps.flat_map(|step| &step.results).chain(callees).chain(specials);
    let changing = changing.copied().map(number_of).collect();
    let mut builder = Builder { kernel, changing, nodes: Vec::new(), called: Vec::new(), steps: 0 };
    let entry = builder.add_function(kernel.functions.len() - 1, Scope::default())?;
    let mut kept = reachable(&builder.nodes, entry, |_| true);
    let mut outlined = Vec::new();
    while let Some(&function) = builder.called.get(outlined.len()) {
        let start = builder.add_outlined(function)?;
        outlined.push((function, kept.len()));
        kept.extend(reachable(&builder.nodes, start, |_| true));
    }

    let numbered = builder.nodes.into_iter().enumerate();
    let renumber = |(old, mut node): (usize, Node<'a>)| {
        kept.binary_search(&old).ok()?;
        for target in node.exit.targets_mut() {
            *target = kept.partition_point(|other| other < target);
        }
        Some(node)
    };
    (kept[0] == entry).then(|| Graph { nodes: numbered.filter_map(renumber).collect(), outlined })
}

struct Builder<'a> {
    kernel: &'a KernelCode,
    /// The slots that do not hold a constant.
    changing: FxHashSet<usize>,
    nodes: Vec<Node<'a>>,
    /// The functions that some call reaches without being inlined.
    called: Vec<usize>,
    steps: usize,
}

impl<'a> Builder<'a> {
    fn operand(&self, slot: Slot) -> Operand {
        let special = self.kernel.special_in(slot);
        match PLACES.iter().position(|&place| Some(place) == special) {
            Some(place) => Operand::Place(place),
            None if self.changing.contains(&number_of(slot)) => Operand::Value(number_of(slot)),
            None => Operand::Constant(slot.class, self.kernel.registers.get(slot, 0)),
        }
    }

    fn guard(&self, guard: ir::Guard) -> Guard {
        let predicate =
            self.operand(Slot { class: RegisterClass::Predicate, index: guard.predicate });
        Guard { predicate, is_negated: guard.flip != 0 }
    }

    fn op(&self, at: StepAt<'a>) -> Option<Op<'a>> {
        let kind = match &at.step.kind {
            // An exchange reads the offered register itself, since its lanes are always together.
            StepKind::Offer(_) | StepKind::Fence { .. } => return None,
            // What the other built-in functions do cannot be undone.
            StepKind::CallBuiltin(call) if call.builtin != Builtin::Printf => OpKind::GiveUp,
            StepKind::Trap | StepKind::Unsupported(_) => OpKind::GiveUp,
            _ => formula::of(at.step)
                .map_or(OpKind::Step(at), |formula| OpKind::Formula(at, formula)),
        };
        Some(Op {
            kind,
            guard: at.step.guard.map(|guard| self.guard(guard)),
            results: at.step.results.iter().copied().map(number_of).collect(),
            sources: at.step.sources.iter().map(|&slot| self.operand(slot)).collect(),
        })
    }

    /// Adds a node that stands for no basic block.
    fn add_node(&mut self, scope: Scope, ops: Vec<Op<'a>>, exit: Exit) -> usize {
        self.nodes.push(Node { block: None, scope, ops, exit });
        self.nodes.len() - 1
    }

    /// Adds a copy of a function whose frame follows that of `outer`, and gives its entry. Its
    /// returns lead to the node that is added next.
    fn add_function(&mut self, index: usize, outer: Scope) -> Option<usize> {
        let (kernel, function) = (self.kernel, &self.kernel.functions[index]);
        let end = kernel.functions.get(index + 1).map_or(kernel.blocks.len(), |next| next.entry);
        let mut blocks: Vec<usize> = (function.entry..end).collect();
        blocks.sort_by_key(|&block| kernel.blocks[block].rank);
        let scope = Scope { frame_end: outer.frame_end + function.frame_bytes, ..outer };
        // Until the end, an exit names basic blocks, and `end` stands for the return. `unresolved`
        // has each such node, with how many of its targets are basic blocks.
        let (mut node_of, mut unresolved) = (vec![0; blocks.len() + 1], Vec::new());
        for block in blocks {
            let code = &kernel.blocks[block];
            self.steps += code.steps.len() + 1;
            (self.steps <= MAX_STEPS).then_some(())?;
            let steps = code.steps.iter().enumerate();
            let mut ops: Vec<Op> = steps
                .filter_map(|(at, step)| self.op(StepAt { step, place: (block, at) }))
                .collect();
            let gives_up =
                ops.iter().any(|op| matches!(op.kind, OpKind::GiveUp) && op.guard.is_none());
            let exit =
                if gives_up { Exit::GiveUp } else { self.exit(&code.exit, scope, end, &mut ops) };
            if matches!(exit, Exit::GiveUp) {
                ops.clear();
            }
            node_of[block - function.entry] = self.nodes.len();
            self.nodes.push(Node { block: Some(block), scope, ops, exit });
            match &code.exit {
                ir::Exit::Call(call) if !gives_up => self.add_call(call, outer.frame_end, scope)?,
                ir::Exit::Table { index, targets } if !gives_up => {
                    unresolved.extend(self.add_tests(*index, targets, scope).map(|node| (node, 1)))
                }
                _ => {}
            }
            unresolved.push((self.nodes.len() - 1, usize::MAX));
        }
        node_of[end - function.entry] = self.nodes.len();
        for (node, count) in unresolved {
            for target in self.nodes[node].exit.targets_mut().into_iter().take(count) {
                *target = node_of[*target - function.entry];
            }
        }
        Some(node_of[0])
    }

    fn add_outlined(&mut self, index: usize) -> Option<usize> {
        let scope = Scope { is_outlined: true, ..Scope::default() };
        let start = self.add_node(scope, vec![self.set_frame(index, 0)], Exit::GiveUp);
        self.nodes[start].exit = Exit::Jump(self.add_function(index, scope)?);
        self.add_node(scope, Vec::new(), Exit::Return);
        Some(start)
    }

    fn exit(&self, exit: &ir::Exit, scope: Scope, returns_to: usize, ops: &mut Vec<Op>) -> Exit {
        match *exit {
            ir::Exit::Jump(next) | ir::Exit::Call(FunctionCall { next, .. }) => Exit::Jump(next),
            ir::Exit::Branch { guard, taken, next } => {
                Exit::Branch { guard: self.guard(guard), taken, next }
            }
            // Its tests are the nodes that follow.
            ir::Exit::Table { .. } => Exit::Jump(self.nodes.len() + 1),
            ir::Exit::Return => Exit::Jump(returns_to),
            ir::Exit::WarpSync { members, next, .. } => {
                ops.push(Op::new(OpKind::Meet, Vec::new(), vec![self.operand(members)]));
                Exit::Jump(next)
            }
            // A C++ function must return to its caller, with all its lanes.
            _ if scope.is_outlined => Exit::GiveUp,
            ir::Exit::Finish { .. } => Exit::Finish,
            ir::Exit::Barrier(Barrier { id, threads: None, waits: true, vote, next, .. })
                if matches!(self.operand(id), Operand::Constant(..)) =>
            {
                Exit::Barrier { vote: vote.map(|vote| self.guard(vote)), next }
            }
            ir::Exit::Barrier(_) => Exit::GiveUp,
        }
    }

    /// Adds a branch to each target of a jump table, and gives those nodes.
    fn add_tests(&mut self, index: Slot, targets: &[usize], scope: Scope) -> Range<usize> {
        let mut cases: BTreeMap<usize, Vec<u64>> = BTreeMap::new();
        targets
            .iter()
            .zip(0..)
            .for_each(|(&target, case)| cases.entry(target).or_default().push(case));
        let class = RegisterClass::Predicate;
        let spare = number_of(Slot { class, index: self.kernel.registers.count(class) });
        let (guard, first) =
            (Guard { predicate: Operand::Value(spare), is_negated: false }, self.nodes.len());
        self.steps += targets.len();
        for (taken, numbers) in cases {
            let test = Op::new(OpKind::IsAmong(numbers), vec![spare], vec![self.operand(index)]);
            self.add_node(
                scope,
                vec![test],
                Exit::Branch { guard, taken, next: self.nodes.len() + 1 },
            );
        }
        first..self.add_node(scope, Vec::new(), Exit::GiveUp)
    }

    fn set_frame(&self, function: usize, start: usize) -> Op<'a> {
        let pointer = number_of(self.kernel.functions[function].frame_pointer);
        Op::new(OpKind::SetFrame(start), vec![pointer], Vec::new())
    }

    fn callee(&self, call: &FunctionCall, function: usize, caller: Range<usize>) -> Callee {
        let callee = &self.kernel.functions[function];
        let copy = |(from, from_frame): (&Range<usize>, usize),
                    (to, to_frame): (&Range<usize>, usize)| {
            let start = from_frame + from.start;
            (start..start + from.len().min(to.len()), to_frame + to.start)
        };
        let arguments = call.arguments.iter().zip(&callee.parameters);
        let arguments = arguments.map(|(from, to)| copy((from, caller.start), (to, caller.end)));
        let result = callee.result.iter().zip(&call.result);
        let result = result.map(|(from, to)| copy((from, caller.end), (to, caller.start)));
        let changes = [
            FrameChange {
                cleared: caller.end..caller.end + callee.frame_bytes,
                copies: arguments.collect(),
            },
            FrameChange { cleared: 0..0, copies: result.collect() },
        ];
        Callee { function, changes }
    }

    /// Puts the call between the last node and its exit. The caller's frame starts at `frame`.
    fn add_call(&mut self, call: &FunctionCall, frame: usize, scope: Scope) -> Option<()> {
        let (target, from) = (self.operand(call.target), self.nodes.len() - 1);
        let (_, functions) = self.kernel.functions.split_last()?;
        let may_be_called = |&index: &usize| match target {
            Operand::Constant(_, address) => functions[index].address == address,
            _ => functions[index].parameters.len() == call.arguments.len(),
        };
        let callees = (0..functions.len()).filter(may_be_called);
        let mut callees: Vec<_> =
            callees.map(|index| self.callee(call, index, frame..scope.frame_end)).collect();
        let is_inlined = |callee: &mut Callee| {
            matches!(target, Operand::Constant(..)) && functions[callee.function].saved.is_empty()
        };
        let Some(Callee { function, changes }) = callees.pop_if(is_inlined) else {
            for callee in &callees {
                if !self.called.contains(&callee.function) {
                    self.called.push(callee.function);
                }
            }
            self.steps += callees.len();
            self.nodes[from].ops.push(Op::new(OpKind::Call(callees), Vec::new(), vec![target]));
            return Some(());
        };
        let [enter, leave] =
            changes.map(|change| Op::new(OpKind::ChangeFrames(change), Vec::new(), Vec::new()));
        let (set_frame, inner) =
            (self.set_frame(function, scope.frame_end), Scope { depth: scope.depth + 1, ..scope });
        self.nodes[from].ops.extend([enter, set_frame]);
        let entry = self.add_function(function, inner)?;
        let exit = std::mem::replace(&mut self.nodes[from].exit, Exit::Jump(entry));
        self.add_node(inner, vec![leave], exit);
        Some(())
    }
}
