"""The options that ./dev gpu-check and a kit's own launcher share."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from dev import arguments

STAGES = ("probes", "tests", "train", "steps", "kernels", "pytorch", "sanitizer")
TIMING_STAGES = ("steps", "kernels", "pytorch")
DEFAULT_MODES = ("eager", "graph", "graph_bf16", "compile")
MODES = (*DEFAULT_MODES, "compile_bf16")
DEFAULT_SECONDS = 560.0


@dataclass(frozen=True)
class Options:
    output: Path = Path()
    only: Sequence[str] = ()
    tests: Sequence[str] = ()
    cases: Sequence[str] = ()
    modes: Sequence[str] = DEFAULT_MODES
    skip_done: str | None = None  # Empty for the results of the last run here.
    time_limit: float = DEFAULT_SECONDS
    jobs: int | None = None

    @classmethod
    def parsed(cls, namespace: argparse.Namespace) -> "Options":
        return cls(**{name: getattr(namespace, name) for name in cls.__dataclass_fields__})

    def as_flags(self) -> list[str]:
        flags = [f"--output={self.output}", f"--time-limit={self.time_limit}"]
        for name in ("only", "tests", "cases", "modes"):
            flags += [f"--{name}", *values] if (values := getattr(self, name)) else []
        flags += [f"--jobs={self.jobs}"] if self.jobs else []
        return flags + ([] if self.skip_done is None else [f"--skip-done={self.skip_done}"])


def add_to(parser: argparse.ArgumentParser) -> None:
    def add_list(flag: str, name: str, text: str, choices: Sequence[str] | None = None) -> None:
        parser.add_argument(
            flag, nargs="+", action="extend", default=[], choices=choices, metavar=name, help=text
        )

    parser.add_argument(
        "--output", type=Path, default=Path(), metavar="DIR", help="for the report and the archive"
    )
    add_list("--only", "STAGE", f"of {', '.join(STAGES)}", STAGES)
    add_list("--tests", "PATTERN", "a test (op_table), its cases ('cuda:Tuner.*'), or any's cases")
    add_list("--cases", "CASE", "benchmarks and workloads, as gcn/h16, gemm or runoff")
    parser.add_argument(
        "--modes",
        nargs="+",
        default=DEFAULT_MODES,
        choices=MODES,
        metavar="MODE",
        help=f"PyTorch's, of {', '.join(MODES)}; default: all but the last",
    )
    parser.add_argument(
        "--skip-done",
        nargs="?",
        const="",
        metavar="RESULTS",
        help="keep what passed in this archive or folder; default: the last run's",
    )
    parser.add_argument(
        "--time-limit",
        type=arguments.seconds,
        default=DEFAULT_SECONDS,
        metavar="SECONDS",
        help="default: %(default)g",
    )
    parser.add_argument(
        "--jobs", type=arguments.count, metavar="N", help="tests at once; default: what fits"
    )


def names_test(pattern: str, test: str) -> bool:
    """Whether a pattern of --tests names a CTest test, or its leading part."""
    name = pattern.partition(":")[0]
    return fnmatchcase(test, name) or fnmatchcase(test, f"{name}.*")


def case_patterns(patterns: Sequence[str], test: str, all_tests: Sequence[str]) -> list[str]:
    """The patterns of the GoogleTest cases that --tests selects in one test."""
    found = []
    for pattern in patterns or ["*"]:
        if names_test(pattern, test):
            found.append(pattern.partition(":")[2] or "*")
        elif ":" not in pattern and not any(names_test(pattern, each) for each in all_tests):
            found.append(pattern)
    return found
