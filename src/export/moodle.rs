//! Moodle's offline grading worksheet. An empty comment would erase the stored one, so every cell
//! but the grades and the staff's own comments is kept.

use anyhow::Result;

use super::{Graded, Options, Scale, Upload, named_column};
use crate::invalid::Invalid;
use crate::render::gradebook::as_text;
use crate::report::class::Class;

pub(super) fn fill(
    upload: &mut Upload,
    graded: Graded,
    class: &Class,
    options: &Options,
) -> Result<()> {
    let table = upload.table.clone();
    let grade = match &options.column {
        Some(head) => named_column(&table, head)?,
        None => table.column(&["grade"]).ok_or_else(|| {
            Invalid(format!(
                "the worksheet has no column `Grade`; pass `--column` with its name for it, one of `{}`",
                table.heads.join("`, `")
            ))
        })?,
    };
    let comments = match &options.comments_column {
        Some(head) => Some(named_column(&table, head)?),
        None => table.column(&["feedback comments"]),
    };
    // Whatever its head is in this language, it follows the grade.
    let maximum = table.column(&["maximum grade"]).unwrap_or(grade + 1);
    let changeable = table.column(&["grade can be changed"]);
    for (row, student) in graded {
        let cells = &table.rows[row];
        let scale = Scale::new(cells.get(maximum).map_or("", |cell| cell), &table, class, options)?;
        if changeable.is_some_and(|column| cells[column].trim().eq_ignore_ascii_case("no")) {
            upload.leave("locked in the worksheet", student);
        } else if scale.maximum.is_some_and(|most| scale.points(student).value() > most) {
            upload.leave("above the maximum, which Moodle refuses", student);
        } else {
            upload.table.rows[row][grade] = scale.cell(student);
            if let Some((column, comment)) = comments.zip(student.comment.as_ref()) {
                upload.table.rows[row][column] = as_text(comment);
            }
            upload.filled += 1;
        }
    }
    Ok(())
}
