//! Reads the files of a hand-in that an assignment needs.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use bytesize::MIB;

use super::archive::{self, LARGEST_SOURCE};
use super::choose::{self, base_name};
use super::listing::{self, Content, Entry};
use super::{Handin, Submission, SubmittedFile};
use crate::evidence::{BuildOutcome, SourceFile, UnreadableFile};
use crate::files;
use crate::source::{self, normalize};

const MOST_SOURCE_FILES: usize = 200;
const MOST_SOURCE_BYTES: usize = 32 << 20;
const MOST_NAMED: usize = 10;

/// `Err` is why the submission cannot be built.
type Reading<T> = Result<T, BuildOutcome>;

/// A file to read.
struct Wanted {
    entry: Entry,
    role: PathBuf,
    compiled: bool,
}

impl Handin {
    /// Reads the files that an assignment expects, or every source file if `expected` is empty,
    /// along with those that they include.
    pub fn read(&self, expected: &[String]) -> Submission {
        let mut submission = Submission::default();
        submission.problem = self.read_into(&mut submission, expected).err();
        submission
    }

    fn read_into(&self, submission: &mut Submission, expected: &[String]) -> Reading<()> {
        let mut entries = listing::walk(&self.entries, &self.left_out)
            .map_err(|error| unreadable("the submission", &format!("{error:#}")))?;
        let is_complete = match expected {
            [] => entries.iter().any(is_source),
            _ => expected.iter().all(|name| entries.iter().any(|entry| entry.name == *name)),
        };
        let has_archive = entries.iter().any(|entry| archive::is_one(&entry.name));
        let _unpacked = (has_archive && (!is_complete || !self.chosen_files.is_empty()))
            .then(|| listing::open_archives(&mut entries))
            .transpose()
            .map_err(|error| BuildOutcome::NotChecked(format!("{error:#}")))?;

        let (queue, missing) = self.wanted(expected, &entries)?;
        self.follow_includes(queue, &entries, &mut submission.files)?;
        drop_wrapping_folders(&mut submission.files);
        let mut ignored = entries.iter().filter_map(|entry| match &entry.content {
            Content::Unreadable(reason) if may_hold_source(entry) => {
                Some(UnreadableFile { name: entry.shown_name(), reason: reason.clone() })
            }
            _ => None,
        });
        if !missing.is_empty() {
            submission.passed_over = first_names(entries.iter());
            return Err(ignored
                .next()
                .map_or(BuildOutcome::Missing(missing), BuildOutcome::Unreadable));
        }
        submission.ignored = ignored.take(MOST_NAMED).collect();
        submission.passed_over = self.other_versions(expected, &entries, &submission.files);
        Ok(())
    }

    /// The unread files that are named like an expected one, and are no copy of what was read.
    fn other_versions(
        &self,
        expected: &[String],
        entries: &[Entry],
        read: &[SubmittedFile],
    ) -> Vec<String> {
        let is_rival = |entry: &&Entry| {
            let mut open = expected.iter().filter(|name| !self.chosen_files.contains_key(*name));
            open.any(|name| choose::is_rival(&entry.name, name))
        };
        let differs = |entry: &&Entry| {
            read_text(entry).is_ok_and(|text| read.iter().all(|file| file.source.text != text))
        };
        first_names(entries.iter().filter(is_rival).take(MOST_SOURCE_FILES).filter(differs))
    }

    /// The files to start from, and the names that no file answers to.
    fn wanted(
        &self,
        expected: &[String],
        entries: &[Entry],
    ) -> Reading<(Vec<Wanted>, Vec<String>)> {
        let (mut queue, mut missing) = (Vec::new(), Vec::new());
        for name in expected {
            let candidates = match self.chosen_files.get(name) {
                Some(chosen) => staff_choice(chosen, entries)?,
                None => choose::expected_file(name, expected, entries),
            };
            match settle(name, &candidates)? {
                Some(entry) => queue.push(Wanted {
                    role: entry.name.with_file_name(base_name(name)),
                    entry,
                    compiled: source::is_compiled(name),
                }),
                None => missing.push(name.clone()),
            }
        }
        if expected.is_empty() {
            let units = entries.iter().filter(|entry| is_source(entry)).cloned();
            queue.extend(units.map(|entry| Wanted {
                role: entry.name.clone(),
                entry,
                compiled: true,
            }));
            missing.extend(queue.is_empty().then(|| "a .cu file".to_owned()));
        }
        Ok((queue, missing))
    }

    fn follow_includes(
        &self,
        mut queue: Vec<Wanted>,
        entries: &[Entry],
        read: &mut Vec<SubmittedFile>,
    ) -> Reading<()> {
        let (mut included, mut bytes) = (HashSet::new(), 0);
        while let Some(Wanted { entry, role, compiled }) = queue.get(read.len()) {
            let text = read_text(entry)?;
            bytes += text.len();
            let headers: Vec<PathBuf> = source::includes(&text)
                .filter_map(|name| normalize(&role.with_file_name(name)))
                .filter(|header| included.insert(header.clone()))
                .take(10 * MOST_SOURCE_FILES)
                .collect();
            let source = SourceFile { name: entry.shown_name(), text };
            let role = role.to_string_lossy().into_owned();
            read.push(SubmittedFile { source, role, compiled: *compiled });
            for role in headers {
                if queue.iter().all(|wanted| wanted.role != role) {
                    let entry = self.header(&role, entries)?;
                    queue.extend(entry.map(|entry| Wanted { entry, role, compiled: false }));
                }
            }
            if queue.len() > MOST_SOURCE_FILES || bytes > MOST_SOURCE_BYTES {
                read.clear();
                let limit = format!("{MOST_SOURCE_FILES} files or {} MiB", MOST_SOURCE_BYTES >> 20);
                return Err(unreadable(
                    "the submission",
                    &format!("its source is more than {limit}"),
                ));
            }
        }
        // Compiling a `.cu` that another one includes would define everything twice.
        let is_included = |file: &SubmittedFile| included.contains(Path::new(&file.role));
        if read.iter().any(|file| file.compiled && !is_included(file)) {
            read.iter_mut().for_each(|file| file.compiled &= !is_included(file));
        }
        Ok(())
    }

    fn header(&self, name: &Path, entries: &[Entry]) -> Reading<Option<Entry>> {
        // The listing lacks hidden folders, and what lies beside files that were named one by one.
        let on_disk = self.root.as_ref().and_then(|root| {
            let real = root.join(name).canonicalize().ok()?;
            let is_own = real.starts_with(root) && real.is_file();
            is_own.then(|| Entry { name: name.to_owned(), content: Content::File(real) })
        });
        match on_disk {
            Some(entry) => Ok(Some(entry)),
            None => settle(&name.to_string_lossy(), &choose::included_file(name, entries)),
        }
    }
}

fn staff_choice<'a>(chosen: &str, entries: &'a [Entry]) -> Reading<Vec<&'a Entry>> {
    let found = choose::chosen_file(chosen, entries);
    if found.is_empty() {
        let names = first_names(entries.iter().filter(|entry| is_source(entry))).join(", ");
        return Err(unreadable(chosen, &format!("the staff chose it, and there is only {names}")));
    }
    Ok(found)
}

fn first_names<'a>(entries: impl Iterator<Item = &'a Entry>) -> Vec<String> {
    entries.take(MOST_NAMED).map(Entry::shown_name).collect()
}

fn is_source(entry: &Entry) -> bool {
    source::is_compiled(&entry.shown_name())
}

fn may_hold_source(entry: &Entry) -> bool {
    is_source(entry) || archive::is_one(&entry.name) || entry.name.iter().any(|part| part == "..")
}

fn unreadable(name: &str, reason: &str) -> BuildOutcome {
    BuildOutcome::Unreadable(UnreadableFile { name: name.to_owned(), reason: reason.to_owned() })
}

/// The one candidate. Copies with the same text count as one.
fn settle(wanted: &str, candidates: &[&Entry]) -> Reading<Option<Entry>> {
    let Some((first, others)) = candidates.split_first() else { return Ok(None) };
    let is_copy = |other: &&Entry| read_text(other).ok() == read_text(first).ok();
    if others.len() < MOST_NAMED && others.iter().all(is_copy) {
        return Ok(Some((*first).clone()));
    }
    let candidates = first_names(candidates.iter().copied());
    Err(BuildOutcome::Ambiguous { wanted: wanted.to_owned(), candidates })
}

fn read_text(entry: &Entry) -> Reading<String> {
    let refuse = |reason: &str| unreadable(&entry.shown_name(), reason);
    match &entry.content {
        Content::File(path) if path.metadata().is_ok_and(|file| file.len() > LARGEST_SOURCE) => {
            Err(refuse(&format!("it is larger than {} MiB", LARGEST_SOURCE / MIB)))
        }
        Content::File(path) | Content::Folder(path) => fs::read(path)
            .map(|bytes| files::decode(&bytes))
            .map_err(|error| refuse(&error.to_string())),
        Content::Unreadable(reason) => Err(refuse(reason)),
    }
}

/// Makes the same work the same build, whatever folder it came in.
fn drop_wrapping_folders(files: &mut [SubmittedFile]) {
    let climbs =
        |file: &SubmittedFile| source::includes(&file.source.text).any(|name| name.contains(".."));
    if !files.iter().any(climbs) {
        let wrapper = choose::common_folder(files.iter().map(|file| Path::new(&file.role)));
        for file in files {
            let role = Path::new(&file.role);
            file.role = role.strip_prefix(&wrapper).unwrap_or(role).to_string_lossy().into_owned();
        }
    }
}
