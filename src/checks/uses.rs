//! The program uses a technique. This goes by the trace and the PTX, so a word in a comment or a
//! kernel that is never launched earns nothing.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::support::review::CaseReview;
use super::{Check, CheckKind, Judgement, Judging, Review, RubricStatus, RunReview, Verdict};
use crate::case::CaseKind;
use crate::evidence::{Activity, Call, Kernel, Launch, Op, Space};
use crate::rules::RunContext;

pub static CHECK: CheckKind = CheckKind::new::<Uses>("uses");

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Uses {
    technique: Technique,
    /// Without it, every kernel that the student wrote is judged.
    kernel: Option<String>,
    /// For shared memory: whether the launch must size it.
    #[serde(default)]
    dynamic: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Technique {
    SharedMemory,
    Atomics,
    Barriers,
    ManagedMemory,
    Prefetching,
}

impl Check for Uses {
    fn judge(&self, judging: &Judging) -> Vec<Verdict> {
        let in_any_case = self.activity_in_any_case(judging.review);
        judging.each_trace(|run| self.judge_run(run, in_any_case))
    }
}

impl Uses {
    /// What the kernels did in all the cases together, because one case may rightly skip a branch.
    fn activity_in_any_case(&self, review: &Review) -> Activity {
        let in_case = |case: &CaseReview| match &case.run {
            Ok(run) => {
                let launches = run.launches_of(&self.kernel).unwrap_or_default();
                let kernels: HashMap<&str, &Kernel> =
                    launches.into_iter().map(|(_, kernel)| (&*kernel.symbol, kernel)).collect();
                kernels.values().map(|kernel| run.context.activity(kernel)).collect()
            }
            // The case that cugrade could not run may be the one that takes the branch.
            Err(verdict) if verdict.status == RubricStatus::NotChecked => Activity::all(),
            Err(_) => Activity::empty(),
        };
        let cases = review.cases.iter().filter(|case| case.case.kind() == CaseKind::Ordinary);
        cases.map(in_case).collect()
    }

    fn judge_run(&self, run: &RunReview, in_any_case: Activity) -> Judgement {
        let mut launches = run.launches_of(&self.kernel)?;
        let require = |launches: &[(&Launch, &Kernel)], wanted, what: &str, if_absent: &str| {
            if !launches.iter().any(|(_, kernel)| kernel.activity().contains(wanted)) {
                return Verdict::failed(if_absent);
            }
            let if_unreached = format!(
                "a kernel has {what}, but no thread ever reaches it; check the conditions around it"
            );
            Verdict::passes_if(in_any_case.contains(wanted), if_unreached)
        };
        let line = match self.technique {
            Technique::ManagedMemory | Technique::Prefetching => run.line_of(launches[0].0),
            _ => launches[0].1.location.as_ref(),
        };
        let verdict = match self.technique {
            Technique::SharedMemory => {
                launches.retain(|(launch, _)| !self.dynamic || launch.shared_bytes > 0);
                let if_absent = match self.dynamic {
                    true => {
                        "no kernel reads dynamic shared memory; declare an `extern __shared__` \
                         array, and give its size in bytes as the third value in `<<<...>>>`"
                    }
                    false => "no kernel that ran reads shared memory",
                };
                require(&launches, Activity::SHARED_MEMORY, "a read of shared memory", if_absent)
            }
            Technique::Atomics => {
                let if_absent = "no kernel that ran has an atomic";
                require(&launches, Activity::ATOMICS, "an atomic", if_absent)
            }
            Technique::Barriers => {
                let if_absent = "no kernel that ran has a barrier";
                require(&launches, Activity::BARRIERS, "a barrier", if_absent)
            }
            Technique::ManagedMemory => Verdict::passes_if(
                has_managed_memory(&run.context),
                "no managed memory was allocated",
            ),
            Technique::Prefetching => Verdict::passes_if(
                prefetches_before_a_launch(&run.context),
                "no managed memory was prefetched before a launch",
            ),
        };
        Ok(verdict.at(line))
    }
}

fn has_managed_memory(context: &RunContext) -> bool {
    context.build.has_managed_variables
        || context.history.allocations.iter().any(|allocation| allocation.space == Space::Managed)
}

/// A failed prefetch counts too, because a card that cannot prefetch refuses the call.
fn prefetches_before_a_launch(context: &RunContext) -> bool {
    let calls = &context.run.trace.calls;
    let last_launch = calls.iter().rposition(|call| call.op.starts_kernels()).unwrap_or(0);
    let prefetches = |call: &Call| {
        let Op::Prefetch { address, .. } = call.op else { return false };
        context.history.allocation_at(address).is_some_and(|found| found.space == Space::Managed)
    };
    calls[..last_launch].iter().any(prefetches)
}
