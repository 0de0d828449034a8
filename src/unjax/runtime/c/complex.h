/* Operations on complex numbers, where C has none or differs from XLA. */

#define UJ_COMPLEX_T(re, im) __builtin_complex((R)(re), (R)(im))

UJ_INLINE R uj_real_T(T z) { return LIBM(creal)(z); }

UJ_INLINE R uj_imag_T(T z) { return LIBM(cimag)(z); }

UJ_INLINE T uj_complex_R(R re, R im) { return UJ_COMPLEX_T(re, im); }

UJ_INLINE T uj_conj_T(T z) { return uj_complex_R(uj_real_T(z), -uj_imag_T(z)); }

UJ_INLINE R uj_abs_T(T z) { return LIBM(cabs)(z); }

/* Unlike C's operator, this does not try to recover infinities from NaN. */
UJ_INLINE T uj_mul_T(T x, T y) {
    R a = uj_real_T(x), b = uj_imag_T(x), c = uj_real_T(y), d = uj_imag_T(y);
    return uj_complex_R(a * c - b * d, a * d + b * c);
}

UJ_INLINE T uj_div_T(T x, T y) { return x / y; }

UJ_INLINE T uj_square_T(T z) {
    R a = uj_real_T(z), b = uj_imag_T(z);
    bool cancels = LIBM(fabs)(a) == LIBM(fabs)(b) && uj_is_finite_R(a);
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

UJ_INLINE T uj_rsqrt_T(T z) { return 1 / LIBM(csqrt)(z); }

UJ_INLINE T uj_logistic_T(T z) { return 1 / (1 + LIBM(cexp)(-z)); }

UJ_INLINE T uj_pow_T(T x, T y) { return y == 0 || x == 1 ? 1 : LIBM(cpow)(x, y); }

UJ_INLINE T uj_expm1_T(T z) {
    R a = uj_real_T(z), b = uj_imag_T(z), half = LIBM(sin)(b / 2);
    if (!(LIBM(fabs)(a) < 1)) return LIBM(cexp)(z) - 1;
    R re = LIBM(expm1)(a) * LIBM(cos)(b) - 2 * half * half;
    return uj_complex_R(re, LIBM(exp)(a) * LIBM(sin)(b));
}

UJ_INLINE T uj_log1p_T(T z) {
    double a = uj_real_T(z), b = uj_imag_T(z);
    if (!(fabs(a) + fabs(b) < 0.5)) return LIBM(clog)(1 + z);
    return uj_complex_R((R)(log1p(a * (2 + a) + b * b) / 2), (R)atan2(b, 1 + a));
}

UJ_INLINE T uj_atan2_T(T y, T x) {
    T turned = x + uj_complex_R(-uj_imag_T(y), uj_real_T(y));
    T angle = LIBM(clog)(turned / LIBM(csqrt)(uj_mul_T(x, x) + uj_mul_T(y, y)));
    return uj_complex_R(uj_imag_T(angle), -uj_real_T(angle));
}
