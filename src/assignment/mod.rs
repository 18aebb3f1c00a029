//! Assignments: the files to hand in, the cases to run, and a weighted list of rubrics.

mod builtin;
mod case;
pub mod check;
mod expectation;
mod limits;
mod load;
mod rubric;
mod text;
mod yaml;

use std::path::PathBuf;

use serde::Deserialize;

pub use case::Case;
pub use expectation::{Expectation, Stream};
pub use limits::Limits;
pub use load::open;
pub use rubric::Rubric;
pub use text::Text;

use crate::toolkit::Arch;

pub const DEFAULT_NAME: &str = "default";

#[derive(Debug)]
pub struct Assignment {
    pub name: String,
    /// Absent for a check without an assignment.
    pub folder: Option<PathBuf>,
    pub is_builtin: bool,
    pub files: Vec<String>,
    pub arch: Arch,
    pub build: BuildOptions,
    pub limits: Limits,
    pub cases: Vec<Case>,
    pub rubrics: Vec<Rubric>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct BuildOptions {
    pub flags: Vec<String>,
    /// Folders of headers. Relative ones are made absolute when the assignment is opened.
    pub include: Vec<PathBuf>,
    pub libraries: Vec<String>,
}

impl Assignment {
    /// What `check` applies when given no assignment: the rubrics that need no expected answer.
    pub fn bare(case: Case) -> Assignment {
        Assignment {
            name: String::new(),
            folder: None,
            is_builtin: false,
            files: Vec::new(),
            arch: Arch::default(),
            build: BuildOptions::default(),
            limits: Limits::default(),
            cases: vec![case],
            rubrics: rubric::without_assignment(),
        }
    }

    pub fn is_bare(&self) -> bool {
        self.folder.is_none()
    }

    /// The rubrics that judge this case.
    pub fn rubrics_for<'a>(&'a self, case: &'a Case) -> impl Iterator<Item = &'a Rubric> {
        self.rubrics.iter().filter(|rubric| rubric.covers(case))
    }
}

/// The user asked for something impossible, or wrote an invalid assignment.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// A sentence that names the valid word nearest to `word`, or all of them if none is near.
pub fn suggest<'a>(word: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    let likeness = |name: &str| strsim::jaro_winkler(&word.to_lowercase(), name);
    match valid.iter().max_by(|left, right| likeness(left).total_cmp(&likeness(right))) {
        Some(nearest) if likeness(nearest) > 0.75 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("the choices are `{}`", valid.join("`, `")),
        None => "remove it".to_owned(),
    }
}
