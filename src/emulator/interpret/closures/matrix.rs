//! The instructions for tensor cores. A product is summed in doubles and rounded once. Cards keep
//! fewer bits, and differ among themselves in how many.

use super::closure::{Closure, vectorized};
use super::convert::TF32_UNUSED;
use crate::cuda::numbers;
use crate::cuda::ptx::{AccessOp, Fragment, MatrixOp, MatrixProduct, Role, Type};
use crate::emulator::budget::Effort;
use crate::emulator::interpret::{Stop, WarpContext};
use crate::emulator::ir::{ALL_LANES, Addressing, LANES, LaneRow, Registers, Slot, Step, row_of};

const MOVE_COST: Effort = Effort(500);
const MULTIPLY_COST: Effort = Effort(1500);

/// Evaluates an expression with a constant that is the size of the type.
macro_rules! with_bytes {
    ($kind:expr, $name:ident => $body:expr) => {
        with_bytes!($kind, $name => $body, 1 2 4 8)
    };
    ($kind:expr, $name:ident => $body:expr, $($bytes:literal)*) => {
        match $kind.bits() / 8 {
            $($bytes => {
                const $name: usize = $bytes;
                $body
            })*
            _ => unreachable!("the decoder accepts no other sizes"),
        }
    };
}

/// A fragment's registers, and for each of their elements, the index of every lane's cell.
struct Layout {
    fragment: Fragment,
    slots: Vec<Slot>,
    cells: Vec<LaneRow<u16>>,
}

impl Layout {
    fn new(fragment: Fragment, slots: &[Slot], is_by_rows: bool) -> Layout {
        let cell = |lane, element| {
            let (row, column) = fragment.place(lane, element);
            match is_by_rows {
                true => (row * usize::from(fragment.columns) + column) as u16,
                false => (column * usize::from(fragment.rows) + row) as u16,
            }
        };
        let elements = 0..slots.len() * fragment.elements_in_a_register();
        let cells = elements.map(|element| row_of(|lane| cell(lane, element))).collect();
        Layout { fragment, slots: slots.to_vec(), cells }
    }

    /// Gives each cell's index and value to `take`. An element has `BYTES` bytes.
    #[inline(always)]
    fn read<const BYTES: usize, T: Copy + Default>(
        &self,
        registers: &Registers,
        value: impl Fn(u64) -> T,
        mut take: impl FnMut(usize, T),
    ) {
        let distinct = &self.cells[..self.fragment.cells() / LANES];
        for (&slot, elements) in self.slots.iter().zip(distinct.chunks((4 / BYTES).max(1))) {
            let row = registers.get_row(slot);
            for (part, cells) in elements.iter().enumerate() {
                let values = row_of(|lane| value(row[lane] >> (part * 8 * BYTES)));
                (0..LANES).for_each(|lane| take(cells[lane].into(), values[lane]));
            }
        }
    }

    #[inline(always)]
    fn write<const BYTES: usize>(&self, registers: &mut Registers, bits: impl Fn(usize) -> u64) {
        for (&slot, elements) in self.slots.iter().zip(self.cells.chunks((4 / BYTES).max(1))) {
            let mut row = [0; LANES];
            for (part, cells) in elements.iter().enumerate() {
                let words = row_of(|lane| bits(cells[lane].into()));
                row = row_of(|lane| row[lane] | words[lane] << (part * 8 * BYTES));
            }
            registers.set_row(slot, row, ALL_LANES);
        }
    }

    #[inline(always)]
    fn values(&self, registers: &Registers, values: &mut [f64]) {
        let Fragment { kind, role, .. } = self.fragment;
        let kept = if kind == Type::Single && role != Role::Sum { !TF32_UNUSED } else { u64::MAX };
        let take = |cell: usize, value| values[cell] = value;
        // Each arm is compiled for its own type.
        match kind {
            Type::Half => {
                self.read::<2, _>(registers, |bits| numbers::value(Type::Half, bits), take)
            }
            Type::Single => {
                self.read::<4, _>(registers, |bits| numbers::value(Type::Single, bits & kept), take)
            }
            _ => {
                with_bytes!(kind, BYTES => self.read::<BYTES, _>(registers, |bits| numbers::value(kind, bits), take))
            }
        }
    }
}

pub(super) fn compile(step: &Step, op: MatrixOp, addressing: Addressing) -> Closure {
    match op {
        MatrixOp::Move { access, fragment, is_by_rows } => {
            with_bytes!(fragment.kind, BYTES => movement::<BYTES>(step, addressing, access.op == AccessOp::Store, fragment, is_by_rows))
        }
        MatrixOp::LoadRows { transposes, .. } => load_rows(step, addressing, transposes),
        MatrixOp::Multiply(product) => multiply(step, product),
    }
}

fn in_whole_warp(
    step: &Step,
    cost: Effort,
    action: impl Fn(&mut WarpContext) + Send + Sync + 'static,
) -> Closure {
    let site = step.site;
    let action = vectorized(
        #[inline(always)]
        move |context, mask| {
            context.site = site;
            match mask {
                ALL_LANES => action(context),
                _ => context.stop(Stop::Unsupported(
                    "a tensor-core instruction that only some of a warp's 32 threads run"
                        .to_owned(),
                )),
            }
        },
    );
    Closure { action, cost }
}

/// Loads or stores a tile in address order, with one word for each lane in each access.
fn movement<const BYTES: usize>(
    step: &Step,
    addressing: Addressing,
    stores: bool,
    fragment: Fragment,
    is_by_rows: bool,
) -> Closure {
    let (base, pitch) = (step.sources[0], step.sources[step.sources.len() - 1]);
    let slots = if stores { &step.sources[1..step.sources.len() - 1] } else { &step.results };
    let layout = Layout::new(fragment, slots, is_by_rows);
    let line_shift =
        (usize::from(if is_by_rows { fragment.columns } else { fragment.rows }) * BYTES).ilog2();
    in_whole_warp(
        step,
        MOVE_COST,
        #[inline(always)]
        move |context| {
            let registers = &context.warp.registers;
            let start = addressing.address(registers.get(base, 0));
            let pitch_bytes = registers.get(pitch, 0).wrapping_mul(BYTES as u64);
            let mut tile = vec![[0; BYTES]; fragment.cells()];
            if stores {
                layout.read::<BYTES, _>(registers, u64::to_le_bytes, |cell, bytes| {
                    tile[cell].copy_from_slice(&bytes[..BYTES])
                });
            }
            let rounds = tile.as_flattened_mut().as_chunks_mut::<4>().0.as_chunks_mut().0;
            for (round, words) in rounds.iter_mut().enumerate() {
                let addresses = row_of(|lane| {
                    let offset = (round * LANES + lane) as u64 * 4;
                    let line = pitch_bytes.wrapping_mul(offset >> line_shift);
                    start.wrapping_add(line).wrapping_add(offset & !(u64::MAX << line_shift))
                });
                match stores {
                    true => context.store(&addresses, words, ALL_LANES),
                    false => *words = context.load(&addresses, ALL_LANES),
                }
            }
            if !stores {
                layout
                    .write::<BYTES>(&mut context.warp.registers, |cell| numbers::word(&tile[cell]));
            }
        },
    )
}

fn load_rows(step: &Step, addressing: Addressing, transposes: bool) -> Closure {
    let (base, results) = (step.sources[0], step.results.clone());
    in_whole_warp(step, MOVE_COST, move |context| {
        let addresses = addressing.addresses(&context.warp.registers, base);
        let rows = context.load::<16>(&addresses, ALL_LANES >> (LANES - 8 * results.len()));
        for (&result, rows) in results.iter().zip(rows.as_chunks::<8>().0) {
            let element = |lane: usize, part: usize| {
                let (across, along) = (lane / 4, lane % 4 * 2 + part);
                let (row, column) = if transposes { (along, across) } else { (across, along) };
                numbers::word(&rows[row][2 * column..][..2])
            };
            let row = row_of(|lane| element(lane, 0) | element(lane, 1) << 16);
            context.warp.registers.set_row(result, row, ALL_LANES);
        }
    })
}

fn multiply(step: &Step, MatrixProduct { a, b, c, d, saturates }: MatrixProduct) -> Closure {
    let mut sources = &step.sources[..];
    let [a, b, c] = [a, b, c].map(|fragment| {
        let slots = sources.split_off(..usize::from(fragment.registers));
        Layout::new(fragment, slots.expect("the decoder counted the sources"), true)
    });
    let (result, depth, columns): (_, usize, usize) =
        (Layout::new(d, &step.results, true), a.fragment.columns.into(), d.columns.into());
    in_whole_warp(
        step,
        MULTIPLY_COST,
        #[inline(always)]
        move |context| {
            let registers = &mut context.warp.registers;
            let [mut left, mut right, mut sums] =
                [&a, &b, &c].map(|layout| vec![0.0; layout.fragment.cells()]);
            a.values(registers, &mut left);
            b.values(registers, &mut right);
            c.values(registers, &mut sums);
            // Eight sums at a time stay in the processor's registers.
            let (right, groups) = (right.as_chunks::<8>().0, columns / 8);
            for (sums, factors) in sums.chunks_mut(columns).zip(left.chunks(depth)) {
                for (group, sums) in sums.as_chunks_mut::<8>().0.iter_mut().enumerate() {
                    let mut running = *sums;
                    for (step, factor) in factors.iter().enumerate() {
                        let others = &right[step * groups + group];
                        (0..8).for_each(|column| running[column] += factor * others[column]);
                    }
                    *sums = running;
                }
            }
            match d.kind {
                Type::Single => {
                    result.write::<4>(registers, |cell| numbers::bits(Type::Single, sums[cell]))
                }
                kind => with_bytes!(kind, BYTES => result.write::<BYTES>(registers, |cell| {
                    numbers::bits(kind, if saturates { (sums[cell] as i32).into() } else { sums[cell] })
                })),
            }
        },
    )
}
