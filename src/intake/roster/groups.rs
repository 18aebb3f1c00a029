//! The groups that a roster lists.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

/// What people write for a student who works alone.
const NO_GROUP: [&str; 6] = ["", "-", "–", "na", "n/a", "none"];

pub struct ListedGroup {
    pub name: String,
    pub rows: Vec<usize>,
    column: usize,
}

#[derive(Default)]
pub(super) struct Groups {
    by_folder_name: HashMap<String, Vec<ListedGroup>>,
}

impl Groups {
    /// An LMS spells a group's name in one way, and a person may vary its case and its spaces.
    pub fn add(&mut self, row: usize, column: usize, cell: &str, is_from_lms: bool) {
        let name = cell.trim();
        if name.is_empty() || (!is_from_lms && NO_GROUP.contains(&name.to_lowercase().as_str())) {
            return;
        }
        let is_same = |group: &&mut ListedGroup| {
            group.column == column
                && (group.name == name || (!is_from_lms && folded(&group.name) == folded(name)))
        };
        let alike = self.by_folder_name.entry(folder_name(name)).or_default();
        match alike.iter_mut().find(is_same) {
            Some(group) => group.rows.push(row),
            None => alike.push(ListedGroup { name: name.to_owned(), rows: vec![row], column }),
        }
    }

    /// Every group that a folder of this name could belong to.
    pub fn named(&self, folder: &str) -> &[ListedGroup] {
        self.by_folder_name.get(&folder_name(folder)).map_or(&[], Vec::as_slice)
    }

    pub fn of_row(&self, row: usize, cell: &str) -> Option<&ListedGroup> {
        self.named(cell).iter().find(|group| group.rows.contains(&row))
    }
}

/// Drops only what Moodle drops from a folder's name, so that `Group 1.1` is not `Group 11`.
fn folder_name(name: &str) -> String {
    // Moodle writes `&` as `&amp;` first.
    let name = name.replace("amp;", "").replace('_', " ");
    folded(&name.replace(['&', '<', '>', '"', '`', '|', '\'', ':', '\\', '/'], ""))
}

fn folded(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase().nfc().collect()
}
