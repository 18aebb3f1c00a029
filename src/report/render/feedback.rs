//! Plain text about one finding or rubric, for the formats that have a field for each.

use annotate_snippets::Renderer;

use super::{excerpt, printable};
use crate::report::{Report, ReportedFinding, RubricResult, RubricStatus};

/// For a reader that shows the source itself: the message, the labels, the notes and the help.
pub(super) fn of_finding(finding: &ReportedFinding) -> String {
    let labels = finding.labels.iter().filter(|label| !label.text.is_empty());
    let lines: Vec<String> = std::iter::once(finding.message.clone())
        .chain(labels.map(|label| format!("{}:{}: {}", label.file, label.line, label.text)))
        .chain(finding.notes.iter().map(|note| format!("note: {note}")))
        .chain(finding.help.iter().map(|help| format!("help: {help}")))
        .collect();
    printable(&lines.join("\n"))
}

/// What it asks for, why it did not pass, and the advice.
pub(super) fn of_rubric(rubric: &RubricResult) -> String {
    let reason =
        rubric.message.iter().map(|message| format!("{}: {message}", rubric.status.name()));
    let lines: Vec<String> = std::iter::once(format!("goal: {}", rubric.description))
        .chain(reason)
        .chain(rubric.hint.iter().map(|hint| format!("hint: {hint}")))
        .collect();
    printable(&lines.join("\n"))
}

/// The same as [`of_rubric`], followed by the findings that it charges for and their source lines.
pub(super) fn with_findings(rubric: &RubricResult, report: &Report) -> String {
    let findings = charged_to(Some(rubric), report).map(|finding| in_source(finding, report));
    std::iter::once(of_rubric(rubric)).chain(findings).collect::<Vec<_>>().join("\n\n")
}

pub(super) fn in_source(finding: &ReportedFinding, report: &Report) -> String {
    printable(&excerpt::render(finding, report, &Renderer::plain()))
}

/// The findings that cost points in this rubric, with their causes, or, given none, those that cost nothing.
pub(super) fn charged_to<'a>(
    rubric: Option<&'a RubricResult>,
    report: &'a Report,
) -> impl Iterator<Item = &'a ReportedFinding> {
    let is_cause_of = move |index: usize, rubric: &RubricResult| {
        let mut charged =
            report.findings.iter().filter(|finding| finding.rubric.as_ref() == Some(&rubric.name));
        charged.any(|finding| finding.causes.contains(&index))
            || (rubric.cause == Some(index) && rubric.status == RubricStatus::Failed)
    };
    let belongs = move |&(index, finding): &(usize, &ReportedFinding)| match rubric {
        Some(rubric) => finding.rubric.as_ref() == Some(&rubric.name) || is_cause_of(index, rubric),
        None => {
            finding.rubric.is_none()
                && !report.rubrics.iter().any(|rubric| is_cause_of(index, rubric))
        }
    };
    report.findings.iter().enumerate().filter(belongs).map(|(_, finding)| finding)
}

pub(super) fn with_status(
    report: &Report,
    status: RubricStatus,
) -> impl Iterator<Item = &RubricResult> {
    report.rubrics.iter().filter(move |rubric| rubric.status == status)
}

/// The failed rubrics that no finding accounts for.
pub(super) fn other_failures(report: &Report) -> impl Iterator<Item = &RubricResult> {
    with_status(report, RubricStatus::Failed)
        .filter(|rubric| charged_to(Some(rubric), report).next().is_none())
}

/// A row's name, which says so if the rubric's points are not in the total.
pub(super) fn row_name(rubric: &RubricResult) -> String {
    printable(&match rubric.score {
        Some(_) => rubric.name.clone(),
        None => format!(
            "{} ({}; worth {}, not counted here)",
            rubric.name,
            rubric.status.name(),
            rubric.max_score
        ),
    })
}
