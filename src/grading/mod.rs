//! Turns evidence into a report: runs the rules, judges each rubric, and adds up the points.

mod checks;
mod matching;
mod performance;
mod provenance;
mod review;
mod summary;
mod technique;
mod validation;
mod verdict;

pub use validation::weaknesses;

use self::review::Review;
use crate::assignment::check::Check;
use crate::assignment::{Assignment, Rubric};
use crate::evidence::Evidence;
use crate::report::{self, Points, Report, RubricResult, RubricStatus, Status};
use crate::rules::Finding;
use crate::source::syntax::Syntax;

pub fn grade(assignment: &Assignment, evidence: &Evidence, student: &str) -> Report {
    let syntax = Syntax::parse(&evidence.sources);
    let review = Review::new(assignment, evidence, &syntax);
    let judge = |rubric| verdict::score(rubric, &checks::judge(rubric, &review));
    let rubrics: Vec<RubricResult> = assignment.rubrics.iter().map(judge).collect();

    let awaits = |status| {
        rubrics.iter().any(|rubric| rubric.status == status && rubric.max_score.value() > 0.0)
    };
    let status = match (awaits(RubricStatus::NotChecked), awaits(RubricStatus::Deferred)) {
        (true, _) => Status::Incomplete,
        (false, true) => Status::Provisional,
        (false, false) => Status::Graded,
    };
    let checked = || rubrics.iter().filter(|rubric| rubric.score.is_some());
    let checked_score: Points = checked().filter_map(|rubric| rubric.score).sum();
    Report {
        format: report::FORMAT,
        student: student.to_owned(),
        assignment: (!assignment.is_bare()).then(|| assignment.name.clone()),
        status,
        score: (status == Status::Graded).then_some(checked_score),
        max_score: rubrics.iter().map(|rubric| rubric.max_score).sum(),
        checked_score,
        checked_max: checked().map(|rubric| rubric.max_score).sum(),
        device: evidence.setting.device.clone(),
        toolkit: evidence.setting.toolkit.clone(),
        sandbox: evidence.setting.sandbox.clone(),
        rubrics,
        findings: summary::findings(&review),
        kernels: summary::kernels(evidence),
        cases: summary::cases(&review),
        sources: evidence.sources.clone(),
    }
}

/// Whether a finding like this fails the rubric.
fn charges_for(rubric: &Rubric, finding: &Finding) -> bool {
    let id = finding.rule.id;
    match &rubric.check {
        Check::Compiles(check) => {
            id == "compile-error" || (id == "compiler-warning" && check.max_warnings.is_some())
        }
        Check::Resources(check) => id == "register-spill" && check.max_spill_bytes == Some(0),
        Check::Output(_) | Check::Checker(_) => {
            ["crash", "timeout", "output-limit", "memory-limit"].contains(&id)
        }
        Check::ComputesOnGpu(_) => id == "result-ignores-gpu",
        Check::Synchronizes(_) => id == "missing-sync",
        Check::FreesMemory(_) => id == "device-leak" || id == "invalid-free",
        Check::NoFindings(check) => check.rules.iter().any(|rule| rule == id),
        // The others have no findings, or make their own.
        _ => false,
    }
}
