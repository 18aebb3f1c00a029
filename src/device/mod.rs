//! Where a program runs. Everything else sees only [`Device`] and the runs that it gives back.

mod gpu;
mod launch;
mod trace_reader;

use anyhow::{Result, anyhow};

pub use gpu::Gpu;
pub use launch::{Launcher, Request};

use crate::evidence::DeviceInfo;
use crate::sandbox::Job;
use crate::toolkit::{Arch, Toolkit};

pub const NO_GPU_REMEDY: &str =
    "check `nvidia-smi` and CUDA_VISIBLE_DEVICES; on a cluster, ask for a GPU with `--gres=gpu:1`";

pub trait Device: Sync {
    fn info(&self) -> DeviceInfo;

    /// The architecture whose machine code it runs.
    fn arch(&self) -> Option<Arch>;

    /// Gives a job what it needs to reach this device.
    fn equip(&self, job: &mut Job, request: &Request) -> Result<()>;

    /// What to try when a known-good program fails here.
    fn remedy(&self) -> &'static str;
}

/// The value of `--device`.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Choice {
    Auto,
    Gpu,
}

pub fn select(_choice: Choice, toolkit: &Toolkit) -> Result<Box<dyn Device>> {
    let gpu = Gpu::find().map_err(|error| anyhow!("{error:#}\nhelp: {NO_GPU_REMEDY}"))?;
    gpu.check_fit(toolkit)?;
    Ok(Box::new(gpu))
}
