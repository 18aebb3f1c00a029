use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{Call, Kernel, Op, Space};
use crate::source::syntax::{Syntax, WrittenCall};

pub static RULE: Rule = Rule {
    id: "missing-sync",
    severity: Severity::Error,
    page: include_str!("missing_sync.md"),
    detector: Detector::Trace(detect),
};

const ADD_A_WAIT: &str = "add `cudaDeviceSynchronize();` after the launch";

/// Parts of the names of the calls that can wait.
const WAITS: &[&str] = &["Synchronize", "Query", "cudaMemcpy", "cudaFree", "cudaDeviceReset", "cudaThreadExit"];

fn detect(context: &RunContext) -> Vec<Finding> {
    let unwaited = &context.history.unwaited;
    let prints = |call: &Call| kernel(context, call).is_some_and(|kernel| kernel.prints);
    // One wait at the end mends them all, so there is one finding: at a launch that loses output,
    // or else at the last.
    let launch = unwaited.iter().rfind(|call| prints(call)).or(unwaited.last());
    let Some(launch) = launch.filter(|_| context.completed()) else { return Vec::new() };

    let name = kernel(context, launch).map_or("the kernel".to_owned(), |kernel| format!("`{}`", kernel.name()));
    let mut finding = RULE
        .finding(format!("the program ends without waiting for {name}"))
        .at(context.frames(launch), "launched here, and nothing waits for it")
        .note(if prints(launch) {
            "a kernel's `printf` reaches the screen only when the host waits, so this output can be lost"
        } else {
            "a launch only queues the kernel, so it may not have finished, or even started"
        })
        .help(ADD_A_WAIT);
    if let Some(wait) = context.history.unrelated_wait {
        finding = finding.also(context.frames(wait), "this waits for other work, which does not include the kernel");
    }
    let host_sees_results = context.history.allocations.iter().any(|allocation| allocation.space != Space::Device);
    vec![finding.spoiling_output(prints(launch) || host_sees_results)]
}

fn kernel<'a>(context: &'a RunContext, call: &Call) -> Option<&'a Kernel> {
    let Op::Launch(launch) = &call.op else { return None };
    context.build.kernel(&launch.kernel)
}

/// Speaks only if no call that might wait could possibly run after the last launch.
pub(super) fn advise(syntax: &Syntax) -> Vec<Finding> {
    let Some(position) = syntax.calls.iter().rposition(|call| call.is_launch) else { return Vec::new() };
    let launch = &syntax.calls[position];
    let could_follow = |(index, call): &(usize, &WrittenCall)| {
        *index > position || call.function != launch.function || (call.in_loop && launch.in_loop)
    };
    let mut later = syntax.calls.iter().enumerate().filter(could_follow);
    if later.any(|(_, call)| WAITS.iter().any(|wait| call.name.contains(wait)))
        || WAITS.iter().any(|wait| syntax.a_macro_mentions(wait))
    {
        return Vec::new();
    }
    let finding = RULE.finding(format!("nothing seems to wait for `{}`", launch.name));
    vec![finding.at(std::slice::from_ref(&launch.location), "launched here").help(ADD_A_WAIT)]
}
