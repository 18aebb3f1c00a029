// The arithmetic of generated code. It includes no header, which keeps a compile short.
//
// A predicate is all ones or all zeros, and a choice is a bitwise blend. A loop over the lanes then
// has no branch, so the compiler turns it into vector instructions.
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;

#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))
#define EIGHT(bit) bit, bit << 1, bit << 2, bit << 3, bit << 4, bit << 5, bit << 6, bit << 7

alignas(64) static const u32 LANE[32] = {EIGHT(1u), EIGHT(1u << 8), EIGHT(1u << 16),
                                         EIGHT(1u << 24)};

template <class To> INLINE To read(const void *bytes) {
    To value;
    __builtin_memcpy(&value, bytes, sizeof value);
    return value;
}

INLINE float real(u32 word) { return read<float>(&word); }
INLINE double real(u64 word) { return read<double>(&word); }
INLINE u32 bits(float value) { return read<u32>(&value); }
INLINE u64 bits(double value) { return read<u64>(&value); }

INLINE u32 truth(bool holds) { return -(u32)holds; }
INLINE u32 has(u32 lanes, int lane) { return truth((lanes & LANE[lane]) == LANE[lane]); }
INLINE u32 pick(u32 first, u32 a, u32 b) { return (a & first) | (b & ~first); }
INLINE u64 pick(u32 first, u64 a, u64 b) {
    u64 wide = (i64)(i32)first;
    return (a & wide) | (b & ~wide);
}
template <class T> INLINE T least(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T most(T a, T b) { return a > b ? a : b; }

// A GPU has one float NaN.
INLINE u32 canonical(float value) { return pick(truth(value != value), 0x7fffffffu, bits(value)); }
INLINE float flush(float value) {
    return real(bits(value) & (0x80000000u | truth((bits(value) & 0x7f800000u) != 0)));
}
INLINE bool is_tiny(float value) { return (bits(value) & 0x7fffffffu) - 1 < 0x00800000u; }
INLINE float saturate(float value) {
    return real(truth(value > 0) & pick(truth(value < 1), bits(value), bits(1.0f)));
}

// `expf` needs the two operations below. Each is done in double, and each has a test for the rare
// values where that could round to another float than the interpreter's.
const u32 SPARE_BITS = (1 << 29) - 1;

INLINE double wide_sum(float a, float b, float c) { return (double)a * b + c; }
INLINE float fma_down(float a, float b, float c) {
    u64 word = bits(wide_sum(a, b, c));
    return real((word + (-(word >> 63) & SPARE_BITS)) & ~(u64)SPARE_BITS);
}
INLINE u32 fma_down_is_unsure(float a, float b, float c) {
    double sum = wide_sum(a, b, c), product = (double)a * b, size = __builtin_fabs(sum);
    u32 is_inexact = truth(sum - c != product) | truth(sum - product != c);
    return (is_inexact & truth(((u32)bits(sum) & SPARE_BITS) == 0)) |
           ~(truth(size > 0x1p-125) & truth(size < 0x1p127));
}

// The Taylor series is good to 14 digits, since the whole part of the power is taken out first.
INLINE double wide_exp2(float power) {
    double shifted = power + 0x1.8p52, x = (power - (shifted - 0x1.8p52)) * 0.6931471805599453;
    double sum = 1;
#pragma GCC unroll 11
    for (int term = 11; term > 0; term--) sum = 1 + sum * (x * (1.0 / term));
    return real(bits(sum) + (bits(shifted) << 52));
}
INLINE u32 exp2_is_unsure(float power) {
    u32 from_tie = ((u32)bits(wide_exp2(power)) & SPARE_BITS) - (SPARE_BITS / 2 - 4096);
    return truth(from_tie < 8192) | ~truth(__builtin_fabsf(power) < 125);
}
