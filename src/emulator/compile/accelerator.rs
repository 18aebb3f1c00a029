//! Decides when a kernel is compiled.
//!
//! The decision rests on counted work, and the device waits for the compiler. So a run does the same
//! whether the code comes from the cache or not, and on a slow machine as on a fast one.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::compiler::Vectors;
use super::program::Layout;
use crate::emulator::budget::Effort;
use crate::emulator::errands::{Ask, Errand};
use crate::emulator::grid::Habits;
use crate::emulator::ir::KernelCode;
use crate::emulator::native::NativeCode;

/// A kernel is compiled once interpreting it will take a good part of the time that compiling does.
const HOT: u64 = 150_000_000;
const HOT_FOR_EACH_INSTRUCTION: u64 = 300_000;

/// Until a kernel has run more often than this, repeats of a launch may all be replayed.
const RUNS_BEFORE_REPLAY: u64 = 2;

/// When kernels are compiled. Tests choose with `CUGRADE_NATIVE`, to compare the two back ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Policy {
    #[default]
    Hot,
    /// Each kernel is compiled for its first launch, and a failure to do so ends the run.
    Always,
    Never,
}

impl Policy {
    pub fn from_environment() -> Result<Policy> {
        let Some(name) = std::env::var_os("CUGRADE_NATIVE") else { return Ok(Policy::default()) };
        let policy = name.to_string_lossy().parse();
        policy.ok().context("CUGRADE_NATIVE must be `hot`, `always` or `never`")
    }
}

/// One kernel, with blocks of one layout.
struct History {
    /// This keeps the kernel's address, which is its key, from being used again.
    kernel: Rc<KernelCode>,
    spent: Effort,
    launches: u64,
    /// How many launches have run wholly in machine code, and what the cheapest of those cost.
    steady: u64,
    cheapest: Option<Effort>,
    was_tried: bool,
    code: Option<Rc<NativeCode>>,
    habits: Habits,
}

pub struct Accelerator {
    policy: Policy,
    vectors: Vectors,
    ask: Ask,
    histories: HashMap<(*const KernelCode, Layout), History>,
}

/// The accelerator, as one launch sees it.
pub struct Candidate<'a> {
    policy: Policy,
    vectors: Vectors,
    ask: &'a Ask,
    history: &'a mut History,
    block: [u32; 3],
    /// How many launches like this one are queued behind it.
    queued: u64,
}

impl Accelerator {
    pub fn new(policy: Policy, vectors: Vectors, ask: Ask) -> Accelerator {
        Accelerator { policy, vectors, ask, histories: HashMap::new() }
    }

    /// The counts are of the queued launches with this shape, and of those with these arguments too.
    pub fn for_launch(
        &mut self,
        kernel: &Rc<KernelCode>,
        block: [u32; 3],
        [alike, identical]: [u64; 2],
    ) -> Result<Candidate<'_>> {
        let Accelerator { policy, vectors, ask, histories } = self;
        let history =
            histories.entry((Rc::as_ptr(kernel), Layout::of(block))).or_insert_with(|| {
                let (spent, launches, steady, cheapest, was_tried, code, habits) =
                    Default::default();
                History {
                    kernel: kernel.clone(),
                    spent,
                    launches,
                    steady,
                    cheapest,
                    was_tried,
                    code,
                    habits,
                }
            });
        history.launches += 1;
        let queued = if history.launches > RUNS_BEFORE_REPLAY { alike } else { alike - identical };
        let mut candidate =
            Candidate { policy: *policy, vectors: *vectors, ask, history, block, queued };
        if candidate.policy == Policy::Always {
            candidate.compile()?;
        }
        Ok(candidate)
    }
}

impl Candidate<'_> {
    pub fn code(&self) -> Option<Rc<NativeCode>> {
        self.history.code.clone().filter(|_| !self.history.habits.is_futile())
    }

    pub fn habits(&mut self) -> &mut Habits {
        &mut self.history.habits
    }

    /// Counts what interpreting has just cost. `whole` is what the launch is expected to cost in
    /// all, and `left` the part of that which is still to come.
    pub fn add_work(&mut self, cost: Effort, left: Effort, whole: Effort) {
        self.history.spent += cost;
        let to_come = left.0.saturating_add(whole.0.saturating_mul(self.queued));
        let hot = HOT + HOT_FOR_EACH_INSTRUCTION * self.history.kernel.sites.len() as u64;
        if self.policy == Policy::Hot && self.history.spent.0.saturating_add(to_come) > hot {
            // Without the code the interpreter carries on.
            let _ = self.compile();
        }
    }

    /// Counts a launch that ran wholly in machine code, and says whether the queued ones like it
    /// would cost far more than is left.
    pub fn queue_exceeds(&mut self, cost: Effort, left: Effort) -> bool {
        /// By then a launch that can be replayed has been.
        const STEADY_LAUNCHES: u64 = 4;
        let cheapest = self.history.cheapest.map_or(cost, |known| known.min(cost));
        (self.history.cheapest, self.history.steady) = (Some(cheapest), self.history.steady + 1);
        self.history.steady > STEADY_LAUNCHES && cheapest.0.saturating_mul(self.queued) / 2 > left.0
    }

    fn compile(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.history.was_tried, true)
            && let Some((source, program)) =
                super::translate(&self.history.kernel, self.block, self.vectors)
        {
            let library =
                (self.ask)(Errand::Compile(source)).context("the compiler gave no code")?;
            self.history.code =
                Some(Rc::new(NativeCode::load(&self.history.kernel, program, &library)?));
        }
        Ok(())
    }
}
