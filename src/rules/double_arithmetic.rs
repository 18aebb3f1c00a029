use super::advice::{self, Advice};
use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{Profile, Waste};

pub static RULE: Rule = Rule {
    id: "double-arithmetic",
    severity: Severity::Warning,
    page: include_str!("double_arithmetic.md"),
    detector: Detector::Profile(detect),
};

fn detect(context: &RunContext, profile: &Profile) -> Vec<Finding> {
    advice::worth_giving(context, profile, Waste::DoubleArithmetic).iter().map(describe).collect()
}

fn describe(advice: &Advice) -> Finding {
    let finding = RULE
        .finding(format!("`{}` keeps its data in floats, but computes with doubles", advice.name()))
        .note("a constant such as `0.5` or `M_PI` is a double, and makes the whole expression one")
        .help(
            "write constants with an `f`, as in `0.5f`, and use `float` for local variables; keep a `double` only where \
             you need its accuracy",
        );
    advice.at_lines(finding, "this arithmetic is done in double precision")
}
