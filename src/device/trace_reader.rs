//! Reads the records that the shim writes while a program runs.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, bail};
use bytesize::MIB;
use serde::Deserialize;

use crate::build::Program;
use crate::evidence::{Call, Crash, Trace};

/// About 300,000 calls.
const MOST_BYTES: u64 = 48 * MIB;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    Started,
    Site(Vec<u64>),
    Call(Call),
    Crash {
        address: u64,
        stack_overflow: bool,
        stack: Vec<u64>,
    },
    StoppedInCall,
    /// The shim or the device could not do its part.
    Failed(String),
}

#[derive(Default)]
pub(super) struct Records {
    pub started: bool,
    trace: Trace,
    stacks: Vec<Vec<u64>>,
    failure: Option<String>,
}

pub(super) fn read(mut pipe: impl Read) -> Records {
    let mut records = Records::default();
    for line in BufReader::new(pipe.by_ref().take(MOST_BYTES)).split(b'\n').map_while(Result::ok) {
        match serde_json::from_slice(&line) {
            Ok(record) => records.add(record),
            Err(_) => records.trace.incomplete = true,
        }
    }
    // The program must not block on a full pipe.
    records.trace.incomplete |= io::copy(&mut pipe, &mut io::sink()).is_ok_and(|rest| rest > 0);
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
            Record::Failed(reason) => self.failure = Some(reason),
        }
    }

    /// Fails if the records show that the machine, not the program, went wrong.
    pub fn into_trace(self, program: &Program) -> Result<Trace> {
        if let Some(reason) = self.failure {
            bail!(reason);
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
