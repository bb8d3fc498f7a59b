"""Results as Markdown tables, padded so that they read well in a terminal too."""

import math
from collections.abc import Sequence

from compare.programs import Counters
from compare.results import Kernel, Results, Step

ABSENT = "-"

Row = dict[str, str]


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:.{decimals}f}"


def _counter(counters: Counters | None, name: str) -> str:
    return number(counters[name]) if counters and name in counters else ABSENT


def _ratio(value: float | None) -> str:
    return ABSENT if value is None else f"{number(value)}x"


def table(title: str, rows: Sequence[Row]) -> list[str]:
    """A titled table without its empty columns; nothing at all if there are no rows."""
    if not rows:
        return []
    first, *others = (key for key in rows[0] if any(row[key] != ABSENT for row in rows))
    width = {key: max(len(key), *(len(row[key]) for row in rows)) for key in rows[0]}
    heading = {key: key for key in width}
    rule = {key: "-" * (size - 1) + ("-" if key == first else ":") for key, size in width.items()}

    def line(row: Row) -> str:
        cells = [row[first].ljust(width[first]), *(row[key].rjust(width[key]) for key in others)]
        return f"| {' | '.join(cells)} |"

    return [title, "\n".join(map(line, [heading, rule, *rows]))]


def _by_mode(step: Step, counter: str) -> Row:
    return {
        "Case": step.case,
        "Reprise": _counter(step.reprise.get("compiled"), counter),
        "Reprise eager": _counter(step.reprise.get("eager"), counter),
        "PyTorch eager": _counter(step.pytorch.get("eager"), counter),
        "tuned": _counter(step.pytorch.get("tuned"), counter),
        "graph": _counter(step.pytorch.get("graph"), counter),
        "compile": _counter(step.pytorch.get("compile"), counter),
        "tuned bf16": _counter(step.pytorch.get("tuned_bf16"), counter),
        "graph bf16": _counter(step.pytorch.get("graph_bf16"), counter),
        "compile bf16": _counter(step.pytorch.get("compile_bf16"), counter),
    }


def _time_row(step: Step) -> Row:
    return _by_mode(step, "median_ms") | {
        "vs fastest": _ratio(step.ratio_to_fastest),
        "vs eager": _ratio(step.ratio_to_eager),
        "vs bf16": _ratio(step.ratio_to_bf16),
        "% of ceiling": _counter(step.reprise.get("compiled"), "ceiling_pct"),
    }


def step_times(steps: Sequence[Step]) -> list[str]:
    return table("Training step, median ms:", [*map(_time_row, steps)])


def _memory_row(step: Step) -> Row:
    return _by_mode(step, "peak_rss_mb")


def _product_row(product: Kernel) -> Row:
    return {
        "Case": product.case,
        "Reprise": _counter(product.reprise, "GFLOP/s"),
        "oneDNN": _counter(product.pytorch, "onednn_GFLOP/s"),
        "torch.mm": _counter(product.pytorch, "GFLOP/s"),
        "Eigen": _counter(product.eigen, "GFLOP/s"),
        "vs oneDNN": _ratio(product.ratio_to_onednn),
        "vs torch.mm": _ratio(product.ratio_to_pytorch),
        "vs Eigen": _ratio(product.ratio_to_eigen),
    }


def _kernel_row(kernel: Kernel) -> Row:
    return {
        "Case": kernel.case,
        "Median ms": _counter(kernel.reprise, "median_ms"),
        "GB/s": _counter(kernel.reprise, "GB/s"),
        "GFLOP/s": _counter(kernel.reprise, "GFLOP/s"),
        "vs Eigen": _ratio(kernel.ratio_to_eigen),
    }


def render(results: Results) -> str:
    settings = results.settings
    paragraphs = [
        f"On {results.hardware} ({settings.device}; CPU threads: {settings.threads}), "
        f"beside PyTorch {results.pytorch_version}. Ratios above 1 are in Reprise's favour.",
        *step_times(results.steps),
        *table("Peak host memory, MB:", [*map(_memory_row, results.steps)]),
        *table(
            "Matrix products (MxNxK), GFLOP/s; Eigen has one thread:",
            [*map(_product_row, results.products)],
        ),
        *table("Other kernels:", [*map(_kernel_row, results.kernels)]),
        *(f"FAILED {failure}" for failure in results.failures),
    ]
    return "\n\n".join(paragraphs)
