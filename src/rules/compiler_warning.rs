use super::{Detector, Finding, Rule, Severity, crash};
use crate::evidence::{Build, BuildOutcome, Diagnostic};

pub static RULE: Rule = Rule {
    id: "compiler-warning",
    severity: Severity::Warning,
    page: include_str!("compiler_warning.md"),
    detector: Detector::Build(detect),
};

/// How nvcc's warning about a variable with no value ends.
pub(super) const UNSET: &str = "before its value is set";

fn detect(build: &Build) -> Vec<Finding> {
    // After an error, most warnings only follow from it.
    if build.outcome != BuildOutcome::Built {
        return Vec::new();
    }
    let report = |warning: &Diagnostic| {
        let finding = RULE
            .finding(&warning.message)
            .at(warning.location.as_slice(), "")
            .underline(warning.token.as_deref());
        match warning.message.ends_with(UNSET) {
            true => finding
                .help("give it a value first; a pointer needs memory to point to, from `malloc` or `cudaMalloc`")
                .causing(&crash::RULE),
            false => finding,
        }
    };
    build.diagnostics.iter().map(report).collect()
}
