/* Matrix products and convolutions, which are products whose left factor has overlapping rows. */

/* Points in memory: each axis is a count and then a step, the slowest first. */
typedef struct {
    size_t rank;
    const size_t *axes;
} uj_lattice;

#if defined(__cplusplus) /* The numbers last until the end of the statement. */
extern "C++" {
template <size_t count> struct uj_numbers {
    size_t axes[count];
    operator uj_lattice() const { return {count / 2, axes}; }
};
template <class... Size> static uj_numbers<sizeof...(Size)> uj_numbers_of(Size... sizes) {
    return {{(size_t)sizes...}};
}
}
#define UJ_AXES(...) uj_numbers_of(__VA_ARGS__)
#else
#define UJ_AXES(...) \
    ((uj_lattice){sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t) / 2, (size_t[]){__VA_ARGS__}})
#endif

UJ_INLINE size_t uj_lattice_count(uj_lattice lattice) {
    size_t count = 1;
    for (size_t axis = 0; axis < lattice.rank; axis++) count *= lattice.axes[2 * axis];
    return count;
}

UJ_INLINE size_t uj_lattice_offset(uj_lattice lattice, size_t index) {
    size_t offset = 0;
    for (size_t axis = lattice.rank - 1; axis > 0; index /= lattice.axes[2 * axis--])
        offset += index % lattice.axes[2 * axis] * lattice.axes[2 * axis + 1];
    return offset + index * lattice.axes[1];
}

/* The offsets of `count` points, from the one numbered `first`. */
static void uj_list_offsets(uj_lattice lattice, size_t first, size_t count, size_t *offsets) {
    const size_t run = lattice.axes[2 * lattice.rank - 2],
                 step = lattice.axes[2 * lattice.rank - 1];
    for (size_t done = 0, skipped = first % run; done < count; skipped = 0) {
        const size_t end = uj_smaller(done + run - skipped, count);
        for (size_t at = uj_lattice_offset(lattice, first + done); done < end; at += step)
            offsets[done++] = at;
    }
}

/* A left factor. Its element is at the sum of one offset from each lattice. */
typedef struct {
    const T *data;
    uj_lattice sets, rows, terms;
} uj_left_T;

/* Element (i, j) of a matrix is i * down + j * across after the offset of its set. Both steps are 0
   for the layout that uj_pack_T writes. */
typedef struct {
    const T *data;
    uj_lattice sets;
    size_t down, across;
} uj_right_T;

typedef struct {
    T *data;
    uj_lattice sets;
    size_t down;
} uj_result_T;

UJ_INLINE uj_left_T uj_as_left_T(const T *data, uj_lattice sets, uj_lattice rows,
                                 uj_lattice terms) {
    return UJ_MAKE(uj_left_T){data, sets, rows, terms};
}

UJ_INLINE uj_right_T uj_as_right_T(const T *data, uj_lattice sets, size_t down, size_t across) {
    return UJ_MAKE(uj_right_T){data, sets, down, across};
}

UJ_INLINE uj_result_T uj_as_result_T(T *data, uj_lattice sets, size_t down) {
    return UJ_MAKE(uj_result_T){data, sets, down};
}

/* The terms that are summed in one go. A panel of this depth fits the first-level cache, and so
   does one of twice the depth and half the width. */
#define UJ_PANEL_DEPTH 144

/* The most rows that use a panel before the next one is packed. */
#define UJ_BAND_ROWS 256

#define UJ_MOST_TILE_ROWS 8

#define UJ_STRIP_WIDTH_T (UJ_TILE_VECTORS * UJ_LANES_T)

/* The width of the next strip of columns: a whole tile's, half of that, or one vector. */
UJ_INLINE size_t uj_strip_width_T(size_t columns_left) {
    if (columns_left > UJ_STRIP_WIDTH_T - UJ_LANES_T) return UJ_STRIP_WIDTH_T;
    return columns_left > UJ_LANES_T ? UJ_STRIP_WIDTH_T / 2 : UJ_LANES_T;
}

/* Copies b[depth, width] into rows of `padded` elements. */
static void uj_pack_panel_T(size_t depth, size_t width, size_t padded, const T *b, size_t down,
                            size_t across, T *restrict panel) {
    if (width < padded) memset(panel, 0, depth * padded * sizeof(T));
    if (across != 1) {
        uj_transpose_T(width, depth, b, across, panel, padded);
        return;
    }
    for (size_t p = 0; p < depth; p++) {
        size_t j = 0;
        for (; j + UJ_LANES_T <= width; j += UJ_LANES_T)
            memcpy(panel + p * padded + j, b + p * down + j, sizeof(uj_vector_T));
        for (; j < width; j++) panel[p * padded + j] = b[p * down + j];
    }
}

/* Packs all of b[k, n], for many products to use. Each set takes up `room` elements. The lean
   product takes plain rows. */
static void uj_pack_T(uj_right_T b, size_t k, size_t n, size_t room, T *packed) {
    const size_t sets = uj_lattice_count(b.sets),
                 strips = (n + UJ_STRIP_WIDTH_T - 1) / UJ_STRIP_WIDTH_T;
    if (UJ_LEAN) {
        for (size_t set = 0; set < sets; set++)
            uj_pack_panel_T(k, n, n, b.data + uj_lattice_offset(b.sets, set), b.down, b.across,
                            packed + set * room);
        return;
    }
    UJ_OMP(omp parallel for schedule(static) if ((float)sets * k * n > 1e5f))
    for (size_t task = 0; task < sets * strips; task++) {
        const size_t set = task / strips,
                     end = uj_smaller((task % strips + 1) * UJ_STRIP_WIDTH_T, n);
        const T *const data = b.data + uj_lattice_offset(b.sets, set);
        for (size_t j = task % strips * UJ_STRIP_WIDTH_T, padded; j < end; j += padded) {
            padded = uj_strip_width_T(n - j);
            uj_pack_panel_T(k, uj_smaller(padded, n - j), padded, data + j * b.across, b.down,
                            b.across, packed + set * room + j * k);
        }
    }
}

/* What a tile of the result is made from. `ahead` is memory to fetch meanwhile, a line a term. */
typedef struct {
    const T *a;
    const size_t *rows, *terms;
    size_t depth;
    const T *b;
    size_t b_down;
    T *panel;
    const T *ahead;
    size_t ahead_down;
    T sign; /* Of what is added to the result. */
} uj_tile_T;

/* Sets a tile of c, or adds to it. The sums stay in registers. If it `packs`, it leaves a copy of b
   in the panel. */
UJ_INLINE void uj_multiply_tile_T(int height, int vectors, bool packs, const uj_tile_T *tile, T *c,
                                  size_t c_down, bool adding) {
    uj_vector_T sums[UJ_MOST_TILE_ROWS][UJ_TILE_VECTORS], line[UJ_TILE_VECTORS];
    const T *row[UJ_MOST_TILE_ROWS], *b = tile->b, *ahead = tile->ahead;
    const size_t b_down = tile->b_down, ahead_down = tile->ahead_down;
    const T sign = tile->sign;
    T *panel = tile->panel;
    UJ_UNROLL
    for (int i = 0; i < height; i++) {
        row[i] = tile->a + tile->rows[i];
        UJ_UNROLL
        for (int v = 0; v < vectors; v++) {
            sums[i][v] = uj_zeros_T();
            if (v * UJ_VECTOR_BYTES % 64 == 0) UJ_PREFETCH(c + i * c_down + v * UJ_LANES_T, 1);
        }
    }
    for (const size_t *term = tile->terms, *end = term + tile->depth; term < end; term++) {
        const size_t at = *term;
        UJ_UNROLL
        for (int v = 0; v < vectors; v++) {
            line[v] = uj_load_T(b + v * UJ_LANES_T);
            if (packs) uj_store_T(panel, line[v]), panel += UJ_LANES_T;
        }
        if (height == 6) UJ_PREFETCH(ahead, 0, 2), ahead += ahead_down;
        b += b_down;
        UJ_UNROLL
        for (int i = 0; i < height; i++) {
            UJ_UNROLL
            for (int v = 0; v < vectors; v++) sums[i][v] += row[i][at] * line[v];
        }
    }
    UJ_UNROLL
    for (int i = 0; i < height; i++, c += c_down) {
        UJ_UNROLL
        for (int v = 0; v < vectors; v++) {
            T *const out = c + v * UJ_LANES_T;
            uj_store_T(out, adding ? uj_load_T(out) + sign * sums[i][v] : sums[i][v]);
        }
    }
}

/* The rows of the next tile. Those of full width come in sixes and fours, which make any even
   number with none to spare. */
UJ_INLINE size_t uj_tile_height_T(size_t rows_left, size_t padded) {
    if (padded < UJ_STRIP_WIDTH_T) return UJ_MOST_TILE_ROWS;
    return rows_left <= 4 || rows_left == 7 || rows_left == 8 ? 4 : 6;
}

/* Each shape is a function of its own, so that its pointers all get registers. */
#define UJ_TILE_SHAPE_T(name, height, vectors, packs) \
    static UJ_NOINLINE void name(const uj_tile_T *tile, T *c, size_t c_down, bool adding) { \
        uj_multiply_tile_T(height, vectors, packs, tile, c, c_down, adding); \
    }
UJ_TILE_SHAPE_T(uj_packing_tile_T, 6, UJ_TILE_VECTORS, true)
UJ_TILE_SHAPE_T(uj_full_tile_T, 6, UJ_TILE_VECTORS, false)
UJ_TILE_SHAPE_T(uj_low_tile_T, 4, UJ_TILE_VECTORS, false)
UJ_TILE_SHAPE_T(uj_half_tile_T, UJ_MOST_TILE_ROWS, UJ_TILE_VECTORS / 2, false)
UJ_TILE_SHAPE_T(uj_thin_tile_T, UJ_MOST_TILE_ROWS, 1, false)
UJ_INLINE void uj_any_tile_T(size_t height, size_t padded, const uj_tile_T *tile, T *c,
                             size_t c_down, bool adding) {
    if (tile->panel) uj_packing_tile_T(tile, c, c_down, adding);
    else if (height == 6) uj_full_tile_T(tile, c, c_down, adding);
    else if (height == 4) uj_low_tile_T(tile, c, c_down, adding);
    else if (padded > UJ_LANES_T) uj_half_tile_T(tile, c, c_down, adding);
    else uj_thin_tile_T(tile, c, c_down, adding);
}

/* All the tiles of c[m, width] that one panel serves. The first few fetch the next panel. */
static void uj_sweep_T(size_t m, size_t width, size_t padded, uj_tile_T tile, T *c, size_t c_down,
                       bool adding) {
    const T *const ahead = tile.ahead;
    for (size_t top = 0, height, line = 0; top < m; top += height, tile.rows += height) {
        height = uj_tile_height_T(m - top, padded);
        tile.ahead = ahead + line;
        if (line + 64 / sizeof(T) < UJ_STRIP_WIDTH_T + 1) line += 64 / sizeof(T);
        if (top + height <= m && width == padded) {
            uj_any_tile_T(height, padded, &tile, c + top * c_down, c_down, adding);
        } else {
            uj_vector_T whole[UJ_MOST_TILE_ROWS * UJ_TILE_VECTORS];
            uj_any_tile_T(height, padded, &tile, (T *)whole, padded, false);
            for (size_t i = 0; i < uj_smaller(height, m - top); i++) {
                T *const out = c + (top + i) * c_down, *const sums = (T *)whole + i * padded;
                if (!adding) memcpy(out, sums, width * sizeof(T));
                else
                    for (size_t j = 0; j < width; j++) out[j] += tile.sign * sums[j];
            }
        }
        if (tile.panel) tile.b = tile.panel, tile.b_down = padded, tile.panel = NULL;
    }
}

/* The m rows from `top` and the columns from `first` to `end` of one product, of n in all. The
   operands start at their set. */
static void uj_packing_band_T(size_t top, size_t m, size_t first, size_t end, size_t n, size_t k,
                              const uj_left_T *a, const T *a_set, const uj_right_T *b,
                              const T *b_set, T *c, size_t c_down, bool subtracts) {
    uj_vector_T panel[UJ_PANEL_DEPTH * UJ_TILE_VECTORS];
    size_t rows[UJ_BAND_ROWS + UJ_MOST_TILE_ROWS], terms[2 * UJ_PANEL_DEPTH];
    const size_t deepest = UJ_PANEL_DEPTH * (n <= UJ_STRIP_WIDTH_T / 2 ? 2 : 1);
    const size_t panels = (k + deepest - 1) / deepest, most = (k + panels - 1) / panels;
    uj_list_offsets(a->rows, top, m, rows);
    for (size_t i = m; i < m + UJ_MOST_TILE_ROWS; i++) rows[i] = rows[m - 1];
    for (size_t p = 0; p < k; p += most) {
        const size_t depth = uj_smaller(most, k - p);
        uj_list_offsets(a->terms, p, depth, terms);
        for (size_t j = first, padded; j < end; j += padded) {
            padded = uj_strip_width_T(n - j);
            const size_t width = uj_smaller(padded, n - j);
            const bool is_last = j + padded >= end, is_packed = !b->down && !b->across;
            const size_t next_j = is_last ? first : j + padded;
            const size_t next_p = is_last && p + most < k ? p + most : p;
            uj_tile_T tile = {a_set, rows, terms, depth, b_set, b->down, NULL, b_set, b->down,
                              (T)(subtracts ? -1 : 1)};
            if (is_packed) {
                tile.b_down = tile.ahead_down = padded;
                tile.b += j * k + p * padded, tile.ahead += next_j * k + next_p * padded;
            } else {
                tile.b += p * b->down + j * b->across;
                tile.ahead += next_p * b->down + next_j * b->across;
                const bool is_whole = b->across == 1 && width == padded;
                const size_t height = uj_tile_height_T(m, padded);
                if (is_whole && height == 6 && m > 6) {
                    tile.panel = (T *)panel;
                } else if (!is_whole || m > UJ_MOST_TILE_ROWS) {
                    uj_pack_panel_T(depth, width, padded, tile.b, b->down, b->across, (T *)panel);
                    tile.b = (T *)panel, tile.b_down = padded;
                }
            }
            uj_sweep_T(m, width, padded, tile, c + top * c_down + j, c_down, subtracts || p > 0);
        }
    }
}

/* Adds to sums[4][4] the terms from p to `end`, of four rows and four columns. */
UJ_INLINE void uj_lean_tile_T(const T *const *rows, uj_lattice terms, const T *const *columns,
                              size_t down, size_t p, size_t end, T sums[4][4]) {
    const size_t run = terms.axes[2 * terms.rank - 2], step = terms.axes[2 * terms.rank - 1];
    while (p < end) {
        const size_t stop = uj_smaller(p - p % run + run, end);
        for (size_t at = uj_lattice_offset(terms, p); p < stop; p++, at += step) {
            UJ_UNROLL
            for (int i = 0; i < 4; i++) {
                UJ_UNROLL
                for (int j = 0; j < 4; j++) sums[i][j] += rows[i][at] * columns[j][p * down];
            }
        }
    }
}

/* What uj_packing_band_T does, with no copies. A tile at an edge repeats its last row or column. */
static void uj_lean_band_T(size_t top, size_t m, size_t first, size_t end, size_t n, size_t k,
                           const uj_left_T *a, const T *a_set, const uj_right_T *b, const T *b_set,
                           T *c, size_t c_down, bool subtracts) {
    const bool is_packed = !b->down && !b->across;
    const size_t down = is_packed ? n : b->down, across = is_packed ? 1 : b->across;
    for (const size_t bottom = top + m; top < bottom; top += 4) {
        const size_t height = uj_smaller(4, bottom - top);
        const T *rows[4], *columns[4];
        for (size_t i = 0; i < 4; i++)
            rows[i] = a_set + uj_lattice_offset(a->rows, uj_smaller(top + i, bottom - 1));
        for (size_t left = first; left < end; left += 4) {
            const size_t width = uj_smaller(4, end - left);
            for (size_t j = 0; j < 4; j++)
                columns[j] = b_set + uj_smaller(left + j, end - 1) * across;
            for (size_t p = 0; p < k; p += UJ_PANEL_DEPTH) {
                T sums[4][4] = {{0}}, *out = c + top * c_down + left;
                uj_lean_tile_T(rows, a->terms, columns, down, p, uj_smaller(p + UJ_PANEL_DEPTH, k),
                               sums);
                for (size_t i = 0; i < height; i++)
                    for (size_t j = 0, at = i * c_down; j < width; j++, at++)
                        out[at] = subtracts ? out[at] - sums[i][j]
                                  : p > 0   ? out[at] + sums[i][j]
                                            : sums[i][j];
            }
        }
    }
}

#define UJ_MULTIPLY_BAND_T (UJ_LEAN ? uj_lean_band_T : uj_packing_band_T)

/* c = a b, or c -= a b, for each set, with n columns. One of b's steps is 1, unless it is packed.
   The order of each sum does not depend on how the threads share the work. */
static void uj_product_T(size_t n, uj_left_T a, uj_right_T b, uj_result_T c, bool subtracts) {
    const size_t sets = uj_lattice_count(a.sets), m = uj_lattice_count(a.rows);
    const size_t k = uj_lattice_count(a.terms),
                 strips = (n + UJ_STRIP_WIDTH_T - 1) / UJ_STRIP_WIDTH_T;
    if (!sets || !m || !n || !k) {
        for (size_t row = 0; n && !subtracts && row < sets * m; row++)
            memset(c.data + uj_lattice_offset(c.sets, row / m) + row % m * c.down, 0,
                   n * sizeof(T));
        return;
    }
    const bool is_large = (float)sets * (m + UJ_MOST_TILE_ROWS) * n * k * sizeof(T) > 1e7f;
    const size_t threads = is_large ? (size_t)uj_free_threads() : 1,
                 wanted = threads > 1 ? 4 * threads : 1;
    if (threads == 1 && sets == 1 && m <= UJ_BAND_ROWS) { /* Even a team of one takes time. */
        UJ_MULTIPLY_BAND_T(0, m, 0, n, n, k, &a, a.data, &b, b.data, c.data, c.down, subtracts);
        return;
    }
    size_t bands = (m + UJ_BAND_ROWS - 1) / UJ_BAND_ROWS, groups = 1;
    while (sets * bands * groups < wanted && 2 * groups <= strips) groups *= 2;
    while (sets * bands * groups < wanted && m / bands >= 64) bands *= 2;
    const size_t height = ((m + bands - 1) / bands + 7) / 8 * 8, tasks = sets * bands * groups;
    uj_shares shares = {tasks, {0}};
    UJ_OMP(omp parallel if (threads > 1 && tasks > 1))
    {
        const uj_fp_mode mode = uj_flush_subnormals();
        for (uj_claim claim = {0, 0, 0}; uj_claim_task(&shares, threads, &claim);) {
            const size_t group = claim.task % groups, top = claim.task / groups % bands * height;
            const size_t set = claim.task / groups / bands;
            const size_t first = group * strips / groups * UJ_STRIP_WIDTH_T;
            const size_t end = uj_smaller((group + 1) * strips / groups * UJ_STRIP_WIDTH_T, n);
            if (top < m)
                UJ_MULTIPLY_BAND_T(top, uj_smaller(height, m - top), first, end, n, k, &a,
                                   a.data + uj_lattice_offset(a.sets, set), &b,
                                   b.data + uj_lattice_offset(b.sets, set),
                                   c.data + uj_lattice_offset(c.sets, set), c.down, subtracts);
        }
        uj_restore_subnormals(mode);
    }
}

/* The same, by a CBLAS library if UNJAX_CBLAS is defined. Each factor is a plain matrix, stored by
   rows or by columns, and each size fits an int. */
static void uj_large_product_T(size_t n, uj_left_T a, uj_right_T b, uj_result_T c, bool subtracts) {
#if defined(UNJAX_CBLAS)
    (void)uj_product_T;
    void CBLAS(gemm)(int, int, int, int, int, int, T, const T *, int, const T *, int, T, T *, int);
    enum { by_rows = 101, as_stored = 111 };
    const bool flip_a = a.terms.axes[1] != 1, flip_b = b.across != 1;
    for (size_t set = 0; set < uj_lattice_count(a.sets); set++)
        CBLAS(gemm)(by_rows, as_stored + flip_a, as_stored + flip_b, (int)a.rows.axes[0], (int)n,
                    (int)a.terms.axes[0], subtracts ? -1 : 1,
                    a.data + uj_lattice_offset(a.sets, set),
                    (int)(flip_a ? a.terms : a.rows).axes[1],
                    b.data + uj_lattice_offset(b.sets, set), (int)(flip_b ? b.across : b.down),
                    subtracts, c.data + uj_lattice_offset(c.sets, set), (int)c.down);
#else
    uj_product_T(n, a, b, c, subtracts);
#endif
}
