use super::advice::{self, Advice};
use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{Counter, Profile, Waste};
use crate::util::words::amount;

pub static RULE: Rule = Rule {
    id: "idle-threads",
    severity: Severity::Warning,
    page: include_str!("idle_threads.md"),
    detector: Detector::Profile(detect),
};

fn detect(context: &RunContext, profile: &Profile) -> Vec<Finding> {
    advice::worth_giving(context, profile, Waste::IdleThreads)
        .iter()
        .map(|advice| describe(context, advice))
        .collect()
}

fn describe(context: &RunContext, advice: &Advice) -> Finding {
    let [launched, working] = [Counter::ThreadsLaunched, Counter::ThreadsWorking]
        .map(|counter| advice.kernel.counters.get(counter));
    let finding = RULE
        .finding(format!(
            "only {} of the {} threads launched for `{}` do any work",
            amount(working),
            amount(launched),
            advice.name()
        ))
        .help(
            "launch one thread for each piece of work, and let each compute its place from its number, as in \
             `int index = thread * step;` in place of `if (thread % step == 0)`",
        );
    let finding = advice.at_lines(finding, "the other threads end here, without using any memory");
    finding.also(advice.launch_line(context), "launched here")
}
