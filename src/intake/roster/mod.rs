//! Who is in the class: a Canvas gradebook, a Moodle worksheet, or any CSV with a column of ids.

mod finding;
mod groups;
mod table;
mod worksheet;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use self::finding::Owner;
use self::groups::Groups;
pub use self::groups::ListedGroup;
pub use self::table::{Origin, Table, letters};
pub use self::worksheet::modified_column;
use self::worksheet::{identifier_column, name_column, participant, says_draft};
use crate::util::invalid::Invalid;

/// Canvas's list of a group set has its own ids under this head, beside those of other systems.
const CANVAS_ID_HEAD: &str = "canvas user id";
const ID_HEADS: &[&str] = &[
    "id",
    "identifier",
    "student id",
    "sid",
    "student number",
    "id number",
    "sis user id",
    "sis login id",
    "orgdefinedid",
    "username",
    "login",
    "netid",
    "github username",
    CANVAS_ID_HEAD,
    "user id",
    "login id",
];
const EMAIL_HEADS: &[&str] = &["email", "email address"];
const NAME_HEADS: &[&str] = &["name", "full name", "student name", "student"];
const GROUP_HEADS: &[&str] = &["group", "group name"];
/// A Canvas gradebook has rows that describe its columns. They start with these labels.
const CANVAS_LABELS: [&str; 3] = ["pointspossible", "manualposting", "muted"];
/// A spreadsheet's sum of the ids looks like an id, so such a row is known by its name.
const SUMMARY_NAMES: [&str; 5] = ["total", "totals", "sum", "average", "mean"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub id: String,
    pub name: Option<String>,
    pub email: Option<String>,
}

/// How a download names its submissions. This also says which system their ids come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    #[default]
    Folders,
    Canvas,
    Moodle,
    Gradescope,
    Pattern,
}

pub struct Roster {
    pub table: Table,
    /// The LMS that wrote it, if it is Canvas or Moodle.
    pub system: Option<Layout>,
    /// The column of the number that this LMS knows a student by.
    pub own_column: Option<usize>,
    /// The student in each row of the table. Rows such as Canvas's `Points Possible` have none.
    pub people: Vec<Option<Person>>,
    /// The rows that cannot be read as a student, such as a total, each with its line and the cause.
    pub unreadable: Vec<String>,
    /// Where each row was in the file.
    pub origins: Vec<Origin>,
    /// The column that is headed as that of the groups.
    pub group_column: Option<usize>,
    /// Every column that may hold a student's id.
    id_columns: Vec<usize>,
    has_canvas_ids: bool,
    /// The columns that hold neither ids nor names.
    other_columns: Vec<usize>,
    groups: Groups,
    rows: HashMap<Key, Vec<usize>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    /// The number that only this LMS knows a student by.
    Own(String),
    Id(String),
    Name(String),
}

impl Roster {
    pub fn read(path: &Path) -> Result<Roster> {
        let (mut table, origins) = Table::read(path)?;
        for column in table.columns(&[ID_HEADS, &["student"]].concat()) {
            table.rows.iter_mut().for_each(|row| drop_decimal_zero(&mut row[column]));
        }
        let (system, own_column) = system(&table).unzip();
        let mut id_columns = table.columns(&[ID_HEADS, EMAIL_HEADS].concat());
        id_columns.retain(|&column| system != Some(Layout::Canvas) || Some(column) != own_column);
        let name_heads = if system == Some(Layout::Canvas) { &["student"] } else { NAME_HEADS };
        let name_columns = match (table.column(name_heads), system.zip(own_column)) {
            (Some(column), _) => vec![column],
            (None, Some((Layout::Moodle, own))) => name_column(&table, own).into_iter().collect(),
            _ => {
                table.columns(&["first name", "given name", "last name", "family name", "surname"])
            }
        };
        let group_column = table.column(GROUP_HEADS);
        if system.is_none() {
            // This is the head of the names in a gradebook, and of the ids in `grades.csv`.
            id_columns.extend(table.column(&["student"]));
            id_columns.extend(group_column.filter(|_| id_columns.len() + name_columns.len() == 0));
        }
        if own_column.is_none() && id_columns.is_empty() && name_columns.is_empty() {
            bail!(Invalid(format!(
                "{} has no column that names students; head one `id`, `username`, `email` or \
                 `name`, where it now has `{}`",
                path.display(),
                table.heads.join("`, `")
            )));
        }
        let canvas_column = table.column(&[CANVAS_ID_HEAD]).filter(|_| system.is_none());
        let email_column = table.column(EMAIL_HEADS);
        let naming = [&id_columns[..], &name_columns, own_column.as_slice()].concat();
        let other_columns: Vec<usize> =
            (0..table.heads.len()).filter(|column| !naming.contains(column)).collect();
        // Moodle translates the heads, so there any column may be that of the groups.
        let group_columns = match (group_column, system) {
            (None, Some(Layout::Moodle)) => &other_columns[..],
            _ => group_column.as_slice(),
        };
        let mut groups = Groups::default();

        let (mut people, mut rows) = (Vec::new(), HashMap::<Key, Vec<usize>>::new());
        let mut unreadable = Vec::new();
        for (index, (row, origin)) in table.rows.iter().zip(&origins).enumerate() {
            let cell = |column: usize| Some(row[column].trim()).filter(|cell| !cell.is_empty());
            let name = name_columns
                .iter()
                .filter_map(|&column| cell(column))
                .collect::<Vec<_>>()
                .join(" ");
            let own = own_column.and_then(cell).and_then(|cell| match system {
                Some(Layout::Moodle) => participant(cell).map(|(_, number)| number),
                _ => Some(cell.trim_start_matches(is_not_digit))
                    .filter(|number| !number.contains(is_not_digit)),
            });
            let ids: Vec<&str> = id_columns.iter().filter_map(|&column| cell(column)).collect();
            let id = if system.is_some() { own } else { ids.first().copied().or(Some(&name)) };
            let id = id.filter(|id| !id.is_empty());
            let mut telling = name_columns.iter().copied().chain(own_column).chain(0..row.len());
            let label = telling.find_map(cell).unwrap_or_default();
            let problem = match id {
                _ if origin.overflows && (system.is_some() || group_column.is_some()) => {
                    Some("has more cells than the heads")
                }
                Some(_) if system.is_some() && SUMMARY_NAMES.contains(&letters(&name).as_str()) => {
                    Some("is not a student")
                }
                None if !row.iter().any(|cell| is_canvas_label(cell)) => {
                    Some("has no student's id")
                }
                _ => None,
            };
            unreadable.extend(
                problem.map(|problem| format!("line {} (`{label}`) {problem}", origin.line)),
            );
            let Some(id) = id.filter(|_| problem.is_none() && name != "Student, Test") else {
                people.push(None);
                continue;
            };
            let own = own.or(canvas_column.and_then(cell));
            let keys = (own.map(|own| Key::Own(plain_id(own))).into_iter())
                .chain(ids.iter().map(|id| Key::Id(plain_id(id))))
                .chain(spellings(&name).map(Key::Name));
            for &column in group_columns {
                groups.add(index, column, &row[column], system == Some(Layout::Moodle));
            }
            for key in keys {
                let found = rows.entry(key).or_default();
                found.extend((found.last() != Some(&index)).then_some(index));
            }
            people.push(Some(Person {
                id: id.trim_start_matches('#').to_owned(),
                email: email_column.and_then(cell).map(String::from),
                name: Some(name.clone()).filter(|name| name.contains(char::is_alphabetic)),
            }));
        }
        id_columns.extend(own_column);
        Ok(Roster {
            table,
            system,
            own_column,
            people,
            unreadable,
            origins,
            group_column,
            id_columns,
            has_canvas_ids: canvas_column.is_some(),
            other_columns,
            groups,
            rows,
        })
    }

    pub fn has_id(&self, id: &str) -> bool {
        [Key::Own(plain_id(id)), Key::Id(plain_id(id))]
            .iter()
            .any(|key| self.rows.contains_key(key))
    }

    /// A row's ids, with each kind in the same place for every row. Some may be empty.
    pub fn ids_of(&self, row: usize) -> Vec<&str> {
        let own = self.people[row].as_ref().map_or("", |person| &person.id);
        let others = self.id_columns.iter().map(|&column| self.table.rows[row][column].trim());
        std::iter::once(own).chain(others).collect()
    }

    /// The place of this id among those of the row.
    pub fn kind_of_id(&self, row: usize, id: &str) -> Option<usize> {
        self.ids_of(row).iter().position(|listed| plain_id(listed) == plain_id(id))
    }

    pub fn group_of(&self, row: usize) -> Option<&ListedGroup> {
        self.groups.of_row(row, &self.table.rows[row][self.group_column?])
    }

    /// Whether a Moodle worksheet says that the row's work was never submitted.
    pub fn is_draft(&self, row: usize) -> bool {
        let mut columns = self.other_columns.iter().filter(|&&it| Some(it) != self.group_column);
        self.system == Some(Layout::Moodle)
            && columns.any(|&column| says_draft(&self.table.rows[row][column]))
    }
}

/// A program that took the ids for numbers may have saved 40417 as `40417.0`.
fn drop_decimal_zero(id: &mut String) {
    let whole = id.split_once(['.', ',']).filter(|(whole, fraction)| {
        whole.parse::<u64>().is_ok() && fraction.bytes().all(|digit| digit == b'0')
    });
    id.truncate(whole.map_or(id.len(), |(whole, _)| whole.len()));
}

fn is_not_digit(letter: char) -> bool {
    !letter.is_ascii_digit()
}

fn is_canvas_label(cell: &str) -> bool {
    CANVAS_LABELS.iter().any(|label| letters(cell).starts_with(label))
}

/// The LMS that wrote the table, and the column of its own ids.
fn system(table: &Table) -> Option<(Layout, usize)> {
    let canvas_ids = table
        .column(&["student", "lastname"])
        .and(table.column(&["section"]))
        .and(table.column(&["id"]));
    match canvas_ids {
        Some(column) => Some((Layout::Canvas, column)),
        None => identifier_column(table).map(|column| (Layout::Moodle, column)),
    }
}

/// Spreadsheets drop leading zeros, and Brightspace adds a `#`.
fn plain_id(id: &str) -> String {
    id.trim().trim_start_matches(['#', '0']).to_lowercase()
}

/// A name with its words run together, starting from each, since either may come first.
fn spellings(name: &str) -> impl Iterator<Item = String> {
    let words: Vec<String> =
        name.split([' ', ',']).map(letters).filter(|word| !word.is_empty()).take(8).collect();
    (0..words.len()).map(move |first| [&words[first..], &words[..first]].concat().concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_input_panics_or_hangs() {
        let canvas = "Student,ID,SIS User ID,Section,Lab (1)\nPoints Possible,,,,10\n\"One, Zoë\",1,007,S,\n";
        let moodle = "Identifier;Full name;Status;Group;Grade;Maximum Grade;Last\nParticipant 1;A B;x;G;;10,00;-\n";
        let file = tempfile::NamedTempFile::new().unwrap();
        crate::util::fuzz::survives(&[canvas.as_bytes(), moodle.as_bytes()], |bytes| {
            std::fs::write(&file, bytes).unwrap();
            Roster::read(file.path()).is_ok_and(|roster| roster.has_id("1"))
        });
    }
}
