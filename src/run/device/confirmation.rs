//! On a GPU the calls are the program's word. Its twin on the CPU device can bear them out.

use std::collections::HashMap;

use crate::evidence::{Call, Launch, Op, Status, Trace};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Confirmation {
    /// Both runs allocated, launched, freed and waited alike.
    Confirmed,
    /// They made the same allocations and launches, but other frees or waits. The twin's trace is
    /// a true one of the same work, so it is the one to judge.
    Contradicted,
    /// They did other work, as an honest program does with random sizes or on another card, or
    /// some calls are missing. The twin then says nothing about the GPU's calls.
    Unknown,
}

pub fn confirm_calls(on_gpu: &Trace, twin: &Trace) -> Confirmation {
    let work = |trace| steps(trace).filter(|step| !matches!(step, Step::Free(_) | Step::Wait));
    let is_whole = |trace: &Trace| trace.coverage.has_every_call();
    if !is_whole(on_gpu) || !is_whole(twin) || !work(on_gpu).eq(work(twin)) {
        Confirmation::Unknown
    } else if steps(on_gpu).eq(steps(twin)) {
        Confirmation::Confirmed
    } else {
        Confirmation::Contradicted
    }
}

/// A call without the addresses and handles that differ between devices. Polls and questions are
/// left out since their number differs too, and copies since a GPU's trace only names some.
#[derive(PartialEq)]
enum Step<'a> {
    Allocation {
        bytes: u64,
        status: Status,
    },
    Launch {
        kernel: &'a str,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u64,
        status: Status,
    },
    /// This call reported that a kernel had failed.
    KernelFailure {
        api: &'a str,
    },
    /// The size of what was freed.
    Free(Option<u64>),
    Wait,
}

fn steps(trace: &Trace) -> impl Iterator<Item = Step<'_>> {
    let mut sizes = HashMap::new();
    trace.calls.iter().filter_map(move |&Call { ref api, ref op, status, value, .. }| match *op {
        Op::Allocate { bytes, .. } => {
            sizes.insert(value, bytes);
            Some(Step::Allocation { bytes, status })
        }
        Op::Launch(Launch { ref kernel, grid, block, shared_bytes, .. }) => {
            Some(Step::Launch { kernel, grid, block, shared_bytes, status })
        }
        _ if status != Status::SUCCESS => status.is_sticky().then_some(Step::KernelFailure { api }),
        Op::Free { address, .. } => Some(Step::Free(sizes.remove(&address))),
        Op::WaitDevice {}
        | Op::WaitStream { poll: false, .. }
        | Op::WaitEvent { poll: false, .. }
        | Op::Reset {} => Some(Step::Wait),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Confirmation::*;
    use super::*;

    /// Each letter is a call. Only the allocation's address tells the two devices apart.
    fn trace(letters: &str, address: u64) -> Trace {
        let call = |letter| {
            let op = match letter {
                'a' | 'A' => json!({"allocate": {"space": "device", "bytes": letter as u32}}),
                'l' => {
                    json!({"launch": {"kernel": "k", "grid": [1, 1, 1], "block": [1, 1, 1], "shared_bytes": 0, "stream": 0}})
                }
                'w' => json!({"wait_device": {}}),
                'p' => json!({"wait_stream": {"stream": address, "poll": true}}),
                'f' => json!({"free": {"address": address, "pinned": false}}),
                _ => json!({"other": {}}),
            };
            serde_json::from_value(json!({"api": "", "site": 0, "op": op, "value": address}))
                .unwrap()
        };
        Trace { calls: letters.chars().map(call).collect(), ..Trace::default() }
    }

    #[test]
    fn only_the_same_work_can_confirm_or_contradict() {
        for (on_gpu, twin, wanted) in [
            ("alwf", "alwf", Confirmed),
            ("?alpppf", "alpf", Confirmed),
            ("alwf", "alw", Contradicted),
            ("alwf", "alf", Contradicted),
            ("Alwf", "alwf", Unknown),
            ("allwf", "alf", Unknown),
        ] {
            assert_eq!(
                confirm_calls(&trace(on_gpu, 8), &trace(twin, 16)),
                wanted,
                "{on_gpu} {twin}"
            );
        }
    }
}
