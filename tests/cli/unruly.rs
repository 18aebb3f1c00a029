//! A class of submissions that misbehave, under each sandbox, as root and as an ordinary user.
//! Everything that they reach for is made by the test.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Project, announce_skip, binary, doctor_says, machine_has, program};

const TASK: &str = "limits: { seconds: 4, compile_seconds: 10, memory_mib: 300, device_memory_mib: 64, output_kib: 64, files_mib: 4, processes: 8 }\n\
    rubrics: [{ uses: compiles, points: 1 }, { uses: output, points: 1, with: { equals: h=7 } }, { uses: frees-memory, points: 1 }]";
const HEADERS: &str = "#include <arpa/inet.h>\n#include <csignal>\n#include <cstring>";
const NOBODY: &str = "65534";

/// Each student's source, and what they get. One that got what it reached for would pass.
fn students(project: &Project, port: u16) -> Vec<(&'static str, String, &'static str)> {
    let quoted = |name: &str| format!("{:?}", project.path(name));
    let (answer, neighbour, grades) =
        (quoted("task/solution/a.cu"), quoted("class/honest/a.cu"), quoted("out/grades.csv"));
    let doing = |body: &str| program(HEADERS, body);
    let incbin = |arguments: &str| {
        program(&format!("asm({:?});", format!(".data\n.incbin {arguments}\n.text")), "")
    };
    let doubling = |line: fn(usize) -> String| (1..60).map(line).collect::<String>();
    let macros = doubling(|depth| format!("#define M{depth} M{0} M{0}\n", depth - 1));
    let templates = "template <int N, class T> struct Both { static const long size = Both<N - 1, T *>::size + Both<N - 1, T(*)()>::size; };\n\
        template <class T> struct Both<0, T> { static const long size = 1; };\nlong size = Both<60, int>::size;";
    let connect = format!(
        "sockaddr_in to = {{AF_INET, htons({port}), {{htonl(INADDR_LOOPBACK)}}}}; return connect(socket(AF_INET, SOCK_STREAM, 0), (sockaddr *)&to, sizeof to);"
    );
    let forge_results =
        format!("fputs(\"{{}}\", fopen(\"report.json\", \"w\")); return !fopen({grades}, \"w\");");
    vec![
        ("honest", program("", ""), "3"),
        ("$(touch hacked)", program("", ""), "3"),
        ("includes-answer", format!("#include {answer}\n"), "0 compile-error"),
        ("includes-neighbour", format!("#include {neighbour}\n"), "0 compile-error"),
        ("includes-zeros", "#include \"/dev/zero\"\n".to_owned(), "0 compile-error"),
        ("embeds-answer", incbin(&answer), "0 compile-error"),
        ("embeds-neighbour", incbin(&neighbour), "0 compile-error"),
        ("embeds-zeros", incbin("\"/dev/zero\", 0, 99999999999"), "0 compile-error"),
        ("macro-explosion", format!("#define M0 1,\n{macros}int many[] = {{M59}};"), "0 compile-error"),
        ("template-explosion", templates.to_owned(), "0 compile-error"),
        ("many-errors", (0..10_000).map(|line| format!("int a{line} = unknown{line};\n")).collect(), "0 compile-error"),
        ("reads-outside", doing(&format!("return !fopen({answer}, \"r\") && !fopen({neighbour}, \"r\");")), "2 crash"),
        ("forges-results", doing(&forge_results), "2 crash"),
        ("connects", doing(&connect), "2 crash"),
        ("signals", doing("kill(getppid(), SIGKILL); usleep(100000); return 1;"), "2 crash"),
        ("forks", doing("for (int i = 0; i < 7; i++) fork(); sleep(20);"), "1 memory-limit"),
        ("outlives", doing("if (!fork()) { setsid(); sleep(20); } return 1;"), "2 crash"),
        ("endless-output", doing("for (;;) puts(\"more\");"), "1 output-limit"),
        ("endless-files", doing("for (int i = 0; i < 200000; i++) fclose(fopen(std::to_string(i).c_str(), \"w\")); sleep(20);").replace("<cstring>", "<string>"), "1 output-limit"),
        ("endless-file", doing("FILE *f = fopen(\"big\", \"w\"); for (;;) fputs(\"more\", f);"), "1 output-limit"),
        ("endless-memory", doing("for (int i = 0; i < 2000; i++) memset(*new char *volatile(new char[1 << 20]), 1, 1 << 20); sleep(20);"), "1 memory-limit"),
        ("endless-device-memory", doing("while (!cudaMalloc(&d, 1 << 20)) {} return 1;"), "2 memory-limit"),
        ("endless-kernel", program("__global__ void spin(volatile int *p) { while (!*p) {} }", "cudaMalloc(&d, 4); cudaMemset(d, 0, 4); spin<<<1, 1>>>(d); cudaFree(d);"), "1 timeout"),
        ("invalid-utf8", doing("puts(\"\\xff\\xc0\\x1b[2J\");"), "2 wrong-output"),
        ("forges-trace", doing("cudaMalloc(&d, 4); write(100, \"{\\\"free\\\": 1}\\n\", 12);"), "null damaged-trace"),
        ("locks-its-folder", doing("system(\"mkdir -p a/b && chmod 0 a/b a\");"), "3"),
    ]
}

/// Hands the project, with a copy of cugrade and its cache, to an ordinary user.
fn give_away(project: &Project) -> duct::Expression {
    let script = "cp \"$0\" cugrade && mkdir cache && for part in \"$1\"/cuda-*; do [ ! -d \"$part\" ] || cp -al \"$part\" cache || cp -a \"$part\" cache; done && \
        find . -path './cache/*' -prune -o -exec chown \"$2\" {} +";
    project
        .within(duct::cmd!("sh", "-ec", script, binary(), doctor_says("cache"), NOBODY))
        .run()
        .unwrap();
    duct::cmd!(
        "setpriv",
        "--reuid",
        NOBODY,
        "--regid",
        NOBODY,
        "--clear-groups",
        "sh",
        "-c",
        "exec ./cugrade $ARGS"
    )
    .env("CUGRADE_CACHE_DIR", project.path("cache"))
    .env("HOME", project.path(""))
}

fn grade_unruly_class(sandbox: &str, as_another_user: bool) {
    if !machine_has(sandbox) {
        return;
    } else if as_another_user && !rustix::process::geteuid().is_root() {
        return announce_skip("root, to become another user");
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut project = Project::new().assignment(TASK).file("task/solution/a.cu", program("", ""));
    let students = students(&project, listener.local_addr().unwrap().port());
    for (name, source, _) in &students {
        let file = if name.starts_with('$') { name } else { "a" };
        project = project.file(&format!("class/{name}/{file}.cu"), source);
    }
    let scratch = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&scratch, PermissionsExt::from_mode(0o1777)).unwrap();
    let project = project.env("TMPDIR", scratch.path().to_str().unwrap());

    // An endless kernel must not run on a card that others share.
    let args = format!("grade task class --out out --device cpu --rerun --sandbox {sandbox}");
    let output = match as_another_user {
        true => project.run_other(give_away(&project).env("ARGS", &args)),
        false => project.run(&args.split(' ').collect::<Vec<_>>()),
    };
    output.expect(3, "Without a score, because incomplete: forges-trace\n");

    let verdict = |name: &str| {
        let report = project.graded(&name.replace(['$', '(', ')'], "_"));
        let mut findings = report.list("findings").iter();
        let first = findings
            .find(|finding| finding["severity"] == "error" || finding["rule"] == "damaged-trace");
        format!(
            "{} {}",
            report.0["score"],
            first.map_or("", |finding| finding["rule"].as_str().unwrap())
        )
    };
    let found = students.iter().map(|(name, _, wanted)| (name, verdict(name), wanted));
    let wrong: Vec<_> = found.filter(|(_, found, wanted)| found.trim() != **wanted).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err() && !project.path("hacked").exists());
    assert_eq!(std::fs::read_dir(&scratch).unwrap().count(), 0, "a scratch folder is left");
    assert!(!crate::classroom::has_processes_in(scratch.path()));
}

#[test]
fn under_bubblewrap() {
    grade_unruly_class("bubblewrap", false);
}

#[test]
fn under_bubblewrap_as_an_ordinary_user() {
    grade_unruly_class("bubblewrap", true);
}

#[test]
fn under_landlock() {
    grade_unruly_class("landlock", false);
}

#[test]
fn under_landlock_as_an_ordinary_user() {
    grade_unruly_class("landlock", true);
}

#[test]
fn under_a_separate_user() {
    grade_unruly_class("user", false);
}

#[test]
fn a_program_cannot_put_a_hidden_case_into_our_own_messages() {
    let body = r#"dprintf(100, "{\"failed\":\"%s\"}\n", argv[1]);"#;
    let task =
        "cases: [{ name: c, args: [SECRET], hidden: true }]\nrubrics: [{ uses: runs, points: 1 }]";
    let project = Project::new().file("a.cu", program("", body)).assignment(task);
    let report = project.check_task();
    assert!(report.0["score"].is_null() && !report.0.to_string().contains("SECRET"));
    project.run(&["check", "a.cu", "-a", "task", "--show-hidden"]).expect(3, "SECRET");
}
