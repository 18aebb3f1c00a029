//! What building and running a submission showed, as plain data.
//!
//! Nothing here judges. Rules and checks are pure functions of this data, so testing them needs no
//! GPU. `check --save-evidence` stores it as JSON, and later releases must still open that.

mod activity;
mod adoption;
mod arrays;
mod build;
mod comparison;
mod content;
mod coverage;
mod dataflow;
mod explanation;
mod fault;
mod observed;
pub mod ordering;
mod problem;
mod profile;
mod race;
mod reach;
mod record;
mod renaming;
mod trace;
mod unwritten;
mod usage;
mod work;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use activity::Activity;
pub use arrays::{ArrayKind, Arrays, Bytes, Download, Layout, Number, UNWRITTEN_BYTE, WatchedCall};
pub use build::{
    Build, BuildOutcome, Diagnostic, Kernel, RemovedApi, StandIn, UnreadableFile, demangle,
    is_named, unqualified,
};
pub use comparison::{
    Comparison, Images, Map, Mismatch, Pattern, Tolerated, WeakData, WrongValue, WrongValues,
};
pub use content::Content;
pub use coverage::{CallCoverage, Coverage, Gap, KernelCoverage, SampledKernel, SearchedLaunches};
pub use dataflow::{BufferMisuse, BufferNote, GridSlip, InputReads};
pub use explanation::{
    BlockOfRun, Cell, Dependence, DeviceArray, Element, Explanation, Loss, Oddity, Outcome,
    Passage, Provenance, Question, Ranges, SmallCase, Survey, Traced, TracedInput, TracedLaunch,
    Value, Visit, Writers, digest_of,
};
pub use fault::{
    EarlyUse, Fault, FaultCause, FaultKind, HostOverrun, KernelFault, LaunchAccess, MatrixShape,
    Object, StreamRace, Target, ThreadAccess, Traffic, User,
};
pub use observed::{Observed, Unobserved};
pub use problem::{BuildLog, Problem, ProblemKind};
pub use profile::{
    Bottleneck, Counter, Counters, KernelProfile, KernelShare, LineProfile, Profile, RoundTrip,
    Saving, Span, SpanWork, Totals, Waste,
};
pub use race::{RaceNotes, RaceProof, Reordering, SuspectedRace, Suspicion};
pub use reach::{FaultMark, Hazard, Reach, ReachedLines};
pub use record::Record;
pub use trace::{
    Call, Copy, CopyKind, Crash, Fill, HostObject, LEGACY_STREAM, Launch, MAX_DEVICES, Op,
    Progress, Site, Space, Status, Trace,
};
pub use unwritten::{
    Consequence, Filler, Filling, FreshMemory, MAX_HASHED_COPIES, PartialWrite, Reader, Search,
    UnwrittenFault, UnwrittenUse,
};
pub use usage::{Room, Usage};
pub use work::{Authorship, Derivation, KernelWork, ResultStore, SerialWork, Yardstick};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub setting: Setting,
    pub sources: Vec<SourceFile>,
    pub builds: Vec<Build>,
    pub cases: Vec<CaseRuns>,
    /// The solution's faults in given code. It is consulted only if the submission has some too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solution_faults: Option<Vec<GivenFault>>,
}

/// A finding that points at code which the course gave.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GivenFault {
    pub rule: String,
    /// Its line in the starter or the harness. A fault inside a library has none.
    pub location: Option<Location>,
    /// A line that was not given also takes part, such as the call that leads there.
    pub involves_own_code: bool,
}

impl Evidence {
    /// The evidence of a submission about which cugrade learnt nothing, because cugrade failed.
    pub fn lacking<'a>(
        setting: Setting,
        variants: impl Iterator<Item = &'a str>,
        reason: &str,
    ) -> Evidence {
        let outcome = BuildOutcome::NotChecked(Unobserved::Failed(reason.to_owned()));
        let build = |variant| Build::new(variant, outcome.clone());
        Evidence {
            setting,
            sources: Vec::new(),
            builds: variants.map(build).collect(),
            cases: Vec::new(),
            solution_faults: None,
        }
    }
}

/// Where the evidence was gathered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setting {
    pub device: DeviceInfo,
    pub toolkit: String,
    pub sandbox: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub kind: DeviceKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeviceKind {
    Gpu,
    Cpu,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFile {
    /// The name that the student gave it, relative to their submission.
    pub name: String,
    pub text: String,
}

/// A line of one of the student's files, or of the harness's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
}

/// Every run that was made for one case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaseRuns {
    pub case: String,
    pub run: Observed<Run>,
    /// That run as far as it went, if the CPU device gave it up. It can show only mistakes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Run>,
    /// The same case with steady clocks and every launch skipped, when a rubric needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub without_kernels: Option<Observed<Run>>,
    /// These are made only if that run leaves it open whether the answer came from the GPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steady: Option<Observed<Box<SteadyRuns>>>,
    /// The same case with fewer blocks, by the id of the rubric that needs it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub smaller_grids: BTreeMap<String, Observed<Run>>,
    /// The solution's run of the same case, when the expected output comes from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solution: Option<Observed<Run>>,
    /// The submission's times and then the solution's, for a timed case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<Observed<[Times; 2]>>,
    /// The same two programs' times for each kernel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel_times: Option<[KernelTimes; 2]>,
    /// What the program printed while it was timed, where that differs from the main run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timed_runs: Vec<Run>,
    /// The submission's modelled totals and then the solution's, when a rubric compares them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modelled: Option<Observed<[Totals; 2]>>,
    /// What the solution's kernels did, when a rubric asks whether the GPU did the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yardstick: Option<Observed<Yardstick>>,
    /// Who printed the submission's output and then the solution's. It is there only if a kernel
    /// printed, or the submission did beside a harness.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authors: Option<[Authorship; 2]>,
    /// At most one case has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Box<Explanation>>,
}

impl CaseRuns {
    /// A case that has only its main run.
    pub fn single(case: &str, run: Observed<Run>) -> CaseRuns {
        let (run, unfinished) = match run.as_ref().ok().and_then(|run| run.trace.gave_up.clone()) {
            Some(reason) => (Err(reason), run.ok()),
            None => (run, None),
        };
        CaseRuns {
            case: case.to_owned(),
            run,
            unfinished,
            without_kernels: None,
            steady: None,
            smaller_grids: BTreeMap::new(),
            solution: None,
            times: None,
            kernel_times: None,
            timed_runs: Vec::new(),
            modelled: None,
            yardstick: None,
            authors: None,
            explanation: None,
        }
    }

    /// The arrays may be huge, and nothing reads them once they have been compared.
    pub fn without_arrays(mut self) -> CaseRuns {
        let steady = self.steady.iter_mut().flatten();
        let steady = steady.flat_map(|runs| [&mut runs.with_kernels, &mut runs.without_kernels]);
        let observed =
            [&mut self.run].into_iter().chain(&mut self.without_kernels).chain(&mut self.solution);
        let observed = observed.chain(self.smaller_grids.values_mut()).flatten();
        for run in observed.chain(steady).chain(&mut self.timed_runs).chain(&mut self.unfinished) {
            run.arrays = Arrays::default();
        }
        self
    }
}

/// Two more runs of a case, with steady clocks and seeds. They have no traces.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SteadyRuns {
    pub with_kernels: Run,
    /// Where this differs from the first run without kernels, the output varies by itself.
    pub without_kernels: Run,
}

/// The time that the GPU spent on a run, as cugrade measured it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Times {
    pub kernels_ms: f64,
    pub transfers_ms: f64,
}

/// The milliseconds of all the launches of each kernel, by its symbol.
pub type KernelTimes = BTreeMap<String, f64>;

impl Times {
    pub fn of(trace: &Trace) -> Times {
        let total = |kernels: bool| {
            trace
                .calls
                .iter()
                .filter(|call| call.op.starts_kernels() == kernels)
                .filter_map(|call| call.milliseconds)
                .sum()
        };
        Times { kernels_ms: total(true), transfers_ms: total(false) }
    }
}

/// What an instructor's checker said about a run's output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opinion {
    pub passes: bool,
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub ending: Ending,
    pub stdout: Content,
    pub stderr: Content,
    pub trace: Trace,
    /// Each file that a rubric looks at, if the program wrote it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<PathBuf, Content>,
    /// What each checker said, by the id of its rubric.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub opinions: BTreeMap<String, Observed<Opinion>>,
    #[serde(default, skip_serializing_if = "Arrays::is_empty")]
    pub arrays: Arrays,
    /// How its arrays compare with the right ones, by the id of the rubric that asks.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub comparisons: BTreeMap<String, Observed<Comparison>>,
}

impl Run {
    pub fn printing(stdout: impl Into<Content>) -> Run {
        Run {
            ending: Ending::Exited(0),
            stdout: stdout.into(),
            stderr: Content::default(),
            trace: Trace::default(),
            files: BTreeMap::new(),
            opinions: BTreeMap::new(),
            arrays: Arrays::default(),
            comparisons: BTreeMap::new(),
        }
    }

    /// Fails if the CPU device gave the run up.
    pub fn whole(self) -> Observed<Run> {
        self.trace.gave_up.clone().map_or(Ok(self), Err)
    }

    pub fn without_trace(self) -> Run {
        Run { trace: Trace::default(), ..self }
    }

    pub fn has_same_output(&self, other: &Run) -> bool {
        (&self.stdout, &self.stderr, &self.files) == (&other.stdout, &other.stderr, &other.files)
            && self.arrays == other.arrays
    }

    /// What each checker and each comparison said: right, wrong, or `None` if it could not tell.
    pub fn assessments(&self) -> impl Iterator<Item = Option<bool>> {
        let opinions = self.opinions.values().map(|said| Some(said.as_ref().ok()?.passes));
        opinions.chain(self.comparisons.values().map(|made| Some(made.as_ref().ok()?.passes())))
    }

    pub fn is_assessed_wrong(&self) -> bool {
        self.assessments().any(|passes| passes == Some(false))
    }

    /// Whether time ran out while the program waited for the device.
    pub fn is_stuck_in_kernel(&self) -> bool {
        self.ending == Ending::Stopped(Limit::Time) && self.trace.stopped_in_call
    }

    /// Whether time ran out in the program's own code on the host.
    pub fn is_stuck_on_host(&self) -> bool {
        self.ending == Ending::Stopped(Limit::Time) && !self.trace.stopped_in_call
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    Stopped(Limit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Time,
    Memory,
    Processes,
    Output,
    Files,
}

impl Limit {
    pub fn noun(self) -> &'static str {
        match self {
            Limit::Time => "time",
            Limit::Memory => "memory",
            Limit::Processes => "processes",
            Limit::Output => "output",
            Limit::Files => "files",
        }
    }
}
