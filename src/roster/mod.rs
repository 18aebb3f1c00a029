//! Who is in the class: a Canvas gradebook, a Moodle worksheet, or any CSV with a column of ids.

mod table;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use self::table::{Table, letters};
use crate::invalid::Invalid;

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
];
const EMAIL_HEADS: &[&str] = &["email", "email address"];
const NAME_HEADS: &[&str] = &["student", "name", "full name", "student name"];
const MOODLE_FEWEST_COLUMNS: usize = 7;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub id: String,
    pub name: Option<String>,
    pub email: Option<String>,
}

/// How submissions are named, which says whose ids their ids are.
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
    /// By row of the table. Rows such as Canvas's `Points Possible` have none.
    pub people: Vec<Option<Person>>,
    rows: HashMap<Key, Vec<usize>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    /// The number that only this LMS knows a student by.
    Own(String),
    Id(String),
    Name(String),
    Group(String),
}

impl Roster {
    pub fn read(path: &Path) -> Result<Roster> {
        let mut table = Table::read(path)?;
        for column in table.columns(ID_HEADS) {
            table.rows.iter_mut().for_each(|row| drop_decimal_zero(&mut row[column]));
        }
        let system = system(&table);
        let own_column = match system {
            Some(Layout::Moodle) => Some(0),
            Some(_) => table.column(&["id"]),
            None => None,
        };
        let mut id_columns = table.columns(&[ID_HEADS, EMAIL_HEADS].concat());
        id_columns.retain(|&column| system != Some(Layout::Canvas) || Some(column) != own_column);
        let name_columns = match (table.column(NAME_HEADS), system) {
            (Some(column), _) => vec![column],
            (None, Some(Layout::Moodle)) => vec![1],
            _ => {
                table.columns(&["first name", "given name", "last name", "family name", "surname"])
            }
        };
        if own_column.is_none() && id_columns.is_empty() && name_columns.is_empty() {
            bail!(Invalid(format!(
                "{} has no column that names students; head one `id`, `username`, `email` or \
                 `name`, where it now has `{}`",
                path.display(),
                table.heads.join("`, `")
            )));
        }
        let (email_column, group_column) = (table.column(EMAIL_HEADS), table.column(&["group"]));

        let (mut people, mut rows) = (Vec::new(), HashMap::<Key, Vec<usize>>::new());
        for (index, row) in table.rows.iter().enumerate() {
            let cell = |column: usize| Some(row[column].trim()).filter(|cell| !cell.is_empty());
            let name = name_columns
                .iter()
                .filter_map(|&column| cell(column))
                .collect::<Vec<_>>()
                .join(" ");
            let own = own_column.and_then(cell).map(|cell| cell.trim_start_matches(is_not_digit));
            let ids: Vec<&str> = id_columns.iter().filter_map(|&column| cell(column)).collect();
            let id = if system.is_some() { own } else { ids.first().copied().or(Some(&name)) };
            let Some(id) = id.filter(|id| !id.is_empty() && name != "Student, Test") else {
                people.push(None);
                continue;
            };
            let keys = (own.map(|own| Key::Own(plain_id(own))).into_iter())
                .chain(ids.iter().map(|id| Key::Id(plain_id(id))))
                .chain(spellings(&name).map(Key::Name))
                .chain(group_column.and_then(cell).map(|group| Key::Group(letters(group))));
            for key in keys {
                let found = rows.entry(key).or_default();
                found.extend((found.last() != Some(&index)).then_some(index));
            }
            people.push(Some(Person {
                id: id.trim_start_matches('#').to_owned(),
                email: email_column.and_then(cell).map(String::from),
                name: Some(name.clone()).filter(|name| !name.is_empty()),
            }));
        }
        Ok(Roster { table, system, people, rows })
    }

    pub fn has_id(&self, id: &str) -> bool {
        [Key::Own(plain_id(id)), Key::Id(plain_id(id))]
            .iter()
            .any(|key| self.rows.contains_key(key))
    }

    /// The row of one who is named in a download, or a Moodle group's rows. Doubt gives none.
    pub fn rows_of(&self, person: &Person, layout: Layout) -> &[usize] {
        let rows = |key: Key| self.rows.get(&key).map(Vec::as_slice);
        let one = |key: Key| rows(key).filter(|rows| rows.len() == 1);
        let (id, name) =
            (plain_id(&person.id), letters(person.name.as_ref().unwrap_or(&person.id)));
        // A group's number may equal some participant's.
        let group = rows(Key::Group(name.clone())).filter(|_| layout == Layout::Moodle);
        let has_own_ids = matches!(layout, Layout::Canvas | Layout::Moodle);
        let found = if self.system == Some(layout) {
            group.or_else(|| one(Key::Own(id)))
        } else {
            (one(Key::Id(id.clone())).filter(|_| !has_own_ids || self.system.is_none()))
                .or_else(|| one(Key::Id(plain_id(person.email.as_ref()?))))
                .or_else(|| one(Key::Own(id)).filter(|_| layout == Layout::Folders))
                .or_else(|| one(Key::Name(name)))
        };
        found.unwrap_or_default()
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

fn system(table: &Table) -> Option<Layout> {
    let is_canvas = [&["student", "lastname"][..], &["id"], &["section"]]
        .iter()
        .all(|names| table.column(names).is_some());
    // Moodle translates its heads, but always puts one word before each participant's number.
    let word = |row: &Vec<String>| {
        let word = row[0].trim().trim_end_matches(|letter| !is_not_digit(letter));
        (word.len() > 3 && word != row[0].trim() && word.chars().all(is_not_digit))
            .then(|| letters(word))
    };
    let first_word = table.rows.first().and_then(word);
    let is_moodle = table.heads.len() >= MOODLE_FEWEST_COLUMNS
        && first_word.is_some()
        && table.rows.iter().all(|row| word(row) == first_word);
    is_canvas.then_some(Layout::Canvas).or(is_moodle.then_some(Layout::Moodle))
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
        crate::fuzz::survives(&[canvas.as_bytes(), moodle.as_bytes()], |bytes| {
            std::fs::write(&file, bytes).unwrap();
            Roster::read(file.path()).is_ok_and(|roster| roster.has_id("1"))
        });
    }
}
