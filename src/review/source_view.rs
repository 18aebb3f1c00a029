//! A submission's files as a marker reads them, with the starter's lines set apart.

use serde::Serialize;

use crate::class::batch::Grading;
use crate::evidence::{Location, SourceFile};
use crate::report::render::html::{Highlighter, Piece};
use crate::rules::given::{CourseCode, GivenLines};

/// For each file. A longer one is a library's.
pub(super) const MAX_LINES: usize = 5000;

#[derive(Serialize)]
pub(super) struct FileView<'a, T> {
    name: &'a str,
    length: usize,
    /// It has nothing of the student's own, and nothing to point at.
    is_untouched: bool,
    lines: Vec<LineView<'a, T>>,
}

#[derive(Serialize)]
struct LineView<'a, T> {
    text: &'a str,
    code: Vec<Piece>,
    is_given: bool,
    marks: Vec<T>,
}

pub(super) fn starter(grading: Grading) -> CourseCode {
    CourseCode { starter: [grading.starter, grading.harness].concat(), ..CourseCode::default() }
}

/// `marks_at` gives what to show on a line, from its file's index and its number.
pub(super) fn files<'a, T>(
    sources: &'a [SourceFile],
    course: &CourseCode,
    marks_at: impl Fn(usize, u32) -> Vec<T>,
) -> Vec<FileView<'a, T>> {
    let given = GivenLines::new(course, sources);
    let view = |(index, source): (usize, &'a SourceFile)| {
        let mut highlighter = Highlighter::default();
        let lines = source.text.lines().take(MAX_LINES).zip(1..).map(|(text, line)| LineView {
            text: text.trim(),
            code: highlighter.line(text),
            is_given: !given.is_own(&Location { file: source.name.clone(), line }),
            marks: marks_at(index, line),
        });
        let lines: Vec<_> = lines.collect();
        let is_untouched = lines.iter().all(|line| line.is_given && line.marks.is_empty());
        FileView { name: &source.name, length: source.text.lines().count(), is_untouched, lines }
    };
    sources.iter().enumerate().map(view).collect()
}
