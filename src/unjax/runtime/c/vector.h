/* Vectors of the processor's own width, for routines that keep values in registers. */

typedef T uj_vector_T __attribute__((vector_size(UJ_VECTOR_BYTES)));

#define UJ_LANES_T (UJ_VECTOR_BYTES / sizeof(T))

UJ_INLINE uj_vector_T uj_load_T(const T *from) {
    uj_vector_T x;
    memcpy(&x, from, sizeof x);
    return x;
}

UJ_INLINE void uj_store_T(T *to, uj_vector_T x) { memcpy(to, &x, sizeof x); }
