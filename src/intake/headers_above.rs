//! Lets a hand-in reach the headers that it includes from outside its folder, with `../`.

use std::path::{Path, PathBuf};

use super::Handin;
use super::listing::{self, Content, Entry};
use super::reading::{MAX_SOURCE_FILES, read_text};
use crate::cuda::source;

impl Handin {
    /// Moves the root up until it holds every header that nvcc would find from these files.
    /// `ownership` decides which of them are read.
    pub fn with_headers_above(mut self) -> Handin {
        let Some(own) = self.root.clone() else { return self };
        let files = self.code_and_headers();
        let holds_all = |folder: &&Path| files.iter().all(|file| file.starts_with(folder));
        let root = own.ancestors().find(holds_all).unwrap_or(&own);
        if let Ok(down) = own.strip_prefix(root)
            && root != own
        {
            self.entries.iter_mut().for_each(|entry| entry.name = down.join(&entry.name));
            self.root = Some(root.to_owned());
        }
        self
    }

    fn code_and_headers(&self) -> Vec<PathBuf> {
        let is_code = |path: &PathBuf| source::is_code(&path.to_string_lossy()) && path.is_file();
        // Reading the hand-in reports a folder that cannot be listed.
        let entries = listing::walk(&self.entries, &self.left_out).unwrap_or_default();
        let on_disk = entries.into_iter().filter_map(|entry| match entry.content {
            Content::File(path) => Some(path),
            _ => None,
        });
        let mut files: Vec<PathBuf> = on_disk.filter(is_code).collect();
        for index in 0..MAX_SOURCE_FILES {
            let Some(file) = files.get(index).cloned() else { break };
            let entry = Entry { name: file.clone(), content: Content::File(file.clone()) };
            let text = read_text(&entry).unwrap_or_default();
            let relative = source::includes(&text).filter(|name| Path::new(name).is_relative());
            let headers = relative.flat_map(|name| file.with_file_name(name).canonicalize());
            for header in headers.filter(is_code) {
                if !files.contains(&header) {
                    files.push(header);
                }
            }
        }
        files
    }
}
