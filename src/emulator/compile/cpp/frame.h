// What generated code shares with the device. `native/frame.rs` declares the same structures.
// No header of the system is included, which keeps a compile short.
typedef unsigned char u8;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;

#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))
#define RARELY(...) __builtin_expect(!!(__VA_ARGS__), 0)

template <class T, int COUNT> struct VectorOf {
    typedef T Type __attribute__((vector_size(COUNT * sizeof(T))));
};
template <class T> struct VectorOf<T, 1> { typedef T Type; };

template <class T> INLINE T read(const void *bytes) {
    T value;
    __builtin_memcpy(&value, bytes, sizeof value);
    return value;
}
template <class T> INLINE void write(void *bytes, T value) {
    __builtin_memcpy(bytes, &value, sizeof value);
}

struct Window {
    u64 start, count;
    char *host;
    u64 is_logged, period, extent;

    template <class Address> __attribute__((always_inline)) char *at(Address address) const {
        return host + (Address)(address - start);
    }
};

// The index of the element at an offset. A misaligned offset rotates into an enormous one.
template <int BYTES, int BITS, class Offset> INLINE Offset index_of(Offset offset) {
    const int SHIFT = __builtin_ctz(BYTES);
    return offset >> SHIFT | offset << (-SHIFT & (BITS - 1));
}

template <int BYTES> OUTLINE bool misses_later_periods(const Window &window, u64 offset) {
    return offset >= window.extent || index_of<BYTES, 64>(offset % window.period) >= window.count;
}

template <int BYTES> INLINE bool misses(const Window &window, u32 address) {
    return index_of<BYTES, 32>((u32)(address - window.start)) >= window.count;
}
template <int BYTES> INLINE bool misses(const Window &window, u64 address) {
    // A block's rows lie far apart, so the processor does not foresee what the next blocks will
    // use.
    __builtin_prefetch(window.at(address) + 128);
    return RARELY(index_of<BYTES, 64>(address - window.start) >= window.count) &&
           misses_later_periods<BYTES>(window, address - window.start);
}

struct Undo {
    char *at;
    u32 lanes, lane_bytes;
    char old[64];
};

struct Votes {
    u32 ayes, voters;
};

struct Frame {
    alignas(64) u64 addresses[32];
    u64 values[4][32];
    const char *rows[4];
    char *warps, *warp;
    const char *parameters;
    const Window *windows;
    Undo *undo, *undo_end;
    u32 *narrow;
    u64 *wide;
    u32 *predicates;
    u32 (*serve)(Frame *, u32 request, u32 lanes);
    const char *stack_limit;
    u32 place[10];
    u32 warp_count, resume, polls, activity, absent, pauses, stack, max_depth;
    Votes voting, voted;
};

struct SavedWarp {
    u64 work;
    u32 live;
};

// Whether the 32-bit indexes of these lanes, which rise by `stride`, leave the range in which
// widening them gives the same steps.
OUTLINE __attribute__((cold)) bool wraps(i64 base, i64 stride, u32 lanes, i64 lowest) {
    auto is_outside = [&](int lane) {
        return (u64)(base + stride * lane - lowest) > (u64)(0x7fffffff - lowest);
    };
    return lanes && (is_outside(__builtin_ctz(lanes)) || is_outside(31 - __builtin_clz(lanes)));
}

// These two are marked cold, which keeps the paths that call them out of the way of the usual path.
static __attribute__((cold, noinline)) u32 serve_rarely(Frame *f, u32 request, u32 lanes) {
    return f->serve(f, request, lanes);
}
static __attribute__((cold, noinline)) u32 give_up() { return GAVE_UP; }
