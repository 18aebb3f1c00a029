//! Marks from a spreadsheet: a row for each student, and a column for each rubric.

mod columns;
mod owners;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Result, bail};

use self::columns::{Column, Columns};
use super::{Conflict, Edit, Sheet, Signature, Store, Swap};
use crate::class::batch::OutputFolder;
use crate::intake::roster::{Roster, Table};
use crate::report::Points;
use crate::report::class::{Class, RubricScore, Student};
use crate::report::group::Grade;
use crate::util::invalid::Invalid;
use crate::util::words::counted;

const MAX_PROBLEMS: usize = 20;

#[derive(Default)]
pub struct Imported {
    pub marks: u64,
    /// The scores and comments that were left as they are, since the file has others.
    pub conflicts: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, PartialEq)]
enum Value {
    Score(Points),
    Text(String),
}

/// What a file says, before any of it is saved.
struct Reading<'a> {
    sheet: &'a Roster,
    class: &'a Class,
    columns: Columns<'a>,
    /// By the submission's id and the place among `columns.marks`.
    values: BTreeMap<(&'a str, usize), (&'a Student, Value)>,
    problems: Vec<String>,
    notes: Vec<String>,
}

/// Saves nothing unless the whole file can be read. `replaces` lets it change what is there.
pub fn import(
    path: &Path,
    folder: &OutputFolder,
    class: &Class,
    by: &str,
    replaces: bool,
) -> Result<Imported> {
    let refuse = |problem: String| Invalid(format!("{}: {problem}", path.display()));
    let sheet = Roster::read(path)?;
    let Reading { columns, values, mut problems, notes, .. } =
        Reading::of(&sheet, class).map_err(refuse)?;
    let store = Store::of(folder.path());
    let deductions = store.deductions()?;
    let mut imported = Imported { notes, ..Imported::default() };
    let (mut planned, mut stale) = (Vec::new(), Vec::new());
    for (&(id, place), (student, value)) in &values {
        let (at, column) = columns.marks[place];
        let (head, stored) = (sheet.table.heads[at].trim(), store.sheet(id)?);
        if let (Column::Score(rubric), &Value::Score(points)) = (column, value) {
            let standing = score_of(student, rubric);
            let marked = stored.scores.get(&rubric.name).map(|score| score.mark);
            // A check's score in a copy of `grades.csv` may be from before a regrade.
            let may_be_stale = columns.is_copy_of_grades && !rubric.manual;
            if [standing, marked].contains(&Some(points)) {
                continue;
            } else if may_be_stale && standing.is_some() {
                stale.push(format!("{id} ({points} for `{head}`)"));
                continue;
            } else if (may_be_stale || standing.is_some()) && !replaces {
                let standing = Points::or_none(standing);
                imported.conflicts.push(format!("{id} has {standing} for `{head}`"));
                continue;
            }
        }
        let (basis, empty) = (folder.bases().basis(id)?, Sheet::default());
        let edit = edit(column, value.clone(), if replaces { &stored } else { &empty });
        match edit.check(&basis.report, &deductions) {
            Ok(()) => planned.push((id, basis.received.files, head, edit)),
            Err(problem) => problems.push(format!("{id}: {problem}")),
        }
    }
    if !problems.is_empty() {
        problems.truncate(MAX_PROBLEMS);
        bail!(refuse(format!("nothing was imported\n  {}", problems.join("\n  "))));
    }
    if !stale.is_empty() {
        let count = counted(stale.len() as u64, "automatic score");
        stale.truncate(MAX_PROBLEMS);
        imported.notes.push(format!(
            "Left out {count} that the class no longer has, since a copy of grades.csv may be older \
             than the last grading: {}. To set such a score, import a file with only that column.",
            stale.join(", ")
        ));
    }
    for (id, files, head, edit) in planned {
        let signature = Signature { by, files: &files };
        match store.change_sheet(id, |sheet, _| edit.make(sheet, &signature)) {
            Ok(()) => imported.marks += 1,
            Err(error) => {
                let theirs = error.downcast::<Conflict>()?.theirs;
                imported.conflicts.push(format!("{id} has {theirs} for `{head}`"));
            }
        }
    }
    Ok(imported)
}

impl<'a> Reading<'a> {
    fn of(sheet: &'a Roster, class: &'a Class) -> Result<Reading<'a>, String> {
        let columns = Columns::find(sheet, class)?;
        let (values, problems, notes) = Default::default();
        let mut reading = Reading { sheet, class, columns, values, problems, notes };
        let (mut seen, mut is_any_known) = (HashSet::new(), false);
        for (row, owners) in owners::by_row(sheet, class).into_iter().enumerate() {
            let (cells, line) = (&sheet.table.rows[row], sheet.origins[row].line);
            let is_empty = reading.columns.marks.iter().all(|&(at, _)| cells[at].trim().is_empty());
            if let Some(problem) = reading.shifted_cells(row) {
                reading.problems.push(format!("line {line} {problem}"));
                continue;
            }
            let is_of_marks = !is_empty && reading.columns.maximums != Some(row);
            let Some(person) = sheet.people[row].as_ref().filter(|_| is_of_marks) else { continue };
            let id = &person.id;
            match owners[..] {
                _ if !seen.insert(id.to_lowercase()) => {
                    reading.problems.push(format!("{id} has two rows; keep one"))
                }
                [] => reading.notes.push(format!(
                    "`{id}` matches no submission, or several, so line {line} was left out"
                )),
                [owner] => {
                    is_any_known = true;
                    reading.take_row(row, id, owner);
                }
                _ => {
                    let ids: Vec<&str> = owners.iter().map(|it| &*it.submission.id).collect();
                    let help = match owners.iter().any(|owner| owner.is_withheld()) {
                        true => "give one of them `counts: true` in the overrides, and grade again",
                        false => "add a column `group` with the group's name",
                    };
                    let ids = ids.join(" or ");
                    reading.problems.push(format!("{id} could mean the submission {ids}; {help}"));
                }
            }
        }
        if !is_any_known && reading.problems.is_empty() {
            let help = "give the ids as `grades.csv` has them";
            return Err(format!("no row has a mark for a student of this class; {help}"));
        }
        reading
            .notes
            .extend(sheet.unreadable.iter().map(|row| format!("{row}, so it was left out")));
        Ok(reading)
    }

    /// A comma that is not in quotes splits a number or a comment, and moves what follows it.
    fn shifted_cells(&self, row: usize) -> Option<String> {
        let (table, origins) = (&self.sheet.table, &self.sheet.origins);
        let delimiter = char::from(table.delimiter);
        let help = format!("put quotes around a cell that has a `{delimiter}` in it");
        // Some programs end every row with a delimiter.
        let least = origins.iter().map(|origin| origin.width).min().unwrap_or(0);
        if origins[row].overflows || origins[row].width > least.max(table.heads.len()) {
            return Some(format!("has more cells than there are heads; {help}"));
        }
        let is_digits = |cell: &str| !cell.is_empty() && cell.bytes().all(|it| it.is_ascii_digit());
        let holds_no_score = |at: usize| {
            let is_text = |&(other, column): &(usize, Column)| {
                other == at && !matches!(column, Column::Score(_))
            };
            table.heads[at].trim().is_empty() || self.columns.marks.iter().any(is_text)
        };
        let mut scores = self.columns.marks.iter().filter(|it| matches!(it.1, Column::Score(_)));
        scores.find_map(|&(at, _)| {
            let (whole, next) = (&table.rows[row][at], table.rows[row].get(at + 1)?);
            (delimiter == ',' && is_digits(whole) && is_digits(next) && holds_no_score(at + 1))
                .then(|| {
                    format!(
                        "has `{whole},{next}` in two cells; for one score, write `{whole}.{next}`"
                    )
                })
        })
    }

    fn take_row(&mut self, row: usize, id: &str, owner: Grade<'a>) {
        let submission = owner.submission;
        for (place, &(at, column)) in self.columns.marks.iter().enumerate() {
            let cell = self.sheet.table.rows[row][at].trim();
            let value = match column {
                _ if cell.is_empty() => continue,
                Column::Score(rubric) => match self.score(row, cell, rubric) {
                    Err(problem) => {
                        self.problems.push(format!("{id}: {problem}"));
                        continue;
                    }
                    // The overrides gave this to one member, and it is no mark for the group.
                    Ok(points)
                        if score_of(owner.result(), rubric) == Some(points)
                            && score_of(submission, rubric) != Some(points) =>
                    {
                        continue;
                    }
                    Ok(points) => Value::Score(points),
                },
                _ => Value::Text(cell.to_owned()),
            };
            let other = self.values.insert((&submission.id, place), (submission, value.clone()));
            if other.is_some_and(|(_, other)| other != value) && !self.is_automatic_copy(column) {
                self.problems.push(format!(
                    "{id} and another row give {} different marks for `{}`; a group has one set \
                     of marks, and the overrides can adjust one member",
                    submission.group.as_ref().map_or(&submission.id, |group| &group.name),
                    self.sheet.table.heads[at].trim()
                ));
            }
        }
    }

    fn is_automatic_copy(&self, column: Column) -> bool {
        self.columns.is_copy_of_grades && matches!(column, Column::Score(rubric) if !rubric.manual)
    }

    fn score(&self, row: usize, cell: &str, rubric: &RubricScore) -> Result<Points, String> {
        let RubricScore { name, max_score, .. } = rubric;
        let (points, out_of) =
            cell.split_once('/').map_or((cell, None), |(points, most)| (points, Some(most)));
        let points = Table::number(points)
            .filter(|_| out_of.is_none_or(|most| Table::number(most) == Some(max_score.value())));
        let Some(points) = points.map(Points::new) else {
            return Err(format!(
                "`{cell}` is no score for `{name}`; write a number from 0 to {max_score}"
            ));
        };
        // A copy of `grades.csv` has only its total to say what its rubrics were worth.
        let table = &self.sheet.table;
        let total = table.column(&["max_score"]).and_then(|at| Table::number(&table.rows[row][at]));
        let total = total.map(Points::new).filter(|_| rubric.manual && out_of.is_none());
        if let Some(total) = total.filter(|&total| total != self.class.max_score) {
            let earlier = self.class.earlier_points.iter();
            let then = earlier.filter(|points| points.values().copied().sum::<Points>() == total);
            let worth: Vec<_> = then.map(|points| points.get(name)).collect();
            if worth.is_empty() || worth.iter().any(|&most| most != Some(max_score)) {
                return Err(format!(
                    "the row is out of {total} and the assignment out of {}, so `{name}` may not \
                     be out of {max_score} there; check its scores, and remove the column `max_score`",
                    self.class.max_score
                ));
            }
        }
        Ok(points)
    }
}

fn score_of(student: &Student, rubric: &RubricScore) -> Option<Points> {
    student.rubrics.iter().find(|own| own.name == rubric.name)?.score
}

/// `replaced` has the marks that the edit may take the place of.
fn edit(column: Column, value: Value, replaced: &Sheet) -> Edit {
    let (score, text) = match value {
        Value::Score(points) => (Some(points), None),
        Value::Text(text) => (None, Some(text)),
    };
    match column {
        Column::Score(RubricScore { name, .. }) => {
            let was = replaced.scores.get(name).map(|score| score.mark);
            Edit::Score(Swap { key: name.clone(), was, now: score })
        }
        Column::RubricComment(name) => {
            let was = replaced.rubric_comments.get(name).map(|comment| comment.mark.clone());
            Edit::RubricComment(Swap { key: name.to_owned(), was, now: text })
        }
        Column::Comment => {
            let was = replaced.comment.as_ref().map(|comment| comment.mark.clone());
            Edit::Comment(Swap { key: String::new(), was, now: text })
        }
    }
}
