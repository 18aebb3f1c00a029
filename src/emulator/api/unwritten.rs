//! Notes the first use of each piece of unwritten memory, and fills such memory when the grader
//! wants to know whether its contents matter.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use super::kernels::QueuedKernel;
use super::queue::QueuedWork;
use super::{Answer, Runtime};
use crate::emulator::budget::{EmulationCost, Ticks};
use crate::emulator::grid::LaunchOutcome;
use crate::emulator::interpret::SharedLayout;
use crate::emulator::interpret::inspect::UnwrittenPlace;
use crate::emulator::memory::{Allocation, Origin};
use crate::emulator::routines::Strided;
use crate::evidence::{
    Filler, FreshMemory, KernelFault, Object, Reader, Record, Space, Target, UnwrittenUse,
};
use crate::shim::protocol::CopyRows;

const MOST_USES: usize = 256;
const MOST_COPIES: usize = 10_000;

#[derive(Default)]
pub(super) struct UnwrittenLog {
    used: Vec<FreshMemory>,
    copies_to_host: usize,
}

fn memory_of(allocation: &Allocation) -> Option<FreshMemory> {
    match allocation.origin {
        Origin::Call { site, .. } => Some(FreshMemory::Allocations(site)),
        Origin::Variable { .. } | Origin::Runtime => None,
    }
}

impl Runtime {
    /// After a fault in a kernel, memory may be unwritten because of that fault.
    fn is_first_use(&self, memory: &FreshMemory) -> bool {
        let used = &self.unwritten.used;
        !self.kernel_log.has_fault() && used.len() < MOST_USES && !used.contains(memory)
    }

    fn record_use(&mut self, used: UnwrittenUse) -> Answer {
        self.unwritten.used.push(used.memory.clone());
        Ok(self.record(&Record::UnwrittenUse(Box::new(used)))?)
    }

    pub(super) fn report_unwritten_reads(
        &mut self,
        outcome: &LaunchOutcome,
        queued: &QueuedKernel,
        launch_site: usize,
    ) -> Answer {
        let mut reads: Vec<_> = outcome.unwritten_reads.iter().collect();
        reads.sort_by_key(|(_, found)| found.thread.block);
        for (place, found) in reads {
            let (memory, is_doubtful) = match *place {
                UnwrittenPlace::Shared(variable) => {
                    (Some(FreshMemory::Shared { kernel: queued.name.to_string(), variable }), false)
                }
                UnwrittenPlace::AbsentLane => {
                    (Some(FreshMemory::AbsentLanes { kernel: queued.name.to_string() }), false)
                }
                UnwrittenPlace::Global(id) => {
                    let allocation = self.memory.allocation(id);
                    (memory_of(allocation), allocation.is_host_visible())
                }
            };
            let Some(memory) = memory.filter(|memory| self.is_first_use(memory)) else { continue };
            let read = self.describe_fault(found, queued, launch_site);
            // CUB's kernels know which of their own lanes and shared words hold values.
            if !read.access.site.in_library || matches!(place, UnwrittenPlace::Global(_)) {
                self.record_use(UnwrittenUse {
                    memory,
                    reader: Reader::Kernel(read),
                    is_doubtful,
                })?;
            }
        }
        Ok(())
    }

    /// Looks at what a library is about to read. `describe` is given an unwritten element.
    pub(super) fn inspect_library_input(
        &mut self,
        input: &Strided,
        describe: impl Fn(&Runtime, Range<u64>) -> KernelFault,
    ) -> Answer {
        let is_followed = |allocation: &&Allocation| {
            !allocation.is_initialized()
                && memory_of(allocation).is_some_and(|memory| self.is_first_use(&memory))
        };
        if !input.starts.iter().any(|&start| self.memory.at(start).filter(is_followed).is_some()) {
            return Ok(());
        }
        let width = input.element_bytes();
        let first_unwritten = |piece: Range<u64>| {
            let allocation = self.memory.at(piece.start).filter(is_followed)?;
            let unwritten = allocation.longest_unwritten(piece)?;
            let mut elements = unwritten
                .clone()
                .step_by(width as usize)
                .map(|at| at..unwritten.end.min(at + width));
            let element = elements
                .find(|element| !self.memory.host_has_written(allocation, element.clone()))?;
            let (memory, is_doubtful) = (memory_of(allocation)?, allocation.is_host_visible());
            Some(UnwrittenUse {
                memory,
                reader: Reader::Kernel(describe(self, element)),
                is_doubtful,
            })
        };
        let found = input.pieces().find_map(first_unwritten);
        found.map_or(Ok(()), |used| self.record_use(used))
    }

    /// Looks at one row that the copy at this site is about to read.
    pub(super) fn inspect_copied_row(&mut self, row: Range<u64>, site: usize) -> Answer {
        let found = self.memory.at(row.start).filter(|found| found.space == Space::Device);
        let Some(allocation) = found.filter(|found| !found.is_initialized()) else { return Ok(()) };
        let memory = memory_of(allocation).filter(|memory| self.is_first_use(memory));
        let Some(memory @ FreshMemory::Allocations(allocated_at)) = memory else { return Ok(()) };
        let Some(unwritten) = allocation.longest_unwritten(row) else { return Ok(()) };
        let target = Target {
            object: Object::Allocation { site: allocated_at, is_freed: false },
            offset: (unwritten.start - allocation.range.start) as i64,
            bytes: allocation.range.end - allocation.range.start,
            element_bytes: unwritten.end - unwritten.start,
        };
        let reader = Reader::Copy { site, target };
        self.record_use(UnwrittenUse { memory, reader, is_doubtful: false })
    }

    /// Lets the grader tell which copy brought a changed value to the host.
    pub(super) fn report_copy_to_host(
        &mut self,
        rows: impl Iterator<Item = Range<u64>>,
        site: usize,
    ) -> Answer {
        if self.settings.filling.is_some() && self.unwritten.copies_to_host < MOST_COPIES {
            self.unwritten.copies_to_host += 1;
            let digest = rows
                .fold(0, |digest, row| FxBuildHasher.hash_one((digest, self.memory.bytes(row))));
            self.record(&Record::CopyToHost { site, digest })?;
        }
        Ok(())
    }

    fn filler_of(&self, memory: &FreshMemory) -> Option<Filler> {
        let filling = self.settings.filling.as_ref()?;
        filling.memories.contains(memory).then_some(filling.filler)
    }

    pub(super) fn absent_lane_value(&self, kernel: &str) -> u64 {
        let filler = self.filler_of(&FreshMemory::AbsentLanes { kernel: kernel.to_owned() });
        filler.map_or(0, |filler| filler.word as u32 as u64)
    }

    /// The host's reads of registered memory cannot be seen. So an asynchronous copy into it is
    /// made at once, and in a filled run its result is then hidden until the program waits for it.
    pub(super) fn hide_until_waited_for(&mut self, copy: CopyRows, stream: u64) -> Answer {
        let memory = FreshMemory::InFlight(self.call_site);
        let Some(filler) = self.filler_of(&memory) else {
            if !self.settings.inspects || !self.is_first_use(&memory) {
                return Ok(());
            }
            return self.record_use(UnwrittenUse {
                memory,
                reader: Reader::Unseen,
                is_doubtful: false,
            });
        };
        let bytes = copy.row_bytes;
        self.budget
            .spend(Ticks(0), EmulationCost::of_copy(bytes, 2))
            .map_err(|stop| self.stopped(stop))?;
        let result = self.allocate(Origin::Runtime, Space::Device, 2 * bytes)?;
        self.memory.copy(copy.from..copy.from + bytes, result);
        filler.write(0, self.memory.bytes_mut(result + bytes..result + 2 * bytes));
        self.shim.send(&CopyRows { from: result + bytes, ..copy })?;
        let ticket = self.ticket(stream)?;
        self.enqueue(
            ticket,
            stream,
            QueuedWork::Reveal(CopyRows { from: result, ..copy }),
            Vec::new(),
        )
    }

    /// Fills a new allocation, if the grader asked for that.
    pub(super) fn fill_allocation(&mut self, address: u64, bytes: u64) -> Answer {
        if let Some(filler) = self.filler_of(&FreshMemory::Allocations(self.call_site)) {
            let cost = EmulationCost::of_copy(bytes, 1);
            self.budget.spend(Ticks(0), cost).map_err(|stop| self.stopped(stop))?;
            self.memory.fill_fresh(address, filler);
        }
        Ok(())
    }

    /// What each block of a launch finds in its shared memory.
    pub(super) fn fresh_shared_memory(&self, kernel: &str, layout: &SharedLayout) -> Vec<u8> {
        let mut bytes = vec![0; layout.bytes];
        for (index, variable) in layout.variables.iter().enumerate() {
            let memory = FreshMemory::Shared { kernel: kernel.to_owned(), variable: index };
            if let Some(filler) = self.filler_of(&memory) {
                let range = variable.range.start as usize..variable.range.end as usize;
                filler.write(0, &mut bytes[range]);
            }
        }
        bytes
    }
}
