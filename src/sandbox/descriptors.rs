//! Which of a job's processes gets which open file. None gets any but those meant for it.

use std::fs;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};

use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};

/// The process that a descriptor is meant for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Holder {
    Command,
    Companion,
    /// Both the command and its companion.
    Both,
    Supervisor,
}

/// An open file that the grader gives to a job.
pub struct Descriptor {
    pub(super) holder: Holder,
    /// The number that it has in the job.
    pub(super) number: RawFd,
    pub(super) file: OwnedFd,
}

impl Descriptor {
    pub fn new(holder: Holder, number: RawFd, file: impl Into<OwnedFd>) -> Descriptor {
        Descriptor { holder, number, file: file.into() }
    }
}

/// Closes all but the standard streams and `given`, and keeps those from this process's children.
/// It reads `/proc`, which the supervisor needs anyway, because older kernels lack `close_range`.
///
/// # Safety
///
/// Each of `given` must be open, and nothing in this process may own any other descriptor.
pub(super) unsafe fn keep_only(given: &[(Holder, RawFd)]) -> io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.map(|entry| entry.map(|entry| entry.file_name()));
    let names = names.collect::<io::Result<Vec<_>>>()?;
    let numbers = names.iter().filter_map(|name| name.to_str()?.parse::<RawFd>().ok());
    for number in numbers.filter(|&number| number > libc::STDERR_FILENO) {
        if given.iter().any(|&(_, kept)| kept == number) {
            // SAFETY: the caller vouches that it is open.
            fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC)?;
        } else {
            // SAFETY: nothing owns it. The listing's own is closed already, which does no harm.
            unsafe { libc::close(number) };
        }
    }
    Ok(())
}

/// Lets the program that this process is about to become inherit what is meant for `heir`.
///
/// # Safety
///
/// Each of `given` must be open.
pub(super) unsafe fn pass_on(given: &[(Holder, RawFd)], heir: Holder) -> io::Result<()> {
    for &(_, number) in given.iter().filter(|(holder, _)| [heir, Holder::Both].contains(holder)) {
        // SAFETY: the caller vouches that it is open.
        fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::empty())?;
    }
    Ok(())
}
