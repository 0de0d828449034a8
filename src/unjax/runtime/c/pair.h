/* Numbers of about 40 bits, with the range of float, for a chip that has no double. */

/* The number is the sum. The head alone is that, rounded. */
typedef struct {
#if defined(__GNUC__) /* Otherwise gcc gives each one that is passed a place on the stack. */
    float head __attribute__((aligned(8))), tail;
#else
    float head, tail;
#endif
} uj_pair;

/* Of a constant, which the compiler splits. */
#define UJ_PAIR(x) (UJ_MAKE(uj_pair){(float)(x), (float)((x) - (double)(float)(x))})

UJ_INLINE uj_pair uj_as_pair(float x) { return UJ_MAKE(uj_pair){x, 0}; }

UJ_INLINE bool uj_is_finite_pair(uj_pair x) { return fabsf(x.head) < INFINITY; }

UJ_INLINE uj_pair uj_exact_sum(float a, float b) {
    const float sum = a + b, moved = sum - a;
    return UJ_MAKE(uj_pair){sum, (a - (sum - moved)) + (b - moved)};
}

/* A result and its correction, which means nothing unless both are finite. */
UJ_INLINE uj_pair uj_corrected(float result, float correction) {
    const uj_pair sum = uj_exact_sum(result, correction);
    return correction != 0 && sum.tail == sum.tail ? sum : uj_as_pair(result);
}

UJ_APART uj_pair uj_add_pair(uj_pair a, uj_pair b) {
    const uj_pair sum = uj_exact_sum(a.head, b.head);
    return uj_corrected(sum.head, sum.tail + (a.tail + b.tail));
}

UJ_INLINE uj_pair uj_neg_pair(uj_pair x) { return UJ_MAKE(uj_pair){-x.head, -x.tail}; }

UJ_INLINE uj_pair uj_sub_pair(uj_pair a, uj_pair b) { return uj_add_pair(a, uj_neg_pair(b)); }

/* The first 12 bits of a number, so that products of these and of the rest are exact. */
UJ_INLINE float uj_upper_half(float x) {
    return uj_from_bits_f32((uj_bits_f32(x) + 0x800u) & 0xfffff000u);
}

UJ_APART uj_pair uj_mul_pair(uj_pair a, uj_pair b) {
    const float product = a.head * b.head, a1 = uj_upper_half(a.head), b1 = uj_upper_half(b.head);
    const float a2 = a.head - a1, b2 = b.head - b1;
    const float lost = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2;
    return uj_corrected(product, lost + (a.head * b.tail + a.tail * b.head));
}

UJ_INLINE uj_pair uj_square_pair(uj_pair x) { return uj_mul_pair(x, x); }

UJ_APART uj_pair uj_div_pair(uj_pair a, uj_pair b) {
    const float ratio = a.head / b.head;
    return uj_corrected(ratio, uj_sub_pair(a, uj_mul_pair(uj_as_pair(ratio), b)).head / b.head);
}

UJ_APART uj_pair uj_sqrt_pair(uj_pair x) {
    const float root = sqrtf(x.head);
    return uj_corrected(root, uj_sub_pair(x, uj_square_pair(uj_as_pair(root))).head / (2 * root));
}

UJ_INLINE bool uj_eq_pair(uj_pair a, uj_pair b) { return a.head == b.head && a.tail == b.tail; }

UJ_INLINE bool uj_lt_pair(uj_pair a, uj_pair b) {
    return a.head == b.head ? a.tail < b.tail : a.head < b.head;
}

UJ_INLINE bool uj_le_pair(uj_pair a, uj_pair b) {
    return a.head == b.head ? a.tail <= b.tail : a.head < b.head;
}

UJ_INLINE uj_pair uj_select_pair(bool which, uj_pair yes, uj_pair no) { return which ? yes : no; }

UJ_INLINE uj_pair uj_max_pair(uj_pair a, uj_pair b) {
    return a.head != a.head || uj_lt_pair(b, a) ? a : b;
}

UJ_INLINE uj_pair uj_min_pair(uj_pair a, uj_pair b) {
    return a.head != a.head || uj_lt_pair(a, b) ? a : b;
}

UJ_INLINE uj_pair uj_abs_pair(uj_pair x) { return signbit(x.head) ? uj_neg_pair(x) : x; }

UJ_INLINE uj_pair uj_sign_pair(uj_pair x) { return uj_as_pair(uj_sign_f32(x.head)); }

UJ_APART uj_pair uj_floor_pair(uj_pair x) {
    const float whole = floorf(x.head);
    return uj_corrected(whole, whole == x.head ? floorf(x.tail) : 0);
}

/* To the nearest, and ties to even. */
UJ_APART uj_pair uj_round_pair(uj_pair x) {
    const float whole = rintf(x.head);
    if (fabsf(whole - x.head) == 0.5f && x.tail != 0)
        return uj_as_pair(x.head + copysignf(0.5f, x.tail));
    return uj_corrected(whole, whole == x.head ? rintf(x.tail) : 0);
}

UJ_APART uj_pair uj_rem_pair(uj_pair a, uj_pair b) {
    if (a.tail == 0 && b.tail == 0) return uj_as_pair(fmodf(a.head, b.head));
    const uj_pair size = uj_abs_pair(a), unit = uj_abs_pair(b);
    const uj_pair times = uj_floor_pair(uj_div_pair(size, unit));
    const uj_pair rest = uj_sub_pair(size, uj_mul_pair(times, unit));
    return a.head < 0 ? uj_neg_pair(rest) : rest;
}

/* x 2^n, for |n| <= 252. */
UJ_INLINE uj_pair uj_scale_pair(uj_pair x, int n) {
    const float half = uj_from_bits_f32((uint32_t)(127 + n / 2) << 23);
    const float rest = uj_from_bits_f32((uint32_t)(127 + n - n / 2) << 23);
    return uj_corrected(x.head * half * rest, x.tail * half * rest);
}

/* log 2^n */
UJ_INLINE uj_pair uj_log_of_power(int n) {
    return uj_mul_pair(uj_as_pair((float)n), UJ_PAIR(0.6931471805599453));
}

/* Taylor's series. Its later terms are too small to need a tail. */
UJ_APART uj_pair uj_exp_pair(uj_pair x) {
    if (!(fabsf(x.head) < 89)) return uj_as_pair(expf(x.head));
    static const float late[] = {1.0f / 3628800, 1.0f / 362880, 1.0f / 40320,
                                 1.0f / 5040,    1.0f / 720,    1.0f / 120};
    static const uj_pair early[] = {{0.041666668f, -1.2417635e-09f}, {0.16666667f, -4.967054e-09f},
                                    {0.5f, 0}, {1, 0}, {1, 0}};
    const int n = (int)(x.head * 1.442695f + copysignf(0.5f, x.head));
    const uj_pair r = uj_sub_pair(x, uj_log_of_power(n));
    uj_pair sum = uj_as_pair(uj_horner_f32(late, UJ_COUNT(late), r.head));
    for (int i = 0; i < UJ_COUNT(early); i++) sum = uj_add_pair(uj_mul_pair(sum, r), early[i]);
    return uj_scale_pair(sum, n);
}

/* For x = 2^n m with m near 1, a step of Newton's method improves the logarithm of m. */
UJ_APART uj_pair uj_log_pair(uj_pair x) {
    if (!(x.head >= FLT_MIN && x.head <= FLT_MAX)) return uj_as_pair(logf(x.head));
    const int n = (int)((uj_bits_f32(x.head) + 0x4afb0du) >> 23) - 127;
    const uj_pair m = uj_scale_pair(x, -n), guess = uj_as_pair(uj_log_normal_f32(m.head));
    const uj_pair ratio = uj_mul_pair(m, uj_exp_pair(uj_neg_pair(guess)));
    return uj_add_pair(uj_log_of_power(n), uj_add_pair(guess, uj_sub_pair(ratio, uj_as_pair(1))));
}

UJ_INLINE uj_pair uj_log1p_pair(uj_pair x) { return uj_log_pair(uj_add_pair(uj_as_pair(1), x)); }

/* The sign, and every special case, are those of powf. */
UJ_APART uj_pair uj_pow_pair(uj_pair x, uj_pair y) {
    const uj_pair rough = uj_as_pair(powf(x.head, y.head));
    if (rough.head == 0 || y.head == 0 || !uj_is_finite_pair(rough) || !uj_is_finite_pair(y))
        return rough;
    const uj_pair size = uj_exp_pair(uj_mul_pair(y, uj_log_pair(uj_abs_pair(x))));
    return rough.head < 0 ? uj_neg_pair(size) : size;
}

/* Only as accurate as a float, but so also near its zeros. */
UJ_APART uj_pair uj_sin_pair(uj_pair x) {
    return uj_corrected(sinf(x.head), x.tail * cosf(x.head));
}
