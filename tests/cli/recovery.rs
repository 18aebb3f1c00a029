//! Our own faults lose nothing.

use rustix::process::{Pid, Signal, kill_process};

use crate::classroom::{good, has_processes_in, leaky, wait_until};
use crate::support::{Project, machine_has, program};

const OVERRIDES: &str = "format: 1\nstudents: { s1: { adjust: -1 } }\n";
const SCORES: &str = "s1=9 s2=8 s3=10";

/// The third student takes a while.
fn class() -> Project {
    let project = Project::with_task()
        .file("class/s1/a.cu", good())
        .file("class/s2/a.cu", leaky())
        .file("class/s3/a.cu", program("", "fclose(fopen(\"started\", \"w\")); sleep(2);"))
        .file("out/overrides.yaml", OVERRIDES)
        .file("tmp/keep", "");
    let scratch = project.path("tmp");
    project.env("TMPDIR", scratch.to_str().unwrap())
}

fn files_under(project: &Project, folder: &str) -> Vec<String> {
    let entries = walkdir::WalkDir::new(project.path(folder)).min_depth(1).into_iter().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

#[test]
fn a_grader_that_is_killed_leaves_whole_files_and_the_next_one_finishes() {
    for signal in [Signal::KILL, Signal::INT] {
        let project = class();
        let grader = project.start_grading(&["--jobs", "1", "--rerun"]);
        wait_until("the last program runs", || {
            files_under(&project, "tmp").contains(&"started".to_owned())
        });
        kill_process(Pid::from_raw(grader.pids()[0] as i32).unwrap(), signal).unwrap();
        assert!(!grader.wait().unwrap().status.success());
        wait_until("its programs have gone", || !has_processes_in(&project.path("tmp")));

        assert_eq!(project.graded("s1").0["score"], 9);
        assert!(!project.path("out/students/s3").exists());
        assert!(signal == Signal::KILL || files_under(&project, "tmp") == ["keep"]);
        project.run(&["export", "out"]).expect(2, "grading did not finish");

        let project = project.file("out/students/s2/.cugrade-draft-1", "half a report");
        project.grade("class", &[]).expect(0, "");
        assert_eq!(
            (project.scores().as_str(), project.read("out/overrides.yaml").as_str()),
            (SCORES, OVERRIDES)
        );
        assert_eq!(files_under(&project, "tmp"), ["keep"]);
        assert!(!files_under(&project, "out").iter().any(|name| name.contains("draft")));
    }
}

#[test]
fn a_second_grader_waits_for_the_first() {
    let project = class();
    let first = project.start_grading(&["--rerun"]);
    wait_until("the last program runs", || {
        files_under(&project, "tmp").contains(&"started".to_owned())
    });
    project.grade("class", &[]).expect(0, "Graded 3 of 3");
    assert!(first.wait().unwrap().status.success(), "{}", project.read("log"));
    assert_eq!(project.scores(), SCORES);
}

#[test]
fn a_compiler_that_breaks_or_goes_gives_no_zero_and_is_not_remembered() {
    let spoil_headers =
        "if [ -e \"${0%/*}/broken\" ] && [ -d .cugrade ]; then set -- -Dprintf=@ \"$@\"; fi";
    let project = class().with_own_cache().with_wrapped_nvcc(spoil_headers);
    project.grade("class", &[]).expect(0, "");

    let project = project.file("tools/bin/broken", "").file("class/s4/a.cu", program("// new", ""));
    project.grade("class", &[]).expect(3, "a known-good program does not compile");
    assert_eq!(project.scores(), format!("{SCORES} s4="));

    std::fs::rename(project.path("tools"), project.path("away")).unwrap();
    project.grade("class", &[]).expect(3, "CUGRADE_NVCC");
    assert_eq!(project.graded("s1").0["score"], 9);

    std::fs::rename(project.path("away"), project.path("tools")).unwrap();
    std::fs::remove_file(project.path("tools/bin/broken")).unwrap();
    project.grade("class", &[]).expect(0, "s4: no score -> 10");
}

/// Runs a shell script in which `small` is a disk of this size, and `$0` is cugrade.
fn with_small_disk(project: &Project, size: &str, script: &str) -> String {
    let script =
        format!("mkdir -p small && mount -t tmpfs -o size={size} none small || exit\n{script}");
    let command = duct::cmd!(
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        crate::support::binary()
    );
    project.within(command).stderr_to_stdout().read().unwrap()
}

#[test]
fn a_full_output_disk_keeps_the_finished_reports() {
    if machine_has("bubblewrap") {
        let script = "cp -r out small/; grade() { \"$0\" grade task class --out small/out; echo \"status $?\"; }\n\
            grade; cp -r small/out before; cat /dev/zero >small/filler; grade\n\
            diff -r -x .unfinished before small/out && echo intact; rm small/filler; grade; cp small/out/grades.csv out/";
        let project = class();
        let printed = with_small_disk(&project, "2m", script);
        let marks: Vec<&str> = printed
            .lines()
            .filter(|line| line.starts_with("status") || *line == "intact")
            .collect();
        assert_eq!(marks, ["status 0", "status 3", "intact", "status 0"], "{printed}");
        assert!(printed.contains("No space left on device"));
        assert_eq!(project.scores(), SCORES);
    }
}

#[test]
fn a_full_scratch_disk_is_not_the_students_fault() {
    if machine_has("bubblewrap") {
        let writes = "FILE *f = fopen(\"f\", \"w\"); for (int i = 0; i < 1 << 22; i++) fputs(\"0123456789\", f); return fclose(f) != 0;";
        let project = class().file(
            "class/s3/a.cu",
            program(&format!("// {:?}", std::time::SystemTime::now()), writes),
        );
        // The first is too small for the compiler, and the second for the program.
        for size in ["600k", "30m"] {
            let printed = with_small_disk(
                &project,
                size,
                "TMPDIR=$PWD/small \"$0\" grade task class --out out --jobs 1; echo \"status $?\"",
            );
            assert!(
                printed.ends_with("status 3") && printed.contains("temporary folder is full"),
                "{printed}"
            );
            assert!(
                !project.path("out/students/s3").exists()
                    || project.graded("s3").0["score"].is_null()
            );
        }
        project.grade("class", &[]).expect(0, "");
        assert_eq!(project.scores(), SCORES);
    }
}

#[test]
fn a_kill_while_marks_are_published_leaves_nothing_stale_even_if_the_mark_is_undone() {
    let project = crate::desk::graded_class();
    let unmarked = project.read("out/grades.csv");
    // The mark reached `grades.csv` but not `class.json`, and was then taken back.
    let project = project.file("out/grades.csv", "stale").file("out/.publishing", "");
    drop(project.review("first", &[]));
    assert_eq!(project.read("out/grades.csv"), unmarked);
    assert!(!project.path("out/.publishing").exists());
}
