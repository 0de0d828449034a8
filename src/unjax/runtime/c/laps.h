/* Times the nests of a function for `explain`. No C that is saved has this. */
#include <time.h>

/* The time and the turns of each nest. The first is for what lies outside them all. */
double unjax_lap_seconds[UNJAX_LAPS];
double unjax_lap_counts[UNJAX_LAPS];

/* Each thread has two clocks: one for the function, and one for the tile that it is working on. */
static void unjax_lap(size_t in_tile, size_t nest) {
    static _Thread_local struct timespec last[2];
    static _Thread_local size_t running[2];
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    const double taken = (double)(now.tv_sec - last[in_tile].tv_sec) +
                         (double)(now.tv_nsec - last[in_tile].tv_nsec) * 1e-9;
#pragma omp atomic
    unjax_lap_seconds[running[in_tile]] += taken;
#pragma omp atomic
    unjax_lap_counts[running[in_tile]] += 1;
    last[in_tile] = now, running[in_tile] = nest;
}

/* The seconds that a lap itself takes. */
double unjax_lap_cost(void) {
    double least = 1;
    for (int attempt = 0; attempt < 8; attempt++) {
        unjax_lap(0, 0);
        unjax_lap_seconds[0] = 0;
        for (int lap = 0; lap < 100; lap++) unjax_lap(0, 0);
        least = unjax_lap_seconds[0] / 100 < least ? unjax_lap_seconds[0] / 100 : least;
    }
    return least;
}
