"""What a comparison finds. A measurement that failed is absent, and listed in `failures`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import median

from compare.programs import Counters, Settings

Contenders = dict[str, Counters]


def _speedup(ours: Counters | None, theirs: Counters | None) -> float | None:
    return theirs["median_ms"] / ours["median_ms"] if ours and theirs else None


@dataclass(frozen=True)
class Step:
    """One training step, by mode on each side. Ratios above 1 are in our favour."""

    case: str
    reprise: Contenders
    pytorch: Contenders

    def _fastest(self, *, bf16: bool) -> str | None:
        modes = [mode for mode in self.pytorch if mode.endswith("_bf16") == bf16]
        return min(modes, key=lambda mode: self.pytorch[mode]["median_ms"], default=None)

    @property
    def fastest_mode(self) -> str | None:
        """Of those at our own precision."""
        return self._fastest(bf16=False)

    @property
    def ratio_to_bf16(self) -> float | None:
        mode = self._fastest(bf16=True)
        return _speedup(self.reprise.get("compiled"), self.pytorch[mode] if mode else None)

    @property
    def ratio_to_fastest(self) -> float | None:
        fastest = self.pytorch[self.fastest_mode] if self.fastest_mode else None
        return _speedup(self.reprise.get("compiled"), fastest)

    @property
    def ratio_to_eager(self) -> float | None:
        return _speedup(self.reprise.get("compiled"), self.pytorch.get("eager"))


@dataclass(frozen=True)
class Kernel:
    """One kernel, and those baselines that it has."""

    case: str
    reprise: Counters | None
    pytorch: Counters | None = None
    eigen: Counters | None = None

    @property
    def ratio_to_pytorch(self) -> float | None:
        return _speedup(self.reprise, self.pytorch)

    @property
    def ratio_to_onednn(self) -> float | None:
        theirs = (self.pytorch or {}).get("onednn_ms")
        return _speedup(self.reprise, {"median_ms": theirs} if theirs else None)

    @property
    def ratio_to_eigen(self) -> float | None:
        return _speedup(self.reprise, self.eigen)


@dataclass
class Results:
    settings: Settings
    hardware: str
    pytorch_version: str
    steps: list[Step] = field(default_factory=list)
    products: list[Kernel] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, object]:
        def with_ratios(row: Step | Kernel, *names: str) -> dict[str, object]:
            return asdict(row) | {name: getattr(row, name) for name in names}

        step_ratios = "fastest_mode", "ratio_to_fastest", "ratio_to_eager", "ratio_to_bf16"
        product_ratios = "ratio_to_onednn", "ratio_to_pytorch", "ratio_to_eigen"
        return asdict(self) | {
            "steps": [with_ratios(row, *step_ratios) for row in self.steps],
            "products": [with_ratios(row, *product_ratios) for row in self.products],
        }


def _median_counters(rounds: Iterable[Counters | None]) -> Counters:
    found = [counters for counters in rounds if counters]
    return {name: median(each[name] for each in found) for name in (found[0] if found else ())}


def _median_contenders(rounds: Sequence[Contenders]) -> Contenders:
    modes = dict.fromkeys(mode for each in rounds for mode in each)
    return {mode: _median_counters(each.get(mode) for each in rounds) for mode in modes}


def _median_step(*rounds: Step) -> Step:
    return Step(
        rounds[0].case,
        reprise=_median_contenders([each.reprise for each in rounds]),
        pytorch=_median_contenders([each.pytorch for each in rounds]),
    )


def _median_kernel(*rounds: Kernel) -> Kernel:
    return Kernel(
        rounds[0].case,
        reprise=_median_counters(each.reprise for each in rounds) or None,
        pytorch=_median_counters(each.pytorch for each in rounds) or None,
        eigen=_median_counters(each.eigen for each in rounds) or None,
    )


def median_of(rounds: Sequence[Results]) -> Results:
    """Each figure's median over repeats of one comparison, and the failures of them all."""
    return replace(
        rounds[0],
        steps=[*map(_median_step, *(each.steps for each in rounds))],
        products=[*map(_median_kernel, *(each.products for each in rounds))],
        kernels=[*map(_median_kernel, *(each.kernels for each in rounds))],
        failures=[failure for each in rounds for failure in each.failures],
    )
