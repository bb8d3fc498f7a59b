"""The five examples on real data: a whole run of each, and a run of a few steps."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CIFAR_RECORD_BYTES = 3073


@dataclass(frozen=True)
class Workload:
    example: str
    cases: str  # What the benchmarks call it.
    folder: str  # Of its data, under REPRISE_DATA_DIR. The example runs there.
    flags: str
    whole_flags: str
    brief_flags: str
    metrics: dict[str, float]  # Each with how far from the CPU's it may end.
    # Rounding sends two runs apart, some workloads more than others.
    last_loss_tolerance: float = 0.15

    def arguments(self, *, brief: bool) -> list[str]:
        return f"{self.flags} {self.brief_flags if brief else self.whole_flags}".split()


WORKLOADS = (
    Workload(
        "gcn", "gcn", "cora/planetoid", "--data .", "", "--max-steps 4", {"test_accuracy": 0.02}
    ),
    Workload(
        "text",
        "text",
        "ag_news",
        "--data test.csv --test train_5000_text_label.csv --test-labels shifted",
        "--epochs 2",
        "--max-steps 4 --batch-size 4 --width 16 --feedforward 32 --heads 2 --layers 1 "
        "--max-length 16",
        {"test_accuracy": 0.04},
    ),
    Workload(
        "sparse_cnn",
        "sparse",
        "cifar10",
        "--data .",
        "--epochs 6 --pruned-epochs 3",
        "--max-steps 4 --batch-size 2 --size 8",
        {"accuracy_before": 0.1, "accuracy_after": 0.1},
    ),
    Workload(
        "trajectory",
        "traj",
        "argoverse/val/data",
        "--data .",
        "--epochs 40 --phase-epochs 20 --decay-after 16",
        "--max-steps 4 --batch-size 1",
        {"min_ade_1": 0.7, "min_ade_6": 0.5},
        last_loss_tolerance=0.25,
    ),
    Workload(
        "runoff",
        "lstm",
        "camels_us",
        "--config configs/quick.yml",
        "",
        "--max-steps 4 --batch-size 4 --hidden 16 --seq-length 12 --validate-every 0 "
        "--test-start 2010-05-01 --test-end 2010-05-04",
        {"median_nse": 0.08},
    ),
)


def selected(cases: Sequence[str]) -> list[Workload]:
    """Those that --cases names, by the example or by one of its benchmarks."""
    families = {case.partition("/")[0] for case in cases}
    return [each for each in WORKLOADS if not cases or families & {each.example, each.cases}]


def brief_data(workload: Workload, data: Path, scratch: Path) -> Path:
    """A folder with the first few samples, since even a brief run evaluates on all that it has."""
    source, sample = data / workload.folder, scratch / f"{workload.example}-sample"
    if workload.example in ("gcn", "runoff"):
        return source
    shutil.rmtree(sample, ignore_errors=True)
    sample.mkdir()
    if workload.example == "text":
        for file in source.glob("*.csv"):
            lines = file.read_bytes().splitlines(keepends=True)
            (sample / file.name).write_bytes(b"".join(lines[:: max(1, len(lines) // 40)]))
    elif workload.example == "sparse_cnn":
        for file in source.glob("*batch*.bin"):
            (sample / file.name).write_bytes(file.read_bytes()[: 8 * CIFAR_RECORD_BYTES])
    else:
        for file in sorted(source.glob("*.csv"))[:4]:
            shutil.copy(file, sample)
    return sample
