//! Goes back from a value to the inputs that it depends on, and forwards from one that it lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Action, Node, Nodes};
use super::{Target, Tracer};
use crate::arrays::{unwritten_bits, value_of};
use crate::cuda::source_map::SourceMap;
use crate::emulator::interpret::follow::{Place, PlaceKind, Supply};
use crate::emulator::memory::{Memory, Origin};
use crate::evidence::{
    Cell, Dependence, DeviceArray, Loss, Oddity, Provenance, Ranges, Site, Survey, TracedInput,
    Value, Writers,
};

/// The answer is one record, which must stay short.
const MAX_RANGES: usize = 2048;
const MAX_MILESTONES: usize = 4096;
const MAX_INPUTS: usize = 12;

pub(super) struct Inquiry<'a> {
    pub tracer: &'a Tracer,
    pub nodes: &'a Nodes,
    memory: &'a Memory,
    map: &'a SourceMap,
    lines: Vec<Site>,
    known_lines: FxHashMap<(u32, u32), usize>,
}

/// What the threads read of one of the host's arrays.
#[derive(Default)]
struct Reads {
    allocation: usize,
    element_bytes: u64,
    used: Vec<Range<u64>>,
    seen: Vec<Range<u64>>,
    all: Vec<Range<u64>>,
    loads: BTreeSet<(u32, u32)>,
}

/// Small whole numbers, halves and quarters turn up everywhere, so they prove nothing.
fn milestone(node: &Node) -> Option<f32> {
    let Value(number, bits) = node.value().filter(|_| node.action == Action::Compute)?;
    let value = value_of(number, bits) as f32;
    (value.is_normal() && ((value * 4.0).fract() != 0.0 || value.abs() > 256.0)).then_some(value)
}

fn milestones<'n>(nodes: impl Iterator<Item = &'n Node>) -> Vec<f32> {
    let mut values: Vec<f32> = nodes.filter_map(milestone).take(MAX_MILESTONES).collect();
    values.sort_unstable_by(f32::total_cmp);
    values.dedup();
    values
}

impl<'a> Inquiry<'a> {
    pub fn new(
        tracer: &'a Tracer,
        nodes: &'a Nodes,
        memory: &'a Memory,
        map: &'a SourceMap,
    ) -> Inquiry<'a> {
        Inquiry { tracer, nodes, memory, map, lines: Vec::new(), known_lines: FxHashMap::default() }
    }

    pub fn answer(mut self, target: &Target) -> Provenance {
        let (tracer, nodes) = (self.tracer, self.nodes);
        let [used, seen] =
            [false, true].map(|with_steering| nodes.ancestors(&target.roots, with_steering));
        // A label or a count is not computed from the input, but chosen by comparing it.
        let is_chosen =
            !(0..used.len()).any(|index| used[index] && self.input_of(&nodes.all[index]).is_some());
        let way = nodes.in_order(if is_chosen { &seen } else { &used });
        let is_all_followed =
            tracer.launches.iter().all(|launch| launch.is_whole) && tracer.unfollowed.is_empty();
        let supply = target.place.filter(|_| target.roots.is_empty()).map(|(_, supply)| supply);
        let is_unsure = |index: usize| {
            let node = &nodes.all[index];
            let is_partial = matches!(node.action, Action::Update(_))
                && !tracer.launches[node.launch as usize].is_whole;
            seen[index]
                && (is_partial
                    || matches!(nodes.access(node), Some((_, Some(Supply::Unfollowed(_))))))
        };
        let mut inputs = self.inputs([&used, &seen], is_chosen, is_all_followed);
        let is_long = |input: &TracedInput| {
            [&input.dependence.used, &input.dependence.seen]
                .iter()
                .any(|set| set.0.len() > MAX_RANGES)
        };
        let is_complete = target.is_complete
            && !matches!(supply, Some(Supply::Unfollowed(_)))
            && !(0..seen.len()).any(is_unsure)
            && inputs.len() <= MAX_INPUTS
            && !inputs.iter().any(is_long);
        inputs.retain(|input| !is_long(input));
        inputs.truncate(MAX_INPUTS);
        Provenance {
            story: self.story(&way, &self.cleared(&way), is_chosen),
            milestones: milestones(way.iter().rev().map(|&index| &nodes.all[index])),
            writers: target
                .place
                .filter(|_| is_all_followed)
                .map(|(allocation, _)| self.writers(allocation)),
            set_by: match supply {
                Some(Supply::Host { site, .. }) => site,
                Some(Supply::Fill(site)) => Some(site),
                Some(Supply::Unfollowed(_)) | None => None,
            },
            loss: self
                .loss(&inputs, way.last().map(|&last| &nodes.all[last]))
                .filter(|_| is_complete && is_all_followed),
            oddities: self.oddities(&way),
            launches: tracer.launches.iter().map(|launch| launch.shape.clone()).collect(),
            calls: Vec::new(),
            survey: Some(Survey { ticks: tracer.ticks, storer: target.storer }),
            is_complete,
            inputs,
            lines: self.lines,
        }
    }

    /// For each node, whether a value that is also on the right one's way is computed from it.
    fn cleared(&self, way: &[usize]) -> Vec<bool> {
        let known = &self.tracer.question.milestones;
        let is_known = |value: f32| {
            let margin = value.abs() * 4e-6;
            known
                .get(known.partition_point(|&other| other < value - margin))
                .is_some_and(|&next| next <= value + margin)
        };
        let met = way
            .iter()
            .copied()
            .filter(|&index| milestone(&self.nodes.all[index]).is_some_and(is_known));
        self.nodes.ancestors(&met.collect::<Vec<_>>(), false)
    }

    pub fn line_of(&mut self, node: &Node) -> usize {
        self.line_at(node.launch, node.site)
    }

    fn line_at(&mut self, launch: u32, site: u32) -> usize {
        *self.known_lines.entry((launch, site)).or_insert_with(|| {
            let place = self
                .map
                .site(self.tracer.launches[launch as usize].code.source_lines(site as usize));
            self.lines.iter().position(|known| *known == place).unwrap_or_else(|| {
                self.lines.push(place);
                self.lines.len() - 1
            })
        })
    }

    /// Each line of these, with the last launch that it is in.
    fn lines_among(&mut self, sites: BTreeSet<(u32, u32)>) -> Vec<(usize, usize)> {
        let lines =
            sites.into_iter().map(|(launch, site)| (self.line_at(launch, site), launch as usize));
        lines.collect::<BTreeMap<_, _>>().into_iter().collect()
    }

    pub fn array(&self, space: PlaceKind) -> DeviceArray {
        let PlaceKind::Global(id) = space else { return DeviceArray::Shared };
        match &self.memory.allocation(id).origin {
            Origin::Call { site, .. } => DeviceArray::Allocated(*site),
            Origin::Variable { name, .. } => DeviceArray::Variable(name.clone()),
            Origin::Runtime => DeviceArray::Unnamed,
        }
    }

    pub fn cell(&self, node: &Node) -> Option<Cell> {
        let (Place { space, offset, bytes }, _) = self.nodes.access(node)?;
        Some(Cell { array: self.array(space), offset, bytes, value: node.value() })
    }

    /// The digest of the host's array that a node loads from, and the bytes that it loads.
    fn input_of(&self, node: &Node) -> Option<(u64, Range<u64>)> {
        let (place, Some(Supply::Host { allocation, offset, .. })) = self.nodes.access(node)?
        else {
            return None;
        };
        let upload = self.tracer.uploads.iter().rfind(|upload| {
            upload.allocation == allocation
                && upload.offsets.contains(&offset)
                && upload.first_launch <= node.launch
        })?;
        let start = offset - upload.offsets.start;
        Some((upload.digest?, start..start + u64::from(place.bytes)))
    }

    fn inputs(
        &mut self,
        [used, seen]: [&[bool]; 2],
        is_chosen: bool,
        is_all_followed: bool,
    ) -> Vec<TracedInput> {
        let mut found: Vec<(u64, Reads)> = Vec::new();
        for upload in &self.tracer.uploads {
            let is_new = |digest: &u64| {
                found.len() <= MAX_INPUTS && found.iter().all(|(known, _)| known != digest)
            };
            let reads = Reads { allocation: upload.allocation, ..Reads::default() };
            found.extend(upload.digest.filter(is_new).map(|digest| (digest, reads)));
        }
        for (index, node) in self.nodes.all.iter().enumerate() {
            let Some((digest, bytes)) = self.input_of(node) else { continue };
            let Some((_, reads)) = found.iter_mut().find(|(known, _)| *known == digest) else {
                continue;
            };
            reads.element_bytes = reads.element_bytes.max(bytes.end - bytes.start);
            reads.used.extend(used[index].then(|| bytes.clone()));
            reads.seen.extend(seen[index].then(|| bytes.clone()));
            reads.all.push(bytes);
            reads.loads.insert((node.launch, node.site));
        }
        let input = |(digest, reads): (u64, Reads)| TracedInput {
            dependence: Dependence {
                digest,
                used: Ranges::from_iter(reads.used),
                seen: Ranges::from_iter(reads.seen),
                is_chosen,
            },
            array: self.array(PlaceKind::Global(reads.allocation)),
            element_bytes: reads.element_bytes,
            read: Some(Ranges::from_iter(reads.all))
                .filter(|read| is_all_followed && read.0.len() <= MAX_RANGES),
            loads: self.lines_among(reads.loads),
        };
        found.into_iter().map(input).collect()
    }

    fn writers(&mut self, allocation: usize) -> Writers {
        let (mut sites, mut threads, mut owners) =
            (BTreeSet::new(), FxHashSet::default(), FxHashMap::default());
        let (mut others, mut collide) = (BTreeSet::new(), false);
        for node in self.nodes.all.iter().filter(|node| !matches!(node.action, Action::Load(_))) {
            let Some((place, _)) = self.nodes.access(node) else { continue };
            others.extend((place.space != PlaceKind::Shared).then_some((node.launch, node.site)));
            if place.space == PlaceKind::Global(allocation) {
                sites.insert((node.launch, node.site));
                threads.insert((node.launch, node.thread));
                let owner = *owners.entry((node.launch, place.offset)).or_insert(node.thread);
                collide |= owner != node.thread && matches!(node.action, Action::Store(_));
            }
        }
        let has_idle_threads = sites.last().is_none_or(|&(last, _)| {
            let shape = &self.tracer.launches[last as usize].shape;
            let launched: u64 =
                shape.grid.iter().chain(&shape.block).map(|&side| u64::from(side)).product();
            (threads.iter().filter(|(launch, _)| *launch == last).count() as u64) < launched
        });
        Writers {
            array: self.array(PlaceKind::Global(allocation)),
            stores: self.lines_among(if sites.is_empty() { others } else { sites }),
            has_idle_threads,
            collide,
        }
    }

    /// Follows the first wanted element that the value lacks, as far as it goes. `last` made the value.
    fn loss(&mut self, inputs: &[TracedInput], last: Option<&Node>) -> Option<Loss> {
        let nodes = self.nodes;
        let (input, offset) = inputs.iter().enumerate().find_map(|(index, own)| {
            let wanted = self
                .tracer
                .question
                .wanted
                .iter()
                .find(|wanted| wanted.digest == own.dependence.digest)?;
            Some((index, wanted.missing_from(&own.dependence).0.first()?.start))
        })?;
        let digest = inputs[input].dependence.digest;
        let reached = nodes.descendants(|index| {
            self.input_of(&nodes.all[index])
                .is_some_and(|(from, bytes)| from == digest && bytes.contains(&offset))
        });
        let block_of = |node: &Node| (node.launch, node.thread.map(|(block, _)| block));
        let ends = nodes.in_order(&reached).into_iter().filter(|&index| {
            matches!(
                nodes.all[index].action,
                Action::Compute | Action::Store(_) | Action::Update(_) | Action::Load(_)
            )
        });
        // Other elements use it too, so what the value's own block and thread did with it tells most.
        let nearness = |&index: &usize| {
            let node = &nodes.all[index];
            last.map(|last| {
                (
                    block_of(node) == block_of(last),
                    block_of(node) == block_of(last) && node.thread == last.thread,
                )
            })
        };
        let end = ends.max_by_key(nearness)?;
        let node = &nodes.all[end];
        let cell = self.cell(node).filter(|_| !matches!(node.action, Action::Load(_)));
        let place = nodes.access(node).map(|(place, _)| place).filter(|_| cell.is_some());
        let overwrites = |later: &&Node| {
            let is_same_memory = place.is_some_and(|place| place.space != PlaceKind::Shared)
                && later.launch > node.launch
                || block_of(later) == block_of(node);
            matches!(later.action, Action::Store(_))
                && is_same_memory
                && nodes.access(later).map(|(place, _)| place) == place
        };
        let overwritten_by =
            nodes.all[end + 1..].iter().find(overwrites).map(|later| self.line_of(later));
        Some(Loss {
            input,
            offset,
            launch: node.launch as usize,
            line: self.line_of(node),
            cell,
            overwritten_by,
        })
    }

    fn oddities(&mut self, way: &[usize]) -> Vec<(Oddity, usize)> {
        let nodes = self.nodes;
        let is_finite = |node: &Node| {
            node.value().is_none_or(|Value(number, bits)| value_of(number, bits).is_finite())
        };
        let mut found: Vec<(Oddity, usize)> = Vec::new();
        for node in way.iter().map(|&index| &nodes.all[index]) {
            let mut parents = nodes.parents(node, false).map(|parent| &nodes.all[parent]);
            let (value, access) = (node.value(), nodes.access(node));
            let oddity = match (node.action, value) {
                (Action::Load(_), Some(Value(number, bits)))
                    if matches!(access, Some((_, Some(Supply::Fill(_))))) =>
                {
                    (bits == unwritten_bits(number)).then_some(Oddity::ReadsGarbage)
                }
                (Action::Compute, Some(Value(number, _))) if number.is_float() => {
                    (!is_finite(node) && parents.all(is_finite)).then_some(Oddity::NotFinite)
                }
                (Action::Compute | Action::Store(_), Some(Value(number, bits)))
                    if !number.is_float() && bits > 0 =>
                {
                    let sum = parents
                        .next()
                        .filter(|sum| sum.action == Action::Compute && parents.next().is_none());
                    let sum = sum
                        .and_then(Node::value)
                        .filter(|sum| !sum.0.is_float() && (256..1 << 15).contains(&sum.1));
                    sum.filter(|sum| sum.1 % 256 == bits).map(|sum| Oddity::Wraps(sum.1))
                }
                _ => None,
            };
            let is_new = |oddity: &Oddity| {
                found.iter().all(|(known, _)| {
                    std::mem::discriminant(known) != std::mem::discriminant(oddity)
                })
            };
            if let Some(oddity) = oddity.filter(is_new) {
                found.push((oddity, self.line_of(node)));
            }
        }
        found
    }
}
