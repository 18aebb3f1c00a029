//! `cugrade run`: build and run, with the program's own output and exit status.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use annotate_snippets::Renderer;
use anyhow::{Result, bail};

use super::selection::{self, Selection};
use super::setup::Setup;
use super::slurm_flags::SlurmFlags;
use super::{FAULTS_FOUND, activity, discovery, print};
use crate::arrays::Array;
use crate::assignment::Assignment;
use crate::case::Case;
use crate::cuda::source::syntax::Syntax;
use crate::evidence::{Arrays, CaseRuns, Ending, Evidence};
use crate::function::Call;
use crate::grading;
use crate::intake::Handin;
use crate::report::render::{excerpt, printable};
use crate::rules::given::GivenLines;
use crate::rules::{self, Severity};
use crate::run::device::Request;
use crate::run::workbench::{Built, Shortage};
use crate::slurm;
use crate::util::invalid::Invalid;
use crate::util::scratch;

/// As a shell reports a program killed by a signal.
const SIGNAL_BASE: i32 = 128;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Source files, a notebook, or one folder
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Run in this folder, with the right to read and change it [default: an empty one, with copies of the files that ARGS name]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Stop the program after this long
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    timeout: NonZeroU32,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    slurm: SlurmFlags,
}

pub(super) fn main(args: Args) -> Result<u8> {
    let cluster = args.slurm.options();
    if cluster.is_wanted() {
        return slurm::repeat_on_node(&cluster, args.setup.device);
    }
    let handin = Handin::from_paths(&args.paths)?;
    let mut assignment = match args.selection.cases[..] {
        [] => args.selection.with_own_args(&args.paths, &handin)?,
        _ => with_chosen_case(args.selection.program(&args.paths, &handin, true)?)?,
    };
    let handin = discovery::students_work(handin, std::slice::from_ref(&assignment));
    if assignment.folder.is_some() {
        // This run cannot be repeated with more room, so it starts with plenty.
        assignment.limits = assignment.limits.for_measuring_solution();
    }
    assignment.limits.seconds = args.timeout;
    let fresh = scratch::folder("run")?;
    let folder = match &args.dir {
        Some(dir) => {
            assignment.cases[0].files.retain(|_| !args.selection.cases.is_empty());
            dir.canonicalize()
                .map_err(|error| Invalid(format!("cannot open {}: {error}", dir.display())))?
        }
        None => fresh.path().to_owned(),
    };
    let submission = handin.read(assignment.expected());
    let mut workbench = args.setup.workbench(Some(&assignment), &[])?;
    let Built { mut build, program, .. } =
        workbench.build(&assignment, &submission, &assignment.variants[0]);
    if let Some(reason) = build.outcome.why_untried() {
        let findings = rules::check_build(
            &build,
            &Syntax::default(),
            &GivenLines::new(&assignment.course, &[]),
        );
        let help = findings.into_iter().find_map(|finding| finding.help);
        bail!("{reason}{}", help.map(|help| format!("\nhelp: {help}")).unwrap_or_default());
    }
    build.passed_over.clone_from(&submission.passed_over);
    workbench.progress = activity::notes();
    let case = &assignment.cases[0];
    let run = program.as_ref().map(|program| {
        workbench.run(&Request {
            interactive_in: Some(&folder),
            card: assignment.card,
            ..Request::new(&build, program, case, assignment.limits)
        })
    });
    let run = run.transpose()?;
    mention_lost_files(fresh.path(), case);
    let lacks_gpus = run.as_ref().is_some_and(|run| Shortage::of(run, &build).is_some());
    if lacks_gpus && assignment.limits.devices.is_none() {
        eprintln!("note: the program had one GPU; if it needs more, pass `--devices 2`");
    }

    let status = match run.as_ref().map(|run| run.ending) {
        Some(Ending::Exited(status)) => {
            if run.iter().flat_map(|run| &run.trace.calls).any(|call| call.status.is_sticky()) {
                eprintln!("note: a kernel failed; `cugrade check` says where and why");
            }
            if let Some((call, run)) = case.call.as_ref().zip(run.as_ref()).filter(|_| status == 0)
            {
                print(&outputs_in_brief(call, &run.arrays))?;
            }
            return Ok(status as u8);
        }
        // Whatever read the output, such as `head`, has had enough. That is no fault of the program's.
        Some(Ending::Signalled(libc::SIGPIPE)) => return Ok((SIGNAL_BASE + libc::SIGPIPE) as u8),
        Some(Ending::Signalled(signal)) => (SIGNAL_BASE + signal) as u8,
        Some(Ending::Stopped(_)) => (SIGNAL_BASE + libc::SIGKILL) as u8,
        None => FAULTS_FOUND,
    };
    let cases = run.map(|run| CaseRuns::single(&case.name, Ok(run)));
    let mut evidence = Evidence {
        setting: workbench.setting(),
        sources: submission.sources(),
        builds: vec![build],
        cases: cases.into_iter().collect(),
        solution_faults: None,
    };
    submission.conceal_outside_files(&mut evidence);
    // The program could not say why it ended, so we do.
    let report = grading::grade(&assignment, &evidence, "");
    for finding in &report.findings {
        if finding.severity == Severity::Error && finding.rule != rules::result_ignores_gpu::RULE.id
        {
            anstream::eprintln!("{}", excerpt::render(finding, &report, &Renderer::styled()));
        }
    }
    Ok(status)
}

/// A function prints nothing, so this shows what it left in its outputs.
fn outputs_in_brief(call: &Call, arrays: &Arrays) -> String {
    let outputs = call.arguments.iter().filter(|argument| argument.is_output);
    let after =
        outputs.map(|output| Array { layout: output.layout.clone(), bytes: output.after(arrays) });
    after.flat_map(|array| array.in_brief("")).map(|line| line + "\n").collect()
}

/// `run` makes one run, and judges nothing.
fn with_chosen_case(mut assignment: Assignment) -> Result<Assignment> {
    selection::require_one_case(&assignment)?;
    let case = assignment.cases.remove(0);
    Ok(assignment.with_own_case(Case { timed: false, ..case }))
}

fn mention_lost_files(folder: &Path, case: &Case) {
    let was_given =
        |name: &PathBuf| case.files.iter().any(|file| file.iter().any(|part| part == name));
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    if let Some(name) =
        entries.map(|entry| PathBuf::from(entry.file_name())).find(|name| !was_given(name))
    {
        let name = printable(&name.to_string_lossy());
        eprintln!(
            "note: the program wrote {name} in a temporary folder; pass `--dir .` to keep its files"
        );
    }
}
