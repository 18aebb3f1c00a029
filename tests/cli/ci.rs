//! Grading on other services: finding the assignment, and the formats.

use serde_json::{Value, json};

use crate::support::{BODY_LINE, Output, Project, program};

const FORMATS: [&str; 9] =
    ["text", "json", "markdown", "html", "github", "junit", "sarif", "gradescope", "classroom50"];
const COMPILES: &str = "rubrics: [{ uses: compiles, points: 1 }]";
const LEAK: &str = "cudaMalloc(&d, 4);";

pub fn in_classroom(project: Project) -> Project {
    let variables = [
        ("CLASSROOM", "gpu"),
        ("ASSIGNMENT", "task"),
        ("ASSIGNMENT_TYPE", "individual"),
        ("OWNER", "mira"),
        ("SUBMISSION_TAG", "submit/1"),
        ("COMMIT_URL", "commit"),
        ("RELEASE_URL", "release"),
        ("REVIEW_URL", ""),
    ];
    variables.iter().fold(project, |project, (name, value)| project.env(name, value))
}

/// Checks once, and leaves the report in `out/FORMAT` and the step summary in `summary`.
fn in_every_format(project: Project, args: &[&str]) -> (Project, Output) {
    let project = in_classroom(project).env("GITHUB_STEP_SUMMARY", "summary");
    let outputs = FORMATS.map(|format| format!("--output={format}=out/{format}"));
    let output = project.run(&[&["check"], args, &outputs.each_ref().map(String::as_str)].concat());
    assert!(project.path("out/json").exists(), "{}", output.stderr);
    (project, output)
}

pub fn read_json(project: &Project, name: &str) -> Value {
    serde_json::from_str(&project.read(name)).unwrap()
}

pub fn column(results: &Value, key: &str) -> Value {
    results["tests"].as_array().unwrap().iter().map(|test| test[key].clone()).collect()
}

/// The lines of a log that GitHub's runner would obey.
pub fn commands(log: &str) -> Vec<&str> {
    let mut lines = log.split(['\n', '\r']);
    let mut obeyed = Vec::new();
    while let Some(line) = lines.next() {
        if let Some(token) = line.strip_prefix("::stop-commands::") {
            lines.find(|line| *line == format!("::{token}::")).expect("commands resume");
        } else if line.trim_start().starts_with("::") || line.contains("##[") {
            obeyed.push(line);
        }
    }
    obeyed
}

#[test]
fn check_finds_the_assignment_and_passes_over_its_own_files() {
    let project = Project::new()
        .assignment(COMPILES)
        .file(".git/HEAD", "")
        .file("task/starter/a.cu", "starter")
        .file("task/solution/a.cu", program("", ""));
    let output = project.run(&["check", "--format", "json"]);
    assert_eq!(output.report().errors(), ["compile-error"]);
    assert!(output.stderr.contains("checking against task/assignment.yaml"), "{}", output.stderr);
    assert!(output.stderr.contains("cugrade check task/starter"), "{}", output.stderr);

    let project = project.file("src/a.cu", program("", "")).file("other/b.cu", program("", ""));
    for args in [&[][..], &["src"], &["src/a.cu"], &["task/solution"]] {
        let report = project.check(args);
        assert_eq!(report.0["assignment"], "task", "{args:?}");
        report.assert_full_marks();
    }
    let bare: [&[&str]; 5] = [
        &["other"],
        &["other/b.cu"],
        &["src", "--no-assignment"],
        &["src", "--arch", "sm_75"],
        &["src", "--", "1"],
    ];
    for args in bare {
        assert_eq!(project.check(args).0["assignment"], Value::Null, "{args:?}");
    }
    let project = project.file("task/b.cu", program("", ""));
    project.run(&["check", "task/b.cu"]).expect(0, "not using task/assignment.yaml");
    let project = project.file("src/.git/HEAD", "");
    assert_eq!(project.check(&["src"]).0["assignment"], Value::Null);
}

#[test]
fn a_files_extension_names_its_format() {
    let project = Project::new().file("a.cu", program("", ""));
    project.run(&["check", "a.cu", "-o", "r.html", "-o", "r.json"]).expect(0, "No faults found");
    assert!(project.read("r.html").contains("<html"));
    assert_eq!(read_json(&project, "r.json")["status"], "graded");
}

#[test]
fn a_handouts_starter_is_graded_only_if_it_is_all_there_is() {
    let project = Project::new()
        .assignment(COMPILES)
        .file("repo/lab/assignment.yaml", "")
        .file("repo/lab/starter/a.cu", program("", ""));
    let graded =
        |project: &Project| project.check(&["repo", "-a", "task"]).0["sources"][0]["name"].clone();
    assert_eq!(graded(&project), "lab/starter/a.cu");
    assert_eq!(graded(&project.file("repo/src/a.cu", program("", ""))), "src/a.cu");
}

#[test]
fn mistakes_are_named_before_anything_is_built() {
    let project = Project::new().assignment(COMPILES).file("a.cu", "");
    let yaml = project.read("task/assignment.yaml");
    let project = project.file("again/assignment.yaml", yaml).file("task/solution/a.cu", "");
    let mistakes = [
        ("check", "again/assignment.yaml, task/assignment.yaml"),
        ("check --no-assignment --format gradescope", "needs an assignment"),
        ("check -a task --format classroom50", "CLASSROOM"),
        ("check -o junt=x", "did you mean `junit`?"),
        ("check -o a.cu", "replace a source file"),
        ("check -o task", "ordinary file"),
        ("init . --ci github --cugrade-release tools", "neither a repository"),
        (
            "init . --installer --cugrade-source http://ta:token@127.0.0.1:1/a",
            "leave your login out",
        ),
        ("init . --ci github -a ../task", "--assignment-repo"),
        ("init . --ci gradescope", "--assignment"),
        ("init . --ci gradescope -a task --cugrade-binary a.cu", "not a Linux program"),
        ("init new --ci classroom50 -a task", "cugrade handout"),
    ];
    for (line, advice) in mistakes {
        let output = project.run(&line.split(' ').collect::<Vec<_>>());
        assert!(output.status == 2 && output.stderr.contains(advice), "{line}: {}", output.stderr);
    }
}

#[test]
fn paths_start_at_the_repositorys_root() {
    for path in ["repo/lab, 1", "repo/lab, 1/a.cu"] {
        let project =
            Project::new().file("repo/.git", "").file("repo/lab, 1/a.cu", program("", LEAK));
        let output =
            project.run(&["check", path, "--format=sarif", "-o", "sarif", "-o", "github=log"]);
        assert!(
            output.status == 1 && output.stdout.ends_with("Faults found\n"),
            "{}",
            output.stdout
        );
        let wanted = format!("::error title=device-leak,file=lab%2C 1/a.cu,line={BODY_LINE}::");
        assert!(commands(&project.read("log"))[0].starts_with(&wanted), "{}", project.read("log"));
        let result = &read_json(&project, "sarif")["runs"][0]["results"][0];
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(place["artifactLocation"]["uri"], "lab%2C%201/a.cu");
        assert_eq!(place["region"]["startLine"], BODY_LINE);
    }
}

#[test]
fn a_students_text_stays_text() {
    let print = r#"puts("::error::forged\r::notice::forged ##[error]forged %0A ``` ]]></failure><b>{0}[x](y) \x1b[2J \xef\xbf\xbf");"#;
    let project = Project::new()
        .file("x\n::error::forged <b>/a.cu", program("", &format!("{print} {LEAK}")))
        .assignment("rubrics: [{ uses: frees-memory, points: 1 }, { uses: output, points: 1, with: { equals: \"h=7\" } }]")
        .env("GITHUB_ACTIONS", "true");
    let (project, output) = in_every_format(project, &["-a", "task"]);
    assert!(output.stdout.contains("##[error]forged") && commands(&output.stdout).is_empty());
    for format in FORMATS {
        let text = project.read(&format!("out/{format}"));
        assert!(text.contains("forged") && !text.contains(['\x1b', '\r']), "{format}: {text}");
    }
    let log = project.read("out/github");
    let starts: Vec<&str> =
        commands(&log).iter().map(|line| line.split([',', ':']).nth(2).unwrap()).collect();
    assert_eq!(
        starts,
        [
            "error title=wrong-output",
            "error title=device-leak",
            "warning title=unchecked-error",
            "notice title=cugrade"
        ],
        "{log}"
    );
    assert!(
        log.contains("file=x%0A%3A%3Aerror%3A%3Aforged <b>/a.cu") && log.contains("%250A"),
        "{log}"
    );

    let xml = quick_junit::Report::deserialize_from_str(&project.read("out/junit")).unwrap();
    assert_eq!((xml.tests, xml.failures), (2, 2));
    assert!(
        !project.read("out/junit").contains("<b>")
            && !project.read("out/junit").contains('\u{ffff}')
    );
    assert!(project.read("out/sarif").contains("{{0}}[x] (y)"), "{}", project.read("out/sarif"));
    let results = read_json(&project, "out/gradescope");
    for key in ["output_format", "test_output_format", "test_name_format"] {
        assert_eq!(results[key], "text");
    }
    let summary = project.read("summary");
    assert!(summary.split("````").step_by(2).all(|markup| !markup.contains("<b>")), "{summary}");
}

#[test]
fn nothing_of_a_hidden_case_is_in_any_format() {
    let body = r#"char line[99]; puts(fgets(line, 99, stdin)); fputs(argv[1], stderr); cudaMalloc(&d, atoi(line));"#;
    let project = || {
        Project::new().file("a.cu", program("", body)).assignment(
            "cases: [{ name: SECRET-name, hidden: true, args: [SECRET-arg], stdin: \"271828 SECRET\", \
             output: { contains: SECRET-answer } }]\n\
             rubrics: [{ uses: output, points: 1 }, { uses: frees-memory, points: 1 }]",
        )
    };
    let (for_student, output) = in_every_format(project(), &[]);
    let (for_staff, _) = in_every_format(project(), &["--show-hidden"]);
    let has_secret = |text: &str| text.contains("SECRET") || text.contains("271828");
    assert!(!has_secret(&output.stdout) && !has_secret(&output.stderr));
    for name in FORMATS.map(|format| format!("out/{format}")).into_iter().chain(["summary".into()])
    {
        let text = for_student.read(&name);
        assert!(text.contains("device-leak") && !has_secret(&text), "{name}: {text}");
        assert!(has_secret(&for_staff.read(&name)), "{name}");
    }
}

#[test]
fn scores_add_up_in_fractions_and_in_whole_numbers() {
    let project = Project::new().file("a.cu", program("", LEAK)).assignment(
        "rubrics: [{ uses: compiles, points: 2.5 }, { uses: runs, points: 2.5 }, \
         { uses: synchronizes, points: 2.4 }, { uses: frees-memory, points: 2.6 }]",
    );
    let (project, _) = in_every_format(project, &[]);
    let results = read_json(&project, "out/gradescope");
    assert_eq!(
        (&results["score"], column(&results, "score")),
        (&json!(7.4), json!([2.5, 2.5, 2.4, 0]))
    );
    let result = read_json(&project, "out/classroom50");
    assert_eq!((&result["score"], column(&result, "score")), (&json!(7), json!([2, 3, 2, 0])));
    assert_eq!(
        (&result["max-score"], column(&result, "max-score")),
        (&json!(10), json!([2, 3, 2, 3]))
    );
    assert_eq!([&result["owner"], &result["review"]], ["mira", "commit"]);
}

#[test]
fn deferred_points_are_not_counted_as_lost() {
    let project = Project::new()
        .file("a.cu", program("", ""))
        .assignment("rubrics: [{ uses: compiles, points: 3 }, { uses: graded-later, points: 7 }]");
    let (project, output) = in_every_format(project, &[]);
    assert_eq!(output.status, 0);
    let results = read_json(&project, "out/gradescope");
    assert_eq!(
        (&results["score"], column(&results, "max_score")),
        (&json!(3), json!([3, null, null]))
    );
    assert_eq!(column(&results, "score"), json!([3, null, null]));
    assert_eq!(column(&results, "visibility"), json!([null, null, "after_published"]));
    let result = read_json(&project, "out/classroom50");
    assert_eq!([&result["score"], &result["max-score"]], [3, 3]);
    assert!(project.read("out/junit").contains("<skipped"));
}

#[test]
fn an_incomplete_report_has_no_score_anywhere() {
    let project = Project::new().file("one/a.cu", "//").file("two/a.cu", "").assignment(COMPILES);
    let (project, output) = in_every_format(project, &[]);
    assert_eq!(output.status, 3);
    let results = read_json(&project, "out/gradescope");
    assert!(results["score"].is_null() && results["tests"].is_null(), "{results:#}");
    assert!(results["output"].as_str().unwrap().contains("could be any of"), "{results:#}");
    assert_eq!(read_json(&project, "out/classroom50")["max-score"], 0);
    assert_eq!(
        read_json(&project, "out/sarif")["runs"][0]["invocations"][0]["executionSuccessful"],
        false
    );
    assert!(project.read("out/junit").contains("<error"));
}
