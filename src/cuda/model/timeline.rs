//! When each piece of work starts and ends: after the host has asked for it, after what its stream
//! orders before it, and when its engine is free. The host's own computing takes no time here.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use crate::evidence::ordering::{Frontier, Ticket};

/// Whatever lies further back in a stream ended long ago.
const MAX_REMEMBERED: usize = 2048;

#[derive(Clone, Copy)]
pub enum Engine {
    Kernels,
    ToDevice,
    ToHost,
}

/// Where a piece of work stands among the others.
pub struct Place {
    pub ticket: Ticket,
    pub follows: Frontier,
    pub asked_at: f64,
}

#[derive(Default)]
pub struct Timeline {
    host: f64,
    /// When the last work so far ends.
    pub end: f64,
    free_at: [f64; 3],
    /// For each stream, the numbers of its latest tickets and when their work ends.
    ends: HashMap<usize, VecDeque<(u64, f64)>>,
}

impl Timeline {
    /// The host spends this long asking for some work.
    pub fn ask(&mut self, ticket: Ticket, follows: Frontier, ns: f64) -> Place {
        self.spend(ns);
        Place { ticket, follows, asked_at: self.host }
    }

    pub fn spend(&mut self, ns: f64) {
        self.host += ns;
    }

    /// `holds` is the engine that the work needs, and how long it keeps other work from that.
    pub fn run(&mut self, place: &Place, ns: f64, holds: Option<(Engine, f64)>) -> Range<f64> {
        let mut start = place.asked_at.max(self.end_of(&place.follows));
        if let Some((engine, held)) = holds {
            start = start.max(self.free_at[engine as usize]);
            self.free_at[engine as usize] = start + held;
        }
        let ends = self.ends.entry(place.ticket.stream).or_default();
        if ends.len() == MAX_REMEMBERED {
            ends.pop_front();
        }
        ends.push_back((place.ticket.number, start + ns));
        self.end = self.end.max(start + ns);
        start..start + ns
    }

    /// Says whether the host had to wait.
    pub fn wait_for(&mut self, work: &Frontier) -> bool {
        let before = self.host;
        self.host = before.max(self.end_of(work));
        self.host > before
    }

    fn end_of(&self, work: &Frontier) -> f64 {
        let end = |last: Ticket| {
            let ends = self.ends.get(&last.stream)?;
            let count = ends.partition_point(|&(number, _)| number <= last.number);
            Some(ends[count.checked_sub(1)?].1)
        };
        work.ends().filter_map(end).fold(0.0, f64::max)
    }
}
