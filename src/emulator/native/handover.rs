//! Moves a block from the interpreter to machine code, and back when it must wait for other blocks.

use super::frame::Votes;
use super::start::local_place;
use super::{Runner, Storage};
use crate::cuda::numbers;
use crate::cuda::ptx::RegisterClass::{Predicate, Wide};
use crate::emulator::compile::program::{Entry, FINISHED, Program, SavedValue, Shape};
use crate::emulator::interpret::Warp;
use crate::emulator::interpret::block::{Block, Standing};
use crate::emulator::ir::{ALL_LANES, LANES, lanes, row_of};

/// Copies a register into a warp's saved state. `None` if it lacks the shape that the code assumes.
pub(super) fn save(value: &SavedValue, warp: &Warp, row: usize, saved: &mut [u8]) -> Option<()> {
    let (words, saved) = (warp.registers.get_row(value.slot), &mut saved[value.offset..]);
    let bytes = if value.slot.class == Wide { 8 } else { 4 };
    let mut put = |index: usize, word: u64| {
        saved[index * bytes..][..bytes].copy_from_slice(&word.to_le_bytes()[..bytes])
    };
    match value.shape {
        Shape::Varying if value.slot.class == Predicate => {
            put(0, warp.registers.predicates[value.slot.index].into())
        }
        Shape::Varying => words.iter().enumerate().for_each(|(lane, &word)| put(lane, word)),
        Shape::Linear(linear) => {
            let base = |lane: usize| {
                words[lane].wrapping_sub((linear.stride * (lane % row) as i64) as u64)
                    << (64 - 8 * bytes)
                    >> (64 - 8 * bytes)
            };
            let width = if linear.per_row { row } else { LANES };
            for index in 0..LANES / width {
                let mut bases = lanes(warp.live).filter(|lane| lane / width == index).map(base);
                let first = bases.next().unwrap_or(0);
                bases.all(|other| other == first).then_some(())?;
                put(
                    index,
                    if value.slot.class == Predicate { first.wrapping_neg() } else { first },
                );
            }
        }
    }
    Some(())
}

/// The opposite of [`save`].
fn restore(value: &SavedValue, saved: &[u8], row: usize, warp: &mut Warp) {
    let bytes = if value.slot.class == Wide { 8 } else { 4 };
    let word = |index: usize| numbers::word(&saved[value.offset + index * bytes..][..bytes]);
    let words = row_of(|lane| match value.shape {
        _ if value.slot.class == Predicate => word(0) >> lane & 1,
        Shape::Varying => word(lane),
        Shape::Linear(linear) => word(if linear.per_row { lane / row } else { 0 })
            .wrapping_add_signed(linear.stride * (lane % row) as i64),
    });
    warp.registers.set_row(value.slot, words, ALL_LANES);
}

impl Runner<'_> {
    /// Puts the block that has just paused into the interpreter's storage.
    pub fn hand_back(&mut self, entry: &Entry, block: &mut Block) {
        let (program, Votes { ayes, voters }) = (&self.code.program, self.frame.voted);
        let Storage { warps, shared, carried, .. } = &mut self.storage;
        block.resume(entry.block, shared.bytes(), |turn, warp| {
            let header = *warps.header(turn);
            (warp.live, warp.ticks, warp.barrier_votes) =
                (header.live, header.ticks(), (ayes, voters));
            let saved = warps.state(turn);
            warp.carried = carried.get_mut(turn).map(std::mem::take).unwrap_or_default();
            entry.values.iter().for_each(|value| restore(value, saved, program.layout.row, warp));
            for (lane, bytes) in warp.local.iter_mut().enumerate() {
                let own = bytes.iter_mut().take(self.launch.kernel.main().frame_bytes).enumerate();
                own.for_each(|(offset, byte)| {
                    *byte = saved[program.local + local_place(lane, offset)]
                });
            }
        });
        // The interpreter's writes would not show through the open windows.
        self.close_windows();
    }

    pub(super) fn take_over(
        &mut self,
        block: &Block,
        standing: Standing,
    ) -> Option<(u32, u32, u32)> {
        let Program { entries, layout, local, .. } = &self.code.program;
        let start_at = |block: usize| {
            entries.iter().find(|entry| entry.block == block && entry.node == entry.region)
        };
        let (earlier, later) = (standing.earlier.map(start_at), standing.later.map(start_at));
        let is_in_region = |entry: &&Entry| {
            later.is_none_or(|later| later.is_some_and(|later| later.region == entry.region))
        };
        let current =
            entries.iter().filter(is_in_region).find(|entry| entry.block == standing.current)?;
        let Storage { warps, shared, carried, .. } = &mut self.storage;
        carried.extend(standing.warps.iter().map(|warp| warp.carried.clone()));
        for (turn, warp) in standing.warps.iter().enumerate() {
            let header = warps.header(turn);
            (header.work, header.live, header.reported) = (0, warp.live, warp.ticks);
            let saved = warps.state(turn);
            let entry = match turn.cmp(&standing.turn) {
                _ if warp.live == 0 => continue,
                std::cmp::Ordering::Less => earlier??,
                std::cmp::Ordering::Equal => current,
                std::cmp::Ordering::Greater => later??,
            };
            entry.values.iter().try_for_each(|value| save(value, warp, layout.row, saved))?;
            for (lane, bytes) in warp.local.iter().enumerate() {
                let own = bytes.iter().take(self.launch.kernel.main().frame_bytes).enumerate();
                own.for_each(|(offset, &byte)| saved[local + local_place(lane, offset)] = byte);
            }
        }
        let shared = shared.bytes();
        shared.copy_from_slice(&block.shared()[..shared.len()]);
        let votes = |(ayes, voters)| Votes { ayes, voters };
        (self.frame.voting, self.frame.voted) =
            (votes(standing.votes), votes(standing.warps[standing.turn].barrier_votes));
        self.frame.resume = if current.node == current.region { 0 } else { current.node };
        Some((
            current.region,
            standing.turn as u32,
            earlier.flatten().map_or(FINISHED, |entry| entry.region),
        ))
    }
}
