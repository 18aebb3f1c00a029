//! Runs a launch together with those that it makes from the device. Each child runs with all its
//! own descendants before the next child does, which is one of the orders that a GPU may take.

use std::sync::Mutex;

use super::kernels::{MOST_PARAMETER_BYTES, QueuedKernel, is_possible_shape};
use super::rivals::Precedence;
use super::{Answer, CallFailure, Runtime};
use crate::cuda::model::Place;
use crate::emulator::budget::{EmulationCost, Ticks};
use crate::emulator::interpret::Watches;
use crate::emulator::interpret::children::{ChildLaunch, Children};
use crate::emulator::memory::Origin;
use crate::evidence::{Space, Status};
use crate::shim::protocol::LaunchKernel;

/// Only the part that a kernel uses for its children's arguments takes real memory.
const ARGUMENT_MEMORY: u64 = 64 << 20;
/// Setting a child up costs this much, however little it does.
const CHILD_COST: EmulationCost = EmulationCost(30_000);

impl Runtime {
    /// Gives the index of the first watch that any of them touched.
    pub(super) fn run_family(
        &mut self,
        first: &QueuedKernel,
        site: usize,
        place: &Place,
        watches: &Watches,
    ) -> Answer<Option<usize>> {
        self.begin_launch()?;
        let before = self.mirrored_bytes(&first.mirrors);
        let (mut touched, mut waiting) = (None, Vec::new());
        let mut child: Option<QueuedKernel> = None;
        loop {
            let queued = child.as_ref().unwrap_or(first);
            self.expect_children(queued)?;
            let (own, activity) = self.run_kernel(queued, site, place, watches)?;
            touched = touched.or(own);
            // Only the first launch is in the trace, so it answers for what the others do.
            if child.is_some() {
                self.report_activity(&first.name, activity)?;
            }
            let children = self.children.get_mut().expect("workers do not panic");
            let mut launched = std::mem::take(&mut children.launched);
            launched.sort_by_key(|launch| launch.is_tail);
            for launch in launched.into_iter().rev() {
                match self.adopt(launch, first) {
                    Ok(kernel) => waiting.push(kernel),
                    // A launch that a card refuses is an error only for the thread that made it.
                    Err(CallFailure::Status(_)) => {}
                    Err(failure) => return Err(failure),
                }
            }
            child = waiting.pop().filter(|_| self.sticky_error.is_none());
            if child.is_none() {
                self.copy_changes_back(&first.mirrors, before)?;
                return Ok(touched);
            }
        }
    }

    fn expect_children(&mut self, parent: &QueuedKernel) -> Answer {
        if !parent.code.calls_runtime {
            return Ok(());
        }
        let known = self.argument_memory;
        let start = known
            .map_or_else(|| self.allocate(Origin::Runtime, Space::Device, ARGUMENT_MEMORY), Ok)?;
        self.argument_memory = Some(start);
        let most_bytes = self.registry.most_parameter_bytes.min(MOST_PARAMETER_BYTES as u64);
        let memory = self.memory.bytes_mut(start..start + ARGUMENT_MEMORY);
        let test = |launch: &ChildLaunch| is_possible_shape(launch.grid, launch.block);
        self.children = Mutex::new(Children::new(start, memory, most_bytes, test));
        Ok(())
    }

    fn adopt(&mut self, child: ChildLaunch, first: &QueuedKernel) -> Answer<QueuedKernel> {
        self.budget.spend(Ticks(0), CHILD_COST).map_err(|stop| self.stopped(stop))?;
        let ChildLaunch { function, grid, block, shared_bytes, parameters, .. } = child;
        let stub = self
            .registry
            .stub_beside(first.launch.stub, function)
            .ok_or(Status::INVALID_FUNCTION)?;
        let (stream, arguments) = (first.launch.stream, Vec::new());
        let launch =
            LaunchKernel { stub, grid, block, shared_bytes, stream, cooperative: false, arguments };
        let (resident_blocks, code) = self.prepare_kernel(&launch)?;
        let bytes =
            code.main().parameters.last().map_or(0, |last| last.end).min(MOST_PARAMETER_BYTES);
        let bytes = bytes.next_multiple_of(16) as u64;
        Ok(QueuedKernel {
            name: self.registry.kernel(stub)?.name.clone(),
            code,
            launch,
            parameters: self.memory.bytes(parameters..parameters + bytes).to_vec(),
            precedence: Precedence {
                follows: first.precedence.follows.clone(),
                ..first.precedence
            },
            resident_blocks,
            stack_bytes: first.stack_bytes,
            mirrors: Vec::new(),
        })
    }
}
