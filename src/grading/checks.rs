//! What each kind of rubric makes of a review: one verdict for each case or build that it covers.

use super::charges_for;
use super::review::{BuildReview, Review, RunReview};
use super::verdict::Verdict;
use crate::assignment::Rubric;
use crate::assignment::check::{Check, Compiles, NoFindings, Resources};
use crate::evidence::{BuildOutcome, Ending, Kernel};
use crate::rules::{self, Detector, Finding, compiler_warning, counted, device_leak};

pub(super) const TRACE_INCOMPLETE: &str =
    "the program made more CUDA calls than cugrade can record";
const ENDED_EARLY: &str = "the program did not run to its end";

/// `Err` leaves a check early with its verdict.
type Judgement = Result<Verdict, Verdict>;

pub(super) fn judge(rubric: &Rubric, review: &Review) -> Vec<Verdict> {
    let settle = |judgement: Judgement| judgement.unwrap_or_else(|verdict| verdict);
    let each_build = |check: &dyn Fn(&BuildReview) -> Judgement| {
        review.builds.iter().map(check).map(settle).collect()
    };
    let each_case = |check: &dyn Fn(&RunReview) -> Judgement| {
        let covered = review.cases.iter().filter(|case| rubric.covers(case.case));
        covered
            .map(|case| case.run.as_ref().map_err(Verdict::clone).and_then(check))
            .map(settle)
            .collect()
    };
    match &rubric.check {
        Check::Compiles(check) => each_build(&|build| compiles(check, build)),
        Check::Resources(check) => each_build(&|build| resources(check, build)),
        Check::Output(_) => each_case(&|run| Ok(output(rubric, run))),
        Check::ComputesOnGpu(_) => each_case(&|run| {
            Ok(run.provenance.as_ref().expect("this rubric asked for it").verdict.clone())
        }),
        Check::Synchronizes(_) => each_case(&|run| synchronizes(rubric, run)),
        Check::FreesMemory(_) => each_case(&|run| frees_memory(rubric, run)),
        Check::NoFindings(check)
            if detectors(check).all(|detector| matches!(detector, Detector::Build(_))) =>
        {
            each_build(&|build| {
                require_none(rubric, &build.findings)?;
                build.built().map(|_| Verdict::PASSED)
            })
        }
        Check::NoFindings(check) => each_case(&|run| {
            review.builds.iter().try_for_each(|build| require_none(rubric, &build.findings))?;
            no_findings(rubric, check, run)
        }),
    }
}

fn detectors(check: &NoFindings) -> impl Iterator<Item = &'static Detector> {
    check.rules.iter().filter_map(|id| rules::find(id)).map(|rule| &rule.detector)
}

fn require_none(rubric: &Rubric, findings: &[Finding]) -> Result<(), Verdict> {
    if findings.iter().any(|finding| charges_for(rubric, finding)) {
        Err(Verdict::FAILED)
    } else {
        Ok(())
    }
}

/// Leaves early unless the trace is whole, and shows none of the rubric's faults.
fn require_clean_trace(rubric: &Rubric, run: &RunReview) -> Result<(), Verdict> {
    require_none(rubric, &run.findings)?;
    // Where a limit stops a program is a matter of timing, so its trace earns nothing.
    match run.context.run.ending {
        Ending::Stopped(_) => Err(Verdict::skipped(ENDED_EARLY)),
        _ if run.context.run.trace.incomplete => Err(Verdict::not_checked(TRACE_INCOMPLETE)),
        _ => Ok(()),
    }
}

fn compiles(check: &Compiles, review: &BuildReview) -> Judgement {
    if !matches!(review.build.outcome, BuildOutcome::Built | BuildOutcome::NotChecked(_)) {
        return Ok(Verdict::FAILED);
    }
    review.built()?;
    let warnings =
        review.findings.iter().filter(|finding| finding.is(&compiler_warning::RULE)).count();
    Ok(match check.max_warnings {
        Some(most) if warnings > most => Verdict::failed(format!(
            "{}, and the limit is {most}",
            counted(warnings as u64, "warning")
        )),
        _ => Verdict::PASSED,
    })
}

fn resources(check: &Resources, review: &BuildReview) -> Judgement {
    let build = review.built()?;
    let is_judged =
        |kernel: &&Kernel| check.kernel.as_ref().is_none_or(|name| kernel.is_named(name));
    let kernels: Vec<&Kernel> = build.own_kernels().filter(is_judged).collect();
    if let (Some(name), []) = (&check.kernel, &kernels[..]) {
        return Ok(Verdict::failed(format!("there is no kernel named `{name}`")));
    }
    if build.kernels.is_empty() && build.gpu_libraries.is_empty() {
        return Ok(Verdict::skipped("the program has no kernel"));
    }
    let mut excesses = Vec::new();
    for kernel in kernels {
        let uses = [
            (kernel.registers, check.max_registers, "registers"),
            (kernel.shared_bytes, check.max_shared_bytes, "bytes of shared memory"),
            (kernel.constant_bytes, check.max_constant_bytes, "bytes of constant memory"),
            (kernel.stack_bytes, check.max_stack_bytes, "bytes of stack"),
            (kernel.spill_store_bytes, check.max_spill_bytes, "bytes of spills"),
        ];
        excesses.extend(uses.into_iter().filter_map(|(used, most, what)| {
            let most = most.filter(|&most| used > most)?;
            Some(format!(
                "`{}` uses {used} {what} on {}, and the limit is {most}",
                kernel.name(),
                kernel.arch
            ))
        }));
    }
    Ok(if excesses.is_empty() { Verdict::PASSED } else { Verdict::failed(excesses.join("; ")) })
}

fn output(rubric: &Rubric, run: &RunReview) -> Verdict {
    if run.wrong_outputs.iter().any(|(wrong, _)| wrong.id == rubric.id) {
        Verdict::FAILED
    } else if !run.context.ended_normally() {
        Verdict::failed("the program did not end normally")
    } else if let Some(spoiler) = run.spoiler() {
        Verdict::failed(format!("with this `{}`, the output is a matter of luck", spoiler.rule.id))
    } else {
        run.provenance
            .as_ref()
            .and_then(|provenance| provenance.voids_output)
            .map_or(Verdict::PASSED, Verdict::failed)
    }
}

/// A program earns nothing for avoiding the mistakes of a job that it never started. A case that
/// is meant to stop early, such as one with no arguments, still passes.
fn nothing_to_judge(run: &RunReview, reason: &str) -> Verdict {
    let context = &run.context;
    let did_as_asked =
        run.provenance.as_ref().is_some_and(|provenance| provenance.verdict == Verdict::PASSED)
            || (context.ended_normally()
                && (context.case.exit_code != 0 || !context.build.gpu_libraries.is_empty()));
    if did_as_asked { Verdict::PASSED } else { Verdict::skipped(reason) }
}

fn synchronizes(rubric: &Rubric, run: &RunReview) -> Judgement {
    require_clean_trace(rubric, run)?;
    let context = &run.context;
    Ok(if !context.run.trace.tried_a_kernel() {
        nothing_to_judge(run, "no kernel was launched")
    } else if context.history.unwaited.is_empty() || context.ended_normally() {
        Verdict::PASSED
    } else {
        Verdict::skipped(ENDED_EARLY)
    })
}

fn frees_memory(rubric: &Rubric, run: &RunReview) -> Judgement {
    require_clean_trace(rubric, run)?;
    let context = &run.context;
    // A program that stops with an error has lost points for that. The text says whether it
    // would have freed its memory otherwise.
    let would_have_freed = || {
        matches!(context.run.ending, Ending::Exited(_))
            && device_leak::advise(context.syntax).is_empty()
    };
    Ok(if context.history.allocations.is_empty() && !context.run.trace.tried_a_kernel() {
        nothing_to_judge(run, "nothing was allocated")
    } else if device_leak::leaked(context).next().is_none()
        || context.case.exit_code != 0
        || would_have_freed()
    {
        Verdict::PASSED
    } else {
        Verdict::skipped(ENDED_EARLY)
    })
}

fn no_findings(rubric: &Rubric, check: &NoFindings, run: &RunReview) -> Judgement {
    require_none(rubric, &run.findings)?;
    if detectors(check).any(|detector| matches!(detector, Detector::Trace(_))) {
        require_clean_trace(rubric, run)?;
    }
    Ok(if run.context.ended_normally() { Verdict::PASSED } else { Verdict::skipped(ENDED_EARLY) })
}
