"""The two sides of a comparison, as programs to run: Google Benchmark's, and the peer."""

import contextlib
import json
import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCHMARKS_FOLDER = Path(__file__).resolve().parents[1]
COUNTERS = ("median_ms", "peak_rss_mb", "GFLOP/s", "GB/s", "ceiling_pct")
# What Google Benchmark appends to a name to record how it is run.
RUN_SUFFIXES = re.compile(r"(/(real_time|manual_time|process_time|\w+:[\d.]+))+$")

Counters = dict[str, float]


class MeasurementError(Exception):
    """A program that gave no result, and why."""


@dataclass(frozen=True)
class Settings:
    """What both sides are given alike."""

    device: str
    threads: int
    min_seconds: float
    rounds: int = 1


def _output_of(command: Sequence[str | Path], environment: Mapping[str, str]) -> str:
    result = subprocess.run(
        command,
        cwd=BENCHMARKS_FOLDER,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        said = result.stderr.strip() or result.stdout.strip()
        last_words = "\n".join(said.splitlines()[-5:])
        raise MeasurementError(f"exit status {result.returncode}: {last_words}")
    return result.stdout


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise MeasurementError(f"expected JSON, found {text[:80]!r}") from None


def json_objects(lines: Iterable[str]) -> list[dict[str, Any]]:
    """The lines that are JSON objects. Libraries print things of their own between them."""
    found = []
    for line in lines:
        if line.startswith("{"):
            with contextlib.suppress(json.JSONDecodeError):
                found.append(json.loads(line))
    return found


def full_names(listing: str) -> dict[str, str]:
    """From each benchmark's name to what Google Benchmark calls it."""
    return {RUN_SUFFIXES.sub("", name): name for name in listing.splitlines()}


def benchmark_flags(names: Iterable[str], min_seconds: float) -> list[str]:
    """Runs the benchmarks with these full names, and prints JSON."""
    patterns = (re.sub(r"[][.*+?(){}|^$\\]", r"\\\g<0>", name) for name in names)
    return [
        "--benchmark_filter=" + "|".join(f"^{pattern}$" for pattern in patterns),
        f"--benchmark_min_time={min_seconds}",
        "--benchmark_format=json",
    ]


def why_skipped(result: Mapping[str, Any]) -> str:
    return str(result.get("error_message") or result.get("skip_message") or "")


def counters_of(result: Mapping[str, Any]) -> Counters:
    return {counter: result[counter] for counter in COUNTERS if counter in result}


class Ours:
    """bench_steps or bench_kernels."""

    def __init__(self, program: Path) -> None:
        self._program = program
        listing = _output_of([program, "--benchmark_list_tests"], {})
        self._full_names = full_names(listing)
        self.names = list(self._full_names)

    def measure(self, name: str, settings: Settings) -> Counters:
        """Runs one benchmark in a process of its own, so that the peak memory is its own."""
        flags = benchmark_flags([self._full_names[name]], settings.min_seconds)
        environment = {"REPRISE_THREADS": str(settings.threads)}
        output = _output_of([self._program, *flags], environment)
        result = _parse(output)["benchmarks"][0]
        if reason := why_skipped(result):
            raise MeasurementError(reason)
        return counters_of(result)


class Peer:
    """The package `peer`, under a Python that has PyTorch."""

    def __init__(self, python: Path, settings: Settings) -> None:
        self._python = python
        description = self._ask(settings, "describe")
        self.version: str = description["version"]
        self.cases: list[str] = description["cases"]
        self.modes: list[str] = description["modes"]

    def _ask(self, settings: Settings, *words: str) -> Any:
        flags = [
            f"--device={settings.device}",
            f"--threads={settings.threads}",
            f"--min-time={settings.min_seconds}",
        ]
        output = _output_of([self._python, "-m", "peer", *flags, *words], {})
        return _parse(output.strip().rpartition("\n")[2])  # Libraries print things of their own.

    def step(self, case: str, mode: str, settings: Settings) -> Counters:
        answer = self._ask(settings, "step", case, mode)
        if "error" in answer:
            raise MeasurementError(answer["error"])
        return {key: value for key, value in answer.items() if isinstance(value, int | float)}

    def products(self, cases: Sequence[str], tf32: bool, settings: Settings) -> dict[str, Counters]:
        return dict(self._ask(settings, "gemm", *cases, *(["--tf32"] if tf32 else [])))
