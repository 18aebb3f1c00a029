//! The marks that the staff give in `cugrade review`. They lie between the checks' results, which
//! they change, and the overrides, which win over them.
//!
//! Serialised, these are the files in `marking`, which later versions must open.

mod apply;
mod edit;
pub mod import;
pub mod patch;
mod store;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::apply::can_be_excused;
pub use self::edit::{Conflict, Edit, Signature, Swap};
pub use self::store::Store;
use crate::evidence::{Location, SourceFile};
use crate::report::Points;
use crate::report::staff::Patch;

/// One student's marks.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sheet {
    format: Format,
    /// By rubric. A rubric's deductions come off this.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scores: BTreeMap<String, Signed<Points>>,
    /// By rubric.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rubric_comments: BTreeMap<String, Signed<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<Signed<String>>,
    /// By any name that tells them apart.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<String, Signed<Note>>,
    /// The reason, by mistake.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub excused: BTreeMap<String, Signed<String>>,
    /// By the name of the file.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub patches: BTreeMap<String, Signed<Patch>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signed<T> {
    pub mark: T,
    /// The login of whoever gave it.
    pub by: String,
    /// The digest of the submission that they saw.
    pub files: String,
}

/// A comment, a deduction or both, on a line or on the whole work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Note {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Anchor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deduction: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

/// A line, with the code by which it is found again if it moves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Anchor {
    pub file: String,
    pub line: u32,
    pub code: String,
}

/// The class's reusable deductions. Notes hold only their numbers, so a change reaches everyone.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Deductions {
    format: Format,
    #[serde(rename = "deductions")]
    pub by_number: BTreeMap<u32, Deduction>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deduction {
    pub text: String,
    pub points: Points,
    /// Without one, it comes off the total.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rubric: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Format(u32);

impl Default for Format {
    fn default() -> Format {
        Format(crate::report::FORMAT)
    }
}

impl Sheet {
    pub fn deductions(&self) -> BTreeSet<u32> {
        self.notes.values().filter_map(|note| note.mark.deduction).collect()
    }

    /// This changes whenever the student's report would. It is empty if there are no marks.
    pub fn digest(&self, deductions: &Deductions) -> String {
        if *self == Sheet::default() {
            return String::new();
        }
        let used = self.deductions().into_iter().map(|number| deductions.by_number.get(&number));
        let all = serde_json::to_string(&(self, used.collect::<Vec<_>>()));
        super::overrides::digest(&all.expect("marks are plain data"))
    }

    /// The `files` of every mark but the patches, which fit only the text that they were made on.
    fn files_seen(&mut self) -> impl Iterator<Item = &mut String> {
        let texts = self.rubric_comments.values_mut().chain(&mut self.comment);
        (texts.chain(self.excused.values_mut()).map(|signed| &mut signed.files))
            .chain(self.scores.values_mut().map(|signed| &mut signed.files))
            .chain(self.notes.values_mut().map(|signed| &mut signed.files))
    }
}

/// A digest from a folder of the first release lacks the part for the write-ups, and so matches any.
fn is_same_submission(seen: &str, files: &str) -> bool {
    files.starts_with(seen)
}

impl Anchor {
    /// The nearest line that still has this code.
    pub fn find(&self, sources: &[SourceFile]) -> Option<Location> {
        let lines = sources.iter().flat_map(|source| {
            let same = source.text.lines().zip(1..).filter(|(code, _)| code.trim() == self.code);
            same.map(move |(_, line): (_, u32)| (source.name != self.file, line, source))
        });
        let (_, line, source) = lines
            .min_by_key(|&(is_elsewhere, line, _)| (is_elsewhere, line.abs_diff(self.line)))?;
        Some(Location { file: source.name.clone(), line })
    }
}
