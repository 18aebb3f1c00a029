//! Runs a built program once: in the sandbox, on a device, behind the shim.

use std::fs;
use std::io;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, bail};

use super::{Device, trace_reader};
use crate::assignment::{Case, Limits};
use crate::build::Program;
use crate::cpu::TRACE_FD;
use crate::evidence::{Build, DeviceKind, Ending, Limit, Run};
use crate::sandbox::{Command, Job, Sandbox, Streams};
use crate::scratch;
use crate::toolkit::{Shim, Toolkit};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub build: &'a Build,
    pub program: &'a Program,
    pub case: &'a Case,
    pub limits: Limits,
    /// Every launch succeeds and does nothing.
    pub skip_kernels: bool,
    /// Run in this folder, on the grader's own standard streams.
    pub interactive_in: Option<&'a Path>,
}

impl<'a> Request<'a> {
    pub fn new(
        build: &'a Build,
        program: &'a Program,
        case: &'a Case,
        limits: Limits,
    ) -> Request<'a> {
        Request { build, program, case, limits, skip_kernels: false, interactive_in: None }
    }
}

pub struct Launcher<'a> {
    pub toolkit: &'a Toolkit,
    pub shim: &'a Shim,
    pub sandbox: &'a Sandbox,
    pub device: &'a dyn Device,
}

impl Launcher<'_> {
    /// An error means that the run says nothing about the program.
    pub fn run(&self, request: &Request) -> Result<Run> {
        let fresh = scratch::folder("run")?;
        let folder = request.interactive_in.unwrap_or(fresh.path());
        copy_data_files(request.case, folder)?;
        let mut job = self.job(request, folder);
        let (trace, trace_writer) = io::pipe()?;
        job.descriptors.push((TRACE_FD, trace_writer.into()));
        self.device.equip(&mut job, request)?;

        let (outcome, records) = thread::scope(|scope| {
            let records = scope.spawn(|| trace_reader::read(trace));
            (self.sandbox.run(job), records.join().expect("the reader does not panic"))
        });
        let outcome = outcome?;
        if !records.started && outcome.stderr.contains("error while loading shared libraries") {
            bail!("the program could not be loaded: {}", outcome.stderr.trim());
        }
        let ending =
            if records.out_of_time { Ending::Stopped(Limit::Time) } else { outcome.ending };
        let mut trace = records.into_trace(request.program)?;
        trace.examined = self.device.info().kind == DeviceKind::Cpu;
        Ok(Run { ending, stdout: outcome.stdout, stderr: outcome.stderr, trace })
    }

    fn job(&self, request: &Request, folder: &Path) -> Job {
        let mut command = Command::new(request.program.path())
            .args(&request.case.args)
            .env("LD_LIBRARY_PATH", self.toolkit.library_path(self.shim))
            .env("CUGRADE_RUNTIME", self.toolkit.runtime.display())
            .env("CUGRADE_MEMORY_LIMIT", request.limits.device_memory_bytes());
        if request.skip_kernels {
            command = command.env("CUGRADE_SKIP_KERNELS", 1);
        }
        let mut job = Job::new(command, folder, request.limits.for_running());
        job.grants = self.toolkit.grants();
        job.grants.readable.extend([self.shim.folder.clone(), request.program.path()]);
        job.streams = match request.interactive_in {
            Some(_) => Streams::Inherited,
            None => Streams::Captured { stdin: request.case.stdin.contents.clone().into_bytes() },
        };
        job
    }
}

fn copy_data_files(case: &Case, folder: &Path) -> Result<()> {
    for name in &case.files {
        let (from, to) = (case.folder.join(name), folder.join(name));
        if to.exists() {
            continue;
        }
        // Copied by contents, since the original may be read-only.
        fs::create_dir_all(to.parent().unwrap_or(folder))
            .and_then(|()| io::copy(&mut fs::File::open(&from)?, &mut fs::File::create_new(to)?))
            .with_context(|| format!("cannot copy the data file {}", from.display()))?;
    }
    Ok(())
}
