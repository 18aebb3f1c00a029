//! Canvas's gradebook import. An empty cell would erase a grade, so other rows and other
//! assignments are dropped.

use anyhow::Result;

use super::{Graded, Options, Scale, Upload};
use crate::invalid::Invalid;
use crate::report::class::Class;
use crate::roster::{Table, letters};

pub(super) fn fill(
    upload: &mut Upload,
    graded: Graded,
    class: &Class,
    options: &Options,
) -> Result<()> {
    let table = upload.table.clone();
    let identity = table.column(&["section"]).expect("that is how a gradebook is known") + 1;
    let maximums = table.rows.iter().find(|row| letters(&row[0]) == "pointspossible");
    let column = assignment_column(&table, identity, maximums, options.column.as_ref(), class)?;
    let scale = Scale::new(maximums.map_or("", |row| &row[column]), &table, class, options)?;

    let kept = |row: &[String], cell: String| [&row[..identity], &[cell]].concat();
    upload.table.heads = kept(&table.heads, table.heads[column].clone());
    upload.table.rows = maximums.iter().map(|row| kept(row, row[column].clone())).collect();
    for (row, student) in graded {
        let row = &table.rows[row];
        if row[column].trim().eq_ignore_ascii_case("EX") {
            upload.leave("excused in the gradebook", student);
        } else {
            upload.table.rows.push(kept(row, scale.cell(student)));
            upload.filled += 1;
        }
    }
    Ok(())
}

fn assignment_column(
    table: &Table,
    first: usize,
    maximums: Option<&Vec<String>>,
    named: Option<&String>,
    class: &Class,
) -> Result<usize, Invalid> {
    // An assignment's head ends in its id, as in `Lab 3 (55120)`.
    let title = |column: usize| {
        let (title, id) = table.heads[column].trim().strip_suffix(')')?.rsplit_once('(')?;
        id.parse::<u64>().ok().map(|_| title)
    };
    let is_read_only =
        |column: usize| maximums.is_some_and(|row| letters(&row[column]) == "readonly");
    let assignments: Vec<usize> = (first..table.heads.len())
        .filter(|&column| !is_read_only(column) && (title(column).is_some() || named.is_some()))
        .collect();
    let wanted = letters(named.unwrap_or(&class.assignment));
    // Whole words only, so that `lab1` is not `Lab 10`.
    let has_words = |title: &str| {
        let words: Vec<String> =
            title.split(|letter: char| !letter.is_alphanumeric()).map(letters).collect();
        (1..=words.len()).any(|count| words.windows(count).any(|run| run.concat() == wanted))
    };
    let tests: [&dyn Fn(usize) -> bool; 3] = [
        &|column| {
            letters(&table.heads[column]) == wanted
                || title(column).map(letters) == Some(wanted.clone())
        },
        &|column| title(column).is_some_and(has_words),
        &|_| named.is_none(),
    ];
    let passing = |test: &dyn Fn(usize) -> bool| {
        assignments.iter().copied().filter(|&column| test(column)).collect::<Vec<_>>()
    };
    match tests.into_iter().map(passing).find(|found| !found.is_empty()).as_deref() {
        Some(&[only]) => Ok(only),
        _ => {
            let titled = assignments.iter().filter(|&&column| title(column).is_some());
            let heads: Vec<&str> = titled.map(|&column| table.heads[column].as_str()).collect();
            Err(Invalid(match heads[..] {
                [] => {
                    "the gradebook has no assignment after `Section`; publish it in Canvas, export \
                       again, and keep the order of the columns"
                        .to_owned()
                }
                _ => format!(
                    "no one column of the gradebook is named `{}`; pass `--column` with one of `{}`",
                    named.unwrap_or(&class.assignment),
                    heads.join("`, `")
                ),
            }))
        }
    }
}
