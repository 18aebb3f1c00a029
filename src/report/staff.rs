//! What the staff add to a report when they mark it.

use serde::{Deserialize, Serialize};

use super::Points;
use crate::evidence::Location;

/// How a mistake is named if it is a rubric's lost points, and no finding explains them.
const RUBRIC_PREFIX: &str = "rubric:";

/// A comment or a deduction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remark {
    pub text: String,
    pub location: Option<Location>,
    /// The rubric that a deduction comes off. Without one, it comes off the total.
    pub rubric: Option<String>,
    /// What it took, which is no more than there was. On several lines, the first has the points.
    pub points_lost: Option<Points>,
    /// The deduction's number, which means nothing to a student.
    #[serde(skip)]
    pub deduction: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Excuse {
    /// A rule's id, or `rubric:` and a rubric's.
    pub mistake: String,
    pub reason: String,
}

/// A change that the staff made to a copy of one file, before it was built.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub reason: String,
    pub penalty: Points,
    pub hunks: Vec<Hunk>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hunk {
    /// Its first line in the file as it was handed in.
    pub line: usize,
    pub old: Vec<String>,
    pub new: Vec<String>,
}

impl Remark {
    /// The whole remark in one line, for formats that cannot set it beside the code.
    pub fn sentence(&self) -> String {
        let place = self.location.as_ref().map(|at| format!("{}:{}: ", at.file, at.line));
        let rubric = self.rubric.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        let cost = self.points_lost.map(|points| format!(" (-{points}{rubric})"));
        format!("{}{}{}", place.unwrap_or_default(), self.text, cost.unwrap_or_default())
    }
}

pub fn mistake_of_rubric(name: &str) -> String {
    format!("{RUBRIC_PREFIX}{name}")
}

/// A mistake's name as a reader sees it.
pub fn mistake_title(mistake: &str) -> &str {
    mistake.strip_prefix(RUBRIC_PREFIX).unwrap_or(mistake)
}
