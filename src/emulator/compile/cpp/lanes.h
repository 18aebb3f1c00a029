// The processor's own operations on LANES values at once.
//
// It stands in three namespaces: `one` for values that the lanes share, `full` for a register of
// 32-bit values, and `half` for a register of 64-bit values. So one formula serves all three.
typedef VectorOf<u32, LANES>::Type U32;
typedef VectorOf<i32, LANES>::Type I32;
typedef VectorOf<float, LANES>::Type F32;
typedef VectorOf<u64, LANES>::Type U64;
typedef VectorOf<i64, LANES>::Type I64;
typedef VectorOf<double, LANES>::Type F64;

#if LANES == 1
INLINE F32 real(U32 word) { return read<F32>(&word); }
INLINE F64 real(U64 word) { return read<F64>(&word); }
INLINE U32 bits(F32 value) { return read<U32>(&value); }
INLINE U64 bits(F64 value) { return read<U64>(&value); }
template <class To, class From> INLINE To to(From value) { return value; }
INLINE u32 lanes_of(bool holds) { return -(u32)holds; }
template <class V> INLINE V blend(u32 lanes, V chosen, V other) {
    return lanes & 1 ? chosen : other;
}
template <class T, int STRIDE, class V> INLINE V load(const char *at) { return read<T>(at); }

INLINE F32 fused(F32 a, F32 b, F32 c) { return __builtin_fmaf(a, b, c); }
INLINE F64 fused(F64 a, F64 b, F64 c) { return __builtin_fma(a, b, c); }
INLINE F32 root(F32 a) { return __builtin_sqrtf(a); }
INLINE F64 root(F64 a) { return __builtin_sqrt(a); }
// The modes are numbered as on x86-64: to the nearest, down, up, and towards zero.
template <int MODE, class F> INLINE F whole(F a) {
    return MODE == 0   ? __builtin_nearbyint(a)
           : MODE == 1 ? __builtin_floor(a)
           : MODE == 2 ? __builtin_ceil(a)
                       : __builtin_trunc(a);
}
#else
#define EACH_LANE _Pragma("GCC unroll 16") for (int lane = 0; lane < LANES; lane++)
#define IS_WIDE(V) (sizeof(V) == 8 * LANES)
const U32 INDEX = {FOR_EACH(+)};
const u32 ALL = (1 << LANES) - 1;

INLINE F32 real(U32 word) { return (F32)word; }
INLINE F64 real(U64 word) { return (F64)word; }
INLINE U32 bits(F32 value) { return (U32)value; }
INLINE U64 bits(F64 value) { return (U64)value; }

template <class To, class From> INLINE To to(From value) {
    // g++ takes up to five instructions for each of these. A constant is still left to it.
    To converted;
#define DIRECTLY(FROM, TO, registers, text)                                                        \
    if constexpr (__is_same_as(From, FROM) && __is_same_as(To, TO)) {                              \
        asm(text : "=" registers(converted) : registers(value));                                   \
        if (!__builtin_constant_p(value[0])) return converted;                                     \
    }
#if defined(__AVX2__)
    DIRECTLY(F32, F64, "v", "vcvtps2pd %1, %0")
    DIRECTLY(I32, F64, "v", "vcvtdq2pd %1, %0")
    DIRECTLY(I32, I64, "v", "vpmovsxdq %1, %0")
    DIRECTLY(U32, U64, "v", "vpmovzxdq %1, %0")
#elif defined(__aarch64__)
    DIRECTLY(F32, F64, "w", "fcvtl %0.2d, %1.2s")
    DIRECTLY(I32, F64, "w", "sxtl %0.2d, %1.2s; scvtf %0.2d, %0.2d")
    DIRECTLY(F64, I32, "w", "fcvtzs %0.2d, %1.2d; xtn %0.2s, %0.2d")
#endif
#if __GNUC__ >= 9
    return __builtin_convertvector(value, To);
#else
    To result;
    EACH_LANE result[lane] = value[lane];
    return result;
#endif
}

// Turns the result of a comparison into one bit for each lane.
template <class V> INLINE u32 lanes_of(V holds) {
    u32 lanes = 0;
#if LANES == 16
    lanes = __builtin_ia32_cvtd2mask512(holds);
#elif defined(__AVX512DQ__)
    if constexpr (IS_WIDE(V))
        lanes = __builtin_ia32_cvtq2mask512((I64)holds);
    else
        lanes = __builtin_ia32_cvtd2mask256(holds);
#elif defined(__AVX2__)
    if constexpr (IS_WIDE(V))
        asm("vmovmskpd %1, %0" : "=r"(lanes) : "x"(holds));
    else
        asm("vmovmskps %1, %0" : "=r"(lanes) : "x"(holds));
#elif defined(__aarch64__) && LANES == 4
    asm("addv %s0, %1.4s" : "=w"(lanes) : "w"(holds & (V)(1u << INDEX)));
#else
    V weighted = holds & to<V>(1u << INDEX);
    EACH_LANE lanes += weighted[lane];
#endif
    return lanes;
}

template <class V> INLINE V blend(u32 lanes, V chosen, V other) {
#if LANES == 16
    return (V)__builtin_ia32_blendmd_512_mask((I32)other, (I32)chosen, lanes);
#elif defined(__AVX512DQ__)
    if constexpr (IS_WIDE(V))
        return (V)__builtin_ia32_blendmq_512_mask((I64)other, (I64)chosen, lanes);
    else
        return (V)__builtin_ia32_blendmd_256_mask((I32)other, (I32)chosen, lanes);
#else
    const V weights = to<V>(1u << INDEX);
    return (weights & lanes) == weights ? chosen : other;
#endif
}

template <class F> INLINE F fused(F a, F b, F c) {
#if defined(__AVX2__)
    if constexpr (IS_WIDE(F))
        asm("vfmadd231pd %2, %1, %0" : "+v"(c) : "v"(a), "vm"(b));
    else
        asm("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "vm"(b));
#elif defined(__aarch64__)
    if constexpr (IS_WIDE(F))
        asm("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
    else
        asm("fmla %0.%c3s, %1.%c3s, %2.%c3s" : "+w"(c) : "w"(a), "w"(b), "n"(LANES));
#else
    EACH_LANE c[lane] = one::fused(a[lane], b[lane], c[lane]);
#endif
    return c;
}

template <class F> INLINE F root(F a) {
#if defined(__AVX2__)
    if constexpr (IS_WIDE(F))
        asm("vsqrtpd %1, %0" : "=v"(a) : "v"(a));
    else
        asm("vsqrtps %1, %0" : "=v"(a) : "v"(a));
#else
    EACH_LANE a[lane] = one::root(a[lane]);
#endif
    return a;
}

template <int MODE, class F> INLINE F whole(F a) {
#if defined(__AVX512DQ__)
    if constexpr (IS_WIDE(F))
        asm("vrndscalepd %2, %1, %0" : "=v"(a) : "v"(a), "n"(MODE));
    else
        asm("vrndscaleps %2, %1, %0" : "=v"(a) : "v"(a), "n"(MODE));
#elif defined(__AVX2__)
    if constexpr (IS_WIDE(F))
        asm("vroundpd %2, %1, %0" : "=x"(a) : "x"(a), "n"(MODE));
    else
        asm("vroundps %2, %1, %0" : "=x"(a) : "x"(a), "n"(MODE));
#else
    EACH_LANE a[lane] = one::whole<MODE>(a[lane]);
#endif
    return a;
}

// Each lane takes the element that `index` names, among those of COUNT registers.
template <int COUNT, class V> INLINE V permute(const V *parts, V index) {
    V result = __builtin_shuffle(parts[0], parts[1], index);
#pragma GCC unroll 4
    for (int part = 2; part < COUNT; part += 2)
        result =
            index < part * LANES ? result : __builtin_shuffle(parts[part], parts[part + 1], index);
    return result;
}

// Reads a T for each lane. The bits above it are left undefined. Every lane reads, active or not,
// and so do the bytes between them; the device leaves room for that around all memory.
template <class T, int STRIDE, class V> INLINE V load(const char *at) {
    const int WORD = sizeof(V) / LANES;
    V result;
    if constexpr (STRIDE == WORD) {
        result = read<V>(at);
    } else if constexpr (STRIDE % WORD == 0 && STRIDE <= 4 * WORD) {
        const V parts[] = {read<V>(at), read<V>(at + sizeof(V)), read<V>(at + 2 * sizeof(V)),
                           read<V>(at + 3 * sizeof(V))};
        result = permute<STRIDE / WORD>(parts, to<V>(INDEX * (STRIDE / WORD)));
#if defined(__AVX2__)
    } else if constexpr (WORD == 4 && STRIDE == 1) {
        asm("vpmovzxbd %1, %0" : "=v"(result) : "m"(*(const char(*)[LANES])at));
    } else if constexpr (WORD == 4 && STRIDE == 2) {
        asm("vpmovzxwd %1, %0" : "=v"(result) : "m"(*(const char(*)[2 * LANES]) at));
#elif defined(__aarch64__) && LANES == 4
    } else if constexpr (WORD == 4 && STRIDE == 1) {
        asm("uxtl %0.8h, %1.8b; uxtl %0.4s, %0.4h" : "=w"(result) : "w"(read<u32>(at)));
#endif
    } else if constexpr (WORD == 4 && sizeof(T) < 4 && STRIDE < 16) {
        const V parts[] = {read<V>(at), read<V>(at + sizeof(V)), read<V>(at + 2 * sizeof(V)),
                           read<V>(at + 3 * sizeof(V))};
        result = permute<(STRIDE + 3) / 4>(parts, INDEX * STRIDE / 4) >> INDEX * STRIDE % 4 * 8;
    } else {
#define ELEMENT(lane) read<T>(at + lane * STRIDE)
        result = V{FOR_EACH(ELEMENT)};
    }
    return result;
}

template <class T, class V> OUTLINE void store_some(char *at, u32 lanes, const V &values) {
    for (; lanes; lanes &= lanes - 1)
        write<T>(at + __builtin_ctz(lanes) * sizeof(T), values[__builtin_ctz(lanes)]);
}

// Writes the lanes' values side by side, and touches no other byte, which another core may own.
template <class T, class V> INLINE void store(char *at, u32 lanes, V values) {
#if defined(__AVX512DQ__)
#define MASKED(name)                                                                               \
    asm(name " %1, %0%{%2%}"                                                                       \
        : "+m"(*(char(*)[LANES * sizeof(T)]) at)                                                   \
        : "v"(values), "Yk"((u16)lanes))
    if constexpr (sizeof(T) == 8)
        MASKED("vmovdqu64");
    else if constexpr (sizeof(T) == 4)
        MASKED("vmovdqu32");
    else if constexpr (sizeof(T) == 2)
        MASKED("vpmovdw");
    else
        MASKED("vpmovdb");
#else
    if ((lanes & ALL) == ALL)
        write(at, to<typename VectorOf<T, LANES>::Type>(values));
    else if (lanes & ALL)
        store_some<T>(at, lanes & ALL, V(values));
#endif
}

// Logs the bytes that a store is about to replace.
template <class T> INLINE void keep(Frame *f, char *at, u32 lanes) {
    Undo *undo = f->undo++;
    undo->at = at, undo->lanes = lanes & ALL, undo->lane_bytes = sizeof(T);
    write(undo->old, read<typename VectorOf<T, LANES>::Type>(at));
}
#endif
