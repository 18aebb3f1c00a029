use super::advice::{self, Advice};
use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{Counter, Profile, Waste};
use crate::util::words::amount;

pub static RULE: Rule = Rule {
    id: "contended-atomics",
    severity: Severity::Warning,
    page: include_str!("contended_atomics.md"),
    detector: Detector::Profile(detect),
};

fn detect(context: &RunContext, profile: &Profile) -> Vec<Finding> {
    advice::worth_giving(context, profile, Waste::AtomicContention).iter().map(describe).collect()
}

fn describe(advice: &Advice) -> Finding {
    let [global, shared] = [Counter::GlobalAtomics, Counter::SharedAtomics]
        .map(|counter| advice.on_worst_line(counter));
    let help = match global >= shared {
        true => {
            "let each block collect its own totals in a `__shared__` array, and after `__syncthreads()` add each of \
             those to global memory with one atomic; if the blocks are very many, launch fewer, with a grid-stride loop"
        }
        false => {
            "let each thread add up its own values in a local variable first, or combine a warp's values with \
             `__shfl_down_sync`, so that far fewer atomics are made"
        }
    };
    let finding = RULE
        .finding(format!(
            "{} atomics here go to a few addresses, and wait for each other",
            amount(global.max(shared))
        ))
        .help(help);
    advice.at_lines(finding, "atomics on the same memory are done one after another")
}
