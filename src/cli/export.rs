//! `cugrade export`: a graded class, as an LMS takes it back.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::{DEFAULT_OUT, SUCCESS, print};
use crate::batch::OutputFolder;
use crate::export::{self, feedback};
use crate::files;
use crate::invalid::Invalid;
use crate::render::printable;
use crate::roster::Roster;
use crate::rules::counted;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder that `grade` wrote
    #[arg(value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    /// Your Canvas gradebook export or Moodle grading worksheet, to fill in as DIR/upload.csv
    #[arg(long, short, value_name = "CSV")]
    gradebook: Option<PathBuf>,
    #[command(flatten)]
    options: export::Options,
}

pub(super) fn main(args: Args) -> Result<u8> {
    let (folder, class) = OutputFolder::open_finished(&args.out)?;
    let mut text = String::new();
    if let Some(path) = &args.gradebook {
        let target = folder.path().join("upload.csv");
        if path.canonicalize().is_ok_and(|real| target.canonicalize().ok() == Some(real)) {
            bail!(Invalid(format!(
                "{} would be overwritten; give it another name",
                path.display()
            )));
        }
        let upload = export::fill(&Roster::read(path)?, &class, &args.options)
            .with_context(|| path.display().to_string())?;
        files::write(&target, upload.table.to_bytes()?)?;
        text += &format!("{} has {}.\n", target.display(), counted(upload.filled as u64, "grade"));
        for (reason, students) in &upload.left_alone {
            text += &format!("Left alone, as {reason}: {}\n", students.join(", "));
        }
    }
    let target = folder.path().join("feedback.zip");
    files::write(&target, feedback::zip(&class, |id| folder.page(id))?)?;
    text +=
        &format!("{} has {}.\n", target.display(), counted(class.students.len() as u64, "report"));
    print(&printable(&text))?;
    Ok(SUCCESS)
}
