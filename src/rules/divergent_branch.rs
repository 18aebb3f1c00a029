use super::advice::{self, Advice};
use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{Profile, Waste};

pub static RULE: Rule = Rule {
    id: "divergent-branch",
    severity: Severity::Warning,
    page: include_str!("divergent_branch.md"),
    detector: Detector::Profile(detect),
};

fn detect(context: &RunContext, profile: &Profile) -> Vec<Finding> {
    advice::worth_giving(context, profile, Waste::Divergence).iter().map(describe).collect()
}

fn describe(advice: &Advice) -> Finding {
    let finding = RULE
        .finding("this branch splits the threads of a warp, so the warp runs each side in turn")
        .note("a warp is 32 threads with neighbouring numbers, and it runs one instruction at a time")
        .help(
            "give neighbouring threads the same kind of work: test `threadIdx.x < count` or `threadIdx.x / 32` in place \
             of `threadIdx.x % 2`, and compute each thread's element from its number; if the data decides the branch, \
             sort or group the data first",
        );
    advice.at_lines(finding, "some threads go one way here, while the others wait")
}
