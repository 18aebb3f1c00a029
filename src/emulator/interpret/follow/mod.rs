//! Follows values through a kernel: through registers, shuffles and every kind of memory.
//!
//! Each value carries a [`Tag`]. This module only moves tags along with their values, and asks a
//! [`Lineage`] for the tag of each new one. So the lineage decides what a tag means. A few bits that
//! say what kind of data went in are enough to go forwards, and a node of a graph to go backwards.
//!
//! A thread that branches on a tagged value is *steered* by it from then on, and so is whatever it
//! stores. That errs towards too much dependence. What a thread would have stored on the other
//! branch is not seen. Kernels with textures, tensor cores or recursion are not followed.

mod memory;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::memory::{MemoryTags, StoredTags, Supply};
use super::WarpContext;
use super::access::{LOCAL_WINDOW, SHARED_WINDOW, WINDOW_BYTES};
use super::builtins::Builtin;
use super::closures::shuffle_source;
use crate::cuda::numbers;
use crate::cuda::ptx::{
    AccessOp, Collective, Computation, FloatMode, FloatOp, IntegerOp, MemoryAccess, Type,
};
use crate::emulator::budget::Ticks;
use crate::emulator::ir::{
    Action, BasicBlock, Exit, Guard, KernelCode, LANES, LaneRow, Mask, Slot, Step, StepKind, lanes,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tag(pub u64);

impl Tag {
    /// The tag of a value that owes nothing to memory, such as a thread's index.
    pub const NONE: Tag = Tag(0);
}

pub trait Lineage: Sync {
    /// The tag of a value that is made from `sources`. `steering` has the tags of what decided
    /// that it is made at all, and of an operand that left no mark. For an access, the first of
    /// them is that of its address.
    fn derive(&self, event: &Event, sources: &[Tag], steering: &[Tag]) -> Tag;

    /// Whether it wants to be told each value, which costs time.
    fn keeps_values(&self) -> bool {
        false
    }

    /// A register with this tag has just been given these bits.
    fn note_value(&self, _tag: Tag, _bits: u64) {}
}

/// One thread's part in one step.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub effect: Effect,
    pub site: usize,
    /// The indexes of the block and of the thread in it. The sum of a launch's atomics has none.
    pub thread: Option<(u64, usize)>,
    /// The type of the value, if the step shows it.
    pub kind: Option<Type>,
    /// What a store or an atomic was given.
    pub bits: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It passes a value on as it is, or joins the parts of one.
    Copy,
    Compute,
    /// It branches or chooses.
    Decide,
    /// If no followed thread had stored the bytes, this says where they came from.
    Load(Place, Option<Supply>),
    Store(Place),
    /// An atomic.
    Update(Place),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub space: PlaceKind,
    pub offset: u64,
    pub bytes: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlaceKind {
    /// The allocation's id.
    Global(usize),
    Shared,
    Local,
}

/// What a launch needs in order to be followed.
#[derive(Clone, Copy)]
pub struct FollowPlan<'a> {
    pub lineage: &'a dyn Lineage,
    /// The tags of global memory as the launch found it.
    pub memory: &'a MemoryTags,
    /// The first worker may follow for this long, and so may all the others together.
    pub allowance: Ticks,
    /// The one block that is followed, by whichever worker runs it.
    pub only: Option<u64>,
}

/// What one worker has followed, or all of a launch's workers.
#[derive(Default)]
pub struct Followed {
    /// How much longer it may follow.
    left: Ticks,
    /// The only block that it follows, if there is one, and for how long.
    awaited: Option<(u64, Ticks)>,
    /// The thread blocks that were followed to their ends.
    pub whole_blocks: u64,
    /// The tags that it has stored in each allocation, and the site of the last such store.
    pub stored: FxHashMap<usize, (StoredTags, usize)>,
    /// The atomics that are applied when the launch has ended.
    pub updates: Vec<(Place, usize, Tag)>,
    /// The sites that used global memory, and the first two threads that did.
    pub sites: FxHashSet<usize>,
    pub threads: Vec<(u64, usize)>,
    /// A thread printed after it had handled a tagged value.
    pub prints_tagged: bool,
    /// The shared memory of the block in progress.
    shared: StoredTags,
}

impl Followed {
    pub fn new(share: Ticks) -> Followed {
        Followed { left: share, ..Followed::default() }
    }

    pub fn of_one_block(index: u64, share: Ticks) -> Followed {
        Followed { awaited: Some((index, share)), ..Followed::default() }
    }

    /// Gives the ticks for which the block with this index is followed.
    pub fn start_block(&mut self, index: u64) -> Ticks {
        if let Some((awaited, share)) = self.awaited {
            self.left = if index == awaited { share } else { Ticks(0) };
        }
        self.shared = StoredTags::default();
        self.left
    }

    pub fn finish_block(&mut self, ticks: Ticks) {
        self.whole_blocks += u64::from(ticks <= self.left);
        self.left = self.left - ticks.min(self.left);
    }

    /// Workers are merged in the order in which their writes reach memory.
    pub fn merge(&mut self, other: Followed) {
        self.whole_blocks += other.whole_blocks;
        for (id, (tags, site)) in other.stored {
            let own = self.stored.entry(id).or_default();
            own.0.overlay(tags);
            own.1 = site;
        }
        self.updates.extend(other.updates);
        self.sites.extend(other.sites);
        self.threads.extend(other.threads);
        self.prints_tagged |= other.prints_tagged;
    }
}

/// The tags of one warp's registers and local memory.
#[derive(Default)]
pub struct WarpTags {
    /// They are indexed by a register's class, and then by its index.
    registers: [Vec<LaneRow<Tag>>; 3],
    pub(super) local: LaneRow<StoredTags>,
    /// What has steered each lane so far.
    steering: LaneRow<Tag>,
    /// What each lane brought to the latest shuffle or vote.
    offered: LaneRow<Tag>,
}

impl WarpTags {
    fn get(&self, slot: Slot, lane: usize) -> Tag {
        self.registers[slot.class as usize].get(slot.index).map_or(Tag::NONE, |row| row[lane])
    }

    fn set(&mut self, slot: Slot, lane: usize, tag: Tag) {
        let rows = &mut self.registers[slot.class as usize];
        if rows.len() <= slot.index {
            rows.resize(slot.index + 1, [Tag::NONE; LANES]);
        }
        rows[slot.index][lane] = tag;
    }

    fn is_plain(&self, slot: Slot) -> bool {
        self.registers[slot.class as usize]
            .get(slot.index)
            .is_none_or(|row| *row == [Tag::NONE; LANES])
    }
}

pub fn can_follow(kernel: &KernelCode) -> bool {
    let is_opaque = |step: &Step| matches!(step.kind, StepKind::Texture(_) | StepKind::Matrix(..));
    kernel.functions.iter().all(|function| function.saved.is_empty())
        && !kernel.blocks.iter().flat_map(|block| &block.steps).any(is_opaque)
}

/// The sites of a kernel that may use global memory.
pub fn global_sites(kernel: &KernelCode) -> impl Iterator<Item = usize> {
    let steps = kernel.blocks.iter().flat_map(|block| &block.steps);
    steps.filter_map(|step| match step.kind {
        StepKind::Access(_, addressing) if addressing.window == 0 => Some(step.site),
        StepKind::StartCopy(_) => Some(step.site),
        _ => None,
    })
}

/// A step that is being followed, with the tags of its warp.
struct Follower<'a, 'c> {
    context: &'a mut WarpContext<'c>,
    tags: &'a mut WarpTags,
    plan: FollowPlan<'c>,
    site: usize,
    kind: Option<Type>,
}

impl WarpContext<'_> {
    /// Runs a basic block's steps as the interpreter does, and follows them.
    #[inline(never)]
    pub(super) fn interpret_and_follow(&mut self, block: &BasicBlock, lanes: Mask) {
        for (step, (guard, action)) in block.steps.iter().zip(&block.compiled.actions) {
            let active = guard.map_or(lanes, |guard| lanes & guard.lanes(&self.warp.registers));
            if active != 0 {
                self.perform(step, action, active);
            }
        }
    }

    /// Runs one step, and follows it if this block is being followed.
    #[inline]
    pub(super) fn perform(&mut self, step: &Step, action: &Action, active: Mask) {
        if self.is_followed {
            self.with_follower(step.site, |follower| follower.follow(step, active));
        }
        action(self, active);
        if self.is_followed {
            self.note_values(step, active);
        }
    }

    fn note_values(&self, step: &Step, active: Mask) {
        let plan = self.launch.follows.filter(|plan| plan.lineage.keeps_values());
        let Some((plan, tags)) = plan.zip(self.warp.tags.as_ref()) else { return };
        for &result in step.results.iter().filter(|&&result| !tags.is_plain(result)) {
            for lane in lanes(active) {
                plan.lineage
                    .note_value(tags.get(result, lane), self.warp.registers.get(result, lane));
            }
        }
    }

    pub(super) fn follow_exit(&mut self, block: &BasicBlock, active: Mask) {
        let chooser = match block.exit {
            Exit::Branch { guard, .. } => guard.slot(),
            Exit::Table { index, .. } => index,
            _ => return,
        };
        self.with_follower(block.exit_site, |follower| follower.decide(chooser, active));
    }

    fn with_follower(&mut self, site: usize, follow: impl FnOnce(&mut Follower)) {
        let (Some(plan), Some(mut tags)) = (self.launch.follows, self.warp.tags.take()) else {
            return;
        };
        follow(&mut Follower { context: self, tags: &mut tags, plan, site, kind: None });
        self.warp.tags = Some(tags);
    }
}

impl Guard {
    fn slot(self) -> Slot {
        Slot { class: crate::cuda::ptx::RegisterClass::Predicate, index: self.predicate }
    }
}

/// The factor that is multiplied by 0, or the operand that a minimum or a maximum passes over.
fn unused_source(step: &Step, value: impl Fn(usize) -> u64) -> Option<usize> {
    use Computation::{Float, Integer};
    let StepKind::Compute(computation) = step.kind else { return None };
    let second_is_less =
        |kind| usize::from(numbers::value(kind, value(1)) < numbers::value(kind, value(0)));
    match computation {
        Float(FloatOp::Multiply | FloatOp::MultiplyAdd { .. }, _)
        | Integer(IntegerOp::Multiply(_) | IntegerOp::MultiplyAdd { .. }, _) => {
            (0..2).find(|&other| value(1 - other) == 0)
        }
        Float(_, FloatMode { kind, .. }) if kind.is_pair() => None,
        Float(FloatOp::Max { .. }, FloatMode { kind, .. }) | Integer(IntegerOp::Max, kind) => {
            Some(second_is_less(kind))
        }
        Float(FloatOp::Min { .. }, FloatMode { kind, .. }) | Integer(IntegerOp::Min, kind) => {
            Some(1 - second_is_less(kind))
        }
        _ => None,
    }
}

fn type_of(step: &Step) -> Option<Type> {
    match step.kind {
        StepKind::Access(access, _) => Some(access.kind),
        StepKind::Compute(Computation::Float(_, mode)) => Some(mode.kind),
        StepKind::Compute(Computation::Convert(conversion)) => Some(conversion.to.kind),
        StepKind::Compute(Computation::Integer(_, kind) | Computation::Bits(_, kind)) => Some(kind),
        _ => None,
    }
}

impl Follower<'_, '_> {
    fn thread(&self, lane: usize) -> (u64, usize) {
        (self.context.block_index, self.context.warp.index * LANES + lane)
    }

    fn event(&self, effect: Effect, lane: usize, bits: Option<u64>) -> Event {
        Event { effect, site: self.site, thread: Some(self.thread(lane)), kind: self.kind, bits }
    }

    fn derive(&self, effect: Effect, lane: usize, sources: &[Tag], steering: &[Tag]) -> Tag {
        self.plan.lineage.derive(&self.event(effect, lane, None), sources, steering)
    }

    /// Like [`Follower::derive`], for a value in a register, which mostly has no tag to pass on.
    fn combine(&self, effect: Effect, lane: usize, sources: &mut Vec<Tag>, unused: Tag) -> Tag {
        sources.retain(|&tag| tag != Tag::NONE);
        sources.dedup();
        match (effect, &sources[..], unused) {
            (_, [], Tag::NONE) => Tag::NONE,
            (Effect::Copy, &[only], _) => only,
            _ => self.derive(effect, lane, sources, &[unused]),
        }
    }

    fn followed(&mut self) -> &mut Followed {
        self.context.effects.followed.as_mut().expect("only then is a block followed")
    }

    fn decide(&mut self, chooser: Slot, active: Mask) {
        for lane in lanes(active) {
            let tag = self.tags.get(chooser, lane);
            if tag != Tag::NONE {
                self.tags.steering[lane] =
                    self.derive(Effect::Decide, lane, &[tag], &[self.tags.steering[lane]]);
            }
        }
    }

    /// This comes before the step runs, while its sources still hold their values.
    fn follow(&mut self, step: &Step, active: Mask) {
        step.guard.inspect(|guard| self.decide(guard.slot(), active));
        let value = |context: &WarpContext, index: usize, lane| {
            context.warp.registers.get(step.sources[index], lane)
        };
        self.kind = type_of(step);
        match step.kind {
            StepKind::Access(access, addressing) => {
                let addresses = addressing.addresses(&self.context.warp.registers, step.sources[0]);
                lanes(active).for_each(|lane| self.access(step, access, lane, addresses[lane]));
            }
            StepKind::StartCopy(start) => {
                let registers = &self.context.warp.registers;
                let to = start.to.addresses(registers, step.sources[0]);
                let from = start.from.addresses(registers, step.sources[1]);
                for lane in lanes(active) {
                    for word in (0..start.bytes).step_by(4) {
                        let tag =
                            self.load(lane, from[lane].wrapping_add(word), 4, step.sources[1]);
                        self.store(
                            lane,
                            to[lane].wrapping_add(word),
                            4,
                            step.sources[0],
                            (tag, None),
                        );
                    }
                }
            }
            StepKind::Offer(_) => {
                lanes(active).for_each(|lane| {
                    self.tags.offered[lane] = self.tags.get(step.sources[0], lane)
                });
            }
            StepKind::Receive(collective) => {
                for lane in lanes(active) {
                    let tag = match collective {
                        Collective::Shuffle(mode, _) => {
                            let [distance, shape] =
                                [1, 2].map(|index| value(self.context, index, lane));
                            self.decide(step.sources[1], 1 << lane);
                            self.tags.offered[shuffle_source(mode, lane, distance, shape).0]
                        }
                        _ => {
                            let members = lanes(self.context.warp.synced);
                            self.combine(
                                Effect::Compute,
                                lane,
                                &mut members.map(|other| self.tags.offered[other]).collect(),
                                Tag::NONE,
                            )
                        }
                    };
                    step.results
                        .iter()
                        .take(1)
                        .for_each(|&result| self.tags.set(result, lane, tag));
                }
            }
            StepKind::CallBuiltin(ref call) if matches!(call.builtin, Builtin::Printf) => {
                let is_tagged = |lane: usize| {
                    self.tags.steering[lane] != Tag::NONE
                        || self.tags.local[lane].tags().any(|tag| tag != Tag::NONE)
                };
                self.followed().prints_tagged |= lanes(active).any(is_tagged);
            }
            StepKind::Compute(Computation::Select(_)) => {
                self.decide(step.sources[2], active);
                for lane in lanes(active) {
                    let chosen = step.sources[usize::from(value(self.context, 2, lane) == 0)];
                    self.tags.set(step.results[0], lane, self.tags.get(chosen, lane));
                }
            }
            _ => self.compute(step, active),
        }
    }

    fn compute(&mut self, step: &Step, active: Mask) {
        if step.sources.iter().chain(&step.results).all(|&slot| self.tags.is_plain(slot)) {
            return;
        }
        let is_integer = |kind| matches!(kind, Type::Signed(_) | Type::Unsigned(_));
        let effect = match step.kind {
            StepKind::Compute(
                Computation::Move(_) | Computation::Pack(..) | Computation::Unpack(..),
            ) => Effect::Copy,
            // nvcc widens a byte as it passes through a register.
            StepKind::Compute(Computation::Convert(conversion))
                if is_integer(conversion.from) && is_integer(conversion.to.kind) =>
            {
                Effect::Copy
            }
            StepKind::Compute(_) => Effect::Compute,
            _ => Effect::Copy,
        };
        let mut sources = Vec::new();
        for lane in lanes(active) {
            sources.clear();
            sources.extend(step.sources.iter().map(|&slot| self.tags.get(slot, lane)));
            let value = |index: usize| self.context.warp.registers.get(step.sources[index], lane);
            let unused = unused_source(step, value)
                .map_or(Tag::NONE, |index| std::mem::take(&mut sources[index]));
            let tag = self.combine(effect, lane, &mut sources, unused);
            step.results.iter().for_each(|&result| self.tags.set(result, lane, tag));
        }
    }

    fn access(&mut self, step: &Step, access: MemoryAccess, lane: usize, address: u64) {
        let (width, base) = (access.kind.bits() / 8, step.sources[0]);
        let addresses = (0..).map(|element| address.wrapping_add(element * u64::from(width)));
        let width = width as u8;
        match access.op {
            AccessOp::Load => {
                // A result may take the place of the base, so none is set until all are known.
                let mut loaded = [Tag::NONE; 4];
                for (tag, address) in loaded.iter_mut().zip(addresses).take(step.results.len()) {
                    *tag = self.load(lane, address, width, base);
                }
                step.results
                    .iter()
                    .zip(loaded)
                    .for_each(|(&result, tag)| self.tags.set(result, lane, tag));
            }
            AccessOp::Store => {
                for (&source, address) in step.sources[1..].iter().zip(addresses) {
                    let bits = self.context.warp.registers.get(source, lane);
                    self.store(
                        lane,
                        address,
                        width,
                        base,
                        (self.tags.get(source, lane), Some(bits)),
                    );
                }
            }
            AccessOp::Atomic { .. } => {
                let Some(place) = self.locate(lane, address, width) else { return };
                // As with their values, blocks that do not talk to each other do not see these.
                let is_deferred = matches!(place.space, PlaceKind::Global(_))
                    && !self.context.launch.kernel.communicates;
                let old =
                    if is_deferred { Tag::NONE } else { self.load(lane, address, width, base) };
                let operands = step.sources[1..].iter().map(|&slot| self.tags.get(slot, lane));
                let sources: Vec<Tag> = operands.chain([old]).collect();
                let steering = [self.tags.get(base, lane), self.tags.steering[lane]];
                let bits =
                    step.sources.last().map(|&slot| self.context.warp.registers.get(slot, lane));
                let event = self.event(Effect::Update(place), lane, bits);
                let (tag, site) =
                    (self.plan.lineage.derive(&event, &sources, &steering), self.site);
                match is_deferred {
                    true => self.followed().updates.push((place, site, tag)),
                    false => self.put(lane, place, tag),
                }
                step.results.iter().for_each(|&result| self.tags.set(result, lane, old));
            }
        }
    }

    /// Gives nothing for the launch's parameters, and for an address that is out of bounds.
    fn locate(&mut self, lane: usize, address: u64, bytes: u8) -> Option<Place> {
        let offset = address % WINDOW_BYTES;
        let (space, offset) = match address - offset {
            SHARED_WINDOW => (PlaceKind::Shared, offset),
            LOCAL_WINDOW => (PlaceKind::Local, offset),
            _ => {
                let allocation = self.context.memory.at(address)?;
                let (id, start) = (allocation.id, allocation.range.start);
                let thread = self.thread(lane);
                let (site, followed) = (self.site, self.followed());
                followed.sites.insert(site);
                if followed.threads.len() < 2 && !followed.threads.contains(&thread) {
                    followed.threads.push(thread);
                }
                (PlaceKind::Global(id), address - start)
            }
        };
        offset.is_multiple_of(bytes.into()).then_some(Place { space, offset, bytes })
    }

    fn load(&mut self, lane: usize, address: u64, bytes: u8, base: Slot) -> Tag {
        let steering = [self.tags.get(base, lane)];
        let Some(place) = self.locate(lane, address, bytes) else { return steering[0] };
        let followed =
            self.context.effects.followed.as_deref().expect("only then is a block followed");
        let (own, earlier) = match place.space {
            PlaceKind::Global(id) => {
                (followed.stored.get(&id).map(|(tags, _)| tags), self.plan.memory.stored(id))
            }
            PlaceKind::Shared => (Some(&followed.shared), None),
            PlaceKind::Local => (Some(&self.tags.local[lane]), None),
        };
        let (mut sources, mut count, mut supply) = ([Tag::NONE; 8], 0, None);
        let layers = [own, earlier].map(|tags| tags.map(|tags| tags.of(place)).unwrap_or_default());
        for byte in 0..usize::from(bytes) {
            match (layers.iter().find_map(|tags| tags[byte]), place.space) {
                (Some(tag), _) if !sources[..count].contains(&tag) => {
                    (sources[count], count) = (tag, count + 1)
                }
                (None, PlaceKind::Global(id)) if supply.is_none() => {
                    supply = Some(self.plan.memory.supply_at(id, place.offset + byte as u64));
                }
                _ => {}
            }
        }
        self.derive(Effect::Load(place, supply), lane, &sources[..count], &steering)
    }

    fn store(
        &mut self,
        lane: usize,
        address: u64,
        bytes: u8,
        base: Slot,
        (value, bits): (Tag, Option<u64>),
    ) {
        let Some(place) = self.locate(lane, address, bytes) else { return };
        let steering = [self.tags.get(base, lane), self.tags.steering[lane]];
        let event = self.event(Effect::Store(place), lane, bits);
        self.put(lane, place, self.plan.lineage.derive(&event, &[value], &steering));
    }

    fn put(&mut self, lane: usize, place: Place, tag: Tag) {
        let site = self.site;
        match place.space {
            PlaceKind::Global(id) => {
                let (tags, last_site) = self.followed().stored.entry(id).or_default();
                *last_site = site;
                tags.set(place, tag);
            }
            PlaceKind::Shared => self.followed().shared.set(place, tag),
            PlaceKind::Local => self.tags.local[lane].set(place, tag),
        }
    }
}
