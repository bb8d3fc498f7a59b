"""Two ranks over a link of 1 Gbit/s: sudo python3 benchmarks/slow_link.py build/bin [FLAG...]

Each has one thread, and takes turns with a rank alone. The flags are those of `text`.
"""

import sys
from pathlib import Path
from statistics import median

from compare.examples import results_of
from compare.hosts import limit_ranks_link, two_hosts
from compare.tables import number, table

ROUNDS = 7


def measure(programs: Path, words: list[str], launcher: list[str]) -> dict[str, str]:
    def rate(start: list[str]) -> float:
        return float(results_of(programs, words, start)["metrics"]["tokens_per_second"])

    turns = [(rate([]), rate(launcher)) for _ in range(ROUNDS)]
    alone, together = (median(side) for side in zip(*turns, strict=True))
    return {
        "Precision": words[-1],
        "Tokens a second, one rank": number(alone),
        "two": number(together),
        "Ratio": f"{together / alone:.2f}x",
    }


def main(programs: Path, flags: list[str]) -> None:
    words = [
        "text",
        "--device",
        "cpu",
        "--threads",
        "1",
        "--max-steps",
        "100",
        *flags,
        "--precision",
    ]
    with two_hosts() as launcher:
        limit_ranks_link("1gbit")
        rows = [measure(programs, [*words, each], launcher) for each in ("fp32", "bf16")]
    print(table("", rows)[-1])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
