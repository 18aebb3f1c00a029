//! Finds out how much the kernels did to make the values that reach the host.
//!
//! It follows values forwards, for a few blocks of each launch. Where those may not speak for the
//! rest, the values are [`Derivation::Unknown`], which no rule holds against a program.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::EndedLaunch;
use crate::emulator::budget::Ticks;
use crate::emulator::interpret::follow::{
    Effect, Event, FollowPlan, Followed, Lineage, MemoryTags, PlaceKind, Supply, Tag, can_follow,
    global_sites,
};
use crate::emulator::launch::QueuedKernel;
use crate::emulator::memory::{Allocation, Memory, Origin};
use crate::evidence::{Activity, Derivation, KernelWork, Record, ResultStore, SerialWork};

/// Following takes about a hundred times as long as running, so it is a sample.
const FOR_A_LAUNCH: u64 = 1 << 16;
const FOR_A_RUN: u64 = 1 << 18;

/// What a tag means here: which of the host's elements went into a value, and what was done to it.
struct Ancestry;

impl Ancestry {
    const SEVERAL: Tag = Tag(1);
    const UNKNOWN: Tag = Tag(2);
    /// These two go with one element, whose allocation and offset are in the bits above them.
    const COMPUTED: u64 = 4;
    const MOVED: u64 = 8;
    const OFFSET_SHIFT: u32 = 4;
    const ALLOCATION_SHIFT: u32 = 44;

    fn element(allocation: usize, offset: u64) -> Tag {
        Tag((allocation as u64 % 0xffff + 1) << Self::ALLOCATION_SHIFT
            | offset << Self::OFFSET_SHIFT)
    }

    /// The allocation and the offset, if the value comes from one element.
    fn source(tag: Tag) -> Option<(usize, u64)> {
        let allocation = (tag.0 >> Self::ALLOCATION_SHIFT).checked_sub(1)?;
        Some((allocation as usize, (tag.0 % (1 << Self::ALLOCATION_SHIFT)) >> Self::OFFSET_SHIFT))
    }

    fn join(one: Tag, other: Tag) -> Tag {
        match (one, other) {
            (Tag::NONE, either) | (either, Tag::NONE) => either,
            (Self::UNKNOWN, _) | (_, Self::UNKNOWN) => Self::UNKNOWN,
            _ if Self::source(one) == Self::source(other) => Tag(one.0 | other.0),
            _ => Self::SEVERAL,
        }
    }

    fn marked(tag: Tag, mark: u64) -> Tag {
        if Self::source(tag).is_some() { Tag(tag.0 | mark) } else { tag }
    }

    fn derivation(tag: Tag) -> Derivation {
        match tag {
            Tag::NONE => Derivation::WithoutData,
            Self::SEVERAL => Derivation::Combined,
            Self::UNKNOWN => Derivation::Unknown,
            _ if tag.0 & Self::COMPUTED != 0 => Derivation::Mapped,
            _ if tag.0 & Self::MOVED != 0 => Derivation::Moved,
            _ => Derivation::Copied,
        }
    }
}

impl Lineage for Ancestry {
    fn derive(&self, event: &Event, sources: &[Tag], steering: &[Tag]) -> Tag {
        let joined = |tags: &[Tag]| tags.iter().copied().fold(Tag::NONE, Self::join);
        let tag = Self::join(joined(sources), Self::marked(joined(steering), Self::COMPUTED));
        match event.effect {
            Effect::Copy => tag,
            Effect::Compute | Effect::Decide | Effect::Update(_) => {
                Self::marked(tag, Self::COMPUTED)
            }
            Effect::Load(place, supply) => match (place.space, supply) {
                (_, Some(Supply::Host { allocation, offset, .. })) => {
                    Self::join(tag, Self::element(allocation, offset))
                }
                (_, Some(Supply::Fill(_))) => tag,
                (_, Some(Supply::Unfollowed(stored))) if stored != Tag::NONE => {
                    // Each such element is another one, so that two of them count as several.
                    let own = Self::source(stored)
                        .map(|(allocation, _)| Self::element(allocation, place.offset));
                    Self::join(
                        tag,
                        own.map_or(stored, |own| {
                            Tag(own.0 | stored.0 & (Self::COMPUTED | Self::MOVED))
                        }),
                    )
                }
                // A program may make its input with a kernel.
                (PlaceKind::Global(id), _) if tag == Tag::NONE => Self::element(id, place.offset),
                _ => tag,
            },
            Effect::Store(place) => {
                let has_moved = Self::source(tag).is_some_and(|(_, offset)| offset != place.offset);
                let is_global = matches!(place.space, PlaceKind::Global(_));
                if is_global && has_moved { Self::marked(tag, Self::MOVED) } else { tag }
            }
        }
    }
}

/// The most that kernels did for any value in an allocation.
#[derive(Clone)]
struct Made {
    tag: Tag,
    store: Option<ResultStore>,
}

impl Made {
    const UNKNOWN: Made = Made { tag: Ancestry::UNKNOWN, store: None };

    fn derivation(&self) -> Derivation {
        Ancestry::derivation(self.tag)
    }

    fn raise(slot: &mut Option<Made>, other: Made) {
        if slot.as_ref().is_none_or(|made| made.derivation() <= other.derivation()) {
            *slot = Some(other);
        }
    }
}

/// Sites are the trace's, and allocations go by their ids.
#[derive(Default)]
pub struct Origins {
    tags: MemoryTags,
    left: u64,
    made: BTreeMap<usize, Option<Made>>,
    uploads: BTreeMap<usize, usize>,
    used: BTreeSet<usize>,
    /// The most that went into a value which reached the host, and into any value at all.
    result: Option<Made>,
    anywhere: Option<Made>,
    has_other_result: bool,
    work: KernelWork,
}

impl Origins {
    pub fn new(check_budget: u64) -> Origins {
        Origins { left: FOR_A_RUN * check_budget, ..Origins::default() }
    }

    pub fn plan(&self, queued: &QueuedKernel) -> Option<FollowPlan<'_>> {
        let allowance = Ticks(self.left.min(FOR_A_LAUNCH));
        let plan = FollowPlan { lineage: &Ancestry, memory: &self.tags, allowance, only: None };
        (self.left > 0 && can_follow(&queued.code)).then_some(plan)
    }

    /// `versions` are those that memory had before the launch.
    pub fn add_launch(
        &mut self,
        ended: &EndedLaunch,
        followed: Option<Followed>,
        versions: &[u64; 64],
    ) {
        let EndedLaunch { queued, outcome, memory, map } = *ended;
        self.left =
            self.left.saturating_sub(outcome.ticks.0.clamp(FOR_A_LAUNCH / 256, FOR_A_LAUNCH));
        let mut followed = followed.unwrap_or_default();
        self.tags.settle(&mut followed, &Ancestry);
        let is_whole = followed.whole_blocks == queued.blocks();
        let speaks_for_all = can_follow(&queued.code)
            && !queued.code.communicates
            && global_sites(&queued.code).all(|site| followed.sites.contains(&site));
        let used: Vec<&Allocation> =
            memory.live().filter(|live| outcome.used.may_hold(live.id)).collect();
        // The other blocks may have read the parts of an array that took more to make.
        let mut of_inputs = None;
        used.iter()
            .filter_map(|one| self.made_in(one.id))
            .for_each(|made| Made::raise(&mut of_inputs, made));

        let mut of_launch = None;
        for allocation in used {
            let id = allocation.id;
            self.note_use(allocation);
            let stored = followed.stored.remove(&id);
            let mut made = stored.as_ref().and_then(|(tags, site)| {
                let tag = tags.tags().max_by_key(|&tag| Ancestry::derivation(tag))?;
                let upload =
                    Ancestry::source(tag).and_then(|(from, _)| self.uploads.get(&from).copied());
                let site = map.site(queued.code.source_lines(*site));
                Some(Made { tag, store: Some(ResultStore { site, launch: queued.site, upload }) })
            });
            if !is_whole && (made.is_some() || memory.version(id) != versions[id % 64]) {
                let stronger = of_inputs.clone().filter(|inputs| {
                    Some(inputs.derivation()) > made.as_ref().map(Made::derivation)
                });
                made = Some(stronger.or(made).filter(|_| speaks_for_all).unwrap_or(Made::UNKNOWN));
                self.tags.supply(
                    id,
                    0..u64::MAX,
                    Supply::Unfollowed(made.as_ref().map_or(Tag::NONE, |made| made.tag)),
                );
            }
            stored
                .into_iter()
                .filter(|_| is_whole)
                .for_each(|(tags, _)| self.tags.absorb(id, tags));
            if let Some(made) = made {
                Made::raise(&mut of_launch, made.clone());
                self.add_made(allocation, made, memory);
            }
        }
        let prints = outcome.activity.contains(Activity::PRINTING);
        self.work.prints_data |= followed.prints_tagged || (prints && !is_whole);
        self.work.ticks += outcome.ticks.0;
        if followed.threads.len() == 1 && outcome.longest_warp.0 * 2 > outcome.ticks.0 {
            let threads = queued.blocks() * u64::from(queued.launch.block.iter().product::<u32>());
            let first = || SerialWork {
                kernel: queued.name.to_string(),
                launch: queued.site,
                threads,
                ticks: 0,
            };
            self.work.serial.get_or_insert_with(first).ticks += outcome.longest_warp.0;
        } else {
            self.work.computes_in_parallel |=
                of_launch.is_some_and(|made| made.derivation() > Derivation::Copied);
        }
    }

    /// `used` has the address of each operand, with whether the call writes it.
    pub fn add_library_call(&mut self, used: impl Iterator<Item = (u64, bool)>, memory: &Memory) {
        (self.work.uses_library, self.work.computes_in_parallel) = (true, true);
        for (allocation, is_written) in
            used.filter_map(|(start, writes)| Some((memory.at(start)?, writes)))
        {
            self.note_use(allocation);
            if is_written {
                self.tags.supply(allocation.id, 0..u64::MAX, Supply::Unfollowed(Ancestry::UNKNOWN));
                self.add_made(allocation, Made::UNKNOWN, memory);
            }
        }
    }

    fn made_in(&self, id: usize) -> Option<Made> {
        self.made.get(&id).cloned().flatten()
    }

    fn note_use(&mut self, allocation: &Allocation) {
        if allocation.origin != Origin::Runtime && self.used.insert(allocation.id) {
            self.work.data_bytes += allocation.range.end - allocation.range.start;
        }
    }

    fn add_made(&mut self, allocation: &Allocation, made: Made, memory: &Memory) {
        Made::raise(self.made.entry(allocation.id).or_default(), made.clone());
        Made::raise(&mut self.anywhere, made.clone());
        // The host reads such memory where we do not see it.
        if allocation.is_host_visible() || allocation.origin == Origin::Runtime {
            self.add_result(made, allocation.range.clone(), memory);
        }
    }

    fn add_result(&mut self, made: Made, range: Range<u64>, memory: &Memory) {
        let is_echo_of = |input: &Allocation| {
            self.made_in(input.id).is_none()
                && memory.bytes(input.range.clone()) == memory.bytes(range.clone())
        };
        self.has_other_result = self.has_other_result
            || !memory.live().filter(|input| self.used.contains(&input.id)).any(is_echo_of);
        self.work.result_bytes += range.end - range.start;
        Made::raise(&mut self.result, made);
    }

    /// The ranges are addresses, from the first row to the last. The host's own memory has none.
    pub fn add_copy(
        &mut self,
        [to, from]: [Option<Range<u64>>; 2],
        is_dense: bool,
        site: usize,
        memory: &Memory,
    ) {
        let on_device = |range: Option<Range<u64>>| {
            let (range, found) =
                range.and_then(|range| Some((range.clone(), memory.at(range.start)?)))?;
            Some((found, range.start - found.range.start..range.end - found.range.start, range))
        };
        let is_pinned = |side: &(&Allocation, _, _)| side.0.space == crate::evidence::Space::Pinned;
        let [to, from] = [to, from].map(|side| on_device(side).filter(|side| !is_pinned(side)));
        match (to, from) {
            (Some((to, offsets, _)), None) => {
                self.work.uploaded_bytes += offsets.end - offsets.start;
                self.uploads.insert(to.id, site);
                let supply =
                    Supply::Host { site: Some(site), allocation: to.id, offset: offsets.start };
                self.overwrite(to, offsets, is_dense, supply);
            }
            (None, Some((from, offsets, addresses))) => match self.made_in(from.id) {
                Some(made) => self.add_result(made, addresses, memory),
                None => self.work.returned_input_bytes += offsets.end - offsets.start,
            },
            (Some((to, to_offsets, _)), Some((from, from_offsets, _))) => {
                // A copy with gaps, or to another position, can do a part of a kernel's work.
                let is_plain = is_dense && to_offsets == from_offsets;
                let made = self.made_in(from.id).or((!is_plain).then_some(Made::UNKNOWN));
                match is_dense {
                    true => self.tags.copy((from.id, from_offsets), (to.id, to_offsets.start)),
                    false => {
                        self.tags.supply(to.id, to_offsets, Supply::Unfollowed(Ancestry::UNKNOWN))
                    }
                }
                made.into_iter().for_each(|made| self.add_made(to, made, memory));
            }
            (None, None) => {}
        }
    }

    pub fn add_fill(&mut self, range: Range<u64>, is_dense: bool, site: usize, memory: &Memory) {
        if let Some(to) = memory.at(range.start) {
            let offsets = range.start - to.range.start..range.end - to.range.start;
            self.overwrite(to, offsets, is_dense, Supply::Fill(site));
        }
    }

    fn overwrite(&mut self, to: &Allocation, offsets: Range<u64>, is_dense: bool, supply: Supply) {
        if is_dense && offsets.end - offsets.start == to.range.end - to.range.start {
            self.made.remove(&to.id);
            self.tags.forget(to.id);
        }
        // Between the rows there may be a kernel's values, which are then taken to be still there.
        if is_dense || self.made_in(to.id).is_none() {
            self.tags.supply(to.id, offsets, supply);
        }
    }

    pub fn into_record(self) -> Record {
        let printed = self.work.prints_data.then_some(Made::UNKNOWN);
        let echoes_uploads = self.result.is_some() && !self.has_other_result;
        // If nothing was seen to come back, it may have come by a way that is not followed.
        let made = printed.or(self.result).or(self.anywhere);
        let derivation = made.as_ref().map(Made::derivation).unwrap_or_default();
        let store = made.and_then(|made| made.store);
        Record::Work(Box::new(KernelWork { derivation, store, echoes_uploads, ..self.work }))
    }
}
