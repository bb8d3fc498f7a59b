"""The timing loop that steps and matrix products share."""

import os
import statistics
import sys
import time
from collections.abc import Callable

MIN_CALLS = 3  # Timed calls, however slow each is.
# Page faults in large allocations can dominate a step. glibc reads these only at start-up.
KEEP_FREED_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}


def keep_freed_pages() -> None:
    """Starts this program again with a heap that keeps its pages, unless it has one."""
    if not KEEP_FREED_PAGES.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | KEEP_FREED_PAGES)


def time_calls(call: Callable[[], object], min_seconds: float, min_calls: int) -> list[float]:
    """The milliseconds of each call, running until both minimums are met."""
    times: list[float] = []
    deadline = time.perf_counter() + min_seconds
    while len(times) < min_calls or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def measure(call: Callable[[], None], min_seconds: float) -> dict[str, float]:
    """Times a call that returns only when its work is done, apart from its warm-up."""
    (first,) = time_calls(call, 0, 1)
    time_calls(call, min_seconds / 10, 1)
    times = time_calls(call, min_seconds, MIN_CALLS)
    return {
        "median_ms": statistics.median(times),
        "min_ms": min(times),
        "first_call_ms": first,
        "calls": len(times),
    }
