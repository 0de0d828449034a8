/* This code needs IEEE arithmetic: each operation rounded to its own type, in the order given. */
#if FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2 || \
    ((defined(__i386__) || (defined(__x86_64__) && defined(__GNUC__))) && \
     !defined(__SSE2_MATH__)) || \
    (defined(__x86_64__) && FLT_EVAL_METHOD < 0 && !defined(__clang__))
#error "Excess precision, as of the x87, gives wrong results here. On x86 add -msse2 -mfpmath=sse."
#elif defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(__NO_SIGNED_ZEROS__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Fast math gives wrong results here. Add -fno-fast-math after the other flags."
#elif defined(__GNUC__) && defined(__has_attribute)
#if __has_attribute(error)
/* Not every compiler has those macros, so this sees what the optimiser takes for granted. */
void uj_refuse_fast_math(void) __attribute__((
    error("Fast math gives wrong results here. Add -fno-fast-math after the other flags.")));
static __attribute__((used)) void uj_detect_fast_math(float x) {
    union { float f; uint32_t bits; } a = {x}, b = {x + 0.0f}, c = {x / 3}, d = {x * (1.0f / 3)};
    const bool is_nan = x != x, is_infinite = fabsf(x) == HUGE_VALF;
    if (__builtin_constant_p(is_nan) || __builtin_constant_p(is_infinite) ||
        __builtin_constant_p(a.bits == b.bits) || __builtin_constant_p(c.bits == d.bits))
        uj_refuse_fast_math();
}
#endif
#endif
