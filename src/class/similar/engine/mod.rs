//! Finds the works of a class that share code.
//!
//! A statement of one work is shared with another work if it belongs to a fingerprint that both
//! have. It weighs more the longer it is and the fewer works have it, and nothing if it was given
//! or most of the class wrote it. Two works are as similar as the share of the weight of either
//! that is in the other, so padding a copy does not help.

mod fingerprints;
mod passages;
mod statements;
#[cfg(test)]
mod tests;
mod tokens;

use std::ops::RangeInclusive;

use fixedbitset::FixedBitSet;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use self::fingerprints::{Fingerprint, fingerprints, repeats};
use self::statements::{Statement, statements};
use crate::evidence::SourceFile;

/// Code that this many works have is never taken for common, however small the class.
const MAX_RING_SIZE: usize = 5;
/// Rarity in a smaller class is judged as in one of this size, since so few works say little.
const MIN_SAMPLE: usize = 12;
/// A statement weighs one for each token up to this, so that a table does not outweigh the code.
const MAX_STATEMENT_WEIGHT: usize = 30;
/// A lead shares at least this weight, which is about six statements that nobody else wrote.
const MIN_SHARED_WEIGHT: f64 = 60.0;
/// A work is taken to weigh at least this, so that two small leftovers are not a perfect match.
const MIN_WORK_WEIGHT: f64 = 150.0;

/// The source files of one submission.
pub struct Work {
    pub files: Vec<SourceFile>,
    /// Whether it is from an earlier term. Two earlier works are never paired.
    pub is_earlier: bool,
    /// The name of its group. Two works of one group are never paired.
    pub group: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    /// The indices of the two works, the lower first.
    pub works: [usize; 2],
    /// From 0 to 1.
    pub similarity: f64,
    /// The lines of code in the shared passages, in the work where they take more.
    pub shared_lines: usize,
}

/// A stretch of code that two works share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passage {
    pub sides: [Extent; 2],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extent {
    /// An index into the files of the work.
    pub file: usize,
    /// Lines count from 1.
    pub lines: RangeInclusive<u32>,
}

pub struct Comparison {
    works: Vec<WeighedWork>,
    /// The works that have each fingerprint.
    holders: FxHashMap<u64, Vec<u32>>,
}

struct WeighedWork {
    is_earlier: bool,
    group: Option<String>,
    statements: Vec<Statement>,
    fingerprints: Vec<Fingerprint>,
    /// For each statement, from 0 if it was given or is common to 1 if at most two works have it.
    rarities: Vec<f64>,
}

impl Comparison {
    /// `given` is the code that the course handed out, and may be empty.
    pub fn new(works: &[Work], given: &[SourceFile]) -> Comparison {
        let mut works: Vec<WeighedWork> = works.par_iter().map(WeighedWork::new).collect();
        let mut holders: FxHashMap<u64, Vec<u32>> = FxHashMap::default();
        for (index, work) in works.iter().enumerate() {
            for same in repeats(&work.fingerprints) {
                holders.entry(same[0].hash).or_default().push(index as u32);
            }
        }

        let given = statements(given);
        let given_spellings: FxHashSet<u64> =
            given.iter().map(|statement| statement.spelling).collect();
        let given_hashes: FxHashSet<u64> =
            fingerprints(&given).iter().map(|fingerprint| fingerprint.hash).collect();
        let class_size = works.len();
        works.par_iter_mut().for_each(|work| {
            // Spelling finds a given statement that the student's own have cut off from the rest.
            let is_own = |statement: &Statement| !given_spellings.contains(&statement.spelling);
            work.rarities = work.statements.iter().map(is_own).map(f64::from).collect();
            for fingerprint in &work.fingerprints {
                let rarity = match given_hashes.contains(&fingerprint.hash) {
                    true => 0.0,
                    false => rarity(holders[&fingerprint.hash].len(), class_size),
                };
                // The least counts, or one odd statement would make its common neighbours rare.
                for place in fingerprint.places() {
                    work.rarities[place] = work.rarities[place].min(rarity);
                }
            }
        });
        Comparison { works, holders }
    }

    /// The closest pairs, closest first, without those that share too little to be a lead.
    pub fn closest(&self, most: usize) -> Vec<Pair> {
        let mut leads: Vec<Lead> = self
            .works
            .par_iter()
            .enumerate()
            .flat_map_iter(|(index, _)| self.leads(index))
            .collect();
        leads.par_sort_unstable_by(|one, other| {
            let closer = other.similarity.total_cmp(&one.similarity);
            closer.then(other.weight.total_cmp(&one.weight)).then(one.works.cmp(&other.works))
        });
        // Each pair was measured from both sides, and the closer measure stands.
        let mut seen = FxHashSet::default();
        let leads: Vec<Lead> =
            leads.into_iter().filter(|lead| seen.insert(lead.works)).take(most).collect();
        let pair = |Lead { works, similarity, .. }| {
            let shared_lines = passages::shared_lines(works.map(|index| &self.works[index]));
            Pair { works, similarity, shared_lines }
        };
        leads.into_par_iter().map(pair).collect()
    }

    /// What two works share, in the order of the left one.
    pub fn passages(&self, left: usize, right: usize) -> Vec<Passage> {
        passages::passages([&self.works[left], &self.works[right]])
    }

    /// How much of one work is in each of the others.
    fn leads(&self, index: usize) -> Vec<Lead> {
        let work = &self.works[index];
        // What a work repeats counts once, so that an unrolled loop does not outweigh the rest.
        let mut hashes_by_place = vec![Vec::new(); work.statements.len()];
        for same in repeats(&work.fingerprints) {
            for place in same[0].places().into_iter().filter(|&place| work.rarities[place] > 0.0) {
                hashes_by_place[place].push(same[0].hash);
            }
        }

        let mut shared = vec![0.0; self.works.len()];
        let mut sharers = FixedBitSet::with_capacity(self.works.len());
        for (place, hashes) in hashes_by_place.iter().enumerate() {
            let weight =
                work.rarities[place] * work.statements[place].size.min(MAX_STATEMENT_WEIGHT) as f64;
            sharers.clear();
            for &holder in hashes.iter().flat_map(|hash| &self.holders[hash]) {
                sharers.insert(holder as usize);
            }
            for sharer in sharers.ones() {
                shared[sharer] += weight;
            }
        }

        let whole = f64::max(shared[index], MIN_WORK_WEIGHT);
        let can_pair = |other: usize| {
            let are_partners = work.group.is_some() && work.group == self.works[other].group;
            other != index && !are_partners && !(work.is_earlier && self.works[other].is_earlier)
        };
        let lead = |(other, weight): (usize, f64)| {
            let works = [index.min(other), index.max(other)];
            (weight >= MIN_SHARED_WEIGHT && can_pair(other)).then_some(Lead {
                works,
                similarity: weight / whole,
                weight,
            })
        };
        shared.into_iter().enumerate().filter_map(lead).collect()
    }
}

struct Lead {
    works: [usize; 2],
    similarity: f64,
    weight: f64,
}

impl WeighedWork {
    fn new(work: &Work) -> WeighedWork {
        let statements = statements(&work.files);
        let fingerprints = fingerprints(&statements);
        let (is_earlier, group) = (work.is_earlier, work.group.clone());
        WeighedWork { is_earlier, group, statements, fingerprints, rarities: Vec::new() }
    }
}

/// The inverse document frequency, scaled so that it is 1 for what only a pair has.
fn rarity(holders: usize, class_size: usize) -> f64 {
    if holders > MAX_RING_SIZE.max(class_size / 2) {
        return 0.0;
    }
    let others = holders.max(2) - 1;
    1.0 - (others as f64).log(class_size.max(MIN_SAMPLE) as f64)
}
