/* Eigenvalues of Hermitian matrices, and singular values. Input that is not finite gives NaN. */

/* (x, y) = (c x + s y, c y - conj(s) x) */
static void uj_rotate_T(size_t n, R c, T s, T *restrict x, T *restrict y) {
    UJ_OMP(omp simd)
    for (size_t i = 0; i < n; i++) {
        T first = x[i], second = y[i];
        x[i] = c * first + uj_mul_T(s, second);
        y[i] = c * second - uj_mul_T(uj_conj_T(s), first);
    }
}

/* Brings the largest element near 1 by a power of two, and returns the inverse of that factor. */
static R uj_normalize_T(size_t n, T *x) {
    R largest = uj_largest_T(n, x);
    if (largest == 0 || !uj_is_finite_R(largest)) return largest == 0 ? 1 : (R)NAN;
    R size = LIBM(ldexp)(1, LIBM(ilogb)(largest));
    for (size_t i = 0; i < n; i++) x[i] /= size;
    return size;
}

/* Reduces the Hermitian matrix whose columns are the rows of `a` to the real diagonals d and e.
   The reflectors stay in `a`, each one place after the diagonal. `w` is room for n elements. */
static void uj_tridiagonalize_T(size_t n, T *a, R *d, R *e, T *taus, T *w) {
    for (size_t j = 0; j < n; j++) {
        size_t size = n - 1 - j;
        d[j] = uj_real_T(a[j * n + j]);
        if (size == 0) break;
        T *v = a + j * n + j + 1, *rest = v + n, tau = taus[j] = uj_make_reflector_T(size, v);
        e[j] = uj_real_T(v[0]), v[0] = 1;
        for (size_t i = 0; i < size; i++) w[i] = uj_mul_T(tau, uj_dot_T(size, rest + i * n, v));
        uj_add_scaled_T(size, -uj_mul_T(tau, uj_dot_T(size, w, v)) / 2, v, w);
        for (size_t i = 0; i < size; i++) {
            uj_add_scaled_T(size, -uj_conj_T(w[i]), v, rest + i * n);
            uj_add_scaled_T(size, -uj_conj_T(v[i]), w, rest + i * n);
        }
    }
}

/* Diagonalises the 2 x 2 block at d[0], d[1] and e[0], with the eigenvalue of larger size first. */
static void uj_solve_pair_T(size_t n, R *d, R *e, T *vectors) {
    R sum = d[0] + d[1], difference = d[0] - d[1], twice = 2 * e[0];
    R root = LIBM(hypot)(difference, twice), x = -twice;
    R y = difference >= 0 ? difference + root : difference - root;
    R length = LIBM(copysign)(LIBM(hypot)(x, y), LIBM(fabs)(y) > LIBM(fabs)(x) ? y : x);
    bool turned = (sum < 0) == (difference < 0);
    uj_rotate_T(n, (turned ? -y : x) / length, (turned ? x : y) / length, vectors, vectors + n);
    R larger = (sum < 0 ? sum - root : sum + root) / 2;
    d[1] = d[0] / larger * d[1] - e[0] / larger * e[0];
    d[0] = larger, e[0] = 0;
}

/* One implicit QL sweep with Wilkinson's shift, from `far` to `near`; `step` leads away from `near`
   and is 1 or -1. The element of e between i and i + step is e[i + side]. */
static void uj_sweep_ql_T(size_t n, R *d, R *e, T *vectors, ptrdiff_t near, ptrdiff_t far,
                          ptrdiff_t step) {
    const ptrdiff_t side = step > 0 ? 0 : -1, width = (ptrdiff_t)n;
    R g = (d[near + step] - d[near]) / (2 * e[near + side]), s = 1, c = 1, p = 0;
    g = d[far] - d[near] + e[near + side] / (g + LIBM(copysign)(LIBM(hypot)(g, 1), g));
    for (ptrdiff_t i = far - step; i != near - step; i -= step) {
        R f = s * e[i + side], b = c * e[i + side];
        R r = g < 0 ? -LIBM(hypot)(g, f) : LIBM(hypot)(g, f);
        c = r == 0 ? 1 : g / r, s = r == 0 ? 0 : f / r;
        if (i + step != far) e[i + step + side] = r;
        g = d[i + step] - p;
        r = (d[i] - g) * s + 2 * c * b;
        p = s * r, d[i + step] = g + p, g = c * r - b;
        uj_rotate_T(n, c, s, vectors + (i + step) * width, vectors + i * width);
    }
    d[near] -= p, e[near + side] = g;
}

/* Whether e[i] is too small to matter; if so it becomes zero. */
UJ_INLINE bool uj_deflates_T(const R *d, R *e, ptrdiff_t i) {
    R rounding = R_EPSILON * R_EPSILON / 4 * LIBM(fabs)(d[i] * d[i + 1]);
    if (e[i] * e[i] <= rounding + R_TINY) e[i] = 0;
    return e[i] == 0;
}

/* Diagonalises a tridiagonal matrix, and rotates the rows of `vectors` along. The order of the
   steps is that of LAPACK's steqr, which decides the signs. Returns whether it converged. */
static bool uj_diagonalize_T(size_t n, R *d, R *e, T *vectors) {
    size_t sweeps_left = 30 * n;
    for (ptrdiff_t first = 0, last = 0; first < (ptrdiff_t)n; first = ++last) {
        while (last + 1 < (ptrdiff_t)n && !uj_deflates_T(d, e, last)) last++;
        const ptrdiff_t step = LIBM(fabs)(d[last]) < LIBM(fabs)(d[first]) ? -1 : 1;
        const ptrdiff_t end = step > 0 ? last : first, side = step > 0 ? 0 : -1;
        for (ptrdiff_t near = step > 0 ? first : last; near != end;) {
            ptrdiff_t far = near, low = near + side;
            while (far != end && !uj_deflates_T(d, e, far + side)) far += step;
            if (far == near) near += step;
            else if (far == near + step) uj_solve_pair_T(n, d + low, e + low, vectors + low * n);
            else if (sweeps_left-- == 0) return false;
            else uj_sweep_ql_T(n, d, e, vectors, near, far, step);
        }
    }
    return true;
}

/* From the lower triangle; the values ascend. The scratch holds (n + 3) n elements. */
static void uj_eigh_T(size_t n, const T *a, T *vectors, R *values, void *scratch) {
    T *taus = (T *)scratch, *w = taus + n, *rows = w + 2 * n;
    R *e = (R *)(w + n);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++)
            vectors[j * n + i] = a[i * n + j], vectors[i * n + j] = uj_conj_T(a[i * n + j]);
        vectors[i * n + i] = uj_real_T(a[i * n + i]);
    }
    R size = uj_normalize_T(n * n, vectors);
    uj_tridiagonalize_T(n, vectors, values, e, taus, w);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) rows[i * n + j] = i == j;
        for (size_t j = i; j-- > 0;)
            uj_reflect_T(n - 1 - j, taus[j], vectors + j * n + j + 1, rows + i * n + j + 1);
    }
    if (size != size || !uj_diagonalize_T(n, values, e, rows)) {
        uj_fill_nan_T(n * n, rows);
        size = NAN;
    }
    for (size_t i = 0; i < n; i++) {
        size_t least = i;
        for (size_t j = i + 1; j < n; j++) least = values[j] < values[least] ? j : least;
        uj_exchange_R(1, values + i, values + least);
        uj_exchange_T(n, rows + i * n, rows + least * n);
        values[i] *= size;
    }
    uj_transpose_T(n, n, rows, n, vectors, n);
}

/* Rotates pairs of the n rows of w[n, m] until all are orthogonal (Hestenes' method), and the rows
   of v[n, n] along, if there is one. Longer rows come first. Returns whether it converged. */
static bool uj_orthogonalize_T(size_t m, size_t n, T *w, T *v, R *squares) {
    const R tolerance = R_EPSILON * LIBM(sqrt)((R)m), negligible = R_TINY / R_EPSILON;
    for (int sweep = 0; sweep < 100; sweep++) {
        bool settled = true;
        for (size_t i = 0; i < n; i++) squares[i] = uj_real_T(uj_dot_T(m, w + i * m, w + i * m));
        for (size_t i = 0; i < n; i++) {
            size_t longest = i;
            for (size_t j = i + 1; j < n; j++)
                if (squares[j] > squares[longest]) longest = j;
            uj_exchange_R(1, squares + i, squares + longest);
            uj_exchange_T(m, w + i * m, w + longest * m);
            if (v) uj_exchange_T(n, v + i * n, v + longest * n);
            for (size_t j = i + 1; j < n; j++) {
                T overlap = uj_dot_T(m, w + j * m, w + i * m);
                R size = uj_abs_T(overlap), bound = LIBM(sqrt)(squares[i]) * LIBM(sqrt)(squares[j]);
                if (squares[j] < negligible || !(size > tolerance * bound)) continue;
                R ratio = (squares[i] - squares[j]) / (2 * size);
                R t = 1 / (ratio + LIBM(copysign)(LIBM(hypot)(ratio, 1), ratio));
                R c = 1 / LIBM(sqrt)(1 + t * t);
                uj_rotate_T(m, c, overlap / size * (c * t), w + i * m, w + j * m);
                if (v) uj_rotate_T(n, c, overlap / size * (c * t), v + i * n, v + j * n);
                squares[i] += t * size, squares[j] -= t * size, settled = false;
            }
        }
        if (settled) return true;
    }
    return false;
}

/* Of a[m, n] with m >= n. u[m, u_width] and vh[n, n] may both be NULL. The scratch holds
   (m + 1) (n + 1) elements. */
static void uj_svd_T(size_t m, size_t n, size_t u_width, const T *a, R *values, T *u, T *vh,
                     void *scratch) {
    T *taus = (T *)scratch, *column = taus + n, *w = column + m;
    uj_transpose_T(m, n, a, n, w, m);
    R size = uj_normalize_T(m * n, w);
    for (size_t i = 0; vh && i < n * n; i++) vh[i] = i % (n + 1) == 0;
    if (size != size || !uj_orthogonalize_T(m, n, w, vh, values)) size = NAN;
    for (size_t i = 0; i < n; i++) {
        values[i] = uj_norm_T(m, w + i * m) * size;
        if (i > 0) values[i] = uj_min_R(values[i], values[i - 1]);
    }
    if (!u || !vh) return;
    /* QR normalises the columns, and completes them to a basis where some are zero or missing. */
    uj_qr_columns_T(m, n, w, taus);
    for (size_t j = 0; j < u_width; j++) {
        uj_q_column_T(m, n, w, taus, j, column);
        for (size_t i = 0; i < m; i++) u[i * u_width + j] = column[i];
    }
    for (size_t i = 0; i < n * n; i++)
        vh[i] = uj_real_T(w[i / n * (m + 1)]) < 0 ? -uj_conj_T(vh[i]) : uj_conj_T(vh[i]);
    if (size != size) uj_fill_nan_T(m * u_width, u), uj_fill_nan_T(n * n, vh);
}
