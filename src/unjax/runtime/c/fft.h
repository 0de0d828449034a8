/* Fourier transforms of any length. */

/* A length with a larger prime factor is transformed by way of a convolution. */
#define UJ_LARGEST_RADIX 31

UJ_INLINE T uj_root_T(uint64_t k, uint64_t n) {
    double angle = -6.283185307179586 * ((double)k / (double)n);
    return uj_complex_R((R)cos(angle), (R)sin(angle));
}

/* roots[k] = exp(-2 pi i k / n). Most are the product of two that are computed directly. */
static void uj_fill_roots_T(T *roots, size_t n) {
    uj_c128 fine[32];
    for (size_t k = 0; k < uj_smaller(32, n); k++) fine[k] = uj_root_c128(k, n);
    for (size_t start = 0; start < n; start += 32) {
        uj_c128 coarse = uj_root_c128(start, n);
        for (size_t k = 0; k < uj_smaller(32, n - start); k++)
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
    for (size_t j = 1; j <= radix / 2; j++)
        sums[j] = v[j] + v[radix - j], differences[j] = v[j] - v[radix - j], v[0] += sums[j];
    for (size_t k = 1; k <= radix / 2; k++) {
        T even = start, odd = 0;
        for (size_t j = 1; j <= radix / 2; j++) {
            T root = roots[j * k % radix * gap];
            even += sums[j] * uj_real_T(root), odd += differences[j] * uj_imag_T(root);
        }
        T turned = uj_complex_R(-uj_imag_T(odd), uj_real_T(odd));
        v[k] = even + turned, v[radix - k] = even - turned;
    }
}

/* One pass of Stockham's algorithm: `stride` transforms of length radix * m become radix times as
   many of length m. */
UJ_INLINE void uj_fft_pass_T(size_t radix, size_t m, size_t stride, const T *restrict x,
                             T *restrict y, const T *restrict roots) {
    for (size_t p = 0; p < m; p++, x += stride, y += radix * stride) {
        for (size_t q = 0; q < stride; q++) {
            T v[UJ_LARGEST_RADIX];
            v[0] = x[q];
            UJ_UNROLL_4
            for (size_t j = 1; j < radix; j++) v[j] = x[q + j * m * stride];
            uj_butterfly_T(radix, v, roots, m * stride);
            y[q] = v[0];
            UJ_UNROLL_4
            for (size_t k = 1; k < radix; k++)
                y[q + k * stride] = uj_mul_T(v[k], roots[k * p * stride]);
        }
    }
}

/* The forward transform of x, whose length has only small factors. Uses both x and spare, and
   returns the one that holds the result. */
static T *uj_fft_smooth_T(T *x, T *spare, size_t n, const T *roots) {
    for (size_t left = n, stride = 1; left > 1;) {
        size_t radix = left % 4 == 0 ? 4 : 2;
        while (left % radix != 0) radix++;
        left /= radix;
        switch (radix) { /* A constant lets the compiler keep a butterfly in registers. */
        case 2: uj_fft_pass_T(2, left, stride, x, spare, roots); break;
        case 3: uj_fft_pass_T(3, left, stride, x, spare, roots); break;
        case 4: uj_fft_pass_T(4, left, stride, x, spare, roots); break;
        case 5: uj_fft_pass_T(5, left, stride, x, spare, roots); break;
        default: uj_fft_pass_T(radix | 1, left, stride, x, spare, roots);
        }
        stride *= radix;
        T *done = spare;
        spare = x, x = done;
    }
    return x;
}

/* Transforms `count` rows of length n > 0. `padded` is n if that has only small factors. Otherwise
   it is such a number of at least 2 n - 1, for Bluestein's convolution. The scratch holds 3 times
   `padded` elements, or 5 times in the second case. */
static void uj_fft_T(size_t count, size_t n, size_t padded, bool inverse, const T *x, T *y,
                     void *scratch) {
    T *roots = scratch, *work = roots + padded, *spare = work + padded;
    T *filter = spare + padded, *chirp = padded == n ? filter : filter + padded;
    const R scale = inverse ? 1 / (R)n : 1;
    uj_fill_roots_T(roots, padded);
    if (padded != n) {
        for (size_t i = 0; i < padded; i++) work[i] = 0;
        for (uint64_t i = 0; i < n; i++) {
            chirp[i] = uj_root_T(i * i % (2 * n), 2 * n);
            work[i] = work[(padded - i) % padded] = uj_conj_T(chirp[i]) / (R)padded;
        }
        memcpy(filter, uj_fft_smooth_T(work, spare, padded, roots), padded * sizeof(T));
    }
    for (; count > 0; count--, x += n, y += n) {
        for (size_t i = 0; i < n; i++) work[i] = inverse ? uj_conj_T(x[i]) : x[i];
        if (padded != n) {
            for (size_t i = 0; i < padded; i++) work[i] = i < n ? uj_mul_T(work[i], chirp[i]) : 0;
            const T *spectrum = uj_fft_smooth_T(work, spare, padded, roots);
            for (size_t i = 0; i < padded; i++)
                work[i] = uj_conj_T(uj_mul_T(spectrum[i], filter[i]));
        }
        const T *result = uj_fft_smooth_T(work, spare, padded, roots);
        for (size_t i = 0; i < n; i++) {
            T value = padded == n ? result[i] : uj_mul_T(uj_conj_T(result[i]), chirp[i]);
            y[i] = (inverse ? uj_conj_T(value) : value) * scale;
        }
    }
}
