//! How many passes shared memory needs for a warp's access. It has 32 banks, each of which gives
//! one 4-byte word in a pass. Lanes that read the same word share it.

use crate::emulator::ir::{LaneRow, Mask, lanes};

const BANKS: usize = 32;
const WORD_BYTES: u64 = 4;

#[derive(Debug, PartialEq)]
pub(super) struct Passes {
    pub made: u32,
    /// The passes that the same words would take if they were spread evenly over the banks.
    pub needed: u32,
}

/// Atomics on one word take turns, so for them `shares_words` is false.
pub(super) fn passes(
    addresses: &LaneRow<u64>,
    mask: Mask,
    bytes: u64,
    shares_words: bool,
) -> Passes {
    let words = bytes.div_ceil(WORD_BYTES) as u32;
    // An element is aligned, so it fills exactly one group of neighbouring banks.
    let groups = BANKS as u64 / u64::from(words);
    // Sizes are powers of two, and a shift is far quicker than a division.
    let shift = bytes.max(WORD_BYTES).trailing_zeros();
    let (mut in_group, mut latest) = ([0_u32; BANKS], [u64::MAX; BANKS]);
    for lane in lanes(mask) {
        let element = addresses[lane] >> shift;
        let group = (element & (groups - 1)) as usize;
        // Most groups get one element, so the earlier lanes seldom need a search.
        let is_repeat = shares_words
            && (latest[group] == element
                || (in_group[group] > 1
                    && lanes(mask & ((1 << lane) - 1))
                        .any(|earlier| addresses[earlier] >> shift == element)));
        in_group[group] += u32::from(!is_repeat);
        latest[group] = element;
    }
    // A pass brings a lane at most two words.
    let total: u32 = in_group.iter().sum();
    let needed = (total * words).div_ceil(BANKS as u32).max(words / 2);
    Passes { made: in_group.into_iter().fold(needed, u32::max), needed }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emulator::ir::{ALL_LANES, row_of};

    fn made_and_needed(bytes: u64, index: impl Fn(u64) -> u64) -> (u32, u32) {
        let addresses = row_of(|lane| bytes * index(lane as u64));
        let Passes { made, needed } = passes(&addresses, ALL_LANES, bytes, true);
        (made, needed)
    }

    #[test]
    fn a_stride_conflicts_by_its_common_factor_with_the_banks() {
        let strides = [0, 1, 2, 3, 8, 32, 33];
        let made = strides.map(|stride| made_and_needed(4, |lane| lane * stride).0);
        assert_eq!(made, [1, 1, 2, 1, 8, 32, 1]);
    }

    #[test]
    fn lanes_share_a_word_even_with_another_of_its_bank_between_them() {
        assert_eq!(made_and_needed(4, |lane| lane % 2 * 32), (2, 1));
        assert_eq!(made_and_needed(4, |lane| lane % 3 * 32), (3, 1));
    }

    #[test]
    fn wide_and_narrow_elements_in_a_row_do_not_conflict() {
        let in_a_row = [1, 2, 8, 16].map(|bytes| made_and_needed(bytes, |lane| lane));
        assert_eq!(in_a_row, [(1, 1), (1, 1), (2, 2), (4, 4)]);
        assert_eq!(made_and_needed(8, |lane| 2 * lane), (4, 2));
    }
}
