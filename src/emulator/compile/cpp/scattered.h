// Accesses whose lanes each have their own address. They work on the indexes of the elements in a
// window, for one full register of lanes at a time.
namespace full {

// These two find the indexes, and give the lanes that are outside the window's first period.
template <int BYTES> INLINE u32 find(const Window &window, U32 &index, U32 addresses) {
    index = index_of<BYTES, 32>(addresses - (u32)window.start);
    return lanes_of(index >= (u32)window.count);
}
template <int BYTES>
INLINE u32 find(const Window &window, U32 &index, half::U64 low, half::U64 high) {
    low = index_of<BYTES, 64>(low - window.start), high = index_of<BYTES, 64>(high - window.start);
    const U32 is_far = (U32)(__builtin_shuffle((U32)low, (U32)high, INDEX * 2 + 1) != 0);
    index = __builtin_shuffle((U32)low, (U32)high, INDEX * 2);
    U32 phase = index | is_far;
    if (RARELY(window.period)) {
        // A quotient that is out by more than one only makes its lane count as outside.
        const u32 period = window.period / BYTES, end = (window.extent + BYTES - 1) / BYTES;
        const U32 rest = index - (U32)to<I32>(to<F32>((I32)index) * (1.0f / period)) * period;
        const U32 below = rest - period < rest ? rest - period : rest;
        phase = phase >= end ? ~0u : (rest + period < below ? rest + period : below);
    }
    return lanes_of(phase >= (u32)window.count);
}

// The indexes go through memory, from where a load takes each one for nothing.
struct Indexes {
    alignas(sizeof(U32)) u32 of[LANES];
    template <class V> __attribute__((always_inline)) Indexes(V index) {
        write(of, index);
        asm("" : "+m"(*this));
    }
};

#if LANES == 16
// The instructions scale an index by 8 at most.
#define SCALE (BYTES < 8 ? BYTES : 8)
#define SCALED(index) (index * (BYTES / SCALE))
// Like `load`, it reads a whole word for each lane.
template <class T, int BYTES> INLINE U32 gather_apart(const char *host, U32 index, u32 lanes) {
    return (U32)__builtin_ia32_gathersiv16si(I32{}, host, (I32)SCALED(index), lanes, SCALE);
}
template <int BYTES> INLINE half::U64 gather_wide(const char *host, half::U32 index, u32 lanes) {
    return (half::U64)__builtin_ia32_gathersiv8di(half::I64{}, host, (half::I32)SCALED(index),
                                                  lanes, SCALE);
}
#else
// Idle lanes read the window's first element.
template <class T, int BYTES, class V>
INLINE V read_each(const char *host, const Indexes &indexes) {
    V values;
    typedef __typeof__(values[0]) Word;
#pragma GCC unroll 8
    for (int lane = 0; lane < sizeof(V) / sizeof(Word); lane++)
        ((volatile Word *)&values)[lane] = read<T>(host + (u64)indexes.of[lane] * BYTES);
    asm("" : "+m"(values));
    return values;
}
template <class T, int BYTES> OUTLINE U32 gather_apart(const char *host, U32 index, u32 lanes) {
    return read_each<T, BYTES, U32>(host, blend(lanes, index, U32{}));
}
template <int BYTES> OUTLINE half::U64 gather_wide(const char *host, half::U32 index, u32 lanes) {
    return read_each<u64, BYTES, half::U64>(host, half::blend(lanes, index, half::U32{}));
}
#endif

// An index that the analysis could not follow, such as a clamped one, often rises by one after all.
template <class T, int BYTES> INLINE U32 gather(const char *host, U32 index, u32 lanes) {
    if (BYTES <= 16 && !(lanes_of(index != INDEX + index[0]) & lanes) && lanes & 1)
        return load<T, BYTES, U32>(host + (u64)index[0] * BYTES);
    return lanes & ALL ? gather_apart<T, BYTES>(host, index, lanes) : index;
}

template <class T> INLINE void keep_one(Frame *f, char *at) {
    Undo *undo = f->undo++;
    undo->at = at, undo->lanes = 1, undo->lane_bytes = sizeof(T);
    write(undo->old, read<T>(at));
}

template <class T, int BYTES> OUTLINE void keep_each(Frame *f, char *host, U32 index, u32 lanes) {
    const Indexes indexes(index);
    for (; lanes; lanes &= lanes - 1)
        keep_one<T>(f, host + (u64)indexes.of[__builtin_ctz(lanes)] * BYTES);
}

template <class T, int BYTES, class V>
OUTLINE void write_each(char *host, U32 index, V values, u32 lanes) {
    const Indexes indexes(index);
    asm("" : "+m"(values));
    for (; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        write<T>(host + (u64)indexes.of[lane] * BYTES, values[lane]);
    }
}

INLINE U32 filled(U32 index) { return index; }
INLINE U32 filled(half::U32 index) { return join(index, index); }

// Where lanes write the same element, the highest wins.
template <class T, int BYTES, class Index, class V>
INLINE void scatter(Frame *f, const Window &window, int offset, Index index, V values, u32 lanes) {
    const int COUNT = sizeof(Index) / 4;
    char *const host = window.host + offset;
    lanes &= (1 << COUNT) - 1;
    if constexpr (COUNT == LANES && sizeof(T) == BYTES) {
        if (!(lanes_of(index != INDEX + index[0]) & lanes) && lanes & 1) {
            if (window.is_logged) keep<T>(f, host + (u64)index[0] * BYTES, lanes);
            return store<T>(host + (u64)index[0] * BYTES, lanes, values);
        }
    }
    if (window.is_logged) keep_each<T, BYTES>(f, host, filled(index), lanes);
#if LANES == 16
    if constexpr (sizeof(T) == 4 && COUNT == 16)
        return __builtin_ia32_scattersiv16si(host, lanes, (I32)SCALED(index), (I32)values, SCALE);
    if constexpr (sizeof(T) == 8)
        return __builtin_ia32_scattersiv8di(host, lanes, (half::I32)SCALED(index),
                                            (half::I64)values, SCALE);
#endif
    write_each<T, BYTES>(host, filled(index), values, lanes);
}

// An atomic on words that no other core is using, for the lowest lane first. It gives the old
// values.
template <class Combine>
OUTLINE U32 update_each(Frame *f, const Window &window, U32 index, U32 b, U32 c, u32 lanes,
                        Combine combine) {
    const Indexes indexes(index), seconds(c);
    Indexes words(b);
    u32 *const host = (u32 *)window.host, *logged = nullptr;
    const bool is_logged = window.is_logged;
    for (lanes &= ALL; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        u32 *cell = host + indexes.of[lane], old = *cell;
        if (is_logged && cell != logged) keep_one<u32>(f, (char *)(logged = cell));
        *cell = combine(old, words.of[lane], seconds.of[lane]), words.of[lane] = old;
    }
    return read<U32>(words.of);
}
} // namespace full
