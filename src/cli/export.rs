//! `cugrade export`: a graded class, as an LMS takes it back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{DEFAULT_OUT, SUCCESS, print};
use crate::class::access;
use crate::class::batch::{Choices, OutputFolder};
use crate::class::export::{self, Marks, feedback};
use crate::intake::roster::Roster;
use crate::report::class::Class;
use crate::report::render::printable;
use crate::util::invalid::Invalid;
use crate::util::words::counted;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder that `grade` wrote
    #[arg(value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    /// Your Canvas gradebook export or Moodle grading worksheet, to fill in as DIR/upload.csv
    #[arg(long, short, value_name = "CSV")]
    gradebook: Option<PathBuf>,
    #[command(flatten)]
    columns: ColumnFlags,
}

#[derive(Clone, clap::Args)]
struct ColumnFlags {
    /// The head of the column to fill in [default: Canvas's named like the assignment, or Moodle's `Grade`]
    #[arg(long, value_name = "HEAD", requires = "gradebook")]
    column: Option<String>,
    /// The head of a Moodle worksheet's column for your comments [default: `Feedback comments`]
    #[arg(long, value_name = "HEAD", requires = "gradebook")]
    comments_column: Option<String>,
    /// Scale the scores if the gradebook's maximum is not the assignment's
    #[arg(long, requires = "gradebook")]
    scale: bool,
    /// Replace the grades that someone entered in the LMS too
    #[arg(long, requires = "gradebook")]
    replace: bool,
}

impl ColumnFlags {
    fn options(&self) -> export::Options {
        let flags = self.clone();
        export::Options {
            column: flags.column,
            comments_column: flags.comments_column,
            scale: flags.scale,
            replace: flags.replace,
        }
    }
}

pub(super) fn main(args: Args) -> Result<u8> {
    let (folder, class) = OutputFolder::open_finished(&args.out)?;
    let gradebook = args.gradebook.as_deref().map(Roster::read).transpose()?;
    let roster = Choices::stored(folder.path())?.and_then(|it| Roster::read(&it.roster?).ok());
    let page_of = |id: &str| folder.mend_pages(id).map(|()| folder.page(id));
    let mut lines = match args.gradebook.as_ref().zip(gradebook.as_ref()) {
        Some((path, gradebook)) => {
            write_upload(path, gradebook, folder.path(), &class, &args.columns.options())?
        }
        None => Vec::new(),
    };
    let target = folder.path().join("feedback.zip");
    let feedback = feedback::pack(&class, gradebook.as_ref().or(roster.as_ref()), page_of)?;
    access::write(&target, feedback.zip)?;
    lines.push(format!("{} has {}.", target.display(), counted(feedback.reports as u64, "report")));
    let withheld = class.students.iter().filter_map(|it| it.standing.question(&it.id));
    lines.extend(withheld.map(|it| format!("Left out: {it}")).collect::<BTreeSet<_>>());
    lines.extend(feedback.notes);
    let outdated: Vec<&str> =
        class.with_outdated_marks().map(|student| student.id.as_str()).collect();
    if !outdated.is_empty() {
        lines.push(format!(
            "These have changed since they were marked, so look at them in `cugrade review`: {}",
            outdated.join(", ")
        ));
    }
    print(&printable(&(lines.join("\n") + "\n")))?;
    Ok(SUCCESS)
}

/// Fills in the gradebook at `path`, and returns the lines to print about it.
fn write_upload(
    path: &Path,
    gradebook: &Roster,
    folder: &Path,
    class: &Class,
    options: &export::Options,
) -> Result<Vec<String>> {
    let target = folder.join(export::UPLOAD);
    if path.canonicalize().is_ok_and(|real| target.canonicalize().ok() == Some(real)) {
        bail!(Invalid(format!("{} would be overwritten; give it another name", path.display())));
    }
    let marks = Marks::given(folder, class);
    let upload = export::fill(gradebook, class, marks, options)
        .with_context(|| path.display().to_string())?;
    // The marks are recorded first, so that none can reach the LMS without a record.
    upload.marks.save(folder)?;
    access::write(&target, upload.table.to_bytes()?)?;

    let mut lines = vec![
        format!(
            "{} has {} for the column `{}`.",
            target.display(),
            counted((upload.added + upload.replaced) as u64, "grade"),
            upload.column
        ),
        format!(
            "It changes {}: {} new, {} replaced.",
            counted((upload.added + upload.replaced) as u64, "mark"),
            upload.added,
            upload.replaced
        ),
    ];
    for (reason, students) in &upload.left_alone {
        lines.push(format!("Left alone, as {reason}: {}", students.join(", ")));
    }
    lines.extend(upload.notes);
    Ok(lines)
}
