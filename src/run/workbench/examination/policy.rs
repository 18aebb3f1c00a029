//! Who must look at a GPU's run, and whose word counts. All of it is a pure function of the runs.

use crate::evidence::{Ending, Run, Trace};
use crate::run::device::{Confirmation, Tool, confirm_calls};

/// compute-sanitizer checks this many launches in a row, and at most this many such windows.
const WINDOW_LAUNCHES: u64 = 256;
const MAX_WINDOWS: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GpuRun {
    NoKernel,
    /// A limit stopped the host's code.
    StoppedOnHost,
    /// Time ran out in a kernel.
    StuckInKernel,
    /// It crashed, or one of its kernels failed.
    Failed,
    Finished,
}

/// How the CPU device's run compares with the GPU's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Twin {
    /// It could not run the program, or ended in another way. That proves little, since the program
    /// may need a newer card.
    Unusable,
    /// It used up its effort before the program's end.
    Partial(Partial),
    HasFault,
    /// It did the same work, but lacks a free or a wait that the GPU's trace claims, or has more.
    Contradicts,
    MadeOtherLaunches,
    Agrees,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Partial {
    pub has_fault: bool,
    /// It saw a use of unwritten memory, and only whole runs can show whether that matters.
    pub has_doubt: bool,
    /// One launch was too large for it, so a whole run would give up there too.
    pub stopped_in_launch: bool,
    /// The GPU later launched a kernel, or a shape, that the twin did not reach.
    pub missed_a_shape: bool,
}

#[derive(Debug, PartialEq)]
pub enum Plan {
    /// The twin's trace and ending count, since what a GPU does after a fault is luck, and its
    /// calls are only the program's word.
    TwinCounts,
    /// Run the whole program on the CPU device, and ask again.
    RunWholeOnCpu,
    GpuCounts {
        takes_findings: bool,
        then_sanitize: &'static [Tool],
    },
}

pub fn plan(gpu: GpuRun, twin: Twin) -> Plan {
    use GpuRun::{Failed, Finished, NoKernel, StoppedOnHost, StuckInKernel};
    let gpu_counts = |takes_findings, tools: &'static [Tool]| {
        // A kernel that does not end would not end under the sanitizer either.
        let then_sanitize = if gpu == StuckInKernel { &[] } else { tools };
        Plan::GpuCounts { takes_findings, then_sanitize }
    };
    match (gpu, twin) {
        (NoKernel, _) => gpu_counts(false, &[]),
        (_, Twin::HasFault) => Plan::TwinCounts,
        (_, Twin::Partial(Partial { has_fault: true, .. })) => gpu_counts(true, &[]),
        (StoppedOnHost, _) => gpu_counts(false, &[]),
        (_, Twin::Contradicts) => Plan::TwinCounts,
        (Finished, Twin::Partial(partial)) if !partial.has_doubt => {
            gpu_counts(true, if partial.missed_a_shape { &Tool::ALL } else { &[] })
        }
        (_, Twin::Partial(partial)) if !partial.stopped_in_launch => Plan::RunWholeOnCpu,
        (Finished | Failed | StuckInKernel, Twin::Partial(_) | Twin::Unusable) => {
            gpu_counts(false, &Tool::ALL)
        }
        (_, Twin::MadeOtherLaunches) => gpu_counts(true, &[Tool::Memory]),
        (_, Twin::Agrees) => gpu_counts(true, &[]),
    }
}

impl GpuRun {
    pub fn of(run: &Run) -> GpuRun {
        let has_failed_kernel = run.trace.calls.iter().any(|call| call.status.is_sticky());
        match run.ending {
            _ if run.trace.coverage.has_every_call() && !run.trace.ran_a_kernel() => {
                GpuRun::NoKernel
            }
            _ if run.is_stuck_in_kernel() => GpuRun::StuckInKernel,
            Ending::Stopped(_) => GpuRun::StoppedOnHost,
            Ending::Exited(_) if !has_failed_kernel => GpuRun::Finished,
            Ending::Exited(_) | Ending::Signalled(_) => GpuRun::Failed,
        }
    }

    /// Whether it launched kernels, and no limit on the host cut it short.
    pub fn ran_kernels_freely(self) -> bool {
        !matches!(self, GpuRun::NoKernel | GpuRun::StoppedOnHost)
    }
}

impl Twin {
    pub fn of(twin: Option<&Run>, gpu: &Run) -> Twin {
        let Some(Run { trace, ending, .. }) = twin else { return Twin::Unusable };
        let has_fault = !trace.faults.is_empty();
        match trace.twin_stopped_after {
            Some(reached) => Twin::Partial(Partial {
                has_fault,
                has_doubt: !trace.unwritten_uses.is_empty(),
                stopped_in_launch: trace.twin_cut_launch_short,
                missed_a_shape: gpu.trace.novel_launches.iter().any(|&launch| launch >= reached),
            }),
            None if has_fault => Twin::HasFault,
            None if *ending != gpu.ending => Twin::Unusable,
            None => match confirm_calls(&gpu.trace, trace) {
                Confirmation::Confirmed => Twin::Agrees,
                Confirmation::Contradicted => Twin::Contradicts,
                Confirmation::Unknown => Twin::MadeOtherLaunches,
            },
        }
    }
}

/// The launches for compute-sanitizer to check, each as how many to pass over and how many to take.
/// Each window begins with a new kernel or shape. `None` stands for the whole run.
pub fn windows(trace: &Trace, factor: u64) -> Vec<Option<[u64; 2]>> {
    let searched = trace.coverage.searched_launches;
    let mut next = searched.map_or(0, |count| count.searched + u64::from(count.one_in_part));
    if next == 0 && trace.launch_count <= WINDOW_LAUNCHES * factor {
        return vec![None];
    }
    let window = |&start: &u64| {
        (next..trace.launch_count).contains(&start).then(|| {
            next = trace.launch_count.min(start + WINDOW_LAUNCHES * factor);
            Some([start, next - start])
        })
    };
    trace.novel_launches.iter().filter_map(window).take((MAX_WINDOWS * factor) as usize).collect()
}

#[cfg(test)]
mod tests {
    use super::GpuRun::*;
    use super::*;
    use crate::evidence::SearchedLaunches;

    #[test]
    fn the_plan_for_each_pair_of_runs() {
        let clean = Partial::default();
        let too_large = Partial { stopped_in_launch: true, ..clean };
        // The columns are for a GPU's run that finished, failed, is stuck, or was stopped on the host.
        let table = [
            (Twin::Agrees, ["take", "take", "take", "leave"]),
            (Twin::MadeOtherLaunches, ["take+memcheck", "take+memcheck", "take", "leave"]),
            (Twin::HasFault, ["twin", "twin", "twin", "twin"]),
            (Twin::Contradicts, ["twin", "twin", "twin", "leave"]),
            (Twin::Unusable, ["leave+all", "leave+all", "leave", "leave"]),
            (Twin::Partial(clean), ["take", "whole", "whole", "leave"]),
            (
                Twin::Partial(Partial { missed_a_shape: true, ..clean }),
                ["take+all", "whole", "whole", "leave"],
            ),
            (
                Twin::Partial(Partial { has_doubt: true, ..clean }),
                ["whole", "whole", "whole", "leave"],
            ),
            (Twin::Partial(too_large), ["take", "leave+all", "leave", "leave"]),
            (
                Twin::Partial(Partial { has_doubt: true, ..too_large }),
                ["leave+all", "leave+all", "leave", "leave"],
            ),
            (
                Twin::Partial(Partial { has_fault: true, ..too_large }),
                ["take", "take", "take", "take"],
            ),
        ];
        let name = |plan| match plan {
            Plan::TwinCounts => "twin".to_owned(),
            Plan::RunWholeOnCpu => "whole".to_owned(),
            Plan::GpuCounts { takes_findings, then_sanitize } => {
                let tools = ["", "+memcheck"].get(then_sanitize.len()).unwrap_or(&"+all");
                format!("{}{tools}", if takes_findings { "take" } else { "leave" })
            }
        };
        for (twin, wanted) in table {
            let plans =
                [Finished, Failed, StuckInKernel, StoppedOnHost].map(|gpu| name(plan(gpu, twin)));
            assert_eq!(plans, wanted, "{twin:?}");
            assert_eq!(name(plan(NoKernel, twin)), "leave");
        }
    }

    #[test]
    fn the_sanitizer_starts_at_each_new_shape_that_nothing_has_checked() {
        let novel_launches = vec![0, 1, 700, 701, 1990];
        let mut trace = Trace { launch_count: 2000, novel_launches, ..Trace::default() };
        trace.coverage.searched_launches =
            Some(SearchedLaunches { searched: 40, total: 2000, one_in_part: false });
        assert_eq!(windows(&trace, 1), [Some([700, 256]), Some([1990, 10])]);
        assert_eq!(windows(&Trace { launch_count: 9, ..Trace::default() }, 1), [None]);
    }
}
