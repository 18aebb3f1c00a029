//! Programs of real size: the budget for checking, repeated launches and long traces.

use serde_json::json;

use crate::support::{BODY_LINE, Project, Report, TOP_LINE, program, program_with_choices};

const KERNELS: &str = "__global__ void add(int *p, int step) { p[threadIdx.x] += step; } \
    __global__ void overrun(int *p) { p[threadIdx.x] = 1; } \
    __global__ void churn(const int *in, int *out) { unsigned x = *in + threadIdx.x; \
        for (int i = 0; i < 4000; i++) x = x * 5 + (x >> 9); atomicAdd(out, x % 7); }";

const BODIES: [&str; 9] = [
    "cudaMalloc(&d, 4); cudaMemset(d, 0, 4); for (int i = 0; i < 10000; i++) add<<<1, 1>>>(d, i); \
     cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost); cudaFree(d);",
    // Run in full, these launches would be many times the work that one second allows.
    "int *in; cudaMalloc(&in, 4); cudaMalloc(&d, 4); cudaMemset(in, 0, 4); \
     for (int i = 0, before = 0; i < 3000; i++, before = h) { if (i == 2990) cudaMemset(in, 1, 1); \
         cudaMemset(d, 0, 4); churn<<<64, 256>>>(in, d); cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost); \
         if (h != before) printf(\"%d \", i); } cudaFree(in); cudaFree(d);",
    "cudaMalloc(&d, 4); cudaMemset(d, 0, 4); for (int i = 0; i < 200000; i++) { add<<<1, 1>>>(d, 1); \
     cudaGetLastError(); } cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost); printf(\"%d\", h);",
    "cudaMalloc(&d, 4); cudaMemset(d, 0, 4); for (int i = 0; i < 30000; i++) add<<<1, 1>>>(d, 1); \
     cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost); cudaFree(d);",
    "cudaMalloc(&d, 4); cudaMemset(d, 0, 4); for (int i = 0; i < 30000; i++) add<<<1, 1>>>(d, 1); \
     overrun<<<1, 2>>>(d); cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost); cudaFree(d);",
    // All these launches are offered for searching, and are more work than one second allows.
    "int *in; cudaMalloc(&in, 4); cudaMalloc(&d, 4); cudaMemset(in, 0, 4); \
     for (int i = 0; i < 20; i++) { cudaMemset(d, 0, 4); churn<<<6000, 256>>>(in, d); } \
     cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost); cudaFree(in); cudaFree(d);",
    "void *host = calloc(1, 1 << 26); cudaMalloc(&d, 1 << 26); \
     for (int i = 0; i < 80; i++) cudaMemcpy(d, host, 1 << 26, cudaMemcpyHostToDevice); cudaFree(d);",
    // One second's limit gives back our time for 80,000 calls. Sleeping spares the tests' cores.
    "for (int i = 0; i < 90000; i++) cudaGetLastError(); sleep(30);",
    "for (int i = 0; i < 9000; i++) cudaGetLastError(); sleep(30);",
];

fn project(body: usize, limits: &str) -> Project {
    let task = format!(
        "limits: {{ {limits} }}\ncases: [{{ name: big, args: [{body}] }}]\n\
         rubrics: [{{ uses: runs, points: 1 }}, {{ uses: frees-memory, points: 1 }}]"
    );
    let project = Project::new().env("CUGRADE_DEVICE", "cpu");
    project.file("a.cu", program_with_choices(KERNELS, &BODIES)).assignment(&task)
}

#[test]
fn the_report_says_what_the_budget_covered_and_an_assignment_can_ask_for_more() {
    let usual = project(0, "");
    let report = usual.check_task();
    report.assert_full_marks();
    let add = &report.0["partly_checked"][0]["kernels"][0];
    assert_eq!((&add["kernel"], &add["launches"]), (&json!("add"), &json!(10_000)));
    let text = usual.run(&["check", "a.cu", "--assignment", "task"]).stdout;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(text.contains("races and unwritten memory covered 81% of `add`."), "{text}");

    assert_eq!(project(0, "check_budget: 2").check_task().0.get("partly_checked"), None);
}

#[test]
fn a_repeated_launch_is_run_again_only_when_its_input_has_changed() {
    let report = project(1, "seconds: 1").check_task();
    report.assert_full_marks();
    assert_eq!(report.stdout(), "h=7\n0 2990 ");
}

#[test]
fn a_costly_launch_is_not_run_again_just_to_be_searched() {
    project(5, "seconds: 1").check_task().assert_full_marks();
}

#[test]
fn a_bandwidth_test_is_not_charged_for_the_time_that_our_copies_take() {
    project(6, "seconds: 1").check_task().assert_full_marks();
}

#[test]
fn a_long_loop_of_calls_fits_in_the_trace_and_is_not_charged_for_our_time() {
    let report = project(2, "seconds: 3").check_task();
    assert_eq!(report.stdout(), "h=7\n200000");
    assert_eq!(report.0["status"], "graded");
    assert_eq!(report.errors(), [format!("device-leak@{BODY_LINE}")]);
}

#[test]
fn a_timeout_is_not_checked_if_our_time_for_its_calls_could_not_all_be_given_back() {
    let report = project(7, "seconds: 1").check_task();
    assert!(report.0["score"].is_null() && report.errors().is_empty(), "{:#}", report.0);
    assert!(report.rubric("runs")["message"].to_string().contains("more CUDA calls"));
    assert_eq!(project(8, "seconds: 1").check_task().errors(), ["timeout"]);
}

#[test]
fn accesses_that_come_after_the_search_for_faults_are_counted_or_else_cost_no_points() {
    let kernel = "__global__ void late(int *p, int rounds) { unsigned x = threadIdx.x; \
        for (int i = 0; i < rounds; i++) x = x * 5 + (x >> 9); p[blockIdx.x * 32 + threadIdx.x] = x; }";
    let body = "cudaMalloc(&d, 4096); late<<<atoi(argv[1]), 32>>>(d, atoi(argv[2])); \
        cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost); cudaFree(d);";
    for (args, status) in [("'32', '1000000'", "passed"), ("'1', '24000000'", "not-checked")] {
        let task = format!(
            "cases: [{{ name: late, args: [{args}] }}]\n\
             rubrics: [{{ uses: coalesces, points: 1, with: {{ kernel: late }} }}]"
        );
        let project = Project::new().env("CUGRADE_DEVICE", "cpu");
        let report = project.file("a.cu", program(kernel, body)).assignment(&task).check_task();
        assert_eq!(report.0["partly_checked"][0]["kernels"][0]["kernel"], "late");
        assert_eq!(report.rubric("coalesces")["status"], status);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn beside_a_gpu_the_twin_stops_and_the_sanitizer_checks_a_kernel_that_comes_later() {
    let check = |body| -> Report { project(body, "").env("CUGRADE_DEVICE", "gpu").check_task() };
    let report = check(3);
    report.assert_full_marks();
    let launches = &report.0["partly_checked"][0]["launches"];
    assert_eq!(*launches, json!({"searched": 20_000, "total": 30_001}));
    assert_eq!(check(4).errors(), [format!("out-of-bounds@{TOP_LINE}")]);
}

/// Its launches differ, so none is replayed. The forecast comes after about a thousand of them.
const STEPS: &str = "#include <chrono>\n__global__ void step(unsigned *p, int round) { \
    unsigned i = blockIdx.x * 256 + threadIdx.x, x = p[i] + round; \
    for (int k = 0; k < 500; k++) x = x * 5 + (x >> 9); p[i] = x; }";

/// The loop comes first, since a forecast ends at the first result that the host gets.
fn stepping(each_round: &str, seconds: u32) -> Report {
    let source = format!(
        "{STEPS}\nint main() {{ int *d, h; \
         cudaMalloc(&d, 1 << 20); cudaMemset(d, 0, 1 << 20); auto start = std::chrono::steady_clock::now(); \
         for (int round = 0; round < 10000000; round++) {{ step<<<1024, 256>>>((unsigned *)d, round); \
         cudaDeviceSynchronize(); {each_round} }} cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost); cudaFree(d); }}"
    );
    let task = format!("limits: {{ seconds: {seconds} }}\nrubrics: [{{ uses: runs, points: 1 }}]");
    let project = Project::new().env("CUGRADE_DEVICE", "cpu");
    project.file("a.cu", source).assignment(&task).check_task()
}

#[test]
fn a_loop_of_launches_that_cannot_finish_is_given_up_long_before_the_effort_is_spent() {
    // The effort would last well beyond this round, whose fault shows whether it was reached.
    let report = stepping("if (round == 2000) step<<<1025, 256>>>((unsigned *)d, 0);", 5);
    assert!(report.rubric("runs")["message"].to_string().contains("gave up in the kernel `step`"));
    assert_eq!(report.errors(), [""; 0]);
    let report =
        stepping("if (round == 2000) { step<<<1025, 256>>>((unsigned *)d, 0); break; }", 5);
    assert_eq!(report.0["findings"][0]["rule"], "out-of-bounds");
}

#[test]
fn a_loop_that_a_result_or_the_clock_may_end_is_not_forecast() {
    for ending in [
        "cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost); if (h && round > 1500) break;",
        "if (round > 1500 && std::chrono::steady_clock::now() - start > std::chrono::seconds(1)) break;",
    ] {
        stepping(ending, 5).assert_full_marks();
    }
}
