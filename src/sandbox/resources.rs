//! Gives every job the same resource limits, umask and signals, whatever shell cugrade started in.
//!
//! Only root can raise a hard limit. One that could change a result is refused, with its remedy.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, bail};
use bytesize::{GIB, KIB};
use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit, getrlimit, setrlimit};

use super::Limits;

const UNLIMITED: u64 = u64::MAX;
/// These two are the smallest that common distributions give a user.
const OPEN_FILES: u64 = 1024;
const LOCKED_BYTES: u64 = 64 * KIB;
/// Libraries and threads' stacks are mapped beside the memory that a job uses.
const MAPPING_MARGIN: u64 = GIB;
/// How many threads and processes a job must be able to start.
const MIN_SPARE_THREADS: u64 = 256;
/// The grader's own limit on open files. Some programs that it starts loop up to this number.
const MAX_OWN_OPEN_FILES: u64 = 16_384;

/// A limit that can change a result, as `ulimit` knows it.
pub struct Ulimit {
    resource: Resource,
    meaning: &'static str,
    option: char,
    /// How many of the kernel's units make one of `ulimit`'s.
    unit: u64,
}

impl Ulimit {
    pub const ADDRESS_SPACE: Ulimit = Ulimit::new(Resource::As, "virtual memory", 'v', KIB);
    pub const FILE_SIZE: Ulimit = Ulimit::new(Resource::Fsize, "the size of a file", 'f', KIB);
    pub(super) const PROCESSOR_TIME: Ulimit = Ulimit::new(Resource::Cpu, "processor time", 't', 1);
    const DATA: Ulimit = Ulimit::new(Resource::Data, "a program's data", 'd', KIB);
    const STACK: Ulimit = Ulimit::new(Resource::Stack, "the stack", 's', KIB);
    const OPEN_FILES: Ulimit = Ulimit::new(Resource::Nofile, "open files", 'n', 1);
    const THREADS: Ulimit = Ulimit::new(Resource::Nproc, "your processes and threads", 'u', 1);
    const LOCKED: Ulimit = Ulimit::new(Resource::Memlock, "locked memory", 'l', KIB);

    const fn new(resource: Resource, meaning: &'static str, option: char, unit: u64) -> Ulimit {
        Ulimit { resource, meaning, option, unit }
    }

    pub(super) fn hard(&self) -> u64 {
        hard_limit(self.resource)
    }

    /// Fails unless the hard limit is at least `needed`.
    pub fn require(&self, needed: u64) -> Result<()> {
        let Ulimit { meaning, option, unit, .. } = self;
        if self.hard() < needed {
            bail!(
                "the hard limit on {meaning} (`ulimit -H -{option}`) is {}, which could change a \
                 score; cugrade needs at least {}\n\
                 help: use a new shell in which `ulimit -{option}` has not been run; if the limit \
                 is the machine's, use a compute node or ask the administrator to raise it",
                self.hard() / unit,
                needed.div_ceil(*unit)
            );
        }
        Ok(())
    }
}

/// Each limit, the least that will do, and what a job gets if the hard limit allows it.
fn wanted(limits: &Limits) -> [(Ulimit, u64, u64); 8] {
    let data = limits.memory_bytes + MAPPING_MARGIN;
    [
        (Ulimit::STACK, limits.stack_bytes, limits.stack_bytes),
        (Ulimit::OPEN_FILES, OPEN_FILES, OPEN_FILES),
        (Ulimit::LOCKED, LOCKED_BYTES, LOCKED_BYTES),
        (Ulimit::FILE_SIZE, limits.file_bytes, limits.file_bytes),
        // The supervisor measures these itself, so the kernel must not step in first.
        (Ulimit::DATA, data, UNLIMITED),
        (Ulimit::ADDRESS_SPACE, data + limits.shared_memory_bytes, UNLIMITED),
        (Ulimit::PROCESSOR_TIME, limits.seconds as u64, UNLIMITED),
        (Ulimit::THREADS, MIN_SPARE_THREADS, UNLIMITED),
    ]
}

/// Limits that coursework does not meet. Some kernels, such as gVisor, do not let them be set.
const MINOR: [(Resource, u64); 8] = [
    (Resource::Core, 0),
    (Resource::Msgqueue, 0),
    (Resource::Nice, 0),
    (Resource::Rtprio, 0),
    (Resource::Locks, UNLIMITED),
    (Resource::Rss, UNLIMITED),
    (Resource::Rttime, UNLIMITED),
    (Resource::Sigpending, UNLIMITED),
];

fn hard_limit(resource: Resource) -> u64 {
    getrlimit(resource).maximum.unwrap_or(UNLIMITED)
}

/// Fails if this process's hard limits leave too little for a job with these limits.
pub fn require_room_for(limits: &Limits) -> Result<()> {
    wanted(limits).iter().try_for_each(|(limit, least, _)| limit.require(*least))?;
    // That limit counts all of the user's threads. Counting them is slow, and seldom needed.
    if Ulimit::THREADS.hard() < threads_of_machine().saturating_add(MIN_SPARE_THREADS) {
        Ulimit::THREADS.require(threads_of_user() + MIN_SPARE_THREADS)?;
    }
    Ok(())
}

fn threads_of_machine() -> u64 {
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let total = || load.split_once('/')?.1.split(' ').next()?.parse().ok();
    total().unwrap_or_default()
}

fn threads_of_user() -> u64 {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let lists = processes.filter_map(|process| process.path().join("task").metadata().ok());
    let own = lists.filter(|list| list.uid() == process::getuid().as_raw());
    // A folder has two links of its own, and one for each folder in it.
    own.map(|list| list.nlink().saturating_sub(2)).sum()
}

/// Undoes what the shell did to the grader itself, as far as that would hinder its jobs.
pub fn free_grader() {
    let unlimited = [Resource::As, Resource::Cpu, Resource::Data, Resource::Fsize, Resource::Nproc];
    let wanted = unlimited.map(|resource| (resource, UNLIMITED));
    for (resource, most) in wanted.into_iter().chain([(Resource::Nofile, MAX_OWN_OPEN_FILES)]) {
        let Rlimit { current, maximum } = getrlimit(resource);
        let raised = current.map(|current| current.max(most.min(hard_limit(resource))));
        // A job's own limits are set and checked apart from these.
        let _ = setrlimit(resource, Rlimit { current: raised, maximum });
    }
    // SAFETY: the grader has no handler of its own for this. Ignoring it would lose exit statuses.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Sets all that the job would otherwise inherit. It runs in the child, between fork and exec.
pub(super) fn impose(limits: &Limits) -> Result<()> {
    let set = |resource: Resource, most: u64| {
        let most = Some(most.min(hard_limit(resource)));
        // A program with large local arrays may rightly raise its own stack, as it can anywhere else.
        let maximum = if resource == Resource::Stack { getrlimit(resource).maximum } else { most };
        setrlimit(resource, Rlimit { current: most, maximum })
    };
    for (limit, _, most) in wanted(limits) {
        set(limit.resource, most)
            .with_context(|| format!("cannot set the limit on {}", limit.meaning))?;
    }
    for (resource, most) in MINOR {
        let _ = set(resource, most);
    }
    process::umask(Mode::WGRP | Mode::WOTH);
    // SAFETY: an empty set is all zeros, and the defaults run no code of ours. The calls fail
    // harmlessly for the signals that cannot be changed.
    unsafe {
        for signal in 1..=libc::SIGRTMAX() {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
    }
    Ok(())
}
