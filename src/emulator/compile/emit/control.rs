//! The control flow within a region.
//!
//! Lanes that part at a branch wait in `w` and the number of their node. As in the interpreter, the
//! earliest node that has lanes runs next, which brings them together again.

use std::collections::BTreeSet;

use super::regions::Region;
use super::{Emitter, GIVE_UP};
use crate::cuda::ptx::SpecialRegister;
use crate::emulator::compile::graph::{Exit, Node, Operand};
use crate::emulator::ir::LANES;

/// A warp reports its work after this many ticks, so that an endless loop is noticed.
const BETWEEN_REPORTS: u32 = 1 << 20;
/// A block that has polled this often may be waiting, which only the interpreter can do.
const MAX_POLLS: u32 = 1 << 17;

impl Emitter<'_> {
    /// The statements that run one warp through a region, and end at the label `done`.
    pub(super) fn body(&mut self, region: &Region) -> String {
        let nodes = self.nodes;
        let ops = || region.nodes.iter().flat_map(|&node| &nodes[node].ops);
        let written: BTreeSet<usize> = ops().flat_map(|op| &op.results).copied().collect();
        let at_starts = region.nodes.iter().flat_map(|&node| &self.values.live[node]);
        let used: BTreeSet<usize> = at_starts.chain(&written).copied().collect();
        let mut text: String = used.iter().map(|&value| self.value(value).declaration()).collect();
        text.extend(region.nodes.iter().map(|node| format!("u32 w{node} = 0;")));
        for &head in &region.heads {
            text += &format!(
                "if (RARELY(f->resume == {head})) {{ f->resume = 0; {} }}",
                self.enter(head, false)
            );
        }
        text += &self.enter(region.start, region.is_first);
        for &node in &region.nodes {
            (self.node, self.cost) = (node, 2);
            self.checked.clear();
            (0..nodes[node].ops.len()).for_each(|index| self.op(index));
            self.count_work(region);
            self.exit(region, &written);
            text += &format!("node{node}: {{\n{}}}\n", std::mem::take(&mut self.text));
        }
        text + "done: saved.work = work;"
    }

    /// Statements that start a warp at a node. At first, every value but the special ones is zero.
    fn enter(&self, node: usize, is_first: bool) -> String {
        let live =
            self.values.live[node].iter().filter(|&&value| !is_first || self.is_special(value));
        let loads = live.map(|&value| match self.kernel.special_in(self.values.slots[value]) {
            // Rows that are shorter than a warp are the block's own.
            Some(SpecialRegister::ThreadIndex(0)) if self.target.row < LANES => {
                self.value(value).set(|_| "0".to_owned())
            }
            _ => self.value(value).load_from(&format!("s + {}", self.saved[&value])),
        });
        loads.collect::<String>() + &format!("goto node{node};\n")
    }

    /// Ticks are counted in the low half of `work`, and effort in the high half.
    fn count_work(&mut self, region: &Region) {
        let node = &self.nodes[self.node];
        let block = node.block.map(|block| &self.kernel.blocks[block]);
        let (ticks, activity) =
            block.map_or((0, 0), |block| (block.ticks.0, block.activity.bits()));
        self.put(format!("work += {}ull; activity |= {activity};", self.cost << 32 | ticks));
        if block.is_some_and(|block| block.polls) {
            self.give_up_if(format!("++f->polls > {MAX_POLLS}"));
        }
        let may_recur = node.scope.is_outlined && self.node == region.start;
        if may_recur || node.exit.targets().iter().any(|&target| target <= self.node) {
            let report = Self::ask(0, true);
            self.put(format!("if (RARELY((u32)work > {BETWEEN_REPORTS})) {{ saved.work = work; {report} work = 0; }}"));
        }
    }

    fn exit(&mut self, region: &Region, written: &BTreeSet<usize>) {
        let text = match self.nodes[self.node].exit {
            Exit::Jump(next) => self.go(region, next),
            Exit::Branch { guard, taken, next } if self.shapes.varies(guard) => {
                let lanes = self.lanes_of(guard);
                let parting = self.leave(taken, &format!("(m & {lanes})"))
                    + &self.leave(next, &format!("(m & ~{lanes})"));
                parting + &self.run_earliest(region, &[taken, next])
            }
            Exit::Branch { guard, taken, next } => {
                format!(
                    "if ({}) {{ {} }} {}",
                    self.lanes_of(guard),
                    self.go(region, taken),
                    self.go(region, next)
                )
            }
            Exit::Barrier { vote, next } => {
                // Warps that meet at different barriers, or lanes that skip one, are a fault to report.
                let mut text = format!(
                    "if (RARELY(m != live || (next != FINISHED && next != {next}))) {GIVE_UP} next = {next};"
                );
                if let Some(vote) = vote {
                    let ayes = self.lanes_of(vote);
                    text += &format!(
                        "f->voting.ayes += __builtin_popcount(m & {ayes}), f->voting.voters += __builtin_popcount(m);"
                    );
                }
                for &value in &self.values.live[next] {
                    // The interpreter may go on from here, and must not see a raw NaN.
                    let settles = self.waits.contains(&next) && self.shapes.is_raw[value];
                    // The first region's zeros are not in the saved state yet.
                    if settles
                        || written.contains(&value)
                        || (region.is_first && !self.is_special(value))
                    {
                        let held = if settles {
                            self.settled(Operand::Value(value))
                        } else {
                            self.value(value)
                        };
                        text += &held.store_as(held.shape, &format!("s + {}", self.saved[&value]));
                    }
                }
                text + "goto done;"
            }
            Exit::Finish => "live &= ~m;".to_owned() + &self.run_earliest(region, &[]),
            Exit::Return => self.run_earliest(region, &[]),
            Exit::GiveUp => GIVE_UP.to_owned(),
        };
        self.put(text);
    }

    /// Sends all the running lanes to a node.
    fn go(&self, region: &Region, next: usize) -> String {
        let waiting = &self.shapes.waiting[self.node];
        match self.nodes[next].is_dead_end()
            || waiting.range(..next).any(|node| region.nodes.contains(node))
        {
            true => self.leave(next, "m") + &self.run_earliest(region, &[next]),
            false if waiting.contains(&next) => {
                format!("m |= w{next}, w{next} = 0; goto node{next};")
            }
            false => format!("goto node{next};"),
        }
    }

    /// Leaves some lanes waiting at a node, or ends them there.
    fn leave(&self, node: usize, lanes: &str) -> String {
        match &self.nodes[node] {
            Node { exit: Exit::GiveUp, .. } => format!("if (RARELY({lanes})) {GIVE_UP}"),
            end if end.is_dead_end() => format!("live &= ~{lanes}, work += {lanes} != 0;"),
            _ if self.shapes.waiting[self.node].contains(&node) => format!("w{node} |= {lanes};"),
            _ => format!("w{node} = {lanes};"),
        }
    }

    fn run_earliest(&self, region: &Region, targets: &[usize]) -> String {
        let going = targets.iter().filter(|&&target| !self.nodes[target].is_dead_end());
        let waiting =
            self.shapes.waiting[self.node].iter().filter(|node| region.nodes.contains(node));
        let pool: BTreeSet<usize> = waiting.chain(going.clone()).copied().collect();
        let has_lanes = !targets.is_empty() && going.clone().count() == targets.len();
        let latest = going.max().copied().filter(|_| has_lanes);
        let resume = |&node: &usize| {
            let test = if Some(node) == latest { String::new() } else { format!("if (w{node})") };
            format!("{test} {{ m = w{node}, w{node} = 0; goto node{node}; }}")
        };
        pool.range(..=latest.unwrap_or(usize::MAX)).map(resume).collect::<String>() + "goto done;"
    }
}
