//! Writing assignments and rubrics, and the messages for getting them wrong.

use crate::support::{Project, in_repository, program};

#[test]
fn a_mistake_gets_its_file_its_place_and_the_nearest_name() {
    let compiles = "rubrics: [{ uses: compiles, points: 1 }]";
    let entry = |text: &str| format!("rubrics:\n  - {{ uses: compiles, points: 1 }}\n  - {text}");
    let mistakes = [
        "rubric: []".to_owned(),
        format!("limits: {{ second: 3 }}\n{compiles}"),
        format!("limits: {{ seconds: 0 }}\n{compiles}"),
        format!("arch: 75\n{compiles}"),
        format!("name: again\n{compiles}"),
        format!("cases: [{{ name: a, arg: [1] }}]\n{compiles}"),
        format!("cases: [{{ name: a }}, {{ name: a }}]\n{compiles}"),
        format!("cases: [{{ name: a, files: [data.txt] }}]\n{compiles}"),
        format!("cases: [{{ name: a, stdin: {{ file: ../secret }} }}]\n{compiles}"),
        format!("build: {{ include: [.] }}\n{compiles}"),
        "rubrics: [".to_owned(),
        entry("{ uses: synchronises, points: 1 }"),
        entry("{ uses: compiles, points: 1 }"),
        entry("{ uses: output }"),
        entry("{ uses: output, points: -1 }"),
        entry("{ uses: output, points: 1 }"),
        entry("{ uses: output, points: 1, with: { contain: x } }"),
        entry("{ uses: output, points: 1, with: { contains: 0.000000 } }"),
        entry("{ uses: output, points: 1, with: { regex: '(' } }"),
        entry("{ uses: output, points: 1, with: { contains: x, stream: stdot } }"),
        entry("{ uses: output, points: 1, with: { contains: x }, cases: [defualt] }"),
        entry("{ uses: resources, points: 1, with: { max_register: 32 } }"),
        entry("{ uses: runs, points: 1, with: { rules: [crashes] } }"),
        entry("{ uses: broken, points: 1 }"),
    ];
    let explain = |yaml: &String| {
        let project = Project::new().assignment(yaml).file("a.cu", "");
        let project =
            project.file("task/rubrics/broken.yaml", "format: 1\ncheck: outptu\ndescription: x\n");
        let output = project.run(&["check", "--assignment", "task"]);
        assert_eq!(output.status, 2, "{yaml}");
        format!("{yaml}\n{}", output.stderr.replace(project.path("").to_str().unwrap(), ""))
    };
    insta::assert_snapshot!(mistakes.iter().map(explain).collect::<Vec<_>>().join("\n"));
}

#[test]
fn what_cannot_be_seen_in_an_editor_is_named() {
    for (yaml, words) in [
        ("name: a\nrubrics:\n\t- { uses: compiles, points: 1 }", "line 5 has a tab"),
        ("name:\u{a0}a\nrubrics: []", "line 3 has a no-break space"),
        ("name:\nrubrics: []", "give the assignment a name"),
    ] {
        let project = Project::new().file("a.yaml", format!("format: 1\nfiles: [a.cu]\n{yaml}"));
        project.run(&["validate", "a.yaml"]).expect(2, words);
    }
}

#[test]
fn an_unknown_assignment_or_rule_is_wrong_usage() {
    for (args, nearest) in
        [(&["grade", "saxpi", "."][..], "`saxpy`?"), (&["explain", "leak-device"], "device-leak")]
    {
        let output = Project::new().run(args);
        assert!(output.status == 2 && output.stderr.contains(nearest), "{}", output.stderr);
    }
}

#[test]
fn explain_shows_a_wrong_and_a_right_example() {
    insta::assert_snapshot!(Project::new().run(&["explain", "missing-sync"]).stdout);
}

const DOUBLER: &str = r#"#include <cstdio>
#include <cstdlib>
__global__ void twice(int *p) { *p *= 2; }
int main(int argc, char **argv) {
    int h = 0, *d;
    if (argc > 1 && argv[1][0] == 'i') fscanf(fopen(argv[1], "r"), "%d", &h);
    else if (argc > 1) h = atoi(argv[1]);
    else scanf("%d", &h);
    cudaMalloc(&d, 4);
    cudaMemcpy(d, &h, 4, cudaMemcpyHostToDevice);
    if (h != 0) twice<<<1, 1>>>(d);
    cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost);
    cudaFree(d);
    printf("result %d\n", h);
}"#;

#[test]
fn cases_bring_arguments_input_and_files_and_split_the_points() {
    let report = Project::new()
        .file("a.cu", DOUBLER)
        .file("task/input.txt", "21")
        .file("task/want.txt", "\u{feff}result 42\r\n")
        .assignment(
            "cases:\n\
             - { name: argument, args: [4], output: { numbers: '8' } }\n\
             - { name: stdin, stdin: '5', output: { contains: result 10 } }\n\
             - { name: file, args: [input.txt], files: [input.txt], output: { equals: { file: want.txt } } }\n\
             - { name: wrong, args: [1], output: { numbers: '3' } }\n\
             rubrics: [{ uses: output, points: 10 }]",
        )
        .check_task();
    assert_eq!(report.0["score"], 7.5);
    assert_eq!(report.errors(), ["wrong-output"]);
    assert_eq!(report.0["findings"][0]["case"], "wrong");
}

#[test]
fn a_case_that_rightly_needs_no_kernel_costs_nothing() {
    let cases = "cases: [{ name: zero, args: [0], output: { numbers: '0' } }, { name: one, args: [1], output: { numbers: '2' } }]";
    let check = |rubrics: &str| {
        let task = format!("{cases}\nrubrics: [{{ uses: output, points: 4 }}, {rubrics}]");
        Project::new().file("a.cu", DOUBLER).assignment(&task).check_task()
    };
    let about_kernels = ["synchronizes", "frees-memory", "kernels-are-safe", "coalesces"]
        .map(|name| format!("{{ uses: {name}, points: 1 }}, "))
        .concat()
        + "{ uses: occupancy, points: 1, with: { min: 0.1 } }, { uses: block-size, points: 1, with: { threads: 1 } }";
    check(&about_kernels).assert_full_marks();
    check(&format!("{about_kernels}, {{ uses: computes-on-gpu, points: 4 }}")).assert_full_marks();
    assert_eq!(check("{ uses: uses-atomics, points: 2 }").0["score"], 4);
    assert_eq!(check("{ uses: kernels-are-safe, points: 2, cases: [zero] }").0["score"], 4);
}

#[test]
fn a_course_adds_rubrics_of_its_own_as_windows_saves_them() {
    let report = Project::new()
        .file("a.cu", program("", ""))
        .file("rubrics/says-eight.YAML", "\u{feff}format: 1\r\ncheck: output\r\ndescription: Says 8\r\nwith: { contains: h=8 }\r\nhint: Add one.\r\n")
        .file("assignments/lab/assignment.yaml", "\u{feff}format: 1\r\nname: lab\r\nfiles: [a.cu]\r\nrubrics:\r\n- { uses: says-eight, points: 1 }\r\n- { uses: says-eight, id: seven, points: 2, with: { contains: h=7 } }\r\n")
        .check(&["a.cu", "--assignment", "assignments/lab"]);
    assert_eq!(report.0["score"], 2);
    assert_eq!(report.rubric("says-eight")["hint"], "Add one.");
}

#[test]
fn a_rubric_can_let_a_reset_free_memory() {
    let project = Project::new().file("a.cu", program("", "cudaMalloc(&d, 4); cudaDeviceReset();"));
    let project = project
        .assignment("rubrics: [{ uses: frees-memory, points: 1, with: { reset_frees: true } }]");
    project.check_task().assert_full_marks();
}

#[test]
fn hello_without_its_wait_loses_the_wait_and_the_output() {
    let check = |folder: &str| {
        Project::new().check(&[in_repository(folder).to_str().unwrap(), "-a", "hello"])
    };
    check("assignments/hello/solution").assert_full_marks();
    let starter = check("assignments/hello/starter");
    assert_eq!(starter.0["score"], 30);
    assert!(matches!(&starter.errors()[..], [only] if only.starts_with("missing-sync")));
}
