// The arithmetic that formulas need beyond C++'s own. It follows `lanes.h` in each namespace.

// A GPU has one float NaN.
INLINE U32 canonical(U32 word) { return real(word) != real(word) ? 0x7fffffffu : word; }
INLINE F32 absolute(F32 a) { return real(bits(a) & 0x7fffffffu); }
INLINE F64 absolute(F64 a) { return real(bits(a) & 0x7fffffffffffffffull); }
INLINE F32 flush(F32 a) { return absolute(a) < 0x1p-126f ? real(bits(a) & 0x80000000u) : a; }
INLINE auto is_tiny(F32 a) { return bits(absolute(a)) - 1 < 0x00800000u; }
INLINE F32 saturate(F32 a) { return a > 0 ? (a < 1 ? a : 1.0f) : 0.0f; }

// A NaN loses. Only zeros are equal and yet differ, and -0 is the lesser.
template <class F> INLINE F least(F a, F b) {
    return a == b ? real(bits(a) | bits(b)) : (b != b ? a : (a < b ? a : b));
}
template <class F> INLINE F most(F a, F b) {
    return a == b ? real(bits(a) & bits(b)) : (b != b ? a : (a > b ? a : b));
}

// One step of Newton's method, with an exact remainder, mends the estimate's two roundings.
INLINE F32 reciprocal_root(F32 a) {
    F32 estimate = 1 / root(a), product = a * estimate, rest = fused(a, estimate, -product);
    F32 error = fused(-rest, estimate, fused(-product, estimate, F32{} + 1));
    F32 better = fused(estimate * 0.5f, error, estimate);
    return better == better ? better : estimate;
}

INLINE U32 count_ones(U32 a) {
    a -= a >> 1 & 0x55555555u;
    a = (a & 0x33333333u) + (a >> 2 & 0x33333333u);
    return ((a + (a >> 4)) & 0x0f0f0f0fu) * 0x01010101u >> 24;
}
INLINE U32 bit_length(U32 a) {
    a |= a >> 1, a |= a >> 2, a |= a >> 4, a |= a >> 8;
    return count_ones(a | a >> 16);
}
INLINE U32 reverse(U32 a) {
    a = (a >> 1 & 0x55555555u) | (a & 0x55555555u) << 1;
    a = (a >> 2 & 0x33333333u) | (a & 0x33333333u) << 2;
    a = (a >> 4 & 0x0f0f0f0fu) | (a & 0x0f0f0f0fu) << 4;
    a = (a >> 8 & 0x00ff00ffu) | (a & 0x00ff00ffu) << 8;
    return a >> 16 | a << 16;
}
INLINE U32 choose(U32 by, U32 one, U32 zero) { return zero ^ ((zero ^ one) & by); }
// The table is nearly always a constant, and then g++ keeps only a few of these operations.
INLINE U32 truth_table(U32 a, U32 b, U32 c, U32 table) {
#define BY_C(row) choose(c, -(table >> (row + 1) & 1), -(table >> row & 1))
    return choose(a, choose(b, BY_C(6), BY_C(4)), choose(b, BY_C(2), BY_C(0)));
}
INLINE U32 chosen_byte(U32 low, U32 high, U32 selector) {
    U32 byte = ((selector & 4) != 0 ? high : low) >> (selector & 3) * 8 & 255;
    return (selector & 8) != 0 ? -(byte >> 7) & 255 : byte;
}
INLINE U64 high_product(U64 a, U64 b) {
    const u64 LOW = 0xffffffff;
    U64 middle = (a >> 32) * (b & LOW) + ((a & LOW) * (b & LOW) >> 32);
    return (a >> 32) * (b >> 32) + (middle >> 32) +
           (((a & LOW) * (b >> 32) + (middle & LOW)) >> 32);
}

INLINE F32 half_value(U32 word) {
    U32 size = (word & 0x7fff) << 13, normal = size + (112u << 23);
    U32 small = bits(real(normal + (1u << 23)) - 0x1p-14f);
    U32 finite = size < 1u << 23 ? small : normal;
    return real((size >= 31u << 23 ? size | 0x7f800000u : finite) | (word & 0x8000) << 16);
}
INLINE U32 half_bits(F32 a) {
    U32 size = bits(absolute(a)), normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    U32 finite = size < 113u << 23 ? bits(absolute(a) + 0.5f) - 0x3f000000u : normal;
    return a != a ? 0x7fffu : (size >= 143u << 23 ? 0x7c00u : finite) | (bits(a) >> 16 & 0x8000);
}
INLINE F32 bfloat_value(U32 word) { return real(word << 16); }
INLINE U32 bfloat_bits(F32 a) {
    return a != a ? 0x7fffu : (bits(a) + 0x7fff + (bits(a) >> 16 & 1)) >> 16;
}
template <class F> INLINE auto is_inexact_sum(F sum, F a, F b) {
    return (sum - a != b) | (sum - b != a);
}

INLINE F32 error_of_sum(F32 a, F32 b) {
    const F32 sum = a + b, from_b = sum - a;
    return (a - (sum - from_b)) + (b - from_b);
}
// `error` is what `nearest` lacks, and the top bit of `direction` is the sign of the way to round.
INLINE F32 directed(F32 nearest, F32 error, U32 direction) {
    const U32 step = (U32)((I32)(bits(nearest) ^ direction) >> 31) | 1;
    return real(real(bits(error) ^ (direction & 0x80000000u)) > 0 ? bits(nearest) + step
                                                                  : bits(nearest));
}

// The rest is done in double and then rounded to float. That can differ from the exact result only
// when the bits that rounding drops are very near a turning point, and those cases are hazards.
const u64 DROPPED = (1 << 29) - 1;
const double ROUNDER = 0x1.8p52;

INLINE auto is_near_tie(F64 value) { return (bits(value) & DROPPED) - (DROPPED / 2 - 4096) < 8192; }

INLINE F64 wide_exp2(F64 power) {
    F64 shifted = power + ROUNDER, x = (power - (shifted - ROUNDER)) * 0.6931471805599453;
    F64 sum = F64{};
    double factorial = 39916800;
#pragma GCC unroll 12
    for (int term = 11; term >= 0; factorial /= term--) sum = fused(sum, x, F64{} + 1 / factorial);
    return real(bits(sum) + (bits(shifted) << 52));
}

INLINE F64 wide_log2(F64 a) {
    const u64 ROOT_OF_HALF = 0x3fe6a09e667f3bcd;
    U64 exponent = (bits(a) - ROOT_OF_HALF + (1023ull << 52)) >> 52;
    F64 fraction = real(bits(a) - ((exponent - 1023) << 52));
    F64 x = (fraction - 1) / (fraction + 1), sum = F64{};
#pragma GCC unroll 9
    for (int term = 17; term > 0; term -= 2)
        sum = fused(sum, x * x, F64{} + 2.8853900817779268 / term);
    return fused(sum, x, real(exponent | 0x4330000000000000ull) - (0x1p52 + 1023));
}

// The sine of `a` plus this many times pi, which is 0.5 for the cosine.
INLINE F64 wide_sine(F64 a, double phase) {
    F64 shifted = a * 0.3183098861837907 + phase + ROUNDER, turns = shifted - ROUNDER - phase;
    F64 x =
        fused(-turns, F64{} + 1.2246467991473532e-16, fused(-turns, F64{} + 3.141592653589793, a));
    F64 sum = F64{};
    double factorial = 121645100408832000;
#pragma GCC unroll 10
    for (int term = 19; term > 0; factorial /= term * (term - 1), term -= 2)
        sum = fused(sum, -x * x, F64{} + 1 / factorial);
    return real(bits(sum * x) ^ bits(shifted) << 63);
}
