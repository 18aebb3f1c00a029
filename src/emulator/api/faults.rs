//! Puts what the inspector found into the trace, in the student's terms.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::kernels::QueuedKernel;
use super::novelty::Novelty;
use super::{Answer, Runtime};
use crate::emulator::grid::LaunchOutcome;
use crate::emulator::interpret::access::{LOCAL_WINDOW, SHARED_WINDOW, WINDOW_BYTES};
use crate::emulator::interpret::inspect::{FoundFault, ThreadAtSite};
use crate::emulator::interpret::{SharedLayout, coordinates};
use crate::emulator::ir::code::AccessKind;
use crate::emulator::memory::{Allocation, Origin};
use crate::evidence::{
    Activity, Fault, FaultCause, FaultKind, KernelFault, Object, Record, Target, ThreadAccess,
    Traffic, demangle,
};

/// What is known about each kernel from its launches so far.
#[derive(Default)]
pub(super) struct KernelLog {
    /// The kernels that have a fault in the trace. Only the first fault of each is reported, since
    /// later ones tend to follow from it.
    reported: HashSet<String>,
    /// What each kernel has done in all its launches so far.
    activity: HashMap<String, Activity>,
    /// The global memory traffic of each access, by its kernel and its index in that kernel.
    traffic: BTreeMap<(String, usize), Traffic>,
}

impl KernelLog {
    pub fn has_fault(&self) -> bool {
        !self.reported.is_empty()
    }
}

impl Runtime {
    pub(super) fn report(
        &mut self,
        outcome: &LaunchOutcome,
        queued: &QueuedKernel,
        launch_site: usize,
        novelty: Novelty,
    ) -> Answer {
        let QueuedKernel { name, code, .. } = queued;
        self.report_activity(name, outcome.activity)?;
        let site = |site: usize| self.settings.map.site(code.source_lines(site));
        for (&index, count) in outcome.sample.iter().flat_map(|sample| &sample.sectors) {
            let is_write = code.sites[index].kind == AccessKind::Write;
            let fresh = || Traffic {
                kernel: name.to_string(),
                site: site(index),
                is_write,
                needed: 0,
                touched: 0,
                stride_bytes: None,
            };
            let traffic =
                self.kernel_log.traffic.entry((name.to_string(), index)).or_insert_with(fresh);
            traffic.needed += count.needed;
            traffic.touched += count.touched;
            traffic.stride_bytes = traffic.stride_bytes.or(count.stride_bytes);
        }
        // CUB and Thrust do on purpose what would be a fault in coursework.
        let is_students = |found: &&FoundFault| {
            found.kind <= FaultKind::Misaligned || !site(found.thread.site).in_library
        };
        let faults = outcome.found.iter().filter(is_students);
        if let Some(found) = faults.min_by_key(|found| (found.kind, found.thread.block))
            && !self.kernel_log.reported.contains(&**name)
        {
            self.report_fault(self.describe_fault(found, queued, launch_site))?;
        }
        if self.settings.inspects {
            let prints = outcome.activity.contains(Activity::PRINTING);
            self.follow_launch(queued, launch_site, &outcome.usage, prints);
            if outcome.inspected < outcome.ticks {
                self.dataflow.lose_sight(name, outcome.used, novelty, &self.memory);
            }
            self.check_for_stream_race(queued, launch_site, &outcome.usage)?;
        }
        self.report_unwritten_reads(outcome, queued, launch_site)
    }

    pub(super) fn report_fault(&mut self, fault: KernelFault) -> Answer {
        if self.kernel_log.reported.insert(fault.kernel.clone()) {
            self.record(&Record::Fault(Fault::Kernel(Box::new(fault))))?;
        }
        Ok(())
    }

    pub(super) fn describe_fault(
        &self,
        found: &FoundFault,
        queued: &QueuedKernel,
        launch_site: usize,
    ) -> KernelFault {
        let QueuedKernel { name, code, launch, .. } = queued;
        let cause = self.cause_of(found, queued);
        let describe = |at: ThreadAtSite| ThreadAccess {
            site: self.settings.map.site(code.source_lines(at.site)),
            thread: coordinates(at.thread as u64, launch.block),
            block: coordinates(at.block, launch.grid),
            is_write: code.sites[at.site].kind != AccessKind::Read,
        };
        KernelFault {
            kind: found.kind,
            kernel: name.to_string(),
            launch: Some(launch_site),
            access: describe(found.thread),
            other: found.other.map(describe),
            target: found.bytes.map(|(address, bytes)| {
                let buffers: Vec<_> = self.overflowed_buffers(address, bytes, queued).collect();
                match (cause, &buffers[..]) {
                    (Some(FaultCause::IndexOverflow), [only]) => {
                        target_in(Some(only), address, bytes)
                    }
                    _ => self.target(address, bytes, &SharedLayout::new(code, launch.shared_bytes)),
                }
            }),
            cause,
        }
    }

    pub(super) fn report_activity(&mut self, kernel: &str, activity: Activity) -> Answer {
        let known = self.kernel_log.activity.get(kernel).copied();
        let activity = activity | known.unwrap_or_default();
        if known != Some(activity) {
            self.kernel_log.activity.insert(kernel.to_owned(), activity);
            self.record(&Record::Activity(kernel.to_owned(), activity))?;
        }
        Ok(())
    }

    /// Reports what has been added up over all the launches.
    pub(super) fn report_totals(&mut self) -> Answer {
        let traffic = std::mem::take(&mut self.kernel_log.traffic).into_values();
        let sampled = self.check_budget.sampled().map(Record::Sampled);
        let records: Vec<Record> = traffic.map(Record::Traffic).chain(sampled).collect();
        Ok(records.iter().try_for_each(|record| self.record(record))?)
    }

    /// Says which variable or allocation an access was aimed at.
    pub(super) fn target(&self, address: u64, element_bytes: u64, shared: &SharedLayout) -> Target {
        let offset = address % WINDOW_BYTES;
        match address - offset {
            SHARED_WINDOW => {
                // A negative index wraps round to a huge offset. It is blamed on the first variable.
                let variable = shared.variable_at(if (offset as i32) < 0 { 0 } else { offset });
                let name = (!variable.name.is_empty()).then(|| short_name(&variable.name));
                Target {
                    object: Object::Shared(name),
                    offset: i64::from(offset as i32) - variable.range.start as i64,
                    bytes: variable.range.end - variable.range.start,
                    element_bytes,
                }
            }
            LOCAL_WINDOW => Target { object: Object::Local, offset: 0, bytes: 0, element_bytes },
            _ => target_in(self.memory.nearest(address), address, element_bytes),
        }
    }
}

fn target_in(allocation: Option<&Allocation>, address: u64, element_bytes: u64) -> Target {
    let (object, range) = match allocation.map(|found| (&found.origin, found)) {
        Some((&Origin::Call { site, .. }, found)) => {
            (Object::Allocation { site, is_freed: !found.is_live }, found.range.clone())
        }
        Some((Origin::Variable { name, .. }, found)) => {
            (Object::Variable(short_name(name)), found.range.clone())
        }
        Some((Origin::Runtime, _)) | None => (Object::Nothing, 0..0),
    };
    let offset = address.wrapping_sub(range.start) as i64;
    Target { object, offset, bytes: range.end - range.start, element_bytes }
}

fn short_name(symbol: &str) -> String {
    demangle(symbol).rsplit("::").next().unwrap_or_default().to_owned()
}
