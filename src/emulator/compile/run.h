// A kernel's function. Its basic blocks replace the two words in capitals, and end by going to
// another block or to one of the labels here.
extern "C" Place run(Frame &frame, u32 block, u32 lanes) {
    for (;;) {
        Warp &warp = *frame.warp;
        u32 *narrow = warp.narrow, *predicates = warp.predicates, horizon = horizon_of(warp);
        u64 *wide = warp.wide, limit = limit_of(frame);
        u32 taken, taking;
        switch (block) {
            ENTRIES;
        default:
            __builtin_unreachable();
        }
        BLOCKS;
    diverge:
        put(warp, taken, taking, READY);
        lanes ^= taking;
    wait:
        put(warp, block, lanes, READY);
        goto schedule;
    arrive:
        *frame.arrived += __builtin_popcount(lanes);
        put(warp, block, lanes, AT_BARRIER);
        goto schedule;
    finish:
        warp.live &= ~lanes;
    schedule:
        Place next = take_next(frame);
        if (!next.lanes) return next;
        block = next.block, lanes = next.lanes;
    }
}
