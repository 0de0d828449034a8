/* What the functions of real.h need in float. Polynomials are minimax fits on the stated range. */

#define UJ_EXP_LOW_f32 -87.33654f

#define UJ_EXP_HIGH_f32 88.72283f

#define UJ_TANH_FLAT_f32 9.1f

#define UJ_ERFC_FLAT_f32 9.2f

#define UJ_FAR_ANGLE_f32 256.0f

/* exp(x - n log 2) - 1, where that argument is within log(2) / 2 of zero. */
UJ_INLINE float uj_expm1_rest_f32(float x, float n) {
    static const float c[] = {0.0013945948f, 0.008366404f, 0.04166629f, 0.16666545f, 0.5f};
    float r = (x - n * 0x1.62e4p-1f) - n * 1.4286068e-06f;
    return r * r * uj_horner_f32(c, UJ_COUNT(c), r) + r;
}

/* For a positive normal x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). */
UJ_INLINE float uj_log_normal_f32(float x) {
    static const float c[] = {0.0898743f,  -0.1442217f, 0.14878988f, -0.16552436f,
                              0.19964014f, -0.2500255f, 0.33333918f, -0.49999985f};
    uint32_t exponent = (uj_bits_f32(x) - 0x3f3504f3u) & 0xff800000u;
    float n = (float)((int32_t)exponent >> 23);
    float f = uj_from_bits_f32(uj_bits_f32(x) - exponent) - 1;
    return n * 0.6931472f + (f * f * uj_horner_f32(c, UJ_COUNT(c), f) + f);
}

/* x - n pi/2; the first two products are exact for n < 256. */
UJ_INLINE float uj_minus_quarters_f32(float x, float n) {
    return ((x - n * 0x1.921ep+0f) - n * 0x1.b544p-16f) - n * 6.0771006e-11f;
}

/* The fraction of x / 2pi, in units of 2^-32, for x >= 1: the mantissa times the 64 binary digits
   of 1 / 2pi that matter at this exponent. */
UJ_INLINE uint32_t uj_turn_f32(float x) {
    uint32_t bits = uj_bits_f32(x), mantissa = (bits & 0x7fffffu) | 0x800000u;
    uint32_t skipped = (bits >> 23) - 127, shift = skipped & 31;
    uint32_t odd = 0 - (skipped >> 5 & 1), late = 0 - (skipped >> 6 & 1);
    uint32_t w0 = (0x00000051u & ~late) | (0x220a94feu & late);
    uint32_t w1 = (0x7cc1b727u & ~late) | (0x13abe8fau & late);
    uint32_t w2 = (0x220a94feu & ~late) | (0x9a6ee06du & late);
    uint32_t w3 = (0x13abe8fau & ~late) | (0xb14acc9eu & late);
    uint32_t a = (w0 & ~odd) | (w1 & odd), b = (w1 & ~odd) | (w2 & odd);
    uint32_t c = (w2 & ~odd) | (w3 & odd);
    uint32_t high = a << shift | b >> 1 >> (31 - shift), low = b << shift | c >> 1 >> (31 - shift);
    float carried = (float)(int32_t)mantissa * (float)(int32_t)(low >> 1) * 0x1p-31f;
    return mantissa * high + (uint32_t)(int32_t)carried;
}

/* The angle of a signed fraction of a quarter turn, in units of 2^-32. */
UJ_INLINE float uj_radians_f32(uint32_t fraction) {
    return (float)(int32_t)fraction * (1.5707964f * 0x1p-32f);
}

/* For |x| <= pi/4. */
UJ_INLINE float uj_sin_small_f32(float x) {
    static const float c[] = {-0.0001951962f, 0.008332201f, -0.16666655f};
    return x + x * (x * x) * uj_horner_f32(c, UJ_COUNT(c), x * x);
}

/* For |x| <= pi/4. */
UJ_INLINE float uj_cos_small_f32(float x) {
    static const float c[] = {2.4438777e-05f, -0.0013887372f, 0.041666646f, -0.5f, 1};
    return uj_horner_f32(c, UJ_COUNT(c), x * x);
}

/* For |x| <= tan(pi/8). */
UJ_INLINE float uj_atan_small_f32(float x) {
    static const float c[] = {-0.06451863f, 0.10743712f, -0.14263953f, 0.1999954f, -0.3333333f};
    return x + x * (x * x) * uj_horner_f32(c, UJ_COUNT(c), x * x);
}

UJ_INLINE float uj_erf_f32(float x) {
    static const float p[] = {2.0500831e-06f, 0.0002848834f, 0.003765644f,
                              0.052748807f,   0.19040708f,   1.1283791f};
    static const float q[] = {3.8091708e-05f, 0.0011625421f, 0.014969272f,
                              0.11410937f,    0.5020766f,    1};
    float size = fabsf(x), z = x * x;
    float y = size * uj_horner_f32(p, UJ_COUNT(p), z) / uj_horner_f32(q, UJ_COUNT(q), z);
    return copysignf(((size > 3.92f) | (y > 1)) ? 1 : y, x);
}

/* exp(x^2) erfc(x) on [0, 9.3]. */
UJ_INLINE float uj_scaled_erfc_f32(float x) {
    static const float c[] = {-5.667048e-05f, -0.00054565055f, -0.000724275f, 0.0030562102f,
                              0.006437186f,   -0.021506248f,   -0.036436476f, 0.2794718f,
                              -0.6871609f,    1.0215827f};
    float inverse = 1 / (x + 2);
    return uj_horner_f32(c, UJ_COUNT(c), (x - 2) * inverse) * inverse;
}

/* erf_inv(x) / x as a function of w = -log(1 - x^2), after M. Giles. */
UJ_INLINE float uj_erf_inv_ratio_f32(float w) {
    static const float body[] = {2.8536268e-08f, 3.4372894e-07f, -3.5288836e-06f,
                                 -4.396796e-06f, 0.00021860233f, -0.0012537075f,
                                 -0.004177708f,  0.24664073f,    1.5014094f};
    static const float tail[] = {-0.00020497577f, 0.00010430978f, 0.0013558959f,
                                 -0.0036770026f,  0.0057364707f,  -0.007621413f,
                                 0.009439358f,    1.001674f,      2.8329768f};
    float inner = uj_horner_f32(body, UJ_COUNT(body), w - 2.5f);
    float outer = uj_horner_f32(tail, UJ_COUNT(tail), sqrtf(fabsf(w)) - 3);
    return w < 5 ? inner : outer;
}

/* x^y for x >= 0. By way of double, whose spare digits absorb the error of the logarithm. */
UJ_INLINE float uj_pow_size_f32(float x, float y) {
    return (float)uj_exp_f64((double)y * uj_log_f64((double)x));
}

/* The shortest chain of operations to tanh: a quotient of polynomials, each summed as a tree. */
UJ_INLINE float uj_soonest_tanh_f32(float narrow) {
#if (defined(__x86_64__) || defined(__aarch64__)) && !UJ_NO_DOUBLE
    if (fabsf(narrow) > 9) return copysignf(1, narrow);
    const double x = narrow, z = x * x, w = z * z;
    const double p =
        (0.0034912841775331547 + 2.0533992136714792e-05 * z) + 1.3242726213792117e-08 * w;
    const double q = (0.02586089037210472 + 0.0003278410878938621 * z) + 7.732408200837949e-07 * w;
    return (float)((x * (1 + 0.1337749444582396 * z) + (x * w) * p) /
                   ((1 + 0.4671081471543282 * z) + w * q));
#else
    return uj_tanh_f32(narrow);
#endif
}
