//! Cuts lists and texts down to what a page can show, and counts what was cut.

use std::borrow::Cow;

use serde::Serialize;

pub(super) const MAX_LINES: usize = 40;
pub(super) const MAX_LINE_LENGTH: usize = 200;

/// The start of a list.
#[derive(Serialize)]
pub(super) struct Few<T> {
    pub shown: Vec<T>,
    pub left_out: usize,
}

impl<T> Few<T> {
    pub fn of(items: impl IntoIterator<Item = T>, most: usize) -> Few<T> {
        let mut items = items.into_iter().fuse();
        Few { shown: items.by_ref().take(most).collect(), left_out: items.count() }
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Few<U> {
        Few { shown: self.shown.into_iter().map(convert).collect(), left_out: self.left_out }
    }
}

pub(super) fn clip(text: &str, most_letters: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most_letters) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

pub(super) fn first_lines(text: &str) -> Few<Cow<'_, str>> {
    Few::of(text.lines(), MAX_LINES).map(|line| clip(line, MAX_LINE_LENGTH))
}
