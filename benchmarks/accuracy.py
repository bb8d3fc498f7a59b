"""Each example's quality over five seeds: python3 benchmarks/accuracy.py build/bin DATA

DATA is laid out as REPRISE_DATA_DIR is. A run whose files are not there is left out.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

SEEDS = range(5)
FASHION = "/usr/share/datasets/fashion-mnist"  # From Debian's package dataset-fashion-mnist.
AG_NEWS = "--data {0}/ag_news/train_5000_text_label.csv --test {0}/ag_news/test.csv"
CAMELS = "--config {0}/camels_us/configs/quick.yml --data {0}/camels_us"


@dataclass(frozen=True)
class Run:
    name: str
    command: str  # {0} stands for DATA.
    metrics: tuple[str, ...] = ("test_accuracy",)


RUNS = (
    Run("`gcn` on Cora", "gcn --data {0}/cora/planetoid"),
    Run("`gcn --conv sage`", "gcn --data {0}/cora/planetoid --conv sage"),
    Run("`gcn --conv gat`", "gcn --data {0}/cora/planetoid --conv gat"),
    Run("`gin` on MUTAG", "gin --data {0}/mutag", ("best_train_accuracy", "test_accuracy")),
    Run(
        "`text` on 5,000 AG News texts, with BERT's cased vocabulary",
        f"text {AG_NEWS} --vocab {{0}}/bert_vocab/bert-base-cased/vocab.txt",
    ),
    Run(
        "`runoff` on ten CAMELS basins, 64 hidden units, 3 epochs",
        f"runoff {CAMELS}",
        ("median_nse",),
    ),
    Run(
        "`trajectory` on 128 Argoverse scenes, 50 epochs",
        "trajectory --data {0}/argoverse/val/data --epochs 50",
        ("train_min_ade",),
    ),
    Run(
        "`sparse_cnn` on Fashion-MNIST, an epoch dense and one at 10 %",
        f"sparse_cnn --data {FASHION} --epochs 1",
        ("accuracy_before", "just_pruned_accuracy", "accuracy_after"),
    ),
    Run(
        "`sparse_cnn --adaptive --max-steps 1500`",
        f"sparse_cnn --data {FASHION} --adaptive --max-steps 1500",
        ("accuracy_before", "accuracy_after", "density_after"),
    ),
)


def metrics_of(command: list[str], seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--seed", str(seed), "--json", "results.json"]
        subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL, cwd=folder)
        return dict(json.loads(Path(folder, "results.json").read_text())["metrics"])


def main(programs: Path, data: Path) -> None:
    print("| Run | Metric | Mean | Least | Most |\n|---|---|--:|--:|--:|")
    for run in RUNS:
        program, *flags = (word.format(data) for word in run.command.split())
        if not all(Path(flag).exists() for flag in flags if flag.startswith("/")):
            continue
        results = [metrics_of([str(programs / program), *flags], seed) for seed in SEEDS]
        for i, metric in enumerate(run.metrics):
            values = [each[metric] for each in results]
            figures = " | ".join(f"{x:.3f}" for x in (mean(values), min(values), max(values)))
            print(f"| {run.name if i == 0 else ''} | `{metric}` | {figures} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
