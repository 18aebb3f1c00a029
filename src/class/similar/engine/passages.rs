//! Lines up the statements that two works share, for a person to read side by side.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::fingerprints::{MAX_STEP, repeats};
use super::statements::Statement;
use super::{Extent, Passage, WeighedWork};

/// Only the first few repeats are tried against each other, which keeps the time linear.
const MAX_CROSSED_REPEATS: usize = 4;

/// The place of a statement in the left work, and of its like in the right work.
type Match = [usize; 2];

pub(super) fn passages(works: [&WeighedWork; 2]) -> Vec<Passage> {
    let extent = |chain: &[Match], side: usize| {
        let statements = spanned(works, chain, side);
        let (first, last) = (&statements[0], &statements[statements.len() - 1]);
        Extent { file: first.file, lines: *first.lines.start()..=*last.lines.end() }
    };
    let mut passages: Vec<Passage> = chains(works)
        .iter()
        .map(|chain| Passage { sides: [0, 1].map(|side| extent(chain, side)) })
        .collect();
    passages.sort_by_key(|Passage { sides: [left, _] }| (left.file, *left.lines.start()));
    passages
}

pub(super) fn shared_lines(works: [&WeighedWork; 2]) -> usize {
    let chains = chains(works);
    let count = |side: usize| {
        let statements = chains.iter().flat_map(|chain| spanned(works, chain, side));
        // Comments inside a statement are not counted beyond one line for each of its tokens.
        let lines = statements.flat_map(|statement| {
            statement.lines.clone().take(statement.size).map(|line| (statement.file, line))
        });
        lines.collect::<FxHashSet<_>>().len()
    };
    count(0).max(count(1))
}

/// One work's statements from the first match of a chain to its last.
fn spanned<'a>(works: [&'a WeighedWork; 2], chain: &[Match], side: usize) -> &'a [Statement] {
    &works[side].statements[chain[0][side]..=chain[chain.len() - 1][side]]
}

/// Runs of matches that go forward together in both works. The longest are taken first, and no
/// statement is in two.
fn chains(works: [&WeighedWork; 2]) -> Vec<Vec<Match>> {
    let matches = matches(works);
    let function = |places: Match| [0, 1].map(|side| works[side].statements[places[side]].function);
    let mut lengths = vec![1; matches.len()];
    let mut next = vec![None; matches.len()];
    for (index, &[left, right]) in matches.iter().enumerate().rev() {
        let steps = (1..=MAX_STEP)
            .flat_map(|step| (1..=MAX_STEP).map(move |other| [left + step, right + other]));
        next[index] = steps
            .filter_map(|places| matches.binary_search(&places).ok())
            .filter(|&later| function(matches[later]) == function([left, right]))
            .min_by_key(|&later| Reverse(lengths[later]));
        lengths[index] += next[index].map_or(0, |later| lengths[later]);
    }

    let mut starts: Vec<usize> = (0..matches.len()).collect();
    starts.sort_by_key(|&start| Reverse(lengths[start]));
    let mut is_taken = works.map(|work| vec![false; work.statements.len()]);
    let is_telling = |places: &Match| (0..2).all(|side| works[side].rarities[places[side]] > 0.0);
    let mut chains = Vec::new();
    for start in starts {
        let chain: Vec<Match> = std::iter::successors(Some(start), |&index| next[index])
            .map(|index| matches[index])
            .take_while(|&[left, right]| !is_taken[0][left] && !is_taken[1][right])
            .collect();
        // A statement or two that are left over from a fingerprint show nothing by themselves.
        if chain.len() < 3 {
            continue;
        }
        for &[left, right] in &chain {
            (is_taken[0][left], is_taken[1][right]) = (true, true);
        }
        // Given and common statements are marked only where a few lie inside a passage.
        let telling: Vec<Match> = chain.into_iter().filter(is_telling).collect();
        let pieces = telling.chunk_by(|one, other| other[0] - one[0] <= MAX_STEP);
        chains.extend(pieces.map(<[Match]>::to_vec));
    }
    chains
}

/// Sorted, and each once.
fn matches([left, right]: [&WeighedWork; 2]) -> Vec<Match> {
    let mut matches = Vec::new();
    let mut right_repeats = repeats(&right.fingerprints).peekable();
    for lefts in repeats(&left.fingerprints) {
        while right_repeats.next_if(|rights| rights[0].hash < lefts[0].hash).is_some() {}
        let Some(rights) = right_repeats.next_if(|rights| rights[0].hash == lefts[0].hash) else {
            continue;
        };
        // Most of what two works share is the starter, and lining that up would take the most time.
        let mut places = lefts.iter().flat_map(|fingerprint| fingerprint.places());
        if places.all(|place| left.rarities[place] == 0.0) {
            continue;
        }
        let crossed = lefts
            .iter()
            .take(MAX_CROSSED_REPEATS)
            .flat_map(|one| rights.iter().take(MAX_CROSSED_REPEATS).map(move |other| (one, other)));
        for (one, other) in crossed.chain(lefts.iter().zip(rights).skip(MAX_CROSSED_REPEATS)) {
            matches.extend(std::iter::zip(one.places(), other.places()).map(Match::from));
        }
    }
    matches.sort_unstable();
    matches.dedup();
    matches
}
