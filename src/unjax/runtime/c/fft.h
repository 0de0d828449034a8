/* Fourier transforms of any length. */

/* A length with a larger prime factor is transformed by way of a convolution. */
#define UJ_LARGEST_RADIX 31

UJ_INLINE T uj_root_T(size_t k, size_t n) {
#if UJ_NO_DOUBLE /* Whole quarter turns come off in integers, which round nothing. */
    const size_t quarters = (4 * k + n / 2) / n;
    const R angle = (R)(ptrdiff_t)(4 * k - quarters * n) / (R)n * (R)1.5707963267948966;
    const R c = uj_cos_small_R(angle), s = uj_sin_small_R(angle), sign = quarters & 2 ? -1 : 1;
    return quarters & 1 ? uj_complex_R(-sign * s, -sign * c) : uj_complex_R(sign * c, -sign * s);
#else
    double angle = -6.283185307179586 * ((double)k / (double)n);
    return uj_complex_R((R)cos(angle), (R)sin(angle));
#endif
}

/* roots[k] = exp(-2 pi i k / n) for k < count. With double at hand, most are the product of two
   that are computed directly. */
static void uj_fill_roots_T(T *roots, size_t count, size_t n) {
#if UJ_NO_DOUBLE
    for (size_t k = 0; k < count; k++) roots[k] = uj_root_T(k, n);
#else
    uj_c128 fine[64];
    const size_t step = count <= 64 ? 8 : count <= 1024 ? 16 : 64;
    for (size_t k = 0; k < uj_smaller(step, count); k++) fine[k] = uj_root_c128(k, n);
    for (size_t start = 0; start < count; start += step) {
        uj_c128 coarse = uj_root_c128(start, n);
        for (size_t k = 0; k < uj_smaller(step, count - start); k++)
            roots[start + k] = (T)uj_mul_c128(coarse, fine[k]);
    }
#endif
}

/* A complex number in each lane. */
typedef struct {
    uj_vector_R re, im;
} uj_lanes_T;

UJ_INLINE uj_lanes_T uj_lanes_add_T(uj_lanes_T a, uj_lanes_T b) {
    return UJ_MAKE(uj_lanes_T){a.re + b.re, a.im + b.im};
}

UJ_INLINE uj_lanes_T uj_lanes_sub_T(uj_lanes_T a, uj_lanes_T b) {
    return UJ_MAKE(uj_lanes_T){a.re - b.re, a.im - b.im};
}

UJ_INLINE uj_lanes_T uj_lanes_times_T(uj_lanes_T a, T z) {
    const R re = uj_real_T(z), im = uj_imag_T(z);
    return UJ_MAKE(uj_lanes_T){a.re * re - a.im * im, a.re * im + a.im * re};
}

/* The transform of a few values, in place; their number is 4 or a prime. */
UJ_INLINE void uj_butterfly_T(size_t radix, uj_lanes_T *v, const T *roots, size_t gap) {
    if (radix % 2 == 0) {
        uj_lanes_T even = uj_lanes_add_T(v[0], v[radix / 2]),
                   first = uj_lanes_sub_T(v[0], v[radix / 2]);
        if (radix == 2) {
            v[0] = even, v[1] = first;
            return;
        }
        uj_lanes_T odd = uj_lanes_add_T(v[1], v[3]), second = uj_lanes_sub_T(v[1], v[3]);
        uj_lanes_T turned = {second.im, -second.re};
        v[0] = uj_lanes_add_T(even, odd), v[1] = uj_lanes_add_T(first, turned);
        v[2] = uj_lanes_sub_T(even, odd), v[3] = uj_lanes_sub_T(first, turned);
        return;
    }
    /* Opposite elements have conjugate roots, so their sums and differences take real factors. */
    uj_lanes_T sums[UJ_LARGEST_RADIX / 2 + 1], differences[UJ_LARGEST_RADIX / 2 + 1], start = v[0];
    UJ_UNROLL_4
    for (size_t j = 1; j <= radix / 2; j++) {
        sums[j] = uj_lanes_add_T(v[j], v[radix - j]);
        differences[j] = uj_lanes_sub_T(v[j], v[radix - j]);
        v[0] = uj_lanes_add_T(v[0], sums[j]);
    }
    UJ_UNROLL_4
    for (size_t k = 1; k <= radix / 2; k++) {
        uj_lanes_T even = start, turned = {uj_zeros_R(), uj_zeros_R()};
        UJ_UNROLL_4
        for (size_t j = 1, power = k; j <= radix / 2; j++, power += k) {
            if (power >= radix) power -= radix;
            const R re = uj_real_T(roots[power * gap]), im = uj_imag_T(roots[power * gap]);
            even.re += sums[j].re * re, even.im += sums[j].im * re;
            turned.re -= differences[j].im * im, turned.im += differences[j].re * im;
        }
        v[k] = uj_lanes_add_T(even, turned), v[radix - k] = uj_lanes_sub_T(even, turned);
    }
}

/* Several rows are transformed side by side, so that loops fill their vectors. Element i of row j
   is at i * width + j, and its imaginary part lies `plane` further on. A plane has a vector to
   spare at its end, as a short run is read and written as a whole one. */
typedef struct {
    size_t length, width, plane;
    const T *roots;
} uj_fft_plan_T;

UJ_INLINE T uj_get_split_T(const R *x, size_t plane) { return uj_complex_R(x[0], x[plane]); }

UJ_INLINE void uj_set_split_T(R *x, size_t plane, T z) {
    x[0] = uj_real_T(z), x[plane] = uj_imag_T(z);
}

UJ_INLINE uj_lanes_T uj_get_lanes_T(const R *x, size_t plane) {
    return UJ_MAKE(uj_lanes_T){uj_load_R(x), uj_load_R(x + plane)};
}

UJ_INLINE void uj_set_lanes_T(R *x, size_t plane, uj_lanes_T z) {
    uj_store_R(x, z.re), uj_store_R(x + plane, z.im);
}

/* One pass of Stockham's algorithm: `stride` transforms of length radix * m become radix times as
   many of length m. A run's last vector comes first, so that what it spills is written over. */
UJ_INLINE void uj_fft_pass_T(size_t radix, size_t m, size_t stride, uj_fft_plan_T plan,
                             const R *restrict x, R *restrict y) {
    const size_t run = stride * plan.width, last = (run - 1) / UJ_LANES_R * UJ_LANES_R;
    for (size_t p = 0; p < m; p++, x += run, y += radix * run) {
        for (size_t q = last + UJ_LANES_R; q > 0;) {
            uj_lanes_T v[UJ_LARGEST_RADIX];
            q -= UJ_LANES_R;
            v[0] = uj_get_lanes_T(x + q, plan.plane);
            UJ_UNROLL_4
            for (size_t j = 1; j < radix; j++)
                v[j] = uj_get_lanes_T(x + q + j * m * run, plan.plane);
            uj_butterfly_T(radix, v, plan.roots, m * stride);
            uj_set_lanes_T(y + q, plan.plane, v[0]);
            UJ_UNROLL_4
            for (size_t k = 1; k < radix; k++) {
                if (p) v[k] = uj_lanes_times_T(v[k], plan.roots[k * p * stride]);
                uj_set_lanes_T(y + q + k * run, plan.plane, v[k]);
            }
        }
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
        chirp[i] = uj_root_T((size_t)(i * i % (2 * n)), 2 * n);
        conjugate_chirp[i] = uj_conj_T(chirp[i]);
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
        for (size_t j = 0; j < plan.width; j += UJ_LANES_R) {
            uj_lanes_T a = uj_get_lanes_T(near + j, plan.plane),
                       b = uj_get_lanes_T(far + j, plan.plane);
            b.im = -b.im;
            const uj_lanes_T odd = uj_lanes_times_T(uj_lanes_sub_T(a, b), turn);
            uj_set_lanes_T(y + k * plan.width + j, plan.plane,
                           uj_lanes_add_T(uj_lanes_add_T(a, b), odd));
        }
    }
}

/* Sets the planes from n pairs of numbers for each row, and multiplies the second of each pair by
   `sign`. The rows lie side by side, `inner` in all, unless that is 1. Those of a real array take
   their pairs from two lines. */
static void uj_split_T(uj_fft_plan_T plan, size_t n, size_t inner, bool real, R sign, const R *x,
                       R *restrict planes, R *spare) {
    const size_t width = plan.width;
    if (inner == 1 && width > 1) {
        uj_transpose_R(width, 2 * n, x, 2 * n, spare, width);
        x = spare, inner = width, real = true;
    }
    const size_t lines = inner == 1 ? 1 : n, run = inner == 1 ? n : width;
    for (size_t i = 0; i < lines; i++, x += 2 * inner, planes += width) {
        R *const re = planes, *const im = planes + plan.plane;
        size_t j = 0;
        if (real && inner > 1) {
            for (; j + UJ_LANES_R <= run; j += UJ_LANES_R)
                uj_store_R(re + j, uj_load_R(x + j)),
                    uj_store_R(im + j, uj_load_R(x + inner + j) * sign);
            for (; j < run; j++) re[j] = x[j], im[j] = x[inner + j] * sign;
            continue;
        }
        for (; j + UJ_LANES_R <= run; j += UJ_LANES_R) {
            UJ_OMP(omp simd)
            for (size_t k = 0; k < UJ_LANES_R; k++)
                re[j + k] = x[2 * (j + k)], im[j + k] = x[2 * (j + k) + 1] * sign;
        }
        for (; j < run; j++) re[j] = x[2 * j], im[j] = x[2 * j + 1] * sign;
    }
}

/* The reverse, with a factor on both numbers. */
static void uj_join_T(uj_fft_plan_T plan, size_t n, size_t inner, bool real, R sign, R scale,
                      const R *restrict planes, R *y, R *spare) {
    const size_t width = plan.width;
    if (inner == 1 && width > 1) {
        uj_join_T(plan, n, width, true, sign, scale, planes, spare, NULL);
        uj_transpose_R(2 * n, width, spare, width, y, 2 * n);
        return;
    }
    const size_t lines = inner == 1 ? 1 : n, run = inner == 1 ? n : width;
    sign *= scale;
    for (size_t i = 0; i < lines; i++, y += 2 * inner, planes += width) {
        const R *const re = planes, *const im = planes + plan.plane;
        size_t j = 0;
        if (real && inner > 1) {
            for (; j + UJ_LANES_R <= run; j += UJ_LANES_R)
                uj_store_R(y + j, uj_load_R(re + j) * scale),
                    uj_store_R(y + inner + j, uj_load_R(im + j) * sign);
            for (; j < run; j++) y[j] = re[j] * scale, y[inner + j] = im[j] * sign;
            continue;
        }
        for (; j + UJ_LANES_R <= run; j += UJ_LANES_R) {
            UJ_OMP(omp simd)
            for (size_t k = 0; k < UJ_LANES_R; k++)
                y[2 * (j + k)] = re[j + k] * scale, y[2 * (j + k) + 1] = im[j + k] * sign;
        }
        for (; j < run; j++) y[2 * j] = re[j] * scale, y[2 * j + 1] = im[j] * sign;
    }
}

/* The length that is transformed: n if that has only small factors, or else a power of two. */
static size_t uj_fft_length(size_t n) {
    size_t rest = n, padded = 1;
    for (size_t factor = 2; factor <= UJ_LARGEST_RADIX && rest > 1; factor++)
        while (rest % factor == 0) rest /= factor;
    if (rest <= 1) return n;
    while (padded < 2 * n - 1) padded *= 2;
    return padded;
}

/* What uj_fft_T needs for rows of n complex numbers, or of 2 n real ones. With p for
   uj_fft_length(n), the tables hold 3 n + 2 p + 1 elements. Where p is not n, 2 p + 64 more follow
   them, to work in. */
static void uj_fft_tables_T(size_t n, bool real, void *tables) {
    const size_t padded = uj_fft_length(n), plane = padded + 32;
    T *const roots = (T *)tables, *const turns = roots + padded, *const chirps = turns + n + 1;
    uj_fill_roots_T(roots, padded, padded);
    if (real) uj_fill_roots_T(turns, n, 2 * n), turns[n] = -1;
    if (padded == n) return;
    R *const work = (R *)(chirps + 2 * n + padded);
    const uj_fft_plan_T plan = {padded, 1, plane, roots};
    uj_fill_chirp_T(plan, n, chirps, work, work + 2 * plane);
}

/* Transforms plan.width rows. An inverse is the forward transform between two conjugations. */
static void uj_fft_group_T(uj_fft_plan_T plan, size_t n, size_t inner, bool inverse, bool real,
                           const R *x, R *y, R *work) {
    const size_t taken = n + (real && inverse), given = n + (real && !inverse);
    const R sign = inverse ? -1 : 1, scale = 1 / (R)((inverse ? n : 1) * (real ? 2 : 1));
    const T *const turns = plan.roots + plan.length;
    R *other = work + 2 * plan.plane;
    if (taken > n) {
        uj_split_T(plan, taken, inner, false, sign, x, other, work);
        for (size_t j = plan.plane; j < plan.plane + plan.width; j++)
            other[j] = other[j + n * plan.width] = 0; /* The two ends of the spectrum are real. */
        uj_untangle_T(plan, n, n, turns, other, work);
    } else {
        uj_split_T(plan, taken, inner, real, sign, x, work, other);
    }
    R *result = plan.length == n ? uj_fft_smooth_T(plan, work, other)
                                 : uj_fft_chirped_T(plan, n, turns + n + 1, work, other);
    R *spare = result == work ? other : work;
    if (given > n) {
        for (size_t j = 0; j < plan.width; j++)
            uj_set_split_T(result + n * plan.width + j, plan.plane,
                           uj_get_split_T(result + j, plan.plane));
        uj_untangle_T(plan, n, given, turns, result, spare);
        uj_join_T(plan, given, inner, false, sign, scale, spare, y, result);
    } else {
        uj_join_T(plan, given, inner, real, sign, scale, result, y, spare);
    }
}

/* Transforms the middle axis of x[outer, n, inner], or of a real x[outer, 2 n, inner]. It takes
   `width` rows at a time, in `teams` that can run at once. A plane is at least
   (uj_fft_length(n) + 1) width + 16 numbers, and the scratch holds 4 planes for each team. */
static void uj_fft_T(size_t outer, size_t n, size_t inner, size_t width, size_t plane, size_t teams,
                     bool inverse, bool real, const void *x, const void *tables, void *y,
                     void *scratch) {
    const size_t taken = 2 * (n + (real && inverse)), given = 2 * (n + (real && !inverse));
    const size_t row = inner == 1 ? outer : inner, each = (row + width - 1) / width;
    const size_t groups = n ? (inner == 1 ? 1 : outer) * each : 0, padded = uj_fft_length(n);
    UJ_OMP(omp parallel for schedule(dynamic) if (teams > 1))
    for (size_t team = 0; team < teams; team++) {
        uj_fp_mode mode = uj_flush_subnormals();
        for (size_t group = team * groups / teams; group < (team + 1) * groups / teams; group++) {
            const size_t first = group % each * width, set = group / each * inner;
            const size_t from = inner == 1 ? taken : real && !inverse ? 1 : 2;
            const size_t to = inner == 1 ? given : real && inverse ? 1 : 2;
            const uj_fft_plan_T plan = {padded, uj_smaller(width, row - first), plane,
                                        (const T *)tables};
            uj_fft_group_T(plan, n, inner, inverse, real, (const R *)x + set * taken + first * from,
                           (R *)y + set * given + first * to, (R *)scratch + team * 4 * plane);
        }
        uj_restore_subnormals(mode);
    }
}
