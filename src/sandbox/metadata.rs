//! Changes a file's mode or times on behalf of a job under Landlock, if it is in the job's folder.
//!
//! Landlock does not cover these calls, and builds need them. So seccomp holds each one and tells
//! the supervisor, which opens the file, sees where it really lies, and changes that same open
//! file. The job's own call never runs, so it gains nothing by swapping a path or a link meanwhile.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps, UTIME_NOW};
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

const SYS_FCHMODAT2: i64 = 452;

/// The calls that [`Request::decode`] knows.
pub(super) const CALLS: &[i64] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// Where the supervisor hears of the calls of one process and its descendants.
pub(super) struct Listener(pub OwnedFd);

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Listener {
    /// Only the process that is being confined can make the listener, so it sends it back.
    pub fn send(self, socket: &UnixStream) -> Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut message, files) = (SendAncillaryBuffer::new(&mut space), [self.as_fd()]);
        message.push(SendAncillaryMessage::ScmRights(&files));
        rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut message, SendFlags::empty())?;
        Ok(())
    }

    pub fn receive(socket: &UnixStream) -> Result<Listener> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut message = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut message, flags)?;
        let file = message.drain().find_map(|part| match part {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        file.map(Listener).context("the job sent no seccomp listener")
    }

    /// Answers one waiting call. `folder` must have no links in its path.
    pub fn answer(&self, folder: &Path) {
        let listener = self.0.as_raw_fd();
        // SAFETY: the struct holds only integers, and the kernel wants them to be zero.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills in a struct of that type.
        if unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } != 0 {
            // The caller has been interrupted or killed.
            return;
        }
        let caller = Caller(format!("/proc/{}", call.pid).into());
        let done = Request::decode(&call.data).and_then(|request| request.grant(&caller, folder));
        let error = done.err().map_or(0, |error| -error.raw_os_error().unwrap_or(libc::EPERM));
        let mut reply = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags: 0 };
        // SAFETY: this request reads a struct of that type. It fails only if the caller has gone.
        unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut reply) };
    }
}

/// Any of the calls, in the form of the most general ones.
struct Request {
    /// The descriptor that the path is relative to, or `AT_FDCWD`.
    base: i32,
    /// The path's address in the caller. Without one, the call is about the descriptor itself.
    path: Option<u64>,
    flags: AtFlags,
    change: Change,
}

enum Change {
    Mode(u32),
    Owner(u32, u32),
    /// The address of the two times, and the nanoseconds in a unit of their fractions, if any.
    Times(u64, Option<i64>),
}

impl Request {
    fn decode(call: &libc::seccomp_data) -> io::Result<Request> {
        #[cfg(target_arch = "x86_64")]
        const HERE: u64 = libc::AT_FDCWD as u64;
        let [a, b, c, d, e, _] = call.args;
        let mode = |mode: u64| Change::Mode(mode as u32);
        let owner = |user: u64, group: u64| Change::Owner(user as u32, group as u32);
        let unless_null = |path: u64| (path != 0).then_some(path);
        let (base, path, flags, change) = match i64::from(call.nr) {
            libc::SYS_fchmod => (a, None, 0, mode(b)),
            libc::SYS_fchmodat => (a, Some(b), 0, mode(c)),
            SYS_FCHMODAT2 => (a, Some(b), d, mode(c)),
            libc::SYS_fchown => (a, None, 0, owner(b, c)),
            libc::SYS_fchownat => (a, Some(b), e, owner(c, d)),
            libc::SYS_utimensat => (a, unless_null(b), d, Change::Times(c, Some(1))),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => (HERE, Some(a), 0, mode(b)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chown => (HERE, Some(a), 0, owner(b, c)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_lchown => (HERE, Some(a), libc::AT_SYMLINK_NOFOLLOW as u64, owner(b, c)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utime => (HERE, Some(a), 0, Change::Times(b, None)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utimes => (HERE, Some(a), 0, Change::Times(b, Some(1000))),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_futimesat => (a, unless_null(b), 0, Change::Times(c, Some(1000))),
            _ => return Err(Errno::PERM.into()),
        };
        let flags = AtFlags::from_bits_retain(flags as u32);
        Ok(Request { base: base as i32, path, flags, change })
    }

    fn grant(&self, caller: &Caller, folder: &Path) -> io::Result<()> {
        let file = self.open(caller)?;
        // This name leads to the open file itself, even if that is a link.
        let name = format!("/proc/self/fd/{}", file.as_raw_fd());
        if !fs::read_link(&name)?.starts_with(folder) {
            return Err(Errno::PERM.into());
        }
        Ok(match self.change {
            Change::Mode(mode) => {
                rustix::fs::chmod(name, Mode::from_raw_mode(mode) - Mode::SUID - Mode::SGID)
            }
            // Copying tools set the owner that a file already has. We may be root, so that is all.
            Change::Owner(user, group) => {
                let found = rustix::fs::fstat(&file)?;
                let keeps = |asked: u32, current: u32| asked == current || asked == u32::MAX;
                let is_same = keeps(user, found.st_uid) && keeps(group, found.st_gid);
                if is_same { Ok(()) } else { Err(Errno::PERM) }
            }
            Change::Times(address, unit) => {
                rustix::fs::utimensat(CWD, name, &caller.times(address, unit)?, AtFlags::empty())
            }
        }?)
    }

    /// Finds the file as the caller would, without opening its contents.
    fn open(&self, caller: &Caller) -> io::Result<OwnedFd> {
        let base = match self.base {
            libc::AT_FDCWD => caller.0.join("cwd"),
            number => caller.0.join(format!("fd/{number}")),
        };
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        let path = match self.path.map(|address| caller.path(address)).transpose()? {
            None => base,
            Some(path) if path.as_os_str().is_empty() => {
                self.flags.contains(AtFlags::EMPTY_PATH).then_some(base).ok_or(Errno::NOENT)?
            }
            Some(path) => {
                flags.set(OFlags::NOFOLLOW, self.flags.contains(AtFlags::SYMLINK_NOFOLLOW));
                // The C library names a descriptor in this way.
                let own = path.strip_prefix("/proc/self").map(|rest| caller.0.join(rest));
                own.unwrap_or_else(|_| base.join(&path))
            }
        };
        Ok(rustix::fs::open(path, flags, Mode::empty())?)
    }
}

/// The calling thread's folder in `/proc`.
struct Caller(PathBuf);

impl Caller {
    fn memory(&self) -> io::Result<File> {
        File::open(self.0.join("mem"))
    }

    fn path(&self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let length = self.memory()?.read_at(&mut bytes, address).or(Err(Errno::FAULT))?;
        let path = CStr::from_bytes_until_nul(&bytes[..length]).or(Err(Errno::NAMETOOLONG))?;
        Ok(OsStr::from_bytes(path.to_bytes()).into())
    }

    fn times(&self, address: u64, unit: Option<i64>) -> io::Result<Timestamps> {
        let time = |index: u64| -> io::Result<Timespec> {
            if address == 0 {
                return Ok(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW });
            }
            let mut words = [[0; 8]; 2];
            let bytes = words[..if unit.is_some() { 2 } else { 1 }].as_flattened_mut();
            let start = address.wrapping_add(index * bytes.len() as u64);
            self.memory()?.read_exact_at(bytes, start).or(Err(Errno::FAULT))?;
            let [seconds, fraction] = words.map(i64::from_ne_bytes);
            Ok(Timespec { tv_sec: seconds, tv_nsec: fraction.saturating_mul(unit.unwrap_or(0)) })
        };
        Ok(Timestamps { last_access: time(0)?, last_modification: time(1)? })
    }
}
