//! Choosing and fetching a compiler. Scripts stand in for the compilers that fail, and for pip.

use std::os::unix::fs::PermissionsExt;

use crate::classroom::{TASK, good};
use crate::support::{Project, doctor_says, real_nvcc};

/// A project with an empty cache, whose folders `first` and `second` lead PATH.
fn machine() -> Project {
    let project = Project::new();
    let [first, second, cache] =
        ["first", "second", "cache"].map(|name| project.path(name).display().to_string());
    let path = format!("{first}/bin:{second}/bin:{}", std::env::var("PATH").unwrap());
    project
        .env("PATH", &path)
        .env("CUGRADE_CACHE_DIR", &cache)
        .env("CUGRADE_NVCC", "")
        .env("NVCC_CCBIN", "")
}

fn script(project: Project, name: &str, text: &str) -> Project {
    let project = project.file(name, format!("#!/bin/sh\n{text}\n"));
    std::fs::set_permissions(project.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    project
}

/// An nvcc that claims this version. `case_arms` look at its arguments first.
fn nvcc(version: &str, case_arms: &str) -> String {
    format!(
        "case \"$*\" in --version) echo V{version}; exit;; {case_arms} esac\nexec '{}' \"$@\"",
        real_nvcc()
    )
}

/// It passes a dry run, as a toolkit that is too old for the C library does.
const CANNOT_COMPILE: &str = "*trial.cu*) echo 'math.h(9): error: rsqrt clashes'; exit 2;;";
/// Ends a command soon after the choice, which saves building the shim.
const STOPS_EARLY: &str = "*trial.cu*) exit;; *-shared*) echo the-shim >&2; exit 1;;";

#[test]
fn an_nvcc_that_cannot_compile_is_passed_over_and_never_remembered() {
    let project = script(machine(), "first/bin/nvcc", &nvcc("13.0.1", CANNOT_COMPILE));
    let project = script(project, "second/bin/nvcc", &nvcc("13.0.2", STOPS_EARLY));
    project.run(&["doctor"]).expect(3, "ok  toolkit     CUDA 13.0.2");

    let named = project.path("first/bin/nvcc");
    let project = project.env("CUGRADE_NVCC", named.to_str().unwrap());
    project.run(&["doctor"]).expect(3, "rsqrt clashes").expect(3, "NVCC_CCBIN");
    let project = script(project, "first/bin/nvcc", &nvcc("13.0.1", STOPS_EARLY));
    project.run(&["doctor"]).expect(3, "ok  toolkit     CUDA 13.0.1");
}

#[test]
fn a_host_compiler_that_is_too_new_gives_way() {
    let too_new = "*first/bin/g++*trial.cu*) echo 'error: unsupported GNU version'; exit 1;;";
    let project = script(machine(), "first/bin/g++", "exec /usr/bin/g++ \"$@\"");
    let project =
        script(project, "first/bin/nvcc", &nvcc("13.0.1", &format!("{too_new} {STOPS_EARLY}")));
    project.run(&["doctor"]).expect(3, "ok  c++         the one that nvcc chooses");

    let project = script(project, "second/bin/g++-9", "exec /usr/bin/g++ \"$@\"");
    let needs_9 = format!("*g++-9*trial.cu*) exit;; {CANNOT_COMPILE} {STOPS_EARLY}");
    let project = script(project, "first/bin/nvcc", &nvcc("13.0.1", &needs_9));
    project.run(&["doctor"]).expect(3, "second/bin/g++-9");
}

#[test]
fn a_folder_that_nvcc_cannot_work_in_is_named_as_the_cause() {
    let project = script(machine(), "a:b/bin/nvcc", &nvcc("13.0.1", ""));
    let named = project.path("a:b/bin/nvcc");
    let project = project.env("CUGRADE_NVCC", named.to_str().unwrap());
    project.run(&["doctor"]).expect(3, "a folder with `:` in its path");
}

#[test]
fn what_nvcc_leaves_in_its_temporary_folder_is_removed() {
    let leaves = format!("--dryrun*) touch \"$TMPDIR/tmpxft\";; {STOPS_EARLY}");
    let project = script(machine(), "first/bin/nvcc", &nvcc("13.0.1", &leaves));
    let scratch = project.path("tmp");
    std::fs::create_dir(&scratch).unwrap();
    let project = project.env("TMPDIR", scratch.to_str().unwrap());
    project.run(&["doctor"]).expect(3, "ok  toolkit     CUDA 13.0.1");
    assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 0);
}

#[test]
fn a_missing_temporary_folder_is_not_blamed_on_nvcc() {
    let project = Project::new().file("a.cu", good()).env("TMPDIR", "/no/such/folder");
    let output = project.run(&["check", "a.cu"]);
    assert!(!output.stderr.contains("nvcc"), "{}", output.stderr);
    output.expect(3, "set TMPDIR to a folder you can write");
}

#[test]
fn the_doctor_says_whether_kernels_become_machine_code() {
    assert!(doctor_says("kernels").contains("machine code"));
    let refuses = "case \"$*\" in *kernel.cpp*) echo 'error: too old' >&2; exit 1;; esac";
    let project =
        script(machine(), "first/bin/g++", &format!("{refuses}\nexec /usr/bin/g++ \"$@\""));
    let doctor = project.env("CUGRADE_NVCC", real_nvcc()).run(&["doctor"]);
    doctor.expect(0, "no  kernels     the C++ compiler cannot compile a kernel: error: too old");
}

#[test]
fn the_assignments_version_is_preferred_and_another_is_reported() {
    let project = script(machine(), "first/bin/nvcc", &nvcc("13.1.1", STOPS_EARLY));
    let project = script(project, "second/bin/nvcc", &nvcc("13.10.1", STOPS_EARLY));
    let project = project.file("a.cu", good()).assignment(&format!("toolkit: 13.10\n{TASK}"));
    project.run(&["check", "a.cu", "-a", "task"]).expect(3, "second/bin/nvcc cannot build");
    project.run(&["handout", "task", "handout"]).expect(0, "");
    assert!(project.read("handout/assignment.yaml").contains("toolkit: '13.10'"));

    let project =
        Project::new().file("a.cu", good()).assignment(&format!("toolkit: 13.10\n{TASK}"));
    project
        .run(&["check", "a.cu", "-a", "task"])
        .expect(0, "The assignment names CUDA 13.10, whose");
    assert_eq!(project.check_task().0["wanted_toolkit"], "CUDA 13.10");

    let used = doctor_says("toolkit").split(' ').nth(1).unwrap();
    let project = project.assignment(&format!("toolkit: {used}\n{TASK}"));
    assert!(project.check_task().0["wanted_toolkit"].is_null());
    project
        .assignment(&format!("toolkit: new\n{TASK}"))
        .run(&["validate", "task"])
        .expect(2, "like `13.0`");
}

#[test]
fn the_next_pinned_toolkit_is_fetched_if_the_first_cannot_compile() {
    // With a toolkit of its own, the machine would have no need to fetch one.
    if !real_nvcc().starts_with(doctor_says("cache")) {
        return crate::support::announce_skip("machine without its own nvcc");
    }
    let mut project = machine();
    for (version, behaviour) in [("13.0.88", CANNOT_COMPILE), ("13.5.37", STOPS_EARLY)] {
        let mut wheel = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default().unix_permissions(0o755);
        wheel.start_file("nvidia/cu13/bin/nvcc", options).unwrap();
        std::io::Write::write_all(
            &mut wheel,
            format!("#!/bin/sh\n{}", nvcc(version, behaviour)).as_bytes(),
        )
        .unwrap();
        project =
            project.file(&format!("first/{version}.whl"), wheel.finish().unwrap().into_inner());
    }
    // Like pip 20.2, it knows the newer tags only when it is told them.
    let pip = r#"home=${0%/bin/*}
        case "$*" in
        *nvcc==*) version=$(echo "$*" | sed 's/.*nvcc==\([^ ]*\).*/\1/'); echo $version >>$home/log
            mkdir wheels; cp $home/$version.whl wheels;;
        *--version | *manylinux_2_25_*sanitizer* | *manylinux_2_27_*curand*) ;;
        *) exit 1;;
        esac"#;
    let project = script(project, "first/bin/python3", pip);
    project.run(&["doctor"]).expect(3, "--install-toolkit");
    for _ in 0..2 {
        project.run(&["doctor", "--install-toolkit"]).expect(3, "ok  toolkit     CUDA 13.5.37");
    }
    assert_eq!(project.read("first/log"), "13.0.88\n13.5.37\n");
    assert!(!project.path("cache/cuda-13.0.88").exists());
}
