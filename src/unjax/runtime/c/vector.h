/* Vectors of the processor's own width, for routines that keep values in registers. */

#if UJ_HAS_VECTORS
typedef T uj_vector_T __attribute__((vector_size(UJ_VECTOR_BYTES)));
#else
typedef T uj_vector_T;
#endif

#define UJ_LANES_T (sizeof(uj_vector_T) / (T_BITS / 8))

UJ_INLINE uj_vector_T uj_zeros_T(void) {
    const uj_vector_T zeros = {0};
    return zeros;
}

UJ_INLINE uj_vector_T uj_load_T(const T *from) {
#if UJ_HAS_VECTORS
    uj_vector_T x;
    memcpy(&x, from, sizeof x);
    return x;
#else
    return *from;
#endif
}

UJ_INLINE void uj_store_T(T *to, uj_vector_T x) {
#if UJ_HAS_VECTORS
    memcpy(to, &x, sizeof x);
#else
    *to = x;
#endif
}
