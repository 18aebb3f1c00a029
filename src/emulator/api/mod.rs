//! The CUDA runtime API, with a real device's errors. Each message in `shim::protocol` has one
//! [`Handler`], in the file for its topic.
//!
//! Queued work runs only when the program waits for it. A missing wait therefore reads stale
//! data every time, and `queue` notices that it did.

mod allocation;
mod answers;
mod connection;
mod copying;
mod device;
mod dynamic_parallelism;
mod execution;
mod filling;
mod forecast;
mod kernels;
mod libraries;
mod queue;
mod registered;
mod registry;
mod replay;
mod streams;
#[cfg(test)]
mod tests;
mod witness;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::sync::Mutex;
use std::time::Instant;

use self::answers::Answers;
pub use self::connection::ShimConnection;
use self::device::DeviceState;
use self::execution::Shortfall;
use self::forecast::Forecaster;
use self::libraries::Libraries;
use self::queue::WorkQueue;
use self::registered::Registered;
use self::registry::Registry;
use self::replay::Replays;
use self::streams::StreamTable;
use self::witness::Witness;
use super::Settings;
use super::analyses::Analyses;
use super::budget::{Effort, RunBudget, Ticks};
use super::compile::Accelerator;
use super::compile::compiler::Vectors;
use super::errands::Ask;
use super::interpret::children::Children;
use super::memory::Memory;
use crate::cuda::model::Card;
use crate::evidence::{Record, Status};
use crate::shim::protocol::{LinkError, Message, Receives};

/// The grader is told of our effort in steps of at least this, since a program can end at any time.
const MIN_TOLD_EFFORT: Effort = Effort(1 << 25);

/// How the device acts on one kind of message.
trait Handler<M: Message> {
    /// Once a kernel has failed, most calls do nothing and return its error.
    const WORKS_AFTER_KERNEL_FAILURE: bool = false;

    /// The message comes from the student's process, so its fields may hold any values.
    fn handle(&mut self, message: M) -> Answer<M::Reply>;
}

/// Why a call gave no reply.
enum CallFailure {
    /// The call returns this error, and the program carries on.
    Status(Status),
    /// The run ends unchecked, because the program uses something that the device lacks.
    Unsupported(String),
    /// The run ends with what has been found so far, because our effort has run out.
    OutOfEffort(Shortfall),
    /// The run ends, since a GPU could not have finished in time either.
    OutOfTime,
    /// A run of the host alone ends, because the host may no longer do what it did in the main run.
    OtherRequest,
    /// The socket or the trace could not be written.
    Io(io::Error),
}

impl From<Status> for CallFailure {
    fn from(status: Status) -> CallFailure {
        CallFailure::Status(status)
    }
}

impl From<io::Error> for CallFailure {
    fn from(error: io::Error) -> CallFailure {
        CallFailure::Io(error)
    }
}

type Answer<T = ()> = Result<T, CallFailure>;

fn require(condition: bool, otherwise: Status) -> Answer {
    if condition { Ok(()) } else { Err(otherwise.into()) }
}

fn require_known_flags(flags: u32, known: u32) -> Answer {
    require(flags & !known == 0, Status::INVALID_VALUE)
}

fn unsupported(what: impl std::fmt::Display) -> CallFailure {
    CallFailure::Unsupported(format!("the CPU device does not support {what}; this needs a GPU"))
}

struct Runtime {
    settings: Settings,
    card: &'static Card,
    shim: ShimConnection,
    trace: File,
    witness: Witness,
    /// The trace's number for the call stack of the message being handled.
    call_site: usize,
    /// The device that the thread which sent that message has selected.
    selected: usize,
    devices: Vec<DeviceState>,
    memory: Memory,
    /// How much the program has allocated through CUDA and not yet freed.
    allocated_bytes: u64,
    registry: Registry,
    queue: WorkQueue,
    streams: StreamTable,
    analyses: Analyses,
    budget: RunBudget,
    last_progress: Instant,
    replays: Replays,
    answers: Answers,
    accelerator: Accelerator,
    forecaster: Forecaster,
    registered: Registered,
    libraries: Libraries,
    /// The handle of each texture and surface, by its encoded view.
    textures: HashMap<Vec<u8>, u64>,
    /// The launches that the running kernel has made, and the memory for their arguments.
    children: Mutex<Children>,
    argument_memory: Option<u64>,
    /// The error of a kernel that failed, which every later call returns, on any device.
    sticky_error: Option<Status>,
    /// The kernels whose fault has been marked in the output.
    marked: HashSet<String>,
}

/// Answers the shim until the socket closes, or the supervisor ends this process.
pub(super) fn serve(
    settings: Settings,
    memory: Memory,
    shim: ShimConnection,
    trace: File,
    ask: Ask,
) -> io::Result<()> {
    let card = Card::named(&settings.card).map_err(io::Error::other)?;
    let mut runtime = Runtime {
        card,
        analyses: Analyses::new(&settings, card),
        budget: RunBudget::new(&settings),
        last_progress: Instant::now(),
        replays: Replays::default(),
        answers: Answers::new(&settings),
        accelerator: Accelerator::new(settings.native, Vectors::widest(), ask.clone()),
        forecaster: Forecaster::new(ask),
        selected: 0,
        devices: (0..settings.devices).map(|_| DeviceState::default()).collect(),
        settings,
        shim,
        trace,
        witness: Witness::default(),
        call_site: 0,
        memory,
        allocated_bytes: 0,
        registry: Registry::default(),
        queue: WorkQueue::default(),
        streams: StreamTable::default(),
        registered: Registered::default(),
        libraries: Libraries::default(),
        textures: HashMap::new(),
        children: Mutex::default(),
        argument_memory: None,
        sticky_error: None,
        marked: HashSet::new(),
    };
    match runtime.handle_messages() {
        Ok(()) => Ok(()),
        Err(LinkError::Io(error)) => Err(error),
        Err(malformed @ LinkError::Malformed) => {
            runtime.end_run(&Record::Failed(malformed.to_string()))?;
            // If this process ended before the program, the supervisor would report a crash.
            runtime.shim.ignore_the_rest()
        }
    }
}

impl<M: Message> Receives<M> for Runtime
where
    Runtime: Handler<M>,
{
    fn receive(&mut self, message: M) -> Result<(), LinkError> {
        let answer = match self.sticky_error {
            Some(status) if !<Self as Handler<M>>::WORKS_AFTER_KERNEL_FAILURE => Err(status.into()),
            _ => self.handle(message).and_then(|reply| self.keep_in_order().map(|()| reply)),
        };
        let result = match answer {
            Ok(reply) => Ok(reply),
            Err(CallFailure::Status(status)) => Err(status),
            Err(CallFailure::Unsupported(why)) => {
                return Ok(self.end_run(&Record::Unsupported(why))?);
            }
            Err(CallFailure::OutOfEffort(shortfall)) => return Ok(self.give_up(shortfall)?),
            Err(CallFailure::OutOfTime) => return Ok(self.end_run(&Record::OutOfTime)?),
            Err(CallFailure::OtherRequest) => {
                let why = "the program asked for other work than in its main run".to_owned();
                return Ok(self.end_run(&Record::Failed(why))?);
            }
            Err(CallFailure::Io(error)) => return Err(error.into()),
        };
        if M::IS_ANSWERED {
            self.finish_call(result)?;
        }
        Ok(())
    }
}

impl Runtime {
    fn handle_messages(&mut self) -> Result<(), LinkError> {
        let (whole, mut told) = (self.budget.effort, Effort(0));
        while let Some(envelope) = self.shim.next_message()? {
            self.call_site = envelope.header.site as usize;
            self.select(&envelope.header)?;
            self.analyses.profiler.round_trips.compare(&self.memory);
            self.answers.add_arrived_bytes(&self.memory);
            self.take_up(envelope)?;
            let untold = whole - self.budget.effort + self.analyses.coverage.effort - told;
            if untold >= MIN_TOLD_EFFORT {
                told += untold;
                self.record(&Record::Effort(untold.0))?;
            }
        }
        Ok(())
    }

    fn record(&mut self, record: &Record) -> io::Result<()> {
        // A twin that has found something goes on, because judging that takes the whole run.
        if matches!(record, Record::Fault(_) | Record::UnwrittenUse(_)) {
            self.budget.soft_limit = None;
        }
        self.mark_fault(record)?;
        self.trace.write_all(record.line().as_bytes())
    }

    fn record_all(&mut self, records: impl IntoIterator<Item = Record>) -> Answer {
        Ok(records.into_iter().try_for_each(|record| self.record(&record))?)
    }

    fn spend(&mut self, time: Ticks, effort: Effort) -> Answer {
        self.budget.spend(time, effort).map_err(|stop| self.stopped(stop))
    }

    /// The least time limit whose budget covers the work so far.
    fn seconds_spent(&self) -> f64 {
        let (start, left) = (RunBudget::new(&self.settings), &self.budget);
        let second = RunBudget::for_seconds(1);
        let time = (start.time - left.time).0 as f64 / second.time.0 as f64;
        time.max((start.effort - left.effort).0 as f64 / second.effort.0 as f64)
    }

    fn end_run(&mut self, reason: &Record) -> io::Result<()> {
        self.record(reason)?;
        self.shim.exit_program()
    }

    /// Fails if a kernel has failed.
    fn check_health(&self) -> Answer {
        self.sticky_error.map_or(Ok(()), |status| Err(status.into()))
    }
}
