//! Every mark and comment that an output folder has exported, so that `export` can tell its own in
//! a gradebook from those that a person entered.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::UPLOAD;
use super::comments::Comment;
use crate::class::access;
use crate::class::migrations::folder::WITH_MEMBERS;
use crate::intake::roster::{Layout, Person, Roster, Table};
use crate::report::Points;
use crate::report::class::Class;

const FILE_NAME: &str = "marks.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Marks {
    by_id: BTreeMap<String, Vec<Mark>>,
    /// By the number of the Moodle participant.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) comments: BTreeMap<String, Vec<Comment>>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Mark {
    person: Person,
    /// The system that the person's id comes from.
    layout: Layout,
    points: Points,
}

impl Marks {
    /// Gathers the stored marks and the last upload's. Any score of a class from the first
    /// releases may have been exported too.
    pub fn given(folder: &Path, class: &Class) -> Marks {
        let mut marks = Marks::stored(folder);
        if class.format < WITH_MEMBERS {
            marks.add_class(class);
        }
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

    pub fn save(&self, folder: &Path) -> Result<()> {
        access::write(&folder.join(FILE_NAME), serde_json::to_vec(self)?)
    }

    /// The marks of each row of the gradebook.
    pub(super) fn by_row(&self, gradebook: &Roster) -> Vec<Vec<Points>> {
        let mut rows = vec![Vec::new(); gradebook.people.len()];
        for mark in self.all() {
            for row in gradebook.owner(&mark.person, mark.layout).rows() {
                rows[row].push(mark.points);
            }
        }
        rows
    }

    /// A file that is missing or damaged holds none. `export` then replaces no grade unasked.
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

    pub(super) fn add(&mut self, person: &Person, layout: Layout, points: Points) {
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
