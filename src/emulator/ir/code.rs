//! A kernel that is ready to run: its basic blocks, its registers and its source lines.

use std::ops::Range;
use std::sync::Arc;

use super::registers::{Mask, Registers, Slot};
use super::step::{Guard, Step, StepKind};
use crate::cuda::ptx::SpecialRegister;
use crate::emulator::budget::{Effort, Ticks};
use crate::emulator::interpret::WarpContext;
use crate::emulator::ir::machine::MachineCost;
use crate::evidence::Activity;

#[derive(Default)]
pub struct KernelCode {
    pub blocks: Vec<BasicBlock>,
    /// The kernel itself is the last, after the device functions that it can call.
    pub functions: Vec<FunctionCode>,
    /// The registers that a new warp starts with. Constants are registers that nothing writes.
    pub registers: Registers,
    /// The registers that could be read before they are written. Each thread block zeroes them.
    pub cleared: Vec<Slot>,
    pub specials: Vec<(SpecialRegister, Slot)>,
    pub shared: Vec<SharedVariable>,
    /// The offset at which `extern __shared__` arrays start.
    pub dynamic_shared: u64,
    pub uses_dynamic_shared: bool,
    /// Its thread blocks may depend on each other's writes, through volatile accesses or the
    /// results of atomics.
    pub communicates: bool,
    pub has_global_atomic: bool,
    /// It may be signalling to the host while it runs.
    pub signals_host: bool,
    pub uses_heap: bool,
    /// It calls the device runtime, so it needs memory for the arguments of child launches.
    pub calls_runtime: bool,
    pub has_fence: bool,
    /// It reads the result of an `atomicCAS` or an `atomicExch`, as taking a lock does.
    pub may_lock: bool,
    pub has_exchange: bool,
    /// Even with no race, what it prints or computes can depend on the order of its threads.
    pub depends_on_order: bool,
    /// There is one site for each PTX instruction, and a second for the store of a `cp.async`.
    pub sites: Vec<InstructionSite>,
    pub lines: Vec<SourceLine>,
}

impl KernelCode {
    pub fn main(&self) -> &FunctionCode {
        self.functions.last().expect("a kernel is its own last function")
    }

    /// The special register that a slot holds, if it holds one.
    pub fn special_in(&self, slot: Slot) -> Option<SpecialRegister> {
        self.specials.iter().find(|(_, own)| *own == slot).map(|&(special, _)| special)
    }

    /// The path and line of a site, then those of the calls that it was inlined into.
    pub fn source_lines(&self, site: usize) -> impl Iterator<Item = (&str, u32)> + Clone {
        self.lines_from(self.sites[site].line)
    }

    pub fn lines_from(&self, line: Option<usize>) -> impl Iterator<Item = (&str, u32)> + Clone {
        std::iter::successors(line, |&inner| self.lines[inner].caller)
            .filter_map(|index| Some((self.lines[index].path.as_deref()?, self.lines[index].line)))
    }
}

#[derive(Default)]
pub struct BasicBlock {
    pub steps: Vec<Step>,
    pub exit: Exit,
    /// The site of the instruction that ends it.
    pub exit_site: usize,
    /// The machine instructions that a GPU would run for each step.
    pub machine: Vec<MachineCost>,
    /// What the back end made of the steps.
    pub compiled: CompiledSteps,
    /// Among a warp's divergent paths the lowest rank runs first, which brings them together again.
    pub rank: usize,
    pub ticks: Ticks,
    /// It reads something that another thread may be about to change, so a loop here may be a wait.
    pub polls: bool,
    pub activity: Activity,
}

impl BasicBlock {
    /// Whether it follows the wait in a shuffle, a vote or the like.
    pub fn ends_exchange(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.kind, StepKind::Receive(_)))
    }
}

/// A basic block's steps as code. There is one action for each step.
#[derive(Default)]
pub struct CompiledSteps {
    pub actions: Vec<(Option<Guard>, Action)>,
    /// The cost of each step, and that of them all with the exit.
    pub costs: Vec<Effort>,
    pub cost: Effort,
}

/// One compiled step. It gets the lanes that are active and pass its guard, of which there is at
/// least one.
pub type Action = Box<dyn Fn(&mut WarpContext, Mask) + Send + Sync>;

/// How a basic block ends. Other basic blocks are named by their indexes.
#[derive(Default)]
pub enum Exit {
    Jump(usize),
    Branch {
        guard: Guard,
        taken: usize,
        next: usize,
    },
    Table {
        index: Slot,
        targets: Vec<usize>,
    },
    Call(FunctionCall),
    #[default]
    Return,
    /// The threads end. `after` is the last non-empty basic block on the way here.
    Finish {
        after: usize,
    },
    /// `__syncthreads` and its relatives.
    Barrier(Barrier),
    /// Waits for the lanes named in `members`, as every `_sync` warp function does.
    WarpSync {
        members: Slot,
        site: usize,
        next: usize,
    },
}

impl Exit {
    pub fn redirect(&mut self, from: usize, to: usize) {
        let targets = match self {
            Exit::Jump(next) => vec![next],
            Exit::Branch { taken, next, .. } => vec![taken, next],
            _ => Vec::new(),
        };
        targets.into_iter().filter(|target| **target == from).for_each(|target| *target = to);
    }

    /// The basic blocks of the same function that can follow.
    pub fn successors(&self) -> Vec<usize> {
        match self {
            Exit::Jump(next)
            | Exit::WarpSync { next, .. }
            | Exit::Call(FunctionCall { next, .. })
            | Exit::Barrier(Barrier { next, .. }) => vec![*next],
            Exit::Branch { taken, next, .. } => vec![*next, *taken],
            Exit::Table { targets, .. } => targets.clone(),
            Exit::Return | Exit::Finish { .. } => Vec::new(),
        }
    }
}

pub struct Barrier {
    pub id: Slot,
    /// How many threads it waits for, if not all.
    pub threads: Option<Slot>,
    /// Its site, if every thread of the block must come to this same instruction.
    pub site: Option<usize>,
    /// This is false for `bar.arrive`.
    pub waits: bool,
    /// The predicate that `__syncthreads_count` and the like count.
    pub vote: Option<Guard>,
    pub next: usize,
}

pub struct FunctionCall {
    /// The register that holds the callee's address.
    pub target: Slot,
    pub caller: usize,
    pub site: usize,
    /// Where the arguments are in the caller's frame, and where the result goes.
    pub arguments: Vec<Range<usize>>,
    pub result: Option<Range<usize>>,
    pub next: usize,
}

/// A function has registers of its own, and a frame in each lane's local memory.
pub struct FunctionCode {
    pub address: u64,
    pub entry: usize,
    pub frame_pointer: Slot,
    pub frame_bytes: usize,
    pub parameters: Vec<Range<usize>>,
    pub result: Option<Range<usize>>,
    /// The registers that a call must preserve, because the function may already be running.
    pub saved: Vec<Slot>,
}

/// This much is left empty around each shared variable, so that an overrun misses the next one.
pub const SHARED_GAP: u64 = 1024;

#[derive(Clone, Debug)]
pub struct SharedVariable {
    pub name: String,
    pub range: Range<u64>,
}

/// What an instruction does to memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum AccessKind {
    /// A load, or any instruction that writes no memory.
    #[default]
    Read,
    Write,
    /// An atomic addition, increment or decrement.
    Accumulate,
    /// Any other atomic.
    Replace,
}

/// What the fault checks need to know about one instruction.
#[derive(Default)]
pub struct InstructionSite {
    /// An index into the kernel's lines.
    pub line: Option<usize>,
    pub kind: AccessKind,
    /// It is a strong load or store, which an atomic is not.
    pub is_volatile: bool,
    /// It is a strong access that is meant to synchronise, and not just to move data.
    pub is_signal: bool,
    pub is_block_scoped: bool,
    pub is_swap: bool,
    /// It loads a value that is used only in comparisons.
    pub is_only_tested: bool,
    /// It is a load, or an atomic whose result is used.
    pub reads_value: bool,
    pub acquires: bool,
    pub releases: bool,
    /// It stores a value that is the same for the whole launch.
    pub stores_constant: bool,
    pub is_texture: bool,
    /// It is an atomic increment by 1.
    pub adds_one: bool,
}

impl InstructionSite {
    /// PTX calls such an access weak.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        !self.is_volatile && matches!(self.kind, AccessKind::Read | AccessKind::Write)
    }
}

pub struct SourceLine {
    pub path: Option<Arc<str>>,
    pub line: u32,
    /// The index of the line that this one was inlined into.
    pub caller: Option<usize>,
}
