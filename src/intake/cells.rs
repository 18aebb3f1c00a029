//! Notebook cells among a hand-in's files: what they are called, and which of them make a program.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::MIB;

use super::choose::base_name;
use super::listing::{Content, Entry};
use super::notebook::{CellFile, Notebook};
use crate::cuda::source;
use crate::evidence::SourceFile;

/// Saved outputs, above all images, make a notebook far larger than its code.
pub(super) const MAX_NOTEBOOK_FILE_BYTES: u64 = 64 * MIB;
/// What one student's notebooks may take up together.
pub(super) const MAX_NOTEBOOK_BYTES: u64 = 256 * MIB;

/// One of the files that a notebook writes.
#[derive(Clone, Debug)]
pub(super) struct InNotebook {
    notebook_name: PathBuf,
    notebook: Arc<Notebook>,
    index: usize,
}

impl InNotebook {
    pub fn file(&self) -> &CellFile {
        &self.notebook.files[self.index]
    }

    /// Its cells, under names such as `lab.ipynb/cell 3/saxpy.cu`.
    pub fn sources(&self) -> impl Iterator<Item = SourceFile> {
        let cells = self.file().cells.iter();
        cells.map(|cell| SourceFile { name: self.name_of(cell.number), text: cell.text.clone() })
    }

    pub fn name(&self) -> String {
        self.name_of(self.file().cells[0].number)
    }

    fn name_of(&self, number: usize) -> String {
        let mut name = self.notebook_name.join(format!("cell {number}"));
        name.extend(&self.file().path);
        name.to_string_lossy().into_owned()
    }

    /// Whether `chosen` names it, one of its cells or its notebook.
    pub fn answers_to(&self, chosen: &Path) -> bool {
        let mut names = self.file().cells.iter().map(|cell| self.name_of(cell.number));
        names.any(|name| Path::new(&name).ancestors().any(|part| part.ends_with(chosen)))
    }

    /// Whether an `#include` in this file would find `other` before a namesake elsewhere.
    pub fn is_beside(&self, other: &InNotebook) -> bool {
        self.notebook_name == other.notebook_name && self.file().shares_folder_with(other.file())
    }

    fn links(&self, other: &InNotebook) -> bool {
        self.notebook_name == other.notebook_name && self.notebook.links(self.file(), other.file())
    }
}

/// Each file that the notebooks among `entries` write, and each notebook that cannot be read.
pub(super) fn open(entries: &[Entry]) -> Vec<Entry> {
    let mut found = Vec::new();
    let mut room = MAX_NOTEBOOK_BYTES;
    for entry in entries.iter().filter(|entry| source::is_notebook(&base_name(&entry.name))) {
        match read(entry, &mut room).map(Arc::new) {
            Ok(notebook) => found.extend(notebook.files.iter().enumerate().map(|(index, file)| {
                let notebook_name = entry.name.clone();
                let place = InNotebook { notebook_name, notebook: notebook.clone(), index };
                let name = entry.name.with_file_name(file.build_path());
                Entry { name, content: Content::Cells(place) }
            })),
            Err(reason) => {
                found.push(Entry { name: entry.name.clone(), content: Content::Unreadable(reason) })
            }
        }
    }
    found
}

fn read(entry: &Entry, room: &mut u64) -> Result<Notebook, String> {
    let path = match &entry.content {
        Content::File(path) => path,
        Content::Unreadable(reason) => return Err(reason.clone()),
        Content::Folder(_) | Content::Cells(_) => return Err("it is not a file".to_owned()),
    };
    take_room(path.metadata().map_err(|error| error.to_string())?.len(), room)?;
    Notebook::parse(&fs::read(path).map_err(|error| error.to_string())?)
}

/// Counts a notebook of this size against the limits. An error says which one it passes.
pub(super) fn take_room(size: u64, room: &mut u64) -> Result<(), String> {
    if size > MAX_NOTEBOOK_FILE_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_NOTEBOOK_FILE_BYTES / MIB));
    }
    *room = room.checked_sub(size).ok_or("the notebooks are too large together")?;
    Ok(())
}

/// Whether any of these is a notebook that has a program, or that cannot be read and so may have.
pub(super) fn may_hold_program(entries: &[Entry]) -> bool {
    open(entries).iter().any(|entry| entry.cells().is_none_or(|cells| cells.file().is_code()))
}

/// The cells that could each be the program, when no assignment says which file that is.
pub(super) fn programs<'a>(cells: impl Iterator<Item = &'a Entry>) -> Vec<&'a Entry> {
    let mut found: Vec<&Entry> = cells.filter(|entry| entry.is_source()).collect();
    // A notebook often times a plain C version beside the CUDA one.
    for is_likelier in [has_main, |entry: &Entry| source::is_cuda(&base_name(&entry.name))] {
        if found.iter().any(|entry| is_likelier(entry)) {
            found.retain(|entry| is_likelier(entry));
        }
    }
    found
}

/// The other cells that are compiled with the one that has `main`.
pub(super) fn linked_with<'a>(main: &Entry, cells: &'a [Entry]) -> Vec<&'a Entry> {
    let is_linked = |other: &&Entry| {
        let both = main.cells().zip(other.cells());
        both.is_some_and(|(main, other)| main.links(other)) && other.name != main.name
    };
    cells.iter().filter(is_linked).filter(|other| other.is_source() && !has_main(other)).collect()
}

pub(super) fn has_main(entry: &Entry) -> bool {
    entry.cells().is_some_and(|cells| source::has_main(&cells.file().body()))
}
