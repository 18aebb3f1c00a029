//! Splits a class's folder or archive into hand-ins. Each LMS's way of naming them is one file.

mod canvas;
mod folders;
mod gradescope;
mod moodle;
mod pattern;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

pub use self::canvas::is_anonymous;
pub use self::pattern::Pattern;

use super::archive::{self, Budget};
use super::listing::{Content, Entry, is_clutter};
use super::{Handin, safe_id};
use crate::cuda::source;
use crate::intake::roster::{Layout, Person, Roster};
use crate::util::invalid::Invalid;
use crate::util::scratch;

const MAX_HANDINS: usize = 20_000;

/// A class's submissions.
pub struct Download {
    pub layout: Layout,
    /// Ordered by id.
    pub handins: Vec<Handin>,
    /// The names that belong to nobody.
    pub strays: Vec<String>,
}

/// One thing at the top of the class's folder or archive.
struct Item {
    name: String,
    is_folder: bool,
    /// The file itself, or what the folder holds.
    entries: Vec<Entry>,
}

impl Download {
    /// `expected` are the assignment's files, and `left_out` folders that are no student's.
    pub fn open(
        path: &Path,
        pattern: Option<&Pattern>,
        roster: Option<&Roster>,
        expected: &[String],
        left_out: &[PathBuf],
    ) -> Result<Download> {
        let unusable = |reason: &dyn std::fmt::Display| {
            Invalid(format!("cannot open the submissions in {}: {reason}", path.display()))
        };
        let mut items = if path.is_file() {
            let folder = scratch::folder("class")?.keep();
            let unpacked = archive::unpack(path, path, &folder, &mut Budget::for_class())?;
            group(unpacked.map_err(|reason| unusable(&reason))?)
        } else {
            list(path, left_out).map_err(|error| unusable(&error))?
        };
        let split = |items: &[Item]| match pattern {
            Some(pattern) => pattern.split(items),
            None => gradescope::split(items).transpose().map_or_else(
                || Ok(moodle::split(items).or_else(|| canvas::split(items, roster))),
                |download| download.map(Some),
            ),
        };
        let mut download = split(&items)?;
        // A folder that wraps the whole class is stepped into.
        while let (None, [only @ Item { is_folder: true, .. }]) = (&download, &items[..]) {
            let inner = only.contents().map_err(|error| unusable(&error))?;
            download = split(&inner)?;
            if download.is_none() && !(path.is_file() && folders::is_a_class(&inner, expected)) {
                break;
            }
            items = inner;
        }
        let mut download = match (download, pattern) {
            (Some(download), _) => download,
            (None, Some(pattern)) => bail!(pattern.mismatch(&items)),
            (None, None) => folders::split(&items),
        };
        match download.handins.len() {
            0 => bail!(Invalid(format!(
                "{} holds no submissions; give each student a folder, an archive, a notebook or one .cu file",
                path.display()
            ))),
            1..=MAX_HANDINS => download.settle_ids(),
            _ => bail!(unusable(&format!("there are more than {MAX_HANDINS}"))),
        }
        Ok(download)
    }

    fn new(layout: Layout) -> Download {
        Download { layout, handins: Vec::new(), strays: Vec::new() }
    }

    /// The hand-in with this id, which is made if it is new.
    fn handin(&mut self, id: &str, name: Option<&str>) -> &mut Handin {
        // The search starts at the end, since a student's files usually come one after another.
        let index = self.handins.iter().rposition(|handin| handin.id == id).unwrap_or_else(|| {
            let person = Person { id: id.to_owned(), name: name.map(String::from), email: None };
            self.handins.push(Handin {
                id: id.to_owned(),
                people: vec![person],
                ..Handin::default()
            });
            self.handins.len() - 1
        });
        &mut self.handins[index]
    }

    /// Returns the download only if most files that could be students' work follow this LMS's
    /// names.
    fn if_recognised(self, items: &[Item]) -> Option<Download> {
        let strays: HashSet<&String> = self.strays.iter().collect();
        let others = items.iter().filter(|item| item.may_be_work() && strays.contains(&item.name));
        (self.handins.len() > others.count()).then_some(self)
    }

    fn settle_ids(&mut self) {
        let mut taken = HashSet::new();
        for handin in &mut self.handins {
            let safe = safe_id(&handin.id);
            let numbered = (2..).map(|number| format!("{safe}-{number}"));
            // Letter case is ignored, since some file systems ignore it.
            let mut choices = std::iter::once(safe.clone()).chain(numbered);
            handin.id = choices.find(|id| taken.insert(id.to_lowercase())).expect("they never end");
            if handin.feedback_prefix.is_empty() {
                handin.feedback_prefix = format!("{}/", handin.id);
            }
        }
        self.handins.sort_by(|left, right| left.id.cmp(&right.id));
    }
}

/// Whether a file is named as in a download that has every student's files side by side.
pub(super) fn has_name_from_lms(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let items = [Item { name, is_folder: false, entries: Vec::new() }];
    moodle::split(&items).or_else(|| canvas::split(&items, None)).is_some()
}

impl Item {
    fn may_be_work(&self) -> bool {
        self.is_folder || source::is_compiled(&self.name) || archive::is_one(Path::new(&self.name))
    }

    fn is_notebook(&self) -> bool {
        !self.is_folder && source::is_notebook(&self.name)
    }

    /// Its own folder on disk, if it is one.
    fn root(&self) -> Option<PathBuf> {
        match &self.entries.first()?.content {
            Content::Folder(path) => Some(path.clone()),
            _ => None,
        }
    }

    fn contents(&self) -> std::io::Result<Vec<Item>> {
        self.root().map_or_else(|| Ok(group(self.entries.clone())), |root| list(&root, &[]))
    }

    /// Its entries, with a file given the name that the student gave it.
    fn entries_as(&self, name: &str) -> impl Iterator<Item = Entry> {
        self.entries.iter().cloned().map(move |entry| match self.is_folder {
            true => entry,
            false => Entry { name: name.into(), ..entry },
        })
    }
}

fn list(folder: &Path, left_out: &[PathBuf]) -> std::io::Result<Vec<Item>> {
    let left_out: Vec<PathBuf> = left_out.iter().flat_map(|path| path.canonicalize()).collect();
    let mut items = Vec::new();
    for found in fs::read_dir(folder)?.take(10 * MAX_HANDINS) {
        let found = found?;
        let name = found.file_name().to_string_lossy().into_owned();
        // A link at the top of the class was made by the staff, so it is safe to follow.
        let real_folder = found.path().canonicalize().ok().filter(|real| real.is_dir());
        let entry = match &real_folder {
            _ if is_clutter(&found.file_name()) => continue,
            Some(real) if left_out.contains(real) => continue,
            Some(real) => Entry::folder(real),
            None => {
                Entry { name: name.clone().into(), content: Content::on_disk(&found.path(), None) }
            }
        };
        items.push(Item { name, is_folder: real_folder.is_some(), entries: vec![entry] });
    }
    items.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(items)
}

/// An archive's members, gathered by the first part of their paths.
fn group(entries: Vec<Entry>) -> Vec<Item> {
    let mut groups: BTreeMap<(String, bool), Vec<Entry>> = BTreeMap::new();
    for mut entry in entries {
        let whole = entry.shown_name();
        let key = match whole.split_once('/').filter(|(top, _)| !["", ".."].contains(top)) {
            Some((top, rest)) => {
                entry.name = rest.into();
                (top.to_owned(), true)
            }
            None => (whole, false),
        };
        groups.entry(key).or_default().push(entry);
    }
    groups
        .into_iter()
        .map(|((name, is_folder), entries)| Item { name, is_folder, entries })
        .collect()
}
