//! The server behind `cugrade review`. It keeps no marks in memory, so several can serve one folder.

mod pages;
mod pair_page;
mod prose;
mod saving;
mod server;
mod source_view;
mod student_page;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};

pub use self::server::Server;
use crate::class::batch::{Bases, Grading, OutputFolder};
use crate::class::marking::Store;
use crate::class::similar::SimilarPairs;
use crate::report::class::{Class, Student};
use crate::util::invalid::Invalid;

/// A graded folder, and who is marking it.
pub struct ReviewState {
    out: PathBuf,
    earlier: Vec<PathBuf>,
    marker: String,
    marks: Store,
    bases: Bases,
    /// The last comparison, with the digests of the submissions that it was made from.
    leads: Mutex<Option<(Vec<String>, Arc<SimilarPairs>)>>,
}

impl ReviewState {
    pub fn new(out: PathBuf, earlier: Vec<PathBuf>, marker: String) -> ReviewState {
        let (marks, bases) = (Store::of(&out), Bases::of(&out));
        ReviewState { out, earlier, marker, marks, bases, leads: Mutex::default() }
    }

    fn class(&self) -> Result<Class> {
        OutputFolder::class_in(&self.out)?.context("the graded folder has lost its class.json")
    }

    fn leads(&self, class: &Class) -> Result<Arc<SimilarPairs>> {
        let digests =
            class.students.iter().map(|student| format!("{}/{}", student.id, student.digest));
        let digests: Vec<String> = digests.collect();
        let mut last = self.leads.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, leads)) = last.as_ref().filter(|(compared, _)| *compared == digests) {
            return Ok(leads.clone());
        }
        let leads = Arc::new(SimilarPairs::find(&self.out, &self.earlier)?);
        Ok(last.insert((digests, leads)).1.clone())
    }

    /// Whether the stored command would grade into this folder, as it would not into a copy.
    fn can_grade_again(&self, grading: &Grading) -> bool {
        self.out.canonicalize().is_ok_and(|out| out == grading.out)
            && grading.arguments.first().is_some_and(|command| command == "grade")
    }
}

/// Only an id that the class lists may become part of a path.
fn listed<'a>(class: &'a Class, id: &str) -> Result<&'a Student, Invalid> {
    let found = class.students.iter().find(|student| student.id == id);
    found.ok_or_else(|| Invalid(format!("this class has no student `{id}`")))
}
