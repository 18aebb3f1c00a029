//! Makes a run, and searches its kernels for faults.
//!
//! Beside each run on a GPU, the CPU device runs the same program. If it finds a fault, its trace is
//! the one that counts, because what a GPU does after a fault is unpredictable. compute-sanitizer
//! is far slower, so it checks only what the CPU device could not. In a long program both stop at
//! the budget for checking, and the GPU's run counts.

use std::ops::Range;
use std::thread;

use serde::{Deserialize, Serialize};

use super::{Fresh, Workbench, unwritten};
use crate::evidence::{
    Crash, DeviceKind, Ending, Filling, Gap, KernelCoverage, Observed, Run, SearchedLaunches,
    Unobserved,
};
use crate::run::device::{Confirmation, Cpu, Device, Mode, Request, Tool, confirm_calls};

/// compute-sanitizer checks this many launches in a row, and at most this many such windows.
const SANITIZED_LAUNCHES: u64 = 256;
const MOST_WINDOWS: u64 = 3;

#[derive(Serialize, Deserialize)]
pub(super) struct Examined {
    pub run: Run,
    /// The CPU device made the same launches and printed the same, so it can stand in for the GPU.
    pub cpu_agrees: bool,
}

impl Examined {
    /// Lets the cache keep the run, unless one of the reruns that judge unwritten memory failed.
    fn finished(run: Run, cpu_agrees: bool) -> Fresh<Examined> {
        match run.trace.coverage.gaps.contains(&Gap::UnwrittenUnjudged) {
            true => Fresh::WorthRetrying(Examined { run, cpu_agrees }),
            false => Fresh::Repeatable(Examined { run, cpu_agrees }),
        }
    }
}

impl Workbench {
    pub(super) fn examine(&self, request: &Request) -> Observed<Fresh<Examined>> {
        let run_with_crash_traced =
            || self.run(request).map(|run| self.with_crash_traced(run, request));
        if self.device.info().kind == DeviceKind::Cpu {
            let run = self.with_unwritten_judged(&Cpu, run_with_crash_traced()?, request);
            return Ok(Examined::finished(run, false));
        }
        let (on_gpu, on_cpu) = thread::scope(|scope| {
            let on_cpu = scope.spawn(|| self.run_on(&Cpu, &Request { is_twin: true, ..*request }));
            (run_with_crash_traced(), on_cpu.join().expect("a run does not panic"))
        });
        Ok(self.combine(on_gpu?, on_cpu, request))
    }

    /// Adds to the GPU's run what the CPU device found, and lets compute-sanitizer check the rest.
    fn combine(&self, mut run: Run, on_cpu: Observed<Run>, request: &Request) -> Fresh<Examined> {
        let is_stuck_in_kernel = run.is_stuck_in_kernel();
        let has_every_call = run.trace.coverage.has_every_call();
        if has_every_call && !run.trace.ran_a_kernel() {
            return Examined::finished(run, false);
        }
        if matches!(run.ending, Ending::Stopped(_)) && !is_stuck_in_kernel {
            // A limit that stopped the host does not hide a fault that came before it.
            let has_fault = |twin: &Run| !twin.trace.faults.is_empty();
            let is_whole = |twin: &Run| twin.trace.twin_stopped_after.is_none();
            if let Some(twin) = on_cpu.ok().filter(has_fault).filter(is_whole) {
                run = Run { ending: twin.ending, trace: twin.trace, ..run };
            }
            return Examined::finished(run, false);
        }
        let has_failed = !matches!(run.ending, Ending::Exited(_))
            || run.trace.calls.iter().any(|call| call.status.is_sticky());
        let on_cpu = match on_cpu {
            Ok(twin) if !has_failed && stopped_with_usable_findings(&twin, &run) => {
                return self.combine_with_stopped(run, twin, request);
            }
            // A whole run would give up at the same launch.
            Ok(twin) if twin.trace.twin_cut_launch_short => {
                Err(Unobserved::OverBudget("a launch is too large for the CPU device".to_owned()))
            }
            // Only a whole run can show what went wrong, or whether unwritten memory matters.
            Ok(twin) if twin.trace.twin_stopped_after.is_some() => self.run_on(&Cpu, request),
            whole => whole,
        };
        let on_cpu = on_cpu.map(|on_cpu| self.with_unwritten_judged(&Cpu, on_cpu, request));
        let cpu_did_its_best = on_cpu.as_ref().err().is_none_or(Unobserved::is_permanent);
        let is_contradicted = |twin: &Run| {
            twin.ending == run.ending
                && confirm_calls(&run.trace, &twin.trace) == Confirmation::Contradicted
        };
        match on_cpu {
            Ok(on_cpu) if !on_cpu.trace.faults.is_empty() || is_contradicted(&on_cpu) => {
                let run = Run { ending: on_cpu.ending, trace: on_cpu.trace, ..run };
                return Examined::finished(run, false);
            }
            Ok(mut on_cpu) if on_cpu.ending == run.ending => {
                let made_same_launches =
                    confirm_calls(&run.trace, &on_cpu.trace) == Confirmation::Confirmed;
                let printed_the_same = run.has_same_output(&on_cpu);
                run.trace.adopt_profile(on_cpu.trace.profile.take(), &on_cpu.trace.sites);
                run.trace.coverage.kernels = KernelCoverage::CpuDevice;
                run.trace.coverage.gaps = on_cpu.trace.coverage.gaps;
                run.trace.coverage.sampled = on_cpu.trace.coverage.sampled;
                run.trace.traffic = on_cpu.trace.traffic;
                // The two runs may have numbered their sites differently.
                let (notes, first) = (on_cpu.trace.buffer_notes.drain(..), run.trace.sites.len());
                run.trace.buffer_notes = notes.map(|note| note.with_sites_from(first)).collect();
                if !run.trace.buffer_notes.is_empty() {
                    run.trace.sites.append(&mut on_cpu.trace.sites);
                }
                run.trace.harmless_reads = on_cpu.trace.harmless_reads;
                if made_same_launches && has_every_call {
                    run.trace.activity = on_cpu.trace.activity;
                    return Examined::finished(run, printed_the_same);
                }
            }
            // A run that ended in another way proves little. The program may need a newer card.
            Ok(_) | Err(_) => {}
        }
        if !is_stuck_in_kernel {
            let tools: &[Tool] =
                if run.trace.coverage.ran_on_cpu_device() { &[Tool::Memory] } else { &Tool::ALL };
            self.sanitize(&mut run, request, tools, 0);
        }
        if run.trace.coverage.kernels == KernelCoverage::Sanitizer && run.trace.faults.is_empty() {
            unwritten::suspect_every_allocation(&mut run.trace);
            run = self.with_unwritten_judged(&*self.device, run, request);
        }
        if cpu_did_its_best && (run.trace.coverage.has_checked_kernels() || is_stuck_in_kernel) {
            Examined::finished(run, false)
        } else {
            Fresh::WorthRetrying(Examined { run, cpu_agrees: false })
        }
    }

    /// If the twin found nothing before it stopped, compute-sanitizer checks the kernels and shapes
    /// that it did not reach.
    fn combine_with_stopped(&self, mut run: Run, twin: Run, request: &Request) -> Fresh<Examined> {
        let (searched, total) =
            (twin.trace.twin_stopped_after.unwrap_or(0), run.trace.launch_count);
        run.trace.coverage.kernels = KernelCoverage::CpuDevice;
        run.trace.coverage.sampled = twin.trace.coverage.sampled;
        run.trace.coverage.searched_launches =
            Some(SearchedLaunches { searched: searched.min(total), total, one_in_part: false });
        run.trace.traffic = twin.trace.traffic;
        if !twin.trace.faults.is_empty() {
            run.trace.faults = twin.trace.faults;
        } else if run.trace.novel_launches.iter().any(|&launch| launch >= searched) {
            self.sanitize(&mut run, request, &Tool::ALL, searched);
        }
        if let Some(count) = &mut run.trace.coverage.searched_launches {
            count.one_in_part = twin.trace.twin_cut_launch_short;
            count.searched = count.searched.saturating_sub(count.one_in_part.into());
        }
        Examined::finished(run, false)
    }

    /// Runs compute-sanitizer's tools until one finds a fault. The first `searched` launches need
    /// no more checking.
    fn sanitize(&self, run: &mut Run, request: &Request, tools: &[Tool], searched: u64) {
        let (total, factor) = (run.trace.launch_count, request.limits.check_budget.get().into());
        let windows = match searched == 0 && total <= SANITIZED_LAUNCHES * factor {
            true => vec![None],
            false => {
                windows(&run.trace.novel_launches, searched..total, factor).map(Some).collect()
            }
        };
        for (&window, &tool) in
            windows.iter().flat_map(|one| tools.iter().map(move |tool| (one, tool)))
        {
            let mode = Mode::Sanitized(tool, window);
            let Ok(checked) = self.run(&Request { mode, ..*request }) else { return };
            if !checked.trace.faults.is_empty() {
                run.trace.faults = checked.trace.faults;
                break;
            } else if checked.ending != run.ending {
                return;
            }
        }
        if windows != [None] && (searched > 0 || !run.trace.coverage.ran_on_cpu_device()) {
            let searched = searched + windows.iter().flatten().map(|[_, count]| count).sum::<u64>();
            run.trace.coverage.searched_launches =
                Some(SearchedLaunches { searched, total, one_in_part: false });
        }
        run.trace.coverage.add_sanitizer();
    }

    /// A write past a block of the heap crashes the program later, in `malloc` or `free`. A second
    /// run, with a fence after each block, stops at the write itself.
    fn with_crash_traced(&self, mut run: Run, request: &Request) -> Run {
        if matches!(run.ending, Ending::Signalled(libc::SIGABRT | libc::SIGSEGV))
            && run.trace.faults.is_empty()
            && let Ok(Run { trace, .. }) =
                self.run_on(&Cpu, &Request { mode: Mode::Fenced, ..*request })
            && let Some(crash) = trace.crash.filter(|crash| crash.overran_heap)
            && let Some(site) = trace.sites.get(crash.site).filter(|site| !site.frames.is_empty())
        {
            run.trace.crash = Some(Crash { site: run.trace.sites.len(), ..crash });
            run.trace.sites.push(site.clone());
        }
        run
    }

    pub(super) fn with_unwritten_judged(
        &self,
        device: &dyn Device,
        mut run: Run,
        request: &Request,
    ) -> Run {
        let rerun = |filling: &Filling| {
            self.run_on(device, &Request { mode: Mode::Filled(filling), ..*request })
        };
        unwritten::judge(&mut run, request.build, &rerun);
        run
    }
}

/// Whether the twin stopped at its budget, and all that it found can go into the GPU's trace. A
/// fault names its sites by number, so the two must have numbered them alike.
fn stopped_with_usable_findings(twin: &Run, on_gpu: &Run) -> bool {
    twin.trace.twin_stopped_after.is_some()
        && twin.trace.unwritten_uses.is_empty()
        && (twin.trace.faults.is_empty() || on_gpu.trace.sites.starts_with(&twin.trace.sites))
}

/// The start and the length of runs of launches, each of which begins with a new kernel or shape.
fn windows(novel: &[u64], mut left: Range<u64>, factor: u64) -> impl Iterator<Item = [u64; 2]> {
    let window = move |&start: &u64| {
        left.contains(&start).then(|| {
            left.start = left.end.min(start + SANITIZED_LAUNCHES * factor);
            [start, left.start - start]
        })
    };
    novel.iter().filter_map(window).take((MOST_WINDOWS * factor) as usize)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_sanitizer_starts_at_each_new_shape_that_nothing_has_checked() {
        let windows: Vec<_> = super::windows(&[0, 1, 700, 701, 1990], 40..2000, 1).collect();
        assert_eq!(windows, [[700, 256], [1990, 10]]);
    }
}
