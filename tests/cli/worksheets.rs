//! Filling in Moodle's worksheet, and returning its feedback.

use std::fs;

use crate::classroom::{good, leaky, names_in_zip};
use crate::export::{export, from_moodle};
use crate::support::Project;

const HEADS: &str = "Identifier,Full name,Status,Grade,Maximum Grade,Grade can be changed,\
    Last modified (grade),Feedback comments\n";
const DATE: &str = "\"Monday, 5 October 2026, 9:15 PM\"";
const COMMENT: &str = "<p>=f&lt;&lt;&lt;g, b&gt;&gt;&gt; &amp; i&lt;n<br>&nbsp; x</p>";

fn row(who: &str, grade: &str, comment: &str) -> String {
    let comment = if comment.contains(',') { format!("\"{comment}\"") } else { comment.into() };
    format!("Participant {who},Submitted,{grade},10.00,Yes,{DATE},{comment}\n")
}

/// Each uploaded row's identifier and grade.
fn grades(project: &Project, head: &str) -> String {
    let mut upload = csv::Reader::from_path(project.path("out/upload.csv")).unwrap();
    let at = upload.headers().unwrap().iter().position(|it| it == head).unwrap();
    let rows = upload.records().flatten().map(|row| format!("{}={}", &row[0], &row[at]));
    rows.collect::<Vec<_>>().join(" ")
}

#[test]
fn only_the_rows_that_change_are_uploaded_and_they_keep_their_dates() {
    let project = from_moodle();
    let sheet =
        [row("1,Zoë One", "", ""), row("2,Bo Two", "8.00", "Hi"), row("3,Cy Three", "7", "")];
    export(&project, format!("{HEADS}{}", sheet.concat()), &[])
        .expect(0, "1 grade for the column `Grade`.\nIt changes 1 mark: 1 new")
        .expect(0, "Upload this before feedback.zip");
    assert_eq!(
        project.read("out/upload.csv"),
        format!("{HEADS}{}", row("1,Zoë One", "9.5", COMMENT))
    );
    export(&project, format!("{HEADS}{}", sheet[0].replace("Yes", "No")), &[])
        .expect(0, "Left alone, as locked in the worksheet: 1");
}

#[test]
fn the_staffs_grades_and_comments_outlast_every_export() {
    let project = from_moodle();
    let upload = |grade: &str, comment: &str, options: &[&str]| {
        export(&project, format!("{HEADS}{}", row("1,Zoë One", grade, comment)), options)
            .expect(0, "");
        project.read("out/upload.csv").split_once('\n').unwrap().1.to_owned()
    };
    assert_eq!(upload("8.50", "Viva", &[]), "");
    let first = row("1,Zoë One", "9.5", &format!("Viva{COMMENT}"));
    assert_eq!(upload("8.50", "Viva", &["--replace"]), first);
    let downloaded = "Viva=f<<<g, b>>> & i<n\u{a0} x   ";
    assert_eq!(upload("9.50", downloaded, &[]), "");

    let overrides = "format: 1\nstudents: { 1: { score: 9, comment: Better } }";
    fs::write(project.path("out/overrides.yaml"), overrides).unwrap();
    project.grade("class.zip", &[]).expect(3, "");
    assert_eq!(upload("9.50", downloaded, &[]), row("1,Zoë One", "9", "Viva<p>Better</p>"));
    assert_eq!(upload("7.00", downloaded, &[]), "");
}

#[test]
fn a_zero_is_written_so_that_moodle_saves_it() {
    let project =
        from_moodle().file("out/overrides.yaml", "format: 1\nstudents: { 2: { score: 0 } }");
    project.grade("class.zip", &[]).expect(3, "");
    export(&project, format!("{HEADS}{}", row("2,Bo Two", "", "")), &[]).expect(0, "as 0.001");
    assert_eq!(grades(&project, "Grade"), "Participant 2=0.001");
    export(&project, format!("{HEADS}{}", row("2,Bo Two", "0.00", "")), &[]).expect(0, "0 grades");
}

#[test]
fn a_worksheet_is_read_in_any_language_and_order_and_an_unreadable_row_is_named() {
    let project = from_moodle();
    let sheet = "Feedback comments,Username,Maximum Grade,Last modified (grade),GRADE ,Full name,Identifier\n\
        ,user1,10.00,-,,Bo Two,Participant 2\n,,10,,3,,Total\n";
    export(&project, sheet, &[]).expect(0, "line 3 (`Total`) has no student's id");
    assert_eq!(
        project.read("out/upload.csv"),
        "Identifier,Username,Maximum Grade,Last modified (grade),Grade,Full name\n\
         Participant 2,user1,10.00,-,8,Bo Two\n"
    );

    let heads = "ID;Vollständiger Name;Status;Bewertung;Bestwertung;Änderbar;Geändert (Bewertung)";
    let german =
        format!("{heads};Feedback\nTeilnehmer/in1;Zoë One;x;;5,00;Ja;5. Oktober 2026;Gut\n");
    export(&project, &german, &[]).expect(2, "no column `Grade`; pass `--column`");
    export(&project, &german, &["--column", "Bewertung", "--scale"])
        .expect(0, "Moodle reads only English dates");
    assert_eq!(
        project.read("out/upload.csv"),
        format!("{heads}\nTeilnehmer/in1;Zoë One;x;4,75;5,00;Ja;5. Oktober 2026\n")
    );
}

#[test]
fn a_draft_gets_no_grade_and_no_feedback_until_the_staff_say_that_it_counts() {
    let project = from_moodle();
    let draft = row("2,Bo Two", "", "").replace("Submitted", "Draft (not submitted) - overdue");
    let sheet = format!("{HEADS}{}{draft}", row("1,Zoë One", "", ""));
    export(&project, &sheet, &[]).expect(0, "Left alone, as only a draft");
    assert_eq!(grades(&project, "Grade"), "Participant 1=9.5");
    assert!(!names_in_zip(&project, "out/feedback.zip").concat().contains("Bo"));
    project.grade("class.zip", &["--roster", "book.csv"]).expect(3, "2 is a draft");
    assert_eq!(project.scores(), "1=9.5 2= 3=");

    let project =
        project.file("out/overrides.yaml", "format: 1\nstudents: { 2: { counts: true } }");
    project.grade("class.zip", &[]).expect(3, "");
    export(&project, &sheet, &[]).expect(0, "3 reports");
    assert_eq!(grades(&project, "Grade"), "Participant 1=10 Participant 2=8");
}

#[test]
fn anonymous_marking_names_nobody_and_exports_before_and_after_it_is_lifted() {
    let anonymous = "Identifier,Status,Grade,Maximum Grade,Grade can be changed,Submitted,Last modified (grade)\n\
        Participant 1,Submitted,,10,Yes,-,-\nParticipant 2,Submitted late,,10,Yes,-,-\n\
        Participant 4,No submission,,10,Yes,-,-\n";
    let project = Project::with_task()
        .file("class/Participant_1_assignsubmission_file/a.cu", good())
        .file("class/Participant_2_assignsubmission_file/a.cu", leaky())
        .file("roster.csv", anonymous);
    project.grade("class", &["--roster", "roster.csv"]).expect(0, "Handed in nothing: 4\n");
    let named = format!("{HEADS}{}{}", row("1,Zoë One", "", ""), row("2,Bo Two", "", ""));
    for sheet in [anonymous, &named] {
        export(&project, sheet, &[]).expect(0, "2 reports");
        assert_eq!(grades(&project, "Grade"), "Participant 1=10 Participant 2=8");
    }
}

/// A German worksheet in which participants 7 and up are in these groups.
fn groups(names: &[&str]) -> String {
    let row = |(group, number)| format!("Teilnehmer/in{number},N{number},S,{group},,10,-\n");
    let rows: String = names.iter().zip(7..).map(row).collect();
    format!(
        "ID,Vollständiger Name,Status,Gruppe,Bewertung,Bestwertung,Geändert (Bewertung)\n{rows}"
    )
}

fn graded_groups(project: &Project, names: &[&str]) -> String {
    export(project, groups(names), &["--column", "Bewertung"]).expect(0, "");
    grades(project, "Bewertung").replace("Teilnehmer/in", "")
}

/// Group 1.1 has 10 and the number 7, and Group 11 has 8 and the number 9.
fn two_groups() -> Project {
    let project = Project::with_task()
        .file("class/Group 1.1_7_assignsubmission_file/a.cu", good())
        .file("class/Group 11_9_assignsubmission_file/a.cu", leaky());
    project.grade("class", &[]).expect(0, "");
    project
}

#[test]
fn a_groups_grade_and_feedback_go_to_its_members_and_never_to_a_stranger() {
    let project = two_groups();
    let names = ["Group 11", "Group 1.1", "Group 1.1", "Group 11"];
    assert_eq!(graded_groups(&project, &names), "7=8 8=10 9=10 10=8");
    assert_eq!(
        names_in_zip(&project, "out/feedback.zip"),
        [
            "Participant_8_assignsubmission_file_/Group 1.1_7_assignsubmission_file/report.html",
            "Participant_10_assignsubmission_file_/Group 11_9_assignsubmission_file/report.html"
        ]
    );
    // Group 11 is renamed, so that its number is not known, and Group 1-1 handed in nothing.
    assert_eq!(graded_groups(&project, &["Group 1-1", "Group 1.1", "Elf"]), "8=10");
    assert_eq!(names_in_zip(&project, "out/feedback.zip")[0], "Group 1.1/report.html");
}

#[test]
fn the_default_group_and_names_that_moodle_cleans_are_found() {
    let names = ["Standardgruppe", "Standardgruppe", "R&D: a_b"];
    let project = Project::with_task()
        .file("class/Standardgruppe_assignsubmission_file/a.cu", good())
        .file("class/Ramp;D a b_50_assignsubmission_file/a.cu", leaky())
        .file("roster.csv", groups(&names));
    project.grade("class", &["--roster", "roster.csv"]).expect(0, "");
    assert_eq!(project.scores(), "7=10 8=10 9=8");
    assert_eq!(graded_groups(&project, &names), "7=10 8=10 9=8");
    project.run(&["export", "out"]).expect(0, "default group").expect(0, "yourself: 7, 8");
    assert_eq!(
        names_in_zip(&project, "out/feedback.zip"),
        ["Ramp;D a b_50_assignsubmission_file/report.html", "7/report.html", "8/report.html"]
    );
}

#[test]
fn a_number_that_a_group_and_a_participant_share_is_never_guessed_at() {
    let names = ["Group 11", "Group 1.1", "Group 1.1", "Group 11"];
    let project = two_groups()
        .file("roster.csv", groups(&names))
        .file("out/overrides.yaml", "format: 1\nstudents: { 7: { adjust: -1 } }");
    project
        .grade("class", &["--roster", "roster.csv"])
        .expect(2, "write the group's name, or `Teilnehmer/in7` for the student");
    let entries = "Teilnehmer/in7: { adjust: -1 }, Group 1.1: { adjust: -2 }, 8: { adjust: -3 }";
    let project =
        project.file("out/overrides.yaml", format!("format: 1\nstudents: {{ {entries} }}"));
    project.grade("class", &["--roster", "roster.csv"]).expect(0, "");
    assert_eq!(graded_groups(&project, &names), "7=7 8=5 9=8 10=8");

    let import = |sheet: &str| {
        fs::write(project.path("marks.csv"), sheet).unwrap();
        project.run(&["review", "out", "--import", "marks.csv"])
    };
    import("student,comment\n7,Hi\n").expect(2, "7 could mean the submission 7 or 9");
    import(&project.read("out/grades.csv")).expect(0, "Imported 0 marks");
    import("student,comment,group\n7,Hi,Group 11\n").expect(0, "Imported 1 mark");
    assert_eq!(project.graded("9").0["comment"], "Hi");
}
