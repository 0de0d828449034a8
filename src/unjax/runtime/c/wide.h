/* What a program in single precision computes with more digits, such as a long sum. */

/* A double, or two floats on a chip that would compute double in software. */
#if UJ_NO_DOUBLE
#define UJ_EITHER(for_double, for_pair) for_pair
#else
#define UJ_EITHER(for_double, for_pair) for_double
#endif

#define UJ_WIDE UJ_EITHER(double, uj_pair)

#define UJ_AS_WIDE(constant) UJ_EITHER((constant), UJ_PAIR(constant))

UJ_INLINE UJ_WIDE uj_to_wide(float x) { return UJ_EITHER((double)x, uj_as_pair(x)); }

UJ_INLINE float uj_from_wide(UJ_WIDE x) { return UJ_EITHER((float)x, x.head); }

UJ_INLINE UJ_WIDE uj_neg_wide(UJ_WIDE x) { return UJ_EITHER(-x, uj_neg_pair(x)); }

UJ_INLINE UJ_WIDE uj_add_wide(UJ_WIDE a, UJ_WIDE b) { return UJ_EITHER(a + b, uj_add_pair(a, b)); }

UJ_INLINE UJ_WIDE uj_sub_wide(UJ_WIDE a, UJ_WIDE b) { return UJ_EITHER(a - b, uj_sub_pair(a, b)); }

UJ_INLINE UJ_WIDE uj_mul_wide(UJ_WIDE a, UJ_WIDE b) { return UJ_EITHER(a * b, uj_mul_pair(a, b)); }

UJ_INLINE UJ_WIDE uj_div_wide(UJ_WIDE a, UJ_WIDE b) { return UJ_EITHER(a / b, uj_div_pair(a, b)); }

UJ_INLINE bool uj_eq_wide(UJ_WIDE a, UJ_WIDE b) { return UJ_EITHER(a == b, uj_eq_pair(a, b)); }

UJ_INLINE bool uj_ne_wide(UJ_WIDE a, UJ_WIDE b) { return UJ_EITHER(a != b, !uj_eq_pair(a, b)); }

UJ_INLINE bool uj_lt_wide(UJ_WIDE a, UJ_WIDE b) { return UJ_EITHER(a < b, uj_lt_pair(a, b)); }

UJ_INLINE bool uj_le_wide(UJ_WIDE a, UJ_WIDE b) { return UJ_EITHER(a <= b, uj_le_pair(a, b)); }

UJ_INLINE bool uj_gt_wide(UJ_WIDE a, UJ_WIDE b) { return UJ_EITHER(a > b, uj_lt_pair(b, a)); }

UJ_INLINE bool uj_ge_wide(UJ_WIDE a, UJ_WIDE b) { return UJ_EITHER(a >= b, uj_le_pair(b, a)); }

UJ_INLINE UJ_WIDE uj_abs_wide(UJ_WIDE x) { return UJ_EITHER(fabs, uj_abs_pair)(x); }

UJ_INLINE UJ_WIDE uj_floor_wide(UJ_WIDE x) { return UJ_EITHER(floor, uj_floor_pair)(x); }

UJ_INLINE UJ_WIDE uj_round_wide(UJ_WIDE x) { return UJ_EITHER(rint, uj_round_pair)(x); }

UJ_INLINE UJ_WIDE uj_sqrt_wide(UJ_WIDE x) { return UJ_EITHER(sqrt, uj_sqrt_pair)(x); }

UJ_INLINE UJ_WIDE uj_square_wide(UJ_WIDE x) { return UJ_EITHER(uj_square_f64, uj_square_pair)(x); }

UJ_INLINE UJ_WIDE uj_sign_wide(UJ_WIDE x) { return UJ_EITHER(uj_sign_f64, uj_sign_pair)(x); }

UJ_INLINE bool uj_is_finite_wide(UJ_WIDE x) {
    return UJ_EITHER(uj_is_finite_f64, uj_is_finite_pair)(x);
}

UJ_INLINE UJ_WIDE uj_min_wide(UJ_WIDE a, UJ_WIDE b) {
    return UJ_EITHER(uj_min_f64, uj_min_pair)(a, b);
}

UJ_INLINE UJ_WIDE uj_max_wide(UJ_WIDE a, UJ_WIDE b) {
    return UJ_EITHER(uj_max_f64, uj_max_pair)(a, b);
}

UJ_INLINE UJ_WIDE uj_select_wide(bool which, UJ_WIDE a, UJ_WIDE b) {
    return UJ_EITHER(uj_select_f64, uj_select_pair)(which, a, b);
}

UJ_INLINE UJ_WIDE uj_exp_wide(UJ_WIDE x) { return UJ_EITHER(uj_exp_f64, uj_exp_pair)(x); }

UJ_INLINE UJ_WIDE uj_apart_exp_wide(UJ_WIDE x) {
    return UJ_EITHER(uj_apart_exp_f64, uj_exp_pair)(x);
}

UJ_INLINE UJ_WIDE uj_scalar_exp_wide(UJ_WIDE x) { return UJ_EITHER(exp, uj_exp_pair)(x); }

UJ_INLINE UJ_WIDE uj_log_wide(UJ_WIDE x) { return UJ_EITHER(uj_log_f64, uj_log_pair)(x); }

UJ_INLINE UJ_WIDE uj_apart_log_wide(UJ_WIDE x) {
    return UJ_EITHER(uj_apart_log_f64, uj_log_pair)(x);
}

UJ_INLINE UJ_WIDE uj_scalar_log_wide(UJ_WIDE x) { return UJ_EITHER(log, uj_log_pair)(x); }

UJ_INLINE UJ_WIDE uj_log1p_wide(UJ_WIDE x) { return UJ_EITHER(uj_log1p_f64, uj_log1p_pair)(x); }

UJ_INLINE UJ_WIDE uj_apart_log1p_wide(UJ_WIDE x) {
    return UJ_EITHER(uj_apart_log1p_f64, uj_log1p_pair)(x);
}

UJ_INLINE UJ_WIDE uj_scalar_log1p_wide(UJ_WIDE x) {
    return UJ_EITHER(uj_scalar_log1p_f64, uj_log1p_pair)(x);
}

UJ_INLINE UJ_WIDE uj_sin_wide(UJ_WIDE x) { return UJ_EITHER(uj_sin_f64, uj_sin_pair)(x); }

UJ_INLINE UJ_WIDE uj_apart_sin_wide(UJ_WIDE x) {
    return UJ_EITHER(uj_apart_sin_f64, uj_sin_pair)(x);
}

UJ_INLINE UJ_WIDE uj_scalar_sin_wide(UJ_WIDE x) { return UJ_EITHER(sin, uj_sin_pair)(x); }

UJ_INLINE UJ_WIDE uj_pow_wide(UJ_WIDE a, UJ_WIDE b) {
    return UJ_EITHER(uj_pow_f64, uj_pow_pair)(a, b);
}

UJ_INLINE UJ_WIDE uj_apart_pow_wide(UJ_WIDE a, UJ_WIDE b) {
    return UJ_EITHER(uj_apart_pow_f64, uj_pow_pair)(a, b);
}

UJ_INLINE UJ_WIDE uj_scalar_pow_wide(UJ_WIDE a, UJ_WIDE b) {
    return UJ_EITHER(pow, uj_pow_pair)(a, b);
}

UJ_INLINE UJ_WIDE uj_lanewise_rem_wide(UJ_WIDE a, UJ_WIDE b) {
    return UJ_EITHER(uj_lanewise_rem_f64, uj_rem_pair)(a, b);
}

UJ_INLINE UJ_WIDE uj_scalar_rem_wide(UJ_WIDE a, UJ_WIDE b) {
    return UJ_EITHER(fmod, uj_rem_pair)(a, b);
}

/* To a float that may be rounded again. */
UJ_INLINE float uj_shorten_wide(UJ_WIDE x) { return UJ_EITHER(uj_shorten_f64(x), x.head); }
