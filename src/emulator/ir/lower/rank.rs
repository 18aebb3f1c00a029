//! Orders a function's blocks so that running the lowest first brings divergent lanes back together.
//!
//! nvcc's own order will not do: it may put a loop's exit before its body. Here a block comes after
//! everything that leads to it, and a whole loop comes before whatever follows the loop.

use std::collections::HashSet;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

use crate::emulator::ir::BasicBlock;

/// Ranks the basic blocks from `entry` to the end, which are one function's.
pub(super) fn assign(blocks: &mut [BasicBlock], entry: usize) {
    let successors = |block: usize| blocks[block].exit.successors();
    let mut order = Vec::new();
    // Each entry is the basic blocks of a loop that is still to be ordered, and that loop's head.
    let mut pending = vec![((entry..blocks.len()).collect::<Vec<_>>(), entry)];
    while let Some((members, head)) = pending.pop() {
        if let [only] = members[..] {
            order.push(only);
            continue;
        }
        let mut graph: DiGraphMap<usize, ()> = DiGraphMap::new();
        members.iter().for_each(|&block| _ = graph.add_node(block));
        for &block in &members {
            // Cutting the edges back to the head exposes the inner loops.
            for next in successors(block).into_iter().rev().filter(|&next| next != head) {
                if graph.contains_node(next) {
                    graph.add_edge(block, next, ());
                }
            }
        }
        // Components come last first, which is the order that a stack needs.
        for mut component in tarjan_scc(&graph) {
            component.sort_unstable();
            let inside: HashSet<usize> = component.iter().copied().collect();
            let is_entered = |&block: &usize| {
                graph
                    .neighbors_directed(block, petgraph::Incoming)
                    .any(|earlier| !inside.contains(&earlier))
            };
            let head = component.iter().copied().find(is_entered).unwrap_or(component[0]);
            pending.push((component, head));
        }
    }
    for (position, block) in order.into_iter().enumerate() {
        blocks[block].rank = entry + position;
    }
}
