//! Races between kernels in different streams. They go by bytes, since streams rightly share buffers.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::kernels::QueuedKernel;
use super::{Answer, Runtime};
use crate::emulator::interpret::SharedLayout;
use crate::emulator::interpret::inspect::Usage;
use crate::emulator::ir::code::KernelCode;
use crate::evidence::ordering::{Frontier, Ticket};
use crate::evidence::{Fault, LaunchAccess, Record, StreamRace};

const MOST_LINES: usize = 1 << 18;
/// Of each line's uses, only the latest few are kept.
const MOST_USES_OF_A_LINE: usize = 4;

/// A launch's place among the others.
pub(super) struct Precedence {
    pub ticket: Ticket,
    /// The work that it follows, through its stream and through events.
    pub follows: Frontier,
    /// How many launches had run when it was queued. The host may have waited for any of those.
    pub already_run: u64,
    pub has_rivals: bool,
}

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

/// What the launches that a queued kernel may race with have done.
#[derive(Default)]
pub(super) struct RivalLog {
    pub launches_run: u64,
    lines: FxHashMap<u64, Vec<PastUse>>,
    has_race: bool,
}

impl RivalLog {
    pub fn wants_bytes(&self, queued: &QueuedKernel) -> bool {
        queued.precedence.has_rivals && !self.has_race
    }

    /// Every later launch follows all that have run, once the queue is empty.
    pub fn forget(&mut self) {
        self.lines = FxHashMap::default();
    }

    /// Adds a launch's uses. Gives the lowest address at which it races, and the two uses there.
    fn add(
        &mut self,
        queued: &QueuedKernel,
        site: usize,
        usage: &Usage,
    ) -> Option<(u64, [PastUse; 2])> {
        let Precedence { ticket, follows, already_run, .. } = &queued.precedence;
        let (name, code) = (queued.name.clone(), queued.code.clone());
        let by = Rc::new(Finished { ticket: *ticket, number: self.launches_run, name, code, site });
        self.launches_run += 1;
        let mut first: Option<(u64, [PastUse; 2])> = None;
        for (&address, line) in &usage.lines {
            let [(read, read_at), (written, written_at)] = line.accesses;
            let uses = [(read, read_at, false), (written & line.changed, written_at, true)];
            let uses = uses.into_iter().filter(|(bytes, ..)| *bytes != 0);
            let uses = uses.map(|(bytes, site, is_write)| PastUse {
                by: by.clone(),
                bytes,
                site,
                is_write,
            });
            if self.lines.len() >= MOST_LINES && !self.lines.contains_key(&address) {
                continue;
            }
            let past = self.lines.entry(address).or_default();
            for own in uses {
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
                past.drain(..(past.len() + 1).saturating_sub(MOST_USES_OF_A_LINE));
                past.push(own);
            }
        }
        self.has_race |= first.is_some();
        first
    }
}

impl Runtime {
    pub(super) fn check_for_stream_race(
        &mut self,
        queued: &QueuedKernel,
        site: usize,
        usage: &Usage,
    ) -> Answer {
        let Some((address, mut uses)) = self.rivals.add(queued, site, usage) else { return Ok(()) };
        uses.sort_by_key(|used| used.by.ticket.number);
        let sides = uses.map(|used| LaunchAccess {
            kernel: used.by.name.to_string(),
            launch: used.by.site,
            site: self.settings.map.site(used.by.code.source_lines(used.site)),
            is_write: used.is_write,
        });
        let target = self.target(address, 1, &SharedLayout::new(&queued.code, 0));
        let race = Box::new(StreamRace { sides, target });
        Ok(self.record(&Record::Fault(Fault::StreamRace(race)))?)
    }
}
