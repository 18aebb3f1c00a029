//! System calls that a job may not make, or not by itself.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use anyhow::{Result, ensure};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::metadata::{self, Listener};
use super::{Level, Plan, landlock};

/// The rules for each refused call. A call with no rules is always refused, and one with rules is
/// refused when any of them matches.
type Refusals = BTreeMap<i64, Vec<SeccompRule>>;

const REFUSED_EVERYWHERE: &[i64] = &[
    // One signal to the process group must reach every descendant.
    libc::SYS_setsid,
    libc::SYS_setpgid,
    // io_uring would do what the rest of this filter refuses.
    libc::SYS_io_uring_setup,
    // Coursework has no use for these large parts of the kernel.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // System V objects outlive the job and escape its memory limit.
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_msgget,
    libc::SYS_semget,
];

const SYS_SETXATTRAT: i64 = 463;
const SYS_REMOVEXATTRAT: i64 = 466;

/// Landlock does not cover these. They fail as on a file system that has no extended attributes,
/// which copying tools take in their stride.
const ATTRIBUTE_CALLS: &[i64] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SYS_SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    SYS_REMOVEXATTRAT,
];

/// On x86-64 each call has a second number with this bit set, which a filter must refuse too.
const X32_BIT: i64 = 0x4000_0000;

/// Restricts the calling process for good.
pub(super) fn restrict(plan: &Plan) -> Result<()> {
    let mut refusals: Refusals = always(REFUSED_EVERYWHERE).collect();
    if !plan.has_own_network {
        refuse_sockets(&mut refusals)?;
    }
    if plan.level == Level::Landlock {
        // Bubblewrap's namespaces make these harmless, but Landlock does not restrict them.
        refusals.extend(always(&[libc::SYS_setpriority]));
        refusals.insert(libc::SYS_prlimit64, vec![rule(0, SeccompCmpOp::Ne, 0)?]);
        if !plan.serves_metadata {
            refusals.extend(always(metadata::CALLS));
        }
        if !landlock::covers_truncation() {
            refusals.extend(always(&[libc::SYS_truncate]));
        }
        if !landlock::contains_signals() {
            refuse_signals_to_others(&mut refusals)?;
        }
        refuse(always(ATTRIBUTE_CALLS).collect(), libc::EOPNOTSUPP)?;
    }
    refuse(refusals, libc::EPERM)
}

/// Makes the calls that change a file's metadata wait for an answer from the listener.
pub(super) fn hold_metadata_calls() -> Result<Listener> {
    // seccompiler has no action that notifies, so another stands in for it.
    let stand_in = SeccompAction::Trace(0);
    let mut program = compile(always(metadata::CALLS).collect(), stand_in.clone())?;
    let returning = ((libc::BPF_RET | libc::BPF_K) as u16, u32::from(stand_in));
    for step in program.iter_mut().filter(|step| (step.code, step.k) == returning) {
        step.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    let filter =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr().cast() };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    // SAFETY: seccompiler's steps have the kernel's layout, and they outlive the call.
    let listener = unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const filter) };
    ensure!(listener >= 0, "seccomp cannot hold calls: {}", io::Error::last_os_error());
    // SAFETY: the call has just opened this descriptor.
    Ok(Listener(unsafe { OwnedFd::from_raw_fd(listener as RawFd) }))
}

fn refuse(refusals: Refusals, error: i32) -> Result<()> {
    Ok(seccompiler::apply_filter(&compile(refusals, SeccompAction::Errno(error as u32))?)?)
}

fn compile(mut refusals: Refusals, action: SeccompAction) -> Result<BpfProgram> {
    let x32: Vec<i64> = refusals.keys().map(|call| call | X32_BIT).collect();
    refusals.extend(always(&x32));
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(refusals, SeccompAction::Allow, action, architecture)?.try_into()?)
}

/// The CUDA driver listens on a Unix socket, so those stay. Datagram ones send without connecting.
fn refuse_sockets(refusals: &mut Refusals) -> Result<()> {
    const TYPE_MASK: u64 = 0xf;
    let rules = vec![
        rule(0, SeccompCmpOp::Ne, libc::AF_UNIX as u64)?,
        rule(1, SeccompCmpOp::MaskedEq(TYPE_MASK), libc::SOCK_DGRAM as u64)?,
        rule(1, SeccompCmpOp::MaskedEq(TYPE_MASK), libc::SOCK_RAW as u64)?,
    ];
    refusals.insert(libc::SYS_socket, rules.clone());
    refusals.insert(libc::SYS_socketpair, rules);
    refusals.extend(always(&[libc::SYS_connect]));
    Ok(())
}

fn refuse_signals_to_others(refusals: &mut Refusals) -> Result<()> {
    let other_process = rule(0, SeccompCmpOp::Ne, std::process::id().into())?;
    let aimed =
        [libc::SYS_kill, libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo];
    refusals.extend(aimed.map(|call| (call, vec![other_process.clone()])));
    refusals.extend(always(&[libc::SYS_tkill, libc::SYS_pidfd_send_signal]));
    Ok(())
}

fn always(calls: &[i64]) -> impl Iterator<Item = (i64, Vec<SeccompRule>)> {
    calls.iter().map(|&call| (call, Vec::new()))
}

fn rule(argument: u8, comparison: SeccompCmpOp, value: u64) -> Result<SeccompRule> {
    let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)?;
    Ok(SeccompRule::new(vec![condition])?)
}
