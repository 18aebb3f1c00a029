//! Sets a launch, and each of its blocks, up for machine code.

use super::frame::Window;
use super::handover::save;
use super::reach::Reach;
use super::{Runner, Storage, serve};
use crate::emulator::budget::Ticks;
use crate::emulator::compile::program::{FINISHED, MAX_DEPTH};
use crate::emulator::interpret::block::Block;
use crate::emulator::interpret::coordinates;
use crate::emulator::ir::LANES;

/// Calls may take this much of the thread's own stack, which has at least 2 MiB.
const MAX_HOST_STACK: usize = 1 << 20;

/// Where a byte of a lane's local memory is, among that of the whole warp.
pub(super) fn local_place(lane: usize, offset: usize) -> usize {
    (offset / 4 * LANES + lane) * 4 + offset % 4
}

impl Runner<'_> {
    pub(super) fn prepare(&mut self) {
        let (launch, program, storage) = (self.launch, &self.code.program, &mut self.storage);
        let shape = Some((
            launch.grid,
            launch.block,
            [launch.shared.dynamic_bytes, launch.grid_barrier],
            launch.reordering.is_reversed,
        ));
        if std::mem::replace(&mut storage.shape, shape) != shape {
            let warps = Block::new_warps(launch);
            storage.warps.resize(warps.len(), program.warp_bytes);
            for (turn, warp) in warps.iter().enumerate() {
                storage.warps.header(turn).first_lanes = warp.live;
                for value in &program.specials {
                    save(value, warp, program.layout.row, storage.warps.state(turn))
                        .expect("the layout is the launch's");
                }
            }
            storage.shared.resize(launch.shared.bytes);
            storage.staged.resize_with(program.requests.len(), Default::default);
            storage.warp.registers = launch.kernel.registers.clone();
        }
        storage.parameters.resize(launch.parameters.len());
        storage.parameters.bytes().copy_from_slice(launch.parameters);
        storage.windows.resize(program.requests.len(), Window::default());
        storage.reaches.resize(program.requests.len(), Reach::default());
        self.close_windows();
        let (frame, storage) = (&mut self.frame, &mut self.storage);
        (frame.warps, frame.warp_count) = (storage.warps.start(), storage.warps.count as u32);
        (frame.parameters, frame.windows) = (storage.parameters.start(), storage.windows.as_ptr());
        (frame.registers, frame.serve) =
            (storage.warp.registers.addresses(), Some(serve::serve as _));
        (frame.absent, frame.pauses) =
            (launch.absent_lane_value as u32, launch.is_cooperative().into());
        frame.place[4..].copy_from_slice([launch.block, launch.grid].as_flattened());
        frame.stack_limit = (&raw const shape).addr() - MAX_HOST_STACK;
        // The interpreter reports a call that would overflow a GPU's stack.
        frame.max_depth =
            (launch.stack_bytes / launch.call_bytes.max(1)).min(MAX_DEPTH as u64) as u32;
    }

    /// Gives the region and the warp to start with, and the region that earlier warps wait for.
    #[inline]
    pub(super) fn start(&mut self, index: u64, begun: Option<&Block>) -> Option<(u32, u32, u32)> {
        let (launch, program, frame) = (self.launch, &self.code.program, &mut self.frame);
        // Dividing would take as long as all the rest.
        if index == self.index + 1 && frame.place[0] + 1 < launch.grid[0] {
            let multiprocessor = frame.place[3] + 1;
            frame.place[0] += 1;
            frame.place[3] = if u64::from(multiprocessor) == launch.multiprocessors {
                0
            } else {
                multiprocessor
            };
        } else {
            let [x, y, z] = coordinates(index, launch.grid);
            frame.place[..4].copy_from_slice(&[x, y, z, (index % launch.multiprocessors) as u32]);
        }
        self.index = index;
        (frame.resume, frame.polls, frame.stack, frame.voting) = Default::default();
        let Storage { warps, shared, log, carried, .. } = &mut self.storage;
        carried.clear();
        log.clear(frame);
        if let Some(block) = begun {
            return self.take_over(block, block.standing(self.code.entries(launch))?);
        }
        for warp in warps.headers() {
            (warp.work, warp.live, warp.reported) = (0, warp.first_lanes, Ticks(0));
        }
        for turn in (0..warps.count).take_while(|_| program.local_bytes > 0) {
            warps.state(turn)[program.local..][..LANES * launch.kernel.main().frame_bytes].fill(0);
        }
        launch.refresh_shared(shared.bytes());
        Some((0, 0, FINISHED))
    }
}
