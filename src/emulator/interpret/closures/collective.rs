//! The steps in which threads exchange values: shuffles, votes, matches and reductions.

use super::closure::{Closure, lane_by_lane};
use super::convert::extender;
use crate::cuda::ptx::{BarrierReduction, Collective, ShuffleMode, Type, VoteMode, WarpReduction};
use crate::emulator::budget::Effort;
use crate::emulator::interpret::Warp;
use crate::emulator::ir::{LANES, Mask, Step, lanes, mask_of, row_of};

const VOTE_COST: Effort = Effort(30);
const SHUFFLE_COST: Effort = Effort(50);

pub(super) fn read_barrier(step: &Step, reduction: BarrierReduction) -> Closure {
    let result = step.results[0];
    Closure::on_rows(move |context, mask| {
        let (votes, voters) = context.warp.barrier_votes;
        let value = match reduction {
            BarrierReduction::Count => votes,
            BarrierReduction::And => u32::from(votes == voters),
            BarrierReduction::Or => u32::from(votes > 0),
        };
        context.warp.registers.set_row(result, [value.into(); LANES], mask);
    })
}

pub(super) fn offer(step: &Step, kind: Type) -> Closure {
    let value = step.sources[0];
    let extend = extender(kind);
    Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let warp = &mut *context.warp;
            let values = warp.registers.get_row(value);
            warp.offered = row_of(|lane| {
                if mask >> lane & 1 == 1 { extend(values[lane]) } else { warp.offered[lane] }
            });
        },
    )
}

pub(super) fn receive(step: &Step, collective: Collective) -> Closure {
    match collective {
        Collective::Shuffle(mode, _) => shuffle(step, mode),
        Collective::Vote(mode) => vote(step, mode),
        Collective::MatchAny(_) => {
            over_members(step, |warp, members, own| offering(warp, members, own).into())
        }
        Collective::MatchAll(_) => over_members(step, |warp, members, own| {
            if offering(warp, members, own) == members { members.into() } else { 0 }
        }),
        Collective::Reduce(reduction, kind) => over_members(step, move |warp, members, _| {
            let values = lanes(members).map(|lane| kind.integer(warp.published[lane]));
            let combine = |a: i128, b: i128| match reduction {
                WarpReduction::Add => a + b,
                WarpReduction::Min => a.min(b),
                WarpReduction::Max => a.max(b),
                WarpReduction::And => a & b,
                WarpReduction::Or => a | b,
                WarpReduction::Xor => a ^ b,
            };
            values.reduce(combine).unwrap_or(0) as u64
        }),
    }
}

fn vote(step: &Step, mode: VoteMode) -> Closure {
    let (result, named) = (step.results[0], step.sources[1]);
    let closure = Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let warp = &mut *context.warp;
            let (named, offered) = (warp.registers.get_row(named), offering(warp, warp.synced, 1));
            let results = row_of(|lane| {
                let members = named[lane] as Mask & warp.synced;
                let ayes = members & offered;
                match mode {
                    VoteMode::All => (ayes == members).into(),
                    VoteMode::Any => (ayes != 0).into(),
                    VoteMode::Uniform => {
                        (ayes == if warp.published[lane] == 1 { members } else { 0 }).into()
                    }
                    VoteMode::Ballot => ayes.into(),
                }
            });
            warp.registers.set_row(result, results, mask);
        },
    );
    Closure { cost: VOTE_COST, ..closure }
}

/// The member lanes that offered this value.
#[inline(always)]
fn offering(warp: &Warp, members: Mask, value: u64) -> Mask {
    members & mask_of(|lane| warp.published[lane] == value)
}

/// Computes each lane's result from the members that took part, and from the lane's own value.
fn over_members(
    step: &Step,
    result: impl Fn(&Warp, Mask, u64) -> u64 + Send + Sync + 'static,
) -> Closure {
    let (named, results) = (step.sources[1], step.results.clone());
    lane_by_lane(move |context, lane| {
        let warp = &mut *context.warp;
        let members = warp.registers.get(named, lane) as Mask & warp.synced;
        let value = result(warp, members, warp.published[lane]);
        // There is a predicate too if the destination is written `d|p`.
        for (&result, value) in results.iter().zip([value, (value != 0).into()]) {
            warp.registers.set(result, lane, value);
        }
    })
}

/// The lane that this one reads, and whether the one that it asked for was in range.
#[inline(always)]
pub fn shuffle_source(mode: ShuffleMode, lane: usize, distance: u64, shape: u64) -> (usize, bool) {
    let (distance, shape) = (distance as i64 & 31, shape as i64);
    let (own, segment) = (lane as i64, shape >> 8 & 31);
    let bound = own & segment | shape & 31 & !segment;
    let other = match mode {
        ShuffleMode::Up => own - distance,
        ShuffleMode::Down => own + distance,
        ShuffleMode::Butterfly => own ^ distance,
        ShuffleMode::Index => own & segment | distance & !segment,
    };
    let is_in_range = if mode == ShuffleMode::Up { other >= bound } else { other <= bound };
    (if is_in_range { other as usize } else { lane }, is_in_range)
}

fn shuffle(step: &Step, mode: ShuffleMode) -> Closure {
    let (distance, shape, site, results) =
        (step.sources[1], step.sources[2], step.site, step.results.clone());
    let closure = Closure::on_rows(
        #[inline(always)]
        move |context, mask| {
            let warp = &*context.warp;
            let (distance, shape) =
                (warp.registers.get_row(distance), warp.registers.get_row(shape));
            let sources = row_of(|lane| shuffle_source(mode, lane, distance[lane], shape[lane]));
            let mut values = row_of(|lane| warp.published[sources[lane].0 % LANES]);
            for lane in
                lanes(mask & mask_of(|lane| warp.synced >> (sources[lane].0 % LANES) & 1 == 0))
            {
                values[lane] = context.read_absent_lane(site, lane);
            }
            context.warp.registers.set_row(results[0], values, mask);
            if let Some(&predicate) = results.get(1) {
                context.warp.registers.set_row(
                    predicate,
                    row_of(|lane| sources[lane].1.into()),
                    mask,
                );
            }
        },
    );
    Closure { cost: SHUFFLE_COST, ..closure }
}
