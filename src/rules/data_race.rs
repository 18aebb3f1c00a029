use super::kernel_fault::{element, findings, kernel_name, thread, verb};
use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{FaultKind, KernelFault, Object};

pub static RULE: Rule = Rule {
    id: "data-race",
    severity: Severity::Error,
    page: include_str!("data_race.md"),
    detector: Detector::Faults(|context| findings(context, FaultKind::Race, describe)),
};

fn describe(context: &RunContext, fault: &KernelFault) -> Finding {
    let (access, other) = (&fault.access, fault.other.as_ref().unwrap_or(&fault.access));
    // compute-sanitizer names the lines of a race, but not its threads.
    let [first, second] = [access, other]
        .map(|side| if fault.target.is_some() { thread(side) } else { "a thread".to_owned() });
    let is_one_line = access.site.frames.first() == other.site.frames.first();
    let is_shared =
        fault.target.as_ref().is_none_or(|target| matches!(target.object, Object::Shared(_)));
    let help = match (is_one_line, access.block == other.block && is_shared) {
        (false, true) => {
            "put `__syncthreads();` between these two lines; in a loop, put another after the reads"
        }
        (true, true) => {
            "use `atomicAdd` for a shared total; otherwise read into a variable, call `__syncthreads();`, then write"
        }
        (_, false) => {
            "use `atomicAdd` for a total, or write the results to a second array; `__syncthreads` waits only for the threads of one block"
        }
    };
    let other_side = format!("{second} {} it, and either of the two could go first", verb(other));
    let finding = RULE
        .finding(format!("two threads of {} race for the same memory", kernel_name(fault)))
        .at(&access.site.frames, &format!("{first} {} {}", verb(access), element(context, fault)))
        .help(help);
    if is_one_line {
        finding.note(other_side)
    } else {
        finding.also(&other.site.frames, &other_side)
    }
}
