//! Finds whose work a download's name stands for. A match that is not certain is no match.

use super::{Key, Layout, ListedGroup, Person, Roster, letters, plain_id};

pub enum Owner<'a> {
    Student(usize),
    /// The work is named after the group.
    Group(&'a ListedGroup),
    /// The work is named after each of them, as in `cy+dee`.
    Partners(Vec<usize>),
    Unknown,
}

impl Owner<'_> {
    pub fn rows(&self) -> Vec<usize> {
        match self {
            Owner::Student(row) => vec![*row],
            Owner::Group(group) => group.rows.clone(),
            Owner::Partners(rows) => rows.clone(),
            Owner::Unknown => Vec::new(),
        }
    }
}

impl Roster {
    /// `person` is as a download of this layout names them, and may be a group.
    pub fn owner(&self, person: &Person, layout: Layout) -> Owner<'_> {
        let row = self.row_of(person, layout);
        let name = person.name.as_ref().unwrap_or(&person.id);
        let groups = match layout {
            Layout::Moodle if person.name.is_some() => self.groups.named(name),
            Layout::Folders | Layout::Pattern if self.group_column.is_some() => {
                self.groups.named(&person.id)
            }
            _ => &[],
        };
        // A Moodle group's number may equal some participant's.
        let is_certain = |row| {
            layout != Layout::Moodle || self.rows_with(Key::Name(letters(name))).contains(row)
        };
        match (&row, groups) {
            (Some(row), _) if groups.is_empty() || is_certain(row) => Owner::Student(*row),
            (_, [group]) => Owner::Group(group),
            (_, []) if layout == Layout::Folders && person.id.contains(['+', '&']) => {
                let partner = |id: &str| Person { id: id.trim().to_owned(), ..Person::default() };
                let rows = person.id.split(['+', '&']).map(|id| self.row_of(&partner(id), layout));
                rows.collect::<Option<_>>().map_or(Owner::Unknown, Owner::Partners)
            }
            _ => Owner::Unknown,
        }
    }

    /// The row of one student, whose id comes from this layout.
    pub fn row_of(&self, person: &Person, layout: Layout) -> Option<usize> {
        let one = |key: Key| match self.rows_with(key) {
            &[row] => Some(row),
            _ => None,
        };
        let id = plain_id(&person.id);
        // Small numbers recur from one system to the next, so these need the name to agree.
        let agrees = |row: &usize| self.may_be_called(*row, person.name.as_deref());
        let is_sure = |row: &usize| layout != Layout::Moodle || agrees(row);
        if self.system == Some(layout) || (layout == Layout::Canvas && self.has_canvas_ids) {
            return one(Key::Own(id)).filter(is_sure);
        }
        let has_own_ids = matches!(layout, Layout::Canvas | Layout::Moodle);
        (one(Key::Id(id.clone())).filter(|_| !has_own_ids || self.system.is_none()).filter(is_sure))
            .or_else(|| one(Key::Id(plain_id(person.email.as_ref()?))))
            .or_else(|| one(Key::Own(id)).filter(|_| layout == Layout::Folders).filter(agrees))
            .or_else(|| one(Key::Name(letters(person.name.as_ref().unwrap_or(&person.id)))))
    }

    pub(super) fn rows_with(&self, key: Key) -> &[usize] {
        self.rows.get(&key).map_or(&[], Vec::as_slice)
    }

    /// One word in common will do, since people change their names and sites add to them.
    fn may_be_called(&self, row: usize, name: Option<&str>) -> bool {
        let Some(name) = name else { return true };
        let shares_a_word = |other: &str| words(name).any(|word| words(other).any(|it| it == word));
        let cells = &self.table.rows[row];
        // Anonymous work is named by the word in the identifier, such as `Participant`.
        let is_anonymous = self.system == Some(Layout::Moodle)
            && self.own_column.is_some_and(|own| {
                letters(&cells[own]).trim_end_matches(char::is_numeric) == letters(name)
            });
        match self.people[row].as_ref().and_then(|listed| listed.name.as_deref()) {
            _ if is_anonymous => true,
            Some(listed) => shares_a_word(listed) || spelt_alike(listed, name),
            // The name may then be that of a group which has been renamed.
            None if self.system == Some(Layout::Moodle) => {
                self.group_of(row).is_none() && !cells.iter().any(|cell| shares_a_word(cell))
            }
            None => true,
        }
    }
}

fn spelt_alike(listed: &str, name: &str) -> bool {
    super::spellings(listed).any(|spelling| spelling == letters(name))
}

fn words(name: &str) -> impl Iterator<Item = String> {
    name.split([' ', ',', '-']).map(letters).filter(|word| word.contains(char::is_alphabetic))
}
