use super::kernel_fault::{element, findings, is_in_library, kernel_name, thread, verb};
use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{FaultKind, KernelFault, Object};

pub static RULE: Rule = Rule {
    id: "out-of-bounds",
    severity: Severity::Error,
    page: include_str!("out_of_bounds.md"),
    detector: Detector::Faults(|context| findings(context, FaultKind::OutOfBounds, describe)),
};

fn describe(context: &RunContext, fault: &KernelFault) -> Finding {
    let help = match fault.target.as_ref().map(|target| &target.object) {
        Some(Object::Allocation { is_freed: true, .. }) => {
            "free it only after the last launch that uses it"
        }
        Some(Object::Shared(None)) => {
            "make the third launch parameter cover the highest index; it is in bytes, as in `<<<blocks, threads, count * sizeof(float)>>>`"
        }
        Some(Object::Shared(_) | Object::Local) => {
            "check that the index is below the array's size, and that the array is large enough for the block"
        }
        Some(Object::Nothing) => {
            "pass the kernel pointers from `cudaMalloc`, not host pointers, and check each index"
        }
        _ if is_in_library(fault) => {
            "check the ranges that you pass: each must begin and end inside its allocation"
        }
        _ => {
            "guard the access with `if (i < n)`, and check that the allocation has `n * sizeof(element)` bytes"
        }
    };
    let (access, verb) = (&fault.access, verb(&fault.access));
    RULE.finding(format!("{} {verb} out of bounds", kernel_name(fault)))
        .at(&access.site.frames, &format!("{} {verb} {}", thread(access), element(context, fault)))
        .help(help)
}
