/* Operations on complex numbers, where C has none or differs from XLA. */

#if defined(__cplusplus)
#define UJ_COMPLEX_T(re, im) (T{(R)(re), (R)(im)})
#elif defined(__GNUC__)
#define UJ_COMPLEX_T(re, im) __builtin_complex((R)(re), (R)(im))
#else
#define UJ_COMPLEX_T(re, im) CMPLX_T(re, im)
#endif

/* A function of <complex.h>, which C++ lacks. */
#if defined(__cplusplus)
#define UJ_STD(name) __builtin_##name
#else
#define UJ_STD(name) name
#endif

UJ_INLINE R uj_real_T(T z) { return UJ_STD(LIBM(creal))(z); }

UJ_INLINE R uj_imag_T(T z) { return UJ_STD(LIBM(cimag))(z); }

UJ_INLINE T uj_complex_R(R re, R im) { return UJ_COMPLEX_T(re, im); }

UJ_INLINE T uj_conj_T(T z) { return uj_complex_R(uj_real_T(z), -uj_imag_T(z)); }

UJ_INLINE T uj_select_T(bool which, T yes, T no) {
    return uj_complex_R(uj_select_R(which, uj_real_T(yes), uj_real_T(no)),
                        uj_select_R(which, uj_imag_T(yes), uj_imag_T(no)));
}

/* Scaling by a power of two rounds nothing, and keeps the squares in range. */
UJ_INLINE R uj_abs_T(T z) {
    R a = LIBM(fabs)(uj_real_T(z)), b = LIBM(fabs)(uj_imag_T(z)), larger = a > b ? a : b;
    larger = larger > R_TINY ? larger : R_TINY;
    larger = larger < 1 / R_TINY ? larger : 1 / R_TINY;
    U power = uj_bits_R(larger) & uj_bits_R((R)INFINITY);
    R inverse = uj_from_bits_R(2 * uj_bits_R(1) - power);
    R size = LIBM(sqrt)(uj_square_R(a * inverse) + uj_square_R(b * inverse));
    return uj_select_R((a > R_HUGE) | (b > R_HUGE), (R)INFINITY, size * uj_from_bits_R(power));
}

/* Unlike C's operator, this does not try to recover infinities from NaN. */
UJ_INLINE T uj_mul_T(T x, T y) {
    R a = uj_real_T(x), b = uj_imag_T(x), c = uj_real_T(y), d = uj_imag_T(y);
    return uj_complex_R(a * c - b * d, a * d + b * c);
}

/* The direction of a number with an infinite part. */
UJ_INLINE T uj_infinite_parts_T(T z) {
    R a = uj_real_T(z), b = uj_imag_T(z);
    return uj_complex_R(LIBM(copysign)(LIBM(fabs)(a) > R_HUGE ? 1 : 0, a),
                        LIBM(copysign)(LIBM(fabs)(b) > R_HUGE ? 1 : 0, b));
}

/* Smith's method. Where that gives NaN in both parts, C's rules for zero and infinity apply.
   C's own operator would overflow under -fcx-limited-range, which -Ofast leaves behind. */
UJ_INLINE T uj_div_T(T x, T y) {
    R a = uj_real_T(x), b = uj_imag_T(x), c = uj_real_T(y), d = uj_imag_T(y);
    bool tall = LIBM(fabs)(c) < LIBM(fabs)(d);
    R major = uj_select_R(tall, d, c), minor = uj_select_R(tall, c, d);
    R ratio = minor / major, scale = major + minor * ratio;
    R re = uj_select_R(tall, a * ratio + b, a + b * ratio) / scale;
    R im = uj_select_R(tall, b * ratio - a, b - a * ratio) / scale;
    bool huge_x = (LIBM(fabs)(a) > R_HUGE) | (LIBM(fabs)(b) > R_HUGE);
    bool huge_y = (LIBM(fabs)(c) > R_HUGE) | (LIBM(fabs)(d) > R_HUGE);
    T limit = uj_mul_T(uj_select_T(huge_x, uj_infinite_parts_T(x), x),
                       uj_conj_T(uj_select_T(huge_y, uj_infinite_parts_T(y), y)));
    bool by_zero = (c == 0) & (d == 0);
    R size = uj_select_R(huge_x == huge_y, (R)NAN, uj_select_R(huge_x, (R)INFINITY, 0));
    size = uj_select_R(by_zero, LIBM(copysign)((R)INFINITY, c), size);
    limit = uj_select_T(by_zero, x, limit);
    limit = uj_complex_R(size * uj_real_T(limit), size * uj_imag_T(limit));
    return uj_select_T((re != re) & (im != im), limit, uj_complex_R(re, im));
}

/* A large factor is applied in two halves, since a part of the result may still be finite. */
UJ_INLINE T uj_exp_T(T z) {
    R a = uj_real_T(z), b = uj_imag_T(z);
    bool large = a > UJ_EXP_HIGH_R;
    R first = uj_exp_R(uj_select_R(large, a / 2, a)), second = uj_select_R(large, first, 1);
    R im = uj_select_R(b == 0, b, first * uj_sin_R(b) * second);
    return uj_complex_R(first * uj_cos_R(b) * second, im);
}

UJ_INLINE T uj_square_T(T z) {
    R a = uj_real_T(z), b = uj_imag_T(z);
    bool cancels = (LIBM(fabs)(a) == LIBM(fabs)(b)) & uj_is_finite_R(a);
    return uj_complex_R(cancels ? 0 : (a - b) * (a + b), a * b * 2);
}

UJ_INLINE T uj_sign_T(T z) { return z == 0 ? 0 : z / uj_abs_T(z); }

/* By real part, and then by imaginary part. */
UJ_INLINE bool uj_lt_T(T x, T y) {
    return uj_real_T(x) == uj_real_T(y) ? uj_imag_T(x) < uj_imag_T(y) : uj_real_T(x) < uj_real_T(y);
}

UJ_INLINE bool uj_le_T(T x, T y) { return x == y || uj_lt_T(x, y); }

UJ_INLINE bool uj_gt_T(T x, T y) { return uj_lt_T(y, x); }

UJ_INLINE bool uj_ge_T(T x, T y) { return uj_le_T(y, x); }

UJ_INLINE T uj_max_T(T x, T y) { return uj_gt_T(x, y) ? x : y; }

UJ_INLINE T uj_min_T(T x, T y) { return uj_lt_T(x, y) ? x : y; }

/* On the branch cuts of roots and of inverse sines and cosines, XLA reads -0 as 0. */
UJ_INLINE T uj_plus_zero_T(T z) { return uj_complex_R(uj_real_T(z) + 0, uj_imag_T(z) + 0); }

UJ_INLINE T uj_rsqrt_T(T z) { return uj_div_T(1, UJ_STD(LIBM(csqrt))(z)); }

UJ_INLINE T uj_logistic_T(T z) { return uj_div_T(1, 1 + UJ_STD(LIBM(cexp))(-z)); }

UJ_INLINE T uj_pow_T(T x, T y) { return y == 0 || x == 1 ? 1 : UJ_STD(LIBM(cpow))(x, y); }

UJ_INLINE T uj_expm1_T(T z) {
    R a = uj_real_T(z), b = uj_imag_T(z), half = LIBM(sin)(b / 2);
    if (!(LIBM(fabs)(a) < 1)) return UJ_STD(LIBM(cexp))(z) - 1;
    R re = LIBM(expm1)(a) * LIBM(cos)(b) - 2 * half * half;
    return uj_complex_R(re, LIBM(exp)(a) * LIBM(sin)(b));
}

UJ_INLINE T uj_log1p_T(T z) {
    const R a = uj_real_T(z), b = uj_imag_T(z);
    if (!(LIBM(fabs)(a) + LIBM(fabs)(b) < (R)0.5)) return UJ_STD(LIBM(clog))(1 + z);
    const R excess = (R)(a * (2 + (UJ_ROOMY_R)a) + b * (UJ_ROOMY_R)b);
    return uj_complex_R(LIBM(log1p)(excess) / 2, LIBM(atan2)(b, 1 + a));
}

UJ_INLINE T uj_atan2_T(T y, T x) {
    T turned = x + uj_complex_R(-uj_imag_T(y), uj_real_T(y));
    T size = UJ_STD(LIBM(csqrt))(uj_mul_T(x, x) + uj_mul_T(y, y));
    T angle = UJ_STD(LIBM(clog))(uj_div_T(turned, size));
    return uj_complex_R(uj_imag_T(angle), -uj_real_T(angle));
}
