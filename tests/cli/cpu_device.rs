//! The CPU device: agreement with hardware, determinism, limits and honesty.

use std::fs;
use std::path::PathBuf;

use rayon::prelude::*;

use crate::class::{expected_verdicts, fixture_class};
use crate::support::{BODY_LINE, Project, Report, files_in, machine_has, program, stem};

fn on_cpu(top: &str, body: &str) -> Report {
    let limited = "limits: { seconds: 1 }\nrubrics: [{ uses: compiles, points: 1 }, { uses: runs, points: 1 }, { uses: synchronizes, points: 1 }]";
    Project::new()
        .env("CUGRADE_DEVICE", "cpu")
        .file("a.cu", program(top, body))
        .assignment(limited)
        .check_task()
}

#[test]
fn it_prints_what_a_gpu_printed() {
    let differs = |recording: &&PathBuf| {
        let source = recording.with_extension("cu");
        let output = Project::new().run(&["run", "--device", "cpu", source.to_str().unwrap()]);
        output.stdout != fs::read_to_string(recording).unwrap()
    };
    let recordings =
        [files_in("fixtures/conformance", "out"), files_in("fixtures/programs", "out")].concat();
    let different: Vec<&str> =
        recordings.par_iter().filter(differs).map(|path| stem(path)).collect();
    assert!(different.is_empty(), "{different:?}");
}

#[test]
fn managed_memory_is_shared_with_the_host() {
    for (name, line) in
        [("api_managed_malloc", "p[1023] = 2046\n"), ("api_managed_variable", "total = 51\n")]
    {
        let source = crate::support::in_repository(&format!("fixtures/conformance/{name}.cu"));
        let output = Project::new().run(&["run", "--device", "cpu", source.to_str().unwrap()]);
        assert!(output.stdout.contains(line), "{}", output.stdout);
    }
}

fn departures_from_marks(device: &str) -> Vec<String> {
    let mut sources = files_in("fixtures/programs", "cu");
    // Some shared GPUs do not allow managed memory.
    sources.retain(|source| device == "cpu" || !stem(source).contains("managed"));
    let check = |source: &PathBuf| {
        Project::new().check(&[source.to_str().unwrap(), "--device", device]).departure_from_marks()
    };
    sources.par_iter().filter_map(check).collect()
}

#[test]
fn every_program_gets_its_marked_verdict() {
    assert_eq!(departures_from_marks("cpu"), [""; 0]);
}

#[test]
fn every_program_gets_the_same_verdict_on_a_gpu() {
    if machine_has("gpu") {
        assert_eq!(departures_from_marks("gpu"), [""; 0]);
    }
}

#[test]
fn the_fixture_class_gets_the_verdicts_that_a_gpu_gives() {
    assert_eq!(fixture_class(&["--device", "cpu"]), expected_verdicts());
}

#[test]
fn nothing_of_a_kernel_shows_before_a_wait() {
    let top = "__global__ void say(int *p) { *p = 1; printf(\"kernel\\n\"); }";
    let report = on_cpu(
        top,
        "cudaMallocManaged(&d, 4); say<<<1, 1>>>(d); usleep(200000); printf(\"%d\\n\", *d); cudaDeviceSynchronize(); printf(\"%d\\n\", *d); cudaFree(d);",
    );
    assert_eq!(report.stdout(), "h=7\n0\nkernel\n1\n");
    assert_eq!(report.errors(), [format!("missing-sync@{BODY_LINE}")]);
}

#[test]
fn the_host_may_use_what_an_unfinished_kernel_leaves_alone() {
    let top = "__global__ void twice(int *p) { p[1] = 2 * p[0]; }";
    let body = "cudaMallocManaged(&d, 1 << 16); d[0] = 4; twice<<<1, 1>>>(d); d[2] = d[0]; \
                h = fread(d + 2048, 1, 16384, fopen(\"/dev/zero\", \"r\")); cudaDeviceSynchronize(); printf(\"%d %d %d\\n\", d[1], d[2], h); cudaFree(d);";
    let report = on_cpu(top, body);
    report.assert_full_marks();
    assert_eq!(report.stdout(), "h=7\n8 4 16384\n");
}

#[test]
fn races_and_float_atomics_come_out_the_same_on_any_number_of_cores() {
    let top = "__global__ void race(float *p) { p[0] += blockIdx.x; if (blockIdx.x % 999 + threadIdx.x == 0) printf(\"%d \", blockIdx.x); } \
               __global__ void sum(float *p) { atomicAdd(p + 1, 1.0f / (1 + blockIdx.x + threadIdx.x)); }";
    let body = "float *p, r[2]; cudaMalloc(&p, 8); cudaMemset(p, 0, 8); race<<<5000, 256>>>(p); sum<<<500, 64>>>(p); \
                cudaMemcpy(r, p, 8, cudaMemcpyDeviceToHost); printf(\"%a %a\\n\", r[0], r[1]); cudaFree(p);";
    let project = Project::new().file("a.cu", program(top, body));
    let everywhere = project.run(&["run", "a.cu", "--device", "cpu"]).stdout;
    assert!(everywhere.starts_with("h=7\n0 999 1998 2997 3996 4995 0x"), "{everywhere}");

    // Children inherit this thread's cores.
    let mut one_core = rustix::thread::CpuSet::new();
    one_core.set(rustix::thread::sched_getcpu());
    rustix::thread::sched_setaffinity(None, &one_core).unwrap();
    assert_eq!(project.run(&["run", "a.cu", "--device", "cpu"]).stdout, everywhere);
}

#[test]
fn an_endless_kernel_is_a_timeout_at_its_launch() {
    let kernels = [
        "for (unsigned s = 64; s >= *(volatile unsigned *)p; s >>= 1) __syncthreads();",
        "for (int i = threadIdx.x; i < 999; i += *p) p[1 + i] += 1;",
        "while (atomicCAS(p, 0, 1) != 0) {}",
    ];
    for kernel in kernels {
        let top = format!("__global__ void spin(int *p) {{ {kernel} }}");
        let report = on_cpu(
            &top,
            "cudaMalloc(&d, 4000); cudaMemset(d, 0, 4000); spin<<<4, 64>>>(d); cudaFree(d);",
        );
        assert!(
            report.errors().contains(&format!("timeout@{BODY_LINE}")),
            "{kernel}: {:#}",
            report.0["rubrics"]
        );
        assert_eq!(report.stdout(), "h=7\n");
    }
}

#[test]
fn what_it_cannot_run_is_named_and_not_checked() {
    let heavy = "__global__ void k(float *p) { float x = *p; for (int i = 0; i < 99999; i++) x = x * x + 1; if (x == 2) *p = x; }";
    let programs = [
        (
            "__global__ void k() { asm volatile(\"pmevent 1;\"); }",
            "k<<<1, 1>>>(); cudaDeviceSynchronize();",
            "`pmevent`",
        ),
        ("", "cudaGraph_t graph; cudaGraphCreate(&graph, 0);", "graphs"),
        (
            "",
            "cudaArray_t array; auto format = cudaCreateChannelDesc<int>(); cudaMallocArray(&array, &format, 4);",
            "textures",
        ),
        (
            "#include <curand.h>",
            "curandGenerator_t g; curandCreateGenerator(&g, CURAND_RNG_PSEUDO_DEFAULT);",
            "libcurand",
        ),
        (
            heavy,
            "cudaMalloc(&d, 4); cudaMemset(d, 0, 4); k<<<99999, 256>>>((float *)d); cudaFree(d);",
            "more work",
        ),
    ];
    for (top, body, named) in programs {
        let report = on_cpu(top, body);
        assert!(
            report.0["score"].is_null() && report.errors().is_empty(),
            "{named}: {:#}",
            report.0
        );
        assert!(
            report.rubric("runs")["message"].as_str().unwrap().contains(named),
            "{:#}",
            report.rubric("runs")
        );
        assert_eq!(report.0["checked_score"], 1);
    }
}

#[test]
fn an_unsupported_instruction_that_is_never_reached_does_no_harm() {
    let top = "__global__ void k(int n) { if (n) asm volatile(\"pmevent 1;\"); }";
    on_cpu(top, "k<<<1, 1>>>(0); cudaDeviceSynchronize();").assert_full_marks();
}

#[test]
fn debug_fast_and_separately_compiled_builds_run() {
    for flags in ["-G", "--use_fast_math -O3", "-rdc=true"] {
        let top = "__device__ __noinline__ float f(float x) { return expf(x) / 2; } __global__ void k(float x) { printf(\"%.2f\\n\", f(x)); }";
        let project = Project::new()
            .env("CUGRADE_DEVICE", "cpu")
            .file("a.cu", program(top, "k<<<1, 1>>>(1); cudaDeviceSynchronize();"));
        let assignment = format!(
            "build: {{ flags: [{flags}] }}\nrubrics: [{{ uses: output, points: 1, with: {{ contains: '1.36' }} }}]"
        );
        project.assignment(&assignment).check_task().assert_full_marks();
    }
}
