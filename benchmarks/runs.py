"""The speed of whole runs of the examples: python3 benchmarks/runs.py build/bin DATA

DATA is laid out as REPRISE_DATA_DIR is. A run whose files are not there is left out.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare.examples import AG_NEWS, CAMELS, CORA, FASHION, has_its_files, results_of, words_of
from compare.tables import number, table

SCENES = 5000
RUNS = {
    "`gcn` on Cora": CORA,
    "`text` on 5,000 AG News texts": AG_NEWS,
    "the same, one pass with `--preset agnews`": (
        f"{AG_NEWS} --preset agnews --epochs 1 --epoch-size 5000 --validation-size 0"
    ),
    "`sparse_cnn` on Fashion-MNIST, an epoch dense and one at 10 %": f"{FASHION} --epochs 1",
    "`runoff` on ten CAMELS basins": CAMELS,
}


def measure(programs: Path, name: str, words: list[str]) -> dict[str, str]:
    start = time.perf_counter()
    timing = results_of(programs, words)["timing"]
    return {
        "Run": name,
        "Process, s": number(time.perf_counter() - start),
        "Steps": str(timing["steps"]),
        "Step, ms": number(timing["step_ms"]),
        "Replayed, %": number(100 * timing["replayed_steps"] / timing["steps"]),
        "Waiting for data, %": f"{100 * timing['data_wait_fraction']:.1f}",
        "Peak MB": number(timing["peak_rss_mb"]),
    }


def main(programs: Path, data: Path) -> None:
    runs = {name: words_of(command, data) for name, command in RUNS.items()}
    with tempfile.TemporaryDirectory() as folder:
        scenes = f"{folder}/scenes"
        write = [str(programs / "trajectory"), "--write-scenes", scenes, "--scenes", str(SCENES)]
        subprocess.run(write, check=True, stdout=subprocess.DEVNULL)
        name = f"`trajectory`, 3 epochs of {SCENES:,} generated CSV files"
        runs[name] = ["trajectory", "--data", scenes, "--epochs", "3"]
        rows = [measure(programs, *run) for run in runs.items() if has_its_files(run[1])]
    print(table("", rows)[-1])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
