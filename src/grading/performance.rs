//! The rubrics about how well a program uses the GPU.

use super::review::RunReview;
use super::verdict::{Judgement, Verdict};
use crate::assignment::check::{Check, Coalesces, Measure, Occupancy, Speed};
use crate::evidence::Times;
use crate::rules::low_occupancy::{self, Shape};
use crate::rules::uncoalesced_access::{self, LineTraffic};
use crate::rules::{Finding, RunContext};

/// Added to both times, so that the jitter of a launch cannot decide between two short ones.
const JITTER_MS: f64 = 0.05;

fn judged_shapes<'a>(check: &Occupancy, context: &RunContext<'a>) -> Vec<Shape<'a>> {
    low_occupancy::shapes(context)
        .into_iter()
        .filter(|shape| shape.kernel.is_chosen_by(&check.kernel))
        .collect()
}

fn judged_lines<'a>(check: &Coalesces, context: &RunContext<'a>) -> Vec<LineTraffic<'a>> {
    let is_judged = |line: &LineTraffic| {
        context
            .build
            .kernel(&line.first.kernel)
            .is_some_and(|kernel| kernel.is_chosen_by(&check.kernel))
    };
    uncoalesced_access::lines(context).into_iter().filter(is_judged).collect()
}

/// Where a run falls below a rubric's own threshold, which may be stricter than the rule's.
pub(super) fn shortfalls(check: &Check, context: &RunContext) -> Vec<Finding> {
    match check {
        Check::Occupancy(check) => {
            let low = judged_shapes(check, context)
                .into_iter()
                .filter(|shape| shape.occupancy.fraction < check.min);
            low.map(|shape| low_occupancy::finding(context, &shape)).collect()
        }
        Check::Coalesces(check) => {
            let low = judged_lines(check, context)
                .into_iter()
                .filter(|line| line.efficiency < check.min_efficiency);
            low.map(|line| uncoalesced_access::finding(&line)).collect()
        }
        _ => Vec::new(),
    }
}

fn at_least(values: impl Iterator<Item = f64>, least: f64, what: &str, if_none: &str) -> Verdict {
    match values.min_by(f64::total_cmp) {
        None => Verdict::skipped(if_none),
        Some(lowest) if lowest >= least => Verdict::PASSED,
        Some(lowest) => Verdict::failed(format!(
            "{what} is {:.0}%, and {:.0}% is needed",
            lowest * 100.0,
            least * 100.0
        )),
    }
}

pub(super) fn occupancy(check: &Occupancy, run: &RunReview) -> Verdict {
    let fractions =
        judged_shapes(check, &run.context).into_iter().map(|shape| shape.occupancy.fraction);
    at_least(fractions, check.min, "occupancy", "the kernel never ran")
}

pub(super) fn coalesces(check: &Coalesces, run: &RunReview) -> Verdict {
    let trace = &run.context.run.trace;
    if trace.ran_a_kernel() && !trace.examined {
        return Verdict::not_checked(
            "accesses are counted on the CPU device, which cannot run this program",
        );
    }
    let efficiencies = judged_lines(check, &run.context).into_iter().map(|line| line.efficiency);
    at_least(efficiencies, check.min_efficiency, "efficiency", "no kernel used global memory")
}

pub(super) fn speed(check: &Speed, run: &RunReview) -> Judgement {
    run.require_right_output()?;
    let times = run.runs.times.as_ref().ok_or_else(|| Verdict::skipped("no kernel ran"))?;
    let measure = |times: Times| match check.measure {
        Measure::Kernels => times.kernels_ms,
        Measure::Transfers => times.transfers_ms,
        Measure::Total => times.kernels_ms + times.transfers_ms,
    };
    let [own, solution] = times.as_ref().map_err(Verdict::not_checked)?.map(measure);
    let ratio = (own + JITTER_MS) / (solution + JITTER_MS);
    let share = if ratio <= check.full_at {
        1.0
    } else {
        ((check.zero_at - ratio) / (check.zero_at - check.full_at)).max(0.0)
    };
    Ok(Verdict::partly(
        share,
        format!(
            "{own:.3} ms, which is {ratio:.2} times the solution's time; full points up to {}",
            check.full_at
        ),
    ))
}
