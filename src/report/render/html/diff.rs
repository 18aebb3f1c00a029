//! The lines in which an output differs from the expected one.

use std::time::Duration;

use serde::Serialize;
use similar::{ChangeTag, DiffOp, TextDiff};

use super::shorten::{Few, MAX_LINE_LENGTH, MAX_LINES, clip};

/// If the search takes longer than this, it gives a correct diff that may not be the shortest.
const TIMEOUT: Duration = Duration::from_millis(20);
const CONTEXT_LINES: usize = 2;
const CONTEXT_LETTERS: usize = 30;

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Side {
    Both,
    Expected,
    Yours,
    /// Stands for lines that are not shown.
    Gap,
}

#[derive(Debug, PartialEq, Serialize)]
pub(super) struct DiffRow(Side, String);

pub(super) fn rows(expected: &[&str], actual: &[&str]) -> Few<DiffRow> {
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_slices(expected, actual);
    let mut rows: Vec<(Side, &str, Option<&str>)> = Vec::new();
    for group in diff.grouped_ops(CONTEXT_LINES) {
        if !rows.is_empty() {
            rows.push((Side::Gap, "", None));
        }
        for op in &group {
            if let DiffOp::Replace { .. } = op {
                // In pairs, or a long run of expected lines would leave no room for the printed ones.
                let (old, new) = (&expected[op.old_range()], &actual[op.new_range()]);
                for index in 0..old.len().max(new.len()) {
                    let (old, new) = (old.get(index).copied(), new.get(index).copied());
                    rows.extend(old.map(|line| (Side::Expected, line, new)));
                    rows.extend(new.map(|line| (Side::Yours, line, old)));
                }
                continue;
            }
            rows.extend(diff.iter_changes(op).map(|change| {
                let side = match change.tag() {
                    ChangeTag::Equal => Side::Both,
                    ChangeTag::Delete => Side::Expected,
                    ChangeTag::Insert => Side::Yours,
                };
                (side, change.value(), None)
            }));
        }
    }
    Few::of(rows, MAX_LINES).map(|(side, line, other)| DiffRow(side, telling_part(line, other)))
}

/// Shortens a long line so that its first difference from the other stays in sight.
fn telling_part(line: &str, other: Option<&str>) -> String {
    let pairs = line.chars().zip(other.unwrap_or_default().chars());
    let shared = pairs.take_while(|(left, right)| left == right).count();
    if shared + CONTEXT_LETTERS <= MAX_LINE_LENGTH {
        return clip(line, MAX_LINE_LENGTH).into_owned();
    }
    let rest: String = line.chars().skip(shared - CONTEXT_LETTERS).collect();
    format!("…{}", clip(&rest, MAX_LINE_LENGTH))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_lines_come_in_pairs() {
        let row = |side, text: &str| DiffRow(side, text.to_owned());
        assert_eq!(
            rows(&["a", "1", "2"], &["a", "7", "8", "9"]).shown,
            [
                row(Side::Both, "a"),
                row(Side::Expected, "1"),
                row(Side::Yours, "7"),
                row(Side::Expected, "2"),
                row(Side::Yours, "8"),
                row(Side::Yours, "9"),
            ]
        );
    }

    #[test]
    fn a_difference_far_into_a_line_is_shown() {
        let start = "é ".repeat(5000);
        let shown = rows(&[&format!("{start}right")], &[&format!("{start}wrong")]).shown;
        assert!(shown[0].1.ends_with("é right") && shown[1].1.ends_with("é wrong"), "{shown:?}");
        assert!(shown[0].1.len() < MAX_LINE_LENGTH);
    }
}
