use super::{Detector, Finding, Rule, Severity};
use crate::evidence::{Build, BuildOutcome};

pub static RULE: Rule = Rule {
    id: "ambiguous-file",
    severity: Severity::Error,
    page: include_str!("ambiguous_file.md"),
    detector: Detector::Build(detect),
};

fn detect(build: &Build) -> Vec<Finding> {
    let finding = match &build.outcome {
        BuildOutcome::Ambiguous { wanted, .. } => {
            let help = format!(
                "hand in only the one that you mean, named {wanted}, or tell the staff which it is"
            );
            build.outcome.why_untried().map(|reason| RULE.finding(reason).help(help))
        }
        BuildOutcome::Missing(_) => None,
        _ => (!build.passed_over.is_empty()).then(|| {
            let names = build.passed_over.join(", ");
            let finding =
                RULE.finding(format!("a file with a closer name was graded, not {names}"));
            let help = "hand in only the version that you mean, or tell the staff which it is";
            Finding { severity: Severity::Warning, ..finding.help(help) }
        }),
    };
    finding.into_iter().collect()
}
