//! The options of every command that runs a program, and the workbench that they describe.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, bail};

use crate::assignment::{self, Assignment};
use crate::device::{self, Choice};
use crate::rules;
use crate::sandbox::{Level, Sandbox};
use crate::toolkit::{self, Toolkit};
use crate::workbench::Workbench;

#[derive(clap::Args)]
#[command(next_help_heading = "Set-up")]
pub(super) struct Setup {
    /// Where programs run
    #[arg(long, value_enum, default_value = "auto", env = "CUGRADE_DEVICE")]
    pub device: Choice,
    /// How student code is confined; `none` runs it with your own rights [default: the first that works]
    #[arg(long, value_enum, env = "CUGRADE_SANDBOX")]
    pub sandbox: Option<Level>,
    /// If no nvcc is found, fetch NVIDIA's compiler into the cache without asking
    #[arg(long)]
    pub install_toolkit: bool,
    /// Run programs again even if the cache has the same run
    #[arg(long)]
    pub rerun: bool,
}

impl Setup {
    /// `private` are the folders that student code must not see.
    pub fn workbench(&self, private: &[&Path]) -> Result<Workbench> {
        // Each waits for another program, so they are tried side by side.
        let (sandbox, gpu, toolkit) = thread::scope(|scope| {
            let sandbox = scope.spawn(|| Sandbox::select(self.sandbox));
            let gpu = scope.spawn(|| device::look_for_gpu(self.device));
            let toolkit = Toolkit::find();
            (
                sandbox.join().expect("probing does not panic"),
                gpu.join().expect("as above"),
                toolkit,
            )
        });
        let mut sandbox = sandbox?;
        private.iter().try_for_each(|path| sandbox.keep_private(path))?;
        let toolkit = toolkit?.map_or_else(|| self.install(), Ok)?;
        let (device, notice) = device::select(self.device, gpu, &toolkit)?;
        notice.inspect(|notice| eprintln!("note: {notice}"));
        let mut workbench = Workbench::new(toolkit, sandbox, device)?;
        workbench.reruns = self.rerun;
        Ok(workbench)
    }

    pub fn toolkit(&self) -> Result<Toolkit> {
        Toolkit::find()?.map_or_else(|| self.install(), Ok)
    }

    fn install(&self) -> Result<Toolkit> {
        if !self.install_toolkit && !user_agrees_to_install()? {
            bail!(
                "no nvcc of CUDA 12 or later was found\n\
                 help: pass `--install-toolkit` to fetch NVIDIA's compiler, or name one in CUGRADE_NVCC"
            );
        }
        toolkit::install()?;
        Toolkit::find()?.context("the fetched compiler does not run on this machine")
    }
}

fn user_agrees_to_install() -> Result<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(false);
    }
    eprint!(
        "No nvcc was found. Fetch NVIDIA's compiler (400 MB, under NVIDIA's licence) into the cache? [y/N] "
    );
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

pub(super) fn open_assignment(name: &Path) -> Result<Assignment> {
    assignment::open(name, &rules::standalone_ids())
}
