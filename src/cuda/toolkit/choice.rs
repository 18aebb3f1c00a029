//! Chooses an nvcc and a host compiler by compiling with them, and fetches an nvcc if that helps.
//!
//! Version numbers cannot tell whether a pair works: the C library's headers take part too, and
//! distributions patch all three.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, anyhow, bail};

use super::install::{self, PINNED, Pinned};
use super::{Nvcc, Release, Toolkit, Version, modified, search};
use crate::util::cache::{self, Key};
use crate::util::{files, scratch};

/// It has the headers that clash with a new C or C++ library, and code for both compilers.
const TRIAL_SOURCE: &str = "#include <cmath>\n#include <iostream>\n\
    __global__ void root(float *x) { *x = std::sqrt(*x); }\n";

/// What the toolkit is for.
pub struct Requirements<'a> {
    /// The version that the assignment names.
    pub version: Option<&'a Version>,
    /// Whether the GPU can run what this release builds. It is true if there is no GPU.
    pub suits_gpu: &'a dyn Fn(&Release) -> bool,
    /// Whether to compile again, and not trust an earlier choice.
    pub retries: bool,
    /// Work for the other cores while a toolkit that will probably be chosen is on trial.
    pub during_trial: &'a (dyn Fn(&Toolkit) + Sync),
}

/// Whether cugrade may fetch a toolkit.
#[derive(Clone, Copy)]
pub enum Consent {
    Given,
    /// This is asked only if no toolkit works at all.
    Ask(fn() -> Result<bool>),
}

impl Requirements<'_> {
    /// The least is best. Losing the GPU is worse than another version's register counts.
    fn shortfall(&self, release: &Release) -> (bool, bool) {
        (
            !(self.suits_gpu)(release),
            self.version.is_some_and(|wanted| !release.version.satisfies(wanted)),
        )
    }
}

pub fn choose(requirements: &Requirements, consent: Consent) -> Result<Toolkit> {
    // With nowhere to put its files, every nvcc would seem to be broken.
    scratch::folder("trial")?;
    let mut chooser =
        Chooser { requirements, hosts: search::host_compilers()?, refusals: Vec::new() };
    if let Some(named) = search::named_nvcc()? {
        let found = chooser.best_of(std::slice::from_ref(&named));
        let problem = format!("cannot use {}, which CUGRADE_NVCC names", named.display());
        return found.ok_or_else(|| {
            chooser.failure(
                &problem,
                "name a g++ that it supports in NVCC_CCBIN, or unset CUGRADE_NVCC",
            )
        });
    }

    let mut best = chooser.best_of(&search::nvccs()?);
    let may_fetch = match consent {
        Consent::Given => true,
        Consent::Ask(ask) => best.is_none() && ask()?,
    };
    if !may_fetch {
        return best.ok_or_else(|| {
            chooser.failure(
                "no nvcc of CUDA 12 or later was found that works here",
                "pass `--install-toolkit` to fetch NVIDIA's compiler, or name one in CUGRADE_NVCC",
            )
        });
    }

    let mut fetchable: Vec<&Pinned> = PINNED.iter().collect();
    fetchable.sort_by_key(|pinned| requirements.shortfall(&pinned.release()));
    for pinned in fetchable {
        let is_no_better = |best: &Toolkit| {
            requirements.shortfall(&best.release()) <= requirements.shortfall(&pinned.release())
        };
        if best.as_ref().is_some_and(is_no_better) {
            break;
        }
        match chooser.fetch(pinned) {
            Ok(()) => best = chooser.best_of(&search::nvccs()?),
            Err(error) if best.is_some() => eprintln!("note: {error:#}"),
            Err(error) => return Err(error),
        }
    }
    best.ok_or_else(|| {
        chooser.failure(
            "none of NVIDIA's compilers works with this machine's C++ compiler",
            "install an older g++ beside this one (such as `sudo apt install g++-13`), or name an \
             nvcc that works in CUGRADE_NVCC",
        )
    })
}

struct Chooser<'a> {
    requirements: &'a Requirements<'a>,
    hosts: Vec<Option<PathBuf>>,
    /// Why each nvcc that was tried is of no use.
    refusals: Vec<String>,
}

impl Chooser<'_> {
    /// The first of these that works, among those that suit the requirements best.
    fn best_of(&mut self, paths: &[PathBuf]) -> Option<Toolkit> {
        let mut nvccs: Vec<Nvcc> = paths
            .iter()
            .filter_map(|path| self.unless_refused(path, Nvcc::inspect(path)))
            .collect();
        nvccs.sort_by_key(|nvcc| self.requirements.shortfall(&nvcc.release()));

        // Only a success is remembered, so a failure that was the machine's is not held against it.
        let record = self.record_for(&nvccs).ok();
        let recall = || {
            let (nvcc, host): (usize, usize) =
                serde_json::from_slice(&fs::read(record.as_ref()?).ok()?).ok()?;
            Toolkit::assemble(nvccs.get(nvcc)?, self.hosts.get(host)?.as_deref()).ok()
        };
        if let Some(known) = (!self.requirements.retries).then(recall).flatten() {
            return Some(known);
        }
        nvccs.iter().enumerate().find_map(|(index, nvcc)| {
            let (host, toolkit) = self.unless_refused(&nvcc.path, self.pair_up(nvcc))?;
            // A cache that cannot be written costs only time.
            let _ = record.as_ref().map(|path| files::write(path, format!("[{index}, {host}]")));
            Some(toolkit)
        })
    }

    /// The file that holds the choice among these, named by all that could change it.
    fn record_for(&self, nvccs: &[Nvcc]) -> Result<PathBuf> {
        let c_library = Path::new("/usr/include/features.h");
        let programs = nvccs.iter().map(|nvcc| &nvcc.path).chain(self.hosts.iter().flatten());
        let dates: Vec<_> = programs.map(|path| (path.as_os_str(), modified(path))).collect();
        let libraries: Vec<_> =
            super::inherited_library_folders().into_iter().map(PathBuf::into_os_string).collect();
        let key = Key::of((TRIAL_SOURCE, dates, modified(c_library), libraries));
        Ok(cache::folder()?.join("choices").join(key.name()))
    }

    /// The first host compiler that this nvcc works with. The error is that of the usual one.
    fn pair_up(&self, nvcc: &Nvcc) -> Result<(usize, Toolkit)> {
        let mut first_error = None;
        for (index, host) in self.hosts.iter().enumerate() {
            let tried = Toolkit::assemble(nvcc, host.as_deref()).and_then(|toolkit| {
                let during_trial = self.requirements.during_trial;
                thread::scope(|scope| {
                    if index == 0 {
                        scope.spawn(|| during_trial(&toolkit));
                    }
                    pass_trial(&toolkit)
                })?;
                Ok(toolkit)
            });
            match tried {
                Ok(toolkit) => return Ok((index, toolkit)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.expect("there is always a host compiler to try"))
    }

    fn fetch(&mut self, pinned: &Pinned) -> Result<()> {
        let (_lock, home) = (install::lock()?, pinned.home()?);
        if home.join("bin/nvcc").exists() {
            return Ok(());
        }
        let download = pinned.download()?;
        let version = pinned.release().version;
        let trial =
            Nvcc::inspect(&download.root().join("bin/nvcc")).and_then(|nvcc| self.pair_up(&nvcc));
        if let Err(error) = trial {
            eprintln!(
                "note: CUDA {version} does not work with this machine's C++ compiler and headers"
            );
            self.refusals.push(format!("CUDA {version}: {error:#}"));
            // One that the assignment names is kept all the same, or every run would fetch it.
            if !self.requirements.version.is_some_and(|wanted| version.satisfies(wanted)) {
                return Ok(());
            }
        }
        download.keep_at(&home)
    }

    fn unless_refused<T>(&mut self, nvcc: &Path, result: Result<T>) -> Option<T> {
        let refusal = |error| format!("{}: {error:#}", nvcc.display());
        result.map_err(|error| self.refusals.push(refusal(error))).ok()
    }

    fn failure(&mut self, problem: &str, help: &str) -> anyhow::Error {
        self.refusals.sort();
        self.refusals.dedup();
        let reasons: String = self.refusals.iter().map(|reason| format!("\n  {reason}")).collect();
        anyhow!("{problem}{reasons}\nhelp: {help}")
    }
}

/// The source is our own, so it needs no sandbox. It gets the environment of one, though.
fn pass_trial(toolkit: &Toolkit) -> Result<()> {
    let folder = scratch::folder("trial")?;
    fs::write(folder.path().join("trial.cu"), TRIAL_SOURCE)?;
    let command = toolkit.nvcc_command().args(["-c", "trial.cu"]);
    let output = duct::cmd(command.program, command.args)
        .full_env(command.env)
        .dir(folder.path())
        .stdin_null()
        .stderr_to_stdout()
        .stdout_capture()
        .unchecked()
        .run()
        .context("it does not run")?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stdout);
        let error = said.lines().find(|line| line.contains("error")).unwrap_or(&said);
        bail!("it cannot compile a small program: {}", error.trim());
    }
    Ok(())
}
