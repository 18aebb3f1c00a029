//! The files in a hand-in, whether they lie in a folder, in an archive or in one inside another.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::archive::{self, Budget};
use super::cells::InNotebook;
use crate::cuda::source;
use crate::util::scratch;

pub(super) const MAX_ENTRIES: usize = 10_000;
const MAX_FOLDER_DEPTH: usize = 32;
const MAX_ARCHIVE_DEPTH: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct Entry {
    /// The path as the student would recognise it.
    pub name: PathBuf,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    File(PathBuf),
    /// A folder whose files have not been listed yet.
    Folder(PathBuf),
    /// A file that a notebook writes. The entry is named as that file would be.
    Cells(InNotebook),
    /// The reason, worded to follow the file's name.
    Unreadable(String),
}

impl Content {
    /// What is at `path`. A link is followed only to a file inside `root`.
    pub fn on_disk(path: &Path, root: Option<&Path>) -> Content {
        let is_inside =
            |real: &PathBuf| root.is_some_and(|root| real.starts_with(root)) && real.is_file();
        let kind = match path.symlink_metadata() {
            Ok(found) => found.file_type(),
            Err(error) => return Content::Unreadable(error.to_string()),
        };
        if kind.is_file() {
            Content::File(path.to_owned())
        } else if kind.is_symlink() {
            let real = path.canonicalize().ok().filter(is_inside);
            real.map_or(Content::Unreadable(archive::LINK.to_owned()), Content::File)
        } else {
            Content::Unreadable(archive::SPECIAL.to_owned())
        }
    }
}

impl Entry {
    pub fn folder(path: &Path) -> Entry {
        Entry { name: PathBuf::new(), content: Content::Folder(path.to_owned()) }
    }

    pub fn shown_name(&self) -> String {
        self.cells().map_or_else(|| self.name.to_string_lossy().into_owned(), InNotebook::name)
    }

    pub fn cells(&self) -> Option<&InNotebook> {
        match &self.content {
            Content::Cells(cells) => Some(cells),
            _ => None,
        }
    }

    /// Whether it is given to the compiler, as a header is not.
    pub fn is_source(&self) -> bool {
        source::is_compiled(&self.name.to_string_lossy())
    }
}

/// What tools and operating systems leave among people's files.
pub(super) fn is_clutter(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    (name.starts_with('.') && name != "..")
        || ["__MACOSX", "Thumbs.db", "desktop.ini"].contains(&&*name)
}

/// The entries, with each folder replaced by all that is in it.
pub(super) fn walk(entries: &[Entry], left_out: &[PathBuf]) -> Result<Vec<Entry>> {
    let mut found = Vec::new();
    for entry in entries {
        let Content::Folder(root) = &entry.content else {
            found.push(entry.clone());
            continue;
        };
        let is_wanted = |inner: &walkdir::DirEntry| {
            !is_clutter(inner.file_name()) && !left_out.iter().any(|path| path == inner.path())
        };
        let inners = WalkDir::new(root).min_depth(1).into_iter().filter_entry(is_wanted);
        for (count, inner) in inners.enumerate() {
            let inner = inner?;
            if count == MAX_ENTRIES {
                bail!("it holds more than {MAX_ENTRIES} files and folders");
            } else if inner.depth() > MAX_FOLDER_DEPTH {
                bail!("its folders are more than {MAX_FOLDER_DEPTH} deep");
            } else if !inner.file_type().is_dir() {
                found.push(Entry {
                    name: entry.name.join(inner.path().strip_prefix(root)?),
                    content: Content::on_disk(inner.path(), Some(root)),
                });
            }
        }
    }
    found.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(found)
}

/// Replaces each archive by its files, which last as long as the folder that is returned.
pub(super) fn open_archives(entries: &mut Vec<Entry>) -> Result<TempDir> {
    let (folder, mut budget) = (scratch::folder("unpacked")?, Budget::for_student());
    for depth in 0..=MAX_ARCHIVE_DEPTH {
        for mut entry in std::mem::take(entries) {
            if let (Content::File(path), true) = (&entry.content, archive::is_one(&entry.name)) {
                let unpacked = match depth {
                    MAX_ARCHIVE_DEPTH => {
                        Err(format!("archives are packed more than {MAX_ARCHIVE_DEPTH} deep"))
                    }
                    _ => archive::unpack(&entry.name, path, folder.path(), &mut budget)?,
                };
                match unpacked {
                    Ok(inners) => {
                        let inside = |inner: Entry| Entry {
                            name: format!("{}/{}", entry.shown_name(), inner.shown_name()).into(),
                            ..inner
                        };
                        entries.extend(inners.into_iter().map(inside));
                        continue;
                    }
                    Err(reason) => entry.content = Content::Unreadable(reason),
                }
            }
            entries.push(entry);
        }
    }
    Ok(folder)
}
