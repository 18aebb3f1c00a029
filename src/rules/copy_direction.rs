use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{Call, CopyKind, Op, Space};

pub static RULE: Rule = Rule {
    id: "copy-direction",
    severity: Severity::Warning,
    page: include_str!("copy_direction.md"),
    detector: Detector::Trace(detect),
};

fn detect(context: &RunContext) -> Vec<Finding> {
    context.distinct_calls().filter_map(|call| describe(context, call)).collect()
}

fn describe(context: &RunContext, call: &Call) -> Option<Finding> {
    let Op::Copy(copy) = &call.op else { return None };
    let claimed = match copy.kind {
        _ if copy.bytes == 0 => return None,
        CopyKind::HostToHost => [false, false],
        CopyKind::HostToDevice => [false, true],
        CopyKind::DeviceToHost => [true, false],
        CopyKind::DeviceToDevice | CopyKind::Inferred | CopyKind::Invalid => return None,
    };
    let buffers = [copy.from, copy.to].map(|address| {
        context.history.allocation_at(address).filter(|found| found.space == Space::Device)
    });
    let (wrong, buffer) =
        [0, 1].into_iter().find_map(|end| Some((end, buffers[end].filter(|_| !claimed[end])?)))?;
    let [from, to] =
        [0, 1].map(|end| if claimed[end] || buffers[end].is_some() { "Device" } else { "Host" });
    let end = ["source", "destination"][wrong];
    let finding = RULE
        .finding("the direction of this copy does not match its pointers")
        .at(context.frames(call), &format!("this says that the {end} is on the host"))
        .also(context.frames(buffer.call), &format!("but the {end} is device memory, from here"))
        .note("CUDA accepts this copy, but does not promise to")
        .help(format!(
            "if the two pointers are the ones that you meant, write `cudaMemcpy{from}To{to}`"
        ));
    Some(finding)
}
