"""The report's tables: what the probes were told, the losses, the timings and the tuner's picks."""

from collections import Counter, defaultdict
from collections.abc import Callable

from compare import programs, tables
from compare.comparison import covers
from compare.results import Contenders, Step
from compare.tables import ABSENT, Row, number, table
from dev.gpu_check.journal import Check, Journal, Outcome
from dev.gpu_check.timings import WITH_OWN_KERNELS


def _measured(journal: Journal, stage: str) -> list[Check]:
    return [check for check in journal.checks(stage) if check.outcome is Outcome.PASSED]


def answers(journal: Journal) -> list[str]:
    lines = [
        f"- {check.name.partition(' ')[2]}: "
        + "; ".join(f"{key} = {value}" for key, value in check.data["answers"].items())
        for check in journal.checks("probes")
        if "answers" in check.data
    ]
    return ["What the libraries answered:", "\n".join(sorted(lines))] if lines else []


def losses(journal: Journal) -> list[str]:
    def row(check: Check) -> Row:
        metrics = check.data["metrics"].items()
        return {
            "Run": check.name,
            "Precision": check.data["precision"],
            "First losses": " ".join(f"{loss:.5g}" for loss in check.data["first_losses"]),
            "Last loss": f"{check.data['last_loss']:.5g}",
            "Metrics": ", ".join(f"{k} {ABSENT if v is None else f'{v:.4g}'}" for k, v in metrics),
            "Outcome": check.outcome.value,
        }

    checks = sorted(journal.checks("train"), key=lambda check: check.name)
    title = "The last loss is the mean over the last tenth of the steps:"
    return table(title, [row(check) for check in checks if check.data])


def _our_steps(journal: Journal, *stages: str) -> dict[str, Contenders]:
    found: dict[str, Contenders] = defaultdict(dict)
    for check in (check for stage in stages for check in _measured(journal, stage)):
        if "mode" not in check.data:
            name = check.name.removesuffix(WITH_OWN_KERNELS)
            case, _, mode = name.rsplit("/", 2)
            found[case + check.name.removeprefix(name)][mode] = check.data
    return dict(sorted(found.items()))


def steps(journal: Journal) -> list[str]:
    ours = _our_steps(journal, "steps")
    return tables.step_times([Step(case, modes, {}) for case, modes in ours.items()])


def beside_pytorch(journal: Journal) -> list[str]:
    """A variant, such as sparse/vgg11/d10, shares the peer of the case that it extends."""
    theirs: dict[str, Contenders] = defaultdict(dict)
    for check in _measured(journal, "pytorch"):
        if "mode" in check.data:
            theirs[check.name.partition(" ")[0]][check.data["mode"]] = check.data
    ours = _our_steps(journal, "steps", "pytorch").items()
    pairs = ((case, modes, base) for case, modes in ours for base in theirs if covers(base, case))
    return tables.step_times([Step(case, modes, theirs[base]) for case, modes, base in pairs])


def kernels(journal: Journal) -> list[str]:
    families: dict[str, dict[str, Row]] = defaultdict(lambda: defaultdict(dict))
    for check in _measured(journal, "kernels"):
        case, _, contender = check.name.rpartition("/")
        cell = number(1e3 * check.data["median_ms"])
        if "ceiling_pct" in check.data:
            cell += f" ({check.data['ceiling_pct']:.0f} %)"
        families[case.partition("/")[0]][case][contender] = cell
    paragraphs = []
    for family, cases in families.items():
        blank = {contender: ABSENT for cells in cases.values() for contender in cells}
        rows = [{"Case": case} | blank | cells for case, cells in cases.items()]
        paragraphs += table(f"{family}, median microseconds (share of the ceiling):", rows)
    return paragraphs


def tuner_choices(journal: Journal) -> list[str]:
    """From the tuner's own records, of the training runs and of the steps."""
    won: dict[str, Counter[str]] = defaultdict(Counter)
    dropped: dict[str, Counter[str]] = defaultdict(Counter)
    logs = {check.log for stage in ("train", "steps") for check in journal.checks(stage)}
    for file in ((journal.folder / log).with_suffix(".jsonl") for log in logs if log):
        lines = file.read_text(errors="replace").splitlines() if file.exists() else []
        for record in programs.json_objects(lines):
            if "winner" in record:
                won[record["job"]][record["winner"]] += 1
                dropped[record["job"]].update(
                    c["name"] for c in record["candidates"] if "dropped" in c
                )

    def tally(counts: Counter[str]) -> str:
        return ", ".join(f"{name} {count}" for name, count in counts.most_common()) or ABSENT

    rows = [{"Job": j, "Won": tally(won[j]), "Dropped": tally(dropped[j])} for j in sorted(won)]
    return table("The tuner's choices, in the training runs and the steps:", rows)


OF_STAGE: dict[str, Callable[[Journal], list[str]]] = {
    "probes": answers,
    "train": losses,
    "steps": steps,
    "kernels": kernels,
    "pytorch": beside_pytorch,
}
