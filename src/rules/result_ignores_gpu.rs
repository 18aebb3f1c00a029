use super::{Detector, Finding, Rule, RunContext, Severity};

pub static RULE: Rule = Rule {
    id: "result-ignores-gpu",
    severity: Severity::Error,
    page: include_str!("result_ignores_gpu.md"),
    detector: Detector::Rubric,
};

pub fn no_kernel_ran(context: &RunContext) -> Finding {
    let written = context.build.own_kernels().next();
    RULE.finding("no kernel ran, so nothing was computed on the GPU").help(match written {
        Some(kernel) => {
            format!("launch your kernel: `{}<<<blocks, threads>>>(...);`", kernel.name())
        }
        None => {
            "do the work in a `__global__` function, and launch it with `<<<blocks, threads>>>`"
                .to_owned()
        }
    })
}

pub fn same_without_kernels(line: &str) -> Finding {
    RULE.finding("the answer does not come from the GPU")
        .note(format!("with every kernel skipped, the program still prints: {line}"))
        .help(
            "copy the kernel's result back with `cudaMemcpy(..., cudaMemcpyDeviceToHost)`, into an \
             array that does not already hold the CPU's answer, and print or compare that",
        )
}
