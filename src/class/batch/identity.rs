//! Whether a grading is of the assignment that its output folder holds. Marks and overrides go by
//! the student alone, so another assignment would take them over.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::{Bases, OutputFolder, basis};
use crate::assignment::{self, Assignment};
use crate::intake::Handin;
use crate::report::Points;
use crate::report::class::Class;
use crate::run::workbench::fingerprint;
use crate::util::invalid::Invalid;

pub(super) fn require_same_assignment(
    assignment: &Assignment,
    handins: &[Handin],
    folder: &OutputFolder,
    earlier: &Class,
) -> Result<()> {
    let out = folder.path().display();
    if earlier.assignment != assignment.name {
        bail!(Invalid(format!(
            "{out} holds the grades of `{}`; name another folder with `--out`",
            earlier.assignment
        )));
    }
    // An assignment that was mended is still in its place, and one that was moved has left it.
    let Some(path) = folder.bases().grading().assignment else { return Ok(()) };
    let Ok(original) = assignment::open(&path) else { return Ok(()) };
    let place = |it: &Assignment| it.folder.as_ref().and_then(|it| it.canonicalize().ok());
    let is_alike = original.yaml == assignment.yaml
        && (place(&original) == place(assignment)
            || fingerprint(&original).ok() == fingerprint(assignment).ok());
    if !is_alike && original.name == assignment.name && is_new_work(assignment, handins, earlier) {
        bail!(Invalid(format!(
            "{out} holds the grades of {0}, and this is another assignment named `{1}`, with other \
             submissions\n\
             help: give it a `name` of its own, which also chooses its column in the gradebook, and \
             name another folder with `--out`; if it is {0} mended, put it in that place",
            path.display(),
            assignment.name
        )));
    }
    Ok(())
}

/// Whether most of those who were graded before have other code, or none of them is there.
fn is_new_work(assignment: &Assignment, handins: &[Handin], earlier: &Class) -> bool {
    let digests: HashMap<&String, &String> =
        earlier.students.iter().map(|student| (&student.id, &student.digest)).collect();
    let is_unchanged = |handin: &Handin| {
        let before = digests.get(&handin.id)?;
        let files = handin.read(assignment.expected()).files;
        Some(basis::digest(files.iter().map(|file| file.source.text.as_bytes())) == **before)
    };
    let compared: Vec<bool> = handins.par_iter().filter_map(is_unchanged).collect();
    let unchanged = compared.iter().filter(|&&is_unchanged| is_unchanged).count();
    unchanged == 0 || unchanged * 2 < compared.len()
}

/// Says so if the assignment's rubrics are not worth what they were when the class was graded.
pub(super) fn changed_points(folder: &Path, class: &Class) -> Option<String> {
    let path = Bases::of(folder).grading().assignment?;
    let now = assignment::open(&path).ok().filter(|it| it.name == class.assignment)?;
    let rubrics = now.rubrics.iter();
    let points = rubrics.map(|rubric| (rubric.id.clone(), Points::new(rubric.points)));
    (class.points() != points.collect())
        .then(|| format!("the points of {} have changed", path.display()))
}
