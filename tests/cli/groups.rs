//! One hand-in that counts for several students.

use std::fs;

use crate::classroom::{good, leaky, names_in_zip};
use crate::export::{export, unzip};
use crate::support::Project;

const ROSTER: &str =
    "id,name,group\n1,Ada One,Team A\n2,Bo Two, team a\n3,Cy Three,-\n4,Di Four,-\n";
const BOOK: &str =
    "Student,ID,Section,Task (9)\nAda One,1,S,\nBo Two,2,S,\nCy Three,3,S,\nDi Four,4,S,\n";
const WITH_ROSTER: [&str; 2] = ["--roster", "roster.csv"];

fn decide(project: &Project, entries: &str) {
    let overrides = format!("format: 1\nstudents: {{ {entries} }}");
    fs::write(project.path("out/overrides.yaml"), overrides).unwrap();
}

fn uploaded(project: &Project) -> String {
    export(project, BOOK, &[]).expect(0, "");
    project.read("out/upload.csv").lines().skip(1).collect::<Vec<_>>().join(" ")
}

fn feedback(project: &Project, name: &str) -> String {
    String::from_utf8(unzip(fs::read(project.path("out/feedback.zip")).unwrap(), name)).unwrap()
}

fn pair() -> Project {
    Project::with_task().file("class/1/a.cu", good()).file("roster.csv", ROSTER)
}

#[test]
fn a_rosters_groups_give_each_member_the_grade_in_every_layout() {
    let metadata = "submission_5:\n  :submitters:\n  - :name: Ada One\n    :sid: 1\n";
    for (path, pattern, reports) in [
        ("1/a.cu", None, "1/report.html 2/report.html"),
        ("Team A/a.cu", None, "1/report.html 2/report.html"),
        ("lab-1-a.cu", Some("lab-{id}-{file}"), "1/report.html 2/report.html"),
        ("submission_5/a.cu", None, "1/report.html 2/report.html"),
        ("teama_1_91_a.cu", None, "teama_1_91_report.txt 2/report.html"),
        (
            "Ada One_1_assignsubmission_file/a.cu",
            None,
            "Ada One_1_assignsubmission_file/report.html \
             Participant_2_assignsubmission_file_/report.html",
        ),
        ("Team A_3_assignsubmission_file/a.cu", None, "Team A_3_assignsubmission_file/report.html"),
    ] {
        let mut project =
            Project::with_task().file(&format!("class/{path}"), good()).file("roster.csv", ROSTER);
        if path.starts_with("submission") {
            project = project.file("class/submission_metadata.yml", metadata);
        }
        let pattern = pattern.into_iter().flat_map(|pattern| ["--pattern", pattern]);
        let options: Vec<&str> = pattern.chain(WITH_ROSTER).collect();
        project
            .grade("class", &options)
            .expect(0, "Handed in nothing: Cy Three (3); Di Four (4)\n");
        assert_eq!(project.scores(), "1=10 2=10", "{path}");
        assert_eq!(uploaded(&project), "Ada One,1,S,10 Bo Two,2,S,10", "{path}");
        assert_eq!(names_in_zip(&project, "out/feedback.zip").join(" "), reports);
    }
}

#[test]
fn a_folder_that_is_named_after_both_partners_credits_both() {
    let project = Project::with_task()
        .file("class/cy+dee/a.cu", leaky())
        .file("roster.csv", "id,name\ncy,Cy\ndee,Dee\n");
    let output = project.grade("class", &WITH_ROSTER).expect(0, "");
    assert!(!output.stdout.contains("nothing") && !output.stdout.contains("roster"));
    assert_eq!(
        project.read("out/grades.csv"),
        "student,status,score,max_score,compiles,output,frees-memory,group\n\
         cy,graded,8,10,2,6,0,cy+dee\ndee,graded,8,10,2,6,0,cy+dee\n"
    );
}

#[test]
fn canvass_own_list_of_groups_will_do_and_goes_on_applying() {
    let groups = "name,canvas_user_id,user_id,login_id,sections,group_name,canvas_group_id,group_id\n\
        \"One, Ada\",1,2,ada,S,Team A,55,\n\"Two, Bo\",2,72,bo,S,Team A,55,\n";
    let project =
        Project::with_task().file("class/teama_2_91_a.cu", good()).file("roster.csv", groups);
    project.grade("class", &WITH_ROSTER).expect(0, "");
    decide(&project, "bo: { adjust: -1, comment: Private }");
    project.grade("class", &[]).expect(0, "2: 10 -> 9");
    assert_eq!(uploaded(&project), "Ada One,1,S,10 Bo Two,2,S,9");
    export(&project, BOOK, &[]).expect(0, "Assign Grades to Each Student Individually");
    assert!(!feedback(&project, "teama_2_91_report.txt").contains("Private"));
    assert!(feedback(&project, "2/report.html").contains("Private"));
    fs::remove_file(project.path("roster.csv")).unwrap();
    project.grade("class", &[]).expect(2, "the groups need one, so pass `--roster`");
}

#[test]
fn one_member_is_adjusted_and_the_other_does_not_see_it() {
    let project = pair().file("marks.csv", "student,comment\n2,For both\n");
    project.grade("class", &WITH_ROSTER).expect(0, "");
    decide(&project, "1: { adjust: -3, comment: Missed the viva }, Team A: { adjust: -1 }");
    project.grade("class", &[]).expect(0, "apply to them alone");
    project.run(&["review", "out", "--import", "marks.csv"]).expect(0, "Imported 1 mark");
    assert_eq!(project.scores(), "1=6 2=9");
    assert_eq!(uploaded(&project), "Ada One,1,S,6 Bo Two,2,S,9");
    let [own, partners] = ["1", "2"].map(|id| feedback(&project, &format!("{id}/report.html")));
    assert!(own.contains("Missed the viva") && own.contains("For both"));
    assert!(!partners.contains("viva") && partners.contains("For both"));
    assert_eq!(project.graded("1").0["score"], 9);
    assert!(project.read("out/index.html").contains("gets 6"));

    decide(&project, "2: { adjust: -2 }, 1+2: { score: 5 }");
    project.grade("class", &[]).expect(0, "");
    assert_eq!(project.scores(), "1=5 2=3");
    assert!(!project.path("out/students/1~1").exists());
}

#[test]
fn of_two_different_hand_ins_none_counts_until_the_staff_choose() {
    let project = pair().file("class/2/a.cu", leaky()).file("class/3/a.cu", good());
    project.grade("class", &WITH_ROSTER).expect(0, "1 and 2 are different hand-ins of one group");
    assert_eq!(project.scores(), "1= 2= 3=10");
    assert!(project.read("out/index.html").contains("Does it count?"));
    assert_eq!(uploaded(&project), "Cy Three,3,S,10");
    assert_eq!(names_in_zip(&project, "out/feedback.zip"), ["3/report.html"]);

    decide(&project, "2: { counts: true }");
    project.grade("class", &[]).expect(0, "another hand-in of their group does: 1");
    assert_eq!(uploaded(&project), "Ada One,1,S,8 Bo Two,2,S,8 Cy Three,3,S,10");
    assert!(feedback(&project, "1/report.html") == project.read("out/students/2/report.html"));
    decide(&project, "1: { counts: true }, 2: { counts: true }");
    project.grade("class", &[]).expect(0, "");
    assert_eq!(project.scores(), "1=10 2=8 3=10");
}

#[test]
fn a_partners_copy_of_the_same_work_leaves_the_marks_where_they_are() {
    let project = Project::with_task()
        .file("class/2/a.cu", leaky())
        .file("roster.csv", ROSTER)
        .file("marks.csv", "group,frees-memory\nTeam A,1\n");
    project.grade("class", &WITH_ROSTER).expect(0, "");
    project.run(&["review", "out", "--import", "marks.csv", "--replace"]).expect(0, "1 mark");
    let project = project.file("class/1/a.cu", leaky());
    project.grade("class", &[]).expect(0, "another hand-in of their group does: 1");
    assert_eq!(project.scores(), "1=9 2=9");
}

#[test]
fn an_override_that_reached_a_whole_group_in_an_earlier_release_still_does() {
    let metadata = "submission_5:\n  :submitters:\n  - { ':sid': 1, ':email': ada@example.edu }\n  \
        - { ':sid': 2 }\n";
    let project = Project::with_task()
        .file("class/submission_5/a.cu", good())
        .file("class/submission_metadata.yml", metadata)
        .file("out/overrides.yaml", "format: 1\nstudents: { 1: { adjust: -1 } }");
    project.grade("class", &[]).expect(0, "");
    assert_eq!(project.scores(), "1=9 2=10");

    let mut class = project.class();
    class["format"] = 2.into();
    class["students"][0].as_object_mut().unwrap().remove("group");
    class["students"][0]["score"] = 9.into();
    let project = project.file("out/class.json", class.to_string());
    assert!(!project.grade("class", &[]).expect(0, "").stdout.contains("changed"));
    decide(&project, "1: { adjust: -1 }, ada@example.edu: { adjust: -2 }");
    project.grade("class", &[]).expect(0, "");
    assert_eq!(project.scores(), "1=7 2=9");
}

#[test]
fn a_row_that_a_comma_has_shifted_puts_nobody_into_a_group() {
    let roster = "id,name,group\n1,One, Ada,A\n2,Two, Ada,B\n3,Cy,\n4,Di,\n5,Ed,\n";
    let project = pair().file("roster.csv", roster);
    project.grade("class", &WITH_ROSTER).expect(0, "line 2 (`One`) has more cells than the heads");
    assert_eq!(project.scores(), "1=10");
}
