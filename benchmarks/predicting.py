"""Times `--predict-on` for some inputs and for ten times as many: predicting.py BUILD/bin."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from user_files import JOBS, commands

INPUTS = {
    "gcn": 50_000,
    "gin": 20_000,
    "text": 20_000,
    "sparse_cnn": 4_000,
    "trajectory": 1_000,
    "runoff": 100,
}


def measure(program: Path, count: int, folder: Path) -> str:
    make, name, _ = JOBS[program.name]
    make(folder / f"new_{name}", count, False)
    command = [str(program), *commands(program.name)[1], "--json", "run.json"]
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    memory = json.loads((folder / "run.json").read_text())["timing"]["peak_rss_mb"]
    return f"{min(seconds):.2f} s, {memory:.0f} MB"


def main(programs: Path) -> None:
    for example, count in INPUTS.items():
        make, name, training_count = JOBS[example]
        program = programs.resolve() / example
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            make(folder / name, training_count, True)
            training = [str(program), *commands(example)[0]]
            subprocess.run(training, cwd=folder, check=True, capture_output=True)
            results = [measure(program, size, folder) for size in (count, 10 * count)]
        print(f"| `{example}` | {count:,} | {' | '.join(results)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
