//! What an instructor can ask for beyond a plain program and its output.

use crate::support::{BODY_LINE, Project, program, sandboxes};

const SAYS_SEVEN: &str = "{ uses: output, points: 1, with: { contains: h=7 } }";

#[test]
fn a_new_assignment_is_valid_and_its_handout_holds_no_secret() {
    let project = Project::new();
    assert_eq!(project.run(&["init", "lab"]).status, 0);
    assert_eq!(project.run(&["init", "lab"]).status, 2);
    let validated = project.run(&["validate", "lab"]);
    assert_eq!(validated.status, 0, "{}", validated.stdout);
    assert!(project.read("lab/assignment.schema.json").contains("max_registers"));

    let project = project.file("lab/answers.txt", "secret");
    assert_eq!(project.run(&["handout", "lab", "public"]).status, 0);
    assert!(
        !project.path("public/solution").exists() && !project.path("public/answers.txt").exists()
    );
    assert!(!project.read("public/assignment.yaml").contains("1000"));
    project.check(&["lab/solution", "-a", "public"]).assert_full_marks();
}

#[test]
fn a_handout_of_a_copied_assignment_can_give_full_marks() {
    let project = Project::new();
    project.run(&["init", "mine", "--from", "tiled-matmul"]);
    assert!(project.read("mine/assignment.yaml").contains("name: \"mine\""));
    assert_eq!(project.run(&["handout", "mine", "public"]).status, 0);
    project.check(&["mine/solution", "-a", "public"]).assert_full_marks();
}

#[test]
fn validate_flags_rubrics_that_prove_nothing() {
    let project = Project::new()
        .file("task/solution/a.cu", program("", ""))
        .file("task/starter/a.cu", program("", ""));
    let output = project
        .assignment("rubrics: [{ uses: output, points: 1, with: { numbers: '7', tolerance: 10 } }]")
        .run(&["validate", "task"]);
    assert_eq!(output.status, 2);
    for complaint in
        ["all-zero output passes", "with its kernels skipped", "starter already gets every point"]
    {
        assert!(output.stdout.contains(complaint), "{}", output.stdout);
    }
}

#[test]
fn nothing_of_a_hidden_case_reaches_a_report() {
    let project = Project::new().file(
        "a.cu",
        program("", "puts(argv[1]); fputs(argv[1], stderr); cudaMalloc(&d, atoi(argv[1]));"),
    );
    let project = project.assignment(
        "cases: [{ name: case-31337, hidden: true, args: [31337] }]\n\
         rubrics: [{ uses: output, points: 1, with: { contains: answer-31337 } }, { uses: frees-memory, points: 1 }]",
    );
    for format in ["text", "markdown", "json"] {
        let output = project.run(&["check", "a.cu", "-a", "task", "--format", format]).stdout;
        assert!(
            !output.contains("31337")
                && output.contains("device-leak")
                && output.contains("wrong-output"),
            "{output}"
        );
    }
    assert!(
        project
            .run(&["check", "a.cu", "-a", "task", "--show-hidden"])
            .stdout
            .contains("answer-31337")
    );
}

#[test]
fn random_input_is_judged_by_the_solutions_output_file() {
    let summing = |step: &str| {
        program(
            "",
            &format!(
                "for (int x; scanf(\"%d\", &x) == 1;) h += {step}; fprintf(fopen(\"sum\", \"w\"), \"%d\", h);"
            ),
        )
    };
    let project = Project::new().file("task/solution/a.cu", summing("x")).file("a.cu", summing("x")).assignment(
        "cases: [{ name: r, stdin: { random: { seed: 3, count: 50, min: -9, max: 9 } } }]\n\
         rubrics: [{ uses: output, points: 1, with: { output_file: sum, numbers: { from: solution } } }, { uses: computes-on-gpu, points: 1 }]",
    );
    project.check_task().assert_full_marks();
    assert_eq!(project.file("a.cu", summing("abs(x)")).check_task().errors(), ["wrong-output"]);
}

#[test]
fn a_checker_that_crashes_is_not_the_students_fault() {
    let with_checker = |script: &str| {
        let project = Project::new()
            .file("a.cu", program("", ""))
            .file("task/check.sh", format!("#!/bin/sh\r\n{script}\r\n"));
        project.assignment("rubrics: [{ uses: checker, points: 1, with: { program: check.sh } }, { uses: computes-on-gpu, points: 1 }]").check_task()
    };
    with_checker("grep -q h=7 stdout && echo pass || echo fail").assert_full_marks();
    assert_eq!(with_checker("echo fail; echo Try 8.").0["findings"][0]["notes"][0], "Try 8.");
    assert_eq!(with_checker("exit 1").0["status"], "incomplete");
}

#[test]
fn a_makefile_build_of_several_files_is_still_traced() {
    let makefile =
        "lab: a.o b.o\n\tnvcc -arch=sm_30 a.o b.o -o lab\n%.o: %.cu\n\tnvcc -arch sm_30 -c $<\n";
    let report = Project::new()
        .file("work/a.cu", program("void leak();", "leak();"))
        .file("work/b.cu", "void leak() {\n void *d; cudaMalloc(&d, 4);\n}")
        .file("task/Makefile", makefile)
        .file("task/assignment.yaml", format!("format: 1\nname: t\nfiles: [a.cu, b.cu]\nbuild: {{ harness: [Makefile], command: make, program: lab }}\nrubrics: [{SAYS_SEVEN}]"))
        .check(&["work", "-a", "task"]);
    assert_eq!(
        (report.errors(), &report.0["score"]),
        (vec!["device-leak@2".to_owned()], &1.into())
    );
    assert_eq!(report.0["findings"][0]["file"], "b.cu");
}

#[test]
fn a_file_without_main_is_judged_in_each_variant() {
    let report = Project::new()
        .file("a.cu", "__global__ void k(float *p) { __shared__ float s[TILE]; s[threadIdx.x] = *p; __syncthreads(); *p = s[1]; }")
        .assignment(
            "build: { compile_only: true }\nvariants: [{ name: small, flags: [-DTILE=16] }, { name: large, flags: [-DTILE=64] }]\n\
             rubrics: [{ uses: resources, points: 2, with: { max_shared_bytes: 100 } }, { uses: compiles, points: 1, variants: [large] }]",
        )
        .check_task();
    assert_eq!(report.0["score"], 2);
    assert_eq!(
        (&report.0["kernels"][1]["variant"], &report.0["kernels"][1]["shared_bytes"]),
        (&"large".into(), &256.into())
    );
}

#[test]
fn a_technique_counts_only_in_a_kernel_that_ran() {
    let unused = "__global__ void never(int *p) { __shared__ int s; s = *p; __syncthreads(); atomicAdd(p, s); }";
    let rubrics = "rubrics: [{ uses: uses-atomics, points: 1 }, { uses: uses-shared-memory, points: 2 }, \
                   { uses: block-size, points: 4, with: { threads: 1 } }, { uses: forbids, points: 8, with: { names: cudaMemset } }]";
    let score = |body: &str| {
        Project::new().file("a.cu", program(unused, body)).assignment(rubrics).check_task().0["score"].clone()
    };
    assert_eq!(score("/* cudaMemset */"), 12);
    assert_eq!(
        score("cudaMalloc(&d, 4); cudaMemset(d, 0, 4); never<<<1, 1>>>(d); cudaFree(d);"),
        7
    );
}

#[test]
fn ragged_rows_and_random_states_are_not_striding_and_an_array_of_structs_is_one_mistake() {
    let kernels = "#include <curand_kernel.h>\n\
        struct Point { float x, y, z; };\n\
        __global__ void rows(float *a) { int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y; if (x < 257) a[y * 257 + x] += 1; }\n\
        __global__ void seed(curandState *states) { curandState own = {}; states[blockIdx.x * 256 + threadIdx.x] = own; }\n\
        __global__ void push(Point *all) { Point &p = all[blockIdx.x * 256 + threadIdx.x];\n\
        p.x += 1;\np.y += 2;\np.z += 3; }";
    let body = "cudaMalloc(&d, 1 << 20); cudaMemset(d, 0, 1 << 20); rows<<<dim3(17, 16), dim3(16, 16)>>>((float *)d); \
        seed<<<32, 256>>>((curandState *)d); push<<<320, 256>>>((Point *)d); cudaFree(d);";
    let task = "rules: { unchecked-error: off, unused-result: off }\n\
        rubrics: [{ uses: coalesces, points: 1, with: { kernel: rows, min_efficiency: 1 } }]";
    let report = Project::new().file("a.cu", program(kernels, body)).assignment(task).check_task();
    assert_eq!(report.0["score"], 1);
    assert_eq!(report.findings("warning"), ["uncoalesced-access@9"]);
}

#[test]
fn a_copy_at_stride_two_is_half_efficient() {
    let kernel = "__global__ void k(const float *in, float *out) { int i = threadIdx.x; out[i] = in[2 * i]; }";
    let body = "float *p; cudaMalloc(&p, 4096); cudaMemset(p, 0, 4096); k<<<1, 256>>>(p, p + 512); cudaFree(p);";
    let report = Project::new()
        .file("a.cu", program(kernel, body))
        .assignment("rubrics: [{ uses: coalesces, points: 1 }]")
        .check_task();
    assert_eq!(report.rubric("coalesces")["message"], "efficiency is 50%, and 75% is needed");
}

#[test]
fn a_failure_that_we_cause_must_be_noticed() {
    let assignment = "cases: [{ name: a, fail: { call: allocation, nth: 2 } }]\nrubrics: [{ uses: handles-errors, points: 1 }]";
    let check = |body: &str| {
        Project::new().file("a.cu", program("", body)).assignment(assignment).check_task()
    };
    check("if (cudaMalloc(&d, 4)) { puts(\"no memory\"); return 1; }").assert_full_marks();
    let ignored = check("cudaMalloc(&d, 4); cudaFree(d);");
    assert_eq!(
        (&ignored.0["score"], ignored.findings("warning")),
        (&0.into(), vec![format!("unchecked-error@{BODY_LINE}")])
    );
}

const OCCUPANCY: &str = r#"#include <cstdio>
template <int LIVE, int SHARED> __global__ void k(float *p) {
    __shared__ float s[SHARED];
    if (!p) return;
    float t[LIVE];
    for (int i = 0; i < LIVE; i++) t[i] = p[i];
    s[threadIdx.x] = t[0];
    __syncthreads();
    for (int i = 0; i < LIVE; i++) p[i] = t[LIVE - 1 - i] * s[i];
}
int main() {
    for (auto kernel : {k<1, 1>, k<24, 300>, k<40, 2000>, k<1, 9000>})
        for (int threads : {1, 32, 33, 96, 200, 256, 640})
            for (int bytes : {0, 100, 7000}) {
                int blocks;
                cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, bytes);
                kernel<<<1, threads, bytes>>>(nullptr);
                printf("%d\n", blocks);
            }
    cudaDeviceSynchronize();
}"#;

#[test]
#[ignore = "needs a GPU"]
fn occupancy_equals_cudas_own_on_a_gpu() {
    let project = Project::new().file("a.cu", OCCUPANCY);
    let doctor = project.run(&["doctor"]).stdout;
    let arch = doctor.split(['(', ')']).find(|part| part.starts_with("sm_")).unwrap();
    let report = project.check(&["a.cu", "--device", "gpu", "--arch", arch]);
    let launches = report.0["cases"][0]["launches"].as_array().unwrap();
    let ours: String = launches
        .iter()
        .map(|launch| format!("{}\n", launch["blocks_per_multiprocessor"]))
        .collect();
    assert_eq!((launches.len(), ours.as_str()), (84, report.stdout()));
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_finds_kernel_faults_where_the_cpu_device_cannot_run() {
    let kernels = [
        ("p[t + 1] = 1;", Some("out-of-bounds@4")),
        ("printf(\"%d\", p[t]);", Some("uninitialized-read@9")),
        ("__shared__ int s[256]; s[t] = t; p[t] = s[255 - t];", Some("data-race@4")),
        (
            "if (t % 2) { __syncthreads(); p[0] = 1; } p[t] = 2; __syncthreads();",
            Some("barrier-divergence@4"),
        ),
        ("p[t] = 1;", None),
    ];
    let body = "cudaStreamAttrValue value; cudaStreamGetAttribute(0, cudaStreamAttributePriority, &value); cudaMalloc(&d, 1024); k<<<1, 256>>>(d); cudaFree(d);";
    let mut wrong = Vec::new();
    for sandbox in sandboxes() {
        // compute-sanitizer works only under bubblewrap, so nothing watches these kernels elsewhere.
        let status = if sandbox == "bubblewrap" { "graded" } else { "incomplete" };
        for (kernel, error) in kernels {
            let top = format!("__global__ void k(int *p) {{ int t = threadIdx.x; {kernel} }}");
            let project = Project::new().file("a.cu", program(&top, body));
            let report = project.check(&["a.cu", "--device", "gpu", "--sandbox", sandbox]);
            let error = error.filter(|_| status == "graded");
            if report.errors() != error.as_slice() || report.0["status"] != status {
                wrong.push(format!("{sandbox}, {kernel}: {}", report.verdict()));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_slow_kernel_loses_speed_points_on_a_gpu() {
    let spinning = |rounds: u32| {
        program(
            "__global__ void k(int n) { for (long long start = clock64(); clock64() - start < n;) {} }",
            &format!("k<<<1, 1>>>({rounds}); cudaDeviceSynchronize();"),
        )
    };
    let project =
        Project::new().file("task/solution/a.cu", spinning(1)).file("a.cu", spinning(30_000_000));
    let assignment = format!(
        "cases: [{{ name: a }}, {{ name: b, timed: true }}]\nrubrics: [{SAYS_SEVEN}, {{ uses: speed, points: 4, with: {{ full_at: 1.5, zero_at: 4 }} }}]"
    );
    let report = project.env("CUGRADE_DEVICE", "gpu").assignment(&assignment).check_task();
    assert!(
        report.0["score"] == 1 && report.0["cases"][1]["times"]["kernels_ms"].is_f64(),
        "{:#}",
        report.0["rubrics"]
    );
}
