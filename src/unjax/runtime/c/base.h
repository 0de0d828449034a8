/* Types, compiler hints and the floating-point mode. */

#if defined(__GNUC__)
#define UJ_INLINE static inline __attribute__((always_inline, unused))
#else
#define UJ_INLINE static inline
#endif

#if defined(__GNUC__)
#define UJ_NOINLINE __attribute__((noinline, unused))
#else
#define UJ_NOINLINE
#endif

#if defined(__GNUC__)
#define UJ_STATIC static __attribute__((unused))
#else
#define UJ_STATIC static
#endif

#define UJ_APART static UJ_NOINLINE

/* Unrolls a short loop early enough for the loop around it to be vectorised. Clang needs no
   telling. */
#if defined(__GNUC__) && !defined(__clang__)
#define UJ_UNROLL _Pragma("GCC unroll 32")
#define UJ_UNROLL_4 _Pragma("GCC unroll 4")
#else
#define UJ_UNROLL
#define UJ_UNROLL_4
#endif

/* No macro tells of -fopenmp-simd, so the pragmas stand wherever their warning can be silenced. */
#if defined(_OPENMP) || defined(__clang__) || \
    (defined(__GNUC__) && (!defined(__cplusplus) || __GNUC__ >= 13))
#define UJ_OMP(...) _Pragma(#__VA_ARGS__)
#else
#define UJ_OMP(...)
#endif

/* For a loop that adds to a row of sums. Unrolled, it spends next to nothing on counting. */
#if UJ_HAS_VECTORS || defined(__OPTIMIZE_SIZE__)
#define UJ_SIMD_OR_UNROLL UJ_OMP(omp simd)
#else
#define UJ_SIMD_OR_UNROLL UJ_UNROLL
#endif

/* Marks a function that takes one value at a time. A loop that calls it keeps its vectors. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__x86_64__)
#define UJ_LANEWISE UJ_OMP(omp declare simd notinbranch) static UJ_NOINLINE __attribute__((const))
#else
#define UJ_LANEWISE UJ_INLINE
#endif

#if defined(__GNUC__)
#define UJ_PREFETCH(...) __builtin_prefetch(__VA_ARGS__)
#else
#define UJ_PREFETCH(...) (void)0
#endif

/* Stands before the braces of a struct's value. */
#if defined(__cplusplus)
#define UJ_MAKE(type) type
#else
#define UJ_MAKE(type) (type)
#endif

#define UJ_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

UJ_INLINE size_t uj_smaller(size_t a, size_t b) { return a < b ? a : b; }

/* XLA reads and writes subnormal numbers as zero. The mode belongs to a thread. */
typedef uint64_t uj_fp_mode;

UJ_INLINE uj_fp_mode uj_get_fp_mode(void) {
    uj_fp_mode mode = 0;
#if defined(__GNUC__) && defined(__SSE2__)
    uint32_t control;
    __asm__ volatile("stmxcsr %0" : "=m"(control));
    mode = control;
#elif defined(__GNUC__) && defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

UJ_INLINE void uj_restore_subnormals(uj_fp_mode mode) {
#if defined(__GNUC__) && defined(__SSE2__)
    uint32_t control = (uint32_t)mode;
    __asm__ volatile("ldmxcsr %0" : : "m"(control) : "memory");
#elif defined(__GNUC__) && defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#else
    (void)mode;
#endif
}

UJ_INLINE uj_fp_mode uj_flush_subnormals(void) {
    uj_fp_mode before = uj_get_fp_mode();
#if defined(__aarch64__)
    uj_restore_subnormals(before | 1u << 24);
#else
    uj_restore_subnormals(before | 0x8040u);
#endif
    return before;
}
