//! Races and uninitialised reads in one block's shared memory.
//!
//! Between two barriers a variable is mostly only read. Such reads are just listed, and are
//! entered word by word only if a write follows.

use super::races::{self, WordAccess, WordHistory};
use super::{Observations, UnwrittenPlace};
use crate::emulator::interpret::access::SHARED_WINDOW;
use crate::emulator::interpret::{SharedLayout, WarpContext};
use crate::emulator::ir::{AccessKind, LaneRow, Mask, lanes};

const MAX_LISTED_READS: usize = 2048;

/// One warp's access to shared memory.
pub(super) struct SharedAccess {
    pub visit: WordAccess,
    pub offsets: LaneRow<u32>,
    pub lanes: Mask,
    pub bytes: u32,
}

#[derive(Default)]
struct VariableState {
    /// Whether the variable has been written since the last barrier.
    was_written: bool,
    reads: Vec<SharedAccess>,
    unwritten_words: usize,
}

pub struct SharedShadow {
    pub(super) barriers: u32,
    cells: Vec<WordHistory>,
    /// For each word, whether this block has written any of it.
    is_written: Vec<bool>,
    variables: Vec<VariableState>,
}

impl SharedShadow {
    pub fn new(layout: &SharedLayout) -> SharedShadow {
        let words = layout.bytes.div_ceil(4);
        let variables = layout.variables.iter().map(|_| VariableState::default()).collect();
        SharedShadow {
            barriers: 0,
            cells: vec![WordHistory::default(); words],
            is_written: vec![false; words],
            variables,
        }
    }

    pub fn start_block(&mut self, layout: &SharedLayout) {
        self.pass_barrier();
        for (state, variable) in self.variables.iter_mut().zip(&layout.variables) {
            let words = variable.range.start as usize / 4..variable.range.end.div_ceil(4) as usize;
            state.unwritten_words = words.len();
            self.is_written[words].fill(false);
        }
    }

    pub fn pass_barrier(&mut self) {
        self.barriers = self.barriers.wrapping_add(1);
        for state in &mut self.variables {
            state.was_written = false;
            state.reads.clear();
        }
    }

    fn enter(
        &mut self,
        access: &SharedAccess,
        values: Option<&LaneRow<u32>>,
        observations: &mut Observations,
    ) {
        for lane in lanes(access.lanes) {
            let (offset, bytes) = (u64::from(access.offsets[lane]), u64::from(access.bytes));
            let visit = access.visit.by_lane(lane, values.map_or(0, |values| values[lane]));
            for (word, visit) in visit.words(offset, bytes) {
                // Thread blocks reuse this shadow. Treating them all as block 0, with a barrier
                // at the start of each, keeps them from racing with earlier ones.
                if let Some(earlier) =
                    self.cells[word as usize].visit(WordAccess { block: 0, ..visit })
                {
                    let earlier = WordAccess { block: visit.block, ..earlier };
                    observations.add(races::found(visit, earlier, SHARED_WINDOW + offset, bytes));
                }
            }
        }
    }
}

impl WarpContext<'_> {
    #[inline(always)]
    pub(super) fn inspect_shared(&mut self, access: SharedAccess, values: Option<&LaneRow<u32>>) {
        let first = access.offsets[access.lanes.trailing_zeros() as usize];
        let index = self.launch.shared.index_at(first.into());
        self.track_written(index, &access);
        let Some(shadow) = self.shadow.as_deref_mut() else { return };
        let state = &mut shadow.variables[index];
        if access.visit.kind == AccessKind::Read && !state.was_written {
            if state.reads.len() < MAX_LISTED_READS {
                state.reads.push(access);
            }
        } else {
            state.was_written = true;
            while let Some(read) = shadow.variables[index].reads.pop() {
                shadow.enter(&read, None, &mut self.effects.observations);
            }
            shadow.enter(&access, values, &mut self.effects.observations);
        }
    }

    fn track_written(&mut self, variable: usize, access: &SharedAccess) {
        let is_incomplete =
            |shadow: &&mut SharedShadow| shadow.variables[variable].unwritten_words > 0;
        let Some(shadow) = self.shadow.as_deref_mut().filter(is_incomplete) else { return };
        let (offsets, bytes, kind) = (&access.offsets, access.bytes, access.visit.kind);
        let mut fresh_lane = None;
        for lane in lanes(access.lanes) {
            let words =
                &mut shadow.is_written[offsets[lane] as usize / 4..][..bytes.div_ceil(4) as usize];
            let unwritten = words.iter().filter(|is_written| !**is_written).count();
            if kind != AccessKind::Write && unwritten == words.len() {
                fresh_lane.get_or_insert(lane);
            }
            if kind != AccessKind::Read {
                shadow.variables[variable].unwritten_words -= unwritten;
                words.fill(true);
            }
        }
        if let Some(lane) = fresh_lane {
            let address = SHARED_WINDOW + u64::from(offsets[lane]);
            self.note_unwritten_read(
                UnwrittenPlace::Shared(variable),
                lane,
                (address, bytes.into()),
            );
        }
    }
}
