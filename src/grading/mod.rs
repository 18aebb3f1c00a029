//! Turns evidence into a report: runs the rules, judges each rubric, and adds up the points.

mod checks;
mod matching;
mod provenance;
mod review;
mod verdict;

use self::review::Review;
use crate::assignment::check::Check;
use crate::assignment::{Assignment, Rubric};
use crate::evidence::{Ending, Evidence};
use crate::report::{self, Points, Report, RubricResult, RubricStatus, Status};
use crate::rules::{self, Finding};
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
        findings: findings(&review),
        kernels: kernels(evidence),
        cases: cases(&review),
        sources: evidence.sources.clone(),
    }
}

/// Each fault once, however many cases showed it, with the most pressing first.
fn findings(review: &Review) -> Vec<report::Finding> {
    let all_rubrics: Vec<&Rubric> = review.assignment.rubrics.iter().collect();
    let charged = |finding: &Finding, rubrics: &[&Rubric]| {
        rubrics.iter().find(|rubric| charges_for(rubric, finding)).map(|rubric| rubric.id.clone())
    };
    let mut found: Vec<(&Finding, Option<String>, Option<&str>)> = Vec::new();
    for build in &review.builds {
        found.extend(
            build.findings.iter().map(|finding| (finding, charged(finding, &all_rubrics), None)),
        );
    }
    found.extend(review.advice.iter().map(|finding| (finding, None, None)));
    for case in &review.cases {
        let Ok(run) = &case.run else { continue };
        let (name, rubrics) = (
            Some(case.case.name.as_str()),
            review.assignment.rubrics_for(case.case).collect::<Vec<_>>(),
        );
        found
            .extend(run.findings.iter().map(|finding| (finding, charged(finding, &rubrics), name)));
        found.extend(
            run.wrong_outputs
                .iter()
                .map(|(rubric, finding)| (finding, Some(rubric.id.clone()), name)),
        );
    }
    let rank = |finding: &Finding| rules::ALL.iter().position(|rule| finding.is(rule));
    found.sort_by_key(|(finding, ..)| (finding.severity, rank(finding), finding.location.clone()));
    found.dedup_by(|(later, later_rubric, _), (first, first_rubric, _)| {
        let same_place = later.location.is_some() && !later.is(&rules::removed_api::RULE);
        later.is(first.rule)
            && later.location == first.location
            && (same_place || (later.message == first.message && later_rubric == first_rubric))
    });
    let convert =
        |(finding, rubric, case): (&Finding, Option<String>, Option<&str>)| report::Finding {
            rule: finding.rule.id.to_owned(),
            severity: finding.severity,
            rubric,
            case: case.map(String::from),
            file: finding.location.as_ref().map(|at| at.file.clone()),
            line: finding.location.as_ref().map(|at| at.line),
            message: finding.message.clone(),
            labels: finding.labels.clone(),
            notes: finding.notes.clone(),
            help: finding.help.clone(),
        };
    found.into_iter().map(convert).collect()
}

/// Whether a finding like this fails the rubric.
fn charges_for(rubric: &Rubric, finding: &Finding) -> bool {
    let id = finding.rule.id;
    match &rubric.check {
        Check::Compiles(check) => {
            id == "compile-error" || (id == "compiler-warning" && check.max_warnings.is_some())
        }
        Check::Resources(check) => id == "register-spill" && check.max_spill_bytes == Some(0),
        Check::Output(_) => ["crash", "timeout", "output-limit", "memory-limit"].contains(&id),
        Check::ComputesOnGpu(_) => id == "result-ignores-gpu",
        Check::Synchronizes(_) => id == "missing-sync",
        Check::FreesMemory(_) => id == "device-leak" || id == "invalid-free",
        Check::NoFindings(check) => check.rules.iter().any(|rule| rule == id),
    }
}

fn kernels(evidence: &Evidence) -> Vec<report::Kernel> {
    let mut all = Vec::new();
    for build in &evidence.builds {
        all.extend(build.own_kernels().map(|kernel| report::Kernel {
            name: kernel.name(),
            arch: kernel.arch.clone(),
            variant: build.variant.clone(),
            registers: kernel.registers,
            shared_bytes: kernel.shared_bytes,
            constant_bytes: kernel.constant_bytes,
            stack_bytes: kernel.stack_bytes,
            spill_store_bytes: kernel.spill_store_bytes,
            spill_load_bytes: kernel.spill_load_bytes,
        }));
    }
    all
}

fn cases(review: &Review) -> Vec<report::Case> {
    let ran = review
        .cases
        .iter()
        .filter_map(|case| Some((case.case, case.run.as_ref().ok()?.context.run)));
    ran.map(|(case, run)| report::Case {
        name: case.name.clone(),
        args: case.args.clone(),
        stdout: run.stdout.clone(),
        stderr: run.stderr.clone(),
        exit_code: if let Ending::Exited(code) = run.ending { Some(code) } else { None },
    })
    .collect()
}
