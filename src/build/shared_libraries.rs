//! Finds the shared libraries that a program needs from its own build, such as a course's support
//! library. They must be kept with the program, since the folder of the build is removed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::{Object, ObjectSection};
use walkdir::WalkDir;

use crate::util::files;

const MAX_LIBRARIES: usize = 32;
const NEEDED_TAG: u64 = 1;

/// Gives each library that `program` needs and that lies in `folder`, by its name.
pub(super) fn collect(program: &mut [u8], folder: &Path) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut libraries = BTreeMap::new();
    let mut wanted = needed_names(program).unwrap_or_default();
    let candidates = candidates(folder)?;
    while let Some(name) = wanted.pop().filter(|_| libraries.len() < MAX_LIBRARIES) {
        if let Some(path) = candidates.get(&name).filter(|_| !libraries.contains_key(&name)) {
            let mut library = files::read(path)?;
            wanted.extend(needed_names(&mut library).unwrap_or_default());
            libraries.insert(name, library);
        }
    }
    Ok(libraries)
}

/// A build can make a link to anywhere, so only those that stay in its folder count.
fn candidates(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let real_folder = folder.canonicalize()?;
    let candidate = |entry: walkdir::DirEntry| {
        let name = entry.file_name().to_str().filter(|name| name.contains(".so"))?;
        let path = entry.path().canonicalize().ok()?;
        (path.starts_with(&real_folder) && path.is_file()).then(|| (name.to_owned(), path))
    };
    Ok(WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter_map(candidate)
        .collect())
}

/// Lists the libraries that a binary needs. If the linker recorded a whole path for one, this
/// cuts it down to the file's name, so that the loader searches for it.
fn needed_names(binary: &mut [u8]) -> Option<Vec<String>> {
    let file = object::File::parse(&*binary).ok()?;
    let strings = file.section_by_name(".dynstr")?.data().ok()?.to_vec();
    let (start, size) = file.section_by_name(".dynamic")?.file_range()?;
    let words = binary.get_mut(start as usize..)?.get_mut(..size as usize)?.as_chunks_mut().0;
    let mut names = Vec::new();
    for [tag, value] in words.as_chunks_mut().0 {
        if u64::from_le_bytes(*tag) == NEEDED_TAG {
            let offset = u64::from_le_bytes(*value);
            let path = strings.get(offset as usize..)?.split(|&byte| byte == 0).next()?;
            let name = path.rsplit(|&byte| byte == b'/').next()?;
            *value = (offset + (path.len() - name.len()) as u64).to_le_bytes();
            names.push(String::from_utf8_lossy(name).into_owned());
        }
    }
    Some(names)
}
