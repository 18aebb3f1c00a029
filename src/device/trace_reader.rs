//! Reads the records that the shim writes while a program runs.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, anyhow, bail};
use bytesize::MIB;

use super::BeyondCpu;
use crate::build::Program;
use crate::evidence::{Crash, Record, Trace};

/// About 300,000 calls.
const MOST_BYTES: u64 = 48 * MIB;
const LONGEST_RECORD: u64 = MIB;

#[derive(Default)]
pub(super) struct Records {
    pub started: bool,
    pub out_of_time: bool,
    trace: Trace,
    stacks: Vec<Vec<u64>>,
    failure: Option<anyhow::Error>,
}

pub(super) fn read(pipe: impl Read) -> Records {
    let (mut records, mut pipe, mut total) = (Records::default(), BufReader::new(pipe), 0);
    let mut line = Vec::new();
    while pipe
        .by_ref()
        .take(LONGEST_RECORD)
        .read_until(b'\n', &mut line)
        .is_ok_and(|bytes| bytes > 0)
    {
        total += line.len() as u64;
        match serde_json::from_slice(&line) {
            // Past the limit, only how the run ended is still kept.
            Ok(record @ (Record::Failed(_) | Record::BeyondCpu(_) | Record::OutOfTime)) => {
                records.add(record)
            }
            Ok(record) if total <= MOST_BYTES => records.add(record),
            // A last line may be cut short by the program's end.
            Err(_) if line.ends_with(b"\n") => {
                (records.trace.incomplete, records.trace.damaged) = (true, true)
            }
            _ => records.trace.incomplete = true,
        }
        line.clear();
    }
    records
}

impl Records {
    fn add(&mut self, record: Record) {
        match record {
            Record::Started => self.started = true,
            Record::Site(stack) => self.stacks.push(stack),
            Record::Call(call) => self.trace.calls.push(call),
            Record::Crash { address, stack_overflow, stack } => {
                self.trace.crash = Some(Crash { site: self.stacks.len(), address, stack_overflow });
                self.stacks.push(stack);
            }
            Record::StoppedInCall => self.trace.stopped_in_call = true,
            Record::Fault(fault) => self.trace.faults.push(fault),
            Record::Traffic(traffic) => self.trace.traffic.push(traffic),
            Record::OutOfTime => (self.out_of_time, self.trace.stopped_in_call) = (true, true),
            Record::Failed(reason) => self.failure = Some(anyhow!(reason)),
            Record::BeyondCpu(reason) => self.failure = Some(BeyondCpu(reason).into()),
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
        Ok(Trace { sites: program.sites(&self.stacks)?, ..self.trace })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_input_panics_or_hangs() {
        let seed = b"\"started\"\n\
            {\"site\":[1,2]}\n\
            {\"call\":{\"api\":\"cudaFree\",\"site\":0,\"op\":{\"free\":{\"address\":8,\"pinned\":false}}}}\n";
        crate::fuzz::survives(&[seed], |bytes| !read(bytes).trace.calls.is_empty());
    }
}
