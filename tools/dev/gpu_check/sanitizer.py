"""The stage `sanitizer`: a short list under compute-sanitizer. The emulator checks the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dev import machine
from dev.gpu_check import gtest, options, workloads
from dev.gpu_check.context import NO_TIME, Context
from dev.gpu_check.journal import Outcome
from dev.gpu_check.plan import Test
from dev.gpu_check.processes import Job, run_jobs

NAME = "compute-sanitizer"
# The allocator would otherwise round blocks up and reuse them, which hides an overrun.
EXACT = {"REPRISE_EXACT_ALLOCATIONS": "1"}
TRIAL = ("gcn", "--nodes", "200", "--max-steps", "1", "--device", "cuda")
REFUSALS = ("not supported", "Unable to", "Failed to initialize", "before first instrumented")


@dataclass(frozen=True)
class Entry:
    tool: str
    test: str
    processes: int
    cases: int | None = None  # So many, evenly spaced. Without it, all.


SHORT_LIST = (
    Entry("memcheck", "op_table", 6),
    Entry("memcheck", "conv.own_kernels", 1, 12),
    Entry("memcheck", "lstm.lstm_persistent", 1, 4),
    Entry("memcheck", "gpu_plans", 1),
    Entry("racecheck", "op_table", 2, 120),
    Entry("racecheck", "op_table.own_tf32", 1, 20),
    Entry("racecheck", "conv.own_kernels", 1, 4),
    Entry("racecheck", "lstm.lstm_persistent", 1, 2),
)


def _wrapper(program: str, tool: str) -> list[str]:
    # Tests provoke failing runtime calls on purpose, and check those errors themselves.
    return [program, "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]


def _works(context: Context, program: str) -> bool:
    """Some sandboxed hosts refuse it, which must not read as a hundred failures."""
    command = [*_wrapper(program, "memcheck"), str(context.program(TRIAL[0])), *TRIAL[1:]]
    process = context.finish(context.start(command, context.new_log("trial")))
    said = [line for line in process.output.splitlines() if line.startswith(gtest.SANITIZER_PREFIX)]
    if process.status == 0:
        context.record(NAME, Outcome.PASSED, log=process.log)
    elif refusal := next((line for line in said if any(x in line for x in REFUSALS)), None):
        note = f"it does not work on this host: {refusal.lstrip('= ')}"
        context.record(NAME, Outcome.UNFINISHED, note, log=process.log)
        return False
    else:
        context.record_ending(NAME, process)
    return True


def _example(context: Context, command: Sequence[str], name: str, folder: Path) -> None:
    if not context.has_time:
        context.record(name, Outcome.UNFINISHED, NO_TIME)
        return
    process = context.finish(context.start(command, context.new_log(name), EXACT, cwd=folder))
    if process.status == 0:
        context.record(name, Outcome.PASSED, log=process.log)
    else:
        context.record_ending(name, process)


def _examples(context: Context, program: str) -> list[Job]:
    jobs: list[Job] = []
    for workload in workloads.selected(context.options.cases):
        name = f"memcheck {workload.example}"
        if not (context.data / workload.folder).is_dir():
            context.record(name, Outcome.SKIPPED, f"the kit holds no {workload.folder}")
        elif not context.is_done(name):
            command = [*_wrapper(program, "memcheck"), str(context.program(workload.example))]
            command += [*workload.arguments(brief=True), "--device", "cuda"]
            folder = workloads.brief_data(workload, context.data, context.scratch)
            jobs.append(partial(_example, context, command, name, folder))
    return jobs


def _shards(context: Context, program: str, entry: Entry, test: Test) -> list[Job]:
    names = [each.name for each in context.plan.tests]
    patterns = options.case_patterns(context.options.tests, test.name, names)
    if not patterns:
        return []
    environment = test.environment | (EXACT if entry.tool == "memcheck" else {})
    test = replace(test, name=f"{entry.tool} {test.name}", environment=environment)
    cases = gtest.list_cases(test, patterns, context)
    if cases and entry.cases:
        cases = cases[:: math.ceil(len(cases) / entry.cases)]
    return gtest.shards(context, test, cases, entry.processes, _wrapper(program, entry.tool))


def run(context: Context) -> None:
    if context.plan.emulated:
        note = "it needs a real GPU; the emulator made its own checks during the tests"
        context.record(NAME, Outcome.SKIPPED, note)
        return
    program = machine.find_cuda_program(NAME)
    if program is None:
        context.record(NAME, Outcome.UNFINISHED, "it is not installed")
    elif _works(context, program):
        listed = [
            (e, test) for e in SHORT_LIST for test in context.plan.tests if test.stem == e.test
        ]
        jobs = [partial(_shards, context, program, entry, test) for entry, test in listed]
        run_jobs([*jobs, *_examples(context, program)], context.jobs * 3 // 2)
