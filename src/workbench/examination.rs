//! A run, with the faults in its kernels.
//!
//! A GPU's run has a twin on the CPU device. If that finds a fault, its course is the one that
//! counts, since what a GPU does after a fault is luck. compute-sanitizer is far slower, and checks
//! only what the CPU device could not.

use std::cell::LazyCell;
use std::thread;

use serde::{Deserialize, Serialize};

use super::Workbench;
use crate::device::{BeyondCpu, Cpu, Mode, Request, Tool};
use crate::evidence::{Call, DeviceKind, Ending, Fault, FaultKind, Observed, Op, Run};

#[derive(Serialize, Deserialize)]
pub(super) struct Examined {
    pub run: Run,
    /// The CPU device made the same calls and printed the same, so it can stand in for the GPU.
    pub cpu_agrees: bool,
}

impl Workbench {
    /// Also says whether the result may be kept, as it may not if a check failed for once.
    pub(super) fn examine(&self, request: &Request) -> Observed<(Examined, bool)> {
        let request = &Request { mode: Mode::Inspected, ..*request };
        let alone = |run, is_settled| Ok((Examined { run, cpu_agrees: false }, is_settled));
        if self.device.info().kind == DeviceKind::Cpu {
            return alone(self.without_harmless_reads(self.run(request)?, request), true);
        }
        let (run, beside) = thread::scope(|scope| {
            let beside = scope.spawn(|| self.run_on(&Cpu, request));
            (self.run(request), beside.join().expect("a run does not panic"))
        });
        let mut run = run?;
        let is_stuck_in_kernel = run.is_stuck_in_kernel();
        if !run.trace.ran_a_kernel()
            || (matches!(run.ending, Ending::Stopped(_)) && !is_stuck_in_kernel)
        {
            return alone(run, true);
        }
        let beside = beside.map(|beside| self.without_harmless_reads(beside, request));
        let cpu_did_its_best = beside.as_ref().err().is_none_or(|error| error.is::<BeyondCpu>());
        match beside {
            Ok(beside) if !beside.trace.faults.is_empty() => {
                return alone(Run { ending: beside.ending, trace: beside.trace, ..run }, true);
            }
            // It says little if it ended otherwise, as a program that needs a newer card would.
            Ok(beside) if beside.ending == run.ending => {
                let took_same_course = course(&run).eq(course(&beside));
                let cpu_agrees = (&run.stdout, &run.stderr, &run.files)
                    == (&beside.stdout, &beside.stderr, &beside.files);
                (run.trace.examined, run.trace.traffic) = (true, beside.trace.traffic);
                if took_same_course && !run.trace.incomplete {
                    return Ok((Examined { run, cpu_agrees }, true));
                }
            }
            _ => {}
        }
        if !is_stuck_in_kernel {
            self.sanitize(&mut run, request);
        }
        let was_watched = run.trace.examined || run.trace.sanitized || is_stuck_in_kernel;
        alone(run, cpu_did_its_best && was_watched)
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
            let rerun = self.run_on(&Cpu, &Request { mode, ..*request }).ok()?;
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
}

/// What decides which memory the kernels touch, beside the program's input.
fn course(run: &Run) -> impl Iterator<Item = String> {
    let step = |call: &Call| match &call.op {
        Op::Allocate { bytes, .. } => Some(format!("{bytes} {:?}", call.status)),
        Op::Launch(launch) => Some(format!(
            "{} {:?} {:?} {} {:?}",
            launch.kernel, launch.grid, launch.block, launch.shared_bytes, call.status
        )),
        _ => call.status.is_sticky().then(|| call.api.clone()),
    };
    run.trace.calls.iter().filter_map(step)
}
