//! Decides whose a file is, when a hand-in includes it and nobody named it.
//!
//! A program can print whatever it was built with, so other people's work never enters a build.

use std::path::{Path, PathBuf};

use super::layout::has_name_from_lms;
use super::listing::{self, Content, Entry};
use super::reading::read_text;
use super::{Handin, assignment_file};
use crate::cuda::source;

const SOLUTION: &str = "solution";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ownership {
    Own,
    /// The build gets it, and no report shows it.
    Outside,
    /// The reason, worded to follow "because".
    Refused(&'static str),
}

impl Handin {
    /// Whether a file lies in the hand-in's folder, or in that of a file which was named.
    pub(super) fn is_near(&self, file: &Path) -> bool {
        let mut folders = (self.named.iter()).filter_map(|named| {
            if named.is_dir() { Some(named.as_path()) } else { named.parent() }
        });
        self.named.is_empty() || folders.any(|folder| file.starts_with(folder))
    }

    /// `file` has no links in it, and `entries` are the hand-in's own files.
    pub(super) fn ownership(&self, file: &Path, entries: &[Entry]) -> Ownership {
        const IS_SOLUTION: Ownership = Ownership::Refused("it is the assignment's solution");
        let given = self.left_out.iter().find(|given| file.starts_with(given));
        if self.named.iter().any(|named| named == file) {
            return Ownership::Own;
        } else if let Some(given) = given {
            return if given.ends_with(SOLUTION) { IS_SOLUTION } else { Ownership::Own };
        } else if self.named.is_empty() || self.named.iter().any(|named| file.starts_with(named)) {
            return Ownership::Own;
        }
        // These lead from the file up to where its path parts from the hand-in's.
        let holds_no_work = |path: &&Path| self.named.iter().all(|named| !named.starts_with(path));
        let apart: Vec<&Path> = file.ancestors().take_while(holds_no_work).collect();
        if apart.iter().any(|folder| is_solution(folder)) {
            return IS_SOLUTION;
        }
        if !source::is_code(&file.to_string_lossy()) {
            return Ownership::Refused("it is neither a header nor a source file");
        }
        if has_name_from_lms(file) && self.named.iter().any(|named| has_name_from_lms(named)) {
            return Ownership::Refused("it is another file of the class's download");
        }
        let branch = apart.last().copied().unwrap_or(file);
        let is_beside = |named: &PathBuf| named.is_file() && named.parent() == branch.parent();
        let is_source = source::is_compiled(&file.to_string_lossy());
        match (self.named.iter().any(is_beside), holds_a_program(branch, entries)) {
            (true, false) => Ownership::Own,
            (false, false) => Ownership::Outside,
            (true, true) if !is_source => Ownership::Outside,
            (_, true) => Ownership::Refused("it belongs to another program"),
        }
    }
}

fn is_solution(folder: &Path) -> bool {
    folder.ends_with(SOLUTION) && folder.parent().and_then(assignment_file).is_some()
}

/// Whether a file or a folder has a `main`, or its own version of one of the hand-in's sources.
fn holds_a_program(path: &Path, own: &[Entry]) -> bool {
    let top = match path.is_dir() {
        true => Entry::folder(path),
        false => Entry { name: path.to_owned(), content: Content::File(path.to_owned()) },
    };
    let is_program = |other: &Entry| {
        own.iter().any(|entry| entry.name.file_name() == other.name.file_name())
            || read_text(other).is_ok_and(|text| source::has_main(&text))
    };
    // A folder that is too large to list may hold anything.
    listing::walk(&[top], &[])
        .map_or(true, |found| found.iter().filter(|entry| entry.is_source()).any(is_program))
}

#[cfg(test)]
mod tests {
    use super::Ownership::*;
    use super::*;
    use crate::util::files;

    #[test]
    fn only_the_hand_ins_own_files_are_shown_and_nobody_elses_are_built() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let main = "int main() {}";
        let another = Refused("it belongs to another program");
        let answers = Refused("it is the assignment's solution");
        let not_code = Refused("it is neither a header nor a source file");
        let expected = [
            ("class/ada/a.cu", main, Own),
            ("class/ada/kernel.cu", "", Own),
            ("class/ada/include/util.h", "", Own),
            ("class/ada/solution/mine.h", "", Own),
            ("class/ada/bo.cu", main, another),
            ("class/ada/cy/a.cu", "", another),
            ("class/ada/cy/util.h", "", Outside),
            ("class/ada/.ssh/key", "", not_code),
            ("class/ada/lab/assignment.yaml", "", not_code),
            ("class/ada/lab/solution/b.h", "", answers),
            ("class/common/book.h", "", Outside),
            ("class/common/timer.cu", "", Outside),
            ("class/above.h", "", Outside),
            ("class/bo/a.cu", "", another),
            ("class/bo/util.h", "", another),
            ("class/dee/src/renamed.cu", main, another),
            ("class/dee/include/util.h", "", another),
            ("lab/assignment.yml", "", not_code),
            ("lab/solution/b.h", "", answers),
        ];
        expected.iter().for_each(|(name, text, _)| files::write(&top.join(name), text).unwrap());
        let handin = Handin::from_paths(&[top.join("class/ada/a.cu")]).unwrap();
        for (name, _, ownership) in expected {
            assert_eq!(handin.ownership(&top.join(name), &handin.entries), ownership, "{name}");
        }

        for name in ["ada_1_11_a.cu", "bo_2_12_a.cu", "tile_16_16_sum.cuh", "a.cu"] {
            files::write(&top.join(name), "").unwrap();
        }
        let seen_from = |named: &str, file: &str| {
            Handin::from_paths(&[top.join(named)]).unwrap().ownership(&top.join(file), &[])
        };
        assert!(matches!(seen_from("ada_1_11_a.cu", "bo_2_12_a.cu"), Refused(_)));
        assert_eq!(seen_from("a.cu", "tile_16_16_sum.cuh"), Own);
    }
}
