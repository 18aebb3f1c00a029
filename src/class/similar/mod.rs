//! Finds pairs of submissions that share code. It writes nothing, so none of it can reach a student.

mod engine;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::engine::Passage;
use self::engine::{Comparison, Work};
use super::batch::{Bases, OutputFolder};
use crate::class::access;
use crate::evidence::SourceFile;
use crate::intake::{Download, Expected};
use crate::report::class::Student;
use crate::util::files;
use crate::util::invalid::Invalid;

pub struct SimilarPairs {
    /// A student of an earlier term is named by that folder too, as in `2025/s01`.
    students: Vec<String>,
    works: Vec<Work>,
    comparison: Comparison,
}

#[derive(Serialize)]
pub struct Lead<'a> {
    pub students: [&'a str; 2],
    pub similarity: f64,
    pub shared_lines: usize,
}

/// One of the two sides of a comparison.
pub struct Side<'a> {
    pub student: &'a str,
    pub files: &'a [SourceFile],
}

impl SimilarPairs {
    pub fn find(folder: &Path, earlier: &[PathBuf]) -> Result<SimilarPairs> {
        let (mut students, mut works, mut given) = (Vec::new(), Vec::new(), Vec::new());
        let terms = earlier.iter().map(|path| (path.as_path(), true));
        for (path, is_earlier) in [(folder, false)].into_iter().chain(terms) {
            if is_earlier
                && path.canonicalize().is_ok_and(|real| folder.canonicalize().ok() == Some(real))
            {
                bail!(Invalid(format!(
                    "{} is this term's folder, and not an earlier one",
                    path.display()
                )));
            }
            for (id, work) in submissions(path)? {
                students.push(if is_earlier { path.join(id).display().to_string() } else { id });
                works.push(Work { is_earlier, group: work.group.filter(|_| !is_earlier), ..work });
            }
            let grading = Bases::of(path).grading();
            given.extend(grading.starter.into_iter().chain(grading.harness));
        }
        Ok(SimilarPairs { comparison: Comparison::new(&works, &given), students, works })
    }

    pub fn compared(&self) -> usize {
        self.works.len()
    }

    pub fn closest(&self, most: usize) -> Vec<Lead<'_>> {
        let leads = self.comparison.closest(most).into_iter().map(|pair| Lead {
            students: pair.works.map(|work| self.students[work].as_str()),
            similarity: (pair.similarity * 100.0).round() / 100.0,
            shared_lines: pair.shared_lines,
        });
        leads.collect()
    }

    pub fn side_by_side(&self, students: [&str; 2]) -> Option<([Side<'_>; 2], Vec<Passage>)> {
        let find = |student| self.students.iter().position(|other| other == student);
        let (left, right) = (find(students[0])?, find(students[1])?);
        let side =
            |work: usize| Side { student: &self.students[work], files: &self.works[work].files };
        Some(([side(left), side(right)], self.comparison.passages(left, right)))
    }
}

/// The code of each student in a folder that `grade` wrote, or else in a download as it came.
fn submissions(path: &Path) -> Result<Vec<(String, Work)>> {
    #[derive(Deserialize)]
    struct Graded {
        sources: Vec<SourceFile>,
    }
    if let Some(class) = OutputFolder::class_in(path)? {
        access::close_folder(path)?;
        let read = |Student { id, group, .. }| {
            let report = files::read(&path.join("students").join(&id).join("report.json"))?;
            let files = serde_json::from_slice::<Graded>(&report)?.sources;
            Ok((id, Work { files, is_earlier: false, group: group.map(|group| group.name) }))
        };
        return class.students.into_par_iter().map(read).collect();
    }
    let handins = Download::open(path, None, None, &[], &[])?.handins;
    let read = handins.par_iter().map(|handin| {
        let files = handin.read(Expected::default()).sources();
        (handin.id.clone(), Work { files, is_earlier: false, group: None })
    });
    Ok(read.collect())
}
