//! What building and running a submission showed, as plain data.
//!
//! Nothing here judges. Rules and rubrics are pure functions of this, so they need no GPU to test.

mod build;
mod fault;
pub mod ordering;
mod trace;

use serde::{Deserialize, Serialize};

pub use build::{Build, BuildOutcome, Diagnostic, Kernel, RemovedApi, demangle};
pub use fault::{EarlyUse, Fault, User};
pub use trace::{
    Call, Copy, CopyKind, Crash, Fill, LEGACY_STREAM, Launch, Op, Record, Site, Space, Status,
    Trace,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub setting: Setting,
    pub sources: Vec<SourceFile>,
    pub builds: Vec<Build>,
    pub cases: Vec<CaseRuns>,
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
    /// As the student named it, relative to their submission.
    pub name: String,
    pub text: String,
}

/// A line of one of the student's files.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
}

/// Something observed, or the reason why we could not observe it. That is never the student's fault.
pub type Observed<T> = Result<T, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaseRuns {
    pub case: String,
    pub run: Observed<Run>,
    /// The same case with every launch skipped, when a rubric needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub without_kernels: Option<Observed<Run>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
    pub trace: Trace,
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
