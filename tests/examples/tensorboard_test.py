"""TensorBoard's own reader must find in the event files what metrics.csv holds.

Takes the path of the gcn example. It installs TensorBoard into the user's cache folder, and is
skipped where that cannot be done.
"""

import csv
import json
import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dev.environments import pip_environment
from dev.shell import DevError, cache_folder

SKIPPED = 77
TENSORBOARD = "tensorboard==2.22.0"

READ_SCALARS = """
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1]).Reload()
tags = events.Tags()["scalars"]
print(json.dumps({tag: [(one.step, one.value) for one in events.Scalars(tag)] for tag in tags}))
"""


def train(gcn: str, folder: Path, epochs: int, lr: float) -> None:
    flags = ["--device", "cpu", "--nodes", "70", "--epochs", str(epochs), "--lr", str(lr)]
    subprocess.run([gcn, *flags, "--resume", folder, "--log", folder], check=True)


def check(gcn: str, python: Path, folder: Path) -> None:
    # As after a kill, the log runs ahead of the checkpoint, and the next run takes another course.
    checkpoint, earlier = folder / "checkpoint.safetensors", folder / "earlier"
    train(gcn, folder, epochs=150, lr=0.01)
    shutil.copy(checkpoint, earlier)
    train(gcn, folder, epochs=170, lr=0.01)
    shutil.copy(earlier, checkpoint)
    train(gcn, folder, epochs=160, lr=0.1)

    scalars = json.loads(subprocess.check_output([python, "-c", READ_SCALARS, folder]))
    with (folder / "metrics.csv").open(newline="") as table:
        rows = list(csv.DictReader(table))
    assert set(scalars) == {row["name"] for row in rows} >= {"train/loss", "validation/accuracy"}
    for name, points in scalars.items():
        assert [step for step, _ in points] == list(range(1, 161)), name
        expected = [float(row["value"]) for row in rows if row["name"] == name]
        for (step, value), wanted in zip(points, expected, strict=True):
            assert math.isclose(value, wanted, rel_tol=1e-6), (name, step, value, wanted)


def main() -> int:
    try:
        python = pip_environment(cache_folder() / "tensorboard", [TENSORBOARD]) / "python"
    except DevError as error:
        print(f"TensorBoard cannot be installed: {error}")
        return SKIPPED
    with tempfile.TemporaryDirectory() as folder:
        check(sys.argv[1], python, Path(folder))
    return 0


if __name__ == "__main__":
    sys.exit(main())
