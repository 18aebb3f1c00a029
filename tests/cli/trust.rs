//! Points go only to what was seen to happen, and every run ends.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use command_fds::{CommandFdExt, FdMapping};
use serde_json::json;

use crate::support::{BODY_LINE, Project, Report, TOP_LINE, binary, in_repository, program};

fn statuses(report: &Report) -> String {
    let statuses = report.list("rubrics").iter().map(|rubric| rubric["status"].as_str().unwrap());
    statuses.collect::<Vec<_>>().join(" ")
}

fn rubrics(names: &str) -> String {
    let entries = names.split(' ').map(|name| format!("- {{ uses: {name}, points: 1 }}\n"));
    format!("rubrics:\n{}", entries.collect::<String>())
}

/// Judges a program that has only this kernel. `n` is the case's argument.
fn with_kernel(top: &str, assignment: &str) -> Project {
    let source = format!(
        "#include <cstdio>\n#include <cstdlib>\n\n{top}\nint main(int, char **argv) {{ int *p; cudaMalloc(&p, 128);\n\
         cudaMemset(p, 0, 128); k<<<1, 32>>>(p, atoi(argv[1])); cudaFree(p); }}\n"
    );
    Project::new().file("a.cu", source).assignment(assignment)
}

const ONLY_ZERO: &str = "cases: [{ name: a, args: [0] }]\n";
const ZERO_AND_MORE: &str = "cases: [{ name: a, args: [0] }, { name: b, args: [32] }]\n";

#[test]
fn a_technique_earns_points_only_if_some_case_runs_it() {
    let techniques = rubrics("uses-atomics uses-barriers uses-shared-memory");
    let function = "__device__ __noinline__ void all(int *p) { __shared__ int s[32]; \
        s[threadIdx.x] = 1; __syncthreads(); atomicAdd(p, s[31 - threadIdx.x]); }";
    let judge = |kernels: &str, cases: &str| {
        with_kernel(&format!("{function} {kernels}"), &format!("{cases}{techniques}")).check_task()
    };
    let elsewhere = "__global__ void unused(int *p) { all(p); } __global__ void k(int *, int) { printf(\"hi\"); }";
    assert_eq!(statuses(&judge(elsewhere, ONLY_ZERO)), "failed failed failed");

    let guarded = "__global__ void k(int *p, int n) { if (n) all(p); }";
    let unreached = judge(guarded, ONLY_ZERO);
    assert_eq!(statuses(&unreached), "failed failed failed");
    assert!(
        unreached.rubric("uses-atomics")["message"].to_string().contains("no thread ever reaches")
    );
    judge(guarded, ZERO_AND_MORE).assert_full_marks();
}

#[test]
fn a_kernel_that_does_nothing_in_any_case_earns_nothing() {
    let task = rubrics("computes-on-gpu kernels-are-safe");
    let guarded = "__global__ void k(int *p, int n) { if (threadIdx.x < n) p[threadIdx.x] = 1; }";
    for (kernel, help) in
        [("__global__ void k(int *, int) {}", "out[i] = value"), (guarded, "if (i < n)")]
    {
        let report = with_kernel(kernel, &format!("{ONLY_ZERO}{task}")).check_task();
        assert_eq!(statuses(&report), "failed skipped");
        assert_eq!(report.errors(), [format!("result-ignores-gpu@{TOP_LINE}")]);
        assert!(report.list("findings")[0]["help"].to_string().contains(help));
    }
    with_kernel(guarded, &format!("{ZERO_AND_MORE}{task}")).check_task().assert_full_marks();
    // A search that finds nothing writes nothing, and is right.
    let search = "__global__ void k(int *p, int) { if (p[threadIdx.x]) p[0] = 1; }";
    with_kernel(search, &format!("{ONLY_ZERO}{task}")).check_task().assert_full_marks();
}

#[test]
fn a_kernel_that_was_not_watched_to_its_end_is_not_called_safe() {
    let top = "__global__ void k(int *p) { asm volatile(\"pmevent 1;\"); *p = 1; }";
    let source = program(top, "cudaMalloc(&d, 4); k<<<1, 1>>>(d); if (argc > 1) _exit(0);");
    for args in ["[]", "[quits]"] {
        let task = format!("cases: [{{ name: a, args: {args} }}]\n{}", rubrics("kernels-are-safe"));
        let project =
            Project::new().env("CUGRADE_DEVICE", "cpu").file("a.cu", &source).assignment(&task);
        assert_eq!(statuses(&project.check_task()), "not-checked");
    }
}

#[test]
fn a_trace_that_was_cut_short_passes_nothing_that_reads_it() {
    let recording = in_repository("fixtures/recorded/programs/ok_atomic_sum.json");
    let mut evidence: serde_json::Value =
        serde_json::from_slice(&std::fs::read(recording).unwrap()).unwrap();
    let trace = &mut evidence["cases"][0]["run"]["Ok"]["trace"];
    trace["incomplete"] = true.into();
    trace["calls"] = json!([]);
    let task = rubrics("kernels-are-safe race-free computes-on-gpu uses-atomics synchronizes");
    let project = Project::new().file("cut.json", evidence.to_string()).assignment(&task);
    let report = project.check(&["--evidence", "cut.json", "-a", "task"]);
    assert_eq!(statuses(&report), ["not-checked"; 5].join(" "));
}

#[test]
fn a_fault_is_found_after_the_trace_is_full() {
    // These calls are answered without the device, and in an order that never repeats three times.
    let body = "cudaMalloc(&d, 4); for (int i = 0; i < 700000; i++) \
        __builtin_parity(i) ? cudaPeekAtLastError() : cudaGetLastError(); set<<<1, 1>>>(d + 1); cudaFree(d);";
    let task = format!("limits: {{ seconds: 60 }}\n{}", rubrics("kernels-are-safe frees-memory"));
    let report = Project::new().file("a.cu", program("", body)).assignment(&task).check_task();
    assert_eq!(statuses(&report), "failed not-checked");
    assert!(
        report.list("findings")[0]["labels"].to_string().contains(&format!("\"line\":{BODY_LINE}"))
    );
}

#[test]
fn endless_fills_and_copies_use_up_the_devices_work() {
    let body = "size_t n = 16 << 20; char *p; cudaMalloc(&p, 2 * n); for (;;) \
        argc > 1 ? cudaMemcpy(p, p + n, n, cudaMemcpyDeviceToDevice) : cudaMemset(p, 1, n);";
    for args in ["[]", "[copies]"] {
        let task = format!(
            "limits: {{ seconds: 1 }}\ncases: [{{ name: a, args: {args} }}]\n{}",
            rubrics("runs")
        );
        let project = Project::new().env("CUGRADE_DEVICE", "cpu").file("a.cu", program("", body));
        let report = project.assignment(&task).check_task();
        assert_eq!(statuses(&report), "not-checked");
        assert!(report.rubric("runs")["message"].to_string().contains("a loop that never ends"));
    }
}

/// The shortest backstop that an assignment can set is a minute, so this asks the supervisor itself.
#[test]
fn the_clock_ends_a_run_that_no_limit_does_as_our_failure() {
    let project = Project::new();
    let (mut control, far_end) = UnixStream::pair().unwrap();
    let mut supervisor = std::process::Command::new(binary());
    supervisor
        .arg("__supervise")
        .fd_mappings(vec![FdMapping { parent_fd: far_end.into(), child_fd: 3 }])
        .unwrap();
    let mut child = supervisor.spawn().unwrap();
    drop(supervisor);
    let plenty = 1 << 30;
    let plan = json!({
        "level": "none", "uses_seccomp": false, "has_own_network": false, "folder": project.path(""),
        "serves_metadata": false, "descriptors": [],
        "command": { "program": "/bin/sleep", "args": ["60"], "env": {} },
        "grants": { "readable": [], "devices": [] },
        "limits": {
            "seconds": 99, "backstop_seconds": 0.1, "sample_interval": { "secs": 0, "nanos": 10_000_000 },
            "memory_bytes": plenty, "shared_memory_bytes": plenty, "processes": 9, "stack_bytes": 8 << 20,
            "output_bytes": plenty, "file_bytes": plenty,
        },
    });
    writeln!(control, "{plan}").unwrap();
    let mut reply = String::new();
    control.read_to_string(&mut reply).unwrap();
    child.wait().unwrap();
    assert!(reply.starts_with("{\"Err\":\"the run had not ended after 0.1 seconds"), "{reply}");
}

#[test]
fn a_program_has_the_same_name_on_every_run() {
    let report = Project::new().file("a.cu", program("", "puts(argv[0]);")).check(&["a.cu"]);
    assert_eq!(report.stdout(), "h=7\n./program\n");
}

#[test]
fn host_code_computes_the_same_on_every_processor() {
    let body = "volatile char c = 200; volatile float x = 1.0001f, y = x * x; printf(\"%d %g\\n\", c, x * x - y);";
    let task = "build: { flags: [-O2] }\nrubrics: [{ uses: output, points: 1, with: { regex: '^-56 0$' } }]";
    Project::new()
        .file("a.cu", program("", body))
        .assignment(task)
        .check_task()
        .assert_full_marks();
}
