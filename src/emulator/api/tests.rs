//! Sends messages to the device in this process, as the shim would.

use std::collections::HashMap;
use std::io::{Read, Seek, Write};

use super::{ShimConnection, serve};
use crate::cuda::source_map::SourceMap;
use crate::emulator::Settings;
use crate::emulator::compile::Policy;
use crate::emulator::memory::{ANSWERS, Memory};
use crate::emulator::tests::{memory_file, new_memory};
use crate::evidence::{CopyKind, Filler, Filling, FreshMemory, Record, Search, Space, Status};
use crate::shim::protocol::*;

const EMPTY_KERNEL: &[u8] = b".entry k() { ret; }";

fn encoded(value: &impl Wire) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}

fn message<M: Message>(message: M) -> Vec<u8> {
    let body = encoded(&message);
    let body_bytes = body.len() as u32;
    let header = MessageHeader {
        mark: MESSAGE_MARK,
        kind: M::KIND,
        site: 0,
        device: 0,
        thread: 1,
        body_bytes,
    };
    [encoded(&header), body].concat()
}

fn task<T: ShimTask>(task: T) -> Vec<u8> {
    [encoded(&T::KIND), encoded(&task)].concat()
}

fn finish(status: Status) -> Vec<u8> {
    task(FinishCall { status: status.0 })
}

/// Returns what the device sent back, and what it wrote to the trace.
fn converse(input: &[u8]) -> (Vec<u8>, String) {
    converse_over(new_memory(), None, input)
}

fn converse_over(memory: Memory, filling: Option<Filling>, input: &[u8]) -> (Vec<u8>, String) {
    let [mut from_shim, mut to_shim, mut trace] = [(); 3].map(|()| tempfile::tempfile().unwrap());
    from_shim.write_all(input).and_then(|()| from_shim.rewind()).unwrap();
    let settings = Settings {
        arch: 75,
        devices: 1,
        models_one_card: false,
        kernels: HashMap::new(),
        seconds: 1,
        memory_limit: 1 << 20,
        inspects: filling.is_none(),
        keeps_answers: true,
        card: "t4".to_owned(),
        follows_values: true,
        question: None,
        profiles: false,
        is_for_advice: false,
        // With no allowance, even the smallest kernel counts as sampled.
        check_budget: 0,
        is_twin: false,
        launch_costs: None,
        native: Policy::Never,
        filling,
        map: SourceMap::default(),
        experiments: Experiments::default(),
        built_modules: vec![blake3::hash(EMPTY_KERNEL).into()],
    };
    let shim = ShimConnection::new(from_shim, to_shim.try_clone().unwrap());
    serve(settings, memory, shim, trace.try_clone().unwrap(), std::rc::Rc::new(|_| None)).unwrap();
    let (mut sent, mut traced) = (Vec::new(), String::new());
    to_shim.rewind().and_then(|()| to_shim.read_to_end(&mut sent)).unwrap();
    trace.rewind().and_then(|()| trace.read_to_string(&mut traced)).unwrap();
    (sent, traced)
}

fn allocation(bytes: u64) -> Vec<u8> {
    message(AllocateMemory { space: Space::Device, bytes, stream: None, flags: 0 })
}

fn first_address() -> u64 {
    let (sent, _) = converse(&allocation(64));
    u64::decode(&mut sent.strip_prefix(&finish(Status::SUCCESS)[..]).unwrap()).unwrap()
}

fn upload(to: u64, row_bytes: u64) -> Vec<u8> {
    let side = |address| CopyAddress { address, pitch: 16, symbol_offset: None };
    let (to, from, kind) = (side(to), side(0x5000), CopyKind::HostToDevice);
    message(CopyMemory { to, from, row_bytes, rows: 4, kind, stream: 0, is_blocking: true })
}

#[test]
fn a_copy_of_several_rows_is_one_task_and_one_answer() {
    let to = first_address();
    let (sent, _) = converse(&[allocation(64), upload(to, 8), upload(to + 16, 8)].concat());
    let wanted = [
        finish(Status::SUCCESS),
        encoded(&to),
        task(CopyRows { to, to_pitch: 16, from: 0x5000, from_pitch: 16, row_bytes: 8, rows: 4 }),
        finish(Status::SUCCESS),
        finish(Status::INVALID_VALUE),
    ];
    assert_eq!(sent, wanted.concat());
}

#[test]
fn the_host_alone_gets_the_kept_copies_unless_it_then_asks_for_other_work() {
    let (file, to) = (memory_file(), first_address());
    let program = |later_bytes| {
        let side = |address| CopyAddress { address, pitch: 0, symbol_offset: None };
        let download = CopyMemory {
            to: side(0x5000),
            from: side(to),
            row_bytes: 16,
            rows: 1,
            kind: CopyKind::DeviceToHost,
            stream: 0,
            is_blocking: true,
        };
        let rest = [message(download), upload(to, later_bytes), message(ProgramExits {})];
        [allocation(64), upload(to, 8), rest.concat()].concat()
    };
    let memory = || Memory::new(&file).unwrap();
    assert!(converse_over(memory(), None, &program(4)).1.contains("answers_kept"));

    let filling = Filling {
        filler: Filler { word: u64::MAX, ..Filler::default() },
        memories: vec![FreshMemory::Allocations(0)],
        search: Search::HostAlone,
        ..Filling::default()
    };
    let (sent, traced) = converse_over(memory(), Some(filling.clone()), &program(4));
    let from = ANSWERS.start + 16;
    let copy = CopyRows { to: 0x5000, to_pitch: 0, from, from_pitch: 16, row_bytes: 16, rows: 1 };
    let done = || finish(Status::SUCCESS);
    assert!(sent.starts_with(&[done(), encoded(&to), done(), task(copy)].concat()));
    assert_eq!(memory().bytes(from..from + 16), [[0; 8], [0xff; 8]].concat());
    assert!(!traced.contains("other work"), "{traced}");
    assert!(converse_over(memory(), Some(filling), &program(5)).1.contains("other work"));
}

#[test]
fn a_message_with_no_reply_gets_none_even_if_it_fails() {
    let register = message(RegisterKernel { library: 9, stub: 1, name: "k".into() });
    assert_eq!(converse(&[register, message(CheckHealth {})].concat()).0, finish(Status::SUCCESS));
}

#[test]
fn the_device_enforces_the_memory_limit_itself() {
    assert_eq!(converse(&allocation((1 << 20) + 1)).0, finish(Status::OUT_OF_MEMORY));
}

#[test]
fn stray_bytes_end_the_run_with_a_reason() {
    let (sent, traced) = converse(b"a program printed this to the wrong descriptor");
    assert_eq!(sent, task(ExitProgram {}));
    assert!(traced.contains("something other than a CUDA call"), "{traced}");
}

#[test]
fn what_was_found_is_written_before_the_device_gives_up() {
    let mut ptx = EMPTY_KERNEL.to_vec();
    ptx.resize(32, 0);
    let header: [u64; 6] = [0xBA55_ED50, 64, 1 | 32 << 32, 32, 0, 75 << 32];
    let containers = vec![[header.map(u64::to_le_bytes).concat(), ptx].concat()];
    let (grid, block, arguments) = ([1; 3], [1; 3], Vec::new());
    let side = |address| CopyAddress { address, pitch: 0, symbol_offset: None };
    let (to, from, kind) = (side(0x5000), side(0x6000), CopyKind::HostToHost);
    let messages = [
        message(RegisterLibrary { containers }),
        message(RegisterKernel { library: 1, stub: 1, name: "k".into() }),
        message(LaunchKernel {
            stub: 1,
            grid,
            block,
            shared_bytes: 0,
            stream: 0,
            cooperative: false,
            arguments,
        }),
        message(WaitForDevice {}),
        message(CopyMemory {
            to,
            from,
            row_bytes: 1 << 40,
            rows: 1,
            kind,
            stream: 0,
            is_blocking: true,
        }),
    ];
    let (_, traced) = converse(&messages.concat());
    let records: Vec<Record> =
        traced.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(matches!(records[..], [.., Record::Sampled(_), Record::OverBudget(_)]), "{traced}");
}

#[test]
fn no_message_panics_or_hangs_the_device() {
    let to = first_address();
    let fill = FillMemory {
        to,
        pitch: 16,
        pattern: 1,
        row_bytes: 8,
        rows: 2,
        stream: 0,
        is_blocking: true,
    };
    let seed = [
        allocation(64),
        upload(to, 8),
        message(FillSlices { first: fill, slices: 2, step: 32 }),
        message(CreateEvent { flags: 0 }),
        message(HostPageFault { address: to }),
        message(FreeMemory { address: to, is_pinned: false, stream: None }),
        message(ResetDevice {}),
    ];
    crate::util::fuzz::survives(&[&seed.concat()], |bytes| !converse(bytes).1.contains("failed"));
}
