use super::history::BadFree;
use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::Call;
use crate::util::words::counted;

pub static RULE: Rule = Rule {
    id: "invalid-free",
    severity: Severity::Error,
    page: include_str!("invalid_free.md"),
    detector: Detector::Trace(detect),
};

fn detect(context: &RunContext) -> Vec<Finding> {
    let frees = context.history.bad_frees.iter();
    frees.map(|(call, fault)| describe(context, call, *fault).causing_abort(context)).collect()
}

fn describe(context: &RunContext, call: &Call, fault: BadFree) -> Finding {
    let variable = context.written(call).and_then(|written| written.variable(0));
    let pointer = variable.map_or("this pointer".to_owned(), |variable| format!("`{variable}`"));
    let (here, api) = (context.frames(call), &call.api);
    match fault {
        BadFree::Twice { first, allocation } => RULE
            .finding(format!("{pointer} is freed twice"))
            .at(here, "freed again here")
            .also(context.frames(first), "first freed here")
            .also(context.frames(allocation), "allocated here")
            .help("free each allocation once; check whether this line was meant for another pointer"),
        BadFree::Inside { allocation, offset } => RULE
            .finding(format!("{pointer} points {} into an allocation, not at its start", counted(offset, "byte")))
            .at(here, "so this frees nothing")
            .also(context.frames(allocation), "allocated here")
            .help(format!("keep the pointer that `{}` gave you, and free that one", allocation.api)),
        BadFree::WrongFunction { allocation, right } => RULE
            .finding(format!("`{api}` cannot free memory from `{}`", allocation.api))
            .at(here, "so this frees nothing")
            .also(context.frames(allocation), "allocated here")
            .help(format!("call `{right}` instead")),
        BadFree::Unknown => RULE
            .finding(format!("{pointer} was not allocated by CUDA, so `{api}` cannot free it"))
            .at(here, "this call fails")
            .help("pass the device pointer itself, without `&`; use `free` for `malloc` and `delete[]` for `new[]`"),
    }
}
