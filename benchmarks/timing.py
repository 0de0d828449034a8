"""Times several engines in turns, so that a change in the machine's speed affects them alike."""

import statistics
import time

ROUNDS = 8
_SHORTEST_BATCH = 1e-3  # Seconds. Quicker calls are timed many at a time.
_PAUSE = 0.1  # For the idle threads of the engine before to stop spinning.


def sample(run, seconds):
    """The times of single calls, after one to warm up."""
    time.sleep(_PAUSE)
    run()
    start = time.perf_counter()
    run()
    calls, times = 1 + int(_SHORTEST_BATCH / (time.perf_counter() - start)), []
    while not times or time.perf_counter() < start + seconds:
        before = time.perf_counter()
        for _ in range(calls):
            run()
        times.append((time.perf_counter() - before) / calls)
    return times


def medians(samplers, seconds):
    """For each sampler, which takes its seconds and gives times, the median over all its turns."""
    times = {name: [] for name in samplers}
    for _ in range(ROUNDS):
        for name, sampler in samplers.items():
            times[name] += sampler(seconds / ROUNDS)
    return {name: statistics.median(found) for name, found in times.items()}
