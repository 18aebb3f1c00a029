use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{BufferMisuse, BufferNote, CopyKind, Op, demangle};

pub static RULE: Rule = Rule {
    id: "unused-result",
    severity: Severity::Warning,
    page: include_str!("unused_result.md"),
    detector: Detector::Faults(detect),
};

fn detect(context: &RunContext) -> Vec<Finding> {
    let notes = context.run.trace.buffer_notes.iter();
    notes.filter_map(|note| describe(context, note)).collect()
}

fn describe(context: &RunContext, note: &BufferNote) -> Option<Finding> {
    let BufferMisuse::Unread { overwritten_by } = note.oddity else { return None };
    let (trace, kernel) = (&context.run.trace, demangle(&note.kernel));
    context.build.kernel(&note.kernel)?.location.as_ref()?;
    // A call that failed, or an early end, may be why nothing read it.
    if trace.calls.iter().any(|call| matches!(call.op, Op::Copy(_)) && !call.succeeded())
        || !(context.completed() || overwritten_by.is_some())
    {
        return None;
    }
    let overwriter = overwritten_by.map_or(&[][..], |site| trace.frames(site));
    let call = context
        .distinct_calls()
        .find(|call| !overwriter.is_empty() && context.frames(call) == overwriter);
    let finding = match call.map(|call| &call.op) {
        Some(op) => {
            let help = match op {
                Op::Copy(copy) if copy.kind == CopyKind::HostToDevice => {
                    "to bring the result back, put the host's array first: \
                     `cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost);`"
                }
                _ => "move this call before the launch, or copy the result back before it",
            };
            RULE.finding(format!("this overwrites the result of `{kernel}` before anything has read it"))
                .at(overwriter, "overwritten here")
                .also(trace.frames(note.launch), "the result is computed here")
                .help(help)
        }
        None => RULE
            .finding(format!("nothing ever reads the result of `{kernel}`"))
            .at(trace.frames(note.launch), "the result is computed here")
            .also(note.allocation.map_or(&[], |site| trace.frames(site)), "it stays in this buffer")
            .help("copy it back after the launch: `cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost);`"),
    };
    // A benchmark rightly launches a kernel only to time it.
    let is_timed =
        trace.calls.iter().any(|call| matches!(call.op, Op::ElapsedTime { .. } | Op::ReadClock {}));
    Some(finding.causing_wrong_answer().needing_symptom(is_timed))
}
