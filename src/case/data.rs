//! Finds the assignment's own files, which it may name one by one, as folders or by globs.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::stays_inside;
use crate::util::patterns::{PathPattern, is_glob};

const MAX_FILES: usize = 10_000;
/// Students' code can read what a folder or a glob brings in, so these are never part of one.
const SECRETS: [&str; 4] = ["solution", "solution-output", "assignment.yaml", "assignment.yml"];

pub fn existing_file(folder: &Path, name: &Path) -> Result<PathBuf, String> {
    let path = folder.join(name);
    if !stays_inside(name) {
        Err(format!("`{}` must be a path inside the assignment's folder", name.display()))
    } else if !path.is_file() {
        Err(format!("there is no file {}", path.display()))
    } else {
        Ok(path)
    }
}

/// The files that a list stands for, relative to `folder`. An entry that starts with `!` takes
/// files out again. An error has the index of its entry.
pub fn listed_files(folder: &Path, list: &[PathBuf]) -> Result<Vec<PathBuf>, (usize, String)> {
    let mut found: Vec<PathBuf> = Vec::new();
    for (index, entry) in list.iter().enumerate() {
        let fail = |message| (index, message);
        let (text, path) = (entry.to_string_lossy(), folder.join(entry));
        let is_many = !path.is_file() && (path.is_dir() || is_glob(&text)) && stays_inside(entry);
        if let Some(unwanted) = text.strip_prefix('!').filter(|_| !path.is_file()) {
            let unwanted = PathPattern::new(unwanted).map_err(fail)?;
            found.retain(|name| !unwanted.matches(name));
        } else if is_many {
            found.extend(matching_files(folder, &text).map_err(fail)?);
        } else {
            existing_file(folder, entry).map_err(fail)?;
            found.push(entry.clone());
        }
    }
    let mut seen = std::collections::HashSet::new();
    found.retain(|name| seen.insert(name.clone()));
    Ok(found)
}

fn matching_files(folder: &Path, text: &str) -> Result<Vec<PathBuf>, String> {
    let pattern = PathPattern::new(text)?;
    let walk = WalkDir::new(folder.join(&pattern.start)).follow_links(true).sort_by_file_name();
    let is_shown = |entry: &walkdir::DirEntry| {
        let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
        !is_hidden && SECRETS.iter().all(|secret| !entry.path().starts_with(folder.join(secret)))
    };
    let entries = walk.into_iter().filter_entry(is_shown).flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    let names = files.filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.to_owned()));
    let names: Vec<PathBuf> =
        names.filter(|name| pattern.matches(name)).take(MAX_FILES + 1).collect();
    match names.len() {
        0 => Err(format!("`{text}` matches no file in {}", folder.display())),
        1..=MAX_FILES => Ok(names),
        _ => Err(format!("`{text}` matches more than {MAX_FILES} files")),
    }
}
