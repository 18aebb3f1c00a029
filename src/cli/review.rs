//! `cugrade review`: mark a graded class in the browser, or from a spreadsheet.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::similar::EarlierTerms;
use super::{DEFAULT_OUT, FAULTS_FOUND, SUCCESS, print};
use crate::class::batch::OutputFolder;
use crate::class::marking::import::import;
use crate::report::class::Class;
use crate::report::render::printable;
use crate::review::{ReviewState, Server};
use crate::util::words::counted;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder that `grade` wrote
    #[arg(value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    /// The port to listen on, on this machine only [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    earlier: EarlierTerms,
    /// Take marks from a spreadsheet with a column for each rubric, and start no server
    #[arg(long, value_name = "CSV", conflicts_with_all = ["port", "folders"])]
    import: Option<PathBuf>,
    /// Let the spreadsheet replace scores and comments that are there already
    #[arg(long, requires = "import")]
    replace: bool,
}

pub(super) fn main(args: Args) -> Result<u8> {
    let (folder, class) = OutputFolder::open_graded(&args.out, None)?;
    let marker = env::var("USER").unwrap_or_else(|_| "staff".to_owned());
    if let Some(path) = &args.import {
        return import_marks(path, &folder, class, &marker, args.replace);
    }
    drop(folder);
    let server =
        Server::start(ReviewState::new(args.out, args.earlier.folders, marker), args.port)?;
    let port = server.port;
    let mut lines = vec![format!("Open {}", server.address()), progress(&class)];
    if env::var_os("SSH_CONNECTION").is_some() {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        lines.push(format!(
            "On your own computer, first run: ssh -N -L {port}:127.0.0.1:{port} {host}"
        ));
    }
    lines.push(
        "Keep the address to yourself. Each mark is saved at once; press Ctrl-C to stop.\n".into(),
    );
    print(&lines.join("\n"))?;
    server.wait()?;
    Ok(SUCCESS)
}

fn import_marks(
    path: &Path,
    folder: &OutputFolder,
    mut class: Class,
    marker: &str,
    replaces: bool,
) -> Result<u8> {
    let imported = import(path, folder, &class, marker, replaces)?;
    folder.publish_marks(&mut class, None)?;
    let mut lines =
        vec![format!("Imported {}. {}", counted(imported.marks, "mark"), progress(&class))];
    lines.extend(imported.notes);
    if !imported.conflicts.is_empty() {
        lines.push(format!(
            "These differ from the file's, and were kept; add `--replace` to take the file's:\n  {}",
            imported.conflicts.join("\n  ")
        ));
    }
    print(&printable(&(lines.join("\n") + "\n")))?;
    Ok(if imported.conflicts.is_empty() { SUCCESS } else { FAULTS_FOUND })
}

fn progress(class: &Class) -> String {
    let left = class.left_to_mark();
    format!("Left to mark: {left} of {}.", counted(class.students.len() as u64, "submission"))
}
