//! A report shows only the hand-in, and only the staff can read an output folder.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;

use walkdir::WalkDir;

use crate::classroom::{TASK, good, leaky};
use crate::support::{Output, Project, announce_skip, binary, in_repository, program, real_nvcc};

const SECRET: &str = "CANARY";
const COMPILES: &str = "rubrics: [{ uses: compiles, points: 1 }]";
const ECHO: &str = "for (int c; (c = getchar()) != EOF;) putchar(c);";
const READS_INPUT: &str = "format: 1\nname: own\nfiles: [a.cu]\n\
    cases: [{ name: one, stdin: { file: in.txt } }]\nrubrics: [{ uses: runs, points: 1 }]";

fn course() -> Project {
    Project::new()
        .assignment(COMPILES)
        .file("task/solution/a.cu", format!("// {SECRET} of the solution\n"))
        .file("class/bo/a.cu", format!("// {SECRET} of a classmate\n"))
        .file("class/bo/util.h", format!("// {SECRET} of a classmate\n"))
}

/// Runs `check`, `run` and `profile`, and gives what `check` did.
#[track_caller]
fn assert_nothing_leaks(project: &Project, args: &[&str]) -> Output {
    let _ = fs::remove_dir_all(project.path("reports"));
    let formats = ["html", "json", "markdown", "github", "junit", "sarif"];
    let outputs = formats.map(|format| format!("--output={format}=reports/{format}"));
    let outputs = outputs.each_ref().map(String::as_str);
    let commands: [&[&str]; 3] = [
        &["run"],
        &["profile", "--format", "html"],
        &[&["check", "--compiler-log", "--save-evidence=reports/evidence"], &outputs[..]].concat(),
    ];
    let [run, profile, check] = commands.map(|command| project.run(&[command, args].concat()));
    let written = fs::read_dir(project.path("reports")).into_iter().flatten();
    let written = written.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
    // What `run` prints is the program's own output, and no report.
    let printed = [&run.stderr, &profile.stdout, &profile.stderr, &check.stdout, &check.stderr];
    for text in written.chain(printed.map(String::clone)) {
        assert!(!text.contains(SECRET), "{args:?}: {text}");
    }
    check
}

#[test]
fn the_solution_and_a_classmates_files_never_enter_a_build() {
    let including = |name: &str| program(&format!("#if 0\n#include \"{name}\"\n#endif"), "");
    for (name, reason) in [
        ("../../task/solution/a.cu", "it is the assignment's solution"),
        ("../bo/a.cu", "it belongs to another program"),
        ("../bo/util.h", "it belongs to another program"),
    ] {
        let project = course().file("class/ada/a.cu", including(name));
        for path in ["class/ada", "class/ada/a.cu"] {
            assert_nothing_leaks(&project, &[path, "--no-assignment"]).expect(3, reason);
        }
        project.grade("class", &[]).expect(0, "");
        assert!(!project.read("out/students/ada/report.json").contains(SECRET));
    }
    let project = course().file("ada.cu", including("task/solution/a.cu"));
    assert_nothing_leaks(&project, &["ada.cu", "-a", "task"]).expect(3, "solution");
    assert_nothing_leaks(&project, &["ada.cu", "--no-assignment"]).expect(3, "solution");

    fs::create_dir(project.path("class/cy")).unwrap();
    symlink("../bo/a.cu", project.path("class/cy/a.cu")).unwrap();
    symlink("../bo", project.path("class/cy/lab")).unwrap();
    for path in ["class/cy/a.cu", "class/cy/lab/", "class/cy/lab/a.cu"] {
        assert_nothing_leaks(&project, &[path]).expect(2, "leads out of its folder");
    }
    let project = project.file("scratch/lab/a.cu", good());
    symlink(project.path("scratch"), project.path("class/cy/mine")).unwrap();
    project.run(&["check", "class/cy/mine/lab", "--no-assignment"]).expect(0, "No faults found");
}

#[test]
fn a_header_from_outside_is_built_with_and_is_shown_only_once_it_is_named() {
    let header = format!(
        "#warning {SECRET} warning\n__global__ void past(int *p) {{ p[1] = 0; }} // {SECRET} fault\n\
         __global__ void fine(int *p) {{ p[0] = 0; }} // {SECRET} profile\n"
    );
    let top = "#include \"../common/book.h\"\n\
        #ifndef __CUDA_ARCH__\nasm(\".pushsection .rodata; copy: .incbin \\\"common/book.h\\\"; .byte 0; .popsection\");\n\
        #endif\nextern \"C\" const char copy[];";
    let body = "cudaMalloc(&d, 4); (argc > 1 ? past : fine)<<<1, 1>>>(d); cudaFree(d); puts(copy);";
    let project = Project::new().file("lab/a.cu", program(top, body)).file("common/book.h", header);
    assert_nothing_leaks(&project, &["lab"]).expect(0, "No faults found");
    assert!(project.read("reports/json").contains("h=7"));
    assert_nothing_leaks(&project, &["lab", "--", "1"]).expect(1, "out-of-bounds");

    let project = project.file("common/book.h", format!("int wrong = {SECRET};"));
    assert_nothing_leaks(&project, &["lab/a.cu"]).expect(1, "name that file on the command line");
    project.run(&["check", "lab/a.cu", "common/book.h"]).expect(1, SECRET);
}

#[test]
fn a_students_own_assignment_reads_nothing_outside_their_hand_in() {
    let project = course()
        .file(".git/HEAD", "")
        .file("class/ada/a.cu", program("", ECHO))
        .file("class/ada/assignment.yaml", READS_INPUT);
    symlink("../../task/solution/a.cu", project.path("class/ada/in.txt")).unwrap();
    for path in ["class/ada", "class/ada/a.cu"] {
        assert_nothing_leaks(&project, &[path]).expect(2, "`in.txt` leads out of its folder");
    }
    project.run(&["run", "class/ada"]).expect(0, "h=7");
    let vouched = project.check(&["class/ada", "-a", "class/ada/assignment.yaml"]);
    assert!(vouched.stdout().contains(SECRET));

    // Nor does it stand in for the built-in assignment that the staff asked for.
    let project = project.file("class/ada/saxpy/assignment.yaml", READS_INPUT);
    symlink("../in.txt", project.path("class/ada/saxpy/in.txt")).unwrap();
    let check = duct::cmd!(binary(), "check", "-a", "saxpy").dir(project.path("class/ada"));
    project.run_other(check).expect(2, "leads out of its folder");
}

#[test]
fn a_classmates_assignment_is_not_taken_for_the_courses() {
    let project = Project::new()
        .file("ada/a.cu", program("", ECHO))
        .file("bo/a.cu", "")
        .file("bo/assignment.yaml", READS_INPUT)
        .file("bo/in.txt", SECRET);
    assert_nothing_leaks(&project, &["ada"]).expect(0, "No faults found");
}

#[test]
fn an_assignment_in_a_repository_uses_the_rest_of_it_when_that_is_checked() {
    let project = Project::new()
        .file(".git/HEAD", "")
        .file("common/lab.h", "")
        .file("a.cu", program("#include <lab.h>", ""))
        .assignment(&format!("build: {{ include: [../common] }}\n{COMPILES}"));
    let report = project.check(&[]);
    assert_eq!(report.0["assignment"], "task");
    report.assert_full_marks();
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// The files that someone can reach and read who has these bits of each mode: 0o070 or 0o007.
fn readable_with(bits: u32, folder: &Path) -> Vec<String> {
    let allows = |entry: &walkdir::DirEntry| entry.path().metadata().unwrap().mode() & bits != 0;
    let reached = WalkDir::new(folder).into_iter().filter_entry(allows).flatten();
    let files = reached.filter(|entry| entry.file_type().is_file());
    files.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

fn with_umask(umask: &str, words: &[&str]) -> duct::Expression {
    let script = format!("umask {umask} && exec \"$@\"");
    duct::cmd("sh", [&["-c", &script, "sh"], words].concat())
}

fn class() -> Project {
    Project::new()
        .assignment(&format!("{TASK}\n- {{ uses: manual, id: style, points: 5 }}"))
        .file("class/ada/a.cu", good())
        .file("class/bo/a.cu", leaky())
        .file("marks.csv", "student,style\nada,5\nbo,4\n")
}

#[test]
fn an_output_folder_is_closed_under_any_umask_and_other_things_in_it_are_left_alone() {
    let project = class().file("mixed/notes.txt", "");
    set_mode(&project.path("mixed"), 0o755);
    set_mode(&project.path("mixed/notes.txt"), 0o644);
    let project = project.file("site/index.html", "");
    let before = readable_with(0o007, &project.path("site"));
    project.run(&["export", "site"]).expect(2, "no class was graded into it");
    assert_eq!(readable_with(0o007, &project.path("site")), before);

    let cugrade = binary();
    for (umask, out, outsiders, open) in [
        ("000", "a", 0o007, &[][..]),
        ("022", "b", 0o077, &[]),
        ("000", "mixed", 0o077, &["notes.txt"]),
    ] {
        let commands: [&[&str]; 3] = [
            &["grade", "task", "class", "--out", out],
            &["review", out, "--import", "marks.csv"],
            &["export", out],
        ];
        for command in commands {
            let words = [&[cugrade.to_str().unwrap()], command].concat();
            project.run_other(with_umask(umask, &words)).expect(0, "");
            assert_eq!(readable_with(outsiders, &project.path(out)), open, "{command:?}");
        }
    }
}

#[test]
fn an_open_folder_of_an_earlier_release_is_closed_by_any_command() {
    let stored = in_repository("fixtures/format-1/.");
    let commands: [&[&str]; 3] =
        [&["export", "out"], &["similar", "out"], &["grade", "lab", "submissions", "--out", "out"]];
    for (command, others) in commands.into_iter().zip([&[][..], &["notes.txt"], &["notes.txt"]]) {
        let project = Project::new();
        duct::cmd!("cp", "-R", &stored, project.path("")).run().unwrap();
        let names = others.iter().copied().chain([".review/answer", "upload.csv"]);
        let project = names.fold(project, |project, name| project.file(&format!("out/{name}"), ""));
        duct::cmd!("chmod", "-R", "u=rwX,go=rX", project.path("out")).run().unwrap();
        let grades = project.read("out/grades.csv");
        project.run(command).expect(0, "");
        assert_eq!(readable_with(0o077, &project.path("out")), others, "{command:?}");
        assert_eq!(project.read("out/grades.csv"), grades);
    }
}

#[test]
fn two_tas_in_one_group_mark_and_regrade_whatever_their_umasks() {
    const STAFF: u32 = 50_000;
    let project = class();
    let as_user = |user: u32, groups: u32, umask: &str, words: &[&str]| {
        let ids =
            [format!("--reuid={user}"), format!("--regid={user}"), format!("--groups={groups}")];
        let words = [&["setpriv"], &ids.each_ref().map(String::as_str)[..], words].concat();
        let command = with_umask(umask, &words).env("CUGRADE_CACHE_DIR", project.path("cache"));
        project.run_other(command.env("CUGRADE_NVCC", real_nvcc()).env("CUGRADE_SANDBOX", "none"))
    };
    set_mode(&project.path(""), 0o755);
    if as_user(50_001, STAFF, "022", &["test", "-x", real_nvcc()]).status != 0 {
        return announce_skip("setpriv, as root, and a toolkit that every user can read");
    }
    fs::copy(binary(), project.path("cugrade")).unwrap();
    for (name, user) in [("staff", 0), ("cache", 50_001)] {
        fs::create_dir(project.path(name)).unwrap();
        chown(project.path(name), Some(user), Some(STAFF)).unwrap();
    }
    set_mode(&project.path("staff"), 0o2775);

    let grade = ["./cugrade", "grade", "task", "class", "--out", "staff/out"];
    let import = ["./cugrade", "review", "staff/out", "--import", "marks.csv", "--replace"];
    as_user(50_001, STAFF, "022", &grade).expect(0, "");
    as_user(50_002, STAFF, "077", &import).expect(0, "Imported 2 marks");
    fs::write(project.path("marks.csv"), "student,style\nbo,1\n").unwrap();
    as_user(50_001, STAFF, "077", &import).expect(0, "Imported 1 mark");
    // The second TA takes the cache over, to save building everything again.
    duct::cmd!("chown", "-R", "50002", project.path("cache")).run().unwrap();
    as_user(50_002, STAFF, "077", &grade).expect(0, "");
    as_user(50_001, STAFF, "077", &["./cugrade", "export", "staff/out"]).expect(0, "2 reports");
    as_user(50_001, STAFF, "077", &["cat", "staff/out/grades.csv"]).expect(0, "bo,graded,9,");
    as_user(50_003, 50_003, "022", &["ls", "staff/out/.review"]).expect(2, "");
}
