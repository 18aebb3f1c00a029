use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{Call, Location, Op};
use crate::util::words::counted;

pub static RULE: Rule = Rule {
    id: "unchecked-error",
    severity: Severity::Warning,
    page: include_str!("unchecked_error.md"),
    detector: Detector::Trace(detect),
};

const HELP: &str = "test what each call returns against `cudaSuccess`, and call `cudaGetLastError()` after each launch";

fn detect(context: &RunContext) -> Vec<Finding> {
    let calls = &context.run.trace.calls;
    // CUDA keeps an error until it is asked for, so one `cudaGetLastError` covers all earlier calls.
    let is_poll = |call: &Call| call.api.ends_with("LastError") && !is_discarded(context, call);
    let unpolled = &calls[calls.iter().rposition(is_poll).map_or(0, |last| last + 1)..];
    let is_unchecked = |call: &&Call| match call.op {
        Op::Launch(_) => {
            context.run.trace.sites.get(call.site).is_some_and(|site| !site.in_library)
        }
        Op::Allocate { .. } | Op::Copy(_) => is_discarded(context, call),
        _ => false,
    };
    let mut lines: Vec<&Location> = Vec::new();
    for at in unpolled.iter().filter(is_unchecked).filter_map(|call| context.frames(call).first()) {
        lines.extend((!lines.contains(&at)).then_some(at));
    }
    lines.retain(|at| !context.given.is_in_harness(at));
    lines.sort_by_key(|at| !context.given.is_own(at));
    // A program that was cut short may not have reached its check.
    let Some(&first) = lines.first().filter(|_| context.ended_normally()) else {
        return Vec::new();
    };
    let finding = RULE
        .finding("if this fails, the program will not notice")
        .at(std::slice::from_ref(first), "nothing checks whether this succeeded")
        .help(HELP);
    vec![match lines.len() as u64 - 1 {
        0 => finding,
        others => finding.note(format!("the same mistake is on {}", counted(others, "other line"))),
    }]
}

fn is_discarded(context: &RunContext, call: &Call) -> bool {
    context.written(call).is_some_and(|written| written.discards_result)
}

/// The finding for a program that mishandled a call which cugrade made fail.
pub fn after_injection(context: &RunContext, failed: &Call, what_happened: &str) -> Finding {
    RULE.finding(format!("when this call was made to fail, the program {what_happened}"))
        .at(context.frames(failed), "cugrade made this call fail, as a test")
        .help(format!("{HELP}; on a failure, print `cudaGetErrorString(error)` and exit with 1"))
}
