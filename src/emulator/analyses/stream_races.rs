//! Races between concurrent kernels, which are those in different streams with nothing to order them.
//!
//! Streams may rightly share a buffer, so accesses are compared byte by byte. A line here is 128
//! bytes of device memory.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::EndedLaunch;
use super::faults::target_in;
use crate::emulator::interpret::inspect::Usage;
use crate::emulator::ir::KernelCode;
use crate::emulator::launch::{Precedence, QueuedKernel};
use crate::evidence::ordering::Ticket;
use crate::evidence::{Fault, LaunchAccess, Record, StreamRace};

const MAX_LINES: usize = 1 << 18;
/// Of each line's uses, only the latest few are kept.
const MAX_USES_OF_A_LINE: usize = 4;

struct Finished {
    ticket: Ticket,
    /// How many launches ran before it.
    number: u64,
    name: Rc<str>,
    code: Rc<KernelCode>,
    site: usize,
}

#[derive(Clone)]
struct PastUse {
    by: Rc<Finished>,
    bytes: u128,
    site: usize,
    is_write: bool,
}

/// The accesses of finished launches, kept while a queued kernel could still race with them.
#[derive(Default)]
pub struct StreamRaces {
    pub launches_run: u64,
    lines: FxHashMap<u64, Vec<PastUse>>,
    has_race: bool,
}

impl StreamRaces {
    /// Whether the launch must log each byte that it uses. One race is enough to report.
    pub fn wants_bytes(&self, queued: &QueuedKernel) -> bool {
        queued.precedence.is_concurrent && !self.has_race
    }

    /// Call this when the queue is empty, since no later launch can race with those that have run.
    pub fn forget(&mut self) {
        self.lines = FxHashMap::default();
    }

    /// Adds a launch's uses. Returns the lowest address at which it races, and the two uses there.
    fn add_uses(&mut self, queued: &QueuedKernel, usage: &Usage) -> Option<(u64, [PastUse; 2])> {
        let Precedence { ticket, follows, already_run, .. } = &queued.precedence;
        let (name, code, site) = (queued.name.clone(), queued.code.clone(), queued.site);
        let by = Rc::new(Finished { ticket: *ticket, number: self.launches_run, name, code, site });
        self.launches_run += 1;
        let mut first: Option<(u64, [PastUse; 2])> = None;
        for (&address, line) in &usage.lines {
            let [(read, read_at), (written, written_at)] = line.accesses;
            let uses = [(read, read_at, false), (written & line.changed, written_at, true)];
            if self.lines.len() >= MAX_LINES && !self.lines.contains_key(&address) {
                continue;
            }
            let past = self.lines.entry(address).or_default();
            for (bytes, site, is_write) in uses.into_iter().filter(|(bytes, ..)| *bytes != 0) {
                let own = PastUse { by: by.clone(), bytes, site, is_write };
                let races = |other: &&PastUse| {
                    (own.is_write || other.is_write)
                        && own.bytes & other.bytes != 0
                        && (*already_run..by.number).contains(&other.by.number)
                        && !follows.includes(other.by.ticket)
                };
                if let Some(other) = past.iter().rfind(races) {
                    let at = address + u64::from((own.bytes & other.bytes).trailing_zeros());
                    if first.as_ref().is_none_or(|(lowest, _)| at < *lowest) {
                        first = Some((at, [other.clone(), own.clone()]));
                    }
                }
                past.drain(..(past.len() + 1).saturating_sub(MAX_USES_OF_A_LINE));
                past.push(own);
            }
        }
        self.has_race |= first.is_some();
        first
    }

    pub fn add_launch(&mut self, ended: &EndedLaunch) -> Option<Record> {
        let (address, mut uses) = self.add_uses(ended.queued, &ended.outcome.usage)?;
        uses.sort_by_key(|used| used.by.ticket.number);
        let sides = uses.map(|used| LaunchAccess {
            kernel: used.by.name.to_string(),
            launch: used.by.site,
            site: ended.map.site(used.by.code.source_lines(used.site)),
            is_write: used.is_write,
        });
        let target = target_in(ended.memory.nearest(address), address, 1);
        Some(Record::Fault(Fault::StreamRace(Box::new(StreamRace { sides, target }))))
    }
}
