/* Integer operations with XLA's results, and no undefined behaviour on any input. */

UJ_INLINE T uj_add_T(T a, T b) { return (T)((W)a + (W)b); }

UJ_INLINE T uj_sub_T(T a, T b) { return (T)((W)a - (W)b); }

UJ_INLINE T uj_mul_T(T a, T b) { return (T)((W)a * (W)b); }

UJ_INLINE T uj_neg_T(T a) { return (T)(0 - (W)a); }

UJ_INLINE T uj_square_T(T a) { return uj_mul_T(a, a); }

/* Division by zero gives all ones, and the least value divided by -1 is itself. */
UJ_INLINE T uj_div_T(T a, T b) {
    if (b == 0) return (T)-1;
    return T_SIGNED && b == (T)-1 ? uj_neg_T(a) : (T)(a / b);
}

UJ_INLINE T uj_rem_T(T a, T b) {
    if (b == 0) return a;
    return T_SIGNED && b == (T)-1 ? 0 : (T)(a % b);
}

/* With `?:`, gcc moves loads into the two arms, and then cannot vectorise them. */
UJ_INLINE T uj_select_T(bool which, T yes, T no) {
    U mask = (U)(0 - (W)which);
    return (T)(((U)yes & mask) | ((U)no & (U)~mask));
}

UJ_INLINE T uj_abs_T(T a) { return a > 0 ? a : uj_neg_T(a); }

UJ_INLINE T uj_sign_T(T a) { return a > 0 ? 1 : a == 0 ? 0 : (T)-1; }

UJ_INLINE T uj_max_T(T a, T b) { return a > b ? a : b; }

UJ_INLINE T uj_min_T(T a, T b) { return a < b ? a : b; }

UJ_INLINE T uj_shift_left_T(T a, T count) {
    return (U)count < T_BITS ? (T)((W)a << (U)count) : 0;
}

UJ_INLINE T uj_shift_right_logical_T(T a, T count) {
    return (U)count < T_BITS ? (T)((U)a >> (U)count) : 0;
}

UJ_INLINE T uj_shift_right_arithmetic_T(T a, T count) {
    return (T)((S)a >> ((U)count < T_BITS ? (U)count : T_BITS - 1));
}

UJ_INLINE T uj_population_count_T(T a) {
    const W ones = (W)-1;
    W x = (U)a;
    x -= (x >> 1) & ones / 3;
    x = (x & ones / 5) + ((x >> 2) & ones / 5);
    x = (x + (x >> 4)) & ones / 17;
    return (T)(x * (ones / 255) >> (sizeof(W) - 1) * 8);
}

UJ_INLINE T uj_clz_T(T a) {
    U x = (U)a;
    UJ_UNROLL
    for (int shift = 1; shift < T_BITS; shift *= 2) x |= x >> shift;
    return uj_population_count_T((T)~x);
}

/* Truncates and saturates; NaN gives 0. */
UJ_INLINE T uj_from_f32_T(float x) {
    const float low = (float)T_MIN, high = 2 * (float)(T_MAX / 2 + 1);
    T inside = (T)(((x > low) & (x < high)) ? x : 0);
    return x >= high ? T_MAX : x <= low ? T_MIN : inside;
}

/* Truncates and saturates; NaN gives 0. */
UJ_INLINE T uj_from_f64_T(double x) {
    const double low = (double)T_MIN, high = 2 * (double)(T_MAX / 2 + 1);
    T inside = (T)(((x > low) & (x < high)) ? x : 0);
    return x >= high ? T_MAX : x <= low ? T_MIN : inside;
}
