//! `cugrade validate`: proves an assignment before students see it.

use std::path::PathBuf;

use anyhow::Result;

use super::setup::{Setup, open_assignment};
use super::{OUR_FAILURE, SUCCESS, WRONG_USAGE, print};
use crate::evidence::{Build, BuildOutcome, Unobserved};
use crate::grading;
use crate::intake::Handin;
use crate::report::render::Format;
use crate::report::{RubricStatus, Status};
use crate::rules;
use crate::util::invalid::Invalid;

#[derive(clap::Args)]
pub(super) struct Args {
    /// An assignment's folder, or the name of a built-in one
    #[arg(default_value = ".")]
    assignment: PathBuf,
    #[command(flatten)]
    setup: Setup,
}

pub(super) fn main(args: Args) -> Result<u8> {
    let mut assignment = open_assignment(&args.assignment)?;
    assignment.reveal_hidden_cases();
    let folder = assignment.folder.clone().unwrap_or_default();
    let [solution, starter] =
        ["solution", "starter"].map(|name| Handin::from_paths(&[folder.join(name)]).ok());
    let solution = solution.ok_or_else(|| {
        Invalid(format!("{} has no `solution` folder to prove it with", folder.display()))
    })?;
    let mut workbench = args.setup.workbench(Some(&assignment), &[])?;
    workbench.always_skips_kernels = true;
    workbench.prove()?;

    let evidence = grading::gather(&workbench, &assignment, &solution.read(assignment.expected()))?;
    let report = grading::grade(&assignment, &evidence, &solution.id);
    let mut problems = grading::weaknesses(&assignment, &evidence);
    if report.status == Status::Incomplete
        || report.has_faults()
        || report.checked_score < report.checked_max
    {
        print(&Format::Text.render(&report))?;
        let is_broken = |build: &Build| {
            matches!(build.outcome, BuildOutcome::NotChecked(Unobserved::BrokenAssignment(_)))
        };
        if report.status == Status::Incomplete && !evidence.builds.iter().any(is_broken) {
            return Ok(OUR_FAILURE);
        }
        problems.push(
            "the solution does not get full marks without errors; its report is above".to_owned(),
        );
    } else {
        print(&format!(
            "ok  the solution gets {} of {} on the {}\n",
            report.checked_score, report.checked_max, report.device.name
        ))?;
    }
    for fault in evidence.solution_faults.iter().flatten() {
        if let Some(rule) = rules::find(&fault.rule) {
            let place = fault.location.as_ref().map(|at| format!(" at {}:{}", at.file, at.line));
            print(&format!(
                "--  the code that you give has `{}`{}, which costs students nothing: {}\n",
                rule.id,
                place.unwrap_or_default(),
                rule.summary()
            ))?;
        }
    }
    let mut removed = evidence.builds.iter().flat_map(|build| &build.removed_apis);
    if let Some(flag) = removed.find(|api| api.architecture().is_some()) {
        print(&format!(
            "--  {} no longer has `{}`, so cugrade builds with `{}`\n",
            report.toolkit, flag.name, flag.replacement
        ))?;
    }
    for rubric in report.rubrics.iter().filter(|rubric| rubric.status == RubricStatus::Deferred) {
        print(&format!(
            "--  `{}` is not proved: {}\n",
            rubric.name,
            rubric.message.as_deref().unwrap_or_default()
        ))?;
    }
    if let Some(starter) = starter.filter(|_| report.status != Status::Incomplete) {
        workbench.always_skips_kernels = false;
        let report = grading::grade(
            &assignment,
            &grading::gather(&workbench, &assignment, &starter.read(assignment.expected()))?,
            &starter.id,
        );
        match report.checked_score < report.checked_max {
            true => print(&format!(
                "ok  the starter gets {} of {}\n",
                report.checked_score, report.checked_max
            ))?,
            false => {
                problems.push("the starter already gets every point that was checked".to_owned())
            }
        }
    }
    problems.iter().try_for_each(|problem| print(&format!("no  {problem}\n")))?;
    Ok(if problems.is_empty() { SUCCESS } else { WRONG_USAGE })
}
