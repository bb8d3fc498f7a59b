"""Runs `./dev bench wide`, and sums it up: geometric means, and the worst cases first."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

from compare.programs import BENCHMARKS_FOLDER, MeasurementError, Settings, json_objects
from compare.tables import number, table

WORST_OPS = 25
# The family and the modes of each line of the summary.
GROUPS = {
    "Ops, forward and with gradients": ("ops", ("forward", "gradients")),
    "Training, compiled": ("training", ("compiled",)),
    "Training, eager": ("training", ("eager",)),
    "Inference at batch 1": ("inference", ("inference",)),
    "Readers and the loader": ("data", ("forward",)),
}


@dataclass(frozen=True)
class Row:
    """One timing of both sides."""

    mode: str
    shapes: str
    reprise_ms: float
    peer_ms: float
    peer_form: str
    family: str = ""
    subject: str = ""
    size: str = ""

    @property
    def ratio(self) -> float:
        return self.peer_ms / self.reprise_ms


@dataclass
class WideResults:
    settings: Settings
    hardware: str
    seed: int
    peers: str = ""
    rows: list[Row] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def measure(python: Path, program: Path, cases: Sequence[str], results: WideResults) -> None:
    """Adds to `results`, and names each subject as it is done."""
    settings = results.settings
    flags = [
        f"--seed={results.seed}",
        f"--threads={settings.threads}",
        f"--min-time={settings.min_seconds}",
    ]
    command: list[str | Path] = [python, "-m", "peer.wide", *flags, program, *cases]
    last = None
    with subprocess.Popen(
        command, cwd=BENCHMARKS_FOLDER, stdout=subprocess.PIPE, text=True
    ) as peer:
        for answer in (answer for line in peer.stdout or () for answer in json_objects([line])):
            results.peers = answer.get("peers", results.peers)
            if "failure" in answer:
                results.failures.append(answer["failure"])
            if "row" in answer:
                results.rows.append(row := Row(**answer["row"]))
                if last != (last := f"{row.family}/{row.subject}"):
                    print(f"measured wide/{last}", file=sys.stderr, flush=True)
    if peer.returncode != 0:
        if not results.rows:
            raise MeasurementError(f"the peer ended with status {peer.returncode}.")
        results.failures.append(f"the peer ended with status {peer.returncode} after wide/{last}")


def _summary(title: str, rows: Sequence[Row]) -> dict[str, str]:
    ratios = [row.ratio for row in rows]
    return {
        "Work": title,
        "Timings": str(len(rows)),
        "Geometric mean": f"{number(geometric_mean(ratios))}x",
        "Worst": f"{number(min(ratios))}x",
        "Behind": str(sum(ratio < 1 for ratio in ratios)),
    }


def _line(row: Row) -> dict[str, str]:
    is_model = row.family in ("training", "inference")
    return {
        "Case": row.subject if is_model else f"{row.subject}, {row.size}, {row.mode}",
        "Shapes and numbers": row.shapes or "-",
        "Reprise, ms": number(row.reprise_ms),
        "Peer, ms": number(row.peer_ms),
        "Peer's form": row.peer_form if row.family == "training" else "-",
        "Ratio": f"{number(row.ratio)}x",
    }


def render(results: WideResults) -> str:
    summary, details = [], []
    for title, (family, modes) in GROUPS.items():
        rows = [row for row in results.rows if row.family == family and row.mode in modes]
        rows.sort(key=lambda row: row.ratio)
        parts = {title: rows}
        if family == "ops":  # Python's overhead is much of a small op's time in the peer.
            parts["the large ones alone"] = [
                row for row in rows if row.size in ("large", "strided")
            ]
        summary += [_summary(name, part) for name, part in parts.items() if part]
        details += table(f"{title}, worst first:", [*map(_line, rows[:WORST_OPS])])
    paragraphs = [
        f"On {results.hardware} (CPU threads: {results.settings.threads}), with "
        f"--seed {results.seed}, beside {results.peers}. Ratios above 1 are in Reprise's favour.",
        *table("Summary:", summary),
        *details,
        *(f"FAILED {failure}" for failure in results.failures),
    ]
    return "\n\n".join(paragraphs)
