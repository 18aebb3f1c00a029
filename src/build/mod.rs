//! Compiles a submission in the sandbox and reads what the compiler has to say about it.

mod cccl;
mod compile;
mod custom;
mod diagnostics;
mod legacy;
mod libraries;
mod prebuilt;
mod program;
mod resources;
mod shared_libraries;
mod stage;
mod stand_ins;
mod thrust_headers;
mod variables;

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

use crate::cuda::fatbin;
use crate::cuda::source_map::SourceMap;
pub use prebuilt::{Part, Prebuilt};
pub use program::Program;

use self::compile::Goal;
use self::prebuilt::PartSource;
use self::stage::Stage;
use crate::assignment::{BuildOptions, Layout, Variant};
use crate::case::Limits;
use crate::cuda::arch::Arch;
use crate::cuda::toolkit::Toolkit;
use crate::evidence::{Build, BuildOutcome, Ending, Unobserved};
use crate::intake::Submission;
use crate::sandbox::{Command, Outcome, Sandbox};
use crate::shim::Shim;
use crate::util::files;

const PROGRAM: &str = ".cugrade/program";

/// Everything but the source that decides what a build produces.
#[derive(Debug)]
pub struct Recipe<'a> {
    pub variant: &'a Variant,
    pub options: &'a BuildOptions,
    /// The architecture that resources are judged for.
    pub arch: Arch,
    /// Nobody chose that architecture, so a program that needs a newer one gets it.
    pub may_raise_arch: bool,
    /// The architecture of the GPU that will run the program, if one will.
    pub device_arch: Option<Arch>,
    pub limits: Limits,
}

pub struct Builder<'a> {
    pub toolkit: &'a Toolkit,
    pub shim: &'a Shim,
    pub sandbox: &'a Sandbox,
}

impl Builder<'_> {
    /// An error means that cugrade failed. A program that does not compile is not an error.
    pub fn build(
        &self,
        submission: &Submission,
        recipe: &Recipe,
        parts: PartSource,
    ) -> Result<(Build, Option<Program>)> {
        let (build, program) = self.build_linked(submission, recipe, parts)?;
        let Some(arch) = newer_arch(&build).filter(|arch| self.toolkit.archs.contains(arch)) else {
            return Ok((build, program));
        };
        match self.build_linked(submission, &Recipe { arch, ..*recipe }, &|_, _| Ok(None))? {
            newer @ (_, Some(_)) if recipe.may_raise_arch => Ok(newer),
            (_, newer) => Ok((Build { needed_arch: newer.map(|_| arch.0), ..build }, program)),
        }
    }

    /// Builds with separate compilation, if that turns out to be needed.
    fn build_linked(
        &self,
        submission: &Submission,
        recipe: &Recipe,
        parts: PartSource,
    ) -> Result<(Build, Option<Program>)> {
        let (build, program) = self.build_as_given(submission, recipe, parts)?;
        // A course's own command would need a step to link the device code, which we cannot add.
        if recipe.options.command.is_some() || !needs_separate_compilation(&build) {
            return Ok((build, program));
        }
        let mut options = recipe.options.clone();
        options.flags.push("-rdc=true".to_owned());
        // The harness's objects were compiled without that flag.
        let recipe = Recipe { options: &options, ..*recipe };
        match self.build_as_given(submission, &recipe, &|_, _| Ok(None))? {
            (_, None) if program.is_some() => Ok((build, program)),
            separate => Ok(separate),
        }
    }

    fn build_as_given(
        &self,
        submission: &Submission,
        recipe: &Recipe,
        parts: PartSource,
    ) -> Result<(Build, Option<Program>)> {
        let attempt = |layout: Layout| -> Result<(Stage, Build)> {
            let stage = self.stage(submission, recipe, layout, parts)?;
            let build = self.compile(&stage, submission, recipe, Goal::Program)?;
            Ok((stage, build))
        };
        let layouts = &recipe.options.layouts;
        let mut made = attempt(layouts.first().copied().unwrap_or(Layout::Flat))?;
        if let Some(&other) = layouts.get(1).filter(|_| has_misplaced_file(&made)) {
            made = Some(attempt(other)?).filter(|again| !has_misplaced_file(again)).unwrap_or(made);
        }
        match made {
            (stage, build) if build.outcome == BuildOutcome::Built => {
                self.inspect(build, &stage, recipe)
            }
            (_, build) => Ok((build, None)),
        }
    }

    fn stage(
        &self,
        submission: &Submission,
        recipe: &Recipe,
        layout: Layout,
        parts: PartSource,
    ) -> Result<Stage> {
        let mut stage = Stage::new(submission, recipe.options, layout)?;
        self.equip(&stage, recipe)?;
        if recipe.options.command.is_none() {
            prebuilt::use_objects(&mut stage, &recipe.options.harness_files, layout, parts)?;
        } else if recipe.options.prepare.is_some()
            && let Some(prepared) = parts(Part::Prepared, layout)?
        {
            prebuilt::use_prepared(&mut stage, &prepared)?;
        }
        Ok(stage)
    }

    /// Gets the libraries that the build needs, and what the assignment's own command does.
    fn equip(&self, stage: &Stage, recipe: &Recipe) -> Result<()> {
        libraries::fetch_needed(stage, &recipe.options.libraries, self.toolkit)?;
        if recipe.options.command.is_some() {
            let (_, arch) = self.choose_arch(recipe, &mut Vec::new())?;
            custom::install(stage, self.toolkit, self.shim, arch)?;
        }
        Ok(())
    }

    /// Reads the program that a build made, and assembles its PTX to learn each kernel's resources.
    fn inspect(
        &self,
        mut build: Build,
        stage: &Stage,
        recipe: &Recipe,
    ) -> Result<(Build, Option<Program>)> {
        let made =
            recipe.options.program.as_ref().map_or(PROGRAM.into(), |name| stage.home.join(name));
        // The build may have put a link anywhere on this path.
        let inside = stage.path().canonicalize()?;
        let path = inside.join(made).canonicalize().ok();
        let Some(path) = path.filter(|path| path.starts_with(&inside) && path.is_file()) else {
            build.outcome = BuildOutcome::NotChecked(Unobserved::BrokenAssignment(
                "the build made no program; check the assignment's `build` settings".to_owned(),
            ));
            return Ok((build, None));
        };
        let mut binary = files::read(&path)?;
        let libraries = shared_libraries::collect(&mut binary, stage.path())?;
        let binaries = || [&binary].into_iter().chain(libraries.values());
        if binaries().any(|binary| libraries::has_own_runtime(binary)) {
            bail!(
                Unobserved::Unsupported("the build links the CUDA runtime statically, so its calls cannot be traced; remove `-lcudart_static`".to_owned())
            );
        }
        libraries::note_imports(binaries(), self.shim, &mut build)?;
        let mut assembled = Vec::new();
        let (modules, arch) =
            (binaries().flat_map(|binary| fatbin::modules_in_program(binary)), build.arch);
        for module in modules.filter(|module| module.arch.0 == arch) {
            let outcome = self.assemble(&module, stage, recipe)?;
            if outcome.ending != Ending::Exited(0) {
                build.diagnostics.extend(diagnostics::parse(&outcome.stderr, &stage.map));
                build.log += &compile::log_of(&outcome, stage);
                build.outcome = compile::judge_failure(&outcome, &build);
                return Ok((build, None));
            }
            build.has_managed_variables |= module.text.contains(".attribute(.managed)");
            assembled.push((module.text, (*outcome.stderr).to_owned()));
        }
        resources::describe(&assembled, &stage.map, &mut build)?;
        Ok((build, Some(Program::new(&binary, &libraries, stage.map.clone(), recipe.options)?)))
    }

    /// Runs ptxas by itself, without warnings, so that nothing in the source can write its output.
    fn assemble(&self, module: &fatbin::Module, stage: &Stage, recipe: &Recipe) -> Result<Outcome> {
        let input = stage.add("module.ptx", module.text)?;
        let arch = format!("-arch={}", module.arch);
        let command =
            Command::new(&self.toolkit.ptxas).args(module.ptxas_options.split_whitespace()).args([
                "--verbose",
                "--disable-warnings",
                &arch,
                &input,
                "-o",
                ".cugrade/module.cubin",
            ]);
        self.run(command, stage, recipe)
    }
}

/// The architecture that may have what the compiler missed. The headers hide some names from older
/// ones, and then the message names none.
fn newer_arch(build: &Build) -> Option<Arch> {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        let hidden =
            r#"wmma::|\bprecision\b|_tf32|__reduce_\w+_sync|__nv_bfloat16|name followed by "::""#;
        Regex::new(&format!(r"requires \.target (sm_\d+)|{hidden}")).expect("a valid pattern")
    });
    let errors = build.diagnostics.iter().filter(|diagnostic| diagnostic.is_error);
    let named = errors.filter_map(|error| SIGN.captures(&error.message));
    let archs = named
        .map(|found| found.get(1).and_then(|name| name.as_str().parse().ok()).unwrap_or(Arch(80)));
    archs.max().filter(|arch| arch.0 > build.arch)
}

/// Whether a kernel launches another, or uses a function or variable that another file may define.
/// nvcc only warns of such a variable, and gives each file a copy of its own.
fn needs_separate_compilation(build: &Build) -> bool {
    let signs = [
        "requires separate compilation",
        "Unresolved extern function",
        "is treated as a static definition",
    ];
    build.diagnostics.iter().any(|said| signs.iter().any(|sign| said.message.contains(sign)))
}

/// Whether a build failed because it looked in another place for a file that is there.
fn has_misplaced_file((stage, build): &(Stage, Build)) -> bool {
    let names = stage.map.places().filter_map(|place| place.file_name()?.to_str());
    match (build.first_error(), &build.outcome) {
        (_, BuildOutcome::Built | BuildOutcome::Stopped(_)) => false,
        (None, _) => true,
        (Some(error), _) => {
            let is_not_found = ["No such file", "No rule to make", "Cannot find source file"];
            let mut names = names.filter(|name| error.message.contains(name));
            is_not_found.iter().any(|words| error.message.contains(words))
                && (error.is_in_harness || names.next().is_some())
        }
    }
}
