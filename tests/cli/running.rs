//! How a run can end, and `cugrade run`.

use crate::support::{BODY_LINE, Project, program, program_with_choices};

const LIMITED: &str = "limits: { seconds: 2, memory_mib: 600, device_memory_mib: 8, output_kib: 4, files_mib: 1, processes: 4 }\n\
    rubrics: [{ uses: output, points: 1, with: { contains: h=7 } }]";

#[test]
fn each_ending_is_named_and_keeps_what_was_printed() {
    let at_body = |rule: &str| format!("{rule}@{BODY_LINE}");
    let endings = [
        ("*(volatile int *)0 = 1;", at_body("crash"), "null pointer"),
        ("cudaMalloc(&d, 4); h = *(volatile int *)d;", at_body("crash"), "device pointer"),
        ("abort();", at_body("crash"), "aborted"),
        ("return 139;", "crash".into(), "status 139"),
        ("for (;;) sleep(1);", "timeout".into(), "2 seconds"),
        ("for (volatile int i = 0;; i = 0) {}", "timeout".into(), "2 seconds"),
        ("for (;;) puts(\"more\");", "output-limit".into(), "4 KiB"),
        (
            "FILE *f = fopen(\"big\", \"w\"); for (;;) fputs(\"more\", f);",
            "output-limit".into(),
            "1 MiB",
        ),
        (
            "for (int i = 0; i < 999999; i++) *(volatile char *)malloc(2000) = 1; pause();",
            "memory-limit".into(),
            "600 MiB",
        ),
        (
            "for (int i = 0; i < 8; i++) if (!fork()) pause(); pause();",
            "memory-limit".into(),
            "4 processes",
        ),
        ("cudaMalloc(&d, 9 << 20);", at_body("memory-limit"), "8 MiB"),
        ("cudaMallocManaged(&d, size_t(1) << 50);", at_body("memory-limit"), "8 MiB"),
    ];
    let bodies = endings.each_ref().map(|(body, _, _)| format!("printf(\"partial\"); {body}"));
    let source = program_with_choices("", &bodies.each_ref().map(String::as_str));
    for (index, (body, finding, words)) in endings.into_iter().enumerate() {
        let task = format!("cases: [{{ name: a, args: [{index}] }}]\n{LIMITED}");
        let report = Project::new().file("a.cu", &source).assignment(&task).check_task();
        assert_eq!(report.errors(), [finding], "{body}");
        assert!(
            report.0["findings"][0]["message"].as_str().unwrap().contains(words),
            "{body}: {:#}",
            report.0["findings"]
        );
        assert_eq!(report.0["score"], 0, "{body}");
        let kept = if words.ends_with("MiB") || words.ends_with("processes") {
            "h=7\n"
        } else {
            "h=7\npartial"
        };
        assert!(report.stdout().starts_with(kept), "{body}");
    }
}

#[test]
fn a_failure_exit_need_not_free() {
    let source = program("", "cudaMalloc(&d, 4); if (h == 7) return 1; cudaFree(d);");
    let report = Project::new().file("a.cu", source).check(&["a.cu"]);
    assert_eq!(report.errors(), ["crash"]);
    assert_eq!(report.rubric("frees-memory")["status"], "passed");
}

#[test]
fn per_thread_default_streams_are_traced() {
    let assignment = "build: { flags: [--default-stream per-thread] }\nrubrics: [{ uses: output, points: 1, with: { contains: h=7 } }, { uses: computes-on-gpu, points: 1 }]";
    Project::new()
        .file("a.cu", program("", ""))
        .assignment(assignment)
        .check_task()
        .assert_full_marks();
}

#[test]
fn run_passes_on_arguments_files_output_and_status() {
    let body = "fscanf(fopen(argv[1], \"r\"), \"%d\", &h); fputs(\"warned\", stderr); fclose(fopen(\"made\", \"w\")); return h;";
    let project = Project::new().file("a.cu", program("", body)).file("status.txt", "42");
    let output = project.run(&["run", "a.cu", "--", "status.txt"]);
    assert_eq!((output.status, output.stdout.as_str()), (42, "h=7\n"));
    assert!(
        output.stderr.starts_with("warned") && output.stderr.contains("--dir ."),
        "{}",
        output.stderr
    );
    assert!(!project.path("made").exists());

    assert_eq!(project.run(&["run", "a.cu", "--dir", ".", "--", "status.txt"]).stderr, "warned");
    assert!(project.path("made").exists());
}

#[test]
fn run_ends_quietly_when_nothing_reads_its_output() {
    let project = Project::new().file("a.cu", program("", "for (;;) puts(\"more\");"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let command = project.command(&["run", "a.cu"]).stdout_file(writer);
    let output = command.stderr_capture().run().unwrap();
    assert_eq!(output.status.code(), Some(141));
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}

#[test]
fn run_says_when_a_kernel_failed_unnoticed() {
    let source = program("", "set<<<1, 1>>>(nullptr); cudaDeviceSynchronize();");
    Project::new().file("a.cu", source).run(&["run", "a.cu"]).expect(0, "note: a kernel failed");
}

#[test]
fn run_explains_a_crash_and_a_compile_error() {
    let crashed =
        Project::new().file("a.cu", program("", "*(volatile int *)0 = 1;")).run(&["run", "a.cu"]);
    assert!(crashed.status == 139 && crashed.stderr.contains("error[crash]"), "{}", crashed.stderr);
    let refused = Project::new().file("a.cu", "int main( {").run(&["run", "a.cu"]);
    assert!(
        refused.status == 1 && refused.stderr.contains("error[compile-error]"),
        "{}",
        refused.stderr
    );
}

#[test]
fn with_no_assignment_a_host_that_is_too_slow_is_tried_with_optimisation() {
    // Sleeping stands for a loop that only optimisation makes quick, on a machine of any speed.
    let top = "#ifdef __OPTIMIZE__\n#define SECONDS 0\n#else\n#define SECONDS 30\n#endif";
    let project = Project::new().file("a.cu", program(top, "sleep(SECONDS);"));
    project.check(&["a.cu"]).assert_full_marks();
    let task = "limits: { seconds: 1 }\nrubrics: [{ uses: runs, points: 1 }]";
    assert_eq!(project.assignment(task).check_task().errors(), ["timeout"]);
}

#[test]
fn a_launch_that_the_program_never_reaches_is_shown() {
    let source = "#include <cstdio>\n__global__ void say() { printf(\"hi\"); }\n\
        int main(int argc, char **) {\nif (argc > 1) say<<<1, 1>>>();\nreturn cudaDeviceSynchronize(); }";
    let project = Project::new().file("a.cu", source);
    let output = project.run(&["check", "a.cu"]);
    output.expect(1, "the program never reached this launch").expect(1, "arguments go after `--`");
    project.check(&["a.cu", "--", "go"]).assert_full_marks();
}
