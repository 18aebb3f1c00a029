//! Turns a submission into evidence: builds it, and runs every case as often as the rubrics need.

use std::sync::{PoisonError, RwLock};

use anyhow::{Context, Result, bail};

use crate::assignment::check::Check;
use crate::assignment::{Assignment, Case, DEFAULT_NAME};
use crate::build::{Builder, Program, Recipe};
use crate::device::{Cpu, Device, Launcher, Request};
use crate::evidence::{
    Build, BuildOutcome, CaseRuns, DeviceKind, Ending, Evidence, Limit, Observed, Run, Setting,
    SourceFile, Status,
};
use crate::intake::{Submission, SubmittedFile};
use crate::sandbox::Sandbox;
use crate::toolkit::{Shim, Toolkit};

const CANARY_SOURCE: &str = include_str!("canary.cu");
const CANARY_OUTPUT: &str = "kernel\n1 4 9 16\n";

pub struct Workbench {
    toolkit: Toolkit,
    sandbox: Sandbox,
    shim: Shim,
    device: Box<dyn Device>,
    /// Runs share the device by reading this. One that must be alone writes it.
    turn: RwLock<()>,
}

impl Workbench {
    pub fn new(toolkit: Toolkit, sandbox: Sandbox, device: Box<dyn Device>) -> Result<Workbench> {
        let shim = Shim::prepare(&toolkit, &sandbox)?;
        Ok(Workbench { toolkit, sandbox, shim, device, turn: RwLock::new(()) })
    }

    pub fn setting(&self) -> Setting {
        Setting {
            device: self.device.info(),
            toolkit: format!("CUDA {}", self.toolkit.version),
            sandbox: self.sandbox.level().name().to_owned(),
        }
    }

    /// Builds and runs a known-good program exactly as a submission would be.
    pub fn prove(&self) -> Result<()> {
        let source = SourceFile { name: "canary.cu".to_owned(), text: CANARY_SOURCE.to_owned() };
        let file = SubmittedFile { role: source.name.clone(), source, compiled: true };
        let assignment = Assignment::bare(Case::from_args(Vec::new()));
        let (build, program) =
            self.build(&assignment, &Submission { files: vec![file], problem: None });
        let Some(program) = program else {
            let reason = match (build.outcome, build.diagnostics.first()) {
                (BuildOutcome::NotChecked(reason), _) => reason,
                (_, Some(diagnostic)) => diagnostic.message.clone(),
                (outcome, None) => format!("{outcome:?}"),
            };
            bail!(
                "a known-good program does not compile: {reason}\n\
                 help: check that nvcc supports this g++, or name another in CUGRADE_NVCC or NVCC_CCBIN"
            );
        };
        let run =
            self.run(&Request::new(&build, &program, &assignment.cases[0], assignment.limits));
        let problem = match run {
            Ok(run) if run.stdout != CANARY_OUTPUT => {
                format!("it printed {:?} and {:?}", run.stdout, run.stderr)
            }
            Ok(run)
                if run
                    .trace
                    .launches()
                    .any(|(call, _)| !run.trace.frames(call.site).is_empty()) =>
            {
                return Ok(());
            }
            Ok(_) => "its launch was not traced to its line".to_owned(),
            Err(reason) => reason,
        };
        bail!(
            "a known-good program fails on the {} in the {} sandbox, so nothing was graded: {problem}\nhelp: {}",
            self.device.info().name,
            self.sandbox.level().name(),
            self.device.remedy()
        )
    }

    pub fn gather(&self, assignment: &Assignment, submission: &Submission) -> Evidence {
        let (build, program) = self.build(assignment, submission);
        let run_case = |program: &Program, case: &Case| {
            let request = Request::new(&build, program, case, assignment.limits);
            let mut run = self.run(&request);
            if let Ok(run) = &mut run {
                self.examine(run, &request);
            }
            let worth_comparing = run.as_ref().is_ok_and(|run| {
                run.ending == Ending::Exited(case.exit_code) && run.trace.ran_a_kernel()
            });
            let without_kernels = (worth_comparing && compares_without_kernels(assignment, case))
                .then(|| self.run(&Request { skip_kernels: true, ..request }));
            CaseRuns { case: case.name.clone(), run, without_kernels }
        };
        let cases = program
            .iter()
            .flat_map(|program| assignment.cases.iter().map(|case| run_case(program, case)));
        Evidence {
            setting: self.setting(),
            sources: submission.sources(),
            cases: cases.collect(),
            builds: vec![build],
        }
    }

    pub fn build(
        &self,
        assignment: &Assignment,
        submission: &Submission,
    ) -> (Build, Option<Program>) {
        let recipe = Recipe {
            variant: DEFAULT_NAME,
            options: &assignment.build,
            arch: assignment.arch,
            device_arch: self.device.arch(),
            limits: assignment.limits,
        };
        Builder { toolkit: &self.toolkit, shim: &self.shim, sandbox: &self.sandbox }
            .build(submission, &recipe)
    }

    /// Repeats a GPU's run on the CPU device, for the faults that only that can see. If it cannot
    /// run the program, the GPU's trace stands alone.
    fn examine(&self, run: &mut Run, request: &Request) {
        let has_managed_variables = request.build.has_managed_variables;
        let is_worth_it = !run.trace.examined && !matches!(run.ending, Ending::Stopped(_));
        if is_worth_it
            && (run.trace.has_concurrency() || has_managed_variables)
            && let Ok(beside) = self.launcher(&Cpu).run(request)
        {
            run.trace.adopt_faults(beside.trace);
        }
    }

    fn launcher<'a>(&'a self, device: &'a dyn Device) -> Launcher<'a> {
        Launcher { toolkit: &self.toolkit, shim: &self.shim, sandbox: &self.sandbox, device }
    }

    /// A run that went short of time or memory on a shared GPU is repeated alone before it counts.
    pub fn run(&self, request: &Request) -> Observed<Run> {
        let launcher = self.launcher(&*self.device);
        let attempt = || {
            let shared = self.turn.read().unwrap_or_else(PoisonError::into_inner);
            let mut run = launcher.run(request)?;
            drop(shared);
            let is_repeatable =
                self.device.info().kind == DeviceKind::Gpu && request.interactive_in.is_none();
            let timed_out = run.ending == Ending::Stopped(Limit::Time) && run.trace.stopped_in_call;
            if is_repeatable && (timed_out || card_was_full(&run)) {
                let _alone = self.turn.write().unwrap_or_else(PoisonError::into_inner);
                run = launcher.run(request)?;
            }
            (!card_was_full(&run)).then_some(run).context(
                "the GPU had less memory free than the assignment allows; try again when it is idle",
            )
        };
        attempt().map_err(|error: anyhow::Error| format!("{error:#}"))
    }
}

fn card_was_full(run: &Run) -> bool {
    run.trace.calls.iter().any(|call| call.status == Status::OUT_OF_MEMORY && !call.over_limit)
}

fn compares_without_kernels(assignment: &Assignment, case: &Case) -> bool {
    let any = |wanted: fn(&Check) -> bool| {
        assignment.rubrics_for(case).any(|rubric| wanted(&rubric.check))
    };
    any(|check| matches!(check, Check::ComputesOnGpu(_)))
        && any(|check| matches!(check, Check::Output(_)))
}
