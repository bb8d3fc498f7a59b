"""The stages `probes` and `tests`, and the doctor's check-up that comes before them."""

import math
from collections.abc import Sequence
from functools import partial

from dev.gpu_check import gtest, options
from dev.gpu_check.context import Context
from dev.gpu_check.journal import Outcome
from dev.gpu_check.plan import DOCTOR, Test
from dev.gpu_check.processes import Job, run_jobs

CASES_PER_SHARD = 600
# These have few cases, but long ones.
CASES_PER_SHARD_OF = {"cuda": 100, "examples": 20, "exact": 10, "sparse_cnn": 10}
FIRST = ("cuda", "examples", "sparse_cnn", "exact")  # The back end's own tests, then the slowest.


def doctor(context: Context) -> None:
    """It measures the ceilings, so nothing else may be on the GPU."""
    process = context.finish(context.start([context.program(DOCTOR)], context.new_log(DOCTOR)))
    if process.status == 0:
        context.record(DOCTOR, Outcome.PASSED, log=process.log, data={"text": process.output})
    else:
        context.record_ending(DOCTOR, process)


def _run(context: Context, tests: Sequence[Test], patterns: Sequence[str]) -> None:
    names = [test.name for test in context.plan.tests]
    matched: list[str] = []

    def split(test: Test, wanted: Sequence[str]) -> list[Job]:
        cases = gtest.list_cases(test, wanted, context)
        matched.extend(cases)
        size = 1 if test.is_probe else CASES_PER_SHARD_OF.get(test.stem, CASES_PER_SHARD)
        return gtest.shards(context, test, cases, math.ceil(len(cases) / size))

    selected = ((test, options.case_patterns(patterns, test.name, names)) for test in tests)
    run_jobs([partial(split, test, wanted) for test, wanted in selected if wanted], context.jobs)
    if patterns and not matched:
        context.record("--tests", Outcome.UNFINISHED, f"no case matches {' '.join(patterns)}")
    else:
        context.journal.forget(context.stage, "--tests")


def _patterns_of_probes(context: Context) -> list[str]:
    return [pattern for pattern in context.options.tests if pattern.startswith("probes")]


def probes(context: Context) -> None:
    """Each has a process of its own, since what it asks of a library may end the process."""
    tests = [test for test in context.plan.tests if test.is_probe]
    _run(context, tests, _patterns_of_probes(context))


def tests(context: Context) -> None:
    patterns = [each for each in context.options.tests if each not in _patterns_of_probes(context)]
    if context.options.tests and not patterns:
        return
    rank = {stem: place for place, stem in enumerate(FIRST)}
    others = [test for test in context.plan.tests if not test.is_probe]
    _run(context, sorted(others, key=lambda test: rank.get(test.stem, len(rank))), patterns)
