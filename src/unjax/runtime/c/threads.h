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
        UJ_OMP(omp atomic capture)
        { was_taken = shares->taken[share]; shares->taken[share] = 1; }
#endif
        if (was_taken) continue;
        claim->task = share * shares->tasks / count;
        claim->end = (share + 1) * shares->tasks / count;
        return true;
    }
    return false;
}

/* Whether threads pay for a short loop that runs again and again. On a busy machine they do not:
   each barrier then waits for a thread that has no core. */
typedef struct {
    bool uses_threads;
    unsigned runs;
    double started, alone, credit; /* Seconds. The credit is what threads have gained of late. */
} uj_pace;

UJ_INLINE double uj_seconds(void) {
#if defined(_OPENMP)
    double omp_get_wtime(void);
    return omp_get_wtime();
#else
    return 0;
#endif
}

/* Now and then the loop runs alone twice, the second time with its data in this core's cache. */
UJ_INLINE void uj_start_run(uj_pace *pace) {
    pace->uses_threads = pace->runs % 1024 >= 2 && pace->credit >= 0;
    pace->started = uj_seconds();
}

/* After a loss it runs alone for 16 times as long, and then tries again. */
UJ_INLINE void uj_end_run(uj_pace *pace) {
    const double taken = uj_seconds() - pace->started, most = 64 * pace->alone;
    if (!pace->uses_threads) pace->alone = taken;
    pace->credit += pace->uses_threads ? pace->alone - taken : taken / 16;
    pace->credit = pace->credit < most ? pace->credit : most;
    pace->runs++;
}

#if defined(_OPENMP) && defined(__GNUC__)
#define UJ_START_RUN(pace) static __thread uj_pace pace; uj_start_run(&pace)
#define UJ_END_RUN(pace) uj_end_run(&pace)
#else
#define UJ_START_RUN(pace) const uj_pace pace = {false, 0, 0, 0, 0}
#define UJ_END_RUN(pace) (void)pace
#endif
