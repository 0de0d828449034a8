/* The CBLAS product, for matrices stored by rows, in terms of Fortran's, which has columns.
   `targets/c/blas.py` sets the pointer once the library is loaded. */
void (*unjax_gemm_T)(const char *, const char *, const int *, const int *, const int *, const T *,
                     const T *, const int *, const T *, const int *, const T *, T *, const int *);

static inline void CBLAS(gemm)(int order, int flip_a, int flip_b, int m, int n, int k, T alpha,
                               const T *a, int a_down, const T *b, int b_down, T beta, T *c,
                               int c_down) {
    enum { as_stored = 111 };
    (void)order;
    unjax_gemm_T(flip_b == as_stored ? "n" : "t", flip_a == as_stored ? "n" : "t", &n, &m, &k,
                 &alpha, b, &b_down, a, &a_down, &beta, c, &c_down);
}
