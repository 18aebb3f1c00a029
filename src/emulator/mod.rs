//! The CPU device: a process that runs a program's PTX and answers its CUDA calls.
//!
//! It runs in the sandbox beside the program, since the PTX is as untrusted as the rest.
//!
//! | Part | Its job |
//! |---|---|
//! | `api` | Answers the CUDA calls, and queues their work |
//! | `ir` | Turns a kernel's PTX into basic blocks of typed steps |
//! | `grid` | Spreads a launch's thread blocks over the cores |
//! | `interpret` | Runs one thread block on `memory`, and can check and count each access |
//! | `compile` | Makes machine code for kernels that run long |
//! | `native` | Runs one thread block in that machine code, and undoes it if it gives up |
//! | `errands` | Has the grader compile a kernel, or say whether the program can finish |
//! | `routines` | Does the arithmetic of NVIDIA's libraries |
//! | `analyses` | Turns what launches and copies did into faults, notes and a profile |
//! | `budget` | Limits the student's time, our effort, and how much is checked and counted |

mod analyses;
mod api;
mod budget;
pub mod compile;
pub mod errands;
mod grid;
mod interpret;
mod ir;
mod launch;
mod memory;
mod native;
mod routines;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

pub use self::memory::ANSWERS;
use crate::cuda::ptx;
use crate::cuda::source_map::SourceMap;
use crate::evidence::{Filling, Kernel, Question};
use crate::shim::protocol::{Experiments, MEMORY_BYTES, MEMORY_FD};

pub const SUBCOMMAND: &str = "__cpu-device";

/// The device's end of its socket to the shim. The descriptors before it are the shim's.
pub const DEVICE_SOCKET_FD: RawFd = MEMORY_FD + 1;
/// A file that holds the [`Settings`] as JSON.
pub const SETTINGS_FD: RawFd = MEMORY_FD + 2;
/// The device's end of the socket over which it has its [errands] run.
pub const ERRANDS_FD: RawFd = MEMORY_FD + 3;
/// Where the device writes its records for the grader.
pub const RECORDS_FD: RawFd = MEMORY_FD + 4;

/// What the grader tells the device about a run.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// The compute capability to report, times ten.
    pub arch: u32,
    /// How many devices the program sees.
    pub devices: usize,
    /// The assignment asked for only one, so the others must not shorten the modelled time.
    pub models_one_card: bool,
    /// The registers and memory that ptxas gave each kernel, by its mangled name.
    pub kernels: HashMap<String, Kernel>,
    /// The program's time limit, which sets the work allowed.
    pub seconds: u32,
    /// How many bytes the program may allocate through CUDA.
    pub memory_limit: u64,
    /// Whether to look for faults in kernels.
    pub inspects: bool,
    /// Whether to keep what the host is given, so that it can be run again without the kernels.
    pub keeps_answers: bool,
    /// The name of the card that is modelled.
    pub card: String,
    /// Whether to put a profile into the trace.
    pub profiles: bool,
    /// Whether to say where the values came from that reach the host.
    pub follows_values: bool,
    pub question: Option<Question>,
    /// No score depends on the run, so it is given up early if it is long.
    pub is_for_advice: bool,
    /// Multiplies the allowances for checking and counting, and the effort of a twin.
    pub check_budget: u32,
    /// A GPU makes the same run, so this one (its twin) may stop early.
    pub is_twin: bool,
    /// In a run that only forecasts the work, what is charged for launches in place of running them.
    pub launch_costs: Option<Vec<errands::LaunchCost>>,
    pub native: compile::Policy,
    /// What fresh memory holds, in a run that shows whether that matters.
    pub filling: Option<Filling>,
    pub map: SourceMap,
    pub experiments: Experiments,
    /// The BLAKE3 hash of each module of PTX that the build made. The device loads no other.
    pub built_modules: Vec<[u8; 32]>,
}

/// The C++ for a small kernel, with which to try the compiler that makes machine code.
pub fn sample_source() -> Result<String> {
    let file = File::from(memfd_create("device", MemfdFlags::CLOEXEC)?);
    file.set_len(MEMORY_BYTES)?;
    let module = ptx::parse(include_str!("compile/sample.ptx"))?;
    let library = ir::library::Library::load(vec![module], &mut memory::Memory::new(&file)?)?;
    let kernel = ir::kernel(&library, (0, 0), interpret::closures::compile);
    let kernel = kernel.map_err(anyhow::Error::msg)?;
    let translation = compile::translate(&kernel, [32, 1, 1], compile::compiler::Vectors::widest());
    Ok(translation.context("the sample is too large")?.0)
}

pub fn main() -> Result<()> {
    crate::sandbox::shield_companion()?;
    // SAFETY: the grader opens these descriptors for us, and nothing else in this process uses them.
    let [trace, memory, socket, settings, grader] =
        [RECORDS_FD, MEMORY_FD, DEVICE_SOCKET_FD, SETTINGS_FD, ERRANDS_FD]
            .map(|number| unsafe { OwnedFd::from_raw_fd(number) });
    // This thread works too, which spares each launch two switches between threads.
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global()?;
    let settings = serde_json::from_reader(BufReader::new(File::from(settings)))?;
    let memory = memory::Memory::new(&memory.into())?;
    let socket = File::from(socket);
    let shim = api::ShimConnection::new(socket.try_clone()?, socket);
    Ok(api::serve(settings, memory, shim, trace.into(), errands::ask_over(grader.into()))?)
}
