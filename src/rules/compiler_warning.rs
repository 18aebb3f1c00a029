use super::{Detector, Finding, Rule, Severity, crash};
use crate::evidence::{Build, BuildOutcome, Diagnostic, ProblemKind};

pub static RULE: Rule = Rule {
    id: "compiler-warning",
    severity: Severity::Warning,
    page: include_str!("compiler_warning.md"),
    detector: Detector::Build(detect),
};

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
        match warning.problem().kind == ProblemKind::UnsetVariable {
            true => finding
                .help("give it a value first; a pointer needs memory to point to, from `malloc` or `cudaMalloc`")
                .causing(&crash::RULE),
            false => finding,
        }
    };
    build.diagnostics.iter().map(report).collect()
}
