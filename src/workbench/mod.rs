//! Turns a submission into evidence: builds it, and runs every case as often as the rubrics need.

mod cases;
mod checker;
mod solution;

use std::sync::{PoisonError, RwLock};

use anyhow::{Context, Result, bail};

pub use self::solution::recorded_output;

use crate::assignment::{Assignment, Case, Variant};
use crate::build::{Builder, Program, Recipe};
use crate::device::{Device, Launcher, Request};
use crate::evidence::{
    Build, BuildOutcome, DeviceKind, Evidence, Observed, Run, Setting, SourceFile, Status,
};
use crate::intake::{Submission, SubmittedFile};
use crate::sandbox::Sandbox;
use crate::toolkit::{Shim, Toolkit};

const CANARY_SOURCE: &str = include_str!("canary.cu");
const CANARY_OUTPUT: &str = "kernel\n1 4 9 16\n";

/// What the compiler said, and the program if there is one.
pub type Built = (Build, Option<Program>);

pub struct Workbench {
    /// Whether to run without kernels even if no rubric asks where the answer came from.
    pub always_skips_kernels: bool,
    solution: solution::Solution,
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
        Ok(Workbench {
            toolkit,
            sandbox,
            shim,
            device,
            turn: RwLock::new(()),
            always_skips_kernels: false,
            solution: Default::default(),
        })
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
        let (build, program) = self.build(
            &assignment,
            &Submission { files: vec![file], problem: None },
            &Variant::default(),
        );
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
        let (mut builds, mut cases) = (Vec::new(), Vec::new());
        let can_time = self.device.info().kind == DeviceKind::Gpu;
        for variant in &assignment.variants {
            let built = self.build(assignment, submission, variant);
            for case in assignment
                .cases
                .iter()
                .filter(|case| case.variant_name() == variant.name && (can_time || !case.timed))
            {
                let outputs = assignment.output_files(case);
                cases.extend(
                    Workbench::request(assignment, &built, case, &outputs)
                        .map(|request| self.run_case(assignment, request)),
                );
            }
            builds.push(built.0);
        }
        Evidence { setting: self.setting(), sources: submission.sources(), builds, cases }
    }

    pub fn build(
        &self,
        assignment: &Assignment,
        submission: &Submission,
        variant: &Variant,
    ) -> Built {
        let recipe = Recipe {
            variant,
            options: &assignment.build,
            arch: assignment.arch,
            device_arch: self.device.arch(),
            limits: assignment.limits,
        };
        let (build, mut program) =
            Builder { toolkit: &self.toolkit, shim: &self.shim, sandbox: &self.sandbox }
                .build(submission, &recipe);
        program
            .iter_mut()
            .for_each(|program| program.needs_preload = assignment.build.command.is_some());
        (build, program)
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
            if is_repeatable && (run.is_stuck_in_kernel() || card_was_full(&run)) {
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
    run.trace
        .calls
        .iter()
        .any(|call| call.status == Status::OUT_OF_MEMORY && !call.over_limit && !call.injected)
}
