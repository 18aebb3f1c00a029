//! Filling in gradebooks, as their LMS and Excel save them.

use crate::classroom::{good, leaky, zip};
use crate::support::{Output, Project};

/// 1 has 9.5, 2 has 8, and 3 has no score.
fn graded(name: fn(&str, u32, &str) -> String) -> Project {
    let files = [
        (name("Zoë One", 1, "a.cu"), good()),
        (name("Bo Two", 2, "a.cu"), leaky()),
        (name("Cy Three", 3, "a-1.cu"), good()),
        (name("Cy Three", 3, "a-2.cu"), leaky()),
    ];
    let overrides = "format: 1\nstudents: { 1: { adjust: -0.5, comment: '=nice; \"really\"' } }";
    let project =
        Project::with_task().file("class.zip", zip(files)).file("out/overrides.yaml", overrides);
    project.grade("class.zip", &[]).expect(3, "Graded 2 of 3");
    project
}

fn from_canvas() -> Project {
    graded(|name, id, file| format!("{}_{id}_90{id}_{file}", name.replace(' ', "")))
}

fn from_moodle() -> Project {
    graded(|name, id, file| format!("{name}_{id}_assignsubmission_file/{file}"))
}

fn export(project: &Project, gradebook: impl AsRef<[u8]>, options: &[&str]) -> Output {
    std::fs::write(project.path("book.csv"), gradebook).unwrap();
    project.run(&[&["export", "out", "--gradebook", "book.csv"], options].concat())
}

const CANVAS: &str = "Student,ID,Section,Task 10 (8),Week 2: Task (9),Final Score\n,,,Manual Posting,,\n\
    Points Possible,,,20.00,10.00,(read only)\n\"One, Zoë\",1,S,,3.00,3\n\"Two, Bo\",2,S,EX,,0\n\
    \"Three, Cy\",3,S,,7.00,7\n\"Four, Di\",4,S,,6.00,6\n";

#[test]
fn canvas_gets_only_the_graded_rows_however_the_file_was_saved() {
    let project = from_canvas();
    let wanted = "Student,ID,Section,Week 2: Task (9)\nPoints Possible,,,10.00\n\"One, Zoë\",1,S,9.5\n\"Two, Bo\",2,S,8\n";
    let with_tabs = format!("\u{feff}{}", CANVAS.replace(',', "\t").replace("\t ", ", "));
    let saved = [
        CANVAS.as_bytes().to_vec(),
        CANVAS.replace('\n', "\r").into_bytes(),
        CANVAS.replace(",S,", ".0,S,").into_bytes(),
        format!("Grades, autumn\n\n{}\n,,,,,\n", CANVAS.replace('\n', "\r\n\r\n")).into_bytes(),
        with_tabs.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for bytes in saved {
        export(&project, bytes, &["--column", "week 2: task"])
            .expect(0, "Left alone, as without a score: 3");
        assert_eq!(project.read("out/upload.csv"), wanted);
    }

    let german = format!(
        "\u{feff}sep=;\r\n{}",
        CANVAS.replace(',', ";").replace("; ", ", ").replace('.', ",")
    );
    export(&project, german, &["--column", "Week 2: Task (9)"]).expect(0, "2 grades");
    assert_eq!(
        project.read("out/upload.csv"),
        "\u{feff}Student;ID;Section;Week 2: Task (9)\nPoints Possible;;;10,00\nOne, Zoë;1;S;9,5\nTwo, Bo;2;S;8\n"
    );
}

#[test]
fn doubt_about_a_gradebook_is_a_message_and_never_a_guess() {
    let project = from_canvas();
    export(&project, CANVAS, &[])
        .expect(2, "pass `--column` with one of `Task 10 (8)`, `Week 2: Task (9)`");
    export(&project, CANVAS, &["--column", "Task 10"])
        .expect(2, "gives 20 points for this assignment, and cugrade gave 10");
    let latin1: Vec<u8> = CANVAS.chars().map(|letter| letter as u8).collect();
    export(&project, latin1, &[]).expect(2, "book.csv:4: this is not UTF-8 text");
    export(&project, "id,grade\n1,\n", &[]).expect(2, "neither a Canvas gradebook");
    export(&project, "Student,ID,Section,Task (1)\nOne Zoë,77,S,\n", &[])
        .expect(2, "no graded student is in this gradebook");
    assert!(!project.path("out/upload.csv").exists());

    export(&project, CANVAS, &["--column", "Task 10", "--scale"])
        .expect(0, "Left alone, as excused in the gradebook: 2");
    assert!(project.read("out/upload.csv").ends_with("20.00\n\"One, Zoë\",1,S,19\n"));
    project
        .run(&["export", "out", "--gradebook", "out/upload.csv"])
        .expect(2, "would be overwritten");
    project.run(&["export", "nowhere"]).expect(2, "run `cugrade grade` first");
}

#[test]
fn moodle_keeps_every_other_cell() {
    let project = from_moodle();
    let sheet = |grades: [&str; 2]| {
        format!(
            "\u{feff}Identifier,Full name,Status,Grade,Maximum Grade,Grade can be changed,Last modified (grade),Feedback comments\n\
             Participant 1,Zoë One,Submitted,{},10.00,Yes,-,{}\nParticipant 2,Bo Two,Submitted,1.00,10.00,No,-,\n\
             Participant 3,Cy Three,Submitted,7.00,10.00,Yes,\"Monday, 5 October 2026, 9:15 PM\",\"Old\ncomment\"\n",
            grades[0], grades[1]
        )
    };
    export(&project, sheet(["", ""]), &[]).expect(0, "Left alone, as locked in the worksheet: 2");
    assert_eq!(project.read("out/upload.csv"), sheet(["9.5", "\"'=nice; \"\"really\"\"\""]));

    let german = |grades: [&str; 2]| {
        format!(
            "ID;Vollständiger Name;Status;Bewertung;Bestwertung;Änderbar;Zuletzt geändert\n\
             Teilnehmer/in1;Zoë One;x;{};10,00;Ja;-\nTeilnehmer/in2;Bo Two;x;{};10,00;Ja;-\n",
            grades[0], grades[1]
        )
    };
    export(&project, german(["", ""]), &[]).expect(2, "no column `Grade`; pass `--column`");
    export(&project, german(["", ""]), &["--column", "Bewertung"]).expect(0, "2 grades");
    assert_eq!(project.read("out/upload.csv"), german(["9,5", "8"]));
}

#[test]
fn a_moodle_group_is_its_members_and_not_the_participant_with_its_number() {
    let project =
        Project::with_task().file("class/Warp Riders_2_assignsubmission_file/a.cu", good());
    project.grade("class", &[]).expect(0, "");
    let sheet = |grade: &str| {
        format!(
            "Identifier,Full name,Status,Group,Grade,Maximum Grade,Last modified (grade)\nParticipant 1,A,x,Warp Riders,{grade},10.00,-\n\
             Participant 2,B,x,Others,,10.00,-\nParticipant 3,C,x,Warp Riders,{grade},10.00,-\n"
        )
    };
    export(&project, sheet(""), &[]).expect(0, "2 grades");
    assert_eq!(project.read("out/upload.csv"), sheet("10"));
}

#[test]
fn folders_are_found_in_a_gradebook_by_login_or_by_a_name_that_is_unique() {
    let project =
        ["Ada One", "btwo", "Cy Three"].iter().fold(Project::with_task(), |project, id| {
            project.file(&format!("class/{id}/a.cu"), good())
        });
    project.grade("class", &[]).expect(0, "");
    let book = "Student,ID,SIS Login ID,Section,Lab (1)\n\"One, Ada\",1,a,S,\n\"Two, Bo\",2,BTwo,S,\n\"Three, Cy\",3,c,S,\n\"Three, Cy\",4,d,S,\n";
    export(&project, book, &[])
        .expect(0, "2 grades")
        .expect(0, "not found in the gradebook: Cy Three");
}
