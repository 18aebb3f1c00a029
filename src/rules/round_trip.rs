use super::advice;
use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{Profile, RoundTrip};

pub static RULE: Rule = Rule {
    id: "round-trip",
    severity: Severity::Warning,
    page: include_str!("round_trip.md"),
    detector: Detector::Profile(detect),
};

fn detect(context: &RunContext, profile: &Profile) -> Vec<Finding> {
    let (trace, whole_ms) = (&context.run.trace, profile.totals.elapsed_ms);
    let describe = |trip: &RoundTrip| {
        let how_often =
            if trip.times > 1 { format!(", {} times", trip.times) } else { String::new() };
        let finding = RULE
            .finding(format!("this copies data back to the GPU that came from there unchanged{how_often}"))
            .at(trace.frames(trip.to_device), "copied back to the GPU here")
            .also(trace.frames(trip.to_host), "copied to the host here")
            .help(
                "leave the data on the GPU, and pass its device pointer to the next kernel; copy it to the host only \
                 when the host needs it",
            );
        advice::with_saving(
            finding,
            profile,
            trip.ms,
            ("all the kernels and copies take", whole_ms),
        )
    };
    let is_the_students = |trip: &&RoundTrip| {
        trace.frames(trip.to_device).first().is_some_and(|at| !context.given.is_in_harness(at))
    };
    // A program that only copies is measuring or trying out the copies.
    let matters =
        |trip: &&RoundTrip| trip.ms >= advice::MIN_SHARE * whole_ms && trace.ran_a_kernel();
    profile.round_trips.iter().filter(is_the_students).filter(matters).map(describe).collect()
}
