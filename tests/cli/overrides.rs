//! The staff's own decisions, and regrading.

use crate::classroom::{TASK, good, leaky, zip};
use crate::support::Project;

fn two_students() -> Project {
    Project::with_task().file("class/s1/a.cu", good()).file("class/s2/a.cu", leaky())
}

#[test]
fn an_override_survives_a_regrade_that_says_what_changed() {
    let project =
        two_students().assignment(&format!("{TASK}\n- {{ uses: manual, id: style, points: 5 }}"));
    project.grade("class", &[]).expect(0, "Left to mark: 2. Run `cugrade review out`.");
    let written = project.read("out/overrides.yaml")
        + "  s1: { rubrics: { style: { score: 4.5, comment: Tidy } }, comment: Well done }\n  S2: { rubrics: { style: 5, frees-memory: 1 }, adjust: -0.5 }\n";
    let project = project.file("out/overrides.yaml", &written);
    project.run(&["export", "out"]).expect(2, "overrides.yaml has changed");
    project
        .grade("class", &[])
        .expect(0, "s1: no score -> 14.5: `style` went from no score to 4.5, by an override");
    assert_eq!(project.scores(), "s1=14.5 s2=13.5");
    for page in ["md", "html"].map(|kind| project.read(&format!("out/students/s1/report.{kind}"))) {
        assert!(page.contains("Tidy") && page.contains("Well done") && page.contains("14.5"));
    }

    let task = project.read("task/assignment.yaml").replace("points: 6", "points: 16");
    let project = project.file("task/assignment.yaml", task).file("class/s1/a.cu", leaky());
    let output = project.grade("class", &[]);
    assert_eq!(project.read("out/overrides.yaml"), written);
    insta::assert_snapshot!(output.stdout.split_once('\n').unwrap().1, @r"
    Scores that changed:
      s1: 14.5 -> 22.5: the files changed; `output` went from 6 to 16, as it is now worth 16; `frees-memory` went from 2 to 0, as it is now failed
      s2: 13.5 -> 23.5: `output` went from 6 to 16, as it is now worth 16
    Open out/index.html. Grades are in out/grades.csv.
    ");
    assert!(!project.grade("class", &[]).stdout.contains("changed"));
}

#[test]
fn a_file_that_was_named_once_goes_on_applying() {
    let project = two_students()
        .file("mine.yaml", "\u{feff}format: 1\r\n\r\nstudents:\r\n  s2:\r\n    score: 3\r\n");
    for options in [&["--overrides", "mine.yaml"][..], &[]] {
        project.grade("class", options).expect(0, "");
        assert_eq!(project.scores(), "s1=10 s2=3");
    }
}

#[test]
fn one_who_handed_in_nothing_gets_a_score_only_from_the_staff() {
    let project = two_students()
        .file("roster.csv", "Class list\n\nUSERNAME;First Name;Last Name\nS1;Ada;One\ns3;Cy;Three\n;;\ns4;Di;Four\n")
        .file("out/overrides.yaml", "format: 1\nstudents: { s3: { score: 0 } }");
    let output = project.grade("class", &["--roster", "roster.csv"]);
    output
        .expect(0, "Handed in nothing: Cy Three (s3); Di Four (s4)")
        .expect(0, "not on the roster: s2");
    assert_eq!(project.scores(), "s1=10 s2=8 s3=0");
    assert_eq!(project.graded("s1").0["name"], "Ada One");
}

#[test]
fn lateness_goes_by_the_flag_or_the_time_with_extensions() {
    let flagged = (1..=5)
        .map(|id| (format!("s{}_{id}_90{id}_a.cu", if id > 1 { "_LATE" } else { "" }), good()));
    let policy = "format: 1\nlate: { percent_per_day: 10, max_percent: 35, due: 2026-10-31 23:59, timezone: America/New_York, grace_minutes: 5 }\n";
    let students = "students: { 3: { extension_days: 1 }, 4: { days_late: 3, extension_days: 1 }, 5: { days_late: 9 } }";
    let project = Project::with_task()
        .file("class.zip", zip(flagged))
        .file("out/overrides.yaml", format!("{policy}{students}"));
    project.grade("class.zip", &[]).expect(0, "");
    assert_eq!(project.scores(), "1=10 2=9 3=10 4=8 5=6.5");
    assert_eq!(project.graded("2").0["adjustments"][0]["reason"], "1 day late: 10% of the points");

    // The clocks go back in the night after the deadline, and an extension still ends at 23:59.
    let times =
        ["11-01-00-04-59", "11-01-00-05-00", "11-02-12-00-00", "11-01-23-59-00", "11-09-12-00-00"];
    let timed = times.iter().zip(1..).map(|(time, id)| (format!("{id}_2026-{time}/a.cu"), good()));
    let students = "students: { 4: { extension_days: 1 }, 5: { due: 2026-11-09 11:00 } }";
    let project = project
        .file("class.zip", zip(timed))
        .file("out/overrides.yaml", format!("{policy}{students}"));
    project.grade("class.zip", &["--pattern", "{id}_{time}"]).expect(0, "no longer 2 days late");
    assert_eq!(project.scores(), "1=10 2=9 3=8 4=10 5=9");
}

#[test]
fn a_git_checkout_is_as_late_as_its_last_commit() {
    let policy = "format: 1\nlate: { percent_per_day: 50, due: 2026-10-04 12:00, timezone: UTC }";
    let project = two_students().file("out/overrides.yaml", policy);
    let git = "git init -q && git add . && git -c user.name=s -c user.email=s@example.edu commit -qm done";
    duct::cmd!("sh", "-c", git)
        .dir(project.path("class/s1"))
        .env("GIT_COMMITTER_DATE", "2026-10-04T09:00:00-04:00")
        .run()
        .unwrap();
    project.grade("class", &[]).expect(0, "Nothing says whether these were late, so they lose nothing unless you give `days_late`: s2");
    assert_eq!(project.scores(), "s1=5 s2=8");
}

#[test]
fn a_mistake_in_the_overrides_is_shown_before_anyone_is_graded() {
    let mistakes = [
        "students: { s11: { score: 1 } }",
        "students: { s1: { rubrics: { outptu: 1 } } }",
        "students: { s1: { rubrics: { output: 60 } } }",
        "students:\n  s1:\n    rubrics:\n      output: 5,5",
        "students: { s1: { score: .nan } }",
        "students: { s1: { coment: x } }",
        "students: { s1: { score: 1 }, s1: { score: 2 } }",
        "students: { s1: { files: { b.cu: c.cu } } }",
        "students: { s1: { due: 2026-10-04 10:00 } }",
        "late: { percent_per_day: 10, due: 04/10/2026 23:59 }",
        "late: { percent_per_day: 10, due: 2026-10-04 23:59 }",
    ];
    let message = |text: &str| {
        let project = two_students().file("out/overrides.yaml", format!("format: 1\n{text}"));
        let output = project.grade("class", &[]).expect(2, "");
        assert!(!project.path("out/students").exists());
        output.stderr
    };
    insta::assert_snapshot!(mistakes.map(message).concat());
}

#[test]
fn one_assignments_folder_is_not_overwritten_by_another() {
    let project = two_students();
    project.grade("class", &[]).expect(0, "");
    project
        .run(&["grade", "saxpy", "class", "--out", "out"])
        .expect(2, "holds the grades of `task`");
    assert_eq!(project.scores(), "s1=10 s2=8");
}

#[test]
fn neither_of_two_files_of_overrides_is_passed_over_in_silence() {
    let [mine, own] = ["s2: { score: 3 }", "s1: { score: 5 }"]
        .map(|entry| format!("format: 1\nstudents: {{ {entry} }}\n"));
    let project = two_students().file("mine.yaml", mine);
    project.grade("class", &["--overrides", "mine.yaml"]).expect(0, "");

    let project = project.file("out/overrides.yaml", own);
    project.grade("class", &[]).expect(2, "out/overrides.yaml has been edited");
    project.run(&["export", "out"]).expect(2, "takes its overrides from");
    project.grade("class", &["--overrides", "out/overrides.yaml"]).expect(0, "takes the place of");
    assert_eq!(project.scores(), "s1=5 s2=8");
    project
        .grade("class", &["--overrides", "mine.yaml"])
        .expect(0, "Nothing in out/overrides.yaml");

    let project = project.file("out/class.json", "");
    project.grade("class", &[]).expect(2, "remove it and grade again");
    std::fs::remove_file(project.path("out/class.json")).unwrap();
    project.grade("class", &[]).expect(0, "");
    assert_eq!(project.scores(), "s1=10 s2=3");

    for name in ["out/class.json", "out/marking/choices.json"] {
        std::fs::remove_file(project.path(name)).unwrap();
    }
    project.grade("class", &[]).expect(0, "pass `--overrides` again");
}

#[test]
fn a_copied_lab_gets_no_marks_of_the_old_one_and_a_mended_or_moved_lab_keeps_them() {
    let project = two_students()
        .file("out/overrides.yaml", "format: 1\nstudents: { s1: { adjust: -1 } }")
        .file("next/s1/a.cu", leaky())
        .file("next/s2/a.cu", good());
    project.grade("class", &[]).expect(0, "");
    let task = project.read("task/assignment.yaml");
    let project = project.file("copy/assignment.yaml", task.replace("h=7", "h="));
    let grade = |lab, class| project.run(&["grade", lab, class, "--out", "out"]);
    grade("copy", "next").expect(2, "this is another assignment named `task`");
    assert_eq!(project.scores(), "s1=9 s2=8");

    // With the same hand-ins, it is a mended copy.
    grade("copy", "class").expect(0, "");
    std::fs::write(project.path("copy/assignment.yaml"), task.replace("h=7", "=7")).unwrap();
    grade("copy", "next").expect(0, "");
    assert_eq!(project.scores(), "s1=7 s2=10");
    std::fs::rename(project.path("copy"), project.path("moved")).unwrap();
    grade("moved", "class").expect(0, "");
    // Another TA's checkout of the same assignment is no copy.
    std::fs::copy(project.path("moved/assignment.yaml"), project.path("task/assignment.yaml"))
        .unwrap();
    grade("task", "next").expect(0, "");
}
