//! `cugrade grade`.

use crate::support::{Project, assert_same_lines, in_repository, program, sandboxes};

/// Grades the fixture class, and gives one line for each student.
pub fn fixture_class(options: &[&str]) -> String {
    verdicts_of("saxpy", options)
}

/// Grades the submissions in `fixtures/ASSIGNMENT`, and gives one line for each.
pub fn verdicts_of(assignment: &str, options: &[&str]) -> String {
    let (project, class) = (Project::new(), in_repository(&format!("fixtures/{assignment}")));
    // The `user` sandbox refuses a class that anyone can read.
    duct::cmd!("cp", "-R", class, project.path("class")).run().unwrap();
    let output = project.run(&[&["grade", assignment, "class", "--out", "out"], options].concat());
    assert_eq!(output.status, 0, "{}", output.stderr);
    let grades = project.read("out/grades.csv");
    grades
        .lines()
        .skip(1)
        .map(|row| project.graded(row.split(',').next().unwrap()).verdict() + "\n")
        .collect()
}

pub fn expected_verdicts() -> String {
    std::fs::read_to_string(in_repository("fixtures/saxpy/verdicts.txt")).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn the_fixture_class_gets_its_verdicts_on_a_gpu() {
    for sandbox in sandboxes() {
        let verdicts = fixture_class(&["--device", "gpu", "--sandbox", sandbox]);
        assert_same_lines(&expected_verdicts(), &verdicts);
    }
}

#[test]
fn a_hidden_gpu_grades_nobody() {
    let project =
        Project::new().file("class/s1/saxpy.cu", program("", "")).env("CUDA_VISIBLE_DEVICES", "");
    let output = project.run(&["grade", "saxpy", "class", "--out", "out", "--device", "gpu"]);
    assert!(output.status == 3 && output.stderr.contains("help:"), "{}", output.stderr);
    assert!(!project.path("out/grades.csv").exists() && !project.path("out/students").exists());
}

#[test]
fn what_we_could_not_check_leaves_an_empty_cell_and_never_a_zero() {
    let good = program("", "");
    let project = Project::new()
        .assignment("rubrics: [{ uses: compiles, points: 2 }, { uses: output, points: 3, with: { contains: h=7 } }]")
        .file("class/exact/a.cu", &good)
        .file("class/exact/old.cu", "broken")
        .file("class/renamed/lab 1/Mine.CU", &good)
        .file("class/loose.cu", &good)
        .file("class/-1+1/notes.txt", "")
        .file("class/two/first.cu", &good)
        .file("class/two/second.cu", program("// other", ""))
        .file("class/peeks.cu", "#include \"loose.cu\"")
        .file("class/__MACOSX/a.cu", "");
    let output = project.run(&["grade", "task", "class", "--out", "out"]);
    assert_eq!(output.status, 3);
    assert!(
        output.stderr.contains("a.cu could be any of first.cu, second.cu"),
        "{}",
        output.stderr
    );
    insta::assert_snapshot!(project.read("out/grades.csv"), @r"
    student,status,score,max_score,compiles,output
    '-1+1,graded,0,5,0,0
    exact,graded,5,5,2,3
    loose,graded,5,5,2,3
    peeks,graded,0,5,0,0
    renamed,graded,5,5,2,3
    two,incomplete,,5,,
    ");
    assert!(project.read("out/students/two/report.md").contains("Incomplete"));
}
