"""All that a GPU check has found so far. Threads add to it, and a later run can go on from it."""

import enum
import json
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FILE = "results.json"


class Outcome(str, enum.Enum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "FAILED"
    UNFINISHED = "NOT FINISHED"


@dataclass(frozen=True)
class Check:
    stage: str
    name: str
    outcome: Outcome
    note: str = ""
    output: str = ""  # What explains a failure.
    log: str = ""  # The whole output's place in the archive.
    data: dict[str, Any] = field(default_factory=dict)


class Journal:
    """The checks in the order of their arrival. A check replaces an earlier one of its name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.facts: dict[str, str] = {}
        self.seconds: dict[str, float] = {}  # Of each stage, in its latest run.
        self.pending: list[str] = []  # The stages still to finish.
        self._lock = threading.Lock()
        self._checks: dict[tuple[str, str], Check] = {}
        if (folder / FILE).exists():
            saved = json.loads((folder / FILE).read_text())
            self.facts, self.seconds = saved["facts"], saved["seconds"]
            for fields in saved["checks"]:
                self.add(Check(**fields | {"outcome": Outcome(fields["outcome"])}))

    def add(self, check: Check) -> None:
        with self._lock:
            self._checks.pop((check.stage, check.name), None)
            self._checks[check.stage, check.name] = check

    def forget(self, stage: str, name: str) -> None:
        with self._lock:
            self._checks.pop((stage, name), None)

    def find(self, stage: str, name: str) -> Check | None:
        return self._checks.get((stage, name))

    def is_done(self, stage: str, name: str) -> bool:
        """A failure is not done: the next run is there to see whether it was mended."""
        check = self.find(stage, name)
        return check is not None and check.outcome in (Outcome.PASSED, Outcome.SKIPPED)

    def checks(self, stage: str | None = None) -> list[Check]:
        with self._lock:
            return [check for check in self._checks.values() if stage in (None, check.stage)]

    def save(self) -> None:
        checks = [vars(check) for check in self.checks()]
        state = {"facts": dict(self.facts), "seconds": dict(self.seconds), "checks": checks}
        draft = self.folder / f".{FILE}"
        draft.write_text(json.dumps(state))
        draft.replace(self.folder / FILE)
