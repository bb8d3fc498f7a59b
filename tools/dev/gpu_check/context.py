"""What a stage is given: the kit, the selection, its deadline, and where its findings go."""

import itertools
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dev.gpu_check.journal import Check, Journal, Outcome
from dev.gpu_check.options import Options
from dev.gpu_check.plan import DATA_FOLDER, Plan
from dev.gpu_check.processes import Process
from dev.shell import Command

PATIENCE = 75.0  # Seconds of silence after which a program is taken to hang.
EMULATED_PATIENCE = 900.0
OUTPUT_LINES = 40
OUTPUT_COLUMNS = 400
NO_TIME = "no time was left to start it"


def excerpt(output: str) -> str:
    """The start of an output, where the cause is, and its end, where a crash is."""
    lines = [line[:OUTPUT_COLUMNS] for line in output.strip().splitlines()]
    if len(lines) > OUTPUT_LINES:
        lines[OUTPUT_LINES // 2 : -OUTPUT_LINES // 2] = ["[...]"]
    return "\n".join(lines)


@dataclass(frozen=True)
class Context:
    kit: Path
    plan: Plan
    options: Options
    journal: Journal
    environment: dict[str, str]  # For our own programs.
    peer_python: Path
    scratch: Path
    jobs: int  # How many processes may share the GPU.
    deadline: float  # On time.monotonic().
    stage: str = ""
    started: list[Process] = field(default_factory=list)
    stopping: threading.Event = field(default_factory=threading.Event)

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self.deadline and not self.stopping.is_set()

    @property
    def patience(self) -> float:
        return EMULATED_PATIENCE if self.plan.emulated else PATIENCE

    @property
    def data(self) -> Path:
        return self.kit / DATA_FOLDER

    def program(self, name: str) -> Path:
        return Path(self.plan.programs) / name

    def new_log(self, label: str) -> Path:
        """A file in the results that no other process, of this run or an earlier one, has."""
        folder = self.journal.folder / self.stage
        folder.mkdir(exist_ok=True)
        stem = re.sub(r"[^\w.]+", "-", label)[:120]
        for number in itertools.count(1):
            log = folder / f"{stem}.{number}.log"
            try:
                log.touch(exist_ok=False)
                break
            except FileExistsError:
                continue
        return log

    def start(
        self,
        command: Command,
        log: Path,
        environment: Mapping[str, str] | None = None,
        *,
        cwd: Path | None = None,
        is_ours: bool = True,
    ) -> Process:
        variables = {**(self.environment if is_ours else {}), **(environment or {})}
        process = Process(command, variables, log, cwd or self.scratch)
        self.started.append(process)
        if self.stopping.is_set():
            process.kill()
        return process

    def finish(self, process: Process) -> Process:
        return process.finish(self.deadline, self.patience)

    def stop(self) -> None:
        """Ends every process. Ctrl-C does not reach their groups by itself."""
        self.stopping.set()
        for process in self.started:
            process.kill()

    def is_done(self, name: str) -> bool:
        return self.journal.is_done(self.stage, name)

    def record(
        self,
        name: str,
        outcome: Outcome,
        note: str = "",
        *,
        output: str = "",
        log: Path | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> None:
        if self.stopping.is_set():
            return  # What we killed ourselves has not failed.
        place = str(log.relative_to(self.journal.folder)) if log else ""
        check = Check(self.stage, name, outcome, note, excerpt(output), place, dict(data or {}))
        self.journal.add(check)

    def record_ending(self, name: str, process: Process, output: str | None = None) -> None:
        """For work that a process did not complete."""
        outcome = Outcome.UNFINISHED if process.is_late else Outcome.FAILED
        output = process.output if output is None else output
        self.record(name, outcome, process.ending, output=output, log=process.log)
