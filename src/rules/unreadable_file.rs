use super::{Detector, Finding, Rule, Severity};
use crate::evidence::{Build, BuildOutcome, UnreadableFile};

pub static RULE: Rule = Rule {
    id: "unreadable-file",
    severity: Severity::Error,
    page: include_str!("unreadable_file.md"),
    detector: Detector::Build(detect),
};

fn detect(build: &Build) -> Vec<Finding> {
    let finding = |file: &UnreadableFile| {
        RULE.finding(file.to_string()).help(
            "hand in just the source files, as ordinary files or in one zip without a password",
        )
    };
    let warning = |file| Finding {
        severity: Severity::Warning,
        ..finding(file).note("the rest was graded without it")
    };
    match &build.outcome {
        BuildOutcome::Unreadable(file) => vec![finding(file)],
        _ => build.ignored_files.iter().map(warning).collect(),
    }
}
