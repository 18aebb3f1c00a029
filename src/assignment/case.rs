//! One run of the program: what goes in, and what should come out.

use std::path::PathBuf;

use serde::Deserialize;

use super::{DEFAULT_NAME, Expectation, Text};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub stdin: Text,
    /// Data files, relative to the assignment. The program finds them under the same names.
    #[serde(default)]
    pub files: Vec<PathBuf>,
    #[serde(default)]
    pub exit_code: i32,
    /// Used by each `output` rubric that expects nothing of its own.
    #[serde(default)]
    pub output: Option<Expectation>,
    /// Where `files` are.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Case {
    /// A case with these arguments. Those that name files below the current folder bring them along.
    pub fn from_args(args: Vec<String>) -> Case {
        let files =
            args.iter().map(PathBuf::from).filter(|path| stays_inside(path) && path.is_file());
        Case {
            name: DEFAULT_NAME.to_owned(),
            files: files.collect(),
            args,
            stdin: Text::default(),
            exit_code: 0,
            output: None,
            folder: PathBuf::from("."),
        }
    }
}

/// Whether a path is relative and never climbs out of its folder.
pub(super) fn stays_inside(path: &std::path::Path) -> bool {
    use std::path::Component::{CurDir, Normal};
    path.components().all(|part| matches!(part, Normal(_) | CurDir)) && path.file_name().is_some()
}
