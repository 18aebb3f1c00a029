//! The back end for hot kernels: they become C++, which g++ makes into vector code.
//!
//! Every check stays with the interpreter. Native code runs warps in the same order, gives the same
//! bits and counts the same work, so the moment at which it arrives changes only the speed.

pub mod compiler;
mod formula;
mod liveness;
mod source;
mod stretch;

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use self::compiler::CompileRequest;
use self::source::Translation;
use super::interpret::native::{NativeCode, NativeFunction};
use super::ir::{KernelCode, Step};

/// After a kernel has run for this long, its code is looked for in the cache.
const WARM: Duration = Duration::from_millis(20);
/// It is compiled once it has run for a good part of the time that compiling it takes.
const HOT: Duration = Duration::from_millis(300);
const HOT_FOR_EACH_INSTRUCTION: Duration = Duration::from_millis(1);
const MAX_INSTRUCTIONS: usize = 10_000;

/// When kernels are compiled. Tests choose with `CUGRADE_NATIVE`, to compare the two back ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Policy {
    #[default]
    Hot,
    /// Each kernel waits for its code, and a failure to make it ends the run.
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

/// The C++ for a kernel.
pub(super) fn source_of(kernel: &KernelCode) -> String {
    source::translate(kernel).source
}

pub fn can_compile(step: &Step) -> bool {
    formula::of(step).is_some()
}

/// Asks the compiler for a shared library, and gives `None` if there is none.
pub type Ask = Box<dyn FnMut(&CompileRequest) -> Option<Vec<u8>> + Send>;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Cold,
    NotCached,
    Asked,
}

struct Candidate {
    kernel: Rc<KernelCode>,
    time: Duration,
    stage: Stage,
}

type Job = (usize, Translation, bool);

/// Follows how much each kernel has run, and has the hot ones compiled while they go on running.
pub struct Accelerator {
    policy: Policy,
    candidates: Vec<Candidate>,
    jobs: Sender<Job>,
    /// Each candidate's index, whether a compile was allowed, and the code.
    results: Receiver<(usize, bool, Result<NativeCode>)>,
}

impl Accelerator {
    pub fn new(policy: Policy, mut ask: Ask) -> Accelerator {
        let ((jobs, pending), (done, results)) = (mpsc::channel::<Job>(), mpsc::channel());
        thread::spawn(move || {
            for (index, mut translation, may_compile) in pending {
                let source = std::mem::take(&mut translation.source);
                let library = ask(&CompileRequest { source, may_compile });
                let library = library.context("the compiler gave no code");
                let code = library.and_then(|library| load(translation, &library));
                let _ = done.send((index, may_compile, code));
            }
        });
        Accelerator { policy, candidates: Vec::new(), jobs, results }
    }

    /// Called before each launch. It waits only under [`Policy::Always`].
    pub fn prepare(&mut self, kernel: &Rc<KernelCode>) -> Result<()> {
        if self.policy == Policy::Always && kernel.native.get().is_none() {
            let _ = self.jobs.send((0, source::translate(kernel), true));
            let _ = kernel.native.set(self.results.recv()?.2?);
        }
        Ok(())
    }

    pub fn add_work(&mut self, kernel: &Rc<KernelCode>, time: Duration) {
        let is_wanted = self.policy == Policy::Hot && kernel.sites.len() <= MAX_INSTRUCTIONS;
        if !is_wanted || kernel.native.get().is_some() {
            return;
        }
        let known = self.candidates.iter().position(|other| Rc::ptr_eq(&other.kernel, kernel));
        let index = known.unwrap_or_else(|| {
            let (kernel, time) = (kernel.clone(), Duration::ZERO);
            self.candidates.push(Candidate { kernel, time, stage: Stage::Cold });
            self.candidates.len() - 1
        });
        for (index, was_compiled, code) in self.results.try_iter() {
            match code {
                Ok(code) => _ = self.candidates[index].kernel.native.set(code),
                Err(_) if !was_compiled => self.candidates[index].stage = Stage::NotCached,
                // The interpreter carries on.
                Err(_) => {}
            }
        }
        let Candidate { kernel, time: total, stage } = &mut self.candidates[index];
        *total += time;
        let hot = HOT + HOT_FOR_EACH_INSTRUCTION * kernel.sites.len() as u32;
        if (*stage == Stage::Cold && *total > WARM) || (*stage == Stage::NotCached && *total > hot)
        {
            *stage = Stage::Asked;
            let _ = self.jobs.send((index, source::translate(kernel), *total > hot));
        }
    }
}

fn load(translation: Translation, library: &[u8]) -> Result<NativeCode> {
    // The file stays open, or the loader would mistake the next one of this name for it.
    let file = Box::leak(Box::new(File::from(memfd_create("kernel", MemfdFlags::CLOEXEC)?)));
    file.write_all(library)?;
    // SAFETY: the library was compiled from our translation, which has no initialiser. It is never
    // unloaded, so its functions stay valid.
    let library =
        unsafe { libloading::Library::new(format!("/proc/self/fd/{}", file.as_raw_fd())) };
    let library = Box::leak(Box::new(library?));
    // SAFETY: `run.h` gives the function this signature.
    let function = *unsafe { library.get::<NativeFunction>("run") }?;
    Ok(NativeCode { function, cleared: translation.cleared })
}
