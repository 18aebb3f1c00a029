use super::advice::{self, Advice};
use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{Counter, Profile, Waste};

pub static RULE: Rule = Rule {
    id: "bank-conflict",
    severity: Severity::Warning,
    page: include_str!("bank_conflict.md"),
    detector: Detector::Profile(detect),
};

fn detect(context: &RunContext, profile: &Profile) -> Vec<Finding> {
    advice::worth_giving(context, profile, Waste::BankConflicts).iter().map(describe).collect()
}

fn describe(advice: &Advice) -> Finding {
    let [passes, conflicts] = [Counter::SharedPasses, Counter::BankConflicts]
        .map(|counter| advice.on_worst_line(counter) as f64);
    let times = (passes / (passes - conflicts).max(1.0) * 10.0).round() / 10.0;
    let finding = RULE
        .finding(format!("bank conflicts make this use of shared memory {times} times as slow"))
        .note("shared memory has 32 banks, and words that are 32 apart are in the same one; threads that use one bank take turns")
        .help(
            "if the threads go down a column of a 2D array, add 1 to the length of its rows, as in `tile[32][32 + 1]`; \
             otherwise change the index so that thread `t` uses element `t`, as in `cells[t] += cells[t + step]`",
        );
    advice.at_lines(finding, "threads of one warp use different words of the same bank")
}
