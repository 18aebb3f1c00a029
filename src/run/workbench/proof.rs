//! A known-good program, which must work before any new result counts.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};

use super::{Built, Workbench};
use crate::assignment::Assignment;
use crate::build::Program;
use crate::case::Case;
use crate::emulator;
use crate::evidence::{Build, SourceFile, Unobserved};
use crate::intake::{Submission, SubmittedFile};
use crate::run::device::Request;
use crate::util::cache::{Entry, Key};

const SOURCE: &str = include_str!("canary.cu");
const OUTPUT: &str = "kernel\n1 4 9 16\n";
/// How long the compiler is trusted after it was seen to work.
const TRUST: Duration = Duration::from_secs(10);

fn canary() -> (Assignment, Submission) {
    // No student's file can have this name, so no submission shares its cache entry.
    let source = SourceFile { name: "/canary.cu".to_owned(), text: SOURCE.to_owned() };
    let file = SubmittedFile {
        role: "canary.cu".to_owned(),
        source,
        place: None,
        compiled: true,
        appended_to: None,
    };
    (
        Assignment::bare(Case::from_args(Vec::new())),
        Submission { files: vec![file], ..Submission::default() },
    )
}

/// A problem that knows its own remedy needs no guess at one.
fn with_help(problem: String, guess: &str) -> String {
    if problem.contains("\nhelp: ") { problem } else { format!("{problem}\nhelp: {guess}") }
}

impl Workbench {
    /// Builds and runs the program exactly as a submission would be, once.
    pub fn prove(&self) -> Result<()> {
        let attempt = || self.run_canary().map_err(Unobserved::from);
        Ok(self.proof.get_or_init(attempt).clone()?)
    }

    /// A compiler that has lost a header or its disk refuses correct programs too, so a refusal
    /// counts only if it has just compiled something. That is enough if every error is in the
    /// student's own lines. Otherwise it must compile the known-good program now.
    pub(super) fn prove_compiler(&self, refusal: &Build) -> Result<()> {
        let is_recent = |last: SystemTime| last.elapsed().is_ok_and(|age| age < TRUST);
        let mut errors = refusal.diagnostics.iter().filter(|found| found.is_error);
        let is_in_own_lines = errors.all(|error| error.location.is_some() && !error.is_in_harness);
        if !(is_in_own_lines && self.last_success().load().is_some_and(is_recent)) {
            self.compile_canary()?;
        }
        Ok(())
    }

    pub(super) fn note_that_compiler_works(&self) {
        self.last_success().store(&SystemTime::now(), None);
    }

    fn last_success(&self) -> Entry<'_> {
        self.cache.claim(Key::of(("compiled", self.toolkit.key(), self.sandbox.level())))
    }

    fn compile_canary(&self) -> Result<(Build, Option<Program>)> {
        let (assignment, submission) = canary();
        let reason = match self.builder().build(
            &submission,
            &self.recipe(&assignment, &assignment.variants[0]),
            &|_, _| Ok(None),
        ) {
            Ok(built @ (_, Some(_))) => {
                self.note_that_compiler_works();
                return Ok(built);
            }
            Ok((build, None)) => (build.outcome.why_untried())
                .or_else(|| Some(build.diagnostics.first()?.message.clone()))
                .unwrap_or_else(|| format!("{:?}", build.outcome)),
            Err(error) => format!("{error:#}"),
        };
        let remedy =
            "check that nvcc supports this g++, or name another in CUGRADE_NVCC or NVCC_CCBIN";
        bail!("a known-good program does not compile: {}", with_help(reason, remedy))
    }

    fn run_canary(&self) -> Result<()> {
        let (assignment, submission) = canary();
        let Built { build, program, .. } =
            self.recall_build(&assignment, &submission, &assignment.variants[0], || {
                self.compile_canary()
            })?;
        let program = program.expect("only a build that worked is kept");
        let run =
            self.run(&Request::new(&build, &program, &assignment.cases[0], assignment.limits));
        let problem = match run {
            Ok(run) if &*run.stdout != OUTPUT => {
                format!("it printed {:?} and {:?}", &*run.stdout, &*run.stderr)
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
            Err(reason) => reason.to_string(),
        };
        bail!(
            "a known-good program fails on the {} in the {} sandbox, so nothing was graded: {}",
            self.device.info().name,
            self.sandbox.level().name(),
            with_help(problem, self.device.remedy())
        )
    }

    /// Compiles a small kernel to machine code, as the CPU device has a long-running one compiled.
    pub fn prove_kernel_compiler(&self) -> Result<()> {
        self.launcher(&*self.device).compile_kernel(&emulator::sample_source()?).map(drop)
    }
}
