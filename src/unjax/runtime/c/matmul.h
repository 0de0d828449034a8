/* Matrix products and convolutions. Matrices are stored by rows. */

#define UJ_TILE_ROWS 6

/* The terms that are summed in one go. A panel of this depth fits the first-level cache. */
#define UJ_PANEL_DEPTH 128

#define UJ_BLOCK_ROWS 264

typedef T uj_vector_T __attribute__((vector_size(UJ_VECTOR_BYTES)));

#define UJ_LANES_T (UJ_VECTOR_BYTES / sizeof(T))

/* Element (i, j) is data[i * down + j * across]. */
typedef struct {
    const T *data;
    size_t down, across;
} uj_matrix_T;

UJ_INLINE uj_matrix_T uj_from_corner_T(uj_matrix_T a, size_t i, size_t j) {
    a.data += i * a.down + j * a.across;
    return a;
}

/* Copies the first `depth` rows and `width` columns of b into rows of `padded` elements. */
static void uj_pack_T(T *restrict panel, size_t padded, uj_matrix_T b, size_t depth, size_t width) {
    if (width < padded) memset(panel, 0, depth * padded * sizeof(T));
    if (b.across != 1) {
        for (size_t j = 0; j < width; j++)
            for (size_t p = 0; p < depth; p++) panel[p * padded + j] = b.data[j * b.across + p];
        return;
    }
    for (size_t p = 0; p < depth; p++) {
        size_t j = 0;
        for (; j + UJ_LANES_T <= width; j += UJ_LANES_T)
            memcpy(panel + p * padded + j, b.data + p * b.down + j, UJ_VECTOR_BYTES);
        for (; j < width; j++) panel[p * padded + j] = b.data[p * b.down + j];
    }
}

/* c = a panel, or c += a panel, for a panel of `vectors` registers. The sums stay in registers. */
UJ_INLINE void uj_sweep_T(int vectors, size_t rows, size_t width, size_t depth, uj_matrix_T a,
                          const uj_vector_T *panel, T *c, size_t c_down, bool adding) {
    for (size_t top = 0; top < rows; top += UJ_TILE_ROWS) {
        uj_vector_T sums[UJ_TILE_ROWS][UJ_TILE_VECTORS];
        const T *row[UJ_TILE_ROWS];
        UJ_UNROLL
        for (int i = 0; i < UJ_TILE_ROWS; i++) {
            row[i] = a.data + uj_smaller(top + i, rows - 1) * a.down;
            UJ_UNROLL
            for (int v = 0; v < vectors; v++) sums[i][v] = (uj_vector_T){0};
        }
        for (size_t p = 0; p < depth; p++) {
            UJ_UNROLL
            for (int i = 0; i < UJ_TILE_ROWS; i++) {
                UJ_UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[i][v] += row[i][p * a.across] * panel[p * vectors + v];
            }
        }
        UJ_UNROLL
        for (int i = 0; i < UJ_TILE_ROWS; i++) {
            if (top + i >= rows) break;
            T *out = c + (top + i) * c_down;
            UJ_UNROLL
            for (int v = 0; v < vectors; v++) {
                uj_vector_T sum = sums[i][v], before;
                if (vectors == 1 && width < UJ_LANES_T) {
                    for (size_t j = 0; j < width; j++) out[j] = adding ? out[j] + sum[j] : sum[j];
                    continue;
                }
                if (adding) memcpy(&before, out + v * UJ_LANES_T, sizeof before), sum += before;
                memcpy(out + v * UJ_LANES_T, &sum, sizeof sum);
            }
        }
    }
}

/* One block of a product, at most a tile wide. */
static void uj_multiply_block_T(size_t rows, size_t columns, size_t k, uj_matrix_T a, uj_matrix_T b,
                                T *c, size_t c_down) {
    uj_vector_T panel[UJ_PANEL_DEPTH * UJ_TILE_VECTORS];
    bool full = columns == UJ_TILE_VECTORS * UJ_LANES_T;
    size_t step = full ? columns : UJ_LANES_T;
    for (size_t p = 0; p < k; p += UJ_PANEL_DEPTH) {
        for (size_t j = 0; j < columns; j += step) {
            size_t depth = uj_smaller(UJ_PANEL_DEPTH, k - p), width = uj_smaller(step, columns - j);
            uj_matrix_T slab = uj_from_corner_T(a, 0, p);
            uj_pack_T((T *)panel, step, uj_from_corner_T(b, p, j), depth, width);
            if (full)
                uj_sweep_T(UJ_TILE_VECTORS, rows, width, depth, slab, panel, c, c_down, p > 0);
            else
                uj_sweep_T(1, rows, width, depth, slab, panel, c + j, c_down, p > 0);
        }
    }
}

/* c[m, n] = a[m, k] b[k, n], for `count` sets of matrices and k > 0. A flipped operand is stored
   transposed. The order of each sum does not depend on the number of threads. */
static void uj_matmul_T(size_t count, size_t m, size_t n, size_t k, const T *a, bool flip_a,
                        const T *b, bool flip_b, T *c) {
    const size_t width = UJ_TILE_VECTORS * UJ_LANES_T, strips = (n + width - 1) / width;
    const size_t bands = (m + UJ_BLOCK_ROWS - 1) / UJ_BLOCK_ROWS, height = (m + bands - 1) / bands;
    const size_t blocks = count * bands * strips;
    UJ_OMP(omp parallel for schedule(dynamic) if (blocks > 1 && (double)count * m * n * k > 2e6))
    for (size_t block = 0; block < blocks; block++) {
        size_t j = block % strips * width, i = block / strips % bands * height;
        size_t set = block / strips / bands;
        uj_matrix_T left = {a + set * m * k, flip_a ? 1 : k, flip_a ? m : 1};
        uj_matrix_T right = {b + set * k * n, flip_b ? 1 : n, flip_b ? k : 1};
        uj_fp_mode mode = uj_flush_subnormals();
        if (i < m)
            uj_multiply_block_T(uj_smaller(height, m - i), uj_smaller(width, n - j), k,
                                uj_from_corner_T(left, i, 0), uj_from_corner_T(right, 0, j),
                                c + (set * m + i) * n + j, n);
        uj_restore_subnormals(mode);
    }
}

/* The same, by a CBLAS library if UNJAX_CBLAS is defined. Each size fits an int. */
static void uj_large_matmul_T(size_t count, int m, int n, int k, const T *a, bool flip_a,
                              const T *b, bool flip_b, T *c) {
#if defined(UNJAX_CBLAS)
    (void)uj_matmul_T;
    void CBLAS(gemm)(int, int, int, int, int, int, T, const T *, int, const T *, int, T, T *, int);
    enum { by_rows = 101, as_stored = 111 };
    for (size_t set = 0; set < count; set++)
        CBLAS(gemm)(by_rows, as_stored + flip_a, as_stored + flip_b, m, n, k, 1, a + set * m * k,
                    flip_a ? m : k, b + set * k * n, flip_b ? k : n, 0, c + set * m * n, n);
#else
    uj_matmul_T(count, m, n, k, a, flip_a, b, flip_b, c);
#endif
}

/* Up to UJ_TILE_ROWS rows of a product, a tile wide. It reads b where it lies. */
UJ_INLINE void uj_few_rows_T(int rows, size_t n, size_t k, uj_matrix_T a, const T *b, T *c) {
    for (size_t first = 0; first < k; first += UJ_PANEL_DEPTH) {
        uj_vector_T sums[UJ_TILE_ROWS][UJ_TILE_VECTORS] = {{{0}}}, line;
        for (size_t p = first; p < uj_smaller(first + UJ_PANEL_DEPTH, k); p++) {
            UJ_UNROLL
            for (int v = 0; v < UJ_TILE_VECTORS; v++) {
                memcpy(&line, b + p * n + v * UJ_LANES_T, sizeof line);
                UJ_UNROLL
                for (int i = 0; i < rows; i++)
                    sums[i][v] += a.data[i * a.down + p * a.across] * line;
            }
        }
        UJ_UNROLL
        for (int i = 0; i < rows; i++) {
            UJ_UNROLL
            for (int v = 0; v < UJ_TILE_VECTORS; v++) {
                T *out = c + i * n + v * UJ_LANES_T;
                if (first) memcpy(&line, out, sizeof line), sums[i][v] += line;
                memcpy(out, &sums[i][v], sizeof line);
            }
        }
    }
}

/* The product for sizes that are known only now. Any may be 0, and few rows need no panel. */
static void uj_any_matmul_T(size_t count, size_t m, size_t n, size_t k, const T *a, bool flip_a,
                            const T *b, bool flip_b, T *c) {
    const size_t width = UJ_TILE_VECTORS * UJ_LANES_T, strips = n / width;
    if (!count || !m || !n || !k) {
        if (count && m && n) memset(c, 0, count * m * n * sizeof(T));
        return;
    }
    if (m > UJ_TILE_ROWS || flip_b || n % width) {
        uj_matmul_T(count, m, n, k, a, flip_a, b, flip_b, c);
        return;
    }
    UJ_OMP(omp parallel for schedule(static) if ((double)count * n * k > 4e5))
    for (size_t block = 0; block < count * strips; block++) {
        const size_t set = block / strips, j = block % strips * width;
        const uj_matrix_T left = {a + set * m * k, flip_a ? 1 : k, flip_a ? m : 1};
        const T *const right = b + set * k * n + j;
        T *const out = c + set * m * n + j;
        const uj_fp_mode mode = uj_flush_subnormals();
        if (m == 1) uj_few_rows_T(1, n, k, left, right, out);
        if (m == 2) uj_few_rows_T(2, n, k, left, right, out);
        if (m == 3) uj_few_rows_T(3, n, k, left, right, out);
        if (m == 4) uj_few_rows_T(4, n, k, left, right, out);
        if (m == 5) uj_few_rows_T(5, n, k, left, right, out);
        if (m == 6) uj_few_rows_T(6, n, k, left, right, out);
        uj_restore_subnormals(mode);
    }
}

/* Points in memory: each axis is a count and then a step, the slowest first. */
typedef struct {
    int rank;
    const size_t *axes;
} uj_lattice;

UJ_INLINE size_t uj_lattice_offset(uj_lattice lattice, size_t index) {
    size_t offset = 0;
    for (int axis = lattice.rank - 1; axis >= 0; index /= lattice.axes[2 * axis--])
        offset += index % lattice.axes[2 * axis] * lattice.axes[2 * axis + 1];
    return offset;
}

/* A convolution as products of patches and a kernel[tap_count * run, features]. The patch at one of
   the `places` holds `run` neighbours from each of the `taps`. The scratch holds `tap_count`
   offsets and `chunk` patches. */
static void uj_convolve_T(const T *image, const T *kernel, T *out, uj_lattice places,
                          size_t place_count, uj_lattice taps, size_t tap_count, size_t run,
                          size_t features, size_t chunk, void *scratch) {
    uint64_t *offsets = scratch;
    T *patches = (T *)(offsets + tap_count);
    for (size_t tap = 0; tap < tap_count; tap++) offsets[tap] = uj_lattice_offset(taps, tap);
    for (size_t first = 0; first < place_count; first += chunk) {
        size_t rows = uj_smaller(chunk, place_count - first);
        for (size_t row = 0; row < rows; row++) {
            const T *corner = image + uj_lattice_offset(places, first + row);
            for (size_t tap = 0; tap < tap_count; tap++)
                memcpy(patches + (row * tap_count + tap) * run, corner + offsets[tap],
                       run * sizeof(T));
        }
        uj_matmul_T(1, rows, features, tap_count * run, patches, false, kernel, false,
                    out + first * features);
    }
}
