"""Runs a kit's stages within a time limit, and keeps the report and the archive up to date."""

import argparse
import contextlib
import datetime
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from compare.comparison import covers
from dev import machine
from dev.gpu_check import (
    archive,
    options,
    plan,
    pytorch,
    report,
    sanitizer,
    suite,
    timings,
    train,
    workloads,
)
from dev.gpu_check.context import Context
from dev.gpu_check.journal import Journal, Outcome
from dev.gpu_check.options import STAGES, TIMING_STAGES, Options
from dev.shell import ROOT, DevError, UsageError, exit_status_of, output_of, say

# About the seconds that each stage needs, by which the time is shared out. A stage may overdraw its
# share, since the earlier ones matter more, and what it leaves goes to the later ones.
WEIGHTS = dict(zip(STAGES, (20, 120, 40, 100, 70, 130, 60), strict=True))
OVERDRAFT = 1.5
PEER_SECONDS = 240.0  # For the peers to prepare, but at most half of the time limit.
PUBLISH_SECONDS = 2.0
MAX_JOBS = 12
GPU_MIB_PER_JOB = 4096
RESULTS = "results"


def _pytorch_library_folders() -> list[Path]:
    """Where pip or conda put cuBLAS and the rest: on some machines, the only copies."""
    wheels = find_spec("nvidia")
    homes = wheels.submodule_search_locations or [] if wheels else []
    folders = [folder for home in homes for folder in sorted(Path(home).glob("*/lib"))]
    conda = Path(sys.prefix).glob("targets/*/lib")
    return [*folders, *conda]


def _environment(kit: Path) -> dict[str, str]:
    folders = [kit / "lib", os.environ.get("LD_LIBRARY_PATH"), *_pytorch_library_folders()]
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(str(folder) for folder in folders if folder),
        "REPRISE_FIXTURES_DIR": str(kit / "tests/fixtures"),
        "REPRISE_DATA_DIR": str(kit / plan.DATA_FOLDER),
    }


def _ask_gpu(field: str) -> str:
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return output_of(query).partition("\n")[0].strip()


def _jobs(*, emulated: bool) -> int:
    if emulated:
        return machine.jobs()
    memory = _ask_gpu("memory.total")
    that_fit = int(memory) // GPU_MIB_PER_JOB if memory.isdecimal() else MAX_JOBS
    return max(1, min(machine.cores() * 3 // 4, that_fit, MAX_JOBS))


def _facts(contents: plan.Plan, chosen: Options) -> dict[str, str]:
    gpus = ["none (the emulator)"] if contents.emulated else machine.gpus()
    if not gpus:
        raise DevError("there is no NVIDIA GPU here: nvidia-smi reports none.")
    facts = {
        "Revision": contents.revision,
        "Date": f"{datetime.datetime.now(datetime.timezone.utc):%Y-%m-%d %H:%M} UTC",
        "GPU": ", ".join(gpus),
        "CPU": f"{machine.cpu_name()}, {machine.cores()} cores",
        "Selection": " ".join([*chosen.only, *chosen.tests, *chosen.cases]),
    }
    if not contents.emulated:
        cuda = machine.dotted(machine.driver_cuda_version())
        facts["Driver"] = f"{_ask_gpu('driver_version')}, for CUDA {cuda}"
    return facts


def _open_journal(kit: Path, chosen: Options, facts: dict[str, str]) -> Journal:
    folder = kit / RESULTS
    with tempfile.TemporaryDirectory(dir=kit) as scratch:
        fresh = Path(scratch) / RESULTS
        fresh.mkdir()
        if chosen.skip_done is not None:
            last = chosen.output / archive.FILE
            archive.restore(Path(chosen.skip_done or (last if last.exists() else folder)), fresh)
        shutil.rmtree(folder, ignore_errors=True)
        fresh.rename(folder)
    journal = Journal(folder)
    if old := journal.facts:
        earlier = [old.get("Also holds results of"), f"{old['Revision']} on {old['GPU']}"]
        facts = facts | {"Also holds results of": "; ".join(filter(None, earlier))}
    journal.facts |= facts
    journal.pending = list(chosen.only)
    return journal


@contextlib.contextmanager
def _publishing(journal: Journal, output: Path, *, emulated: bool) -> Iterator[None]:
    """Publishes every few seconds, because a kill at a time limit gives no warning."""
    ended = threading.Event()

    def publish() -> float:
        start = time.monotonic()
        journal.save()
        archive.save(journal.folder, output / archive.FILE)
        draft = output / f".{report.FILE}"
        draft.write_text(report.render(journal, emulated=emulated))
        draft.replace(output / report.FILE)
        return time.monotonic() - start

    def keep_publishing(seconds: float) -> None:
        while not ended.wait(max(PUBLISH_SECONDS, 5 * seconds)):
            seconds = publish()

    publisher = threading.Thread(target=keep_publishing, args=[publish()])
    publisher.start()
    try:
        yield
    finally:
        ended.set()
        publisher.join()
        publish()
        print(report.summary(journal, emulated=emulated), flush=True)


def _attempt(stage: Callable[[Context], None], context: Context) -> None:
    """A fault in one stage's own code must not cost the GPU's time for the others."""
    try:
        context.journal.forget(context.stage, "gpu-check")
        stage(context)
    except Exception as error:
        context.record("gpu-check", Outcome.FAILED, repr(error), output=traceback.format_exc())


def _note_unknown_cases(context: Context) -> None:
    """A mistyped case must not pass for want of anything to fail."""
    stages = [stage for stage in context.options.only if stage in ("train", *TIMING_STAGES)]
    names = [check.name.partition(" ")[0] for s in stages for check in context.journal.checks(s)]
    for case in context.options.cases if stages else ():
        is_trained = "train" in stages and workloads.selected([case])
        context.journal.forget(stages[0], f"--cases {case}")
        if not is_trained and not any(covers(case, name) for name in names):
            note = "no benchmark or workload of these stages has this name"
            replace(context, stage=stages[0]).record(f"--cases {case}", Outcome.UNFINISHED, note)


def _run_stages(context: Context) -> None:
    journal, peers = context.journal, pytorch.Peers(context)
    stages = {
        "probes": suite.probes,
        "tests": suite.tests,
        "train": train.run,
        "steps": timings.steps,
        "kernels": timings.kernels,
        "pytorch": peers.take_turns,
        "sanitizer": sanitizer.run,
    }
    if {"probes", *TIMING_STAGES} & {*journal.pending}:
        _attempt(suite.doctor, replace(context, stage="probes"))
    limit = context.options.time_limit / 2
    peer_deadline = time.monotonic() + (
        limit if context.plan.emulated else min(PEER_SECONDS, limit)
    )
    if "pytorch" in journal.pending:
        peers.start()
    while journal.pending:
        name = journal.pending[0]
        if name in TIMING_STAGES and "pytorch" in journal.pending:
            peers.wait_until_ready(peer_deadline)
        start = time.monotonic()
        share = min(1, OVERDRAFT * WEIGHTS[name] / sum(WEIGHTS[each] for each in journal.pending))
        deadline = start + share * (context.deadline - start)
        say(f"{name}, for at most {max(0, deadline - start):.0f} s")
        _attempt(stages[name], replace(context, stage=name, deadline=deadline))
        journal.seconds[name] = time.monotonic() - start
        journal.pending.pop(0)


def _completed(chosen: Options, contents: plan.Plan) -> Options:
    """What the user left open is as it was when the kit was made."""
    if absent := [stage for stage in chosen.only if stage not in contents.stages]:
        raise UsageError(f"this kit has only {', '.join(contents.stages)}, and not {absent[0]}.")
    return replace(
        chosen,
        only=[stage for stage in contents.stages if stage in (chosen.only or STAGES)],
        tests=chosen.tests or contents.test_patterns,
        cases=chosen.cases or contents.cases,
    )


def run(kit: Path, chosen: Options) -> None:
    deadline = time.monotonic() + chosen.time_limit
    contents = plan.load(kit)
    chosen, emulated = _completed(chosen, contents), contents.emulated
    journal = _open_journal(kit, chosen, _facts(contents, chosen))
    chosen.output.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        _publishing(journal, chosen.output, emulated=emulated),
    ):
        context = Context(
            kit=kit,
            plan=contents,
            options=chosen,
            journal=journal,
            environment=_environment(kit),
            peer_python=Path(sys.executable),
            scratch=Path(scratch),
            jobs=chosen.jobs or _jobs(emulated=emulated),
            deadline=deadline,
        )
        try:
            _run_stages(context)
            _note_unknown_cases(context)
        finally:
            context.stop()
    if report.outcome_of(journal) is not Outcome.PASSED:
        headline = report.headline(journal, emulated=emulated)
        raise DevError(f"{headline}. The report is in {chosen.output / report.FILE}.")


def main(words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="gpu-check", description="Checks Reprise on this GPU.")
    options.add_to(parser)
    chosen = Options.parsed(parser.parse_args(words))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Publish, as after Ctrl-C.
    return exit_status_of(lambda: run(ROOT, chosen))
