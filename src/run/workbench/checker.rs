//! Runs an instructor's own checker on what a program printed, in a sandbox of its own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::keys::RUN_VERSION;
use super::{Fresh, Workbench};
use crate::case::Case;
use crate::evidence::{Ending, Observed, Opinion, Run, Unobserved};
use crate::run::device::copy_data_files;
use crate::sandbox::{Command, Job, Limits};
use crate::util::cache::Key;
use crate::util::{files, scratch};

impl Workbench {
    /// What the checker `program` says about this run of a case.
    pub(super) fn ask_checker(
        &self,
        program: &Path,
        case: &Case,
        case_key: Key,
        run: &Run,
    ) -> Observed<Opinion> {
        let program_key = self.digests.tree(&case.folder.join(program))?;
        let shown = (case_key, &run.stdout, &run.stderr, &run.files);
        self.recall(Key::of(("checker", RUN_VERSION, program_key, shown)), || {
            let opinion = self.run_checker(program, case, run);
            Ok(Fresh::Repeatable(opinion.context("the assignment's checker failed")?))
        })
    }

    /// A checker answers with a word and not with its exit status, because a script that crashes
    /// exits with 1 too.
    fn run_checker(&self, name: &Path, case: &Case, run: &Run) -> Result<Opinion> {
        let folder = scratch::folder("checker")?;
        for (name, contents) in &run.files {
            files::write(&folder.path().join("output").join(name), contents.bytes())?;
        }
        copy_data_files(case, folder.path())?;
        for (name, contents) in
            [("stdin", &case.stdin.contents), ("stdout", &run.stdout), ("stderr", &run.stderr)]
        {
            files::write(&folder.path().join(name), contents.bytes())?;
        }
        // A script is decoded, because a `#!` line that ends in a carriage return does not work.
        let program = folder.path().join(".checker");
        let bytes = files::read(&case.folder.join(name))?;
        files::write(
            &program,
            if bytes.starts_with(b"\x7fELF") { bytes } else { files::decode(&bytes).into_bytes() },
        )?;
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?;

        let outcome = self.sandbox.run(Job::new(
            Command::new(program).args(&case.args),
            folder.path(),
            Limits::for_tools(),
        ))?;
        let (word, message) = outcome.stdout.split_once('\n').unwrap_or((&outcome.stdout, ""));
        if outcome.ending != Ending::Exited(0) || !["pass", "fail"].contains(&word.trim()) {
            // Its own words stay out of the report, since they may quote the answer.
            eprintln!(
                "{}: {}",
                name.display(),
                outcome
                    .stderr
                    .trim()
                    .replace(|letter: char| letter.is_control() && letter != '\n', " ")
            );
            let reason = "it must print `pass` or `fail` on its first line and exit with 0";
            bail!(Unobserved::BrokenAssignment(reason.to_owned()));
        }
        Ok(Opinion {
            passes: word.trim() == "pass",
            message: message.trim().chars().take(2000).collect(),
        })
    }
}
