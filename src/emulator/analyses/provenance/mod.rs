//! Answers a question about one value that comes back to the host: what it was computed from.
//!
//! This file records the run as a `graph`. `answer` then goes back from the value, and `story` says
//! what each line did on its way.

mod answer;
mod graph;
mod story;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use self::graph::{Graph, Nodes, index_of};
use super::EndedLaunch;
use crate::cuda::source_map::SourceMap;
use crate::emulator::budget::Ticks;
use crate::emulator::interpret::follow::{
    FollowPlan, Followed, MemoryTags, Place, PlaceKind, Supply, Tag, can_follow,
};
use crate::emulator::interpret::{Watch, Watches};
use crate::emulator::ir::KernelCode;
use crate::emulator::launch::QueuedKernel;
use crate::emulator::memory::{Allocation, Memory};
use crate::evidence::{BlockOfRun, Element, Question, Record, Space, TracedLaunch, digest_of};

/// Nothing is followed after this many.
const MAX_LAUNCHES: usize = 1024;

struct Launch {
    code: Rc<KernelCode>,
    shape: TracedLaunch,
    is_whole: bool,
}

/// Bytes that the host gave to the device.
struct Upload {
    allocation: usize,
    offsets: Range<u64>,
    /// The copy may still be under way, so this is taken when the next kernel starts.
    digest: Option<u64>,
    first_launch: u32,
}

/// The value that the question is about.
#[derive(Default)]
struct Target {
    roots: Vec<usize>,
    /// Its allocation, and where its bytes came from if no kernel stored them. The whole result has none.
    place: Option<(usize, Supply)>,
    is_complete: bool,
    storer: Option<BlockOfRun>,
}

pub struct Tracer {
    question: Question,
    /// The ticks of all the launches so far.
    ticks: u64,
    /// For each allocation, the last block that stored where the element would be in it.
    storers: HashMap<usize, BlockOfRun>,
    graph: Graph,
    tags: MemoryTags,
    launches: Vec<Launch>,
    uploads: Vec<Upload>,
    /// The allocations that work which was not followed has written.
    unfollowed: HashSet<usize>,
    has_downloaded: bool,
    /// A kernel ran after a copy to the host, so values may have passed through the host unseen.
    has_round_trip: bool,
    target: Option<Target>,
}

impl Tracer {
    pub fn new(question: Question) -> Tracer {
        Tracer {
            question,
            ticks: 0,
            storers: HashMap::new(),
            graph: Graph::default(),
            tags: MemoryTags::default(),
            launches: Vec::new(),
            uploads: Vec::new(),
            unfollowed: HashSet::new(),
            has_downloaded: false,
            has_round_trip: false,
            target: None,
        }
    }

    fn nodes(&mut self) -> &mut Nodes {
        self.graph.0.get_mut().expect("adding a node does not panic")
    }

    pub fn start_launch(&mut self, memory: &Memory) {
        let first_launch = self.launches.len() as u32;
        self.nodes().launch = first_launch;
        self.has_round_trip |= self.has_downloaded;
        for managed in memory.managed() {
            if self.uploads.iter().all(|upload| upload.allocation != managed.id) {
                let offsets = 0..managed.range.end - managed.range.start;
                self.uploads.push(Upload {
                    allocation: managed.id,
                    offsets,
                    digest: None,
                    first_launch,
                });
            }
        }
        for upload in self.uploads.iter_mut().rev().take_while(|upload| upload.digest.is_none()) {
            let start = memory.allocation(upload.allocation).range.start;
            upload.digest = Some(digest_of(
                memory.bytes(start + upload.offsets.start..start + upload.offsets.end),
            ));
        }
    }

    pub fn plan(&self, queued: &QueuedKernel) -> Option<FollowPlan<'_>> {
        let Question { ticks, only, .. } = self.question;
        let left = match only {
            Some(only) if only.launch == self.launches.len() => ticks,
            Some(_) => 0,
            None => ticks.saturating_sub(self.ticks),
        };
        let (allowance, only) = (Ticks(left), only.map(|only| only.block));
        let plan = FollowPlan { lineage: &self.graph, memory: &self.tags, allowance, only };
        (left > 0 && self.launches.len() < MAX_LAUNCHES && can_follow(&queued.code)).then_some(plan)
    }

    /// Which array has the element shows only when it comes back, so its place is watched in each.
    pub fn watches(&self, queued: &QueuedKernel, memory: &Memory) -> Watches {
        let place_in = |allocation: &Allocation| {
            let Element { offset, bytes, .. } = self.question.element?;
            let (start, bytes) = (allocation.range.start + offset, u64::from(bytes));
            let watch = Watch { range: start..start + bytes, was_written: false };
            allocation.holds(start, bytes).then_some(watch)
        };
        let watches: Vec<_> = memory.pointed_at(&queued.parameters).filter_map(place_in).collect();
        Watches::new(watches.iter())
    }

    /// `versions` are those that memory had before the launch.
    pub fn add_launch(
        &mut self,
        ended: &EndedLaunch,
        followed: Option<Followed>,
        versions: &[u64; 64],
    ) {
        let EndedLaunch { queued, outcome, memory, .. } = *ended;
        let mut followed = followed.unwrap_or_default();
        self.tags.settle(&mut followed, &self.graph);
        let is_whole = followed.whole_blocks == queued.blocks();
        self.ticks += outcome.ticks.0;
        let launch = self.launches.len();
        let storers =
            outcome.touchers.iter().map(|(&id, &block)| (id, BlockOfRun { launch, block }));
        self.storers.extend(storers);
        if self.launches.len() < MAX_LAUNCHES {
            let (grid, block) = (queued.launch.grid, queued.launch.block);
            let shape =
                TracedLaunch { kernel: queued.name.to_string(), call: queued.site, grid, block };
            self.launches.push(Launch { code: queued.code.clone(), shape, is_whole });
        }
        for allocation in memory.live().filter(|live| outcome.used.may_hold(live.id)) {
            let id = allocation.id;
            if !is_whole && memory.version(id) != versions[id % 64] {
                self.lose(id);
            }
            followed
                .stored
                .remove(&id)
                .into_iter()
                .for_each(|(tags, _)| self.tags.absorb(id, tags));
            if allocation.is_host_visible() {
                self.add_download(allocation, allocation.range.clone(), memory);
            }
        }
    }

    /// Work that is not followed has written this allocation.
    pub fn lose(&mut self, allocation: usize) {
        self.unfollowed.insert(allocation);
        self.tags.supply(allocation, 0..u64::MAX, Supply::Unfollowed(Tag::NONE));
    }

    /// The ranges are addresses, from the first row to the last. The host's own memory has none.
    pub fn add_copy(
        &mut self,
        sides: [Option<Range<u64>>; 2],
        is_dense: bool,
        site: usize,
        memory: &Memory,
    ) {
        let [to, from] = sides.map(|range| {
            let found =
                memory.at(range.as_ref()?.start).filter(|found| found.space != Space::Pinned)?;
            Some((found, found.offsets_of(range.as_ref()?), range?))
        });
        match (to, from) {
            (Some((to, ..)), _) if !is_dense => self.lose(to.id),
            (Some((to, offsets, _)), None) => {
                let supply =
                    Supply::Host { site: Some(site), allocation: to.id, offset: offsets.start };
                self.tags.supply(to.id, offsets.clone(), supply);
                let first_launch = self.launches.len() as u32;
                self.uploads.push(Upload {
                    allocation: to.id,
                    offsets,
                    digest: None,
                    first_launch,
                });
            }
            (Some((to, offsets, _)), Some((from, source, _))) => {
                self.tags.copy((from.id, source), (to.id, offsets.start))
            }
            (None, Some((from, _, addresses))) => {
                self.add_download(from, addresses, memory);
                self.has_downloaded = true;
            }
            (None, None) => {}
        }
    }

    pub fn add_fill(&mut self, range: Range<u64>, is_dense: bool, site: usize, memory: &Memory) {
        match memory.at(range.start) {
            Some(to) if is_dense => {
                self.tags.supply(to.id, to.offsets_of(&range), Supply::Fill(site))
            }
            Some(to) => self.lose(to.id),
            None => {}
        }
    }

    fn add_download(&mut self, from: &Allocation, addresses: Range<u64>, memory: &Memory) {
        let (offsets, stored) = (from.offsets_of(&addresses), self.tags.stored(from.id));
        let Some(element) = self.question.element else {
            let tags = stored.into_iter().flat_map(|stored| stored.tags_in(&offsets));
            let target =
                self.target.get_or_insert(Target { is_complete: true, ..Target::default() });
            target.roots.extend(tags.filter_map(index_of));
            target.is_complete &= !self.has_round_trip && !self.unfollowed.contains(&from.id);
            return;
        };
        if digest_of(memory.bytes(addresses)) == element.digest {
            let offset = offsets.start + element.offset;
            let place = Place { space: PlaceKind::Global(from.id), offset, bytes: element.bytes };
            let tags = stored.map(|stored| stored.of(place)).unwrap_or_default();
            self.target = Some(Target {
                roots: tags.into_iter().flatten().filter_map(index_of).collect(),
                place: Some((from.id, self.tags.supply_at(from.id, offset))),
                is_complete: !self.has_round_trip,
                storer: (self.storers.get(&from.id).copied())
                    .filter(|storer| offsets.start == 0 && storer.launch < MAX_LAUNCHES),
            });
        }
    }

    /// Gives nothing if the value never came back to the host.
    pub fn into_record(mut self, memory: &Memory, map: &SourceMap) -> Option<Record> {
        let (nodes, target) = (std::mem::take(self.nodes()), self.target.take()?);
        Some(Record::Provenance(Box::new(
            answer::Inquiry::new(&self, &nodes, memory, map).answer(&target),
        )))
    }
}
