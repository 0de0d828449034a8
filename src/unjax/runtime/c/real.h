/* Operations on float and double. None branches, so loops over them are vectorised. */

UJ_INLINE U uj_bits_T(T x) {
    union { T value; U bits; } pun = {x};
    return pun.bits;
}

UJ_INLINE T uj_from_bits_T(U bits) {
    union { U bits; T value; } pun = {bits};
    return pun.value;
}

/* With `?:`, gcc moves loads into the two arms, and then cannot vectorise them. */
UJ_INLINE T uj_select_T(bool which, T yes, T no) {
    U mask = 0 - (U)which;
    return uj_from_bits_T((uj_bits_T(yes) & mask) | (uj_bits_T(no) & ~mask));
}

/* For a step that gains from spare digits, but can do without. */
#if UJ_NO_DOUBLE
#define UJ_ROOMY_T T
#else
#define UJ_ROOMY_T double
#endif

UJ_INLINE T uj_square_T(T x) { return x * x; }

UJ_INLINE T uj_rsqrt_T(T x) { return 1 / LIBM(sqrt)(x); }

UJ_INLINE bool uj_is_finite_T(T x) { return LIBM(fabs)(x) < (T)INFINITY; }

/* Keeps NaN and the sign of zero. */
UJ_INLINE T uj_sign_T(T x) { return x > 0 ? 1 : x < 0 ? -1 : x; }

/* NaN wins, and -0 is below +0: the two choices differ only then, and their bits are merged. */
UJ_INLINE T uj_min_T(T a, T b) {
    if (!UJ_HAS_VECTORS && (a < b || a > b)) return a < b ? a : b;
    return uj_from_bits_T(uj_bits_T(a < b ? a : b) | uj_bits_T(b < a ? b : a));
}

/* NaN wins, and -0 is below +0: the two choices differ only then, and their bits are merged. */
UJ_INLINE T uj_max_T(T a, T b) {
    if (!UJ_HAS_VECTORS && (a > b || a < b)) return a > b ? a : b;
    U one = uj_bits_T(a > b ? a : b), other = uj_bits_T(b > a ? b : a);
    return uj_from_bits_T((one & other) | ((one | other) & (U)-1 >> 1));
}

/* A long polynomial goes in two interleaved halves, which wait for each other only at the end. */
UJ_INLINE T uj_horner_T(const T *coefficients, int count, T x) {
    const int halved = count >= 7 ? (count - 1) / 2 * 2 : 1;
    T sum = coefficients[0];
    if (halved > 1) {
        T other = coefficients[1];
        UJ_UNROLL
        for (int i = 2; i < halved; i += 2)
            sum = sum * (x * x) + coefficients[i], other = other * (x * x) + coefficients[i + 1];
        sum = sum * x + other;
    }
    UJ_UNROLL
    for (int i = halved; i < count; i++) sum = sum * x + coefficients[i];
    return sum;
}

/* Adding this rounds a small number to an integer, which then stands in the lowest bits. */
#define UJ_ROUNDER_T ((T)((U)3 << (R_MANTISSA - 1)))

/* Multiplies by 2^n, where the result is normal; `rounded` is n + UJ_ROUNDER_T. */
UJ_INLINE T uj_scale_T(T x, T rounded) {
    return uj_from_bits_T(uj_bits_T(x) + (uj_bits_T(rounded) << R_MANTISSA));
}

UJ_INLINE T uj_exp_T(T x) {
    T rounded = x * (T)1.4426950408889634 + UJ_ROUNDER_T;
    T y = uj_scale_T(1 + uj_expm1_rest_T(x, rounded - UJ_ROUNDER_T), rounded);
    y = x < UJ_EXP_LOW_T ? 0 : y;
    return x <= UJ_EXP_HIGH_T ? y : x + (T)INFINITY;
}

/* For x in [-40, 44]. */
UJ_INLINE T uj_expm1_moderate_T(T x) {
    T rounded = x * (T)1.4426950408889634 + UJ_ROUNDER_T;
    T power = uj_scale_T(1, rounded);
    return power * uj_expm1_rest_T(x, rounded - UJ_ROUNDER_T) + (power - 1);
}

UJ_INLINE T uj_expm1_T(T x) {
    T moderate = uj_expm1_moderate_T(x), far = uj_exp_T(x) - 1;
    return x == 0 ? x : LIBM(fabs)(x) < 40 ? moderate : far;
}

UJ_INLINE T uj_tanh_T(T x) {
    T size = LIBM(fabs)(x), grown = uj_expm1_moderate_T(2 * size);
    T y = grown / (grown + 2);
    return LIBM(copysign)(size > UJ_TANH_FLAT_T ? 1 : y, x);
}

UJ_INLINE T uj_logistic_T(T x) { return 1 / (1 + uj_exp_T(-x)); }

/* A subnormal number counts as zero. */
UJ_INLINE T uj_log_T(T x) {
    T y = uj_log_normal_T(x);
    T edge = LIBM(fabs)(x) < R_TINY ? -(T)INFINITY : x > 0 ? x : (T)NAN;
    return uj_bits_T(x) - uj_bits_T(R_TINY) < uj_bits_T(R_HUGE) - uj_bits_T(R_TINY) + 1 ? y : edge;
}

UJ_INLINE T uj_log1p_T(T x) {
    T sum = 1 + x, y = uj_log_T(sum);
    /* This stands for 1 / sum. It is close only near 1, and only there does the correction show. */
    T inverse = uj_from_bits_T(2 * uj_bits_T(1) - uj_bits_T(sum));
    T corrected = y + (x - (sum - 1)) * inverse;
    return sum == 1 ? x : LIBM(fabs)(y) < 40 ? corrected : y;
}

UJ_INLINE T uj_pow_T(T x, T y) {
#if UJ_NO_DOUBLE
    return LIBM(pow)(x, y);
#else
    T size = uj_pow_size_T(LIBM(fabs)(x), y);
    bool whole = LIBM(floor)(y) == y, odd = whole & (LIBM(floor)(y / 2) != y / 2);
    bool is_one = (y == 0) | (x == 1) | ((x == -1) & whole);
    bool undefined = (x < 0) & (x > -(T)INFINITY) & !whole;
    size = uj_select_T(is_one, 1, uj_select_T(undefined, (T)NAN, size));
    return uj_select_T(odd, LIBM(copysign)(size, x), size);
#endif
}

/* sin(x + shift pi/2) for x >= 0. */
UJ_INLINE T uj_sine_T(T x, U shift) {
    T rounded = x * (T)0.6366197723675814 + UJ_ROUNDER_T;
    T near = uj_minus_quarters_T(x, rounded - UJ_ROUNDER_T);
    U turn = uj_turn_T(x);
    T far = uj_radians_T(turn << 2);
    bool is_far = x >= UJ_FAR_ANGLE_T;
    U far_quarter = (turn + ((U)1 << (T_BITS - 3))) >> (T_BITS - 2);
    U quarter = (is_far ? far_quarter : uj_bits_T(rounded)) + shift;
    T angle = is_far ? far + (x - x) : near; /* An infinite x gives NaN. */
    T sine = uj_sin_small_T(angle), cosine = uj_cos_small_T(angle);
    T y = quarter & 1 ? cosine : sine;
    return uj_from_bits_T(uj_bits_T(y) ^ (quarter >> 1) << (T_BITS - 1));
}

UJ_INLINE T uj_sin_T(T x) {
    T y = uj_sine_T(LIBM(fabs)(x), 0);
    return uj_from_bits_T(uj_bits_T(y) ^ (uj_bits_T(x) & (U)1 << (T_BITS - 1)));
}

UJ_INLINE T uj_cos_T(T x) { return uj_sine_T(LIBM(fabs)(x), 1); }

UJ_INLINE T uj_atan2_T(T y, T x) {
    const T eighth_turn = (T)0.7853981633974483, a = LIBM(fabs)(y), b = LIBM(fabs)(x);
    bool steep = a > b;
    T ratio = uj_select_T(steep, b, a) / uj_select_T(steep, a, b);
    ratio = uj_select_T(a == b, a == 0 ? 0 : 1, ratio);
    bool turned = ratio > (T)0.41421356237309503;
    T angle = uj_atan_small_T(uj_select_T(turned, (ratio - 1) / (ratio + 1), ratio));
    angle += uj_select_T(turned, eighth_turn, 0);
    angle = uj_select_T(steep, 2 * eighth_turn - angle, angle);
    angle = uj_select_T((S)uj_bits_T(x) < 0, 4 * eighth_turn - angle, angle);
    return LIBM(copysign)(angle, y);
}

UJ_INLINE T uj_atan_T(T x) { return uj_atan2_T(x, 1); }

UJ_INLINE T uj_asin_T(T x) { return uj_atan2_T(x, LIBM(sqrt)((1 - x) * (1 + x))); }

UJ_INLINE T uj_acos_T(T x) { return uj_atan2_T(LIBM(sqrt)((1 - x) * (1 + x)), x); }

/* exp(x) / 2, which is finite for a little longer than exp(x). */
UJ_INLINE T uj_half_exp_T(T x) {
    bool large = x > UJ_EXP_HIGH_T;
    T y = uj_exp_T(uj_select_T(large, x / 2, x));
    return y / 2 * uj_select_T(large, y, 1);
}

UJ_INLINE T uj_sinh_T(T x) {
    T size = LIBM(fabs)(x), grown = uj_expm1_moderate_T(size);
    T moderate = (grown + grown / (grown + 1)) / 2;
    return LIBM(copysign)(uj_select_T(size < 40, moderate, uj_half_exp_T(size)), x);
}

UJ_INLINE T uj_cosh_T(T x) {
    T half = uj_half_exp_T(LIBM(fabs)(x));
    return half + (T)0.25 / half;
}

/* log(1 + excess), or log(2 x) where x is so large that the excess may have overflowed. */
UJ_INLINE T uj_log_area_T(T x, T excess) {
    bool large = x > 1 / R_EPSILON;
    return uj_log1p_T(uj_select_T(large, x, excess)) + uj_select_T(large, (T)0.6931471805599453, 0);
}

UJ_INLINE T uj_asinh_T(T x) {
    T size = LIBM(fabs)(x);
    return LIBM(copysign)(uj_log_area_T(size, size + x * x / (1 + LIBM(sqrt)(1 + x * x))), x);
}

UJ_INLINE T uj_acosh_T(T x) {
    return uj_select_T(x < 1, (T)NAN, uj_log_area_T(x, (x - 1) + LIBM(sqrt)((x - 1) * (x + 1))));
}

UJ_INLINE T uj_atanh_T(T x) {
    T size = LIBM(fabs)(x), y = LIBM(copysign)(uj_log1p_T(2 * size / (1 - size)) / 2, x);
    return uj_select_T(size > 1, (T)NAN, y);
}

UJ_INLINE T uj_erfc_T(T x) {
    /* x^2 = head^2 + rest, where head^2 is exact and the rest is small. */
    T size = LIBM(fabs)(x);
    T head = uj_from_bits_T(uj_bits_T(size) & (U)-1 << (R_MANTISSA / 2 + 1));
    T rest = (head - size) * (head + size);
    T y = uj_exp_T(-head * head) * (uj_scaled_erfc_T(size) * (1 + uj_expm1_rest_T(rest, 0)));
    y = size > UJ_ERFC_FLAT_T ? 0 : y;
    return x < 0 ? 2 - y : y;
}

UJ_INLINE T uj_erf_inv_T(T x) {
    T y = x * uj_erf_inv_ratio_T(-uj_log_normal_T((1 - x) * (1 + x)));
    T edge = LIBM(fabs)(x) == 1 ? x * (T)INFINITY : (T)NAN;
    return LIBM(fabs)(x) < 1 ? y : edge;
}

UJ_INLINE T uj_conj_T(T x) { return x; }

UJ_INLINE T uj_real_T(T x) { return x; }

UJ_INLINE T uj_imag_T(T x) { return (void)x, 0; }

UJ_INLINE T uj_abs_T(T x) { return LIBM(fabs)(x); }

UJ_INLINE T uj_mul_T(T a, T b) { return a * b; }

UJ_INLINE T uj_div_T(T a, T b) { return a / b; }
