"""Prints each timing or failure as JSON. Run as `python -m peer.wide` from benchmarks/."""

import argparse
import json
import sys
import tempfile
import warnings
from dataclasses import asdict, replace
from pathlib import Path

import onnxruntime
import torch

from compare.comparison import covers
from peer import timing
from peer.wide.agreement import DisagreementError
from peer.wide.case import Draw
from peer.wide.families import FAMILIES
from peer.wide.turns import Reprise, RepriseError


def say(**answer: object) -> None:
    print(json.dumps(answer), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m peer.wide", description=__doc__)
    parser.add_argument("program", type=Path, help="bench_wide")
    parser.add_argument("cases", nargs="+", metavar="CASE", help="wide, or a part: wide/ops/Conv2d")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--min-time", type=float, default=3.0)
    options = parser.parse_args()

    timing.keep_freed_pages()
    warnings.simplefilter("ignore")
    torch.set_flush_denormal(True)  # First, so that the worker threads inherit it.
    torch.set_num_threads(options.threads)
    reprise = Reprise(options.program, options.threads)
    subjects = {subject for names, _, _ in FAMILIES.values() for subject in names}
    if lonely := subjects ^ set(reprise.ask("list")):
        sys.exit(f"only one side has {', '.join(sorted(lonely))}")

    say(peers=f"PyTorch {torch.__version__} and ONNX Runtime {onnxruntime.__version__}")
    for family, (names, sizes, measure) in FAMILIES.items():
        for subject, size in ((subject, size) for subject in names for size in sizes):
            if not any(covers(case, f"wide/{family}/{subject}/{size}") for case in options.cases):
                continue
            with tempfile.TemporaryDirectory() as folder:
                draw = Draw(options.seed, subject, size, Path(folder))
                try:
                    for row in measure(reprise, subject, draw, options.min_time):
                        say(row=asdict(replace(row, family=family, subject=subject, size=size)))
                except (DisagreementError, RepriseError) as error:
                    say(failure=f"wide/{family}/{subject}/{size}: {error}")


if __name__ == "__main__":
    main()
