"""The stages `steps` and `kernels`: our own benchmarks, alone on the GPU, many to a process."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from compare import programs
from compare.comparison import covers
from dev.gpu_check.context import NO_TIME, Context
from dev.gpu_check.journal import Outcome
from dev.gpu_check.processes import Process

STEP_SECONDS = 0.3
KERNEL_SECONDS = 0.02
MOST_PER_PROCESS = 100  # Their names make one regular expression.
OWN_KERNELS = "gemm_tf32,csr_spmm,edge_sddmm,conv_tiled,conv_direct,lstm_stepwise"
WITH_OWN_KERNELS = " with our own kernels"
RESULT = re.compile(r'\{\s*"name":[^{}]*\}')
# On the emulator a time would mean nothing, so a rehearsal takes these on the CPU.
REHEARSED_CASES = ("gcn/h16", "gemm/2708x16x1433")


def device_of(context: Context) -> str:
    return "cpu" if context.plan.emulated else "cuda"


def start_peer(
    context: Context,
    label: str,
    words: Sequence[str],
    seconds: float = 0,
    environment: Mapping[str, str] | None = None,
) -> Process:
    flags = [f"--device={device_of(context)}", "--threads=2", f"--min-time={seconds}"]
    command = [str(context.peer_python), "-u", "-m", "peer", *flags, *words]
    log, folder = context.new_log(label), context.kit / "benchmarks"
    return context.start(command, log, environment, cwd=folder, is_ours=False)


class Benchmarks:
    """bench_steps or bench_kernels, and those of its benchmarks that --cases selects."""

    def __init__(self, context: Context, program: str) -> None:
        self._program = context.program(program)
        log = context.new_log(f"{program}.list")
        process = context.finish(context.start([self._program, "--benchmark_list_tests"], log))
        context.journal.forget(context.stage, program)
        listed = programs.full_names(process.output) if process.status == 0 else {}
        if process.status != 0:
            context.record_ending(program, process)
        elif not any(device_of(context) in name.split("/") for name in listed):
            context.record(program, Outcome.FAILED, "found no GPU", log=log)
        self._full_names = listed
        cases = context.options.cases or (REHEARSED_CASES if context.plan.emulated else ())
        self.names = [n for n in listed if not cases or any(covers(case, n) for case in cases)]

    def _start(
        self, context: Context, names: Sequence[str], seconds: float, extra: Mapping[str, str]
    ) -> Process:
        log = context.new_log(names[0].partition("/")[0])
        flags = programs.benchmark_flags([self._full_names[name] for name in names], seconds)
        environment = {"REPRISE_CUDA_LOG": str(log.with_suffix(".jsonl")), **extra}
        return context.start([self._program, *flags], log, environment)

    def measure(
        self,
        context: Context,
        names: Sequence[str],
        seconds: float,
        environment: Mapping[str, str] | None = None,
        suffix: str = "",
    ) -> None:
        """They run in the order of `self.names`, so a crash is that of the first with no result."""
        left = list(names)
        while left and context.has_time:
            process = self._start(context, left[:MOST_PER_PROCESS], seconds, environment or {})
            count, read = len(left), 0
            for _ in process.lines(context.deadline, context.patience):
                for found in RESULT.finditer(process.output, read):
                    read = found.end()
                    left.remove(_record_result(context, found[0], suffix, process.log))
            if len(left) == count or (process.status != 0 and left):
                context.record_ending(left.pop(0) + suffix, process, process.output[read:])
            elif process.status != 0:
                context.record_ending(self._program.name, process, process.output[read:])
        for name in left:
            context.record(name + suffix, Outcome.UNFINISHED, NO_TIME)


def _record_result(context: Context, text: str, suffix: str, log: Path) -> str:
    result = json.loads(text)
    name = programs.RUN_SUFFIXES.sub("", result["name"])
    if reason := programs.why_skipped(result):
        context.record(name + suffix, Outcome.SKIPPED, reason, log=log)
    else:
        context.record(name + suffix, Outcome.PASSED, log=log, data=programs.counters_of(result))
    return name


def _families(context: Context, names: Iterable[str]) -> list[list[str]]:
    names = (name for name in names if not context.is_done(name))
    return [list(group) for _, group in groupby(names, lambda name: name.partition("/")[0])]


def steps(context: Context) -> None:
    program = Benchmarks(context, "bench_steps")
    profiles = context.journal.folder / "profiles"
    profiles.mkdir(exist_ok=True)
    # The compiled steps come first, since they are what counts if time runs out.
    for mode in ("compiled", "eager"):
        names = [name for name in program.names if name.endswith(f"/{device_of(context)}/{mode}")]
        for family in _families(context, names):
            for name in family:
                context.journal.forget(context.stage, name + WITH_OWN_KERNELS)
            program.measure(
                context, family, STEP_SECONDS, {"REPRISE_BENCH_PROFILES": str(profiles)}
            )
        checks = context.journal.checks(context.stage)
        failed = {check.name for check in checks if check.outcome is Outcome.FAILED}
        # If this passes, the fault is a vendor's or the tuner's.
        retried, forced = [n for n in names if n in failed], {"REPRISE_CUDA_KERNELS": OWN_KERNELS}
        program.measure(context, retried, STEP_SECONDS, forced, WITH_OWN_KERNELS)


def _torch_products(context: Context, cases: Sequence[str], contender: str) -> None:
    cases = [case for case in cases if not context.is_done(f"{case}/{contender}")]
    if not cases:
        return
    if not context.has_time:
        context.record(contender, Outcome.UNFINISHED, NO_TIME)
        return
    words = ["gemm", *cases, *(["--tf32"] if contender.endswith("tf32") else [])]
    process = context.finish(start_peer(context, contender, words, KERNEL_SECONDS))
    answers = programs.json_objects(process.output.splitlines())
    if process.status != 0 or not answers:
        context.record_ending(contender, process)
        return
    context.journal.forget(context.stage, contender)
    for case, counters in answers[-1].items():
        context.record(f"{case}/{contender}", Outcome.PASSED, log=process.log, data=counters)


def kernels(context: Context) -> None:
    program, device = Benchmarks(context, "bench_kernels"), device_of(context)
    cases = [name.rpartition("/")[0] for name in program.names if name.endswith(f"/{device}")]
    elsewhere = ("eigen",) if context.plan.emulated else ("cpu", "eigen")
    parts = (name.rpartition("/") for name in program.names)
    names = [f"{case}/{last}" for case, _, last in parts if case in cases and last not in elsewhere]
    names = [name for name in names if not context.is_done(name)]
    program.measure(context, [name for name in names if covers("gemm", name)], KERNEL_SECONDS)
    products = [case for case in cases if covers("gemm", case)]
    for contender in ("torch.mm",) if context.plan.emulated else ("torch.mm", "torch.mm_tf32"):
        _torch_products(context, products, contender)
    # Most families take less time than a process takes to start, so they share one. The
    # convolutions outnumber all the rest, and come last.
    small = [name for name in names if not covers("gemm", name) and not covers("conv", name)]
    program.measure(context, small, KERNEL_SECONDS)
    program.measure(context, [name for name in names if covers("conv", name)], KERNEL_SECONDS)
