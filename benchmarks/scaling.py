"""Whether time and memory grow faster than the work: python3 benchmarks/scaling.py build/bin

Each case runs an example at one size and at ten times that, and prints the ratios as Markdown.
"""

import random
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from compare.examples import results_of

FACTOR = 10


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    command: Callable[[int, Path], str]
    timed: tuple[str, str] = ("timing", "step_ms")


def texts(rows: int, folder: Path) -> Path:
    words = [f"word{number}" for number in range(5000)]
    generator = random.Random(0)
    file = folder / f"{rows}.csv"
    with file.open("w") as out:
        out.write("label,text\n")
        for row in range(rows):
            out.write(f"{row % 4},{' '.join(generator.choices(words, k=40))}\n")
    return file


RUNOFF = "runoff --generated-basins 4 --max-steps 10"
CASES = (
    Case("`gcn`, nodes", 50_000, lambda n, _: f"gcn --nodes {n} --whole-graph --epochs 10"),
    Case("`runoff`, batch", 128, lambda n, _: f"{RUNOFF} --seq-length 90 --batch-size {n}"),
    Case("`runoff`, days", 90, lambda n, _: f"{RUNOFF} --batch-size 128 --seq-length {n}"),
    Case("`text`, batch", 16, lambda n, _: f"text --max-steps 10 --batch-size {n}"),
    Case(
        "`sparse_cnn`, batch",
        20,
        lambda n, _: f"sparse_cnn --samples 2000 --max-steps 10 --batch-size {n}",
    ),
    Case(
        "`text`, rows of the file, until the first step",
        30_000,
        lambda n, folder: (
            f"text --data {texts(n, folder)} --test {texts(100, folder)} --max-steps 1"
        ),
        ("metrics", "seconds_to_first_step"),
    ),
)


def measure(programs: Path, case: Case, size: int) -> tuple[float, float]:
    """The time, and the peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        results = results_of(programs, case.command(size, Path(folder)).split())
    group, key = case.timed
    return results[group][key], results["timing"]["peak_rss_mb"]


def main(programs: Path) -> None:
    print("| Case | From | Time | Peak MB |\n|---|--:|--:|--:|")
    for case in CASES:
        time, memory = measure(programs, case, case.size)
        later_time, later_memory = measure(programs, case, FACTOR * case.size)
        growth = f"{later_time / time:.1f}× | {memory:.0f} to {later_memory:.0f}"  # noqa: RUF001
        print(f"| {case.name} | {case.size:,} | {growth} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
