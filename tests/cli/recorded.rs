//! The rules and the reports, on evidence that `fixtures/record` recorded on a real GPU.

use std::path::Path;

use crate::support::{Output, Project, files_in, in_repository, stem};

fn replay(evidence: &Path, args: &[&str]) -> Output {
    Project::new().run(&[&["check", "--evidence", evidence.to_str().unwrap()], args].concat())
}

/// Their faults are in kernels, or in what the host reads, which a GPU's trace does not show.
const BEYOND_THE_TRACE: &[&str] = &[
    "async_copy_pinned_read_early",
    "input_never_copied",
    "missing_barrier",
    "no_bounds_guard",
    "nonblocking_stream_copy_back",
];

#[test]
fn every_program_gets_its_marked_verdict() {
    let recordings = files_in("fixtures/recorded/programs", "json");
    let visible = recordings.iter().filter(|path| !BEYOND_THE_TRACE.contains(&stem(path)));
    let wrong: Vec<String> = visible
        .filter_map(|path| replay(path, &["--format", "json"]).report().departure_from_marks())
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_message_says_what_where_and_how() {
    let recordings = files_in("fixtures/recorded/programs", "json");
    let findings = |path: &std::path::PathBuf| {
        let text = replay(path, &[]).stdout;
        text[..text.find("     passed  compiles").unwrap()].to_owned()
    };
    insta::assert_snapshot!(recordings.iter().map(findings).collect::<String>());
}

#[test]
fn a_trace_that_was_cut_short_is_not_checked() {
    let recording =
        std::fs::read_to_string(in_repository("fixtures/recorded/programs/leak_in_loop.json"))
            .unwrap();
    let project = Project::new()
        .file("cut.json", recording.replace("\"trace\":{", "\"trace\":{\"incomplete\":true,"));
    let output = replay(&project.path("cut.json"), &["--format", "json"]);
    assert_eq!((output.status, output.report().errors().len()), (3, 0));
    assert_eq!(output.report().rubric("frees-memory")["status"], "not-checked");
}
