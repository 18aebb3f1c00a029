//! Reads the records that the shim writes while a program runs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bytesize::MIB;

use super::call_list::CallList;
use crate::build::Program;
use crate::evidence::{
    CallCoverage, Crash, Fault, HostObject, HostOverrun, Progress, Record, Status, Trace,
    Unobserved,
};

/// Tracing a call may take this long on a slow machine, and that time is not the program's.
const CREDIT_FOR_A_CALL: Duration = Duration::from_micros(100);
/// Faults, crashes and call stacks have a separate limit, so they are kept after too many calls.
const MOST_OTHER_BYTES: u64 = 16 * MIB;
/// The shim describes fewer than this.
const MOST_HOST_COPIES: usize = 4096;
const LONGEST_RECORD: u64 = MIB;

#[derive(Default)]
pub(super) struct Records {
    pub started: bool,
    pub out_of_time: bool,
    pub emptied_queue: bool,
    pub sent_signals: BTreeSet<i32>,
    trace: Trace,
    stacks: Vec<Vec<u64>>,
    /// The host's side of each copy: its site, whether it is written, its size, and where it is.
    host_copies: Vec<(usize, bool, u64, HostObject)>,
    failure: Option<anyhow::Error>,
}

/// `credit` is told of time that the shim took, and `progress` of what the CPU device is running.
pub(super) fn read(
    pipe: impl Read,
    mut credit: impl FnMut(Duration),
    progress: impl Fn(&Progress),
) -> Records {
    let (mut records, mut pipe) = (Records::default(), BufReader::with_capacity(1 << 16, pipe));
    let (mut line, mut calls, mut other_bytes) = (Vec::new(), CallList::default(), 0);
    while pipe
        .by_ref()
        .take(LONGEST_RECORD)
        .read_until(b'\n', &mut line)
        .is_ok_and(|bytes| bytes > 0)
    {
        let mut fits = || {
            other_bytes += line.len() as u64;
            other_bytes <= MOST_OTHER_BYTES
        };
        match serde_json::from_slice(&line) {
            Ok(Record::Progress(running)) => progress(&running),
            Ok(Record::Credit(microseconds)) => credit(Duration::from_micros(microseconds.into())),
            Ok(Record::Call(call)) => {
                if call.status != Status::NOT_READY {
                    credit(CREDIT_FOR_A_CALL);
                }
                calls.count(&call);
                match !calls.is_full() || (call.status.blames_setup() && fits()) {
                    true => calls.push(call, line.len() as u64),
                    false => records.trace.coverage.lose_calls(CallCoverage::Truncated),
                }
            }
            Ok(
                record @ (Record::Failed(_)
                | Record::Unsupported(_)
                | Record::OverBudget(_)
                | Record::TwinStopped(_)
                | Record::LaunchCutShort
                | Record::OutOfTime),
            ) => records.add(record),
            Ok(record) if fits() => records.add(record),
            Ok(_) => records.trace.coverage.lose_calls(CallCoverage::Truncated),
            Err(_) if line.ends_with(b"\n") => {
                records.trace.coverage.lose_calls(CallCoverage::Damaged)
            }
            // A last line may be cut short by the program's end.
            Err(_) => records.trace.coverage.lose_calls(CallCoverage::Truncated),
        }
        line.clear();
    }
    calls.put_into(&mut records.trace);
    records
}

impl Records {
    fn add(&mut self, record: Record) {
        match record {
            Record::Started => self.started = true,
            Record::Site(stack) => self.stacks.push(stack),
            Record::Call(_) | Record::Credit(_) | Record::Progress(_) => {
                unreachable!("`read` handles these")
            }
            Record::Sampled(kernel) => self.trace.coverage.sampled.push(kernel),
            Record::TwinStopped(launches) => self.trace.twin_stopped_after = Some(launches),
            Record::LaunchCutShort => self.trace.twin_cut_launch_short = true,
            Record::Crash { address, stack_overflow, overran_heap, stack } => {
                let site = self.stacks.len();
                self.trace.crash = Some(Crash { site, address, stack_overflow, overran_heap });
                self.stacks.push(stack);
            }
            Record::HostCopy { site, is_write, bytes, object } => {
                self.host_copies.push((site, is_write, bytes, object))
            }
            Record::BufferNote(note) => self.trace.buffer_notes.push(note),
            Record::StoppedInCall => self.trace.stopped_in_call = true,
            Record::SentSignal(signal) => _ = self.sent_signals.insert(signal),
            Record::Fault(fault) => self.trace.faults.push(fault),
            Record::UnwrittenUse(used) => self.trace.unwritten_uses.push(*used),
            Record::CopyToHost { site, digest } => self.trace.copies_to_host.push((site, digest)),
            // The device writes one, so another is the program's own.
            Record::Profile(_) if self.trace.profile.is_some() => {
                self.trace.coverage.lose_calls(CallCoverage::Damaged)
            }
            Record::Profile(profile) => self.trace.profile = Some(profile),
            Record::Traffic(traffic) => self.trace.traffic.push(traffic),
            Record::Activity(kernel, activity) => _ = self.trace.activity.insert(kernel, activity),
            Record::QueueEmptied => self.emptied_queue = true,
            Record::OutOfTime => {
                self.out_of_time = true;
                self.trace.stopped_in_call = true;
            }
            Record::Failed(reason) => self.failure = Some(anyhow!(reason)),
            Record::Unsupported(reason) => {
                self.failure = Some(Unobserved::Unsupported(reason).into())
            }
            Record::OverBudget(reason) => {
                self.failure = Some(Unobserved::OverBudget(reason).into())
            }
        }
    }

    /// Fails if the records show that the machine, not the program, went wrong.
    pub fn into_trace(self, program: &Program) -> Result<Trace> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        if let Some(call) = self.trace.calls.iter().find(|call| call.status.blames_setup()) {
            let (name, description) = call.error.clone().unwrap_or_default();
            bail!(
                "{} failed with {name} ({description}), which points at this machine; run `cugrade doctor`",
                call.api
            );
        }
        program.with_debug_info(|program| {
            let mut overruns = BTreeMap::new();
            // A copy that CUDA refused touched nothing.
            let was_refused =
                |site| self.trace.calls.iter().any(|call| call.site == site && !call.succeeded());
            for (site, is_write, bytes, object) in
                self.host_copies.into_iter().take(MOST_HOST_COPIES)
            {
                let room = program.room(object).filter(|&room| room < bytes && !was_refused(site));
                if let Some(room) = room {
                    overruns.entry(site).or_insert(HostOverrun { site, is_write, bytes, room });
                }
            }
            let sites = self.stacks.iter().map(|stack| program.site(stack)).collect();
            let mut trace = Trace { sites, ..self.trace };
            trace.faults.extend(overruns.into_values().map(Fault::HostOverrun));
            trace
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Records {
        super::read(bytes, |_| {}, |_| {})
    }

    #[test]
    fn what_follows_too_many_calls_is_kept() {
        let call = format!(
            "{{\"call\":{{\"api\":\"{}\",\"site\":0,\"op\":{{\"other\":{{}}}}}}}}\n",
            "x".repeat(1 << 19)
        );
        let rest = r#"{"site":[1]}
{"fault":{"early_use":{"launch":0,"copy":null,"user":"host_read","site":0}}}
{"crash":{"address":0,"stack_overflow":false,"stack":[2]}}
"#;
        let Records { trace, stacks, .. } = read((call.repeat(100) + rest).as_bytes());
        assert!(trace.coverage.calls == CallCoverage::Truncated && trace.calls.len() < 100);
        assert_eq!((stacks.len(), trace.faults.len(), trace.crash.unwrap().site), (2, 1, 1));
    }

    #[test]
    fn no_input_panics_or_hangs() {
        let seed = b"\"started\"\n\
            {\"site\":[1,2]}\n\
            {\"call\":{\"api\":\"cudaFree\",\"site\":0,\"op\":{\"free\":{\"address\":8,\"pinned\":false}}}}\n";
        crate::util::fuzz::survives(&[seed], |bytes| !read(bytes).trace.calls.is_empty());
    }
}
