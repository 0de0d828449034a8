/* Compares a library's results with the reference values. */

typedef struct {
    void (*report)(const char *what, size_t element, float error);
    const char *last; /* The array that failed last. Its other elements are not reported. */
    int failures;
} uj_test;

UJ_INLINE void uj_fail(uj_test *test, const char *what, size_t element, float error) {
    if (what == test->last) return;
    test->last = what;
    test->failures++;
    if (test->report) test->report(what, element, error);
}

/* The pattern repeats until the array is full. */
UJ_INLINE void uj_fill(void *array, size_t bytes, const void *pattern, size_t period) {
    for (size_t done = 0; done < bytes; done += period)
        memcpy((char *)array + done, pattern, uj_smaller(period, bytes - done));
}

UJ_INLINE void uj_expect_same(uj_test *test, const char *what, size_t element, uint64_t got,
                              uint64_t expected) {
    const uint64_t apart = got - expected < expected - got ? got - expected : expected - got;
    if (apart) uj_fail(test, what, element, (float)(uint32_t)(apart >> 32 ? UINT32_MAX : apart));
}
