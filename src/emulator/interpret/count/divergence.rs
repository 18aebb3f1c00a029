//! The instructions that a warp wastes between diverging at a branch and reconverging.

use crate::emulator::ir::Mask;

#[derive(Clone, Default)]
pub(super) struct Divergence(Option<Split>);

#[derive(Clone)]
struct Split {
    site: usize,
    lanes: Mask,
    wasted: f64,
    /// The latest branch that split the warp further.
    inner_site: usize,
    /// Numbering the threads in another way would not help.
    is_unavoidable: bool,
}

impl Divergence {
    pub fn split(&mut self, site: usize, lanes: Mask, taking: Mask) {
        match &mut self.0 {
            // One branch splits a warp again and again when threads leave a loop at different times.
            Some(split) => {
                split.is_unavoidable |= site == split.site || site == split.inner_site;
                split.inner_site = site;
            }
            None => {
                // A branch that picks out the first thread is usual, and cannot be avoided.
                let is_unavoidable = taking == 1 || lanes & !taking == 1;
                self.0 = Some(Split { site, lanes, wasted: 0.0, inner_site: site, is_unavoidable });
            }
        }
    }

    /// `wasted` has the instructions that each site's branch has wasted so far.
    pub fn run(&mut self, lanes: Mask, instructions: f64, wasted: &mut [f64], weight: f64) {
        match &mut self.0 {
            Some(split) if split.lanes & !lanes == 0 => self.end(wasted, weight),
            Some(split) => {
                let active = f64::from(lanes.count_ones()) / f64::from(split.lanes.count_ones());
                split.wasted += instructions * (1.0 - active).max(0.0);
            }
            None => {}
        }
    }

    pub fn end(&mut self, wasted: &mut [f64], weight: f64) {
        if let Some(split) = self.0.take().filter(|split| !split.is_unavoidable) {
            wasted[split.site] += weight * split.wasted;
        }
    }
}
