//! The device's end of the socket to the shim.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::ops::Range;

use crate::evidence::Status;
use crate::shim::protocol::{
    Envelope, ExitProgram, FinishCall, LinkError, ProtectPages, Protection, ShimTask, Wire,
};

pub struct ShimConnection {
    input: BufReader<File>,
    /// Tasks wait here, so that the shim is usually woken only once for a call.
    output: BufWriter<File>,
}

impl ShimConnection {
    pub fn new(input: File, output: File) -> ShimConnection {
        ShimConnection { input: BufReader::new(input), output: BufWriter::new(output) }
    }

    pub(super) fn next_message(&mut self) -> Result<Option<Envelope>, LinkError> {
        Envelope::read(&mut self.input)
    }

    /// Reads and drops whatever else the program sends.
    pub(super) fn ignore_the_rest(&mut self) -> io::Result<()> {
        io::copy(&mut self.input, &mut io::sink()).map(drop)
    }

    fn write(&mut self, value: &impl Wire) -> io::Result<()> {
        let mut bytes = Vec::new();
        value.encode(&mut bytes);
        self.output.write_all(&bytes)
    }

    pub(super) fn send<T: ShimTask>(&mut self, task: &T) -> io::Result<()> {
        self.write(&T::KIND)?;
        self.write(task)
    }

    pub(super) fn protect(&mut self, pages: Range<u64>, protection: Protection) -> io::Result<()> {
        self.send(&ProtectPages { start: pages.start, bytes: pages.end - pages.start, protection })
    }

    pub(super) fn finish_call(&mut self, result: Result<impl Wire, Status>) -> io::Result<()> {
        let status = result.as_ref().err().unwrap_or(&Status::SUCCESS);
        self.send(&FinishCall { status: status.0 })?;
        if let Ok(reply) = result {
            self.write(&reply)?;
        }
        self.output.flush()
    }

    pub(super) fn exit_program(&mut self) -> io::Result<()> {
        self.send(&ExitProgram {})?;
        self.output.flush()
    }
}
