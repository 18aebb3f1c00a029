// The loads and stores of generated code.
//
// Each gives false, having changed nothing, unless all its lanes are aligned and within one
// allocation or shared variable. The interpreter then makes the access, and finds any fault.

// A dense load asks for the memory this far ahead, which later warps are likely to want.
const u64 PREFETCH_BYTES = 512;

struct Region {
    u64 start, bytes, allocation;
    // The worker's write buffer may hold bytes of this region.
    bool is_written;
};

// It is generated, since most shared variables have fixed places.
INLINE Region shared_region(const Frame &frame, u64 offset);

template <bool IS_SHARED> INLINE Region region_of(const Frame &frame, u64 address) {
    if (IS_SHARED) return shared_region(frame, address);
    u64 chunk = (address - MEMORY_BASE) / CHUNK_BYTES;
    u64 owner = chunk < CHUNKS ? frame.owners[chunk] : 0, bit = 1ull << (owner - 1) % 64;
    if (!owner || *frame.updated & bit) return {};
    *frame.used |= bit;
    return {frame.extents[owner - 1][0], frame.extents[owner - 1][1], owner - 1,
            (*frame.written & bit) != 0};
}

template <bool IS_SHARED> INLINE u64 address_of(u64 base, u64 offset) {
    return IS_SHARED ? (u32)(base + offset) : base + offset;
}

template <bool IS_SHARED> INLINE u8 *bytes_at(const Frame &frame, u64 address) {
    return IS_SHARED ? frame.shared + address : (u8 *)frame.memory + (address - MEMORY_BASE);
}

INLINE bool may_be_written(const Frame &frame, u64 address) {
    return frame.buckets[(address / 128 + address / CHUNK_BYTES * BUCKET_STRIDE) % BUCKETS];
}

// Nearly always, the active lanes of each half of a warp use one element or neighbouring ones.
// The unit is half a warp because that is one row of a 16 x 16 thread block.
struct Shape {
    // The lowest base, and how far above it the highest is. The span is huge for any other shape.
    u64 low, span;
    // For each half, how far from `low` its first lane is, or would be if it were active.
    i64 first[2];
    bool is_dense[2];
};

template <class T, int COUNT = 32 / sizeof(T)> struct Vector {
    typedef T Type __attribute__((vector_size(COUNT * sizeof(T))));
};

template <class Row, class From> INLINE Row converted(From from) {
#if __GNUC__ >= 9 || defined(__clang__)
    return __builtin_convertvector(from, Row);
#else
    Row row;
    for (u32 lane = 0; lane < sizeof row / sizeof row[0]; lane++) row[lane] = from[lane];
    return row;
#endif
}

template <class Row> INLINE bool is_zero(Row row) {
    auto words = (Vector<i64>::Type)row;
#ifdef __AVX__
    return __builtin_ia32_ptestz256(words, words);
#else
    return !(words[0] | words[1] | words[2] | words[3]);
#endif
}

// All ones in the active lanes, for the part of a row that starts at this lane.
template <class T> INLINE typename Vector<T>::Type active_from(int first, u32 lanes) {
    typename Vector<T>::Type bits;
    for (u32 lane = 0; lane < 32 / sizeof(T); lane++) bits[lane] = (T)1 << lane;
    return (decltype(bits))((bits & (T)(lanes >> first)) == bits);
}

template <class Base, u32 BYTES>
INLINE void find_shape(Shape &shape, const Base *bases, u32 lanes) {
    typedef typename Vector<Base>::Type Row;
    const int WIDTH = 32 / sizeof(Base);
    Row strays = {}, places, bits;
    for (int lane = 0; lane < WIDTH; lane++) places[lane] = lane * BYTES, bits[lane] = 1 << lane;
    u64 low = ~0ull, high = 0, starts[2];
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
        // A half with no active lane copies the other.
        int from = (u16)(lanes >> 16 * half) ? half : 1 - half;
        u32 active = (u16)(lanes >> 16 * from);
        u32 first = __builtin_ctz(active), last = 31 - __builtin_clz(active);
        const Base *own = bases + 16 * from;
        bool is_dense = shape.is_dense[half] = own[first] != own[last] || first == last;
        Base kept = -(Base)is_dense, origin = own[first] - (first * BYTES & kept);
#pragma GCC unroll 4
        for (int lane = 0; lane < 16; lane += WIDTH) {
            Row wrong = (read<Row>(own + lane) - ((places + (Base)(lane * BYTES)) & kept)) ^ origin;
            strays |= lanes == ~0u ? wrong : wrong & (Row)((bits << lane & (Base)active) != 0);
        }
        starts[half] = own[first] - (u64)(first * BYTES & kept);
        low = least<u64>(low, own[first]);
        high = most<u64>(high, starts[half] + (last * BYTES & kept));
    }
    u64 is_odd = !is_zero(strays) | (starts[0] ^ starts[1]) % BYTES;
    is_odd |= (high - low) >> 48 | high >> 63;
    shape.low = low;
    shape.span = is_odd ? 1ull << 48 : high - low;
    shape.first[0] = starts[0] - low;
    shape.first[1] = starts[1] - low;
}

template <class Base, u32 BYTES>
OUTLINE void any_shape_of(Shape &shape, const Base *bases, u32 lanes) {
    if (lanes == ~0u) return find_shape<Base, BYTES>(shape, bases, ~0u);
    if (lanes) find_shape<Base, BYTES>(shape, bases, lanes);
}

// The commonest shape of all is one run of elements for the whole warp.
template <class Base, u32 BYTES> OUTLINE void shape_of(Shape &shape, const Base *bases, u32 lanes) {
    typedef typename Vector<Base>::Type Row;
    const int WIDTH = 32 / sizeof(Base);
    Base origin = bases[0];
    if (!lanes || bases[31] != origin + 31 * BYTES || origin > ~(Base)0 / 2)
        return any_shape_of<Base, BYTES>(shape, bases, lanes);
    Row strays = {}, places;
    for (int lane = 0; lane < WIDTH; lane++) places[lane] = lane * BYTES;
#pragma GCC unroll 8
    for (int lane = 0; lane < 32; lane += WIDTH)
        strays |= (read<Row>(bases + lane) - (places + (Base)(lane * BYTES))) ^ origin;
    if (!is_zero(strays)) return any_shape_of<Base, BYTES>(shape, bases, lanes);
    i64 first = __builtin_ctz(lanes) * BYTES, last = (31 - __builtin_clz(lanes)) * BYTES;
    shape = {
        (u64)(origin + first), (u64)(last - first), {-first, 16 * BYTES - first}, {true, true}};
}

// One instruction: its state space, the types of its base, its elements and its registers, and how
// many elements each lane has.
template <bool IS_SHARED, class Base, class Element, class Register, int COUNT> struct Access {
    static const u64 BYTES = sizeof(Element) * COUNT;
    typedef Register *Rows[4];

    INLINE bool holds(const Region &region, u64 address, u64 span) {
        u64 place = address - region.start;
        return place < region.bytes && span + BYTES <= region.bytes - place && address % BYTES == 0;
    }

    // Finds each active lane's address, if all of them can be used lane by lane.
    INLINE bool scatter(const Frame &frame, const Base *bases, u64 offset, u32 lanes, Base *found) {
        u64 first = address_of<IS_SHARED>(bases[__builtin_ctz(lanes)], offset);
        Region region = region_of<IS_SHARED>(frame, first);
        if (!holds(region, first, 0)) return false;
        Base start = region.start, last = region.bytes - BYTES, wrong = 0;
        const Base SIGN = ~(~(Base)0 >> 1);
        for (int lane = 0; lane < 32; lane++) {
            Base address = address_of<IS_SHARED>(bases[lane], offset);
            Base place = (found[lane] = pick(has(lanes, lane), address, (Base)first)) - start;
            wrong |= ((place | (last - place)) & SIGN) | found[lane] % BYTES;
        }
        for (int lane = 0; region.is_written && lane < 32; lane++) {
            wrong |= may_be_written(frame, found[lane]);
        }
        return !wrong;
    }

    INLINE void deliver(const u8 *bytes, bool is_dense, Register *out, u32 lanes) {
        alignas(64) Register values[16];
        if (is_dense) {
#pragma GCC unroll 1
            for (int lane = 0; lane < 16; lane++)
                values[lane] = read<Element>(bytes + lane * BYTES);
        } else {
#pragma GCC unroll 1
            for (int lane = 0; lane < 16; lane++) values[lane] = read<Element>(bytes);
        }
#pragma GCC unroll 1
        for (int lane = 0; lane < 16; lane++)
            out[lane] = pick(has(lanes, lane), values[lane], out[lane]);
    }

    OUTLINE bool load_any(const Frame &frame, const Shape &shape, const Base *bases, u64 offset,
                          u32 lanes, const Rows &rows) {
        if (!lanes || frame.is_watched) return !lanes;
        u64 low = address_of<IS_SHARED>(shape.low, offset);
        Region region = region_of<IS_SHARED>(frame, low);
        if (!holds(region, low, shape.span)) {
            alignas(64) Base addresses[32];
            if (!scatter(frame, bases, offset, lanes, addresses)) return false;
            for (; lanes; lanes &= lanes - 1) {
                int lane = __builtin_ctz(lanes);
                const u8 *bytes = bytes_at<IS_SHARED>(frame, addresses[lane]);
                for (int k = 0; k < COUNT; k++)
                    rows[k][lane] = read<Element>(bytes + k * sizeof(Element));
            }
            return true;
        }
        for (int half = 0; half < 2; half++) {
            // Margins and padding make room for the inactive lanes.
            u64 address = low + shape.first[half],
                count = shape.is_dense[half] ? 16 * BYTES : BYTES;
            const u8 *bytes = bytes_at<IS_SHARED>(frame, address);
            u8 own[16 * BYTES];
            if (region.is_written && meets_writes(frame, address, count)) {
                __builtin_memcpy(own, bytes, sizeof own);
                frame.overlay(frame.context, address, own, count);
                bytes = own;
            }
            for (int k = 0; k < COUNT; k++) {
                deliver(bytes + k * sizeof(Element), shape.is_dense[half], rows[k] + 16 * half,
                        lanes >> 16 * half);
            }
        }
        return true;
    }

    INLINE bool meets_writes(const Frame &frame, u64 address, u64 count) {
        bool meets = may_be_written(frame, address + count - 1);
        for (u64 at = 0; at < count; at += 128) meets |= may_be_written(frame, address + at);
        return meets;
    }

    // The commonest load, into one register and with nothing to overlay, needs no loop over lanes.
    OUTLINE bool load(const Frame &frame, const Shape &shape, const Base *bases, u64 offset,
                      u32 lanes, Register *row) {
        u64 low = address_of<IS_SHARED>(shape.low, offset);
        if (!lanes || frame.is_watched) return !lanes;
        Region region = region_of<IS_SHARED>(frame, low);
        if (!holds(region, low, shape.span) ||
            (region.is_written && (meets_writes(frame, low + shape.first[0], 16 * BYTES) |
                                   meets_writes(frame, low + shape.first[1], 16 * BYTES)))) {
            return load_any(frame, shape, bases, offset, lanes, {row});
        }
        if (lanes == ~0u) return spread(frame, shape, low, ~0u, row), true;
        return spread(frame, shape, low, lanes, row), true;
    }

    INLINE void spread(const Frame &frame, const Shape &shape, u64 low, u32 lanes, Register *row) {
        typedef typename Vector<Register>::Type Row;
        const int WIDTH = 32 / sizeof(Register);
        auto keep = [&](int lane, Row values) {
            Row &out = *(Row *)(row + lane), active = active_from<Register>(lane, lanes);
            out = lanes == ~0u ? values : (values & active) | (out & ~active);
        };
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            const u8 *bytes = bytes_at<IS_SHARED>(frame, low + shape.first[half]);
            if (shape.is_dense[half]) {
                if (!IS_SHARED) __builtin_prefetch(bytes + PREFETCH_BYTES);
#pragma GCC unroll 4
                for (int lane = 0; lane < 16; lane += WIDTH) {
                    auto some = read<typename Vector<Element, WIDTH>::Type>(bytes + lane * BYTES);
                    keep(16 * half + lane, converted<Row>(some));
                }
            } else {
                Row same = Row{} + (Register)read<Element>(bytes);
#pragma GCC unroll 4
                for (int lane = 0; lane < 16; lane += WIDTH) keep(16 * half + lane, same);
            }
        }
    }

    INLINE void put(const Frame &frame, const Region &region, u64 address, const void *bytes,
                    u64 count) {
        if (IS_SHARED) return void(__builtin_memcpy(frame.shared + address, bytes, count));
        frame.is_due |= frame.write(frame.context, region.allocation, address, bytes, count);
    }

    // No other thread of ours uses this shared memory, so inactive lanes may write what is there.
    INLINE void merge(const Frame &frame, const Shape &shape, u64 low, u32 lanes,
                      const Element *values) {
        typedef typename Vector<Element>::Type Row __attribute__((aligned(1)));
#pragma GCC unroll 8
        for (int lane = 0; lane < 32; lane += 32 / BYTES) {
            Row &out = *(Row *)(frame.shared + low + shape.first[lane / 16] + lane % 16 * BYTES);
            Row own = read<Row>(values + lane), active = active_from<Element>(lane, lanes);
            out = lanes == ~0u ? own : (own & active) | (out & ~active);
        }
    }

    // Where lanes write the same address, the highest wins.
    OUTLINE bool store(const Frame &frame, const Shape &shape, const Base *bases, u64 offset,
                       u32 lanes, const Rows &rows) {
        if (!lanes || frame.is_watched) return !lanes;
        alignas(64) Element packed[32 * COUNT];
        const Element *values = (const Element *)rows[0];
        if (COUNT > 1 || sizeof(Element) != sizeof(Register)) {
            for (int lane = 0; lane < 32; lane++) {
                for (int k = 0; k < COUNT; k++) packed[lane * COUNT + k] = rows[k][lane];
            }
            values = packed;
        }
        u64 low = address_of<IS_SHARED>(shape.low, offset);
        Region region = region_of<IS_SHARED>(frame, low);
        if (!holds(region, low, shape.span) || !shape.is_dense[0] || !shape.is_dense[1]) {
            alignas(64) Base addresses[32];
            if (!IS_SHARED || !scatter(frame, bases, offset, lanes, addresses)) return false;
            for (; lanes; lanes &= lanes - 1) {
                int lane = __builtin_ctz(lanes);
                put(frame, region, addresses[lane], values + lane * COUNT, BYTES);
            }
            return true;
        }
        if constexpr (IS_SHARED && COUNT == 1 && BYTES >= 4) {
            if (lanes == ~0u) return merge(frame, shape, low, ~0u, values), true;
            return merge(frame, shape, low, lanes, values), true;
        }
        if (lanes == ~0u && shape.first[1] - shape.first[0] == 16 * BYTES) {
            return put(frame, region, low, values, 32 * BYTES), true;
        }
        for (int half = 0; half < 2; half++, values += 16 * COUNT) {
            u64 start = low + shape.first[half];
            u32 rest = (u16)(lanes >> 16 * half);
            if (rest == 0xffff) put(frame, region, start, values, 16 * BYTES), rest = 0;
            while (rest) {
                u32 first = __builtin_ctz(rest),
                    run = IS_SHARED ? 1 : __builtin_ctz(~(rest >> first));
                put(frame, region, start + first * BYTES, values + first * COUNT, run * BYTES);
                rest &= ~0u << (first + run);
            }
        }
        return true;
    }

    // An atomic addition of integers in shared memory.
    OUTLINE bool add(const Frame &frame, const Base *bases, u64 offset, u32 lanes,
                     const Register *addends, Register *olds) {
        alignas(64) Base addresses[32];
        if (!lanes || frame.is_watched || !scatter(frame, bases, offset, lanes, addresses))
            return !lanes;
        u8 *shared = frame.shared;
        if (lanes == ~0u && !olds) {
#pragma GCC unroll 8
            for (int lane = 0; lane < 32; lane++)
                *(Register *)(shared + addresses[lane]) += addends[lane];
            return true;
        }
        for (; lanes; lanes &= lanes - 1) {
            int lane = __builtin_ctz(lanes);
            Register &cell = *(Register *)(shared + addresses[lane]), old = cell;
            cell = old + addends[lane];
            if (olds) olds[lane] = old;
        }
        return true;
    }
};
