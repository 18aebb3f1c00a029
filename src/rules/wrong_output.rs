use super::{Detector, Finding, Rule, Severity};
use crate::case::matching::Difference;

pub static RULE: Rule = Rule {
    id: "wrong-output",
    severity: Severity::Error,
    page: include_str!("wrong_output.md"),
    detector: Detector::Check,
};

pub fn finding(difference: &Difference) -> Finding {
    let finding = RULE
        .finding(&difference.summary)
        .note(format!("expected: {}", difference.expected))
        .note(format!(" printed: {}", difference.printed));
    if difference.is_of_bytes {
        return finding
            .note("what is expected is not UTF-8 text, so every byte must be the same")
            .help("check the kernel's index, the grid's size and each copy, and that the program writes exactly the bytes that the task describes");
    }
    let indent = " printed: ".len();
    let mark =
        difference.column.map(|column| format!("{:1$}^ the first difference", "", indent + column));
    mark.into_iter()
        .fold(finding, Finding::note)
        .help("if a value is wrong, check the kernel's index, the grid's size and each copy; otherwise match the wording exactly")
}

pub fn by_checker(message: &str) -> Finding {
    message
        .lines()
        .fold(RULE.finding("the assignment's checker did not accept the result"), Finding::note)
}
