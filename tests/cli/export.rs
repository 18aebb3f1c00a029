//! Filling in gradebooks, as their LMS and Excel save them.

use std::io::{Cursor, Read};

use crate::classroom::{good, leaky, names_in_zip, tar_gz, zip};
use crate::support::{Output, Project};

/// 1 has 9.5, 2 has 8, and 3 has no score.
fn graded(name: fn(&str, u32, &str) -> String) -> Project {
    let files = [
        (name("Zoë One", 1, "a.cu"), good()),
        (name("Bo Two", 2, "a.cu"), leaky()),
        (name("Cy Three", 3, "a-1.cu"), good()),
        (name("Cy Three", 3, "a-2.cu"), leaky()),
    ];
    let overrides =
        "format: 1\nstudents: { 1: { adjust: -0.5, comment: \"=f<<<g, b>>> & i<n\\n  x\" } }";
    let project =
        Project::with_task().file("class.zip", zip(files)).file("out/overrides.yaml", overrides);
    project.grade("class.zip", &[]).expect(3, "Graded 2 of 3");
    project
}

fn from_canvas() -> Project {
    graded(|name, id, file| format!("{}_{id}_90{id}_{file}", name.replace(' ', "")))
}

pub fn from_moodle() -> Project {
    graded(|name, id, file| format!("{name}_{id}_assignsubmission_file/{file}"))
}

pub fn export(project: &Project, gradebook: impl AsRef<[u8]>, options: &[&str]) -> Output {
    std::fs::write(project.path("book.csv"), gradebook).unwrap();
    project.run(&[&["export", "out", "--gradebook", "book.csv"], options].concat())
}

const CANVAS: &str = "Student,ID,Section,Task 10 (8),Week 2: Task (9),Final Score\n,,,Manual Posting,,\n\
    Points Possible,,,20.00,10.00,(read only)\n\"One, Zoë\",1,S,,,3\n\"Two, Bo\",2,S,EX,,0\n\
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
fn a_column_that_is_merely_alone_is_filled_only_if_its_marks_are_this_folders() {
    let project = from_canvas();
    let book = |maximum: &str, marks: [&str; 3]| {
        format!(
            "Student,ID,Section,Midterm Exam (5)\nPoints Possible,,,{maximum}\nZoë One,1,S,{}\n\
             Bo Two,2,S,{}\nDi Four,4,S,{}\n",
            marks[0], marks[1], marks[2]
        )
    };
    for marks in [["7", "", ""], ["9.5", "8", "6"], ["8", "9.5", ""], ["A-", "", ""]] {
        export(&project, book("10", marks), &[]).expect(2, "pass `--column 'Midterm Exam (5)'`");
    }
    export(&project, book("100", ["71", "88", ""]), &["--scale"])
        .expect(2, "holds 2 marks that this folder did not give, such as 71 for Zoë One");
    assert!(!project.path("out/upload.csv").exists());

    let options = ["--column", "Midterm Exam (5)", "--replace"];
    export(&project, book("10", ["7", "8.00", ""]), &options).expect(
        0,
        "1 grade for the column `Midterm Exam (5)`.\nIt changes 1 mark: 0 new, 1 replaced",
    );
    export(&project, book("20", ["", "", "EX"]), &["--scale"])
        .expect(0, "It changes 2 marks: 2 new, 0 replaced")
        .expect(0, "only assignment was filled in");

    // Only the first of these exports was uploaded, and no upload.csv was kept.
    for score in [1, 2, 3] {
        std::fs::remove_file(project.path("out/upload.csv")).unwrap();
        let overrides = format!("format: 1\nstudents: {{ 1: {{ score: {score} }} }}");
        std::fs::write(project.path("out/overrides.yaml"), overrides).unwrap();
        project.grade("class.zip", &[]).expect(3, "Graded 2 of 3");
        export(&project, book("20", ["19.00", "16.00", ""]), &["--scale"])
            .expect(0, "It changes 1 mark: 0 new, 1 replaced");
    }
}

#[test]
fn a_maximum_that_cannot_be_found_is_said() {
    let project = from_canvas();
    let canvas = "Student,ID,Section,Task (9)\nZoë One,1,S,\n";
    export(&project, canvas, &[]).expect(0, "maximum for `Task (9)` cannot be found");
    export(&project, canvas, &["--scale"]).expect(2, "there is nothing to scale to");

    let moodle = |head: &str| {
        format!(
            "Identifier,Full name,Status,Grade,{head},Group,Last modified (grade)\n\
             Participant 1,Zoë One,x,,20,,-\n"
        )
    };
    export(&project, moodle("ID number"), &[]).expect(0, "maximum for `Grade` cannot be found");
    export(&project, moodle("Scale"), &[]).expect(2, "takes a scale's labels");
}

#[test]
fn canvas_gets_its_own_order_of_columns_and_an_unreadable_row_is_named() {
    let project = from_canvas();
    let book = "Task (9),section,Notes,SIS Login ID,id,SIS User ID,student\n10,,,,,,Points Possible\n\
        ,S,x,z,1,71,Zoë One\n\n,S,x,b,2,72,Two, Bo\n3,,,,,,Total\n3,,,,3,,Sum\n";
    export(&project, book, &[])
        .expect(0, "line 5 (`Two`) has more cells than the heads")
        .expect(0, "line 6 (`Total`) has no student's id")
        .expect(0, "line 7 (`Sum`) is not a student")
        .expect(0, "not found in the gradebook: 2");
    assert_eq!(
        project.read("out/upload.csv"),
        "Student,ID,SIS User ID,SIS Login ID,Section,Task (9)\nPoints Possible,,,,,10\nZoë One,1,71,z,S,9.5\n"
    );
    project.grade("class.zip", &["--roster", "book.csv"]).expect(3, "cannot be read: line 5");

    // Canvas refuses a file that has `SIS User ID` without `SIS Login ID`.
    let book = "Points,SIS User ID,Section,ID,Student,Task (9)\nPoints Possible,,,,,10\n,71,S,1,Zoë One,\n";
    export(&project, book, &[]).expect(0, "1 grade");
    assert_eq!(
        project.read("out/upload.csv"),
        "Student,ID,Section,Task (9)\nPoints Possible,,,10\nZoë One,1,S,9.5\n"
    );
}

#[test]
fn a_grade_that_a_person_entered_in_canvas_is_replaced_only_on_request() {
    let project = from_canvas();
    let book = |marks: [&str; 2]| {
        let rows = format!("Zoë One,1,S,{}\nBo Two,2,S,{}\n", marks[0], marks[1]);
        format!("Student,ID,Section,Task (9)\nPoints Possible,,,10\n{rows}")
    };
    let rows = || project.read("out/upload.csv").lines().skip(2).collect::<Vec<_>>().join(" ");
    // The folder once gave Zoë 9.5, but never exported it.
    std::fs::write(project.path("out/overrides.yaml"), "format: 1\nstudents: { 1: { score: 5 } }")
        .unwrap();
    project.grade("class.zip", &[]).expect(3, "1: 9.5 -> 5");
    export(&project, book(["9.5", "8.00"]), &[]).expect(0, "Zoë One has 9.5 in place of 5");
    assert_eq!(rows(), "");
    export(&project, book(["9.5", ""]), &["--replace"]).expect(0, "1 new, 1 replaced");
    assert_eq!(rows(), "Zoë One,1,S,5 Bo Two,2,S,8");
}

#[test]
fn anonymous_grading_in_canvas_is_refused_with_its_reason() {
    let files = [("anon_x7Kq2_91_a.cu", good()), ("anon_00002_92_a.cu", leaky())];
    let project = Project::with_task().file("class.zip", zip(files)).file("roster.csv", CANVAS);
    project.grade("class.zip", &["--roster", "roster.csv"]).expect(0, "roster was not used");
    assert_eq!(project.class()["absent"], serde_json::json!([]));
    export(&project, CANVAS, &["--column", "Week 2: Task"]).expect(2, "under anonymous grading");
    project.run(&["export", "out"]).expect(0, "2 reports");
}

#[test]
fn an_emptied_report_is_made_again_and_changed_points_stop_the_export() {
    let project = Project::with_task().file("class/ada/a.cu", leaky());
    project.grade("class", &[]).expect(0, "");
    let page = project.read("out/students/ada/report.html");
    for damaged in ["", &page[..100]] {
        std::fs::write(project.path("out/students/ada/report.html"), damaged).unwrap();
        project.run(&["export", "out"]).expect(0, "1 report");
        let archive = std::fs::read(project.path("out/feedback.zip")).unwrap();
        assert!(unzip(archive, "ada/report.html") == page.as_bytes());
    }
    let project =
        project.file("out/students/ada/report.html", "").file("out/students/ada/report.json", "");
    let output = project.run(&["export", "out"]);
    assert!(output.status != 0 && output.stderr.contains("`cugrade grade` again"));

    // The total stays as it was.
    let task =
        project.read("task/assignment.yaml").replace("compiles, points: 2", "compiles, points: 3");
    let project = project.file("task/assignment.yaml", task.replace("points: 6", "points: 5"));
    project.run(&["export", "out"]).expect(2, "task have changed; run the same `cugrade grade`");
    project.grade("class", &[]).expect(0, "");
    project.run(&["export", "out"]).expect(0, "1 report");
}

pub fn unzip(archive: Vec<u8>, name: &str) -> Vec<u8> {
    let mut archive = zip::ZipArchive::new(Cursor::new(archive)).unwrap();
    let mut bytes = Vec::new();
    archive.by_name(name).unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn canvas_feedback_opens_under_the_name_of_the_students_own_file() {
    let source = leaky().into_bytes();
    let files = [
        ("a_1_91_a.cu", source.clone()),
        ("a_1_92_write-up.pdf", vec![0]),
        ("b_2_93_lab.ZIP", zip([("a.cu", &source)])),
        ("c_3_94_lab.tar-1.gz", tar_gz(&[("a.cu", tar::EntryType::Regular, &source)])),
        ("d_4_95_lab.ipynb", br#"{"cells": [], "nbformat": 4}"#.to_vec()),
        ("e_5_96_write-up.pdf", vec![0]),
        ("f_6_text.html", b"<p>sorry</p>".to_vec()),
    ];
    let project = Project::with_task().file("class.zip", zip(files));
    project.grade("class.zip", &[]);
    project.run(&["export", "out"]).expect(0, "from the zip yourself: 5, 6");
    let names = names_in_zip(&project, "out/feedback.zip");
    assert_eq!(
        names.join(" "),
        "a_1_91_report.txt b_2_93_report.zip c_3_94_report.tar.gz d_4_95_report.ipynb \
         5/report.html 6/report.html"
    );

    let entry = |index: usize| {
        unzip(std::fs::read(project.path("out/feedback.zip")).unwrap(), &names[index])
    };
    let text = String::from_utf8(entry(0)).unwrap();
    assert!(text.contains("Score: 8 / 10") && text.contains("error[device-leak]"), "{text}");
    assert_eq!(
        unzip(entry(1), "report.html"),
        project.read("out/students/2/report.html").as_bytes()
    );
    let mut tar = tar::Archive::new(flate2::read::GzDecoder::new(Cursor::new(entry(2))));
    let page = std::io::read_to_string(tar.entries().unwrap().next().unwrap().unwrap()).unwrap();
    assert_eq!(page, project.read("out/students/3/report.html"));
    let notebook: serde_json::Value = serde_json::from_slice(&entry(3)).unwrap();
    let cell = notebook["cells"][0]["source"].as_str().unwrap();
    assert!(cell.ends_with(&project.read("out/students/4/report.md")), "{cell}");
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

#[test]
fn a_students_number_is_not_taken_for_another_students_id_in_the_lms() {
    let project = Project::with_task()
        .file("class/2/a.cu", good())
        .file("roster.csv", "id,name\n2,Ada One\n");
    project.grade("class", &["--roster", "roster.csv"]).expect(0, "");
    export(&project, "Student,ID,Section,Task (1)\nAda One,1,S,\nBo Two,2,S,\n", &[]).expect(0, "");
    assert_eq!(project.read("out/upload.csv"), "Student,ID,Section,Task (1)\nAda One,1,S,10\n");
}
