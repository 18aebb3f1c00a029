//! Runs small kernels in this process, with no compiler, shim or sandbox.

mod control;
mod counters;
mod faults;
mod instructions;
mod limits;
mod native;
mod native_control;
mod races;

use std::rc::Rc;
use std::sync::Mutex;

use super::budget::{RunBudget, Ticks};
use super::compile::compiler::Vectors;
use super::compile::{Accelerator, Policy};
use super::errands::Errand;
use super::grid::{self, LaunchOutcome};
use super::interpret::count::{CountPlan, Latencies};
use super::interpret::{GridLaunch, SharedLayout, Watches, closures};
use super::ir::KernelCode;
use super::ir::library::Library;
use super::ir::{self, BackEnd};
use super::memory::{Memory, Origin};
use crate::cuda::model::Card;
use crate::cuda::ptx;
use crate::evidence::{Reordering, Space};
use crate::shim::protocol::MEMORY_BYTES;

/// Each thread owns four words of one buffer, at `%own`: three inputs, and its output.
///
/// The inputs are in `%a`, `%b` and `%c`, and their low halves in `%x`, `%y` and `%z`. The output is
/// whichever of `%out`, `%r` and `%p` the body sets. `%i` is the thread's index in the grid.
const TEMPLATE: &str = r#"
    .file 1 "k.cu"
    TOP
    .entry k(.param .u64 buffer) {
        .reg .pred %p, %q;
        .reg .b32 %i, %x, %y, %z, %r, %t<8>;
        .reg .b64 %base, %own, %a, %b, %c, %out, %w<8>;
        ld.param.u64 %base, [buffer];
        mad.lo.u32 %i, %ctaid.x, %ntid.y, %tid.y; mad.lo.u32 %i, %i, %ntid.x, %tid.x;
        mad.wide.u32 %own, %i, 32, %base;
        ld.global.v2.u64 {%a, %b}, [%own];
        ld.global.u64 %c, [%own+16];
        cvt.u32.u64 %x, %a; cvt.u32.u64 %y, %b; cvt.u32.u64 %z, %c;
        BODY
        cvt.u64.u32 %w0, %r; selp.u64 %w1, 1, 0, %p;
        or.b64 %out, %out, %w0; or.b64 %out, %out, %w1;
        st.global.u64 [%own+24], %out;
    }"#;

pub(super) fn memory_file() -> std::fs::File {
    let file = rustix::fs::memfd_create("device", rustix::fs::MemfdFlags::CLOEXEC).unwrap();
    rustix::fs::ftruncate(&file, MEMORY_BYTES).unwrap();
    file.into()
}

pub(super) fn new_memory() -> Memory {
    Memory::new(&memory_file()).unwrap()
}

#[derive(Clone, Copy)]
struct Trial<'a> {
    /// What stands before the kernel, such as variables and device functions.
    top: &'a str,
    body: &'a str,
    blocks: u32,
    threads: u32,
    /// The height of a block.
    rows: u32,
    /// The inputs of the first threads. The others get zeros.
    inputs: &'a [[u64; 3]],
    back_end: BackEnd,
    native: Option<Vectors>,
    /// For how long the costly checks run.
    allowance: Ticks,
    /// For how long its work is counted, if it is.
    counted: Option<Ticks>,
    reordering: Reordering,
    is_cooperative: bool,
    /// The least that a call takes of a stack of 1 KiB.
    call_bytes: u64,
}

struct Finished {
    outputs: Vec<u64>,
    outcome: LaunchOutcome,
    code: Rc<KernelCode>,
    budget: RunBudget,
    memory: Memory,
    library: Library,
}

impl Finished {
    fn variable(&self, name: &str) -> u32 {
        let address = self.library.address(0, name).unwrap();
        u32::from_le_bytes(self.memory.bytes(address..address + 4).try_into().unwrap())
    }
}

impl<'a> Trial<'a> {
    fn of(body: &'a str) -> Trial<'a> {
        Trial {
            top: "",
            body,
            blocks: 1,
            threads: 32,
            rows: 1,
            inputs: &[],
            back_end: closures::compile,
            native: None,
            allowance: Ticks(1 << 40),
            counted: None,
            reordering: Reordering::default(),
            is_cooperative: false,
            call_bytes: 0,
        }
    }

    fn run(&self) -> Finished {
        self.run_within(RunBudget::for_seconds(1))
    }

    fn run_within(&self, mut budget: RunBudget) -> Finished {
        let module = ptx::parse(&TEMPLATE.replace("TOP", self.top).replace("BODY", self.body));
        let mut memory = new_memory();
        let library = Library::load(vec![module.unwrap()], &mut memory).unwrap();
        let entry = (0, library.modules[0].functions.len() - 1);
        let code = Rc::new(ir::kernel(&library, entry, self.back_end).unwrap());
        let (policy, vectors) = self
            .native
            .map_or((Policy::Never, Vectors::Portable), |vectors| (Policy::Always, vectors));
        let mut accelerator = Accelerator::new(
            policy,
            vectors,
            Rc::new(move |errand| match errand {
                Errand::Compile(source) => native::compile(&source, vectors),
                Errand::Forecast(_) => None,
            }),
        );
        let block = [self.threads / self.rows, self.rows, 1];
        let mut candidate = accelerator.for_launch(&code, block, [0; 2]).unwrap();

        let bytes = u64::from(self.blocks * self.threads) * 32;
        let origin = Origin::Call { site: 0, is_pooled: false, flags: 0 };
        let start = memory.allocate(bytes, Space::Device, origin).unwrap();
        for (own, thread) in (start..start + bytes).step_by(32).zip(0..) {
            let inputs = self.inputs.get(thread).unwrap_or(&[0; 3]).map(u64::to_le_bytes);
            memory.bytes_mut(own..own + 24).copy_from_slice(inputs.as_flattened());
            memory.mark_written(own..own + 24);
        }
        let launch = GridLaunch {
            kernel: &code,
            grid: [self.blocks, 1, 1],
            block,
            shared: SharedLayout::new(&code, 0),
            parameters: &start.to_le_bytes(),
            grid_barrier: self.is_cooperative.into(),
            resident_blocks: 40,
            multiprocessors: 40,
            heap: &Mutex::default(),
            children: &Mutex::default(),
            watches: &Watches::new([].iter()),
            inspects: true,
            allowance: self.allowance,
            counts: self.counted.map(|allowance| CountPlan {
                allowance,
                for_each_block: Ticks(1 << 13),
                for_first_worker: Ticks(1 << 17),
                latencies: Latencies::of(Card::usual(), true),
                merges_increments: false,
            }),
            follows: None,
            out_of_bounds: Default::default(),
            absent_lane_value: 0,
            reordering: self.reordering,
            is_concurrent: false,
            stack_bytes: 1024,
            call_bytes: self.call_bytes,
            fresh_shared: &vec![0; SharedLayout::new(&code, 0).bytes],
        };
        let outcome = grid::run(&launch, &mut memory, &mut budget, &mut candidate, &mut |_| {});
        let words = memory.bytes(start..start + bytes).as_chunks().0;
        let outputs = words.chunks(4).map(|own| u64::from_le_bytes(own[3])).collect();
        Finished { outputs, outcome, code, budget, memory, library }
    }

    /// The threads' outputs, from a launch that must finish with no fault.
    #[track_caller]
    fn outputs(&self) -> Vec<u64> {
        let Finished { outputs, outcome, .. } = self.run();
        assert_eq!(outcome.stop, None, "{}", self.body);
        assert!(outcome.found.is_empty(), "{}: {:?}", self.body, outcome.found);
        assert!(outcome.races.is_empty(), "{}: {:?}", self.body, outcome.races);
        assert!(outcome.unwritten_reads.is_empty(), "{}", self.body);
        outputs
    }
}

#[test]
fn no_ptx_panics_or_hangs_the_decoder_or_the_back_end() {
    crate::util::fuzz::survives(&[include_bytes!("../../../fixtures/ptx/sample.ptx")], |bytes| {
        let Ok(module) = ptx::parse(&String::from_utf8_lossy(bytes)) else { return false };
        let Ok(library) = Library::load(vec![module], &mut new_memory()) else { return false };
        let functions = (0..library.modules[0].functions.len()).map(|index| (0, index));
        let kernels = functions.filter(|&id| library.function(id).is_kernel);
        kernels.filter(|&id| ir::kernel(&library, id, closures::compile).is_ok()).count() > 0
    });
}
