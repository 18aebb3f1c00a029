//! Keeps a job's command out of its companion, which runs as the same user.

use std::fs;
use std::io::{self, Write};
use std::os::unix::process::parent_id;

use rustix::process::{DumpableBehavior, set_dumpable_behavior};

/// A companion calls this first. The supervisor starts the command only afterwards.
pub fn shield_companion() -> io::Result<()> {
    // A `/proc` that is mounted with `hidepid` hides processes that are not dumpable, such as the
    // supervisor. It would hide this one from the meter, which would charge the command for waiting.
    // Under Landlock the test fails too, but Landlock itself keeps the two processes apart.
    if fs::read(format!("/proc/{}/stat", parent_id())).is_ok() {
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    }
    io::stdout().write_all(b"\n")
}
