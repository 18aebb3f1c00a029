//! Why an answer is wrong: a small case that shows it, and where one wrong value came from.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Layout, Number, Site, WrongValues};

/// It is gathered for one case, after that has failed. No score depends on it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    pub small: Option<SmallCase>,
    /// This is absent if the values could not be followed. A hidden case has that of its small one.
    pub traced: Option<Traced>,
    /// The arrays that came back from the GPU are right, although the answer is not.
    pub is_right_on_gpu: bool,
}

/// The smallest call that was seen to fail. It owes nothing to a hidden case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SmallCase {
    pub args: Vec<String>,
    pub wrong: Option<WrongValues>,
    /// Its inputs, the right result and the program's, if they are small enough to show whole.
    pub listing: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Traced {
    pub is_of_small_case: bool,
    /// Its first wrong element is the one that was followed. Without it, the whole result was.
    pub wrong: Option<WrongValues>,
    pub own: Provenance,
    /// What the right value depends on, if that is known.
    pub answer: Option<Vec<Dependence>>,
    /// A function's inputs, by their digests.
    pub layouts: Vec<(u64, Layout)>,
}

/// What the CPU device is asked about a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// Without one, it is about all that kernels wrote and the host got back.
    pub element: Option<Element>,
    /// The inputs that the value should depend on. The device says what became of one that it does not.
    pub wanted: Vec<Dependence>,
    /// Values on the way to the right one, in order of size.
    pub milestones: Vec<f32>,
    /// For how many ticks values are followed.
    pub ticks: u64,
    /// Only this block is followed. Without it, following starts with the run's first blocks.
    pub only: Option<BlockOfRun>,
}

/// A thread block, by the index of its launch in the run and its own index in the grid.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockOfRun {
    pub launch: usize,
    pub block: u64,
}

/// What a run shows about how to follow it further.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Survey {
    /// The ticks of all its launches.
    pub ticks: u64,
    /// The last block to store the element that was asked about.
    pub storer: Option<BlockOfRun>,
}

/// A value in an array that comes back to the host. Runs agree on an array's bytes, not its address.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Element {
    pub digest: u64,
    pub offset: u64,
    pub bytes: u8,
}

impl Element {
    pub fn of(array: &[u8], number: Number, index: u64) -> Element {
        let bytes = number.bytes() as u8;
        Element { digest: digest_of(array), offset: index * u64::from(bytes), bytes }
    }
}

pub fn digest_of(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

/// Ranges of offsets, which are in order and do not touch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ranges(pub Vec<Range<u64>>);

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Ranges {
        let mut all: Vec<Range<u64>> =
            ranges.into_iter().filter(|range| !range.is_empty()).collect();
        all.sort_unstable_by_key(|range| range.start);
        all.dedup_by(|next, kept| {
            (next.start <= kept.end).then(|| kept.end = kept.end.max(next.end)).is_some()
        });
        Ranges(all)
    }
}

impl Ranges {
    pub fn without(&self, other: &Ranges) -> Ranges {
        let pieces = |range: &Range<u64>| {
            let holes = &other.0[other.0.partition_point(|hole| hole.end <= range.start)..];
            let holes: Vec<_> = holes.iter().take_while(|hole| hole.start < range.end).collect();
            let starts = [range.start].into_iter().chain(holes.iter().map(|hole| hole.end));
            let ends = holes.iter().map(|hole| hole.start).chain([range.end]);
            starts.zip(ends).map(|(start, end)| start..end).collect::<Vec<_>>()
        };
        self.0.iter().flat_map(pieces).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }
}

/// The bytes of one of the host's arrays that a value depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependence {
    pub digest: u64,
    /// Those that it is computed from, or that chose an address on its way.
    pub used: Ranges,
    /// Those too that were only compared, or were multiplied by 0.
    pub seen: Ranges,
    /// No input at all is used, as for a label or a count. A branch that is not taken leaves no
    /// trace, so such a value may depend on more than it has seen.
    pub is_chosen: bool,
}

impl Dependence {
    /// What this value is computed from and another never sees or, if there is none, only compares.
    pub fn missing_from(&self, other: &Dependence) -> Ranges {
        let unseen = self.used.without(&other.seen);
        // Two programs may pick different ones of several equal elements, as for a maximum.
        let uses_fewer = !other.used.is_empty() && other.used.count() < self.used.count();
        if unseen.is_empty() && uses_fewer { self.used.without(&other.used) } else { unseen }
    }
}

/// The CPU device's answer. A `line` is an index into `lines`, a `launch` into `launches`, and a
/// `call` into `calls`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    pub lines: Vec<Site>,
    pub calls: Vec<Site>,
    pub launches: Vec<TracedLaunch>,
    /// Every step on the value's way was followed, so what it does not depend on is known too.
    pub is_complete: bool,
    pub inputs: Vec<TracedInput>,
    /// What each line did towards the value, in order.
    pub story: Vec<Passage>,
    /// What stored into the value's array, if every launch was followed.
    pub writers: Option<Writers>,
    /// The call that last set the value, if no kernel did.
    pub set_by: Option<usize>,
    pub loss: Option<Loss>,
    pub oddities: Vec<(Oddity, usize)>,
    /// The values on its way that are unlikely to be met by chance. No report holds them.
    pub milestones: Vec<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub survey: Option<Survey>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TracedLaunch {
    pub kernel: String,
    pub call: usize,
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TracedInput {
    pub dependence: Dependence,
    pub array: DeviceArray,
    pub element_bytes: u64,
    /// What any thread read, if every launch was followed.
    pub read: Option<Ranges>,
    /// Each line that reads it, with a launch in which it does.
    pub loads: Vec<(usize, usize)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceArray {
    /// The call that allocated it.
    Allocated(usize),
    Variable(String),
    Shared,
    Unnamed,
}

/// What one line did in one launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Passage {
    pub launch: usize,
    pub line: usize,
    /// The first few times that a thread did it, and the last.
    pub visits: Vec<Visit>,
    pub left_out: u64,
    /// These hold for all the visits.
    pub reads: Vec<DeviceArray>,
    pub stores: Vec<DeviceArray>,
    pub computes: bool,
    /// All that it did leads to one of the question's milestones, so it is probably right.
    pub is_cleared: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Visit {
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub reads: Vec<Cell>,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    OnlyReads,
    Computes(Option<Value>),
    Stores(Cell),
    /// An atomic. The value is its operand.
    Updates(Cell),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    pub array: DeviceArray,
    pub offset: u64,
    pub bytes: u8,
    pub value: Option<Value>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Value(pub Number, pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Writers {
    pub array: DeviceArray,
    /// Each line, with a launch in which it stores there. If none does, the array may have been
    /// copied from another, so they are the lines that store into any.
    pub stores: Vec<(usize, usize)>,
    /// In the last such launch, some thread stored nothing.
    pub has_idle_threads: bool,
    /// Two threads of one launch stored into one element.
    pub collide: bool,
}

/// Where an input ends up that the value should depend on, and does not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loss {
    pub input: usize,
    pub offset: u64,
    pub launch: usize,
    pub line: usize,
    /// This is absent if it is never stored.
    pub cell: Option<Cell>,
    pub overwritten_by: Option<usize>,
}

/// Something on the value's way that is seldom meant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Oddity {
    /// It reads an output before anything has set it.
    ReadsGarbage,
    /// A sum of this size is cut down to a byte.
    Wraps(u64),
    /// It makes an infinity or a NaN out of ordinary numbers.
    NotFinite,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_joined_and_cut() {
        let all: Ranges = [8..12, 0..4, 4..6, 10..20].into_iter().collect();
        assert_eq!(all.0, [0..6, 8..20]);
        assert_eq!(all.without(&Ranges(vec![2..3, 5..9, 19..30])).0, [0..2, 3..5, 9..19]);
        assert!(all.without(&all).is_empty());
    }
}
