//! Gives each jump to the kernel's end a final basic block of its own.
//!
//! That block records where its threads came from, so that the check for divergent barriers can
//! tell a thread that returned early from one that skipped a barrier and carried on.

use crate::emulator::ir::{BasicBlock, Exit};

/// A chain of empty blocks is followed only this far, since it may be a loop.
const MAX_EMPTY_CHAIN: usize = 8;

/// Works on the basic blocks from `entry` to the end, which are one function's.
pub(super) fn separate(blocks: &mut Vec<BasicBlock>, entry: usize) {
    for after in entry..blocks.len() {
        for next in blocks[after].exit.successors() {
            if only_finishes(blocks, next) {
                let end = blocks.len();
                let (exit, exit_site) = (Exit::Finish { after }, blocks[after].exit_site);
                blocks.push(BasicBlock { exit, exit_site, ..BasicBlock::default() });
                blocks[after].exit.redirect(next, end);
            }
        }
    }
}

fn only_finishes(blocks: &[BasicBlock], start: usize) -> bool {
    let onward =
        |&block: &usize| if let Exit::Jump(next) = blocks[block].exit { Some(next) } else { None };
    std::iter::successors(Some(start), onward)
        .take(MAX_EMPTY_CHAIN)
        .take_while(|&block| blocks[block].steps.is_empty())
        .any(|block| matches!(blocks[block].exit, Exit::Finish { .. }))
}
