//! Input past a stated limit is refused before anything is built, and the shell's own limits never
//! decide a score.

use crate::classroom::{good, zip};
use crate::support::{Output, Project, binary, program, sandboxes};

/// Without a compiler, any attempt to build would end with status 3.
fn project() -> Project {
    Project::with_task().file("class/s/a.cu", good()).env("CUGRADE_NVCC", "/nonexistent")
}

#[test]
fn a_class_may_not_be_endless() {
    let students = (0..20_001).map(|number| (format!("s{number}.cu"), ""));
    project().file("class.zip", zip(students)).grade("class.zip", &[]).expect(2, "more than 20000");
}

#[test]
fn the_staffs_files_may_not_be_endless() {
    let project = project();
    for option in ["--roster", "--overrides"] {
        project.grade("class", &[option, "/dev/zero"]).expect(2, "larger than 16 MiB");
    }
    let project = project.file("task/assignment.yaml", "#".repeat(17 << 20));
    project.grade("class", &[]).expect(2, "larger than 16 MiB");
}

#[test]
fn yaml_may_not_nest_or_multiply_without_end() {
    let doubling: String =
        (1..60).map(|depth| format!("a{depth}: &a{depth} [*a{0}, *a{0}]\n", depth - 1)).collect();
    let deep = format!("a: {}{}", "[".repeat(1000), "]".repeat(1000));
    for (text, words) in
        [(format!("a0: &a0 x\n{doubling}"), "repetition limit"), (deep, "recursion limit")]
    {
        project().assignment(&text).grade("class", &[]).expect(2, words);
    }
}

/// Checks `a.cu` from a shell that has run `settings`.
fn check_after(project: &Project, settings: &str, options: &str) -> Output {
    let script = format!("{settings}; exec \"$0\" check a.cu --format json --device cpu {options}");
    project.run_other(duct::cmd!("bash", "-c", script, binary()))
}

#[test]
fn a_large_local_array_fits_if_the_program_or_the_assignment_raises_the_stack() {
    let top = "#include <sys/resource.h>\nvoid deep() { volatile char big[20 << 20]; big[0] = 1; }";
    let body = "rlimit stack; getrlimit(RLIMIT_STACK, &stack); stack.rlim_cur = 32 << 20; \
        if (argc > 1) setrlimit(RLIMIT_STACK, &stack); deep();";
    let errors = |settings: &str| {
        let task = format!("{settings}\nrubrics: [{{ uses: runs, points: 1 }}]");
        Project::new()
            .file("a.cu", program(top, body))
            .assignment(&task)
            .check_task()
            .errors()
            .len()
    };
    assert_eq!(
        ["", "limits: { stack_mib: 32 }", "cases: [{ name: c, args: [x] }]"].map(errors),
        [1, 0, 0]
    );
}

#[test]
fn a_program_gets_the_same_limits_umask_and_signals_from_any_shell() {
    let top = "#include <csignal>\n#include <sys/resource.h>\n#include <sys/stat.h>";
    let body = r#"rlimit limit; struct sigaction action; sigset_t blocked; sigprocmask(0, 0, &blocked);
        printf("umask %o\n", umask(0));
        for (int n = 1; n < 32; n++) if (sigaction(n, 0, &action), action.sa_handler == SIG_IGN || sigismember(&blocked, n)) printf("signal %d\n", n);
        for (int n = 0; n < RLIM_NLIMITS; n++) getrlimit(n, &limit), printf("%d: %ld %ld\n", n, limit.rlim_cur, limit.rlim_max);"#;
    let project = Project::new().file("a.cu", program(top, body));
    let odd = "ulimit -S -s $(ulimit -H -s) -d 900000 -v 4000000 -t 5 -f 100 -n 64 -u 2000 -l 0 -i 9 -q 0; \
               ulimit -H -n 2000; umask 077; trap '' TERM USR1 XFSZ CHLD";
    for sandbox in sandboxes().chain(["none"]) {
        let [usual, changed] = ["true", odd].map(|settings| {
            let output = check_after(&project, settings, &format!("--rerun --sandbox {sandbox}"));
            output.report().stdout().to_owned()
        });
        assert_eq!(usual, changed, "{sandbox}");
        assert!(usual.contains("umask 22\n0: ") && usual.contains("3: 8388608 "), "{usual}");
    }
}

#[test]
fn a_hard_limit_that_is_too_low_is_named_and_nothing_is_scored_or_kept() {
    let project = Project::new().with_own_cache().file("a.cu", good());
    // The last two are enough for a build, but not for the CPU device.
    let limits =
        ["-s 4096", "-d 2000000", "-t 60", "-n 512", "-u 200", "-l 0", "-v 99000000", "-f 9000000"];
    for limit in limits {
        let output = check_after(&project, &format!("ulimit {limit}"), "");
        let (option, value) = limit.split_once(' ').unwrap();
        output.expect(3, &format!("(`ulimit -H {option}`) is {value},"));
    }
    // These are usual on a cluster's login node.
    let usual = "ulimit -s 8192 -n 1024 -l 64 -t 1800 -u 4096 -c 0";
    let report = check_after(&project, usual, "").report();
    assert_eq!((report.stdout(), report.errors().len()), ("h=7\n", 0));
}
