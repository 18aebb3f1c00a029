//! The program's answer comes from the GPU. To find out, it is run again with its kernels skipped.

use schemars::JsonSchema;
use serde::Deserialize;

use super::support::answer_source::{AnswerSource, FROM_THE_HOST};
use super::support::judging::TRACE_INCOMPLETE;
use super::support::review::GpuUse;
use super::{Check, CheckKind, Judging, Need, Rubric, RunReview, Verdict};
use crate::case::Case;
use crate::rules::{Finding, Rule, result_ignores_gpu};

pub static CHECK: CheckKind = CheckKind::new::<ComputesOnGpu>("computes-on-gpu");

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ComputesOnGpu {}

impl Check for ComputesOnGpu {
    fn needs(&self, _: &Rubric, _: &Case) -> Vec<Need> {
        vec![Need::RunWithoutKernels]
    }

    /// One case can rightly print the same without its kernels, as when the size is 0. So a program
    /// is at fault only if no case at all shows its answer coming from the GPU.
    fn review_runs_together(&self, runs: &mut [&mut RunReview]) {
        let sources: Vec<Outcome> = runs.iter().map(|run| outcome(run)).collect();
        let uses_gpu = sources.iter().any(|source| matches!(source, Outcome::Gpu));
        for (source, run) in sources.into_iter().zip(runs) {
            run.gpu_use = Some(match source {
                Outcome::Host(finding) if !uses_gpu => blame_host(run, finding),
                Outcome::Gpu | Outcome::Untested | Outcome::Host(_) => {
                    GpuUse { verdict: Verdict::PASSED, voids_output: None }
                }
                Outcome::Unknown(verdict) => GpuUse { verdict, voids_output: None },
                Outcome::FailedLaunch => {
                    let reason = "the launch failed, so no kernel ran";
                    GpuUse { verdict: Verdict::skipped(reason), voids_output: Some(reason) }
                }
            });
        }
    }

    fn charges_for(&self) -> Vec<&'static Rule> {
        vec![&result_ignores_gpu::RULE]
    }

    fn judge(&self, judging: &Judging) -> Vec<Verdict> {
        judging.each_case(|run| {
            Ok(run.gpu_use.as_ref().expect("`review_runs_together` set it").verdict.clone())
        })
    }
}

/// What one run shows about the program's use of the GPU.
enum Outcome {
    /// The output changed when the kernels were skipped.
    Gpu,
    /// The output does not depend on any kernel.
    Host(Finding),
    /// The program did its part, and there is no right answer whose source we could ask about.
    Untested,
    /// The program tried to launch a kernel, and none ran.
    FailedLaunch,
    /// The run does not show it. The verdict says why.
    Unknown(Verdict),
}

fn blame_host(run: &mut RunReview, finding: Finding) -> GpuUse {
    if let Some(what) = run.context.build.untraced_library_use() {
        let reason = format!("the program uses {what}, whose kernels cugrade cannot see");
        return GpuUse { verdict: Verdict::not_checked(reason), voids_output: None };
    }
    run.findings.push(finding);
    GpuUse { verdict: Verdict::FAILED, voids_output: Some(FROM_THE_HOST) }
}

fn outcome(review: &RunReview) -> Outcome {
    if !review.context.run.trace.ran_a_kernel() {
        return outcome_when_no_kernel_ran(review);
    }
    if review.kernels_are_idle {
        return Outcome::Host(result_ignores_gpu::kernel_does_nothing(&review.context));
    }
    match review.answer_source() {
        AnswerSource::Gpu => Outcome::Gpu,
        AnswerSource::Host(answer) => {
            Outcome::Host(result_ignores_gpu::same_without_kernels(&review.context, answer))
        }
        AnswerSource::Unknown(reason) if !review.has_wrong_output() => {
            Outcome::Unknown(Verdict::not_checked(reason))
        }
        AnswerSource::Unknown(_) | AnswerSource::Unchanged | AnswerSource::NotAsked => {
            Outcome::Untested
        }
    }
}

fn outcome_when_no_kernel_ran(review: &RunReview) -> Outcome {
    let (context, trace) = (&review.context, &review.context.run.trace);
    let only_queries = context.build.kernels.is_empty() && !trace.calls.is_empty();
    if !trace.coverage.has_every_call() {
        Outcome::Unknown(Verdict::not_checked(TRACE_INCOMPLETE))
    } else if trace.tried_a_kernel() {
        Outcome::FailedLaunch
    } else if !context.ended_normally() && !review.has_wrong_output() {
        Outcome::Unknown(Verdict::skipped("the program ended before it launched a kernel"))
    } else if !context.has_assignment && only_queries {
        // Without an assignment, a program that just asks about the device has done its job.
        Outcome::Untested
    } else {
        Outcome::Host(result_ignores_gpu::no_kernel_ran(context))
    }
}
