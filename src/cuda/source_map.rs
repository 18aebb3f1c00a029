//! From the paths that the compiler saw to the names that the student and the instructor gave.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::cuda::source::normalize;
use crate::evidence::{Location, Site};

/// Each file's name, by its place in the folder of the build.
type Names = BTreeMap<PathBuf, String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceMap {
    root: PathBuf,
    own: Names,
    harness: Names,
    /// The folders in which parts of the harness were built beforehand.
    earlier_roots: Vec<PathBuf>,
}

impl SourceMap {
    pub fn new(root: &Path) -> SourceMap {
        SourceMap { root: root.to_owned(), ..SourceMap::default() }
    }

    pub fn add_own(&mut self, place: &Path, name: &str) {
        self.own.insert(place.to_owned(), name.to_owned());
    }

    pub fn add_harness(&mut self, place: &Path, name: &str) {
        self.own.remove(place);
        self.harness.insert(place.to_owned(), name.to_owned());
    }

    pub fn add_earlier_root(&mut self, root: &Path) {
        self.earlier_roots.push(root.to_owned());
    }

    pub fn is_own(&self, place: &Path) -> bool {
        self.own.contains_key(place)
    }

    /// The place of each of the student's and the harness's files.
    pub fn places(&self) -> impl Iterator<Item = &Path> {
        self.own.keys().chain(self.harness.keys()).map(PathBuf::as_path)
    }

    /// `None` unless the path is one of the student's files.
    pub fn locate(&self, path: &str, line: u32) -> Option<Location> {
        self.find(&self.own, &self.harness, path, line)
    }

    pub fn locate_in_harness(&self, path: &str, line: u32) -> Option<Location> {
        self.find(&self.harness, &self.own, path, line)
    }

    pub fn locate_anywhere(&self, path: &str, line: u32) -> Option<Location> {
        self.locate(path, line).or_else(|| self.locate_in_harness(path, line))
    }

    fn find(&self, names: &Names, others: &Names, path: &str, line: u32) -> Option<Location> {
        let path = Path::new(path);
        let in_stage = path.strip_prefix(&self.root).ok();
        let in_earlier = || self.earlier_roots.iter().find_map(|root| path.strip_prefix(root).ok());
        let relative = in_stage.or_else(in_earlier).unwrap_or(path);
        // A command may run in any folder, so its paths may climb, or lack the folders above.
        let climbs = relative.iter().take_while(|part| *part == ".." || *part == ".").count();
        let relative = normalize(&relative.iter().skip(climbs).collect::<PathBuf>())?;
        let by_ending = || {
            let is_inexact = in_stage.is_none() && !others.contains_key(&relative);
            let mut all = names.iter().filter(|_| is_inexact);
            all.find(|(place, _)| place.ends_with(&relative)).map(|(_, name)| name)
        };
        let name = names.get(&relative).or_else(by_ending)?;
        Some(Location { file: name.clone(), line }).filter(|_| line > 0)
    }

    /// Keeps those lines of a call stack that are the student's or, if none is, the harness's. The
    /// innermost comes first.
    pub fn site<'a>(&self, places: impl IntoIterator<Item = (&'a str, u32)>) -> Site {
        const LIBRARY_FOLDERS: [&str; 4] = ["/thrust/", "/cub/", "/cccl/", "/cooperative_groups"];
        let (mut site, mut in_harness) = (Site::default(), Vec::new());
        for (path, line) in places {
            if let Some(location) = self.locate(path, line) {
                site.frames.extend((!site.frames.contains(&location)).then_some(location));
            } else if let Some(location) = self.locate_in_harness(path, line) {
                in_harness.extend((!in_harness.contains(&location)).then_some(location));
            } else if site.frames.is_empty() {
                site.in_library |= LIBRARY_FOLDERS.iter().any(|folder| path.contains(folder));
            }
        }
        if site.frames.is_empty() {
            site.frames = in_harness;
        }
        site
    }

    /// Replaces our paths in a message with the student's names.
    pub fn restore_names(&self, message: &str) -> String {
        let root = self.root.to_string_lossy();
        let relative = message.replace(&format!("{root}/"), "").replace(&*root, ".");
        let renamed = self.own.iter().filter(|(place, name)| !Path::new(name).ends_with(place));
        renamed.fold(relative, |text, (place, name)| text.replace(&*place.to_string_lossy(), name))
    }

    #[cfg(test)]
    pub fn of(staged: &str, name: &str) -> SourceMap {
        let mut map = SourceMap::new("/build".as_ref());
        map.add_own(staged.as_ref(), name);
        map
    }
}
