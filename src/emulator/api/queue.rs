//! Holds work until the program waits for it, and notices when its memory is used too early.
//!
//! While work is queued, the managed and pinned pages that it may use are closed to the host. When
//! the host faults on such a page, the address is put on the work's watch list and the page is
//! opened. The host's access was too early only if the work later uses the watched bytes.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::answers::Answers;
use super::copying::Transfer;
use super::registered::Mirror;
use super::{Answer, CallFailure, Handler, Runtime, require, unsupported};
use crate::cuda::model::Place;
use crate::emulator::analyses::stream_races::{PendingCall, WorkKind};
use crate::emulator::budget::{Effort, ticks};
use crate::emulator::interpret::{Watch, Watches};
use crate::emulator::launch::{Precedence, QueuedKernel};
use crate::emulator::memory::page_bytes;
use crate::evidence::ordering::{Frontier, Ordering, Ticket};
use crate::evidence::{EarlyUse, Fault, Record, Status, User};
use crate::shim::protocol::{
    CallLibrary, CopyRows, FillMemory, HostPageFault, PrintText, ProgramExits, Protection,
};

/// A real launch queue is about this deep, and blocks the host when full.
const MAX_QUEUE_DEPTH: usize = 1024;
const MAX_WATCHES: usize = 4096;
/// Recording an event takes time, so that two events in a row are a positive time apart.
const EVENT_NS: f64 = 1000.0;

pub(super) enum QueuedWork {
    Kernel(QueuedKernel, Vec<Mirror>),
    Library(CallLibrary),
    Transfer(Transfer),
    Fill(FillMemory),
    /// Gives the host the result of a copy that has been hidden from it.
    Reveal(CopyRows),
    /// Frees the allocation with this id.
    Free(usize),
    /// Gives the event its time, if this is still its latest recording.
    Event {
        event: u64,
        recording: u64,
    },
}

impl QueuedWork {
    fn computes(&self) -> bool {
        matches!(self, QueuedWork::Kernel(..) | QueuedWork::Library(_))
    }

    fn show_to(&self, answers: &mut Answers) {
        match self {
            QueuedWork::Kernel(kernel, mirrors) if mirrors.is_empty() => {
                answers.add_request((&kernel.name, kernel.hashes()))
            }
            QueuedWork::Kernel(..) | QueuedWork::Library(_) => answers.stop_keeping(),
            QueuedWork::Fill(fill) => {
                answers.add_request((fill.to, fill.pitch, fill.row_bytes, fill.rows, fill.pattern))
            }
            // A copy is shown as it runs.
            QueuedWork::Transfer(_) => {}
            QueuedWork::Reveal(_) | QueuedWork::Free(_) | QueuedWork::Event { .. } => {}
        }
    }

    /// There is none for work that cannot race.
    fn kind(&self) -> Option<WorkKind> {
        match self {
            QueuedWork::Kernel(..) | QueuedWork::Library(_) => Some(WorkKind::Computes),
            QueuedWork::Transfer(_) => Some(WorkKind::Copies),
            QueuedWork::Fill(_) => Some(WorkKind::Fills),
            QueuedWork::Reveal(_) | QueuedWork::Free(_) | QueuedWork::Event { .. } => None,
        }
    }
}

pub(super) struct QueueEntry {
    place: Place,
    work: QueuedWork,
    site: usize,
    precedence: Precedence,
    /// For a copy, the site of the last unfinished launch that it follows.
    follows_launch: Option<usize>,
    /// The pages that the host must not use unnoticed.
    closed: Vec<Range<u64>>,
    /// The bytes that others used while this was queued, each with its user and their call site.
    watches: Vec<(Watch, User, usize)>,
}

#[derive(Default)]
pub(super) struct WorkQueue {
    pub order: Ordering,
    waiting: VecDeque<QueueEntry>,
    /// The serial number of the stream of all the work that is waiting, if there is only one.
    only_stream: Option<usize>,
    /// Closed pages that the host may now read. Another fault on one is a write.
    readable: HashSet<u64>,
    /// What kernels have printed since the last wait.
    pub printed: Vec<u8>,
    pub assertions: String,
    /// The call sites of the work whose memory has been reported as used too early.
    reported: HashSet<usize>,
    /// How many launches have not begun, by their kernel and each of their hashes.
    launches: FxHashMap<(u64, u64), u64>,
}

impl WorkQueue {
    /// How many launches of this kernel are queued with this shape, and with these arguments too.
    pub fn alike(&self, kernel: &QueuedKernel) -> [u64; 2] {
        kernel
            .hashes()
            .map(|hash| self.launches.get(&(kernel.launch.stub, hash)).copied().unwrap_or(0))
    }

    fn count(&mut self, kernel: &QueuedKernel, change: i64) {
        for (hash, count) in kernel.hashes().into_iter().zip(self.alike(kernel)) {
            match count.saturating_add_signed(change) {
                0 => self.launches.remove(&(kernel.launch.stub, hash)),
                count => self.launches.insert((kernel.launch.stub, hash), count),
            };
        }
    }

    pub fn has_any_of(&self, frontier: &Frontier) -> bool {
        self.waiting.iter().any(|queued| frontier.includes(queued.place.ticket))
    }

    pub fn hides_a_result(&self) -> bool {
        self.waiting.iter().any(|queued| matches!(queued.work, QueuedWork::Reveal(_)))
    }

    pub fn is_freeing(&self, allocation: usize) -> bool {
        self.waiting
            .iter()
            .any(|queued| matches!(queued.work, QueuedWork::Free(id) if id == allocation))
    }
}

impl QueueEntry {
    fn note_concurrency(&mut self) {
        self.precedence.is_concurrent = true;
        if let QueuedWork::Kernel(kernel, _) = &mut self.work {
            kernel.precedence.is_concurrent = true;
        }
    }

    fn watch(&mut self, range: Range<u64>, user: User, site: usize) {
        let was_written = matches!(user, User::HostWrite | User::CopyIn);
        if self.watches.len() < MAX_WATCHES {
            self.watches.push((Watch { range, was_written }, user, site));
        }
    }

    /// Watches the memory of a copy that could run at the same time as this kernel.
    fn watch_copy(&mut self, copy: &Transfer, site: usize) {
        let room = MAX_WATCHES - self.watches.len();
        copy.device_uses().take(room).for_each(|(range, user)| self.watch(range, user, site));
    }
}

fn overlap(left: &Range<u64>, right: &Range<u64>) -> bool {
    left.start < right.end && right.start < left.end
}

impl Runtime {
    /// How the work that has just got this ticket is ordered against other work.
    pub(super) fn precedence(&mut self, ticket: Ticket, stream: u64) -> Precedence {
        let (follows, already_run) =
            (self.queue.order.tail(stream), self.analyses.stream_races.work_run);
        Precedence { ticket, follows, already_run, is_concurrent: false }
    }

    /// Looks for races with a fill, a copy or a library's routine that has just run.
    pub(super) fn compare_with_other_streams(
        &mut self,
        call: Option<PendingCall>,
        precedence: &Precedence,
    ) -> Answer {
        let (races, device) = (&mut self.analyses.stream_races, (&self.memory, &self.settings.map));
        let record = call.and_then(|call| races.finish_call(call, precedence, device));
        self.record_all(record)
    }

    /// `host_visible` is the managed and pinned memory that the work may use.
    pub(super) fn enqueue(
        &mut self,
        ticket: Ticket,
        stream: u64,
        work: QueuedWork,
        host_visible: Vec<Range<u64>>,
    ) -> Answer {
        let (row_bytes, rows) = match &work {
            QueuedWork::Transfer(copy) => (copy.row_bytes, copy.rows),
            QueuedWork::Fill(fill) => (fill.row_bytes, fill.rows),
            QueuedWork::Reveal(copy) => (copy.row_bytes, copy.rows),
            // A kernel is charged as it runs.
            QueuedWork::Kernel(..)
            | QueuedWork::Library(_)
            | QueuedWork::Free(_)
            | QueuedWork::Event { .. } => (0, 0),
        };
        let ticks = ticks::QUEUEING + ticks::of_copy(row_bytes, rows);
        let cost = Effort::QUEUEING + Effort::of_copy(row_bytes, rows);
        self.spend(ticks, cost)?;
        self.forecaster.reaches_host |= match &work {
            QueuedWork::Kernel(_, mirrors) => !mirrors.is_empty() || !host_visible.is_empty(),
            QueuedWork::Transfer(copy) => copy.reaches_host(),
            other => other.computes(),
        };
        let closed: Vec<_> = host_visible
            .iter()
            .map(|range| {
                range.start / page_bytes() * page_bytes()..range.end.next_multiple_of(page_bytes())
            })
            .collect();
        for pages in &closed {
            self.close(pages.clone())?;
        }
        let site = self.call_site;
        let earlier = self.queue.order.tail(stream);
        let call_ns = match work {
            _ if self.streams.graph_depth > 0 => 0.0,
            QueuedWork::Event { .. } => EVENT_NS,
            QueuedWork::Reveal(_) => 0.0,
            _ => self.card.call_ns,
        };
        let mut place = self.analyses.profiler.timeline.ask(ticket, earlier.clone(), call_ns);
        let of_copy = if let QueuedWork::Transfer(copy) = &work { copy.device() } else { None };
        place.device = of_copy.unwrap_or(self.queue.order.device_of_stream(stream));
        let precedence = self.precedence(ticket, stream);
        let mut new = QueueEntry {
            place,
            work,
            site,
            precedence,
            follows_launch: None,
            closed,
            watches: Vec::new(),
        };
        // If all queued work is in this stream, nothing can race with this launch.
        let is_kernel = new.work.computes();
        if self.queue.waiting.is_empty() || self.queue.only_stream != Some(ticket.stream) {
            self.queue.only_stream = self.queue.waiting.is_empty().then_some(ticket.stream);
        }
        let skipped = if is_kernel && self.queue.only_stream.is_some() { usize::MAX } else { 0 };
        for other in self.queue.waiting.iter_mut().skip(skipped) {
            if let (Some(own), Some(others)) = (new.work.kind(), other.work.kind())
                && self.settings.inspects
                && own.is_compared_with(others)
                && !(new.precedence.is_concurrent && other.precedence.is_concurrent)
                && !earlier.includes(other.place.ticket)
            {
                new.note_concurrency();
                other.note_concurrency();
            }
            let is_ordered = || earlier.includes(other.place.ticket);
            match (&new.work, &other.work) {
                (QueuedWork::Transfer(_), work) if work.computes() && is_ordered() => {
                    new.follows_launch = Some(other.site);
                }
                (QueuedWork::Transfer(copy), work) if work.computes() => {
                    other.watch_copy(copy, site)
                }
                (_, QueuedWork::Transfer(copy)) if is_kernel && !is_ordered() => {
                    new.watch_copy(copy, other.site);
                }
                _ => {}
            }
        }
        if let QueuedWork::Kernel(kernel, _) = &new.work {
            self.queue.count(kernel, 1);
        }
        self.queue.waiting.push_back(new);
        if self.queue.waiting.len() > MAX_QUEUE_DEPTH {
            let oldest = self.queue.waiting.pop_front();
            self.run_entries(oldest.into_iter().collect())?;
        }
        Ok(())
    }

    fn close(&mut self, pages: Range<u64>) -> Answer {
        self.queue.readable.retain(|page| !pages.contains(page));
        Ok(self.shim.protect(pages, Protection::Closed)?)
    }

    /// Runs this work, then shows what kernels have printed and whether one failed.
    pub(super) fn wait(&mut self, frontier: &Frontier) -> Answer {
        self.run_where(|ticket| frontier.includes(ticket))?;
        self.analyses.profiler.wait_for(frontier);
        let texts = [
            (true, std::mem::take(&mut self.queue.assertions).into_bytes()),
            (false, std::mem::take(&mut self.queue.printed)),
        ];
        for (is_error, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
            self.shim.send(&PrintText { is_error, text })?;
        }
        self.check_health()
    }

    pub(super) fn run_where(&mut self, chosen: impl Fn(Ticket) -> bool) -> Answer {
        let (due, waiting): (VecDeque<_>, _) = std::mem::take(&mut self.queue.waiting)
            .into_iter()
            .partition(|queued| chosen(queued.place.ticket));
        self.queue.waiting = waiting;
        self.run_entries(due)?;
        if self.forecaster.reaches_host { self.end_any_forecast() } else { Ok(()) }
    }

    /// Runs work that has left the queue, and opens the pages that no queued work still needs.
    fn run_entries(&mut self, due: VecDeque<QueueEntry>) -> Answer {
        let mut released: Vec<Range<u64>> =
            due.iter().flat_map(|queued| queued.closed.clone()).collect();
        released.sort_by_key(|pages| (pages.start, pages.end));
        released.dedup();
        for pages in &released {
            self.shim.protect(pages.clone(), Protection::ReadWrite)?;
        }
        if !released.is_empty() {
            let still_closed = self.queue.waiting.iter().flat_map(|queued| queued.closed.clone());
            let still_closed: HashSet<_> = still_closed
                .filter(|pages| released.iter().any(|other| overlap(pages, other)))
                .collect();
            still_closed.into_iter().try_for_each(|pages| self.close(pages))?;
        }
        // After a kernel fails, nothing behind it runs.
        due.into_iter().try_for_each(|queued| {
            if self.sticky_error.is_none() { self.perform(queued) } else { Ok(()) }
        })?;
        if self.queue.waiting.is_empty() {
            self.analyses.stream_races.forget();
        }
        Ok(())
    }

    fn perform(&mut self, queued: QueueEntry) -> Answer {
        let watches = queued.watches.iter().map(|(watch, ..)| watch);
        let QueueEntry { place, site, precedence, .. } = &queued;
        let (races, memory) = (&self.analyses.stream_races, &self.memory);
        let (mut touched, mut result) = (None, Ok(()));
        if let QueuedWork::Kernel(kernel, _) = &queued.work {
            self.queue.count(kernel, -1);
        }
        queued.work.show_to(&mut self.answers);
        match &queued.work {
            QueuedWork::Kernel(kernel, _) if self.only_forecasts() => {
                self.charge_in_place_of(kernel)?
            }
            QueuedWork::Kernel(..) if self.answers.are_given() => {}
            QueuedWork::Library(_) if self.answers.are_given() => {
                return Err(CallFailure::OtherRequest);
            }
            QueuedWork::Kernel(kernel, mirrors) => {
                let watches = Watches::new(watches);
                result = self.run_with_children(kernel, mirrors, place, &watches, &mut touched);
            }
            QueuedWork::Library(call) => {
                touched =
                    self.run_library(call, (*site, precedence), place, &Watches::new(watches))?
            }
            QueuedWork::Transfer(copy) => {
                let uses = copy.device_uses().map(|(range, user)| (range, user == User::CopyIn));
                let call = races.start_call((WorkKind::Copies, *site, precedence), uses, memory);
                self.run_transfer(copy, *site, place)?;
                self.compare_with_other_streams(call, precedence)?;
                touched = watches.into_iter().position(|watch| copy.conflicts_with(watch));
            }
            QueuedWork::Fill(fill) => {
                let starts = (0..fill.rows).map(|row| fill.to + row * fill.pitch);
                let uses = starts.map(|start| (start..start + fill.row_bytes, true));
                let call = races.start_call((WorkKind::Fills, *site, precedence), uses, memory);
                self.run_fill(fill, *site, place);
                self.compare_with_other_streams(call, precedence)?;
            }
            QueuedWork::Reveal(copy) => self.shim.send(copy)?,
            QueuedWork::Free(id) => self.memory.free(*id),
            QueuedWork::Event { event, recording } => {
                let time = self.analyses.profiler.timeline.run(place, EVENT_NS, None);
                self.streams.stamp(*event, *recording, time.end);
            }
        }
        // What a kernel had touched when our effort ran out is still a fault.
        if matches!(result, Ok(()) | Err(CallFailure::OutOfEffort(_)))
            && let Some((_, user, site)) = touched.map(|index| &queued.watches[index])
            && self.queue.reported.insert(queued.site)
        {
            let (launch, copy) = match queued.work {
                ref work if work.computes() => (Some(queued.site), None),
                // Overwriting a copy's source has nothing to do with any kernel before it.
                _ => (queued.follows_launch.filter(|_| *user == User::HostRead), Some(queued.site)),
            };
            self.record(&Record::Fault(Fault::EarlyUse(EarlyUse {
                launch,
                copy,
                user: *user,
                site: *site,
            })))?;
        }
        result
    }
}

/// Fails if the fault is a real one, and not caused by a page that queued work has closed.
impl Handler<HostPageFault> for Runtime {
    const WORKS_AFTER_KERNEL_FAILURE: bool = true;

    fn handle(&mut self, HostPageFault { address }: HostPageFault) -> Answer {
        let page = address / page_bytes() * page_bytes();
        // A write faults once more after the page has been opened for reading.
        let (user, protection) = match self.queue.readable.insert(page) {
            true => (User::HostRead, Protection::ReadOnly),
            false => (User::HostWrite, Protection::ReadWrite),
        };
        let mut was_closed = false;
        for queued in self
            .queue
            .waiting
            .iter_mut()
            .filter(|queued| queued.closed.iter().any(|pages| pages.contains(&address)))
        {
            if matches!(&queued.work, QueuedWork::Kernel(kernel, _) if kernel.code.signals_host) {
                return Err(unsupported("a host that talks to a running kernel through memory"));
            }
            if user == User::HostWrite {
                queued.watches.pop_if(|(watch, ..)| watch.range.start == address);
            }
            queued.watch(address..address + 1, user, self.call_site);
            was_closed = true;
        }
        // Another thread's wait may have opened the page since the fault.
        let is_open =
            self.memory.at(address).is_some_and(|allocation| allocation.is_host_visible());
        require(was_closed || is_open, Status::INVALID_VALUE)?;
        Ok(self.shim.protect(
            page..page + page_bytes(),
            if was_closed { protection } else { Protection::ReadWrite },
        )?)
    }
}

/// Runs the work that nobody waited for, if that could reveal a fault or is profiled.
impl Handler<ProgramExits> for Runtime {
    const WORKS_AFTER_KERNEL_FAILURE: bool = true;

    fn handle(&mut self, _: ProgramExits) -> Answer {
        self.registered.is_abandoned = true;
        let is_watched = self.queue.waiting.iter().any(|queued| !queued.watches.is_empty());
        // A GPU would drop this work when the program exits, so failing to finish it is no error.
        match (self.settings.profiles
            || self.settings.inspects
            || self.settings.follows_values
            || self.settings.question.is_some()
            || self.answers.are_given()
            || is_watched)
            .then(|| self.run_where(|_| true))
        {
            Some(Ok(())) => {
                self.record(&Record::QueueEmptied)?;
                match (self.answers.finish(&mut self.memory), self.answers.are_given()) {
                    (true, false) => self.record(&Record::AnswersKept)?,
                    (false, true) => return Err(CallFailure::OtherRequest),
                    _ => {}
                }
                // A failed kernel did only a part of its work.
                if self.sticky_error.is_none() {
                    let records = self.analyses.study_whole_run(&self.memory, &self.settings);
                    self.record_all(records)?;
                }
            }
            Some(Err(CallFailure::OutOfEffort(shortfall))) if self.only_stops_twin(&shortfall) => {
                return Err(CallFailure::OutOfEffort(shortfall));
            }
            Some(Err(CallFailure::OtherRequest)) => return Err(CallFailure::OtherRequest),
            Some(Err(_)) | None => {}
        }
        self.record(&Record::Spent(self.seconds_spent()))?;
        let totals = self.analyses.totals();
        self.record_all(totals)
    }
}
