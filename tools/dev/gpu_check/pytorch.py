"""The stage `pytorch`: PyTorch's modes, each case beside our own timing of it.

torch.compile takes a minute or two of CPU for a case. So the peers start first of all, and prepare
behind the stages that time nothing. Each then waits for its turn alone on the GPU.
"""

import contextlib
import math
import os
import threading
import time
from dataclasses import dataclass, replace
from functools import partial

from compare import programs
from compare.comparison import covers
from dev.gpu_check import timings
from dev.gpu_check.context import NO_TIME, Context
from dev.gpu_check.journal import Outcome
from dev.gpu_check.processes import Process, run_jobs

STAGE = "pytorch"
# Each peer would otherwise start a compiler for every core.
ENVIRONMENT = {"TORCHINDUCTOR_COMPILE_THREADS": "2"}


def name_of(case: str, mode: str) -> str:
    return f"{case} in PyTorch ({mode})"


@dataclass
class Peer:
    case: str
    modes: list[str]
    process: Process
    is_ready: bool = False


class Peers:
    def __init__(self, context: Context) -> None:
        self._context = replace(context, stage=STAGE)
        self._peers: list[Peer] = []
        self._ours: dict[str, str] = {}  # For each of the peer's cases, our benchmark.
        self._steps: timings.Benchmarks | None = None
        self._is_too_late = threading.Event()
        self._preparation = threading.Thread(target=self._prepare, daemon=True)

    def start(self) -> None:
        self._preparation.start()

    def _describe(self) -> tuple[list[str], list[str]]:
        context = self._context
        process = context.finish(timings.start_peer(context, "describe", ["describe"]))
        answers = programs.json_objects(process.output.splitlines())
        if process.status != 0 or not answers:
            context.record_ending("PyTorch", process)
            return [], []
        context.journal.forget(STAGE, "PyTorch")
        context.journal.facts["PyTorch"] = answers[-1]["version"]
        wanted = ["eager"] if context.plan.emulated else context.options.modes
        return answers[-1]["cases"], [mode for mode in answers[-1]["modes"] if mode in wanted]

    def _launch(self, case: str, modes: list[str]) -> None:
        modes = [mode for mode in modes if not self._context.is_done(name_of(case, mode))]
        if not modes:
            return
        for mode in modes:
            self._context.record(name_of(case, mode), Outcome.UNFINISHED, "not ready in time")
        if not self._is_too_late.is_set():
            # On the CPU a peer has no turn to wait for, and has answered before the stage begins.
            words = [*([] if self._context.plan.emulated else ["--wait"]), "step", case, *modes]
            label, seconds = f"{case} {modes[0]}", timings.STEP_SECONDS
            process = timings.start_peer(self._context, label, words, seconds, ENVIRONMENT)
            self._peers.append(Peer(case, modes, process))

    def _await(self, peer: Peer) -> None:
        lines = peer.process.lines(self._context.deadline, math.inf)
        peer.is_ready = any(line.strip() == "ready" for line in lines)
        if not peer.is_ready and not self._is_too_late.is_set():
            self._record(peer)

    def _prepare(self) -> None:
        # On Linux this is the thread's own priority, and the peers inherit it. The tests go first.
        with contextlib.suppress(OSError):
            os.nice(5)
        self._steps = timings.Benchmarks(self._context, "bench_steps")
        ending = f"/{timings.device_of(self._context)}/compiled"
        ours = sorted((name for name in self._steps.names if name.endswith(ending)), key=len)
        cases, modes = self._describe() if ours else ([], [])
        for case in cases:
            if name := next((name for name in ours if covers(case, name)), None):
                self._ours[case] = name
                self._launch(case, [mode for mode in modes if not mode.startswith("compile")])
                for mode in modes:
                    self._launch(case, [mode] if mode.startswith("compile") else [])
        run_jobs([partial(self._await, peer) for peer in self._peers], len(self._peers) or 1)

    def wait_until_ready(self, deadline: float) -> None:
        """After this, no peer uses the GPU or the CPU until its turn."""
        self._preparation.join(max(0, deadline - time.monotonic()))
        self._is_too_late.set()
        while self._preparation.is_alive():
            for peer in self._peers:
                if not peer.is_ready:
                    peer.process.kill()
            self._preparation.join(0.1)

    def _record(self, peer: Peer, *, has_ended: bool = True) -> None:
        context, process = self._context, peer.process
        answers = programs.json_objects(process.output.splitlines())
        by_mode = {answer.get("mode", peer.modes[0]): answer for answer in answers}
        for mode in peer.modes:
            name, answer = name_of(peer.case, mode), by_mode.get(mode)
            if answer and "error" in answer:
                error = str(answer["error"])
                context.record(name, Outcome.FAILED, "no timing", output=error, log=process.log)
            elif answer:
                context.record(name, Outcome.PASSED, log=process.log, data=answer)
            elif has_ended:
                context.record_ending(name, process)

    def take_turns(self, context: Context) -> None:
        for case, ours in self._ours.items():
            ready = [peer for peer in self._peers if peer.case == case and peer.is_ready]
            if self._steps and (ready or not context.is_done(ours)):
                self._steps.measure(context, [ours], timings.STEP_SECONDS)
            for peer in ready:
                if context.has_time:
                    peer.process.tell("go")
                    for line in peer.process.lines(context.deadline, context.patience):
                        if line.startswith("{"):
                            self._record(peer, has_ended=False)
                    self._record(peer)
                else:
                    peer.process.close()
                    for mode in peer.modes:
                        context.record(name_of(case, mode), Outcome.UNFINISHED, NO_TIME)
