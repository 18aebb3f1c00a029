//! Marks from a spreadsheet reach the right student as the right number, or not at all.

use std::fs;

use crate::classroom::{TASK, good, leaky};
use crate::support::{Output, Project};

fn with_style(points: u32) -> String {
    format!("{TASK}\n- {{ uses: manual, id: style, points: {points} }}")
}

fn import(project: &Project, sheet: &str, options: &[&str]) -> Output {
    fs::write(project.path("marks.csv"), sheet).unwrap();
    project.run(&[&["review", "out", "--import", "marks.csv"], options].concat())
}

/// `grades.csv`, with 4 for every student's style.
fn filled_in(project: &Project) -> String {
    project.read("out/grades.csv").replace(",\n", ",4\n")
}

fn one_student() -> Project {
    let project = Project::new().assignment(&with_style(10)).file("class/101/a.cu", leaky());
    project.grade("class", &[]).expect(0, "");
    project
}

#[test]
fn the_manuals_example_and_a_filled_in_grades_csv_are_taken_in_every_layout() {
    let metadata = "submission_5:\n  :submitters:\n  - :name: Ada One\n    :sid: 101\n";
    let roster = ["--roster", "roster.csv"];
    for (path, id, options) in [
        ("101/a.cu", "101", &roster[..]),
        ("student1/a.cu", "student1", &[]),
        ("-1/a.cu", "-1", &[]),
        ("oneada_101_91_a.cu", "101", &[]),
        ("anon_x7Kq2_91_a.cu", "x7Kq2", &[]),
        ("Ada One_101_assignsubmission_file/a.cu", "101", &[]),
        ("submission_5/a.cu", "101", &roster),
        ("101 - Ada One/a.cu", "101", &["--pattern", "{id} - {name}"]),
    ] {
        let mut project = Project::new()
            .assignment(&with_style(10))
            .file(&format!("class/{path}"), good())
            .file("roster.csv", "id,name\n101,Ada One\n");
        if path.starts_with("submission") {
            project = project.file("class/submission_metadata.yml", metadata);
        }
        project.grade("class", options).expect(0, "");
        import(&project, &filled_in(&project), &[]).expect(0, "Imported 1 mark.");
        assert_eq!(project.graded(id).0["score"], 14, "{path}");
        let example = format!("student,style,style comment,comment\n{id},8,Name your kernels.,\n");
        import(&project, &example, &["--replace"]).expect(0, "Imported 2 marks.");
        assert_eq!(project.graded(id).0["score"], 18, "{path}");
    }
}

#[test]
fn an_older_grades_csv_undoes_no_later_work() {
    let project = one_student();
    let copy = filled_in(&project);
    let mended = with_style(10).replace("points: 6", "points: 16");
    let project = project.file("class/101/a.cu", good()).assignment(&mended);
    project.grade("class", &[]).expect(0, "");
    for options in [&[][..], &["--replace"]] {
        import(&project, &copy, options).expect(0, "Left out 2 automatic scores");
        assert_eq!(project.scores(), "101=24");
    }
    // Without its totals, nothing says that the file is such a copy.
    import(&project, "student,frees-memory\n101,0\n", &[])
        .expect(1, "101 has 2 for `frees-memory`");
    assert_eq!(project.scores(), "101=24");
    import(&project, "student,frees-memory\n101,1\n", &["--replace"]).expect(0, "Imported 1 mark");
    assert_eq!(project.scores(), "101=23");

    let copy = project.read("out/grades.csv").replace(",4\n", ",5\n");
    let project = project.assignment(&with_style(50));
    project.grade("class", &[]).expect(0, "");
    import(&project, &copy, &["--replace"]).expect(2, "`style` may not be out of 50 there");
}

#[test]
fn a_number_that_the_sheet_did_not_mean_is_never_stored() {
    let project = one_student();
    let canvas = |most: &str| {
        format!("Student,ID,Section,Style (55120)\n    Points Possible,,,{most}\nAda,101,S,5\n")
    };
    for (sheet, words) in [
        ("student,Style (5)\n101,5\n", "`Style (5)` is out of 5, and `style` is worth 10"),
        ("student,Style /20\n101,5\n", "is out of 20"),
        ("student,style out of 5\n101,5\n", "is out of 5"),
        ("student,style %\n101,5\n", "is out of 100"),
        ("student,style\nMax,5\n101,5\n", "is out of 5"),
        (&canvas("5.00"), "is out of 5"),
        ("student,style,Style (10)\n101,5,6\n", "hold the same mark"),
        ("student,style\n101,7,5\n", "line 2 has more cells than there are heads"),
        ("student,style,output\n101,8,5,17\n", "line 2 has more cells"),
        ("student,style,output\n102,1,\n101,8,5,\n", "line 3 has more cells"),
        ("student,style,comment\n101,8,Good, but slow\n", "line 2 has more cells"),
        ("student,style,comment\n101,8,5\n", "for one score, write `8.5`"),
    ] {
        import(&project, sheet, &["--replace"]).expect(2, words);
        assert_eq!(project.scores(), "101=");
    }
    import(&project, &canvas("10.00"), &[]).expect(0, "Imported 1 mark.");
    assert_eq!(project.scores(), "101=13");
}

#[test]
fn a_group_has_one_set_of_marks() {
    let project = Project::new()
        .assignment(&with_style(10))
        .file("class/ada/a.cu", good())
        .file("roster.csv", "id,group\nada,A\nbo,A\n")
        .file("out/overrides.yaml", "format: 1\nstudents: { bo: { rubrics: { style: 1 } } }");
    project.grade("class", &["--roster", "roster.csv"]).expect(0, "");
    import(&project, "student,style\nada,4\nbo,5\n", &[]).expect(2, "give A different marks");
    import(&project, &project.read("out/grades.csv").replace(",,A", ",4,A"), &[])
        .expect(0, "Imported 1 mark.");
    assert_eq!(project.scores(), "ada=14 bo=11");
}
