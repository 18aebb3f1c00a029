use super::kernel_fault::{findings, kernel_name};
use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{FaultCause, FaultKind, KernelFault};

pub static RULE: Rule = Rule {
    id: "stack-overflow",
    severity: Severity::Error,
    page: include_str!("stack_overflow.md"),
    detector: Detector::Faults(|context| findings(context, FaultKind::StackOverflow, describe)),
};

fn describe(_: &RunContext, fault: &KernelFault) -> Finding {
    let label = match fault.cause {
        Some(FaultCause::Recursion { stack_bytes, call_bytes }) => format!(
            "each call takes {call_bytes} of the stack's {stack_bytes} bytes, so only {} fit",
            stack_bytes / call_bytes.max(1)
        ),
        _ => String::new(),
    };
    RULE.finding(format!("the recursion in {} overflows a thread's stack", kernel_name(fault)))
        .at(&fault.access.site.frames, &label)
        .help(
            "use a loop, or make the stack larger before the launch, as in \
             `cudaDeviceSetLimit(cudaLimitStackSize, 32768);`",
        )
}
