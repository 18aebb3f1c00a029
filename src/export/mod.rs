//! Turns a graded class into what an LMS takes back: the staff's own gradebook, filled in, and a
//! zip of feedback. A report without a score leaves the existing grade alone.

mod canvas;
pub mod feedback;
mod moodle;

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::invalid::{Invalid, suggest};
use crate::report::Points;
use crate::report::class::{Class, Student};
use crate::roster::{Layout, Roster, Table};

#[derive(clap::Args)]
pub struct Options {
    /// The head of the column to fill in [default: Canvas's named like the assignment, or Moodle's `Grade`]
    #[arg(long, value_name = "HEAD", requires = "gradebook")]
    column: Option<String>,
    /// The head of a Moodle worksheet's column for your comments [default: `Feedback comments`]
    #[arg(long, value_name = "HEAD", requires = "gradebook")]
    comments_column: Option<String>,
    /// Scale the scores if the gradebook's maximum is not the assignment's
    #[arg(long, requires = "gradebook")]
    scale: bool,
}

pub struct Upload {
    pub table: Table,
    pub filled: usize,
    /// Who was left as they were, by the reason.
    pub left_alone: BTreeMap<&'static str, Vec<String>>,
}

/// The students that have a score, by their rows in the gradebook.
type Graded<'a> = BTreeMap<usize, &'a Student>;

pub fn fill(gradebook: &Roster, class: &Class, options: &Options) -> Result<Upload> {
    let fill = match gradebook.system {
        Some(Layout::Canvas) => canvas::fill,
        Some(Layout::Moodle) => moodle::fill,
        _ => bail!(Invalid(
            "this is neither a Canvas gradebook, with `Student`, `ID` and `Section`, nor a Moodle \
             grading worksheet, whose every row starts like `Participant 7`; for another system, \
             start from grades.csv"
                .to_owned()
        )),
    };
    let mut upload =
        Upload { table: gradebook.table.clone(), filled: 0, left_alone: BTreeMap::new() };
    let (mut graded, mut any_known) = (Graded::new(), false);
    for student in &class.students {
        let found: Vec<&[usize]> =
            student.people.iter().map(|person| gradebook.rows_of(person, class.layout)).collect();
        any_known |= found.iter().any(|rows| !rows.is_empty());
        if student.score.is_none() {
            upload.leave("without a score", student);
            continue;
        } else if found.is_empty() || found.iter().any(|rows| rows.is_empty()) {
            upload.leave("not found in the gradebook", student);
        }
        for &row in found.into_iter().flatten() {
            if let Some(other) = graded.insert(row, student) {
                bail!(Invalid(format!(
                    "`{}` and `{}` are the same student in the gradebook; remove one of the two \
                     submissions and grade again",
                    other.id, student.id
                )));
            }
        }
    }
    if !any_known {
        bail!(Invalid(
            "no graded student is in this gradebook; is it from the same course and assignment?"
                .to_owned()
        ));
    }
    fill(&mut upload, graded, class, options)?;
    // No LMS reads the tabs of Excel's "Unicode Text" unasked.
    if upload.table.delimiter == b'\t' {
        upload.table.delimiter = b',';
    }
    Ok(upload)
}

impl Upload {
    fn leave(&mut self, reason: &'static str, student: &Student) {
        self.left_alone.entry(reason).or_default().push(student.id.clone());
    }
}

fn named_column(table: &Table, head: &str) -> Result<usize, Invalid> {
    table.column(&[head]).ok_or_else(|| {
        let nearest = suggest(head, table.heads.iter().map(String::as_str));
        Invalid(format!("the gradebook has no column `{head}`; {nearest}"))
    })
}

/// How one column of a gradebook takes its scores.
struct Scale {
    factor: f64,
    maximum: Option<f64>,
    has_decimal_comma: bool,
}

impl Scale {
    /// `maximum` is the gradebook's own cell for it, which may be empty.
    fn new(maximum: &str, table: &Table, class: &Class, options: &Options) -> Result<Scale> {
        let (written, own) = (maximum.trim(), class.max_score.value());
        let has_decimal_comma =
            written.contains(',') || (table.delimiter == b';' && !written.contains('.'));
        // A thousands separator would be read as a decimal mark.
        let is_doubtful = written.rsplit_once([',', '.']).is_some_and(|(_, end)| end.len() == 3);
        let maximum = written
            .replace(',', ".")
            .parse::<f64>()
            .ok()
            .filter(|most| most.is_finite() && !is_doubtful);
        let factor = match maximum {
            None if written.is_empty() && !options.scale => 1.0,
            None => bail!(Invalid(format!(
                "the gradebook gives `{written}` as the most points; write a plain number there"
            ))),
            Some(most) if most == own => 1.0,
            Some(most) if options.scale && own > 0.0 => most / own,
            Some(most) => bail!(Invalid(format!(
                "the gradebook gives {most} points for this assignment, and cugrade gave {own}; \
                 pass `--scale` to convert the scores"
            ))),
        };
        Ok(Scale { factor, maximum, has_decimal_comma })
    }

    fn points(&self, student: &Student) -> Points {
        Points::new(student.score.unwrap_or_default().value() * self.factor)
    }

    fn cell(&self, student: &Student) -> String {
        self.points(student)
            .to_string()
            .replace('.', if self.has_decimal_comma { "," } else { "." })
    }
}
