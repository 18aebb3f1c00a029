//! Makes a run, and searches its kernels for faults.
//!
//! Beside each run on a GPU, the CPU device runs the same program. If it finds a fault, its trace is
//! the one that counts, because what a GPU does after a fault is unpredictable. compute-sanitizer
//! is far slower, so it checks only what the CPU device could not.

use std::thread;

use serde::{Deserialize, Serialize};

use super::{Fresh, Workbench, unwritten};
use crate::evidence::{
    Call, Crash, DeviceKind, Ending, Filling, Gap, KernelCoverage, Launch, Observed, Op, Run,
    Status, Unobserved,
};
use crate::run::device::{Cpu, Device, Mode, Request, Tool};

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
        let request = &Request { mode: Mode::Inspected, ..*request };
        let run_with_crash_traced =
            || self.run(request).map(|run| self.with_crash_traced(run, request));
        if self.device.info().kind == DeviceKind::Cpu {
            let run = self.with_unwritten_judged(&Cpu, run_with_crash_traced()?, request);
            return Ok(Examined::finished(run, false));
        }
        let (on_gpu, on_cpu) = thread::scope(|scope| {
            let on_cpu = scope.spawn(|| self.run_on(&Cpu, request));
            (run_with_crash_traced(), on_cpu.join().expect("a run does not panic"))
        });
        Ok(self.combine(on_gpu?, on_cpu, request))
    }

    /// Adds to the GPU's run what the CPU device found, and lets compute-sanitizer check the rest.
    fn combine(&self, mut run: Run, on_cpu: Observed<Run>, request: &Request) -> Fresh<Examined> {
        let is_stuck_in_kernel = run.is_stuck_in_kernel();
        let has_every_call = run.trace.coverage.has_every_call();
        let was_stopped_on_host = matches!(run.ending, Ending::Stopped(_)) && !is_stuck_in_kernel;
        if (has_every_call && !run.trace.ran_a_kernel()) || was_stopped_on_host {
            return Examined::finished(run, false);
        }
        let on_cpu = on_cpu.map(|on_cpu| self.with_unwritten_judged(&Cpu, on_cpu, request));
        let cpu_did_its_best = on_cpu.as_ref().err().is_none_or(Unobserved::is_permanent);
        match on_cpu {
            Ok(on_cpu) if !on_cpu.trace.faults.is_empty() => {
                let run = Run { ending: on_cpu.ending, trace: on_cpu.trace, ..run };
                return Examined::finished(run, false);
            }
            Ok(mut on_cpu) if on_cpu.ending == run.ending => {
                let made_same_launches = launch_sequence(&run).eq(launch_sequence(&on_cpu));
                let printed_the_same = (&run.stdout, &run.stderr, &run.files)
                    == (&on_cpu.stdout, &on_cpu.stderr, &on_cpu.files);
                run.trace.coverage.kernels = KernelCoverage::CpuDevice;
                run.trace.coverage.gaps = on_cpu.trace.coverage.gaps;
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
            self.sanitize(&mut run, request);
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

    /// Runs compute-sanitizer's tools until one finds a fault. If the CPU device has searched the
    /// kernels already, only the memory accesses are checked again.
    fn sanitize(&self, run: &mut Run, request: &Request) {
        let tools: &[Tool] =
            if run.trace.coverage.ran_on_cpu_device() { &[Tool::Memory] } else { &Tool::ALL };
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

    fn with_unwritten_judged(&self, device: &dyn Device, mut run: Run, request: &Request) -> Run {
        let rerun = |filling: &Filling| {
            self.run_on(device, &Request { mode: Mode::Filled(filling), ..*request })
        };
        unwritten::judge(&mut run, request.build, &rerun);
        run
    }
}

/// A call that, together with the program's input, decides which memory the kernels touch.
#[derive(PartialEq)]
enum LaunchStep<'a> {
    Allocation {
        bytes: u64,
        status: Status,
    },
    Launch {
        kernel: &'a str,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u64,
        status: Status,
    },
    /// This call reported that a kernel had failed.
    KernelFailure {
        api: &'a str,
    },
}

/// A run's allocations and launches, without the addresses and handles that differ between devices.
fn launch_sequence(run: &Run) -> impl Iterator<Item = LaunchStep<'_>> {
    run.trace.calls.iter().filter_map(|&Call { ref api, ref op, status, .. }| match *op {
        Op::Allocate { bytes, .. } => Some(LaunchStep::Allocation { bytes, status }),
        Op::Launch(Launch { ref kernel, grid, block, shared_bytes, .. }) => {
            Some(LaunchStep::Launch { kernel, grid, block, shared_bytes, status })
        }
        _ => status.is_sticky().then_some(LaunchStep::KernelFailure { api }),
    })
}
