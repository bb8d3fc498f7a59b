"""Counters of benchmarks, as Markdown: python3 benchmarks/counters.py PROGRAM FILTER NAME..."""

import json
import subprocess
import sys

from compare.programs import RUN_SUFFIXES
from compare.tables import ABSENT, number, table


def main(program: str, pattern: str, names: list[str]) -> None:
    command = [program, f"--benchmark_filter={pattern}", "--benchmark_format=json"]
    results = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    rows = [
        {"Case": RUN_SUFFIXES.sub("", result["name"])}
        | {name: number(result[name]) if name in result else ABSENT for name in names}
        for result in results["benchmarks"]
    ]
    print(table("", rows)[-1])


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2], sys.argv[3:])
