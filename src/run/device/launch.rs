//! Runs a built program once: in the sandbox, on a device, behind the shim.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::Serialize;

use super::arrays::{ArrayFile, Recording};
use super::notes::Notes;
use super::sanitizer::{self, Tool};
use super::trace_reader::Records;
use super::{Device, KeptAnswers};
use crate::build::Program;
use crate::case::{Case, InjectedCall, Limits};
use crate::cuda::model::Card;
use crate::cuda::toolkit::Toolkit;
use crate::emulator::errands::{self, LaunchCost};
use crate::emulator::{ERRANDS_FD, RECORDS_FD};
use crate::evidence::{
    Build, Content, DeviceKind, Ending, Filling, FreshMemory, Gap, KernelCoverage, Limit, Observed,
    Progress, Question, Room, Run, Unobserved, Usage,
};
use crate::sandbox::{Command, Credit, Descriptor, Excess, Holder, Job, Level, Sandbox, Streams};
use crate::shim::Shim;
use crate::shim::protocol::{self, Experiments, Message, Wire};
use crate::util::cache::Cache;
use crate::util::{files, interrupt, scratch};

/// How much longer a program may take under compute-sanitizer.
const SANITIZER_SLOWDOWN: f64 = 6.0;
/// The room for the processes that compute-sanitizer starts beside the program.
const SANITIZER_PROCESSES: usize = 4;
/// Slurm, `kill` and Linux when it is short of memory send these. No fault in a program does.
const OUTSIDE_SIGNALS: [i32; 8] = {
    use libc::*;
    [SIGKILL, SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU]
};
const MAX_NEW_FILES: usize = 16;
/// This many steps of a steady clock pass at each reading, which is over an hour.
const RACING_CLOCKS: u64 = 3_000_000;

/// How cugrade changes or watches a run in order to learn about the program.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Mode<'a> {
    Plain,
    /// Clocks, events and seeds give the same values every time, so that runs can be compared.
    Steady,
    /// The same, but every launch succeeds and does nothing.
    WithoutKernels,
    /// The kernels with these symbols get fewer blocks. Each symbol has a space on both sides.
    SmallerGrid(&'a str),
    /// The CPU device looks for faults in kernels. A GPU runs as usual.
    Inspected,
    /// The same as `Inspected`, but some memory starts with other bytes in it. So that two such runs
    /// can be compared, they are steady, and every file that the program wrote is read back.
    Filled(&'a Filling),
    /// The CPU device makes a profile, as it does in `Inspected`, but looks for no faults.
    Profiled,
    /// The same as `Inspected`, for a case that is meant for a GPU. A long run is given up.
    Previewed,
    /// The program crashes at its first access past the end of a block of the heap.
    Fenced,
    /// Each launch and copy is timed on the GPU.
    Timed,
    /// The program runs under one of compute-sanitizer's tools. The numbers, if any, are how many
    /// launches it passes over and how many it then checks.
    Sanitized(Tool, Option<[u64; 2]>),
    /// Each piece of standard output is noted with who printed it.
    Attributed,
    /// The run is steady, and the CPU device says where one value came from. A long run is given up.
    Traced(&'a Question),
    /// The CPU device charges these costs for launches, and runs none. The clocks race, so that a
    /// loop which lasts for some time is not taken for a long one.
    Forecast(&'a [LaunchCost]),
}

/// Says how much room the solution's needs call for in one case.
pub trait SolutionNeeds: Sync {
    /// Gives what is known without running anything.
    fn known(&self, device: &dyn Device) -> Option<Room>;
    fn measure(&self, device: &dyn Device) -> Observed<Room>;
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub build: &'a Build,
    pub program: &'a Program,
    pub case: &'a Case,
    pub limits: Limits,
    /// Present if the limits that the assignment does not give follow its solution.
    pub solution_needs: Option<&'a dyn SolutionNeeds>,
    /// How many GPUs the program has.
    pub devices: usize,
    /// The card that the CPU device models.
    pub card: &'static Card,
    pub mode: Mode<'a>,
    /// The files to read back from the program's folder.
    pub outputs: &'a [PathBuf],
    /// Recording makes the program wait for each copy, which hides faults and changes times.
    pub recording: Option<&'a Recording>,
    /// Whether the CPU device says where the result's values came from, if it makes a profile.
    pub follows_values: bool,
    /// If this is set, the program runs in that folder, on cugrade's own standard streams.
    pub interactive_in: Option<&'a Path>,
    /// Whether the run waits until nothing else uses the GPU.
    pub is_alone: bool,
    /// Whether a GPU makes the same run, so that this one may stop at the budget for checking.
    pub is_twin: bool,
    /// Where the CPU device keeps what it gives the host in a run that it inspects.
    pub answers: Option<&'a KeptAnswers>,
}

impl<'a> Request<'a> {
    pub fn new(
        build: &'a Build,
        program: &'a Program,
        case: &'a Case,
        limits: Limits,
    ) -> Request<'a> {
        Request {
            build,
            program,
            case,
            limits,
            solution_needs: None,
            devices: limits.device_count(),
            card: Card::usual(),
            mode: Mode::Plain,
            outputs: &[],
            recording: None,
            follows_values: false,
            interactive_in: None,
            is_alone: false,
            is_twin: false,
            answers: None,
        }
    }

    pub(super) fn experiments(&self) -> Experiments {
        let shrunk = if let Mode::SmallerGrid(symbols) = self.mode { symbols } else { "" };
        // The calls of a generated `main` are not the student's to handle.
        let [allocations, copies] =
            self.case.call.as_ref().map_or([0; 2], |call| call.preparations());
        let passed_over = match self.case.fail.map(|injection| injection.call) {
            Some(InjectedCall::Allocation) => allocations,
            Some(InjectedCall::Copy) => copies,
            Some(InjectedCall::Launch) | None => 0,
        };
        Experiments {
            skips_kernels: self.mode == Mode::WithoutKernels,
            shrunk_kernels: shrunk.split_whitespace().map(str::to_owned).collect(),
            failing_kind: self.case.fail.map(|injection| match injection.call {
                InjectedCall::Allocation => protocol::AllocateMemory::KIND,
                InjectedCall::Launch => protocol::LaunchKernel::KIND,
                InjectedCall::Copy => protocol::CopyMemory::KIND,
            }),
            failing_nth: passed_over
                + u64::from(self.case.fail.and_then(|fail| fail.nth).map_or(1, u32::from)),
        }
    }
}

/// A signal that the program did not send has ended it.
#[derive(Debug, thiserror::Error)]
#[error(
    "something on this machine killed the program with {}, as Linux does when it is short of \
     memory; try again, with a lower `--jobs` if memory is short",
    signal_hook::low_level::signal_name(*.0).unwrap_or("a signal")
)]
pub struct Killed(i32);

pub type ProgressSink = dyn Fn(&Progress) + Send + Sync;

pub struct Launcher<'a> {
    pub toolkit: &'a Toolkit,
    pub shim: &'a Shim,
    pub sandbox: &'a Sandbox,
    pub device: &'a dyn Device,
    pub cache: &'a Cache,
    pub progress: &'a ProgressSink,
}

impl Launcher<'_> {
    /// An error means that the run says nothing about the program.
    pub fn run(&self, request: &Request) -> Result<Run> {
        let fresh = scratch::folder("run")?;
        let folder = request.interactive_in.unwrap_or(fresh.path());
        copy_data_files(request.case, folder)?;
        // Programs take it for granted that the folder for their output is there.
        for name in request.outputs {
            fs::create_dir_all(folder.join(name).parent().unwrap_or(folder))?;
        }
        let mut job = self.job(request, folder)?;
        let array_file = ArrayFile::attach(request, &mut job)?;
        let ((notes, notes_writer), (calls, calls_writer)) = (io::pipe()?, io::pipe()?);
        job.descriptors.push(Descriptor::new(Holder::Command, protocol::NOTES_FD, notes_writer));
        let credit = Mutex::new(Credit::attach(&mut job)?);
        let give_back = |time| credit.lock().expect("adding credit does not panic").add(time);
        let (errands, device_end) = UnixStream::pair()?;
        let is_emulated = self.device.info().kind == DeviceKind::Cpu;
        job.descriptors.extend(if is_emulated {
            [
                Descriptor::new(Holder::Companion, RECORDS_FD, calls_writer),
                Descriptor::new(Holder::Companion, ERRANDS_FD, device_end),
            ]
        } else {
            // A GPU has no errands, and the thread that runs them must end.
            drop(device_end);
            let experiments = file_holding(&request.experiments().encoded())?;
            [
                Descriptor::new(Holder::Command, protocol::CALLS_FD, calls_writer),
                Descriptor::new(Holder::Command, protocol::EXPERIMENTS_FD, experiments),
            ]
        });
        let turn = self.device.equip(&mut job, request)?;

        // The program stands still during an errand, and must not time out meanwhile.
        let run_errand = |errand: &_| {
            let (done, code) = mpsc::channel();
            thread::scope(|scope| {
                scope.spawn(move || done.send(self.run_errand(errand, request)));
                loop {
                    let start = Instant::now();
                    let received = code.recv_timeout(Duration::from_millis(20));
                    give_back(start.elapsed());
                    if !matches!(received, Err(RecvTimeoutError::Timeout)) {
                        return received.ok().flatten();
                    }
                }
            })
        };

        let (outcome, mut records, notes) = thread::scope(|scope| {
            scope.spawn(|| errands::answer_over(errands, run_errand));
            let notes = scope.spawn(|| Notes::read(notes, give_back));
            let records = scope.spawn(|| match is_emulated {
                true => Records::from_cpu_device(calls, give_back, self.progress),
                false => Records::from_shim(calls, give_back),
            });
            let outcome = self.sandbox.run(job);
            (
                outcome,
                records.join().expect("readers do not panic"),
                notes.join().expect("as above"),
            )
        });
        drop(turn);
        interrupt::halt_if_dying();
        let answers = request.answers.filter(|_| is_emulated);
        let is_cleared = answers.is_some_and(|answers| answers.clear_the_rest().is_ok());
        let outcome = outcome?;
        files::require_room(fresh.path().parent().unwrap_or(folder), 1 << 16)?;
        if !notes.started && outcome.stderr.contains("error while loading shared libraries") {
            bail!("the program could not be loaded: {}", outcome.stderr.trim());
        }
        let credit = credit.into_inner().expect("adding credit does not panic");
        // On a GPU our time for a call is small, so there the limit still stands.
        let may_be_our_slowness = is_emulated
            && credit.has_run_out()
            && !records.out_of_time
            && !matches!(request.mode, Mode::Forecast(_));
        if may_be_our_slowness && outcome.ending == Ending::Stopped(Limit::Time) {
            records.trace.gave_up.get_or_insert(Unobserved::OverBudget(
                "the program makes more CUDA calls and copies than the CPU device has time for; \
                 look for a loop that never ends, and if there is none, use a GPU or allow more \
                 seconds"
                    .to_owned(),
            ));
        }
        let is_cut_short = records.out_of_time || records.trace.gave_up.is_some();
        let ending = if is_cut_short { Ending::Stopped(Limit::Time) } else { outcome.ending };
        if let Ending::Signalled(signal) = ending
            && OUTSIDE_SIGNALS.contains(&signal)
            && !notes.sent_signals.contains(&signal)
        {
            bail!(Killed(signal));
        }
        let emptied_queue = records.emptied_queue;
        let mut trace = records.into_trace(notes, request.program)?;
        let seconds = outcome.usage.seconds.max(trace.usage.seconds).max(credit.least_limit());
        let device_memory_bytes = trace.usage.device_memory_bytes;
        trace.usage = Usage { seconds, device_memory_bytes, ..outcome.usage };
        trace.extra_devices = request.devices - 1;
        if is_emulated {
            trace.has_kept_answers &= is_cleared;
            trace.coverage.kernels = KernelCoverage::CpuDevice;
            if matches!(request.mode, Mode::Inspected | Mode::Previewed) && !emptied_queue {
                trace.coverage.gaps.push(Gap::QueueNotEmptied);
            }
        }
        let mut room = request.limits.for_running().file_bytes;
        if let Mode::Sanitized(tool, _) = request.mode {
            let log = read_back(folder, Path::new(sanitizer::LOG_NAME), room).unwrap_or_default();
            trace.faults.extend(tool.read(&log, &request.program.map)?);
        }
        let mut outputs = request.outputs.to_vec();
        if matches!(request.mode, Mode::Filled(_)) {
            outputs.extend(new_files(folder, request.case));
        }
        // What a program that was stopped has written is not judged, and may be huge.
        outputs.retain(|_| !matches!(ending, Ending::Stopped(_)));
        let mut files = BTreeMap::new();
        for name in outputs {
            if !files.contains_key(&name)
                && let Some(content) = read_back(folder, &name, room)
            {
                room -= content.bytes().len() as u64;
                if matches!(request.mode, Mode::Filled(_)) {
                    trace
                        .changed_at
                        .extend(changed_at(&folder.join(&name)).map(|at| (name.clone(), at)));
                }
                files.insert(name, content);
            }
        }
        let array_file = array_file.filter(|_| matches!(ending, Ending::Exited(_)));
        Ok(Run {
            files,
            opinions: Default::default(),
            arrays: array_file.map(|file| file.read(request, &trace.sites)).unwrap_or_default(),
            comparisons: Default::default(),
            ending,
            stdout: outcome.stdout,
            stderr: outcome.stderr,
            trace,
        })
    }

    fn job(&self, request: &Request, folder: &Path) -> Result<Job> {
        let mut command = Command::new(request.program.path())
            .args(&request.case.args)
            .env(
                "LD_LIBRARY_PATH",
                self.toolkit.library_path(&self.shim.folder, &request.program.library_folder()),
            )
            .env(protocol::ENV_RUNTIME, self.toolkit.runtime.display())
            .env(protocol::ENV_MEMORY_LIMIT, request.limits.device_memory_bytes());
        command.name = Some(request.program.name.clone());
        if request.devices > 1 {
            command = command.env(protocol::ENV_DEVICES, request.devices);
        }
        // A library that the program links would otherwise come before the shim.
        if request.program.needs_preload || !request.build.gpu_libraries.is_empty() {
            command = command
                .env("LD_PRELOAD", self.shim.library().display())
                .env(protocol::ENV_PRELOADED, 1);
        }
        let mut limits = request.limits.for_running();
        let command = match request.mode {
            Mode::Plain
            | Mode::SmallerGrid(_)
            | Mode::Inspected
            | Mode::Profiled
            | Mode::Previewed => command,
            Mode::Filled(Filling { filler, memories, .. }) => {
                let site = |memory: &FreshMemory| match memory {
                    FreshMemory::Allocations(site) => Some(format!(" {site} ")),
                    _ => None,
                };
                let sites: String = memories.iter().filter_map(site).collect();
                command
                    .env(protocol::ENV_STEADY, 1)
                    .env(protocol::ENV_FILLER, filler.word)
                    .env(protocol::ENV_FILLED_SITES, sites)
            }
            Mode::Fenced => command.env(protocol::ENV_FENCED, 1),
            Mode::Steady | Mode::WithoutKernels | Mode::Traced(_) => {
                command.env(protocol::ENV_STEADY, 1)
            }
            Mode::Forecast(_) => command.env(protocol::ENV_STEADY, RACING_CLOCKS),
            Mode::Attributed => command.env(protocol::ENV_NOTES_AUTHORS, 1),
            // Otherwise a kernel is loaded during its first launch, and that would be timed.
            Mode::Timed => command.env(protocol::ENV_TIMED, 1).env("CUDA_MODULE_LOADING", "EAGER"),
            Mode::Sanitized(..)
                if matches!(self.sandbox.level(), Level::Landlock | Level::User) =>
            {
                bail!(Unobserved::Unsupported(
                    "compute-sanitizer does not work in this sandbox".to_owned()
                ))
            }
            Mode::Sanitized(tool, window) => {
                limits.seconds *= SANITIZER_SLOWDOWN;
                limits.processes += SANITIZER_PROCESSES;
                let program = self.toolkit.sanitizer().ok_or_else(|| {
                    Unobserved::Unsupported("this toolkit has no compute-sanitizer".to_owned())
                })?;
                let args = [
                    tool.arguments(window),
                    vec![command.program.display().to_string()],
                    command.args.clone(),
                ]
                .concat();
                Command { program, name: None, args, ..command }
                    .env("NV_COMPUTE_SANITIZER_LOCAL_CONNECTION_OVERRIDE", "named-pipes")
                    .env("TMPDIR", folder.display())
                    .env("HOME", folder.display())
            }
        };
        let mut job = Job::new(command, folder, limits);
        job.excess_output = Excess::IsCut;
        job.grants = self.toolkit.grants();
        job.grants.readable.extend([
            self.shim.folder.clone(),
            request.program.path(),
            request.program.library_folder(),
        ]);
        let stdin = request.case.stdin.contents.bytes().to_vec();
        job.streams = match request.interactive_in {
            Some(_) => Streams::Inherited { stdin: Some(stdin).filter(|stdin| !stdin.is_empty()) },
            None => Streams::Captured { stdin },
        };
        Ok(job)
    }
}

/// A file in memory, ready to be read from its start.
pub(super) fn file_holding(bytes: &[u8]) -> io::Result<fs::File> {
    let mut file = fs::File::from(memfd_create("settings", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

fn new_files(folder: &Path, case: &Case) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    let names =
        files.filter_map(move |entry| Some(entry.path().strip_prefix(folder).ok()?.to_owned()));
    names.filter(|name| !case.files.contains(name)).take(MAX_NEW_FILES)
}

/// A program cannot set this time. Where a file system keeps only seconds, it is rounded up.
fn changed_at(path: &Path) -> Option<Duration> {
    let about = fs::metadata(path).ok()?;
    let time = Duration::new(about.ctime().try_into().ok()?, about.ctime_nsec().try_into().ok()?);
    Some(if time.subsec_nanos() == 0 { time + Duration::from_secs(2) } else { time })
}

/// Reads a file that the program wrote, unless it is a pipe or a link that leaves the folder.
fn read_back(folder: &Path, name: &Path, max_bytes: u64) -> Option<Content> {
    let path = folder
        .join(name)
        .canonicalize()
        .ok()
        .filter(|path| path.starts_with(folder) && path.is_file())?;
    let file = fs::OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes).ok()?;
    Some(bytes.into())
}

pub fn copy_data_files(case: &Case, folder: &Path) -> Result<()> {
    for name in &case.files {
        let (from, to) = (case.folder.join(name), folder.join(name));
        if to.exists() {
            continue;
        }
        // Only the contents are copied, because the original may be read-only.
        fs::create_dir_all(to.parent().unwrap_or(folder))
            .and_then(|()| io::copy(&mut fs::File::open(&from)?, &mut fs::File::create_new(to)?))
            .with_context(|| format!("cannot copy the data file {}", from.display()))?;
    }
    Ok(())
}
