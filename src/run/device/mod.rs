//! Where a program runs. Everything else sees only [`Device`] and the runs that it gives back.

mod arrays;
mod call_list;
mod confirmation;
mod cpu;
mod driver;
mod errands;
mod gpu;
mod launch;
mod notes;
mod sanitizer;
mod trace_reader;
mod turns;

use anyhow::{Result, bail};

pub use arrays::{Recording, Watch};
pub use confirmation::{Confirmation, confirm_calls};
pub use cpu::{Cpu, KeptAnswers};
pub use gpu::Gpu;
pub use launch::{Killed, Launcher, Mode, ProgressSink, Request, SolutionNeeds, copy_data_files};
pub use sanitizer::Tool;

use self::turns::Turn;
use crate::cuda::arch::Arch;
use crate::cuda::toolkit::Toolkit;
use crate::evidence::DeviceInfo;
use crate::sandbox::Job;

pub const NO_GPU_REMEDY: &str =
    "check `nvidia-smi` and CUDA_VISIBLE_DEVICES; on a cluster, ask for a GPU with `--gres=gpu:1`";

pub trait Device: Sync {
    fn info(&self) -> DeviceInfo;

    /// The architecture whose machine code it runs.
    fn arch(&self) -> Option<Arch>;

    /// How many GPUs it can give to one run.
    fn max_devices(&self) -> usize;

    /// How many runs it can take at once without the processor's help.
    fn capacity(&self) -> usize {
        0
    }

    /// Gives a job what it needs to reach this device, once it is the job's turn.
    fn equip(&self, job: &mut Job, request: &Request) -> Result<Option<Turn<'_>>>;

    /// What to try when a known-good program fails here.
    fn remedy(&self) -> &'static str;
}

/// The value of `--device`.
#[derive(
    Clone, Copy, Debug, PartialEq, strum::EnumMessage, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Choice {
    /// A GPU if there is one that the toolkit can target, or else the CPU device
    Auto,
    Gpu,
    /// cugrade's own device, which runs the kernels on the processor
    Cpu,
}

/// The GPUs, unless the choice rules them out. Asking the driver is slow, and needs no toolkit.
pub fn look_for_gpu(choice: Choice) -> Option<Result<Gpu>> {
    (choice != Choice::Cpu).then(Gpu::find)
}

/// The device for programs that need this many cards, and a notice if a GPU was passed over.
pub fn select(
    choice: Choice,
    found: Option<Result<Gpu>>,
    toolkit: &Toolkit,
    cards: usize,
) -> Result<(Box<dyn Device>, Option<String>)> {
    let Some(found) = found else { return Ok((Box::new(Cpu), None)) };
    // A cluster's task asks for a GPU by default, so this holds whatever the choice is.
    if let Ok(Err(shortage)) = found.as_ref().map(|gpu| gpu.check_count(cards)) {
        return Ok((Box::new(Cpu), Some(format!("using the CPU device, because {shortage}"))));
    }
    match (found.map(|gpu| (gpu.check_fit(&toolkit.release()), gpu)), choice) {
        (Ok((Ok(()), gpu)), _) => {
            let notice = gpu.notice();
            Ok((Box::new(gpu), notice))
        }
        (Ok((Err(misfit), _)), Choice::Auto) => {
            Ok((Box::new(Cpu), Some(format!("using the CPU device, because {misfit}"))))
        }
        (Err(_), Choice::Auto) => Ok((Box::new(Cpu), None)),
        (Ok((Err(misfit), _)), _) => bail!("{misfit}\nhelp: or pass `--device cpu`"),
        (Err(error), _) => bail!("{error:#}\nhelp: {NO_GPU_REMEDY}; or pass `--device cpu`"),
    }
}
