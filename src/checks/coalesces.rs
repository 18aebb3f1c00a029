//! Every line that uses global memory wastes little of what it moves.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{BadParameter, Check, CheckKind, Judging, Rubric, RunReview, Verdict};
use crate::case::Case;
use crate::rules::RunContext;
use crate::rules::uncoalesced_access::{self, LineTraffic};

pub static CHECK: CheckKind = CheckKind::new::<Coalesces>("coalesces");

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Coalesces {
    /// Without it, every kernel that the student wrote is judged.
    kernel: Option<String>,
    /// From 0 to 1, for each line that uses global memory.
    min_efficiency: f64,
}

impl Check for Coalesces {
    fn load(&mut self, _: &Path, _: &[&Case]) -> Result<(), BadParameter> {
        BadParameter::require_fraction(self.min_efficiency, "min_efficiency")
    }

    /// The rubric's threshold may be stricter than the one at which the rule warns.
    fn review_run<'a>(&self, rubric: &'a Rubric, run: &mut RunReview<'a>) {
        let mut too_low = self.judged_lines(&run.context);
        too_low.retain(|line| line.efficiency < self.min_efficiency);
        run.charge(rubric, uncoalesced_access::findings(&run.context, &too_low));
    }

    fn judge(&self, judging: &Judging) -> Vec<Verdict> {
        judging.each_trace(|run| {
            let trace = &run.context.run.trace;
            if trace.ran_a_kernel() && !trace.coverage.ran_on_cpu_device() {
                return Ok(Verdict::not_checked(
                    "only the CPU device can count memory accesses, and it cannot run this program",
                ));
            }
            let lines = self.judged_lines(&run.context);
            let lowest = lines.iter().map(|line| line.efficiency).min_by(f64::total_cmp);
            let lowest = lowest.ok_or_else(|| match self.was_partly_counted(&run.context) {
                true => Verdict::not_checked(
                    "the budget for checking ran out before any access to global memory was \
                     counted; raise `limits.check_budget`",
                ),
                false => Verdict::skipped("no kernel used global memory"),
            })?;
            Ok(Verdict::at_least(lowest, self.min_efficiency, "efficiency"))
        })
    }
}

impl Coalesces {
    fn judges(&self, context: &RunContext, symbol: &str) -> bool {
        context.build.kernel(symbol).is_some_and(|kernel| kernel.is_chosen_by(&self.kernel))
    }

    fn was_partly_counted(&self, context: &RunContext) -> bool {
        let trace = &context.run.trace;
        let kernels = trace.profile.iter().flat_map(|profile| &profile.kernels);
        trace.coverage.searched_launches.is_some()
            || kernels
                .filter(|kernel| kernel.is_sampled)
                .any(|kernel| self.judges(context, &kernel.symbol))
    }

    fn judged_lines<'a>(&self, context: &RunContext<'a>) -> Vec<LineTraffic<'a>> {
        let is_judged = |line: &LineTraffic| self.judges(context, &line.first.kernel);
        uncoalesced_access::lines(context).into_iter().filter(is_judged).collect()
    }
}
