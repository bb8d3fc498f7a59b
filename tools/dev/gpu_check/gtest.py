"""Runs GoogleTest programs case by case, so that a crash or a hang costs only its own case."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from dev.gpu_check.context import NO_TIME, Context
from dev.gpu_check.journal import Outcome
from dev.gpu_check.plan import Test
from dev.gpu_check.processes import Job, Process

NO_GPU = 77  # A test program's exit status when it finds none.
EVENT = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] ([^\s,]+)(?:.*\((\d+) ms\))?")
OUTCOMES = {"OK": Outcome.PASSED, "FAILED": Outcome.FAILED, "SKIPPED": Outcome.SKIPPED}
SANITIZER_PREFIX = "========="
# After one of these errors CUDA fails every call of the process.
STICKY_ERROR = re.compile(
    r"illegal ?(memory|address|instruction)|misaligned ?address|launch ?fail|device-side assert",
    re.IGNORECASE,
)
# Any failure may have spoilt its process. But a start costs a second or two, so after this many
# only a sticky error is worth another.
CAUTIOUS_RESTARTS = 3
STANDARD_FIELDS = {
    *("name", "file", "line", "status", "result", "timestamp", "time", "classname"),
    *("failures", "skipped", "value_param", "type_param"),
}


def list_cases(test: Test, patterns: Sequence[str], context: Context) -> list[str]:
    """The cases of a test that match a pattern. If they cannot be listed, that is recorded."""
    if not context.has_time:
        context.record(test.name, Outcome.UNFINISHED, NO_TIME)
        return []
    log = context.new_log(f"{test.name}.list")
    process = context.start([*test.command, "--gtest_list_tests"], log, test.environment)
    if context.finish(process).status == NO_GPU:
        context.record(test.name, Outcome.FAILED, "found no GPU", output=process.output, log=log)
        return []
    if process.status != 0:
        context.record_ending(test.name, process)
        return []
    log.unlink()
    context.journal.forget(context.stage, test.name)
    suite, cases = "", []
    for indent, name in re.findall(r"^(  )?(\S+)(?:  # .*)?$", process.output, re.MULTILINE):
        if not indent:
            suite = name
        elif "DISABLED_" not in suite + name:
            cases.append(suite + name)
    return [case for case in cases if any(fnmatchcase(case, each) for each in patterns)]


def _properties(file: Path) -> dict[str, dict[str, str]]:
    """What each case gave to RecordProperty."""
    try:
        suites = json.loads(file.read_text(errors="replace"), strict=False)["testsuites"]
    except (OSError, ValueError):  # A process that crashed has written none.
        return {}
    return {
        f"{suite['name']}.{case['name']}": found
        for suite in suites
        for case in suite["testsuite"]
        if (found := {key: value for key, value in case.items() if key not in STANDARD_FIELDS})
    }


@dataclass(frozen=True)
class Shard:
    """Some cases of a test, for one process. As a job, it returns a shard of those it left."""

    context: Context
    test: Test
    cases: Sequence[str]
    wrapper: Sequence[str] = ()  # The command that runs the program, if there is one.
    restarts: int = 0

    def _name(self, case: str) -> str:
        return f"{self.test.name} {case}"

    def _start(self) -> Process:
        log = self.context.new_log(self.test.name)
        flags = self.context.scratch / f"{log.stem}.flags"  # Too long for a command line.
        flags.write_text(f"--gtest_filter={':'.join(self.cases)}\n")
        command = [
            *self.wrapper,
            *(word for word in self.test.command if not word.startswith("--gtest_")),
            f"--gtest_flagfile={flags}",
            f"--gtest_output=json:{log.with_suffix('.json')}",
            "--gtest_color=no",
        ]
        return self.context.start(command, log, self.test.environment)

    def _record(self, event: re.Match[str], printed: Sequence[str], log: Path) -> Outcome:
        outcome, note = OUTCOMES[event[1]], ""
        if any(line.startswith(SANITIZER_PREFIX) for line in printed):
            outcome, note = Outcome.FAILED, "compute-sanitizer found an error"
        elif outcome is Outcome.SKIPPED:
            reason = (line for line in printed if line and not line.endswith(": Skipped"))
            note = " ".join(reason) or "no reason given"
        self.context.record(
            self._name(event[2]),
            outcome,
            note,
            output="\n".join(printed) if outcome is Outcome.FAILED else "",
            log=log,
            data={"ms": int(event[3] or 0)},
        )
        return outcome

    def _follow(self, process: Process, left: dict[str, None]) -> bool:
        """Records each case as it ends, and takes it from `left`. Returns whether any failed."""
        running, has_failed = None, False
        printed: list[str] = []
        for line in process.lines(self.context.deadline, self.context.patience):
            event = EVENT.search(line)
            if event and event[1] == "RUN" and event[2] in left:
                running, printed = event[2], []
            elif event and event[2] == running:
                printed.append(line[: event.start()])
                del left[event[2]]
                running = None
                if self._record(event, printed, process.log) is Outcome.FAILED:
                    has_failed = True
                    is_sticky = STICKY_ERROR.search("\n".join(printed))
                    if left and (is_sticky or self.restarts < CAUTIOUS_RESTARTS):
                        process.close()
                        break
            else:
                printed.append(line)
        if running is None:
            return has_failed
        del left[running]
        self.context.record_ending(self._name(running), process, "\n".join(printed))
        return True

    def _keep_properties(self, process: Process) -> None:
        for case, found in _properties(process.log.with_suffix(".json")).items():
            if check := self.context.journal.find(self.context.stage, self._name(case)):
                self.context.journal.add(replace(check, data=check.data | {"answers": found}))

    def __call__(self) -> list[Job]:
        left, why_left = dict.fromkeys(self.cases), NO_TIME
        if self.context.has_time:
            process = self._start()
            has_failed = self._follow(process, left)
            self._keep_properties(process)
            if not has_failed and process.status != 0 and not process.is_late:
                self.context.record_ending(self.test.name, process)  # Before or after the cases.
            if left and len(left) < len(self.cases):
                return [replace(self, cases=list(left), restarts=self.restarts + 1)]
            why_left = f"its program ended first: {process.ending}"
        for case in left:
            self.context.record(self._name(case), Outcome.UNFINISHED, why_left)
        return []


def shards(
    context: Context, test: Test, cases: Sequence[str], most: int, wrapper: Sequence[str] = ()
) -> list[Job]:
    """Deals out the cases that are not done, so that slow neighbours go to different processes."""
    cases = [case for case in cases if not context.is_done(f"{test.name} {case}")]
    count = min(most, len(cases))
    return [Shard(context, test, cases[first::count], wrapper) for first in range(count)]
