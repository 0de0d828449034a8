/* Sharing work among threads. All of it also builds without OpenMP. */

/* The threads that a parallel loop would get here. */
UJ_INLINE int uj_free_threads(void) {
#if defined(_OPENMP)
    int omp_in_parallel(void), omp_get_max_threads(void);
    return omp_in_parallel() ? 1 : omp_get_max_threads();
#else
    return 1;
#endif
}

UJ_INLINE int uj_team(int most) { return uj_free_threads() < most ? uj_free_threads() : most; }

/* The number of this thread, among those of the innermost parallel loop. */
UJ_INLINE size_t uj_this_thread(void) {
#if defined(_OPENMP)
    int omp_get_thread_num(void);
    return (size_t)omp_get_thread_num();
#else
    return 0;
#endif
}

#define UJ_MOST_SHARES 128

/* Tasks, in shares that each go to the first thread that asks. */
typedef struct {
    size_t tasks;
    unsigned char taken[UJ_MOST_SHARES];
} uj_shares;

/* How far one thread has come. It starts as zeros. */
typedef struct {
    size_t task, end, shares_seen;
} uj_claim;

/* Finds a thread's next task, if any is left. It begins with the part that a static schedule would
   give it, whose data is likely in its cache. Then it helps the others, from their far ends. */
static bool uj_claim_task(uj_shares *shares, size_t threads, uj_claim *claim) {
    if (++claim->task < claim->end) return true;
    const size_t count = uj_smaller(shares->tasks, UJ_MOST_SHARES), thread = uj_this_thread();
    const size_t first = thread * count / threads, own = (thread + 1) * count / threads - first;
    while (claim->shares_seen < count) {
        const size_t seen = claim->shares_seen++;
        const size_t share = (first + (seen < own ? seen : count - 1 - (seen - own))) % count;
        unsigned char was_taken = 0;
#if defined(_OPENMP)
        was_taken = __atomic_exchange_n(&shares->taken[share], 1, __ATOMIC_RELAXED);
#endif
        claim->task = share * shares->tasks / count,
        claim->end = (share + 1) * shares->tasks / count;
        if (!was_taken) return true;
    }
    return false;
}
