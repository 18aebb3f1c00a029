//! Builds evidence by hand, so that a rule or a check is tested in a millisecond and with no nvcc.

use serde_json::{Value, json};

use crate::checks::RubricStatus;
use crate::evidence::{
    Build, BuildOutcome, CaseRuns, DeviceInfo, DeviceKind, Ending, Evidence, Kernel,
    KernelCoverage, Location, Run, Setting, Site, SourceFile, Status,
};
use crate::report::Report;
use crate::rules::Severity;

const FILE: &str = "a.cu";
/// The program has one kernel, `k`, which is defined on this line.
pub const KERNEL_LINE: u32 = 99;
pub const BUFFER: u64 = 0x2000_0000;
const HOST_ARRAY: u64 = 0x7000_0000;

/// A run, as a list of calls. The first is made on line 1, the second on line 2, and so on.
pub struct Program(pub Run);

fn line(line: u32) -> Location {
    Location { file: FILE.to_owned(), line }
}

pub fn site(number: u32) -> Site {
    Site { frames: vec![line(number)], in_library: false }
}

impl Program {
    pub fn printing(stdout: &str) -> Program {
        let mut run = Run::printing(stdout);
        run.trace.coverage.kernels = KernelCoverage::CpuDevice;
        Program(run)
    }

    /// It allocates, launches, copies back and frees, on lines 1 to 4.
    pub fn correct(stdout: &str) -> Program {
        Program::printing(stdout).allocate().launch(4, 256).copy_back().free()
    }

    /// `op` is an `Op` as it is stored.
    pub fn call(mut self, api: &str, op: Value) -> Program {
        let trace = &mut self.0.trace;
        let call = json!({ "api": api, "site": trace.sites.len(), "op": op });
        trace.calls.push(serde_json::from_value(call).unwrap());
        trace.sites.push(site(trace.calls.len() as u32));
        self
    }

    pub fn allocate(self) -> Program {
        let mut program =
            self.call("cudaMalloc", json!({ "allocate": { "space": "device", "bytes": 4096 } }));
        program.0.trace.calls.last_mut().unwrap().value = BUFFER;
        program
    }

    pub fn launch(self, blocks: u32, threads: u32) -> Program {
        let launch = json!({ "kernel": "k", "grid": [blocks, 1, 1], "block": [threads, 1, 1], "shared_bytes": 0, "stream": 0 });
        self.call("cudaLaunchKernel", json!({ "launch": launch }))
    }

    pub fn copy_back(self) -> Program {
        let copy = json!({
            "to": HOST_ARRAY, "from": BUFFER, "bytes": 4096, "rows": 1, "to_pitch": 4096,
            "from_pitch": 4096, "kind": "device_to_host", "stream": 0, "blocking": true,
        });
        self.call("cudaMemcpy", json!({ "copy": copy }))
    }

    pub fn free(self) -> Program {
        self.call("cudaFree", json!({ "free": { "address": BUFFER, "pinned": false } }))
    }

    /// Makes the last call fail.
    pub fn failing(mut self, status: Status) -> Program {
        self.0.trace.calls.last_mut().unwrap().status = status;
        self
    }

    pub fn ending(mut self, ending: Ending) -> Program {
        self.0.ending = ending;
        self
    }

    /// `fault` is a `Fault` as it is stored.
    pub fn with_fault(mut self, fault: Value) -> Program {
        self.0.trace.faults.push(serde_json::from_value(fault).unwrap());
        self
    }

    pub fn with_kernel_fault(self, kind: &str) -> Program {
        let access = |thread: u32| json!({ "site": site(KERNEL_LINE), "thread": [thread, 0, 0], "block": [0, 0, 0], "is_write": true });
        let object = json!({ "allocation": { "site": 0, "is_freed": false } });
        let target = json!({ "object": object, "offset": 4096, "bytes": 4096, "element_bytes": 4 });
        self.with_fault(json!({ "kernel": {
            "kind": kind, "kernel": "k", "launch": 1, "access": access(0), "other": access(40), "target": target,
        } }))
    }

    pub fn in_case(self, name: &str) -> CaseRuns {
        CaseRuns::single(name, Ok(self.0))
    }
}

pub fn evidence(cases: impl IntoIterator<Item = CaseRuns>) -> Evidence {
    let kernel = Kernel {
        symbol: "k".to_owned(),
        arch: "sm_75".to_owned(),
        registers: 40,
        location: Some(line(KERNEL_LINE)),
        ..Kernel::default()
    };
    let device = DeviceInfo { kind: DeviceKind::Cpu, name: String::new() };
    Evidence {
        sources: vec![SourceFile {
            name: FILE.to_owned(),
            text: "\n".repeat(KERNEL_LINE as usize),
        }],
        builds: vec![Build {
            arch: 75,
            kernels: vec![kernel],
            ..Build::new("default", BuildOutcome::Built)
        }],
        cases: cases.into_iter().collect(),
        ..Evidence::lacking(
            Setting { device, toolkit: String::new(), sandbox: String::new() },
            std::iter::empty(),
            "",
        )
    }
}

/// `rest` is all of an assignment's YAML but its name and files.
pub fn grade(rest: &str, evidence: &Evidence) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let yaml = format!("format: 1\nname: t\nfiles: [{FILE}]\n{rest}");
    std::fs::write(folder.path().join("assignment.yaml"), yaml).unwrap();
    crate::grading::grade(&crate::assignment::open(folder.path()).unwrap(), evidence, "s")
}

/// Each error, as `rule` or `rule@line`.
pub fn errors(report: &Report) -> Vec<String> {
    let errors = report.findings.iter().filter(|finding| finding.severity == Severity::Error);
    errors
        .map(|error| {
            error.rule.clone() + &error.line.map(|line| format!("@{line}")).unwrap_or_default()
        })
        .collect()
}

/// The status of one rubric, in an assignment whose program should also print `ok`.
pub fn status(rubric: &str, evidence: &Evidence) -> RubricStatus {
    let output = "{ uses: output, id: says-ok, points: 1, with: { contains: ok } }";
    grade(&format!("rubrics: [{{ points: 1, uses: {rubric} }}, {output}]"), evidence).rubrics[0]
        .status
}
