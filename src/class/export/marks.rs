//! Every mark that an output folder has given, so that `export` can tell its own earlier marks in
//! a gradebook from someone else's.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::UPLOAD;
use crate::class::access;
use crate::intake::roster::{Layout, Person, Roster, Table};
use crate::report::Points;
use crate::report::class::Class;

const FILE_NAME: &str = "marks.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Marks {
    by_id: BTreeMap<String, Vec<Mark>>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Mark {
    person: Person,
    /// The system that the person's id comes from.
    layout: Layout,
    points: Points,
}

impl Marks {
    /// Gathers the folder's marks: the stored ones, the class's current ones, and the last
    /// upload's.
    pub fn given(folder: &Path, class: &Class) -> Marks {
        let mut marks = Marks::stored(folder);
        marks.add_class(class);
        if let Ok(upload) = Roster::read(&folder.join(UPLOAD))
            && upload.system == Some(Layout::Canvas)
        {
            for (person, row) in upload.people.iter().zip(&upload.table.rows) {
                let points = row.last().and_then(|cell| Table::number(cell));
                if let Some((person, points)) = person.as_ref().zip(points) {
                    marks.add(person, Layout::Canvas, Points::new(points));
                }
            }
        }
        marks
    }

    /// Stores the marks that would be forgotten when a regrade replaces the `earlier` class.
    pub fn keep_replaced(folder: &Path, earlier: &Class, now: &Class) -> Result<()> {
        let mut marks = Marks::stored(folder);
        let mut current = Marks::default();
        current.add_class(now);
        marks.add_class(earlier);
        if marks.all().all(|mark| current.contains(mark)) {
            return Ok(());
        }
        marks.save(folder)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        access::write(&folder.join(FILE_NAME), serde_json::to_vec(self)?)
    }

    /// The marks of each row of the gradebook.
    pub(super) fn by_row(&self, gradebook: &Roster) -> Vec<Vec<Points>> {
        let mut rows = vec![Vec::new(); gradebook.people.len()];
        for mark in self.all() {
            for &row in gradebook.rows_of(&mark.person, mark.layout) {
                rows[row].push(mark.points);
            }
        }
        rows
    }

    /// A file that is missing or damaged holds none. At worst, `export` then asks for `--column`.
    fn stored(folder: &Path) -> Marks {
        let bytes = fs::read(folder.join(FILE_NAME)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Adds each student's score, and the one that they had before the last regrade.
    fn add_class(&mut self, class: &Class) {
        let before: HashMap<&String, Points> = (class.changes.iter())
            .filter_map(|change| Some((&change.student, change.before?)))
            .collect();
        for student in &class.students {
            for &points in student.score.iter().chain(before.get(&student.id)) {
                student.people.iter().for_each(|person| self.add(person, class.layout, points));
            }
        }
    }

    fn add(&mut self, person: &Person, layout: Layout, points: Points) {
        let mark = Mark { person: person.clone(), layout, points };
        if !self.contains(&mark) {
            self.by_id.entry(person.id.clone()).or_default().push(mark);
        }
    }

    fn contains(&self, mark: &Mark) -> bool {
        self.by_id.get(&mark.person.id).is_some_and(|marks| marks.contains(mark))
    }

    fn all(&self) -> impl Iterator<Item = &Mark> {
        self.by_id.values().flatten()
    }
}
