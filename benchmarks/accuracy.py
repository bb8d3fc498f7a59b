"""Each example's quality over five seeds: python3 benchmarks/accuracy.py build/bin DATA

DATA is laid out as REPRISE_DATA_DIR is. A run whose files are not there is left out.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from compare.examples import AG_NEWS, CAMELS, CORA, FASHION, has_its_files, results_of, words_of

SEEDS = range(5)


@dataclass(frozen=True)
class Run:
    name: str
    command: str  # {0} stands for DATA.
    metrics: tuple[str, ...] = ("test_accuracy",)


RUNS = (
    Run("`gcn` on Cora", CORA),
    Run("`gcn --conv sage`", f"{CORA} --conv sage"),
    Run("`gcn --conv gat`", f"{CORA} --conv gat"),
    Run("`gin` on MUTAG", "gin --data {0}/mutag", ("best_train_accuracy", "test_accuracy")),
    Run("`text` on 5,000 AG News texts, with BERT's cased vocabulary", AG_NEWS),
    Run("`runoff` on ten CAMELS basins, 64 hidden units, 3 epochs", CAMELS, ("median_nse",)),
    Run(
        "`trajectory` on 128 Argoverse scenes, 50 epochs",
        "trajectory --data {0}/argoverse/val/data --epochs 50",
        ("train_min_ade",),
    ),
    Run(
        "`sparse_cnn` on Fashion-MNIST, an epoch dense and one at 10 %",
        f"{FASHION} --epochs 1",
        ("accuracy_before", "just_pruned_accuracy", "accuracy_after"),
    ),
    Run(
        "`sparse_cnn --adaptive --max-steps 1500`",
        f"{FASHION} --adaptive --max-steps 1500",
        ("accuracy_before", "accuracy_after", "density_after"),
    ),
)


def main(programs: Path, data: Path) -> None:
    print("| Run | Metric | Mean | Least | Most |\n|---|---|--:|--:|--:|")
    for run in RUNS:
        words = words_of(run.command, data)
        if not has_its_files(words):
            continue
        results = [results_of(programs, [*words, "--seed", str(seed)])["metrics"] for seed in SEEDS]
        for i, metric in enumerate(run.metrics):
            values = [each[metric] for each in results]
            figures = " | ".join(f"{x:.3f}" for x in (mean(values), min(values), max(values)))
            print(f"| {run.name if i == 0 else ''} | `{metric}` | {figures} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
