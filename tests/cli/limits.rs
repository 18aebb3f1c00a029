//! Input past a stated limit is refused before anything is built.

use crate::classroom::{good, zip};
use crate::support::Project;

/// Without a compiler, any attempt to build would end with status 3.
fn project() -> Project {
    Project::with_task().file("class/s/a.cu", good()).env("CUGRADE_NVCC", "/nonexistent")
}

#[test]
fn a_class_may_not_be_endless() {
    let students = (0..20_001).map(|number| (format!("s{number}.cu"), ""));
    project().file("class.zip", zip(students)).grade("class.zip", &[]).expect(2, "more than 20000");
}

#[test]
fn the_staffs_files_may_not_be_endless() {
    let project = project();
    for option in ["--roster", "--overrides"] {
        project.grade("class", &[option, "/dev/zero"]).expect(2, "larger than 16 MiB");
    }
    let project = project.file("task/assignment.yaml", "#".repeat(17 << 20));
    project.grade("class", &[]).expect(2, "larger than 16 MiB");
}

#[test]
fn yaml_may_not_nest_or_multiply_without_end() {
    let doubling: String =
        (1..60).map(|depth| format!("a{depth}: &a{depth} [*a{0}, *a{0}]\n", depth - 1)).collect();
    let deep = format!("a: {}{}", "[".repeat(1000), "]".repeat(1000));
    for (text, words) in
        [(format!("a0: &a0 x\n{doubling}"), "repetition limit"), (deep, "recursion limit")]
    {
        project().assignment(&text).grade("class", &[]).expect(2, words);
    }
}
