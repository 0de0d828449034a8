/* The k > 0 largest elements along the middle axis of x[outer, n, inner], by insertion. Most runs
   of a long row hold none of them, which one look at the whole run shows. */
static void uj_top_k_T(size_t outer, size_t n, size_t inner, size_t k, const T *x, T *values,
                       int32_t *indices) {
    enum { run = 64 };
    for (size_t lane = 0; lane < outer * inner; lane++) {
        const T *source = x + lane / inner * n * inner + lane % inner;
        size_t start = lane / inner * k * inner + lane % inner;
        T *best = values + start;
        int32_t *where = indices + start;
        for (size_t first = 0; first < n; first += run) {
            if (inner == 1 && first >= k && first + run <= n) {
                const T least = best[k - 1];
                T passed = 0;
                for (int i = 0; i < run; i++) passed |= source[first + i] > least;
                if (!passed) continue;
            }
            for (size_t i = first; i < uj_smaller(first + run, n); i++) {
                T value = source[i * inner];
                if (i >= k && value <= best[(k - 1) * inner]) continue;
                size_t at = uj_smaller(i, k - 1) * inner;
                for (; at > 0 && best[at - inner] < value; at -= inner)
                    best[at] = best[at - inner], where[at] = where[at - inner];
                best[at] = value, where[at] = (int32_t)i;
            }
        }
    }
}
