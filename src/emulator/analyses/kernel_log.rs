//! Adds up what each kernel does over all its launches: its techniques and its memory traffic.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::EndedLaunch;
use crate::emulator::ir::AccessKind;
use crate::emulator::launch::QueuedKernel;
use crate::evidence::{Activity, Record, Traffic};

#[derive(Default)]
pub struct KernelLog {
    activity: HashMap<Rc<str>, Activity>,
    /// The global memory traffic of each access, by its kernel and its site in that kernel.
    traffic: BTreeMap<(Rc<str>, usize), Traffic>,
}

impl KernelLog {
    /// Returns a record only if the kernel did something that it had not done before.
    pub fn add_activity(&mut self, kernel: &Rc<str>, activity: Activity) -> Option<Record> {
        let activity = activity | self.activity.get(kernel).copied().unwrap_or_default();
        let is_new = self.activity.insert(kernel.clone(), activity) != Some(activity);
        is_new.then(|| Record::Activity(kernel.to_string(), activity))
    }

    pub fn add_traffic(&mut self, EndedLaunch { queued, outcome, map, .. }: &EndedLaunch) {
        let QueuedKernel { name, code, .. } = queued;
        for (&index, count) in outcome.sample.iter().flat_map(|sample| &sample.sectors) {
            let traffic = self.traffic.entry((name.clone(), index)).or_insert_with(|| Traffic {
                kernel: name.to_string(),
                site: map.site(code.source_lines(index)),
                is_write: code.sites[index].kind == AccessKind::Write,
                needed: 0,
                touched: 0,
                stride_bytes: None,
            });
            traffic.needed += count.needed;
            traffic.touched += count.touched;
            traffic.stride_bytes = traffic.stride_bytes.or(count.stride_bytes);
        }
    }

    pub fn take_traffic(&mut self) -> impl Iterator<Item = Record> {
        std::mem::take(&mut self.traffic).into_values().map(Record::Traffic)
    }
}
