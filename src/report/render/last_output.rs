//! For the terminal: the end of what a program printed before it crashed or was stopped.

use super::printable;
use crate::report::{CaseResult, Report, ReportedFinding};
use crate::rules::{Severity, crash};
use crate::util::words::counted;

const MAX_LINES: usize = 8;
const MAX_LINE_WIDTH: usize = 100;

/// What to show under this finding, if it is the first about a run that was cut short.
pub(super) fn after(finding: &ReportedFinding, report: &Report) -> Option<String> {
    // A hidden case is not among the report's cases.
    let case = report.cases.iter().find(|case| finding.case.as_ref() == Some(&case.name))?;
    let is_about_case =
        |other: &&ReportedFinding| other.case == finding.case && other.severity == Severity::Error;
    let errors: Vec<&ReportedFinding> = report.findings.iter().filter(is_about_case).collect();
    let was_cut_short =
        case.exit_code.is_none() || errors.iter().any(|error| error.rule == crash::RULE.id);
    let is_first = errors.first().is_some_and(|first| std::ptr::eq(*first, finding));
    let shown = (was_cut_short && is_first).then(|| streams(case, &errors));
    shown.filter(|shown| !shown.is_empty())
}

fn streams(case: &CaseResult, errors: &[&ReportedFinding]) -> String {
    let is_quoted = crash::stderr_note(&case.stderr)
        .is_some_and(|quote| errors.iter().any(|error| error.notes.contains(&quote)));
    let stderr = case.stderr.trim_end();
    let (stderr_title, stderr) = match is_quoted {
        true => (
            "On standard error, before the line in the note",
            stderr.rsplit_once('\n').map_or("", |(earlier, _)| earlier),
        ),
        false => ("On standard error", stderr),
    };
    last_lines("Before it stopped, the program printed", &case.stdout)
        + &last_lines(stderr_title, stderr)
}

fn last_lines(title: &str, text: &str) -> String {
    let lines = || text.trim_end().lines();
    let left_out = lines().count().saturating_sub(MAX_LINES);
    let shown: String = lines().skip(left_out).map(|line| format!("  | {}\n", fit(line))).collect();
    match left_out {
        _ if shown.is_empty() => shown,
        0 => format!("{title}:\n{shown}"),
        _ => format!("{title} (after {}):\n{shown}", counted(left_out as u64, "earlier line")),
    }
}

/// A long line loses its middle, since its end is the last thing that the program did.
fn fit(line: &str) -> String {
    let letters: Vec<char> = printable(line).replace('\t', "    ").chars().collect();
    if letters.len() <= MAX_LINE_WIDTH {
        return letters.into_iter().collect();
    }
    let kept = (MAX_LINE_WIDTH - " ... ".len()) / 2;
    let start: String = letters[..kept].iter().collect();
    let end: String = letters[letters.len() - kept..].iter().collect();
    format!("{start} ... {end}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_bounded_and_cannot_drive_the_terminal() {
        let text =
            "early\n".repeat(1000) + "\x1b[2J\r\u{202e}start" + &"é".repeat(9999) + "end\n\n";
        let shown = last_lines("Printed", &text);
        assert!(shown.starts_with("Printed (after 993 earlier lines):\n  | early\n"), "{shown}");
        assert!(shown.contains("start") && shown.ends_with("éend\n"), "{shown}");
        assert_eq!(shown.lines().count(), 1 + MAX_LINES);
        assert!(shown.lines().all(|line| line.chars().count() <= 4 + MAX_LINE_WIDTH));
        assert!(!shown.contains(['\x1b', '\r', '\u{202e}']));
        assert_eq!(last_lines("Printed", " \n"), "");
    }
}
