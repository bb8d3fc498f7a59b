"""Times the sides in turns, since a shared machine's speed changes from one second to the next."""

import contextlib
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from peer import timing

# Reprise reads this variable itself, and the peer then trains under autocast.
IN_BF16 = os.environ.get("REPRISE_PRECISION") == "bf16"
TURNS = 3
LONGEST_SETTLING_SECONDS = 0.2

# Takes the least seconds of a turn, and gives the milliseconds of each call.
Side = Callable[[float], list[float]]


class RepriseError(Exception):
    """What bench_wide answered in place of a result."""


class Reprise:
    """A running bench_wide."""

    def __init__(self, program: Path, threads: int) -> None:
        environment = {k: v for k, v in os.environ.items() if k not in timing.KEEP_FREED_PAGES}
        environment["REPRISE_THREADS"] = str(threads)
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [program], stdin=pipe, stdout=pipe, text=True, env=environment
        )
        self.pid = self._process.pid

    def ask(self, request: str) -> list[str]:
        assert self._process.stdin and self._process.stdout
        print(request, file=self._process.stdin, flush=True)
        status, _, answer = self._process.stdout.readline().partition(" ")
        if not status:
            raise SystemExit(f"bench_wide ended with status {self._process.wait()} at: {request}")
        if status != "ok":
            raise RepriseError(answer.strip())
        return answer.split()

    def side(self, mode: str) -> Side:
        return lambda seconds: [1e3 * float(word) for word in self.ask(f"time {mode} {seconds}")]


def side_of(call: Callable[[], object]) -> Side:
    return lambda seconds: timing.time_calls(call, seconds, 2)


def _running_threads(pid: int) -> int:
    running = 0
    for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
        with contextlib.suppress(OSError):  # The thread has ended.
            running += stat.read_text().rpartition(")")[2].split()[0] == "R"
    return running


def _settle(reprise: Reprise) -> None:
    """Waits while either side's idle workers still spin, and would take a core from the other."""
    deadline = time.monotonic() + LONGEST_SETTLING_SECONDS
    while _running_threads(os.getpid()) + _running_threads(reprise.pid) > 1:
        if time.monotonic() > deadline:
            return
        time.sleep(0.001)


def median_ms(reprise: Reprise, sides: Mapping[str, Side], seconds: float) -> dict[str, float]:
    """A turn's first call wakes the threads and fills the caches, and does not count."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(TURNS):
        for name, side in sides.items():
            _settle(reprise)
            times[name].append(statistics.median(side(seconds / TURNS)[1:]))
    return {name: statistics.median(each) for name, each in times.items()}
