//! Lays a submission out for the compiler, and maps the compiler's paths back.
//!
//! nvcc passes paths through a shell, so a name like `$(id).cu` would run a command and a comma
//! would break the build. Every name on its command line is therefore one that we chose.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::evidence::Location;
use crate::intake::Submission;
use crate::source::normalize;
use crate::{files, scratch};

/// Holds what we add to a build.
const OWN_FOLDER: &str = ".cugrade";

pub(super) struct Stage {
    folder: TempDir,
    pub map: SourceMap,
    /// The files to compile, relative to the stage.
    pub units: Vec<String>,
    pub include_folders: Vec<String>,
}

impl Stage {
    pub fn new(submission: &Submission, include_folders: &[PathBuf]) -> Result<Stage> {
        let folder = scratch::folder("build")?;
        let map = SourceMap { root: folder.path().to_owned(), names: BTreeMap::new() };
        let mut stage = Stage { folder, map, units: Vec::new(), include_folders: Vec::new() };
        fs::create_dir(stage.path().join(OWN_FOLDER))?;
        for file in &submission.files {
            let role = Path::new(&file.role);
            let safe: PathBuf =
                role.iter().map(|part| safe_name(&part.to_string_lossy())).collect();
            // A header must answer to the name in its `#include`, also from a renamed folder.
            let beside_units = safe.with_file_name(role.file_name().unwrap_or_default());
            let places = if file.compiled { vec![&*safe] } else { vec![role, &beside_units] };
            for place in places {
                files::write(&stage.path().join(place), &file.source.text)?;
                stage.map.names.insert(place.to_owned(), file.source.name.clone());
            }
            stage.units.extend(file.compiled.then(|| safe.to_string_lossy().into_owned()));
        }
        for (index, folder) in include_folders.iter().enumerate() {
            let link = stage.link(&format!("include-{index}"), folder)?;
            stage.include_folders.push(link);
        }
        Ok(stage)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Adds a file of ours and returns its relative path.
    pub fn add(&self, name: &str, contents: &str) -> Result<String> {
        let relative = format!("{OWN_FOLDER}/{name}");
        files::write(&self.path().join(&relative), contents)?;
        Ok(relative)
    }

    /// Gives an outside path a safe relative name.
    pub fn link(&self, name: &str, target: &Path) -> Result<String> {
        let relative = format!("{OWN_FOLDER}/{name}");
        let link = self.path().join(&relative);
        if !link.is_symlink() {
            std::os::unix::fs::symlink(target, link)?;
        }
        Ok(relative)
    }
}

fn safe_name(name: &str) -> String {
    let is_plain = |text: &str| {
        text.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
    };
    let extension =
        Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if is_plain(name) && !name.starts_with(['-', '.']) && name.ends_with(&extension) {
        return name.to_owned();
    }
    let digest = blake3::hash(name.as_bytes()).to_hex();
    let extension = if is_plain(&extension) { extension.as_str() } else { "" };
    format!("renamed-{}.{extension}", &digest[..12])
}

/// From the paths that the compiler saw to the names that the student gave.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceMap {
    root: PathBuf,
    names: BTreeMap<PathBuf, String>,
}

impl SourceMap {
    /// `None` unless the path is one of the student's files.
    pub fn locate(&self, path: &str, line: u32) -> Option<Location> {
        let path = Path::new(path);
        let relative = normalize(path.strip_prefix(&self.root).unwrap_or(path))?;
        Some(Location { file: self.names.get(&relative)?.clone(), line }).filter(|_| line > 0)
    }

    /// Replaces our paths in a message with the student's names.
    pub(super) fn restore_names(&self, message: &str) -> String {
        let relative = message.replace(&format!("{}/", self.root.display()), "");
        self.names
            .iter()
            .fold(relative, |text, (staged, name)| text.replace(&*staged.to_string_lossy(), name))
    }

    #[cfg(test)]
    pub(super) fn of(staged: &str, name: &str) -> SourceMap {
        SourceMap { root: "/build".into(), names: [(staged.into(), name.into())].into() }
    }
}

#[cfg(test)]
mod tests {
    use super::safe_name;

    #[test]
    fn only_plain_names_reach_the_shell() {
        assert_eq!(safe_name("lab-1_a.cu"), "lab-1_a.cu");
        for name in ["$(id).cu", "a,b.cu", "saxpy (1).cu", "-o.cu", "@list.cu", "SAXPY.CU", "é.cu"]
        {
            let safe = safe_name(name);
            assert!(safe.starts_with("renamed-") && safe.ends_with(".cu"), "{name} became {safe}");
        }
    }
}
