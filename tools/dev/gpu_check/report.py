"""The report of a GPU check, in Markdown. What did not run is never counted as passed."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from compare.tables import table
from dev.gpu_check import figures
from dev.gpu_check.journal import Check, Journal, Outcome
from dev.gpu_check.options import STAGES, TIMING_STAGES
from dev.gpu_check.plan import DOCTOR

FILE = "gpu-report.md"
FAILURES_IN_FULL = 60
FAILURES_NAMED = 400
SUMMARY_CHARACTERS = 9500
SUMMARY_FAILURE_CHARACTERS = 6000

REHEARSAL = (
    "**Emulated: no GPU was used.** This is a rehearsal of the procedure. It holds no timings, "
    "and shows nothing about speed."
)


def outcome_of(journal: Journal) -> Outcome:
    outcomes = {check.outcome for check in journal.checks()}
    if Outcome.FAILED in outcomes:
        return Outcome.FAILED
    if journal.pending or Outcome.UNFINISHED in outcomes or Outcome.PASSED not in outcomes:
        return Outcome.UNFINISHED
    return Outcome.PASSED


def headline(journal: Journal, *, emulated: bool) -> str:
    return f"GPU check{', emulated' if emulated else ''}: {outcome_of(journal).value}"


def _group_of(check: Check) -> str:
    """The test of a case; for other checks, the stage."""
    is_case = check.stage in ("probes", "tests", "sanitizer") and " " in check.name
    return check.name.rpartition(" ")[0] if is_case else check.stage


def _failures(journal: Journal) -> list[Check]:
    """Each test's first failure comes before any second one, so that no flood hides another."""
    seen: Counter[str] = Counter()
    ranked: list[tuple[int, int, int, Check]] = []
    for check in journal.checks():
        if check.outcome is Outcome.FAILED:
            ranked.append((seen[_group_of(check)], STAGES.index(check.stage), len(ranked), check))
            seen[_group_of(check)] += 1
    return [check for *_, check in sorted(ranked)]


def _title(check: Check) -> str:
    return f"{check.stage}: {check.name}" + (f" ({check.note})" if check.note else "")


def _counts(groups: dict[str, list[Check]], label: str) -> list[dict[str, str]]:
    def row(name: str, checks: Sequence[Check]) -> dict[str, str]:
        counts = Counter(check.outcome for check in checks)
        return {label: name} | {outcome.value: str(counts[outcome]) for outcome in Outcome}

    return [row(name, checks) for name, checks in groups.items()]


def _overview(journal: Journal, *, emulated: bool) -> list[str]:
    stages = {stage: checks for stage in STAGES if (checks := journal.checks(stage))}
    rows = _counts(stages, "Stage")
    if not emulated:
        rows = [row | {"Seconds": f"{journal.seconds.get(row['Stage'], 0):.0f}"} for row in rows]
    unfinished = [f"The stage {stage} did not finish." for stage in journal.pending]
    return [*table("Checks:", rows), *unfinished]


def _by_reason(checks: Sequence[Check], outcome: Outcome) -> list[str]:
    """A line for each reason. The journal has every name."""
    names = defaultdict(list)
    for check in checks:
        if check.outcome is outcome:
            names[check.note].append(check.name)
    return [
        f"- {outcome.value} ({reason}): {', '.join(found[:4])}"
        + (f" and {len(found) - 4} more" if len(found) > 4 else "")
        for reason, found in names.items()
    ]


def _stage(journal: Journal, stage: str, *, emulated: bool) -> list[str]:
    checks = journal.checks(stage)
    if not checks:
        return []
    paragraphs = [f"## Stage {stage}"]
    if stage in ("tests", "sanitizer"):
        groups = defaultdict(list)
        for check in sorted(checks, key=_group_of):
            groups[_group_of(check)].append(check)
        paragraphs += table("Cases:", _counts(groups, "Test"))
    if emulated and stage in TIMING_STAGES:
        paragraphs.append("Rehearsed on the CPU, with the timings withheld.")
    elif stage in figures.OF_STAGE:
        paragraphs += figures.OF_STAGE[stage](journal)
    lines = _by_reason(checks, Outcome.UNFINISHED) + _by_reason(checks, Outcome.SKIPPED)
    return paragraphs + (["\n".join(lines)] if lines else [])


def render(journal: Journal, *, emulated: bool) -> str:
    paragraphs = [f"# {headline(journal, emulated=emulated)}", *([REHEARSAL] if emulated else [])]
    paragraphs.append("\n".join(f"- {name}: {fact}" for name, fact in dict(journal.facts).items()))
    doctor = journal.find("probes", DOCTOR)
    if doctor and doctor.data and not emulated:
        paragraphs.append(f"```\n{doctor.data['text'].strip()}\n```")
    paragraphs += _overview(journal, emulated=emulated)
    if failures := _failures(journal):
        paragraphs.append("## Failures")
    for check in failures[:FAILURES_IN_FULL]:
        paragraphs.append(f"### {_title(check)}")
        paragraphs += [f"```\n{check.output}\n```"] if check.output else []
        paragraphs += [f"Log: `{check.log}`"] if check.log else []
    if others := failures[FAILURES_IN_FULL:FAILURES_NAMED]:
        paragraphs += ["### Further failures", "\n".join(f"- {_title(each)}" for each in others)]
    for stage in STAGES:
        paragraphs += _stage(journal, stage, emulated=emulated)
    if tuner_choices := figures.tuner_choices(journal):
        paragraphs += ["## The tuner", *tuner_choices]
    return "\n\n".join(paragraphs) + "\n"


def summary(journal: Journal, *, emulated: bool) -> str:
    """What fits in the end of a terminal: the first failures, and then the headline figures."""
    failures = [
        "\n    ".join([f"FAILED {_title(check)}", *check.output.splitlines()[:6]])[:900]
        for check in _failures(journal)
    ]
    paragraphs = [headline(journal, emulated=emulated), *_overview(journal, emulated=emulated)]
    paragraphs.append("\n".join(failures)[:SUMMARY_FAILURE_CHARACTERS])
    paragraphs.append("\n".join(_by_reason(journal.checks(), Outcome.UNFINISHED))[:1000])
    timed = [] if emulated else figures.beside_pytorch(journal) or figures.steps(journal)
    text = "\n\n".join(filter(None, [*paragraphs, *timed, *figures.losses(journal)]))
    return text[:SUMMARY_CHARACTERS]
