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
    index = join(half::to<half::U32>(low), half::to<half::U32>(high));
    if (RARELY(window.period)) {
        // Half an element keeps the quotient clear of whole numbers, so it is rounded rightly.
        const double period = window.period / BYTES, inverse = 1 / period;
        auto outside = [&](half::U64 wide, half::U32 narrow) {
            half::F64 at = half::to<half::F64>((half::I32)narrow);
            half::F64 phase = at - half::whole<1>((at + 0.5) * inverse) * period;
            return half::lanes_of((wide >= (window.extent + BYTES - 1) / BYTES) |
                                  (phase >= (double)window.count));
        };
        return outside(low, lower(index)) | outside(high, upper(index)) << LANES / 2;
    }
    return half::lanes_of(low >= window.count) | half::lanes_of(high >= window.count) << LANES / 2;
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
// The instruction scales an index by 8 at most. Like `load`, it reads a whole word for each lane.
#define SCALED(index) (I32)(index * ((BYTES + 7) / 8)), lanes, BYTES < 8 ? BYTES : 8
template <class T, int BYTES> INLINE U32 gather_apart(const char *host, U32 index, u32 lanes) {
    return (U32)__builtin_ia32_gathersiv16si(I32{}, host, SCALED(index));
}
template <int BYTES> INLINE half::U64 gather_wide(const char *host, half::U32 index, u32 lanes) {
    using half::I32;
    return (half::U64)__builtin_ia32_gathersiv8di(half::I64{}, host, SCALED(index));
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

// Where lanes write the same element, the highest wins.
template <class T, int BYTES, class Index, class V>
OUTLINE void scatter(Frame *f, const Window &window, int offset, Index index, V values, u32 lanes) {
    const int COUNT = sizeof(Index) / 4;
    const Indexes indexes(index);
    auto at = [&, host = window.host + offset](int lane) {
        return host + (u64)indexes.of[lane] * BYTES;
    };
    lanes &= (1 << COUNT) - 1;
    if constexpr (COUNT == LANES && sizeof(T) == BYTES) {
        if (!(lanes_of(index != INDEX + index[0]) & lanes) && lanes & 1) {
            if (window.is_logged) keep<T>(f, at(0), lanes);
            return store<T>(at(0), lanes, values);
        }
    }
    for (u32 rest = window.is_logged ? lanes : 0; rest; rest &= rest - 1)
        keep_one<T>(f, at(__builtin_ctz(rest)));
    asm("" : "+m"(values));
    if (lanes == (1 << COUNT) - 1) {
#pragma GCC unroll 16
        for (int lane = 0; lane < COUNT; lane++) write<T>(at(lane), values[lane]);
    } else {
        for (; lanes; lanes &= lanes - 1)
            write<T>(at(__builtin_ctz(lanes)), values[__builtin_ctz(lanes)]);
    }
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
