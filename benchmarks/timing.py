"""Times rivals in turn, so that a drift in the machine's speed affects all alike."""

import os
import timeit
from collections.abc import Callable, Mapping
from statistics import median

# No benchmark reads or fills the user's cache.
os.environ["TENON_CACHE"] = "off"


def seconds_per_call(
    rivals: Mapping[str, Callable[[], object]], calls: int, rounds: int
) -> dict[str, float]:
    """Returns each rival's median over the rounds, after one round to warm up."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(1 + rounds):
        for name, call in rivals.items():
            times[name].append(timeit.timeit(call, number=calls) / calls)
    return {name: median(samples[1:]) for name, samples in times.items()}
