//! The report for a terminal: findings first, so that the score stays on the screen.

use annotate_snippets::Renderer;
use annotate_snippets::renderer::{AnsiColor, Style};

use super::{excerpt, headline, last_output, points, printable, setting};
use crate::report::{KernelResources, Report, RubricResult, RubricStatus};
use crate::rules::Severity;
use crate::util::words::counted;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

pub(super) fn render(report: &Report) -> String {
    let mut lines: Vec<String> = Vec::new();
    for finding in &report.findings {
        lines.push(excerpt::render(finding, report, &Renderer::styled()) + "\n");
        lines.extend(last_output::after(finding, report));
    }
    for (index, rubric) in report.rubrics.iter().enumerate() {
        let is_repeat = index > 0 && report.rubrics[index - 1].message == rubric.message;
        lines.push(rubric_line(rubric, report));
        let message = rubric.message.iter().filter(|_| !is_repeat).cloned();
        let details = message.chain(rubric.hint.iter().map(|hint| format!("hint: {hint}")));
        lines.extend(details.map(|detail| format!("{:13}{}", "", printable(&detail))));
    }
    lines.push(String::new());
    for kernel in &report.kernels {
        lines.push(printable(&format!(
            "Kernel {} on {}: {} registers, {} bytes shared, {} bytes spilled{}.",
            kernel.name,
            super::target(kernel),
            kernel.registers,
            kernel.shared_bytes,
            kernel.spill_store_bytes,
            occupancy(kernel, report)
        )));
    }
    lines.push(format!("{DIM}{}{DIM:#}", setting(report)));
    if let Some(finding) =
        report.findings.iter().find(|finding| finding.severity == Severity::Error)
    {
        lines.push(format!("{DIM}For an example, run `cugrade explain {}`.{DIM:#}", finding.rule));
    }
    if report.compiler_log.is_some() && report.cases.is_empty() && report.kernels.is_empty() {
        let hint = "For all that the compiler printed, add `--compiler-log` to `cugrade check`.";
        lines.push(format!("{DIM}{hint}{DIM:#}"));
    }
    lines.push(format!("{BOLD}{}{BOLD:#}\n", headline(report)));
    lines.join("\n")
}

/// Describes the occupancy of the kernel's first launch, if it had one.
fn occupancy(kernel: &KernelResources, report: &Report) -> String {
    let mut launches = report
        .cases
        .iter()
        .filter(|case| case.variant == kernel.variant)
        .flat_map(|case| &case.launches);
    launches.find(|launch| launch.kernel == kernel.name).map_or(String::new(), |launch| {
        format!(
            "; {:.0}% occupancy with {} per block",
            launch.occupancy * 100.0,
            counted(launch.threads_per_block, "thread")
        )
    })
}

fn rubric_line(rubric: &RubricResult, report: &Report) -> String {
    let colour = match rubric.status {
        RubricStatus::Passed => AnsiColor::Green.on_default(),
        RubricStatus::Failed => AnsiColor::Red.on_default().bold(),
        RubricStatus::Skipped => DIM,
        RubricStatus::Deferred | RubricStatus::NotChecked => AnsiColor::Yellow.on_default(),
    };
    let widest = |text: fn(&RubricResult) -> String| {
        report.rubrics.iter().map(|rubric| text(rubric).chars().count()).max()
    };
    let name_width = widest(|rubric| rubric.name.clone()).unwrap_or(0);
    let points = match report.assignment {
        Some(_) => format!("{:>1$}  ", points(rubric), widest(points).unwrap_or(0)),
        None => String::new(),
    };
    let rest = format!("{:name_width$}  {points}{}", rubric.name, rubric.description);
    format!("{colour}{:>11}{colour:#}  {}", rubric.status.name(), printable(&rest))
}
