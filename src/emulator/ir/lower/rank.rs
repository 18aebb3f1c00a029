//! Orders a function's blocks so that running the lowest first brings divergent lanes back together.
//!
//! nvcc's own order will not do: it may put a loop's exit before its body. Here a block comes after
//! everything that leads to it, and a whole loop comes before whatever follows the loop.

use std::collections::HashSet;

use crate::emulator::ir::BasicBlock;
use crate::util::graph;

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
        let is_member: HashSet<usize> = members.iter().copied().collect();
        // Cutting the edges back to the head lays open the loops inside.
        let edges = |block| -> Vec<usize> {
            let onward = successors(block).into_iter().rev();
            onward.filter(|next| *next != head && is_member.contains(next)).collect()
        };
        let components = graph::components(members.iter().copied(), edges);
        let mut entered = HashSet::new();
        for component in &components {
            let inside: HashSet<usize> = component.iter().copied().collect();
            entered.extend(
                component
                    .iter()
                    .flat_map(|&block| edges(block))
                    .filter(|next| !inside.contains(next)),
            );
        }
        // Components come last first, which is the order that a stack needs.
        for mut component in components {
            component.sort_unstable();
            let is_entered = |block: &usize| entered.contains(block);
            let head = component.iter().copied().find(is_entered).unwrap_or(component[0]);
            pending.push((component, head));
        }
    }
    for (position, block) in order.into_iter().enumerate() {
        blocks[block].rank = entry + position;
    }
}
