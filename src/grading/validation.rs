//! Finds weaknesses in an assignment's rubrics, by looking at its solution's runs.

use crate::assignment::Assignment;
use crate::case::matching;
use crate::checks::Review;
use crate::evidence::Evidence;

/// `evidence` is the solution's, and has a run without kernels for every case that tests output.
pub fn weaknesses(assignment: &Assignment, evidence: &Evidence) -> Vec<String> {
    assignment.scheme().review(evidence, weaknesses_in)
}

fn weaknesses_in(review: &Review) -> Vec<String> {
    let mut found = Vec::new();
    for run in review.runs() {
        if run.matched.iter().any(matching::tolerates_zeros) {
            found.push(format!(
                "in case `{}`, the tolerance is so wide that all-zero output passes",
                run.context.case.name
            ));
        }
    }
    let passes_without_kernels: Vec<bool> = review
        .runs()
        .filter_map(|run| {
            Some(run.is_still_right_in(run.runs.without_kernels.as_ref()?.as_ref().ok()?))
        })
        .collect();
    // One case may rightly pass without kernels, such as a case with no elements.
    if !passes_without_kernels.is_empty() && passes_without_kernels.iter().all(|&passes| passes) {
        found.push(
            "the solution passes the output rubrics with its kernels skipped; expect something \
             that only a kernel can produce"
                .to_owned(),
        );
    }
    found
}
