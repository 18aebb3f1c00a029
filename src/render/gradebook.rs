//! `grades.csv`: one row for each student. A report without a score leaves its cell empty.

use anyhow::Result;

use crate::report::{Points, Report, Status};

/// What the gradebook needs of a report, so that a large class need not be held in memory.
#[derive(Debug)]
pub struct Row {
    pub student: String,
    pub status: Status,
    pub score: Option<Points>,
    pub max_score: Points,
    rubrics: Vec<(String, Option<Points>)>,
}

impl From<&Report> for Row {
    fn from(report: &Report) -> Row {
        Row {
            student: report.student.clone(),
            status: report.status,
            score: report.score,
            max_score: report.max_score,
            rubrics: report
                .rubrics
                .iter()
                .map(|rubric| (rubric.name.clone(), rubric.score))
                .collect(),
        }
    }
}

pub fn render(rows: &[Row]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let rubric_names =
        rows.iter().take(1).flat_map(|row| &row.rubrics).map(|(name, _)| name.as_str());
    writer.write_record(
        ["student", "status", "score", "max_score"].into_iter().chain(rubric_names).map(as_text),
    )?;
    for row in rows {
        let points = [row.score, Some(row.max_score)]
            .into_iter()
            .chain(row.rubrics.iter().map(|(_, score)| *score));
        let cells =
            points.map(|points| points.map(|points| points.to_string()).unwrap_or_default());
        writer.write_record(
            [as_text(&row.student), row.status.name().to_owned()].into_iter().chain(cells),
        )?;
    }
    Ok(writer.into_inner()?)
}

/// Stops a spreadsheet from reading a cell as a formula.
fn as_text(cell: &str) -> String {
    let quote = if cell.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{quote}{cell}")
}
