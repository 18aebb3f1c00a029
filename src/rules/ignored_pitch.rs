use super::{Detector, Finding, Rule, RunContext, Severity, uninitialized_read};
use crate::evidence::{BufferMisuse, BufferNote, demangle};

pub static RULE: Rule = Rule {
    id: "ignored-pitch",
    severity: Severity::Error,
    page: include_str!("ignored_pitch.md"),
    detector: Detector::Faults(detect),
};

fn detect(context: &RunContext) -> Vec<Finding> {
    context.run.trace.buffer_notes.iter().filter_map(|note| describe(context, note)).collect()
}

fn describe(context: &RunContext, note: &BufferNote) -> Option<Finding> {
    let BufferMisuse::IgnoredPitch { furthest, pitch, row_bytes } = &note.oddity else {
        return None;
    };
    let trace = &context.run.trace;
    let label =
        format!("this takes rows to be {row_bytes} bytes apart, but they are {pitch} apart");
    let finding = RULE
        .finding(format!("`{}` indexes a pitched buffer by its width", demangle(&note.kernel)))
        .at(&furthest.frames, &label)
        .also(note.allocation.map_or(&[], |site| trace.frames(site)), "this pads each row")
        .help(
            "pass the pitch to the kernel, and find each row in bytes: \
             `float *row = (float *)((char *)base + y * pitch);`, then use `row[x]`",
        );
    Some(finding.causing_wrong_answer().causing(&uninitialized_read::RULE))
}
