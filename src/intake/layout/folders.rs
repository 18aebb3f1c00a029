//! The plain layout: a folder, a git checkout, an archive or one source file for each student.

use std::path::Path;

use super::{Download, Item};
use crate::intake::Handin;
use crate::intake::choose::base_name;
use crate::roster::{Layout, Person};

pub(super) fn split(items: &[Item]) -> Download {
    let mut download = Download::new(Layout::Folders);
    for item in items {
        if !item.may_be_work() || item.name.contains('/') {
            download.strays.push(item.name.clone());
            continue;
        }
        let stem = Path::new(&item.name).file_stem().unwrap_or_default().to_string_lossy();
        let id = if item.is_folder { &item.name } else { stem.trim_end_matches(".tar") };
        download.handins.push(Handin {
            id: id.to_owned(),
            people: vec![Person { id: id.to_owned(), ..Person::default() }],
            entries: item.entries.clone(),
            root: item.root(),
            ..Handin::default()
        });
    }
    download
}

/// Whether these look like several students' work, and not the parts of one's.
pub(super) fn is_a_class(items: &[Item], expected: &[String]) -> bool {
    let is_expected =
        |item: &Item| expected.iter().any(|name| base_name(name).eq_ignore_ascii_case(&item.name));
    let work: Vec<&Item> = items.iter().filter(|item| item.may_be_work()).collect();
    !items.iter().any(is_expected) && (work.len() > 1 || work.iter().any(|item| item.is_folder))
}
