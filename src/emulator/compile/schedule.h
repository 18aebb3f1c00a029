// The scheduler's common choices, made without leaving generated code.
//
// Each is the choice that interpret/warp.rs or interpret/block.rs would make. In any other case
// nothing is changed, and the caller returns to them. RANKS and HAS_PLAIN_BARRIERS come from the
// kernel.

const u32 NO_RANK = ~0u;

INLINE void put(Warp &warp, u64 block, u32 lanes, State state) {
    for (Path *path = warp.paths; path < warp.paths + warp.count; path++) {
        if (path->block == block && path->state == state) return void(path->lanes |= lanes);
    }
    warp.paths[warp.count++] = {block, lanes, state, 0};
}

// The running path keeps its turn while its basic blocks rank below this.
INLINE u32 horizon_of(const Warp &warp) {
    u32 horizon = NO_RANK;
    for (const Path *path = warp.paths; path < warp.paths + warp.count; path++) {
        if (path->state == READY) horizon = least(horizon, RANKS[path->block]);
    }
    return horizon;
}

// Generated code takes a basic block's exit itself only below this many ticks.
INLINE u64 limit_of(const Frame &frame) {
    return frame.warp->polls < POLLS_BEFORE_YIELD ? frame.turn.start + SLICE : 0;
}

INLINE Warp &later(Warp &warp, i64 places) { return *(Warp *)((u8 *)&warp + places * WARP_BYTES); }

// Opens the barrier if each warp has finished, or waits there as a whole.
INLINE bool open_barrier(Frame &frame, Warp &first) {
    if (!HAS_PLAIN_BARRIERS || !*frame.arrived) return false;
    u64 warps = frame.turn.warps;
    for (u64 index = 0; index < warps; index++) {
        Warp &warp = later(first, index);
        if (warp.count > (warp.paths[0].state == AT_BARRIER)) return false;
    }
    for (u64 index = 0; index < warps; index++) later(first, index).paths[0].state = READY;
    *frame.arrived = frame.turn.polling_rounds = 0;
    return true;
}

// Passes the turn to the next warp that has not finished, if all of that warp is ready.
INLINE bool pass_turn(Frame &frame) {
    Turn &turn = frame.turn;
    Warp *warp = frame.warp;
    u64 ticks = turn.block_ticks + warp->ticks - turn.start, index = turn.warp;
    if (frame.is_watched || ticks >= turn.block_limit) return false;
    do {
        warp = &later(*warp, 1);
        if (++index == turn.warps) {
            warp = &later(*warp, -index), index = 0;
            if (!open_barrier(frame, *warp)) return false;
        }
    } while (!warp->count);
    if (warp->count > 1 || warp->paths[0].state != READY) return false;
    frame.warp = warp, turn.warp = index, turn.start = warp->ticks, turn.block_ticks = ticks;
    return true;
}

// Takes the path to run next, of this warp or a later one. It has no lanes if there is none.
INLINE Place take_next(Frame &frame) {
    Warp &warp = *frame.warp;
    Path *best = nullptr;
    bool is_blocked = true;
    bool is_whole = warp.count <= (warp.paths[0].state == AT_BARRIER);
    for (Path *path = warp.paths; !is_whole && path < warp.paths + warp.count; path++) {
        is_blocked &= path->state == AT_BARRIER;
        if (path->state == READY && (!best || RANKS[path->block] < RANKS[best->block])) best = path;
    }
    if (best) {
        Place place = {(u32)best->block, best->lanes};
        *best = warp.paths[--warp.count];
        return place;
    }
    if (!is_blocked || !pass_turn(frame)) return {};
    frame.warp->count = 0;
    return {(u32)frame.warp->paths[0].block, frame.warp->paths[0].lanes};
}
