use super::{Detector, Finding, Rule, Severity};
use crate::evidence::{Build, BuildOutcome};

pub static RULE: Rule = Rule {
    id: "ambiguous-file",
    severity: Severity::Error,
    page: include_str!("ambiguous_file.md"),
    detector: Detector::Build(detect),
};

fn detect(build: &Build) -> Vec<Finding> {
    let BuildOutcome::Ambiguous { wanted, .. } = &build.outcome else { return Vec::new() };
    let help = format!(
        "hand in only the one that you mean, named {wanted}, or tell the staff which it is"
    );
    build.outcome.why_untried().map(|reason| RULE.finding(reason).help(help)).into_iter().collect()
}
