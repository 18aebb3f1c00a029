//! Unpacks zip and tar archives within limits. Each member is stored under a number, so no name in
//! an archive ever reaches the file system.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use bytesize::{GIB, MIB};

use super::cells::{self, MAX_NOTEBOOK_BYTES};
use super::listing::{Content, Entry, MAX_ENTRIES, is_clutter};
use crate::cuda::source;

pub(super) const MAX_SOURCE_FILE_BYTES: u64 = 8 * MIB;
const MAX_INNER_ARCHIVE_BYTES: u64 = 100 * MIB;
const MAX_NAME_LENGTH: usize = 1024;

pub(super) const LINK: &str = "it is a link, and only the file itself can be graded";
pub(super) const SPECIAL: &str = "it is a pipe or a device, not an ordinary file";

const TAR_ENDINGS: [&str; 3] = [".tar", ".tgz", ".gz"];
const FOREIGN_ENDINGS: [&str; 5] = [".rar", ".7z", ".bz2", ".xz", ".zst"];

/// What may be unpacked, from one archive and all those inside it.
pub(super) struct Budget {
    most_members: usize,
    most_bytes: u64,
    largest_archive: u64,
    /// Large notebooks are counted apart, so that they never crowd out the source files.
    room_for_notebooks: u64,
    members: usize,
    bytes: u64,
}

impl Budget {
    pub fn for_student() -> Budget {
        Budget {
            most_members: MAX_ENTRIES,
            most_bytes: 256 * MIB,
            largest_archive: MAX_INNER_ARCHIVE_BYTES,
            room_for_notebooks: MAX_NOTEBOOK_BYTES,
            members: 0,
            bytes: 0,
        }
    }

    pub fn for_class() -> Budget {
        let (most_members, most_bytes) = (500_000, 16 * GIB);
        Budget {
            most_members,
            most_bytes,
            largest_archive: most_bytes,
            room_for_notebooks: most_bytes,
            members: 0,
            bytes: 0,
        }
    }

    fn spend(&mut self, members: usize, bytes: u64) -> Result<(), Failure> {
        (self.members, self.bytes) = (self.members + members, self.bytes.saturating_add(bytes));
        if self.members > self.most_members {
            Err(format!("it holds more than {} files and folders", self.most_members).into())
        } else if self.bytes > self.most_bytes {
            Err(format!("it unpacks to more than {} MiB", self.most_bytes / MIB).into())
        } else {
            Ok(())
        }
    }
}

enum Failure {
    /// The archive is at fault.
    Refused(String),
    Ours(anyhow::Error),
}

impl From<String> for Failure {
    fn from(reason: String) -> Failure {
        Failure::Refused(reason)
    }
}

fn damaged(error: impl std::fmt::Display) -> String {
    format!("it cannot be unpacked ({error})")
}

fn ends_with(name: &Path, endings: &[&str]) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether a file of this name is an archive, even of a kind that we cannot open.
pub(super) fn is_one(name: &Path) -> bool {
    ends_with(name, &[".zip"]) || ends_with(name, &TAR_ENDINGS) || ends_with(name, &FOREIGN_ENDINGS)
}

/// The members of the archive at `path`, or why it was refused.
pub(super) fn unpack(
    name: &Path,
    path: &Path,
    into: &Path,
    budget: &mut Budget,
) -> Result<Result<Vec<Entry>, String>> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    if file.metadata()?.len() > budget.largest_archive {
        return Ok(Err(format!("it is larger than {} MiB", budget.largest_archive / MIB)));
    }
    let mut unpacker = Unpacker { into, budget, entries: Vec::new() };
    let file = BufReader::new(file);
    let outcome = if ends_with(name, &FOREIGN_ENDINGS) {
        Err("only zip and tar.gz archives can be opened".to_owned().into())
    } else if ends_with(name, &[".tar"]) {
        unpacker.tar(file)
    } else if ends_with(name, &TAR_ENDINGS) {
        unpacker.tar(flate2::bufread::MultiGzDecoder::new(file))
    } else {
        unpacker.zip(file)
    };
    match outcome {
        Ok(()) => Ok(Ok(unpacker.entries)),
        Err(Failure::Refused(reason)) => Ok(Err(reason)),
        Err(Failure::Ours(error)) => Err(error),
    }
}

struct Unpacker<'a> {
    into: &'a Path,
    budget: &'a mut Budget,
    entries: Vec<Entry>,
}

impl Unpacker<'_> {
    fn zip(&mut self, file: BufReader<File>) -> Result<(), Failure> {
        let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
        self.budget.spend(archive.len(), 0)?;
        for index in 0..archive.len() {
            // Windows' own tools have written backslashes.
            let name = archive.name_for_index(index).and_then(Result::ok).unwrap_or_default();
            let name = name.replace('\\', "/");
            match archive.by_index(index) {
                _ if name.ends_with('/') => {}
                Ok(member) if member.is_symlink() => self.refuse(&name, LINK.to_owned()),
                Ok(member) => self.store(&name, member.size(), member)?,
                Err(error) => self.refuse(&name, damaged(error)),
            }
        }
        Ok(())
    }

    fn tar(&mut self, stream: impl Read) -> Result<(), Failure> {
        // The library reads a long name whole, however long it claims to be.
        let mut archive = tar::Archive::new(stream.take(self.budget.most_bytes));
        for member in archive.entries().map_err(damaged)? {
            let member = member.map_err(damaged)?;
            let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
            let (kind, size) = (member.header().entry_type(), member.size());
            // Passing over a member costs as much as unpacking it.
            self.budget.spend(1, if size > MAX_SOURCE_FILE_BYTES { size } else { 0 })?;
            if kind.is_symlink() || kind.is_hard_link() {
                self.refuse(&name, LINK.to_owned());
            } else if kind.is_file() {
                self.store(&name, size, member)?;
            } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
                self.refuse(&name, SPECIAL.to_owned());
            }
        }
        Ok(())
    }

    fn store(&mut self, name: &str, size: u64, member: impl Read) -> Result<(), Failure> {
        let Some(path) = tidy(name) else { return Ok(()) };
        let mut bytes = Vec::new();
        let content = if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            Content::Unreadable("its path leads outside the archive".to_owned())
        } else if let Err(reason) = self.admit(&path, size)? {
            Content::Unreadable(reason)
        } else {
            // The size is only the archive's claim.
            match member.take(size + 1).read_to_end(&mut bytes) {
                Ok(read) if read as u64 == size => Content::File(self.keep(&bytes)?),
                Ok(_) => Content::Unreadable(damaged("it is not as long as the archive says")),
                Err(error) => Content::Unreadable(damaged(error)),
            }
        };
        self.entries.push(Entry { name: path, content });
        Ok(())
    }

    /// Counts a member against the limits. The inner error refuses only that member.
    fn admit(&mut self, path: &Path, size: u64) -> Result<Result<(), String>, Failure> {
        let largest = match is_one(path) || ends_with(path, &["submission_metadata.yml"]) {
            true => MAX_INNER_ARCHIVE_BYTES,
            false => MAX_SOURCE_FILE_BYTES,
        };
        if size <= largest {
            self.budget.spend(0, size).map(Ok)
        } else if source::is_notebook(&path.to_string_lossy()) {
            Ok(cells::take_room(size, &mut self.budget.room_for_notebooks))
        } else {
            Ok(Err(format!("it is larger than {} MiB", largest / MIB)))
        }
    }

    fn keep(&self, bytes: &[u8]) -> Result<PathBuf, Failure> {
        let path = self.into.join(format!("{}-{}", self.budget.members, self.entries.len()));
        let written = fs::write(&path, bytes).context("cannot unpack into the temporary folder");
        written.map(|()| path).map_err(Failure::Ours)
    }

    fn refuse(&mut self, name: &str, reason: String) {
        let content = Content::Unreadable(reason);
        self.entries.extend(tidy(name).map(|name| Entry { name, content }));
    }
}

/// The name without `./`, or `None` for clutter.
fn tidy(name: &str) -> Option<PathBuf> {
    let parts = Path::new(&name[..name.floor_char_boundary(MAX_NAME_LENGTH)]).components();
    let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
    (!path.iter().any(is_clutter) && path.iter().next().is_some()).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_input_panics_or_hangs() {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        zip.start_file("lab/a.cu", zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut zip, b"int main() {}").unwrap();
        let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_size(3);
        tar.append_data(&mut header, "long/".repeat(30) + "a.cu", &b"int"[..]).unwrap();

        let folder = tempfile::tempdir().unwrap();
        for (name, seed) in
            [("a.zip", zip.finish().unwrap().into_inner()), ("a.tar", tar.into_inner().unwrap())]
        {
            let path = folder.path().join(name);
            crate::util::fuzz::survives(&[&seed], |bytes| {
                fs::write(&path, bytes).unwrap();
                unpack(&path, &path, folder.path(), &mut Budget::for_student()).unwrap().is_ok()
            });
        }
    }
}
