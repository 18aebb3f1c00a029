// A warp's local memory holds each word for all 32 lanes, and then the next word.
namespace full {

// These four take the place of the first lane's first word, and the offset of one word for all the
// lanes, or for each.
INLINE U32 load_local(const char *first, u32 at, u32) { return read<U32>(first + at * 32); }
INLINE void store_local(char *first, u32 at, u32 lanes, U32 words) {
    write(first + at * 32, blend(lanes, words, read<U32>(first + at * 32)));
}
INLINE U32 load_local(const char *first, U32 at, u32 lanes) {
    return gather<u32, 4>(first, at * 8 + INDEX, lanes);
}
INLINE void store_local(char *first, U32 at, u32 lanes, U32 words) {
    scatter<u32, 4>(nullptr, Window{0, 0, first}, 0, at * 8 + INDEX, words, lanes);
}

OUTLINE void clear_local(char *local, u32 start, u32 bytes, u32 lanes) {
    for (u32 at = start; at < start + bytes; at += 4)
        for (int first = 0; first < 32; first += LANES)
            store_local(local + 4 * first, at, lanes >> first, U32{});
}

OUTLINE void copy_local_bytes(char *local, u32 from, u32 to, u32 bytes, u32 lanes) {
    for (; lanes; lanes &= lanes - 1) {
        char *const own = local + 4 * __builtin_ctz(lanes);
        auto byte = [&](u32 at) -> char & { return own[at / 4 * 128 + at % 4]; };
        for (u32 done = 0; done < bytes; done++) byte(to + done) = byte(from + done);
    }
}
INLINE void copy_local(char *local, u32 from, u32 to, u32 bytes, u32 lanes) {
    if ((from | to | bytes) % 4) return copy_local_bytes(local, from, to, bytes, lanes);
    for (u32 done = 0; done < bytes; done += 4)
        for (int first = 0; first < 32; first += LANES)
            store_local(local + 4 * first, to + done, lanes >> first,
                        load_local(local + 4 * first, from + done, 0));
}
} // namespace full
