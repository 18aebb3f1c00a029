//! The wording that the rules about faults in kernels share.

use super::{Finding, RunContext};
use crate::evidence::{
    Fault, FaultKind, KernelFault, Object, Target, ThreadAccess, User, demangle,
};
use crate::util::words::counted;

/// Describes the first fault in a kernel, if it is of this kind.
pub(super) fn findings(
    context: &RunContext,
    kind: FaultKind,
    describe: fn(&RunContext, &KernelFault) -> Finding,
) -> Vec<Finding> {
    let trace = &context.run.trace;
    // One kernel's fault can cause any other in later kernels, so only the first is reported. None
    // is reported if another stream's work may not have been done, since that could cause them all.
    let is_unordered = trace.faults.iter().any(|fault| match fault {
        Fault::EarlyUse(early) => early.user == User::CopyIn,
        fault => matches!(fault, Fault::StreamRace(_)),
    });
    let first =
        trace.kernel_faults().next().filter(|_| !is_unordered).filter(|fault| fault.kind == kind);
    first.map(|fault| complete(context, fault, describe(context, fault))).into_iter().collect()
}

/// Adds the allocation and the launch. Any fault in a kernel lets the program print anything.
pub(super) fn complete(context: &RunContext, fault: &KernelFault, finding: Finding) -> Finding {
    let trace = &context.run.trace;
    let launch = fault.launch.map_or(&[][..], |site| trace.frames(site));
    let mut finding = finding.spoiling_output(true);
    if let Some(Target { object: Object::Allocation { site, .. }, .. }) = &fault.target {
        finding = finding.also(trace.frames(*site), "allocated here");
    }
    if finding.location.is_none() {
        finding.at(launch, "launched here")
    } else {
        finding.also(launch, "launched here")
    }
}

pub(super) fn kernel_name(fault: &KernelFault) -> String {
    if fault.kernel.is_empty() {
        "a kernel".to_owned()
    } else if is_in_library(fault) {
        "a kernel of Thrust or CUB".to_owned()
    } else {
        format!("`{}`", demangle(&fault.kernel))
    }
}

/// The names of these kernels run to several lines, and mean nothing to their caller.
pub(super) fn is_in_library(fault: &KernelFault) -> bool {
    ["cub::", "thrust::"].iter().any(|library| demangle(&fault.kernel).starts_with(library))
}

/// An argument of the launch as it is written, or else its number.
pub(super) fn argument(context: &RunContext, fault: &KernelFault, index: usize) -> String {
    let written = fault.launch.and_then(|site| context.written_launch(site)?.arguments.get(index));
    written.map_or(format!("argument {}", index.saturating_add(1)), |text| format!("`{text}`"))
}

/// Such as "thread 8 of block 3", or "thread (1, 2) of block (0, 4)".
pub(super) fn thread(access: &ThreadAccess) -> String {
    let place = |sides: [u32; 3]| match sides {
        [x, 0, 0] => x.to_string(),
        [x, y, 0] => format!("({x}, {y})"),
        [x, y, z] => format!("({x}, {y}, {z})"),
    };
    format!("thread {} of block {}", place(access.thread), place(access.block))
}

pub(super) fn verb(access: &ThreadAccess) -> &'static str {
    if access.is_write { "writes" } else { "reads" }
}

/// Such as "element 1000 of a 1000-element buffer allocated on line 10".
pub(super) fn element(context: &RunContext, fault: &KernelFault) -> String {
    let Some(target) = &fault.target else { return "memory".to_owned() };
    let width = target.element_bytes.max(1);
    let (index, size) = (target.offset.div_euclid(width as i64), target.bytes / width);
    match &target.object {
        Object::Allocation { site, is_freed } => {
            let line = context
                .run
                .trace
                .frames(*site)
                .first()
                .map(|at| format!(" allocated on line {}", at.line));
            let freed = if *is_freed { ", which has been freed" } else { "" };
            format!("element {index} of a {size}-element buffer{}{freed}", line.unwrap_or_default())
        }
        Object::Variable(name) | Object::Shared(Some(name)) if size == 1 && index == 0 => {
            format!("`{name}`")
        }
        Object::Variable(name) | Object::Shared(Some(name)) => {
            format!("element {index} of `{name}`, which has {}", counted(size, "element"))
        }
        // The compiler merges neighbouring accesses here, so the width may not be an element's.
        Object::Shared(None) => format!(
            "bytes {} to {} of dynamic shared memory, which has {}",
            target.offset,
            target.offset.saturating_add_unsigned(width - 1),
            counted(target.bytes, "byte")
        ),
        Object::Local => "past the end of a local array".to_owned(),
        Object::Nothing if (0..4096).contains(&target.offset) => {
            "through a null pointer".to_owned()
        }
        Object::Nothing => "an address that is not device memory".to_owned(),
    }
}
