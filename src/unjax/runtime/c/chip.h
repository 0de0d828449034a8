/* What the processor has, and what the user asks for. */

#if defined(__GNUC__) && !defined(UNJAX_NO_VECTORS) && \
    (defined(__SSE2__) || defined(__ARM_NEON) || defined(__ARM_FEATURE_MVE) || \
     defined(__wasm_simd128__) || defined(__riscv_vector) || defined(__ALTIVEC__) || \
     defined(__VX__) || defined(__loongarch_sx) || defined(__mips_msa))
#define UJ_HAS_VECTORS 1
#else
#define UJ_HAS_VECTORS 0
#endif

/* Whether routines take forms that keep no large arrays. */
#if defined(UNJAX_SMALL_STACK) || !UJ_HAS_VECTORS
#define UJ_LEAN 1
#else
#define UJ_LEAN 0
#endif

/* Whether double would be computed in software. */
#if defined(UNJAX_NO_DOUBLE)
#define UJ_NO_DOUBLE UNJAX_NO_DOUBLE
#elif (defined(__arm__) && (!defined(__ARM_FP) || !(__ARM_FP & 8))) || defined(__XTENSA__) || \
    (defined(__riscv) && (!defined(__riscv_flen) || __riscv_flen < 64)) || \
    defined(__mips_single_float) || defined(__mips_soft_float)
#define UJ_NO_DOUBLE 1
#else
#define UJ_NO_DOUBLE 0
#endif

/* The size in bytes of a vector, and how many of them a tile of a product is wide. */
#if defined(__AVX512F__) && !UJ_LEAN
#define UJ_VECTOR_BYTES 64
#define UJ_TILE_VECTORS 4
#elif defined(__AVX__) && !UJ_LEAN
#define UJ_VECTOR_BYTES 32
#define UJ_TILE_VECTORS 2
#elif defined(__aarch64__)
#define UJ_VECTOR_BYTES 16
#define UJ_TILE_VECTORS 4
#else
#define UJ_VECTOR_BYTES 16
#define UJ_TILE_VECTORS 2
#endif

/* A local array. With UNJAX_SMALL_STACK it is in the spare part, at the end of the workspace. */
#if !defined(UNJAX_SMALL_STACK)
#define UJ_SPARE(workspace, offset) ((void)(workspace), (void)(offset), (char *)0)
#define UJ_ARRAY(type, name, count, place) type name[count]; (void)sizeof(place)
#elif defined(_OPENMP)
#error "UNJAX_SMALL_STACK is for one thread. Leave out -fopenmp."
#else
#define UJ_SPARE(workspace, offset) ((char *)(workspace) + (offset))
#define UJ_ARRAY(type, name, count, place) type *const name = (type *)(place)
#endif

#if defined(UNJAX_SMALL_STACK)
#define UJ_SPARE_BYTES(count) count
#else
#define UJ_SPARE_BYTES(count) 0
#endif
