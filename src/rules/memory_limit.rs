use super::{Detector, Finding, Rule, RunContext, Severity, cuda_error};
use crate::evidence::{Ending, Limit, Op};

pub static RULE: Rule = Rule {
    id: "memory-limit",
    severity: Severity::Error,
    page: include_str!("memory_limit.md"),
    detector: Detector::Ending(detect),
};

pub(super) const CAST_FIRST: &str = "work the size out in 64 bits, by casting the first factor: `(size_t)rows * columns * sizeof(element)`";

fn detect(context: &RunContext) -> Vec<Finding> {
    let limits = context.limits;
    let help = "check how the size is worked out, and free what you no longer need";
    let refused = cuda_error::first_failure(context).filter(|call| call.over_limit);
    let finding = match (refused.map(|call| (call, &call.op)), context.run.ending) {
        (Some((call, &Op::Allocate { bytes, .. })), _) if (bytes as i64) < 0 => RULE
            .finding(
                "the size of this allocation is negative, most likely because an `int` overflowed",
            )
            .at(context.frames(call), &format!("this asks for {} bytes", bytes as i64))
            .note("an `int` holds at most 2147483647, and a larger product turns negative")
            .help(CAST_FIRST),
        (Some((call, Op::Allocate { bytes, .. })), _) => RULE
            .finding(format!(
                "the program asked CUDA for more than the {} MiB allowed",
                limits.device_memory_mib
            ))
            .at(context.frames(call), &format!("this request for {bytes} bytes was refused"))
            .help(help),
        (_, Ending::Stopped(Limit::Memory)) => RULE
            .finding(format!(
                "the program was stopped for using more than {} MiB of host memory",
                limits.memory_mib
            ))
            .help(help),
        (_, Ending::Stopped(Limit::Processes)) => RULE
            .finding(format!(
                "the program was stopped for starting more than {} processes",
                limits.processes
            ))
            .help("look for `fork` or `system` in a loop"),
        _ => return Vec::new(),
    };
    vec![finding.spoiling_output(true)]
}
