//! Hashes every three statements that stand close together in a function.

use super::statements::Statement;
use super::tokens::hash;

/// Statements may be this far apart, so that those put in between do not hide a copy.
pub(super) const MAX_STEP: usize = 3;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fingerprint {
    pub hash: u64,
    places: [u32; 3],
}

impl Fingerprint {
    /// The indices of its statements.
    pub fn places(&self) -> [usize; 3] {
        self.places.map(|place| place as usize)
    }
}

/// The fingerprints come sorted by hash, and then by place.
pub(super) fn fingerprints(statements: &[Statement]) -> Vec<Fingerprint> {
    let next = |place: usize| {
        let end = statements.len().min(place + 1 + MAX_STEP);
        (place + 1..end)
            .filter(move |&next| statements[next].function == statements[place].function)
    };
    let mut fingerprints = Vec::new();
    for first in 0..statements.len() {
        for places in
            next(first).flat_map(|second| next(second).map(move |third| [first, second, third]))
        {
            let hash = hash_without_names(places.map(|place| &statements[place]));
            fingerprints.push(Fingerprint { hash, places: places.map(|place| place as u32) });
        }
    }
    fingerprints.sort_unstable();
    fingerprints
}

/// The fingerprints in groups that have the same hash.
pub(super) fn repeats(fingerprints: &[Fingerprint]) -> impl Iterator<Item = &[Fingerprint]> {
    fingerprints.chunk_by(|one, other| one.hash == other.hash)
}

/// A name counts only through the parts that it plays, which consistent renaming keeps.
fn hash_without_names(statements: [&Statement; 3]) -> u64 {
    let mut uses = Vec::new();
    for (place, statement) in statements.iter().enumerate() {
        uses.extend(statement.names.iter().map(|&(name, part)| (name, hash((place, part)))));
    }
    uses.sort_unstable();
    let names = uses
        .chunk_by(|one, other| one.0 == other.0)
        .map(|uses| uses.iter().fold(0, |parts, &(_, part)| hash((parts, part))));
    statements
        .iter()
        .fold(names.fold(0, u64::wrapping_add), |all, statement| hash((all, statement.shape)))
}
