//! The functions that kernels call and the driver supplies: `printf`, `assert`, `malloc`, `free`,
//! and those of the runtime that kernels use to launch others.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Stop, WarpContext, coordinates, printf};
use crate::emulator::ir::LANES;
use crate::evidence::Status;

/// A GPU's buffer for `printf` overflows too, and long before this.
const MAX_PRINTED_BYTES: usize = 16 << 20;

/// A built-in function, parsed from the name by which PTX calls it.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
pub enum Builtin {
    #[strum(serialize = "vprintf")]
    Printf,
    #[strum(serialize = "__assertfail")]
    FailAssertion,
    #[strum(serialize = "malloc")]
    Malloc,
    #[strum(serialize = "free", serialize = "cudaFree")]
    Free,
    #[strum(serialize = "cudaMalloc")]
    CudaMalloc,
    #[strum(serialize = "cudaGetParameterBufferV2")]
    PrepareLaunch,
    #[strum(serialize = "cudaLaunchDeviceV2")]
    Launch,
    #[strum(serialize = "cudaGetLastError")]
    TakeError,
    #[strum(serialize = "cudaPeekAtLastError")]
    PeekAtError,
    #[strum(serialize = "cudaGetErrorString")]
    ErrorString,
    #[strum(serialize = "cudaGetErrorName")]
    ErrorName,
    #[strum(serialize = "cudaStreamCreateWithFlags", serialize = "cudaEventCreateWithFlags")]
    CreateHandle,
    /// A call about streams or events. It does nothing, since children run in launch order anyway.
    #[strum(serialize = "cudaStreamDestroy", serialize = "cudaStreamWaitEvent")]
    #[strum(serialize = "cudaEventDestroy", serialize = "cudaEventRecord")]
    Ordering,
}

impl Builtin {
    /// Carries out one lane's call, and returns its result.
    pub fn call(self, context: &mut WarpContext, lane: usize, whole: [u128; 4]) -> u64 {
        const ANY_HANDLE: u64 = 0x100;
        let (launch, arguments) = (context.launch, whole.map(|argument| argument as u64));
        let heap = || launch.heap.lock().expect("workers do not panic");
        let children = || launch.children.lock().expect("workers do not panic");
        let thread = (context.block_index, context.warp.index * LANES + lane);
        if matches!(self, Builtin::Malloc | Builtin::CudaMalloc | Builtin::Free) {
            context.pass_through_heap(lane);
        }
        let mut give = |value: u64, status: Status| {
            context.store(&[arguments[0]; LANES], &[value.to_le_bytes(); LANES], 1 << lane);
            status.0.into()
        };
        match self {
            Builtin::Printf => print(context, lane, arguments),
            Builtin::FailAssertion => fail_assertion(context, lane, arguments),
            Builtin::Malloc => heap().allocate(arguments[0]),
            Builtin::Free => heap().free(arguments[0]),
            Builtin::CudaMalloc => match heap().allocate(arguments[1]) {
                0 => give(0, Status::OUT_OF_MEMORY),
                address => give(address, Status::SUCCESS),
            },
            Builtin::PrepareLaunch => children().prepare(whole).unwrap_or_else(|| {
                context.stop(Stop::Unsupported("this many launches from one kernel".to_owned()));
                0
            }),
            Builtin::Launch => {
                let mut children = children();
                let status = children.launch(arguments[0], arguments[1]);
                children.errors.extend((status != Status::SUCCESS).then_some((thread, status)));
                status.0.into()
            }
            Builtin::TakeError => children().errors.remove(&thread).unwrap_or_default().0.into(),
            Builtin::PeekAtError => {
                children().errors.get(&thread).map_or(0, |error| error.0.into())
            }
            Builtin::ErrorString => children().text(arguments[0], false),
            Builtin::ErrorName => children().text(arguments[0], true),
            Builtin::CreateHandle => give(ANY_HANDLE, Status::SUCCESS),
            Builtin::Ordering => 0,
        }
    }
}

fn print(context: &mut WarpContext, lane: usize, [format, arguments, ..]: [u64; 4]) -> u64 {
    if context.effects.printed.bytes() > MAX_PRINTED_BYTES {
        return 0;
    }
    let (text, count) = printf::format(context, lane, format, arguments);
    context.effects.printed.add(context.block_index, &text);
    count
}

fn fail_assertion(
    context: &mut WarpContext,
    lane: usize,
    [message, file, line, function]: [u64; 4],
) -> u64 {
    let [message, file, function] = [message, file, function].map(|address| {
        String::from_utf8_lossy(&printf::string(context, lane, address)).into_owned()
    });
    let place = |index, sides| coordinates(index, sides).map(|side| side.to_string()).join(",");
    let block = place(context.block_index, context.launch.grid);
    let thread = place((context.warp.index * LANES + lane) as u64, context.launch.block);
    context.effects.assertions += &format!(
        "{file}:{line}: {function}: block: [{block}], thread: [{thread}] Assertion `{message}` failed.\n"
    );
    context.stop(Stop::Error(Status::ASSERT, None));
    0
}

/// The memory that `malloc` in a kernel hands out.
#[derive(Default)]
pub struct Heap {
    pub range: Range<u64>,
    /// The end of each piece in use, by its start.
    used: BTreeMap<u64, u64>,
    /// Where the search for room starts, so that a run of allocations is not quadratic.
    next: u64,
}

impl Heap {
    pub fn new(range: Range<u64>) -> Heap {
        Heap { next: range.start, range, used: BTreeMap::new() }
    }

    /// Returns 0 if there is no room, as `malloc` does.
    fn allocate(&mut self, bytes: u64) -> u64 {
        let Some(bytes) = bytes.max(1).checked_next_multiple_of(16) else { return 0 };
        let room_from = |mut start: u64| {
            for (&used_start, &used_end) in self.used.range(start..) {
                if used_start - start >= bytes {
                    break;
                }
                start = used_end;
            }
            (self.range.end - start >= bytes).then_some(start)
        };
        let Some(start) = room_from(self.next).or_else(|| room_from(self.range.start)) else {
            return 0;
        };
        self.next = start + bytes;
        self.used.insert(start, self.next);
        start
    }

    fn free(&mut self, address: u64) -> u64 {
        self.used.remove(&address);
        0
    }
}
