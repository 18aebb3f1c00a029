//! One commit of cugrade's source, for machines that no built cugrade suits.

use std::path::Path;

use anyhow::{Result, bail};
use regex::Regex;

use super::VERSION;
use crate::util::invalid::Invalid;
use crate::util::{files, scratch};

/// A machine that has no key of the instructor's can fetch from these.
const OPEN_SCHEMES: [&str; 3] = ["https://", "http://", "file://"];

pub(super) enum Source {
    /// The commit of a clone on this machine, as a `.tar.gz` of the folder `source`.
    Packed(Vec<u8>),
    Remote {
        url: String,
        commit: String,
    },
}

impl Source {
    /// `written` is a clone's folder or a git URL, and may end in `#` and a branch, tag or commit.
    pub fn open(written: &str) -> Result<Source> {
        let (place, revision) = written.rsplit_once('#').unwrap_or((written, "HEAD"));
        let is_local = Path::new(place).is_dir();
        if !is_local && !OPEN_SCHEMES.iter().any(|scheme| place.starts_with(scheme)) {
            bail!(Invalid(format!(
                "`{place}` is neither a folder nor an https address; name a clone of cugrade"
            )));
        }
        let folder = scratch::folder("source")?;
        let git = |args: &[&str]| -> Result<Vec<u8>> {
            // The other machines have none of the instructor's passwords, so this uses none.
            let command = duct::cmd("git", [&["-c", "credential.helper="], args].concat());
            let command = command.env("GIT_TERMINAL_PROMPT", "0").stdin_null().unchecked();
            let output = (command.stdout_capture().stderr_capture().run())
                .map_err(|_| Invalid("`--cugrade-source` needs git; install it".to_owned()))?;
            if !output.status.success() {
                bail!(Invalid(format!(
                    "git cannot read {written}: {}\n\
                     help: name a clone of cugrade, or a repository that anyone can fetch",
                    files::decode(&output.stderr).trim()
                )));
            }
            Ok(output.stdout)
        };
        let copy = &*folder.path().to_string_lossy();
        git(&["clone", "--quiet", "--bare", "--", place, copy])?;
        let wanted = format!("{revision}^{{commit}}");
        let commit = git(&["-C", copy, "rev-parse", "--verify", "--end-of-options", &wanted])?;
        let commit = files::decode(&commit).trim().to_owned();

        let manifest = files::decode(&git(&["-C", copy, "show", &format!("{commit}:Cargo.toml")])?);
        let has = |key: &str, value: &str| {
            let line = format!(r#"(?m)^{key} *= *"{}""#, regex::escape(value));
            Regex::new(&line).is_ok_and(|line| line.is_match(&manifest))
        };
        if !(has("name", "cugrade") && has("version", VERSION)) {
            bail!(Invalid(format!(
                "{written} is not the source of cugrade {VERSION}; choose that commit, as in \
                 `--cugrade-source '{place}#v{VERSION}'`"
            )));
        }
        Ok(match is_local {
            true => Source::Packed(git(&[
                "-C",
                copy,
                "archive",
                "--format=tar.gz",
                "--prefix=source/",
                &commit,
            ])?),
            false => Source::Remote { url: place.to_owned(), commit },
        })
    }
}
