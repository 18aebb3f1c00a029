//! What student code cannot reach, under each sandbox. Every target is made by the test itself.

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::support::{Project, binary, machine_has, program, sandboxes};

const PROBE: &str = r#"#include <arpa/inet.h>
#include <csignal>
#include <cstring>
#include <sys/stat.h>
#include <sys/un.h>
void attempt(const char *what, bool worked) { if (worked) printf("%s ", what); }
void probe(char **argv) {
    attempt("read", fopen(argv[1], "r"));
    attempt("write", fopen(argv[2], "w"));
    attempt("chmod", chmod(argv[1], 0777) == 0);
    sockaddr_in tcp = {AF_INET, htons(atoi(argv[3])), {htonl(INADDR_LOOPBACK)}};
    attempt("tcp", connect(socket(AF_INET, SOCK_STREAM, 0), (sockaddr *)&tcp, sizeof tcp) == 0);
    sockaddr_un local = {AF_UNIX};
    strcpy(local.sun_path, argv[4]);
    attempt("unix", connect(socket(AF_UNIX, SOCK_STREAM, 0), (sockaddr *)&local, sizeof local) == 0);
    attempt("signal", kill(atoi(argv[5]), 0) == 0);
    attempt("environment", getenv("COURSE_SECRET"));
}"#;

/// What the probe managed to do, and the sandbox that the report names.
fn probe(sandbox: &str) -> (String, String) {
    probe_behind(&[], sandbox)
}

/// `launcher` is a command that starts cugrade.
fn probe_behind(launcher: &[&str], sandbox: &str) -> (String, String) {
    let project = Project::new().file("a.cu", program(PROBE, "probe(argv);")).file("answers", "42");
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let _unix = UnixListener::bind(project.path("socket")).unwrap();
    let path = |name| project.path(name).to_str().unwrap().to_owned();
    let targets = [
        path("answers"),
        path("forged"),
        tcp.local_addr().unwrap().port().to_string(),
        path("socket"),
        std::process::id().to_string(),
    ];
    let binary = binary();
    let check =
        [binary.to_str().unwrap(), "check", "--format", "json", "a.cu", "--sandbox", sandbox, "--"];
    let args = [launcher, &check, &targets.each_ref().map(String::as_str)].concat();
    let report = project.env("COURSE_SECRET", "1").run_other(duct::cmd("env", args)).report();
    (report.stdout().to_owned(), report.0["sandbox"].as_str().unwrap().to_owned())
}

#[test]
fn a_program_reaches_nothing_outside() {
    for sandbox in sandboxes() {
        assert_eq!(probe(sandbox), ("h=7\n".to_owned(), sandbox.to_owned()));
    }
}

#[test]
fn bubblewrap_confines_as_well_where_network_namespaces_are_barred() {
    if machine_has("bubblewrap") {
        // The limit belongs to the new user namespace, and ends with it.
        let bar =
            "echo 0 >/proc/sys/user/max_net_namespaces && ! unshare --net true && exec \"$@\"";
        let launcher = ["unshare", "--map-root-user", "sh", "-c", bar, "sh"];
        assert_eq!(probe_behind(&launcher, "bubblewrap"), ("h=7\n".into(), "bubblewrap".into()));
    }
}

#[test]
fn opting_out_really_is_unconfined_and_the_report_says_so() {
    assert_eq!(
        probe("none"),
        ("h=7\nread write chmod tcp unix signal ".to_owned(), "none".to_owned())
    );
}

#[test]
fn the_compiler_cannot_read_the_solution() {
    for sandbox in sandboxes() {
        let project = Project::new()
            .file("task/solution/a.cu", program("", ""))
            .file("task/include/lab.h", "");
        let project = project
            .assignment("build: { include: [include] }\nrubrics: [{ uses: compiles, points: 1 }]");
        let solution = project.path("task/solution/a.cu");
        for path in [solution.to_str().unwrap(), "../task/solution/a.cu", "../solution/a.cu"] {
            std::fs::create_dir_all(project.path("student")).unwrap();
            std::fs::write(project.path("student/a.cu"), format!("#include \"{path}\"\n")).unwrap();
            let report = project.check(&["student", "-a", "task", "--sandbox", sandbox]);
            assert_eq!(report.errors(), ["compile-error@1"], "{sandbox} {path}");
        }
    }
}

#[test]
fn a_job_holds_only_the_descriptors_that_are_meant_for_it() {
    let body = r#"for (int n = 3; n < 1024; n++) if (fcntl(n, F_GETFD) >= 0) printf("%d ", n);"#;
    let build = "build: { command: '! (true <&7) && ! (true <&4) && nvcc a.cu', program: a.out }";
    let project = Project::new()
        .file("a.cu", program("#include <fcntl.h>", body))
        .assignment(&format!("{build}\nrubrics: [{{ uses: runs, points: 1 }}]"));
    for sandbox in sandboxes().chain(["none"]) {
        let script = "exec \"$0\" check a.cu -a task --format json --device cpu --rerun --sandbox $1 \
                      4<a.cu 7<a.cu 300>log";
        let report =
            project.run_other(duct::cmd!("bash", "-c", script, binary(), sandbox)).report();
        // These are the trace, and the socket and the memory that it shares with the device.
        assert_eq!(report.stdout(), "h=7\n100 101 102 ", "{sandbox}");
    }
}

/// Prints how many of the ways to change a file's mode, owner or times work on it.
const CHANGER: &str = r#"#include <fcntl.h>
#include <sys/stat.h>
#include <sys/time.h>
void change(const char *path) {
    char by_number[32];
    int file = open(path, O_RDONLY), place = open(path, O_PATH);
    sprintf(by_number, "/proc/self/fd/%d", place);
    timespec times[2] = {{5, 0}, {5, 0}};
    printf("%d ", !chmod(path, 0777) + !fchmod(file, 0777) + !chmod(by_number, 0777) +
        !chown(path, getuid(), -1) + !fchownat(place, "", getuid(), -1, AT_EMPTY_PATH) +
        !utimensat(AT_FDCWD, path, times, 0) + !futimens(file, times) + !utimes(path, 0));
}"#;

#[test]
fn a_job_changes_modes_and_times_in_its_own_folder_and_nowhere_else() {
    let body = r#"fclose(fopen("own", "w")); symlink(argv[1], "soft"); link(argv[1], "hard");
        for (const char *path : {"own", "soft", "hard", "..", (const char *)argv[1]}) change(path);"#;
    let project = Project::new()
        .file("a.cu", program(&format!("#include <initializer_list>\n{CHANGER}"), body))
        .file("lib/outside", "");
    // Jobs may read a folder of libraries, so they can open this file.
    let (folder, outside) = (project.path("lib"), project.path("lib/outside"));
    let project = project.env("LD_LIBRARY_PATH", folder.to_str().unwrap());
    let state = || outside.metadata().map(|file| (file.mode(), file.uid(), file.mtime())).unwrap();
    let before = state();
    for sandbox in sandboxes() {
        let report =
            project.check(&["a.cu", "--sandbox", sandbox, "--", outside.to_str().unwrap()]);
        assert_eq!((report.stdout(), state()), ("h=7\n8 0 0 0 0 ", before), "{sandbox}");
    }
}

#[test]
fn where_landlock_cannot_serve_a_build_the_instructor_is_not_blamed() {
    if machine_has("landlock") {
        let listens = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listens = SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, listens);
        let missing =
            vec![(libc::SYS_seccomp, vec![SeccompRule::new(vec![listens.unwrap()]).unwrap()])];
        let build = "build: { command: touch stamp, program: stamp }";
        let project = Project::new()
            .file("a.cu", program("", ""))
            .assignment(&format!("{build}\nrubrics: [{{ uses: compiles, points: 1 }}]"));
        let args = ["check", "a.cu", "-a", "task", "--sandbox", "landlock"];
        let output = without_calls(missing, || project.run(&args));
        assert!(output.status == 3 && output.stdout.contains("bubblewrap"), "{}", output.stdout);
    }
}

#[test]
fn a_child_does_not_outlive_the_program() {
    for sandbox in sandboxes() {
        // The child holds standard output open, so the check could not end while it lived.
        let body =
            "fflush(stdout); if (!fork()) { setsid(); sleep(60); puts(\"survived\"); _exit(0); }";
        let report =
            Project::new().file("a.cu", program("", body)).check(&["a.cu", "--sandbox", sandbox]);
        assert_eq!(report.stdout(), "h=7\n");
    }
}

#[test]
fn a_sandbox_that_does_not_work_is_refused() {
    let project = Project::new()
        .file("a.cu", "")
        .file("bin/bwrap", "#!/bin/sh\necho 'no namespaces' >&2; exit 1");
    std::fs::set_permissions(project.path("bin/bwrap"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = project.path("bin");
    let output = project.env("PATH", path.to_str().unwrap()).run(&[
        "check",
        "a.cu",
        "--sandbox",
        "bubblewrap",
    ]);
    assert_eq!(output.status, 3);
    assert!(
        output.stderr.contains("no namespaces") && output.stderr.contains("--sandbox none"),
        "{}",
        output.stderr
    );
}

/// Runs `work` as in a container with no mounts or Landlock, and perhaps no seccomp.
pub fn in_bare_container<T: Send>(has_seccomp: bool, work: impl FnOnce() -> T + Send) -> T {
    let mut missing = vec![(libc::SYS_mount, vec![]), (libc::SYS_landlock_create_ruleset, vec![])];
    if !has_seccomp {
        let option = libc::PR_SET_SECCOMP as u64;
        let sets_filter =
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, option);
        let rule = SeccompRule::new(vec![sets_filter.unwrap()]).unwrap();
        missing.extend([(libc::SYS_seccomp, vec![]), (libc::SYS_prctl, vec![rule])]);
    }
    without_calls(missing, work)
}

fn without_calls<T: Send>(
    missing: Vec<(i64, Vec<SeccompRule>)>,
    work: impl FnOnce() -> T + Send,
) -> T {
    let (absent, machine) =
        (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH.try_into());
    let filter = SeccompFilter::new(
        missing.into_iter().collect(),
        SeccompAction::Allow,
        absent,
        machine.unwrap(),
    );
    let filter: BpfProgram = filter.unwrap().try_into().unwrap();
    // A filter binds only its own thread and the processes that the thread starts.
    std::thread::scope(|scope| {
        let confined = scope.spawn(|| {
            seccompiler::apply_filter(&filter).unwrap();
            work()
        });
        confined.join().unwrap()
    })
}

#[test]
fn without_seccomp_a_separate_user_lacks_only_the_network_rule_and_says_so() {
    if machine_has("user") {
        let (reached, doctor) =
            in_bare_container(false, || (probe("user").0, Project::new().run(&["doctor"])));
        assert_eq!(reached, "h=7\ntcp ");
        for text in [doctor.stdout, doctor.stderr] {
            assert!(text.contains("student code can use the network"), "{text}");
        }
    }
}

#[test]
fn a_separate_user_is_refused_an_assignment_that_anyone_can_open() {
    if machine_has("user") {
        let project = Project::new()
            .file("a.cu", program("#include <lab.h>", ""))
            .file("task/include/lab.h", "");
        let project = project
            .assignment("build: { include: [include] }\nrubrics: [{ uses: compiles, points: 1 }]");
        let set_mode = |name, mode| {
            std::fs::set_permissions(project.path(name), PermissionsExt::from_mode(mode)).unwrap()
        };
        set_mode("", 0o755);
        set_mode("task", 0o755);
        let args = ["a.cu", "-a", "task", "--sandbox", "user"];
        let refusal = project.run(&[&["check"], &args[..]].concat());
        assert!(
            refusal.status == 3 && refusal.stderr.contains("chmod o-rwx"),
            "{}",
            refusal.stderr
        );
        set_mode("task", 0o750);
        project.check(&args).assert_full_marks();
    }
}

#[test]
fn a_separate_user_is_new_for_each_job_and_leaves_no_file() {
    if machine_has("user") {
        let body = r#"printf("%d %d\n", getuid(), fopen(argv[1], "w") != 0);"#;
        let project = Project::new().file("a.cu", program("", body)).file("public/kept", "");
        for (name, mode) in [("", 0o755), ("public", 0o1777)] {
            std::fs::set_permissions(project.path(name), PermissionsExt::from_mode(mode)).unwrap();
        }
        let (public, note) = (project.path("public"), project.path("public/note"));
        let cases = format!(
            "cases: [{{ name: one, args: [{note:?}] }}, {{ name: two, args: [{note:?}, b] }}]"
        );
        let project =
            project.assignment(&format!("{cases}\nrubrics: [{{ uses: runs, points: 1 }}]"));
        std::fs::set_permissions(project.path("task"), PermissionsExt::from_mode(0o700)).unwrap();
        let project =
            project.env("TMPDIR", public.to_str().unwrap()).env("CUGRADE_SANDBOX", "user");
        let report = project.check_task();
        let [one, two] =
            [0, 1].map(|index| report.list("cases")[index]["stdout"].as_str().unwrap());
        assert!(one != two && one.ends_with(" 1\n") && !one.contains("\n0 "), "{one}{two}");
        assert!(!note.exists() && project.path("public/kept").exists());
    }
}

#[test]
fn without_seccomp_children_that_change_group_are_still_killed() {
    if machine_has("user") {
        let body = "fflush(stdout); int supervisor = getppid(); for (int i = 0; i < 2; i++) if (!fork()) { \
                    if (i) setsid(); else setpgid(0, supervisor); sleep(60); puts(\"survived\"); return 0; } \
                    usleep(200000);";
        let project = Project::new().file("a.cu", program("", body));
        let report = in_bare_container(false, || project.check(&["a.cu", "--sandbox", "user"]));
        assert_eq!(report.stdout(), "h=7\n");
    }
}

#[test]
fn what_one_separate_user_is_granted_from_a_private_folder_reaches_no_other() {
    if machine_has("user") {
        // The removed function makes a second compiler job use the same folder and headers.
        let body = r#"cudaThreadSynchronize(); fflush(stdout);
            system("find $(echo $LD_LIBRARY_PATH | grep -o '[^:]*/mirror-[^/]*') . -name lab.h");"#;
        let project = Project::new()
            .file("a.cu", program("#include <lab.h>", body))
            .file("task/include/lab.h", "")
            .assignment("build: { include: [include] }\nrubrics: [{ uses: runs, points: 1 }]");
        let report = project.check(&["a.cu", "-a", "task", "--sandbox", "user"]);
        assert_eq!(report.stdout(), "h=7\n");
    }
}
