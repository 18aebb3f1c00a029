//! Whether the GPU gave the answer, when the program also prints things that vary by themselves.

use crate::support::{Project, Report};

/// The first argument says who computes, and the second what is printed beside the verdict.
const PROGRAM: &str = r#"#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>
__global__ void twice(int *p) { p[threadIdx.x] *= 2; }
int main(int, char **argv) {
    std::string who = argv[1], extra = argv[2];
    int in[32], out[32], *d;
    srand(time(nullptr));
    for (int i = 0; i < 32; i++) in[i] = rand() % 100000 + 1;
    cudaEvent_t start, end; cudaEventCreate(&start); cudaEventCreate(&end);
    auto began = std::chrono::steady_clock::now();
    cudaMalloc(&d, sizeof in); cudaMemcpy(d, in, sizeof in, cudaMemcpyHostToDevice);
    cudaEventRecord(start); twice<<<1, 32>>>(d); cudaEventRecord(end);
    cudaMemcpy(out, d, sizeof in, cudaMemcpyDeviceToHost); cudaFree(d);
    if (who == "host") for (int i = 0; i < 32; i++) out[i] = 2 * in[i];
    float ms; cudaEventElapsedTime(&ms, start, end);
    printf("Test %s ", out[31] == 2 * in[31] ? "PASSED" : "FAILED");
    time_t now = time(nullptr);
    if (extra == "clock") printf("%ld\n", long((std::chrono::steady_clock::now() - began).count()));
    if (extra == "event") printf("%f\n", ms);
    if (extra == "date") printf("%s", ctime(&now));
    if (extra == "noise") printf("%p %ld\n", (void *)in, (long)malloc(1));
    if (extra == "value") printf("%d\n", out[0]);
}
"#;

fn check(case: &str, rubrics: &str) -> Report {
    let source = PROGRAM;
    let task = format!("cases: [{case}]\nrubrics: [{rubrics}]");
    Project::new()
        .file("task/solution/a.cu", source)
        .file("a.cu", source)
        .assignment(&task)
        .check_task()
}

fn with_output(who: &str, extra: &str, with: &str) -> String {
    let output = format!("{{ uses: output, points: 1, with: {{ {with} }} }}");
    let rubrics = format!("{output}, {{ uses: computes-on-gpu, points: 1 }}");
    check(&format!("{{ name: c, args: [{who}, {extra}] }}"), &rubrics).verdict()
}

#[test]
fn nothing_that_is_printed_beside_the_verdict_hides_work_on_the_host() {
    let caught = "a: 0 [output failed, computes-on-gpu failed] [result-ignores-gpu@15]";
    for extra in ["clock", "event", "date", "noise"] {
        for with in ["contains: Test PASSED", "contains: Test PASSED, varying: Test"] {
            assert_eq!(with_output("host", extra, with), caught, "{extra} {with}");
            assert_eq!(with_output("gpu", extra, with), "a: 2 [] []", "{extra} {with}");
        }
    }
}

#[test]
fn a_result_of_random_data_is_the_gpus_even_if_any_number_would_pass() {
    assert_eq!(with_output("gpu", "value", "regex: '[0-9]+$'"), "a: 2 [] []");
}

#[test]
fn no_rubric_about_speed_pays_for_a_timed_case_that_the_host_computes() {
    let cases =
        "{ name: small, args: [gpu, clock] }, { name: large, args: [host, clock], timed: true }";
    for speed in ["speed", "modelled-speed", "work, with: { counter: launches }"] {
        let rubrics = format!(
            "{{ uses: output, points: 1, with: {{ contains: Test PASSED }} }}, {{ id: fast, points: 8, uses: {speed} }}"
        );
        let report = check(cases, &rubrics);
        assert_eq!(report.verdict(), "a: 1 [fast skipped] []", "{speed}");
        assert_eq!(report.rubric("fast")["message"], "the answer does not come from the GPU");
    }
}

#[test]
fn compute_regions_are_judged_with_no_output_rubric() {
    let source = "#include <cstdio>\n#include <ctime>\nint main(int count, char **) { int v[8] = {};\n\
        #pragma acc parallel loop copy(v[0:8])\nfor (int i = 0; i < 8; i++) v[i] = i;\n\
        printf(\"%d after %ld\\n\", count > 1 ? 7 : v[7], (long)clock()); }\n";
    let score = |args: &str| {
        let task = format!(
            "format: 1\nname: t\nfiles: [a.cpp]\ncases: [{{ name: c, args: [{args}] }}]\n\
             build: {{ command: 'g++ -g -fopenacc a.cpp -o a', program: a }}\n\
             rubrics: [{{ uses: compute-regions, points: 1 }}]"
        );
        let project = Project::new().file("a.cpp", source).file("task/assignment.yaml", task);
        project.check(&["a.cpp", "-a", "task"]).0["score"].clone()
    };
    assert_eq!([score(""), score("host")], [1, 0]);
}
