//! Runs the CPU device's errands, in the sandbox and with the cache.

use std::fs;

use anyhow::{Result, ensure};

use super::{Launcher, Mode, Request};
use crate::emulator::compile::compiler::Vectors;
use crate::emulator::errands::{Errand, LaunchCost};
use crate::evidence::{Ending, Unobserved};
use crate::sandbox::{Command, Job, Limits};
use crate::util::cache::Key;
use crate::util::scratch;

const LIBRARY: &str = "kernel.so";
/// The largest kernel takes a tenth of this, so that even a slow machine gives the same verdict.
const MAX_SECONDS: f64 = 300.0;
const MAX_LIBRARY_BYTES: u64 = 16 << 20;

impl Launcher<'_> {
    /// Without an answer the device goes on as it was, so a failure costs only time.
    pub(super) fn run_errand(&self, errand: &Errand, request: &Request) -> Option<Vec<u8>> {
        match errand {
            Errand::Compile(source) => self.native_code(source),
            Errand::Forecast(costs) => self.cannot_finish(request, costs).then(|| vec![1]),
        }
    }

    fn cannot_finish(&self, request: &Request, costs: &[LaunchCost]) -> bool {
        // The user's own input and folder cannot be used twice. Other modes follow a run that ended.
        let is_first = matches!(request.mode, Mode::Plain | Mode::Inspected | Mode::Profiled);
        let forecast = Request {
            mode: Mode::Forecast(costs),
            outputs: &[],
            recording: None,
            answers: None,
            ..*request
        };
        is_first
            && request.interactive_in.is_none()
            && self
                .run(&forecast)
                .is_ok_and(|run| matches!(run.trace.gave_up, Some(Unobserved::OverBudget(_))))
    }

    fn native_code(&self, source: &str) -> Option<Vec<u8>> {
        let recipe =
            (self.toolkit.key(), std::env::consts::ARCH, Vectors::widest().options(source));
        let entry = self.cache.claim(Key::of(("native", recipe, source)));
        let cached = entry.load_with_files().and_then(|((), mut files)| files.pop());
        if cached.is_some() {
            return cached;
        }
        let library = self.compile_kernel(source).ok()?;
        entry.store(&(), [&library[..]]);
        Some(library)
    }

    pub fn compile_kernel(&self, source: &str) -> Result<Vec<u8>> {
        let folder = scratch::folder("kernel")?;
        fs::write(folder.path().join("kernel.cpp"), source)?;
        let program = self.toolkit.host_compiler.clone().unwrap_or_else(|| "g++".into());
        let command = Command { env: self.toolkit.nvcc_command().env, ..Command::new(program) };
        let command = command.args(Vectors::widest().options(source));
        let limits =
            Limits { seconds: MAX_SECONDS, file_bytes: MAX_LIBRARY_BYTES, ..Limits::for_tools() };
        let job = Job::new(command.args(["kernel.cpp", "-o", LIBRARY]), folder.path(), limits);
        let outcome = self.sandbox.run(Job { grants: self.toolkit.grants(), ..job })?;
        let error = outcome.stderr.lines().find(|line| line.contains("error"));
        ensure!(
            outcome.ending == Ending::Exited(0),
            "the C++ compiler cannot compile a kernel: {}",
            error.unwrap_or(outcome.stderr.trim())
        );
        Ok(fs::read(folder.path().join(LIBRARY))?)
    }
}
