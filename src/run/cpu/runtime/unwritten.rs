//! Notes the first use of each piece of unwritten memory, and fills such memory when the grader
//! wants to know whether its contents matter.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use super::kernels::QueuedKernel;
use super::{Answer, Runtime};
use crate::evidence::{FreshMemory, Object, Reader, Record, Space, Target, UnwrittenUse};
use crate::run::cpu::accounting::{EmulationCost, Ticks};
use crate::run::cpu::exec::inspect::UnwrittenPlace;
use crate::run::cpu::exec::{LaunchOutcome, SharedLayout};
use crate::run::cpu::memory::{Allocation, Origin};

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
                UnwrittenPlace::Global(id) => {
                    let allocation = self.memory.allocation(id);
                    (memory_of(allocation), allocation.is_host_visible())
                }
            };
            let Some(memory) = memory.filter(|memory| self.is_first_use(memory)) else { continue };
            let read = self.describe_fault(found, queued, launch_site);
            // CUB's kernels know which parts of their own shared memory they have written.
            if !(read.access.site.in_library && matches!(place, UnwrittenPlace::Shared(_))) {
                self.record_use(UnwrittenUse {
                    memory,
                    reader: Reader::Kernel(read),
                    is_doubtful,
                })?;
            }
        }
        Ok(())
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

    /// Fills a new allocation, if the grader asked for that.
    pub(super) fn fill_allocation(&mut self, address: u64, bytes: u64) -> Answer {
        let memory = FreshMemory::Allocations(self.call_site);
        let filling = self.settings.filling.as_ref();
        if let Some(filling) = filling.filter(|filling| filling.memories.contains(&memory)) {
            let filler = filling.filler;
            let cost = EmulationCost::of_copy(bytes, 1);
            self.budget.spend(Ticks(0), cost).map_err(|stop| self.stopped(stop))?;
            self.memory.fill_fresh(address, filler);
        }
        Ok(())
    }

    /// What each block of a launch finds in its shared memory.
    pub(super) fn fresh_shared_memory(&self, kernel: &str, layout: &SharedLayout) -> Vec<u8> {
        let mut bytes = vec![0; layout.bytes];
        let Some(filling) = &self.settings.filling else { return bytes };
        for (index, variable) in layout.variables.iter().enumerate() {
            let memory = FreshMemory::Shared { kernel: kernel.to_owned(), variable: index };
            if filling.memories.contains(&memory) {
                let range = variable.range.start as usize..variable.range.end as usize;
                filling.filler.write(0, &mut bytes[range]);
            }
        }
        bytes
    }
}
