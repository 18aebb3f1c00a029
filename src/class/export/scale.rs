//! How one column of a gradebook takes its scores: out of how many, and with which decimal mark.

use anyhow::{Result, bail};

use super::{Options, Upload};
use crate::intake::roster::Table;
use crate::report::Points;
use crate::report::class::Class;
use crate::report::group::Grade;
use crate::util::invalid::Invalid;

pub(super) struct Scale {
    pub factor: f64,
    pub maximum: Option<f64>,
    has_decimal_comma: bool,
}

impl Scale {
    /// `maximum` is the gradebook's own cell for it. If that is empty, the upload gets a note.
    pub fn new(
        maximum: &str,
        upload: &mut Upload,
        class: &Class,
        options: &Options,
    ) -> Result<Scale> {
        let (written, own, column) = (maximum.trim(), class.max_score.value(), &upload.column);
        let has_decimal_comma =
            written.contains(',') || (upload.table.delimiter == b';' && !written.contains('.'));
        // A thousands separator would be read as a decimal mark.
        let is_doubtful = written.rsplit_once([',', '.']).is_some_and(|(_, end)| end.len() == 3);
        let maximum = Table::number(written).filter(|_| !is_doubtful);
        let factor = match maximum {
            None if written.is_empty() => {
                let unknown = format!("maximum for `{column}` cannot be found in the gradebook");
                if options.scale {
                    bail!(Invalid(format!(
                        "the {unknown}, so there is nothing to scale to; download the gradebook \
                         again, or leave out `--scale`"
                    )));
                }
                let note =
                    format!("The {unknown}. These grades are out of {own}; check that it is too.");
                if !upload.notes.contains(&note) {
                    upload.notes.push(note);
                }
                1.0
            }
            None => bail!(Invalid(format!(
                "the gradebook gives `{written}` as the maximum for `{column}`; write a plain \
                 number there"
            ))),
            Some(most) if most == own => 1.0,
            Some(most) if options.scale && own > 0.0 => most / own,
            Some(most) => bail!(Invalid(format!(
                "the column `{column}` gives {most} points for this assignment, and cugrade gave \
                 {own}; pass `--scale` to convert the scores"
            ))),
        };
        Ok(Scale { factor, maximum, has_decimal_comma })
    }

    pub fn points(&self, grade: Grade) -> Points {
        Points::new(grade.score().unwrap_or_default().value() * self.factor)
    }

    pub fn cell(&self, points: f64) -> String {
        points.to_string().replace('.', if self.has_decimal_comma { "," } else { "." })
    }
}
