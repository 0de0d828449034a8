/* Factorisations and solves of one large real matrix, with most of their work in products. They
   give what those of linalg.h give. */

/* Up to this many rows are done one by one. */
#define UJ_BLOCK_ROWS 16

/* Where to halve more than UJ_BLOCK_ROWS rows. */
UJ_INLINE size_t uj_half_of_rows(size_t n) {
    return (n / 2 + UJ_BLOCK_ROWS - 1) / UJ_BLOCK_ROWS * UJ_BLOCK_ROWS;
}

/* c[m, n] -= a[m, k] b[k, n]. The rows of b and of c are `down` apart. */
static void uj_subtract_product_T(size_t m, size_t n, size_t k, const T *a, size_t a_down,
                                  size_t a_across, const T *b, T *c, size_t down) {
    uj_product_T(n, uj_as_left_T(a, UJ_AXES(1, 0), UJ_AXES(m, a_down), UJ_AXES(k, a_across)),
                 uj_as_right_T(b, UJ_AXES(1, 0), down, 1), uj_as_result_T(c, UJ_AXES(1, 0), down),
                 true);
}

/* Replaces x[n, columns] by the solution of a y = x. */
static void uj_solve_by_halves_T(size_t n, size_t columns, bool lower, bool unit_diagonal,
                                 const T *a, size_t a_down, T *x, size_t down) {
    if (n <= UJ_BLOCK_ROWS) {
        uj_substitute_T(n, columns, lower, unit_diagonal, a, a_down, x, down);
        return;
    }
    const size_t known = uj_half_of_rows(n), rest = n - known;
    const size_t first = lower ? 0 : rest, second = lower ? known : 0;
    uj_solve_by_halves_T(known, columns, lower, unit_diagonal, a + first * (a_down + 1), a_down,
                         x + first * down, down);
    uj_subtract_product_T(rest, columns, known, a + second * a_down + first, a_down, 1,
                          x + first * down, x + second * down, down);
    uj_solve_by_halves_T(rest, columns, lower, unit_diagonal, a + second * (a_down + 1), a_down,
                         x + second * down, down);
}

/* Solves a[n, n] x = b[n, width], a strip at a time, which stays in the cache. */
static void uj_large_triangular_solve_T(size_t n, size_t width, bool lower, bool unit_diagonal,
                                        const T *a, const T *b, T *x) {
    UJ_OMP(omp parallel for schedule(dynamic) if (width > UJ_STRIP_T && n * n > 2000000 / width))
    for (size_t j = 0; j < width; j += UJ_STRIP_T) {
        const size_t columns = uj_smaller(UJ_STRIP_T, width - j);
        const uj_fp_mode mode = uj_flush_subnormals();
        for (size_t i = 0; i < n; i++)
            memcpy(x + i * width + j, b + i * width + j, columns * sizeof(T));
        uj_solve_by_halves_T(n, columns, lower, unit_diagonal, a, n, x + j, width);
        uj_restore_subnormals(mode);
    }
}

/* Finds the rows from `first` to `end` of the upper factor u[n, n], `step` at a time, once the
   earlier rows have been taken off them. Returns false if the matrix is not positive definite. */
static bool uj_cholesky_rows_T(size_t n, size_t first, size_t end, size_t step, T *u) {
    for (size_t top = first; top < end; top += step) {
        const size_t count = uj_smaller(step, end - top);
        T *const corner = u + top * (n + 1), *const above = u + first * n + top;
        if (step > 1) {
            uj_subtract_product_T(count, n - top, top - first, above, 1, n, above, corner, n);
            const size_t next = step > UJ_BLOCK_ROWS ? UJ_BLOCK_ROWS : 1;
            if (!uj_cholesky_rows_T(n, top, top + count, next, u)) return false;
            continue;
        }
        T factors[UJ_BLOCK_ROWS];
        for (size_t k = 0; k < top - first; k++) factors[k] = above[k * n];
        uj_subtract_rows_T(n - top, top - first, factors, above, n, corner);
        if (!(*corner > 0)) return false;
        const T root = *corner = LIBM(sqrt)(*corner);
        UJ_OMP(omp simd)
        for (size_t i = 1; i < n - top; i++) corner[i] /= root;
    }
    return true;
}

/* The scratch holds n n elements. */
static void uj_large_cholesky_T(size_t n, const T *a, T *l, void *scratch) {
    T *const upper = (T *)scratch;
    uj_transpose_T(n, n, a, n, upper, n);
    if (!uj_cholesky_rows_T(n, 0, n, 4 * UJ_BLOCK_ROWS, upper)) {
        uj_fill_nan_T(n * n, l);
        return;
    }
    uj_transpose_T(n, n, upper, n, l, n);
    for (size_t i = 0; i < n; i++)
        memcpy(l + i * (n + 1) + 1, a + i * (n + 1) + 1, (n - 1 - i) * sizeof(T));
}

/* Applies the elimination of the columns from `first` to `middle` to those from there to `end`. */
static void uj_lu_update_T(size_t m, size_t n, size_t first, size_t middle, size_t end, T *lu) {
    T *const right = lu + first * n + middle;
    uj_solve_by_halves_T(middle - first, end - middle, true, true, lu + first * (n + 1), n, right,
                         n);
    if (middle < m)
        uj_subtract_product_T(m - middle, end - middle, middle - first, lu + middle * n + first, n,
                              1, right, lu + middle * (n + 1), n);
}

static void uj_lu_by_halves_T(size_t m, size_t n, size_t first, size_t end, T *lu, int32_t *pivots,
                              int32_t *order) {
    if (end - first <= UJ_BLOCK_ROWS) {
        uj_lu_panel_T(m, n, first, end, lu, pivots, order);
        return;
    }
    const size_t middle = first + uj_half_of_rows(end - first);
    uj_lu_by_halves_T(m, n, first, middle, lu, pivots, order);
    uj_lu_update_T(m, n, first, middle, end, lu);
    uj_lu_by_halves_T(m, n, middle, end, lu, pivots, order);
}

static void uj_large_lu_T(size_t m, size_t n, const T *a, T *lu, int32_t *pivots, int32_t *order) {
    memcpy(lu, a, m * n * sizeof(T));
    for (size_t i = 0; i < m; i++) order[i] = (int32_t)i;
    uj_lu_by_halves_T(m, n, 0, uj_smaller(m, n), lu, pivots, order);
    if (m < n) uj_lu_update_T(m, n, 0, m, n, lu);
}
