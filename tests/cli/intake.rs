//! Downloads and files as they really arrive.

use tar::EntryType::{Fifo, Link, Regular, Symlink};

use crate::classroom::{good, leaky, names_in_zip, tar_gz, zip};
use crate::support::{BODY_LINE, Project, program};

/// One program, handed in in every irregular way. Each is a list of a student's files.
fn irregular(source: &str) -> Vec<Vec<(&'static str, Vec<u8>)>> {
    let plain = || source.as_bytes().to_vec();
    let commented = format!("{source}// caf\u{e9}\n");
    let utf16 = format!("\u{feff}{commented}")
        .replace('\n', "\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let from_a_mac = zip([
        ("lab 1/a.cu", plain()),
        ("__MACOSX/lab 1/._a.cu", vec![0]),
        ("lab 1/.DS_Store", vec![0]),
    ]);
    vec![
        vec![("a.cu", plain())],
        vec![("a-2.cu", plain()), ("scratch.cu", b"broken".to_vec())],
        vec![("A.CU", plain())],
        vec![("a (1).cu", plain()), ("write-up.pdf", vec![0])],
        vec![("a-3f2b8c1e-5a47-4d09-9be1-0c6d7e8f9a10.cu", plain())],
        vec![("Übung eins é.cu", plain())],
        vec![("a.cu.txt", plain())],
        vec![("lab.zip", from_a_mac.clone())],
        vec![("outer.ZIP", zip([("inner.zip", from_a_mac)]))],
        vec![("windows.zip", zip([("lab\\a.cu", plain())]))],
        vec![("lab.tar-1.gz", tar_gz(&[("./lab/a.cu", Regular, &plain())]))],
        vec![("a.cu", source.replace('\n', "\r\n").into_bytes())],
        vec![("a.cu", format!("\u{feff}{source}").into_bytes())],
        vec![("a.cu", utf16)],
        vec![("a.cu", commented.chars().map(|letter| letter as u8).collect())],
        vec![
            ("a-1.cu", format!("{source}#include \"lib/Util.h\"\n").into_bytes()),
            ("util-4.h", Vec::new()),
        ],
    ]
}

#[test]
fn a_canvas_download_of_200_becomes_an_upload_and_feedback_in_two_commands() {
    let shapes = [irregular(&good()), irregular(&leaky())];
    let heads = "Student,ID,SIS User ID,SIS Login ID,Section";
    let mut gradebook = format!(
        "{heads},Quiz (7),Task (55120),Current Score\n    Points Possible,,,,,5.00,10.00,(read only)\n"
    );
    let mut wanted = format!("{heads},Task (55120)\n    Points Possible,,,,,10.00\n");
    let mut files = Vec::new();
    for number in 0..202 {
        let (id, shape) = (40_000 + number, &shapes[number % 2][number / 2 % shapes[0].len()]);
        let identity =
            format!("\"Müller{number}, Zoë\",{id},{},zm{number},GPU-01", 7_700_000 + number);
        gradebook += &format!("{identity},4.00,,80\n");
        let flag = if number % 7 == 0 { "_LATE" } else { "" };
        for (index, (name, contents)) in shape.iter().enumerate().filter(|_| number < 200) {
            files.push((
                format!("müller{number}zoë{flag}_{id}_{}_{name}", 9_120_000 + 10 * number + index),
                contents.clone(),
            ));
        }
        if number < 200 {
            wanted += &format!("{identity},{}\n", [10, 8][number % 2]);
        }
    }
    let project =
        Project::with_task().file("submissions.zip", zip(files)).file("gradebook.csv", gradebook);

    project
        .grade("submissions.zip", &["--roster", "gradebook.csv"])
        .expect(0, "Handed in nothing: Müller200, Zoë (40200); Müller201");
    project.run(&["export", "out", "--gradebook", "gradebook.csv"]).expect(0, "has 200 grades");
    assert_eq!(project.read("out/upload.csv"), wanted);
    let feedback = names_in_zip(&project, "out/feedback.zip");
    assert_eq!(
        (feedback.len(), feedback[7].as_str()),
        (200, "müller7zoë_40007_9120070_report.txt")
    );

    // Findings name the file as the student did.
    let report = project.graded("40015");
    assert_eq!(report.errors(), [format!("device-leak@{BODY_LINE}")]);
    assert_eq!(report.0["findings"][0]["file"], "lab.zip/lab 1/a.cu");
    assert_eq!(report.0["name"], "Müller15, Zoë");
}

#[test]
fn canvas_names_with_numbers_in_them_go_to_the_right_student() {
    let files = [
        ("ada_40001_9120001_a.cu", good()),
        ("team_12_40002_9120002_a.cu", leaky()),
        ("bo_40003_9120003_2_a.cu", good()),
        ("cy_LATE_40004_text.html", "<p>sorry</p>".to_owned()),
        ("notes.txt", String::new()),
    ];
    let project = Project::with_task().file("class.zip", zip(files));
    project.grade("class.zip", &[]).expect(0, "belong to nobody, and were not graded: notes.txt");
    assert_eq!(project.scores(), "40001=10 40002=8 40003=10 40004=0");

    let plain =
        Project::with_task().file("class/ada_1_2_a.cu", good()).file("class/bo_1_2_a.cu", leaky());
    plain.grade("class", &[]).expect(0, "");
    assert_eq!(plain.scores(), "ada_1_2_a=10 bo_1_2_a=8");
}

#[test]
fn moodle_is_recognised_in_each_of_its_spellings() {
    for (ending, feedback) in [("/", "/"), ("_/", "_/"), ("_", "_")] {
        let files = [
            (format!("Zoë Müller_60233_assignsubmission_file{ending}a.cu"), good()),
            (
                format!("Zoë Müller_60233_assignsubmission_onlinetext{ending}onlinetext.html"),
                String::new(),
            ),
            (format!("Participant_7_assignsubmission_file{ending}my_a.cu"), leaky()),
        ];
        let project = Project::with_task().file("class.zip", zip(files));
        project.grade("class.zip", &[]).expect(0, "");
        assert_eq!(project.scores(), "60233=10 7=8");
        project.run(&["export", "out"]).expect(0, "2 reports");
        assert_eq!(
            names_in_zip(&project, "out/feedback.zip")[0],
            format!("Zoë Müller_60233_assignsubmission_file{feedback}report.html")
        );
    }
}

#[test]
fn gradescope_gives_each_member_of_a_group_the_score_and_the_time() {
    let metadata = "---\nsubmission_1:\n  :submitters:\n  - :name: Ada One\n    :sid: '0071'\n  - :name: Bo Two\n    :email: BO@example.edu\n  \
        :created_at: 2026-10-05 04:30:00.123456000 Z\n  :results:\n    output: |\n      ...\n    raw: !binary |-\n      AA==\n...\n\
        submission_2:\n  :submitters:\n  - :name: Cy Three\n    :sid: 73\n  :created_at: 2026-10-05 03:59:59\n";
    let files = [
        ("x/submission_metadata.yml", metadata.to_owned()),
        ("x/submission_1/a.cu", good()),
        ("x/submission_2/a.cu", leaky()),
    ];
    let gradebook = "Student,ID,SIS User ID,SIS Login ID,Section,task (1)\n\"One, Ada\",73,71,a,S,\n\"Two, B\",2,72,bo@example.edu,S,\n\"Three, Cy\",3,73,c,S,\n";
    let late = "format: 1\nlate: { percent_per_day: 10, due: 2026-10-04 23:59, timezone: America/New_York }";
    let project = Project::with_task()
        .file("class.zip", zip(files))
        .file("book.csv", gradebook)
        .file("out/overrides.yaml", late);
    project.grade("class.zip", &[]).expect(0, "");
    assert_eq!(project.scores(), "0071=9 73=8 BO@example.edu=9");
    project.run(&["export", "out", "-g", "book.csv"]).expect(0, "3 grades");
    let grades: Vec<String> = project
        .read("out/upload.csv")
        .lines()
        .map(|row| row.rsplit(',').next().unwrap().to_owned())
        .collect();
    assert_eq!(grades[1..], ["9", "9", "8"]);
}

#[test]
fn a_pattern_reads_blackboard_and_brightspace_and_takes_the_last_attempt() {
    let blackboard = [
        ("Lab_3_a_da_attempt_2026-10-04-09-00-00_a.cu", leaky()),
        ("Lab_3_a_da_attempt_2026-10-04-21-15-09_final_a.cu", good()),
        ("Lab_3_a_da_attempt_2026-10-04-21-15-09.txt", "Name: Ada".to_owned()),
        ("Lab_3_a_da_attempt_2026-10-04-22-00-00_write-up.pdf", String::new()),
        ("Lab_3_bo_attempt_2026-10-04-09-00-00_a.cu", leaky()),
    ];
    let brightspace = [
        ("51-230944 - Ada One - Oct 4, 2026 1015 AM/a.cu", leaky()),
        ("51-230944 - Ada One - Oct 4, 2026 915 PM/a.cu", good()),
        ("52-230944 - Bo Two-Smith - Sep 30, 2026 1200 PM/src/a.cu", leaky()),
        ("index.html", String::new()),
    ];
    let project =
        Project::with_task().file("bb.zip", zip(blackboard)).file("d2l.zip", zip(brightspace));
    project.grade("bb.zip", &["--pattern", "Lab_3_{id}_attempt_{time}_{file}"]).expect(0, "");
    assert_eq!(project.scores(), "a_da=10 bo=8");
    project
        .grade("d2l.zip", &["--pattern", "{id}-* - {name} - {time}"])
        .expect(0, "not among these submissions: a_da, bo");
    assert_eq!(project.scores(), "51=10 52=8");
    assert_eq!(project.graded("52").0["name"], "Bo Two-Smith");

    project.grade("bb.zip", &["--pattern", "{id}.zip"]).expect(2, "such as `Lab_3_a_da_attempt_");
    project
        .grade("bb.zip", &["--pattern", "{student}_{file}"])
        .expect(2, "there is no `{student}`");
    project.grade("bb.zip", &["--pattern", "{id}_{time}_{file}"]).expect(2, "`3` in Lab_3_");
}

#[test]
fn plain_classes_may_be_wrapped_archived_or_both() {
    let (good, leaky) = (good(), leaky());
    let own = zip([("a.cu", &good)]);
    let members = [
        ("class/s1/lab/a.cu", Regular, good.as_bytes()),
        ("class/s2.cu", Regular, leaky.as_bytes()),
        ("class/s3.zip", Regular, &own),
    ];
    let project = Project::with_task()
        .file("class.tar.gz", tar_gz(&members))
        .file("one.zip", zip([("s1/a.cu", &good), ("s1/b.cu", &good)]));
    project.grade("class.tar.gz", &[]).expect(0, "");
    assert_eq!(project.scores(), "s1=10 s2=8 s3=10");
    project.grade("one.zip", &[]).expect(0, "");
    assert_eq!(project.scores(), "s1=10");
    project.file("class.rar", "").grade("class.rar", &[]).expect(2, "only zip and tar.gz");
}

#[test]
fn an_ambiguous_file_waits_for_the_staff_to_choose() {
    let project = Project::with_task()
        .file("class/s1/a-1.cu", leaky())
        .file("class/s1/a-2.cu", good())
        .file("class/s2/a-1.cu", good())
        .file("class/s2/a-2.cu", good());
    project.grade("class", &[]).expect(3, "a.cu could be any of a-1.cu, a-2.cu");
    assert_eq!(project.scores(), "s1= s2=10");
    assert_eq!(project.graded("s1").errors(), ["ambiguous-file"]);
    assert_eq!(project.class()["students"][0]["attention"]["kind"], "ambiguous-file");

    let project = project
        .file("out/overrides.yaml", "format: 1\nstudents: { s1: { files: { a.cu: a-2.cu } } }");
    project.grade("class", &[]).expect(0, "s1: no score -> 10");
}

#[test]
fn files_that_were_passed_over_are_named_and_can_be_chosen() {
    let project = Project::with_task()
        .file("class/s1.zip", zip([("lab/a.cu", leaky()), ("lab/a_final.cu", good())]))
        .file("class/s2/a.cu", good())
        .file("class/s2/a (1).cu", leaky())
        .file("class/s3/a.txt", good());
    project.grade("class", &[]).expect(0, "");
    assert_eq!(project.scores(), "s1=8 s2=10 s3=0");
    let look = |student: usize| project.class()["students"][student]["attention"].to_string();
    assert!(
        look(0).contains("not grade s1.zip/lab/a_final.cu") && look(1) == "null",
        "{}",
        look(0)
    );
    assert!(project.graded("s2").findings("warning").contains(&"ambiguous-file".to_owned()));
    assert_eq!(
        project.graded("s3").0["findings"][0]["notes"][0],
        "the files that were handed in are a.txt"
    );

    let choose = |name: &str| {
        let overrides = format!("format: 1\nstudents: {{ s1: {{ files: {{ a.cu: {name} }} }} }}");
        std::fs::write(project.path("out/overrides.yaml"), overrides).unwrap();
        project.grade("class", &[])
    };
    choose("a_final.cu").expect(0, "s1: 8 -> 10");
    assert_eq!(look(0), "null");
    choose("last.cu").expect(3, "there is only s1.zip/lab/a.cu, s1.zip/lab/a_final.cu");
}

#[test]
fn links_pipes_escapes_and_bombs_are_named_and_harm_nobody_else() {
    let source = good();
    let nested = (0..4).fold(zip([("a.cu", &source)]), |inner, _| zip([("in.zip", inner)]));
    let zeros = vec![0; 8 << 20];
    let mut many = tar::Builder::new(Vec::new());
    (0..10_001).for_each(|number| {
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        many.append_data(&mut header, format!("{number}"), &[][..]).unwrap()
    });
    let mut claims_a_terabyte = tar::Header::new_gnu();
    claims_a_terabyte.set_path("a.cu").unwrap();
    claims_a_terabyte.set_size(1 << 40);
    claims_a_terabyte.set_cksum();
    let one_member = zip([("zeros", &zeros)]);
    let project = Project::with_task()
        .file("secret.cu", &source)
        .file("class/fine/a.cu", &source)
        .file("class/link/keep", "")
        .file("class/pipe/keep", "")
        .file("class/packed-link.tgz", tar_gz(&[("a.cu", Symlink, b"")]))
        .file("class/hard-link.tgz", tar_gz(&[("a.cu", Link, b"")]))
        .file("class/packed-pipe.tgz", tar_gz(&[("a.cu", Fifo, b"")]))
        .file("class/climbs.tgz", tar_gz(&[("../fine/a.cu", Regular, b"broken")]))
        .file("class/absolute.zip", zip([("/a.cu", &source)]))
        .file("class/climbs-beside.zip", zip([("a.cu", source.as_str()), ("../../x.txt", "")]))
        .file("class/nested.zip", nested)
        .file("class/bomb.zip", zip((0..33).map(|number| (format!("{number}.zip"), &one_member))))
        .file("class/claims.tar", claims_a_terabyte.as_bytes())
        .file("class/many.tar", many.into_inner().unwrap())
        .file("class/large/a.cu", [&zeros[..], b" "].concat())
        .file("class/damaged.zip", "PK")
        .file("class/foreign.7z", "")
        .file(&format!("class/deep/{}a.cu", "d/".repeat(40)), &source)
        .file(
            "class/headers/a.cu",
            program(
                &(0..201).map(|number| format!("#include \"{number}.h\"\n")).collect::<String>(),
                "",
            ),
        );
    let project = (0..201)
        .fold(project, |project, number| project.file(&format!("class/headers/{number}.h"), ""));
    std::os::unix::fs::symlink(project.path("secret.cu"), project.path("class/link/a.cu")).unwrap();
    duct::cmd!("mkfifo", project.path("class/pipe/a.cu")).run().unwrap();

    project.grade("class", &[]).expect(3, "Graded 2 of 18");
    let describe = |student: &serde_json::Value| {
        let report = project.graded(student["id"].as_str().unwrap());
        let finding = &report.0["findings"][0];
        format!(
            "{} {} {} {}: {}\n",
            student["id"],
            student["score"],
            finding["severity"],
            finding["rule"],
            finding["message"]
        )
        .replace('"', "")
    };
    insta::assert_snapshot!(
        project.class()["students"].as_array().unwrap().iter().map(describe).collect::<String>()
    );
}
