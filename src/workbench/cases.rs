//! All the runs of one case: the run itself, and those that its rubrics need beside it.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::PoisonError;

use super::Workbench;
use crate::assignment::check::Check;
use crate::assignment::{Assignment, Case};
use crate::device::{Cpu, Mode, Request, Tool};
use crate::evidence::{CaseRuns, Ending, Fault, FaultKind, Observed, Run, Times};

/// The least of this many is kept, since interference only ever adds time.
const TIMED_RUNS: usize = 5;

impl Workbench {
    pub(super) fn run_case(&self, assignment: &Assignment, request: Request) -> CaseRuns {
        let case = request.case;
        let checks: Vec<(&String, &Check)> =
            assignment.rubrics_for(case).map(|rubric| (&rubric.id, &rubric.check)).collect();
        let has = |wanted: fn(&Check) -> bool| checks.iter().any(|(_, check)| wanted(check));
        let judged = |run: Observed<Run>| run.map(|run| self.run_checkers(assignment, case, run));
        let run_in = |mode: Mode<'_>| judged(self.run(&Request { mode, ..request }));

        let is_plain = case.timed || case.fail.is_some();
        let run = if is_plain { run_in(Mode::Plain) } else { judged(self.examined_run(&request)) };
        let went_well = run.as_ref().is_ok_and(|run| {
            run.ending == Ending::Exited(case.exit_code) && run.trace.ran_a_kernel()
        });
        let asks_provenance =
            self.always_skips_kernels || has(|check| matches!(check, Check::ComputesOnGpu(_)));
        let mut smaller_grids = BTreeMap::new();
        for (id, check) in &checks {
            if let (Check::GridStride(check), true) = (check, went_well) {
                let chosen =
                    request.build.own_kernels().filter(|kernel| kernel.is_chosen_by(&check.kernel));
                let symbols: String = chosen.map(|kernel| format!(" {} ", kernel.symbol)).collect();
                smaller_grids.insert((*id).clone(), run_in(Mode::SmallerGrid(&symbols)));
            }
        }
        CaseRuns {
            case: case.name.clone(),
            without_kernels: (went_well
                && !is_plain
                && asks_provenance
                && has(Check::judges_output))
            .then(|| run_in(Mode::WithoutKernels)),
            smaller_grids,
            solution: assignment
                .needs_solution_for(case)
                .then(|| self.solution_run(assignment, case)),
            times: (case.timed && went_well)
                .then(|| Ok([self.time(&request)?, self.solution_times(assignment, case)?])),
            run,
        }
    }

    /// A run, with the faults in its kernels.
    ///
    /// A GPU's run is repeated on the CPU device. If that finds a fault, its course is the one that
    /// counts, since what a GPU does after a fault is luck. compute-sanitizer checks memory as well,
    /// and everything that it can if the CPU device cannot run the program.
    fn examined_run(&self, request: &Request) -> Observed<Run> {
        let request = &Request { mode: Mode::Inspected, ..*request };
        let mut run = self.run(request)?;
        if run.trace.examined {
            return Ok(self.without_harmless_reads(run, request));
        }
        let is_stuck_in_kernel = run.is_stuck_in_kernel();
        if !run.trace.ran_a_kernel()
            || (matches!(run.ending, Ending::Stopped(_)) && !is_stuck_in_kernel)
        {
            return Ok(run);
        }
        // It says little if it took another course, as a program that needs a newer card would.
        let beside = self
            .launcher(&Cpu)
            .run(request)
            .ok()
            .map(|beside| self.without_harmless_reads(beside, request));
        match beside {
            Some(beside) if !beside.trace.faults.is_empty() => {
                return Ok(Run { ending: beside.ending, trace: beside.trace, ..run });
            }
            Some(beside) if beside.ending == run.ending => {
                (run.trace.examined, run.trace.traffic) = (true, beside.trace.traffic)
            }
            _ => {}
        }
        if !is_stuck_in_kernel {
            self.sanitize(&mut run, request);
        }
        Ok(run)
    }

    fn sanitize(&self, run: &mut Run, request: &Request) {
        let tools = if run.trace.examined { &Tool::ALL[..1] } else { &Tool::ALL[..] };
        for &tool in tools {
            let Ok(checked) = self.run(&Request { mode: Mode::Sanitized(tool), ..*request }) else {
                return;
            };
            if !checked.trace.faults.is_empty() {
                run.trace.faults = checked.trace.faults;
                break;
            } else if checked.ending != run.ending {
                return;
            }
        }
        run.trace.sanitized = true;
    }

    /// Many correct kernels read shared memory that they never wrote, and discard the value. Such a
    /// read is kept as a fault only if other leftovers there change what the kernel writes.
    fn without_harmless_reads(&self, mut run: Run, request: &Request) -> Run {
        if run.trace.kernel_faults().all(|fault| fault.kind != FaultKind::UninitializedShared) {
            return run;
        }
        let digests = |mode| {
            let rerun = self.launcher(&Cpu).run(&Request { mode, ..*request }).ok()?;
            Some(
                rerun
                    .trace
                    .kernel_faults()
                    .map(|fault| (fault.kernel.clone(), fault.digest))
                    .collect::<Vec<_>>(),
            )
        };
        let poisoned = digests(Mode::Poisoned);
        // A program that seeds itself from the clock differs anyway, and so cannot be judged.
        let again = LazyCell::new(|| digests(Mode::Inspected));
        run.trace.faults.retain(|fault| match fault {
            Fault::Kernel(fault) if fault.kind == FaultKind::UninitializedShared => {
                let repeats = |digests: &Option<Vec<_>>| {
                    digests.as_ref().map(|all| all.contains(&(fault.kernel.clone(), fault.digest)))
                };
                repeats(&poisoned) == Some(false) && repeats(&again) == Some(true)
            }
            _ => true,
        });
        run
    }

    pub(super) fn time(&self, request: &Request) -> Observed<Times> {
        let _alone = self.turn.write().unwrap_or_else(PoisonError::into_inner);
        let mut least = Times { kernels_ms: f64::INFINITY, transfers_ms: f64::INFINITY };
        for _ in 0..TIMED_RUNS {
            let run = self.launcher(&*self.device).run(&Request { mode: Mode::Timed, ..*request });
            let run = run.map_err(|error| format!("{error:#}"))?;
            if run.ending != Ending::Exited(request.case.exit_code) || run.trace.incomplete {
                return Err(
                    "the program did not run to its end while it was being timed".to_owned()
                );
            }
            let times = Times::of(&run.trace);
            least = Times {
                kernels_ms: least.kernels_ms.min(times.kernels_ms),
                transfers_ms: least.transfers_ms.min(times.transfers_ms),
            };
        }
        Ok(least)
    }

    pub(super) fn request<'a>(
        assignment: &Assignment,
        built: &'a super::Built,
        case: &'a Case,
        outputs: &'a [std::path::PathBuf],
    ) -> Option<Request<'a>> {
        Some(Request {
            outputs,
            ..Request::new(&built.0, built.1.as_ref()?, case, assignment.limits)
        })
    }
}
