//! Streams, events and waiting.

use std::collections::{HashMap, HashSet};

use super::queue::QueuedWork;
use super::{Answer, Handler, Runtime, require, require_known_flags};
use crate::emulator::analyses::profile::NS_PER_MS;
use crate::evidence::Status;
use crate::evidence::ordering::{Frontier, Ordering, Ticket};
use crate::shim::protocol::{
    CreateEvent, CreateStream, DestroyEvent, DestroyStream, GetStreamFlags, MarkGraph,
    MeasureElapsedTime, OrderAfterEvent, RecordEvent, WaitForDevice, WaitForEvent, WaitForStream,
};

/// Lower numbers are the default streams: 0, and one for each thread.
const FIRST_HANDLE: u64 = 0x1000_0000;

/// `cudaStreamNonBlocking`, which is a stream's only flag.
const NON_BLOCKING: u32 = 0b1;
/// `cudaEventBlockingSync`, `cudaEventDisableTiming` and `cudaEventInterprocess`.
const EVENT_FLAGS: u32 = 0b111;
const DISABLE_TIMING: u32 = 0b10;
/// `cudaEventWaitExternal`, which is the only flag of `cudaStreamWaitEvent`.
const WAIT_FLAGS: u32 = 0b1;

struct Event {
    device: usize,
    is_timed: bool,
    /// How many times the program has recorded it.
    recordings: u64,
    /// The modelled time of its latest recording, once the stream has got that far.
    time: Option<f64>,
}

#[derive(Default)]
pub(super) struct StreamTable {
    handles_made: u64,
    /// Whether the program has made an event with which it could read the modelled clock.
    pub has_timed_events: bool,
    /// How many graphs are being launched, one inside another. Their nodes cost the host no time.
    pub graph_depth: u32,
    /// The flags of each stream that the program has created, by its handle.
    streams: HashMap<u64, u32>,
    events: HashMap<u64, Event>,
    /// The streams and events whose last query was told "not ready". A default stream needs its
    /// device to tell it apart.
    polled: HashSet<(u64, usize)>,
}

impl StreamTable {
    fn new_handle(&mut self) -> u64 {
        self.handles_made += 1;
        FIRST_HANDLE + 16 * self.handles_made
    }

    fn event(&mut self, event: u64) -> Answer<&mut Event> {
        Ok(self.events.get_mut(&event).ok_or(Status::INVALID_HANDLE)?)
    }

    fn flags(&self, stream: u64) -> Answer<u32> {
        let default = (stream < FIRST_HANDLE).then_some(0);
        Ok(self.streams.get(&stream).copied().or(default).ok_or(Status::INVALID_HANDLE)?)
    }

    fn require_stream(&self, stream: u64) -> Answer {
        self.flags(stream).map(drop)
    }

    /// Gives an event its time, unless the program has recorded it again since.
    pub fn stamp(&mut self, event: u64, recording: u64, time: f64) {
        if let Some(event) =
            self.events.get_mut(&event).filter(|event| event.recordings == recording)
        {
            event.time = Some(time);
        }
    }

    pub fn destroy_all(&mut self, device: usize, order: &Ordering) {
        self.streams.retain(|&stream, _| order.device_of_stream(stream) != device);
        self.events.retain(|_, event| event.device != device);
        self.has_timed_events = self.events.values().any(|event| event.is_timed);
    }
}

impl Handler<MarkGraph> for Runtime {
    const WORKS_AFTER_KERNEL_FAILURE: bool = true;

    fn handle(&mut self, MarkGraph { is_inside }: MarkGraph) -> Answer {
        let depth = &mut self.streams.graph_depth;
        self.analyses.profiler.timeline.spend(if *depth == 0 { self.card.call_ns } else { 0.0 });
        *depth = depth.saturating_add_signed(if is_inside { 1 } else { -1 });
        Ok(())
    }
}

impl Handler<CreateStream> for Runtime {
    fn handle(&mut self, CreateStream { flags }: CreateStream) -> Answer<u64> {
        require_known_flags(flags, NON_BLOCKING)?;
        let handle = self.streams.new_handle();
        self.streams.streams.insert(handle, flags);
        self.queue.order.create_stream(handle, flags == NON_BLOCKING);
        Ok(handle)
    }
}

impl Handler<DestroyStream> for Runtime {
    fn handle(&mut self, DestroyStream { stream }: DestroyStream) -> Answer {
        require(self.streams.streams.remove(&stream).is_some(), Status::INVALID_HANDLE)
    }
}

impl Handler<GetStreamFlags> for Runtime {
    fn handle(&mut self, GetStreamFlags { stream }: GetStreamFlags) -> Answer<u32> {
        self.streams.flags(stream)
    }
}

impl Handler<CreateEvent> for Runtime {
    fn handle(&mut self, CreateEvent { flags }: CreateEvent) -> Answer<u64> {
        require_known_flags(flags, EVENT_FLAGS)?;
        let handle = self.streams.new_handle();
        let is_timed = flags & DISABLE_TIMING == 0;
        self.streams.has_timed_events |= is_timed;
        let device = self.selected;
        self.streams.events.insert(handle, Event { device, is_timed, recordings: 0, time: None });
        Ok(handle)
    }
}

impl Handler<DestroyEvent> for Runtime {
    fn handle(&mut self, DestroyEvent { event }: DestroyEvent) -> Answer {
        self.queue.order.forget_event(event);
        require(self.streams.events.remove(&event).is_some(), Status::INVALID_HANDLE)
    }
}

impl Handler<RecordEvent> for Runtime {
    fn handle(&mut self, RecordEvent { event, stream }: RecordEvent) -> Answer {
        self.streams.require_stream(stream)?;
        let state = self.streams.event(event)?;
        require(state.device == self.queue.order.device_of_stream(stream), Status::INVALID_HANDLE)?;
        state.recordings += 1;
        state.time = None;
        let work = QueuedWork::Event { event, recording: state.recordings };
        let ticket = self.queue.order.record_event(event, stream);
        let is_idle = !self.queue.has_any_of(&self.queue.order.event(event));
        self.enqueue(ticket, stream, work, Vec::new())?;
        // On a GPU, an event with no work before it happens at once, as after a blocking copy.
        if is_idle { self.run_where(|other| other == ticket) } else { Ok(()) }
    }
}

impl Handler<OrderAfterEvent> for Runtime {
    fn handle(&mut self, OrderAfterEvent { event, stream, flags }: OrderAfterEvent) -> Answer {
        require_known_flags(flags, WAIT_FLAGS)?;
        self.streams.require_stream(stream)?;
        self.streams.event(event)?;
        self.queue.order.order_after_event(stream, event);
        Ok(())
    }
}

impl Handler<WaitForDevice> for Runtime {
    fn handle(&mut self, _: WaitForDevice) -> Answer {
        self.wait_for_device()
    }
}

impl Handler<WaitForStream> for Runtime {
    fn handle(&mut self, WaitForStream { stream, is_poll }: WaitForStream) -> Answer {
        self.wait_for_stream(stream, is_poll)
    }
}

impl Handler<WaitForEvent> for Runtime {
    fn handle(&mut self, WaitForEvent { event, is_poll }: WaitForEvent) -> Answer {
        let device = self.streams.event(event)?.device;
        self.wait_or_poll((event, device), &self.queue.order.event(event), is_poll)
    }
}

impl Handler<MeasureElapsedTime> for Runtime {
    fn handle(&mut self, message: MeasureElapsedTime) -> Answer<f32> {
        self.end_any_forecast()?;
        require(message.has_result, Status::INVALID_VALUE)?;
        let device = self.streams.event(message.start)?.device;
        let mut time = |event: u64| {
            let event = self.streams.event(event)?;
            require(
                event.is_timed && event.recordings > 0 && event.device == device,
                Status::INVALID_HANDLE,
            )
            .map(|()| event.time)
        };
        let (start, end) = time(message.start)?.zip(time(message.end)?).ok_or(Status::NOT_READY)?;
        Ok(((end - start) / NS_PER_MS) as f32)
    }
}

impl Runtime {
    /// Takes the next place in a stream.
    pub(super) fn ticket(&mut self, stream: u64) -> Answer<Ticket> {
        self.streams.require_stream(stream)?;
        Ok(self.queue.order.enqueue(stream))
    }

    /// The same for a copy or a fill, whose memory these devices own.
    pub(super) fn ticket_on_memory(
        &mut self,
        stream: u64,
        is_blocking: bool,
        owners: [Option<usize>; 2],
    ) -> Answer<Ticket> {
        self.streams.require_stream(stream)?;
        let owners: Vec<usize> = owners.into_iter().flatten().collect();
        Ok(self.queue.order.enqueue_on_memory(stream, is_blocking, &owners))
    }

    pub(super) fn wait_for_device(&mut self) -> Answer {
        self.wait(&self.queue.order.on_selected_device())
    }

    /// CUDA does not say which devices a free waits for, so a program may count on all of them.
    pub(super) fn wait_before_free(&mut self) -> Answer {
        self.wait(&self.queue.order.everything())
    }

    pub(super) fn wait_for_stream(&mut self, stream: u64, is_poll: bool) -> Answer {
        self.streams.require_stream(stream)?;
        let tail = self.queue.order.tail(stream);
        self.wait_or_poll((stream, self.queue.order.device_of_stream(stream)), &tail, is_poll)
    }

    /// The first poll of unfinished work is told "not ready", and the second runs the work. A
    /// program that polls once and ignores the answer has therefore not waited.
    fn wait_or_poll(&mut self, handle: (u64, usize), frontier: &Frontier, is_poll: bool) -> Answer {
        let is_first_poll =
            is_poll && self.queue.has_any_of(frontier) && self.streams.polled.insert(handle);
        require(!is_first_poll, Status::NOT_READY)?;
        self.streams.polled.remove(&handle);
        self.wait(frontier)
    }
}
