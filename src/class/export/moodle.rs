//! Moodle's offline grading worksheet. An empty comment would erase the stored one, so the cells
//! that we have nothing to say about are kept.

use anyhow::{Result, bail};

use super::{Graded, Options, Scale, Upload};
use crate::intake::roster::{Roster, Table, letters, modified_column};
use crate::report::class::Class;
use crate::util::invalid::{Invalid, suggest};

/// Moodle skips a row whose date is older than the grade's last change. Importing the feedback
/// counts as a change, and so does an earlier upload, so the date must outlast both.
const NEVER_STALE: &str = "2099-12-31 23:59";
/// Moodle finds these columns by their exact heads.
const ENGLISH_HEADS: [&str; 4] =
    ["Identifier", "Grade", "Last modified (grade)", "Feedback comments"];

pub(super) fn fill(
    upload: &mut Upload,
    worksheet: &Roster,
    graded: Graded,
    class: &Class,
    options: &Options,
) -> Result<()> {
    let table = &worksheet.table;
    let grade = match &options.column {
        Some(head) => named_column(table, head)?,
        None => table.column(&["grade"]).ok_or_else(|| {
            Invalid(format!(
                "the worksheet has no column `Grade`; pass `--column` with its name for it, one of `{}`",
                table.heads.join("`, `")
            ))
        })?,
    };
    let comments = match &options.comments_column {
        Some(head) => Some(named_column(table, head)?),
        None => table.column(&["feedback comments"]),
    };
    let maximum = maximum_column(worksheet, grade)?;
    let modified = modified_column(table, grade);
    let changeable = table.column(&["grade can be changed"]);
    upload.column = table.heads[grade].trim().to_owned();
    for (row, student) in graded {
        let cells = &table.rows[row];
        let scale =
            Scale::new(maximum.map_or("", |column| &cells[column]), upload, class, options)?;
        if changeable.is_some_and(|column| cells[column].trim().eq_ignore_ascii_case("no")) {
            upload.leave("locked in the worksheet", student);
        } else if scale.maximum.is_some_and(|most| scale.points(student).value() > most) {
            upload.leave("above the maximum, which Moodle refuses", student);
        } else {
            upload.put(row, grade, student, &scale);
            if let Some(column) = modified {
                upload.table.rows[row][column] = NEVER_STALE.to_owned();
            }
            let said: Vec<&str> =
                student.comment.iter().chain(&student.remarks).map(String::as_str).collect();
            if let Some(column) = comments.filter(|_| !said.is_empty()) {
                upload.table.rows[row][column] = as_html(&said.join("\n"));
            }
        }
    }
    upload.notes.push(String::from(match modified {
        Some(_) => {
            "These rows replace grades and comments that were changed in Moodle after you \
             downloaded the worksheet."
        }
        None => {
            "The worksheet's `Last modified (grade)` column cannot be found. When you upload it, \
             tick \"Allow updating records that have been modified more recently\", or Moodle may \
             skip every grade."
        }
    }));
    keep_importable_cells(&mut upload.table, worksheet, comments);
    Ok(())
}

fn keep_importable_cells(table: &mut Table, worksheet: &Roster, comments: Option<usize>) {
    for head in ENGLISH_HEADS {
        if let Some(column) = table.column(&[head]) {
            table.heads[column] = head.to_owned();
        }
    }
    let rows = std::mem::take(&mut table.rows).into_iter().zip(&worksheet.people);
    table.rows = rows.filter(|(_, person)| person.is_some()).map(|(row, _)| row).collect();
    // A column with no comment in it could only erase those that were written in Moodle since.
    let unused = comments.filter(|&column| table.rows.iter().all(|row| row[column].is_empty()));
    let mut columns: Vec<usize> =
        (0..table.heads.len()).filter(|&column| Some(column) != unused).collect();
    // Moodle takes any order, except that it ignores comments in the first column.
    columns.sort_by_key(|&column| Some(column) != worksheet.own_column);
    table.select(&columns);
}

fn named_column(table: &Table, head: &str) -> Result<usize, Invalid> {
    table.column(&[head]).ok_or_else(|| {
        let nearest = suggest(head, table.heads.iter().map(String::as_str));
        Invalid(format!("the gradebook has no column `{head}`; {nearest}"))
    })
}

fn maximum_column(worksheet: &Roster, grade: usize) -> Result<Option<usize>> {
    let table = &worksheet.table;
    if let Some(column) = table.column(&["maximum grade"]) {
        return Ok(Some(column));
    } else if table.column(&["scale"]).is_some() {
        bail!(Invalid(
            "the worksheet takes a scale's labels, and cugrade gives points; in Moodle, set the \
             assignment's grade type to Point, and download the worksheet again"
                .to_owned()
        ));
    } else if letters(&table.heads[grade]) == "grade" {
        return Ok(None);
    }
    // In another language, it is the column with the same number for every student. Moodle puts
    // it right after the grade.
    let is_constant = |&column: &usize| {
        let students = table.rows.iter().zip(&worksheet.people).filter(|(_, who)| who.is_some());
        let mut numbers = students.map(|(row, _)| Table::number(&row[column]));
        let first = numbers.next().flatten();
        column != grade && first.is_some() && numbers.all(|number| number == first)
    };
    let constant: Vec<usize> = (0..table.heads.len()).filter(is_constant).collect();
    Ok(match constant[..] {
        [only] => Some(only),
        _ => constant.into_iter().find(|&column| column == grade + 1),
    })
}

/// Moodle stores a comment as HTML. The opening tag also keeps a spreadsheet from seeing a formula.
fn as_html(comment: &str) -> String {
    let line = |line: &str| {
        let escaped = line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        // A browser would collapse the indentation of quoted code.
        escaped.replace('\t', "    ").replace("  ", "&nbsp; ")
    };
    format!("<p>{}</p>", comment.trim_end().lines().map(line).collect::<Vec<_>>().join("<br>"))
}
