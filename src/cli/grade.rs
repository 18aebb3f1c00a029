//! `cugrade grade`: a class.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;

use super::setup::{Setup, open_assignment};
use super::{OUR_FAILURE, SUCCESS, print};
use crate::intake::{self, Handin};
use crate::render::gradebook;
use crate::render::{Format, headline, printable};
use crate::report::class::{Class, Student};
use crate::report::{Points, Report, RubricStatus, Status};
use crate::rules::counted;
use crate::{files, grading};

#[derive(clap::Args)]
pub(super) struct Args {
    /// An assignment's folder, or the name of a built-in one
    assignment: PathBuf,
    /// A folder with a folder or a .cu file for each student
    submissions: PathBuf,
    /// Where the reports and grades.csv go
    #[arg(long, short, value_name = "DIR", default_value = "cugrade-out")]
    out: PathBuf,
    /// How many submissions to work on at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    setup: Setup,
}

pub(super) fn main(args: Args) -> Result<u8> {
    let assignment = open_assignment(&args.assignment)?;
    let handins = intake::class(&args.submissions, &args.out)?;
    if assignment.is_builtin {
        eprintln!(
            "note: the solution of the built-in `{}` is public, so use it for practice only",
            assignment.name
        );
    }
    let private: Vec<&Path> = [args.submissions.as_path(), &args.out]
        .into_iter()
        .chain(assignment.folder.as_deref())
        .collect();
    std::fs::create_dir_all(&args.out)
        .with_context(|| format!("cannot create {}", args.out.display()))?;
    let workbench = args.setup.workbench(&private)?;
    workbench.prove()?;

    let progress = Progress::new(handins.len());
    let grade_one = |handin: &Handin| -> Result<Student> {
        let evidence = workbench.gather(&assignment, &handin.read(&assignment.files));
        let report = grading::grade(&assignment, &evidence, &handin.id);
        let folder = args.out.join("students").join(&handin.id);
        files::write(&folder.join("report.md"), Format::Markdown.render(&report))?;
        files::write(&folder.join("report.json"), Format::Json.render(&report))?;
        files::write(&folder.join("report.html"), Format::Html.render(&report))?;
        progress.finished(&report);
        Ok(Student::new(&report, Vec::new(), String::new()))
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(args.jobs.map_or(0, NonZeroUsize::get))
        .build()?;
    let rows: Vec<Student> =
        pool.install(|| handins.par_iter().with_max_len(1).map(grade_one).collect::<Result<_>>())?;
    progress.bar.finish_and_clear();

    let max_score = assignment.rubrics.iter().map(|rubric| Points::new(rubric.points)).sum();
    let class = Class {
        format: 1,
        assignment: assignment.name.clone(),
        max_score,
        students: rows.clone(),
        ..Class::default()
    };
    let grades = args.out.join("grades.csv");
    files::write(&grades, gradebook::render(&class)?)?;
    files::write(&args.out.join("index.html"), crate::render::html::class_page(&class))?;
    print(&format!(
        "{}Grades are in {}.\n",
        summary(&class, &workbench.setting().device.name),
        grades.display()
    ))?;
    Ok(if rows.iter().any(|row| row.status == Status::Incomplete) { OUR_FAILURE } else { SUCCESS })
}

fn summary(class: &Class, device: &str) -> String {
    let rows = &class.students;
    let scores: Vec<f64> = rows.iter().filter_map(|row| Some(row.score?.value())).collect();
    let mut text = format!(
        "Graded {} of {} on the {device}.",
        scores.len(),
        counted(rows.len() as u64, "submission")
    );
    if !scores.is_empty() {
        let mean = Points::new(scores.iter().sum::<f64>() / scores.len() as f64);
        text += &format!(" The mean is {mean} / {}.", class.max_score);
    }
    for status in [Status::Provisional, Status::Incomplete] {
        let students: Vec<&str> =
            rows.iter().filter(|row| row.status == status).map(|row| row.id.as_str()).collect();
        if !students.is_empty() {
            text +=
                &format!("\nWithout a score, because {}: {}", status.name(), students.join(", "));
        }
    }
    text + "\n"
}

struct Progress {
    bar: ProgressBar,
}

impl Progress {
    fn new(total: usize) -> Progress {
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len}, about {eta} left")
            .expect("a valid template");
        let bar = ProgressBar::new(total as u64).with_style(style);
        bar.tick();
        Progress { bar }
    }

    /// Prints a line too, since a log has no bar.
    fn finished(&self, report: &Report) {
        let unchecked =
            report.rubrics.iter().find(|rubric| rubric.status == RubricStatus::NotChecked);
        let reason = unchecked
            .and_then(|rubric| rubric.message.as_ref())
            .map(|reason| format!(" ({reason})"));
        let line =
            format!("{:28} {}{}", report.student, headline(report), reason.unwrap_or_default());
        self.bar.suspend(|| eprintln!("{}", printable(&line)));
        self.bar.inc(1);
    }
}
