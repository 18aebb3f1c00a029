//! Gives a launch the result that it had before, if nothing that it depends on has changed.
//!
//! The device is deterministic. So a launch does the same again when its kernel, its shape, its
//! arguments and the bytes of every allocation that it used are the same. Timing loops repeat such
//! launches.

use std::collections::HashMap;
use std::ops::Range;

use crate::emulator::budget::{Effort, Ticks};
use crate::emulator::grid::LaunchOutcome;
use crate::emulator::launch::QueuedKernel;
use crate::emulator::memory::{Allocation, AllocationSet, Memory};
use crate::evidence::{Activity, MAX_DEVICES};

/// A cheaper launch is quicker to run than to look up.
const MIN_REPLAY_EFFORT: Effort = Effort(200_000);
/// A costlier launch is replayed even if it could be checked or counted. Checking a repeat would
/// only search the same first blocks again.
const MAX_RERUN_EFFORT: Effort = Effort(100_000_000);
/// Hashing that leads to no replay may cost one part in this many of the launches' own effort.
const HASHING_SHARE: u64 = 32;
const MAX_LAUNCHES: usize = 256;
const MAX_SAVED_BYTES: u64 = 32 << 20;

#[derive(PartialEq, Eq, Hash)]
struct LaunchKey {
    stub: u64,
    /// The device, and those to whose memory it has access.
    reach: (usize, [bool; MAX_DEVICES]),
    shape: ([u32; 3], [u32; 3], u64),
    stack_bytes: u64,
    parameters: Vec<u8>,
}

impl LaunchKey {
    fn of(queued: &QueuedKernel, memory: &Memory) -> LaunchKey {
        let QueuedKernel { launch, device, parameters, stack_bytes, .. } = queued;
        let reach = (*device, memory.peers[*device]);
        let shape = (launch.grid, launch.block, launch.shared_bytes);
        let (stack_bytes, parameters) = (*stack_bytes, parameters.clone());
        LaunchKey { stub: launch.stub, reach, shape, stack_bytes, parameters }
    }
}

/// Some allocations, each as its id and a digest of its bytes.
type Contents = Vec<(usize, blake3::Hash)>;

struct Recording {
    before: Contents,
    /// The allocations that it changed, each with its new bytes.
    after: Vec<(Range<u64>, Vec<u8>)>,
    ticks: Ticks,
    longest_warp: Ticks,
    activity: Activity,
}

impl Recording {
    fn saved_bytes(&self) -> u64 {
        self.after.iter().map(|(_, bytes)| bytes.len() as u64).sum()
    }
}

#[derive(Default)]
struct History {
    used: AllocationSet,
    cost: Effort,
    recording: Option<Recording>,
    /// Most launches that repeat have new inputs. Each miss makes the wait for the next try longer.
    misses: u32,
    wait: u64,
}

pub(super) enum Lookup {
    /// Memory is now as the launch would have left it.
    Replayed(Box<LaunchOutcome>),
    /// The launch must run. If it is worth recording, this holds the digests of the memory that it
    /// uses.
    Run(Option<Contents>),
}

#[derive(Default)]
struct Digests {
    /// By the allocation's id, with the version that it had.
    known: HashMap<usize, (u64, blake3::Hash)>,
    hashed_bytes: u64,
}

impl Digests {
    fn contents(&mut self, memory: &Memory, used: AllocationSet) -> Contents {
        let digest = |allocation: &Allocation| {
            let (id, version) = (allocation.id, memory.version(allocation.id));
            let is_current = self.known.get(&id).is_some_and(|(known, _)| *known == version);
            if !is_current || allocation.is_host_visible() {
                let bytes = memory.bytes(allocation.range.clone());
                self.hashed_bytes += bytes.len() as u64;
                self.known.insert(id, (version, blake3::hash(bytes)));
            }
            (id, self.known[&id].1)
        };
        memory.live().filter(|allocation| used.may_hold(allocation.id)).map(digest).collect()
    }
}

#[derive(Default)]
pub(super) struct Replays {
    launches: HashMap<LaunchKey, History>,
    digests: Digests,
    saved_bytes: u64,
    /// What hashing has cost, less what replays have saved and a small part of all other work.
    debt: u64,
}

impl Replays {
    /// `is_examined` says whether running the launch would also check it or count its work.
    pub fn look_up(
        &mut self,
        queued: &QueuedKernel,
        is_examined: bool,
        memory: &mut Memory,
    ) -> Lookup {
        let history = self.launches.get_mut(&LaunchKey::of(queued, memory));
        let Some(history) = history.filter(|known| !is_examined || known.cost > MAX_RERUN_EFFORT)
        else {
            return Lookup::Run(None);
        };
        if history.wait > 0 {
            history.wait -= 1;
            return Lookup::Run(None);
        }
        if self.debt > 0 && history.recording.is_none() {
            return Lookup::Run(None);
        }
        self.digests.hashed_bytes = 0;
        let now = self.digests.contents(memory, history.used);
        self.debt += Effort::of_copy(self.digests.hashed_bytes, 1).0;
        let Some(recording) = &history.recording else { return Lookup::Run(Some(now)) };
        if recording.before != now {
            self.saved_bytes -= recording.saved_bytes();
            history.miss();
            return Lookup::Run(None);
        }
        for (range, bytes) in &recording.after {
            memory.bytes_mut(range.clone()).copy_from_slice(bytes);
        }
        let Recording { ticks, longest_warp, activity, .. } = *recording;
        let cost = Effort::of_copy(self.digests.hashed_bytes + recording.saved_bytes(), 2);
        self.debt = self.debt.saturating_sub(history.cost.0);
        let (used, rest) = (history.used, LaunchOutcome::default());
        let outcome = LaunchOutcome { ticks, longest_warp, activity, cost, used, ..rest };
        Lookup::Replayed(Box::new(outcome))
    }

    /// Learns from a launch that ran. `before` is what [`Replays::look_up`] gave for it.
    pub fn learn(
        &mut self,
        queued: &QueuedKernel,
        before: Option<Contents>,
        outcome: &LaunchOutcome,
        memory: &Memory,
    ) {
        let key = || LaunchKey::of(queued, memory);
        self.debt = self.debt.saturating_sub(outcome.cost.0 / HASHING_SHARE);
        if outcome.cost < MIN_REPLAY_EFFORT {
            // It may have cost more before it was compiled.
            self.saved_bytes -= self
                .launches
                .remove(&key())
                .and_then(|old| old.recording)
                .map_or(0, |old| old.saved_bytes());
            return;
        }
        if self.launches.len() == MAX_LAUNCHES && !self.launches.contains_key(&key()) {
            return;
        }
        let used = memory.live().filter(|allocation| outcome.used.may_hold(allocation.id));
        let bytes = used.map(|allocation| allocation.range.end - allocation.range.start).sum();
        // A launch that uses a small part of a large allocation is not worth hashing it for.
        // Its ticks count too, since an input that stays the same is hashed only once.
        if Effort::of_copy(bytes, 1).0 > 2 * outcome.cost.0.max(2 * outcome.ticks.0) {
            self.launches.entry(key()).or_default().wait = u64::MAX;
            return;
        }
        let history = self.launches.entry(key()).or_default();
        history.cost = outcome.cost;
        let used_before = std::mem::replace(&mut history.used, outcome.used);
        if used_before != outcome.used {
            self.saved_bytes -= history.recording.take().map_or(0, |old| old.saved_bytes());
            return;
        }
        let Some(before) = before else { return };
        let now = self.digests.contents(memory, outcome.used);
        let changed = now.iter().zip(&before).filter(|(now, before)| now != before);
        let ranges = changed.map(|((id, _), _)| memory.allocation(*id).range.clone());
        let bytes: u64 = ranges.clone().map(|range| range.end - range.start).sum();
        let has_only_written = outcome.stop.is_none()
            && outcome.found.is_empty()
            && !outcome.activity.contains(Activity::PRINTING);
        if !has_only_written || self.saved_bytes + bytes > MAX_SAVED_BYTES {
            return history.miss();
        }
        self.saved_bytes += bytes;
        let after = ranges.map(|range| (range.clone(), memory.bytes(range).to_vec())).collect();
        let LaunchOutcome { ticks, longest_warp, activity, .. } = *outcome;
        history.recording = Some(Recording { before, after, ticks, longest_warp, activity });
    }
}

impl History {
    fn miss(&mut self) {
        self.recording = None;
        self.wait = 16_u64.saturating_pow(self.misses) - 1;
        self.misses += 1;
    }
}
