/* Compares one float of a self-test. A NaN matches only a NaN, and an infinity only itself. */

static void uj_expect_T(uj_test *test, const char *what, size_t element, T got, T expected,
    T relative, T absolute) {
    if (got == expected || (got != got && expected != expected)) return;
    const T error = LIBM(fabs)(got - expected), size = LIBM(fabs)(expected);
    if (!(size <= R_HUGE && error <= relative * size + absolute))
        uj_fail(test, what, element, (float)error);
}
