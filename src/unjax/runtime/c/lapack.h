/* Factorisations of one large real matrix: LAPACK's if UNJAX_LAPACK is defined, and otherwise those
   of linalg.h and spectral.h. The scratch holds copies by columns, `room` elements for LAPACK to
   work in, and its integers. Fortran takes the length of each text after the other arguments. */

#if defined(UNJAX_LAPACK)
void LAPACK(syevd)(const char *, const char *, const int *, T *, const int *, T *, T *, const int *,
                   int *, const int *, int *, size_t, size_t);
#endif
/* The scratch holds n n + room elements, and 5 n + 3 integers. */
static void uj_large_eigh_T(int n, int room, const T *a, T *vectors, T *values, void *scratch) {
#if defined(UNJAX_LAPACK)
    const size_t count = (size_t)n * n;
    T *const copy = (T *)scratch, *const work = copy + count;
    int integers = 5 * n + 3, failure = 0;
    for (size_t i = 0; i < (size_t)n; i++)
        failure |= !uj_is_finite_T(uj_largest_T(i + 1, a + i * n));
    uj_transpose_T(n, n, a, n, copy, n);
    if (!failure)
        LAPACK(syevd)("v", "l", &n, copy, &n, values, work, &room, (int *)(work + room), &integers,
                      &failure, 1, 1);
    if (!failure) {
        uj_transpose_T(n, n, copy, n, vectors, n);
        return;
    }
#endif
    (void)room;
    uj_eigh_T(n, a, vectors, values, scratch);
}

#if defined(UNJAX_LAPACK)
void LAPACK(gesdd)(const char *, const int *, const int *, T *, const int *, T *, T *, const int *,
                   T *, const int *, T *, const int *, int *, int *, size_t);
#endif
/* The scratch holds m n + room elements, m u_width + n n more if u is wanted, and 8 n integers. */
static void uj_large_svd_T(int m, int n, int u_width, int room, const T *a, T *values, T *u, T *vh,
                           void *scratch) {
#if defined(UNJAX_LAPACK)
    T *const copy = (T *)scratch, *const left = copy + (size_t)m * n;
    T *const right = left + (u ? (size_t)m * u_width : 0);
    T *const work = right + (u ? (size_t)n * n : 0);
    const char *const vectors = !u ? "n" : u_width == n ? "s" : "a";
    int failure = !uj_is_finite_T(uj_largest_T((size_t)m * n, a));
    uj_transpose_T(m, n, a, n, copy, m);
    if (!failure)
        LAPACK(gesdd)(vectors, &m, &n, copy, &m, values, left, &m, right, &n, work, &room,
                      (int *)(work + room), &failure, 1);
    if (!failure) {
        if (u && vh)
            uj_transpose_T(u_width, m, left, m, u, u_width), uj_transpose_T(n, n, right, n, vh, n);
        return;
    }
#endif
    (void)room;
    uj_svd_T(m, n, u_width, a, values, u, vh, scratch);
}

#if defined(UNJAX_LAPACK)
void LAPACK(geqrf)(const int *, const int *, T *, const int *, T *, T *, const int *, int *);
#endif
/* The scratch holds m n + room elements. */
static void uj_large_geqrf_T(int m, int n, int room, const T *a, T *packed, T *taus,
                             void *scratch) {
#if defined(UNJAX_LAPACK)
    T *const copy = (T *)scratch;
    int failure;
    (void)uj_geqrf_T;
    uj_transpose_T(m, n, a, n, copy, m);
    LAPACK(geqrf)(&m, &n, copy, &m, taus, copy + (size_t)m * n, &room, &failure);
    uj_transpose_T(n, m, copy, m, packed, n);
#else
    (void)room;
    uj_geqrf_T(m, n, a, packed, taus, scratch);
#endif
}

#if defined(UNJAX_LAPACK)
void LAPACK(orgqr)(const int *, const int *, const int *, T *, const int *, const T *, T *,
                   const int *, int *);
#endif
/* For m >= n >= count. The scratch holds m (n + 1) + room elements. */
static void uj_large_householder_product_T(int m, int n, int count, int room, const T *a,
                                           const T *taus, T *q, void *scratch) {
#if defined(UNJAX_LAPACK)
    T *const copy = (T *)scratch;
    int failure;
    (void)uj_householder_product_T;
    uj_transpose_T(m, n, a, n, copy, m);
    LAPACK(orgqr)(&m, &n, &count, copy, &m, taus, copy + (size_t)m * n, &room, &failure);
    uj_transpose_T(n, m, copy, m, q, n);
#else
    (void)room;
    uj_householder_product_T(m, n, count, a, taus, q, scratch);
#endif
}
