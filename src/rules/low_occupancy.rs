use super::{Detector, Finding, Rule, RunContext, Severity, advice};
use crate::cuda::arch::Arch;
use crate::cuda::occupancy::{Demand, Limiter, Multiprocessor, Occupancy, WARP_THREADS};
use crate::evidence::{Call, Kernel, Launch, Waste};

pub static RULE: Rule = Rule {
    id: "low-occupancy",
    severity: Severity::Warning,
    page: include_str!("low_occupancy.md"),
    detector: Detector::Trace(detect),
};

/// The rule warns below this occupancy.
const LOW: f64 = 0.5;
/// A launch smaller than this cannot fill a GPU, whatever its occupancy.
const MIN_THREADS: u64 = 1 << 14;
const LARGER_BLOCKS: &str = "use blocks of 128 or 256 threads";

/// A block size and a size of shared memory with which one of the student's kernels was launched.
pub struct LaunchShape<'a> {
    pub call: &'a Call,
    pub launch: &'a Launch,
    pub kernel: &'a Kernel,
    pub occupancy: Occupancy,
}

/// Each distinct shape, judged for the assignment's architecture.
pub fn shapes<'a>(context: &RunContext<'a>) -> Vec<LaunchShape<'a>> {
    let multiprocessor = Multiprocessor::of(Arch(context.build.arch));
    let mut shapes: Vec<LaunchShape> = Vec::new();
    for (call, launch) in context.run.trace.launches().filter(|(call, _)| call.succeeded()) {
        let is_known = |shape: &LaunchShape| {
            (&shape.launch.kernel, shape.launch.block, shape.launch.shared_bytes)
                == (&launch.kernel, launch.block, launch.shared_bytes)
        };
        if let Some(kernel) = context
            .build
            .kernel(&launch.kernel)
            .filter(|kernel| kernel.location.is_some() && !shapes.iter().any(is_known))
        {
            let occupancy = multiprocessor.occupancy(Demand::of(
                kernel,
                launch.threads_per_block(),
                launch.shared_bytes,
            ));
            shapes.push(LaunchShape { call, launch, kernel, occupancy });
        }
    }
    shapes
}

fn detect(context: &RunContext) -> Vec<Finding> {
    // In a sweep the assignment chose the shape, and the student did not.
    if !context.case.parameters.is_empty() {
        return Vec::new();
    }
    let profile = context.run.trace.profile.as_ref();
    let small_blocks = profile
        .map_or(Vec::new(), |profile| advice::worth_giving(context, profile, Waste::SmallBlocks));
    let describe = |shape: &LaunchShape| {
        let (launch, block) = (shape.launch, shape.launch.threads_per_block());
        let advice = small_blocks.iter().find(|advice| {
            advice.kernel.symbol == launch.kernel && advice.saving.threads_per_block == block
        });
        let threads = launch.grid.iter().fold(block, |all, &side| all.saturating_mul(side.into()));
        let is_low = shape.occupancy.fraction < LOW || block < WARP_THREADS;
        match advice {
            Some(advice) if is_low => Some(advice.add_worth(finding(context, shape))),
            Some(advice) => Some(advice.add_worth(slow_to_start(context, shape))),
            None => (is_low && threads >= MIN_THREADS).then(|| finding(context, shape)),
        }
    };
    shapes(context).iter().filter_map(describe).collect()
}

fn slow_to_start(
    context: &RunContext,
    LaunchShape { call, launch, kernel, .. }: &LaunchShape,
) -> Finding {
    RULE.finding(format!("the blocks of `{}` are too small to keep the GPU busy", kernel.name()))
        .at(context.frames(call), &format!("each block has {} threads", launch.threads_per_block()))
        .help(LARGER_BLOCKS)
}

pub fn finding(context: &RunContext, shape: &LaunchShape) -> Finding {
    let LaunchShape { call, launch, kernel, occupancy } = shape;
    let (cause, help) = match occupancy.limiter {
        Limiter::Registers => (
            format!("each thread takes {} registers", kernel.registers),
            "use fewer local variables and arrays at the same time, or add `__launch_bounds__`",
        ),
        Limiter::SharedMemory => (
            format!(
                "each block takes {} bytes of shared memory",
                kernel.shared_bytes + launch.shared_bytes
            ),
            "use less shared memory in each block, or give each block more threads",
        ),
        Limiter::Blocks | Limiter::Warps | Limiter::Barriers => {
            (format!("each block has {} threads", launch.threads_per_block()), LARGER_BLOCKS)
        }
    };
    RULE.finding(format!(
        "`{}` can fill only {:.0}% of a multiprocessor on {}",
        kernel.name(),
        occupancy.fraction * 100.0,
        kernel.arch
    ))
    .at(context.frames(call), &format!("limited by {}: {cause}", occupancy.limiter.noun()))
    .help(help)
}
