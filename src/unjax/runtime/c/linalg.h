/* Factorisations and solves of one real or complex matrix, stored by rows. They follow LAPACK's
   conventions for pivots and signs, and give NaN where JAX does. */

/* Sums over this many elements stay in registers, and keep the multipliers busy. */
#define UJ_STRIP_T (256 / sizeof(T))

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

UJ_INLINE void uj_subtract_strip_T(size_t width, size_t count, const T *factors, const T *rows,
                                   size_t down, T *y) {
    T sums[UJ_STRIP_T];
    for (size_t j = 0; j < width; j++) sums[j] = 0;
    for (size_t k = 0; k < count; k++) {
        UJ_OMP(omp simd)
        for (size_t j = 0; j < width; j++) sums[j] += uj_mul_T(factors[k], rows[k * down + j]);
    }
    UJ_OMP(omp simd)
    for (size_t j = 0; j < width; j++) y[j] -= sums[j];
}

/* y[width] -= factors[count] rows[count, width], where the rows are `down` apart. */
static void uj_subtract_rows_T(size_t width, size_t count, const T *factors, const T *rows,
                               size_t down, T *y) {
    size_t j = 0;
    for (; j + UJ_STRIP_T <= width; j += UJ_STRIP_T)
        uj_subtract_strip_T(UJ_STRIP_T, count, factors, rows + j, down, y + j);
    for (; j + UJ_STRIP_T / 4 <= width; j += UJ_STRIP_T / 4)
        uj_subtract_strip_T(UJ_STRIP_T / 4, count, factors, rows + j, down, y + j);
    for (; j + 2 <= width; j += 2) uj_subtract_strip_T(2, count, factors, rows + j, down, y + j);
    if (j < width) uj_subtract_strip_T(1, count, factors, rows + j, down, y + j);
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
    UJ_ROOMY_R sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += uj_square_R(uj_real_T(x[i]) / largest) + uj_square_R(uj_imag_T(x[i]) / largest);
    return largest * LIBM(sqrt)((R)sum);
}

/* What is above the diagonal is left as it is. Meanwhile that room holds the factor's adjoint,
   whose rows are found one by one. */
static void uj_cholesky_T(size_t n, const T *a, T *l) {
    for (size_t j = 0; j < n; j++) {
        T *row = l + j * n;
        for (size_t i = j; i < n; i++) row[i] = uj_conj_T(a[i * n + j]);
        uj_subtract_rows_T(n - j, j, row, l + j, n, row + j);
        if (!(uj_real_T(row[j]) > 0)) {
            uj_fill_nan_T(n * n, l);
            return;
        }
        const R root = LIBM(sqrt)(uj_real_T(row[j]));
        row[j] = root;
        UJ_OMP(omp simd)
        for (size_t i = j + 1; i < n; i++) row[i] /= root;
        for (size_t i = j + 1; i < n; i++) l[i * n + j] = uj_conj_T(row[i]);
    }
    for (size_t j = 0; j < n; j++)
        for (size_t i = j + 1; i < n; i++) l[j * n + i] = a[j * n + i];
}

/* Eliminates below the diagonal in the columns from `first` to `end`, and updates only those. */
static void uj_lu_panel_T(size_t m, size_t n, size_t first, size_t end, T *lu, int32_t *pivots,
                          int32_t *order) {
    for (size_t j = first; j < end; j++) {
        size_t pivot = j;
        R largest = uj_magnitude_T(lu[j * n + j]);
        for (size_t i = j + 1; i < m; i++) {
            R size = uj_magnitude_T(lu[i * n + j]);
            if (size > largest) pivot = i, largest = size;
        }
        int32_t displaced = order[j];
        pivots[j] = (int32_t)pivot, order[j] = order[pivot], order[pivot] = displaced;
        if (pivot != j) uj_exchange_T(n, lu + j * n, lu + pivot * n);
        const T *top = lu + j * n + j;
        for (size_t i = j + 1; i < m; i++) {
            T *row = lu + i * n + j;
            if (*top != 0) *row = uj_div_T(*row, *top);
            uj_add_scaled_T(end - j - 1, -*row, top + 1, row + 1);
        }
    }
}

static void uj_lu_T(size_t m, size_t n, const T *a, T *lu, int32_t *pivots, int32_t *order) {
    for (size_t i = 0; i < m * n; i++) lu[i] = a[i];
    for (size_t i = 0; i < m; i++) order[i] = (int32_t)i;
    for (size_t first = 0, end = 0; end < uj_smaller(m, n); first = end) {
        end = uj_smaller(first + 16, uj_smaller(m, n));
        uj_lu_panel_T(m, n, first, end, lu, pivots, order);
        for (size_t i = first + 1; i < m && end < n; i++)
            uj_subtract_rows_T(n - end, uj_smaller(i, end) - first, lu + i * n + first,
                               lu + first * n + end, n, lu + i * n + end);
    }
}

/* Replaces x[n, columns] by the solution of a y = x. The rows of each are `down` apart. */
static void uj_substitute_T(size_t n, size_t columns, bool lower, bool unit_diagonal, const T *a,
                            size_t a_down, T *x, size_t down) {
    for (size_t step = 0; step < n; step++) {
        size_t i = lower ? step : n - 1 - step, first = lower ? 0 : i + 1;
        const T *known = x + first * down, *factors = a + i * a_down + first;
        const T pivot = a[i * a_down + i];
        T *row = x + i * down;
        if (down == 1 && sizeof(T) == sizeof(R)) *row -= uj_dot_T(step, factors, known);
        else uj_subtract_rows_T(columns, step, factors, known, down, row);
        if (unit_diagonal) continue;
        UJ_OMP(omp simd)
        for (size_t j = 0; j < columns; j++) row[j] = uj_div_T(row[j], pivot);
    }
}

/* Solves a[n, n] x = b[n, width], a strip at a time, which stays in the cache. */
static void uj_triangular_solve_T(size_t n, size_t width, bool lower, bool unit_diagonal,
                                  const T *a, const T *b, T *x) {
    for (size_t i = 0; i < n * width; i++) x[i] = b[i];
    if (width <= UJ_STRIP_T) {
        if (width) uj_substitute_T(n, width, lower, unit_diagonal, a, n, x, width);
        return;
    }
    UJ_OMP(omp parallel for schedule(dynamic) if ((float)n * n * width > 4e6f))
    for (size_t j = 0; j < width; j += UJ_STRIP_T) {
        uj_fp_mode mode = uj_flush_subnormals();
        uj_substitute_T(n, uj_smaller(UJ_STRIP_T, width - j), lower, unit_diagonal, a, n, x + j,
                        width);
        uj_restore_subnormals(mode);
    }
}

/* Finds the reflector I - tau v v* whose adjoint takes x to a real multiple of the first axis. That
   multiple replaces x[0], and v, whose first element is 1, replaces the rest. Returns tau. */
static T uj_make_reflector_T(size_t n, T *x) {
    if (uj_largest_T(n - 1, x + 1) == 0 && uj_imag_T(x[0]) == 0) return 0;
    R beta = -LIBM(copysign)(uj_norm_T(n, x), uj_real_T(x[0]));
    T tau = (beta - x[0]) / beta, scale = uj_div_T(1, x[0] - beta);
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
    T *const columns = (T *)scratch;
    uj_transpose_T(m, n, a, n, columns, m);
    uj_qr_columns_T(m, n, columns, taus);
    uj_transpose_T(n, m, columns, m, packed, n);
}

/* The scratch holds m (count + 1) elements. */
static void uj_householder_product_T(size_t m, size_t n, size_t count, const T *a, const T *taus,
                                     T *q, void *scratch) {
    T *column = (T *)scratch, *columns = column + m;
    uj_transpose_T(m, count, a, n, columns, m);
    for (size_t j = 0; j < n; j++) {
        uj_q_column_T(m, count, columns, taus, j, column);
        for (size_t i = 0; i < m; i++) q[i * n + j] = column[i];
    }
}
