// What generated code shares with the interpreter. Each struct has a Rust counterpart in
// emulator/interpret.

enum State : u32 { READY, AT_BARRIER };

struct Path {
    u64 block;
    u32 lanes;
    State state;
    u32 barrier;
};

// Only the first fields are here. A whole one has WARP_BYTES.
struct Warp {
    u32 *narrow;
    u64 *wide;
    u32 *predicates;
    u64 ticks;
    u32 live, polls;
    u64 count;
    Path paths[32];
};

struct Turn {
    u64 warp, warps, start, block_ticks, block_limit;
    u32 polling_rounds;
};

struct Place {
    u32 block, lanes;
};

struct Frame {
    Turn turn;
    Warp *warp;
    void *context;
    u32 *arrived;
    u64 cost;
    u32 activity;
    mutable u32 is_due;
    u32 is_watched;
    const u8 *parameters;
    u8 *shared;
    u64 dynamic_shared_bytes;
    const u8 *memory;
    const u32 *owners;
    const u64 (*extents)[2];
    u64 *used;
    const u64 *written, *updated;
    const u32 *buckets;
    bool (*interpret)(void *context, Warp *warp, u32 block, u32 first, u32 end, u32 lanes);
    void (*overlay)(void *context, u64 address, void *bytes, u64 count);
    bool (*write)(void *context, u64 allocation, u64 address, const void *bytes, u64 count);
};
