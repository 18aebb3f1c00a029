use super::advice::{self, Advice};
use super::{Detector, Finding, Rule, RunContext, Severity};
use crate::evidence::{Profile, Saving, Waste};
use crate::util::words::counted;

pub static RULE: Rule = Rule {
    id: "too-few-blocks",
    severity: Severity::Warning,
    page: include_str!("too_few_blocks.md"),
    detector: Detector::Profile(detect),
};

fn detect(context: &RunContext, profile: &Profile) -> Vec<Finding> {
    let mut all = advice::worth_giving(context, profile, Waste::FewBlocks);
    // In a sweep the assignment chose the shape, and the student did not.
    all.retain(|advice| {
        let line = advice.launch_line(context).first();
        context.case.parameters.is_empty()
            && line.is_some_and(|at| !context.given.is_in_harness(at))
    });
    all.iter().map(|advice| describe(context, advice)).collect()
}

fn describe(context: &RunContext, advice: &Advice) -> Finding {
    let Saving { blocks, threads_per_block, .. } = *advice.saving;
    let shape = format!("{} of {}", counted(blocks, "block"), counted(threads_per_block, "thread"));
    let finding = RULE
        .finding(format!("`{}` is launched with too few threads to keep the GPU busy", advice.name()))
        .at(advice.launch_line(context), &format!("{shape}, and each thread goes through many elements"))
        .help(
            "give each thread fewer elements, and launch more blocks, as in `<<<(n + 255) / 256, 256>>>` with \
             `int i = blockIdx.x * blockDim.x + threadIdx.x;`",
        );
    advice.add_worth(finding)
}
