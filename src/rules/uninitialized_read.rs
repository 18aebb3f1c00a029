use super::kernel_fault::{element, findings, kernel_name, thread};
use super::{Detector, Finding, Rule, RunContext, Severity, cuda_error};
use crate::evidence::{FaultKind, KernelFault, Op};

pub static RULE: Rule = Rule {
    id: "uninitialized-read",
    severity: Severity::Error,
    page: include_str!("uninitialized_read.md"),
    detector: Detector::Faults(detect),
};

fn detect(context: &RunContext) -> Vec<Finding> {
    // A copy or launch that failed has left its memory unwritten, and has a finding of its own.
    if cuda_error::first_failure(context).is_some_and(|call| {
        matches!(call.op, Op::Copy(_) | Op::Fill(_) | Op::Launch(_)) && !call.status.is_sticky()
    }) {
        return Vec::new();
    }
    findings(context, &[FaultKind::Uninitialized, FaultKind::UninitializedShared], describe)
}

fn describe(context: &RunContext, fault: &KernelFault) -> Finding {
    let access = &fault.access;
    RULE.finding(format!("{} reads memory that nothing has written", kernel_name(fault)))
        .at(&access.site.frames, &format!("{} reads {}", thread(access), element(context, fault)))
        .help(match fault.kind {
            FaultKind::UninitializedShared => "shared memory does not start at zero; write every element, then call `__syncthreads();`",
            _ => "`cudaMalloc` does not clear memory; fill all of it first, with `cudaMemcpy` or `cudaMemset`",
        })
}
