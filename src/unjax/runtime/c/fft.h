/* Fourier transforms of any length. */

/* A length with a larger prime factor is transformed by way of a convolution. */
#define UJ_LARGEST_RADIX 31

UJ_INLINE T uj_root_T(uint64_t k, uint64_t n) {
    double angle = -6.283185307179586 * ((double)k / (double)n);
    return uj_complex_R((R)cos(angle), (R)sin(angle));
}

/* roots[k] = exp(-2 pi i k / n) for k < count. Most are the product of two that are computed
   directly. */
static void uj_fill_roots_T(T *roots, size_t count, size_t n) {
    uj_c128 fine[64];
    const size_t step = count <= 64 ? 8 : count <= 1024 ? 16 : 64;
    for (size_t k = 0; k < uj_smaller(step, count); k++) fine[k] = uj_root_c128(k, n);
    for (size_t start = 0; start < count; start += step) {
        uj_c128 coarse = uj_root_c128(start, n);
        for (size_t k = 0; k < uj_smaller(step, count - start); k++)
            roots[start + k] = (T)uj_mul_c128(coarse, fine[k]);
    }
}

/* The transform of a few values, in place; their number is 4 or a prime. */
UJ_INLINE void uj_butterfly_T(size_t radix, T *v, const T *roots, size_t gap) {
    if (radix % 2 == 0) {
        T even = v[0] + v[radix / 2], first = v[0] - v[radix / 2];
        if (radix == 2) {
            v[0] = even, v[1] = first;
            return;
        }
        T odd = v[1] + v[3], second = v[1] - v[3];
        T turned = uj_complex_R(uj_imag_T(second), -uj_real_T(second));
        v[0] = even + odd, v[1] = first + turned, v[2] = even - odd, v[3] = first - turned;
        return;
    }
    /* Opposite elements have conjugate roots, so their sums and differences take real factors. */
    T sums[UJ_LARGEST_RADIX / 2 + 1], differences[UJ_LARGEST_RADIX / 2 + 1], start = v[0];
    UJ_UNROLL_4
    for (size_t j = 1; j <= radix / 2; j++)
        sums[j] = v[j] + v[radix - j], differences[j] = v[j] - v[radix - j], v[0] += sums[j];
    UJ_UNROLL_4
    for (size_t k = 1; k <= radix / 2; k++) {
        T even = start, odd = 0;
        UJ_UNROLL_4
        for (size_t j = 1; j <= radix / 2; j++) {
            T root = roots[j * k % radix * gap];
            even += sums[j] * uj_real_T(root), odd += differences[j] * uj_imag_T(root);
        }
        T turned = uj_complex_R(-uj_imag_T(odd), uj_real_T(odd));
        v[k] = even + turned, v[radix - k] = even - turned;
    }
}

/* Several rows are transformed side by side, so that loops fill their vectors. Element i of row j
   is at i * width + j, and its imaginary part lies `plane` further on. */
typedef struct {
    size_t length, width, plane;
    const T *roots;
} uj_fft_plan_T;

UJ_INLINE T uj_get_split_T(const R *x, size_t plane) { return uj_complex_R(x[0], x[plane]); }

UJ_INLINE void uj_set_split_T(R *x, size_t plane, T z) {
    x[0] = uj_real_T(z), x[plane] = uj_imag_T(z);
}

/* One butterfly, from x to y, with its twiddle factors at every `turn` roots. */
UJ_INLINE void uj_fft_step_T(size_t radix, uj_fft_plan_T plan, const R *x, R *y, size_t run,
                             size_t gap, size_t turn) {
    T v[UJ_LARGEST_RADIX];
    v[0] = uj_get_split_T(x, plan.plane);
    UJ_UNROLL_4
    for (size_t j = 1; j < radix; j++) v[j] = uj_get_split_T(x + j * gap * plan.width, plan.plane);
    uj_butterfly_T(radix, v, plan.roots, gap);
    uj_set_split_T(y, plan.plane, v[0]);
    UJ_UNROLL_4
    for (size_t k = 1; k < radix; k++)
        uj_set_split_T(y + k * run, plan.plane, uj_mul_T(v[k], plan.roots[k * turn]));
}

/* One pass of Stockham's algorithm: `stride` transforms of length radix * m become radix times as
   many of length m. */
UJ_INLINE void uj_fft_pass_T(size_t radix, size_t m, size_t stride, uj_fft_plan_T plan,
                             const R *restrict x, R *restrict y) {
    const size_t run = stride * plan.width;
    for (size_t p = 0; p < m; p++, x += run, y += radix * run) {
        UJ_OMP(omp simd)
        for (size_t q = 0; q < run; q++)
            uj_fft_step_T(radix, plan, x + q, y + q, run, m * stride, p * stride);
    }
}

/* The forward transform of x, whose length has only small factors. Uses both x and spare, and
   returns the one that holds the result. */
static R *uj_fft_smooth_T(uj_fft_plan_T plan, R *x, R *spare) {
    for (size_t left = plan.length, stride = 1; left > 1;) {
        size_t radix = left % 4 == 0 ? 4 : 2;
        while (left % radix != 0) radix++;
        left /= radix;
        switch (radix) { /* A constant lets the compiler keep a butterfly in registers. */
        case 2: uj_fft_pass_T(2, left, stride, plan, x, spare); break;
        case 3: uj_fft_pass_T(3, left, stride, plan, x, spare); break;
        case 4: uj_fft_pass_T(4, left, stride, plan, x, spare); break;
        case 5: uj_fft_pass_T(5, left, stride, plan, x, spare); break;
        default: uj_fft_pass_T(radix | 1, left, stride, plan, x, spare);
        }
        stride *= radix;
        R *done = spare;
        spare = x, x = done;
    }
    return x;
}

/* Sets element i < n of each row of y to that of x times factors[i], and the rest to zero. Then
   takes the conjugate, if asked. */
static void uj_modulate_T(uj_fft_plan_T plan, size_t n, const R *x, const T *factors,
                          bool conjugate, R *y) {
    for (size_t i = 0; i < plan.length; i++) {
        for (size_t at = i * plan.width; at < (i + 1) * plan.width; at++) {
            T z = i < n ? uj_mul_T(uj_get_split_T(x + at, plan.plane), factors[i]) : 0;
            uj_set_split_T(y + at, plan.plane, conjugate ? uj_conj_T(z) : z);
        }
    }
}

/* Bluestein's transform of length n, as a convolution. `tables` is from uj_fill_chirp_T. */
static R *uj_fft_chirped_T(uj_fft_plan_T plan, size_t n, const T *tables, R *x, R *spare) {
    const T *chirp = tables, *filter = chirp + n, *conjugate_chirp = filter + plan.length;
    uj_modulate_T(plan, n, x, chirp, false, x);
    uj_modulate_T(plan, plan.length, uj_fft_smooth_T(plan, x, spare), filter, true, x);
    uj_modulate_T(plan, n, uj_fft_smooth_T(plan, x, spare), conjugate_chirp, true, x);
    return x;
}

static void uj_fill_chirp_T(uj_fft_plan_T plan, size_t n, T *tables, R *x, R *spare) {
    T *chirp = tables, *filter = chirp + n, *conjugate_chirp = filter + plan.length;
    plan.width = 1;
    for (size_t i = 0; i < plan.length; i++) uj_set_split_T(x + i, plan.plane, 0);
    for (uint64_t i = 0; i < n; i++) {
        chirp[i] = uj_root_T(i * i % (2 * n), 2 * n), conjugate_chirp[i] = uj_conj_T(chirp[i]);
        uj_set_split_T(x + i, plan.plane, conjugate_chirp[i] / (R)plan.length);
        uj_set_split_T(x + (plan.length - i) % plan.length, plan.plane,
                       conjugate_chirp[i] / (R)plan.length);
    }
    const R *spectrum = uj_fft_smooth_T(plan, x, spare);
    for (size_t i = 0; i < plan.length; i++) filter[i] = uj_get_split_T(spectrum + i, plan.plane);
}

/* A real row is transformed as a complex one of half its length, n. This takes the first `count`
   elements of either spectrum to those of the other, times two. */
static void uj_untangle_T(uj_fft_plan_T plan, size_t n, size_t count, const T *turns, const R *x,
                          R *y) {
    for (size_t k = 0; k < count; k++) {
        const R *near = x + k * plan.width, *far = x + (n - k) * plan.width;
        const T turn = uj_complex_R(uj_imag_T(turns[k]), -uj_real_T(turns[k]));
        UJ_OMP(omp simd)
        for (size_t j = 0; j < plan.width; j++) {
            const T a = uj_get_split_T(near + j, plan.plane);
            const T b = uj_conj_T(uj_get_split_T(far + j, plan.plane));
            uj_set_split_T(y + k * plan.width + j, plan.plane, a + b + uj_mul_T(turn, a - b));
        }
    }
}

/* The rows of a group share cache sets, so each is read or written a whole line at a time. */
#define UJ_FFT_TILE 16

/* Sets the planes from rows of n pairs of numbers, and multiplies the second of each by `sign`. */
static void uj_split_rows_T(uj_fft_plan_T plan, size_t n, R sign, const R *rows, R *planes) {
    for (size_t start = 0; start < n; start += UJ_FFT_TILE)
        for (size_t j = 0; j < plan.width; j++)
            for (size_t i = start; i < uj_smaller(start + UJ_FFT_TILE, n); i++) {
                planes[i * plan.width + j] = rows[2 * (j * n + i)];
                planes[i * plan.width + j + plan.plane] = rows[2 * (j * n + i) + 1] * sign;
            }
}

/* The reverse, with a factor on both numbers. */
static void uj_join_rows_T(uj_fft_plan_T plan, size_t n, R sign, R scale, const R *planes,
                           R *rows) {
    for (size_t start = 0; start < n; start += UJ_FFT_TILE)
        for (size_t j = 0; j < plan.width; j++)
            for (size_t i = start; i < uj_smaller(start + UJ_FFT_TILE, n); i++) {
                rows[2 * (j * n + i)] = planes[i * plan.width + j] * scale;
                rows[2 * (j * n + i) + 1] =
                    planes[i * plan.width + j + plan.plane] * (sign * scale);
            }
}

/* Transforms the plan.width rows from `row` on. An inverse is the forward transform between two
   conjugations. */
static void uj_fft_group_T(uj_fft_plan_T plan, size_t n, size_t row, bool inverse, bool real,
                           const R *x, R *y, const T *turns, const T *tables, R *work) {
    const size_t taken = n + (real && inverse), given = n + (real && !inverse);
    const R sign = inverse ? -1 : 1, scale = 1 / (R)((inverse ? n : 1) * (real ? 2 : 1));
    R *other = work + 2 * plan.plane;
    uj_split_rows_T(plan, taken, sign, x + 2 * row * taken, taken > n ? other : work);
    if (taken > n) {
        for (size_t j = plan.plane; j < plan.plane + plan.width; j++)
            other[j] = other[j + n * plan.width] = 0; /* The two ends of the spectrum are real. */
        uj_untangle_T(plan, n, n, turns, other, work);
    }
    R *result = plan.length == n ? uj_fft_smooth_T(plan, work, other)
                                 : uj_fft_chirped_T(plan, n, tables, work, other);
    if (given > n) {
        R *spectrum = result == work ? other : work;
        for (size_t j = 0; j < plan.width; j++)
            uj_set_split_T(result + n * plan.width + j, plan.plane,
                           uj_get_split_T(result + j, plan.plane));
        uj_untangle_T(plan, n, given, turns, result, spectrum);
        result = spectrum;
    }
    uj_join_rows_T(plan, given, sign, scale, result, y + 2 * row * given);
}

/* Transforms `count` rows of n > 0 complex numbers, or of 2 n real ones, `width` rows at a time,
   in `teams` that can run at once. `padded` is n if that has only small factors, or else such a
   number of at least 2 n - 1. A plane is at least (padded + 1) width. The scratch holds 5 padded
   elements, and 2 planes for each team. */
static void uj_fft_T(size_t count, size_t n, size_t padded, size_t width, size_t plane,
                     size_t teams, bool inverse, bool real, const void *x, void *y, void *scratch) {
    T *roots = scratch, *turns = roots + padded, *tables = turns + n + 1;
    R *work = (R *)(roots + 5 * padded);
    const uj_fft_plan_T plan = {padded, width, plane, roots};
    uj_fill_roots_T(roots, padded, padded);
    if (real) uj_fill_roots_T(turns, n, 2 * n), turns[n] = -1;
    if (padded != n) uj_fill_chirp_T(plan, n, tables, work, work + 2 * plane);
    UJ_OMP(omp parallel for schedule(dynamic) if (teams > 1))
    for (size_t team = 0; team < teams; team++) {
        uj_fp_mode mode = uj_flush_subnormals();
        for (size_t row = team * width; row < count; row += teams * width) {
            uj_fft_plan_T group = plan;
            group.width = uj_smaller(width, count - row);
            uj_fft_group_T(group, n, row, inverse, real, x, y, turns, tables,
                           work + team * 4 * plane);
        }
        uj_restore_subnormals(mode);
    }
}

/* The same for a length that is known only now. Planes and scratch allow for padded = 4 n. */
static void uj_any_fft_T(size_t count, size_t n, size_t width, size_t plane, size_t teams,
                         bool inverse, bool real, const void *x, void *y, void *scratch) {
    if (!count || !n) return;
    size_t rest = n, padded = 1;
    for (size_t factor = 2; factor <= UJ_LARGEST_RADIX; factor++)
        while (rest % factor == 0) rest /= factor;
    while (padded < 2 * n - 1) padded *= 2;
    uj_fft_T(count, n, rest == 1 ? n : padded, width, plane, teams, inverse, real, x, y, scratch);
}
