//! Finds the columns of a Moodle grading worksheet. Moodle translates the heads, so these go by
//! what every language has in common.

use std::collections::HashSet;

use super::{Table, is_not_digit, letters};

const MIN_COLUMNS: usize = 7;
const STATUS_HEADS: [&str; 5] = ["status", "statut", "stato", "estado", "estatus"];
/// How the status of a draft begins in English, German, Spanish, French, Dutch, Arabic, Chinese
/// and Japanese.
const DRAFT_WORDS: [&str; 8] =
    ["Draft", "Entwurf", "Borrador", "Brouillon", "Kladwerk", "مسودة", "草稿", "下書き"];

/// Splits an identifier such as `Participant 7` into its word and its number.
pub(super) fn participant(cell: &str) -> Option<(&str, &str)> {
    let cell = cell.trim();
    let (word, number) = cell.split_at(cell.find(|letter| !is_not_digit(letter))?);
    (word.len() > 3 && !number.contains(is_not_digit)).then_some((word, number))
}

/// The column of identifiers, if the table is a worksheet.
pub(super) fn identifier_column(table: &Table) -> Option<usize> {
    if table.heads.len() < MIN_COLUMNS {
        return None;
    }
    let headed = table.column(&["identifier"]);
    let is_dated = (0..table.heads.len()).any(|grade| modified_column(table, grade).is_some());
    let word_of = |column: usize| {
        let found: Vec<(&str, &str)> =
            table.rows.iter().filter_map(|row| participant(&row[column])).collect();
        let (word, _) = *found.first()?;
        let alike = found.iter().filter(|(other, _)| letters(other) == letters(word));
        let numbers: HashSet<&str> = alike.clone().map(|(_, number)| *number).collect();
        // Logins such as `student7` look the same, so without a head that only a worksheet has,
        // the column must come first and fit in every row.
        let fits = match is_dated || headed == Some(column) {
            true => numbers.len() * 2 >= table.rows.len(),
            false => {
                let is_login =
                    word.starts_with(char::is_lowercase) || letters(&table.heads[0]) == "student";
                column == 0 && !is_login && alike.count() == table.rows.len()
            }
        };
        fits.then_some((column, word))
    };
    let candidates = (0..table.heads.len()).filter_map(word_of);
    let doubt = |&(column, word): &(usize, &str)| {
        (headed != Some(column), word.starts_with(char::is_lowercase))
    };
    candidates.min_by_key(doubt).map(|(column, _)| column)
}

/// The names follow the identifiers. Under anonymous marking the status does, and it repeats.
pub(super) fn name_column(table: &Table, identifiers: usize) -> Option<usize> {
    let next = identifiers + 1;
    let head = letters(table.heads.get(next)?);
    let different: HashSet<&String> = table.rows.iter().map(|row| &row[next]).collect();
    let is_status =
        STATUS_HEADS.contains(&head.as_str()) || different.len() * 2 <= table.rows.len();
    (!is_status).then_some(next)
}

/// A status goes on after its first word, as in `Draft (not submitted) - Graded`.
pub(super) fn says_draft(cell: &str) -> bool {
    let start = cell.split(['(', '（', '-']).next().unwrap_or_default();
    DRAFT_WORDS.contains(&start.trim())
}

/// The column that says when the grade last changed. Its head ends in the grade's own, in
/// brackets: `Last modified (grade)`, `Zuletzt geändert (Bewertung)`.
pub fn modified_column(table: &Table, grade: usize) -> Option<usize> {
    let wanted = letters(&table.heads[grade]);
    table.heads.iter().position(|head| {
        head.rsplit_once(['(', '（']).is_some_and(|(_, end)| letters(end) == wanted)
    })
}
