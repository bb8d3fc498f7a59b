"""Serves the same weights with examples/embed and with PyTorch, on the CPU, and prints a table."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

BENCHMARKS = Path(__file__).resolve().parent


class Figures(NamedTuple):
    start_ms: float  # From the start of the process to its first answer.
    latency_us: float
    accuracy: float


def measure(command: Sequence[str | Path]) -> Figures:
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONWARNINGS": "ignore"}
    printed: dict[str, list[str]] = {}
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=BENCHMARKS, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        for line in process.stdout or ():
            name, *values = line.split()
            printed[name] = values
            if name == "ready":
                start_ms = 1e3 * (time.perf_counter() - start)
    if process.returncode != 0 or "ready" not in printed:
        raise SystemExit(f"serving: {command[0]} failed.")
    return Figures(start_ms, float(printed["latency"][0]), float(printed["accuracy"][0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, help="a Python with PyTorch")
    parser.add_argument("programs", type=Path, nargs="+", metavar="embed", help="a build of it")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    peer = [options.python.absolute(), "-m", "peer.embed"]
    commands = {str(program): [program.absolute()] for program in options.programs}
    commands |= {f"PyTorch, {mode}": [*peer, mode] for mode in ("eager", "frozen")}
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder) / "weights.pt"
        subprocess.run([*peer, "train", weights], cwd=BENCHMARKS, check=True)
        # The programs take turns, so that a slow spell of the machine falls on all.
        rounds = [
            [measure([*command, weights]) for command in commands.values()]
            for _ in range(options.rounds)
        ]

    print("| | Start-up, ms | Latency, µs | Accuracy |\n|---|--:|--:|--:|")
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        median = Figures(*map(statistics.median, zip(*runs, strict=True)))
        print(
            f"| {name} | {median.start_ms:.1f} | {median.latency_us:.1f} | {median.accuracy:.3f} |"
        )


if __name__ == "__main__":
    main()
