/* Types narrower than C's own. They are stored as bits, and widened to compute. */

UJ_INLINE float uj_widen_bf16(uint16_t x) { return uj_from_bits_f32((uint32_t)x << 16); }

UJ_INLINE uint16_t uj_narrow_bf16(float x) {
    uint32_t bits = uj_bits_f32(x), rounded = bits + 0x7fffu + (bits >> 16 & 1);
    return (uint16_t)((x == x ? rounded : bits | 0x400000u) >> 16);
}

UJ_INLINE float uj_widen_f16(uint16_t x) {
    uint32_t size = x & 0x7fffu;
    uint32_t normal = (size << 13) + (size >= 0x7c00u ? 0x70000000u : 0x38000000u);
    uint32_t subnormal = uj_bits_f32((float)(int32_t)size * 0x1p-24f);
    return uj_from_bits_f32((size < 0x400u ? subnormal : normal) | (uint32_t)(x & 0x8000u) << 16);
}

UJ_INLINE uint16_t uj_narrow_f16(float x) {
    uint32_t size = uj_bits_f32(x) & 0x7fffffffu;
    uint32_t normal = (size - 0x38000000u + 0xfffu + (size >> 13 & 1)) >> 13;
    uint32_t subnormal = uj_bits_f32(fabsf(x) + 0.5f) - uj_bits_f32(0.5f);
    uint32_t beyond = size > 0x7f800000u ? 0x7e00u : 0x7c00u;
    uint32_t bits = size >= 0x47800000u ? beyond : size < 0x38800000u ? subnormal : normal;
    return (uint16_t)(bits | (uj_bits_f32(x) >> 16 & 0x8000u));
}

/* Rounds to odd, so that rounding the result again is as good as rounding once. */
UJ_INLINE float uj_shorten_f64(double x) {
    uint64_t bits = uj_bits_f64(x), dropped = ((uint64_t)1 << 29) - 1;
    return (float)uj_from_bits_f64((bits & ~dropped) | (bits & dropped ? dropped + 1 : 0));
}

/* A signed format of at most 8 bits. `largest`, `overflow` and `nan` are codes; a `nan` that is the
   sign bit alone means that there is no -0. */
typedef struct {
    int bits, mantissa, bias, largest, overflow, nan;
} uj_minifloat;

#define UJ_MINIFLOAT(...) (UJ_MAKE(uj_minifloat){__VA_ARGS__})

UJ_INLINE float uj_widen_minifloat(uint8_t x, uj_minifloat format) {
    int sign = 1 << (format.bits - 1), size = x & (sign - 1), unit = 1 << format.mantissa;
    int exponent = size < unit ? 1 : size / unit, digits = size < unit ? size : unit + size % unit;
    float y = ldexpf((float)digits, exponent - format.bias - format.mantissa);
    if (size > format.largest) y = size == format.overflow && size != format.nan ? INFINITY : NAN;
    if (x == sign && format.nan == sign && format.overflow == sign) y = NAN;
    return x & sign ? -y : y;
}

UJ_INLINE uint8_t uj_narrow_minifloat(float x, uj_minifloat format) {
    int sign = 1 << (format.bits - 1), size = format.nan;
    if (x == x) {
        float capped = fminf(fabsf(x), 0x1p100f);
        int exponent = ilogbf(fmaxf(capped, ldexpf(1, 1 - format.bias)));
        size = (int)rintf(ldexpf(capped, format.mantissa - exponent));
        size += (exponent + format.bias - 1) << format.mantissa;
        if (size > format.largest) size = format.overflow;
    }
    return (uint8_t)(signbit(x) && (size != 0 || format.overflow != sign) ? size | sign : size);
}

/* A signed integer in the lowest bits of a byte. */
UJ_INLINE int8_t uj_sign_extend(uint8_t x, int bits) {
    int sign = 1 << (bits - 1);
    return (int8_t)(((x & (2 * sign - 1)) ^ sign) - sign);
}
