//! Textures and surfaces. The handle of either is the address of its encoded [`TextureView`].

use super::closure::{Closure, vectorized};
use crate::cuda::numbers;
use crate::cuda::ptx::{AccessOp, MemoryAccess, Outside, TextureAction, TextureOp, Type};
use crate::emulator::budget::Effort;
use crate::emulator::interpret::sampling::{self, Between};
use crate::emulator::interpret::{Stop, WarpContext};
use crate::emulator::ir::{LANES, LaneRow, Mask, Slot, Step, lanes, mask_of, row_of};
use crate::emulator::memory::Origin;
use crate::evidence::{FaultCause, FaultKind, Status};
use crate::shim::protocol::{TextureView, Wire};

const COST: Effort = Effort(400);
const FILTER_COST: Effort = Effort(2000);

/// Each lane's x, y and z. A layer is a z.
type Coordinates = [LaneRow<u64>; 3];

pub(super) fn compile(step: &Step, op: TextureOp) -> Closure {
    let (site, sources, results) = (step.site, step.sources.clone(), step.results.clone());
    let action = vectorized(
        #[inline(always)]
        move |context: &mut WarpContext, mut rest: Mask| {
            context.site = site;
            let registers = &context.warp.registers;
            let (handles, mut places) = (registers.get_row(sources[0]), sources[1..].iter());
            let mut at: Coordinates = [[0; LANES]; 3];
            let axes = op.has_layers.then_some(2).into_iter().chain(0..usize::from(op.dimensions));
            axes.zip(&mut places).for_each(|(axis, &slot)| at[axis] = registers.get_row(slot));
            while let Some(first) = lanes(rest).next() {
                let mask = rest & mask_of(|lane| handles[lane] == handles[first]);
                rest &= !mask;
                let values = match (view_of(context, handles[first]), op.action) {
                    // A texture that nothing is bound to gives zeros.
                    (None, _) => [[0; LANES]; 4],
                    (Some(view), TextureAction::Sample(kind))
                        if view.filters && kind.is_float() =>
                    {
                        filter(context, &view, &at, op, mask)
                    }
                    (Some(view), TextureAction::Sample(kind)) => {
                        fetch(context, &view, &at, (op, kind), mask)
                    }
                    (Some(view), TextureAction::Surface(access, outside)) => {
                        let stored = &sources[1 + op.place_operands()..];
                        use_surface(context, &view, &at, (access, outside), stored, mask)
                    }
                };
                for (&result, row) in results.iter().zip(values) {
                    context.warp.registers.set_row(result, row, mask);
                }
            }
        },
    );
    Closure { action, cost: COST }
}

fn view_of(context: &WarpContext, handle: u64) -> Option<TextureView> {
    let allocation = context.memory.at(handle).filter(|found| found.origin == Origin::Runtime)?;
    let view = TextureView::decode(&mut context.memory.bytes(allocation.range.clone()));
    view.filter(TextureView::is_well_formed)
}

/// Where each lane is along an axis.
#[inline(always)]
fn locate(
    view: &TextureView,
    at: &Coordinates,
    (op, coordinate): (TextureOp, Type),
    axis: usize,
) -> LaneRow<Between> {
    let (given, side) = (|lane: usize| at[axis][lane] as u32, view.sides[axis]);
    match axis {
        2 if op.has_layers => row_of(|lane| Between::at(Some(given(lane).min(side - 1)))),
        2 if op.dimensions < 3 => [Between::at(Some(0)); LANES],
        _ if coordinate.is_float() => row_of(
            #[inline(always)]
            |lane| view.locate(axis, f32::from_bits(given(lane))),
        ),
        _ => row_of(|lane| Between::at(Some(given(lane)).filter(|&index| index < side))),
    }
}

/// The bits of each channel at one corner of the lanes' cells. Those in the border get `border`.
#[inline(always)]
fn load_corner(
    context: &mut WarpContext,
    view: &TextureView,
    (between, corner): (&[LaneRow<Between>; 3], usize),
    border: [u64; 4],
    mask: Mask,
) -> [LaneRow<u64>; 4] {
    let texel = |lane: usize, axis: usize| between[axis][lane].texels[corner >> axis & 1];
    let inside = mask & mask_of(|lane| (0..3).all(|axis| texel(lane, axis).is_some()));
    let addresses = row_of(|lane| {
        let along = |axis| texel(lane, axis).unwrap_or(0);
        view.address(u64::from(along(0)) * view.texel_bytes(), along(1), along(2))
    });
    let (texels, mut channels) =
        (context.load_bytes(view.texel_bytes() as usize, &addresses, inside), [[0; LANES]; 4]);
    for channel in 0..view.channels {
        let bits = |lane: usize| {
            (u128::from_le_bytes(texels[lane]) >> (channel * view.channel_bits)) as u64
                & !(u64::MAX << view.channel_bits)
        };
        channels[channel as usize] =
            row_of(
                |lane| if inside >> lane & 1 == 1 { bits(lane) } else { border[channel as usize] },
            );
    }
    channels
}

#[inline(always)]
fn fetch(
    context: &mut WarpContext,
    view: &TextureView,
    at: &Coordinates,
    how: (TextureOp, Type),
    mask: Mask,
) -> [LaneRow<u64>; 4] {
    let between = [locate(view, at, how, 0), locate(view, at, how, 1), locate(view, at, how, 2)];
    let border = if how.1.is_float() { view.border_bits() } else { [0; 4] };
    let mut channels = load_corner(context, view, (&between, 0), border, mask);
    if view.channel_type() != Type::Single {
        let used = channels.iter_mut().take(view.channels as usize);
        used.for_each(|row| *row = row_of(|lane| view.read(row[lane])));
    }
    channels
}

#[inline(always)]
fn filter(
    context: &mut WarpContext,
    view: &TextureView,
    at: &Coordinates,
    op: TextureOp,
    mask: Mask,
) -> [LaneRow<u64>; 4] {
    context.effects.cost += FILTER_COST;
    let between = [0, 1, 2].map(|axis| locate(view, at, (op, Type::Single), axis));
    let weights = row_of(|lane| sampling::weights(between.each_ref().map(|row| row[lane].weight)));
    let (kind, border) = (view.channel_type(), view.border_bits());
    let load = |corner: usize| {
        let weighted = mask & mask_of(|lane| weights[lane][corner] > 0);
        load_corner(context, view, (&between, corner), border, weighted)
    };
    // A card filters a single row as a plane with y at 0, which shows at a border.
    let corners: Vec<_> = (0..1 << op.dimensions.max(2)).map(load).collect();
    let mut results = [[0; LANES]; 4];
    for (channel, result) in results.iter_mut().enumerate().take(view.channels as usize) {
        for lane in lanes(mask) {
            let value = |corner| {
                corners.get(corner).map_or(0.0, |bits: &[LaneRow<u64>; 4]| {
                    numbers::value(kind, bits[channel][lane])
                })
            };
            result[lane] = view.blend(std::array::from_fn(value), weights[lane]).to_bits().into();
        }
    }
    results
}

fn use_surface(
    context: &mut WarpContext,
    view: &TextureView,
    at: &Coordinates,
    (access, outside): (MemoryAccess, Outside),
    stored: &[Slot],
    mask: Mask,
) -> [LaneRow<u64>; 4] {
    let width = access.kind.bits() as usize / 8;
    let bytes = width * usize::from(access.elements);
    let row_bytes = u64::from(view.sides[0]) * view.texel_bytes();
    let last = [
        row_bytes as i64 - bytes as i64,
        i64::from(view.sides[1]) - 1,
        i64::from(view.sides[2]) - 1,
    ];
    let given = |lane: usize| [0, 1, 2].map(|axis| at[axis][lane] as i32);
    let nearest =
        |lane: usize| [0, 1, 2].map(|axis| i64::from(given(lane)[axis]).min(last[axis]).max(0));
    let strays = mask & mask_of(|lane| nearest(lane) != given(lane).map(i64::from));
    if let Some(lane) = lanes(strays).next().filter(|_| outside == Outside::Trap) {
        let sides = [row_bytes as u32, view.sides[1], view.sides[2]];
        let cause = FaultCause::OutsideSurface { at: given(lane), sides };
        context.note_misuse(FaultKind::OutOfBounds, context.site, lane, cause);
        context.stop(Stop::Error(Status::ILLEGAL_ADDRESS, None));
    }
    let mask = if outside == Outside::Clamp { mask } else { mask & !strays };
    let addresses = row_of(|lane| {
        let [x, y, z] = nearest(lane);
        view.address(x as u64, y as u32, z as u32)
    });
    if access.op == AccessOp::Load {
        let texels = context.load_bytes(bytes, &addresses, mask);
        let part =
            |lane: usize, part| texels[lane].chunks(width).nth(part).map_or(0, numbers::word);
        return std::array::from_fn(|index| row_of(|lane| part(lane, index)));
    }
    let mut texels = [[0; 16]; LANES];
    for (part, &slot) in stored.iter().enumerate() {
        for (texel, word) in texels.iter_mut().zip(context.warp.registers.get_row(slot)) {
            texel[part * width..][..width].copy_from_slice(&word.to_le_bytes()[..width]);
        }
    }
    context.store_bytes(bytes, &addresses, &texels, mask);
    [[0; LANES]; 4]
}
