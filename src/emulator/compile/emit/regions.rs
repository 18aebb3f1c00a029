//! The C++ functions of a kernel: one for each region between barriers, which loops over the warps,
//! and one for each device function that is not inlined.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Emitter;
use super::access::store_offsets;
use super::calls::signature;
use super::held::Target;
use crate::cuda::ptx::AccessOp;
use crate::emulator::compile::graph::{self, Exit, MAX_STEPS, Node, Operand};
use crate::emulator::compile::program::{
    Entry, FINISHED, GAVE_UP, MAX_DEPTH, Program, Request, SavedValue, WARP_HEADER,
};
use crate::emulator::compile::shapes::{Layout, Shapes};
use crate::emulator::compile::values;
use crate::emulator::ir::{KernelCode, LANES};
use crate::util::graph::components;

/// What it costs to start a warp in a region.
const WARP_COST: u64 = 16;
/// The local memory that each lane has for calls that are not inlined, unless one frame needs more.
const MAX_STACK_BYTES: usize = 8 << 10;

/// The nodes that can run between one barrier, or the start of a function, and the next.
pub(super) struct Region {
    pub start: usize,
    pub is_first: bool,
    pub nodes: Vec<usize>,
    /// The heads of its outermost loops, where a warp can also be taken over from the interpreter.
    pub heads: Vec<usize>,
    waits: bool,
}

impl Region {
    fn new(kernel: &KernelCode, nodes: &[Node], start: usize, is_first: bool) -> Region {
        let stays = |exit: &Exit| !matches!(exit, Exit::Barrier { .. });
        let onward = |node: usize| {
            if stays(&nodes[node].exit) { nodes[node].exit.targets() } else { Vec::new() }
        };
        let mut loops = components([start], onward);
        loops.retain(|cycle| cycle.len() > 1 || onward(cycle[0]).contains(&cycle[0]));
        let only_waits = |cycle: &Vec<usize>| {
            let mut blocks =
                cycle.iter().filter_map(|&node| Some(&kernel.blocks[nodes[node].block?]));
            let mut accesses =
                blocks.clone().flat_map(|block| &block.steps).filter_map(|step| step.kind.access());
            blocks.any(|block| block.polls) && accesses.all(|access| access.op == AccessOp::Load)
        };
        let heads = loops.iter().filter_map(|cycle| cycle.iter().copied().min());
        Region {
            start,
            is_first,
            nodes: graph::reachable(nodes, start, stays),
            heads: heads.filter(|&head| nodes[head].scope.is_kernel()).collect(),
            waits: nodes[start].scope.is_kernel() && loops.iter().any(only_waits),
        }
    }
}

/// The C++ for a kernel, and what the device must know to run it. `None` if the kernel is too large.
pub fn translate(kernel: &KernelCode, layout: Layout, full: usize) -> Option<(String, Program)> {
    let mut graph = graph::build(kernel)?;
    let values = values::separate(&mut graph.nodes);
    let (shapes, nodes) = (Shapes::find(kernel, &graph, &values, layout), &graph.nodes);
    let after_barrier = |node: &Node| match node.exit {
        Exit::Barrier { next, .. } => Some(Region::new(kernel, nodes, next, false)),
        _ => None,
    };
    let mut firsts = graph.starts().map(|start| Region::new(kernel, nodes, start, true));
    let regions: Vec<_> =
        firsts.next().into_iter().chain(nodes.iter().filter_map(after_barrier)).collect();
    let functions: Vec<_> = firsts.collect();
    let all = || regions.iter().chain(&functions);
    let steps = all().flat_map(|region| &region.nodes).map(|&node| nodes[node].ops.len() + 1);
    (steps.sum::<usize>() <= MAX_STEPS).then_some(())?;

    let frame_of = |region: &Region| {
        region.nodes.iter().map(|&node| nodes[node].scope.frame_end).max().unwrap_or(0)
    };
    let [own, called] =
        [&regions, &functions].map(|some| some.iter().map(frame_of).max().unwrap_or(0));
    let local_bytes = own + (MAX_DEPTH * called).min(MAX_STACK_BYTES).max(called);
    let mut emitter = Emitter {
        kernel,
        nodes,
        values: &values,
        shapes: &shapes,
        target: Target { full, row: layout.row },
        store_offsets: store_offsets(nodes),
        saved: FxHashMap::default(),
        local: 0,
        last_stack: local_bytes - called,
        waits: regions.iter().filter(|region| region.waits).map(|region| region.start).collect(),
        requests: vec![Request::Report],
        temporaries: 0,
        invariants: String::new(),
        node: 0,
        text: String::new(),
        cost: 0,
        checked: FxHashMap::default(),
    };
    let saved = emitter.place_saved_values(all());
    let warp_bytes = emitter.local + LANES * local_bytes;
    let mut source = preamble(full);
    source.extend(graph.outlined.iter().map(|&(function, _)| signature(function) + ";\n"));
    for (&(function, _), region) in graph.outlined.iter().zip(&functions) {
        source += &emitter.function(function, region);
    }
    for region in &regions {
        source += &emitter.region(region, warp_bytes);
    }
    let call = |region: &Region| {
        format!("case {0}: region = region{0}(f, first, next); break;\n", region.start)
    };
    source += &format!(
        "extern \"C\" u32 run(Frame *f, u32 region, u32 first, u32 next) {{
        for (; region < GAVE_UP; first = 0, next = FINISHED) {{
        switch (region) {{ {} }}
        f->voted = f->voting, f->voting = {{}};
        if (f->pauses && (false {})) break;
        }} return region; }}\n",
        regions.iter().map(call).collect::<String>(),
        emitter.waits.iter().map(|start| format!("|| region == {start}")).collect::<String>()
    );
    let entries = regions.iter().flat_map(|region| emitter.entries(region)).collect();
    let specials = saved.into_iter().filter(|&value| emitter.is_special(value));
    let specials = specials.map(|value| emitter.saved_value(value)).collect();
    let Emitter { requests, local, .. } = emitter;
    Some((source, Program { layout, entries, specials, requests, local, local_bytes, warp_bytes }))
}

fn preamble(full: usize) -> String {
    let mut text = format!("const unsigned GAVE_UP = {GAVE_UP}, FINISHED = {FINISHED};\n");
    text += include_str!("../cpp/frame.h");
    for (space, lanes) in [("one", 1), ("half", full / 2), ("full", full)] {
        let (list, items) = (space.to_uppercase(), (0..lanes).map(|lane| format!("item({lane})")));
        text += &format!(
            "#define FOR_{list}(item) {}\n#define FOR_EACH FOR_{list}\n#define LANES {lanes}\n\
             namespace {space} {{\n{}{}}}\n",
            items.collect::<Vec<_>>().join(", "),
            include_str!("../cpp/lanes.h"),
            include_str!("../cpp/numbers.h"),
        );
    }
    text + include_str!("../cpp/halves.h")
        + include_str!("../cpp/scattered.h")
        + include_str!("../cpp/local.h")
}

impl Emitter<'_> {
    /// Gives a place in the saved state to each value that needs one, and returns those values.
    fn place_saved_values<'r>(
        &mut self,
        regions: impl Iterator<Item = &'r Region>,
    ) -> BTreeSet<usize> {
        let entries = regions.flat_map(|region| region.heads.iter().chain([&region.start]));
        let live: BTreeSet<usize> =
            entries.flat_map(|&node| &self.values.live[node]).copied().collect();
        let mut sized: Vec<_> =
            live.iter().map(|&value| (self.value(value).bytes(), value)).collect();
        sized.sort_unstable();
        let mut end = WARP_HEADER;
        for (bytes, value) in sized {
            let start = end.next_multiple_of(bytes.min(64));
            self.saved.insert(value, start);
            end = start + bytes;
        }
        self.local = end.next_multiple_of(64);
        live
    }

    fn saved_value(&self, value: usize) -> SavedValue {
        let (slot, shape) = (self.values.slots[value], self.value(value).shape);
        SavedValue { slot, shape, offset: self.saved[&value] }
    }

    fn entries(&self, region: &Region) -> Vec<Entry> {
        let entry = |&node: &usize| {
            let block = self.nodes[node].block.filter(|_| self.nodes[node].scope.is_kernel())?;
            let values = self.values.live[node].iter().filter(|&&value| !self.is_special(value));
            let values = values.map(|&value| self.saved_value(value)).collect();
            Some(Entry {
                block,
                node: node as u32,
                region: region.start as u32,
                values,
                waits: region.waits,
            })
        };
        [&region.start].into_iter().chain(&region.heads).filter_map(entry).collect()
    }

    /// Declares what is the same for every warp, once the region's body is written.
    fn prologue(&mut self, region: &Region) -> String {
        let ops = region.nodes.iter().flat_map(|&node| &self.nodes[node].ops);
        let place =
            |source: &Operand| if let Operand::Place(index) = *source { Some(index) } else { None };
        let places: BTreeSet<usize> = ops.flat_map(|op| &op.sources).filter_map(place).collect();
        let places =
            places.iter().map(|index| format!("const u32 place{index} = f->place[{index}];"));
        places.collect::<String>()
            + "const char *const parameters = f->parameters; const Window *const windows = f->windows;
            u32 activity = 0;" + &std::mem::take(&mut self.invariants)
    }

    fn region(&mut self, region: &Region, warp_bytes: usize) -> String {
        let body = self.body(region);
        format!(
            "static u32 region{}(Frame *f, u32 first, u32 next) {{ {}
            const u32 stack = 0, depth = 0;
            char *const end = f->warps + f->warp_count * {warp_bytes}ull;
            for (char *s = f->warps + first * {warp_bytes}ull; s < end; s += {warp_bytes}) {{
            SavedWarp &saved = *(SavedWarp *)s; u32 live = saved.live, m = live;
            if (!live) continue;
            u64 work = saved.work + ({WARP_COST}ull << 32); f->warp = s;
            {body} saved.live = live; }}
            f->activity |= activity; return next; }}\n",
            region.start,
            self.prologue(region),
        )
    }

    fn function(&mut self, function: usize, region: &Region) -> String {
        let body = self.body(region);
        format!(
            "{} {{ {}
            SavedWarp &saved = *(SavedWarp *)s; u64 work = saved.work; f->stack = stack;
            {body} f->activity |= activity; return FINISHED; }}\n",
            signature(function),
            self.prologue(region),
        )
    }
}
