//! Marks from a spreadsheet: a row for each student, and a column for each rubric.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};

use super::{Conflict, Edit, Sheet, Signature, Store, Swap};
use crate::class::batch::OutputFolder;
use crate::intake::roster::{Person, Roster, Table, letters};
use crate::report::Points;
use crate::report::class::{Class, RubricScore, Student};
use crate::util::invalid::Invalid;
use crate::util::words::counted;

const COMMENT_HEADS: [&str; 3] = ["comment", "comments", "feedback"];
const MOST_PROBLEMS: usize = 20;

enum Column<'a> {
    Score(&'a RubricScore),
    RubricComment(&'a str),
    Comment,
}

#[derive(Default)]
pub struct Imported {
    pub marks: u64,
    /// The marks that were left as they are, since the file has others.
    pub conflicts: Vec<String>,
    pub notes: Vec<String>,
}

/// Saves nothing unless the whole file can be read. `replaces` lets it change stored marks.
pub fn import(
    path: &Path,
    folder: &OutputFolder,
    class: &Class,
    by: &str,
    replaces: bool,
) -> Result<Imported> {
    let roster = Roster::read(path)?;
    let columns = columns(&roster.table, class)
        .map_err(|problem| Invalid(format!("{}: {problem}", path.display())))?;
    let store = Store::of(folder.path());
    let deductions = store.deductions()?;
    let (mut problems, mut planned) = (Vec::new(), Vec::new());
    let owners = owners(&roster, class);
    let mut imported = Imported::default();
    let mut seen: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (index, row) in roster.table.rows.iter().enumerate() {
        let cells: Vec<&str> = columns.iter().map(|&(at, _)| row[at].trim()).collect();
        let Some(person) = roster.people[index].as_ref().filter(|_| !cells.concat().is_empty())
        else {
            continue;
        };
        let Some(student) = owners.get(&index) else {
            let id = &person.id;
            match roster.people[..index].iter().flatten().any(|other| other.id == *id) {
                true => problems.push(format!("{id} has two rows; keep one")),
                false => imported.notes.push(format!(
                    "`{id}` matches no submission, or several, so that row was left out"
                )),
            }
            continue;
        };
        if seen.insert(&student.id, cells.clone()).is_some_and(|other| other != cells) {
            problems.push(format!("the members of {} have different marks", student.id));
        }
        let (basis, sheet) = (folder.bases().basis(&student.id)?, store.sheet(&student.id)?);
        for ((at, column), cell) in columns.iter().zip(cells).filter(|(_, cell)| !cell.is_empty()) {
            let checked =
                edit(column, cell, student, replaces.then_some(&sheet)).and_then(|edit| {
                    edit.iter()
                        .try_for_each(|edit| edit.check(&basis.report, &deductions))
                        .map(|()| edit)
                });
            match checked {
                Ok(edit) => planned
                    .extend(edit.map(|edit| (student, basis.received.files.clone(), *at, edit))),
                Err(problem) => problems.push(format!("{}: {problem}", person.id)),
            }
        }
    }
    if !problems.is_empty() {
        problems.truncate(MOST_PROBLEMS);
        bail!(Invalid(format!(
            "{}: nothing was imported\n  {}",
            path.display(),
            problems.join("\n  ")
        )));
    }
    if seen.is_empty() {
        bail!(Invalid(format!(
            "{}: no row has a mark for a student of this class; give the ids as `grades.csv` has them",
            path.display()
        )));
    }
    imported.notes.extend(roster.unreadable.iter().map(|row| format!("{row}, so it was left out")));
    for (student, files, column, edit) in planned {
        let signature = Signature { by, files: &files };
        match store.change_sheet(&student.id, |sheet, _| edit.make(sheet, &signature)) {
            Ok(()) => imported.marks += 1,
            Err(error) => {
                let (theirs, head) =
                    (error.downcast::<Conflict>()?.theirs, &roster.table.heads[column]);
                imported.conflicts.push(format!("{} has {theirs} for `{head}`", student.id));
            }
        }
    }
    Ok(imported)
}

fn columns<'a>(table: &Table, class: &'a Class) -> Result<Vec<(usize, Column<'a>)>, String> {
    let rubrics: Vec<&RubricScore> =
        class.students.iter().take(1).flat_map(|student| &student.rubrics).collect();
    let meaning = |head: &str| {
        // A head such as `Style (10)` or `Style /10` gives the maximum too.
        let head = letters(head.split(['(', '[', '/']).next().unwrap_or_default());
        let is_comment_on =
            |name: &str| COMMENT_HEADS.iter().any(|word| head == letters(name) + word);
        (rubrics
            .iter()
            .find(|rubric| letters(&rubric.name) == head)
            .map(|rubric| Column::Score(rubric)))
        .or_else(|| is_comment_on("").then_some(Column::Comment))
        .or_else(|| {
            let rubric = rubrics.iter().find(|rubric| is_comment_on(&rubric.name))?;
            Some(Column::RubricComment(&rubric.name))
        })
    };
    let heads = table.heads.iter().enumerate();
    let columns: Vec<_> = heads.filter_map(|(at, head)| Some((at, meaning(head)?))).collect();
    if columns.is_empty() {
        let names: Vec<&str> = rubrics.iter().map(|rubric| rubric.name.as_str()).collect();
        return Err(format!(
            "none of its {} holds marks; head one `comment`, or with a rubric: `{}`",
            counted(table.heads.len() as u64, "column"),
            names.join("`, `")
        ));
    }
    Ok(columns)
}

/// The student of each row that has one. A group is found by its own id or by any member's.
fn owners<'a>(roster: &Roster, class: &'a Class) -> BTreeMap<usize, &'a Student> {
    let mut owners = BTreeMap::new();
    for student in &class.students {
        let own = Person { id: student.id.clone(), name: student.name.clone(), email: None };
        for person in student.people.iter().chain([&own]) {
            owners.extend(roster.rows_of(person, class.layout).iter().map(|&row| (row, student)));
        }
    }
    owners
}

/// `replaced` has the marks that the edit may take the place of.
fn edit(
    column: &Column,
    cell: &str,
    student: &Student,
    replaced: Option<&Sheet>,
) -> Result<Option<Edit>, Invalid> {
    let (empty, text) = (Sheet::default(), Some(cell.to_owned()));
    let sheet = replaced.unwrap_or(&empty);
    Ok(Some(match *column {
        Column::Score(RubricScore { name, max_score, .. }) => {
            let (points, out_of) =
                cell.split_once('/').map_or((cell, None), |(points, most)| (points, Some(most)));
            let now = Table::number(points).map(Points::new).filter(|_| {
                out_of.is_none_or(|most| Table::number(most) == Some(max_score.value()))
            });
            if now.is_none() {
                return Err(Invalid(format!(
                    "`{cell}` is no score for `{name}`; write a number from 0 to {max_score}"
                )));
            }
            // A copy of `grades.csv` has the scores that stand already, and those are no new marks.
            if student.rubrics.iter().any(|rubric| rubric.name == *name && rubric.score == now) {
                return Ok(None);
            }
            Edit::Score(Swap {
                key: name.clone(),
                was: sheet.scores.get(name).map(|score| score.mark),
                now,
            })
        }
        Column::RubricComment(name) => {
            let was = sheet.rubric_comments.get(name).map(|comment| comment.mark.clone());
            Edit::RubricComment(Swap { key: name.to_owned(), was, now: text })
        }
        Column::Comment => {
            let was = sheet.comment.as_ref().map(|comment| comment.mark.clone());
            Edit::Comment(Swap { key: String::new(), was, now: text })
        }
    }))
}
