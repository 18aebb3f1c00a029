//! The profile for a terminal.

use std::collections::BTreeMap;

use annotate_snippets::Renderer;
use annotate_snippets::renderer::Style;

use super::wording;
use crate::report::Report;
use crate::report::profile::{KernelReport, LineReport, ProfileReport, WorkKind};
use crate::report::render::{excerpt, printable};
use crate::util::words::{counted, duration};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const TIMELINE_COLUMNS: usize = 50;
const MAX_KERNELS: usize = 10;
const MAX_NAME_LENGTH: usize = 80;
/// A line with less of its kernel's time than this is not shown.
const MIN_SHARE: f64 = 0.01;

pub(super) fn render(profile: &ProfileReport, report: &Report) -> String {
    let mut lines = vec![wording::summary(profile)];
    lines.extend(wording::comparisons(profile));
    lines.push(String::new());
    lines.extend(timeline(profile));
    for kernel in profile.kernels.iter().take(MAX_KERNELS) {
        lines.push(String::new());
        lines.extend(describe(kernel, profile, report));
    }
    if let Some(more @ 1..) = profile.kernels.len().checked_sub(MAX_KERNELS) {
        lines.push(format!(
            "\n`--format json` also has the {}.",
            counted(more as u64, "quicker kernel")
        ));
    }
    for finding in &report.findings {
        lines.push(format!("\n{}", excerpt::render(finding, report, &Renderer::styled())));
    }
    lines.push(format!("\n{DIM}{}{DIM:#}\n", wording::caveat(profile)));
    lines.join("\n")
}

fn timeline(profile: &ProfileReport) -> Vec<String> {
    let end = profile.timeline.iter().map(|entry| entry.end_ms).fold(0.0, f64::max);
    let column =
        |ms: f64| ((ms / end * TIMELINE_COLUMNS as f64) as usize).min(TIMELINE_COLUMNS - 1);
    let mut rows: BTreeMap<WorkKind, [char; TIMELINE_COLUMNS]> = BTreeMap::new();
    for entry in &profile.timeline {
        let row = rows.entry(entry.kind).or_insert(['·'; _]);
        (column(entry.start_ms)..=column(entry.end_ms)).for_each(|index| row[index] = '█');
    }
    let row = |(kind, cells)| format!("  {:23}{}", wording::work(kind), String::from_iter(cells));
    let mut lines: Vec<String> = rows.into_iter().map(row).collect();
    let rest = match profile.timeline_left_out {
        0 => String::new(),
        count => format!(", and {count} more after that"),
    };
    lines.push(format!("{DIM}{:25}0{:>2$}{rest}{DIM:#}", "", duration(end), TIMELINE_COLUMNS - 1));
    lines
}

fn describe(kernel: &KernelReport, profile: &ProfileReport, report: &Report) -> Vec<String> {
    let name: String = printable(&kernel.name).chars().take(MAX_NAME_LENGTH).collect();
    let mut lines = vec![
        format!("{BOLD}{name}{BOLD:#}: {}", printable(&wording::time(kernel, profile))),
        format!("  {}", wording::bottleneck(kernel)),
    ];
    let fact = |(heading, phrase)| format!("  {DIM}{heading:15}{DIM:#}{phrase}");
    lines.extend(wording::facts(kernel).into_iter().map(fact));
    if kernel.sampled {
        lines.push(format!("  {DIM}The counts are scaled up from a sample of its work.{DIM:#}"));
    }
    let costly: Vec<&LineReport> = kernel
        .lines
        .iter()
        .filter(|line| line.modelled_ms >= MIN_SHARE * kernel.modelled_ms)
        .collect();
    let place = |line: &LineReport| printable(&format!("{}:{}", line.file, line.line));
    let width = costly.iter().map(|line| place(line).chars().count()).max().unwrap_or(0);
    lines.extend((!costly.is_empty()).then(String::new));
    for line in costly {
        let source = report.sources.iter().find(|source| source.name == line.file);
        let code =
            source.and_then(|source| source.text.lines().nth((line.line as usize).checked_sub(1)?));
        let code: String =
            printable(code.unwrap_or_default().trim()).chars().take(MAX_NAME_LENGTH).collect();
        let share = 100.0 * line.modelled_ms / kernel.modelled_ms;
        lines.push(format!("  {share:3.0}%  {DIM}{:width$}{DIM:#}  {code}", place(line)));
        let facts = wording::line_facts(&line.counters);
        lines.extend(
            (!facts.is_empty()).then(|| format!("{DIM}{:1$}{facts}{DIM:#}", "", width + 10)),
        );
    }
    lines
}
