/* Transposes in squares that fill a cache line each way. */

#define UJ_SQUARE_T (64 / sizeof(T))

/* Each round interleaves the first half of the rows with the second, which compilers vectorise. */
UJ_INLINE void uj_transpose_square_T(const T *x, size_t x_down, T *y, size_t y_down) {
    enum { side = UJ_SQUARE_T, half = side * side / 2 };
    T even[side * side], odd[side * side];
    T *from = even, *to = odd;
    UJ_UNROLL
    for (int i = 0; i < side; i++) memcpy(from + i * side, x + i * x_down, sizeof(T[side]));
    UJ_UNROLL
    for (int round = 1; round < side; round *= 2) {
        UJ_OMP(omp simd)
        for (int i = 0; i < half; i++) to[2 * i] = from[i], to[2 * i + 1] = from[i + half];
        T *const done = to;
        to = from, from = done;
    }
    UJ_UNROLL
    for (int i = 0; i < side; i++) memcpy(y + i * y_down, from + i * side, sizeof(T[side]));
}

/* y[j, i] = x[i, j] for x[m, n]. The rows of each are `down` apart. */
static void uj_transpose_T(size_t m, size_t n, const T *x, size_t x_down, T *y, size_t y_down) {
    const size_t side = UJ_SQUARE_T;
    if (UJ_LEAN || m < side || n < side) {
        for (size_t i = 0; i < m; i++)
            for (size_t j = 0; j < n; j++) y[j * y_down + i] = x[i * x_down + j];
        return;
    }
    for (size_t top = 0; top < m; top += side) {
        for (size_t left = 0; left < n; left += side) {
            /* The last square overlaps the one before it. */
            const size_t i = uj_smaller(top, m - side), j = uj_smaller(left, n - side);
            uj_transpose_square_T(x + i * x_down + j, x_down, y + j * y_down + i, y_down);
        }
    }
}
