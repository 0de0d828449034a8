/* Integers of 64 bits. */

/* As uj_from_f32_T. A small chip's library would convert by way of double. */
UJ_INLINE T uj_long_from_f32_T(float x) {
#if UJ_NO_DOUBLE
    const float size = fabsf(x);
    if (!(size < (T_SIGNED ? 0x1p63f : 0x1p64f))) return x > 0 ? T_MAX : x < 0 ? T_MIN : 0;
    const uint32_t high = (uint32_t)(size * 0x1p-32f);
    const U whole = (U)high << 32 | (uint32_t)(size - (float)high * 0x1p32f);
    return x >= 0 ? (T)whole : T_SIGNED ? (T)(0 - whole) : 0;
#else
    return uj_from_f32_T(x);
#endif
}
