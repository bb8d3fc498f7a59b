"""The stage `train`: each workload on the GPU must give the losses that it gives on the CPU."""

import csv
import json
import math
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from dev import machine
from dev.gpu_check import workloads
from dev.gpu_check.context import NO_TIME, Context
from dev.gpu_check.journal import Outcome
from dev.gpu_check.processes import run_jobs
from dev.gpu_check.workloads import Workload

FIRST_STEPS = 4  # Two that record, and two replays. Rounding has not yet sent the runs apart.
PATIENCE = 240.0  # An example's output reaches a pipe only at its end.
LIBRARIES = ("cublasLt", "cusparse", "cudnn")


@dataclass(frozen=True)
class Variant:
    name: str
    flags: str
    tolerance: float = 0  # Of the first losses, as a share of the CPU's.
    environment: dict[str, str] = field(default_factory=dict)


CPU = Variant("cpu", "--device cpu")
ON_GPU = (
    Variant("cuda", "--device cuda", 2e-2),
    Variant("cuda fp32", "--device cuda --precision fp32", 2e-3),
    Variant("cuda bf16", "--device cuda --precision bf16", 5e-2),
)
WITH_FAULTS = tuple(
    Variant(
        f"cuda, {library} fails",
        "--device cuda --precision fp32",
        2e-3,
        {"REPRISE_EMULATED_FAULTS": f"{library}:error"},
    )
    for library in LIBRARIES
)


def _figures(workload: Workload, file: Path, metric_log: Path, *, brief: bool) -> dict[str, Any]:
    results = json.loads(file.read_text())
    # The results' own curve is thinned, and of the last phase alone.
    rows = csv.DictReader((metric_log / "metrics.csv").read_text().splitlines())
    losses = [float(row["value"]) for row in rows if row["name"] == "train/loss"]
    return {
        "first_losses": losses if brief else losses[:FIRST_STEPS],
        "last_loss": fmean(losses[-math.ceil(len(losses) / 10) :]),
        "metrics": {name: results["metrics"][name] for name in workload.metrics},
        "precision": results["environment"]["precision"],
    }


def _differences(
    workload: Workload, variant: Variant, gpu: dict[str, Any], cpu: dict[str, Any], *, brief: bool
) -> list[str]:
    if len(gpu["first_losses"]) != len(cpu["first_losses"]):
        return ["it took another number of steps than the CPU"]
    first = enumerate(zip(gpu["first_losses"], cpu["first_losses"], strict=True), 1)
    pairs = [(f"loss {step}", *two, variant.tolerance * abs(two[1])) for step, two in first]
    if not brief:
        allowed = workload.last_loss_tolerance * abs(cpu["last_loss"])
        pairs.append(("the last loss", gpu["last_loss"], cpu["last_loss"], allowed))
        for name, tolerance in workload.metrics.items():
            pairs.append((name, gpu["metrics"][name], cpu["metrics"][name], tolerance))
    return [
        f"{name} is {found}, and {expected} on the CPU"
        for name, found, expected, allowed in pairs
        if found is None or expected is None or not abs(found - expected) <= allowed
    ]


def _train(context: Context, workload: Workload, variant: Variant, folder: Path) -> None:
    name, emulated = f"{workload.example} on {variant.name}", context.plan.emulated
    if not context.has_time:
        context.record(name, Outcome.UNFINISHED, NO_TIME)
        return
    log = context.new_log(name)
    metric_log = context.scratch / log.stem
    twin = "emulated/" if emulated and variant is not CPU else ""
    threads = max(1, machine.cores() // len(workloads.WORKLOADS)) if variant is CPU else 2
    command = [
        str(context.program(twin + workload.example)),
        *workload.arguments(brief=emulated),
        *variant.flags.split(),
        *("--threads", str(threads), "--log", str(metric_log)),
        *("--json", str(log.with_suffix(".json"))),
    ]
    environment = variant.environment | {"REPRISE_CUDA_LOG": str(log.with_suffix(".jsonl"))}
    process = context.start(command, log, environment, cwd=folder)
    if process.finish(context.deadline, max(PATIENCE, context.patience)).status != 0:
        context.record_ending(name, process)
        return
    figures = _figures(workload, log.with_suffix(".json"), metric_log, brief=emulated)
    if variant is CPU:
        context.record(name, Outcome.PASSED, log=log, data=figures)
    else:
        context.record(name, Outcome.UNFINISHED, "the CPU gave no losses", log=log, data=figures)
    _compare(context, workload)


def _compare(context: Context, workload: Workload) -> None:
    """Judges the runs that were waiting for the CPU's. Whichever ends last finds both."""
    cpu = context.journal.find(context.stage, f"{workload.example} on {CPU.name}")
    for variant in (*ON_GPU, *WITH_FAULTS):
        gpu = context.journal.find(context.stage, f"{workload.example} on {variant.name}")
        if cpu and cpu.data and gpu and gpu.data and gpu.outcome is Outcome.UNFINISHED:
            found = _differences(workload, variant, gpu.data, cpu.data, brief=context.plan.emulated)
            outcome, log = Outcome.FAILED if found else Outcome.PASSED, gpu.log
            place = context.journal.folder / log
            context.record(gpu.name, outcome, "; ".join(found), log=place, data=gpu.data)


def run(context: Context) -> None:
    emulated, jobs = context.plan.emulated, []
    for workload in workloads.selected(context.options.cases):
        folder = context.data / workload.folder
        if not folder.is_dir():
            note = f"REPRISE_DATA_DIR held no {workload.folder} when the kit was made"
            context.record(workload.example, Outcome.SKIPPED, note)
            continue
        context.journal.forget(context.stage, workload.example)
        if emulated:
            folder = workloads.brief_data(workload, context.data, context.scratch)
        jobs += [
            partial(_train, context, workload, variant, folder)
            for variant in (CPU, *ON_GPU, *(WITH_FAULTS if emulated else ()))
            if not context.is_done(f"{workload.example} on {variant.name}")
        ]
    # A third of them are on the CPU.
    run_jobs(jobs, context.jobs if emulated else context.jobs * 3 // 2)
