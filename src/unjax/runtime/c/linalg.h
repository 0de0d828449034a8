/* Factorisations and solves of one real or complex matrix, stored by rows. They follow LAPACK's
   conventions for pivots and signs, and give NaN where JAX does. */

/* The sum of conj(x[i]) y[i], in independent parts that fill a vector. */
static T uj_dot_T(size_t n, const T *x, const T *y) {
    T parts[8] = {0}, sum = 0;
    size_t i = 0;
    for (; i + 8 <= n; i += 8)
        for (int j = 0; j < 8; j++) parts[j] += uj_mul_T(uj_conj_T(x[i + j]), y[i + j]);
    for (int j = 0; j < 8 && i > 0; j++) sum += parts[j];
    for (; i < n; i++) sum += uj_mul_T(uj_conj_T(x[i]), y[i]);
    return sum;
}

/* y += factor x */
static void uj_add_scaled_T(size_t n, T factor, const T *restrict x, T *restrict y) {
    UJ_OMP(omp simd)
    for (size_t i = 0; i < n; i++) y[i] += uj_mul_T(factor, x[i]);
}

static void uj_exchange_T(size_t n, T *x, T *y) {
    for (size_t i = 0; i < n; i++) {
        T held = x[i];
        x[i] = y[i], y[i] = held;
    }
}

static void uj_fill_nan_T(size_t n, T *x) {
    for (size_t i = 0; i < n * (sizeof(T) / sizeof(R)); i++) ((R *)x)[i] = (R)NAN;
}

/* From the first n columns of x[m, across] to y[n, m]. */
static void uj_transpose_T(size_t m, size_t n, size_t across, const T *x, T *y) {
    for (size_t i = 0; i < m; i++)
        for (size_t j = 0; j < n; j++) y[j * m + i] = x[i * across + j];
}

UJ_INLINE R uj_magnitude_T(T x) { return LIBM(fabs)(uj_real_T(x)) + LIBM(fabs)(uj_imag_T(x)); }

/* The largest magnitude, or NaN if there is one. */
static R uj_largest_T(size_t n, const T *x) {
    R largest = 0;
    for (size_t i = 0; i < n; i++) largest = uj_max_R(largest, uj_magnitude_T(x[i]));
    return largest;
}

/* The Euclidean norm, without overflow or underflow on the way. */
static R uj_norm_T(size_t n, const T *x) {
    R largest = uj_largest_T(n, x);
    if (largest == 0 || !uj_is_finite_R(largest)) return largest;
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += uj_square_R(uj_real_T(x[i]) / largest) + uj_square_R(uj_imag_T(x[i]) / largest);
    return largest * (R)sqrt(sum);
}

/* What is above the diagonal is left as it is. */
static void uj_cholesky_T(size_t n, const T *a, T *l) {
    for (size_t i = 0; i < n; i++) {
        T *row = l + i * n;
        for (size_t j = 0; j < i; j++)
            row[j] = (a[i * n + j] - uj_dot_T(j, l + j * n, row)) / uj_real_T(l[j * n + j]);
        R square = uj_real_T(a[i * n + i] - uj_dot_T(i, row, row));
        if (!(square > 0)) {
            uj_fill_nan_T(n * n, l);
            return;
        }
        row[i] = LIBM(sqrt)(square);
        for (size_t j = i + 1; j < n; j++) row[j] = a[i * n + j];
    }
}

static void uj_lu_T(size_t m, size_t n, const T *a, T *lu, int32_t *pivots, int32_t *order) {
    for (size_t i = 0; i < m * n; i++) lu[i] = a[i];
    for (size_t i = 0; i < m; i++) order[i] = (int32_t)i;
    for (size_t j = 0; j < uj_smaller(m, n); j++) {
        size_t pivot = j;
        for (size_t i = j + 1; i < m; i++)
            if (uj_magnitude_T(lu[i * n + j]) > uj_magnitude_T(lu[pivot * n + j])) pivot = i;
        int32_t displaced = order[j];
        pivots[j] = (int32_t)pivot, order[j] = order[pivot], order[pivot] = displaced;
        if (pivot != j) uj_exchange_T(n, lu + j * n, lu + pivot * n);
        const T *top = lu + j * n + j;
        for (size_t i = j + 1; i < m; i++) {
            T *row = lu + i * n + j;
            if (*top != 0) *row /= *top;
            uj_add_scaled_T(n - j - 1, -*row, top + 1, row + 1);
        }
    }
}

/* Solves a[n, n] x = b[n, width]. */
static void uj_triangular_solve_T(size_t n, size_t width, bool lower, bool unit_diagonal,
                                  const T *a, const T *b, T *x) {
    for (size_t step = 0; step < n; step++) {
        size_t i = lower ? step : n - 1 - step, first = lower ? 0 : i + 1;
        const T *known = x + first * width, *factors = a + i * n + first;
        T *row = x + i * width;
        for (size_t j = 0; j < width; j++) row[j] = b[i * width + j];
        if (width == 1 && sizeof(T) == sizeof(R)) {
            *row -= uj_dot_T(step, factors, known);
        } else {
            for (size_t j = 0; j < step; j++)
                uj_add_scaled_T(width, -factors[j], known + j * width, row);
        }
        for (size_t j = 0; j < width && !unit_diagonal; j++) row[j] /= a[i * n + i];
    }
}

/* Finds the reflector I - tau v v* whose adjoint takes x to a real multiple of the first axis. That
   multiple replaces x[0], and v, whose first element is 1, replaces the rest. Returns tau. */
static T uj_make_reflector_T(size_t n, T *x) {
    if (uj_largest_T(n - 1, x + 1) == 0 && uj_imag_T(x[0]) == 0) return 0;
    R beta = -LIBM(copysign)(uj_norm_T(n, x), uj_real_T(x[0]));
    T tau = (beta - x[0]) / beta, scale = 1 / (x[0] - beta);
    for (size_t i = 1; i < n; i++) x[i] = uj_mul_T(x[i], scale);
    x[0] = beta;
    return tau;
}

/* x = (I - tau v v*) x. v[0] counts as 1. */
static void uj_reflect_T(size_t n, T tau, const T *v, T *x) {
    if (tau == 0) return;
    T factor = -uj_mul_T(tau, x[0] + uj_dot_T(n - 1, v + 1, x + 1));
    x[0] += factor;
    uj_add_scaled_T(n - 1, factor, v + 1, x + 1);
}

/* QR in place, of n columns of length m that lie one after the other. */
static void uj_qr_columns_T(size_t m, size_t n, T *columns, T *taus) {
    for (size_t j = 0; j < uj_smaller(m, n); j++) {
        T *v = columns + j * m + j;
        taus[j] = uj_make_reflector_T(m - j, v);
        for (size_t i = j + 1; i < n; i++)
            uj_reflect_T(m - j, uj_conj_T(taus[j]), v, columns + i * m + j);
    }
}

/* Column `index` of the product of `count` reflectors, stored as uj_qr_columns_T leaves them. */
static void uj_q_column_T(size_t m, size_t count, const T *columns, const T *taus, size_t index,
                          T *q) {
    for (size_t i = 0; i < m; i++) q[i] = i == index;
    for (size_t j = uj_smaller(count, index + 1); j-- > 0;)
        uj_reflect_T(m - j, taus[j], columns + j * m + j, q + j);
}

/* The scratch holds m n elements. */
static void uj_geqrf_T(size_t m, size_t n, const T *a, T *packed, T *taus, void *scratch) {
    uj_transpose_T(m, n, n, a, scratch);
    uj_qr_columns_T(m, n, scratch, taus);
    uj_transpose_T(n, m, m, scratch, packed);
}

/* The scratch holds m (count + 1) elements. */
static void uj_householder_product_T(size_t m, size_t n, size_t count, const T *a, const T *taus,
                                     T *q, void *scratch) {
    T *column = scratch, *columns = column + m;
    uj_transpose_T(m, count, n, a, columns);
    for (size_t j = 0; j < n; j++) {
        uj_q_column_T(m, count, columns, taus, j, column);
        for (size_t i = 0; i < m; i++) q[i * n + j] = column[i];
    }
}
