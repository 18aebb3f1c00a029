//! Runs that something other than a mistake ends: a course's watchdog, or the machine.

use crate::support::{BODY_LINE, Project, Report, program, program_with_choices};

const TOP: &str = "#include <condition_variable>\n#include <csignal>\n#include <mutex>\n#include <thread>\n\
    #include <sys/syscall.h>\n#include <sys/time.h>\nusing namespace std::chrono_literals;\n\
    __global__ void churn(float *p) { float x = threadIdx.x; for (int i = 0; i < 200000; i++) x = __sinf(x); p[blockIdx.x * 256 + threadIdx.x] = x; }\n\
    void work() { float *p; cudaMalloc(&p, 1 << 20); churn<<<1, 256>>>(p); cudaFree(p); }\n\
    void alarm_soon() { itimerval soon = {{0, 0}, {0, 150000}}; setitimer(ITIMER_REAL, &soon, nullptr); }";

const BODIES: [&str; 8] = [
    "int parent = getpid(); if (!fork()) { usleep(150000); kill(parent, SIGTERM); _exit(0); } work();",
    "std::thread([] { std::this_thread::sleep_for(150ms); puts(\"too slow\"); _exit(0); }).detach(); work();",
    "alarm_soon(); work();",
    "std::thread([] { std::mutex m; std::unique_lock<std::mutex> l(m); std::condition_variable c; \
        c.wait_for(l, 150ms); _exit(2); }).detach(); work(); sleep(1);",
    "alarm_soon(); for (;;) pause();",
    "int parent = getpid(); if (!fork()) { usleep(100000); kill(parent, SIGKILL); _exit(0); } for (;;) pause();",
    // The shim does not see this one, so it is like a signal from outside.
    "syscall(SYS_kill, getpid(), SIGKILL);",
    "syscall(SYS_kill, getpid(), SIGTERM);",
];

fn check(body: usize) -> Report {
    let task = format!(
        "cases: [{{ name: c, args: [{body}] }}]\nrubrics: [{{ uses: output, points: 1, with: {{ equals: h=7 }} }}]"
    );
    let project = Project::new().env("CUGRADE_DEVICE", "cpu");
    project.file("a.cu", program_with_choices(TOP, &BODIES)).assignment(&task).check_task()
}

#[track_caller]
fn assert_not_checked(report: &Report, reason: &str) {
    assert_eq!(report.verdict(), "a: null [output not-checked] []");
    assert!(report.rubric("output")["message"].to_string().contains(reason), "{:#}", report.0);
}

#[test]
fn a_watchdog_does_not_count_the_time_of_the_cpu_device() {
    (0..3).for_each(|body| check(body).assert_full_marks());
    assert_not_checked(&check(3), "own watchdog ended it while it waited for the CPU device");
}

#[test]
fn a_watchdog_still_ends_a_host_that_hangs() {
    for (body, message) in [(4, "own timer ran out"), (5, "killed by SIGKILL")] {
        let report = check(body);
        assert_eq!(report.verdict(), "a: 0 [output failed] [crash]");
        assert!(report.0["findings"][0]["message"].to_string().contains(message));
    }
}

#[test]
fn a_signal_that_the_program_did_not_send_gives_no_score() {
    assert_not_checked(&check(6), "killed the program with SIGKILL");
    assert_not_checked(&check(7), "killed the program with SIGTERM");
}

#[test]
fn an_abort_that_a_pending_error_causes_is_tied_to_the_call_that_failed() {
    let body = "cudaMemcpy(&h, nullptr, 4, cudaMemcpyDeviceToHost);\n\
        if (argc > 1) { cudaDeviceSynchronize(); if (cudaPeekAtLastError()) throw 1; }";
    let task = "cases: [{ name: small }, { name: large, args: [x] }]\n\
        rubrics: [{ uses: output, points: 2, with: { contains: h=7 } }]";
    let report = Project::new().file("a.cu", program("", body)).assignment(task).check_task();
    assert_eq!(
        report.errors(),
        [format!("cuda-error@{BODY_LINE}"), format!("crash@{}", BODY_LINE + 1)]
    );
    let [cause, abort] = [0, 1].map(|index| &report.0["findings"][index]);
    assert!(cause["case"] == "large" && abort["case"] == "large" && abort["causes"][0] == 0);
}
