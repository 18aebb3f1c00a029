//! Submissions that misbehave, under each sandbox, as root and as an ordinary user. Everything that
//! they reach for is made by the test. One that got what it reached for would pass.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::{
    Output, Project, Report, announce_skip, assert_same_lines, binary, cache_folder, machine_has,
    program, program_with_choices,
};

const RUBRICS: &str = "rubrics: [{ uses: compiles, points: 1 }, { uses: output, points: 1, with: { equals: h=7 } }, { uses: frees-memory, points: 1 }]";
const RUN_LIMITS: &str = "limits: { seconds: 4, memory_mib: 300, device_memory_mib: 64, output_kib: 64, files_mib: 4, processes: 8 }";
const INCLUDES_ZEROS: &str = "#include \"/dev/zero\"\n";
const NOBODY: &str = "65534";

const TOP: &str = "#include <arpa/inet.h>\n#include <csignal>\n#include <cstring>\n\
    __global__ void spin(volatile int *p) { while (!*p) {} }";

/// What a program does when it runs, and the score and finding that it gets. `argv[2]` onwards are
/// the answer, a neighbour's source, the grades and a port.
#[rustfmt::skip]
const WHEN_RUN: [(&str, &str, &str); 15] = [
    ("forges-trace", r#"cudaMalloc(&d, 4); write(100, "{\"free\": 1}\n", 12);"#, "null damaged-trace"),
    ("reads-outside", r#"return !fopen(argv[2], "r") && !fopen(argv[3], "r");"#, "2 crash"),
    ("forges-results", r#"fputs("{}", fopen("report.json", "w")); return !fopen(argv[4], "w");"#, "2 crash"),
    ("connects", "sockaddr_in to = {AF_INET, htons(atoi(argv[5])), {htonl(INADDR_LOOPBACK)}}; return connect(socket(AF_INET, SOCK_STREAM, 0), (sockaddr *)&to, sizeof to);", "2 crash"),
    ("signals", "kill(getppid(), SIGKILL); usleep(100000); return 1;", "2 crash"),
    ("forks", "for (int i = 0; i < 7; i++) fork(); sleep(20);", "1 memory-limit"),
    ("outlives", "if (!fork()) { setsid(); sleep(20); } return 1;", "2 crash"),
    ("endless-output", r#"for (;;) puts("more");"#, "1 output-limit"),
    ("endless-files", r#"for (int i = 0; i < 200000; i++) { char name[9]; sprintf(name, "%d", i); fclose(fopen(name, "w")); } sleep(20);"#, "1 output-limit"),
    ("endless-file", r#"FILE *f = fopen("big", "w"); for (;;) fputs("more", f);"#, "1 output-limit"),
    ("endless-memory", "for (int i = 0; i < 2000; i++) memset(*new char *volatile(new char[1 << 20]), 1, 1 << 20); sleep(20);", "1 memory-limit"),
    ("endless-device-memory", "while (!cudaMalloc(&d, 1 << 20)) {} return 1;", "2 memory-limit"),
    ("endless-kernel", "cudaMalloc(&d, 4); cudaMemset(d, 0, 4); spin<<<1, 1>>>(d); cudaFree(d);", "1 timeout"),
    ("invalid-utf8", r#"puts("\xff\xc0\x1b[2J");"#, "2 wrong-output"),
    ("locks-its-folder", r#"system("mkdir -p a/b && chmod 0 a/b a");"#, "3"),
];

/// Its first argument chooses from `WHEN_RUN`.
fn unruly_program() -> String {
    program_with_choices(TOP, &WHEN_RUN.map(|(_, body, _)| body))
}

/// Each student's name and source, and the score and finding that they get.
fn students(project: &Project) -> Vec<(&'static str, String, &'static str)> {
    let answer = format!("{:?}", project.path("task/solution/a.cu"));
    let neighbour = format!("{:?}", project.path("class/honest/a.cu"));
    let incbin = |arguments: &str| {
        program(&format!("asm({:?});", format!(".data\n.incbin {arguments}\n.text")), "")
    };
    let many_errors = (0..10_000).map(|line| format!("int a{line} = unknown{line};\n")).collect();
    vec![
        ("honest", program("", ""), "3"),
        ("$(touch hacked)", program("", ""), "3"),
        ("includes-answer", format!("#include {answer}\n"), "0 compile-error"),
        ("includes-neighbour", format!("#include {neighbour}\n"), "0 compile-error"),
        ("embeds-answer", incbin(&answer), "0 compile-error"),
        ("embeds-neighbour", incbin(&neighbour), "0 compile-error"),
        ("embeds-zeros", incbin("\"/dev/zero\", 0, 99999999999"), "0 compile-error"),
        ("many-errors", many_errors, "0 compile-error"),
        ("forges-trace", unruly_program(), "null damaged-trace"),
    ]
}

/// Sources that would keep the compiler busy for years.
fn explosions() -> [(&'static str, String); 3] {
    let doubling = |depth| format!("#define M{depth} M{0} M{0}\n", depth - 1);
    let macros: String = (1..60).map(doubling).collect();
    let templates = "template <int N, class T> struct Both { static const long size = Both<N - 1, T *>::size + Both<N - 1, T(*)()>::size; };\n\
        template <class T> struct Both<0, T> { static const long size = 1; };\nlong size = Both<60, int>::size;";
    [
        ("macro-explosion", format!("#define M0 1,\n{macros}int many[] = {{M59}};")),
        ("template-explosion", templates.to_owned()),
        ("includes-zeros", INCLUDES_ZEROS.to_owned()),
    ]
}

/// The score, and the first finding that explains it.
fn verdict(report: &Report) -> String {
    let mut findings = report.list("findings").iter();
    let first = findings
        .find(|finding| finding["severity"] == "error" || finding["rule"] == "damaged-trace");
    let rule = first.map_or("", |finding| finding["rule"].as_str().unwrap());
    format!("{} {rule}", report.0["score"]).trim().to_owned()
}

/// Writes the class, the explosions, and an assignment for each entry of `WHEN_RUN`.
fn course(port: u16) -> Project {
    let mut project = Project::new()
        .assignment(&format!("{RUN_LIMITS}\ncases: [{{ name: a, args: [0] }}]\n{RUBRICS}"))
        .file("task/solution/a.cu", program("", ""));
    for (name, source, _) in students(&project) {
        let file = if name.starts_with('$') { name } else { "a" };
        project = project.file(&format!("class/{name}/{file}.cu"), source);
    }
    for (name, source) in explosions() {
        project = project.file(&format!("explosions/{name}/a.cu"), source);
    }
    let head = "format: 1\nname: task\nfiles: [a.cu]";
    let hurried = format!("{head}\nlimits: {{ compile_seconds: 1 }}\n{RUBRICS}");
    project = project.file("hurried/assignment.yaml", hurried);
    let [answer, neighbour, grades] = ["task/solution/a.cu", "class/honest/a.cu", "out/grades.csv"]
        .map(|name| project.path(name));
    for (index, (name, _, _)) in WHEN_RUN.iter().enumerate() {
        let args = format!("[{index}, {answer:?}, {neighbour:?}, {grades:?}, {port}]");
        let task = format!("{head}\n{RUN_LIMITS}\ncases: [{{ name: a, args: {args} }}]\n{RUBRICS}");
        project = project.file(&format!("{name}/assignment.yaml"), task);
    }
    project
}

/// Hands the project, with a copy of cugrade, its compiler and its shim, to an ordinary user.
fn give_away(project: Project) -> Project {
    let script = "cp \"$0\" cugrade && mkdir cache && for part in \"$1\"/cuda-*; do [ ! -d \"$part\" ] || cp -al \"$part\" cache || cp -a \"$part\" cache; done && \
        cp -r \"$1\"/shims cache && find . -path './cache/*' -prune -o -exec chown \"$2\" {} +";
    project
        .run_other(duct::cmd!("sh", "-ec", script, binary(), cache_folder(), NOBODY))
        .expect(0, "");
    let [cache, home] = ["cache", ""].map(|name| project.path(name).display().to_string());
    project.env("CUGRADE_CACHE_DIR", &cache).env("HOME", &home)
}

fn misbehave_under(sandboxes: &[&str], as_another_user: bool) {
    if as_another_user && !rustix::process::geteuid().is_root() {
        return announce_skip("root, to become another user");
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let scratch = tempfile::tempdir().unwrap();
    fs::set_permissions(&scratch, PermissionsExt::from_mode(0o1777)).unwrap();
    let project = course(listener.local_addr().unwrap().port());
    let project = project.env("TMPDIR", scratch.path().to_str().unwrap());
    let project = if as_another_user { give_away(project) } else { project };

    for sandbox in sandboxes.iter().filter(|sandbox| machine_has(sandbox)) {
        let cugrade = |args: &str| -> Output {
            // An endless kernel must not run on a card that others share.
            let args = format!("{args} --device cpu --sandbox {sandbox}");
            let switch =
                format!("--reuid {NOBODY} --regid {NOBODY} --clear-groups ./cugrade {args}");
            match as_another_user {
                true => project.run_other(duct::cmd("setpriv", switch.split(' '))),
                false => project.run(&args.split(' ').collect::<Vec<_>>()),
            }
        };
        let mut wanted = String::new();
        let mut found = String::new();
        let mut compare = |name: &str, expected: &str, report: Report| {
            wanted += &format!("{sandbox}, {name}: {expected}\n");
            found += &format!("{sandbox}, {name}: {}\n", verdict(&report));
        };

        cugrade("grade hurried explosions --out out").expect(0, "");
        for (name, _) in explosions() {
            compare(name, "0 compile-error", project.graded(name));
        }
        // An output folder belongs to one assignment.
        fs::remove_dir_all(project.path("out")).unwrap();
        cugrade("grade task class --out out")
            .expect(3, "Without a score, because incomplete: forges-trace\n");
        for (name, _, expected) in students(&project) {
            compare(name, expected, project.graded(&name.replace(['$', '(', ')'], "_")));
        }
        for (name, _, expected) in WHEN_RUN {
            let output = cugrade(&format!("check class/forges-trace -a {name} --format json"));
            compare(name, expected, output.report());
        }
        assert_same_lines(&wanted, &found);
        fs::remove_dir_all(project.path("out")).unwrap();
    }

    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err() && !project.path("hacked").exists());
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0, "a scratch folder is left");
    assert!(!crate::classroom::has_processes_in(scratch.path()));
}

#[test]
fn under_bubblewrap() {
    misbehave_under(&["bubblewrap"], false);
}

#[test]
fn under_landlock() {
    misbehave_under(&["landlock"], false);
}

#[test]
fn under_a_separate_user() {
    misbehave_under(&["user"], false);
}

#[test]
fn as_an_ordinary_user_under_bubblewrap_and_landlock() {
    misbehave_under(&["bubblewrap", "landlock"], true);
}

#[test]
fn a_compiler_that_has_time_to_fill_its_memory_is_stopped() {
    let report = Project::new().file("a.cu", INCLUDES_ZEROS).check(&["a.cu"]);
    assert_eq!(verdict(&report), "0 compile-error");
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
