//! Loads, stores and atomics.

use super::closure::{Closure, vectorized};
use super::convert::extender;
use super::float;
use crate::cuda::ptx::{AccessOp, AtomicOp, MemoryAccess, RegisterClass, Type};
use crate::emulator::budget::Effort;
use crate::emulator::grid::updates::Atomic;
use crate::emulator::interpret::WarpContext;
use crate::emulator::interpret::access::SHARED_WINDOW;
use crate::emulator::ir::{
    ALL_LANES, Action, Addressing, LANES, LaneRow, Registers, Slot, Step, row_of,
};

const ACCESS_COST: Effort = Effort(10);
const ATOMIC_COST: Effort = Effort(80);

/// How to get an instruction's generic addresses.
#[derive(Clone, Copy)]
struct Pointer {
    base: Slot,
    addressing: Addressing,
    site: usize,
}

impl Pointer {
    #[inline(always)]
    fn addresses(self, registers: &Registers) -> LaneRow<u64> {
        self.addressing.addresses(registers, self.base)
    }
}

pub(super) fn access(step: &Step, access: MemoryAccess, addressing: Addressing) -> Closure {
    let pointer = Pointer { base: step.sources[0], addressing, site: step.site };
    if let AccessOp::Atomic { op, .. } = access.op {
        return Closure { action: atomic(step, pointer, op, access.kind), cost: ATOMIC_COST };
    }
    macro_rules! sized {
        ($($width:literal x $count:literal),*) => {
            match (access.kind.bits() / 8, access.elements) {
                $(($width, $count) if access.op == AccessOp::Store => {
                    store::<$width, { $width * $count }>(pointer, step.sources[1..].to_vec())
                })*
                $(($width, $count) => {
                    load::<$width, { $width * $count }>(pointer, step.results.clone(), access.kind)
                })*
                _ => unreachable!("the decoder accepts no other sizes"),
            }
        };
    }
    let action =
        sized!(1 x 1, 1 x 2, 1 x 4, 2 x 1, 2 x 2, 2 x 4, 4 x 1, 4 x 2, 4 x 4, 8 x 1, 8 x 2, 8 x 4);
    Closure { action, cost: ACCESS_COST }
}

/// A launch's parameters are the same for every lane, and every kernel starts by loading them.
pub(super) fn load_parameter(step: &Step, kind: Type, offset: usize) -> Closure {
    let (results, width) = (step.results.clone(), kind.bits() as usize / 8);
    let extend = extender(kind);
    Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            for (index, &result) in results.iter().enumerate() {
                let bytes = &context.launch.parameters[offset + index * width..];
                let value = match width {
                    8 => element::<8>(bytes),
                    4 => element::<4>(bytes),
                    2 => element::<2>(bytes),
                    _ => element::<1>(bytes),
                };
                context.warp.registers.set_row(result, [extend(value); LANES], mask);
            }
        },
    )
}

#[inline(always)]
fn element<const WIDTH: usize>(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..WIDTH].copy_from_slice(&bytes[..WIDTH]);
    u64::from_le_bytes(word)
}

/// Loads `N` bytes for each lane, as elements of `WIDTH` bytes.
fn load<const WIDTH: usize, const N: usize>(
    pointer: Pointer,
    results: Vec<Slot>,
    kind: Type,
) -> Action {
    let extend = extender(kind);
    let is_one_word = N == 4 && WIDTH == 4 && results[0].class == RegisterClass::Narrow;
    let first = results[0].index;
    let general = vectorized(
        #[inline(always)]
        move |context: &mut WarpContext, mask| {
            context.site = pointer.site;
            let values = context.load::<N>(&pointer.addresses(&context.warp.registers), mask);
            let registers = &mut context.warp.registers;
            if N == 4 && is_one_word {
                let words: &[[u8; 4]; LANES] =
                    values.as_flattened().as_chunks().0.try_into().expect("N is 4");
                let words = row_of(|lane| u32::from_le_bytes(words[lane]));
                return registers.write(first, words, mask);
            }
            for (index, &result) in results[..N / WIDTH].iter().enumerate() {
                let row = row_of(|lane| extend(element::<WIDTH>(&values[lane][index * WIDTH..])));
                registers.set_row(result, row, mask);
            }
        },
    );
    match is_one_word && pointer.addressing.window == SHARED_WINDOW {
        true => load_shared_word(pointer, first, general),
        false => general,
    }
}

fn load_shared_word(pointer: Pointer, result: usize, general: Action) -> Action {
    vectorized(
        #[inline(always)]
        move |context: &mut WarpContext, mask| {
            let base = match pointer.base.class {
                RegisterClass::Narrow => context.warp.registers.read::<u32>(pointer.base.index),
                _ => context.warp.registers.get_row(pointer.base).map(|base| base as u32),
            };
            context.site = pointer.site;
            let offsets = row_of(|lane| base[lane].wrapping_add(pointer.addressing.offset as u32));
            match if mask == ALL_LANES { context.load_shared_words(&offsets) } else { None } {
                Some(words) => context.warp.registers.write(result, words, ALL_LANES),
                None => general(context, mask),
            }
        },
    )
}

fn store<const WIDTH: usize, const N: usize>(pointer: Pointer, sources: Vec<Slot>) -> Action {
    vectorized(
        #[inline(always)]
        move |context: &mut WarpContext, mask| {
            let mut values = [[0; N]; LANES];
            for (index, &source) in sources[..N / WIDTH].iter().enumerate() {
                for (value, word) in values.iter_mut().zip(context.warp.registers.get_row(source)) {
                    value[index * WIDTH..][..WIDTH].copy_from_slice(&word.to_le_bytes()[..WIDTH]);
                }
            }
            context.site = pointer.site;
            context.store::<N>(&pointer.addresses(&context.warp.registers), &values, mask);
        },
    )
}

fn atomic(step: &Step, pointer: Pointer, op: AtomicOp, kind: Type) -> Action {
    let combine: fn(Type, u64, u64, u64) -> u64 = match op {
        // Only the unit that adds floats in global memory flushes subnormal values.
        AtomicOp::Add if kind == Type::Single && pointer.addressing.window == 0 => {
            |kind, old, b, _| float::atomic_sum(kind, true, old, b)
        }
        AtomicOp::Add if kind.is_float() => {
            |kind, old, b, _| float::atomic_sum(kind, false, old, b)
        }
        AtomicOp::Add => |_, old, b, _| old.wrapping_add(b),
        AtomicOp::Min => |kind, old, b, _| kind.integer(old).min(kind.integer(b)) as u64,
        AtomicOp::Max => |kind, old, b, _| kind.integer(old).max(kind.integer(b)) as u64,
        AtomicOp::Increment => |kind, old, b, _| if old >= kind.extend(b) { 0 } else { old + 1 },
        AtomicOp::Decrement => {
            |kind, old, b, _| if old == 0 || old > kind.extend(b) { b } else { old - 1 }
        }
        AtomicOp::And => |_, old, b, _| old & b,
        AtomicOp::Or => |_, old, b, _| old | b,
        AtomicOp::Xor => |_, old, b, _| old ^ b,
        AtomicOp::Exchange => |_, _, b, _| b,
        AtomicOp::CompareAndSwap => {
            |kind, old, b, c| if kind.extend(old) == kind.extend(b) { c } else { old }
        }
    };
    let atomic = Atomic { op, kind, combine };
    let any = move |old, b, c| combine(kind, old, b, c);
    match kind.bits() {
        16 => exchange::<2>(step, pointer, atomic, any),
        32 if op == AtomicOp::Add && kind.is_integer() => {
            exchange::<4>(step, pointer, atomic, |old, b, _| old.wrapping_add(b))
        }
        32 => exchange::<4>(step, pointer, atomic, any),
        _ => exchange::<8>(step, pointer, atomic, any),
    }
}

fn exchange<const N: usize>(
    step: &Step,
    pointer: Pointer,
    atomic: Atomic,
    combine: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static,
) -> Action {
    // Only a compare-and-swap has a second value.
    let (b, c) = (step.sources[1], step.sources[step.sources.len() - 1]);
    let result = step.results.first().copied();
    vectorized(
        #[inline(always)]
        move |context: &mut WarpContext, mask| {
            let registers = &context.warp.registers;
            let addresses = pointer.addresses(registers);
            let (b, c) = (registers.get_row(b), registers.get_row(c));
            context.site = pointer.site;
            let update = |lane: usize, old| combine(old, b[lane], c[lane]);
            let olds = context.exchange::<N>(&addresses, mask, (atomic, &b), update);
            if let Some(result) = result {
                context.warp.registers.set_row(result, olds, mask);
            }
        },
    )
}
