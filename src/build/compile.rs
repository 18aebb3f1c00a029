//! Runs nvcc, or the assignment's own command, until it succeeds or nothing more can be added.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

use super::stage::{LIBRARY_FOLDER, Stage};
use super::{
    Builder, PROGRAM, Recipe, custom, diagnostics, legacy, libraries, prebuilt, stand_ins,
};
use crate::cuda::arch::Arch;
use crate::cuda::source;
use crate::evidence::{Build, BuildOutcome, Diagnostic, Ending, RemovedApi, Unobserved};
use crate::intake::Submission;
use crate::sandbox::{Command, Job, Outcome};
use crate::util::files;

/// With less free space than this, a failed build is blamed on a full disk. It is more than zero
/// because the compiler removes its files when it fails.
const ROOM_TO_COMPILE: usize = 8 << 20;

/// Flags of every build. The trace needs host lines and variables, and frames that tail calls would hide.
/// The PTX is left uncompressed so that we can read it back out of the program.
const FLAGS: &str = "-cudart shared -lineinfo -Xfatbin -compress=false -Wno-deprecated-gpu-targets \
                     -Xcompiler -g2,-gz=none,-fno-optimize-sibling-calls";

/// Words of the compiler's that ask for a flag. The first come from a Thrust that refuses an old C++.
const WANTED_FLAGS: [(&str, &str); 3] = [
    ("requires at least C++", "-std=c++17"),
    ("requires --extended-lambda", "--extended-lambda"),
    ("undefined reference to `omp_", "-Xcompiler=-fopenmp"),
];

/// nvcc's errors for the parts of C++20 that coursework uses. Its default is C++17.
static NEEDS_CPP20: LazyLock<Regex> = LazyLock::new(|| {
    let keywords = r#"identifier "(concept|consteval|constinit|requires)" is undefined"#;
    let names = r#"namespace "std" has no member "(span|ranges|views|bit_cast|jthread|same_as|integral|floating_point)""#;
    Regex::new(&format!("{keywords}|{names}")).expect("a valid pattern")
});

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Program,
    /// The stage's one unit, as an object file.
    Object,
    /// Whatever the assignment's `prepare` command makes.
    Prepared,
}

/// What earlier attempts showed that this source needs.
#[derive(Clone, Default, PartialEq)]
struct Additions {
    remedies: BTreeSet<legacy::Remedy>,
    libraries: BTreeSet<String>,
    flags: BTreeSet<&'static str>,
    header_paths: BTreeSet<String>,
    stand_ins: bool,
}

impl Builder<'_> {
    /// The result says what the compiler said, and nothing yet about the program.
    pub(super) fn compile(
        &self,
        stage: &Stage,
        submission: &Submission,
        recipe: &Recipe,
        goal: Goal,
    ) -> Result<Build> {
        let mut build = Build::new(&recipe.variant.name, BuildOutcome::Built);
        let (flags, arch) = self.choose_arch(recipe, &mut build.removed_apis)?;
        build.arch = arch.0;
        let mut additions = Additions::default();
        additions.libraries.extend(recipe.options.libraries.iter().cloned());
        let line = match goal {
            Goal::Prepared => &recipe.options.prepare,
            Goal::Program | Goal::Object => &recipe.options.command,
        };
        let may_choose_standard = line.is_none() && !flags.iter().any(|flag| flag.contains("-std"));

        // Each addition is made only once the compiler has asked for it, so that it
        // cannot change the meaning of any other program.
        loop {
            let flags = self.all_flags(stage, recipe, &flags, arch, &additions)?;
            // This is turned on for a program whose kernels launch kernels.
            let is_separate = links_device_code(&flags);
            let command = match line {
                Some(line) => {
                    custom::command(line, &flags, recipe.options, self.toolkit, stage, arch)
                }
                None => self.nvcc_command(stage, recipe, flags, &additions, goal)?,
            };
            let outcome = self.run(command, stage, recipe)?;
            build.diagnostics = diagnostics::parse(&outcome.stderr, &stage.map);
            build.log = log_of(&outcome, stage);
            let before = additions.clone();
            for found in legacy::recognize(&mut build.diagnostics, submission, stage) {
                additions.remedies.insert(found.remedy);
                if !build.removed_apis.contains(&found.api) {
                    build.removed_apis.push(found.api);
                }
            }
            additions.libraries.extend(libraries::wanted(&build.diagnostics));
            let wanted = WANTED_FLAGS.iter().filter(|(words, _)| outcome.stderr.contains(words));
            additions.flags.extend(wanted.map(|(_, flag)| flag));
            if may_choose_standard && NEEDS_CPP20.is_match(&outcome.stderr) {
                additions.flags.insert("-std=c++20");
            }
            // A course's own command says where headers lie.
            let errors = build.diagnostics.iter().filter(|_| line.is_none());
            additions
                .header_paths
                .extend(errors.flat_map(|one| header_path(one, stage, submission)));
            if !additions.stand_ins {
                let wanted =
                    build.diagnostics.iter().filter_map(|one| stand_ins::wanted(one, stage));
                build.stand_ins = wanted.collect();
                additions.stand_ins = !build.stand_ins.is_empty();
            }
            let dropped = custom::dropped_arch(&outcome.stderr, self.toolkit, arch);
            build.removed_apis.extend(dropped.filter(|api| !build.removed_apis.contains(api)));
            // nvcc only warns of the old warp functions, and leaves it to ptxas to refuse them.
            let is_complete = additions.remedies == before.remedies;
            if outcome.ending == Ending::Exited(0) && is_complete {
                return Ok(build);
            } else if additions == before {
                build.outcome = match legacy::lost(&build, is_separate) {
                    Some(reason) => BuildOutcome::NotChecked(reason),
                    None => judge_failure(&outcome, &build),
                };
                return Ok(build);
            }
        }
    }

    /// Separates the architecture from the assignment's other flags. If CUDA has dropped that
    /// architecture, the oldest one that it still has is used.
    pub(super) fn choose_arch(
        &self,
        recipe: &Recipe,
        removed: &mut Vec<RemovedApi>,
    ) -> Result<(Vec<String>, Arch)> {
        let (flags, flagged) =
            legacy::split_arch(&[&recipe.options.flags[..], &recipe.variant.flags].concat());
        let wanted = flagged.unwrap_or(recipe.arch);
        let arch = self.toolkit.at_least(wanted).ok_or_else(|| {
            Unobserved::Unsupported(format!(
                "CUDA {} cannot build for {wanted}; use a newer toolkit",
                self.toolkit.version
            ))
        })?;
        if arch != wanted {
            let (name, replacement) = (format!("-arch={wanted}"), format!("-arch={arch}"));
            removed.push(RemovedApi { name, replacement, location: None });
        }
        Ok((flags, arch))
    }

    /// The flags of every use of nvcc, whether we start it or the assignment's command does.
    fn all_flags(
        &self,
        stage: &Stage,
        recipe: &Recipe,
        flags: &[String],
        arch: Arch,
        additions: &Additions,
    ) -> Result<Vec<String>> {
        let mut args: Vec<String> = FLAGS.split_whitespace().map(String::from).collect();
        // The source is compiled as the assignment's architecture sees it, so that every machine
        // takes the same branches, and then assembled for the card. The driver can assemble the
        // PTX for a card that is newer than the toolkit.
        args.push(format!("-gencode=arch=compute_{0},code=compute_{0}", arch.0));
        if let Some(card) = recipe.device_arch.filter(|card| self.toolkit.archs.contains(card)) {
            args.push(format!("-gencode=arch=compute_{},code={card}", arch.min(card).0));
        } else if links_device_code(flags) {
            // Only machine code is linked, and so shows a device function that no file defines.
            args.push(format!("-gencode=arch=compute_{},code={arch}", arch.0));
        }
        if !additions.remedies.is_empty() {
            args.extend(["-include".to_owned(), stage.add("legacy.h", legacy::HEADER)?]);
            for remedy in &additions.remedies {
                args.push(remedy.install(stage)?);
            }
        }
        args.push(format!("-L{}", stage.link("shim", &self.shim.folder)?));
        args.push(format!("-L{LIBRARY_FOLDER}"));
        args.extend(stage.include_folders.iter().map(|folder| format!("-I{folder}")));
        args.extend(flags.iter().cloned());
        args.extend(additions.header_paths.iter().cloned());
        args.extend(additions.stand_ins.then(|| stand_ins::install(stage)).transpose()?);
        args.extend(additions.flags.iter().map(|&flag| flag.to_owned()));
        Ok(args)
    }

    fn nvcc_command(
        &self,
        stage: &Stage,
        recipe: &Recipe,
        mut args: Vec<String>,
        additions: &Additions,
        goal: Goal,
    ) -> Result<Command> {
        let needs_device_link = links_device_code(&args);
        // A library needs no `main`, and still holds the PTX.
        args.extend(recipe.options.compile_only.then(|| "-Xcompiler=-fPIC".to_owned()));
        // The host's and the device's steps then overlap. Several files' errors would come in any order.
        let sources = stage.units.iter().filter(|unit| !unit.ends_with(".o"));
        args.extend((sources.count() == 1).then(|| "--threads=2".to_owned()));
        args.extend(stage.units.iter().cloned());
        if goal == Goal::Object {
            return Ok(self.toolkit.nvcc_command().args(args).args(["-c", "-o", prebuilt::OBJECT]));
        }
        if !needs_device_link {
            args.extend(["-nodlink", "-cudadevrt", "none"].map(String::from));
        }
        args.extend(recipe.options.compile_only.then(|| "-shared".to_owned()));
        for file in &stage.linked {
            // nvcc does not know a name such as `libsupport.so.1`.
            let is_shared = !file.ends_with(".a") && !file.ends_with(".o");
            args.push(if is_shared {
                file.replace(&format!("{LIBRARY_FOLDER}/"), "-l:")
            } else {
                file.clone()
            });
        }
        for name in &additions.libraries {
            match self.toolkit.library(name) {
                // The shim stands in for the runtime.
                _ if name.starts_with("cudart") => continue,
                Some(path) => {
                    stage.link(&format!("lib{name}.so"), &path)?;
                    // The libraries that it needs lie beside it, and not beside our link.
                    let folder = stage.link(&format!("beside-{name}"), &path.with_file_name(""))?;
                    args.push(format!("-Xlinker=-rpath-link={folder}"));
                }
                None if libraries::is_nvidia_library(name) => {
                    bail!(libraries::not_installed(&format!("lib{name}")))
                }
                None => {}
            }
            args.extend(["-L.cugrade".to_owned(), format!("-l{name}")]);
        }
        Ok(self.toolkit.nvcc_command().args(args).args(["-o", PROGRAM]))
    }

    pub(super) fn run(&self, command: Command, stage: &Stage, recipe: &Recipe) -> Result<Outcome> {
        let mut job = Job::new(command, stage.path(), recipe.limits.for_compiling());
        job.grants = self.toolkit.grants();
        job.grants
            .readable
            .extend(recipe.options.include.iter().chain([&self.shim.folder]).cloned());
        job.grants.readable.extend(custom::tool_grants(recipe.options));
        let outcome = self.sandbox.run(job)?;
        if !matches!(outcome.ending, Ending::Exited(0) | Ending::Stopped(_)) {
            files::require_room(stage.path(), ROOM_TO_COMPILE)?;
            let was_refused = ["Operation not permitted", "Permission denied"]
                .iter()
                .any(|words| outcome.stderr.contains(words));
            if let Some(hindrance) = self.sandbox.hindrance().filter(|_| was_refused) {
                bail!(hindrance);
            }
        }
        Ok(outcome)
    }
}

fn links_device_code(flags: &[String]) -> bool {
    flags.iter().any(|flag| flag.contains("rdc") || flag.contains("relocatable"))
}

/// The flag with which the compiler finds a header that it missed in the student's own folders.
fn header_path(error: &Diagnostic, stage: &Stage, submission: &Submission) -> Option<String> {
    let header = error.missing_header()?;
    let folder = stage.folder_of(header.as_ref())?;
    let is_bracketed = (submission.files.iter())
        .any(|file| source::bracketed_includes(&file.source.text).any(|name| name == header));
    // Unlike `-I`, neither lets a file there hide a system header of the same name.
    let option = if is_bracketed { "-idirafter" } else { "-iquote" };
    Some(format!("-Xcompiler={option}{}", folder.display()))
}

/// What a job printed, without the names that differ from one build to the next.
pub(super) fn log_of(outcome: &Outcome, stage: &Stage) -> String {
    static PASSING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"tmpxft_[0-9a-f_]+(?:-[0-9]+_)?|(?m:^cugrade dropped .*\n)")
            .expect("a valid pattern")
    });
    let printed = [&*outcome.stdout, &outcome.stderr].concat();
    stage.map.restore_names(&PASSING.replace_all(&printed, ""))
}

/// The outcome of a compiler's run that failed. It is not checked if the fault is not the student's.
pub(super) fn judge_failure(outcome: &Outcome, build: &Build) -> BuildOutcome {
    let failed = |reason: String| BuildOutcome::NotChecked(Unobserved::Failed(reason));
    let lacking = build.first_error().and_then(libraries::lacking_here);
    if let Some(reason) = lacking.or_else(|| stand_ins::lacking(build)) {
        return BuildOutcome::NotChecked(reason);
    }
    match (outcome.ending, diagnostics::own_failure(&outcome.stderr), build.first_error()) {
        (Ending::Stopped(limit), _, None) => BuildOutcome::Stopped(limit),
        (Ending::Signalled(_), ..) => {
            failed("something on this machine killed the compiler; try again".to_owned())
        }
        (_, Some(line), _) => failed(format!("the compiler could not do its work: {line}")),
        (_, None, Some(_)) => BuildOutcome::Rejected,
        (_, None, None) => {
            let lines: Vec<&str> = build.log.trim().lines().collect();
            let step = if build.log.contains("ld returned") { "linker" } else { "build" };
            failed(format!(
                "the {step} failed: {}",
                lines[lines.len().saturating_sub(8)..].join("\n")
            ))
        }
    }
}
