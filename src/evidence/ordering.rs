//! Which queued work is ordered before which, by CUDA's rules for streams and events.

use std::collections::{BTreeMap, HashMap};

use super::LEGACY_STREAM;

/// One piece of queued work: its stream's serial number, and a ticket that grows with time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ticket {
    pub stream: usize,
    pub number: u64,
}

/// A set of work: for each stream, everything up to a ticket.
#[derive(Clone, Debug, Default)]
pub struct Frontier(BTreeMap<usize, u64>);

impl Frontier {
    pub fn includes(&self, ticket: Ticket) -> bool {
        self.0.get(&ticket.stream).is_some_and(|&reached| reached >= ticket.number)
    }

    /// The last ticket of each of its streams.
    pub fn ends(&self) -> impl Iterator<Item = Ticket> {
        self.0.iter().map(|(&stream, &number)| Ticket { stream, number })
    }

    pub fn merge(&mut self, other: &Frontier) {
        for (&stream, &number) in &other.0 {
            let reached = self.0.entry(stream).or_default();
            *reached = number.max(*reached);
        }
    }
}

#[derive(Default)]
struct StreamState {
    non_blocking: bool,
    /// What must finish for the stream to be empty.
    tail: Frontier,
}

pub struct Ordering {
    /// The streams are kept by serial number, because the driver reuses a destroyed one's handle.
    streams: Vec<StreamState>,
    serials: HashMap<u64, usize>,
    events: HashMap<u64, Frontier>,
    /// The work of every stream that the legacy stream waits for, its own included.
    blocking: Frontier,
    everything: Frontier,
    tickets: u64,
}

impl Default for Ordering {
    fn default() -> Ordering {
        Ordering {
            streams: vec![StreamState::default()],
            serials: HashMap::from([(LEGACY_STREAM, 0)]),
            events: HashMap::new(),
            blocking: Frontier::default(),
            everything: Frontier::default(),
            tickets: 0,
        }
    }
}

impl Ordering {
    pub fn create_stream(&mut self, handle: u64, non_blocking: bool) -> usize {
        self.streams.push(StreamState { non_blocking, tail: Frontier::default() });
        self.serials.insert(handle, self.streams.len() - 1);
        self.streams.len() - 1
    }

    /// A thread's own default stream appears without being created.
    fn serial(&mut self, handle: u64) -> usize {
        self.serials.get(&handle).copied().unwrap_or_else(|| self.create_stream(handle, false))
    }

    pub fn enqueue(&mut self, handle: u64) -> Ticket {
        self.enqueue_after(handle, &Frontier::default())
    }

    fn enqueue_after(&mut self, handle: u64, earlier: &Frontier) -> Ticket {
        let stream = self.serial(handle);
        self.tickets += 1;
        let mut tail = self.tail(handle);
        tail.merge(earlier);
        tail.0.insert(stream, self.tickets);
        if !self.streams[stream].non_blocking {
            tail.merge(&self.streams[0].tail);
            self.blocking.merge(&tail);
        }
        self.everything.merge(&tail);
        self.streams[stream].tail = tail;
        Ticket { stream, number: self.tickets }
    }

    /// The work that must finish before a wait for this stream returns.
    pub fn tail(&mut self, handle: u64) -> Frontier {
        match self.serial(handle) {
            0 => self.blocking.clone(),
            stream => self.streams[stream].tail.clone(),
        }
    }

    pub fn everything(&self) -> Frontier {
        self.everything.clone()
    }

    pub fn record_event(&mut self, event: u64, stream: u64) -> Ticket {
        let ticket = self.enqueue(stream);
        let tail = self.tail(stream);
        self.events.insert(event, tail);
        ticket
    }

    pub fn forget_event(&mut self, event: u64) {
        self.events.remove(&event);
    }

    /// The work that must finish before a wait for this event returns. An unrecorded one has none.
    pub fn event(&self, event: u64) -> Frontier {
        self.events.get(&event).cloned().unwrap_or_default()
    }

    pub fn order_after_event(&mut self, stream: u64, event: u64) {
        self.enqueue_after(stream, &self.event(event));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_legacy_stream_orders_itself_against_blocking_streams_only() {
        let mut order = Ordering::default();
        order.create_stream(10, false);
        order.create_stream(20, true);
        let (blocking, apart) = (order.enqueue(10), order.enqueue(20));
        let legacy = order.enqueue(LEGACY_STREAM);
        assert!(order.tail(LEGACY_STREAM).includes(blocking));
        assert!(!order.tail(LEGACY_STREAM).includes(apart));
        assert!(!order.tail(10).includes(legacy));
        order.enqueue(10);
        assert!(order.tail(10).includes(legacy));
    }

    #[test]
    fn an_event_covers_only_what_came_before_it() {
        let mut order = Ordering::default();
        order.create_stream(10, true);
        order.create_stream(20, true);
        let before = order.enqueue(10);
        order.record_event(7, 10);
        let after = order.enqueue(10);
        order.order_after_event(20, 7);
        assert!(order.tail(20).includes(before) && !order.tail(20).includes(after));
    }
}
